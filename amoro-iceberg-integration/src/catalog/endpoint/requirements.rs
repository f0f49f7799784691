//! What a commit asserts of the table that it changes.

use amoro_api::{Error, Result};

use crate::metadata::{Metadata, RawObject, SnapshotId};

/// The requirements on a number, by their type's ending, with the number's key in the metadata.
const NUMBERS: [(&str, &str); 5] = [
    ("last-assigned-field-id", "last-column-id"),
    ("current-schema-id", "current-schema-id"),
    ("last-assigned-partition-id", "last-partition-id"),
    ("default-spec-id", "default-spec-id"),
    ("default-sort-order-id", "default-sort-order-id"),
];

pub(super) enum Requirement {
    Create,
    Uuid(String),
    /// With no snapshot, the ref must not exist.
    Ref(String, Option<SnapshotId>),
    Number(&'static str, i64),
}

impl Requirement {
    pub fn parse(json: &RawObject) -> Result<Self> {
        let kind: String = json.require("type")?;
        let number = NUMBERS.iter().find(|(name, _)| kind.strip_prefix("assert-") == Some(name));
        Ok(match (kind.as_str(), number) {
            ("assert-create", _) => Self::Create,
            ("assert-table-uuid", _) => Self::Uuid(json.require("uuid")?),
            ("assert-ref-snapshot-id", _) => {
                Self::Ref(json.require("ref")?, json.get("snapshot-id")?)
            }
            (_, Some((name, key))) => Self::Number(key, json.require(name)?),
            _ => return Err(Error::invalid(format!("the requirement `{kind}` is not known"))),
        })
    }

    pub fn holds_for_no_table(&self) -> bool {
        matches!(self, Self::Create | Self::Ref(_, None))
    }

    /// `complete` is the table's JSON with all that early v1 writers left out.
    pub fn check(&self, table: &Metadata, complete: &RawObject) -> Result<()> {
        let failure = match self {
            Self::Create => Some("the table already exists".into()),
            Self::Uuid(uuid) => {
                let is_same = table.uuid.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(uuid));
                (!is_same).then(|| format!("the table with the UUID {uuid} has been replaced"))
            }
            Self::Ref(name, wanted) => {
                match (table.refs.get(name).map(|found| found.snapshot_id), *wanted) {
                    (found, wanted) if found == wanted => None,
                    (None, _) => Some(format!("the branch or tag `{name}` is missing")),
                    (Some(_), None) => Some(format!("`{name}` has been created meanwhile")),
                    (Some(found), Some(wanted)) => {
                        Some(format!("`{name}` has moved from snapshot {wanted} to {found}"))
                    }
                }
            }
            Self::Number(key, wanted) => {
                let found: i64 = complete.require(key)?;
                (found != *wanted).then(|| format!("`{key}` has changed from {wanted} to {found}"))
            }
        };
        failure.map_or(Ok(()), |why| Err(Error::conflict(format!("requirement failed: {why}"))))
    }
}
