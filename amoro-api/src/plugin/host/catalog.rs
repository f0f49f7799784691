use std::sync::Arc;

use async_trait::async_trait;

use super::Callee;
use super::table::LoadedTable;
use crate::catalog::namespaces_of;
use crate::plugin::abi::PluginFunction as F;
use crate::plugin::message::Message;
use crate::{
    AlterOptions, Catalog, CatalogAlteration, CatalogReply, CatalogRequest, Context, NewTable,
    OpenOptions, Properties, Report, Result, Table, TableName,
};

/// Where the plugin lacks a function, this does what the trait's default would.
#[derive(Debug)]
pub(super) struct LoadedCatalog(pub Callee);

#[async_trait]
impl Catalog for LoadedCatalog {
    async fn tables(&self, context: &Context) -> Result<Vec<TableName>> {
        self.0.call(F::CatalogTables, Message::new(), context, |reply| reply.get("tables")).await
    }

    async fn open_table(
        &self,
        name: &TableName,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        let request = Message::new().with("name", name).with("options", options);
        Ok(Arc::new(LoadedTable(self.0.open(F::CatalogOpenTable, request, context).await?)))
    }

    async fn create_table(
        &self,
        name: &TableName,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        self.0.need(F::CatalogCreateTable, "creating tables")?;
        let request = Message::new().with("name", name).with_new_table(table)?;
        self.0.call(F::CatalogCreateTable, request, context, |_| Ok(())).await
    }

    async fn namespaces(&self, context: &Context) -> Result<Vec<Vec<String>>> {
        if self.0.lacks(F::Namespaces) {
            return self.tables(context).await.map(namespaces_of);
        }
        self.0.call(F::Namespaces, Message::new(), context, |reply| reply.get("namespaces")).await
    }

    async fn namespace_properties(
        &self,
        namespace: &[String],
        context: &Context,
    ) -> Result<Properties> {
        if self.0.lacks(F::NamespaceProperties) {
            return Ok(Properties::new());
        }
        let request = Message::new().with("namespace", namespace);
        self.0.call(F::NamespaceProperties, request, context, |reply| reply.get("properties")).await
    }

    async fn alter(
        &self,
        alteration: &CatalogAlteration,
        options: &AlterOptions,
        context: &Context,
    ) -> Result<Report> {
        self.0.need(F::CatalogAlter, "changing catalogs")?;
        let request = Message::new().with("alteration", alteration).with("options", options);
        self.0.change(F::CatalogAlter, request, options.dry_run, context).await
    }

    async fn serve(&self, request: &CatalogRequest, context: &Context) -> Result<CatalogReply> {
        self.0.need(F::CatalogServe, "serving a catalog over HTTP")?;
        let request = Message::new().with("request", request);
        self.0.call(F::CatalogServe, request, context, |reply| reply.get("reply")).await
    }
}
