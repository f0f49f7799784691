//! Fetches Parquet files ahead of their use and reads them under the table's schema.

mod file;
mod foreign;
mod inputs;
mod int96;
mod row_group;
mod waves;

pub(crate) use file::mapped;
pub use file::{Footer, is_written_as};
pub use inputs::{
    Cast, DataFile, DeleteFile, DeleteKind, FileFormat, Inherited, Inputs, MappedName, Projection,
    StoredSchema,
};
pub(crate) use row_group::{Batches, RowGroup, chunk_range};
pub(crate) use waves::Waves;
