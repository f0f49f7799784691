//! Parquet's physical types, as plain-encoded bytes with an order.

use std::hash::BuildHasher;

use multiversion::multiversion;

use crate::page::Plain;

/// Code is generic over this so that widths are constants and comparisons are inlined.
pub(super) trait Physical: Copy + Send + 'static {
    type Key<'a>: Ord + Copy;
    const HAS_NAN: bool = false;

    /// `None` for values that carry their length.
    fn width(self) -> Option<usize>;

    /// The value's place in the column's order; `None` for NaN.
    fn key(self, value: &[u8]) -> Option<Self::Key<'_>>;

    #[inline]
    fn hash(self, value: &[u8]) -> u64 {
        foldhash::fast::FixedState::default().hash_one(value)
    }

    /// Different values give different numbers. `None` for all but whole numbers.
    #[inline]
    fn integer(self, _value: &[u8]) -> Option<i64> {
        None
    }

    #[inline]
    fn count(self, values: Plain<'_>) -> usize {
        self.width()
            .map_or(values.offsets.len().saturating_sub(1), |width| values.data.len() / width)
    }

    /// Values `from..to` as they are encoded, length prefixes included.
    #[inline]
    fn encoded(self, values: Plain<'_>, from: usize, to: usize) -> &[u8] {
        match self.width() {
            Some(width) => &values.data[from * width..][..(to - from) * width],
            None => &values.data[values.offsets[from]..values.offsets[to]],
        }
    }

    #[inline]
    fn value(self, values: Plain<'_>, index: usize) -> &[u8] {
        let encoded = self.encoded(values, index, index + 1);
        if self.width().is_some() { encoded } else { &encoded[4..] }
    }

    #[inline]
    fn each(self, values: Plain<'_>) -> impl Iterator<Item = &[u8]> {
        (0..self.count(values)).map(move |index| self.value(values, index))
    }
}

macro_rules! number {
    ($name:ident, $native:ty, $key:ty, $has_nan:literal, |$value:ident| $to_key:expr) => {
        #[derive(Clone, Copy)]
        pub(super) struct $name;

        impl Physical for $name {
            type Key<'a> = $key;
            const HAS_NAN: bool = $has_nan;

            #[inline]
            fn width(self) -> Option<usize> {
                Some(size_of::<$native>())
            }

            #[inline]
            fn key(self, value: &[u8]) -> Option<$key> {
                let $value = <$native>::from_le_bytes(*value.first_chunk()?);
                $to_key
            }

            #[inline]
            fn integer(self, value: &[u8]) -> Option<i64> {
                self.key(value).filter(|_| !Self::HAS_NAN).map(i64::from)
            }

            #[inline]
            fn hash(self, value: &[u8]) -> u64 {
                let bytes = value.first_chunk().copied().unwrap_or_default();
                let bits = <$key>::from_le_bytes(bytes);
                foldhash::fast::FixedState::default().hash_one(bits)
            }
        }
    };
}

number!(Boolean, u8, u8, false, |value| Some(value));
number!(Int32, i32, i32, false, |value| Some(value));
number!(Int64, i64, i64, false, |value| Some(value));
number!(Float, f32, i32, true, |value| {
    let bits = value.to_bits() as i32;
    (!value.is_nan()).then_some(bits ^ ((bits >> 31) & i32::MAX))
});
number!(Double, f64, i64, true, |value| {
    let bits = value.to_bits() as i64;
    (!value.is_nan()).then_some(bits ^ ((bits >> 63) & i64::MAX))
});

/// Byte strings of a fixed width or of any, in unsigned order.
#[derive(Clone, Copy)]
pub(super) struct Binary(pub Option<usize>);

impl Physical for Binary {
    type Key<'a> = crate::ByteOrder<'a>;

    #[inline]
    fn width(self) -> Option<usize> {
        self.0
    }

    #[inline]
    fn key(self, value: &[u8]) -> Option<Self::Key<'_>> {
        Some(crate::ByteOrder(value))
    }
}

/// Big-endian two's complement of any width.
#[derive(Clone, Copy)]
pub(super) struct RaggedDecimal;

impl Physical for RaggedDecimal {
    type Key<'a> = i128;

    fn width(self) -> Option<usize> {
        None
    }

    fn key(self, value: &[u8]) -> Option<i128> {
        let sign = i128::from(*value.first().unwrap_or(&0) as i8 >> 7);
        Some(value.iter().fold(sign, |number, byte| number << 8 | i128::from(*byte)))
    }
}

/// Big-endian two's complement of a fixed width.
#[derive(Clone, Copy)]
pub(super) struct WideDecimal(pub usize);

impl Physical for WideDecimal {
    type Key<'a> = (i8, &'a [u8]);

    #[inline]
    fn width(self) -> Option<usize> {
        Some(self.0)
    }

    #[inline]
    fn key(self, value: &[u8]) -> Option<(i8, &[u8])> {
        Some((*value.first()? as i8, value))
    }
}

/// The least and greatest of some values, NaN aside.
#[derive(Debug, Clone)]
pub(crate) struct Bounds {
    pub min: Vec<u8>,
    pub max: Vec<u8>,
}

pub(super) fn bounds<'a, T: Physical>(
    physical: T,
    values: impl Iterator<Item = &'a [u8]>,
) -> Option<Bounds> {
    let mut keyed = values.filter_map(|value| Some((physical.key(value)?, value)));
    let first = keyed.next()?;
    let (mut min, mut max) = (first, first);
    for entry in keyed {
        if entry.0 < min.0 {
            min = entry;
        } else if entry.0 > max.0 {
            max = entry;
        }
    }
    Some(Bounds { min: min.1.to_vec(), max: max.1.to_vec() })
}

/// The same for values that lie in a row. Whole numbers are compared several at a time.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn plain_bounds<T: Physical>(physical: T, values: Plain<'_>) -> Option<Bounds> {
    let width = match physical.width() {
        Some(width) if physical.integer(values.data).is_some() => width,
        _ => return bounds(physical, physical.each(values)),
    };
    let numbers = values.data.chunks_exact(width).filter_map(|value| physical.integer(value));
    let (min, max) = numbers.fold((i64::MAX, i64::MIN), |(a, b), n| (a.min(n), b.max(n)));
    let encoded = |number: i64| number.to_le_bytes()[..width].to_vec();
    Some(Bounds { min: encoded(min), max: encoded(max) })
}

/// A growing list of plain values.
pub(super) struct PlainBuffer {
    pub data: Vec<u8>,
    pub offsets: Vec<usize>,
}

impl PlainBuffer {
    pub fn new() -> Self {
        Self { data: Vec::new(), offsets: vec![0] }
    }

    #[inline]
    pub fn view(&self) -> Plain<'_> {
        Plain { data: &self.data, offsets: &self.offsets }
    }

    pub fn clear(&mut self) {
        self.data.clear();
        self.offsets.truncate(1);
    }

    /// Appends values `from..to`.
    #[inline]
    pub fn extend<T: Physical>(&mut self, physical: T, values: Plain<'_>, from: usize, to: usize) {
        if physical.width().is_none() {
            let (base, start) = (self.data.len(), values.offsets[from]);
            self.offsets.extend(values.offsets[from + 1..=to].iter().map(|end| base + end - start));
        }
        self.data.extend_from_slice(physical.encoded(values, from, to));
    }

    /// Appends the values at `indices`.
    pub fn gather<T: Physical>(&mut self, physical: T, values: Plain<'_>, indices: &[u32]) {
        let picked = indices
            .iter()
            .map(|index| physical.encoded(values, *index as usize, *index as usize + 1));
        match physical.width() {
            Some(width) => {
                let start = self.data.len();
                self.data.resize(start + indices.len() * width, 0);
                let slots = self.data[start..].chunks_exact_mut(width);
                slots.zip(picked).for_each(|(slot, value)| slot.copy_from_slice(value));
            }
            None => self.offsets.extend(picked.map(|value| {
                self.data.extend_from_slice(value);
                self.data.len()
            })),
        }
    }
}
