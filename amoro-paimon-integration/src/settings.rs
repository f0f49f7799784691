//! The options that tune our work. Those that give rows their meaning come from the schema alone,
//! where no call can override them.

use std::time::Duration;

use amoro_api::PropertyKind::{Flag, Integer, Interval, Minutes, Number, Size, Text};
use amoro_api::internal::properties;
use amoro_api::{Error, Properties, Property, Result, Settings};
use amoro_optimizer::sweep::{self, OrphanRules};
use amoro_optimizer::{
    CONFLICT_SCOPE, Codec, ConflictScope, POLICY_PROPERTIES, ParquetOptions, Policy,
    SCHEDULING_PROPERTIES, TARGET_SIZE, TO_PARQUET,
};

use crate::schema::TableSchema;

properties::declare! {
    FILE_SIZE = Property::new("target-file-size", Size, "134217728");
    CODEC = Property::new("file.compression", Text, "zstd");
    ZSTD_LEVEL = Property::new("file.compression.zstd-level", Integer, "1");
    NATIVE_ROW_GROUP = Property::new("parquet.block.size", Size, "33554432");
    ROW_GROUP = Property::new("file.block-size", Size, "33554432").or(NATIVE_ROW_GROUP.key());
    STATS_MODE = Property::new("metadata.stats-mode", Text, "truncate(16)");

    RUN_TRIGGER = Property::new("num-sorted-run.compaction-trigger", Integer, "5");
    AMPLIFICATION = Property::new("compaction.max-size-amplification-percent", Integer, "200");
    SIZE_RATIO = Property::new("compaction.size-ratio", Integer, "1");
    SMALL_RATIO = Property::new("compaction.small-file-ratio", Number, "0.7");
    FORCE_UP = Property::new("compaction.force-up-level-0", Flag, "false");
    FULL_INTERVAL = Property::new("compaction.optimization-interval", Interval, "-1");
    FULL_BELOW = Property::new("compaction.total-size-threshold", Size, "1");
    FULL_ABOVE = Property::new("compaction.incremental-size-threshold", Size, "1");
    FULL_COMMITS = Property::new("full-compaction.delta-commits", Integer, "0");
    MIN_FILES = Property::new("compaction.min.file-num", Integer, "5");

    MANIFEST_SIZE = Property::new("manifest.target-file-size", Size, "8388608");
    MANIFEST_COUNT = Property::new("manifest.merge-min-count", Integer, "30");
    RETRIES = Property::new("commit.max-retries", Integer, "10");

    RETAINED_TIME = Property::new("snapshot.time-retained", Interval, "3600000");
    RETAINED_MIN = Property::new("snapshot.num-retained.min", Integer, "10");
    RETAINED_MAX = Property::new("snapshot.num-retained.max", Integer, "2147483647");
    KEEP_COUNT = Property::new(sweep::KEEP_COUNT.key(), Integer, "10").or(RETAINED_MIN.key());
    WRITER_RETENTION = Property::new("snapshot.keep.flink.checkpoint-retention", Minutes, "7d");
    CONSUMER_LIFE = Property::new("consumer.expiration-time", Interval, "-1");
    PARTITION_LIFE = Property::new("partition.expiration-time", Interval, "-1");
    PARTITION_LIMIT = Property::new("partition.expiration-max-num", Integer, "2147483647");
    TAG_DELAY = Property::new("tag.creation-delay", Interval, "0");
    TAG_LIFE = Property::new("tag.default-time-retained", Interval, "-1");
    TAG_LIMIT = Property::new("tag.num-retained-max", Integer, "2147483647");
}

pub(crate) fn known() -> Vec<Property> {
    let shared = [
        TARGET_SIZE,
        TO_PARQUET,
        CONFLICT_SCOPE,
        Property::GC_ENABLED,
        sweep::EXPIRY_ENABLED,
        sweep::KEEP_DURATION,
    ];
    [PROPERTIES, &shared, POLICY_PROPERTIES, SCHEDULING_PROPERTIES, OrphanRules::PROPERTIES]
        .concat()
}

/// Spells sizes and ages as Java reads them. Other keys may be for other engines.
pub(crate) fn normalize(properties: &Properties) -> Result<Properties> {
    ConflictScope::new(&Settings::new(Properties::new(), properties.clone(), Properties::new()))?;
    properties::normalize(&known(), properties, properties::is_about_optimizing)
}

/// An interval in milliseconds; `None` is never.
pub(crate) fn interval_ms(settings: &Settings, property: &Property) -> Result<Option<i64>> {
    Ok(settings.interval(property)?.map(millis))
}

/// One that is too long to count is the longest.
pub(crate) fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

pub(crate) fn target_size(schema: &TableSchema) -> Property {
    let usual = if schema.is_keyed() { "134217728" } else { "268435456" };
    Property::new(TARGET_SIZE.key(), Size, usual).or(FILE_SIZE.key())
}

pub(crate) fn policy(schema: &TableSchema, settings: &Settings) -> Result<Policy> {
    Policy::new(settings, &target_size(schema))
}

/// How data files are written.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct FileSettings {
    pub parquet: ParquetOptions,
    /// The characters or bytes of a bound in a manifest. `None` records no bounds.
    pub bound_length: Option<u32>,
}

impl FileSettings {
    pub fn new(schema: &TableSchema, settings: &Settings) -> Result<Self> {
        let policy = policy(schema, settings)?;
        let mut parquet = ParquetOptions::default();
        let level = settings.get(&ZSTD_LEVEL).value.trim().parse().ok();
        let codec = |name: &str| {
            Codec::named(name, level.filter(|_| name.trim().eq_ignore_ascii_case("zstd")))
        };
        parquet.codec = schema
            .option("parquet.compression")
            .map_or_else(|| settings.get(&CODEC).parse(codec), codec)?;
        parquet.file_bytes = policy.target_bytes;
        parquet.size_row_groups(settings, &ROW_GROUP)?;
        parquet.copy_from_bytes = policy.copy_from_bytes;
        parquet.keep_order = schema.buckets()? > 0;
        if schema.is("parquet.enable.dictionary", "false") {
            parquet.dictionary_bytes = 0;
        }
        let bound_length = settings.get(&STATS_MODE).parse(bound_length)?;
        Ok(Self { parquet, bound_length })
    }
}

fn bound_length(stats_mode: &str) -> Result<Option<u32>> {
    match stats_mode.trim().to_lowercase().as_str() {
        "none" | "counts" => Ok(None),
        "full" => Ok(Some(u32::MAX)),
        other => {
            let length = other
                .strip_prefix("truncate(")
                .and_then(|rest| rest.strip_suffix(')')?.parse().ok());
            length
                .map(Some)
                .ok_or_else(|| Error::invalid("it is not none, counts, truncate(N) or full"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line is `key=value`.
    #[test]
    fn fuzz_options() {
        let samples = [
            "snapshot.time-retained=1 h\ntag.creation-delay=90min\ntarget-file-size=128 mb\nbucket=4",
            "metadata.stats-mode=truncate(8)\nfile.compression.zstd-level=3\nfile.block-size=1kb",
            "merge-engine=partial-update\nfields.a.sequence-group=b,c\nfields.b.aggregate-function=sum",
            "merge-engine=aggregation\nfields.c.aggregate-function=listagg\nsequence.field=a",
            "changelog-producer=lookup\nbucket=2\nsnapshot.num-retained.max=20\nbucket-key=k",
        ];
        amoro_fuzz::fuzz_text(&samples, |text| {
            let pairs = text.lines().filter_map(|line| line.split_once('='));
            let mut options: Properties =
                pairs.map(|(key, value)| (key.into(), value.into())).collect();
            crate::create::check_options(&TableSchema::sample(&[], serde_json::json!(options))?)?;
            // The search for a hint about each other key would be nearly all of the time.
            options.retain(|key, _| PROPERTIES.iter().any(|known| known.key() == key.as_str()));
            let settings =
                Settings::new(Properties::new(), normalize(&options)?, Properties::new());
            for property in [RETAINED_TIME, TAG_DELAY] {
                assert!(interval_ms(&settings, &property)?.is_none_or(|ms| ms >= 0));
            }
            Ok::<_, Error>(())
        });
    }

    #[test]
    fn a_vast_interval_is_the_longest_and_not_negative() {
        let options = [(TAG_LIFE.key().into(), "10000000000000000 s".into())].into();
        let settings = Settings::new(options, Properties::new(), Properties::new());
        assert_eq!(interval_ms(&settings, &TAG_LIFE).unwrap(), Some(i64::MAX));
    }
}
