//! The tree of hash buckets. A file's node says which keys it can hold.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

/// Its id is the number of nodes on its level plus its index among them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Node(pub NonZeroU32);

impl Node {
    pub const ROOT: Self = Self(NonZeroU32::MIN);

    /// The one of `buckets`, a power of two, that holds a key with this hash.
    pub fn of(hash: u32, buckets: u32) -> Self {
        NonZeroU32::new(buckets | (hash & buckets.wrapping_sub(1))).map_or(Self::ROOT, Self)
    }

    /// The number of nodes on its level.
    pub fn buckets(self) -> u32 {
        1 << self.0.ilog2()
    }

    /// Its ancestor among `buckets`, or itself if it is on that level or above.
    pub fn within(self, buckets: u32) -> Self {
        Self::of(self.0.get(), buckets.min(self.buckets()))
    }

    /// Whether a key can be in both.
    pub fn overlaps(self, other: Self) -> bool {
        self.within(other.buckets()) == other.within(self.buckets())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_children_of_node_2_are_4_and_6() {
        let under_2 = |id: &u32| Node::of(*id, 4).overlaps(Node::of(0, 2));
        assert_eq!(Vec::from_iter((4..8).filter(under_2)), [4, 6]);
        assert_eq!(Node::of(22, 16).within(4).0.get(), 6);
        assert_eq!(Node::ROOT.within(4), Node::ROOT);
        assert!(Node::ROOT.overlaps(Node::of(3, 4)));
    }
}
