//! Builds row groups, from other files' pages or from Arrow arrays.

mod chunk;
mod dictionary;
mod footer_stats;
mod frame;
mod keep;
mod physical;
mod row_group;
mod shred;
mod values;

pub(crate) use chunk::{Chunk, ChunkBody, ChunkStats};
pub(crate) use row_group::{Piece, RowGroupBuilder};
pub(crate) use shred::{copy_short, fixed_width_decimal};
