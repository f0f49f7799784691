use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::internal::did_you_mean;
use crate::units::{leading_number, parse_age, parse_size};
use crate::{Error, Result};

/// Keys and values, as tables and catalogs store them.
pub type Properties = BTreeMap<String, String>;

/// Where an effective value came from. An earlier variant wins over a later one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Origin {
    /// The caller set it for this call.
    Call,
    /// A property of the table.
    Table,
    /// A table default of the catalog.
    Catalog,
    /// Nobody set it.
    Default,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Call => "call",
            Self::Table => "table",
            Self::Catalog => "catalog",
            Self::Default => "default",
        })
    }
}

/// The values that a property takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PropertyKind {
    /// Bytes, above zero.
    Size,
    /// A whole number.
    Integer,
    /// A number, zero or more.
    Number,
    /// `true` or `false`.
    Flag,
    /// Milliseconds or an age; negative means never.
    Interval,
    /// Minutes or an age.
    Minutes,
    /// Anything.
    Text,
}

/// A property that some code understands. A key that ends in `.` is followed by a column's name.
#[derive(Debug, Clone, Copy)]
pub struct Property {
    key: &'static str,
    kind: PropertyKind,
    default: &'static str,
    fallback: Option<&'static str>,
}

impl Property {
    /// Declares a property with its built-in default.
    pub const fn new(key: &'static str, kind: PropertyKind, default: &'static str) -> Self {
        Self { key, kind, default, fallback: None }
    }

    /// Names a format's native key, which is honoured where this one is unset.
    #[must_use]
    pub const fn or(mut self, native_key: &'static str) -> Self {
        self.fallback = Some(native_key);
        self
    }

    /// Off for a table that does not own its files.
    pub const GC_ENABLED: Self = Self::new("gc.enabled", PropertyKind::Flag, "true");

    /// The property's name.
    pub const fn key(&self) -> &'static str {
        self.key
    }

    /// Finds the declaration of `key`, or fails with the nearest name.
    pub fn find<'a>(known: &'a [Property], key: &str) -> Result<&'a Property> {
        let declares = |p: &&Self| p.key == key || (p.key.ends_with('.') && key.starts_with(p.key));
        known.iter().find(declares).ok_or_else(|| {
            let in_full = known.iter().find(|p| p.key.ends_with(&format!(".{key}")));
            let hint = did_you_mean(in_full.map_or(key, |p| p.key), known.iter().map(|p| p.key));
            Error::invalid(format!("`{key}` is not a known setting{hint}"))
        })
    }

    /// Checks the settings of one call, where an unknown key can only be a mistake.
    pub fn check_all(known: &[Property], settings: &Properties) -> Result<()> {
        settings
            .iter()
            .try_for_each(|(key, value)| Self::find(known, key)?.normalize(value).map(drop))
    }

    /// Checks `value` and spells it as other engines need it, such as `1024` for `1KiB`.
    pub fn normalize(&self, value: &str) -> Result<String> {
        if self.kind == PropertyKind::Size
            && value.trim().parse::<u64>().is_ok_and(|bytes| (2..=4096).contains(&bytes))
        {
            tracing::warn!("{} = {value} is in bytes; for mebibytes, write {value}MiB", self.key);
        }
        let normal = match self.kind {
            PropertyKind::Size => size(value).map(|v| v.to_string()),
            PropertyKind::Integer => integer(value).map(|v| v.to_string()),
            PropertyKind::Number => number(value).map(|v| v.to_string()),
            PropertyKind::Flag => flag(value).map(|v| v.to_string()),
            PropertyKind::Interval => {
                interval(value).map(|v| v.map_or("-1".into(), |v| v.as_millis().to_string()))
            }
            // Amoro reads some of these as a bare number, and all of them with a unit of minutes.
            PropertyKind::Minutes => minutes(value).map(|age| match age.as_millis() % 60_000 {
                0 => (age.as_secs() / 60).to_string(),
                _ => format!("{}ms", age.as_millis()),
            }),
            PropertyKind::Text => Ok(value.to_owned()),
        };
        normal.map_err(|e| e.context(self.key))
    }
}

/// An effective value and where it came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Setting {
    /// The key under which the value was found.
    pub key: String,
    /// The value as it was written.
    pub value: String,
    /// The layer that gave it.
    pub origin: Origin,
}

impl Setting {
    /// Parses the value. An error names the key and its origin.
    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        parse(&self.value).map_err(|e| e.context(format!("{} setting {}", self.origin, self.key)))
    }
}

/// Layered configuration: call over table over catalog over default.
#[derive(Clone, Default)]
pub struct Settings {
    layers: Vec<(Origin, Properties)>,
}

impl Settings {
    /// Stacks the three layers that can be set.
    pub fn new(call: Properties, table: Properties, catalog: Properties) -> Self {
        let layers = vec![(Origin::Call, call), (Origin::Table, table), (Origin::Catalog, catalog)];
        Self { layers }
    }

    /// The effective value of a property.
    pub fn get(&self, property: &Property) -> Setting {
        // A call's word wins under either key; below that, Amoro's key wins over the native one.
        let own = self.lookup(property.key);
        let native = property.fallback.and_then(|key| self.lookup(key));
        match (own, native) {
            (Some(own), Some(native))
                if own.origin != Origin::Call && native.origin == Origin::Call =>
            {
                native
            }
            (Some(found), _) | (None, Some(found)) => found,
            (None, None) => Setting {
                key: property.key.to_owned(),
                value: property.default.to_owned(),
                origin: Origin::Default,
            },
        }
    }

    /// The values of a per-column property, by column name.
    #[doc(hidden)]
    pub fn per_column(&self, property: &Property) -> BTreeMap<String, Setting> {
        let keys = self.layers.iter().flat_map(|(_, layer)| layer.keys());
        keys.filter_map(|key| Some((key.strip_prefix(property.key)?.to_owned(), self.lookup(key)?)))
            .collect()
    }

    /// A property of kind [`PropertyKind::Size`].
    pub fn size(&self, property: &Property) -> Result<u64> {
        self.get(property).parse(size)
    }

    /// A property of kind [`PropertyKind::Integer`] that cannot be negative.
    pub fn count(&self, property: &Property) -> Result<u64> {
        self.get(property).parse(|text| {
            u64::try_from(integer(text)?).map_err(|_| Error::invalid("it cannot be negative"))
        })
    }

    /// A property of kind [`PropertyKind::Number`].
    pub fn number(&self, property: &Property) -> Result<f64> {
        self.get(property).parse(number)
    }

    /// A property of kind [`PropertyKind::Flag`].
    pub fn flag(&self, property: &Property) -> Result<bool> {
        self.get(property).parse(flag)
    }

    /// A property of kind [`PropertyKind::Interval`]; `None` is never.
    pub fn interval(&self, property: &Property) -> Result<Option<Duration>> {
        self.get(property).parse(interval)
    }

    /// A property of kind [`PropertyKind::Minutes`].
    pub fn minutes(&self, property: &Property) -> Result<Duration> {
        self.get(property).parse(minutes)
    }

    /// A property of kind [`PropertyKind::Flag`] that only holds if the table itself does not switch it off.
    #[doc(hidden)]
    pub fn flag_unless_vetoed(&self, property: &Property) -> Result<bool> {
        let own = self.layers.iter().filter(|(origin, _)| *origin == Origin::Table);
        let set = own.filter_map(|(_, layer)| layer.get(property.key));
        Ok(set.map(|value| flag(value)).all(|on| on.unwrap_or(false)) && self.flag(property)?)
    }

    /// Fails if [`Property::GC_ENABLED`] is off.
    pub fn check_may_delete(&self) -> Result<()> {
        if self.flag_unless_vetoed(&Property::GC_ENABLED)? {
            return Ok(());
        }
        Err(Error::unsupported(
            "the table has gc.enabled=false, so its files may be another table's, and none is deleted",
        ))
    }

    /// Whether any layer sets the property.
    pub fn is_set(&self, property: &Property) -> bool {
        self.get(property).origin != Origin::Default
    }

    fn lookup(&self, key: &str) -> Option<Setting> {
        self.layers.iter().find_map(|(origin, layer)| {
            Some(Setting { key: key.to_owned(), value: layer.get(key)?.clone(), origin: *origin })
        })
    }
}

// Values stay out: a table's properties can hold credentials.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").finish_non_exhaustive()
    }
}

fn size(text: &str) -> Result<u64> {
    match parse_size(text)? {
        0 => Err(Error::invalid("the size must be above zero")),
        bytes => Ok(bytes),
    }
}

fn integer(text: &str) -> Result<i64> {
    let grouped = || match leading_number(text.trim()) {
        Some((value, "")) if value.fract() == 0.0 => Some(value as i64),
        _ => None,
    };
    let value = text.trim().parse().ok().or_else(grouped);
    value.ok_or_else(|| Error::invalid(format!("`{text}` is not a whole number")))
}

fn number(text: &str) -> Result<f64> {
    let value = text.trim().parse().ok().filter(|v: &f64| v.is_finite() && *v >= 0.0);
    value.ok_or_else(|| Error::invalid(format!("`{text}` is not a number such as 0.75")))
}

fn flag(text: &str) -> Result<bool> {
    let value = text.trim().to_lowercase().parse();
    value.map_err(|_| Error::invalid(format!("`{text}` is neither true nor false")))
}

fn interval(text: &str) -> Result<Option<Duration>> {
    match integer(text) {
        Ok(millis) => Ok(u64::try_from(millis).ok().map(Duration::from_millis)),
        Err(_) => parse_age(text).map(Some),
    }
}

fn minutes(text: &str) -> Result<Duration> {
    parse_age(text).or_else(|error| parse_age(&format!("{text}m")).map_err(|_| error))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: Property = Property::new("own", PropertyKind::Size, "1").or("native");

    fn effective(call: &[&str], table: &[&str], catalog: &[&str]) -> (String, Origin) {
        let layer = |keys: &[&str]| keys.iter().map(|k| (k.to_string(), "2".into())).collect();
        let setting = Settings::new(layer(call), layer(table), layer(catalog)).get(&SIZE);
        (setting.key, setting.origin)
    }

    #[test]
    fn layers_and_native_keys_have_an_order() {
        assert_eq!(effective(&["own"], &["own"], &["own"]), ("own".into(), Origin::Call));
        assert_eq!(effective(&[], &["own"], &["own"]), ("own".into(), Origin::Table));
        assert_eq!(effective(&[], &["native"], &["own"]), ("own".into(), Origin::Catalog));
        assert_eq!(effective(&[], &["native"], &[]), ("native".into(), Origin::Table));
        assert_eq!(effective(&["native"], &["own"], &[]), ("native".into(), Origin::Call));
        assert_eq!(effective(&[], &[], &[]), ("own".into(), Origin::Default));
    }

    #[test]
    fn values_are_spelled_for_other_engines() {
        assert_eq!(SIZE.normalize("1 KiB").unwrap(), "1024");
        let interval = Property::new("every", PropertyKind::Interval, "-1");
        assert_eq!(interval.normalize("30d").unwrap(), "2592000000");
        assert_eq!(interval.normalize("-5").unwrap(), "-1");
    }

    #[test]
    fn fuzz_values_are_read_as_they_are_spelled() {
        use PropertyKind::*;
        for kind in [Size, Integer, Number, Interval, Minutes] {
            let property = Property::new("key", kind, "");
            amoro_fuzz::fuzz_text(&["5000", "123456"], |text| {
                let normal = property.normalize(text)?;
                assert!(property.normalize(&normal).is_ok(), "{kind:?} {normal}");
                Ok::<_, Error>(())
            });
        }
    }
}
