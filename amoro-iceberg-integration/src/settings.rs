//! Iceberg's table properties for writing and committing.

use std::collections::{BTreeMap, HashMap};

use amoro_api::PropertyKind::{Flag, Integer, Interval, Number, Size, Text};
use amoro_api::internal::did_you_mean;
use amoro_api::{Context, Error, Origin, Properties, Property, Result, Setting, Settings};
use amoro_optimizer::fields::{children, field_id};
use amoro_optimizer::sweep::OrphanRules;
use amoro_optimizer::{
    BloomFilter, CONFLICT_SCOPE, Codec, ConflictScope, Filter, POLICY_PROPERTIES, ParquetOptions,
    Policy, SCHEDULING_PROPERTIES, is_written_as,
};
use arrow_schema::SchemaRef;
use serde::{Deserialize, Serialize};

use crate::metadata::Metadata;
use crate::schema::all_fields;
use crate::state::State;

const NATIVE_TARGET_SIZE: Property =
    Property::new("write.target-file-size-bytes", Size, "134217728");
const TARGET_SIZE: Property = amoro_optimizer::TARGET_SIZE.or(NATIVE_TARGET_SIZE.key());
pub(crate) const FORMAT: Property = Property::new("write.format.default", Text, "parquet");
pub(crate) use amoro_optimizer::TO_PARQUET;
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
pub(crate) const GC_ENABLED: Property = amoro_optimizer::sweep::GC_ENABLED;
pub(crate) const MANIFEST_SIZE: Property =
    Property::new("commit.manifest.target-size-bytes", Size, "8388608");
pub(crate) const COMMIT_RETRIES: Property =
    Property::new("commit.retry.num-retries", Integer, "10");
pub(crate) const COMMIT_MIN_WAIT: Property =
    Property::new("commit.retry.min-wait-ms", Interval, "100");
pub(crate) const COMMIT_MAX_WAIT: Property =
    Property::new("commit.retry.max-wait-ms", Interval, "5000");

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
    GC_ENABLED,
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

/// What a manifest records of a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum MetricsMode {
    None,
    Counts,
    Truncate(u32),
    Full,
}

impl MetricsMode {
    fn parse(text: &str) -> Result<Self> {
        let length = |mode: &str| {
            mode.strip_prefix("truncate(")?
                .strip_suffix(')')?
                .trim()
                .parse()
                .ok()
                .filter(|length| *length > 0)
        };
        match text.trim().to_lowercase().as_str() {
            "none" => Ok(Self::None),
            "counts" => Ok(Self::Counts),
            "full" => Ok(Self::Full),
            mode => length(mode).map(Self::Truncate).ok_or_else(|| {
                Error::invalid(format!("`{text}` is not none, counts, truncate(N) or full"))
            }),
        }
    }
}

/// How to write one kind of file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct FileSettings {
    pub parquet: ParquetOptions,
    /// By field id. A column that is not here has full metrics.
    pub metrics: BTreeMap<i32, MetricsMode>,
}

impl FileSettings {
    pub fn for_data(settings: &Settings, schema: &SchemaRef) -> Result<Self> {
        let policy = policy(settings)?;
        let mut parquet = ParquetOptions::default();
        parquet.codec = codec(settings, &CODEC, &LEVEL)?;
        parquet.file_bytes = policy.target_bytes;
        parquet.copy_from_bytes = policy.copy_from_bytes;
        parquet.size_row_groups(settings, &ROW_GROUP_SIZE)?;
        parquet.page_bytes = settings.size(&PAGE_SIZE)?;
        parquet.page_rows = settings.count(&PAGE_ROWS)?;
        parquet.dictionary_bytes =
            if settings.flag(&DICTIONARY)? { settings.size(&DICTIONARY_SIZE)? } else { 0 };

        let leaves =
            all_fields(schema.fields()).into_iter().filter(|(_, field)| children(field).is_empty());
        let leaves: Vec<_> =
            leaves.filter_map(|(name, field)| Some((name, field_id(&field)?))).collect();
        // A stored setting can outlive its column, but one for this call can only be mistyped.
        for (column, setting) in
            PER_COLUMN.iter().flat_map(|property| settings.per_column(property))
        {
            if setting.origin == Origin::Call && !leaves.iter().any(|(name, _)| *name == column) {
                let hint = did_you_mean(&column, leaves.iter().map(|(name, _)| name));
                return Err(Error::invalid(format!(
                    "{}: the table has no column `{column}`{hint}",
                    setting.key
                )));
            }
        }
        parquet.bloom_filters = bloom_filters(settings, &leaves.iter().cloned().collect())?;
        let (default, by_column) = (settings.get(&METRICS), settings.per_column(&COLUMN_METRICS));
        let inferred = if default.origin == Origin::Default {
            settings.count(&INFERRED_METRICS)? as usize
        } else {
            usize::MAX
        };
        let mode = |(position, (name, id)): (usize, &(String, i32))| match by_column.get(name) {
            None if position >= inferred => Ok((*id, MetricsMode::None)),
            own => Ok((*id, own.unwrap_or(&default).parse(MetricsMode::parse)?)),
        };
        Ok(Self { parquet, metrics: leaves.iter().enumerate().map(mode).collect::<Result<_>>()? })
    }

    /// Engines mean two things by `lz4`, and each has readers that fail on the other. A table keeps
    /// the one that its files have, since its readers are known to take that.
    pub async fn match_lz4(mut self, state: &State, context: &Context) -> Result<Self> {
        if self.parquet.codec == Codec::Lz4Hadoop {
            let index = state.files(state.snapshot(), context).await?;
            if let Some(file) = index.entries().find(|file| file.other_format.is_none())
                && is_written_as(
                    &state.paths.resolve(&file.path)?,
                    Codec::Lz4Raw,
                    &Default::default(),
                    context,
                )
                .await?
            {
                self.parquet.codec = Codec::Lz4Raw;
            }
        }
        Ok(self)
    }

    pub fn for_deletes(settings: &Settings, schema: &SchemaRef) -> Result<Self> {
        let mut file = Self::for_data(settings, schema)?;
        let is_set = |property| settings.get(property).origin != Origin::Default;
        if is_set(&DELETE_CODEC) || is_set(&DELETE_LEVEL) {
            file.parquet.codec = codec(
                settings,
                if is_set(&DELETE_CODEC) { &DELETE_CODEC } else { &CODEC },
                &DELETE_LEVEL,
            )?;
        }
        file.parquet.bloom_filters.clear();
        Ok(file)
    }
}

fn codec(settings: &Settings, name: &Property, level: &Property) -> Result<Codec> {
    let level = settings.get(level);
    let parse = |text: &str| {
        text.trim().parse().map_err(|_| Error::invalid(format!("`{text}` is not a level")))
    };
    let name = settings.get(name);
    let usual = name.parse(|name| Codec::named(name, None))?;
    if level.value.is_empty() {
        Ok(usual)
    } else {
        level.parse(|level| Codec::named(&name.value, Some(parse(level)?)))
    }
}

fn bloom_filters(
    settings: &Settings,
    ids: &HashMap<String, i32>,
) -> Result<BTreeMap<i32, BloomFilter>> {
    let (max_bytes, rates) = (settings.size(&BLOOM_SIZE)?, settings.per_column(&BLOOM_RATE));
    let mut filters = BTreeMap::new();
    for (name, enabled) in settings.per_column(&BLOOM) {
        if let (Some(id), "true") = (ids.get(&name), BLOOM.normalize(&enabled.value)?.as_str()) {
            let rate = |text: &str| {
                text.trim()
                    .parse()
                    .ok()
                    .filter(|rate| 0.0 < *rate && *rate < 1.0)
                    .ok_or_else(|| Error::invalid("it must lie between 0 and 1"))
            };
            let false_positive_rate =
                rates.get(&name).map_or(Ok(0.01), |setting| setting.parse(rate))?;
            filters.insert(*id, BloomFilter { max_bytes, false_positive_rate });
        }
    }
    Ok(filters)
}
