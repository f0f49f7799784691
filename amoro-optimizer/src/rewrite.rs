//! The tasks of a compaction.

use std::sync::Arc;

use amoro_api::{Context, Error, Progress, Result, Work};
use arrow_array::{Int64Array, RecordBatch, StringArray};
use rayon::prelude::*;

use crate::checksum::checksum;
use crate::deletes::Deletes;
use crate::encode::Piece;
use crate::job::{Budget, Job};
use crate::layout::Layout;
use crate::read::{RowGroup, Waves};
use crate::scan::LiveRows;
use crate::spill::Spill;
use crate::write::{FanOut, RollingWriter};
use crate::{DataFile, DeleteFile, DeleteKind, Inputs, Output, Projection, WrittenFile};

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
/// Rows that stay in one partition never become Arrow arrays unless their type changed: large row
/// groups are copied, and the pages of small ones are merged. With `verify`, the output is read
/// back and compared with the input.
pub async fn rewrite(
    mut inputs: Inputs,
    output: &Output,
    verify: bool,
    context: &Context,
) -> Result<Written> {
    inputs.projection.strict = true;
    let layout = Layout::new(output.schema.clone(), output.options.clone())?;
    let bytes = inputs.files.iter().map(|file| file.bytes).fold(0u64, u64::saturating_add);
    let splits = !output
        .placement
        .partition_values(&RecordBatch::new_empty(output.schema.clone()))?
        .is_empty();
    let mut budget =
        Budget::for_reading(&inputs).and_writing(bytes, layout.leaves().len(), &output.options);
    if splits {
        budget.fan_out = bytes.saturating_mul(16).clamp(8 << 20, 256 << 20);
    }
    let job = Job::reserve(budget, context).await?;
    let run = async {
        let deletes = Deletes::load(&job, &inputs).await?;
        let files = if splits {
            split(&job, &inputs, &deletes, output).await?
        } else {
            merge(&job, &inputs, &deletes, &layout, output).await?
        };
        let rows_read: u64 = inputs.files.iter().map(|file| file.records).sum();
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
            context.report(Progress::Verifying);
            compare(&job, &inputs, deletes, &files).await?;
        }
        Ok(Written { files, work })
    };
    job.settle(run.await).await
}

async fn merge(
    job: &Arc<Job>,
    inputs: &Inputs,
    deletes: &Arc<Deletes>,
    layout: &Arc<Layout>,
    output: &Output,
) -> Result<Vec<WrittenFile>> {
    let bytes = inputs.files.iter().map(|file| file.bytes).fold(0u64, u64::saturating_add);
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
            let pieces: Vec<Piece> = if inputs.deletes.is_empty() {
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
    let (mut rows, mut fan_out) =
        (LiveRows::new(job, inputs, deletes, None), FanOut::new(job, output, 1)?);
    let pushed = async {
        while let Some(batch) = rows.next().await? {
            fan_out.push(batch).await?;
        }
        Ok(())
    };
    let pushed = pushed.await;
    job.context.report(Progress::Advanced(inputs.files.iter().map(|file| file.bytes).sum()));
    fan_out.finish(pushed).await
}

async fn compare(
    job: &Arc<Job>,
    inputs: &Inputs,
    deletes: Arc<Deletes>,
    files: &[WrittenFile],
) -> Result<()> {
    let files = files
        .iter()
        .map(|file| DataFile::new(file.location.clone(), file.bytes, file.records))
        .collect();
    let outputs = Inputs { projection: inputs.projection.clone(), files, deletes: Vec::new() };
    let before = checksum(job, inputs, deletes).await?;
    let after = checksum(job, &outputs, Deletes::load(job, &outputs).await?).await?;
    if before != after {
        return Err(Error::internal(format!(
            "verification failed: {} rows with checksum {:016x} went in, and {} with {:016x} came back",
            before.0, before.1, after.0, after.1
        )));
    }
    Ok(())
}

/// The deletes-only path: writes all deletes of each data file as one file of positions, reading
/// only key columns. `output` has two columns, the data file's name and the position.
///
/// Returns each new file with the index of its data file. After an error, none of them is left.
pub async fn fold_deletes(
    mut inputs: Inputs,
    output: &Output,
    verify: bool,
    context: &Context,
) -> Result<(Written, Vec<usize>)> {
    const BATCH_ROWS: usize = 8192;
    inputs.projection.strict = true;
    let mut options = output.options.clone();
    options.file_bytes = u64::MAX / 2;
    let layout = Layout::new(output.schema.clone(), options)?;
    let job = Job::reserve(
        Budget::for_reading(&inputs).and_writing(4 << 20, 2, &output.options),
        context,
    )
    .await?;
    let run = async {
        let positions = Deletes::load(&job, &inputs).await?.to_positions(&job, &inputs).await?;
        let (mut files, mut targets, pages) =
            (Vec::new(), Vec::new(), Spill::new(&job, job.budget.row_group));
        for (index, (file, positions)) in inputs.files.iter().zip(&positions).enumerate() {
            let mut writer =
                RollingWriter::new(&job, &layout, &output.placement, Vec::new(), None, &pages);
            let mut positions = positions.iter().map(|position| position as i64).peekable();
            let written = async {
                while positions.peek().is_some() {
                    let rows = Int64Array::from_iter_values(
                        positions.by_ref().take(BATCH_ROWS).collect::<Vec<_>>(),
                    );
                    let names = StringArray::new_repeated(&file.name, rows.len());
                    let batch = RecordBatch::try_new(
                        output.schema.clone(),
                        vec![Arc::new(names), Arc::new(rows)],
                    )?;
                    writer.write(vec![Piece::Batch(batch)]).await?;
                }
                Ok(())
            };
            let written = written.await;
            files.extend(writer.finish(written).await?);
            targets.resize(files.len(), index);
            job.context.report(Progress::Advanced(file.bytes));
        }
        let work = job.work();
        if verify {
            let kind = DeleteKind::Position(Projection::new(output.schema.clone()));
            let as_delete = |file: &WrittenFile| DeleteFile {
                location: file.location.clone(),
                bytes: file.bytes,
                records: file.records,
                sequence: i64::MAX,
                kind: kind.clone(),
            };
            let folded =
                Inputs { deletes: files.iter().map(as_delete).collect(), ..inputs.clone() };
            if Deletes::load(&job, &folded).await?.to_positions(&job, &folded).await? != positions {
                return Err(Error::internal(
                    "verification failed: the new delete files name other rows than the old ones",
                ));
            }
        }
        Ok((Written { files, work }, targets))
    };
    job.settle(run.await).await
}
