//! Hive's names for types.

use amoro_api::arrow_schema::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, TimeUnit};

use super::records::Column;

const MAX_DEPTH: usize = 64;

/// As [`Table::with_storage`](super::Table::with_storage) takes them.
pub fn columns_of(fields: &[FieldRef]) -> Vec<Column> {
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

/// Splits at the commas that are in no brackets.
fn arguments(list: &str) -> Vec<&str> {
    let mut level = 0;
    let is_separator = |c| {
        level += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        c == ',' && level == 0
    };
    list.split(is_separator).map(str::trim).collect()
}

fn decimal(digits: u8, scale: u8) -> Option<DataType> {
    let is_valid = (1..=DECIMAL128_MAX_PRECISION).contains(&digits) && scale <= digits;
    is_valid.then_some(DataType::Decimal128(digits, scale as i8))
}

fn parse(name: &str, spelled: &str, depth: usize) -> Option<Field> {
    if depth >= MAX_DEPTH {
        return None;
    }
    let (kind, rest) = spelled.trim().split_once(['<', '(']).unwrap_or((spelled.trim(), ">"));
    let parts = arguments(rest.strip_suffix(['>', ')'])?);
    let part = |name, spelled| parse(name, spelled, depth + 1);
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
        ("decimal", [digits, scale]) => decimal(digits.parse().ok()?, scale.parse().ok()?)?,
        ("array", [element]) => DataType::List(part("element", element)?.into()),
        ("map", [key, value]) => {
            let key = part("key", key)?.with_nullable(false);
            return Some(Field::new_map(
                name,
                "key_value",
                key,
                part("value", value)?,
                false,
                true,
            ));
        }
        ("struct", members) => {
            let members = members.iter().map(|member| {
                let (name, spelled) = member.split_once(':')?;
                part(name.trim_matches(['`', ' ']), spelled)
            });
            DataType::Struct(members.collect::<Option<Vec<_>>>()?.into())
        }
        _ => return None,
    };
    Some(Field::new(name, data_type, true))
}

#[cfg(test)]
mod tests {
    use amoro_fuzz::{fuzz_text, refusal};

    use super::*;

    const NESTED: &str = "struct<a:map<string,array<decimal(38,2)>>,b:struct<c:timestamp,d:date>>";

    #[test]
    fn a_type_is_spelled_as_it_was_read() {
        assert_eq!(spell(parse_type("c", NESTED).unwrap().data_type()), NESTED);
    }

    #[test]
    fn fuzz_types() {
        let samples = [NESTED, "STRUCT< `a b` : varchar(10), e:tinyint >", "array<decimal>"];
        fuzz_text(&samples, |text| {
            parse_type("c", text).map(|field| spell(field.data_type())).ok_or(())
        });
    }

    #[test]
    fn deep_types_and_impossible_decimals_are_refused() {
        let nested = |depth| format!("{}int{}", "array<".repeat(depth), ">".repeat(depth));
        assert!(parse_type("c", &nested(MAX_DEPTH - 1)).is_some());
        let decimals = ["0,0", "39,0", "5,6", "5,-1"].map(|both| format!("decimal({both})"));
        for spelled in [nested(MAX_DEPTH), nested(10_000)].iter().chain(&decimals) {
            refusal(spelled.as_bytes(), |_| parse_type("c", spelled).ok_or(()));
        }
    }
}
