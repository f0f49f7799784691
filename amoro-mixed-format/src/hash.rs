//! Amoro's hash of a key, which is made of Java's `hashCode`s.

use amoro_api::{Error, Result};
use amoro_optimizer::fields::is_uuid;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field, Fields};

/// The hash of each row of `columns`, made positive.
pub(crate) fn hashes(fields: &Fields, columns: &[ArrayRef]) -> Result<Vec<u32>> {
    let mut hashes = vec![1i32; columns.first().map_or(0, |column| column.len())];
    for (field, column) in fields.iter().zip(columns) {
        add_column(&mut hashes, field, column)?;
    }
    Ok(hashes.into_iter().map(|hash| hash.saturating_abs() as u32).collect())
}

fn next(hash: i32, value: i32) -> i32 {
    hash.wrapping_mul(31).wrapping_add(value)
}

fn halves(value: i64) -> i32 {
    (value ^ (value >> 32)) as i32
}

fn of_bytes(bytes: &[u8]) -> i32 {
    bytes.iter().rev().fold(1, |hash, byte| next(hash, (*byte as i8).into()))
}

fn of_decimal(unscaled: i128, scale: i8) -> i32 {
    let words = [96, 64, 32, 0].map(|shift| (unscaled.unsigned_abs() >> shift) as i32);
    next(words.into_iter().fold(0, next).wrapping_mul(unscaled.signum() as i32), scale.into())
}

fn add_column(hashes: &mut [i32], field: &Field, column: &ArrayRef) -> Result<()> {
    fn add(hashes: &mut [i32], column: &ArrayRef, of_row: impl Fn(usize) -> i32) {
        let nulls = column.nulls();
        for (row, hash) in hashes.iter_mut().enumerate() {
            let is_null = nulls.is_some_and(|nulls| nulls.is_null(row));
            *hash = next(*hash, if is_null { 0 } else { of_row(row) });
        }
    }
    let data = column.to_data();
    match column.data_type() {
        DataType::Boolean => {
            let values = column.as_boolean();
            add(hashes, column, |row| if values.value(row) { 1231 } else { 1237 });
        }
        DataType::Int32 | DataType::Date32 => {
            let values = data.buffer::<i32>(0);
            add(hashes, column, |row| values[row]);
        }
        DataType::Int64 | DataType::Time64(_) | DataType::Timestamp(..) => {
            let values = data.buffer::<i64>(0);
            add(hashes, column, |row| halves(values[row]));
        }
        DataType::Float32 => {
            let values = column.as_primitive::<Float32Type>().values();
            let bits = |value: f32| if value.is_nan() { 0x7fc0_0000 } else { value.to_bits() };
            add(hashes, column, |row| bits(values[row]) as i32);
        }
        DataType::Float64 => {
            let values = column.as_primitive::<Float64Type>().values();
            let bits = |value: f64| if value.is_nan() { 0x7ff8 << 48 } else { value.to_bits() };
            add(hashes, column, |row| halves(bits(values[row]) as i64));
        }
        DataType::Decimal128(_, scale) => {
            let values = column.as_primitive::<Decimal128Type>().values();
            add(hashes, column, |row| of_decimal(values[row], *scale));
        }
        DataType::Utf8 => {
            let values = column.as_string::<i32>();
            add(hashes, column, |row| {
                values.value(row).encode_utf16().map(i32::from).fold(0, next)
            });
        }
        DataType::Binary => {
            let values = column.as_binary::<i32>();
            add(hashes, column, |row| of_bytes(values.value(row)));
        }
        DataType::FixedSizeBinary(_) if is_uuid(field) => {
            let values = column.as_fixed_size_binary();
            add(hashes, column, |row| {
                let words = values.value(row).as_chunks::<4>().0.iter();
                words.fold(0, |hash, word| hash ^ i32::from_be_bytes(*word))
            });
        }
        DataType::FixedSizeBinary(_) => {
            let values = column.as_fixed_size_binary();
            add(hashes, column, |row| of_bytes(values.value(row)));
        }
        other => {
            let name = field.name();
            return Err(Error::invalid(format!(
                "`{name}` is of type {other}, and cannot be a key"
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::*;

    use super::*;
    use crate::node::Node;

    #[test]
    fn keys_fall_into_the_nodes_that_amoro_gives_them() {
        let int = |value| Arc::new(Int32Array::from(vec![0, value]).slice(1, 1)) as ArrayRef;
        let text = |value| Arc::new(StringArray::from(vec![value])) as ArrayRef;
        let decimal = Decimal128Array::from(vec![-1234]).with_precision_and_scale(9, 2).unwrap();
        let new_year = TimestampMicrosecondArray::from(vec![1_704_067_200_000_000]);
        let cases: [(Vec<ArrayRef>, u32, u32, u32); 11] = [
            (vec![int(1)], 32, 4, 16),
            (vec![int(-100)], 69, 5, 21),
            (vec![int(2_147_483_617)], 2_147_483_647, 7, 31),
            (vec![Arc::new(Int64Array::from(vec![1_234_567_890_123]))], 1_912_276_467, 7, 19),
            (vec![text("amoro")], 92_939_103, 7, 31),
            (vec![text("\u{1F600}")], 1_772_930, 6, 18),
            (vec![int(1), text("a")], 1089, 5, 17),
            (vec![Arc::new(Date32Array::from(vec![19723]))], 19754, 6, 26),
            (vec![Arc::new(new_year)], 271_003_126, 6, 22),
            (vec![Arc::new(decimal)], 38221, 5, 29),
            (vec![Arc::new(BinaryArray::from_vec(vec![&[1, 2, 0xff]]))], 28924, 4, 28),
        ];
        for (columns, hash, of_4, of_16) in cases {
            let field = |column: &ArrayRef| Field::new("k", column.data_type().clone(), false);
            let found = hashes(&columns.iter().map(field).collect(), &columns).unwrap()[0];
            let nodes = [4, 16].map(|buckets| Node::of(found, buckets).0.get());
            assert_eq!((found, nodes), (hash, [of_4, of_16]), "{columns:?}");
        }
    }
}
