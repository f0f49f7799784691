//! Where a job's rows come from.

mod csv;
mod decode;
mod files;
mod fit;
#[cfg(feature = "hive")]
mod hive;
mod json;
mod parquet;
#[cfg(feature = "postgres")]
mod postgres;
mod table;
mod text;
mod topic;

use std::collections::HashSet;

use amoro_api::arrow_schema::SchemaRef;
use amoro_api::{Context, Error, Result, Rows, async_trait};
use serde::{Deserialize, Serialize};

use super::IngestionSpec;
use crate::config::Section;
use crate::leader::Leader;
use crate::names::hint_or;
pub(crate) use decode::FileFormat;
pub(super) use table::whole_table_name;

const KINDS: [&str; 5] = ["files", "kafka", "pulsar", "postgres", "hive"];

/// What a job has loaded.
#[derive(Clone, Copy)]
pub(super) struct Done<'a> {
    pub position: Option<&'a str>,
    pub files: &'a HashSet<String>,
}

/// A stretch of a source that reads the same every time.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Step {
    /// The position after it.
    pub until: String,
    pub files: Vec<String>,
    /// It was cut short, so the next can follow at once.
    pub has_more: bool,
}

pub(super) struct Reading {
    pub rows: Rows,
    /// Of a source that is a table.
    pub key: Vec<String>,
    pub bytes: u64,
    /// Records that could not be read, in a job that allows that.
    pub skipped: u64,
    pub notes: Vec<String>,
}

impl Reading {
    fn new(rows: Rows, bytes: u64) -> Self {
        Self { rows, key: Vec::new(), bytes, skipped: 0, notes: Vec::new() }
    }
}

#[async_trait]
pub(super) trait Source: Send + Sync {
    /// `None` if there is nothing new.
    async fn next(&mut self, done: Done<'_>, context: &Context) -> Result<Option<Step>>;

    /// The rows as the table's `columns`. Without those, only their schema is of use.
    async fn read(
        &mut self,
        done: Done<'_>,
        step: &Step,
        columns: Option<SchemaRef>,
        context: &Context,
    ) -> Result<Reading>;
}

/// For the start of the service.
pub(crate) fn check_source(section: &Section) -> Result<()> {
    match section.kind.as_str() {
        "files" => files::root(section).map(drop),
        "kafka" | "pulsar" => {
            section.check_options(&["address"]).and(section.required("address")).map(drop)
        }
        #[cfg(feature = "postgres")]
        "postgres" => postgres::client(section).map(drop),
        #[cfg(feature = "hive")]
        "hive" => files::access(section, "uri").map(drop),
        _ => Err(section.unknown_kind(&KINDS)),
    }
}

/// Connects to nothing yet.
pub(super) fn open(leader: &Leader, spec: &IngestionSpec) -> Result<Box<dyn Source>> {
    let section = leader.config.sources.get(&spec.source);
    let kind = section.map_or("table", |section| &section.kind);
    let foreign = [
        ("file_format", spec.file_format.is_some() && kind != "files"),
        ("cursor", spec.cursor.is_some() && kind != "postgres"),
        ("skip_bad_messages", spec.skip_bad_messages && !["kafka", "pulsar"].contains(&kind)),
    ];
    if section.is_none() && leader.lake.config(&spec.source).is_err() {
        let known =
            leader.config.sources.keys().chain(leader.lake.configs().map(|config| &config.name));
        let hint = hint_or(&spec.source, known, "add it to amoro.toml as [service.sources.NAME]");
        let message = format!("the service has no source or catalog `{}`{hint}", spec.source);
        return Err(Error::not_found(message));
    }
    if let Some((option, _)) = foreign.iter().find(|(_, is_foreign)| *is_foreign) {
        return Err(Error::invalid(format!("a source of the type {kind} takes no `{option}`")));
    }
    Ok(match (kind, section) {
        (_, None) => Box::new(table::LakeTable::new(leader.lake.clone(), spec)?),
        ("files", Some(section)) => Box::new(files::Files::new(section, spec)?),
        ("kafka" | "pulsar", Some(section)) => Box::new(topic::Topic::new(section, spec)),
        #[cfg(feature = "postgres")]
        ("postgres", Some(section)) => Box::new(postgres::Postgres::new(section, spec)?),
        #[cfg(feature = "hive")]
        ("hive", Some(section)) => Box::new(hive::Hive::new(section, spec)?),
        (_, Some(section)) => return Err(section.unknown_kind(&KINDS)),
    })
}
