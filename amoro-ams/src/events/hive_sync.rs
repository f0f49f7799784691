//! Mirrors tables' schemas and partitions into a Hive Metastore.

use std::collections::BTreeMap;
use std::sync::Arc;

use amoro_api::arrow_schema::{DataType, Field, FieldRef};
use amoro_api::internal::{NULL_PARTITION, Selection, unless_missing};
use amoro_api::{Error, FileInfo, Location, Properties, Result, TableInfo, async_trait};
use amoro_connectors::hive::{Database, Metastore, Table, columns_of};
use tokio::sync::Mutex;

use super::{Event, EventKind, Listener};
use crate::config::{Section, list};
use crate::lake::Lake;

/// The parameter that marks an entry as ours to change. It holds the table's name.
const MIRROR_OF: &str = "amoro.mirror-of";
/// A table's folders also hold replaced and deleted rows, which Hive's Parquet reader would return.
/// With these abstract classes, a query fails instead.
const CLASSES: [(&str, &str); 3] = [
    ("input-format", "org.apache.hadoop.mapred.FileInputFormat"),
    ("output-format", "org.apache.hadoop.mapred.FileOutputFormat"),
    ("serde", "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"),
];

pub(super) struct HiveSync {
    lake: Arc<Lake>,
    uri: String,
    prefix: String,
    selection: Selection,
    classes: [String; 3],
    /// The last table that was mirrored, and its version then. A run of its commits needs one pass.
    latest: Mutex<(String, String)>,
}

impl HiveSync {
    pub fn new(section: &Section, lake: Arc<Lake>) -> Result<Self> {
        let own = ["uri", "database-prefix", "include", "exclude"];
        section.check_options(&[&own[..], &CLASSES.map(|(key, _)| key)].concat())?;
        let globs = |key| list(section.option(key).unwrap_or_default());
        Ok(Self {
            lake,
            uri: section.required("uri")?.into(),
            prefix: section.option("database-prefix").unwrap_or_default().into(),
            selection: Selection::new(&globs("include"), &globs("exclude"))?,
            classes: CLASSES.map(|(key, default)| section.option(key).unwrap_or(default).into()),
            latest: Mutex::default(),
        })
    }

    /// Goes by the table as it is now, whatever the event says, so that repeating it is harmless.
    async fn mirror(&self, table: &str) -> Result<()> {
        let context = &self.lake.context;
        let (_, parts) = self.lake.split(table)?;
        let database = format!("{}{}", self.prefix, parts.namespace().join("_")).to_lowercase();
        let name = parts.name().to_lowercase();
        let source = unless_missing(self.lake.open(table).await)?;
        let mut latest = self.latest.lock().await;
        let version = match &source {
            Some(source) => (table.to_owned(), source.version(context).await?),
            None => (table.to_owned(), String::new()),
        };
        if *latest == version {
            return Ok(());
        }
        let mut metastore =
            Metastore::connect(&self.uri).await.map_err(|e| e.with_retryable(true))?;
        let old = metastore.table(&database, &name).await?;
        let is_ours = |old: &Table| old.parameters().get(MIRROR_OF).is_some_and(|of| of == table);
        match (source, old) {
            (None, Some(old)) if is_ours(&old) => metastore.drop_table(&database, &name).await?,
            (None, _) => {}
            (Some(_), Some(old)) if !is_ours(&old) => {
                return Err(Error::conflict(format!(
                    "the metastore's {database}.{name} is no mirror of {table}, so it stays as it is; set `database-prefix` or `exclude`"
                )));
            }
            (Some(source), old) => {
                let new = self.entry(table, (&database, &name), &source.describe(context).await?);
                store_entry(&mut metastore, &database, old, &new).await?;
                if let keys @ 1.. = new.columns()[1].len() {
                    let wanted = partitions(&source.files(None, context).await?, keys)?;
                    store_partitions(&mut metastore, &database, &new, wanted).await?;
                }
            }
        }
        *latest = version;
        Ok(())
    }

    fn entry(&self, table: &str, (database, name): (&str, &str), info: &TableInfo) -> Table {
        let key = |expression: &String| match info.schema.fields().find(expression) {
            Some((_, column)) => column.clone(),
            None => FieldRef::new(Field::new(key_name(expression), DataType::Utf8, true)),
        };
        let keys: Vec<_> = info.partitioning.iter().map(key).collect();
        let others = info.schema.fields().iter().filter(|column| !keys.contains(column));
        let entry = Table::external(database, name, self.classes.each_ref().map(String::as_str));
        let mut parameters = entry.parameters();
        parameters.insert(MIRROR_OF.into(), table.into());
        parameters.insert("amoro.format".into(), info.format.clone());
        entry
            .with_parameters(&parameters)
            .with_storage(&url(&info.location), &columns_of(&Vec::from_iter(others.cloned())))
            .with_partition_keys(&columns_of(&keys))
    }
}

#[async_trait]
impl Listener for HiveSync {
    async fn on_event(&self, event: &Event) -> Result<()> {
        match (event.kind, &event.table) {
            (EventKind::Ddl | EventKind::Commit, Some(table)) if self.selection.takes(table) => {
                self.mirror(table).await
            }
            _ => Ok(()),
        }
    }
}

async fn store_entry(
    metastore: &mut Metastore,
    database: &str,
    old: Option<Table>,
    new: &Table,
) -> Result<()> {
    let shape = |table: &Table| {
        let lower = |(name, kind): &(String, String)| format!("{name} {kind}").to_lowercase();
        table.columns().map(|columns| Vec::from_iter(columns.iter().map(lower)))
    };
    let is_in_place = |old: &Table| url(&old.location()) == new.location();
    let Some(old) = old else {
        if metastore.database(database).await?.is_none() {
            metastore.create_database(Database::new(database)).await?;
        }
        return metastore.create_table(new.clone()).await;
    };
    let ([old_columns, old_keys], [columns, keys]) = (shape(&old), shape(new));
    if is_in_place(&old) && old_keys == keys && columns.starts_with(&old_columns) {
        if columns != old_columns {
            metastore.alter_table(database, &new.name(), new.clone(), None).await?;
        }
        return Ok(());
    }
    // A metastore matches columns by position, and refuses other changes.
    metastore.drop_table(database, &new.name()).await?;
    metastore.create_table(new.clone()).await
}

async fn store_partitions(
    metastore: &mut Metastore,
    database: &str,
    table: &Table,
    mut wanted: BTreeMap<Vec<String>, Location>,
) -> Result<()> {
    let name = table.name();
    let entry = |values: &[String], folder: &Location| {
        table.partition(values, &folder.to_url(), None, &Properties::new())
    };
    for old in metastore.partitions(database, &name).await? {
        match wanted.remove(&old.values()) {
            None => metastore.drop_partition(database, &name, &old.values()).await?,
            Some(folder) if folder.to_url() != url(&old.location()) => {
                metastore.alter_partition(database, &name, entry(&old.values(), &folder)).await?
            }
            Some(_) => {}
        }
    }
    for (values, folder) in wanted {
        metastore.add_partition(entry(&values, &folder)).await?;
    }
    Ok(())
}

/// Each partition's values, and the folder that holds all of its files. Files of an earlier
/// partitioning with another number of values are in none.
fn partitions(files: &[FileInfo], keys: usize) -> Result<BTreeMap<Vec<String>, Location>> {
    let mut folders = BTreeMap::new();
    for file in files.iter().filter(|file| !file.partition.is_empty()) {
        let values = values_of(&file.partition);
        if values.len() == keys {
            let location = Location::parse(&file.path)?;
            let folder = folders.entry(values).or_insert_with(|| location.parent());
            while location.relative_to(folder).is_none() && !folder.key().is_empty() {
                *folder = folder.parent();
            }
        }
    }
    Ok(folders)
}

/// A slash parts two values only before the next `name=`, since a value can hold one too.
fn values_of(label: &str) -> Vec<String> {
    let mut values = Vec::<String>::new();
    for part in label.split('/') {
        match (part.split_once('='), values.last_mut()) {
            (None, Some(last)) if label.contains('=') => *last = format!("{last}/{part}"),
            (named, _) => values.push(named.map_or(part, |(_, value)| value).into()),
        }
    }
    let is_null =
        |value: &&mut String| matches!(value.as_str(), "" | "null" | "__DEFAULT_PARTITION__");
    values.iter_mut().filter(is_null).for_each(|value| *value = NULL_PARTITION.into());
    values
}

/// `ts_day` for `day(ts)`, and `id_bucket` for `bucket(16, id)`.
fn key_name(expression: &str) -> String {
    let (transform, arguments) = expression.split_once('(').unwrap_or_default();
    let column = arguments.trim_end_matches(')').rsplit(',').next().unwrap_or_default().trim();
    format!("{column}_{transform}").replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

fn url(location: &str) -> String {
    Location::parse(location).map_or(location.into(), |location| location.to_url())
}
