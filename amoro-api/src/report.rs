use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Change, Cleanup, Commit, Error, ErrorKind, OptimizeMode, Result, TaskSummary, Work};

/// How an action or a write ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Outcome {
    /// All of the work is in the table.
    Committed,
    /// The table needed nothing.
    #[default]
    NothingToDo,
    /// A dry run found work.
    Planned,
    /// Some of the work is in the table and some failed.
    Partial,
    /// Another writer's change ruled the commit out. The table is as that writer left it.
    Conflict,
    /// Nothing was committed.
    Failed,
    /// A commit may or may not have landed. The table is whole either way.
    Unknown,
}

impl Outcome {
    /// True for committed, nothing to do and planned.
    pub fn is_success(self) -> bool {
        matches!(self, Self::Committed | Self::NothingToDo | Self::Planned)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Committed => "committed",
            Self::NothingToDo => "nothing-to-do",
            Self::Planned => "planned",
            Self::Partial => "partial",
            Self::Conflict => "conflict",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
        })
    }
}

/// A task or a commit that did not succeed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Failure {
    /// Failed, conflict or unknown.
    pub outcome: Outcome,
    /// The kind of the error, if there was one.
    pub kind: Option<ErrorKind>,
    /// The cause and the way out.
    pub message: String,
}

/// The result of an action or a write. The counts cover committed work, or after a dry run what
/// the plan expects.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
#[must_use = "a conflict or a failed task is an outcome, not an error"]
pub struct Report {
    /// How it ended.
    pub outcome: Outcome,
    /// For a compaction, the furthest that it went.
    pub mode: Option<OptimizeMode>,
    /// The snapshots made, oldest first.
    pub snapshots: Vec<String>,
    /// Files that those snapshots removed.
    pub files_removed: u64,
    /// Files that they added.
    pub files_added: u64,
    /// Bytes and rows moved.
    #[serde(flatten)]
    pub work: Work,
    /// Changes to history, metadata and storage.
    #[serde(flatten)]
    pub cleanup: Cleanup,
    /// The commits that landed. Not all commits make a snapshot.
    pub commits: u64,
    /// What was left alone although it was asked for, and why.
    pub notes: Vec<String>,
    /// What was planned.
    pub tasks: Vec<TaskSummary>,
    /// All that went wrong.
    pub failures: Vec<Failure>,
}

impl Report {
    /// Of one change that was made, or that a dry run found possible.
    pub fn of_change(change: Change, dry_run: bool) -> Self {
        let mut report = Self::default();
        match dry_run {
            true => report.record_planned(change),
            false => report.record_commit(Commit::Committed(change), Work::default()),
        }
        report
    }

    /// Counts a commit of `work` and updates the outcome.
    pub fn record_commit(&mut self, commit: Commit, work: Work) {
        let failure = |outcome, message| Failure { outcome, kind: None, message };
        match commit {
            Commit::Committed(change) => {
                self.failures
                    .extend(change.failure.clone().map(|why| failure(Outcome::Failed, why)));
                self.count(change);
                self.commits += 1;
                self.work += work;
            }
            Commit::Unneeded => {}
            Commit::Conflict(reason) => self.failures.push(failure(Outcome::Conflict, reason)),
            Commit::Unknown(reason) => self.failures.push(failure(Outcome::Unknown, reason)),
        }
        self.update_outcome();
    }

    /// Counts what a dry run would change, and makes the outcome [`Outcome::Planned`].
    pub fn record_planned(&mut self, change: Change) {
        self.count(change);
        self.outcome = Outcome::Planned;
    }

    fn count(&mut self, change: Change) {
        self.snapshots.extend(change.snapshot);
        self.files_removed += change.files_removed;
        self.files_added += change.files_added;
        self.cleanup += change.cleanup;
    }

    /// Counts an error and updates the outcome.
    pub fn record_error(&mut self, error: &Error) {
        let is_conflict = error.kind() == ErrorKind::Conflict;
        let failure = Failure {
            outcome: if is_conflict { Outcome::Conflict } else { Outcome::Failed },
            kind: Some(error.kind()),
            message: error.to_string(),
        };
        if !self.failures.contains(&failure) {
            self.failures.push(failure);
        }
        self.update_outcome();
    }

    fn update_outcome(&mut self) {
        let any = |outcome| self.failures.iter().any(|failure| failure.outcome == outcome);
        self.outcome = match (self.commits == 0, self.failures.is_empty()) {
            _ if any(Outcome::Unknown) => Outcome::Unknown,
            (true, true) => Outcome::NothingToDo,
            (false, true) => Outcome::Committed,
            (false, false) => Outcome::Partial,
            (true, false) if any(Outcome::Failed) => Outcome::Failed,
            (true, false) => Outcome::Conflict,
        };
    }

    /// The report of a success, and else the error of [`check`](Self::check).
    pub fn into_result(self) -> Result<Self> {
        self.check().map(|()| self)
    }

    /// Turns every outcome but a success into an error, for callers that just use `?`.
    pub fn check(&self) -> Result<()> {
        let Some(first) = self.failures.first() else { return Ok(()) };
        let messages: Vec<_> =
            self.failures.iter().map(|failure| failure.message.as_str()).collect();
        let message = format!("{}: {}", self.outcome, messages.join("; "));
        let error = Error::new(
            first.kind.unwrap_or(if first.outcome == Outcome::Conflict {
                ErrorKind::Conflict
            } else {
                ErrorKind::Storage
            }),
            message,
        );
        Err(error.with_retryable(self.outcome == Outcome::Conflict))
    }
}

impl From<&Error> for Report {
    fn from(error: &Error) -> Self {
        let mut report = Self::default();
        report.record_error(error);
        report
    }
}
