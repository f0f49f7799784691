//! The section `[service]` of an `amoro.toml`.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use amoro_api::PropertyKind::{Integer, Text};
use amoro_api::internal::{Selection, did_you_mean};
use amoro_api::units::parse_age;
use amoro_api::{Error, Properties, Property, Result, Settings};

const LISTEN: Property = Property::new("listen", Text, "127.0.0.1:1630");
const STATE: Property = Property::new("state", Text, "amoro-state");
const DATABASE: Property = Property::new("database", Text, "");
const ADMIN_TOKEN: Property = Property::new("admin-token", Text, "");
const READ_TOKEN: Property = Property::new("read-token", Text, "");
const INCLUDE: Property = Property::new("include", Text, "");
const EXCLUDE: Property = Property::new("exclude", Text, "");
const REFRESH: Property = Property::new("refresh-interval", Text, "10s");
const CLEANUP: Property = Property::new("cleanup-interval", Text, "1h");
const HISTORY: Property = Property::new("history", Text, "30d");
const QUERY_TIMEOUT: Property = Property::new("query-timeout", Text, "1min");
const MAX_ROWS: Property = Property::new("max-rows", Integer, "10000");
const MAX_INGESTIONS: Property = Property::new("max-ingestions", Integer, "32");
const METRICS_TABLES: Property = Property::new("metrics-tables", Integer, "1000");
const SPARK_SUBMIT: Property = Property::new("spark.submit", Text, "spark-submit");
const SPARK_MASTERS: Property = Property::new("spark.masters", Text, "");
const SPARK_CONFIG: Property = Property::new("spark.config", Text, "");
const KNOWN: &[Property] = &[
    LISTEN,
    STATE,
    DATABASE,
    ADMIN_TOKEN,
    READ_TOKEN,
    INCLUDE,
    EXCLUDE,
    REFRESH,
    CLEANUP,
    HISTORY,
    QUERY_TIMEOUT,
    MAX_ROWS,
    MAX_INGESTIONS,
    METRICS_TABLES,
    SPARK_SUBMIT,
    SPARK_MASTERS,
    SPARK_CONFIG,
    Property::new("sources.", Text, ""),
    Property::new("listeners.", Text, ""),
];

const MIN_TOKEN_LENGTH: usize = 16;
const LONGEST_INTERVAL: Duration = Duration::from_secs(100 * 366 * 86_400);

/// It holds secrets, so it has no `Debug`.
pub(crate) struct Config {
    pub listen: SocketAddr,
    pub state: PathBuf,
    pub database: Option<String>,
    pub admin_token: Option<String>,
    pub read_token: Option<String>,
    pub selection: Selection,
    pub refresh: Duration,
    pub cleanup: Duration,
    pub history: Duration,
    pub query_timeout: Duration,
    pub max_rows: usize,
    pub max_ingestions: usize,
    pub metrics_tables: usize,
    pub spark: SparkConfig,
    pub sources: BTreeMap<String, Section>,
    pub listeners: BTreeMap<String, Section>,
}

pub(crate) struct SparkConfig {
    pub submit: String,
    /// The first is the default.
    pub masters: Vec<String>,
    /// The `amoro.toml` in which drivers and executors find the catalogs.
    pub file: Option<String>,
}

impl Config {
    pub fn parse(options: &Properties) -> Result<Self> {
        let options: Properties = options.iter().map(|(k, v)| (dashed(k), v.clone())).collect();
        Property::check_all(KNOWN, &options)?;
        let settings = Settings::new(options.clone(), Properties::new(), Properties::new());
        let text = |property: &Property| settings.get(property).value.trim().to_owned();
        let optional = |property| Some(text(property)).filter(|value| !value.is_empty());
        let age = |property: &Property| {
            parse_interval(&text(property)).map_err(|e| e.context(property.key()))
        };
        let count = |property| settings.count(property).map(|count| count as usize);
        let config = Self {
            listen: address(&text(&LISTEN))?,
            state: text(&STATE).into(),
            database: optional(&DATABASE),
            admin_token: optional(&ADMIN_TOKEN),
            read_token: optional(&READ_TOKEN),
            selection: Selection::new(&list(&text(&INCLUDE)), &list(&text(&EXCLUDE)))?,
            refresh: age(&REFRESH)?,
            cleanup: age(&CLEANUP)?,
            history: age(&HISTORY)?,
            query_timeout: age(&QUERY_TIMEOUT)?,
            max_rows: count(&MAX_ROWS)?,
            max_ingestions: count(&MAX_INGESTIONS)?,
            metrics_tables: count(&METRICS_TABLES)?,
            spark: SparkConfig {
                submit: text(&SPARK_SUBMIT),
                masters: list(&text(&SPARK_MASTERS)),
                file: optional(&SPARK_CONFIG),
            },
            sources: sections("sources", &options)?,
            listeners: sections("listeners", &options)?,
        };
        config.check_tokens().map(|()| config)
    }

    fn check_tokens(&self) -> Result<()> {
        let is_weak = |token: &String| {
            token.len() < MIN_TOKEN_LENGTH || !token.bytes().all(|byte| byte.is_ascii_graphic())
        };
        Err(Error::invalid(match (&self.admin_token, &self.read_token) {
            (admin, read) if admin.iter().chain(read).any(is_weak) => format!(
                "a token needs {MIN_TOKEN_LENGTH} or more letters, digits or signs; `openssl rand -hex 24` makes one"
            ),
            (Some(admin), Some(read)) if admin == read => {
                "`admin-token` and `read-token` must differ".into()
            }
            (None, Some(_)) => "`read-token` needs an `admin-token` beside it".into(),
            (None, None) if !self.listen.ip().is_loopback() => format!(
                "other machines could reach {}; set `admin-token` and `read-token`, or AMORO_ADMIN_TOKEN and AMORO_READ_TOKEN",
                self.listen
            ),
            _ => return Ok(()),
        }))
    }
}

/// An age that a timer can wait for.
pub(crate) fn parse_interval(text: &str) -> Result<Duration> {
    let range = Duration::from_millis(10)..=LONGEST_INTERVAL;
    let age = Some(parse_age(text)?).filter(|age| range.contains(age));
    age.ok_or_else(|| Error::invalid(format!("`{text}` is not between 10ms and 100 years")))
}

pub(crate) fn list(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

/// Takes `read_token` for `read-token`. The names of sections stay as they are.
fn dashed(key: &str) -> String {
    match key.rsplit_once('.') {
        Some((section, last)) => format!("{section}.{}", last.replace('_', "-")),
        None => key.replace('_', "-"),
    }
}

fn address(text: &str) -> Result<SocketAddr> {
    let found = match text.trim_start_matches(':').parse::<u16>() {
        Ok(port) => Some(([127, 0, 0, 1], port).into()),
        Err(_) => text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6)),
    };
    found
        .ok_or_else(|| Error::invalid(format!("`{text}` is not an address such as 127.0.0.1:1630")))
}

/// A source or a listener. Its options can hold secrets.
#[derive(Clone, Default)]
pub(crate) struct Section {
    pub name: String,
    pub kind: String,
    pub options: Properties,
}

impl Section {
    pub fn option(&self, key: &str) -> Option<&str> {
        self.options.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn required(&self, key: &str) -> Result<&str> {
        self.option(key).ok_or_else(|| Error::invalid(format!("`{key}` is missing")))
    }

    pub fn check_options(&self, known: &[&str]) -> Result<()> {
        match self.options.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(Error::invalid(format!(
                "unknown option `{key}` (it takes {}){}",
                known.join(", "),
                did_you_mean(key, known)
            ))),
            None => Ok(()),
        }
    }

    pub fn unknown_kind(&self, known: &[&str]) -> Error {
        Error::invalid(format!(
            "`type` must be one of {}, and in this build's cargo features{}",
            known.join(", "),
            did_you_mean(&self.kind, known.iter().filter(|kind| **kind != self.kind))
        ))
    }
}

fn sections(group: &str, options: &Properties) -> Result<BTreeMap<String, Section>> {
    let mut sections = BTreeMap::<_, Section>::new();
    for (key, value) in options {
        let Some(rest) = key.strip_prefix(group).and_then(|rest| rest.strip_prefix('.')) else {
            continue;
        };
        let (name, option) = rest.split_once('.').ok_or_else(|| {
            Error::invalid(format!("`{rest}` belongs in a section like [service.{group}.NAME]"))
        })?;
        let section = sections.entry(name.to_owned()).or_default();
        section.name = name.into();
        match option {
            "type" => section.kind = value.trim().to_lowercase(),
            _ => drop(section.options.insert(option.into(), value.clone())),
        }
    }
    Ok(sections)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(options: &[(&str, &str)]) -> Option<String> {
        let options = options.iter().map(|(key, value)| (key.to_string(), value.to_string()));
        Config::parse(&options.collect()).err().map(|error| error.to_string())
    }

    #[test]
    fn only_loopback_goes_without_tokens() {
        let token = ("admin_token", "0123456789abcdef");
        assert_eq!(refusal(&[("listen", "8080")]), None);
        assert!(refusal(&[("listen", "0.0.0.0:80")]).unwrap().contains("admin-token"));
        assert_eq!(refusal(&[("listen", "0.0.0.0:80"), token]), None);
        assert!(refusal(&[token, ("read-token", token.1)]).unwrap().contains("differ"));
        assert!(!refusal(&[("admin-token", "hunter2")]).unwrap().contains("hunter2"));
    }

    #[test]
    fn mistakes_are_named() {
        assert!(refusal(&[("exlude", "a")]).unwrap().contains("did you mean `exclude`"));
        assert!(refusal(&[("refresh-interval", "0s")]).unwrap().contains("refresh-interval"));
        assert!(refusal(&[("sources.type", "files")]).unwrap().contains("[service.sources.NAME]"));
    }
}
