//! Casts of values that others wrote.

use amoro_api::internal::check_decimal_length;
use arrow_array::{Array, ArrayRef};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType};

/// A value that does not fit is an error, not a null.
pub(crate) fn cast_strictly(values: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    check_decimal_length(values, to)?;
    cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })
}

#[cfg(test)]
mod tests {
    use arrow_array::StringArray;

    use super::*;

    #[test]
    fn a_decimal_of_a_million_digits_is_refused() {
        let digits = "1".repeat(1 << 20);
        let error = amoro_fuzz::refusal(digits.as_bytes(), |_| {
            cast_strictly(&StringArray::from(vec![&*digits]), &DataType::Decimal128(38, 2))
        });
        assert!(error.to_string().contains("longer than 1000 bytes"), "{error}");
    }
}
