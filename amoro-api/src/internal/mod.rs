//! What amoro's own crates share. It is no part of the public API, and any release may change it.

pub mod databases;
mod errors;
#[cfg(feature = "json")]
pub mod json_rows;
pub mod properties;
mod purge;
pub mod scheduling;
mod selection;
mod untrusted;

pub use errors::{did_you_mean, unless_missing};
pub use purge::FolderPurge;
pub use selection::Selection;
pub use untrusted::refuse_locations;

#[cfg(feature = "s3")]
pub use crate::storage::aws;

/// Hive's word for a null in a partition's path, which other layouts have taken over.
pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// Arrow parses a decimal's digits by recursion, so enough of them would overflow the stack.
pub const MAX_DECIMAL_BYTES: usize = 1000;
