//! A job from its start to its end.

use std::sync::Arc;

use amoro_api::{Context, Error, OptimizeMode, Outcome, Report, Result};

use super::{
    Job, JobKind, JobMetrics, JobSpec, JobState, MaintenanceSpec, Queue, StoredJob, maintenance,
};
use crate::lake::{self, Activity, Record};
use crate::leader::Leader;
use crate::store::Batch;
use crate::{ingest, time, without_panics};

pub(crate) struct Running {
    pub leader: Arc<Leader>,
    /// The job as it was when it started.
    pub start: StoredJob,
    /// Cancelled by a kill, and when the leader ends.
    pub context: Context,
}

impl Running {
    pub(super) async fn start(leader: &Arc<Leader>, queue: &mut Queue, id: u64) -> Result<()> {
        let Some(active) = queue.active.get_mut(&id) else { return Ok(()) };
        let (stored, context) = (&mut active.stored, leader.context.child());
        (stored.job.state, stored.job.started_ms) = (JobState::Running, Some(time::now()));
        stored.job.attempts += 1;
        let batch = stored.announce(Batch::new(), "started", "started".into());
        let batch = stored.save(batch);
        active.context = Some(context.clone());
        let running = Arc::new(Self { leader: leader.clone(), start: stored.clone(), context });
        leader.store.commit(batch).await?;
        leader.spawn_to_its_end(running.run());
        Ok(())
    }

    async fn run(self: Arc<Self>) -> Result<()> {
        let (leader, job) = (&self.leader, &self.start.job);
        let result = match &job.spec {
            JobSpec::Maintenance(spec) => without_panics(maintenance::run(&self, spec)).await,
            JobSpec::Ingestion(spec) => without_panics(ingest::run(&self, spec)).await,
        };
        let mut queue = leader.jobs.queue.lock().await;
        let has_succeeded = result.as_ref().is_ok_and(|report| report.outcome.is_success());
        match queue.active.get_mut(&job.id).map(|active| &mut active.stored) {
            Some(stored)
                if leader.context.check_cancelled().is_err()
                    && !has_succeeded
                    && !stored.job.killed =>
            {
                stored.job.state = JobState::Pending;
                let message = "the service stopped while it ran; it runs again".into();
                let batch = stored.announce(Batch::new(), "interrupted", message);
                leader.store.commit(stored.save(batch)).await
            }
            _ => finish(leader, &mut queue, job.id, result).await.map(drop),
        }
    }

    /// Changes the stored job, along with the rest of the batch that `change` returns.
    pub async fn update(&self, change: impl FnOnce(&mut StoredJob) -> Batch) -> Result<()> {
        let mut queue = self.leader.jobs.queue.lock().await;
        let active = queue.active.get_mut(&self.start.job.id).ok_or_else(has_ended)?;
        let batch = change(&mut active.stored);
        self.leader.store.commit(active.stored.save(batch)).await
    }

    /// A line that cannot be stored is no reason to fail the job.
    pub async fn log(&self, message: String) {
        if let Err(error) = self.update(|stored| stored.log(Batch::new(), message)).await {
            tracing::debug!("job {} lost a line of its log: {error}", self.start.job.id);
        }
    }
}

fn has_ended() -> Error {
    Error::internal("the job has ended")
}

pub(super) async fn finish(
    leader: &Leader,
    queue: &mut Queue,
    id: u64,
    result: Result<Report>,
) -> Result<Job> {
    let mut stored = queue.active.remove(&id).ok_or_else(has_ended)?.stored;
    let mut report = result.unwrap_or_else(|error| Report::from(&error));
    // Beside a busy writer that is usual, and the rest is another job's work.
    if report.outcome == Outcome::Partial
        && report.failures.iter().all(|failure| failure.outcome == Outcome::Conflict)
    {
        report.notes.extend(report.failures.drain(..).map(|conflict| conflict.message));
    }
    let mut batch =
        report.notes.iter().fold(Batch::new(), |batch, note| stored.log(batch, note.clone()));
    let metrics =
        JobMetrics { records_deleted: report.work.rows_deleted, ..JobMetrics::of(&report) };
    let job = &mut stored.job;
    (job.ended_ms, job.outcome, job.mode) = (Some(time::now()), Some(report.outcome), report.mode);
    job.metrics += metrics;
    let (operation, message) = match report.into_result() {
        Ok(report) => ("completed", format!("completed {}: {}", job.spec.title(), report.outcome)),
        Err(_) if job.killed => ("killed", "killed".into()),
        Err(error) => ("failed", error.to_string()),
    };
    job.killed &= operation == "killed";
    job.error = (operation != "completed").then(|| message.trim_start_matches("failed: ").into());
    job.state = if job.error.is_some() { JobState::Failed } else { JobState::Completed };
    let (job, table) = (job.clone(), job.spec.table().to_owned());
    match operation {
        "failed" => tracing::warn!("job {id} on {table}: {message}"),
        _ => tracing::info!("job {id} on {table}: {message}"),
    }
    if let JobSpec::Maintenance(spec) = &job.spec {
        let count = |record: &mut Record| count(leader, record, &job, spec, metrics);
        if let Some(record) = leader.index.update(&table, count) {
            batch = batch.put(&table, &record);
        }
        show_what_is_left(leader, queue, &table);
    }
    let batch = stored.announce(batch, operation, job.error.clone().unwrap_or(message));
    leader.store.commit(stored.save(batch)).await?;
    lake::notice(leader, &table);
    leader.jobs.wake();
    Ok(job)
}

/// Sets a table's activity by its other maintenance jobs. One that runs sets it itself.
fn show_what_is_left(leader: &Leader, queue: &Queue, table: &str) {
    let mut others = queue.active.values().filter(|other| {
        let spec = &other.stored.job.spec;
        spec.kind() == JobKind::Maintenance && spec.table() == table
    });
    if others.clone().all(|other| other.context.is_none()) {
        let activity = others.next().map_or(Activity::Idle, |_| Activity::Pending);
        leader.index.set_activity(table, activity);
    }
}

fn count(
    leader: &Leader,
    record: &mut Record,
    job: &Job,
    spec: &MaintenanceSpec,
    metrics: JobMetrics,
) {
    let action = spec.action.as_str();
    record.counts.maintenance += metrics;
    if action == "remove-orphans" {
        record.counts.orphans_deleted += metrics.files_deleted;
    }
    // A user's own options may be at fault, and not the table.
    let is_unasked = spec.when_due;
    // Compaction's back-off is not reset by another action's failure.
    let is_outranked = action != "optimize" && record.failed_action.as_deref() == Some("optimize");
    match &job.error {
        None if record.failed_action.as_deref() == Some(action) => record.recover(),
        Some(error) if is_unasked && !is_outranked => {
            record.fail(format!("job {}: {error}", job.id), leader.config.refresh);
            record.failed_action = Some(action.into());
        }
        _ => {}
    }
    if action != "optimize" {
        return;
    }
    record.optimized_ms = time::now();
    let runs = match job.mode {
        Some(OptimizeMode::Full) => &mut record.counts.full,
        Some(OptimizeMode::Major) => &mut record.counts.major,
        _ => &mut record.counts.minor,
    };
    runs.total += u64::from(job.outcome != Some(Outcome::NothingToDo));
    runs.failed += u64::from(job.error.is_some());
    runs.last_ms = job.ended_ms.filter(|_| metrics.commits > 0).or(runs.last_ms);
}
