//! The objects in a metadata file's lists.

use std::collections::BTreeMap;

use amoro_api::{Properties, RefKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The specification says 64 bits, but some writers leave out the sign.
pub(crate) type SnapshotId = i128;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct SnapshotRecord {
    pub snapshot_id: SnapshotId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_snapshot_id: Option<SnapshotId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence_number: Option<i64>,
    pub timestamp_ms: i64,
    pub manifest_list: Option<String>,
    /// In old v1 tables, in place of a manifest list.
    #[serde(skip_serializing)]
    pub manifests: Option<Vec<String>>,
    #[serde(default, deserialize_with = "lenient_properties")]
    pub summary: Properties,
    pub schema_id: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added_rows: Option<i64>,
}

impl SnapshotRecord {
    /// Such as `append`. Empty if its writer did not say.
    pub fn operation(&self) -> &str {
        self.summary.get("operation").map_or("", String::as_str)
    }

    /// 0 in format v1.
    pub fn sequence(&self) -> i64 {
        self.sequence_number.unwrap_or(0)
    }

    /// Whether no other ever came before it. A missing parent does not tell, since some writers
    /// clear that when they expire it.
    pub fn is_first(&self) -> bool {
        self.parent_snapshot_id.is_none() && self.sequence() <= 1
    }
}

/// A branch or a tag.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct RefRecord {
    pub snapshot_id: SnapshotId,
    #[serde(rename = "type")]
    pub kind: RefKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_ref_age_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_snapshot_age_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_snapshots_to_keep: Option<u64>,
}

impl RefRecord {
    pub fn new(kind: RefKind, snapshot_id: SnapshotId) -> Self {
        Self {
            snapshot_id,
            kind,
            max_ref_age_ms: None,
            max_snapshot_age_ms: None,
            min_snapshots_to_keep: None,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct LoggedMetadata {
    pub metadata_file: String,
    pub timestamp_ms: i64,
}

#[derive(Default, Deserialize)]
pub(crate) struct LenientProperties(
    #[serde(deserialize_with = "lenient_properties")] pub Properties,
);

/// Some writers put numbers where the specification has strings.
fn lenient_properties<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Properties, D::Error> {
    let text = |value| match value {
        Value::String(text) => text,
        other => other.to_string(),
    };
    let values = Option::<BTreeMap<String, Value>>::deserialize(deserializer)?;
    Ok(values.into_iter().flatten().map(|(key, value)| (key, text(value))).collect())
}
