//! Types and names as SQL spells them, which is how every front end shows them.

use arrow_schema::{DataType, Field, TimeUnit};

/// The key under which a field names its extension type.
pub const EXTENSION_NAME: &str = "ARROW:extension:name";
const UUID: &str = "arrow.uuid";
/// Words that open a constraint where a column's name could stand.
const CONSTRAINTS: [&str; 2] = ["CONSTRAINT", "FOREIGN"];

/// Whether the field has Arrow's extension type for UUIDs.
pub fn is_uuid(field: &Field) -> bool {
    field.metadata().get(EXTENSION_NAME).is_some_and(|name| name == UUID)
}

/// Marks a field of 16 bytes as a UUID.
pub fn as_uuid(mut field: Field) -> Field {
    field.metadata_mut().insert(EXTENSION_NAME.into(), UUID.into());
    field
}

/// A column's type as `CREATE TABLE` takes it, such as `BIGINT` or `ARRAY<STRING>`.
pub fn type_name(field: &Field) -> String {
    use DataType::*;
    let inner =
        |field: &Field| type_name(field) + if field.is_nullable() { "" } else { " NOT NULL" };
    let digits = |unit: &TimeUnit| match unit {
        TimeUnit::Second => "(0)",
        TimeUnit::Millisecond => "(3)",
        TimeUnit::Microsecond => "",
        TimeUnit::Nanosecond => "(9)",
    };
    match field.data_type() {
        _ if is_uuid(field) => "UUID".into(),
        Null => "UNKNOWN".into(),
        Boolean => "BOOLEAN".into(),
        Int8 => "TINYINT".into(),
        Int16 => "SMALLINT".into(),
        Int32 => "INT".into(),
        Int64 => "BIGINT".into(),
        Float32 => "FLOAT".into(),
        Float64 => "DOUBLE".into(),
        Decimal128(precision, scale) => format!("DECIMAL({precision}, {scale})"),
        Utf8 | LargeUtf8 | Utf8View => "STRING".into(),
        Binary | LargeBinary | BinaryView => "BINARY".into(),
        FixedSizeBinary(length) => format!("FIXED({length})"),
        Date32 => "DATE".into(),
        Time32(unit) | Time64(unit) => format!("TIME{}", digits(unit)),
        Timestamp(unit, None) => format!("TIMESTAMP{}", digits(unit)),
        Timestamp(unit, Some(_)) => format!("TIMESTAMPTZ{}", digits(unit)),
        List(element) | LargeList(element) => format!("ARRAY<{}>", inner(element)),
        Map(entries, _) => match entries.data_type() {
            Struct(pair) if pair.len() == 2 => {
                format!("MAP<{}, {}>", type_name(&pair[0]), inner(&pair[1]))
            }
            other => other.to_string(),
        },
        Struct(members) => {
            let member = |field| format!("{}: {}", quoted_name(Field::name(field)), inner(field));
            format!(
                "STRUCT<{}>",
                members.iter().map(AsRef::as_ref).map(member).collect::<Vec<_>>().join(", ")
            )
        }
        other => other.to_string(),
    }
}

/// In double quotes, unless it needs none.
pub fn quoted_name(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
        && !CONSTRAINTS.contains(&name.to_uppercase().as_str());
    if is_plain { name.to_owned() } else { double_quoted(name) }
}

/// As a name that may hold anything.
pub fn double_quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
