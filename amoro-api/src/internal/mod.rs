//! What amoro's own crates share. It is no part of the public API, and any release may change it.

pub mod databases;
mod digits;
mod errors;
#[cfg(feature = "json")]
pub mod json_rows;
pub mod properties;
mod purge;
pub mod scheduling;
mod selection;
pub mod spelling;
mod untrusted;

pub use digits::{check_decimal_length, has_excess_places, longest_text};
pub use errors::{did_you_mean, unless_missing};
pub use purge::FolderPurge;
pub use selection::Selection;
pub use untrusted::refuse_locations;

#[cfg(feature = "s3")]
pub use crate::storage::aws;

/// Hive's word for a null in a partition's path, which other layouts have taken over.
pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
