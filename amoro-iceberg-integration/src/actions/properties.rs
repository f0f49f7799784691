//! Amoro's and Iceberg's properties for the actions other than compaction.

use amoro_api::Property;
use amoro_api::PropertyKind::{Flag, Integer, Interval, Minutes, Text};
use amoro_optimizer::sweep;

macro_rules! properties {
    ($($name:ident = $property:expr;)*) => {
        $(pub(crate) const $name: Property = $property;)*
        pub(crate) const PROPERTIES: &[Property] = &[$($name),*];
    };
}

properties! {
    EXPIRY_ENABLED = sweep::EXPIRY_ENABLED;
    KEEP_DURATION = sweep::KEEP_DURATION;
    MAX_SNAPSHOT_AGE = Property::new("history.expire.max-snapshot-age-ms", Interval, "432000000");
    NATIVE_KEEP_COUNT = Property::new("history.expire.min-snapshots-to-keep", Integer, "1");
    KEEP_COUNT = sweep::KEEP_COUNT.or(NATIVE_KEEP_COUNT.key());
    MAX_REF_AGE = Property::new("history.expire.max-ref-age-ms", Interval, "-1");
    FLINK_RETENTION = Property::new("snapshot.keep.flink.checkpoint-retention", Minutes, "7d");

    DANGLING_ENABLED = Property::new("clean-dangling-delete-files.enabled", Flag, "true");
    MERGE_ENABLED = Property::new("commit.manifest-merge.enabled", Flag, "true");
    MERGE_COUNT = Property::new("commit.manifest.min-count-to-merge", Integer, "100");

    DATA_ENABLED = Property::new("data-expire.enabled", Flag, "false");
    DATA_LEVEL = Property::new("data-expire.level", Text, "partition");
    DATA_FIELD = Property::new("data-expire.field", Text, "");
    DATA_RETENTION = Property::new("data-expire.retention-time", Text, "");
    DATA_PATTERN = Property::new("data-expire.datetime-string-pattern", Text, "yyyy-MM-dd");
    DATA_UNIT = Property::new("data-expire.datetime-number-format", Text, "TIMESTAMP_MS");
    DATA_BASE = Property::new("data-expire.base-on-rule", Text, "LAST_COMMIT_TIME");

    TAGS_ENABLED = Property::new("tag.auto-create.enabled", Flag, "false");
    TAG_PERIOD = Property::new("tag.auto-create.trigger.period", Text, "daily");
    TAG_OFFSET = Property::new("tag.auto-create.trigger.offset.minutes", Integer, "0");
    // Amoro tags the first snapshot after a period, within this delay. We need none.
    _TAG_MAX_DELAY = Property::new("tag.auto-create.trigger.max-delay.minutes", Integer, "60");
    TAG_MAX_AGE = Property::new("tag.auto-create.max-age-ms", Interval, "-1");
    TAG_FORMAT = Property::new("tag.auto-create.tag-format", Text, "");
}

/// The value that goes with one of some words, in any case.
pub(super) fn one_of<T: Copy>(text: &str, choices: &[(&str, T)]) -> amoro_api::Result<T> {
    let found =
        choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&text.trim().replace('-', "_")));
    found.map(|(_, value)| *value).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        amoro_api::Error::invalid(format!("`{text}` is not one of {}", words.join(", ")))
    })
}
