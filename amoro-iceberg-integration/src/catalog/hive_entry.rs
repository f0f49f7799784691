//! How a table shows in the Hive Metastore and in Glue.

use amoro_api::{Error, Properties, Result, TableName};
use serde_json::Value;

use crate::metadata::{MAIN, Metadata};

pub(super) const POINTER: &str = "metadata_location";

/// `None` for a table of another format.
pub(super) fn pointer_in(parameters: &Properties) -> Option<&String> {
    let is_iceberg =
        parameters.get("table_type").is_some_and(|kind| kind.eq_ignore_ascii_case("iceberg"));
    parameters.get(POINTER).filter(|_| is_iceberg)
}

pub(super) fn require_pointer(parameters: &Properties, name: &TableName) -> Result<String> {
    pointer_in(parameters)
        .cloned()
        .ok_or_else(|| Error::unsupported(format!("`{name}` is not an Iceberg table")))
}

/// Moves the pointer, and brings the figures that Java has copied into the entry up to date.
pub(super) fn with_pointer(
    mut parameters: Properties,
    pointer: &str,
    metadata: &Metadata,
) -> Properties {
    parameters.insert("table_type".into(), "ICEBERG".into());
    if let Some(previous) = parameters.insert(POINTER.into(), pointer.into()) {
        parameters.insert("previous_metadata_location".into(), previous);
    }
    // Otherwise Hive's own DROP could still delete the files.
    if metadata.properties.get("gc.enabled").is_some_and(|flag| !flag.eq_ignore_ascii_case("true"))
    {
        parameters.insert("external.table.purge".into(), "false".into());
    }
    let snapshot = metadata.head_of(MAIN);
    let total = |key: &str| snapshot?.summary.get(key).cloned();
    for (key, value) in [
        ("numFiles", total("total-data-files")),
        ("numRows", total("total-records")),
        ("totalSize", total("total-files-size")),
        ("snapshot-count", Some(metadata.snapshots.len().to_string())),
        ("current-snapshot-id", snapshot.map(|snapshot| snapshot.snapshot_id.to_string())),
        (
            "current-snapshot-timestamp-ms",
            snapshot.map(|snapshot| snapshot.timestamp_ms.to_string()),
        ),
        ("current-snapshot-summary", None),
        ("current-schema", None),
        ("default-partition-spec", None),
        ("default-sort-order", None),
        // Java checks an encrypted table's metadata against this, and we refuse those.
        ("metadata_hash", None),
    ] {
        if let (Some(_), Some(value)) = (parameters.remove(key), value) {
            parameters.insert(key.into(), value);
        }
    }
    parameters
}

/// The name, the Hive type and the comment of each column.
pub(super) fn columns(metadata: &Metadata) -> Vec<(String, String, Option<String>)> {
    let column = |field: &Value| {
        let comment = field["doc"]
            .as_str()
            .map(|doc| doc.chars().filter(|c| !c.is_control()).take(255).collect());
        (field["name"].as_str().unwrap_or_default().into(), hive_type(&field["type"]), comment)
    };
    metadata.schema.json["fields"].as_array().into_iter().flatten().map(column).collect()
}

fn hive_type(iceberg: &Value) -> String {
    match (iceberg.as_str(), iceberg["type"].as_str()) {
        (Some(same @ ("boolean" | "int" | "float" | "double" | "date")), _) => same.into(),
        (Some("long"), _) => "bigint".into(),
        (Some("string" | "time" | "uuid" | "unknown"), _) => "string".into(),
        (Some(name), _) if name.starts_with("timestamp") => "timestamp".into(),
        (Some(name), _) if name.starts_with("decimal") => name.replace(' ', ""),
        (Some(_), _) => "binary".into(),
        (_, Some("list")) => format!("array<{}>", hive_type(&iceberg["element"])),
        (_, Some("map")) => {
            format!("map<{},{}>", hive_type(&iceberg["key"]), hive_type(&iceberg["value"]))
        }
        _ => {
            let member = |field: &Value| {
                format!(
                    "{}:{}",
                    field["name"].as_str().unwrap_or_default(),
                    hive_type(&field["type"])
                )
            };
            format!(
                "struct<{}>",
                iceberg["fields"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(member)
                    .collect::<Vec<_>>()
                    .join(",")
            )
        }
    }
}
