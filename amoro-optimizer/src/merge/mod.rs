//! A streaming merge of runs that are sorted by key. A format says what a key's records make.

mod groups;
mod source;
mod steps;
mod windows;

use std::sync::Arc;

use amoro_api::{Context, Error, Progress, Result, Rows};
use arrow_array::RecordBatch;
use futures::{Stream, TryStreamExt, stream};

pub use groups::KeyGroups;

use crate::checksum::{Checksum, verify};
use crate::encode::Piece;
use crate::ingest::{PART_BYTES, Sinks, ingest_job};
use crate::job::{Budget, Job};
use crate::layout::Layout;
use crate::read::Waves;
use crate::spill::Spill;
use crate::write::{RollingWriter, finish_all};
use crate::{DataFile, Inputs, Output, Projection, Written};
use steps::{Runs, Step};
use windows::Windows;

/// Makes rows of the records of each key.
pub trait Combine: Send + Sync {
    /// One batch for each output, in key order. It is called on several threads at once.
    fn combine(&self, groups: KeyGroups) -> Result<Vec<RecordBatch>>;
}

/// How to merge runs. A run is files in key order, and all runs have the same columns.
#[derive(Clone)]
pub struct Merge {
    key: Vec<usize>,
    combine: Arc<dyn Combine>,
}

/// About what each run takes while it is read, for each of its leaf columns.
const COLUMN_BYTES: u64 = 3 << 20;

fn budget(runs: &[Inputs], context: &Context) -> Budget {
    let bytes = |run: &Inputs| run.files.iter().map(|file| file.bytes).fold(0, u64::saturating_add);
    let reading = |run: &Inputs| {
        let columns = run.projection.schema.flattened_fields().len() as u64;
        bytes(run).saturating_mul(32).min(columns * COLUMN_BYTES + bytes(run).min(64 << 20))
    };
    let largest = runs.iter().map(bytes).max().unwrap_or(0);
    let wave =
        largest.min(context.memory() / (6 * runs.len().max(1) as u64)).clamp(256 << 10, 32 << 20);
    Budget {
        wave,
        sort: runs.iter().map(reading).fold(4 << 20, u64::saturating_add),
        ..Budget::default()
    }
}

impl Merge {
    /// `key` are the positions of the key's columns. Nulls sort first.
    pub fn new(key: Vec<usize>, combine: Arc<dyn Combine>) -> Self {
        Self { key, combine }
    }

    /// Streams the first output.
    pub fn scan(
        self,
        runs: Vec<Inputs>,
        context: &Context,
    ) -> impl Stream<Item = Result<RecordBatch>> + Send + use<> {
        let job = Job::unreserved(budget(&runs, context), context);
        let open = async move {
            let runs = Runs::survey(&job, runs, &self.key).await?;
            let windows = Windows::of_runs(&job, &self, &runs, runs.all()).await?;
            let step = async |mut windows: Windows| {
                let firsts = |made: Vec<Vec<RecordBatch>>| {
                    made.into_iter().filter_map(|outputs| outputs.into_iter().next())
                };
                Ok::<_, Error>(
                    windows.next().await?.map(|made| (stream::iter(firsts(made).map(Ok)), windows)),
                )
            };
            Ok::<_, Error>(stream::try_unfold(windows, step).try_flatten())
        };
        stream::once(open)
            .try_flatten()
            .try_filter(|batch| std::future::ready(batch.num_rows() > 0))
    }

    /// Writes each output in key order, and returns the files of each in turn; the first holds the
    /// work of all. After an error, no file is left.
    ///
    /// In a file that `may_pass`, a row group that overlaps no other goes to the first output as
    /// it is, and is copied if it is large. With `verify`, all is merged again without that
    /// shortcut, and compared with what was written.
    pub async fn rewrite(
        &self,
        runs: Vec<Inputs>,
        outputs: &[Output],
        may_pass: &(dyn Fn(&DataFile) -> bool + Sync),
        verify: bool,
        context: &Context,
    ) -> Result<Vec<Written>> {
        let layout = |output: &Output| {
            let mut options = output.options.clone();
            options.keep_order = true;
            Layout::new(output.schema.clone(), options)
        };
        let layouts = outputs.iter().map(layout).collect::<Result<Vec<_>>>()?;
        let first = layouts.first().ok_or_else(|| Error::invalid("a merge needs an output"))?;
        let files = || runs.iter().flat_map(|run| &run.files);
        let bytes = files().map(|file| file.bytes).sum();
        let records = files().map(|file| file.records).sum::<u64>();
        let wanted = budget(&runs, context).and_writing(
            bytes,
            first.leaves().len() * outputs.len(),
            first.options(),
        );
        let job = Job::reserve(wanted, context).await?;
        let run = async {
            let runs = Runs::survey(&job, runs, &self.key).await?;
            let pages = Spill::new(&job, job.budget.row_group);
            let writer = |(output, layout): (&Output, _)| {
                RollingWriter::new(&job, layout, &output.placement, Vec::new(), None, &pages)
            };
            let mut writers: Vec<_> = outputs.iter().zip(&layouts).map(writer).collect();
            let mut taken = 0;
            let written = async {
                for step in runs.steps(first.schema(), may_pass) {
                    taken += self.write_step(&job, &runs, step, first, &mut writers).await?;
                }
                Ok(())
            };
            let so_far = written.await;
            let mut written = finish_all(writers, so_far, RollingWriter::finish).await?;
            let mut work = job.work();
            let kept = written[0].files.iter().map(|file| file.records).sum::<u64>();
            if records != taken + work.rows_deleted {
                return Err(Error::internal(format!(
                    "{records} rows went in, but {taken} were merged and {} deleted",
                    work.rows_deleted
                )));
            }
            work.rows_read = records;
            work.rows_written = kept;
            work.rows_deleted = records.saturating_sub(kept);
            written[0].work = work;
            if verify {
                context.report(Progress::Verifying);
                self.compare(&job, &runs, outputs, &written).await?;
            }
            Ok(written)
        };
        job.settle(run.await).await
    }

    /// Returns the live rows that it took in.
    async fn write_step(
        &self,
        job: &Arc<Job>,
        runs: &Runs,
        step: Step,
        layout: &Layout,
        writers: &mut [RollingWriter],
    ) -> Result<u64> {
        let mut taken = 0;
        if step.passes {
            let parts = runs.in_sequence(&step.spans);
            let projection = Projection::new(layout.schema().clone());
            let files = parts.iter().map(|(_, _, file)| file.clone()).enumerate();
            let mut waves = Waves::new(job, files, &projection);
            while let Some(wave) = waves.next().await? {
                job.context
                    .report(Progress::Advanced(wave.iter().map(|group| group.bytes()).sum()));
                taken += wave.iter().map(|group| group.rows() as u64).sum::<u64>();
                let whole =
                    wave.into_iter().map(|group| Piece::Stored(group.clone(), group.all_rows()));
                writers[0].write(whole.collect()).await?;
            }
            return Ok(taken);
        }
        let mut windows = Windows::of_runs(job, self, runs, step.spans).await?;
        let mut next = windows.next().await?;
        while let Some(made) = next {
            job.context.report(Progress::Advanced(
                runs.bytes_of(windows.taken - std::mem::replace(&mut taken, windows.taken)),
            ));
            let write = async {
                for (output, writer) in writers.iter_mut().enumerate() {
                    let batches = made.iter().filter_map(|outputs| outputs.get(output).cloned());
                    writer.write(batches.map(Piece::Batch).collect()).await?;
                }
                Ok(())
            };
            // Not `try_join`: a dropped write could land after the clean-up.
            let (written, merged): (Result<()>, _) = tokio::join!(write, windows.next());
            next = written.and(merged)?;
        }
        Ok(windows.taken)
    }

    async fn compare(
        &self,
        job: &Arc<Job>,
        runs: &Runs,
        outputs: &[Output],
        written: &[Written],
    ) -> Result<()> {
        let (mut windows, mut sums) = (
            Windows::of_runs(job, self, runs, runs.all()).await?,
            vec![Checksum::default(); outputs.len()],
        );
        while let Some(made) = windows.next().await? {
            let add = move || {
                for batches in made {
                    for (sum, batch) in sums.iter_mut().zip(batches) {
                        sum.add(Checksum::of(&batch)?);
                    }
                }
                Ok(sums)
            };
            sums = job.context.compute(add).await?;
        }
        for ((output, written), expected) in outputs.iter().zip(written).zip(sums) {
            verify(job, expected, &written.files, Projection::new(output.schema.clone())).await?;
        }
        Ok(())
    }

    /// Sorts a caller's rows by key, combines them, and writes each output's partitions in key
    /// order. A key's records keep the order in which they came. After an error, no file is left.
    pub async fn ingest(
        &self,
        rows: Rows,
        outputs: &[Output],
        context: &Context,
    ) -> Result<Vec<Written>> {
        let job = ingest_job(Budget { sort: PART_BYTES, ..Budget::default() }, outputs, context)?;
        let run = async {
            let mut windows = Windows::of_rows(&job, self, rows).await?;
            let mut sinks = Sinks::new(&job, outputs, 0)?;
            let pushed = async {
                while let Some(made) = windows.next().await? {
                    for batches in made {
                        sinks.push(batches).await?;
                    }
                }
                Ok(())
            };
            let so_far = pushed.await;
            let mut written = sinks.finish(so_far).await?;
            if let Some(Written { files, work }) = written.first_mut() {
                *work = job.work();
                work.rows_read = windows.taken;
                work.rows_written = files.iter().map(|file| file.records).sum();
                work.rows_deleted = work.rows_read.saturating_sub(work.rows_written);
            }
            Ok(written)
        };
        job.settle(run.await).await
    }
}
