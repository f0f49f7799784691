//! A table metadata file: its raw JSON, which commits patch, and a typed view of it.

mod edit;
mod file;
mod raw;
mod records;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use amoro_api::internal::did_you_mean;
use amoro_api::{Error, Properties, RefKind, Result};
use amoro_optimizer::MappedName;
use amoro_optimizer::fields::field_id;
use arrow_schema::FieldRef;
use serde_json::Value;

pub(crate) use edit::Edit;
pub(crate) use file::{MetadataFile, parse_raw};
pub(crate) use raw::RawObject;
pub(crate) use records::{
    LenientProperties, LoggedMetadata, RefRecord, SnapshotId, SnapshotRecord,
};

use crate::manifest::Entry;
use crate::order::SortOrder;
use crate::partition::{BoundSpec, FIRST_FIELD_ID, Spec};
use crate::schema::{TableSchema, all_fields};

pub(crate) const MAIN: &str = "main";
pub(crate) const NAME_MAPPING: &str = "schema.name-mapping.default";
/// The lists of statistics files, each of which describes one snapshot.
pub(crate) const STATISTICS: [&str; 2] = ["statistics", "partition-statistics"];

pub(crate) fn parse_version(text: &str) -> Result<u8> {
    text.trim().parse().ok().filter(|version| (1..=3).contains(version)).ok_or_else(|| {
        Error::unsupported(format!("Iceberg format v{text} is not supported; v1, v2 and v3 are"))
    })
}

/// The id for a new schema, column or the like. One that wrapped around could be another's.
pub(crate) fn next_id(last: i32, what: &str) -> Result<i32> {
    last.checked_add(1)
        .ok_or_else(|| Error::unsupported(format!("the table has no id left for a new {what}")))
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
    /// With `main`, once there is a current snapshot.
    pub refs: BTreeMap<String, RefRecord>,
    pub sort_orders: Vec<SortOrder>,
    /// The default one.
    pub sort_order: SortOrder,
    pub last_sequence_number: i64,
    pub last_updated_ms: i64,
}

impl Metadata {
    pub fn from_file(file: &[u8]) -> Result<Self> {
        Self::parse(parse_raw(file)?)
    }

    pub fn parse(raw: RawObject) -> Result<Self> {
        let format_version = parse_version(&raw.require::<i64>("format-version")?.to_string())?;
        let properties = properties_of(&raw)?;
        refuse_unsupported_features(&properties, &raw)?;

        let (schema, schemas) = parse_schemas(&raw)?;
        let fields = schemas.iter().rev().flat_map(|schema| all_fields(schema.arrow.fields()));
        let columns: HashMap<_, _> =
            fields.filter_map(|(_, field)| Some((field_id(&field)?, field))).collect();
        let specs = parse_specs(&raw, &columns)?;
        let default_spec = specs.get(&raw.get("default-spec-id")?.unwrap_or(0)).cloned();
        let default_spec = default_spec
            .ok_or_else(|| Error::corrupt("its default partition spec is not listed"))?;

        let snapshots: Vec<SnapshotRecord> = raw.get("snapshots")?.unwrap_or_default();
        let snapshot_positions = positions_of(&snapshots)?;
        let refs = parse_refs(&raw, &snapshot_positions)?;
        let sort_orders: Vec<SortOrder> = raw.get("sort-orders")?.unwrap_or_default();
        let order_id = raw.get("default-sort-order-id")?;
        let sort_order = sort_orders
            .iter()
            .find(|order| Some(order.order_id) == order_id)
            .cloned()
            .unwrap_or_default();
        let sequences = snapshots.iter().filter_map(|snapshot| snapshot.sequence_number);
        Ok(Self {
            format_version,
            uuid: raw.get("table-uuid")?,
            location: raw.require::<String>("location")?.trim_end_matches('/').to_owned(),
            properties,
            schema,
            schemas,
            columns,
            specs,
            default_spec,
            last_sequence_number: sequences
                .chain(raw.get("last-sequence-number")?)
                .max()
                .unwrap_or(0),
            snapshots,
            snapshot_positions,
            refs,
            sort_orders,
            sort_order,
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

    pub fn next_schema_id(&self) -> Result<i32> {
        next_id(self.schemas.iter().map(|schema| schema.id).max().unwrap_or(-1), "schema")
    }

    pub fn next_spec_id(&self) -> Result<i32> {
        next_id(self.specs.keys().copied().max().unwrap_or(-1), "partition spec")
    }

    pub fn snapshot(&self, id: impl Into<SnapshotId>) -> Option<&SnapshotRecord> {
        self.snapshot_positions.get(&id.into()).map(|at| &self.snapshots[*at])
    }

    /// When a file came into the table. 0 if the snapshot that added it has expired.
    pub fn added_ms(&self, file: &Entry) -> i64 {
        file.snapshot_id.and_then(|id| self.snapshot(id)).map_or(0, |added| added.timestamp_ms)
    }

    pub fn head_of(&self, name: &str) -> Option<&SnapshotRecord> {
        self.snapshot(self.refs.get(name)?.snapshot_id)
    }

    /// The snapshot that a user named, by its id or by a ref.
    pub fn find_snapshot(&self, name: &str) -> Result<&SnapshotRecord> {
        let by_id = name.trim().parse::<SnapshotId>().ok().and_then(|id| self.snapshot(id));
        by_id.or_else(|| self.head_of(name)).ok_or_else(|| {
            let hint = Some(did_you_mean(name, self.refs.keys())).filter(|hint| !hint.is_empty());
            let hint = hint.unwrap_or("; list its snapshots to see those that it keeps".into());
            Error::not_found(format!("the table has no snapshot, branch or tag `{name}`{hint}"))
        })
    }

    /// A ref's snapshot and its retained ancestors, newest first.
    pub fn ancestry(&self, name: &str) -> impl Iterator<Item = &SnapshotRecord> + use<'_> {
        self.ancestry_of(self.head_of(name))
    }

    pub fn ancestry_of<'a>(
        &'a self,
        start: Option<&'a SnapshotRecord>,
    ) -> impl Iterator<Item = &'a SnapshotRecord> {
        std::iter::successors(start, |snapshot| self.snapshot(snapshot.parent_snapshot_id?))
            .take(self.snapshots.len())
    }

    /// The paths of the statistics files, each with the snapshot that it describes.
    pub fn statistics(&self) -> Result<Vec<(SnapshotId, String)>> {
        let mut files = Vec::new();
        for key in STATISTICS {
            for file in self.raw.list(key)? {
                files.push((file.require("snapshot-id")?, file.require("statistics-path")?));
            }
        }
        Ok(files)
    }

    /// The earlier metadata files, oldest first.
    pub fn log(&self) -> Result<Vec<LoggedMetadata>> {
        Ok(self.raw.get("metadata-log")?.unwrap_or_default())
    }

    /// Fails on names under which Java could not load the table, or no file be written.
    pub fn check_names(&self) -> Result<()> {
        let mut ids = HashMap::new();
        for (name, field) in all_fields(self.schema.arrow.fields()) {
            if ids.insert(name.clone(), field_id(&field)).is_some() {
                return Err(Error::invalid(format!(
                    "two columns would have the full name `{name}`"
                )));
            }
        }
        let mut partitions = self.specs.values().flat_map(|bound| &bound.spec.fields);
        match partitions
            .find(|field| ids.get(&field.name).is_some_and(|id| *id != Some(field.source_id)))
        {
            Some(field) => Err(Error::invalid(format!(
                "the name `{}` is taken by a present or earlier partition field",
                field.name
            ))),
            None => self.schema.check_names(self.has_lineage()),
        }
    }

    /// Fails on a table that is only a part of another format's.
    pub fn check_is_plain(&self) -> Result<()> {
        match is_store(&self.properties) {
            true => Err(Error::unsupported(
                "this is a store of an Amoro Mixed table, and as plain Iceberg it has the wrong rows; open that table with the format mixed-iceberg or mixed-hive",
            )),
            false => Ok(()),
        }
    }

    pub fn has_lineage(&self) -> bool {
        self.format_version > 2
    }

    pub fn name_mapping(&self) -> Result<Vec<MappedName>> {
        let parsed = self
            .properties
            .get(NAME_MAPPING)
            .map_or(Ok(Vec::new()), |json| serde_json::from_str(json));
        parsed.map_err(|e| {
            Error::corrupt(format!("the table property {NAME_MAPPING} is malformed")).with_source(e)
        })
    }
}

/// The current one, and all in the order of [`Metadata::schemas`].
fn parse_schemas(raw: &RawObject) -> Result<(Arc<TableSchema>, Vec<Arc<TableSchema>>)> {
    let listed = match raw.get::<Vec<Value>>("schemas")? {
        Some(schemas) => schemas,
        None => vec![raw.require("schema")?],
    };
    let parsed = listed.into_iter().map(|json| TableSchema::parse(json).map(Arc::new));
    let mut schemas = parsed.collect::<Result<Vec<_>>>()?;
    let current_id = raw.get("current-schema-id")?.or(schemas.last().map(|schema| schema.id));
    schemas.sort_by_key(|schema| (Some(schema.id) != current_id, std::cmp::Reverse(schema.id)));
    let current = schemas.first().filter(|schema| Some(schema.id) == current_id).cloned();
    Ok((current.ok_or_else(|| Error::corrupt("its current schema is not listed"))?, schemas))
}

fn parse_specs(
    raw: &RawObject,
    columns: &HashMap<i32, FieldRef>,
) -> Result<BTreeMap<i32, Arc<BoundSpec>>> {
    let specs = match raw.get::<Vec<Spec>>("partition-specs")? {
        Some(specs) => specs,
        None => vec![Spec { spec_id: 0, fields: raw.require("partition-spec")? }],
    };
    let bind = |mut spec: Spec| {
        for (id, field) in (FIRST_FIELD_ID..).zip(&mut spec.fields) {
            if field.field_id == 0 {
                field.field_id = id;
            }
        }
        (spec.spec_id, Arc::new(BoundSpec::new(spec, |id| columns.get(&id).cloned())))
    };
    Ok(specs.into_iter().map(bind).collect())
}

fn positions_of(snapshots: &[SnapshotRecord]) -> Result<HashMap<SnapshotId, usize>> {
    let positions: HashMap<_, _> =
        snapshots.iter().enumerate().map(|(at, snapshot)| (snapshot.snapshot_id, at)).collect();
    let ids = snapshots
        .iter()
        .flat_map(|snapshot| [Some(snapshot.snapshot_id), snapshot.parent_snapshot_id]);
    if positions.len() < snapshots.len()
        || ids.flatten().any(|id| id < i64::MIN.into() || id > u64::MAX.into())
    {
        return Err(Error::corrupt("a snapshot's id is used twice or has over 64 bits"));
    }
    Ok(positions)
}

fn parse_refs(
    raw: &RawObject,
    snapshots: &HashMap<SnapshotId, usize>,
) -> Result<BTreeMap<String, RefRecord>> {
    let current_id = raw.get("current-snapshot-id")?.filter(|id| *id != -1);
    let mut refs: BTreeMap<String, RefRecord> = raw.get("refs")?.unwrap_or_default();
    if let Some(id) = current_id {
        refs.entry(MAIN.into()).or_insert(RefRecord::new(RefKind::Branch, id));
    }
    if refs.get(MAIN).map(|main| main.snapshot_id) != current_id {
        return Err(Error::corrupt("its current snapshot is not the head of main"));
    }
    if let Some((name, _)) = refs.iter().find(|(_, at)| !snapshots.contains_key(&at.snapshot_id)) {
        return Err(Error::corrupt(format!("the current snapshot of `{name}` is not listed")));
    }
    Ok(refs)
}

pub(crate) fn is_store(properties: &Properties) -> bool {
    properties.get("table-format").is_some_and(|format| format.to_uppercase().starts_with("MIXED"))
        || properties.contains_key("mixed-format.table-store")
}

pub(crate) fn properties_of(raw: &RawObject) -> Result<Properties> {
    Ok(raw.get::<LenientProperties>("properties")?.unwrap_or_default().0)
}

fn refuse_unsupported_features(properties: &Properties, raw: &RawObject) -> Result<()> {
    if properties.contains_key("encryption.key-id") || !raw.list("encryption-keys")?.is_empty() {
        return Err(Error::unsupported("encrypted tables are not supported"));
    }
    Ok(())
}
