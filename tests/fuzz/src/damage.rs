//! The ways in which a sample is damaged.

use fastrand::Rng;

/// Values at which lengths, offsets and sums go wrong.
const EDGES: [i64; 12] = [
    0,
    -1,
    0x7f,
    0x80,
    0x7fff,
    0xffff,
    1 << 27,
    i32::MAX as i64,
    i32::MIN as i64,
    u32::MAX as i64,
    i64::MAX,
    i64::MIN,
];

/// A sample with one to four faults.
pub(crate) fn one_of(samples: &[&[u8]], random: &mut Rng) -> Vec<u8> {
    let mut bytes = samples[random.usize(..samples.len())].to_vec();
    for _ in 0..[1, 1, 2, 4][random.usize(..4)] {
        let at = random.usize(..=bytes.len());
        let (replaced, new) = fault(&bytes[at..], samples, random);
        bytes.splice(at..(at + replaced).min(bytes.len()), new);
    }
    bytes
}

/// How many bytes at the start of `rest` give way, and to what.
fn fault(rest: &[u8], samples: &[&[u8]], random: &mut Rng) -> (usize, Vec<u8>) {
    let first = rest.first().copied().unwrap_or_default();
    let edge = EDGES[random.usize(..EDGES.len())];
    let width = 1 << random.usize(..4);
    let few = random.usize(1..=8).min(rest.len());
    match random.u8(..12) {
        0 => (1, vec![first ^ (1 << random.u8(..8))]),
        1 => (1, vec![first.wrapping_add_signed(random.i8(-4..=4))]),
        2 => (1, vec![random.u8(..)]),
        3 => (width, edge.to_le_bytes()[..width].to_vec()),
        4 => (width, edge.to_be_bytes()[8 - width..].to_vec()),
        5 => (1, varint(edge as u64)),
        6 => (few.min(2), edge.to_string().into_bytes()),
        7 => (0, random.char(..).to_string().into_bytes()),
        8 => (few, Vec::new()),
        9 => (rest.len(), Vec::new()),
        // Many repeats of an opening bracket, or of a list's header, nest deeply.
        10 => (0, rest[..few].repeat(1 << random.usize(..13))),
        _ => {
            let other = samples[random.usize(..samples.len())];
            let from = random.usize(..=other.len());
            (few, other[from..random.usize(from..=other.len())].to_vec())
        }
    }
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}
