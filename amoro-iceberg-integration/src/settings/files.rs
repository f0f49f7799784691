//! What a table's properties say of its new data and delete files.

use std::collections::{BTreeMap, HashMap};

use amoro_api::internal::did_you_mean;
use amoro_api::{Context, Error, Origin, Property, Result, Settings};
use amoro_optimizer::fields::{children, field_id};
use amoro_optimizer::{BloomFilter, Codec, ParquetOptions, is_written_as};
use arrow_schema::SchemaRef;
use serde::{Deserialize, Serialize};

use super::{
    BLOOM, BLOOM_RATE, BLOOM_SIZE, CODEC, COLUMN_METRICS, DELETE_CODEC, DELETE_LEVEL, DICTIONARY,
    DICTIONARY_SIZE, INFERRED_METRICS, LEVEL, METRICS, PAGE_ROWS, PAGE_SIZE, PER_COLUMN,
    ROW_GROUP_SIZE, policy,
};
use crate::schema::all_fields;
use crate::state::State;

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
        check_columns_exist(settings, &leaves)?;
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
        if self.parquet.codec != Codec::Lz4Hadoop {
            return Ok(self);
        }
        let index = state.files(state.snapshot(), context).await?;
        if let Some(file) = index.entries().find(|file| file.other_format.is_none()) {
            let location = state.paths.resolve(&file.path)?;
            if is_written_as(&location, Codec::Lz4Raw, &Default::default(), context).await? {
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

/// A stored setting can outlive its column, but one for this call can only be mistyped.
fn check_columns_exist(settings: &Settings, leaves: &[(String, i32)]) -> Result<()> {
    let names = || leaves.iter().map(|(name, _)| name);
    for (column, setting) in PER_COLUMN.iter().flat_map(|property| settings.per_column(property)) {
        if setting.origin == Origin::Call && !names().any(|name| *name == column) {
            let (key, hint) = (setting.key, did_you_mean(&column, names()));
            return Err(Error::invalid(format!("{key}: the table has no column `{column}`{hint}")));
        }
    }
    Ok(())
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
    let max_bytes = settings.size(&BLOOM_SIZE)?;
    let rates = settings.per_column(&BLOOM_RATE);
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
