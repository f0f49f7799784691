//! Iceberg's table properties for writing and committing.

mod files;

use amoro_api::PropertyKind::{Flag, Integer, Interval, Number, Size, Text};
use amoro_api::internal::did_you_mean;
use amoro_api::{Error, Properties, Property, Result, Setting, Settings};
use amoro_optimizer::sweep::OrphanRules;
use amoro_optimizer::{
    CONFLICT_SCOPE, ConflictScope, Filter, POLICY_PROPERTIES, Policy, SCHEDULING_PROPERTIES,
    TO_PARQUET,
};

pub(crate) use files::{FileSettings, MetricsMode};

use crate::metadata::Metadata;

const NATIVE_TARGET_SIZE: Property =
    Property::new("write.target-file-size-bytes", Size, "134217728");
const TARGET_SIZE: Property = amoro_optimizer::TARGET_SIZE.or(NATIVE_TARGET_SIZE.key());
pub(crate) const FORMAT: Property = Property::new("write.format.default", Text, "parquet");
pub(crate) const CODEC: Property = Property::new("write.parquet.compression-codec", Text, "zstd");
const LEVEL: Property = Property::new("write.parquet.compression-level", Integer, "");
const DELETE_CODEC: Property = Property::new("write.delete.parquet.compression-codec", Text, "");
const DELETE_LEVEL: Property = Property::new("write.delete.parquet.compression-level", Integer, "");
const ROW_GROUP_SIZE: Property =
    Property::new("write.parquet.row-group-size-bytes", Size, "33554432");
const PAGE_SIZE: Property = Property::new("write.parquet.page-size-bytes", Size, "1048576");
const PAGE_ROWS: Property = Property::new("write.parquet.page-row-limit", Integer, "80000");
const DICTIONARY_SIZE: Property = Property::new("write.parquet.dict-size-bytes", Size, "2097152");
const DICTIONARY: Property = Property::new("parquet.enable.dictionary", Flag, "true");
const BLOOM: Property = Property::new("write.parquet.bloom-filter-enabled.column.", Flag, "false");
const BLOOM_RATE: Property =
    Property::new("write.parquet.bloom-filter-fpp.column.", Number, "0.01");
const BLOOM_SIZE: Property = Property::new("write.parquet.bloom-filter-max-bytes", Size, "1048576");
const METRICS: Property = Property::new("write.metadata.metrics.default", Text, "truncate(16)");
const COLUMN_METRICS: Property = Property::new("write.metadata.metrics.column.", Text, "");
const INFERRED_METRICS: Property =
    Property::new("write.metadata.metrics.max-inferred-column-defaults", Integer, "100");
pub(crate) const DATA_PATH: Property =
    Property::new("write.data.path", Text, "").or("write.folder-storage.path");
pub(crate) const METADATA_PATH: Property = Property::new("write.metadata.path", Text, "");
pub(crate) const SPREAD_PATHS: Property =
    Property::new("write.object-storage.enabled", Flag, "false");
pub(crate) const METADATA_CODEC: Property =
    Property::new("write.metadata.compression-codec", Text, "none");
pub(crate) const PREVIOUS_VERSIONS: Property =
    Property::new("write.metadata.previous-versions-max", Integer, "100");
pub(crate) const DELETE_OLD_METADATA: Property =
    Property::new("write.metadata.delete-after-commit.enabled", Flag, "false");
pub(crate) const MANIFEST_SIZE: Property =
    Property::new("commit.manifest.target-size-bytes", Size, "8388608");
pub(crate) const COMMIT_RETRIES: Property =
    Property::new("commit.retry.num-retries", Integer, "10");
pub(crate) const COMMIT_MIN_WAIT: Property =
    Property::new("commit.retry.min-wait-ms", Interval, "100");
pub(crate) const COMMIT_MAX_WAIT: Property =
    Property::new("commit.retry.max-wait-ms", Interval, "5000");

/// All keys by which some engine sends a table's files to another folder.
pub(crate) const FOLDER_PROPERTIES: [&str; 4] = [
    "write.data.path",
    "write.folder-storage.path",
    "write.object-storage.path",
    "write.metadata.path",
];

const PROPERTIES: &[Property] = &[
    TARGET_SIZE,
    NATIVE_TARGET_SIZE,
    FORMAT,
    TO_PARQUET,
    CODEC,
    LEVEL,
    DELETE_CODEC,
    DELETE_LEVEL,
    ROW_GROUP_SIZE,
    PAGE_SIZE,
    PAGE_ROWS,
    DICTIONARY_SIZE,
    DICTIONARY,
    BLOOM,
    BLOOM_RATE,
    BLOOM_SIZE,
    METRICS,
    COLUMN_METRICS,
    INFERRED_METRICS,
    DATA_PATH,
    METADATA_PATH,
    SPREAD_PATHS,
    METADATA_CODEC,
    PREVIOUS_VERSIONS,
    DELETE_OLD_METADATA,
    Property::GC_ENABLED,
    MANIFEST_SIZE,
    COMMIT_RETRIES,
    COMMIT_MIN_WAIT,
    COMMIT_MAX_WAIT,
    CONFLICT_SCOPE,
];

fn known() -> Vec<Property> {
    [
        PROPERTIES,
        POLICY_PROPERTIES,
        SCHEDULING_PROPERTIES,
        crate::actions::PROPERTIES,
        OrphanRules::PROPERTIES,
    ]
    .concat()
}

fn cleanup_keys() -> impl Iterator<Item = &'static str> {
    crate::actions::PROPERTIES.iter().chain(OrphanRules::PROPERTIES).map(Property::key)
}

/// Checks settings for one call, where an unknown key can only be a mistake.
pub(crate) fn check_overrides(overrides: &Properties) -> Result<()> {
    Property::check_all(&known(), overrides)?;
    ConflictScope::new(&Settings::new(overrides.clone(), Properties::new(), Properties::new()))
        .map(drop)
}

/// The properties whose keys end in a column's name.
pub(crate) const PER_COLUMN: [Property; 3] = [BLOOM, BLOOM_RATE, COLUMN_METRICS];

/// Checks properties to be stored, which may also be for other engines, and spells them plainly.
pub(crate) fn normalize_stored(properties: &Properties) -> Result<Properties> {
    let known = known();
    let normalize = |(key, value): (&String, &String)| match Property::find(&known, key) {
        Ok(property) => Ok((key.clone(), property.normalize(value)?)),
        Err(error) if key.starts_with("self") && key.contains("optimi") => Err(error),
        // A slip in a retention would go unnoticed until the default took its place.
        Err(error) if !did_you_mean(key, cleanup_keys()).is_empty() => Err(error),
        Err(_) => Ok((key.clone(), value.clone())),
    };
    properties.iter().map(normalize).collect()
}

/// Fails unless the table could be compacted under its stored settings, which it returns.
pub(crate) fn check_usable(metadata: &Metadata, catalog_defaults: &Properties) -> Result<Settings> {
    let settings =
        Settings::new(Properties::new(), metadata.properties.clone(), catalog_defaults.clone());
    FileSettings::for_data(&settings, &metadata.schema.arrow)?;
    ConflictScope::new(&settings)?;
    metadata.check_names()?;
    if let Some(condition) = policy(&settings)?.filter {
        Filter::parse(&condition, &metadata.schema.arrow)
            .map_err(|e| e.context("self-optimizing.filter"))?;
    }
    metadata.name_mapping().map_err(|e| Error::invalid(e.to_string()))?;
    Ok(settings)
}

/// The settings that shape a compaction's result.
pub(crate) fn effective(settings: &Settings) -> Vec<Setting> {
    [TARGET_SIZE, CODEC, LEVEL, ROW_GROUP_SIZE, METRICS]
        .iter()
        .chain(POLICY_PROPERTIES)
        .map(|property| settings.get(property))
        .collect()
}

pub(crate) fn policy(settings: &Settings) -> Result<Policy> {
    Policy::new(settings, &TARGET_SIZE)
}

/// Fails if the table asks for files that we cannot write.
pub(crate) fn check_format(settings: &Settings, way_out: &str) -> Result<()> {
    let Setting { key, value, .. } = settings.get(&FORMAT);
    if value.eq_ignore_ascii_case("parquet") {
        return Ok(());
    }
    Err(Error::unsupported(format!(
        "the table asks for {} files ({key}), and only Parquet can be written; {way_out}",
        value.to_uppercase()
    )))
}
