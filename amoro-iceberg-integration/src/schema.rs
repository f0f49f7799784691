//! Iceberg schemas as Arrow schemas with field ids, and back.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use amoro_api::{Error, Result};
use amoro_optimizer::Scalar;
use amoro_optimizer::fields::{as_uuid, children, field_id, is_uuid, with_field_id};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use iceberg::spec::{Literal, NestedField, PrimitiveLiteral, PrimitiveType, Type};
use serde_json::{Value, json};

/// Deeper schemas would exceed the JSON parser's own limit.
const MAX_DEPTH: usize = 32;

#[derive(Debug)]
pub(crate) struct TableSchema {
    pub id: i32,
    pub arrow: SchemaRef,
    pub identifier_ids: Vec<i32>,
    pub initial_defaults: HashMap<i32, Scalar>,
    pub write_defaults: HashMap<i32, Scalar>,
    pub json: Value,
}

impl TableSchema {
    pub fn parse(json: Value) -> Result<Self> {
        refuse_unknown_types(&json, 0)?;
        let malformed = |e| Error::corrupt("a schema is malformed").with_source(e);
        let fields: Vec<NestedField> =
            serde_json::from_value(json["fields"].clone()).map_err(malformed)?;
        let mut schema = Self {
            id: json["schema-id"].as_i64().unwrap_or(0) as i32,
            arrow: Arc::new(Schema::empty()),
            identifier_ids: serde_json::from_value::<Option<_>>(
                json["identifier-field-ids"].clone(),
            )
            .map_err(malformed)?
            .unwrap_or_default(),
            initial_defaults: HashMap::new(),
            write_defaults: HashMap::new(),
            json,
        };
        let fields =
            fields.iter().map(|field| schema.convert(field)).collect::<Result<Fields>>()?;
        let mut seen = HashSet::new();
        if let Some((name, _)) =
            all_fields(&fields).into_iter().find(|(_, field)| !seen.insert(field_id(field)))
        {
            return Err(Error::corrupt(format!("a schema gives the field id of `{name}` twice")));
        }
        schema.arrow = Arc::new(Schema::new(fields));
        Ok(schema)
    }

    fn convert(&mut self, field: &NestedField) -> Result<FieldRef> {
        for (default, defaults) in [
            (&field.initial_default, &mut self.initial_defaults),
            (&field.write_default, &mut self.write_defaults),
        ] {
            if let Some(default) = default {
                let refusal = || {
                    Error::unsupported(format!(
                        "the default value of `{}` is nested, which is not supported",
                        field.name
                    ))
                };
                defaults.insert(field.id, scalar(default).ok_or_else(refusal)?);
            }
        }
        let data_type = match field.field_type.as_ref() {
            Type::Primitive(primitive) => {
                primitive_type(primitive).ok_or_else(|| unsupported_type(&primitive.to_string()))?
            }
            Type::Struct(members) => DataType::Struct(
                members
                    .fields()
                    .iter()
                    .map(|member| self.convert(member))
                    .collect::<Result<_>>()?,
            ),
            Type::List(list) => DataType::List(self.convert(&list.element_field)?),
            Type::Map(map) => {
                map_of(self.convert(&map.key_field)?, self.convert(&map.value_field)?)
            }
            Type::Variant(_) => return Err(unsupported_type("variant")),
        };
        let converted =
            with_field_id(Field::new(&field.name, data_type, !field.required), field.id);
        Ok(Arc::new(if *field.field_type == Type::Primitive(PrimitiveType::Uuid) {
            as_uuid(converted)
        } else {
            converted
        }))
    }
}

fn map_of(key: FieldRef, value: FieldRef) -> DataType {
    DataType::Map(Arc::new(Field::new_struct("key_value", vec![key, value], false)), false)
}

fn unsupported_type(name: &str) -> Error {
    Error::unsupported(format!("the column type `{name}` is not supported"))
}

/// The `iceberg` crate's own error for an unknown type names nothing.
fn refuse_unknown_types(json: &Value, depth: usize) -> Result<()> {
    match json {
        Value::String(name) => serde_json::from_value::<PrimitiveType>(json.clone())
            .map(drop)
            .map_err(|_| unsupported_type(name)),
        Value::Object(_) if depth > MAX_DEPTH => Err(Error::unsupported(format!(
            "types nested deeper than {MAX_DEPTH} levels are not supported"
        ))),
        Value::Object(_) => {
            let members =
                json["fields"].as_array().into_iter().flatten().map(|field| &field["type"]);
            members
                .chain([&json["element"], &json["key"], &json["value"]])
                .try_for_each(|part| refuse_unknown_types(part, depth + 1))
        }
        _ => Ok(()),
    }
}

fn primitive_type(primitive: &PrimitiveType) -> Option<DataType> {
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
        PrimitiveType::String => DataType::Utf8,
        PrimitiveType::Uuid => DataType::FixedSizeBinary(16),
        PrimitiveType::Fixed(length @ 1..=0x0100_0000) => DataType::FixedSizeBinary(*length as i32),
        PrimitiveType::Binary => DataType::Binary,
        _ => return None,
    })
}

fn scalar(literal: &Literal) -> Option<Scalar> {
    Some(match literal.as_primitive_literal()? {
        PrimitiveLiteral::Boolean(value) => Scalar::Boolean(value),
        PrimitiveLiteral::Int(value) => Scalar::Integer(value.into()),
        PrimitiveLiteral::Long(value) => Scalar::Integer(value),
        PrimitiveLiteral::Float(value) => Scalar::float(value.0),
        PrimitiveLiteral::Double(value) => Scalar::float(value.0),
        PrimitiveLiteral::String(value) => Scalar::Text(value),
        PrimitiveLiteral::Binary(value) => Scalar::Bytes(value),
        PrimitiveLiteral::Int128(value) => Scalar::Decimal(value),
        PrimitiveLiteral::UInt128(value) => Scalar::Bytes(value.to_be_bytes().into()),
        PrimitiveLiteral::AboveMax | PrimitiveLiteral::BelowMin => return None,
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

/// Iceberg's JSON for a struct of `fields`. With `last_id`, they get fresh ids above it, and any
/// Arrow type takes the nearest Iceberg type that holds its values.
pub(crate) fn struct_json(
    fields: &[FieldRef],
    last_id: &mut Option<i32>,
    depth: usize,
) -> Result<Value> {
    let ids = next_ids(fields, last_id);
    let mut names = HashSet::new();
    let member = |(field, id): (&FieldRef, i32)| {
        if !names.insert(field.name().clone()) {
            return Err(Error::invalid(format!("two columns are named `{}`", field.name())));
        }
        let field_type = type_json(field, last_id, depth + 1)
            .map_err(|e| e.context(format!("column `{}`", field.name())))?;
        Ok(
            json!({"id": id, "name": field.name(), "required": !field.is_nullable(), "type": field_type}),
        )
    };
    let members = fields.iter().zip(ids).map(member).collect::<Result<Vec<_>>>()?;
    if members.is_empty() {
        return Err(Error::invalid("a table or a struct needs at least one column"));
    }
    Ok(json!({"type": "struct", "fields": members}))
}

// Siblings are numbered before their children, as Java does it.
fn next_ids(fields: &[FieldRef], last_id: &mut Option<i32>) -> Vec<i32> {
    let id = |field: &FieldRef| match last_id {
        Some(last) => {
            *last += 1;
            *last
        }
        None => field_id(field).unwrap_or(-1),
    };
    fields.iter().map(id).collect()
}

fn type_json(field: &Field, last_id: &mut Option<i32>, depth: usize) -> Result<Value> {
    use DataType::*;
    let parts = children(field);
    if depth > MAX_DEPTH && !parts.is_empty() {
        return Err(Error::invalid(format!("it is nested deeper than {MAX_DEPTH} levels")));
    }
    Ok(match field.data_type() {
        Struct(members) => struct_json(members, last_id, depth)?,
        Map(..) => {
            let ids = next_ids(&parts, last_id);
            let (key, value) = (
                type_json(&parts[0], last_id, depth + 1)?,
                type_json(&parts[1], last_id, depth + 1)?,
            );
            json!({"type": "map", "key-id": ids[0], "key": key, "value-id": ids[1], "value": value, "value-required": !parts[1].is_nullable()})
        }
        _ if !parts.is_empty() => {
            let id = next_ids(&parts, last_id)[0];
            json!({"type": "list", "element-id": id, "element": type_json(&parts[0], last_id, depth + 1)?, "element-required": !parts[0].is_nullable()})
        }
        Dictionary(_, values) => {
            type_json(&field.clone().with_data_type(values.as_ref().clone()), last_id, depth + 1)?
        }
        Boolean => "boolean".into(),
        Int8 | Int16 | Int32 | UInt8 | UInt16 => "int".into(),
        Int64 | UInt32 => "long".into(),
        UInt64 => "decimal(20, 0)".into(),
        Float16 | Float32 => "float".into(),
        Float64 => "double".into(),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale)
            if *precision <= 38 && *scale >= 0 =>
        {
            format!("decimal({precision}, {scale})").into()
        }
        Date32 | Date64 => "date".into(),
        Time32(_) | Time64(_) => "time".into(),
        Timestamp(_, zone) => if zone.is_some() { "timestamptz" } else { "timestamp" }.into(),
        Utf8 | LargeUtf8 | Utf8View => "string".into(),
        Binary | LargeBinary | BinaryView => "binary".into(),
        FixedSizeBinary(16) if is_uuid(field) => "uuid".into(),
        FixedSizeBinary(length) => format!("fixed[{length}]").into(),
        other => {
            return Err(Error::invalid(format!(
                "Iceberg v2 cannot store the type {other}; cast it first"
            )));
        }
    })
}

pub(crate) const POSITION_DELETE_PATH_ID: i32 = 2_147_483_546;
const POSITION_DELETE_POSITION_ID: i32 = 2_147_483_545;

pub(crate) fn position_delete_schema() -> SchemaRef {
    Arc::new(Schema::new(vec![
        with_field_id(Field::new("file_path", DataType::Utf8, false), POSITION_DELETE_PATH_ID),
        with_field_id(Field::new("pos", DataType::Int64, false), POSITION_DELETE_POSITION_ID),
    ]))
}
