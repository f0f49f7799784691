//! Rules out most rows by their key's first column alone, before any key is encoded or hashed.
//!
//! It goes by the values and never by a footer's bounds, since a wrong bound would bring a deleted row back.

use arrow_array::{Array, UInt32Array};
use arrow_schema::DataType;

/// The range of the deleted numbers, and a bit for each. Neighbours share a cache line, so keys
/// that come in order are sifted at the speed of memory.
pub(super) struct Sieve {
    words: Vec<u64>,
    low: i64,
    high: i64,
}

const BITS_PER_KEY: u64 = 16;

impl Sieve {
    /// `None` unless the column holds whole numbers. It takes at most `limit` bytes, or one word.
    pub fn new(column: &DataType, keys: u64, limit: u64) -> Option<Self> {
        use DataType::*;
        let is_whole =
            matches!(column, Int32 | Int64 | Date32 | Time32(_) | Time64(_) | Timestamp(..));
        let words = (keys.saturating_mul(2 * BITS_PER_KEY) / 64).min(limit / 8).max(1);
        is_whole.then(|| Self { words: vec![0; 1 << words.ilog2()], low: i64::MAX, high: i64::MIN })
    }

    pub fn bytes(&self) -> u64 {
        size_of_val(&self.words[..]) as u64
    }

    /// The high bits are folded in, for ids that differ only there.
    #[inline]
    fn place(&self, number: i64) -> (usize, u64) {
        let (number, width) = (number as u64, self.words.len().trailing_zeros() + 6);
        let folded =
            number.wrapping_add((number >> width).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24);
        ((folded >> 6) as usize & (self.words.len() - 1), 1 << (folded & 63))
    }

    pub fn add(&mut self, column: &dyn Array) {
        each_number(column, |_, number| {
            let (word, bit) = self.place(number);
            self.words[word] |= bit;
            (self.low, self.high) = (self.low.min(number), self.high.max(number));
        });
    }

    /// The rows that may have been deleted; `None` is all of them.
    pub fn suspects(&self, column: &dyn Array) -> Option<UInt32Array> {
        if column.null_count() > 0 {
            return None;
        }
        // Free of branches, since scattered deletes defeat the branch predictor.
        let (mut rows, mut count) = (vec![0; column.len()], 0);
        each_number(column, |row, number| {
            let (word, bit) = self.place(number);
            let is_in_range = (self.low <= number) & (number <= self.high);
            rows[count] = row as u32;
            count += usize::from(is_in_range & (self.words[word] & bit != 0));
        });
        rows.truncate(count);
        (count < column.len()).then(|| rows.into())
    }
}

fn each_number(column: &dyn Array, mut visit: impl FnMut(usize, i64)) {
    let (data, rows) = (column.to_data(), 0..column.len());
    if column.data_type().primitive_width() == Some(4) {
        rows.zip(data.buffer::<i32>(0)).for_each(|(row, number)| visit(row, (*number).into()));
    } else {
        rows.zip(data.buffer::<i64>(0)).for_each(|(row, number)| visit(row, *number));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use arrow_array::{Date32Array, Int64Array};

    use super::*;

    #[test]
    fn every_deleted_number_is_a_suspect_and_few_others_are() {
        let mut random = fastrand::Rng::with_seed(1);
        for (start, stride) in [(0, 1), (-9000, 3), (i64::MIN, 1 << 22), (i64::MAX - 20_000, 1)] {
            let all = Int64Array::from_iter_values((0..20_000).map(|at| start + at * stride));
            let deleted: HashSet<u32> = (0..1000).map(|_| random.u32(7..10_000)).collect();
            let mut sieve = Sieve::new(all.data_type(), 1000, 1 << 20).unwrap();
            deleted.iter().for_each(|row| sieve.add(&all.slice(*row as usize, 1)));
            let suspects = sieve.suspects(&all.slice(7, 19_000)).unwrap();
            let suspects: HashSet<u32> = suspects.values().iter().map(|row| row + 7).collect();
            assert!(suspects.is_superset(&deleted) && suspects.len() < 2000);
            assert!(suspects.iter().all(|row| *row < 10_000));
        }
    }

    #[test]
    fn nulls_and_other_types_are_not_sifted() {
        let mut sieve = Sieve::new(&DataType::Date32, 0, 0).unwrap();
        sieve.add(&Date32Array::from(vec![Some(-5), None]));
        assert_eq!(sieve.suspects(&Date32Array::from(vec![9, -5])), Some(vec![1].into()));
        assert_eq!(sieve.suspects(&Date32Array::from(vec![Some(9), None])), None);
        for kind in [DataType::Float64, DataType::Utf8, DataType::Decimal128(9, 2)] {
            assert!(Sieve::new(&kind, 10, 1 << 20).is_none());
        }
    }
}
