//! Sorted rows that wait for the merge, in memory for as long as there is room.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use amoro_api::Result;
use arrow_array::Array;
use rayon::prelude::*;

use super::{Keyed, ROW_OVERHEAD};
use crate::batch::{batch_bytes, pack_batch, unpack_batch};
use crate::job::Job;
use crate::spill::{self, Spill};

/// How a sort divides its memory.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sizes {
    /// The rows that are sorted at once, or merged at once. Four such lots can be in hand.
    pub chunk: u64,
    pub block: u64,
    /// The most runs in one merge.
    pub runs: usize,
    resident: u64,
}

impl Sizes {
    pub fn within(budget: u64) -> Self {
        // Larger chunks would fall out of the processor's cache.
        let chunk = (budget / 8).clamp(256 << 10, 12 << 20);
        let block = (chunk / 48).max(32 << 10);
        let merging = (budget / 4).min(1 << 30);
        let runs = (merging / block).max(4) as usize;
        Self { chunk, block, runs, resident: budget.saturating_sub(4 * chunk + merging) }
    }
}

pub(super) struct RunStore {
    sizes: Sizes,
    resident: AtomicU64,
    disk: Arc<Spill>,
}

pub(super) struct Run {
    pub blocks: Vec<RunBlock>,
    last_key: Box<[u8]>,
}

pub(super) struct RunBlock {
    pub first_key: Box<[u8]>,
    pub bytes: u64,
    rows: Held,
}

enum Held {
    Memory(Keyed),
    Disk(spill::Block),
}

impl RunStore {
    pub fn new(job: &Arc<Job>, sizes: Sizes) -> Arc<Self> {
        Arc::new(Self { sizes, resident: AtomicU64::new(0), disk: Spill::new(job, 0) })
    }

    /// Takes at least one row, in order. May block on the disk.
    pub fn store(&self, rows: Keyed) -> Result<Run> {
        let (count, bytes) = (rows.keys.len(), batch_bytes(&rows.to_batch()?));
        let fits = self.resident.fetch_add(bytes, Relaxed) + bytes <= self.sizes.resident;
        let row_bytes = bytes / count as u64 + ROW_OVERHEAD;
        let block_rows = (self.sizes.block / row_bytes).max(1) as usize;
        let block = |start: usize| {
            let rows = rows.slice(start..count.min(start + block_rows));
            Ok(RunBlock {
                first_key: rows.keys.value(0).into(),
                bytes: batch_bytes(&rows.to_batch()?) + ROW_OVERHEAD * rows.keys.len() as u64,
                rows: match fits {
                    true => Held::Memory(rows),
                    false => Held::Disk(pack_batch(&rows.to_batch()?, &self.disk)?),
                },
            })
        };
        let blocks =
            (0..count).into_par_iter().step_by(block_rows).map(block).collect::<Result<_>>()?;
        Ok(Run { blocks, last_key: rows.keys.value(count - 1).into() })
    }
}

impl Run {
    /// Rows that follow on from the last run lengthen it.
    pub fn append_to(runs: &mut Vec<Self>, run: Self) {
        match runs.last_mut() {
            Some(last) if last.last_key <= run.blocks[0].first_key => {
                last.blocks.extend(run.blocks);
                last.last_key = run.last_key;
            }
            _ => runs.push(run),
        }
    }
}

impl RunBlock {
    /// May block on the disk.
    pub fn load(self) -> Result<Keyed> {
        match self.rows {
            Held::Memory(rows) => Ok(rows),
            Held::Disk(block) => Ok(Keyed::from_columns(unpack_batch(&block)?.columns().into())),
        }
    }
}
