use amoro_api::Result;
use arrow_array::RecordBatch;
use arrow_select::concat::concat_batches;

use super::source::Chunk;

/// All records of some neighbouring keys.
#[derive(Debug)]
#[non_exhaustive]
pub struct KeyGroups {
    /// The records, one run's after another's.
    pub rows: RecordBatch,
    /// The run of each of them.
    pub runs: Vec<u32>,
    /// Places in `rows`, by key, and within a key by run and then as they lay in the run.
    pub order: Vec<u32>,
    /// Where in `order` each key's records end.
    pub ends: Vec<u32>,
}

impl KeyGroups {
    /// `chunks` are not empty.
    pub(super) fn new(chunks: &[Chunk]) -> Result<Self> {
        let keys: Vec<&[u8]> =
            chunks.iter().flat_map(|chunk| chunk.keys.iter().flatten()).collect();
        let least = chunks.iter().map(Chunk::first).min();
        let most = chunks.iter().map(Chunk::last).max();
        let shared = least
            .unwrap_or_default()
            .iter()
            .zip(most.unwrap_or_default())
            .take_while(|(a, b)| a == b)
            .count();
        // Most keys differ within eight bytes of what all share, and so sort as numbers.
        let head = |key: &[u8]| {
            let rest = key.get(shared..).unwrap_or_default();
            let short = || {
                rest.iter()
                    .zip((0..8).rev())
                    .fold(0, |head, (byte, at)| head | u64::from(*byte) << (8 * at))
            };
            rest.first_chunk().map_or_else(short, |bytes| u64::from_be_bytes(*bytes))
        };
        let mut sorted: Vec<(u64, u32)> = keys.iter().map(|key| head(key)).zip(0..).collect();
        // Stable, and so it merges the runs that it finds.
        sorted.sort_by_key(|(head, _)| *head);

        let is_all_head = keys.iter().all(|key| key.len() <= shared + 8);
        let mut ends = Vec::with_capacity(sorted.len());
        let mut end = 0;
        let key = |entry: &(u64, u32)| keys[entry.1 as usize];
        for alike in sorted.chunk_by_mut(|a, b| a.0 == b.0) {
            if !is_all_head {
                alike.sort_by_key(key);
            }
            for records in alike.chunk_by(|a, b| is_all_head || key(a) == key(b)) {
                end += records.len() as u32;
                ends.push(end);
            }
        }
        Ok(Self {
            rows: concat_batches(
                chunks[0].rows.schema_ref(),
                chunks.iter().map(|chunk| &chunk.rows),
            )?,
            runs: chunks
                .iter()
                .flat_map(|chunk| std::iter::repeat_n(chunk.run as u32, chunk.len()))
                .collect(),
            order: sorted.into_iter().map(|(_, row)| row).collect(),
            ends,
        })
    }
}
