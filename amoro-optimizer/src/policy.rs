//! Amoro's `self-optimizing.*` properties.

use std::time::Duration;

use amoro_api::PropertyKind::{Flag, Integer, Interval, Number, Size, Text};
use amoro_api::internal::scheduling::{
    FULL_INTERVAL, GROUP, MIN_PLAN_INTERVAL, MINOR_INTERVAL, PRIORITY, QUOTA,
};
use amoro_api::{Error, Origin, Property, Result, Settings};

pub use amoro_api::internal::scheduling::OPTIMIZING_ENABLED;

/// Allows ORC and Avro files to be rewritten as Parquet.
pub const TO_PARQUET: Property = Property::new("self-optimizing.rewrite.to-parquet", Flag, "false");
const PARTIAL_COMMIT: Property =
    Property::new("self-optimizing.allow-partial-commit", Flag, "false");
const RETRIES: Property = Property::new("self-optimizing.execute.num-retries", Integer, "5");
/// Formats add their native key with [`Property::or`].
pub const TARGET_SIZE: Property = Property::new("self-optimizing.target-size", Size, "134217728");
const TASK_SIZE: Property = Property::new("self-optimizing.max-task-size-bytes", Size, "134217728");
const FILE_COUNT: Property = Property::new("self-optimizing.max-file-count", Integer, "10000");
const FRAGMENT_RATIO: Property = Property::new("self-optimizing.fragment-ratio", Number, "8");
const MIN_TARGET_RATIO: Property =
    Property::new("self-optimizing.min-target-size-ratio", Number, "0.75");
const MINOR_COUNT: Property =
    Property::new("self-optimizing.minor.trigger.file-count", Integer, "12");
const DUPLICATE_RATIO: Property =
    Property::new("self-optimizing.major.trigger.duplicate-ratio", Number, "0.1");
const REWRITE_ALL: Property = Property::new("self-optimizing.full.rewrite-all-files", Flag, "true");
const FILTER: Property = Property::new("self-optimizing.filter", Text, "");
const COPY: Property =
    Property::new("self-optimizing.rewrite.use-parquet-row-group-merge.enabled", Flag, "true");
const COPY_FROM: Property = Property::new(
    "self-optimizing.rewrite.use-parquet-row-group-merge.min-avg-row-group-size-bytes",
    Size,
    "8388608",
);

/// The properties that govern a compaction, but for [`TARGET_SIZE`].
pub const POLICY_PROPERTIES: &[Property] = &[
    OPTIMIZING_ENABLED,
    PARTIAL_COMMIT,
    RETRIES,
    TASK_SIZE,
    FILE_COUNT,
    FRAGMENT_RATIO,
    MIN_TARGET_RATIO,
    MINOR_COUNT,
    MINOR_INTERVAL,
    DUPLICATE_RATIO,
    FULL_INTERVAL,
    REWRITE_ALL,
    FILTER,
    COPY,
    COPY_FROM,
];

/// Amoro's properties for scheduling. A table may store them; a compaction does not read them.
pub const SCHEDULING_PROPERTIES: &[Property] = &[
    GROUP,
    QUOTA,
    PRIORITY,
    MIN_PLAN_INTERVAL,
    Property::new("self-optimizing.evaluation.fallback-interval", Interval, "-1"),
    Property::new("self-optimizing.evaluation.file-size.mse-tolerance", Integer, "0"),
    Property::new("self-optimizing.refresh-table.adaptive.max-interval-ms", Interval, "0"),
    Property::new("self-optimizing.refresh-table.adaptive.increase-step-ms", Interval, "30000"),
];

/// When files are worth compacting, and into what.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Policy {
    /// The size that data files should have.
    pub target_bytes: u64,
    /// Whether finished tasks are committed when others fail.
    pub allow_partial_commit: bool,
    /// How often a task is tried again.
    pub task_retries: u32,
    /// A SQL condition that narrows every compaction.
    pub filter: Option<String>,
    /// See [`ParquetOptions::copy_from_bytes`](crate::ParquetOptions::copy_from_bytes).
    pub copy_from_bytes: Option<u64>,
    /// Whether a full optimize also looks at large files that have no deletes.
    pub rewrite_all: bool,
    pub(crate) enabled: bool,
    pub(crate) fragment_bytes: u64,
    pub(crate) undersized_bytes: u64,
    pub(crate) task_bytes: u64,
    pub(crate) task_size_is_set: bool,
    pub(crate) task_files: usize,
    pub(crate) minor_file_count: u64,
    pub(crate) minor_interval: Option<Duration>,
    /// The share of a file's rows that may be deleted or replaced before it is worth a rewrite.
    pub duplicate_ratio: f64,
    /// How long files wait for a full optimize.
    pub full_interval: Option<Duration>,
}

impl Policy {
    /// `target_size` is [`TARGET_SIZE`], with the format's native key.
    pub fn new(settings: &Settings, target_size: &Property) -> Result<Self> {
        let target_bytes = settings.size(target_size)?;
        let fragment_ratio = settings.number(&FRAGMENT_RATIO)?;
        let min_ratio = settings.number(&MIN_TARGET_RATIO)?;
        if fragment_ratio < 1.0 || min_ratio > 1.0 {
            return Err(Error::invalid(format!(
                "{} must be 1 or more, and {} at most 1",
                FRAGMENT_RATIO.key(),
                MIN_TARGET_RATIO.key()
            )));
        }
        // Fragments over half the target could be merged for ever without becoming fewer.
        let fragment_bytes = (target_bytes as f64 / fragment_ratio.max(2.0)) as u64;
        Ok(Self {
            target_bytes,
            allow_partial_commit: settings.flag(&PARTIAL_COMMIT)?,
            task_retries: settings.count(&RETRIES)?.min(100) as u32,
            filter: Some(settings.get(&FILTER).value).filter(|text| !text.trim().is_empty()),
            copy_from_bytes: settings.flag(&COPY)?.then_some(settings.size(&COPY_FROM)?),
            rewrite_all: settings.flag(&REWRITE_ALL)?,
            enabled: settings.flag(&OPTIMIZING_ENABLED)?,
            fragment_bytes,
            undersized_bytes: ((target_bytes as f64 * min_ratio) as u64).max(fragment_bytes),
            task_bytes: settings.size(&TASK_SIZE)?.max(target_bytes),
            task_size_is_set: settings.get(&TASK_SIZE).origin != Origin::Default,
            task_files: settings.count(&FILE_COUNT)?.max(2) as usize,
            minor_file_count: settings.count(&MINOR_COUNT)?.max(1),
            minor_interval: settings.interval(&MINOR_INTERVAL)?,
            duplicate_ratio: settings.number(&DUPLICATE_RATIO)?,
            full_interval: settings.interval(&FULL_INTERVAL)?,
        })
    }
}
