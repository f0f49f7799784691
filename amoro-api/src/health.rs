use serde::{Deserialize, Serialize};

use crate::OptimizeMode;

/// The state of a table's files.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Health {
    /// From 0 to 100, the mean of the partitions' scores.
    pub score: u8,
    /// The optimizing that has work to do now, if any.
    pub advice: Option<OptimizeMode>,
    /// The size that data files should have.
    pub target_file_bytes: u64,
    /// Files of rows.
    pub data_files: u64,
    /// Their total size.
    pub data_bytes: u64,
    /// Their rows, before deletes.
    pub data_records: u64,
    /// Files of deletes.
    pub delete_files: u64,
    /// Their total size.
    pub delete_bytes: u64,
    /// Their records.
    pub delete_records: u64,
    /// Partitions that hold data files.
    pub partitions: u64,
    /// Data files by size, smallest first.
    pub file_sizes: Vec<SizeClass>,
    /// Up to ten partitions with work to do, worst first.
    pub worst_partitions: Vec<PartitionHealth>,
    /// Up to ten partitions with the most rows, largest first.
    pub largest_partitions: Vec<PartitionHealth>,
}

/// One bar of the histogram of file sizes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct SizeClass {
    /// The largest size in the class; `None` for the last.
    pub up_to_bytes: Option<u64>,
    /// Data files in the class.
    pub files: u64,
    /// Their total size.
    pub bytes: u64,
}

/// The state of one partition.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct PartitionHealth {
    /// As in [`FileInfo::partition`](crate::FileInfo::partition).
    pub partition: String,
    /// From 0 to 100.
    pub score: u8,
    /// Files of rows.
    pub data_files: u64,
    /// Their total size.
    pub data_bytes: u64,
    /// Their rows, before deletes.
    pub data_records: u64,
    /// Files of deletes.
    pub delete_files: u64,
}
