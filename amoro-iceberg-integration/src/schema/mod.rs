//! Iceberg schemas as Arrow schemas with field ids.

mod columns;
mod defaults;
#[cfg(test)]
pub(crate) mod tests;
mod write;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use amoro_api::{Error, Result};
use amoro_optimizer::Scalar;
use amoro_optimizer::fields::{as_uuid, children, field_id, with_field_id};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use iceberg::spec::PrimitiveType;
use serde_json::Value;

pub(crate) use columns::Columns;
pub(crate) use write::{SchemaWriter, struct_json};

/// Deeper schemas would exceed the JSON parser's own limit.
const MAX_DEPTH: usize = 32;
/// For the dotted names of all fields together. Each repeats its parent's, so a small schema could
/// stand for gigabytes of them.
const MAX_NAME_BYTES: usize = 16 << 20;

pub(crate) const POSITION_DELETE_PATH_ID: i32 = 2_147_483_546;
pub(crate) const POSITION_ID: i32 = 2_147_483_645;
const POSITION_DELETE_POSITION_ID: i32 = 2_147_483_545;
pub(crate) const ROW_ID: i32 = 2_147_483_540;
pub(crate) const LAST_UPDATED_ID: i32 = 2_147_483_539;

#[derive(Debug)]
pub(crate) struct TableSchema {
    pub id: i32,
    pub arrow: SchemaRef,
    pub identifier_ids: Vec<i32>,
    pub initial_defaults: HashMap<i32, Scalar>,
    pub write_defaults: HashMap<i32, Scalar>,
    pub json: Value,
    /// By field id, why a column can be neither read nor written. It shows as binary.
    unsupported: HashMap<i32, String>,
}

fn malformed() -> Error {
    Error::corrupt("a schema is malformed")
}

impl TableSchema {
    pub fn parse(json: Value) -> Result<Self> {
        let identifier_ids: Option<_> =
            serde_json::from_value(json["identifier-field-ids"].clone())
                .map_err(|e| malformed().with_source(e))?;
        let mut schema = Self {
            id: json["schema-id"].as_i64().unwrap_or(0) as i32,
            arrow: Arc::new(Schema::empty()),
            identifier_ids: identifier_ids.unwrap_or_default(),
            initial_defaults: HashMap::new(),
            write_defaults: HashMap::new(),
            json: Value::Null,
            unsupported: HashMap::new(),
        };
        let fields = schema.members(&json, 0)?;
        if name_bytes(&fields, 0) > MAX_NAME_BYTES {
            return Err(Error::unsupported(format!(
                "a schema whose columns' full names add up to over {} MiB is not supported",
                MAX_NAME_BYTES >> 20
            )));
        }
        let mut seen = HashSet::new();
        if let Some((name, _)) =
            all_fields(&fields).into_iter().find(|(_, field)| !seen.insert(field_id(field)))
        {
            return Err(Error::corrupt(format!("a schema gives the field id of `{name}` twice")));
        }
        Ok(Self { arrow: Arc::new(Schema::new(fields)), json, ..schema })
    }

    pub fn columns(&self) -> Columns {
        Columns(self.arrow.fields().clone())
    }

    /// Fails if one of `fields`, at any depth, is a column that we cannot carry whole.
    pub fn check_supported(&self, fields: &[FieldRef]) -> Result<()> {
        let refusal = |(name, field): (String, FieldRef)| {
            let what = self.unsupported.get(&field_id(&field)?)?;
            Some(Error::unsupported(format!(
                "the column `{name}` has {what}, which is not supported"
            )))
        };
        all_fields(fields).into_iter().find_map(refusal).map_or(Ok(()), Err)
    }

    /// Fails if a column has a name that row lineage needs.
    pub fn check_names(&self, has_lineage: bool) -> Result<()> {
        let is_taken = |reserved: &FieldRef| {
            self.arrow
                .fields()
                .iter()
                .any(|field| field.name().eq_ignore_ascii_case(reserved.name()))
        };
        match lineage_fields().into_iter().find(is_taken).filter(|_| has_lineage) {
            Some(reserved) => Err(Error::invalid(format!(
                "format v3 reserves the name `{}`; give the column another",
                reserved.name()
            ))),
            None => Ok(()),
        }
    }

    /// The columns that data files hold, which leaves out those of the type `unknown`.
    pub fn stored(&self, with_lineage: bool) -> Result<SchemaRef> {
        fn known(fields: &Fields) -> Vec<FieldRef> {
            let strip = |field: &FieldRef| match field.data_type() {
                DataType::Null => None,
                DataType::Struct(members) => Some(Arc::new(
                    Field::clone(field).with_data_type(DataType::Struct(known(members).into())),
                )),
                _ => Some(field.clone()),
            };
            fields.iter().filter_map(strip).collect()
        }
        self.check_supported(self.arrow.fields())?;
        self.check_names(with_lineage)?;
        let mut fields = known(self.arrow.fields());
        fields.extend(lineage_fields().into_iter().filter(|_| with_lineage));
        Ok(Arc::new(Schema::new(fields)))
    }

    fn members(&mut self, json: &Value, depth: usize) -> Result<Fields> {
        let mut member = |json: &Value| {
            let name = json["name"].as_str().ok_or_else(malformed)?;
            let field =
                self.field(name, &json["id"], json["required"] == true, &json["type"], depth + 1)?;
            self.read_defaults(&field, json)?;
            Ok(field)
        };
        json["fields"].as_array().ok_or_else(malformed)?.iter().map(&mut member).collect()
    }

    fn field(
        &mut self,
        name: &str,
        id: &Value,
        required: bool,
        json: &Value,
        depth: usize,
    ) -> Result<FieldRef> {
        let id = id.as_i64().and_then(|id| id.try_into().ok()).ok_or_else(malformed)?;
        if depth > MAX_DEPTH && json.is_object() {
            return Err(Error::unsupported(format!(
                "types nested deeper than {MAX_DEPTH} levels are not supported"
            )));
        }
        let mut part = |name: &str| {
            let required = name == "key" || json[format!("{name}-required")] == true;
            self.field(name, &json[format!("{name}-id")], required, &json[name], depth + 1)
        };
        let data_type = match (json.as_str(), json["type"].as_str()) {
            (Some("unknown"), _) => DataType::Null,
            (Some(name), _) => primitive(json).as_ref().and_then(arrow_type).unwrap_or_else(|| {
                self.unsupported.insert(id, format!("the type `{name}`"));
                DataType::Binary
            }),
            (_, Some("list")) => DataType::List(part("element")?),
            (_, Some("map")) => {
                let pair = vec![part("key")?, part("value")?];
                DataType::Map(Arc::new(Field::new_struct("key_value", pair, false)), false)
            }
            (_, Some("struct")) => DataType::Struct(self.members(json, depth)?),
            _ => return Err(malformed()),
        };
        let field = with_field_id(Field::new(name, data_type, !required), id);
        Ok(Arc::new(if json == "uuid" { as_uuid(field) } else { field }))
    }

    fn read_defaults(&mut self, field: &Field, json: &Value) -> Result<()> {
        let id = field_id(field).ok_or_else(malformed)?;
        for (key, defaults) in [
            ("initial-default", &mut self.initial_defaults),
            ("write-default", &mut self.write_defaults),
        ] {
            if !json[key].is_null() {
                match defaults::parse(&json[key], &json["type"], field.data_type()) {
                    Some(value) => drop(defaults.insert(id, value)),
                    None => drop(self.unsupported.insert(id, format!("the default {}", json[key]))),
                }
            }
        }
        Ok(())
    }
}

fn primitive(json: &Value) -> Option<PrimitiveType> {
    serde_json::from_value(json.clone()).ok()
}

fn arrow_type(primitive: &PrimitiveType) -> Option<DataType> {
    Some(match primitive {
        PrimitiveType::Boolean => DataType::Boolean,
        PrimitiveType::Int => DataType::Int32,
        PrimitiveType::Long => DataType::Int64,
        PrimitiveType::Float => DataType::Float32,
        PrimitiveType::Double => DataType::Float64,
        PrimitiveType::Decimal { precision: precision @ 1..=38, scale } if scale <= precision => {
            DataType::Decimal128(*precision as u8, *scale as i8)
        }
        PrimitiveType::Date => DataType::Date32,
        PrimitiveType::Time => DataType::Time64(TimeUnit::Microsecond),
        PrimitiveType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        PrimitiveType::Timestamptz => {
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
        }
        PrimitiveType::TimestampNs => DataType::Timestamp(TimeUnit::Nanosecond, None),
        PrimitiveType::TimestamptzNs => {
            DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into()))
        }
        PrimitiveType::String => DataType::Utf8,
        PrimitiveType::Uuid => DataType::FixedSizeBinary(16),
        PrimitiveType::Fixed(length @ 1..=0x0100_0000) => DataType::FixedSizeBinary(*length as i32),
        PrimitiveType::Binary => DataType::Binary,
        _ => return None,
    })
}

/// Every field at every depth, with its dotted name, parents first.
pub(crate) fn all_fields(fields: &[FieldRef]) -> Vec<(String, FieldRef)> {
    let with_descendants = |field: &FieldRef| {
        let below = all_fields(&children(field))
            .into_iter()
            .map(|(name, child)| (format!("{}.{name}", field.name()), child));
        std::iter::once((field.name().clone(), field.clone())).chain(below).collect::<Vec<_>>()
    };
    fields.iter().flat_map(with_descendants).collect()
}

/// The length of the names that [`all_fields`] gives, if each starts with `prefix` bytes more.
fn name_bytes(fields: &[FieldRef], prefix: usize) -> usize {
    let with_descendants = |field: &FieldRef| {
        let own = prefix + field.name().len();
        own.saturating_add(name_bytes(&children(field), own + 1))
    };
    fields.iter().map(with_descendants).fold(0, usize::saturating_add)
}

pub(crate) fn position_delete_schema() -> SchemaRef {
    Arc::new(Schema::new(vec![
        with_field_id(Field::new("file_path", DataType::Utf8, false), POSITION_DELETE_PATH_ID),
        with_field_id(Field::new("pos", DataType::Int64, false), POSITION_DELETE_POSITION_ID),
    ]))
}

/// The columns by which a v3 table tells its rows apart, and when each last changed.
pub(crate) fn lineage_fields() -> [FieldRef; 2] {
    [("_row_id", ROW_ID), ("_last_updated_sequence_number", LAST_UPDATED_ID)]
        .map(|(name, id)| Arc::new(with_field_id(Field::new(name, DataType::Int64, true), id)))
}
