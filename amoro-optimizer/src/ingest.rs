//! Writes a caller's rows as new files.

use std::sync::Arc;

use amoro_api::{Context, Result, Rows};
use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::SchemaRef;
use futures::TryStreamExt;
use roaring::RoaringTreemap;

use crate::batch::{pack_batch, unpack_batch};
use crate::deletes::{KeyEncoder, KeySet, Probe};
use crate::job::{Budget, Job};
use crate::layout::Layout;
use crate::spill::Spill;
use crate::write::{FanOut, finish_all};
use crate::{Output, Written};

/// What each part of a job asks for where nothing tells how many rows will come.
pub(crate) const PART_BYTES: u64 = 256 << 20;

/// Writes `rows` to each of `outputs`, which pick their columns by field id. Returns the files of
/// each in turn; the first holds the work of all. After an error, no file is left.
///
/// With `unique_by`, whose columns are each a [path](crate::fields::path_to) to one field, only the
/// last row of each key is written.
pub async fn ingest(
    rows: Rows,
    outputs: &[Output],
    unique_by: Option<SchemaRef>,
    context: &Context,
) -> Result<Vec<Written>> {
    let keys = if unique_by.is_some() { PART_BYTES } else { 0 };
    let job = ingest_job(Budget { keys, ..Budget::default() }, outputs, context)?;
    let run = async {
        let mut rows = match unique_by {
            Some(key) => last_of_each_key(&job, rows, &key).await?,
            None => rows,
        };
        let mut sinks = Sinks::new(&job, outputs, 1)?;
        let mut rows_written = 0;
        let pushed = async {
            while let Some(batch) = rows.try_next().await? {
                rows_written += batch.num_rows() as u64;
                sinks.push(std::iter::repeat(batch)).await?;
            }
            Ok(())
        };
        let so_far = pushed.await;
        let mut written = sinks.finish(so_far).await?;
        if let Some(first) = written.first_mut() {
            first.work = job.work();
            first.work.rows_read = rows_written + first.work.rows_deleted;
            first.work.rows_written = rows_written;
        }
        Ok(written)
    };
    job.settle(run.await).await
}

/// A job that writes a caller's rows to `outputs`, after preparing them within `preparing`.
pub(crate) fn ingest_job(
    preparing: Budget,
    outputs: &[Output],
    context: &Context,
) -> Result<Arc<Job>> {
    let mut budget = Budget { fan_out: PART_BYTES, ..preparing };
    if let Some(first) = outputs.first() {
        let leaves = Layout::new(first.schema.clone(), first.options.clone())?.leaves().len();
        budget = budget.and_writing(u64::MAX, leaves, &first.options);
    }
    // The caller's stream can pause, or wait for other work in the same context.
    Ok(Job::unreserved(budget, context))
}

/// A fan-out for each output.
pub(crate) struct Sinks(Vec<FanOut>);

impl Sinks {
    /// They divide the job's budget evenly, and leave `spare_shares` of it to the caller.
    pub fn new(job: &Arc<Job>, outputs: &[Output], spare_shares: u64) -> Result<Self> {
        let shares = outputs.len() as u64 + spare_shares;
        outputs
            .iter()
            .map(|output| FanOut::new(job, output, shares))
            .collect::<Result<_>>()
            .map(Self)
    }

    /// Takes a batch for each output in turn.
    pub async fn push(&mut self, batches: impl IntoIterator<Item = RecordBatch>) -> Result<()> {
        for (sink, batch) in self.0.iter_mut().zip(batches) {
            sink.push(batch).await?;
        }
        Ok(())
    }

    pub async fn finish(self, so_far: Result<()>) -> Result<Vec<Written>> {
        finish_all(self.0, so_far, FanOut::finish).await
    }
}

/// The last of the rows with each key, as for [`ingest`]. It reads all rows first.
pub async fn unique_rows(rows: Rows, key: &SchemaRef, context: &Context) -> Result<Rows> {
    let budget = Budget { fan_out: PART_BYTES, keys: PART_BYTES, ..Budget::default() };
    last_of_each_key(&Job::unreserved(budget, context), rows, key).await
}

/// Each row deletes the earlier ones with its key, which is an equality delete with the row's
/// number for a sequence.
async fn last_of_each_key(job: &Arc<Job>, mut rows: Rows, key: &SchemaRef) -> Result<Rows> {
    let encoder = Arc::new(KeyEncoder::new(key)?);
    let spill = Spill::new(job, job.budget.fan_out / 3);
    let (mut keys, mut staged, mut count) = (KeySet::new(job, job.budget.keys, 0), Vec::new(), 0);
    while let Some(batch) = rows.try_next().await? {
        let (encoder, spill, first) = (encoder.clone(), spill.clone(), count);
        count += batch.num_rows() as u64;
        let stage = move || {
            keys.insert(&encoder.encode(&batch)?, |row| (first + row as u64) as i64)?;
            Ok((keys, pack_batch(&batch, &spill)?))
        };
        let (returned, block) = job.context.compute(stage).await?;
        keys = returned;
        staged.push((first, block));
    }
    let find = move || {
        let mut replaced = RoaringTreemap::new();
        for (first, block) in &staged {
            let probe_of = |row| Probe {
                sequence: (first + row as u64) as i64,
                file: 0,
                position: first + row as u64,
            };
            keys.probe(&encoder.encode(&unpack_batch(block)?)?, probe_of, |row| {
                _ = replaced.insert(row.position)
            })?;
        }
        keys.finish(|row| _ = replaced.insert(row.position))?;
        Ok((staged, Arc::new(replaced)))
    };
    let (staged, replaced) = job.context.compute(find).await?;
    job.count(|work| work.rows_deleted += replaced.len());

    let context = job.context.clone();
    let batches = futures::StreamExt::then(futures::stream::iter(staged), move |(first, block)| {
        let (context, replaced) = (context.clone(), replaced.clone());
        let survivors = move || {
            let batch = unpack_batch(&block)?;
            let keep = BooleanArray::from_iter(
                (0..batch.num_rows()).map(|row| !replaced.contains(first + row as u64)),
            );
            Ok(arrow_select::filter::filter_record_batch(&batch, &keep)?)
        };
        async move { context.compute(survivors).await }
    });
    Ok(Rows::new(rows.schema().clone(), batches))
}
