//! Reads manifests, whoever wrote them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use amoro_api::{Error, FileKind, Result};
use amoro_optimizer::avro::{Container, Logical, Shape, take_long};
use amoro_optimizer::{Block, Scalar, Spill};
use arrow_schema::DataType;
use bytes::Bytes;
use parking_lot::Mutex;

use super::entry::Carried;
use super::layout::{DATA_FILE_ID, Header, STAMP_IDS};
use super::{ADDED, DELETED, EXISTING, Entry, ManifestFile, Vector};
use crate::metadata::Metadata;
use crate::partition::Spec;
use crate::values;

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
    pub fn get(&self, listed: &ManifestFile) -> Option<Arc<Manifest>> {
        // A manifest from before v3 has other row ids in each branch, and none in older snapshots.
        let manifest = self.manifests.lock().get(&listed.path).cloned();
        manifest.filter(|manifest| manifest.described.first_row_id == listed.first_row_id)
    }

    pub fn clear(&self) {
        *self.manifests.lock() = HashMap::new();
        *self.headers.lock() = HashMap::new();
    }

    /// Keeps these and forgets the rest.
    pub fn keep(&self, manifests: &[Arc<Manifest>]) {
        *self.manifests.lock() = manifests
            .iter()
            .map(|manifest| (manifest.described.path.clone(), manifest.clone()))
            .collect();
        self.headers.lock().retain(|_, header| Arc::strong_count(header) > 1);
    }

    pub fn parse(
        &self,
        file: &[u8],
        listed: &ManifestFile,
        metadata: &Metadata,
        spill: &Arc<Spill>,
    ) -> Result<Arc<Manifest>> {
        let container = Container::open(file)?;
        let header = self.header(&container)?;
        let own_spec_id =
            || std::str::from_utf8(header.properties.get("partition-spec-id")?).ok()?.parse().ok();
        let spec = &metadata.spec(listed.spec_id.or_else(own_spec_id).unwrap_or(0))?.spec;
        let (mut entries, mut files, mut rows) = (Vec::new(), [0; 3], [0i64; 3]);
        let mut next_row_id = listed.first_row_id;
        let mut open = None::<OpenBlock>;
        container.records(|bytes, input| {
            let block = match &mut open {
                Some(block) if block.bytes.as_ptr() == bytes.as_ptr() => block,
                other => other.insert(OpenBlock::new(bytes, spill)?),
            };
            let (status, mut entry) = take_entry(&header, block, input, listed, spec)?;
            if status != DELETED && entry.kind == FileKind::Data && entry.first_row_id.is_none() {
                entry.first_row_id = next_row_id;
                next_row_id = next_row_id.map(|id| id.saturating_add(entry.records as i64));
            }
            files[status as usize] += 1;
            rows[status as usize] = rows[status as usize].saturating_add(entry.records as i64);
            entries.extend((status != DELETED).then(|| Arc::new(entry)));
            Ok(())
        })?;
        check_count(listed, entries.len())?;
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

    /// Gives `visit` the path and the size of each live file, and reads nothing else of it.
    pub fn live_files(
        &self,
        file: &[u8],
        listed: &ManifestFile,
        mut visit: impl FnMut(&str, Option<u64>) -> Result<()>,
    ) -> Result<()> {
        let container = Container::open(file)?;
        let (header, mut live) = (self.header(&container)?, 0);
        container.records(|_, input| {
            let (mut status, mut path, mut bytes) = (None, None, None);
            for field in header.fields.iter() {
                match field.id {
                    0 => status = field.shape.long(input)?,
                    DATA_FILE_ID => {
                        for member in field.shape.fields(input)? {
                            match member.id {
                                100 => path = member.shape.bytes(input)?,
                                104 => bytes = member.shape.long(input)?,
                                _ => _ = member.shape.skip(input)?,
                            }
                        }
                    }
                    _ => _ = field.shape.skip(input)?,
                }
            }
            let path = path.and_then(|path| std::str::from_utf8(path).ok());
            match (status, path) {
                (Some(DELETED), _) => Ok(()),
                (Some(EXISTING | ADDED), Some(path)) if !path.is_empty() => {
                    live += 1;
                    visit(path, amount(bytes))
                }
                _ => Err(Error::corrupt("it is not a manifest")),
            }
        })?;
        check_count(listed, live)
    }

    fn header(&self, container: &Container<'_>) -> Result<Arc<Header>> {
        if let Some(header) = self.headers.lock().get(container.raw_header) {
            return Ok(header.clone());
        }
        let header = Arc::new(Header::new(container)?);
        Ok(self.headers.lock().entry(container.raw_header.to_vec()).or_insert(header).clone())
    }
}

/// A size or a count, if it is one that a file can have. Sums of such do not overflow.
fn amount(value: Option<i64>) -> Option<u64> {
    u64::try_from(value?).ok().filter(|value| *value < 1 << 44)
}

/// A file that was cut between two blocks still parses.
fn check_count(listed: &ManifestFile, live: usize) -> Result<()> {
    match listed.files[0]
        .zip(listed.files[1])
        .map(|(existing, added)| existing.saturating_add(added))
    {
        Some(count) if (live as i64) < count => {
            Err(Error::corrupt(format!("it is cut short: it has {live} of {count} files")))
        }
        _ => Ok(()),
    }
}

/// The Avro block that entries are being taken from.
struct OpenBlock {
    bytes: Bytes,
    kept: Arc<Block>,
    spill: Arc<Spill>,
}

impl OpenBlock {
    fn new(bytes: &Bytes, spill: &Arc<Spill>) -> Result<Self> {
        let kept = Arc::new(spill.keep(bytes.clone())?);
        Ok(Self { bytes: bytes.clone(), kept, spill: spill.clone() })
    }

    /// Where `rest`, which is an end of the block, starts. Blocks are smaller than 4 GiB.
    fn offset(&self, rest: &[u8]) -> u32 {
        (self.bytes.len() - rest.len()) as u32
    }

    /// Adds a field's value to the earlier ones.
    fn carry(&self, carried: &mut Carried, value: Range<u32>) -> Result<()> {
        if carried.1.is_empty() {
            carried.1 = value;
            return Ok(());
        }
        let value = &self.bytes[value.start as usize..value.end as usize];
        let both = [&carried.read()?, value].concat();
        let whole = 0..both.len() as u32;
        *carried = Carried(Arc::new(self.spill.keep(both.into())?), whole);
        Ok(())
    }
}

fn take_entry(
    header: &Arc<Header>,
    block: &OpenBlock,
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
        vector: None,
        sort_order_id: None,
        first_row_id: None,
        header: header.clone(),
        carried: Carried(block.kept.clone(), 0..0),
    };
    let (mut status, mut sequence) = (None, None);
    for field in header.fields.iter() {
        let start = block.offset(input);
        match field.id {
            0 => status = field.shape.long(input)?,
            1 => entry.snapshot_id = field.shape.long(input)?,
            3 => sequence = field.shape.long(input)?,
            4 => entry.file_sequence = field.shape.long(input)?,
            DATA_FILE_ID => take_data_file(&mut entry, &field.shape, input, spec)?,
            _ => _ = field.shape.skip(input)?,
        }
        if !STAMP_IDS.contains(&field.id) {
            block.carry(&mut entry.carried, start..block.offset(input))?;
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
    let missing = |what| Error::corrupt(format!("a file's {what} is missing or absurd"));
    let (mut offset, mut length) = (None, None);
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
                entry.other_format = shape
                    .bytes(input)?
                    .filter(|format| !format.eq_ignore_ascii_case(b"parquet"))
                    .map(|format| String::from_utf8_lossy(format).to_uppercase())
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
            140 => entry.sort_order_id = shape.long(input)?.map(|id| id as i32),
            142 => entry.first_row_id = shape.long(input)?,
            143 => entry.referenced_data_file = shape.text(input)?,
            144 => offset = amount(shape.long(input)?),
            145 => length = amount(shape.long(input)?),
            _ => _ = shape.skip(input)?,
        }
    }
    if entry.kind == FileKind::PositionDeletes && entry.other_format.as_deref() == Some("PUFFIN") {
        let (Some(data_file), Some(offset), Some(length)) =
            (&entry.referenced_data_file, offset, length)
        else {
            return Err(missing("deletion vector"));
        };
        entry.vector = Some(Vector::new(&entry.path, data_file.clone(), offset..offset + length));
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
    // Each file keeps this, so it has no spare room.
    partition.map(|values| values.into_boxed_slice().into()).ok_or_else(|| {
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
