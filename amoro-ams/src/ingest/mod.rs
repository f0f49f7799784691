//! Loading a source into a table, in steps that each land exactly once.
//!
//! A step's bounds are stored before it is written, and its writes carry its number as a
//! checkpoint. After a crash the same step is written again, and a table that has it ignores that.

mod net;
mod sources;
mod spec;
mod target;
mod wipe;

use std::sync::Arc;

use amoro_api::{Error, ErrorKind, Outcome, Report, Result};
use futures::FutureExt;
use serde::{Deserialize, Serialize};

use crate::jobs::{JobMetrics, Running};
use crate::store::{Argument, Batch};
use crate::{lake, time};
pub(crate) use sources::check_source;
use sources::{Done, Source, Step};
pub(crate) use spec::{Amendment, IngestionSpec, Lineage, check, record_lineage};
use target::Target;
use wipe::Likeness;
pub(crate) use wipe::prepare_wipe;

/// A job that is not continuous gives up after this many failures in a row that might have passed.
const RETRIES: u32 = 5;

/// How far a job has come.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// The name under which the table keeps the job's checkpoints.
    writer: String,
    /// The steps that are committed.
    steps: u64,
    /// The end of the last of them, in the source's terms.
    position: Option<String>,
    /// The next step, which may be in the table already, and what it does to the table's rows.
    pending: Option<(Step, JobMetrics)>,
    /// When a step last changed the table.
    written_ms: Option<i64>,
    /// Of the table, while that is yet to be wiped.
    wipe: Option<Likeness>,
}

impl Progress {
    pub fn new() -> Self {
        let writer = format!("amoro-job-{}", uuid::Uuid::new_v4().simple());
        Self { writer, steps: 0, position: None, pending: None, written_ms: None, wipe: None }
    }

    /// An earlier wipe may have deleted the table, and not made it again.
    pub fn after_wipe(likeness: Option<Likeness>, before: Option<Self>) -> Self {
        Self { wipe: likeness.or(before.and_then(|before| before.wipe)), ..Self::new() }
    }

    /// Such a job has forgotten what it loaded, while the table may still hold that.
    pub fn check_no_wipe_is_owed(&self) -> Result<()> {
        match self.wipe.is_some() {
            true => Err(Error::conflict("its wipe did not finish; wipe and restart it again")),
            false => Ok(()),
        }
    }
}

pub(crate) async fn run(job: &Arc<Running>, spec: &IngestionSpec) -> Result<Report> {
    let progress = job.start.progress.clone().unwrap_or_else(Progress::new);
    let loaded = "SELECT body FROM amoro_loaded_files WHERE job = $1";
    let files: Vec<Vec<String>> =
        job.leader.store.values(loaded, [job.start.job.id.into()]).await?;
    let done =
        Done { position: progress.position.clone(), files: files.into_iter().flatten().collect() };
    let mut load = Load { job, spec, source: sources::open(&job.leader, spec)?, progress, done };
    if let Some(likeness) = load.progress.wipe.take() {
        // The table stays if its source cannot be read.
        job.context.unless_cancelled(load.source.next(&load.done, &job.context)).await?;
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
    done: Done,
}

impl Load<'_> {
    /// `None` if the source has nothing new.
    async fn step(&mut self) -> Result<Option<Step>> {
        let (job, spec, context) = (self.job, self.spec, &self.job.context);
        let step = match &self.progress.pending {
            // More may have arrived since it was bounded.
            Some((step, _)) => Step { has_more: true, ..step.clone() },
            None => match context.unless_cancelled(self.source.next(&self.done, context)).await? {
                Some(step) => step,
                None => return Ok(None),
            },
        };
        let (target, mut written_ms) = (self.target(&step).await?, self.progress.written_ms);
        let reading = self.source.read(&self.done, &step, Some(target.columns(spec)), context);
        let reading = context.unless_cancelled(reading).await?;
        for note in reading.notes {
            job.log(note).await;
        }
        let netted = context.unless_cancelled(target.net(reading.rows, context)).await?;
        // On a repeat the table may have the rows already, and would make updates of inserts.
        let mut metrics = match &self.progress.pending {
            Some((_, counted)) => *counted,
            None => netted.metrics,
        };
        if self.progress.pending.is_none() {
            metrics.records_skipped += reading.skipped;
            metrics.bytes_read += reading.bytes;
            self.progress.pending = Some((step.clone(), metrics));
        }
        job.update(|stored| {
            stored.progress = Some(self.progress.clone());
            Batch::new()
        })
        .await?;
        if metrics.records_inserted + metrics.records_updated + metrics.records_deleted > 0 {
            written_ms = Some(time::now());
        }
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
        let reading =
            context.unless_cancelled(self.source.read(&self.done, step, None, context)).await?;
        Target::create(job, spec, reading.rows.schema(), &reading.key).await
    }

    async fn advance(&mut self, step: &Step, metrics: JobMetrics) -> Result<()> {
        let progress = &mut self.progress;
        (progress.steps, progress.pending) = (progress.steps + 1, None);
        progress.position = Some(step.until.clone());
        self.done.position = Some(step.until.clone());
        self.done.files.extend(step.files.iter().cloned());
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
        let change = |stored: &mut crate::jobs::StoredJob| {
            (stored.progress, stored.interruptions) = (Some(self.progress.clone()), 0);
            let mut batch = stored.log(Batch::new(), message);
            let Some((step, metrics)) = landed else { return batch };
            stored.job.metrics += metrics;
            lake::notice(&self.job.leader, table);
            if let Some(record) = index.update(table, |record| record.counts.ingestion += metrics) {
                batch = batch.put(table, &record);
            }
            if step.files.is_empty() {
                return batch;
            }
            let files = [stored.job.id.into(), Argument::json(&step.files)];
            batch.with("INSERT INTO amoro_loaded_files VALUES ($1, $2)", files)
        };
        self.job.update(change).await
    }
}
