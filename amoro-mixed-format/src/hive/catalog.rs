//! Mixed-Hive tables by their names in the metastore. Their stores are not registered there.

use std::sync::Arc;

use amoro_api::internal::unless_missing;
use amoro_api::{
    AlterOptions, Catalog, CatalogAlteration, CatalogConfig, Change, Commit, Context, Error,
    ErrorKind, Location, NewTable, OpenOptions, Properties, Report, Result, Table, TableName,
    async_trait,
};
use amoro_connectors::hive::{self, Metastore, columns_of};
use amoro_iceberg_integration::store::StoreCatalog;
use arrow_schema::FieldRef;

use super::metastore::{Entry, KEY, ORC, PARQUET, ROOT, flags, is_mixed};
use super::{Hive, files};
use crate::folder::Inherited;
use crate::key::Key;
use crate::settings::BASE_FORMAT;
use crate::table::MixedTable;
use crate::{Mixed, folder};

pub(super) struct HiveCatalog {
    uri: String,
    warehouse: Option<Location>,
    inherited: Inherited,
    /// For databases, which are the same to every format.
    databases: StoreCatalog,
}

impl std::fmt::Debug for HiveCatalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.databases.fmt(f)
    }
}

impl HiveCatalog {
    pub async fn open(config: &CatalogConfig) -> Result<Self> {
        Ok(Self {
            databases: StoreCatalog::open(config).await?,
            uri: config.required("uri")?.into(),
            warehouse: config.option("warehouse").map(Location::parse).transpose()?,
            inherited: Inherited::from_config(config)?,
        })
    }

    pub fn entry(&self, name: &TableName) -> Entry {
        Entry { uri: self.uri.clone(), name: name.clone(), created: None }
    }

    pub async fn table(
        &self,
        name: &TableName,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<MixedTable> {
        let mut entry = self.entry(name);
        let (_, found) = entry.mixed().await?;
        entry.created = Some(found.created());
        let parameters = found.parameters();
        // Older releases of Amoro recorded no root, which was the folder above Hive's.
        let root = match parameters.get(ROOT) {
            Some(root) => Location::parse(root)?,
            None => Location::parse(found.location().rsplit_once("/hive").unwrap_or_default().0)?,
        };
        let mut inherited = self.inherited.clone();
        let format = if found.input_format() == ORC[0] { "orc" } else { "parquet" };
        inherited.defaults.insert(BASE_FORMAT.key().into(), format.into());
        let owner = entry.owner(&found);
        let mut hive = Hive::new(&root, Some(Arc::new(entry)));
        hive.owner = Some(owner.clone());
        let key = Some(Key::split(parameters.get(KEY)));
        let mut table =
            folder::open_with(Some(hive), key, &root, options, &inherited, context).await?;
        let stored = table.base.load(context).await?.properties().get(super::OWNER).cloned();
        if let Some(hive) = &mut table.hive
            && let Some(stored) = stored.filter(|stored| *stored != owner)
            && self.was_renamed(&found, &stored).await?
        {
            hive.renamed_from = Some(stored);
        }
        Ok(table)
    }

    /// Whether `found` is the entry that the stores know as their `owner`, under a new name.
    async fn was_renamed(&self, found: &hive::Table, owner: &str) -> Result<bool> {
        let Some(old_name) = owner.strip_prefix(&format!("{} ", found.created())) else {
            return Ok(false);
        };
        let old = unless_missing(self.entry(&old_name.parse()?).mixed().await)?;
        Ok(old.is_none_or(|(_, old)| old.parameters().get(ROOT) != found.parameters().get(ROOT)))
    }

    async fn drop_table(&self, name: &TableName, dry_run: bool) -> Result<Vec<String>> {
        let (mut metastore, table) = self.entry(name).mixed().await?;
        if !dry_run {
            metastore.drop_table(name.database()?, name.name()).await?;
        }
        Ok(Vec::from_iter(
            table.parameters().get(ROOT).map(|root| format!("its stores stay in {root}")),
        ))
    }
}

#[async_trait]
impl Catalog for HiveCatalog {
    async fn tables(&self, _: &Context) -> Result<Vec<TableName>> {
        let mut metastore = Metastore::connect(&self.uri).await?;
        let mut names = Vec::new();
        for database in metastore.database_names().await? {
            for table in metastore.tables(&database).await?.into_iter().filter(is_mixed) {
                names.push(TableName::new(vec![database.clone()], table.name())?);
            }
        }
        names.sort();
        Ok(names)
    }

    async fn open_table(
        &self,
        name: &TableName,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(self.table(name, options, context).await?))
    }

    async fn create_table(
        &self,
        name: &TableName,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        let database = name.database()?;
        let context = &context.with_access(&self.inherited.access);
        let mut metastore = Metastore::connect(&self.uri).await?;
        if metastore.table(database, name.name()).await?.is_some() {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("the metastore has a table {name} already"),
            ));
        }
        let is_partition =
            |field: &FieldRef| table.partitioning.iter().any(|key| key.trim() == field.name());
        let format = table.properties.get(BASE_FORMAT.key());
        let is_orc = format.is_some_and(|format| files::is_orc(format));
        for field in table.schema.fields().iter().filter(|field| is_orc && !is_partition(field)) {
            files::check_fits_orc(field)?;
        }
        // Before the database is made, so its folder is not known yet.
        let nowhere = Location::parse(&format!("/{}", uuid::Uuid::new_v4()))?;
        folder::create(Mixed::HIVE, &nowhere, &table.clone().with_dry_run(true), context).await?;
        if table.dry_run {
            return Ok(());
        }
        let root = metastore.folder_of(database, self.warehouse.as_ref()).await?.join(name.name());
        folder::create(Mixed::HIVE, &root, table, context).await?;

        let by_path = folder::open(Mixed::HIVE, &root, &OpenOptions::new(), context).await?;
        let base = by_path.base.load(context).await?;
        let own =
            Vec::from_iter(base.schema().fields().iter().filter(|f| !is_partition(f)).cloned());
        // Hive's own partitions go below this, so none of them is a folder above a publication.
        let folder = Hive::new(&root, None).root.join(&format!("{}_0", crate::now_ms()));
        let entry =
            hive::Table::external(database, name.name(), if is_orc { ORC } else { PARQUET });
        let parameters = entry.parameters().into_iter().chain(flags(&table.key, &root)).collect();
        let entry =
            entry.with_parameters(&parameters).with_storage(&folder.to_url(), &columns_of(&own));
        metastore
            .create_table(entry.with_partition_keys(&columns_of(&base.partition_sources())))
            .await?;
        // The stores learn whose they are.
        let created = self.table(name, &OpenOptions::new(), context).await?;
        crate::commits::landed(super::sync(&created, context).await?)
    }

    async fn namespaces(&self, context: &Context) -> Result<Vec<Vec<String>>> {
        self.databases.catalog().namespaces(context).await
    }

    async fn namespace_properties(
        &self,
        namespace: &[String],
        context: &Context,
    ) -> Result<Properties> {
        self.databases.catalog().namespace_properties(namespace, context).await
    }

    async fn alter(
        &self,
        alteration: &CatalogAlteration,
        options: &AlterOptions,
        context: &Context,
    ) -> Result<Report> {
        use CatalogAlteration::*;
        let context = &context.with_access(&self.inherited.access);
        let notes = match alteration {
            UpgradeTable(name, key) => {
                return super::upgrade::upgrade(self, name, key, options.dry_run, context).await;
            }
            UndoUpgrade(name) => super::undo::undo(self, name, options.dry_run, context).await?,
            DropTable(name) => self.drop_table(name, options.dry_run).await?,
            CreateNamespace(..) | AlterNamespace(..) | DropNamespace(_) => {
                return self.databases.catalog().alter(alteration, options, context).await;
            }
            _ => {
                return Err(Error::unsupported(
                    "mixed-hive tables cannot be renamed, registered or purged",
                ));
            }
        };
        Ok(report(Change::default(), notes, options.dry_run))
    }
}

pub(super) fn report(change: Change, notes: Vec<String>, dry_run: bool) -> Report {
    let mut report = Report::default();
    match dry_run {
        true => report.record_planned(change),
        false => report.record_commit(Commit::Committed(change), Default::default()),
    }
    report.notes = notes;
    report
}
