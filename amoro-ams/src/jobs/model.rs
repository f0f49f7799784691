use std::ops::AddAssign;

use amoro_api::{OptimizeMode, Outcome, Report};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::MaintenanceSpec;
use crate::ingest::IngestionSpec;

/// What a job does. It holds no secrets, so it can be exported as a template.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub(crate) enum JobSpec {
    Maintenance(MaintenanceSpec),
    Ingestion(IngestionSpec),
}

impl JobSpec {
    pub fn table(&self) -> &str {
        match self {
            Self::Maintenance(spec) => &spec.table,
            Self::Ingestion(spec) => &spec.table,
        }
    }

    pub fn set_table(&mut self, table: String) {
        match self {
            Self::Maintenance(spec) => spec.table = table,
            Self::Ingestion(spec) => spec.table = table,
        }
    }

    pub fn kind(&self) -> JobKind {
        match self {
            Self::Maintenance(_) => JobKind::Maintenance,
            Self::Ingestion(_) => JobKind::Ingestion,
        }
    }

    /// For messages.
    pub fn title(&self) -> String {
        match self {
            Self::Maintenance(spec) => spec.action.clone(),
            Self::Ingestion(spec) => format!("loading {} from {}", spec.from, spec.source),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum JobKind {
    Maintenance,
    Ingestion,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum JobState {
    Pending,
    Running,
    Completed,
    Failed,
}

/// Who asked for a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum JobOrigin {
    /// The table's own properties.
    Trigger,
    User,
    Schedule,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Job {
    pub id: u64,
    pub spec: JobSpec,
    pub state: JobState,
    pub origin: JobOrigin,
    /// The optimizer group of a maintenance job.
    pub group: Option<String>,
    pub priority: i64,
    pub created_ms: i64,
    pub started_ms: Option<i64>,
    pub ended_ms: Option<i64>,
    /// How often it was started.
    pub attempts: u32,
    /// A user stopped it. It then counts as failed, unless it had done all its work.
    pub killed: bool,
    pub outcome: Option<Outcome>,
    /// How far a compaction went.
    pub mode: Option<OptimizeMode>,
    pub error: Option<String>,
    /// Of committed work.
    pub metrics: JobMetrics,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct JobMetrics {
    pub commits: u64,
    pub files_added: u64,
    /// Files that the table no longer lists.
    pub files_removed: u64,
    /// Files that were deleted from storage.
    pub files_deleted: u64,
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub records_inserted: u64,
    pub records_updated: u64,
    /// For a compaction, the deleted and replaced rows that it cleared away.
    pub records_deleted: u64,
    /// Repeats, rows older than the table's, and bad messages that the job may skip.
    pub records_skipped: u64,
    pub snapshots_expired: u64,
}

impl JobMetrics {
    /// A report does not tell inserts from updates, so this counts no records.
    pub fn of(report: &Report) -> Self {
        Self {
            commits: report.commits,
            files_added: report.files_added,
            files_removed: report.files_removed,
            files_deleted: report.cleanup.files_deleted,
            bytes_read: report.work.bytes_read,
            bytes_written: report.work.bytes_written,
            snapshots_expired: report.cleanup.snapshots_expired,
            ..Self::default()
        }
    }
}

impl AddAssign for JobMetrics {
    fn add_assign(&mut self, other: Self) {
        self.commits += other.commits;
        self.files_added += other.files_added;
        self.files_removed += other.files_removed;
        self.files_deleted += other.files_deleted;
        self.bytes_read += other.bytes_read;
        self.bytes_written += other.bytes_written;
        self.records_inserted += other.records_inserted;
        self.records_updated += other.records_updated;
        self.records_deleted += other.records_deleted;
        self.records_skipped += other.records_skipped;
        self.snapshots_expired += other.snapshots_expired;
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct LogLine {
    /// It rises with each line of a job.
    pub line: u64,
    pub timestamp_ms: i64,
    pub message: String,
}
