//! Holds changes, in memory or on disk, until it is known which of them win.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use amoro_api::{Error, Result};
use arrow_array::{
    Array, ArrayRef, BinaryArray, RecordBatch, StringArray, UInt32Array, UInt64Array,
};
use arrow_schema::SchemaRef;
use arrow_select::take::take_record_batch;
use futures::{Stream, TryStreamExt};

use super::Changes;
use crate::batch::{batch_bytes, pack_batch, unpack_batch};
use crate::conform::conform_by_id;
use crate::job::Job;
use crate::spill::{Block, Spill};

/// What the index takes for each key, beyond the key's own bytes.
const ENTRY_BYTES: u64 = 40;

/// Keeps batches as they are up to a limit, and the rest on disk.
pub(super) struct Shelf {
    room: AtomicU64,
    disk: Arc<Spill>,
}

pub(super) enum Shelved {
    Held(RecordBatch),
    Spilled(Block),
}

impl Shelf {
    pub fn new(job: &Arc<Job>, limit: u64) -> Arc<Self> {
        Arc::new(Self { room: limit.into(), disk: Spill::new(job, 0) })
    }

    /// May block.
    fn keep(&self, batch: RecordBatch) -> Result<Shelved> {
        let bytes = batch.get_array_memory_size() as u64;
        match self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(bytes)) {
            Ok(_) => Ok(Shelved::Held(batch)),
            Err(_) => pack_batch(&batch, &self.disk).map(Shelved::Spilled),
        }
    }
}

impl Shelved {
    /// May block.
    pub fn batch(&self) -> Result<RecordBatch> {
        match self {
            Self::Held(batch) => Ok(batch.clone()),
            Self::Spilled(block) => unpack_batch(block),
        }
    }
}

/// Changes, numbered from 0 as they came.
pub(super) struct Stage {
    pub parts: Vec<Part>,
    pub count: u64,
    /// The keys are indexed in this many lots, so that each fits the budget.
    pub passes: u64,
}

pub(super) struct Part {
    pub numbers: std::ops::Range<u64>,
    /// Number, key, rank, whether it deletes, and home.
    pub keys: Shelved,
    pub rows: Option<Arc<Shelved>>,
}

impl Stage {
    /// Each lot of changes may come with the partition that each belongs to.
    pub async fn fill(
        job: &Arc<Job>,
        changes: impl Stream<Item = Result<(Changes, Option<StringArray>)>>,
        row_shelf: &Arc<Shelf>,
    ) -> Result<Arc<Self>> {
        let mut changes = std::pin::pin!(changes);
        let key_shelf = Shelf::new(job, job.budget.keys / 2);
        let (mut parts, mut count, mut index_bytes) = (Vec::new(), 0, 0);
        while let Some((Changes { keys, deletes, rows }, homes)) = changes.try_next().await? {
            let (length, numbers) = (keys.len(), count..count + keys.len() as u64);
            if keys.keys.null_count() > 0 {
                return Err(Error::corrupt("a change has no key"));
            }
            let columns: [ArrayRef; 5] = [
                Arc::new(UInt64Array::from_iter_values(numbers.clone())),
                Arc::new(keys.keys),
                Arc::new(keys.ranks.unwrap_or_else(|| BinaryArray::new_null(length))),
                Arc::new(deletes),
                Arc::new(homes.unwrap_or_else(|| StringArray::new_null(length))),
            ];
            let keys = RecordBatch::try_from_iter(columns.map(|column| ("", column)))?;
            count = numbers.end;
            index_bytes += batch_bytes(&keys) + ENTRY_BYTES * length as u64;
            let (key_shelf, row_shelf) = (key_shelf.clone(), row_shelf.clone());
            let keep = move || {
                let rows = rows.map(|rows| row_shelf.keep(rows).map(Arc::new)).transpose()?;
                Ok(Part { numbers, keys: key_shelf.keep(keys)?, rows })
            };
            parts.push(job.context.compute(keep).await?);
        }
        // One pass shares the keys on the shelf, where several each copy theirs.
        let passes = match index_bytes <= job.budget.keys {
            true => u64::from(count > 0),
            false => index_bytes.div_ceil((job.budget.keys / 2).max(1 << 20)),
        };
        Ok(Arc::new(Self { parts, count, passes }))
    }

    /// The rows of the changes with these numbers, each as often as it is named.
    pub fn pick(&self, mut numbers: Vec<u64>) -> Vec<Added> {
        numbers.sort_unstable();
        let mut rest = &numbers[..];
        let pick = |part: &Part| {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|number| *number < part.numbers.end));
            let places = own.iter().map(|number| (number - part.numbers.start) as u32).collect();
            Some(Added { rows: part.rows.clone().filter(|_| !own.is_empty())?, places })
        };
        self.parts.iter().filter_map(pick).collect()
    }
}

/// Some rows of a lot of changes.
pub(crate) struct Added {
    rows: Arc<Shelved>,
    places: UInt32Array,
}

impl Added {
    pub fn len(&self) -> u64 {
        self.places.len() as u64
    }

    /// May block.
    pub fn rows(&self, schema: &SchemaRef) -> Result<RecordBatch> {
        let all = self.rows.batch()?;
        let is_all = self.places.values().iter().copied().eq(0..all.num_rows() as u32);
        let picked = if is_all { all } else { take_record_batch(&all, &self.places)? };
        conform_by_id(&picked, schema)
    }
}
