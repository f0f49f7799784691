use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use amoro_api::{Context, Result};
use arrow_array::RecordBatch;

use super::Chunk;
use super::chunk::ChunkEncoder;
use super::shred::shred;
use crate::batch::batch_bytes;
use crate::layout::Layout;
use crate::page::Selection;
use crate::page::decode::decode_chunk;
use crate::read::RowGroup;
use crate::spill::Spill;

/// Rows on their way into a row group, with the layout's columns.
#[derive(Clone)]
pub(crate) enum Piece {
    Stored(RowGroup, Selection),
    Batch(RecordBatch),
}

impl Piece {
    /// Deleted rows included.
    pub fn span(&self) -> usize {
        match self {
            Self::Stored(_, selection) => selection.rows.len(),
            Self::Batch(batch) => batch.num_rows(),
        }
    }

    pub fn live_rows(&self) -> usize {
        match self {
            Self::Stored(_, Selection { rows, live: Some(live) }) => {
                live.slice(rows.start, rows.len()).count_set_bits()
            }
            _ => self.span(),
        }
    }

    /// Its size where it comes from.
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Stored(group, _) => {
                (group.bytes() as f64 * self.span() as f64 / group.rows() as f64).ceil() as u64
            }
            Self::Batch(batch) => batch_bytes(batch),
        }
    }

    /// The first `rows` of the span, and the rest.
    pub fn split(self, rows: usize) -> (Self, Self) {
        match self {
            Self::Stored(group, Selection { rows: all, live }) => {
                let part =
                    |rows| Self::Stored(group.clone(), Selection { rows, live: live.clone() });
                (part(all.start..all.start + rows), part(all.start + rows..all.end))
            }
            Self::Batch(batch) => (
                Self::Batch(batch.slice(0, rows)),
                Self::Batch(batch.slice(rows, batch.num_rows() - rows)),
            ),
        }
    }
}

/// Encodes the columns of one row group after another, in parallel.
pub(crate) struct RowGroupBuilder {
    layout: Arc<Layout>,
    columns: Vec<Column>,
    rows: usize,
}

/// A top-level column.
struct Column {
    index: usize,
    leaves: Vec<ChunkEncoder>,
    time_spent: Duration,
    finished: Vec<Chunk>,
}

impl RowGroupBuilder {
    /// Encodes the top-level `columns`, with `allowance` bytes of working memory.
    pub fn new(
        layout: &Arc<Layout>,
        columns: impl Iterator<Item = usize>,
        allowance: u64,
        spill: &Arc<Spill>,
    ) -> Self {
        let allowance = allowance / layout.leaves().len() as u64;
        let encoders = |leaves: Range<usize>| {
            leaves.map(|leaf| ChunkEncoder::new(layout, leaf, allowance, spill.clone())).collect()
        };
        let column = |index| Column {
            index,
            leaves: encoders(layout.leaves_of(index)),
            time_spent: Duration::ZERO,
            finished: Vec::new(),
        };
        Self { layout: layout.clone(), columns: columns.map(column).collect(), rows: 0 }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn estimated_bytes(&self) -> u64 {
        self.columns
            .iter()
            .flat_map(|column| &column.leaves)
            .map(ChunkEncoder::estimated_bytes)
            .sum()
    }

    /// `expected_rows` is how many the whole row group will likely hold.
    pub fn append(
        &mut self,
        pieces: &[Piece],
        expected_rows: usize,
        context: &Context,
    ) -> Result<()> {
        self.rows += pieces.iter().map(Piece::live_rows).sum::<usize>();
        let layout = self.layout.clone();
        self.each_column(|column| {
            column.leaves.iter_mut().for_each(|leaf| leaf.expected_rows = expected_rows);
            for piece in pieces {
                context.check_cancelled()?;
                column.append(piece, &layout)?;
            }
            column.leaves.iter_mut().try_for_each(ChunkEncoder::compress_waiting)
        })
    }

    /// Ends the row group, returns its chunks in the layout's order, and starts the next.
    pub fn finish(&mut self) -> Result<Vec<Chunk>> {
        let rows = std::mem::take(&mut self.rows);
        self.each_column(|column| {
            column.finished =
                column.leaves.iter_mut().map(|leaf| leaf.finish(rows)).collect::<Result<_>>()?;
            Ok(())
        })?;
        Ok(self.columns.iter_mut().flat_map(|column| column.finished.drain(..)).collect())
    }

    /// The slowest columns start first, so that the threads end together.
    fn each_column(&mut self, work: impl Fn(&mut Column) -> Result<()> + Sync) -> Result<()> {
        let mut jobs: Vec<_> = self.columns.iter_mut().map(|column| (column, Ok(()))).collect();
        jobs.sort_by_key(|(column, _)| Reverse(column.time_spent));
        rayon::scope_fifo(|scope| {
            for (column, result) in &mut jobs {
                scope.spawn_fifo(|_| {
                    let start = Instant::now();
                    *result = work(column);
                    column.time_spent += start.elapsed();
                });
            }
        });
        jobs.into_iter().try_for_each(|(_, result)| result)
    }
}

impl Column {
    fn append(&mut self, piece: &Piece, layout: &Layout) -> Result<()> {
        let field = layout.schema().field(self.index);
        let (group, selection) = match piece {
            Piece::Batch(batch) => return shred(batch.column(self.index), field, &mut self.leaves),
            Piece::Stored(group, selection) => (group, selection),
        };
        let Some(sources) = layout.stored_leaves(self.index, group) else {
            let mut batches = group.batches(&group.projection().only(self.index), selection)?;
            return batches.try_for_each(|batch| shred(batch?.column(0), field, &mut self.leaves));
        };
        let mut leaves = sources.into_iter().zip(&mut self.leaves);
        let decoded = leaves
            .try_for_each(|(source, encoder)| decode_chunk(group, source, selection, encoder));
        decoded.map_err(|e| e.context(format!("column `{}` of {}", field.name(), group.location())))
    }
}
