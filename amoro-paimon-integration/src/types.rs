//! Paimon's types, from and to Arrow's.

use std::collections::{HashMap, HashSet};

use amoro_api::{Error, Result};
use amoro_optimizer::fields::{as_int96, children, map_of, with_field_id};
use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use serde_json::{Value, json};

const MAX_DEPTH: i32 = 32;
/// The parts of lists and maps have ids that Java derives from this.
const PART_IDS: i32 = i32::MAX / 4;

#[derive(Default)]
pub(crate) struct TypeReader {
    /// Marks nanosecond timestamps as Java stores them.
    pub for_storage: bool,
    /// Each leaf's type as Paimon spells it, by id.
    pub spelled: HashMap<i32, String>,
    /// Each as `column (TYPE)`.
    pub unknown: Vec<String>,
}

/// The numbers in the brackets of a type.
pub(crate) fn arguments(spelled: &str) -> Vec<i64> {
    let inner = spelled.split_once('(').and_then(|(_, rest)| rest.split_once(')'));
    inner
        .into_iter()
        .flat_map(|(inner, _)| inner.split(','))
        .filter_map(|number| number.trim().parse().ok())
        .collect()
}

impl TypeReader {
    pub fn fields(&mut self, fields: &Value, level: i32) -> Result<Vec<Field>> {
        let malformed = || Error::corrupt("a field lacks its id, its name or its type");
        let field = |field: &Value| {
            let id =
                field["id"].as_i64().and_then(|id| i32::try_from(id).ok()).ok_or_else(malformed)?;
            self.field(
                field["name"].as_str().ok_or_else(malformed)?,
                &field["type"],
                (id, id, 0),
                level,
            )
        };
        fields.as_array().ok_or_else(malformed)?.iter().map(field).collect()
    }

    /// `owner` is the nearest field with an id of its own, and `depth` the steps down from it.
    fn field(
        &mut self,
        name: &str,
        json: &Value,
        (id, owner, depth): (i32, i32, i32),
        level: i32,
    ) -> Result<Field> {
        if level > MAX_DEPTH {
            return Err(Error::unsupported(format!(
                "a column is nested deeper than {MAX_DEPTH} levels"
            )));
        }
        let text =
            json.as_str().or(json["type"].as_str()).unwrap_or_default().trim().to_uppercase();
        let (spelled, is_nullable) = match text.strip_suffix("NOT NULL") {
            Some(rest) => (rest.trim(), false),
            None => (text.as_str(), json["nullable"] != false),
        };
        let mut part = |name, json: &Value, sign: i32| {
            let offset = owner.wrapping_mul(1 << 10).wrapping_add(depth + 1);
            self.field(
                name,
                json,
                (PART_IDS.wrapping_add(offset.wrapping_mul(sign)), owner, depth + 1),
                level + 1,
            )
        };
        let data_type = match spelled {
            "ARRAY" => DataType::List(part("element", &json["element"], 1)?.into()),
            "MAP" => map_of(part("key", &json["key"], -1)?, part("value", &json["value"], 1)?),
            "MULTISET" => map_of(
                part("key", &json["element"], -1)?,
                part("value", &"INT NOT NULL".into(), 1)?,
            ),
            "ROW" => DataType::Struct(self.fields(&json["fields"], level + 1)?.into()),
            _ => {
                self.spelled.insert(id, spelled.into());
                leaf(spelled).unwrap_or_else(|| {
                    self.unknown.push(format!("{name} ({spelled})"));
                    DataType::Null
                })
            }
        };
        let is_int96 =
            self.for_storage && matches!(data_type, DataType::Timestamp(TimeUnit::Nanosecond, _));
        let field = with_field_id(Field::new(name, data_type, is_nullable), id);
        Ok(if is_int96 { as_int96(field) } else { field })
    }
}

fn leaf(spelled: &str) -> Option<DataType> {
    let name = spelled.split(['(', ' ']).next()?;
    let numbers = arguments(spelled);
    Some(match name {
        "BOOLEAN" => DataType::Boolean,
        "TINYINT" => DataType::Int8,
        "SMALLINT" => DataType::Int16,
        "INT" | "INTEGER" => DataType::Int32,
        "BIGINT" => DataType::Int64,
        "FLOAT" => DataType::Float32,
        "DOUBLE" => DataType::Float64,
        "DECIMAL" | "DEC" | "NUMERIC" => {
            let digits = *numbers.first().unwrap_or(&10);
            let scale = *numbers.get(1).unwrap_or(&0);
            ((1..=38).contains(&digits) && (0..=digits).contains(&scale))
                .then_some(DataType::Decimal128(digits as u8, scale as i8))?
        }
        "CHAR" | "VARCHAR" | "STRING" => DataType::Utf8,
        "BINARY" | "VARBINARY" | "BYTES" => DataType::Binary,
        "DATE" => DataType::Date32,
        "TIME" => DataType::Time32(TimeUnit::Millisecond),
        "TIMESTAMP" | "TIMESTAMP_LTZ" => {
            let unit = match numbers.first().unwrap_or(&6) {
                ..=3 => TimeUnit::Millisecond,
                4..=6 => TimeUnit::Microsecond,
                _ => TimeUnit::Nanosecond,
            };
            DataType::Timestamp(
                unit,
                (spelled.contains("LOCAL") || name.ends_with("LTZ")).then(|| "UTC".into()),
            )
        }
        _ => return None,
    })
}

/// Gives any Arrow type the nearest of Paimon's, and each field the next id.
#[derive(Default)]
pub(crate) struct TypeWriter {
    pub next_id: i32,
}

impl TypeWriter {
    pub fn fields(&mut self, fields: &[FieldRef], level: i32) -> Result<Value> {
        let mut names = HashSet::new();
        if fields.is_empty() {
            return Err(Error::invalid("a table or a struct needs at least one column"));
        }
        let field = |field: &FieldRef| {
            if !names.insert(field.name().clone()) {
                return Err(Error::invalid(format!("two columns are named `{}`", field.name())));
            }
            let id = self.next_id;
            self.next_id += 1;
            let kind = self
                .kind(field, level)
                .map_err(|e| e.context(format!("column `{}`", field.name())))?;
            Ok(json!({"id": id, "name": field.name(), "type": kind}))
        };
        fields.iter().map(field).collect()
    }

    fn kind(&mut self, field: &Field, level: i32) -> Result<Value> {
        use DataType::*;
        if level > MAX_DEPTH {
            return Err(Error::invalid(format!("it is nested deeper than {MAX_DEPTH} levels")));
        }
        let parts = children(field);
        let required = if field.is_nullable() { "" } else { " NOT NULL" };
        let name = match field.data_type() {
            Struct(members) => {
                let fields = self.fields(members, level + 1)?;
                return Ok(json!({"type": format!("ROW{required}"), "fields": fields}));
            }
            Map(..) => {
                let key = self.kind(&parts[0], level + 1)?;
                let value = self.kind(&parts[1], level + 1)?;
                return Ok(json!({"type": format!("MAP{required}"), "key": key, "value": value}));
            }
            _ if !parts.is_empty() => {
                let element = self.kind(&parts[0], level + 1)?;
                return Ok(json!({"type": format!("ARRAY{required}"), "element": element}));
            }
            Dictionary(_, values) => {
                return self.kind(&field.clone().with_data_type(*values.clone()), level + 1);
            }
            Boolean => "BOOLEAN".into(),
            Int8 => "TINYINT".into(),
            Int16 | UInt8 => "SMALLINT".into(),
            Int32 | UInt16 => "INT".into(),
            Int64 | UInt32 => "BIGINT".into(),
            UInt64 => "DECIMAL(20, 0)".into(),
            Float16 | Float32 => "FLOAT".into(),
            Float64 => "DOUBLE".into(),
            Decimal32(digits, scale)
            | Decimal64(digits, scale)
            | Decimal128(digits, scale)
            | Decimal256(digits, scale)
                if *digits <= 38 && *scale >= 0 =>
            {
                format!("DECIMAL({digits}, {scale})")
            }
            Utf8 | LargeUtf8 | Utf8View => "STRING".into(),
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "BYTES".into(),
            Date32 | Date64 => "DATE".into(),
            Time32(_) | Time64(_) => "TIME(3)".into(),
            Timestamp(unit, zone) => {
                format!(
                    "TIMESTAMP({}){}",
                    3 * (*unit as u8),
                    if zone.is_some() { " WITH LOCAL TIME ZONE" } else { "" }
                )
            }
            other => {
                return Err(Error::invalid(format!(
                    "Paimon cannot store the type {other}; cast it first"
                )));
            }
        };
        Ok(format!("{name}{required}").into())
    }
}
