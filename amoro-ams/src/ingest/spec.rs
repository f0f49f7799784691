use std::collections::HashSet;
use std::time::Duration;

use amoro_api::{Error, Properties, Result, WriteMode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::sources::{self, FileFormat};
use crate::config::parse_interval;
use crate::jobs::check_shareable;
use crate::leader::Leader;

const DEFAULT_INTERVAL: &str = "30s";

/// Loads rows into a table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct IngestionSpec {
    /// As `catalog.namespace.table`. If it is missing, it is created with the source's columns.
    pub table: String,
    /// The name of a configured source, or of a catalog.
    pub source: String,
    /// What to read there: a glob of files, a topic or a table.
    pub from: String,
    /// The format of a new table. A catalog of one format needs none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    /// The columns that identify a row. A table with a key keeps one row for each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub key: Vec<String>,
    /// Of a new table, such as `day(ts)`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partitioning: Vec<String>,
    /// Of a new table.
    #[serde(default, skip_serializing_if = "Properties::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub properties: Properties,
    /// Of two rows with one key, the one with the greater value here stays. Without it, the later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ordering: Option<String>,
    /// For a table with no key: drops rows that it has already, going by `key` or else all columns.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dedupe: bool,
    /// Goes on until it is killed, rather than ending when it has caught up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continuous: bool,
    /// The time between commits of a continuous job, such as `30s`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<String>,
    /// For files whose names do not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_format: Option<FileFormat>,
    /// For PostgreSQL: a column that rises with each new or changed row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    /// For a topic: logs and counts messages that do not fit the table, rather than failing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_bad_messages: bool,
}

/// What can change when an ingestion restarts, without loading a row twice.
#[derive(Debug, Default, PartialEq, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Amendment {
    continuous: Option<bool>,
    interval: Option<String>,
    skip_bad_messages: Option<bool>,
    file_format: Option<FileFormat>,
}

impl IngestionSpec {
    pub fn amend(&mut self, changes: Amendment) {
        self.continuous = changes.continuous.unwrap_or(self.continuous);
        self.interval = changes.interval.or(self.interval.take());
        self.skip_bad_messages = changes.skip_bad_messages.unwrap_or(self.skip_bad_messages);
        self.file_format = changes.file_format.or(self.file_format);
    }

    /// Fails if it would double rows beside these unfinished jobs.
    pub fn check_beside(&self, others: &[(u64, &Self)]) -> Result<()> {
        let from = |spec: &Self| {
            let whole = sources::whole_table_name(spec).replace("./", "");
            whole.trim().trim_end_matches(['/', '*']).to_owned()
        };
        if let Some((id, _)) =
            others.iter().find(|(_, it)| it.table == self.table && from(it) == from(self))
        {
            return Err(Error::conflict(format!("job {id} loads the same rows into that table")));
        }
        let (mut reached, mut next) = (HashSet::new(), vec![&self.table]);
        while let Some(table) = next.pop() {
            for (id, other) in
                others.iter().filter(|(_, it)| sources::whole_table_name(it) == *table)
            {
                if other.table == sources::whole_table_name(self) {
                    return Err(Error::conflict(format!(
                        "job {id} would load this job's rows back into its source"
                    )));
                }
                next.extend(reached.insert(&other.table).then_some(&other.table));
            }
        }
        Ok(())
    }

    pub(super) fn interval(&self) -> Result<Duration> {
        let interval = parse_interval(self.interval.as_deref().unwrap_or(DEFAULT_INTERVAL));
        interval.map_err(|e| e.context("`interval`"))
    }

    /// The format that a new table would get.
    pub(super) fn new_format(&self, leader: &Leader) -> Result<String> {
        let held = &leader.lake.split(&self.table)?.0.formats;
        match (self.format.as_deref().map(str::to_lowercase), &held[..]) {
            (None, [only]) => Ok(only.clone()),
            (Some(format), _) if held.contains(&format) => Ok(format),
            _ => Err(Error::invalid(format!("`format` must be one of {}", held.join(", ")))),
        }
    }

    /// A copy of a table gets its key. With `dedupe`, a format that has no keys can still do without repeats.
    pub(super) fn new_key(&self, of_source: &[String], writes: &[WriteMode]) -> Vec<String> {
        let key = if self.key.is_empty() { of_source } else { &self.key };
        let is_keyless =
            (self.dedupe || self.key.is_empty()) && !writes.contains(&WriteMode::Upsert);
        if is_keyless { Vec::new() } else { key.to_vec() }
    }
}

pub(crate) async fn check(leader: &Leader, spec: &IngestionSpec) -> Result<()> {
    leader.lake.split(&spec.table)?;
    spec.interval()?;
    check_shareable(&spec.properties)?;
    sources::open(leader, spec)?;
    if spec.format.is_some()
        || amoro_api::internal::unless_missing(leader.lake.open(&spec.table).await)?.is_none()
    {
        spec.new_format(leader)?;
    }
    Ok(())
}
