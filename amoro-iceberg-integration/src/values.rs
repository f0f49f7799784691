//! Iceberg's binary form of a single value, which bounds and partition summaries use.

use amoro_optimizer::Scalar;
use arrow_schema::{DataType, TimeUnit};

pub(crate) fn to_bytes(value: &Scalar, data_type: &DataType) -> Vec<u8> {
    match (value, data_type) {
        (Scalar::Null, _) => Vec::new(),
        (Scalar::Boolean(value), _) => vec![u8::from(*value)],
        (Scalar::Integer(value), DataType::Int32 | DataType::Date32) => {
            (*value as i32).to_le_bytes().into()
        }
        (Scalar::Integer(value), _) => value.to_le_bytes().into(),
        (Scalar::Float(value), DataType::Float32) => (value.get() as f32).to_le_bytes().into(),
        (Scalar::Float(value), _) => value.get().to_le_bytes().into(),
        (Scalar::Decimal(value), _) => {
            let sign_bits = if *value < 0 { value.leading_ones() } else { value.leading_zeros() };
            value.to_be_bytes()[(sign_bits as usize - 1) / 8..].into()
        }
        (Scalar::Text(value), _) => value.as_bytes().into(),
        (Scalar::Bytes(value), _) => value.clone(),
    }
}

/// The length tells whether the value was written before its column was widened.
pub(crate) fn from_bytes(bytes: &[u8], data_type: &DataType) -> Option<Scalar> {
    use DataType::*;
    Some(match (data_type, bytes.len()) {
        (Boolean, 1) => Scalar::Boolean(bytes[0] != 0),
        (Int32 | Date32 | Int64, 4) => {
            Scalar::Integer(i32::from_le_bytes(*bytes.first_chunk()?).into())
        }
        (Timestamp(unit, _), 4) => {
            let day: i64 =
                if *unit == TimeUnit::Nanosecond { 86_400_000_000_000 } else { 86_400_000_000 };
            Scalar::Integer(day.checked_mul(i32::from_le_bytes(*bytes.first_chunk()?).into())?)
        }
        (Int64 | Time64(_) | Timestamp(..), 8) => {
            Scalar::Integer(i64::from_le_bytes(*bytes.first_chunk()?))
        }
        (Float32 | Float64, 4) => Scalar::float(f32::from_le_bytes(*bytes.first_chunk()?)),
        (Float64, 8) => Scalar::float(f64::from_le_bytes(*bytes.first_chunk()?)),
        (Decimal128(..), _) => Scalar::decimal_from_bytes(bytes)?,
        (Utf8, _) => Scalar::Text(std::str::from_utf8(bytes).ok()?.into()),
        (Binary | FixedSizeBinary(_), _) => Scalar::Bytes(bytes.into()),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_values() {
        use DataType::*;
        let [micros, nanos] =
            [TimeUnit::Microsecond, TimeUnit::Nanosecond].map(|unit| Timestamp(unit, None));
        let types = [
            Boolean,
            Int32,
            Int64,
            Date32,
            micros,
            nanos,
            Float32,
            Float64,
            Decimal128(38, 2),
            Utf8,
            Binary,
        ];
        amoro_fuzz::fuzz(&[&[1][..], b"Oslo", &[0x80; 8], &[0x7f; 16]], |bytes| {
            for data_type in &types {
                if let Some(value) = from_bytes(bytes, data_type) {
                    assert_eq!(from_bytes(&to_bytes(&value, data_type), data_type), Some(value));
                }
            }
            Ok::<_, ()>(())
        });
    }

    #[test]
    fn decimals_take_the_fewest_bytes() {
        let decimal = DataType::Decimal128(9, 2);
        for (value, bytes) in [
            (0, &[0][..]),
            (127, &[127]),
            (128, &[0, 128]),
            (-1, &[255]),
            (-128, &[128]),
            (-129, &[255, 127]),
        ] {
            assert_eq!(to_bytes(&Scalar::Decimal(value), &decimal), bytes);
            assert_eq!(from_bytes(bytes, &decimal), Some(Scalar::Decimal(value)));
        }
    }
}
