//! Sorts Arrow rows into partitions, so that each gets whole files however the rows arrive.

use std::collections::HashMap;
use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_row::{RowConverter, SortField};
use arrow_select::interleave::interleave_record_batch;
use futures::{StreamExt, stream};

use super::{Output, Placement, RollingWriter, WrittenFile};
use crate::conform::conform_by_id;
use crate::deletes::one_nan;
use crate::encode::Piece;
use crate::job::Job;
use crate::layout::Layout;
use crate::spill::{Block, Spill};
use crate::{Scalar, batch_bytes};

/// Rows are handed to the encoders, or to the spill, in lots of about this size.
const LOT_BYTES: u64 = 4 << 20;

pub(crate) struct FanOut {
    job: Arc<Job>,
    layout: Arc<Layout>,
    placement: Arc<dyn Placement>,
    pages: Arc<Spill>,
    /// For rows with no partition values, which need not wait for the end.
    direct: RollingWriter,
    direct_rows: (Vec<Piece>, u64),
    /// `None` while a worker thread has it.
    sorter: Option<Sorter>,
}

/// Gathers rows by some values, on disk if need be.
pub(crate) struct Sorter {
    spill: Arc<Spill>,
    limit: u64,
    batches: Vec<RecordBatch>,
    bytes: u64,
    by_key: HashMap<Box<[u8]>, usize>,
    partitions: Vec<Partition>,
}

pub(crate) struct Partition {
    pub values: Vec<Scalar>,
    /// Its rows in the sorter's batches.
    rows: Vec<(usize, usize)>,
    pub lots: Vec<Block>,
    pub bytes: u64,
}

impl FanOut {
    /// `shares` is the number of fan-outs that divide the job's budget.
    pub fn new(job: &Arc<Job>, output: &Output, shares: u64) -> Result<Self> {
        let layout = Layout::new(output.schema.clone(), output.options.clone())?;
        let (pages, limit) =
            (Spill::new(job, job.budget.row_group / shares), job.budget.fan_out / shares / 2);

        Ok(Self {
            direct: RollingWriter::new(job, &layout, &output.placement, Vec::new(), None, &pages),
            direct_rows: (Vec::new(), 0),
            sorter: Some(Sorter::new(job, limit)),
            job: job.clone(),
            layout,
            placement: output.placement.clone(),
            pages,
        })
    }

    /// `batch` has the output's columns, by id, and those that its partitions come from.
    pub async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let (placement, schema) = (self.placement.clone(), self.layout.schema().clone());
        let sort = move |sorter: &mut Sorter| {
            let values = placement.partition_values(&batch)?;
            let batch = conform_by_id(&batch, &schema)?;
            if values.is_empty() {
                Ok(Some(batch))
            } else {
                sorter.push(batch, values).map(|()| None)
            }
        };
        if let Some(batch) = self.with_sorter(sort).await? {
            self.direct_rows.1 += batch_bytes(&batch);
            self.direct_rows.0.push(Piece::Batch(batch));
        }
        if self.direct_rows.1 >= LOT_BYTES {
            self.direct.write(std::mem::take(&mut self.direct_rows).0).await?;
        }
        Ok(())
    }

    async fn with_sorter<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Sorter) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut sorter = self
            .sorter
            .take()
            .ok_or_else(|| Error::internal("a writer was used after it failed"))?;
        let (sorter, result) = self
            .job
            .context
            .compute(move || work(&mut sorter).map(|result| (sorter, result)))
            .await?;
        self.sorter = Some(sorter);
        Ok(result)
    }

    /// Writes all partitions if all went well so far.
    pub async fn finish(mut self, so_far: Result<()>) -> Result<Vec<WrittenFile>> {
        let sorted = async {
            so_far?;
            self.direct.write(std::mem::take(&mut self.direct_rows).0).await?;
            self.with_sorter(Sorter::finish).await
        };
        let (partitions, so_far) = match sorted.await {
            Ok(partitions) => (partitions, Ok(())),
            Err(error) => (Vec::new(), Err(error)),
        };
        let mut files = self.direct.finish(so_far).await?;

        let (job, layout, placement, pages) =
            (&self.job, &self.layout, &self.placement, &self.pages);
        let are_small = partitions.iter().all(|partition| partition.bytes <= LOT_BYTES);
        let write = |partition: Partition| async move {
            let mut writer = RollingWriter::new(
                job,
                layout,
                placement,
                partition.values,
                Some(partition.bytes),
                pages,
            );
            let written = async {
                for lot in partition.lots {
                    let batch = job.context.compute(move || unpack_batch(&lot)).await?;
                    writer.write(vec![Piece::Batch(batch)]).await?;
                }
                Ok(())
            };
            let written = written.await;
            writer.finish(written).await
        };
        // All are awaited, even after a failure: a dropped write could land after the clean-up.
        let results: Vec<_> = stream::iter(partitions)
            .map(write)
            .buffered(if are_small { 4 } else { 1 })
            .collect()
            .await;
        for written in results {
            files.extend(written?);
        }
        Ok(files)
    }
}

impl Sorter {
    /// It holds up to twice `limit` bytes.
    pub fn new(job: &Arc<Job>, limit: u64) -> Self {
        let (spill, (batches, by_key, partitions)) = (Spill::new(job, limit), Default::default());
        Self { spill, limit, batches, bytes: 0, by_key, partitions }
    }

    pub fn finish(&mut self) -> Result<Vec<Partition>> {
        self.drain().map(|()| std::mem::take(&mut self.partitions))
    }

    pub fn push(&mut self, batch: RecordBatch, values: Vec<arrow_array::ArrayRef>) -> Result<()> {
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

/// May block on the disk.
pub(crate) fn pack_batch(batch: &RecordBatch, spill: &Arc<Spill>) -> Result<Block> {
    let mut writer = StreamWriter::try_new(
        Vec::with_capacity(batch_bytes(batch) as usize + 4096),
        &batch.schema(),
    )?;
    writer.write(batch)?;
    let mut bytes = writer.into_inner()?;
    bytes.shrink_to_fit();
    spill.keep(bytes.into())
}

/// May block on the disk.
pub(crate) fn unpack_batch(block: &Block) -> Result<RecordBatch> {
    let bytes = block.read()?;
    let batch = StreamReader::try_new(&bytes[..], None)?.next().transpose()?;
    batch.ok_or_else(|| Error::internal("spilled rows are missing"))
}
