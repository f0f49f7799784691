//! Log files: blocks of records, deletes and commands, each with the instant that wrote it.

mod blocks;
mod content;
#[cfg(test)]
mod tests;
mod write;

use amoro_api::{Context, Result, StoredFile};

pub(crate) use blocks::{Block, BlockKind, Header, read_blocks};
pub(crate) use content::{Delete, avro_records, deletes, record_count};
pub(crate) use write::{avro_block, block, delete_block, rollback_block};

use crate::gather;
use crate::state::State;
use crate::support::refusal;

/// What a slice's logs hold.
#[derive(Debug, Default)]
pub(crate) struct Replay {
    /// The committed records and deletes, in order.
    pub blocks: Vec<Block>,
    /// One for each stretch that was passed over, as Hudi passes over it.
    pub damage: Vec<String>,
    pub rollbacks: u64,
    /// The pending instants that have written blocks.
    pub unsettled: Vec<String>,
    pub is_log_compacted: bool,
}

impl Replay {
    /// Reads the blocks' headers only.
    pub async fn read(
        logs: &[StoredFile],
        state: &State,
        until: Option<&str>,
        context: &Context,
    ) -> Result<Self> {
        let mut replay = Self::default();
        let mut standing = Vec::<Block>::new();
        for (file, log) in
            gather(logs.iter().map(|file| read_blocks(file, context))).await?.into_iter().zip(logs)
        {
            if let Some(due) = state
                .recorded_size(log.location.name())
                .filter(|due| log.bytes < *due && file.damage.is_empty())
            {
                replay.damage.push(format!("{} is cut to {} of its {due} bytes, and the lost blocks are passed over as Hudi does", log.location, log.bytes));
            }
            replay.damage.extend(file.damage);
            for block in file.blocks {
                match (block.kind, block.header(Header::Command)) {
                    (BlockKind::Command, "0") => {
                        standing.retain(|earlier| {
                            earlier.header(Header::Instant) != block.header(Header::Target)
                        });
                        replay.rollbacks += 1;
                    }
                    (BlockKind::Command, other) => {
                        return Err(refusal(format!("the log command `{other}`")));
                    }
                    (BlockKind::Cdc, _) => {}
                    _ => standing.push(block),
                }
            }
        }
        for block in standing {
            let instant = block.header(Header::Instant);
            if !state.is_committed(instant, context).await? {
                replay
                    .unsettled
                    .extend(state.timeline.write(instant).map(|write| write.time.clone()));
            } else if until.is_none_or(|until| instant <= until) {
                replay.admit(block)?;
            }
        }
        Ok(replay)
    }

    fn admit(&mut self, block: Block) -> Result<()> {
        if block.header(Header::IsPartial) == "true" {
            return Err(refusal(format!("partial updates (in {})", block.location)));
        }
        if !matches!(block.kind, BlockKind::Avro | BlockKind::Parquet | BlockKind::Delete) {
            return Err(refusal(format!(
                "log blocks of the kind {:?} (in {})",
                block.kind, block.location
            )));
        }
        // A log compaction's block says again what those before it say, so they stand in for it.
        let sources = block.header(Header::CompactedInstants);
        let is_here = |source: &str| {
            self.blocks.iter().any(|earlier| earlier.header(Header::Instant) == source)
        };
        match sources {
            "" => self.blocks.push(block),
            _ if self.is_log_compacted || sources.split(',').all(is_here) => {
                self.is_log_compacted = true
            }
            _ => {
                return Err(refusal(format!(
                    "a log compaction whose sources are gone (in {})",
                    block.location
                )));
            }
        }
        Ok(())
    }

    /// Fails unless these logs may be rewritten.
    pub async fn check_rewritable(&self, context: &Context) -> Result<()> {
        if self.is_log_compacted {
            return Err(refusal("log compaction"));
        }
        for block in self.blocks.iter().filter(|block| block.kind == BlockKind::Delete) {
            content::check_deletes(&mut &block.read(block.content.start, 8, context).await?[..])?;
        }
        Ok(())
    }
}
