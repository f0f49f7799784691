//! The first metadata file of a new table.

use std::sync::Arc;

use amoro_api::{Error, Location, NewTable, Properties, Result, Settings, did_you_mean};
use amoro_optimizer::fields::{field_id, path_to};
use arrow_schema::{DataType, FieldRef, Fields};
use serde_json::json;

use crate::catalog::MetadataFile;
use crate::metadata::{Metadata, parse_raw};
use crate::partition::{FIRST_FIELD_ID, SpecField};
use crate::paths::Paths;
use crate::schema::{TableSchema, all_fields, struct_json};
use crate::settings::{self, CODEC, FileSettings, METADATA_PATH};

pub(crate) fn first_metadata(
    location: &Location,
    table: &NewTable,
    catalog_defaults: &Properties,
) -> Result<MetadataFile> {
    let mut properties = settings::normalize_stored(&table.properties)?;
    let format_version = match properties.remove("format-version").as_deref().map(str::trim) {
        None | Some("2") => 2,
        Some("1") => 1,
        Some(other) => {
            return Err(Error::unsupported(format!(
                "Iceberg format v{other} is not supported; v1 and v2 are"
            )));
        }
    };
    // Other engines never see our catalog's defaults, and take an unset codec for gzip.
    for (key, value) in catalog_defaults.iter().filter(|(key, _)| key.starts_with("write.")) {
        properties.entry(key.clone()).or_insert_with(|| value.clone());
    }
    properties.entry(CODEC.key().into()).or_insert_with(|| "zstd".into());

    let mut last_column_id = Some(0);
    let mut schema =
        struct_json(&with_required(table.schema.fields(), &table.key, ""), &mut last_column_id, 0)?;
    let columns = Columns(TableSchema::parse(schema.clone())?.arrow.fields().clone());
    schema["schema-id"] = 0.into();
    if !table.key.is_empty() {
        schema["identifier-field-ids"] = columns.key_ids(&table.key)?.into();
    }
    let fields = columns.spec_fields(&table.partitioning)?;
    let recorded = if location.local_path().is_some() {
        format!("file://{location}")
    } else {
        location.to_string()
    };
    let mut json = json!({
        "format-version": format_version,
        "table-uuid": uuid::Uuid::new_v4().to_string(),
        "location": recorded,
        "last-updated-ms": chrono::Utc::now().timestamp_millis(),
        "last-column-id": last_column_id,
        "current-schema-id": 0,
        "schemas": [schema],
        "default-spec-id": 0,
        "partition-specs": [{"spec-id": 0, "fields": fields}],
        "last-partition-id": FIRST_FIELD_ID + fields.len() as i32 - 1,
        "default-sort-order-id": 0,
        "sort-orders": [{"order-id": 0, "fields": []}],
        "properties": properties,
        "current-snapshot-id": -1,
        "refs": {},
        "snapshots": [],
        "snapshot-log": [],
        "metadata-log": [],
    });
    if format_version == 1 {
        (json["schema"], json["partition-spec"]) = (schema, json!(fields));
    } else {
        json["last-sequence-number"] = 0.into();
    }

    // A table that could not be opened or written is refused now rather than then.
    let metadata = Metadata::parse(parse_raw(json.to_string().as_bytes())?)?;
    let settings = Settings::new(Properties::new(), properties, catalog_defaults.clone());
    FileSettings::for_data(&settings, &metadata.schema.arrow)?;
    if let Some(condition) =
        table.properties.get("self-optimizing.filter").filter(|text| !text.trim().is_empty())
    {
        amoro_optimizer::Filter::parse(condition, &metadata.schema.arrow)
            .map_err(|e| e.context("self-optimizing.filter"))?;
    }
    let folder = Paths::default().folder_for_writing(
        &metadata,
        &settings.get(&METADATA_PATH).value,
        "metadata",
    )?;
    MetadataFile::new(&metadata.raw, &settings, folder)
}

/// Key columns, and the structs around them, cannot be null.
fn with_required(fields: &Fields, key: &[String], prefix: &str) -> Fields {
    let mark = |field: &FieldRef| {
        let name = format!("{prefix}{}", field.name());
        let mut marked = field.as_ref().clone();
        if let DataType::Struct(members) = field.data_type() {
            marked.set_data_type(DataType::Struct(with_required(
                members,
                key,
                &format!("{name}."),
            )));
        }
        let is_key = key.iter().any(|column| {
            column.strip_prefix(&name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        });
        Arc::new(marked.with_nullable(field.is_nullable() && !is_key))
    };
    fields.iter().map(mark).collect()
}

struct Columns(Fields);

impl Columns {
    /// A plain column outside lists and maps, by its dotted name.
    fn find(&self, name: &str) -> Result<(i32, FieldRef)> {
        let all = all_fields(&self.0);
        let Some((_, field)) = all.iter().find(|(known, _)| known == name) else {
            return Err(Error::invalid(format!(
                "there is no column `{name}`{}",
                did_you_mean(name, all.iter().map(|(known, _)| known))
            )));
        };
        let id = field_id(field)
            .filter(|id| !field.data_type().is_nested() && path_to(&self.0, *id).is_some());
        id.map(|id| (id, field.clone())).ok_or_else(|| {
            Error::invalid(format!("`{name}` is nested, so it can be no key or partition"))
        })
    }

    fn key_ids(&self, key: &[String]) -> Result<Vec<i32>> {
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

    fn spec_fields(&self, expressions: &[String]) -> Result<Vec<SpecField>> {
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

    fn spec_field(&self, expression: &str, field_id: i32) -> Result<SpecField> {
        use DataType::*;
        let call = expression
            .strip_suffix(')')
            .and_then(|call| call.split_once('('))
            .filter(|_| self.find(expression).is_err());
        let (function, arguments) = call.unwrap_or(("identity", expression));
        let (function, mut arguments) = (
            function.trim().to_lowercase(),
            arguments.split(',').map(str::trim).collect::<Vec<_>>(),
        );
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
