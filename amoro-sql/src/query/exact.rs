//! Casts that lose nothing, or else fail.

use std::sync::Arc;

use amoro_api::internal::has_excess_places;
use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::compute::cast_with_options;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::ArrowError;

use super::fit::STRICTLY;

pub(super) fn convert(values: &ArrayRef, wanted: &DataType) -> Result<ArrayRef, ArrowError> {
    let converted = cast_with_options(values, wanted, &STRICTLY)?;
    match cast_with_options(&converted, values.data_type(), &STRICTLY) {
        Ok(back) if *back == **values => Ok(converted),
        _ => Err(ArrowError::CastError("it would be rounded or cut".into())),
    }
}

pub(super) fn parse(texts: &ArrayRef, wanted: &DataType) -> Result<ArrayRef, ArrowError> {
    let checked = |text| match as_parsed(text, wanted) {
        Some(text) => Ok(text),
        None => Err(ArrowError::CastError(format!("'{text}' would be rounded or cut"))),
    };
    let texts = texts.as_string::<i32>().iter().map(|text| text.map(checked).transpose());
    let texts: ArrayRef = Arc::new(texts.collect::<Result<StringArray, _>>()?);
    cast_with_options(&texts, wanted, &STRICTLY)
}

/// The text to parse, unless it says more than the type can hold.
fn as_parsed<'a>(text: &'a str, wanted: &DataType) -> Option<&'a str> {
    use DataType::*;
    let text = if wanted.is_primitive() { text.trim() } else { text };
    if has_excess_places(text, wanted) {
        return None;
    }
    let is_infinite = |parsed: Option<f64>| {
        parsed.is_some_and(f64::is_infinite) && !text.to_lowercase().contains("inf")
    };
    // A float is a close value by nature, but a whole number is most likely an id.
    let is_rounded = |parsed: Option<f64>| {
        text.parse::<i128>().ok().zip(parsed).is_some_and(|(whole, float)| float as i128 != whole)
    };
    let fits = match wanted {
        _ if wanted.is_integer() => {
            let is_whole = |(_, zeros): &(&str, &str)| zeros.bytes().all(|digit| digit == b'0');
            return Some(text.split_once('.').filter(is_whole).map_or(text, |(whole, _)| whole));
        }
        Decimal128(_, scale) => *scale >= 0 && !text.contains(['e', 'E']),
        Float32 | Float64 => {
            let narrow = || text.parse::<f32>().ok().map(f64::from);
            let parsed = if *wanted == Float32 { narrow() } else { text.parse().ok() };
            !is_infinite(parsed) && !is_rounded(parsed)
        }
        Date32 => text.get(10..).is_none_or(|time| time.chars().all(|c| "T :.0Z+".contains(c))),
        _ => true,
    };
    fits.then_some(text)
}

#[cfg(test)]
mod tests {
    use DataType::*;
    use datafusion::arrow::datatypes::TimeUnit;

    use super::*;

    #[test]
    fn text_that_says_more_than_its_column_holds_is_refused() {
        let micros = Timestamp(TimeUnit::Microsecond, None);
        for (wanted, fitting, too_much) in [
            (Int64, " 10.00", "10.99"),
            (Int32, "-7", "1.0e3"),
            (Decimal128(9, 2), "1.230", "1.239"),
            (Float32, "1e30", "1e50"),
            (Float64, "0.1", "9007199254740993"),
            (Date32, "2024-01-01 00:00:00", "2024-01-01 13:45:00"),
            (micros.clone(), "2024-01-01T00:00:00.123456000", "2024-01-01T00:00:00.1234567"),
            (micros, "2024-01-01", "1704067200"),
        ] {
            let parsed = |text| parse(&(Arc::new(StringArray::from(vec![text])) as _), &wanted);
            assert!(parsed(fitting).is_ok() && parsed(too_much).is_err(), "{fitting} {too_much}");
        }
    }
}
