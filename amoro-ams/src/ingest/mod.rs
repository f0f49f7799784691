//! Loading a source into a table, in steps that each land exactly once.
//!
//! A step's bounds are stored before it is written, and its writes carry its number as a
//! checkpoint. After a crash the same step is written again, and a table that has it ignores that.

mod lineage;
mod net;
mod progress;
mod sources;
mod spec;
mod target;
mod wipe;

use std::collections::HashSet;

use amoro_api::{Error, ErrorKind, Outcome, Report, Result};
use arrow_schema::SchemaRef;
use futures::FutureExt;

use crate::jobs::{JobMetrics, Running, StoredJob};
use crate::store::Batch;
use crate::{lake, time};
pub(crate) use lineage::{Lineage, record_lineage};
use progress::{Pending, add_files, loaded_files};
pub(crate) use progress::{Progress, forget_files};
pub(crate) use sources::check_source;
use sources::{Reading, Source, Step};
pub(crate) use spec::{Amendment, IngestionSpec, check};
use target::Target;
pub(crate) use wipe::prepare_wipe;

/// A job that is not continuous gives up after this many failures in a row that might have passed.
const RETRIES: u32 = 5;

pub(crate) async fn run(job: &Running, spec: &IngestionSpec) -> Result<Report> {
    let progress = job.start.progress.clone().unwrap_or_else(Progress::new);
    let files = loaded_files(&job.leader.store, job.start.job.id).await?;
    let mut load = Load { job, spec, source: sources::open(&job.leader, spec)?, progress, files };
    if let Some(likeness) = load.progress.wipe.take() {
        // The table stays if its source cannot be read.
        load.next_step().await?;
        wipe::wipe(job, spec, &likeness).await?;
        load.save(None, "wiped the table".into()).await?;
    }
    let (mut report, mut failures) = (Report::default(), 0);
    loop {
        let next_ms = time::after(time::now(), spec.interval()?);
        let rest = match load.step().await {
            Ok(Some(Step { has_more, .. })) if has_more || spec.continuous => {
                (report.outcome, failures) = (Outcome::Committed, 0);
                time::until(if has_more { 0 } else { next_ms })
            }
            Ok(None) if spec.continuous => {
                failures = 0;
                time::until(next_ms)
            }
            Ok(last) => {
                report.outcome = last.map_or(report.outcome, |_| Outcome::Committed);
                return Ok(report);
            }
            Err(error) if may_pass(&error) && (spec.continuous || failures < RETRIES) => {
                job.context.check_cancelled()?;
                failures += 1;
                let rest = time::back_off(job.leader.config.refresh / 10, failures, 8);
                job.log(format!("trying again in {rest:.0?}: {error}")).await;
                rest
            }
            Err(error) => return Err(error),
        };
        job.context.unless_cancelled(tokio::time::sleep(rest).map(Ok)).await?;
    }
}

fn may_pass(error: &Error) -> bool {
    error.is_retryable() || error.kind() == ErrorKind::Conflict
}

struct Load<'a> {
    job: &'a Running,
    spec: &'a IngestionSpec,
    source: Box<dyn Source>,
    progress: Progress,
    /// Those that the committed steps have loaded.
    files: HashSet<String>,
}

impl Load<'_> {
    /// `None` if the source has nothing new.
    async fn next_step(&mut self) -> Result<Option<Step>> {
        if let Some(pending) = &self.progress.pending {
            // More may have arrived since it was bounded.
            return Ok(Some(Step { has_more: true, ..pending.step.clone() }));
        }
        let context = &self.job.context;
        context.unless_cancelled(self.source.next(self.progress.done(&self.files), context)).await
    }

    async fn read(&mut self, step: &Step, columns: Option<SchemaRef>) -> Result<Reading> {
        let (done, context) = (self.progress.done(&self.files), &self.job.context);
        context.unless_cancelled(self.source.read(done, step, columns, context)).await
    }

    /// Loads the next step, if there is one.
    async fn step(&mut self) -> Result<Option<Step>> {
        let (job, context) = (self.job, &self.job.context);
        let Some(step) = self.next_step().await? else { return Ok(None) };
        let target = self.target(&step).await?;
        let reading = self.read(&step, Some(target.columns(self.spec))).await?;
        for note in reading.notes {
            job.log(note).await;
        }
        let netted = context.unless_cancelled(target.net(reading.rows, context)).await?;
        let pending = self.progress.pending.get_or_insert_with(|| {
            let mut metrics = netted.metrics;
            metrics.records_skipped += reading.skipped;
            metrics.bytes_read += reading.bytes;
            Pending { step: step.clone(), metrics }
        });
        let mut metrics = pending.metrics;
        job.update(|stored| {
            stored.progress = Some(self.progress.clone());
            Batch::new()
        })
        .await?;
        let changed = metrics.records_inserted + metrics.records_updated + metrics.records_deleted;
        let written_ms = if changed > 0 { Some(time::now()) } else { self.progress.written_ms };
        metrics +=
            target.write(&netted, &self.progress.writer, self.progress.steps, context).await?;
        self.progress.written_ms = written_ms;
        self.advance(&step, metrics).await.map(|()| Some(step))
    }

    /// A missing table is created with the columns of the step's rows.
    async fn target(&mut self, step: &Step) -> Result<Target> {
        let (job, spec, context) = (self.job, self.spec, &self.job.context);
        match (Target::open(job, spec).await?, self.progress.written_ms) {
            (Some(target), None) => return Ok(target),
            (Some(target), Some(then))
                if !target.is_another(&self.progress.writer, then, context).await? =>
            {
                return Ok(target);
            }
            (None, None) => {}
            _ => {
                return Err(Error::not_found(format!(
                    "{} was dropped or wiped, with the rows that this job had loaded; submit a new job, or wipe and restart this one",
                    spec.table
                )));
            }
        }
        let reading = self.read(step, None).await?;
        Target::create(job, spec, reading.rows.schema(), &reading.key).await
    }

    async fn advance(&mut self, step: &Step, metrics: JobMetrics) -> Result<()> {
        let progress = &mut self.progress;
        (progress.steps, progress.pending) = (progress.steps + 1, None);
        progress.position = Some(step.until.clone());
        self.files.extend(step.files.iter().cloned());
        let JobMetrics {
            records_inserted, records_updated, records_deleted, records_skipped, ..
        } = metrics;
        let message = format!(
            "step {}, up to {}: {records_inserted} inserted, {records_updated} updated, {records_deleted} deleted, {records_skipped} skipped",
            progress.steps, step.until
        );
        self.save(Some((step, metrics)), message).await
    }

    async fn save(&self, landed: Option<(&Step, JobMetrics)>, message: String) -> Result<()> {
        let (index, table) = (&self.job.leader.index, &self.spec.table);
        let change = |stored: &mut StoredJob| {
            (stored.progress, stored.interruptions) = (Some(self.progress.clone()), 0);
            let mut batch = stored.log(Batch::new(), message);
            let Some((step, metrics)) = landed else { return batch };
            stored.job.metrics += metrics;
            lake::notice(&self.job.leader, table);
            if let Some(record) = index.update(table, |record| record.counts.ingestion += metrics) {
                batch = batch.put(table, &record);
            }
            add_files(batch, stored.job.id, &step.files)
        };
        self.job.update(change).await
    }
}
