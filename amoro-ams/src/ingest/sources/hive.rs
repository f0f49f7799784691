//! The Parquet files of a Hive table, each loaded once.

use std::collections::HashMap;
use std::sync::Arc;

use amoro_api::arrow_schema::{FieldRef, Schema, SchemaRef};
use amoro_api::internal::NULL_PARTITION;
use amoro_api::{Context, Error, Location, Result, StorageAccess, StoredFile, async_trait};
use amoro_connectors::hive::{Metastore, parse_type};

use super::decode::{self, FileFormat, Input};
use super::files::{access, first_step, is_hidden, oldest_first};
use super::{Done, IngestionSpec, Reading, Source, Step};
use crate::config::Section;

const PARQUET: &str = "MapredParquetInputFormat";
/// The parameters of tables whose folders hold more than their rows.
const NOT_PLAIN: [&str; 4] =
    ["transactional", "table_type", "storage_handler", "metadata_location"];

pub(super) struct Hive {
    uri: String,
    access: StorageAccess,
    database: String,
    name: String,
    layout: Option<Layout>,
    backlog: Vec<StoredFile>,
}

struct Layout {
    columns: SchemaRef,
    keys: Vec<FieldRef>,
    /// The values of the partition in each folder.
    folders: HashMap<String, Vec<String>>,
}

impl Hive {
    pub fn new(section: &Section, spec: &IngestionSpec) -> Result<Self> {
        let wrong = || Error::invalid("`from` is a Hive table's name, as database.table");
        let (database, name) = spec.from.trim().split_once('.').ok_or_else(wrong)?;
        Ok(Self {
            uri: section.required("uri")?.into(),
            access: access(section, "uri")?,
            database: database.into(),
            name: name.into(),
            layout: None,
            backlog: Vec::new(),
        })
    }

    async fn ask(&self) -> Result<Layout> {
        let mut metastore = Metastore::connect(&self.uri).await?;
        let whole = format!("{}.{}", self.database, self.name);
        let table = metastore.table(&self.database, &self.name).await?;
        let table =
            table.ok_or_else(|| Error::not_found(format!("the metastore has no table {whole}")))?;
        let refused = || {
            Error::unsupported(format!(
                "{whole} is not a plain table of Parquet files; read a table of a lake format through its catalog"
            ))
        };
        let is_marked =
            |(key, value): (String, String)| NOT_PLAIN.contains(&key.as_str()) && value != "false";
        if !table.input_format().ends_with(PARQUET) || table.parameters().into_iter().any(is_marked)
        {
            return Err(refused());
        }
        let field = |(name, spelled): &(String, String)| {
            let unknown = || {
                Error::unsupported(format!("`{name}` of {whole} has the unknown type {spelled}"))
            };
            parse_type(name, spelled).map(Arc::new).ok_or_else(unknown)
        };
        let [own, keys] =
            table.columns().map(|all| all.iter().map(field).collect::<Result<Vec<_>>>());
        let own = own?;
        let keys = keys?;
        let mut folders = HashMap::new();
        if keys.is_empty() {
            folders.insert(Location::parse(&table.location())?.to_url(), Vec::new());
        } else {
            for partition in metastore.partitions(&self.database, &self.name).await? {
                if !partition.input_format().ends_with(PARQUET) {
                    return Err(refused());
                }
                folders
                    .insert(Location::parse(&partition.location())?.to_url(), partition.values());
            }
        }
        Ok(Layout { columns: Arc::new(Schema::new([own, keys.clone()].concat())), keys, folders })
    }
}

impl Layout {
    fn input(&self, file: &str) -> Result<Input> {
        let location = Location::parse(file)?;
        let folders = std::iter::successors(Some(location.parent()), |folder| {
            (!folder.key().is_empty()).then(|| folder.parent())
        });
        let values = folders.into_iter().find_map(|folder| self.folders.get(&folder.to_url()));
        let values = values.ok_or_else(|| {
            Error::not_found(format!("the partition of {file} was dropped while it was loaded"))
        })?;
        let values =
            values.iter().map(|value| Some(value.clone()).filter(|value| value != NULL_PARTITION));
        Ok(Input {
            location,
            format: FileFormat::Parquet,
            constants: self.keys.iter().cloned().zip(values).collect(),
        })
    }
}

#[async_trait]
impl Source for Hive {
    async fn next(&mut self, done: Done<'_>, context: &Context) -> Result<Option<Step>> {
        let is_new = |file: &StoredFile| !done.files.contains(&file.location.to_url());
        self.backlog.retain(is_new);
        if self.backlog.is_empty() {
            let layout = self.ask().await?;
            let context = context.with_access(&self.access);
            let mut files = Vec::new();
            for folder in layout.folders.keys() {
                let folder = Location::parse(folder)?;
                let is_data = |file: &StoredFile| {
                    file.bytes > 0
                        && file.location.relative_to(&folder).is_some_and(|path| !is_hidden(path))
                };
                let listed = context.storage().list_all(&folder).await?;
                files.extend(listed.into_iter().filter(is_data).filter(is_new));
            }
            oldest_first(&mut files);
            (self.layout, self.backlog) = (Some(layout), files);
        }
        Ok(first_step(&self.backlog, Location::to_url))
    }

    async fn read(
        &mut self,
        _: Done<'_>,
        step: &Step,
        columns: Option<SchemaRef>,
        context: &Context,
    ) -> Result<Reading> {
        let layout = match self.layout.take() {
            Some(layout) => layout,
            None => self.ask().await?,
        };
        let layout = self.layout.insert(layout);
        let inputs = step.files.iter().map(|file| layout.input(file)).collect::<Result<_>>()?;
        decode::read(
            inputs,
            columns.or(Some(layout.columns.clone())),
            context.with_access(&self.access),
        )
        .await
    }
}
