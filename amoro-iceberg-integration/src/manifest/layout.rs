//! The Avro schema of the manifests that we write, and how other writers' entries are put into it.

use std::collections::BTreeMap;
use std::sync::Arc;

use amoro_api::{Error, Result};
use amoro_optimizer::Scalar;
use amoro_optimizer::avro::{self, Container, Encoder, Shape};
use amoro_optimizer::fields::{decimal_size, is_uuid};
use arrow_schema::{DataType, Field, TimeUnit};
use serde_json::{Value, json};

use super::{Entry, cannot_carry, list, optional, record, required};
use crate::partition::{BoundSpec, SpecField};
use crate::values;

/// The ids of status, snapshot id and the two sequence numbers, which a rewrite changes.
pub(super) const STAMP_IDS: [i32; 4] = [0, 1, 3, 4];
pub(super) const DATA_FILE_ID: i32 = 2;

/// The fields of a data file that the specification has or had, but for distinct counts.
fn is_known(id: i32) -> bool {
    matches!(id, 100..=110 | 125 | 128 | 131 | 132 | 134 | 135 | 137 | 140 | 142..=145)
}

/// What manifests from one writer and one schema have in common.
#[derive(Debug)]
pub(super) struct Header {
    pub properties: BTreeMap<String, Vec<u8>>,
    pub fields: Arc<[avro::Field]>,
    /// The definitions of the fields that we do not know: the data file's, and the entry's.
    pub unknown: [Vec<Value>; 2],
    pub unknown_key: Arc<str>,
}

impl Header {
    pub fn new(container: &Container<'_>) -> Result<Self> {
        let schema = container.schema()?;
        let Shape::Record(fields) = Shape::parse(&schema)? else {
            return Err(Error::corrupt("it is not a manifest"));
        };
        let id = |field: &Value| {
            field["field-id"].as_i64().and_then(|id| id.try_into().ok()).unwrap_or(-1)
        };
        let members = |record: &Value| record["fields"].as_array().cloned().unwrap_or_default();
        let mut of_entry = members(&schema);
        let data_file =
            of_entry.iter().find(|field| id(field) == DATA_FILE_ID).map(|field| &field["type"]);
        let mut of_file = data_file.map(members).unwrap_or_default();
        of_file.retain(|field| !is_known(id(field)));
        of_entry.retain(|field| id(field) != DATA_FILE_ID && !STAMP_IDS.contains(&id(field)));
        let unknown = [of_file, of_entry];
        let unknown_key = if unknown.iter().all(Vec::is_empty) {
            String::new()
        } else {
            json!(unknown).to_string()
        };
        Ok(Self {
            properties: container.properties(),
            fields,
            unknown,
            unknown_key: unknown_key.into(),
        })
    }
}

pub(super) struct EntryLayout {
    pub schema: Value,
    pub spec: Arc<BoundSpec>,
    /// The data file's known fields.
    pub fields: Arc<[avro::Field]>,
}

impl EntryLayout {
    pub fn new(spec: &Arc<BoundSpec>, format_version: u8, origin: Option<&Header>) -> Result<Self> {
        spec.check_writable()?;
        let [unknown_of_file, unknown_of_entry] =
            origin.map(|header| header.unknown.clone()).unwrap_or_default();
        let of_file = data_file_fields(spec, format_version)?;
        let fields = Shape::parse(&record("r2", of_file.clone()))?.fields(&mut &[][..])?.into();
        let mut of_entry = vec![required("status", 0, "int")];
        if format_version > 1 {
            of_entry.extend([
                optional("snapshot_id", 1, "long"),
                optional("sequence_number", 3, "long"),
                optional("file_sequence_number", 4, "long"),
            ]);
        } else {
            of_entry.push(required("snapshot_id", 1, "long"));
        }
        of_entry.push(required(
            "data_file",
            DATA_FILE_ID,
            record("r2", [of_file, unknown_of_file].concat()),
        ));
        let schema = record("manifest_entry", [of_entry, unknown_of_entry].concat());
        // An unknown field can use a type that a known one defined under another name.
        Shape::parse(&schema).map_err(|_| cannot_carry())?;
        Ok(Self { schema, spec: spec.clone(), fields })
    }

    pub fn put_partition(&self, out: &mut Encoder, partition: &[Scalar]) -> Result<()> {
        use DataType::*;
        if partition.len() < self.spec.spec.fields.len() {
            return Err(Error::corrupt(
                "a file has no partition, though its partition spec has fields",
            ));
        }
        for (value, field) in partition.iter().zip(self.spec.result_fields()) {
            out.long(*value != Scalar::Null);
            match (value, field.data_type()) {
                (Scalar::Null, _) => {}
                (Scalar::Integer(value), Int32 | Int64 | Date32 | Time64(_) | Timestamp(..)) => {
                    out.long(*value)
                }
                (Scalar::Decimal(value), Decimal128(precision, _)) => {
                    out.raw(&value.to_be_bytes()[16 - decimal_size(*precision)..])
                }
                (Scalar::Text(_) | Scalar::Bytes(_), Utf8 | Binary) => {
                    out.bytes(values::to_bytes(value, &Binary))
                }
                (Scalar::Bytes(bytes), FixedSizeBinary(size)) if bytes.len() == *size as usize => {
                    out.raw(bytes)
                }
                (Scalar::Boolean(_), kind @ Boolean)
                | (Scalar::Float(_), kind @ (Float32 | Float64)) => {
                    out.raw(values::to_bytes(value, kind))
                }
                (_, kind) => {
                    return Err(Error::corrupt(format!(
                        "the partition value {value:?} is not of type {kind}"
                    )));
                }
            }
        }
        Ok(())
    }

    /// Writes all of an entry but its stamp.
    pub fn put_entry(&self, out: &mut Encoder, entry: &Entry) -> Result<()> {
        let carried = entry.carried.read()?;
        let (input, mut members, mut others) = (&mut &carried[..], Vec::new(), Vec::new());
        for field in entry.header.fields.iter().filter(|field| !STAMP_IDS.contains(&field.id)) {
            if field.id != DATA_FILE_ID {
                others.push(field.shape.skip(input)?);
                continue;
            }
            for member in field.shape.fields(input)? {
                members.push((member, member.shape.skip(input)?));
            }
        }
        for field in self.fields.iter() {
            match (field.id, members.iter().find(|(member, _)| member.id == field.id)) {
                (102, _) => self.put_partition(out, &entry.partition)?,
                (142, _) => out.optional(entry.first_row_id, Encoder::long),
                (_, Some((member, bytes))) => {
                    member.shape.convert(&mut &bytes[..], &field.shape, out)?
                }
                // Null, or else the content of a v1 entry or a block size that nothing reads.
                (_, None) => out.long(0),
            }
        }
        let unknown =
            members.iter().filter(|(member, _)| !is_known(member.id)).map(|(_, bytes)| *bytes);
        // Values whose definitions were not found would shift all that follows them.
        if [unknown.clone().count(), others.len()] != entry.header.unknown.each_ref().map(Vec::len)
        {
            return Err(cannot_carry());
        }
        unknown.chain(others).for_each(|bytes| out.raw(bytes));
        Ok(())
    }
}

fn data_file_fields(spec: &BoundSpec, format_version: u8) -> Result<Vec<Value>> {
    let (v2, v3) = (format_version > 1, format_version > 2);
    let map = |name, id, key_id: i32, value_type: &str| {
        let pair = record(
            &format!("k{key_id}_v{}", key_id + 1),
            vec![required("key", key_id, "int"), required("value", key_id + 1, value_type)],
        );
        optional(name, id, json!({"type": "array", "logicalType": "map", "items": pair}))
    };
    let partition_field = |(field, own): (&Field, &SpecField)| {
        let mut definition =
            optional(&avro_name(&own.name), own.field_id, avro_type(field, own.field_id)?);
        if definition["name"] != own.name {
            definition["iceberg-field-name"] = own.name.clone().into();
        }
        Ok(definition)
    };
    let partition =
        spec.result_fields().zip(&spec.spec.fields).map(partition_field).collect::<Result<_>>()?;
    let mut fields = Vec::from_iter(v2.then(|| required("content", 134, "int")));
    fields.extend([
        required("file_path", 100, "string"),
        required("file_format", 101, "string"),
        required("partition", 102, record("r102", partition)),
        required("record_count", 103, "long"),
        required("file_size_in_bytes", 104, "long"),
    ]);
    fields.extend((!v2).then(|| required("block_size_in_bytes", 105, "long")));
    fields.extend([
        map("column_sizes", 108, 117, "long"),
        map("value_counts", 109, 119, "long"),
        map("null_value_counts", 110, 121, "long"),
        map("nan_value_counts", 137, 138, "long"),
        map("lower_bounds", 125, 126, "bytes"),
        map("upper_bounds", 128, 129, "bytes"),
        optional("key_metadata", 131, "bytes"),
        optional("split_offsets", 132, list(133, "long")),
    ]);
    fields.extend(v2.then(|| optional("equality_ids", 135, list(136, "int"))));
    fields.push(optional("sort_order_id", 140, "int"));
    fields.extend(v3.then(|| optional("first_row_id", 142, "long")));
    fields.extend(v2.then(|| optional("referenced_data_file", 143, "string")));
    fields.extend(v3.then(|| optional("content_offset", 144, "long")));
    fields.extend(v3.then(|| optional("content_size_in_bytes", 145, "long")));
    Ok(fields)
}

fn avro_type(field: &Field, id: i32) -> Result<Value> {
    let name = format!("fixed_{id}");
    Ok(match field.data_type() {
        DataType::Boolean => "boolean".into(),
        DataType::Int32 => "int".into(),
        DataType::Int64 => "long".into(),
        DataType::Float32 => "float".into(),
        DataType::Float64 => "double".into(),
        DataType::Utf8 => "string".into(),
        DataType::Binary => "bytes".into(),
        DataType::Date32 => json!({"type": "int", "logicalType": "date"}),
        DataType::Time64(_) => json!({"type": "long", "logicalType": "time-micros"}),
        DataType::Timestamp(unit, zone) => {
            let logical =
                if *unit == TimeUnit::Nanosecond { "timestamp-nanos" } else { "timestamp-micros" };
            json!({"type": "long", "logicalType": logical, "adjust-to-utc": zone.is_some()})
        }
        DataType::FixedSizeBinary(16) if is_uuid(field) => {
            json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"})
        }
        DataType::FixedSizeBinary(size) => json!({"type": "fixed", "name": name, "size": size}),
        DataType::Decimal128(precision, scale) => {
            json!({"type": "fixed", "name": name, "size": decimal_size(*precision), "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        other => {
            return Err(Error::unsupported(format!(
                "partitions of type {other} are not supported"
            )));
        }
    })
}

/// Escaped as Java does it, since Avro names hold only letters, digits and underscores.
fn avro_name(name: &str) -> String {
    let escape = |(position, character): (usize, char)| match character {
        '0'..='9' if position == 0 => format!("_{character}"),
        _ if character.is_ascii_alphanumeric() || character == '_' => character.to_string(),
        _ => format!("_x{:X}", character as u32),
    };
    name.chars().enumerate().map(escape).collect()
}
