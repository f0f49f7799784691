use std::collections::VecDeque;
use std::sync::Arc;

use amoro_api::Result;
use arrow_array::Array;
use rayon::prelude::*;

use super::runs::{Run, RunBlock, Sizes};
use super::{Keyed, Packing};
use crate::batch::partition_point;

/// Loads blocks in the order of their first keys. No row still to come sorts before the next
/// block's, so all rows up to it can go, and at most one block of each run stays in hand.
pub(super) struct RunMerge {
    waiting: VecDeque<RunBlock>,
    in_hand: Vec<Keyed>,
    step_bytes: u64,
    packing: Arc<Packing>,
}

impl RunMerge {
    pub fn new(runs: impl IntoIterator<Item = Run>, sizes: Sizes, packing: &Arc<Packing>) -> Self {
        let mut blocks: Vec<_> = runs.into_iter().flat_map(|run| run.blocks).collect();
        blocks.sort_by(|a, b| a.first_key.cmp(&b.first_key));
        Self {
            waiting: blocks.into(),
            in_hand: Vec::new(),
            step_bytes: sizes.chunk,
            packing: packing.clone(),
        }
    }

    /// May block on the disk.
    pub fn next(&mut self) -> Result<Option<Keyed>> {
        let (mut loading, mut bytes) = (Vec::new(), 0);
        while bytes < self.step_bytes
            && let Some(block) = self.waiting.pop_front()
        {
            bytes += block.bytes;
            loading.push(block);
        }
        self.in_hand
            .extend(loading.into_par_iter().map(RunBlock::load).collect::<Result<Vec<_>>>()?);

        let mut ready = Vec::new();
        for rows in std::mem::take(&mut self.in_hand) {
            let count = rows.keys.len();
            let end = self
                .waiting
                .front()
                .map_or(count, |next| partition_point(&rows.keys, |key| *key <= *next.first_key));
            ready.extend((end > 0).then(|| rows.slice(0..end)));
            self.in_hand.extend((end < count).then(|| rows.slice(end..count)));
        }
        if ready.is_empty() { Ok(None) } else { Keyed::in_order(&ready, &self.packing).map(Some) }
    }
}
