use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use amoro_api::internal::did_you_mean;
use amoro_api::{CatalogConfig, Error, Properties, Result};
use encoding_rs::{Encoding, UTF_8};
use toml::{Table, Value};

const MAX_BYTES: u64 = 16 << 20;

/// The contents of an `amoro.toml`.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// One for each `[catalogs.NAME]`.
    pub catalogs: Vec<CatalogConfig>,
    /// From `[storage]`, for [`ContextBuilder::storage_option`](crate::ContextBuilder::storage_option).
    pub storage: Properties,
    /// From `plugins = [...]`. In a file that is [loaded](Self::load), they are relative to its folder.
    pub plugins: Vec<PathBuf>,
    /// From `[service]` and the sections under it, by dotted keys. A list has commas.
    pub service: Properties,
}

// By hand, since storage options hold secrets.
impl std::fmt::Debug for Config {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Config").field("catalogs", &self.catalogs).finish_non_exhaustive()
    }
}

impl Config {
    /// Reads a file in UTF-8, or in UTF-16 with a byte order mark.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let read = std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(|e| Error::invalid(format!("cannot read {}", path.display())).with_source(e))?;
        let config = decode(&bytes).and_then(|text| text.parse::<Self>());
        let mut config = config.map_err(|e| e.context(path.display()))?;
        let folder = path.parent().unwrap_or(path);
        config.plugins.iter_mut().for_each(|plugin| *plugin = folder.join(&plugin));
        Ok(config)
    }
}

fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::invalid("it is larger than 16 MiB"));
    }
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
    text.ok_or_else(|| Error::invalid("it is not UTF-8; save it as that"))
}

impl FromStr for Config {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        // The parser's own display would quote the line, which can hold a password.
        let file: Table = text.parse().map_err(|error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            Error::invalid(format!(
                "line {}: {}",
                before.matches('\n').count() + 1,
                error.message().trim()
            ))
        })?;
        let mut config = Self::default();
        for (key, value) in file {
            match (key.as_str(), value) {
                ("catalogs", Value::Table(catalogs)) => {
                    for (name, entry) in catalogs {
                        let about = |e: Error| e.context(format!("[catalogs.{name}]"));
                        config.catalogs.push(catalog(&name, entry).map_err(about)?);
                    }
                }
                ("plugins", files) => config.plugins = plugins(files)?,
                ("storage", options @ Value::Table(_)) => {
                    flatten("", options, &mut config.storage)?
                }
                ("service", options @ Value::Table(_)) => {
                    flatten("", join_lists(options), &mut config.service)?
                }
                _ => return Err(unknown_key(&key)),
            }
        }
        Ok(config)
    }
}

fn unknown_key(key: &str) -> Error {
    let known = ["catalogs", "storage", "plugins", "service"];
    let hint = did_you_mean(key, known.iter().filter(|known| **known != key));
    Error::invalid(format!(
        "unknown key `{key}`; the file holds `plugins`, [storage], [service] and sections like [catalogs.NAME]{hint}"
    ))
}

fn plugins(files: Value) -> Result<Vec<PathBuf>> {
    let wrong =
        || Error::invalid("`plugins` is a list of files, such as plugins = [\"libamoro_NAME.so\"]");
    let files = if let Value::Array(files) = files { files } else { vec![files] };
    files.iter().map(|file| file.as_str().map(from_home).ok_or_else(wrong)).collect()
}

fn from_home(path: &str) -> PathBuf {
    let inside = path.strip_prefix("~/").zip(std::env::home_dir());
    inside.map_or(path.into(), |(rest, home)| home.join(rest))
}

fn catalog(name: &str, entry: Value) -> Result<CatalogConfig> {
    let (Value::Table(mut entry), false) = (entry, name.contains(['.', '/'])) else {
        return Err(Error::invalid(
            "a catalog is a section of its own, with no dot or slash in its name",
        ));
    };
    let (mut table_defaults, mut options) = (Properties::new(), Properties::new());
    for defaults in
        ["table-defaults", "table_defaults"].map(|key| entry.remove(key)).into_iter().flatten()
    {
        flatten("", defaults, &mut table_defaults)?;
    }
    if let Some(formats) = entry.remove("formats") {
        let names = formats
            .as_array()
            .and_then(|all| all.iter().map(Value::as_str).collect::<Option<Vec<_>>>());
        let names = names.filter(|names| !names.is_empty() && !entry.contains_key("format"));
        let wrong = || {
            Error::invalid(
                "`formats` is a list such as [\"iceberg\", \"paimon\"], in place of `format`",
            )
        };
        options.insert("format".into(), names.ok_or_else(wrong)?.join(","));
    }
    flatten("", Value::Table(entry), &mut options)?;
    let mut take = |key: &str| {
        options.remove(key).map(|value| value.trim().to_owned()).ok_or_else(|| {
            let near = options.keys().find(|typed| !did_you_mean(typed, [key]).is_empty());
            Error::invalid(format!(
                "`{key}` is missing{}",
                near.map(|typed| format!("; is `{typed}` meant to be it?")).unwrap_or_default()
            ))
        })
    };
    let mut config = CatalogConfig::unified(name, take("format")?.split(','), take("type")?);
    if let Some(warehouse) = options.get_mut("warehouse") {
        *warehouse = from_home(warehouse).to_string_lossy().into_owned();
    }
    (config.options, config.table_defaults) = (options, table_defaults);
    Ok(config)
}

fn join_lists(value: Value) -> Value {
    match value {
        Value::Table(table) => {
            Value::Table(table.into_iter().map(|(key, value)| (key, join_lists(value))).collect())
        }
        Value::Array(items) if items.iter().all(Value::is_str) => {
            Vec::from_iter(items.iter().filter_map(Value::as_str)).join(",").into()
        }
        other => other,
    }
}

/// An unquoted `a.b = 1` is a nested table to TOML, and a dotted key to people.
fn flatten(key: &str, value: Value, out: &mut Properties) -> Result<()> {
    let text = match value {
        Value::Table(table) => {
            let join = |child: &str| {
                if key.is_empty() { child.to_owned() } else { format!("{key}.{child}") }
            };
            return table
                .into_iter()
                .try_for_each(|(child, value)| flatten(&join(&child), value, out));
        }
        _ if key.is_empty() => {
            return Err(Error::invalid("`table-defaults` is a section of keys and values"));
        }
        _ if key == "plugins" => {
            return Err(Error::invalid("`plugins` belongs at the top, before any [section]"));
        }
        Value::Array(_) => {
            return Err(Error::invalid(format!("`{key}` takes one value, not a list")));
        }
        Value::String(text) => text,
        other => other.to_string(),
    };
    match out.insert(key.to_owned(), text) {
        Some(_) => Err(Error::invalid(format!("`{key}` is set twice"))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_as_people_type_them() {
        let expected = CatalogConfig::new("prod", "iceberg", "sql")
            .with_option("uri", "u")
            .with_table_default("a.b-c", "3");
        for text in [
            "[catalogs.prod]\nformat = \"iceberg\"\ntype = \"sql\"\nuri = \"u\"\n[catalogs.prod.table-defaults]\n\"a.b-c\" = \"3\"",
            "\u{feff}[catalogs.prod]\r\nformat='iceberg' # ours\r\ntype='sql'\r\nuri='u'\r\ntable_defaults.a.b-c = 3\r\n",
        ] {
            assert_eq!(text.parse::<Config>().unwrap().catalogs, std::slice::from_ref(&expected));
        }
    }

    #[test]
    fn a_byte_order_mark_tells_the_encoding() {
        for bytes in [&b"\xff\xfe\xe9\0"[..], b"\xfe\xff\0\xe9", "\u{feff}é".as_bytes()] {
            assert_eq!(decode(bytes).unwrap(), "é");
        }
        for damaged in [&b"\xff\xfe\xe9\0a"[..], b"\xe9"] {
            assert!(decode(damaged).unwrap_err().to_string().contains("not UTF-8"));
        }
    }

    #[test]
    fn mistakes_are_named_and_passwords_are_not() {
        let error = |text: &str| text.parse::<Config>().unwrap_err().to_string();
        assert!(error("[catalog.prod]").contains("did you mean `catalogs`"));
        assert!(error("[catalogs.prod]\nformat = 'iceberg'\ntpye = 'sql'").contains("`tpye`"));
        let unquoted = error("[catalogs.prod]\nuri = postgresql://me:hunter2@db");
        assert!(unquoted.contains("line 2") && !unquoted.contains("hunter2"), "{unquoted}");
    }
}
