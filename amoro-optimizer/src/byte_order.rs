//! Compares short byte strings without a call to `memcmp`, which costs more than the comparison.

use std::cmp::Ordering;

/// Bytes in unsigned order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ByteOrder<'a>(pub &'a [u8]);

impl Ord for ByteOrder<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let (mut ours, mut theirs) = (self.0, other.0);
        while let (Some((a, our_rest)), Some((b, their_rest))) =
            (ours.split_first_chunk(), theirs.split_first_chunk())
        {
            if a != b {
                return u64::from_be_bytes(*a).cmp(&u64::from_be_bytes(*b));
            }
            (ours, theirs) = (our_rest, their_rest);
        }
        ours.iter().cmp(theirs)
    }
}

impl PartialOrd for ByteOrder<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_slices() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut bytes = || {
            Vec::from_iter(
                (0..random.usize(..20)).map(|_| if random.u8(..9) == 0 { 255 } else { 0 }),
            )
        };
        for (a, b) in (0..2000).map(|_| (bytes(), bytes())) {
            assert_eq!(ByteOrder(&a).cmp(&ByteOrder(&b)), a.cmp(&b));
        }
    }
}
