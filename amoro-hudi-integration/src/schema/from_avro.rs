//! Avro's types as Arrow fields, with ids in the order in which they come.

use std::collections::HashMap;

use amoro_api::{Error, Result};
use amoro_optimizer::fields::{as_decimal_bytes, decimal_size, field_id, map_of, with_field_id};
use amoro_optimizer::{MappedName, Scalar};
use arrow_schema::{DataType, Field, Fields, TimeUnit};
use serde_json::{Value, json};

/// A named type can be used many times, and within itself, so a short schema can be a vast tree.
const MAX_DEPTH: usize = 64;
const MAX_FIELDS: i32 = 20_000;
/// Of a value of the type `fixed`.
const MAX_FIXED_BYTES: usize = (1 << 24) - 1;

#[derive(Default)]
pub(super) struct TypeReader {
    next_id: i32,
    depth: usize,
    named: HashMap<String, Value>,
    pub defaults: HashMap<i32, Scalar>,
}

impl TypeReader {
    pub fn members(&mut self, record: &Value) -> Result<(Fields, Vec<MappedName>)> {
        let mut fields = Vec::new();
        let mut names = Vec::new();
        for member in record["fields"].as_array().into_iter().flatten() {
            let name = member["name"].as_str().unwrap_or_default();
            let (field, mut mapped) = self
                .field(name, &member["type"])
                .map_err(|e| e.context(format!("column `{name}`")))?;
            let aliases = member["aliases"].as_array().into_iter().flatten();
            mapped.names.extend(aliases.filter_map(Value::as_str).map(String::from));
            let default = default_of(&member["default"], field.data_type());
            self.defaults.extend(field_id(&field).zip(default));
            fields.push(field);
            names.push(mapped);
        }
        Ok((fields.into(), names))
    }

    fn field(&mut self, name: &str, avro: &Value) -> Result<(Field, MappedName)> {
        let branches = avro.as_array().map_or(std::slice::from_ref(avro), Vec::as_slice);
        let [only] = &Vec::from_iter(branches.iter().filter(|branch| *branch != "null"))[..] else {
            return Err(Error::unsupported(
                "Avro unions of several types, or of none, are not supported",
            ));
        };
        let avro = &self.resolve(only);
        let id = self.next_id;
        let kind = avro.as_str().or(avro["type"].as_str()).unwrap_or_default();
        let mut parts = Vec::new();
        self.next_id += 1;
        self.depth += 1;
        if self.depth > MAX_DEPTH || id >= MAX_FIELDS {
            return Err(Error::unsupported(format!(
                "the schema is nested deeper than {MAX_DEPTH} levels, or has over {MAX_FIELDS} fields"
            )));
        }
        let mut part = |reader: &mut Self, name, avro: &Value| {
            reader.field(name, avro).map(|(field, mapped)| {
                parts.push(mapped);
                field
            })
        };
        let data_type = match kind {
            "record" => self.members(avro).map(|(members, names)| {
                parts = names;
                DataType::Struct(members)
            })?,
            "array" => DataType::List(part(self, "element", &avro["items"])?.into()),
            "map" => {
                map_of(part(self, "key", &json!("string"))?, part(self, "value", &avro["values"])?)
            }
            _ => leaf(kind, avro)?,
        };
        self.depth -= 1;
        let mut field = with_field_id(Field::new(name, data_type, branches.len() > 1), id);
        // Java's Avro reader takes no decimal that Parquet holds as an integer.
        if matches!(field.data_type(), DataType::Decimal128(..)) {
            field = as_decimal_bytes(field, fixed_size(avro));
        }
        let names = vec![name.into()];
        Ok((field, MappedName { field_id: Some(id), names, fields: parts, ignores_case: false }))
    }

    /// Follows a name to its type, or notes a type's name.
    fn resolve(&mut self, avro: &Value) -> Value {
        if let Some(name) = avro["name"].as_str() {
            let full = avro["namespace"].as_str().map(|space| format!("{space}.{name}"));
            self.named
                .extend(full.into_iter().chain([name.into()]).map(|name| (name, avro.clone())));
        }
        let named = avro
            .as_str()
            .and_then(|name| self.named.get(name).or(self.named.get(name.rsplit('.').next()?)));
        named
            .filter(|_| avro.as_str().is_some_and(|name| !is_primitive(name)))
            .unwrap_or(avro)
            .clone()
    }
}

fn fixed_size(avro: &Value) -> Option<usize> {
    avro["size"].as_u64().map(|size| size as usize)
}

fn leaf(kind: &str, avro: &Value) -> Result<DataType> {
    let utc = Some("UTC".into());
    let size = fixed_size(avro);
    Ok(match (kind, avro["logicalType"].as_str().unwrap_or_default()) {
        ("fixed" | "bytes", "decimal") => {
            match (avro["precision"].as_u64(), avro["scale"].as_u64().unwrap_or(0)) {
                (Some(digits @ 1..=38), scale)
                    if scale <= digits
                        && size.is_none_or(|size| {
                            (decimal_size(digits as u8)..=MAX_FIXED_BYTES).contains(&size)
                        }) =>
                {
                    DataType::Decimal128(digits as u8, scale as i8)
                }
                _ => {
                    return Err(Error::unsupported(
                        "decimals of more than 38 digits are not supported",
                    ));
                }
            }
        }
        ("int", "date") => DataType::Date32,
        ("int", "time-millis") => DataType::Time32(TimeUnit::Millisecond),
        ("long", "time-micros") => DataType::Time64(TimeUnit::Microsecond),
        ("long", "timestamp-millis") => DataType::Timestamp(TimeUnit::Millisecond, utc),
        ("long", "timestamp-micros") => DataType::Timestamp(TimeUnit::Microsecond, utc),
        ("long", "local-timestamp-millis") => DataType::Timestamp(TimeUnit::Millisecond, None),
        ("long", "local-timestamp-micros") => DataType::Timestamp(TimeUnit::Microsecond, None),
        ("string" | "enum", _) => DataType::Utf8,
        ("boolean", "") => DataType::Boolean,
        ("int", "") => DataType::Int32,
        ("long", "") => DataType::Int64,
        ("float", "") => DataType::Float32,
        ("double", "") => DataType::Float64,
        ("bytes", "") => DataType::Binary,
        ("fixed", "") if size.is_some_and(|size| (1..=MAX_FIXED_BYTES).contains(&size)) => {
            DataType::FixedSizeBinary(size.unwrap_or(1) as i32)
        }
        (kind, logical) => {
            return Err(Error::unsupported(format!(
                "the Avro type `{kind}` {logical} is not supported"
            )));
        }
    })
}

fn default_of(json: &Value, data_type: &DataType) -> Option<Scalar> {
    match (json, data_type) {
        (Value::Bool(value), DataType::Boolean) => Some(Scalar::Boolean(*value)),
        (Value::String(text), DataType::Utf8) => Some(Scalar::Text(text.clone())),
        (Value::Number(number), kind) if kind.is_floating() => number.as_f64().map(Scalar::float),
        (Value::Number(number), kind) if kind.is_integer() || kind.is_temporal() => {
            number.as_i64().map(Scalar::Integer)
        }
        _ => None,
    }
}

fn is_primitive(name: &str) -> bool {
    ["boolean", "int", "long", "float", "double", "bytes", "string"].contains(&name)
}
