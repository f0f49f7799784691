//! A version of a table.

use amoro_api::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The commit identifier of all batch work.
pub(crate) const BATCH: i64 = i64::MAX;

/// Far above any table's, and low enough to count on from.
const MAX_ID: i64 = 1 << 53;

/// For the id of a snapshot or of a schema.
pub(crate) fn check_id(id: i64) -> Result<()> {
    match id {
        0..=MAX_ID => Ok(()),
        _ => Err(Error::corrupt(format!("its id, {id}, is not from 0 to {MAX_ID}"))),
    }
}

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
            _ => check_id(snapshot.id).map(|()| snapshot),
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

#[cfg(test)]
mod tests {
    use amoro_fuzz::{fuzz, refusal};

    use super::*;

    const TAG: &str = r#"{"version": 3, "id": 7, "schemaId": 1, "baseManifestList": "list-0",
        "deltaManifestList": "list-1", "changelogManifestList": null, "indexManifest": "index-0",
        "commitUser": "job", "commitIdentifier": 12, "commitKind": "APPEND",
        "timeMillis": 1700000000000, "watermark": 1699999999000, "totalRecordCount": 40,
        "properties": {"amoro.checkpoints": "{}"},
        "tagCreateTime": [2024, 2, 29, 23, 59, 59, 999000000], "tagTimeRetained": 86400.5}"#;

    #[test]
    fn fuzz_snapshots_and_tags() {
        fuzz(&[TAG], |json| {
            let snapshot = Snapshot::parse(json)?;
            assert_eq!(Snapshot::parse(&snapshot.to_json()).unwrap().id, snapshot.id);
            crate::checkpoints::held_by(&snapshot)?;
            Ok::<_, Error>((
                crate::actions::tag_end_ms(&snapshot),
                crate::history::neutral(snapshot),
            ))
        });
    }

    #[test]
    fn an_id_that_cannot_be_counted_on_from_is_refused() {
        for id in [i64::MIN, i64::MAX] {
            let json = TAG.replace(r#""id": 7"#, &format!(r#""id": {id}"#));
            assert!(refusal(json.as_bytes(), Snapshot::parse).to_string().contains("its id"));
        }
    }
}
