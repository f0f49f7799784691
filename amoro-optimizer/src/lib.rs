//! The machinery that table formats share: choosing files, and reading, merging and writing rows
//! on all cores within a memory budget.
//!
//! A format that only lists its files gets all of that from [`versioned`], which is this crate's
//! public API. The hidden items serve amoro's own formats, and any release may change them.

// Such a format describes its files as `Inputs` and an `Output`, and calls `rewrite`,
// `fold_deletes`, `scan` or `ingest`. Keyed changes go through `Merge` if they are sorted, and else
// through `overlay`. A `Policy` says which files are worth the work, and `sweep` which may go.

#[doc(hidden)]
pub mod avro;
mod batch;
mod byte_order;
#[doc(hidden)]
pub mod changes;
mod checkpoints;
mod checksum;
mod conflicts;
mod conform;
mod deletes;
mod encode;
#[doc(hidden)]
pub mod fields;
mod filter;
mod fold;
mod health;
mod ingest;
mod intake;
mod job;
mod layout;
mod merge;
#[doc(hidden)]
pub mod orc;
#[doc(hidden)]
pub mod overlay;
mod page;
mod partitioner;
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
#[doc(hidden)]
pub mod sweep;
mod untrusted;
pub mod versioned;
mod watch;
mod write;

#[doc(hidden)]
pub use byte_order::ByteOrder;
#[doc(hidden)]
pub use checkpoints::Checkpoints;
#[doc(hidden)]
pub use conflicts::{CONFLICT_SCOPE, ConflictScope, Places};
#[doc(hidden)]
pub use conform::conform_by_name;
#[doc(hidden)]
pub use deletes::DeletionVector;
#[doc(hidden)]
pub use filter::{ColumnRange, Filter};
#[doc(hidden)]
pub use fold::{deletion_vectors, fold_deletes};
#[doc(hidden)]
pub use ingest::{ingest, unique_rows};
#[doc(hidden)]
pub use intake::{filler, fit_keys, fit_rows, rehearse};
#[doc(hidden)]
pub use layout::{BloomFilter, ParquetOptions};
#[doc(hidden)]
pub use merge::{Combine, KeyGroups, Merge};
#[doc(hidden)]
pub use page::codec::Codec;
#[doc(hidden)]
pub use paths::escape_path;
#[doc(hidden)]
pub use pattern::TimePattern;
#[doc(hidden)]
pub use policy::{
    OPTIMIZING_ENABLED, POLICY_PROPERTIES, Policy, SCHEDULING_PROPERTIES, TARGET_SIZE, TO_PARQUET,
};
#[doc(hidden)]
pub use read::{
    Cast, DataFile, DeleteFile, DeleteKind, FileFormat, Footer, Inherited, Inputs, MappedName,
    Projection, StoredSchema, is_written_as,
};
#[doc(hidden)]
pub use rewrite::{Written, rewrite};
#[doc(hidden)]
pub use scalar::{Float, Scalar};
#[doc(hidden)]
pub use scan::{first_and_last, scan, scan_sorted};
#[doc(hidden)]
pub use select::{Candidate, FileGroup, PartitionFiles, Treatment};
#[doc(hidden)]
pub use sort::{ColumnOrder, RowOrder, SortTerms, split_sort_term};
#[doc(hidden)]
pub use spill::{Block, Spill};
#[doc(hidden)]
pub use watch::{Fingerprint, Watch};
#[doc(hidden)]
pub use write::{ColumnMetrics, Digest, Output, Placement, WrittenFile};
