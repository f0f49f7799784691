//! The Avro schema of a new table.

use amoro_api::{Error, Result};
use amoro_optimizer::fields::{children, decimal_size};
use arrow_schema::{DataType, Field, FieldRef, Fields};
use serde_json::{Value, json};

use super::META_COLUMNS;

/// The record for [storable](amoro_optimizer::fields::storable) fields, named as Spark would.
pub(crate) fn to_avro(name: &str, namespace: &str, fields: &Fields) -> Result<Value> {
    let member = |field: &FieldRef| {
        let is_name = field.name().chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && field.name().starts_with(|c: char| !c.is_ascii_digit());
        if !is_name || META_COLUMNS.contains(&field.name().as_str()) {
            return Err(Error::invalid(format!(
                "Hudi takes no column named `{}`; use letters, digits and `_`, and none of its own names",
                field.name()
            )));
        }
        let kind = type_of(field, field.name(), &format!("{namespace}.{name}"))?;
        let mut member = json!({"name": field.name(), "type": kind});
        if field.is_nullable() {
            member["default"] = Value::Null;
        }
        Ok(member)
    };
    let members = fields.iter().map(member).collect::<Result<Vec<_>>>()?;
    Ok(json!({"type": "record", "name": name, "namespace": namespace, "fields": members}))
}

fn type_of(field: &Field, name: &str, namespace: &str) -> Result<Value> {
    let parts = children(field);
    let logical = |kind, logical| json!({"type": kind, "logicalType": logical});
    let avro = match field.data_type() {
        DataType::Struct(members) => to_avro(name, namespace, members)?,
        DataType::List(element) => {
            json!({"type": "array", "items": type_of(element, name, namespace)?})
        }
        DataType::Map(..) if *parts[0].data_type() == DataType::Utf8 => {
            json!({"type": "map", "values": type_of(&parts[1], name, namespace)?})
        }
        DataType::Decimal128(digits, scale) => json!({
            "type": "fixed",
            "name": "fixed",
            "namespace": format!("{namespace}.{name}"),
            "size": decimal_size(*digits),
            "logicalType": "decimal",
            "precision": digits,
            "scale": scale,
        }),
        DataType::Date32 => logical("int", "date"),
        DataType::Time64(_) => logical("long", "time-micros"),
        DataType::Timestamp(_, Some(_)) => logical("long", "timestamp-micros"),
        DataType::Timestamp(_, None) => logical("long", "local-timestamp-micros"),
        DataType::Boolean => json!("boolean"),
        DataType::Int32 => json!("int"),
        DataType::Int64 => json!("long"),
        DataType::Float32 => json!("float"),
        DataType::Float64 => json!("double"),
        DataType::Utf8 => json!("string"),
        DataType::Binary => json!("bytes"),
        other => {
            return Err(Error::invalid(format!(
                "Hudi cannot store `{name}`, of type {other}; a map's keys must be text"
            )));
        }
    };
    Ok(if field.is_nullable() { json!(["null", avro]) } else { avro })
}
