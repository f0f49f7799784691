//! How Java reads a column whose type has changed since a file was written.

use std::sync::Arc;

use amoro_api::{Error, Result};
use amoro_optimizer::Cast;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int8Type, Int16Type, Int32Type, Int64Type};
use arrow_array::{ArrayRef, BooleanArray, StringArray};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{DataType, TimeUnit};
use chrono::{DateTime, NaiveDateTime};

use crate::types::arguments;

pub(crate) fn date_time(ticks: i64, unit: &TimeUnit) -> Option<NaiveDateTime> {
    let time = match unit {
        TimeUnit::Nanosecond => Some(DateTime::from_timestamp_nanos(ticks)),
        TimeUnit::Microsecond => DateTime::from_timestamp_micros(ticks),
        _ => DateTime::from_timestamp_millis(ticks),
    };
    time.map(|time| time.naive_utc())
}

fn precision(spelled: &str) -> i64 {
    arguments(spelled).first().copied().unwrap_or(6).clamp(0, 9)
}

/// With at least as many decimals as the type has.
pub(crate) fn timestamp_text(time: NaiveDateTime, spelled: &str) -> String {
    let text = time.format("%F %T%.9f").to_string();
    let length = text.trim_end_matches('0').len().max(text.len() - 9 + precision(spelled) as usize);
    text[..length].trim_end_matches('.').into()
}

/// The length that values are cut to, and whether shorter ones are padded.
fn limit(spelled: &str) -> (i64, bool) {
    let is_padded = spelled.starts_with("CHAR") || spelled.starts_with("BINARY");
    let usual = if matches!(spelled, "STRING" | "BYTES") { i32::MAX.into() } else { 1 };
    (arguments(spelled).first().copied().unwrap_or(usual), is_padded)
}

fn exactly(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let failed = |e| {
        Error::corrupt("a value from before the column's type changed does not fit its new type")
            .with_source(e)
    };
    cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() }).map_err(failed)
}

/// Narrows as Java does, by dropping the high bits.
fn wrap(longs: &ArrayRef, to: &DataType) -> ArrayRef {
    let values = longs.as_primitive::<Int64Type>();
    match to {
        DataType::Int8 => Arc::new(values.unary::<_, Int8Type>(|value| value as i8)),
        DataType::Int16 => Arc::new(values.unary::<_, Int16Type>(|value| value as i16)),
        DataType::Int32 => Arc::new(values.unary::<_, Int32Type>(|value| value as i32)),
        _ => longs.clone(),
    }
}

fn booleans(texts: &ArrayRef, _: &DataType) -> Result<ArrayRef> {
    let parse = |text: &str| match text.to_lowercase().as_str() {
        "t" | "true" | "y" | "yes" | "1" => Ok(true),
        "f" | "false" | "n" | "no" | "0" => Ok(false),
        _ => Err(Error::corrupt(
            "a text from before the column became boolean is neither true nor false",
        )),
    };
    Ok(Arc::new(
        texts
            .as_string::<i32>()
            .iter()
            .map(|text| text.map(parse).transpose())
            .collect::<Result<BooleanArray>>()?,
    ))
}

/// `None` if we do not know Java's result for certain. Each type comes with its spelling.
pub(crate) fn between(
    (from, old): (&DataType, &str),
    (to, new): (&DataType, &str),
) -> Option<Cast> {
    use DataType::*;
    type Step = Box<dyn Fn(&ArrayRef, &DataType) -> Result<ArrayRef> + Send + Sync>;
    let holds_any = limit(new) == (i32::MAX.into(), false);
    let step: Step = match (from, to) {
        _ if from.is_integer() && to.is_integer() => {
            Box::new(|array, to| Ok(wrap(&cast(array, &Int64)?, to)))
        }
        _ if from.is_floating() && to.is_integer() => Box::new(|array, to| {
            let truncate =
                |value: f64| if *to == Int64 { value as i64 } else { (value as i32).into() };
            let longs = cast(array, &Float64)?
                .as_primitive::<Float64Type>()
                .unary::<_, Int64Type>(truncate);
            Ok(wrap(&(Arc::new(longs) as _), to))
        }),
        (_, Float32 | Float64 | Boolean) if from.is_integer() => Box::new(exactly),
        (Float32 | Float64, Float32 | Float64) => Box::new(exactly),
        (Boolean, _) if to.is_integer() => Box::new(exactly),
        // Both round half away from zero, and make null of what does not fit.
        (Int8 | Int16 | Int32 | Int64 | Decimal128(..), Decimal128(..)) => {
            Box::new(|array, to| Ok(cast(array, to)?))
        }
        (Utf8, Boolean) => Box::new(booleans),
        (Utf8, Int8 | Int16 | Int32 | Int64 | Float32 | Float64) => Box::new(exactly),
        (Utf8, Utf8) | (Binary, Binary) if !limit(new).1 && limit(new).0 >= limit(old).0 => {
            Box::new(exactly)
        }
        (Utf8, Binary)
        | (Binary | Boolean | Int8 | Int16 | Int32 | Int64 | Decimal128(..) | Date32, Utf8)
            if holds_any =>
        {
            Box::new(exactly)
        }
        (Date32, Timestamp(_, None)) => Box::new(exactly),
        (Timestamp(_, before), Timestamp(_, after))
            if before == after && precision(new) >= precision(old) =>
        {
            Box::new(exactly)
        }
        (Timestamp(unit, None), Utf8) if holds_any => {
            let (unit, old) = (*unit, old.to_owned());
            Box::new(move |array, _| {
                let text =
                    |ticks: Option<i64>| Some(timestamp_text(date_time(ticks?, &unit)?, &old));
                Ok(Arc::new(
                    cast(array, &Int64)?
                        .as_primitive::<Int64Type>()
                        .iter()
                        .map(text)
                        .collect::<StringArray>(),
                ))
            })
        }
        _ => return None,
    };
    let (from, to) = (from.clone(), to.clone());
    Some(Arc::new(move |stored| step(&exactly(stored, &from)?, &to)))
}

#[cfg(test)]
mod tests {
    use amoro_optimizer::filler;
    use serde_json::json;

    use super::*;
    use crate::types::TypeReader;

    /// Each line is a type as Paimon spells it.
    #[test]
    fn fuzz_changes_of_type() {
        let samples = [
            "TIMESTAMP(3)\nSTRING",
            "VARCHAR(10)\nVARCHAR(20)",
            "DECIMAL(10, 2)\nDECIMAL(38, 9)",
            "DOUBLE\nTINYINT",
            "TIMESTAMP(6) WITH LOCAL TIME ZONE\nTIMESTAMP_LTZ(9)",
            "DATE\nTIMESTAMP(9)",
            "BIGINT\nNUMERIC(5, 5)",
        ];
        amoro_fuzz::fuzz_text(&samples, |text| {
            let (old, new) = text.split_once('\n').unwrap_or_default();
            let field = |kind| json!({"id": 0, "name": "a", "type": format!("{kind} NOT NULL")});
            let fields = TypeReader::default().fields(&json!([field(old), field(new)]), 0)?;
            let cast = between((fields[0].data_type(), old), (fields[1].data_type(), new));
            let cast = cast.ok_or_else(|| Error::unsupported("no cast"))?;
            assert_eq!(
                cast(&filler(&fields[0].clone().into(), 1)?)?.data_type(),
                fields[1].data_type()
            );
            Ok::<_, Error>(())
        });
    }
}
