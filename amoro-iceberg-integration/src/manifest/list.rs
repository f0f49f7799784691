//! Manifest lists, read and written.

use std::collections::BTreeMap;

use amoro_api::{Error, Properties, Result};
use amoro_optimizer::avro::{Container, ContainerWriter, Encoder, Shape};
use serde_json::Value;

use super::{Stamp, cannot_carry, list, optional, record, required};
use crate::metadata::SnapshotRecord;

const KNOWN_IDS: std::ops::RangeInclusive<i32> = 500..=520;

/// A row of a manifest list.
#[derive(Debug, Clone, Default)]
pub(crate) struct ManifestFile {
    pub path: String,
    pub length: i64,
    /// `None` until the manifest is read, if a snapshot named it directly.
    pub spec_id: Option<i32>,
    pub holds_deletes: bool,
    pub sequence: i64,
    pub min_sequence: i64,
    pub added_snapshot_id: Option<i64>,
    /// Existing, added and deleted files. Old v1 writers left these out.
    pub files: [Option<i64>; 3],
    /// Their rows.
    pub rows: [Option<i64>; 3],
    pub partitions: Option<Vec<FieldSummary>>,
    /// The id of its first row that has none yet, from v3 on.
    pub first_row_id: Option<i64>,
    /// The encoded values of the list's unknown fields.
    pub unknown: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct FieldSummary {
    pub contains_null: bool,
    pub contains_nan: Option<bool>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct ManifestList {
    pub manifests: Vec<ManifestFile>,
    /// Fields of another writer's, which we carry over.
    unknown_fields: Vec<Value>,
}

impl ManifestFile {
    pub fn may_have_live_files(&self) -> bool {
        self.files[..2] != [Some(0); 2]
    }

    pub fn is_fully_described(&self) -> bool {
        self.spec_id.is_some()
            && self.added_snapshot_id.is_some()
            && self.files.iter().chain(&self.rows).all(Option::is_some)
    }
}

impl ManifestList {
    /// `summary` is that of its snapshot.
    pub fn parse(file: &[u8], summary: &Properties) -> Result<Self> {
        let container = Container::open(file)?;
        let schema = container.schema()?;
        let shape = Shape::parse(&schema)?;
        let (fields, definitions) = match (&shape, schema["fields"].as_array()) {
            (Shape::Record(fields), Some(definitions)) if fields.len() == definitions.len() => {
                (fields, definitions)
            }
            _ => return Err(Error::corrupt("it is not a manifest list")),
        };
        let unknown =
            fields.iter().zip(definitions).filter(|(field, _)| !KNOWN_IDS.contains(&field.id));
        let unknown_fields = unknown.map(|(_, definition)| definition.clone()).collect();
        let mut manifests = Vec::new();
        container.records(|_, input| {
            take_manifest(&shape, input).map(|manifest| manifests.push(manifest))
        })?;
        check_complete(Self { manifests, unknown_fields }, summary)
    }

    /// The manifests that an old v1 snapshot names by itself.
    pub fn embedded_in(snapshot: &SnapshotRecord) -> Result<Self> {
        let paths = snapshot
            .manifests
            .as_ref()
            .ok_or_else(|| Error::corrupt("a snapshot has no manifest list"))?;
        let manifests =
            paths.iter().map(|path| ManifestFile { path: path.clone(), ..Default::default() });
        Ok(Self { manifests: manifests.collect(), unknown_fields: Vec::new() })
    }

    /// Gives row ids from `first` on to the manifests that have none. Returns how many it used.
    pub fn assign_row_ids(&mut self, first: i64) -> i64 {
        let mut next = first;
        for manifest in
            self.manifests.iter_mut().filter(|m| !m.holds_deletes && m.first_row_id.is_none())
        {
            manifest.first_row_id = Some(next);
            next = manifest.rows[..2]
                .iter()
                .flatten()
                .fold(next, |next, rows| next.saturating_add(*rows));
        }
        next.saturating_sub(first)
    }

    pub fn to_bytes(&self, stamp: &Stamp) -> Result<Vec<u8>> {
        let v2 = stamp.format_version > 1;
        if let Some(field) = self.unknown_fields.iter().find(|field| field["type"][0] != "null") {
            return Err(Error::unsupported(format!(
                "the manifest list has the required field {}, which is not supported",
                field["name"]
            )));
        }
        let parent = stamp.parent_id.map_or("null".into(), |id| id.to_string());
        let mut properties = vec![
            ("snapshot-id", stamp.snapshot_id.to_string()),
            ("parent-snapshot-id", parent),
            ("format-version", stamp.format_version.to_string()),
        ];
        properties.extend(v2.then(|| ("sequence-number", stamp.sequence.to_string())));
        properties.extend(stamp.first_row_id.map(|id| ("first-row-id", id.to_string())));
        let properties: BTreeMap<_, _> = properties
            .into_iter()
            .map(|(key, value)| (key.to_owned(), value.into_bytes()))
            .collect();
        let schema = self.schema(stamp.format_version);
        // An unknown field can use a type that a known one defined under another name.
        Shape::parse(&schema).map_err(|_| cannot_carry())?;
        let mut file = ContainerWriter::new(&schema, &properties);
        for manifest in &self.manifests {
            let out = file.record()?;
            let count = |out: &mut Encoder, count: Option<i64>| {
                if v2 { out.long(count.unwrap_or(0)) } else { out.optional(count, Encoder::long) }
            };
            out.bytes(&manifest.path);
            out.long(manifest.length);
            out.long(manifest.spec_id.unwrap_or(0));
            if v2 {
                [manifest.holds_deletes.into(), manifest.sequence, manifest.min_sequence]
                    .into_iter()
                    .for_each(|value| out.long(value));
            }
            out.long(manifest.added_snapshot_id.unwrap_or(stamp.snapshot_id));
            for [existing, added, deleted] in [manifest.files, manifest.rows] {
                [added, existing, deleted].into_iter().for_each(|value| count(out, value));
            }
            out.optional(manifest.partitions.as_ref(), |out, summaries| {
                out.array(summaries, |out, summary| {
                    out.boolean(summary.contains_null);
                    out.optional(summary.contains_nan, Encoder::boolean);
                    out.optional(summary.lower.as_ref(), Encoder::bytes);
                    out.optional(summary.upper.as_ref(), Encoder::bytes);
                });
            });
            out.optional(None::<&[u8]>, Encoder::bytes);
            if stamp.format_version > 2 {
                out.optional(manifest.first_row_id, Encoder::long);
            }
            out.raw(manifest.unknown.clone().unwrap_or_else(|| vec![0; self.unknown_fields.len()]));
        }
        file.finish()
    }

    fn schema(&self, format_version: u8) -> Value {
        let v2 = format_version > 1;
        let count = |name, id, avro_type: &str| {
            if v2 { required(name, id, avro_type) } else { optional(name, id, avro_type) }
        };
        let mut fields = vec![
            required("manifest_path", 500, "string"),
            required("manifest_length", 501, "long"),
            required("partition_spec_id", 502, "int"),
        ];
        if v2 {
            fields.extend([
                required("content", 517, "int"),
                required("sequence_number", 515, "long"),
                required("min_sequence_number", 516, "long"),
            ]);
        }
        let summary = vec![
            required("contains_null", 509, "boolean"),
            optional("contains_nan", 518, "boolean"),
            optional("lower_bound", 510, "bytes"),
            optional("upper_bound", 511, "bytes"),
        ];
        fields.extend([
            required("added_snapshot_id", 503, "long"),
            count("added_files_count", 504, "int"),
            count("existing_files_count", 505, "int"),
            count("deleted_files_count", 506, "int"),
            count("added_rows_count", 512, "long"),
            count("existing_rows_count", 513, "long"),
            count("deleted_rows_count", 514, "long"),
            optional("partitions", 507, list(508, record("r508", summary))),
            optional("key_metadata", 519, "bytes"),
        ]);
        fields.extend((format_version > 2).then(|| optional("first_row_id", 520, "long")));
        fields.extend(self.unknown_fields.iter().cloned());
        record("manifest_file", fields)
    }
}

fn take_manifest(shape: &Shape, input: &mut &[u8]) -> Result<ManifestFile> {
    let (mut manifest, mut unknown) = (ManifestFile::default(), Vec::new());
    for field in shape.fields(input)? {
        let shape = &field.shape;
        match field.id {
            500 => manifest.path = shape.text(input)?.unwrap_or_default(),
            501 => manifest.length = shape.long(input)?.unwrap_or(0),
            502 => manifest.spec_id = shape.long(input)?.map(|id| id as i32),
            503 => manifest.added_snapshot_id = shape.long(input)?,
            504 => manifest.files[1] = shape.long(input)?,
            505 => manifest.files[0] = shape.long(input)?,
            506 => manifest.files[2] = shape.long(input)?,
            512 => manifest.rows[1] = shape.long(input)?,
            513 => manifest.rows[0] = shape.long(input)?,
            514 => manifest.rows[2] = shape.long(input)?,
            515 => manifest.sequence = shape.long(input)?.unwrap_or(0),
            516 => manifest.min_sequence = shape.long(input)?.unwrap_or(0),
            517 => manifest.holds_deletes = shape.long(input)?.unwrap_or(0) != 0,
            507 => {
                let mut summaries = Vec::new();
                let present = shape.items(input, |item, input| {
                    take_summary(item, input).map(|summary| summaries.push(summary))
                })?;
                manifest.partitions = present.then_some(summaries);
            }
            519 => super::refuse_encryption(shape.bytes(input)?)?,
            520 => manifest.first_row_id = shape.long(input)?,
            id if KNOWN_IDS.contains(&id) => _ = shape.skip(input)?,
            _ => unknown.extend_from_slice(shape.skip(input)?),
        }
    }
    if manifest.path.is_empty() {
        return Err(Error::corrupt("it is not a manifest list"));
    }
    Ok(ManifestFile { unknown: Some(unknown), ..manifest })
}

fn take_summary(shape: &Shape, input: &mut &[u8]) -> Result<FieldSummary> {
    let (mut summary, before) = (FieldSummary::default(), input.len());
    for field in shape.fields(input)? {
        match field.id {
            509 => summary.contains_null = field.shape.bytes(input)? != Some(&[0]),
            518 => summary.contains_nan = field.shape.bytes(input)?.map(|flag| flag != [0]),
            510 => summary.lower = field.shape.bytes(input)?.map(<[u8]>::to_vec),
            511 => summary.upper = field.shape.bytes(input)?.map(<[u8]>::to_vec),
            _ => _ = field.shape.skip(input)?,
        }
    }
    // A few bytes could stand for any number of empty ones.
    if input.len() == before {
        return Err(Error::corrupt("a summary of partitions is empty"));
    }
    Ok(summary)
}

/// A list that was cut between two blocks still parses. Some writers' totals drift, so only a list
/// that has nothing at all, or has lost all of its deletes, is refused.
fn check_complete(list: ManifestList, summary: &Properties) -> Result<ManifestList> {
    let is_positive = |key: &str| {
        summary.get(key).and_then(|count| count.parse::<i64>().ok()).is_some_and(|count| count > 0)
    };
    let lacks =
        |deletes: bool| !list.manifests.iter().any(|manifest| manifest.holds_deletes == deletes);
    if (lacks(false) && is_positive("total-data-files"))
        || (lacks(true) && is_positive("total-delete-files") && is_positive("added-delete-files"))
    {
        return Err(Error::corrupt("it is cut short: it lacks files that its snapshot counts"));
    }
    Ok(list)
}
