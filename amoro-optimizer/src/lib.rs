//! The machinery that table formats share: choosing files, and reading, merging and writing rows
//! on all cores within a memory budget.
//!
//! A format describes its files as [`Inputs`] and an [`Output`], and calls [`rewrite`],
//! [`fold_deletes`], [`scan`] or [`ingest`]. Keyed changes go through [`Merge`] if they are sorted,
//! and else through [`overlay`]. A [`Policy`] says which files are worth the work, and [`sweep`]
//! which may be deleted. A format that only lists its files gets all of that from [`versioned`].

pub mod avro;
mod byte_order;
pub mod changes;
mod checkpoints;
mod checksum;
mod conflicts;
mod conform;
mod deletes;
mod encode;
pub mod fields;
mod filter;
mod fold;
mod health;
mod ingest;
mod intake;
mod job;
mod layout;
mod merge;
pub mod orc;
pub mod overlay;
mod page;
mod paths;
mod pattern;
mod policy;
mod read;
mod rewrite;
mod scalar;
mod scan;
mod select;
mod sort;
mod spill;
pub mod sweep;
pub mod versioned;
mod watch;
mod write;

pub use byte_order::ByteOrder;
pub use checkpoints::Checkpoints;
pub use conflicts::{CONFLICT_SCOPE, ConflictScope, Places};
pub use conform::conform_by_name;
pub use deletes::DeletionVector;
pub use filter::{ColumnRange, Filter};
pub use fold::{deletion_vectors, fold_deletes};
pub use ingest::{ingest, unique_rows};
pub use intake::{filler, fit_keys, fit_rows, rehearse};
pub use layout::{BloomFilter, ParquetOptions};
pub use merge::{Combine, KeyGroups, Merge};
pub use page::codec::Codec;
pub use paths::escape_path;
pub use pattern::TimePattern;
pub use policy::{
    OPTIMIZING_ENABLED, POLICY_PROPERTIES, Policy, SCHEDULING_PROPERTIES, TARGET_SIZE, TO_PARQUET,
};
pub use read::{
    Cast, DataFile, DeleteFile, DeleteKind, FileFormat, Footer, Inherited, Inputs, MappedName,
    Projection, StoredSchema, is_written_as,
};
pub use rewrite::{Written, rewrite};
pub use scalar::{Float, Scalar};
pub use scan::{first_and_last, scan, scan_sorted};
pub use select::{Candidate, FileGroup, PartitionFiles, Treatment};
pub use sort::{ColumnOrder, RowOrder, SortTerms, split_sort_term};
pub use spill::{Block, Spill};
pub use watch::{Fingerprint, Watch};
pub use write::{ColumnMetrics, Digest, Output, Placement, WrittenFile};

/// A panic under a lock ends its whole job, so the state that it leaves is never used.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// The memory that a batch's own rows take, even if it is a slice of a larger one.
fn batch_bytes(batch: &arrow_array::RecordBatch) -> u64 {
    use arrow_array::cast::AsArray;
    use arrow_array::{Array, ArrayRef};
    use arrow_schema::DataType;

    fn bytes(array: &ArrayRef) -> usize {
        let elements = |values: &dyn Array, offsets: &[i32]| {
            let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
            size_of_val(offsets) + bytes(&values.slice(start, end - start))
        };
        match array.data_type() {
            DataType::Dictionary(..) => {
                bytes(&arrow_array::make_array(array.as_any_dictionary().keys().to_data()))
            }
            DataType::Struct(_) => array.as_struct().columns().iter().map(bytes).sum(),
            DataType::List(_) => {
                elements(array.as_list::<i32>().values(), array.as_list::<i32>().value_offsets())
            }
            DataType::Map(..) => elements(array.as_map().entries(), array.as_map().value_offsets()),
            _ => array.to_data().get_slice_memory_size().unwrap_or(0),
        }
    }
    batch.columns().iter().map(bytes).sum::<usize>() as u64
}
