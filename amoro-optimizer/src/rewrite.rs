//! Writes the live rows of some files as new files.

use std::sync::Arc;

use amoro_api::{Context, Error, Progress, Result, Work};
use arrow_array::RecordBatch;
use rayon::prelude::*;

use crate::checksum::checksum;
use crate::deletes::Deletes;
use crate::encode::Piece;
use crate::job::{Budget, Job};
use crate::layout::Layout;
use crate::overlay::Added;
use crate::read::{RowGroup, Waves};
use crate::scan::LiveRows;
use crate::sort::SortedRows;
use crate::spill::Spill;
use crate::write::{FanOut, RollingWriter};
use crate::{Inputs, Output, RowOrder, WrittenFile};

/// New files, and the work that made them.
#[derive(Debug)]
#[non_exhaustive]
pub struct Written {
    /// Whole and synced.
    pub files: Vec<WrittenFile>,
    /// Bytes and rows moved.
    pub work: Work,
}

/// Writes the live rows of `inputs` as new files. After an error, none of those is left.
///
/// With no `order`, rows that stay in one partition never become Arrow arrays unless their type
/// changed: large row groups are copied, and the pages of small ones are merged. With `verify`, the
/// output is read back and compared with the input.
pub async fn rewrite(
    mut inputs: Inputs,
    output: &Output,
    order: Option<&RowOrder>,
    verify: bool,
    context: &Context,
) -> Result<Written> {
    inputs.projection.strict = true;
    let size = (inputs.bytes(), inputs.records());
    let mut reading = Budget::for_reading(&inputs);
    if order.is_none() && inputs.deletes.is_empty() && output.options.copy_from_bytes.is_some() {
        // A row group is checked before it is copied, and would be read twice if no wave held it.
        let largest = inputs.files.iter().map(|file| file.bytes).max().unwrap_or(0);
        let affordable =
            (output.options.copy_up_to_bytes / 4).saturating_mul(5).min(context.memory() / 3);
        reading.wave = reading.wave.max(largest.min(affordable));
    }
    let job = Job::reserve(budget(reading, size, output, order)?, context).await?;
    let run = async {
        let deletes = Deletes::load(&job, &inputs).await?;
        write_live(&job, &inputs, deletes, output, order, verify).await
    };
    job.settle(run.await).await
}

fn splits(output: &Output) -> Result<bool> {
    let no_rows = RecordBatch::new_empty(output.schema.clone());
    Ok(!output.placement.partition_values(&no_rows)?.is_empty())
}

/// Adds what it takes to write this many bytes and records.
pub(crate) fn budget(
    reading: Budget,
    (bytes, records): (u64, u64),
    output: &Output,
    order: Option<&RowOrder>,
) -> Result<Budget> {
    let leaves = Layout::new(output.schema.clone(), output.options.clone())?.leaves().len();
    let mut budget = reading.and_writing(bytes, leaves, &output.options);
    if splits(output)? {
        budget.fan_out += bytes.saturating_mul(16).clamp(8 << 20, 256 << 20);
    }
    if order.is_some() {
        // A guess at the decoded size. What exceeds it spills.
        let values = records.saturating_mul(leaves as u64);
        budget.sort =
            bytes.saturating_mul(4).saturating_add(values.saturating_mul(24)).max(16 << 20);
    }
    Ok(budget)
}

pub(crate) async fn write_live(
    job: &Arc<Job>,
    inputs: &Inputs,
    deletes: Arc<Deletes>,
    output: &Output,
    order: Option<&RowOrder>,
    verify: bool,
) -> Result<Written> {
    let layout = Layout::new(output.schema.clone(), output.options.clone())?;
    let splits = splits(output)?;
    let files = match order {
        Some(order) => {
            let rows = SortedRows::new(job, inputs, &deletes, order).await?;
            if splits {
                split_sorted(job, inputs, rows, output).await?
            } else {
                write_sorted(job, inputs, rows, &layout, output).await?
            }
        }
        None if splits => split(job, inputs, &deletes, output).await?,
        None => merge(job, inputs, &deletes, &layout, output).await?,
    };
    let rows_read = inputs.records() + deletes.added.iter().map(Added::len).sum::<u64>();
    let rows_written = files.iter().map(|file| file.records).sum();
    let mut work = job.work();
    (work.rows_read, work.rows_written) = (rows_read, rows_written);
    if rows_read != rows_written + work.rows_deleted {
        let deleted = work.rows_deleted;
        return Err(Error::internal(format!(
            "{rows_read} rows went in, but {rows_written} came out and {deleted} were deleted"
        )));
    }
    if verify {
        job.context.report(Progress::Verifying);
        let mut compared = inputs.clone();
        if let Some(named) = output.placement.name_column() {
            let others =
                Vec::from_iter((0..output.schema.fields().len()).filter(|at| *at != named));
            compared.projection.schema = Arc::new(output.schema.project(&others)?);
        }
        let expected = checksum(job, &compared, deletes).await?;
        crate::checksum::verify(job, expected, &files, compared.projection).await?;
    }
    Ok(Written { files, work })
}

async fn merge(
    job: &Arc<Job>,
    inputs: &Inputs,
    deletes: &Arc<Deletes>,
    layout: &Arc<Layout>,
    output: &Output,
) -> Result<Vec<WrittenFile>> {
    let bytes = inputs.bytes()
        + deletes.added.iter().map(|added| inputs.bytes_of(added.len() as usize)).sum::<u64>();
    let spares_all = deletes.spares_all();
    let pages = Spill::new(job, job.budget.row_group);
    let mut writer =
        RollingWriter::new(job, layout, &output.placement, Vec::new(), Some(bytes), &pages);
    let mut waves = Waves::new(job, inputs.files.iter().cloned().enumerate(), &inputs.projection);
    let written = async {
        while let Some(wave) = waves.next().await? {
            let share = |group: &RowGroup| {
                group.source().bytes as f64 * group.rows() as f64 / group.source().records as f64
            };
            let (progress, deletes) = (wave.iter().map(share).sum::<f64>() as u64, deletes.clone());
            let overhead = progress.saturating_sub(wave.iter().map(RowGroup::bytes).sum());
            let select = |group: RowGroup, deletes: &Deletes| {
                deletes.live_rows(&group).map(|live| Piece::Stored(group, live))
            };
            let pieces: Vec<Piece> = if spares_all {
                wave.into_iter().map(|group| select(group, &deletes)).collect::<Result<_>>()?
            } else {
                job.context
                    .compute(move || {
                        wave.into_par_iter().map(|group| select(group, &deletes)).collect()
                    })
                    .await?
            };
            writer.consumed(overhead);
            writer.write(pieces).await?;
            job.context.report(Progress::Advanced(progress));
        }
        for at in 0..deletes.added.len() {
            let (deletes, schema) = (deletes.clone(), layout.schema().clone());
            let batch = job.context.compute(move || deletes.added[at].rows(&schema)).await?;
            writer.write(vec![Piece::Batch(batch)]).await?;
        }
        Ok(())
    };
    let written = written.await;
    writer.finish(written).await
}

async fn split(
    job: &Arc<Job>,
    inputs: &Inputs,
    deletes: &Arc<Deletes>,
    output: &Output,
) -> Result<Vec<WrittenFile>> {
    let mut rows = LiveRows::new(job, inputs, deletes, None);
    let mut fan_out = FanOut::new(job, output, 1)?;
    let pushed = async {
        while let Some(batch) = rows.next().await? {
            fan_out.push(batch).await?;
        }
        Ok(())
    };
    let pushed = pushed.await;
    job.context.report(Progress::Advanced(inputs.bytes()));
    fan_out.finish(pushed).await
}

async fn write_sorted(
    job: &Arc<Job>,
    inputs: &Inputs,
    mut rows: SortedRows,
    layout: &Arc<Layout>,
    output: &Output,
) -> Result<Vec<WrittenFile>> {
    let pages = Spill::new(job, job.budget.row_group);
    let mut writer =
        RollingWriter::new(job, layout, &output.placement, Vec::new(), Some(rows.bytes), &pages);
    let written = async {
        let mut next = rows.next_packed().await?;
        while let Some(batch) = next {
            let progress = inputs.bytes_of(batch.num_rows()) / 2;
            // Not `try_join`: a dropped write could land after the clean-up.
            let (written, merged) =
                tokio::join!(writer.write(vec![Piece::Batch(batch)]), rows.next_packed());
            next = written.and(merged)?;
            job.context.report(Progress::Advanced(progress));
        }
        Ok(())
    };
    let written = written.await;
    writer.finish(written).await
}

/// Each partition's rows keep the order in which they come.
async fn split_sorted(
    job: &Arc<Job>,
    inputs: &Inputs,
    mut rows: SortedRows,
    output: &Output,
) -> Result<Vec<WrittenFile>> {
    let mut fan_out = FanOut::new(job, output, 1)?;
    let pushed = async {
        while let Some(batch) = rows.next().await? {
            job.context.report(Progress::Advanced(inputs.bytes_of(batch.num_rows()) / 2));
            fan_out.push(batch).await?;
        }
        Ok(())
    };
    let pushed = pushed.await;
    fan_out.finish(pushed).await
}
