//! A manifest's entry for one file.

use std::ops::Range;
use std::sync::Arc;

use amoro_api::{Error, FileKind, Result};
use amoro_optimizer::avro::Shape;
use amoro_optimizer::{Block, ColumnRange, FileFormat, Scalar};
use arrow_schema::DataType;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::layout::{DATA_FILE_ID, Header, STAMP_IDS};
use crate::values;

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
    pub vector: Option<Box<Vector>>,
    pub sort_order_id: Option<i32>,
    /// Inherited, if the entry has none of its own.
    pub first_row_id: Option<i64>,
    pub(super) header: Arc<Header>,
    pub(super) carried: Carried,
}

/// The values of an entry's fields other than the stamp, as they were encoded. Metrics make them
/// large, so they may be on disk.
pub(super) struct Carried(pub Arc<Block>, pub Range<u32>);

impl Carried {
    pub fn read(&self) -> Result<Bytes> {
        self.0.read_part(self.1.start as usize..self.1.end as usize)
    }
}

impl std::fmt::Debug for Carried {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} bytes", self.1.len())
    }
}

/// A deletion vector within a Puffin file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Vector {
    /// Tells it from the other vectors in its file.
    pub id: String,
    pub data_file: String,
    pub range: Range<u64>,
}

impl Vector {
    pub fn new(path: &str, data_file: String, range: Range<u64>) -> Box<Self> {
        Box::new(Self { id: format!("{path}#{}", range.start), data_file, range })
    }
}

/// An encoded value and its type.
type Encoded<'a> = Option<(&'a Shape, &'a [u8])>;

impl Entry {
    /// Unique within a snapshot, which the path of a deletion vector is not.
    pub fn id(&self) -> &str {
        self.vector.as_ref().map_or(&self.path, |vector| &vector.id)
    }

    pub fn format(&self) -> Result<FileFormat> {
        match self.other_format.as_deref() {
            None => Ok(FileFormat::Parquet),
            Some("ORC") => Ok(FileFormat::Orc),
            Some("AVRO") => Ok(FileFormat::Avro),
            Some("PUFFIN") if self.vector.is_some() => Ok(FileFormat::default()),
            Some(other) => Err(Error::unsupported(format!(
                "{other} files are not supported; the table holds {}",
                self.path
            ))),
        }
    }

    /// Entries that differ in this cannot share a manifest.
    pub fn unknown_fields(&self) -> &Arc<str> {
        &self.header.unknown_key
    }

    /// What the file's metrics say of one column. They are decoded only when asked for, and if
    /// they cannot be, they rule nothing out.
    pub fn range(&self, id: i32, data_type: &DataType) -> ColumnRange {
        let carried = self.carried.read().unwrap_or_default();
        let [values, nulls, nans, lower, upper] = self.metrics_of(id, &carried).unwrap_or_default();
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
    fn metrics_of<'a>(&'a self, id: i32, mut carried: &'a [u8]) -> Result<[Encoded<'a>; 5]> {
        const MAP_IDS: [i32; 5] = [109, 110, 137, 125, 128];
        let (mut found, input) = ([None; 5], &mut carried);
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
                    let key = key.shape.long(input)?;
                    let encoded = value.shape.skip(input)?;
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
