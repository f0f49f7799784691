use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::{Health, Properties, Setting};

/// A table as of its current snapshot.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TableInfo {
    /// The format's name.
    pub format: String,
    /// The version of the format that the table uses.
    pub format_version: Option<String>,
    /// Where the table's files are.
    pub location: String,
    /// The user's columns.
    pub schema: SchemaRef,
    /// The columns that identify a row; empty if there are none.
    pub key: Vec<String>,
    /// Partition expressions such as `day(ts)`.
    pub partitioning: Vec<String>,
    /// The table's own [sort terms](crate::Order::Sort).
    pub sort_order: Vec<String>,
    /// The table's own properties, with secret values hidden.
    pub properties: Properties,
    /// The effective settings that govern maintenance.
    pub settings: Vec<Setting>,
    /// `None` before the first write.
    pub current_snapshot: Option<String>,
    /// File counts and sizes, and whether the table needs care.
    pub health: Health,
    /// How its rows are stored, and what was done to them.
    pub profile: Profile,
}

/// How a table stores its rows. What a format does not record is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Profile {
    /// The format's word for the kind of table, such as `merge-on-read`.
    pub table_type: Option<String>,
    /// The columns that decide between two rows of one key.
    pub ordering: Vec<String>,
    /// The [views](crate::View) that differ for this table: `snapshot`, `read-optimized` and
    /// `incremental`.
    pub views: Vec<String>,
    /// Of its data files, such as `parquet`.
    pub file_format: Option<String>,
    /// The codec of new data files.
    pub compression: Option<String>,
    /// The engine or tool that last wrote rows.
    pub source: Option<String>,
    /// Since the table's start, if it still has a record of all that time.
    pub totals: Option<Totals>,
    /// The id of each streaming writer's last [checkpoint](crate::Checkpoint).
    pub checkpoints: BTreeMap<String, u64>,
}

/// What was done to a table.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Totals {
    /// Compactions that were committed.
    pub compactions: u64,
    /// Records that writers reported as new.
    pub records_inserted: u64,
    /// Those that they reported as changed.
    pub records_updated: u64,
    /// Those that they reported as deleted.
    pub records_deleted: u64,
}

impl TableInfo {
    /// An empty table; set the other fields afterwards.
    pub fn new(
        format: impl Into<String>,
        location: impl Into<String>,
        schema: impl Into<Arc<Schema>>,
    ) -> Self {
        Self {
            format: format.into(),
            format_version: None,
            location: location.into(),
            schema: schema.into(),
            key: Vec::new(),
            partitioning: Vec::new(),
            sort_order: Vec::new(),
            properties: Properties::new(),
            settings: Vec::new(),
            current_snapshot: None,
            health: Health::default(),
            profile: Profile::default(),
        }
    }
}

/// One committed state of a table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Snapshot {
    /// Unique within the table.
    pub id: String,
    /// The snapshot that this one changed.
    pub parent: Option<String>,
    /// Milliseconds since the Unix epoch.
    pub timestamp_ms: i64,
    /// The format's own word for the change, such as `append` or `replace`.
    pub operation: String,
    /// What the writer recorded about the change.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
    pub summary: Properties,
}

impl Snapshot {
    /// A snapshot with no parent or summary.
    pub fn new(id: impl Into<String>, timestamp_ms: i64, operation: impl Into<String>) -> Self {
        let (id, operation) = (id.into(), operation.into());
        Self { id, parent: None, timestamp_ms, operation, summary: Properties::new() }
    }
}

/// What a [`HistoryEntry`] changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum HistoryKind {
    /// The table's columns or options.
    Definition,
    /// Its files, but not its rows.
    Maintenance,
    /// Its rows.
    Write,
    /// Something that only a later release knows.
    #[serde(other)]
    Other,
}

/// Something that was done to a table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct HistoryEntry {
    /// What it changed.
    pub kind: HistoryKind,
    /// The version of the definition, or the snapshot, that it made.
    pub id: String,
    /// Milliseconds since the Unix epoch, if the table records that.
    pub timestamp_ms: Option<i64>,
    /// What happened, for people.
    pub changes: Vec<String>,
    /// It is planned or under way.
    #[serde(default)]
    pub is_pending: bool,
    /// Counts of files, bytes and records, under the format's own names.
    #[serde(default)]
    pub metrics: BTreeMap<String, u64>,
}

impl HistoryEntry {
    /// One that has ended, with no metrics.
    pub fn new(
        kind: HistoryKind,
        id: impl ToString,
        timestamp_ms: Option<i64>,
        changes: Vec<String>,
    ) -> Self {
        Self {
            kind,
            id: id.to_string(),
            timestamp_ms,
            changes,
            is_pending: false,
            metrics: BTreeMap::new(),
        }
    }
}

/// What a file's records mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FileKind {
    /// Rows.
    Data,
    /// Deletes of rows by file and position.
    PositionDeletes,
    /// Deletes of rows by the values of some columns.
    EqualityDeletes,
    /// Inserts, updates and deletes that a reader merges into the data files of the same group.
    Changes,
}

impl fmt::Display for FileKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Data => "data",
            Self::PositionDeletes => "position-deletes",
            Self::EqualityDeletes => "equality-deletes",
            Self::Changes => "changes",
        })
    }
}

/// A file that a snapshot holds.
///
/// Files that merge with each other share a partition and a group. Within those, level and
/// sequence say which is newer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct FileInfo {
    /// Where the file is now.
    pub path: String,
    /// What its records mean.
    pub kind: FileKind,
    /// Its size.
    pub bytes: u64,
    /// Its records, before any deletes.
    pub records: u64,
    /// Such as `day=2024-05-01/region=eu`, with nothing escaped; empty if unpartitioned.
    #[serde(default)]
    pub partition: String,
    /// Its bucket, file group or tree node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// Its level in a merge tree; 0 is the newest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub level: Option<u32>,
    /// The store that lists it, in a table that has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store: Option<String>,
    /// Its place in the order of writes. JSON has it as a string, since a double may not hold it.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "as_text")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub sequence: Option<i64>,
}

mod as_text {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    pub fn serialize<S: Serializer>(number: &Option<i64>, to: S) -> Result<S::Ok, S::Error> {
        number.map(|number| number.to_string()).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<i64>, D::Error> {
        let text = Option::<String>::deserialize(from)?;
        text.map(|text| text.parse().map_err(de::Error::custom)).transpose()
    }
}

impl FileInfo {
    /// A file in no partition or group.
    pub fn new(path: impl Into<String>, kind: FileKind, bytes: u64, records: u64) -> Self {
        let (path, partition) = (path.into(), String::new());
        Self {
            path,
            kind,
            bytes,
            records,
            partition,
            group: None,
            level: None,
            store: None,
            sequence: None,
        }
    }
}

/// The files of one partition, summed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct PartitionInfo {
    /// As in [`FileInfo::partition`].
    pub partition: String,
    /// Files of rows.
    pub data_files: u64,
    /// Their total size.
    pub data_bytes: u64,
    /// Their rows, before deletes.
    pub data_records: u64,
    /// Files of deletes and changes.
    pub delete_files: u64,
    /// Their records.
    pub delete_records: u64,
}

impl PartitionInfo {
    /// The partitions that hold `files`, by name.
    pub fn of(files: &[FileInfo]) -> Vec<Self> {
        let mut partitions = BTreeMap::new();
        for file in files {
            let sum = partitions
                .entry(&file.partition)
                .or_insert_with(|| Self { partition: file.partition.clone(), ..Self::default() });
            if file.kind == FileKind::Data {
                sum.data_files += 1;
                sum.data_bytes += file.bytes;
                sum.data_records += file.records;
            } else {
                sum.delete_files += 1;
                sum.delete_records += file.records;
            }
        }
        partitions.into_values().collect()
    }
}
