//! What to check before Arrow parses a number or a time.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_schema::{ArrowError, DataType, TimeUnit};

/// Arrow parses a decimal's digits by recursion, so enough of them would overflow the stack.
const MAX_DECIMAL_BYTES: usize = 1000;

/// Fails if casting `values` to `to` would parse a decimal that is too long.
pub fn check_decimal_length(values: &dyn Array, to: &DataType) -> Result<(), ArrowError> {
    if matches!(to, DataType::Decimal128(..)) && longest_text(values) > MAX_DECIMAL_BYTES {
        let why = format!("a decimal is longer than {MAX_DECIMAL_BYTES} bytes");
        return Err(ArrowError::CastError(why));
    }
    Ok(())
}

/// In bytes, at any depth.
pub fn longest_text(values: &dyn Array) -> usize {
    let longest = match values.data_type() {
        DataType::Utf8 => values.as_string::<i32>().iter().flatten().map(str::len).max(),
        DataType::LargeUtf8 => values.as_string::<i64>().iter().flatten().map(str::len).max(),
        DataType::Utf8View => values.as_string_view().iter().flatten().map(str::len).max(),
        _ => {
            let children = values.to_data().child_data().to_vec().into_iter();
            children.map(|child| longest_text(&arrow_array::make_array(child))).max()
        }
    };
    longest.unwrap_or(0)
}

/// Whether `text` has more digits after its point than `to` keeps. Arrow would round or cut them.
pub fn has_excess_places(text: &str, to: &DataType) -> bool {
    use DataType::{Decimal128, Time32, Time64, Timestamp};
    let kept = match to {
        Decimal128(_, scale) => usize::try_from(*scale).unwrap_or(0),
        Timestamp(unit, _) | Time32(unit) | Time64(unit) => match unit {
            TimeUnit::Second => 0,
            TimeUnit::Millisecond => 3,
            TimeUnit::Microsecond => 6,
            TimeUnit::Nanosecond => 9,
        },
        _ if to.is_integer() => 0,
        _ => return false,
    };
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    let digits = fraction.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    digits.trim_end_matches('0').len() > kept
}
