//! What is kept of each table.

use std::time::Duration;

use amoro_api::{OptimizeMode, Snapshot, TableInfo};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::jobs::JobMetrics;
use crate::store::Document;
use crate::{Event, EventKind, time};

/// What the service is doing to a table's files.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Activity {
    #[default]
    Idle,
    Pending,
    Planning,
    Executing,
    Committing,
}

/// A table as the service last saw it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct TableSummary {
    /// As `catalog.namespace.table`.
    pub name: String,
    /// Null, like `score`, until the table has been read.
    pub format: Option<String>,
    /// From 0 to 100.
    pub score: Option<u8>,
    pub advice: Option<OptimizeMode>,
    pub data_files: u64,
    pub data_bytes: u64,
    pub data_records: u64,
    pub delete_files: u64,
    pub delete_bytes: u64,
    pub delete_records: u64,
    pub partitions: u64,
    pub snapshots: u64,
    /// The time of the newest snapshot.
    pub committed_ms: Option<i64>,
    /// Its optimizer group.
    pub group: Option<String>,
    pub activity: Activity,
    pub activity_since_ms: i64,
    /// Why it could not be read or maintained, the last time that was tried.
    pub error: Option<String>,
    /// Failures in a row.
    pub failures: u32,
    /// After a failure, it is left alone until then.
    pub retry_ms: Option<i64>,
    /// Why actions that it calls for are not run unasked.
    pub skipped: Vec<String>,
}

/// Compactions of one mode.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Runs {
    pub total: u64,
    pub failed: u64,
    /// When the last one that committed ended.
    pub last_ms: Option<i64>,
}

/// What this service has done to a table since it first saw it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct TableCounts {
    pub minor: Runs,
    pub major: Runs,
    pub full: Runs,
    pub orphans_deleted: u64,
    /// The sums over its maintenance jobs.
    pub maintenance: JobMetrics,
    /// The sums over its ingestion jobs.
    pub ingestion: JobMetrics,
}

impl TableCounts {
    pub fn last_optimized_ms(&self) -> Option<i64> {
        self.minor.last_ms.max(self.major.last_ms).max(self.full.last_ms)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    pub summary: TableSummary,
    pub counts: TableCounts,
    pub definition: Option<Definition>,
    /// The newest snapshot that an event has told of.
    pub snapshot: Option<String>,
    /// When the last compaction ended, however it did.
    pub optimized_ms: i64,
    /// When the other actions were last considered.
    pub cleaned_ms: i64,
    /// When orphans were last looked for.
    pub swept_ms: i64,
    /// If the error is a job's, which reading the table does not disprove.
    pub failed_action: Option<String>,
}

impl Record {
    pub fn new(name: String) -> Self {
        let summary = TableSummary { name, activity_since_ms: time::now(), ..Default::default() };
        Self { summary, ..Self::default() }
    }

    /// Brings it up to date, and returns what is news.
    pub fn take_in(&mut self, info: &TableInfo, snapshots: &[Snapshot]) -> Vec<Event> {
        let definition = Definition::of(info);
        let events = self.news(&info.format, &definition, snapshots);
        self.definition = Some(definition);
        self.snapshot = snapshots.last().map(|last| last.id.clone());
        let (summary, health) = (&mut self.summary, &info.health);
        summary.committed_ms = snapshots.last().map(|last| last.timestamp_ms);
        summary.snapshots = snapshots.len() as u64;
        summary.format = Some(info.format.clone());
        (summary.score, summary.advice) = (Some(health.score), health.advice);
        (summary.data_files, summary.delete_files) = (health.data_files, health.delete_files);
        (summary.data_bytes, summary.delete_bytes) = (health.data_bytes, health.delete_bytes);
        summary.data_records = health.data_records;
        summary.delete_records = health.delete_records;
        summary.partitions = health.partitions;
        events
    }

    fn news(&self, format: &str, definition: &Definition, snapshots: &[Snapshot]) -> Vec<Event> {
        let ddl = |operation, message: String| Event::new(EventKind::Ddl, operation, message);
        let Some(old) = &self.definition else {
            return vec![ddl("found", format!("found a table in the format {format}"))];
        };
        let known = snapshots.iter().rposition(|one| Some(&one.id) == self.snapshot.as_ref());
        let is_newer = |one: &Snapshot| Some(one.timestamp_ms) > self.summary.committed_ms;
        let first_new = known.map(|at| at + 1).or(snapshots.iter().position(is_newer));
        let commits = &snapshots[first_new.unwrap_or(snapshots.len())..];
        let parts = definition.changes_since(old, !commits.is_empty()).join(", ");
        let altered = (!parts.is_empty()).then(|| ddl("altered", format!("changed its {parts}")));
        let committed = |Snapshot { id, operation, .. }: &Snapshot| Event {
            snapshot: Some(id.clone()),
            ..Event::new(EventKind::Commit, operation, format!("committed {id}"))
        };
        altered.into_iter().chain(commits.iter().map(committed)).collect()
    }

    /// Each failure in a row doubles the rest, which stops growing near an hour by default.
    pub fn fail(&mut self, error: String, first_rest: Duration) {
        let summary = &mut self.summary;
        summary.failures = summary.failures.saturating_add(1);
        let rest = time::back_off(first_rest, summary.failures, 8);
        (summary.error, summary.retry_ms) = (Some(error), Some(time::after(time::now(), rest)));
    }

    pub fn recover(&mut self) {
        (self.summary.error, self.summary.failures, self.summary.retry_ms) = (None, 0, None);
        self.failed_action = None;
    }
}

impl Document for Record {
    const KIND: &'static str = "table";
}

/// Checksums of a table's definition, by which a change is noticed and named.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Definition {
    columns: u32,
    partitioning: u32,
    sort_order: u32,
    settings: u32,
    properties: u32,
}

impl Definition {
    fn of(info: &TableInfo) -> Self {
        fn checksum(value: impl Serialize) -> u32 {
            crc32fast::hash(serde_json::json!(value).to_string().as_bytes())
        }
        let columns = crate::columns::describe(&info.schema);
        let own = info.settings.iter().filter_map(|setting| info.properties.get(&setting.key));
        Self {
            columns: checksum((columns, &info.key)),
            partitioning: checksum(&info.partitioning),
            sort_order: checksum(&info.sort_order),
            settings: checksum(Vec::from_iter(own)),
            properties: checksum(&info.properties),
        }
    }

    /// Formats keep their own records in properties, so beside a commit only settings count.
    fn changes_since(&self, old: &Self, has_new_commits: bool) -> Vec<&'static str> {
        let properties = self.settings != old.settings
            || (self.properties != old.properties && !has_new_commits);
        let parts = [
            ("columns", self.columns != old.columns),
            ("partitioning", self.partitioning != old.partitioning),
            ("sort order", self.sort_order != old.sort_order),
            ("properties", properties),
        ];
        parts.into_iter().filter(|(_, differs)| *differs).map(|(part, _)| part).collect()
    }
}
