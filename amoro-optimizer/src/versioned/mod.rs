//! A whole [`Table`](amoro_api::Table) for a format that is Parquet files and a log of versions.
//!
//! The format does three things:
//!
//! 1. To create a table, it makes a [`Definition`] and stores it.
//! 2. It implements [`VersionLog`], which stores each [`Version`] under a number.
//! 3. To open a table, it hands both to [`VersionedTable::new`].
//!
//! The table then has appends, scans, time travel, compaction, expiry and orphan removal, with their
//! conflict checks. The format claims them with [`VersionedTable::capabilities`].
//!
//! Store definitions and versions through serde, in a form that keeps the names of fields, such as
//! JSON. Later releases may add fields, and a release that meets one that it does not know refuses
//! the table.
//!
//! The crate `examples/jsonlog` in this project's repository is such a format in one file, and
//! `docs/write-a-format.md` explains it.

mod cleanup;
mod commit;
mod definition;
mod optimize;
mod table;

use std::collections::BTreeMap;
use std::fmt::Debug;

use amoro_api::{Context, Location, Result, async_trait};
use serde::{Deserialize, Serialize};

pub use definition::Definition;
pub use table::VersionedTable;

/// Where a format keeps its versions, which are numbered from 1.
///
/// A read that fails must be an error, and never an empty answer: a sweep would take that for a
/// table that needs no files.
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

/// One state of a table. A log gives it back exactly as it was given.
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
    commits: Vec<String>,
    /// For each streaming writer, the id of its last [checkpoint](amoro_api::Checkpoint) so far.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub checkpoints: BTreeMap<String, u64>,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_keeps_its_stored_form() {
        let file = r#"{"name":"a.parquet","bytes":9,"records":2,"written_ms":4}"#;
        let start =
            format!(r#"{{"timestamp_ms":5,"operation":"append","files":[{file}],"commits":["c"]"#);
        for json in [format!("{start}}}"), format!(r#"{start},"checkpoints":{{"w":7}}}}"#)] {
            let version: Version = serde_json::from_str(&json).unwrap();
            assert_eq!(serde_json::to_string(&version).unwrap(), json);
        }
    }
}
