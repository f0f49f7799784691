//! A table metadata file: its raw JSON, which commits patch, and a typed view of it.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::sync::Arc;

use amoro_api::{Error, Properties, Result};
use amoro_optimizer::MappedName;
use amoro_optimizer::fields::field_id;
use arrow_schema::FieldRef;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::partition::{BoundSpec, FIRST_FIELD_ID, Spec, SpecField};
use crate::schema::{TableSchema, all_fields};

const MAX_JSON_BYTES: u64 = 1 << 30;

/// The specification says 64 bits, but some writers leave out the sign.
pub(crate) type SnapshotId = i128;

/// A JSON object whose untouched members are written back byte for byte.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct RawObject(BTreeMap<String, Box<RawValue>>);

impl RawObject {
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let parsed = self.0.get(key).map_or(Ok(None), |raw| serde_json::from_str(raw.get()));
        parsed.map_err(|e| Error::corrupt(format!("`{key}` is malformed")).with_source(e))
    }

    fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| Error::corrupt(format!("`{key}` is missing")))
    }

    pub fn set(&mut self, key: &str, value: &impl Serialize) -> Result<()> {
        self.0.insert(key.to_owned(), to_raw(value)?);
        Ok(())
    }

    /// Appends to a list, which need not exist yet.
    pub fn push(&mut self, key: &str, item: &impl Serialize) -> Result<()> {
        let mut list: Vec<Box<RawValue>> = self.get(key)?.unwrap_or_default();
        list.push(to_raw(item)?);
        self.set(key, &list)
    }

    /// The names of the earlier metadata files in this one's log.
    pub fn logged_names(&self) -> Result<Vec<String>> {
        let log: Vec<LoggedMetadata> = self.get("metadata-log")?.unwrap_or_default();
        Ok(log
            .iter()
            .filter_map(|entry| Some(entry.metadata_file.rsplit('/').next()?.to_owned()))
            .collect())
    }
}

fn to_raw(value: &impl Serialize) -> Result<Box<RawValue>> {
    serde_json::value::to_raw_value(value)
        .map_err(|e| Error::internal("cannot write table metadata").with_source(e))
}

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
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct LoggedMetadata {
    pub metadata_file: String,
    pub timestamp_ms: i64,
}

#[derive(Default, Deserialize)]
struct LenientProperties(#[serde(deserialize_with = "lenient_properties")] Properties);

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

#[derive(Debug)]
pub(crate) struct Metadata {
    pub raw: RawObject,
    pub format_version: u8,
    pub uuid: Option<String>,
    /// As it is recorded, without a final slash.
    pub location: String,
    pub properties: Properties,
    pub schema: Arc<TableSchema>,
    /// The current one, and then the newest first.
    pub schemas: Vec<Arc<TableSchema>>,
    /// Every field that the table ever had, in its latest form.
    columns: HashMap<i32, FieldRef>,
    pub specs: BTreeMap<i32, Arc<BoundSpec>>,
    pub default_spec: Arc<BoundSpec>,
    pub snapshots: Vec<SnapshotRecord>,
    snapshot_positions: HashMap<SnapshotId, usize>,
    current_snapshot_id: Option<SnapshotId>,
    pub last_sequence_number: i64,
    pub last_updated_ms: i64,
}

/// Parses a metadata file's JSON, gzipped or not, without interpreting it.
pub(crate) fn parse_raw(file: &[u8]) -> Result<RawObject> {
    let mut json = Cow::Borrowed(file);
    if file.starts_with(&[0x1f, 0x8b]) {
        let mut inflated = Vec::new();
        let read = flate2::bufread::MultiGzDecoder::new(file)
            .take(MAX_JSON_BYTES)
            .read_to_end(&mut inflated);
        read.map_err(|e| Error::corrupt("it does not decompress").with_source(e))?;
        json = inflated.into();
    }
    serde_json::from_slice(&json)
        .map_err(|e| Error::corrupt("it is cut short or is not table metadata").with_source(e))
}

impl Metadata {
    pub fn parse(raw: RawObject) -> Result<Self> {
        let format_version = raw.require("format-version")?;
        if !matches!(format_version, 1 | 2) {
            return Err(Error::unsupported(format!(
                "Iceberg format v{format_version} is not supported; v1 and v2 are"
            )));
        }
        let properties = raw.get::<LenientProperties>("properties")?.unwrap_or_default().0;
        refuse_unsupported_features(&properties)?;

        let schemas = match raw.get::<Vec<Value>>("schemas")? {
            Some(schemas) => schemas,
            None => vec![raw.require("schema")?],
        };
        let mut schemas = schemas
            .into_iter()
            .map(|json| TableSchema::parse(json).map(Arc::new))
            .collect::<Result<Vec<_>>>()?;
        let current_id = raw.get("current-schema-id")?.or(schemas.last().map(|schema| schema.id));
        schemas.sort_by_key(|schema| (Some(schema.id) != current_id, std::cmp::Reverse(schema.id)));
        let schema = schemas.first().filter(|schema| Some(schema.id) == current_id).cloned();
        let fields = schemas.iter().rev().flat_map(|schema| all_fields(schema.arrow.fields()));
        let columns: HashMap<_, _> =
            fields.filter_map(|(_, field)| Some((field_id(&field)?, field))).collect();

        let specs = match raw.get::<Vec<Spec>>("partition-specs")? {
            Some(specs) => specs,
            None => {
                vec![Spec { spec_id: 0, fields: raw.require::<Vec<SpecField>>("partition-spec")? }]
            }
        };
        let bind = |mut spec: Spec| {
            (FIRST_FIELD_ID..)
                .zip(&mut spec.fields)
                .filter(|(_, field)| field.field_id == 0)
                .for_each(|(id, field)| field.field_id = id);
            (spec.spec_id, Arc::new(BoundSpec::new(spec, |id| columns.get(&id).cloned())))
        };
        let specs: BTreeMap<_, _> = specs.into_iter().map(bind).collect();
        let default_spec = specs.get(&raw.get("default-spec-id")?.unwrap_or(0)).cloned();

        let snapshots: Vec<SnapshotRecord> = raw.get("snapshots")?.unwrap_or_default();
        let snapshot_positions: HashMap<_, _> =
            snapshots.iter().enumerate().map(|(at, snapshot)| (snapshot.snapshot_id, at)).collect();
        let current_snapshot_id = raw.get("current-snapshot-id")?.filter(|id| *id != -1);
        let main: Option<RawObject> =
            raw.get::<RawObject>("refs")?.unwrap_or_default().get("main")?;
        let main: Option<SnapshotId> = main.unwrap_or_default().get("snapshot-id")?;
        if main.is_some_and(|main| Some(main) != current_snapshot_id)
            || current_snapshot_id.is_some_and(|id| !snapshot_positions.contains_key(&id))
        {
            return Err(Error::corrupt(
                "its current snapshot is not listed, or is not the head of main",
            ));
        }
        let sequences = snapshots.iter().filter_map(|snapshot| snapshot.sequence_number);
        Ok(Self {
            format_version,
            uuid: raw.get("table-uuid")?,
            location: raw.require::<String>("location")?.trim_end_matches('/').to_owned(),
            properties,
            schema: schema.ok_or_else(|| Error::corrupt("its current schema is not listed"))?,
            schemas,
            columns,
            specs,
            default_spec: default_spec
                .ok_or_else(|| Error::corrupt("its default partition spec is not listed"))?,
            last_sequence_number: sequences
                .chain(raw.get("last-sequence-number")?)
                .max()
                .unwrap_or(0),
            snapshots,
            snapshot_positions,
            current_snapshot_id,
            last_updated_ms: raw.require("last-updated-ms")?,
            raw,
        })
    }

    pub fn column(&self, id: i32) -> Option<&FieldRef> {
        self.columns.get(&id)
    }

    pub fn spec(&self, id: i32) -> Result<&Arc<BoundSpec>> {
        self.specs
            .get(&id)
            .ok_or_else(|| Error::corrupt(format!("the table has no partition spec {id}")))
    }

    pub fn snapshot(&self, id: impl Into<SnapshotId>) -> Option<&SnapshotRecord> {
        self.snapshot_positions.get(&id.into()).map(|at| &self.snapshots[*at])
    }

    pub fn current_snapshot(&self) -> Option<&SnapshotRecord> {
        self.snapshot(self.current_snapshot_id?)
    }

    /// The snapshot that a user named, or the current one.
    pub fn find_snapshot(&self, id: Option<&str>) -> Result<Option<&SnapshotRecord>> {
        let Some(id) = id else { return Ok(self.current_snapshot()) };
        let found = id.trim().parse::<SnapshotId>().ok().and_then(|id| self.snapshot(id));
        found.map(Some).ok_or_else(|| {
            Error::not_found(format!(
                "the table has no snapshot `{id}`; list its snapshots to see those that it keeps"
            ))
        })
    }

    /// The current snapshot and its retained ancestors, newest first.
    pub fn ancestry(&self) -> impl Iterator<Item = &SnapshotRecord> {
        std::iter::successors(self.current_snapshot(), |snapshot| {
            self.snapshot(snapshot.parent_snapshot_id?)
        })
        .take(self.snapshots.len())
    }

    pub fn name_mapping(&self) -> Result<Vec<MappedName>> {
        const KEY: &str = "schema.name-mapping.default";
        let parsed =
            self.properties.get(KEY).map_or(Ok(Vec::new()), |json| serde_json::from_str(json));
        parsed.map_err(|e| {
            Error::corrupt(format!("the table property {KEY} is malformed")).with_source(e)
        })
    }
}

fn refuse_unsupported_features(properties: &Properties) -> Result<()> {
    let format =
        properties.get("table-format").map(|format| format.to_uppercase()).unwrap_or_default();
    if format.starts_with("MIXED") || properties.contains_key("mixed-format.table-store") {
        return Err(Error::unsupported(
            "this is a store of an Amoro Mixed table, which is not supported; as plain Iceberg it has the wrong rows",
        ));
    }
    if properties.contains_key("encryption.key-id") {
        return Err(Error::unsupported("encrypted tables are not supported"));
    }
    Ok(())
}
