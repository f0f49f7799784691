//! A file that we wrote, and its entry in a manifest.

use std::collections::BTreeMap;

use amoro_api::{Error, FileKind, Result};
use amoro_optimizer::fields::{field_id, is_uuid};
use amoro_optimizer::{Scalar, WrittenFile};
use arrow_schema::{DataType, Field, SchemaRef};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{list, optional, record, required};
use crate::avro::Encoder;
use crate::partition::{BoundSpec, SpecField};
use crate::schema::all_fields;
use crate::settings::MetricsMode;
use crate::values;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct NewFile {
    pub kind: FileKind,
    pub path: String,
    pub spec_id: i32,
    pub partition: Vec<Scalar>,
    pub records: u64,
    pub bytes: u64,
    pub equality_ids: Vec<i32>,
    pub referenced_data_file: Option<String>,
    split_offsets: Vec<u64>,
    columns: BTreeMap<i32, Metrics>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Metrics {
    bytes: Option<u64>,
    values: Option<u64>,
    nulls: Option<u64>,
    nans: Option<u64>,
    lower: Option<Vec<u8>>,
    upper: Option<Vec<u8>>,
}

impl NewFile {
    /// Keeps of the file's metrics what `modes` allow.
    pub fn new(
        kind: FileKind,
        path: String,
        spec_id: i32,
        file: WrittenFile,
        schema: &SchemaRef,
        modes: &BTreeMap<i32, MetricsMode>,
    ) -> Self {
        let mut columns = BTreeMap::new();
        for (_, field) in all_fields(schema.fields()) {
            let Some((id, found)) =
                field_id(&field).and_then(|id| Some((id, file.columns.get(&id)?)))
            else {
                continue;
            };
            let mode = modes.get(&id).copied().unwrap_or(MetricsMode::Full);
            let mut metrics = Metrics {
                bytes: Some(found.bytes).filter(|_| mode != MetricsMode::None),
                ..Metrics::default()
            };
            // Counts inside a list or a map say nothing about rows, and mislead readers that prune.
            if mode != MetricsMode::None && !found.repeated {
                (metrics.values, metrics.nulls, metrics.nans) =
                    (Some(found.values), Some(found.nulls), found.nans);
                let (lower, upper) = match (found.bounds.clone(), mode, field.data_type()) {
                    (None, ..) | (_, MetricsMode::Counts, _) => (None, None),
                    (
                        Some((lower, upper)),
                        MetricsMode::Truncate(length),
                        DataType::Utf8 | DataType::Binary,
                    ) => (
                        Some(lower.shortened_down(length as usize)),
                        upper.shortened_up(length as usize),
                    ),
                    (Some((lower, upper)), ..) => (Some(lower), Some(upper)),
                };
                [metrics.lower, metrics.upper] =
                    [lower, upper].map(|bound| Some(values::to_bytes(&bound?, field.data_type())));
            }
            columns.insert(id, metrics);
        }
        Self {
            kind,
            path,
            spec_id,
            partition: file.partition,
            records: file.records,
            bytes: file.bytes,
            equality_ids: Vec::new(),
            referenced_data_file: None,
            split_offsets: file.row_group_offsets,
            columns,
        }
    }

    /// The Avro definition of the field that [`encode`](Self::encode) writes.
    pub(super) fn definition(spec: &BoundSpec, v2: bool) -> Result<Value> {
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
        let partition = spec
            .result_fields()
            .zip(&spec.spec.fields)
            .map(partition_field)
            .collect::<Result<_>>()?;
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
        fields.extend(v2.then(|| optional("referenced_data_file", 143, "string")));
        Ok(required("data_file", 2, record("r2", fields)))
    }

    pub(super) fn encode(&self, spec: &BoundSpec, v2: bool) -> Vec<u8> {
        let mut out = Encoder::default();
        if v2 {
            out.long(match self.kind {
                FileKind::Data => 0,
                FileKind::PositionDeletes => 1,
                _ => 2,
            });
        }
        out.bytes(&self.path);
        out.bytes("PARQUET");
        for (value, field) in self.partition.iter().zip(spec.result_fields()) {
            out.optional(Some(value).filter(|value| **value != Scalar::Null), |out, value| {
                put_partition_value(out, value, field.data_type())
            });
        }
        out.long(self.records as i64);
        out.long(self.bytes as i64);
        if !v2 {
            out.long(64 << 20);
        }
        let counts: [fn(&Metrics) -> Option<u64>; 4] =
            [|m| m.bytes, |m| m.values, |m| m.nulls, |m| m.nans];
        for count in counts {
            self.put_map(&mut out, count, |out, value| out.long(value as i64));
        }
        self.put_map(&mut out, |metrics| metrics.lower.clone(), Encoder::bytes);
        self.put_map(&mut out, |metrics| metrics.upper.clone(), Encoder::bytes);
        out.optional(None::<&[u8]>, Encoder::bytes);
        out.optional(Some(&self.split_offsets), |out, offsets| {
            out.array(offsets, |out, offset| out.long(*offset as i64))
        });
        if v2 {
            out.optional(Some(&self.equality_ids).filter(|ids| !ids.is_empty()), |out, ids| {
                out.array(ids, |out, id| out.long(*id))
            });
        }
        // Order 0 is "unsorted"; position deletes have an order of their own and record none.
        out.optional((self.kind != FileKind::PositionDeletes).then_some(0), Encoder::long);
        if v2 {
            out.optional(self.referenced_data_file.as_ref(), Encoder::bytes);
        }
        out.0
    }

    fn put_map<T>(
        &self,
        out: &mut Encoder,
        get: impl Fn(&Metrics) -> Option<T>,
        put: impl Fn(&mut Encoder, T),
    ) {
        let pairs = self.columns.iter().filter_map(|(id, metrics)| Some((*id, get(metrics)?)));
        out.optional(Some(pairs), |out, pairs| {
            out.array(pairs, |out, (id, value)| {
                out.long(id);
                put(out, value);
            });
        });
    }
}

/// The fewest bytes that hold a decimal of this precision.
fn decimal_bytes(precision: u8) -> usize {
    (1..16).find(|bytes| 10i128.pow(precision.into()) <= 1 << (8 * bytes - 1)).unwrap_or(16)
}

fn put_partition_value(out: &mut Encoder, value: &Scalar, data_type: &DataType) {
    match (value, data_type) {
        (Scalar::Integer(value), _) => out.long(*value),
        (Scalar::Decimal(value), DataType::Decimal128(precision, _)) => {
            out.raw(&value.to_be_bytes()[16 - decimal_bytes(*precision)..])
        }
        (_, DataType::Utf8 | DataType::Binary) => out.bytes(values::to_bytes(value, data_type)),
        _ => out.raw(values::to_bytes(value, data_type)),
    }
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
        DataType::Timestamp(_, zone) => {
            json!({"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": zone.is_some()})
        }
        DataType::FixedSizeBinary(16) if is_uuid(field) => {
            json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"})
        }
        DataType::FixedSizeBinary(size) => json!({"type": "fixed", "name": name, "size": size}),
        DataType::Decimal128(precision, scale) => {
            json!({"type": "fixed", "name": name, "size": decimal_bytes(*precision), "logicalType": "decimal", "precision": precision, "scale": scale})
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
