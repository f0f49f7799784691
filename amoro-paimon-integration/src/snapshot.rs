use amoro_api::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The commit identifier of all batch work.
pub(crate) const BATCH: i64 = i64::MAX;

/// A file `snapshot/snapshot-N`, or a tag's copy of one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Snapshot {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
    pub id: i64,
    pub schema_id: i64,
    pub base_manifest_list: String,
    pub delta_manifest_list: String,
    pub changelog_manifest_list: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index_manifest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statistics: Option<String>,
    pub commit_user: String,
    /// The oldest tables have a string here.
    pub commit_identifier: Value,
    pub commit_kind: String,
    pub time_millis: i64,
    /// Counts, sizes, and whatever else its writer recorded.
    #[serde(flatten)]
    pub more: Map<String, Value>,
}

impl Snapshot {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let snapshot: Self = serde_json::from_slice(json)
            .map_err(|e| Error::corrupt("it is not a Paimon snapshot").with_source(e))?;
        match snapshot.version {
            Some(version @ 4..) => {
                Err(crate::support::refusal(format!("a snapshot of version {version}")))
            }
            _ => Ok(snapshot),
        }
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec_pretty(self).unwrap_or_default()
    }

    pub fn number(&self, key: &str) -> Option<i64> {
        self.more.get(key)?.as_i64()
    }

    /// Whether a streaming job made it.
    pub fn is_streamed(&self) -> bool {
        self.commit_identifier != BATCH
    }
}
