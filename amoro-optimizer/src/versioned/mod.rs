//! A whole [`Table`](amoro_api::Table) for a format that is Parquet files and a log of versions.
//!
//! The format stores a [`Definition`] and implements [`VersionLog`]. A [`VersionedTable`] then has
//! appends, scans, time travel, compaction, expiry and orphan removal, with their conflict checks.

mod cleanup;
mod commit;
mod definition;
mod optimize;
mod table;

use std::fmt::Debug;

use amoro_api::{Context, Location, Result, async_trait};
use serde::{Deserialize, Serialize};

pub use crate::checkpoints::Checkpoints;
pub use definition::Definition;
pub use table::VersionedTable;

/// Where a format keeps its versions.
#[async_trait]
pub trait VersionLog: Debug + Send + Sync {
    /// The numbers of all stored versions, in any order.
    async fn list(&self, context: &Context) -> Result<Vec<u64>>;

    /// Fails with [`NotFound`](amoro_api::ErrorKind::NotFound) if the version is not stored.
    async fn read(&self, number: u64, context: &Context) -> Result<Version>;

    /// The commit. It stores all of a version or nothing, and fails with
    /// [`AlreadyExists`](amoro_api::ErrorKind::AlreadyExists) if the number is taken. After an error
    /// that [is retryable](amoro_api::Error::is_retryable), the version may have been stored.
    async fn create(&self, number: u64, version: &Version, context: &Context) -> Result<()>;

    /// Removes a version. One that is gone already is no error.
    async fn remove(&self, number: u64, context: &Context) -> Result<()>;

    /// The folder whose files are the versions and the definition, if there is one. A service then
    /// learns of changes without reading any of them.
    fn folder(&self) -> Option<&Location> {
        None
    }
}

/// One state of a table. A log keeps all of its fields.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Version {
    /// Milliseconds since the Unix epoch.
    pub timestamp_ms: i64,
    /// `append` or `replace`.
    pub operation: String,
    /// All of the table's files.
    pub files: Vec<ListedFile>,
    /// The ids of the latest commits, by which a writer learns that its own has landed.
    pub commits: Vec<String>,
    /// Those of this version and of all before it.
    #[serde(default, skip_serializing_if = "Checkpoints::is_empty")]
    pub checkpoints: Checkpoints,
}

/// A Parquet file of a version.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ListedFile {
    /// Its name in the table's folder `data`.
    pub name: String,
    /// Its size.
    pub bytes: u64,
    /// Its rows.
    pub records: u64,
    /// When it was written, in milliseconds since the Unix epoch.
    pub written_ms: i64,
}
