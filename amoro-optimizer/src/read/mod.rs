//! Fetches Parquet files ahead of their use and reads them under the table's schema.

mod batches;
mod file;
mod footer;
mod foreign;
mod inputs;
mod int96;
mod names;
mod row_group;
mod waves;

pub(crate) use batches::Batches;
pub use footer::{Footer, is_written_as};
pub use inputs::{
    Cast, DataFile, DeleteFile, DeleteKind, FileFormat, Inherited, Inputs, Projection, StoredSchema,
};
pub use names::MappedName;
pub(crate) use names::mapped;
pub(crate) use row_group::{RowGroup, chunk_range};
pub(crate) use waves::Waves;
