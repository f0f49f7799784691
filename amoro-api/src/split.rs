use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// One of the parts in which several readers share a scan. Of one snapshot, all parts together
/// hold each row once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "(u32, u32)", into = "(u32, u32)")]
pub struct Split {
    index: u32,
    count: u32,
}

impl Split {
    /// The part `index` of `count`, from 0.
    pub fn new(index: u32, count: u32) -> Result<Self> {
        match index < count {
            true => Ok(Self { index, count }),
            false => Err(Error::invalid(format!(
                "{count} parts have no part {index}; they count from 0"
            ))),
        }
    }

    /// For a format: which of the `units` that can be read apart, each a name and a size, are in
    /// this part. Parts are runs of names with about the same size, whatever the order of `units`.
    pub fn choose<K: Ord>(self, units: impl IntoIterator<Item = (K, u64)>) -> BTreeSet<K> {
        let units: BTreeMap<K, u128> =
            units.into_iter().map(|(name, bytes)| (name, u128::from(bytes) + 1)).collect();
        let (total, mut before) = (units.values().sum::<u128>(), 0);
        let is_chosen = |(_, bytes): &(K, u128)| {
            let middle = before + bytes / 2;
            before += bytes;
            middle * u128::from(self.count) / total == u128::from(self.index)
        };
        units.into_iter().filter(is_chosen).map(|(name, _)| name).collect()
    }
}

impl TryFrom<(u32, u32)> for Split {
    type Error = Error;

    fn try_from((index, count): (u32, u32)) -> Result<Self> {
        Self::new(index, count)
    }
}

impl From<Split> for (u32, u32) {
    fn from(split: Split) -> Self {
        (split.index, split.count)
    }
}
