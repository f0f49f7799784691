//! Gathers rows by some values, on disk if need be.

use std::collections::HashMap;
use std::sync::Arc;

use amoro_api::Result;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_row::{RowConverter, SortField};
use arrow_select::interleave::interleave_record_batch;

use crate::Scalar;
use crate::batch::{batch_bytes, one_nan, pack_batch};
use crate::job::Job;
use crate::spill::{Block, Spill};

/// Rows are handed to the encoders, or to the spill, in lots of about this size.
pub(crate) const LOT_BYTES: u64 = 4 << 20;

pub(crate) struct Partitioner {
    spill: Arc<Spill>,
    limit: u64,
    batches: Vec<RecordBatch>,
    bytes: u64,
    by_key: HashMap<Box<[u8]>, usize>,
    partitions: Vec<Partition>,
}

pub(crate) struct Partition {
    pub values: Vec<Scalar>,
    /// Its rows in the partitioner's batches.
    rows: Vec<(usize, usize)>,
    pub lots: Vec<Block>,
    pub bytes: u64,
}

impl Partitioner {
    /// It holds up to twice `limit` bytes.
    pub fn new(job: &Arc<Job>, limit: u64) -> Self {
        Self {
            spill: Spill::new(job, limit),
            limit,
            batches: Vec::new(),
            bytes: 0,
            by_key: HashMap::new(),
            partitions: Vec::new(),
        }
    }

    pub fn finish(&mut self) -> Result<Vec<Partition>> {
        self.drain().map(|()| std::mem::take(&mut self.partitions))
    }

    pub fn push(&mut self, batch: RecordBatch, values: Vec<ArrayRef>) -> Result<()> {
        let values: Vec<_> = values.into_iter().map(one_nan).collect();
        let converter = RowConverter::new(
            values.iter().map(|array| SortField::new(array.data_type().clone())).collect(),
        )?;
        for (row, key) in converter.convert_columns(&values)?.iter().enumerate() {
            let index = match self.by_key.get(key.data()) {
                Some(index) => *index,
                None => {
                    let values = values
                        .iter()
                        .map(|array| Scalar::from_array(array, row))
                        .collect::<Result<_>>()?;
                    self.partitions.push(Partition {
                        values,
                        rows: Vec::new(),
                        lots: Vec::new(),
                        bytes: 0,
                    });
                    *self.by_key.entry(key.data().into()).or_insert(self.partitions.len() - 1)
                }
            };
            self.partitions[index].rows.push((self.batches.len(), row));
        }
        self.bytes += batch_bytes(&batch) + 32 * batch.num_rows() as u64;
        self.batches.push(batch);
        // With few partitions, whole lots are there long before the limit, and still in the cache.
        let enough = self.limit.min(LOT_BYTES * self.partitions.len() as u64);
        if self.bytes >= enough { self.drain() } else { Ok(()) }
    }

    /// Moves the waiting rows into their partitions' lots.
    fn drain(&mut self) -> Result<()> {
        let batches = std::mem::take(&mut self.batches);
        let batches: Vec<_> = batches.iter().collect();
        let rows: u64 = batches.iter().map(|batch| batch.num_rows() as u64).sum();
        let lot_rows = (LOT_BYTES * rows / std::mem::take(&mut self.bytes).max(1)).max(1);
        for partition in &mut self.partitions {
            for rows in std::mem::take(&mut partition.rows).chunks(lot_rows as usize) {
                let lot = interleave_record_batch(&batches, rows)?;
                partition.bytes += batch_bytes(&lot);
                partition.lots.push(pack_batch(&lot, &self.spill)?);
            }
        }
        Ok(())
    }
}
