//! The first metadata file of a new table.

use std::sync::Arc;

use amoro_api::{Location, NewTable, Properties, Result};
use arrow_schema::{DataType, FieldRef, Fields};
use serde_json::json;

use crate::metadata::{Metadata, MetadataFile, parse_version};
use crate::order::SortOrder;
use crate::partition::FIRST_FIELD_ID;
use crate::paths::Paths;
use crate::schema::{SchemaWriter, TableSchema};
use crate::settings::{self, CODEC, METADATA_PATH};

pub(crate) fn first_metadata(
    location: &Location,
    table: &NewTable,
    catalog_defaults: &Properties,
) -> Result<MetadataFile> {
    let mut properties = settings::normalize_stored(&table.properties)?;
    let format_version =
        properties.remove("format-version").map_or(Ok(2), |text| parse_version(&text))?;
    for (key, value) in inherited_properties(catalog_defaults) {
        properties.entry(key).or_insert(value);
    }

    let mut writer = SchemaWriter { last_id: Some(0), is_v3: format_version > 2 };
    let mut schema =
        writer.struct_json(&with_required(table.schema.fields(), &table.key, ""), 0)?;
    let columns = TableSchema::parse(schema.clone())?.columns();
    schema["schema-id"] = 0.into();
    if !table.key.is_empty() {
        schema["identifier-field-ids"] = columns.key_ids(&table.key)?.into();
    }
    let fields = columns.spec_fields(&table.partitioning)?;
    let order = SortOrder::parse(&table.sort_order, &columns)?.with_id_among(&[]);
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
        "last-column-id": writer.last_id,
        "current-schema-id": 0,
        "schemas": [schema],
        "default-spec-id": 0,
        "partition-specs": [{"spec-id": 0, "fields": fields}],
        "last-partition-id": FIRST_FIELD_ID + fields.len() as i32 - 1,
        "default-sort-order-id": order.order_id,
        "sort-orders": [order],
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

    if format_version > 2 {
        // From v3 on, no snapshot is spelled as null.
        (json["next-row-id"], json["current-snapshot-id"]) = (0.into(), serde_json::Value::Null);
    }

    // A table that could not be opened or written is refused now rather than then.
    let metadata = Metadata::from_file(json.to_string().as_bytes())?;
    if !table.format.eq_ignore_ascii_case(crate::store::STORE) {
        metadata.check_is_plain()?;
    }
    let settings = settings::check_usable(&metadata, catalog_defaults)?;
    let folder = Paths::default().folder_for_writing(
        &metadata,
        &settings.get(&METADATA_PATH).value,
        "metadata",
    )?;
    MetadataFile::new(Arc::new(metadata), &settings, folder)
}

/// What a new table stores unless it says otherwise. Other engines never see our catalog's
/// defaults, and take an unset codec for gzip.
pub(crate) fn inherited_properties(catalog_defaults: &Properties) -> Properties {
    let mut inherited = catalog_defaults.clone();
    inherited.retain(|key, _| key.starts_with("write."));
    inherited.entry(CODEC.key().into()).or_insert_with(|| "zstd".into());
    inherited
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
