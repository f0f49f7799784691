//! Hive's names for types.

use amoro_api::arrow_schema::{DataType, FieldRef};

/// As [`Table::with_storage`](super::Table::with_storage) takes them.
pub fn columns_of(fields: &[FieldRef]) -> Vec<(String, String, Option<String>)> {
    fields.iter().map(|field| (field.name().clone(), spell(field.data_type()), None)).collect()
}

fn spell(data_type: &DataType) -> String {
    let list = |parts: &[FieldRef], one: fn(&FieldRef) -> String| {
        Vec::from_iter(parts.iter().map(one)).join(",")
    };
    match data_type {
        DataType::Struct(members) => {
            format!(
                "struct<{}>",
                list(members, |member| format!("{}:{}", member.name(), spell(member.data_type())))
            )
        }
        DataType::List(element) => format!("array<{}>", spell(element.data_type())),
        DataType::Map(entries, _) => match entries.data_type() {
            DataType::Struct(pair) => {
                format!("map<{}>", list(pair, |part| spell(part.data_type())))
            }
            other => spell(other),
        },
        DataType::Decimal128(digits, scale) => format!("decimal({digits},{scale})"),
        DataType::Boolean => "boolean".into(),
        DataType::Int8 => "tinyint".into(),
        DataType::Int16 => "smallint".into(),
        DataType::Int32 => "int".into(),
        DataType::Int64 => "bigint".into(),
        DataType::Float32 => "float".into(),
        DataType::Float64 => "double".into(),
        DataType::Binary | DataType::FixedSizeBinary(_) => "binary".into(),
        DataType::Date32 => "date".into(),
        DataType::Timestamp(..) => "timestamp".into(),
        _ => "string".into(),
    }
}
