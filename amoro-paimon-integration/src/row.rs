//! Paimon's binary rows, which hold partitions, keys and bounds, and whose hash picks a bucket.
//!
//! A row is a byte for its kind, a bit for each null, eight bytes for each field, and then the
//! values that do not fit those.

use amoro_api::{Error, Result};
use amoro_optimizer::Scalar;
use arrow_schema::{DataType, TimeUnit};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Bytes, which are hexadecimal in a plan. A row has the number of its fields before it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Blob(pub Vec<u8>);

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = hex::decode(String::deserialize(deserializer)?);
        bytes.map(Self).map_err(|_| serde::de::Error::custom("bytes are not hexadecimal"))
    }
}

fn header_bytes(fields: usize) -> usize {
    (fields + 71) / 64 * 8
}

fn ticks_per_milli(unit: &TimeUnit) -> i64 {
    match unit {
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1_000_000,
        _ => 1,
    }
}

impl Blob {
    pub fn row(values: &[Scalar], types: &[DataType]) -> Self {
        Self([&(values.len() as u32).to_be_bytes()[..], &encode(values, types)].concat())
    }

    pub fn values(&self, types: &[DataType]) -> Result<Vec<Scalar>> {
        let values = (0..types.len()).map(|at| self.value(at, types)).collect::<Option<_>>();
        values.ok_or_else(|| {
            Error::corrupt("a key or a partition in a manifest does not fit the table's columns")
        })
    }

    /// `None` if the row is damaged, or of other columns.
    pub fn value(&self, at: usize, types: &[DataType]) -> Option<Scalar> {
        let (count, row) = self.0.split_first_chunk()?;
        let slot: [u8; 8] = *row.get(header_bytes(types.len()) + 8 * at..)?.first_chunk()?;
        if u32::from_be_bytes(*count) as usize != types.len() {
            return None;
        }
        if row[(at + 8) / 8] >> (at % 8) & 1 == 1 {
            return Some(Scalar::Null);
        }
        let long = i64::from_le_bytes(slot);
        let low = i32::from_le_bytes(*slot.first_chunk()?);
        let outside = |length: usize| row.get((long >> 32) as u32 as usize..)?.get(..length);
        let bytes = || {
            if slot[7] >= 0x80 {
                slot.get(..usize::from(slot[7] & 0x7f))
            } else {
                outside(low as u32 as usize)
            }
        };
        Some(match &types[at] {
            DataType::Boolean => Scalar::Boolean(slot[0] != 0),
            DataType::Int8 => Scalar::Integer((low as i8).into()),
            DataType::Int16 => Scalar::Integer((low as i16).into()),
            DataType::Int32 | DataType::Date32 | DataType::Time32(_) => Scalar::Integer(low.into()),
            DataType::Int64 | DataType::Timestamp(TimeUnit::Millisecond, _) => {
                Scalar::Integer(long)
            }
            DataType::Float32 => Scalar::float(f32::from_bits(low as u32)),
            DataType::Float64 => Scalar::float(f64::from_bits(long as u64)),
            DataType::Decimal128(..=18, _) => Scalar::Decimal(long.into()),
            DataType::Decimal128(..) => Scalar::decimal_from_bytes(bytes()?)?,
            DataType::Timestamp(unit, _) => {
                let millis = i64::from_le_bytes(*outside(8)?.first_chunk()?);
                let ticks = ticks_per_milli(unit);
                Scalar::Integer(
                    millis.checked_mul(ticks)?.checked_add(i64::from(low) / (1_000_000 / ticks))?,
                )
            }
            DataType::Utf8 => Scalar::Text(std::str::from_utf8(bytes()?).ok()?.into()),
            DataType::Binary => Scalar::Bytes(bytes()?.into()),
            _ => return None,
        })
    }
}

fn encode(values: &[Scalar], types: &[DataType]) -> Vec<u8> {
    let header = header_bytes(values.len());
    let mut row = vec![0; header + 8 * values.len()];
    for (at, (value, data_type)) in values.iter().zip(types).enumerate() {
        let mut outside = |bytes: &[u8], room: usize, low: u64| {
            let start = row.len();
            row.extend_from_slice(bytes);
            row.resize(start + room, 0);
            (start as u64) << 32 | low
        };
        let mut bytes = |bytes: &[u8]| match bytes.len() {
            length @ ..8 => {
                bytes.iter().rev().fold(0, |slot, byte| slot << 8 | u64::from(*byte))
                    | (0x80 | length as u64) << 56
            }
            length => outside(bytes, length.next_multiple_of(8), length as u64),
        };
        let slot = match (value, data_type) {
            (Scalar::Text(text), _) => bytes(text.as_bytes()),
            (Scalar::Bytes(all), _) => bytes(all),
            (Scalar::Boolean(value), _) => u64::from(*value),
            (Scalar::Float(value), DataType::Float32) => (value.get() as f32).to_bits().into(),
            (Scalar::Float(value), _) => value.get().to_bits(),
            (Scalar::Decimal(value), DataType::Decimal128(..=18, _)) => *value as u64,
            (Scalar::Decimal(value), _) => {
                let sign_bytes = ((value ^ (value >> 127)).leading_zeros() as usize - 1) / 8;
                outside(&value.to_be_bytes()[sign_bytes..], 16, 16 - sign_bytes as u64)
            }
            (
                Scalar::Integer(time),
                DataType::Timestamp(unit @ (TimeUnit::Microsecond | TimeUnit::Nanosecond), _),
            ) => {
                let ticks = ticks_per_milli(unit);
                outside(
                    &time.div_euclid(ticks).to_le_bytes(),
                    8,
                    (time.rem_euclid(ticks) * (1_000_000 / ticks)) as u64,
                )
            }
            (Scalar::Integer(value), _) => {
                *value as u64 & u64::MAX >> (64 - 8 * data_type.primitive_width().unwrap_or(8))
            }
            // Java keeps room for these, so that they can be set later.
            (Scalar::Null, DataType::Decimal128(19.., _)) => outside(&[], 16, 0),
            (
                Scalar::Null,
                DataType::Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, _),
            ) => outside(&[], 8, 0),
            (Scalar::Null, _) => 0,
        };
        row[(at + 8) / 8] |= u8::from(*value == Scalar::Null) << (at % 8);
        row[header + 8 * at..][..8].copy_from_slice(&slot.to_le_bytes());
    }
    row
}

/// Java's default bucket function.
pub(crate) fn bucket_of(key: &[Scalar], types: &[DataType], buckets: i32) -> i32 {
    let hash = murmur3::murmur3_32(&mut &encode(key, types)[..], 42).unwrap_or_default();
    (hash as i32 % buckets).abs()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> (Vec<DataType>, Vec<Scalar>) {
        [
            (DataType::Int8, Scalar::Integer(-2)),
            (DataType::Utf8, Scalar::Text("seven77".into())),
            (DataType::Utf8, Scalar::Text("more than eight".into())),
            (DataType::Decimal128(30, 2), Scalar::Decimal(128)),
            (DataType::Decimal128(30, 2), Scalar::Null),
            (DataType::Decimal128(9, 2), Scalar::Decimal(-1)),
            (DataType::Float32, Scalar::float(1.5)),
            (DataType::Boolean, Scalar::Boolean(true)),
            (DataType::Binary, Scalar::Bytes(vec![0xff; 16])),
            (DataType::Timestamp(TimeUnit::Nanosecond, None), Scalar::Integer(1_000_000_007)),
            (DataType::Timestamp(TimeUnit::Microsecond, None), Scalar::Integer(-1)),
        ]
        .into_iter()
        .cycle()
        .take(64)
        .unzip()
    }

    #[test]
    fn values_survive_and_a_cut_row_is_an_error() {
        let (types, values) = sample();
        let row = Blob::row(&values, &types);
        assert_eq!(row.values(&types).unwrap(), values);
        assert!(
            (0..row.0.len()).all(|length| Blob(row.0[..length].into()).values(&types).is_err())
        );
    }

    #[test]
    fn fuzz_binary_rows() {
        let (types, values) = sample();
        amoro_fuzz::fuzz(&[Blob::row(&values, &types).0], |bytes| {
            let read = Blob(bytes.into()).values(&types)?;
            assert_eq!(Blob::row(&read, &types).values(&types).unwrap().len(), types.len());
            Ok::<_, Error>(())
        });
    }

    #[test]
    fn a_plan_holds_bytes_as_hexadecimal() {
        assert_eq!(serde_json::json!(Blob(vec![0, 0xaf])), "00af");
        assert_eq!(serde_json::from_str::<Blob>(r#""00af""#).unwrap(), Blob(vec![0, 0xaf]));
        assert!(serde_json::from_str::<Blob>(r#""00a""#).is_err());
    }
}
