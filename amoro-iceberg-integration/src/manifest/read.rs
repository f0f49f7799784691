use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use amoro_api::{Error, FileKind, Result};
use amoro_optimizer::{ColumnRange, Scalar};
use arrow_schema::DataType;
use bytes::Bytes;
use serde_json::Value;

use super::{ADDED, DELETED, ManifestFile};
use crate::avro::{Container, Field, Logical, Shape, take_long};
use crate::metadata::Metadata;
use crate::partition::Spec;
use crate::{lock, values};

/// The ids of status, snapshot id and the two sequence numbers, which a rewrite changes.
const STAMP_IDS: [i32; 4] = [0, 1, 3, 4];
const DATA_FILE_ID: i32 = 2;

/// What manifests from one writer and one schema have in common.
#[derive(Debug)]
pub(crate) struct Header {
    pub(super) properties: BTreeMap<String, Vec<u8>>,
    /// The Avro definitions of an entry's fields other than the stamp.
    pub(super) carried_fields: Vec<Value>,
    fields: Arc<[Field]>,
}

/// A live data or delete file.
#[derive(Debug)]
pub(crate) struct Entry {
    pub kind: FileKind,
    pub path: String,
    /// `None` for Parquet.
    pub other_format: Option<String>,
    pub spec_id: i32,
    pub partition: Vec<Scalar>,
    pub records: u64,
    pub bytes: u64,
    pub sequence: i64,
    pub file_sequence: Option<i64>,
    pub snapshot_id: Option<i64>,
    pub equality_ids: Vec<i32>,
    pub referenced_data_file: Option<String>,
    pub(super) header: Arc<Header>,
    /// The values of the header's carried fields, as they were encoded.
    pub(super) carried: Bytes,
}

#[derive(Debug)]
pub(crate) struct Manifest {
    /// Its row in the list, with what old writers left out filled in.
    pub described: ManifestFile,
    pub entries: Vec<Arc<Entry>>,
}

/// Manifests never change, so a plan, its commit and the reports around them read each once.
#[derive(Debug, Default)]
pub(crate) struct ManifestCache {
    manifests: Mutex<HashMap<String, Arc<Manifest>>>,
    headers: Mutex<HashMap<Vec<u8>, Arc<Header>>>,
}

impl ManifestCache {
    pub fn get(&self, path: &str) -> Option<Arc<Manifest>> {
        lock(&self.manifests).get(path).cloned()
    }

    /// Keeps these and forgets the rest.
    pub fn keep(&self, manifests: &[Arc<Manifest>]) {
        *lock(&self.manifests) = manifests
            .iter()
            .map(|manifest| (manifest.described.path.clone(), manifest.clone()))
            .collect();
        lock(&self.headers).retain(|_, header| Arc::strong_count(header) > 1);
    }

    pub fn parse(
        &self,
        file: &[u8],
        listed: &ManifestFile,
        metadata: &Metadata,
    ) -> Result<Arc<Manifest>> {
        let container = Container::open(file)?;
        let header = self.header(&container)?;
        let own_spec_id =
            || std::str::from_utf8(header.properties.get("partition-spec-id")?).ok()?.parse().ok();
        let spec = &metadata.spec(listed.spec_id.or_else(own_spec_id).unwrap_or(0))?.spec;
        let (mut entries, mut files, mut rows) = (Vec::new(), [0; 3], [0i64; 3]);
        container.records(|block, input| {
            let (status, entry) = take_entry(&header, block, input, listed, spec)?;
            files[status as usize] += 1;
            rows[status as usize] = rows[status as usize].saturating_add(entry.records as i64);
            entries.extend((status != DELETED).then(|| Arc::new(entry)));
            Ok(())
        })?;
        // A file that was cut between two blocks still parses.
        if let [Some(existing), Some(added), _] = listed.files
            && (entries.len() as i64) < existing.saturating_add(added)
        {
            return Err(Error::corrupt(format!(
                "it is cut short: it has {} of {} files",
                entries.len(),
                existing.saturating_add(added)
            )));
        }
        let described = ManifestFile {
            length: file.len() as i64,
            spec_id: Some(spec.spec_id),
            added_snapshot_id: listed
                .added_snapshot_id
                .or(entries.iter().find_map(|entry| entry.snapshot_id)),
            files: files.map(Some),
            rows: rows.map(Some),
            ..listed.clone()
        };
        Ok(Arc::new(Manifest { described, entries }))
    }

    fn header(&self, container: &Container<'_>) -> Result<Arc<Header>> {
        if let Some(header) = lock(&self.headers).get(container.raw_header) {
            return Ok(header.clone());
        }
        let schema = container.schema()?;
        let (Shape::Record(fields), Some(definitions)) =
            (Shape::parse(&schema)?, schema["fields"].as_array())
        else {
            return Err(Error::corrupt("it is not a manifest"));
        };
        let carried = definitions
            .iter()
            .zip(fields.iter())
            .filter(|(_, field)| !STAMP_IDS.contains(&field.id));
        let carried_fields = carried.map(|(definition, _)| definition.clone()).collect();
        let header =
            Arc::new(Header { properties: container.properties(), carried_fields, fields });
        Ok(lock(&self.headers).entry(container.raw_header.to_vec()).or_insert(header).clone())
    }
}

fn take_entry(
    header: &Arc<Header>,
    block: &Bytes,
    input: &mut &[u8],
    listed: &ManifestFile,
    spec: &Spec,
) -> Result<(i64, Entry)> {
    let mut entry = Entry {
        kind: FileKind::Data,
        path: String::new(),
        other_format: None,
        spec_id: spec.spec_id,
        partition: Vec::new(),
        records: 0,
        bytes: 0,
        sequence: 0,
        file_sequence: None,
        snapshot_id: None,
        equality_ids: Vec::new(),
        referenced_data_file: None,
        header: header.clone(),
        carried: Bytes::new(),
    };
    let (mut status, mut sequence) = (None, None);
    for field in header.fields.iter() {
        let start = *input;
        match field.id {
            0 => status = field.shape.long(input)?,
            1 => entry.snapshot_id = field.shape.long(input)?,
            3 => sequence = field.shape.long(input)?,
            4 => entry.file_sequence = field.shape.long(input)?,
            DATA_FILE_ID => take_data_file(&mut entry, &field.shape, input, spec)?,
            _ => _ = field.shape.skip(input)?,
        }
        if !STAMP_IDS.contains(&field.id) {
            let value = &start[..start.len() - input.len()];
            entry.carried = if entry.carried.is_empty() {
                block.slice_ref(value)
            } else {
                [&entry.carried, value].concat().into()
            };
        }
    }
    let status = status.filter(|status| (0..=DELETED).contains(status) && !entry.path.is_empty());
    let status = status.ok_or_else(|| Error::corrupt("it is not a manifest"))?;
    let inherited = (status == ADDED || listed.sequence == 0).then_some(listed.sequence);
    entry.snapshot_id = entry.snapshot_id.or(listed.added_snapshot_id);
    entry.file_sequence = entry.file_sequence.or(inherited);
    entry.sequence = match sequence.or(inherited) {
        Some(sequence) => sequence,
        None if status == DELETED => 0,
        None => {
            return Err(Error::corrupt(format!(
                "{} has no sequence number, so its deletes are unknown",
                entry.path
            )));
        }
    };
    Ok((status, entry))
}

fn take_data_file(entry: &mut Entry, shape: &Shape, input: &mut &[u8], spec: &Spec) -> Result<()> {
    let amount = |value: Option<i64>| {
        value.and_then(|value| u64::try_from(value).ok()).filter(|value| *value < 1 << 44)
    };
    let missing = |what| Error::corrupt(format!("a file's {what} is missing or absurd"));
    for field in shape.fields(input)? {
        let shape = &field.shape;
        match field.id {
            134 => {
                entry.kind = match shape.long(input)?.unwrap_or(0) {
                    0 => FileKind::Data,
                    1 => FileKind::PositionDeletes,
                    2 => FileKind::EqualityDeletes,
                    other => {
                        return Err(Error::unsupported(format!(
                            "files of content type {other} are not supported"
                        )));
                    }
                }
            }
            100 => entry.path = shape.text(input)?.unwrap_or_default(),
            101 => {
                entry.other_format =
                    shape.text(input)?.filter(|format| !format.eq_ignore_ascii_case("parquet"))
            }
            102 => entry.partition = take_partition(shape, input, spec)?,
            103 => {
                entry.records = amount(shape.long(input)?).ok_or_else(|| missing("record count"))?
            }
            104 => entry.bytes = amount(shape.long(input)?).ok_or_else(|| missing("size"))?,
            131 => super::refuse_encryption(shape.bytes(input)?)?,
            135 => {
                _ = shape.items(input, |id, input| {
                    id.long(input).map(|id| entry.equality_ids.extend(id.map(|id| id as i32)))
                })?
            }
            143 => entry.referenced_data_file = shape.text(input)?,
            _ => _ = shape.skip(input)?,
        }
    }
    entry.equality_ids.sort_unstable();
    entry.equality_ids.dedup();
    if entry.kind == FileKind::EqualityDeletes && entry.equality_ids.is_empty() {
        return Err(missing("list of equality columns"));
    }
    Ok(())
}

fn take_partition(shape: &Shape, input: &mut &[u8], spec: &Spec) -> Result<Vec<Scalar>> {
    let stored = shape.fields(input)?;
    let values =
        stored.iter().map(|field| take_scalar(&field.shape, input)).collect::<Result<Vec<_>>>()?;
    let by_id = spec.fields.iter().map(|field| {
        Some(values[stored.iter().position(|stored| stored.id == field.field_id)?].clone())
    });
    // Early writers numbered partition fields anew in each manifest.
    let partition = by_id
        .collect::<Option<Vec<_>>>()
        .or_else(|| (values.len() == spec.fields.len()).then(|| values.clone()));
    partition.ok_or_else(|| {
        Error::corrupt(format!("its partitions do not match partition spec {}", spec.spec_id))
    })
}

fn take_scalar(shape: &Shape, input: &mut &[u8]) -> Result<Scalar> {
    let shape = shape.resolve(input)?;
    if let Shape::Long = shape {
        return take_long(input).map(Scalar::Integer);
    }
    let Some(bytes) = shape.bytes(input)? else { return Ok(Scalar::Null) };
    let value = match shape {
        Shape::Boolean => values::from_bytes(bytes, &DataType::Boolean),
        Shape::Float | Shape::Double => values::from_bytes(bytes, &DataType::Float64),
        Shape::Text(Logical::Uuid) => {
            uuid::Uuid::try_parse_ascii(bytes).ok().map(|uuid| Scalar::Bytes(uuid.into()))
        }
        Shape::Text(_) => values::from_bytes(bytes, &DataType::Utf8),
        Shape::Bytes(Logical::Decimal) | Shape::Fixed(_, Logical::Decimal) => {
            Scalar::decimal_from_bytes(bytes)
        }
        _ => Some(Scalar::Bytes(bytes.into())),
    };
    value.ok_or_else(|| Error::corrupt("a partition value is malformed"))
}

/// An encoded value and its type.
type Encoded<'a> = Option<(&'a Shape, &'a [u8])>;

impl Entry {
    /// What the file's metrics say of one column. They are decoded only when asked for.
    pub fn range(&self, id: i32, data_type: &DataType) -> ColumnRange {
        let [values, nulls, nans, lower, upper] = self.metrics_of(id).unwrap_or_default();
        let count = |found: Encoded<'_>| {
            found.and_then(|(shape, mut bytes)| shape.long(&mut bytes).ok()?)
        };
        let bound = |found: Encoded<'_>| {
            let value = found.and_then(|(shape, mut bytes)| {
                values::from_bytes(shape.bytes(&mut bytes).ok()??, data_type)
            });
            value.filter(|value| *value != Scalar::float(f64::NAN))
        };
        ColumnRange {
            lower: bound(lower),
            upper: bound(upper),
            never_null: count(nulls) == Some(0),
            always_null: count(nulls).is_some_and(|nulls| nulls > 0)
                && count(nulls) == count(values),
            never_nan: count(nans) == Some(0),
        }
    }

    /// A column's value count, null count, NaN count, lower bound and upper bound.
    fn metrics_of(&self, id: i32) -> Result<[Encoded<'_>; 5]> {
        const MAP_IDS: [i32; 5] = [109, 110, 137, 125, 128];
        let (mut found, input) = ([None; 5], &mut &self.carried[..]);
        for field in self.header.fields.iter().filter(|field| !STAMP_IDS.contains(&field.id)) {
            if field.id != DATA_FILE_ID {
                field.shape.skip(input)?;
                continue;
            }
            for member in field.shape.fields(input)? {
                let Some(slot) = MAP_IDS.iter().position(|map| *map == member.id) else {
                    member.shape.skip(input)?;
                    continue;
                };
                member.shape.items(input, |pair, input| {
                    let [key, value] = pair.fields(input)? else {
                        return Err(Error::corrupt("metrics are malformed"));
                    };
                    let (key, encoded) = (key.shape.long(input)?, value.shape.skip(input)?);
                    if key == Some(id.into()) {
                        found[slot] = Some((&value.shape, encoded));
                    }
                    Ok(())
                })?;
            }
        }
        Ok(found)
    }
}
