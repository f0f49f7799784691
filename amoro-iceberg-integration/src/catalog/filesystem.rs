//! A warehouse folder, in which namespaces and tables are folders. Java calls it a Hadoop catalog.

use std::sync::Arc;

use amoro_api::{
    Catalog, CatalogConfig, Context, Location, NewTable, OpenOptions, Result, Table, TableName,
};
use async_trait::async_trait;

use super::{FolderPointer, create_in_folder, default_location, is_table, no_such_table, option};
use crate::table::IcebergTable;

/// Namespaces nested deeper than this are not listed.
const MAX_DEPTH: usize = 8;

#[derive(Debug)]
pub(super) struct FilesystemCatalog {
    config: CatalogConfig,
    warehouse: Location,
}

impl FilesystemCatalog {
    pub fn new(config: CatalogConfig) -> Result<Self> {
        Ok(Self { warehouse: Location::parse(option(&config, "warehouse")?)?, config })
    }
}

#[async_trait]
impl Catalog for FilesystemCatalog {
    async fn tables(&self, context: &Context) -> Result<Vec<TableName>> {
        let (mut tables, mut namespaces) = (Vec::new(), vec![Vec::<String>::new()]);
        while let Some(namespace) = namespaces.pop() {
            let folder = self.warehouse.join(&namespace.join("/"));
            for name in context.storage().list(&folder).await?.1 {
                if is_table(&folder.join(&name), context).await? {
                    tables.extend(TableName::new(namespace.clone(), name).ok());
                } else if namespace.len() < MAX_DEPTH {
                    namespaces.push([&namespace[..], &[name]].concat());
                }
            }
        }
        tables.sort();
        Ok(tables)
    }

    async fn open_table(
        &self,
        name: &TableName,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        let location = default_location(&self.warehouse, name);
        if !is_table(&location, context).await? {
            return Err(no_such_table(self, &self.config, name, context).await);
        }
        IcebergTable::open(
            Box::new(FolderPointer::open(&location, context).await?),
            options,
            &self.config.table_defaults,
            context,
        )
        .await
    }

    async fn create_table(
        &self,
        name: &TableName,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        create_in_folder(
            &default_location(&self.warehouse, name),
            table,
            &self.config.table_defaults,
            context,
        )
        .await
    }
}
