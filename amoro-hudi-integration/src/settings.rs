//! The settings that tune our work. What gives rows their meaning comes from the table alone.

use amoro_api::PropertyKind::{Integer, Size, Text};
use amoro_api::internal::{did_you_mean, properties};
use amoro_api::{Error, Properties, Property, Result, Settings};
use amoro_optimizer::sweep::{self, OrphanRules};
use amoro_optimizer::{
    CONFLICT_SCOPE, Codec, POLICY_PROPERTIES, Policy, SCHEDULING_PROPERTIES, TARGET_SIZE,
};

properties::declare! {
    NATIVE_FILE_SIZE = Property::new("hoodie.parquet.max.file.size", Size, "134217728");
    FILE_SIZE = TARGET_SIZE.or(NATIVE_FILE_SIZE.key());
    ROW_GROUP = Property::new("hoodie.parquet.block.size", Size, "33554432");
    CODEC = Property::new("hoodie.parquet.compression.codec", Text, "");
    CODEC_LEVEL = Property::new("hudi.parquet.compression.level", Integer, "");
    INDEX = Property::new("hoodie.index.type", Text, "SIMPLE");
    LOG_ORDER = Property::new("hudi.merge.log-order", Text, "refuse");
    ZONE = Property::new("hudi.timeline.timezone", Text, "LOCAL").or("hoodie.table.timeline.timezone");
    METADATA_TABLE = Property::new("hudi.metadata-table", Text, "keep");

    STEP = Property::new("hudi.optimize.step", Text, "both");
    STRATEGY = Property::new("hudi.compaction.strategy", Text, "log-size");
    LOG_THRESHOLD = Property::new("hoodie.compaction.logfile.size.threshold", Integer, "0");
    TARGET_IO = Property::new("hoodie.compaction.target.io", Integer, "512000");
    RECENT_PARTITIONS = Property::new("hoodie.compaction.daybased.target.partitions", Integer, "10");
    SORT_COLUMNS = Property::new("hoodie.clustering.plan.strategy.sort.columns", Text, "");

    CLEAN_POLICY = Property::new("hoodie.cleaner.policy", Text, "").or("hoodie.clean.policy");
    KEPT_COMMITS = Property::new("hoodie.cleaner.commits.retained", Integer, "10").or("hoodie.clean.commits.retained");
    KEPT_HOURS = Property::new("hoodie.cleaner.hours.retained", Integer, "24").or("hoodie.clean.hours.retained");
    KEPT_VERSIONS = Property::new("hoodie.cleaner.fileversions.retained", Integer, "3").or("hoodie.clean.fileversions.retained");

    LOCK = Property::new("hudi.lock", Text, "auto").or("hoodie.write.lock.provider");
    LOCK_FOLDER = Property::new("hoodie.write.lock.filesystem.path", Text, "");
    LOCK_EXPIRY = Property::new("hoodie.write.lock.filesystem.expire", Integer, "0");
    LOCK_WAIT = Property::new("hoodie.write.lock.wait_time_ms", Integer, "150000");
}

/// The settings that take one of a few words.
const CHOICES: [(Property, &[&str]); 5] = [
    (LOG_ORDER, &["refuse", "written", "ordering-field"]),
    (METADATA_TABLE, &["keep", "update", "drop-indexes", "drop"]),
    (STEP, &["both", "schedule", "execute"]),
    (STRATEGY, &["log-size", "bounded-io", "recent-partitions", "all"]),
    (
        CLEAN_POLICY,
        &["", "keep-latest-commits", "keep-latest-by-hours", "keep-latest-file-versions"],
    ),
];

pub(crate) fn known() -> Vec<Property> {
    let shared = [
        CONFLICT_SCOPE,
        Property::GC_ENABLED,
        sweep::EXPIRY_ENABLED,
        sweep::KEEP_DURATION,
        sweep::KEEP_COUNT,
    ];
    [PROPERTIES, &shared, POLICY_PROPERTIES, SCHEDULING_PROPERTIES, OrphanRules::PROPERTIES]
        .concat()
}

/// The word that one of the [`CHOICES`] is set to.
pub(crate) fn choice(settings: &Settings, property: &Property) -> Result<&'static str> {
    let words = CHOICES
        .iter()
        .find(|(known, _)| known.key() == property.key())
        .map_or(&[][..], |(_, words)| words);
    settings.get(property).parse(|text| {
        let typed = text.trim().to_lowercase().replace('_', "-");
        words.iter().copied().find(|word| *word == typed).ok_or_else(|| {
            let all = words.join(", ");
            let hint = did_you_mean(&typed, words);
            Error::invalid(format!("`{text}` is not one of {}{hint}", all.trim_start_matches(", ")))
        })
    })
}

/// Checks values, and spells sizes and ages as Java reads them. Other keys may be for other engines.
pub(crate) fn normalize(properties: &Properties) -> Result<Properties> {
    check(&Settings::new(Properties::new(), properties.clone(), Properties::new()))?;
    let is_ours = |key: &str| key.starts_with("hudi.") || properties::is_about_optimizing(key);
    properties::normalize(&known(), properties, is_ours)
}

/// Fails on a word that is none of a setting's choices, even if this call would not need it.
pub(crate) fn check(settings: &Settings) -> Result<()> {
    CHOICES.iter().try_for_each(|(property, _)| choice(settings, property).map(drop))?;
    amoro_optimizer::ConflictScope::new(settings)?;
    crate::clock::Clock::new(settings)?;
    codec(settings, Codec::Snappy).map(drop)
}

pub(crate) fn policy(settings: &Settings) -> Result<Policy> {
    Policy::new(settings, &FILE_SIZE)
}

/// A table does not record its writers' codec, so new files keep the `usual` one unless one is set.
pub(crate) fn codec(settings: &Settings, usual: Codec) -> Result<Codec> {
    let level = settings.get(&CODEC_LEVEL).value.trim().parse().ok();
    settings
        .get(&CODEC)
        .parse(|name| Codec::named(if name.trim().is_empty() { usual.name() } else { name }, level))
}
