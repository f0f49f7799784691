//! The properties that Mixed adds to Iceberg's.

use amoro_api::PropertyKind::{Flag, Integer, Minutes, Text};
use amoro_api::internal::did_you_mean;
use amoro_api::{Error, OpenOptions, Properties, Property, Result, Settings};

pub(crate) const FORMAT: &str = "table-format";
pub(crate) const STORE: &str = "mixed-format.table-store";
pub(crate) const KEY: &str = "mixed-format.primary-key-fields";
pub(crate) const CHANGE_NAME: &str = "mixed-format.change.identifier";
pub(crate) const CREATED_MS: &str = "table.create-timestamp";
pub(crate) const HIVE_ROOT: &str = "base.hive.location-root";
/// On a Mixed-Hive table that was created by path, in no metastore.
pub(crate) const UNREGISTERED: &str = "amoro.hive.unregistered";
/// On a Mixed-Hive table that is being handed back to Hive.
pub(crate) const CLOSED: &str = "amoro.hive.closed";

pub(crate) const BASE_BUCKETS: Property =
    Property::new("base.file-index.hash-bucket", Integer, "4");
pub(crate) const CHANGE_BUCKETS: Property =
    Property::new("change.file-index.hash-bucket", Integer, "4");
pub(crate) const BASE_FORMAT: Property = Property::new("base.write.format", Text, "parquet");
pub(crate) const CHANGE_FORMAT: Property = Property::new("change.write.format", Text, "parquet");
pub(crate) const UPSERT: Property = Property::new("write.upsert.enabled", Flag, "false");
pub(crate) const KEY_SCOPE: Property = Property::new("mixed.key-scope", Text, "table");
pub(crate) const CHANGE_TTL: Property = Property::new("change.data.ttl.minutes", Minutes, "10080");
pub(crate) const SYNC_COLUMNS: Property =
    Property::new("base.hive.auto-sync-schema-change", Flag, "true");
pub(crate) const SYNC_FILES: Property =
    Property::new("base.hive.auto-sync-data-write", Flag, "true");
pub(crate) const ACCEPT_REPLACED: Property =
    Property::new("base.hive.accept-replaced-files", Flag, "false");
pub(crate) const LOG_ENABLED: Property = Property::new("log-store.enabled", Flag, "false");
pub(crate) const LOG_TYPE: Property = Property::new("log-store.type", Text, "kafka");
pub(crate) const LOG_ADDRESS: Property = Property::new("log-store.address", Text, "");
pub(crate) const LOG_TOPIC: Property = Property::new("log-store.topic", Text, "");
pub(crate) const LOG_FORMAT: Property = Property::new("log-store.data-format", Text, "json");
pub(crate) const LOG_VERSION: Property = Property::new("log-store.data-version", Text, "v1");
pub(crate) const LOG_SECURITY: Property =
    Property::new("properties.security.protocol", Text, "PLAINTEXT");

/// Those that `inspect` shows for a keyed table.
pub(crate) const OF_KEYS: [Property; 5] =
    [BASE_BUCKETS, CHANGE_BUCKETS, UPSERT, KEY_SCOPE, CHANGE_TTL];
const ALL: &[Property] = &[
    BASE_BUCKETS,
    CHANGE_BUCKETS,
    BASE_FORMAT,
    CHANGE_FORMAT,
    UPSERT,
    KEY_SCOPE,
    CHANGE_TTL,
    SYNC_COLUMNS,
    SYNC_FILES,
    ACCEPT_REPLACED,
    LOG_ENABLED,
    LOG_TYPE,
    LOG_ADDRESS,
    LOG_TOPIC,
    LOG_FORMAT,
    LOG_VERSION,
    LOG_SECURITY,
];
const MAX_BUCKETS: u64 = 1 << 16;

/// The options for the stores, and the settings of the call that are ours.
pub(crate) fn split(options: &OpenOptions) -> Result<(OpenOptions, Properties)> {
    if options.branch.is_some() {
        return Err(Error::unsupported("Mixed tables have no branches"));
    }
    let mut rest = options.clone();
    let mut own = normalize(&options.settings)?;
    own.retain(|key, _| Property::find(ALL, key).is_ok());
    rest.settings.retain(|key, _| !own.contains_key(key));
    Ok((rest, own))
}

/// Checks those of `properties` that are ours, and spells them as Amoro needs them.
pub(crate) fn normalize(properties: &Properties) -> Result<Properties> {
    let is_slip = |key: &str| {
        // Amoro has more under these, which differ from ours by a few letters.
        let is_amoros = key.starts_with("properties.") || key.starts_with("write.");
        !is_amoros && !did_you_mean(key, ALL.iter().map(Property::key)).is_empty()
    };
    let normalize = |(key, value): (&String, &String)| match Property::find(ALL, key) {
        Ok(property) => Ok((key.clone(), property.normalize(value)?)),
        Err(error) if is_slip(key) => Err(error),
        Err(_) => Ok((key.clone(), value.clone())),
    };
    properties.iter().map(normalize).collect()
}

/// Fails on a key that says what the table is.
pub(crate) fn check_is_free(key: &str) -> Result<()> {
    let fixed = [FORMAT, STORE, KEY, CHANGE_NAME, HIVE_ROOT, crate::marks::PROPERTY];
    match fixed.contains(&key) || key == "format-version" {
        true => {
            Err(Error::unsupported(format!("`{key}` is part of the format, and cannot be set")))
        }
        false => Ok(()),
    }
}

/// Fails on settings under which no write could work.
pub(crate) fn check(settings: &Settings) -> Result<()> {
    buckets(settings, &BASE_BUCKETS)?;
    buckets(settings, &CHANGE_BUCKETS)?;
    keys_keep_their_partition(settings)?;
    crate::log::Address::of(settings).map(drop)
}

pub(crate) fn buckets(settings: &Settings, property: &Property) -> Result<u32> {
    match settings.count(property)? {
        count if count.is_power_of_two() && count <= MAX_BUCKETS => Ok(count as u32),
        count => Err(Error::invalid(format!(
            "{} is {count}, and must be a power of two up to {MAX_BUCKETS}",
            property.key()
        ))),
    }
}

pub(crate) fn keys_keep_their_partition(settings: &Settings) -> Result<bool> {
    settings.get(&KEY_SCOPE).parse(|text| match text.trim().to_lowercase().as_str() {
        "table" => Ok(false),
        "partition" => Ok(true),
        _ => Err(Error::invalid(format!("`{text}` is neither table nor partition"))),
    })
}

/// Fails if a store asks for files that we cannot write.
pub(crate) fn check_is_parquet(
    settings: &Settings,
    format: &Property,
    way_out: &str,
) -> Result<()> {
    match settings.get(format).value.trim().to_uppercase().as_str() {
        "PARQUET" => Ok(()),
        other => Err(Error::unsupported(format!(
            "the table asks for {other} files ({}), and only Parquet can be written; {way_out}",
            format.key()
        ))),
    }
}
