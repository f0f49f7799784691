//! One run, a batch at a time, with its keys as bytes that compare as the keys do.

use std::collections::VecDeque;
use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_array::{BinaryArray, RecordBatch};
use arrow_row::{RowConverter, SortField};
use arrow_schema::Schema;

use crate::batch::{batch_bytes, pack_batch, partition_point, unpack_batch};
use crate::deletes::Deletes;
use crate::read::{Batches, RowGroup, Waves};
use crate::spill::{Block, Spill};

pub(super) struct MergeKeys {
    columns: Vec<usize>,
    converter: RowConverter,
}

impl MergeKeys {
    pub fn new(columns: &[usize], schema: &Schema) -> Result<Self> {
        let fields = schema
            .project(columns)?
            .fields()
            .iter()
            .map(|field| SortField::new(field.data_type().clone()))
            .collect();
        Ok(Self { columns: columns.to_vec(), converter: RowConverter::new(fields)? })
    }

    pub fn of(&self, batch: &RecordBatch) -> Result<BinaryArray> {
        Ok(self
            .converter
            .convert_columns(batch.project(&self.columns)?.columns())?
            .try_into_binary()?)
    }
}

/// Rows of one run, in key order.
#[derive(Clone)]
pub(super) struct Chunk {
    pub run: usize,
    pub rows: RecordBatch,
    pub keys: BinaryArray,
}

impl Chunk {
    pub fn len(&self) -> usize {
        self.rows.num_rows()
    }

    pub fn first(&self) -> &[u8] {
        self.keys.value(0)
    }

    pub fn last(&self) -> &[u8] {
        self.keys.value(self.len() - 1)
    }

    /// The rows below `key`, and the others.
    pub fn split(self, key: &[u8]) -> [Option<Self>; 2] {
        let low = partition_point(&self.keys, |other| other < key);
        let part = |start, rows| {
            Some(Self {
                run: self.run,
                rows: self.rows.slice(start, rows),
                keys: self.keys.slice(start, rows),
            })
        };
        match (low, self.len() - low) {
            (0, _) => [None, Some(self)],
            (_, 0) => [Some(self), None],
            (below, rest) => [part(0, below), part(below, rest)],
        }
    }
}

pub(super) struct Source {
    run: usize,
    /// `None` once all row groups are in `groups`.
    waves: Option<(Waves, Arc<Deletes>)>,
    groups: VecDeque<(RowGroup, Arc<Deletes>)>,
    batches: Option<Batches>,
    /// The file that is being read.
    name: String,
    /// Rows that were decoded beforehand.
    staged: VecDeque<Block>,
    pub chunks: VecDeque<Chunk>,
    last_key: Vec<u8>,
}

impl Source {
    pub fn new(run: usize, waves: Option<(Waves, Arc<Deletes>)>) -> Self {
        let (groups, staged, chunks) = Default::default();
        Self {
            run,
            waves,
            groups,
            batches: None,
            name: String::new(),
            staged,
            chunks,
            last_key: Vec::new(),
        }
    }

    fn has_unread_files(&self) -> bool {
        self.waves.is_some() || !self.groups.is_empty() || self.batches.is_some()
    }

    /// Whether rows may follow those in `chunks`.
    pub fn has_more(&self) -> bool {
        self.has_unread_files() || !self.staged.is_empty()
    }

    /// The merge can only pass a key once all of its rows are in hand.
    pub fn is_short(&self) -> bool {
        let is_one_key = || self.chunks[0].first() == self.chunks[self.chunks.len() - 1].last();
        self.has_more() && (self.chunks.len() < 2 || is_one_key())
    }

    /// Does the waiting that the next decoding needs. Returns whether there are files left.
    pub async fn fetch(&mut self) -> Result<bool> {
        while let (Some((waves, deletes)), None, true) =
            (&mut self.waves, &self.batches, self.groups.is_empty())
        {
            match waves.next().await? {
                Some(wave) => {
                    self.groups.extend(wave.into_iter().map(|group| (group, deletes.clone())))
                }
                None => self.waves = None,
            }
        }
        Ok(self.has_unread_files())
    }

    /// `None` if it must [fetch](Self::fetch) first. May block.
    fn decode(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.batches.as_mut().and_then(Iterator::next) {
                return batch.map(Some);
            }
            self.batches = None;
            let Some((group, deletes)) = self.groups.pop_front() else { return Ok(None) };
            self.batches = Some(group.batches(group.projection(), &deletes.live_rows(&group)?)?);
            self.name = group.location().to_string();
        }
    }

    /// May block.
    pub fn refill(&mut self, keys: &MergeKeys) -> Result<()> {
        while self.is_short() {
            let next = self.staged.pop_front().map(|block| unpack_batch(&block)).transpose()?;
            let Some(rows) = next.map_or_else(|| self.decode(), |rows| Ok(Some(rows)))? else {
                break;
            };
            let chunk = Chunk { run: self.run, keys: keys.of(&rows)?, rows };
            if chunk.len() > 0 {
                if ![&self.last_key[..]].into_iter().chain(chunk.keys.iter().flatten()).is_sorted()
                {
                    return Err(Error::corrupt(format!(
                        "the keys of {} are out of order, or overlap the file before",
                        self.name
                    )));
                }
                self.last_key = chunk.last().into();
                self.chunks.push_back(chunk);
            }
        }
        Ok(())
    }

    /// Decodes all that was fetched into small blocks, so that the reader's memory is freed.
    pub fn stage_fetched(&mut self, block_bytes: u64, spill: &Arc<Spill>) -> Result<()> {
        while let Some(rows) = self.decode()? {
            self.stage(&rows, block_bytes, spill)?;
        }
        Ok(())
    }

    pub fn stage(
        &mut self,
        rows: &RecordBatch,
        block_bytes: u64,
        spill: &Arc<Spill>,
    ) -> Result<()> {
        let (all, bytes) = (rows.num_rows(), batch_bytes(rows).max(1));
        let step = (all as u64 * block_bytes / bytes).max(1) as usize;
        for start in (0..all).step_by(step) {
            self.staged.push_back(pack_batch(&rows.slice(start, step.min(all - start)), spill)?);
        }
        Ok(())
    }
}
