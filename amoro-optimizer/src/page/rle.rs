//! Parquet's hybrid of run-length encoding and bit packing, for levels and dictionary indices.

use amoro_api::Result;
use multiversion::multiversion;

use super::{damaged, put_varint, take_varint};

/// Literal runs stay within what a one-byte header counts, as every other writer's do.
const MAX_LITERAL: usize = 63 * 8;
/// A group of eight values, and room to load a whole word at its last one.
const WINDOW: usize = 40;

/// A level or an index.
pub(crate) trait Small: Copy + Ord + Default + Into<u32> {
    fn narrow(value: u32) -> Self;
}

impl Small for u8 {
    fn narrow(value: u32) -> Self {
        value as u8
    }
}

impl Small for u32 {
    fn narrow(value: u32) -> Self {
        value
    }
}

/// Calls a kernel with the bit width as a constant, which lets the compiler unroll it.
macro_rules! with_width {
    ($width:expr, $kernel:ident $arguments:tt) => {
        with_width!($width, $kernel $arguments,
            1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32)
    };
    ($width:expr, $kernel:ident $arguments:tt, $($constant:literal)*) => {
        match $width {
            $($constant => $kernel::<_, $constant> $arguments,)*
            _ => {}
        }
    };
}

/// The bits needed for values up to `max`.
pub(crate) fn bit_width(max: u32) -> usize {
    (u32::BITS - max.leading_zeros()) as usize
}

/// The greatest of `values`, or 0.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn highest<T: Small>(values: &[T]) -> u32 {
    values.iter().fold(T::default(), |highest, value| highest.max(*value)).into()
}

/// Whether `input` starts with a run of at least `count` times the one-byte `value`.
pub(crate) fn is_run_of(mut input: &[u8], value: u8, count: usize) -> bool {
    let long_run =
        take_varint(&mut input).is_some_and(|head| head & 1 == 0 && head >> 1 >= count as u64);
    long_run && input.first() == Some(&value)
}

/// Replaces `out` with the first `count` values of `input`.
pub(crate) fn decode<T: Small>(
    mut input: &[u8],
    width: usize,
    count: usize,
    out: &mut Vec<T>,
) -> Result<()> {
    if width > 32 {
        return Err(damaged("a bit width above 32"));
    }
    out.clear();
    while out.len() < count {
        let head = take_varint(&mut input).ok_or_else(|| damaged("too few values"))?;
        let (start, length) = (out.len(), (head >> 1) as usize);
        if head & 1 == 0 {
            let bytes = input.split_off(..width.div_ceil(8)).ok_or_else(|| damaged("a cut run"))?;
            let value = bytes.iter().rev().fold(0, |value, byte| value << 8 | u32::from(*byte));
            out.resize(start + length.min(count - start), T::narrow(value));
        } else {
            let wanted = length.saturating_mul(8).min(count - start);
            // Some writers leave out the padding of the last group.
            if input.len() < (wanted * width).div_ceil(8) {
                return Err(damaged("cut bit-packed values"));
            }
            out.resize(start + wanted.next_multiple_of(8), T::default());
            with_width!(width, unpack(input, &mut out[start..]));
            input = input.get(length.saturating_mul(width)..).unwrap_or_default();
        }
    }
    out.truncate(count);
    Ok(())
}

#[multiversion(targets("x86_64+avx2"))]
fn unpack<T: Small, const WIDTH: usize>(input: &[u8], out: &mut [T]) {
    for (index, group) in out.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        let rest = &input[index * WIDTH..];
        let mut padded;
        let window = match rest.first_chunk::<WINDOW>() {
            Some(window) => window,
            None => {
                padded = [0; WINDOW];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        for (slot, value) in group.iter_mut().enumerate() {
            let bit = slot * WIDTH;
            let word = u64::from_le_bytes(std::array::from_fn(|byte| window[bit / 8 + byte]));
            *value = T::narrow((word >> (bit % 8) & ((1 << WIDTH) - 1)) as u32);
        }
    }
}

/// Appends `values`, none of which needs more than `width` bits.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn encode<T: Small>(values: &[T], width: usize, out: &mut Vec<u8>) {
    let (mut literal, mut at) = (0, 0);
    while let Some(group) = values[at..].first_chunk::<16>() {
        // Not `!=` on arrays, which is a call to `memcmp`.
        if group.iter().fold(false, |differs, value| differs | (*value != group[0])) {
            at += 8;
            continue;
        }
        put_literals(&values[literal..at], width, out);
        let length = values[at..].iter().take_while(|value| **value == group[0]).count();
        put_run(group[0].into(), length, width, out);
        at += length;
        literal = at;
    }
    put_literals(&values[literal..], width, out);
}

/// Appends `length` times `value`.
pub(crate) fn put_run(value: u32, length: usize, width: usize, out: &mut Vec<u8>) {
    put_varint((length as u64) << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
}

fn put_literals<T: Small>(values: &[T], width: usize, out: &mut Vec<u8>) {
    for run in values.chunks(MAX_LITERAL) {
        out.push((run.len().div_ceil(8) << 1 | 1) as u8);
        let (groups, tail) = run.as_chunks::<8>();
        with_width!(width, pack(groups, out));
        if !tail.is_empty() {
            let padded = [std::array::from_fn(|slot| tail.get(slot).copied().unwrap_or_default())];
            with_width!(width, pack(&padded, out));
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn pack<T: Small, const WIDTH: usize>(groups: &[[T; 8]], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + groups.len() * WIDTH, 0);
    for (group, packed) in groups.iter().zip(out[start..].as_chunks_mut::<WIDTH>().0) {
        let mut words = [0u64; 5];
        for (slot, value) in group.iter().enumerate() {
            let (bit, value) = (slot * WIDTH, u64::from((*value).into()));
            words[bit / 64] |= value << (bit % 64);
            if bit % 64 + WIDTH > 64 {
                words[bit / 64 + 1] |= value >> (64 - bit % 64);
            }
        }
        packed.copy_from_slice(&words.map(u64::to_le_bytes).as_flattened()[..WIDTH]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packs_as_the_specification_shows() {
        let mut out = Vec::new();
        encode(&[0u8, 1, 2, 3, 4, 5, 6, 7], 3, &mut out);
        assert_eq!(out, [3, 0b1000_1000, 0b1100_0110, 0b1111_1010]);
    }

    #[test]
    fn every_width_survives_a_round_trip() {
        let mut random = fastrand::Rng::with_seed(1);
        for width in 1..=32 {
            let mut values = Vec::new();
            while values.len() < 2000 {
                let repeats = if random.u8(..20) == 0 { random.usize(1..70) } else { 1 };
                values.extend(std::iter::repeat_n(random.u32(..) >> (32 - width), repeats));
            }
            let (mut bytes, mut decoded) = (Vec::new(), Vec::<u32>::new());
            encode(&values, width, &mut bytes);
            decode(&bytes, width, values.len(), &mut decoded).unwrap();
            assert_eq!(decoded, values, "width {width}");
            assert!(decode(&bytes[..bytes.len() / 2], width, values.len(), &mut decoded).is_err());
        }
    }
}
