//! The actions that move no rows. An option that is not set comes from the table's properties.

use serde::{Deserialize, Serialize};

use crate::Moment;

/// Removes old snapshots, and deletes the files that only they used.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use]
pub struct ExpireSnapshots {
    /// Snapshots from before this expire.
    pub older_than: Option<Moment>,
    /// This many of each branch's latest snapshots stay. Without `older_than`, all others expire.
    pub retain_last: Option<u64>,
    /// Snapshots to expire whatever their age. Without the two options above, no others do.
    pub snapshots: Vec<String>,
    /// Changes only the metadata, and leaves the freed files for [`RemoveOrphans`].
    pub keep_files: bool,
}

impl ExpireSnapshots {
    /// By the table's retention.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`older_than`](Self::older_than).
    pub fn with_older_than(mut self, older_than: impl Into<Moment>) -> Self {
        self.older_than = Some(older_than.into());
        self
    }

    /// Sets [`retain_last`](Self::retain_last).
    pub fn with_retain_last(mut self, retain_last: u64) -> Self {
        self.retain_last = Some(retain_last);
        self
    }

    /// Adds to [`snapshots`](Self::snapshots).
    pub fn with_snapshot(mut self, id: impl Into<String>) -> Self {
        self.snapshots.push(id.into());
        self
    }

    /// Sets [`keep_files`](Self::keep_files).
    pub fn with_keep_files(mut self, keep_files: bool) -> Self {
        self.keep_files = keep_files;
        self
    }
}

/// Deletes files in the table's folders that no metadata names.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use]
pub struct RemoveOrphans {
    /// Only files last changed before this go. Younger ones may be a running job's.
    pub older_than: Option<Moment>,
    /// Allows an age under a day, which is safe only while nothing writes to the table.
    pub force: bool,
    /// The most files that one run deletes, oldest first.
    pub max_files: Option<u64>,
    /// The most bytes that one run deletes.
    pub max_bytes: Option<u64>,
}

impl RemoveOrphans {
    /// By the table's age and cap.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`older_than`](Self::older_than).
    pub fn with_older_than(mut self, older_than: impl Into<Moment>) -> Self {
        self.older_than = Some(older_than.into());
        self
    }

    /// Sets [`force`](Self::force).
    pub fn with_force(mut self, force: bool) -> Self {
        self.force = force;
        self
    }

    /// Sets [`max_files`](Self::max_files).
    pub fn with_max_files(mut self, max_files: u64) -> Self {
        self.max_files = Some(max_files);
        self
    }

    /// Sets [`max_bytes`](Self::max_bytes).
    pub fn with_max_bytes(mut self, max_bytes: u64) -> Self {
        self.max_bytes = Some(max_bytes);
        self
    }
}

/// Takes the delete files that reach no data file out of the current snapshot.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use]
pub struct RemoveDanglingDeletes {}

impl RemoveDanglingDeletes {
    /// All of them.
    pub fn new() -> Self {
        Self::default()
    }
}

/// Merges small manifests, and orders their entries by partition.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use]
pub struct RewriteManifests {
    /// Waits until the table's trigger count of small manifests is reached.
    pub when_due: bool,
}

impl RewriteManifests {
    /// Whatever can be merged.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`when_due`](Self::when_due).
    pub fn with_when_due(mut self, when_due: bool) -> Self {
        self.when_due = when_due;
        self
    }
}

/// Takes old partitions or files out of the table, by a column of times. No file is rewritten.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use]
pub struct ExpireData {
    /// The column that tells a row's age.
    pub column: Option<String>,
    /// Rows from before this have expired. An age counts back from now.
    pub older_than: Option<Moment>,
}

impl ExpireData {
    /// By the table's column and retention.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`column`](Self::column).
    pub fn with_column(mut self, column: impl Into<String>) -> Self {
        self.column = Some(column.into());
        self
    }

    /// Sets [`older_than`](Self::older_than).
    pub fn with_older_than(mut self, older_than: impl Into<Moment>) -> Self {
        self.older_than = Some(older_than.into());
        self
    }
}

/// Tags the last snapshot of each period that has ended.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use]
pub struct CreateTags {}

impl CreateTags {
    /// By the table's schedule.
    pub fn new() -> Self {
        Self::default()
    }
}
