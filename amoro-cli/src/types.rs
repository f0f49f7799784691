//! Column types as people type them.

use amoro::arrow_schema::{DataType, Field, TimeUnit};

use crate::arguments::split_list;

const MAX_DEPTH: usize = 32;

/// `NAME=TYPE`, `NAME:TYPE` or `NAME TYPE`.
pub fn parse_column(text: &str) -> Result<Field, String> {
    member(text, 0).ok_or_else(|| {
        "write it as NAME=TYPE, with a type such as int, long, double, string, date, timestamptz, decimal(9,2), list<string>, map<string,long> or struct<a:int>".into()
    })
}

fn member(text: &str, depth: usize) -> Option<Field> {
    let (name, kind) = text.split_once('=').or(text.trim().split_once([':', ' ']))?;
    field(name.trim(), kind.trim().trim_start_matches(':'), depth)
}

fn field(name: &str, text: &str, depth: usize) -> Option<Field> {
    use DataType::*;
    let inner = Some(depth + 1).filter(|depth| *depth <= MAX_DEPTH)?;
    let (word, arguments) = match text.trim().split_once(['(', '<', '[']) {
        Some((word, rest)) => (word, split_list(&[rest.strip_suffix([')', '>', ']'])?])),
        None => (text, Vec::new()),
    };
    let (word, utc) = (word.trim().to_lowercase(), || Some("UTC".into()));
    let data_type = match (word.as_str(), &arguments[..]) {
        ("boolean" | "bool", []) => Boolean,
        ("int" | "integer", []) => Int32,
        ("long" | "bigint", []) => Int64,
        ("float" | "real", []) => Float32,
        ("double", []) => Float64,
        ("string" | "varchar" | "text", []) => Utf8,
        ("binary", []) => Binary,
        ("date", []) => Date32,
        ("time", []) => Time64(TimeUnit::Microsecond),
        ("timestamp", []) => Timestamp(TimeUnit::Microsecond, None),
        ("timestamptz", []) => Timestamp(TimeUnit::Microsecond, utc()),
        ("timestamp_ns", []) => Timestamp(TimeUnit::Nanosecond, None),
        ("timestamptz_ns", []) => Timestamp(TimeUnit::Nanosecond, utc()),
        ("unknown", []) => Null,
        ("uuid", []) => {
            let extension = [("ARROW:extension:name".into(), "arrow.uuid".into())];
            return Some(
                Field::new(name, FixedSizeBinary(16), true).with_metadata(extension.into()),
            );
        }
        ("fixed", [length]) => FixedSizeBinary(length.parse().ok().filter(|length| *length > 0)?),
        ("decimal", [precision, scale]) => {
            let precision =
                precision.parse().ok().filter(|precision| (1..=38).contains(precision))?;
            Decimal128(
                precision,
                scale.parse().ok().filter(|scale| (0..=precision as i8).contains(scale))?,
            )
        }
        ("list" | "array", [element]) => List(field("element", element, inner)?.into()),
        ("map", [key, value]) => {
            let (key, value) =
                (field("key", key, inner)?.with_nullable(false), field("value", value, inner)?);
            return Some(Field::new_map(name, "key_value", key, value, false, true));
        }
        ("struct", [_, ..]) => {
            Struct(arguments.iter().map(|text| member(text, inner)).collect::<Option<_>>()?)
        }
        _ => return None,
    };
    Some(Field::new(name, data_type, true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_columns() {
        let samples = ["a=map<string,list<decimal(9,2)>>", "b struct<c:fixed[4], d uuid>"];
        amoro_fuzz::fuzz_text(&samples, parse_column);
    }

    #[test]
    fn nesting_has_a_limit() {
        let nested = |depth| format!("a={}int{}", "list<".repeat(depth), ">".repeat(depth));
        assert!(parse_column(&nested(MAX_DEPTH - 1)).is_ok());
        for depth in [MAX_DEPTH, 10_000] {
            let text = nested(depth);
            amoro_fuzz::refusal(text.as_bytes(), |_| parse_column(&text));
        }
    }
}
