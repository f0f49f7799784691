//! Jobs and their logs in the database.

use std::time::Duration;

use amoro_api::{Error, Result};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::{Job, JobKind, JobOrigin, JobSpec, JobState, LogLine};
use crate::ingest::Progress;
use crate::store::{Argument, Batch, Store};
use crate::{Event, EventKind, time};

/// A job keeps this many of its latest lines.
const MAX_LOG_LINES: u64 = 2000;
/// A job that was running when this many leaders in a row ended may be the cause, so it then waits.
const FREE_INTERRUPTIONS: u32 = 3;

/// A job, with what only the service needs to know of it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct StoredJob {
    pub job: Job,
    pub quota: f64,
    pub log_lines: u64,
    pub interruptions: u32,
    pub not_before_ms: i64,
    /// Of an ingestion.
    pub progress: Option<Progress>,
}

impl StoredJob {
    pub(super) fn new(id: u64, spec: JobSpec, origin: JobOrigin) -> Self {
        let progress = (spec.kind() == JobKind::Ingestion).then(Progress::new);
        let job = Job {
            id,
            spec,
            state: JobState::Pending,
            origin,
            group: None,
            priority: 0,
            created_ms: time::now(),
            started_ms: None,
            ended_ms: None,
            attempts: 0,
            killed: false,
            outcome: None,
            mode: None,
            error: None,
            metrics: Default::default(),
        };
        Self { job, quota: 1.0, log_lines: 0, interruptions: 0, not_before_ms: 0, progress }
    }

    pub fn save(&self, batch: Batch) -> Batch {
        let job = &self.job;
        batch.with(
            "INSERT INTO amoro_jobs VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id) DO UPDATE
                SET state = excluded.state, changed_ms = excluded.changed_ms, body = excluded.body",
            [
                job.id.into(),
                word(job.spec.kind()),
                word(job.state),
                job.spec.table().into(),
                time::now().into(),
                Argument::json(self),
            ],
        )
    }

    /// The job must be [saved](Self::save) after this, in the same batch.
    pub fn log(&mut self, batch: Batch, message: String) -> Batch {
        tracing::debug!("job {}: {message}", self.job.id);
        self.log_lines += 1;
        let (id, line) = (self.job.id, self.log_lines);
        let body = Argument::json(&LogLine { line, timestamp_ms: time::now(), message });
        let too_old = line.saturating_sub(MAX_LOG_LINES);
        batch
            .with("INSERT INTO amoro_job_logs VALUES ($1, $2, $3)", [id.into(), line.into(), body])
            .with(
                "DELETE FROM amoro_job_logs WHERE job = $1 AND line <= $2",
                [id.into(), too_old.into()],
            )
    }

    /// Logs a change of state, and makes an event of it.
    pub(super) fn announce(&mut self, batch: Batch, operation: &str, message: String) -> Batch {
        let kind = if operation == "failed" { EventKind::Failure } else { EventKind::Job };
        let event = Event::new(kind, operation, &message).about(self.job.spec.table());
        self.log(batch.with_events([Event { job: Some(self.job.id), ..event }]), message)
    }

    /// Makes a job that has ended wait again. It must be [saved](Self::save) after this.
    pub(super) fn restart(&mut self, batch: Batch, message: &str) -> Batch {
        let job = &mut self.job;
        (job.state, job.killed) = (JobState::Pending, false);
        (job.ended_ms, job.outcome, job.error) = (None, None, None);
        (self.interruptions, self.not_before_ms) = (0, time::now());
        self.announce(batch, "restarted", message.into())
    }

    /// For a job that was running when its process ended without notice.
    pub(super) fn interrupt(&mut self) -> Batch {
        let batch = if self.job.killed {
            (self.job.state, self.job.ended_ms) = (JobState::Failed, Some(time::now()));
            self.job.error = Some("killed".into());
            self.announce(Batch::new(), "killed", "killed".into())
        } else {
            (self.job.state, self.interruptions) = (JobState::Pending, self.interruptions + 1);
            if let Some(excess @ 1..) = self.interruptions.checked_sub(FREE_INTERRUPTIONS) {
                let rest = time::back_off(Duration::from_secs(1), excess, 12);
                self.not_before_ms = time::after(time::now(), rest);
            }
            self.announce(
                Batch::new(),
                "interrupted",
                "the service ended while it ran; it runs again".into(),
            )
        };
        self.save(batch)
    }
}

fn word(value: impl Serialize) -> Argument {
    serde_json::json!(value).as_str().unwrap_or_default().into()
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct JobFilter {
    state: Option<JobState>,
    kind: Option<JobKind>,
    table: Option<String>,
}

/// The number of jobs that match, and some of them, newest first.
pub(crate) async fn list(
    store: &Store,
    filter: &JobFilter,
    offset: usize,
    limit: usize,
) -> Result<(usize, Vec<Job>)> {
    let given = [
        ("state", filter.state.map(word)),
        ("kind", filter.kind.map(word)),
        ("target", filter.table.as_deref().map(Argument::from)),
    ];
    let (mut from, mut arguments) = ("FROM amoro_jobs WHERE 1 = 1".to_owned(), Vec::new());
    for (column, value) in given.into_iter().filter_map(|(column, value)| Some((column, value?))) {
        arguments.push(value);
        from += &format!(" AND {column} = ${}", arguments.len());
    }
    let total = store.number(format!("SELECT COUNT(*) {from}"), arguments.clone()).await? as usize;
    let page =
        format!("SELECT body {from} ORDER BY id DESC LIMIT {limit} OFFSET {}", offset.min(total));
    let jobs = store.values::<StoredJob>(page, arguments).await?;
    Ok((total, jobs.into_iter().map(|stored| stored.job).collect()))
}

pub(crate) async fn find(store: &Store, id: u64) -> Result<StoredJob> {
    let mut found = store.values("SELECT body FROM amoro_jobs WHERE id = $1", [id.into()]).await?;
    found.pop().ok_or_else(|| Error::not_found(format!("there is no job {id}")))
}

pub(super) async fn unfinished(store: &Store) -> Result<Vec<StoredJob>> {
    store.values("SELECT body FROM amoro_jobs WHERE state IN ('pending', 'running')", []).await
}

pub(crate) async fn logs(store: &Store, id: u64, after: u64) -> Result<Vec<LogLine>> {
    find(store, id).await?;
    let sql = "SELECT body FROM amoro_job_logs WHERE job = $1 AND line > $2 ORDER BY line";
    store.values(sql, [id.into(), after.into()]).await
}

/// Forgets maintenance that ended before then. Ingestions stay, since they can be resumed, and so
/// does the newest job, since the next id follows from it.
pub(crate) fn prune(batch: Batch, before_ms: i64) -> Batch {
    let jobs =
        "DELETE FROM amoro_jobs WHERE kind = 'maintenance' AND state IN ('completed', 'failed')
        AND changed_ms < $1 AND id < (SELECT MAX(id) FROM amoro_jobs)";
    let logs =
        "DELETE FROM amoro_job_logs WHERE NOT EXISTS (SELECT 1 FROM amoro_jobs WHERE id = job)";
    batch.with(jobs, [before_ms.into()]).with(logs, [])
}
