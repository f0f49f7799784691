//! Writes a caller's rows as new files.

use std::sync::Arc;

use amoro_api::{Context, Result, Rows};
use arrow_array::BooleanArray;
use arrow_schema::SchemaRef;
use futures::TryStreamExt;
use roaring::RoaringTreemap;

use crate::deletes::{KeyEncoder, KeySet, Probe};
use crate::job::{Budget, Job};
use crate::layout::Layout;
use crate::spill::Spill;
use crate::write::{FanOut, finish_all, pack_batch, unpack_batch};
use crate::{Output, Written};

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
    let mut budget = Budget::default();
    if let Some(first) = outputs.first() {
        let leaves = Layout::new(first.schema.clone(), first.options.clone())?.leaves().len();
        budget = budget.and_writing(u64::MAX, leaves, &first.options);
    }
    budget.fan_out = 256 << 20;
    budget.keys = if unique_by.is_some() { 256 << 20 } else { 0 };
    // The caller's stream can pause, or wait for other work in the same context.
    let job = Job::unreserved(budget, context);
    let run = async {
        let mut rows = match unique_by {
            Some(key) => last_of_each_key(&job, rows, &key).await?,
            None => rows,
        };
        let sinks =
            outputs.iter().map(|output| FanOut::new(&job, output, outputs.len() as u64 + 1));
        let mut sinks = sinks.collect::<Result<Vec<_>>>()?;
        let mut rows_written = 0;
        let pushed = async {
            while let Some(batch) = rows.try_next().await? {
                rows_written += batch.num_rows() as u64;
                for sink in &mut sinks {
                    sink.push(batch.clone()).await?;
                }
            }
            Ok(())
        };
        let so_far = pushed.await;
        let mut written = finish_all(sinks, so_far, FanOut::finish).await?;
        if let Some(first) = written.first_mut() {
            first.work = job.work();
            (first.work.rows_read, first.work.rows_written) =
                (rows_written + first.work.rows_deleted, rows_written);
        }
        Ok(written)
    };
    job.settle(run.await).await
}

/// The last of the rows with each key, as for [`ingest`]. It reads all rows first.
pub async fn unique_rows(rows: Rows, key: &SchemaRef, context: &Context) -> Result<Rows> {
    let budget = Budget { fan_out: 256 << 20, keys: 256 << 20, ..Budget::default() };
    last_of_each_key(&Job::unreserved(budget, context), rows, key).await
}

/// Each row deletes the earlier ones with its key, which is an equality delete with the row's
/// number for a sequence.
async fn last_of_each_key(job: &Arc<Job>, mut rows: Rows, key: &SchemaRef) -> Result<Rows> {
    let (encoder, spill) =
        (Arc::new(KeyEncoder::new(key)?), Spill::new(job, job.budget.fan_out / 3));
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
