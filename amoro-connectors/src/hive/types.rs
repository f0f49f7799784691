//! Hive's names for types.

use amoro_api::arrow_schema::{DataType, Field, FieldRef, TimeUnit};

const MAX_DEPTH: usize = 64;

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

/// A column of a type as Hive spells it, unless we do not know that type.
pub fn parse_type(name: &str, spelled: &str) -> Option<Field> {
    parse(name, spelled, 0)
}

fn parse(name: &str, spelled: &str, depth: usize) -> Option<Field> {
    let (kind, rest) = spelled.trim().split_once(['<', '(']).unwrap_or((spelled.trim(), ">"));
    let (inner, mut level) = (rest.strip_suffix(['>', ')']).filter(|_| depth < MAX_DEPTH)?, 0);
    let is_separator = |c| {
        level += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        c == ',' && level == 0
    };
    let (parts, part) =
        (Vec::from_iter(inner.split(is_separator).map(str::trim)), |name, spelled| {
            parse(name, spelled, depth + 1)
        });
    let data_type = match (kind.to_lowercase().as_str(), &parts[..]) {
        ("boolean", _) => DataType::Boolean,
        ("tinyint", _) => DataType::Int8,
        ("smallint", _) => DataType::Int16,
        ("int" | "integer", _) => DataType::Int32,
        ("bigint", _) => DataType::Int64,
        ("float", _) => DataType::Float32,
        ("double", _) => DataType::Float64,
        ("string" | "varchar" | "char", _) => DataType::Utf8,
        ("binary", _) => DataType::Binary,
        ("date", _) => DataType::Date32,
        ("timestamp", _) => DataType::Timestamp(TimeUnit::Microsecond, None),
        ("decimal", [""]) => DataType::Decimal128(10, 0),
        ("decimal", [digits, scale]) => {
            DataType::Decimal128(digits.parse().ok()?, scale.parse().ok()?)
        }
        ("array", [element]) => DataType::List(part("element", element)?.into()),
        ("map", [key, value]) => {
            return Some(Field::new_map(
                name,
                "key_value",
                part("key", key)?.with_nullable(false),
                part("value", value)?,
                false,
                true,
            ));
        }
        ("struct", members) => {
            let members = members.iter().map(|member| {
                member
                    .split_once(':')
                    .and_then(|(name, spelled)| part(name.trim_matches(['`', ' ']), spelled))
            });
            DataType::Struct(members.collect::<Option<Vec<_>>>()?.into())
        }
        _ => return None,
    };
    Some(Field::new(name, data_type, true))
}
