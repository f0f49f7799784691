//! Arrow fields as Iceberg's JSON.

use std::collections::HashSet;

use amoro_api::{Error, Result};
use amoro_optimizer::fields::{children, field_id, is_uuid};
use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use serde_json::{Value, json};

use super::MAX_DEPTH;
use crate::metadata::next_id;

/// A struct of fields that a table has, with their ids.
pub(crate) fn struct_json(fields: &[FieldRef]) -> Result<Value> {
    SchemaWriter { last_id: None, is_v3: true }.struct_json(fields, 0)
}

/// Any Arrow type takes the nearest Iceberg type that holds its values.
pub(crate) struct SchemaWriter {
    /// If it is set, fields get fresh ids above it.
    pub last_id: Option<i32>,
    pub is_v3: bool,
}

impl SchemaWriter {
    pub fn struct_json(&mut self, fields: &[FieldRef], depth: usize) -> Result<Value> {
        let ids = self.next_ids(fields)?;
        let mut names = HashSet::new();
        let member = |(field, id): (&FieldRef, i32)| {
            if !names.insert(field.name().clone()) {
                return Err(Error::invalid(format!("two columns are named `{}`", field.name())));
            }
            let field_type = self
                .type_json(field, depth + 1)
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
    fn next_ids(&mut self, fields: &[FieldRef]) -> Result<Vec<i32>> {
        let id = |field: &FieldRef| match &mut self.last_id {
            Some(last) => {
                *last = next_id(*last, "column")?;
                Ok(*last)
            }
            None => Ok(field_id(field).unwrap_or(-1)),
        };
        fields.iter().map(id).collect()
    }

    pub fn type_json(&mut self, field: &Field, depth: usize) -> Result<Value> {
        use DataType::*;
        let parts = children(field);
        if depth > MAX_DEPTH && !parts.is_empty() {
            return Err(Error::invalid(format!("it is nested deeper than {MAX_DEPTH} levels")));
        }
        Ok(match field.data_type() {
            Struct(members) => self.struct_json(members, depth)?,
            Map(..) => {
                let ids = self.next_ids(&parts)?;
                let key = self.type_json(&parts[0], depth + 1)?;
                let value = self.type_json(&parts[1], depth + 1)?;
                json!({"type": "map", "key-id": ids[0], "key": key, "value-id": ids[1], "value": value, "value-required": !parts[1].is_nullable()})
            }
            _ if !parts.is_empty() => {
                let id = self.next_ids(&parts)?[0];
                json!({"type": "list", "element-id": id, "element": self.type_json(&parts[0], depth + 1)?, "element-required": !parts[0].is_nullable()})
            }
            Dictionary(_, values) => {
                self.type_json(&field.clone().with_data_type(values.as_ref().clone()), depth + 1)?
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
            Null if self.is_v3 => "unknown".into(),
            Timestamp(TimeUnit::Nanosecond, zone) if self.is_v3 => {
                if zone.is_some() { "timestamptz_ns" } else { "timestamp_ns" }.into()
            }
            Timestamp(_, zone) => if zone.is_some() { "timestamptz" } else { "timestamp" }.into(),
            Utf8 | LargeUtf8 | Utf8View => "string".into(),
            Binary | LargeBinary | BinaryView => "binary".into(),
            FixedSizeBinary(16) if is_uuid(field) => "uuid".into(),
            FixedSizeBinary(length) => format!("fixed[{length}]").into(),
            other => {
                return Err(Error::invalid(format!(
                    "this version of Iceberg cannot store the type {other}; cast it first"
                )));
            }
        })
    }
}
