//! Finds the columns that users name in keys, partitioning and sort orders.

use amoro_api::internal::did_you_mean;
use amoro_api::{Error, Result};
use amoro_optimizer::fields::{field_id, path_to};
use arrow_schema::{DataType, FieldRef, Fields};

use super::all_fields;
use crate::partition::{FIRST_FIELD_ID, SpecField};

pub(crate) struct Columns(pub Fields);

impl Columns {
    /// Any field and its id, by its dotted name.
    pub fn find_any(&self, name: &str) -> Result<(i32, FieldRef)> {
        let all = all_fields(&self.0);
        let found = all.iter().find(|(known, _)| known == name);
        found.and_then(|(_, field)| Some((field_id(field)?, field.clone()))).ok_or_else(|| {
            let hint = did_you_mean(name, all.iter().map(|(known, _)| known));
            Error::invalid(format!("there is no column `{name}`{hint}"))
        })
    }

    /// A plain column outside lists and maps.
    pub fn find(&self, name: &str) -> Result<(i32, FieldRef)> {
        let (id, field) = self.find_any(name)?;
        let data_type = field.data_type();
        if data_type.is_nested() || data_type.is_null() || path_to(&self.0, id).is_none() {
            return Err(Error::invalid(format!(
                "`{name}` is nested, so it can be no key, partition or sort term"
            )));
        }
        Ok((id, field))
    }

    pub fn key_ids(&self, key: &[String]) -> Result<Vec<i32>> {
        let mut ids = Vec::new();
        for name in key {
            let (id, field) = self.find(name)?;
            if field.data_type().is_floating() {
                return Err(Error::invalid(format!("`{name}` is a float, so it can be no key")));
            }
            ids.extend((!ids.contains(&id)).then_some(id));
        }
        Ok(ids)
    }

    pub fn spec_fields(&self, expressions: &[String]) -> Result<Vec<SpecField>> {
        let mut fields: Vec<SpecField> = Vec::new();
        for (field_id, expression) in (FIRST_FIELD_ID..).zip(expressions) {
            let field = self.spec_field(expression.trim(), field_id)?;
            let is_time = |field: &SpecField| {
                ["year", "month", "day", "hour"].contains(&field.transform.as_str())
            };
            let clashes = |other: &SpecField| {
                other.name == field.name
                    || (other.source_id == field.source_id && is_time(other) && is_time(&field))
            };
            if fields.iter().any(clashes)
                || (field.transform != "identity" && self.find(&field.name).is_ok())
            {
                return Err(Error::invalid(format!(
                    "the partition `{expression}` repeats another, or its name `{}` is taken",
                    field.name
                )));
            }
            fields.push(field);
        }
        Ok(fields)
    }

    pub fn spec_field(&self, expression: &str, field_id: i32) -> Result<SpecField> {
        use DataType::*;
        let call = expression
            .strip_suffix(')')
            .and_then(|call| call.split_once('('))
            .filter(|_| self.find(expression).is_err());
        let (function, arguments) = call.unwrap_or(("identity", expression));
        let function = function.trim().to_lowercase();
        let mut arguments = arguments.split(',').map(str::trim).collect::<Vec<_>>();
        // Spark writes `bucket(16, id)` and Trino `bucket(id, 16)`.
        let number = arguments.iter().position(|argument| {
            arguments.len() == 2 && argument.parse::<i32>().is_ok_and(|number| number > 0)
        });
        let number =
            number.map(|position| arguments.remove(position).trim_start_matches(['+', '0']));
        let malformed = || {
            Error::invalid(format!(
                "`{expression}` is not a column, year(col), month(col), day(col), hour(col), bucket(N, col) or truncate(N, col)"
            ))
        };
        let [column] = arguments[..] else { return Err(malformed()) };
        let (source_id, source) = self.find(column)?;
        let data_type = source.data_type();
        let (transform, suffix, applies) = match (function.trim_end_matches('s'), number) {
            ("identity", None) => ("identity".into(), String::new(), true),
            (unit @ ("year" | "month" | "day" | "hour"), None) => (
                unit.into(),
                format!("_{unit}"),
                matches!(data_type, Timestamp(..)) || (*data_type == Date32 && unit != "hour"),
            ),
            ("bucket", Some(count)) => (
                format!("bucket[{count}]"),
                "_bucket".into(),
                !matches!(data_type, Boolean | Float32 | Float64),
            ),
            ("truncate", Some(width)) => (
                format!("truncate[{width}]"),
                "_trunc".into(),
                matches!(data_type, Int32 | Int64 | Decimal128(..) | Utf8 | Binary),
            ),
            _ => return Err(malformed()),
        };
        if !applies {
            return Err(Error::invalid(format!(
                "`{expression}` does not apply to a column of type {data_type}"
            )));
        }
        Ok(SpecField { name: format!("{column}{suffix}"), transform, source_id, field_id })
    }
}
