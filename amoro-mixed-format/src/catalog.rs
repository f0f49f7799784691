//! Mixed-Iceberg tables in any of Iceberg's catalogs, where each store has a name of its own.

use std::sync::Arc;

use amoro_api::internal::unless_missing;
use amoro_api::{
    AlterOptions, Catalog, CatalogAlteration, CatalogConfig, Context, Error, NewTable, OpenOptions,
    Properties, Report, Result, Table, TableName, async_trait,
};
use amoro_iceberg_integration::store::StoreCatalog;
use futures::{StreamExt, TryStreamExt, stream};

use crate::Mixed;
use crate::create::{Stores, is_leftover};
use crate::folder::{self, Inherited, is_change_store};
use crate::key::Key;
use crate::settings::{self, CHANGE_NAME, KEY};
use crate::table::MixedTable;

const SEPARATOR: &str = "mixed-format.table-store.separator";

pub(crate) struct IcebergCatalog {
    name: String,
    stores: StoreCatalog,
    separator: String,
    inherited: Inherited,
}

impl std::fmt::Debug for IcebergCatalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.stores.fmt(f)
    }
}

fn is_table(properties: &Properties) -> bool {
    folder::is_of(Mixed::ICEBERG, properties) && !is_change_store(properties)
}

impl IcebergCatalog {
    pub async fn open(config: &CatalogConfig) -> Result<Self> {
        let mut config = config.clone();
        let separator = config.options.remove(SEPARATOR).unwrap_or("_".into());
        let inherited = Inherited::from_config(&config)?;
        let stores = StoreCatalog::open(&config).await?;
        Ok(Self { stores, name: config.name, separator, inherited })
    }

    /// The table's key, and with one the name of its change store.
    async fn find(
        &self,
        name: &TableName,
        context: &Context,
    ) -> Result<(Vec<String>, Option<TableName>)> {
        let properties = self.stores.properties(name, context).await?;
        if !is_table(&properties) {
            return Err(Error::not_found(format!(
                "`{name}` in the catalog `{}` is not a mixed-iceberg table",
                self.name
            )));
        }
        let key = Key::split(properties.get(KEY));
        let change = match properties.get(CHANGE_NAME) {
            _ if key.is_empty() => None,
            Some(recorded) => Some(recorded.parse()?),
            None => Some(self.change_name(name)?),
        };
        Ok((key, change))
    }

    fn change_name(&self, table: &TableName) -> Result<TableName> {
        let name = format!("{}{1}change{1}", table.name(), self.separator);
        TableName::new(table.namespace().to_vec(), name)
    }

    /// The base store goes first, since the table is gone with it.
    async fn drop_table(
        &self,
        name: &TableName,
        drop: fn(TableName) -> CatalogAlteration,
        options: &AlterOptions,
        context: &Context,
    ) -> Result<Report> {
        let (_, change) = self.find(name, context).await?;
        let catalog = self.stores.catalog();
        let mut report = catalog.alter(&drop(name.clone()), options, context).await?;
        let Some(change) = change else { return Ok(report) };
        match unless_missing(catalog.alter(&drop(change.clone()), options, context).await) {
            Ok(Some(second)) => report.cleanup += second.cleanup,
            Ok(None) => {
                report.notes.push(format!("the change store `{change}` has no entry, and stays"))
            }
            Err(error) => {
                report.record_error(&error.context(format!("the change store `{change}`")))
            }
        }
        Ok(report)
    }
}

#[async_trait]
impl Catalog for IcebergCatalog {
    async fn tables(&self, context: &Context) -> Result<Vec<TableName>> {
        let ours = |name: TableName| async move {
            let properties = unless_missing(self.stores.properties(&name, context).await)?;
            Ok(properties.filter(is_table).map(|_| name))
        };
        let all = stream::iter(self.stores.catalog().tables(context).await?).map(ours).buffered(8);
        all.try_filter_map(|name| std::future::ready(Ok(name))).try_collect().await
    }

    async fn open_table(
        &self,
        name: &TableName,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        let (key, change_name) = self.find(name, context).await?;
        let (options, call) = settings::split(options)?;
        let base = self.stores.store(name, &options, context).await?;
        let mut change = None;
        if let Some(name) = change_name {
            let opened = match self.stores.store(&name, &options, context).await {
                // A table that was created by path, in a warehouse.
                Err(_) if folder::is_inner(name.name()) => {
                    let place = base.load(context).await?.location()?.join(folder::CHANGE);
                    self.inherited.store(&place, &options, context).await
                }
                opened => opened,
            };
            change = Some(opened.map_err(|e| e.context("the change store"))?);
        }
        let catalog_defaults = self.inherited.defaults.clone();
        let log = Default::default();
        let table = MixedTable { base, change, key, hive: None, call, catalog_defaults, log };
        Ok(Arc::new(table.checked(context).await?))
    }

    async fn create_table(
        &self,
        name: &TableName,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        let change_name = self.change_name(name)?;
        let catalog = self.stores.catalog();
        let stores = Stores::define(Mixed::ICEBERG, table, change_name.to_string())?;
        catalog.create_table(name, &stores.base.clone().with_dry_run(true), context).await?;
        if table.dry_run {
            return Ok(());
        }
        if let Some(change) = &stores.change {
            if let Ok(found) = self.stores.store(&change_name, &OpenOptions::new(), context).await
                && is_leftover(&found.load(context).await?)
            {
                let purge = CatalogAlteration::PurgeTable(change_name.clone());
                catalog
                    .alter(&purge, &AlterOptions::new(), context)
                    .await?
                    .into_result()
                    .map(drop)?;
            }
            catalog.create_table(&change_name, change, context).await?;
        }
        catalog.create_table(name, &stores.base, context).await
    }

    async fn namespaces(&self, context: &Context) -> Result<Vec<Vec<String>>> {
        self.stores.catalog().namespaces(context).await
    }

    async fn namespace_properties(
        &self,
        namespace: &[String],
        context: &Context,
    ) -> Result<Properties> {
        self.stores.catalog().namespace_properties(namespace, context).await
    }

    async fn alter(
        &self,
        alteration: &CatalogAlteration,
        options: &AlterOptions,
        context: &Context,
    ) -> Result<Report> {
        use CatalogAlteration::{DropTable, PurgeTable, RegisterTable, RenameTable};
        match alteration {
            DropTable(name) => self.drop_table(name, DropTable, options, context).await,
            PurgeTable(name) => self.drop_table(name, PurgeTable, options, context).await,
            RenameTable(name, _) if self.find(name, context).await?.1.is_some() => {
                Err(Error::unsupported(
                    "a keyed table cannot be renamed, since its stores have two names",
                ))
            }
            RegisterTable(..) => Err(Error::unsupported("Mixed tables cannot be registered")),
            _ => self.stores.catalog().alter(alteration, options, context).await,
        }
    }
}
