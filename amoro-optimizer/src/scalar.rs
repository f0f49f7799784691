use std::cmp::Ordering;
use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float32Type, Float64Type};
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Decimal128Array, FixedSizeBinaryArray,
    Float32Array, Float64Array, Int32Array, Int64Array, StringArray, new_null_array,
};
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

/// One value of a column, without its type: a partition value, a bound, a default or a literal.
///
/// Values stay equal when their column is widened, from int to long for example.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Scalar {
    Null,
    Boolean(bool),
    /// Also dates, times and timestamps, in their column's unit.
    Integer(#[serde(with = "as_text")] i64),
    Float(#[serde(with = "as_text")] Float),
    /// Unscaled.
    Decimal(#[serde(with = "as_text")] i128),
    Text(String),
    Bytes(Vec<u8>),
}

/// A float in total order, with one NaN that is above all numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Float(u64);

impl Float {
    /// The number.
    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

impl From<f64> for Float {
    fn from(value: f64) -> Self {
        Self(if value.is_nan() { f64::NAN } else { value }.to_bits())
    }
}

impl Ord for Float {
    fn cmp(&self, other: &Self) -> Ordering {
        self.get().total_cmp(&other.get())
    }
}

impl PartialOrd for Float {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl std::fmt::Display for Float {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.get())
    }
}

impl std::str::FromStr for Float {
    type Err = std::num::ParseFloatError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<f64>().map(Self::from)
    }
}

/// JSON numbers lose large integers and cannot be NaN.
mod as_text {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(
        value: &impl Display,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_str(value)
    }

    pub fn deserialize<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl Scalar {
    /// A float.
    pub fn float(value: impl Into<f64>) -> Self {
        Self::Float(value.into().into())
    }

    /// A decimal from big-endian two's complement.
    pub fn decimal_from_bytes(bytes: &[u8]) -> Option<Self> {
        let sign = i128::from(*bytes.first()? as i8 >> 7);
        let value = bytes.iter().fold(sign, |value, byte| value << 8 | i128::from(*byte));
        (bytes.len() <= 16).then_some(Self::Decimal(value))
    }

    /// The value in one row of an array.
    pub fn from_array(array: &dyn Array, row: usize) -> Result<Self> {
        if array.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(Self::Null);
        }
        Ok(match (array.data_type(), array.data_type().primitive_width()) {
            (DataType::Boolean, _) => Self::Boolean(array.as_boolean().value(row)),
            (DataType::Float32, _) => Self::float(array.as_primitive::<Float32Type>().value(row)),
            (DataType::Float64, _) => Self::float(array.as_primitive::<Float64Type>().value(row)),
            (DataType::Decimal128(..), _) => {
                Self::Decimal(array.as_primitive::<Decimal128Type>().value(row))
            }
            (DataType::Utf8, _) => Self::Text(array.as_string::<i32>().value(row).into()),
            (DataType::Binary, _) => Self::Bytes(array.as_binary::<i32>().value(row).into()),
            (DataType::FixedSizeBinary(_), _) => {
                Self::Bytes(array.as_fixed_size_binary().value(row).into())
            }
            (DataType::Int8, _) => Self::Integer(array.to_data().buffer::<i8>(0)[row].into()),
            (DataType::Int16, _) => Self::Integer(array.to_data().buffer::<i16>(0)[row].into()),
            (_, Some(4)) => Self::Integer(array.to_data().buffer::<i32>(0)[row].into()),
            (_, Some(8)) => Self::Integer(array.to_data().buffer::<i64>(0)[row]),
            (other, _) => return Err(Error::unsupported(format!("{other} is not a plain value"))),
        })
    }

    /// The value `rows` times over, as `data_type`.
    pub fn to_array(&self, data_type: &DataType, rows: usize) -> Result<ArrayRef> {
        let mismatch = || Error::corrupt(format!("{self:?} is not a value of type {data_type}"));
        let repeat = std::iter::repeat_n;
        let array: ArrayRef = match (self, data_type) {
            (Self::Null, _) => new_null_array(data_type, rows),
            (Self::Boolean(value), DataType::Boolean) => {
                Arc::new(BooleanArray::from(vec![*value; rows]))
            }
            (
                Self::Integer(value),
                DataType::Int8
                | DataType::Int16
                | DataType::Int32
                | DataType::Date32
                | DataType::Time32(_),
            ) => {
                Arc::new(Int32Array::from_value((*value).try_into().map_err(|_| mismatch())?, rows))
            }
            (
                Self::Integer(value),
                DataType::Int64 | DataType::Time64(_) | DataType::Timestamp(..),
            ) => Arc::new(Int64Array::from_value(*value, rows)),
            (Self::Float(value), DataType::Float32) => {
                Arc::new(Float32Array::from_value(value.get() as f32, rows))
            }
            (Self::Float(value), DataType::Float64) => {
                Arc::new(Float64Array::from_value(value.get(), rows))
            }
            (Self::Decimal(value), DataType::Decimal128(..)) => Arc::new(
                Decimal128Array::from_value(*value, rows).with_data_type(data_type.clone()),
            ),
            (Self::Text(value), DataType::Utf8) => Arc::new(StringArray::new_repeated(value, rows)),
            (Self::Bytes(value), DataType::Binary) => {
                Arc::new(BinaryArray::new_repeated(value, rows))
            }
            (Self::Bytes(value), DataType::FixedSizeBinary(width)) => {
                Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(
                    repeat(Some(value), rows),
                    *width,
                )?)
            }
            _ => return Err(mismatch()),
        };
        Ok(arrow_cast::cast(&array, data_type)?)
    }

    /// A lower bound of at most `length` characters or bytes.
    #[must_use]
    pub fn shortened_down(self, length: usize) -> Self {
        match self {
            Self::Text(text) => Self::Text(text.chars().take(length).collect()),
            Self::Bytes(bytes) => Self::Bytes(bytes.into_iter().take(length).collect()),
            other => other,
        }
    }

    /// An upper bound of at most `length` characters or bytes, if there is one.
    pub fn shortened_up(self, length: usize) -> Option<Self> {
        fn raise<T: Copy>(mut prefix: Vec<T>, next: impl Fn(T) -> Option<T>) -> Option<Vec<T>> {
            let raised = std::iter::from_fn(|| prefix.pop()).find_map(next)?;
            prefix.push(raised);
            Some(prefix)
        }
        Some(match self {
            Self::Text(text) if text.chars().nth(length).is_some() => {
                let raised =
                    raise(text.chars().take(length).collect(), |last| (last..=char::MAX).nth(1))?;
                Self::Text(raised.into_iter().collect())
            }
            Self::Bytes(bytes) if bytes.len() > length => {
                Self::Bytes(raise(bytes[..length].to_vec(), |last| last.checked_add(1))?)
            }
            other => other,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortened_upper_bound_is_still_above() {
        let up = |text: &str| Scalar::Text(text.into()).shortened_up(2);
        assert_eq!(up("ab"), Some(Scalar::Text("ab".into())));
        assert_eq!(up("añb"), Some(Scalar::Text("aò".into())));
        assert_eq!(up("a\u{d7ff}b"), Some(Scalar::Text("a\u{e000}".into())));
        assert_eq!(up("a\u{10ffff}b"), Some(Scalar::Text("b".into())));
        assert_eq!(Scalar::Bytes(vec![255, 255, 0]).shortened_up(2), None);
    }

    #[test]
    fn decimals_keep_their_sign() {
        assert_eq!(Scalar::decimal_from_bytes(&[0xff, 0x38]), Some(Scalar::Decimal(-200)));
        assert_eq!(Scalar::decimal_from_bytes(&[0x00, 0xc8]), Some(Scalar::Decimal(200)));
    }
}
