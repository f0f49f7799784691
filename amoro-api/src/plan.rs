use std::ops::AddAssign;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::{Action, Error, OptimizeMode, Result};

/// The version of plans, tasks and outputs that this release writes.
const VERSION: u32 = 1;

/// The part of a task or output that only its format understands.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Payload {
    version: u32,
    body: Box<RawValue>,
}

impl Payload {
    fn new(body: &impl Serialize) -> Result<Self> {
        let body = serde_json::value::to_raw_value(body)
            .map_err(|e| Error::internal("cannot encode a task").with_source(e))?;
        Ok(Self { version: VERSION, body })
    }

    fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        check_version(self.version)?;
        serde_json::from_str(self.body.get())
            .map_err(|e| Error::invalid("the plan is damaged or of another format").with_source(e))
    }
}

fn check_version(version: u32) -> Result<u32> {
    if version > VERSION {
        return Err(Error::unsupported(format!(
            "the plan has version {version}, from a later release; upgrade or plan again"
        )));
    }
    Ok(version)
}

fn known_version<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    check_version(u32::deserialize(from)?).map_err(serde::de::Error::custom)
}

/// What an action will do to one snapshot of one table. It holds no secrets.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Plan {
    /// The version of this message. One of a later release does not deserialize.
    #[serde(deserialize_with = "known_version")]
    pub version: u32,
    /// Unique to this plan. Commits record it, so that no task is committed twice.
    pub id: String,
    /// The table's identity. Any other table refuses the plan.
    pub table: String,
    /// The snapshot that was planned on.
    pub base_snapshot: Option<String>,
    /// What was asked for.
    pub action: Action,
    /// For a compaction, the furthest that any of its tasks goes.
    pub mode: Option<OptimizeMode>,
    /// Whether finished tasks are committed when others fail or the run is cancelled.
    pub allow_partial_commit: bool,
    /// The format commits all tasks at once or none, whatever the caller asks for.
    #[serde(default)]
    pub is_indivisible: bool,
    /// Whether another plan follows this one's commit.
    #[serde(default)]
    pub sequel: Sequel,
    /// How often a task is tried again after an error that may pass.
    pub task_retries: u32,
    /// Independent of each other; empty when there is nothing to do. They may run in any order, but
    /// stay here in that of their ids.
    pub tasks: Vec<Task>,
    /// What the commit should change, as far as that is known beforehand.
    #[serde(default)]
    pub expected: Change,
    /// What the plan leaves alone although it was asked for, and why.
    #[serde(default)]
    pub notes: Vec<String>,
}

/// Whether a compaction is planned again once it is committed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Sequel {
    /// Its output may be worth one more pass.
    #[default]
    Possible,
    /// It is only the first stage of the work.
    Needed,
    /// It has used up what one run may do.
    Barred,
}

impl Plan {
    /// A plan with no tasks yet.
    pub fn new(table: impl Into<String>, base_snapshot: Option<String>, action: Action) -> Self {
        Self {
            version: VERSION,
            id: uuid::Uuid::new_v4().to_string(),
            table: table.into(),
            base_snapshot,
            action,
            mode: None,
            allow_partial_commit: false,
            is_indivisible: false,
            sequel: Sequel::default(),
            task_retries: 0,
            tasks: Vec::new(),
            expected: Change::default(),
            notes: Vec::new(),
        }
    }

    /// Adds a task. `payload` is all that [`Table::execute`](crate::Table::execute) needs.
    pub fn add_task(&mut self, summary: TaskSummary, payload: &impl Serialize) -> Result<()> {
        let (plan, id) = (self.id.clone(), self.tasks.len());
        self.tasks.push(Task { plan, id, summary, payload: Payload::new(payload)? });
        Ok(())
    }

    /// The task that made `output`, or an error if it is of another plan.
    pub fn task_of(&self, output: &TaskOutput) -> Result<&Task> {
        let at = self.tasks.binary_search_by_key(&output.task, |task| task.id).ok();
        let task = at.filter(|_| output.plan == self.id).map(|at| &self.tasks[at]);
        task.ok_or_else(|| {
            Error::invalid(format!("the output of task {} is not of this plan", output.task))
        })
    }
}

/// A unit of work that can run in any process.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Task {
    /// The [`Plan::id`].
    pub plan: String,
    /// Its index in the plan as that was made.
    pub id: usize,
    /// What it will do.
    pub summary: TaskSummary,
    payload: Payload,
}

impl Task {
    /// What the format gave to [`Plan::add_task`].
    pub fn payload<T: DeserializeOwned>(&self) -> Result<T> {
        self.payload.decode()
    }
}

/// A task, for people and schedulers.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct TaskSummary {
    /// The partition that it works on.
    pub partition: String,
    /// A word for the work, such as `rewrite` or `deletes-only`.
    pub work: String,
    /// Data files that it reads.
    pub data_files: u64,
    /// Their size.
    pub data_bytes: u64,
    /// Delete files that it applies or drops.
    pub delete_files: u64,
    /// For work that moves no rows: the snapshots, refs or files that it acts on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<String>,
    /// What those are, for people, such as `snapshots up to 2024-05-01`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub scope: String,
}

impl TaskSummary {
    /// Work of this name on no files yet.
    pub fn new(work: impl Into<String>) -> Self {
        Self { work: work.into(), ..Self::default() }
    }
}

/// What a task wrote. Nothing names those files until the commit.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskOutput {
    /// The [`Plan::id`].
    pub plan: String,
    /// The [`Task::id`].
    pub task: usize,
    /// What it read and wrote.
    pub work: Work,
    payload: Payload,
}

impl TaskOutput {
    /// `payload` is all that [`Table::commit`](crate::Table::commit) needs.
    pub fn new(task: &Task, work: Work, payload: &impl Serialize) -> Result<Self> {
        Ok(Self { plan: task.plan.clone(), task: task.id, work, payload: Payload::new(payload)? })
    }

    /// What the format gave to [`TaskOutput::new`].
    pub fn payload<T: DeserializeOwned>(&self) -> Result<T> {
        self.payload.decode()
    }
}

/// Bytes and rows that were moved.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Work {
    /// Bytes fetched from storage.
    pub bytes_read: u64,
    /// The size of the new files.
    pub bytes_written: u64,
    /// The part of those that was not encoded or compressed again.
    pub bytes_copied: u64,
    /// Bytes that outgrew the memory budget and went to local disk.
    pub bytes_spilled: u64,
    /// Rows taken in.
    pub rows_read: u64,
    /// Rows in the new data files.
    pub rows_written: u64,
    /// Rows taken in but deleted or merged away.
    pub rows_deleted: u64,
}

impl AddAssign for Work {
    fn add_assign(&mut self, other: Self) {
        self.bytes_read += other.bytes_read;
        self.bytes_written += other.bytes_written;
        self.bytes_copied += other.bytes_copied;
        self.bytes_spilled += other.bytes_spilled;
        self.rows_read += other.rows_read;
        self.rows_written += other.rows_written;
        self.rows_deleted += other.rows_deleted;
    }
}

/// How a commit ended. An `Err` in its place means that nothing was committed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[must_use]
pub enum Commit {
    /// The change is in the table.
    Committed(Change),
    /// The table needs the change no longer, so nothing was committed.
    Unneeded,
    /// The table changed in a way that rules the commit out, for this reason.
    Conflict(String),
    /// The answer was lost, for this reason. The commit may have landed, so its files must stay.
    Unknown(String),
}

/// What a commit changed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Change {
    /// The new snapshot, if one was made.
    pub snapshot: Option<String>,
    /// The snapshot before it.
    pub parent: Option<String>,
    /// Data and delete files that the table no longer lists.
    pub files_removed: u64,
    /// Data and delete files that it now lists.
    pub files_added: u64,
    /// What it did to history and to storage.
    #[serde(flatten)]
    pub cleanup: Cleanup,
    /// What went wrong after the commit, such as a file that could not be deleted.
    pub failure: Option<String>,
}

/// Changes to a table's history, metadata and storage.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Cleanup {
    /// Snapshots that the table no longer has.
    pub snapshots_expired: u64,
    /// Files of any kind that were deleted from storage.
    pub files_deleted: u64,
    /// Their size.
    pub bytes_deleted: u64,
    /// Manifests that a rewrite of manifests merged.
    pub manifests_removed: u64,
    /// Those that it made of them.
    pub manifests_added: u64,
    /// New branches and tags.
    pub refs_created: Vec<String>,
    /// Branches and tags that were dropped or that expired.
    pub refs_removed: Vec<String>,
}

impl AddAssign for Cleanup {
    fn add_assign(&mut self, other: Self) {
        self.snapshots_expired += other.snapshots_expired;
        self.files_deleted += other.files_deleted;
        self.bytes_deleted += other.bytes_deleted;
        self.manifests_removed += other.manifests_removed;
        self.manifests_added += other.manifests_added;
        self.refs_created.extend(other.refs_created);
        self.refs_removed.extend(other.refs_removed);
    }
}
