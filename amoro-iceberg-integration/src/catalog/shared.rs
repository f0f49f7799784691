//! A catalog of any type: what all do in the same way to find and open tables.

use std::sync::Arc;

use amoro_api::internal::did_you_mean;
use amoro_api::{
    AlterOptions, Catalog, CatalogAlteration, CatalogConfig, Commit, Context, Error, Location,
    NewTable, OpenOptions, Properties, Report, Result, StorageAccess, Table, TableName,
    without_secrets,
};
use async_trait::async_trait;

use super::neighbours::Remembered;
use super::{Backend, Head};
use crate::create::first_metadata;
use crate::metadata::is_store;
use crate::table::IcebergTable;

#[derive(Clone)]
pub(crate) struct IcebergCatalog {
    pub config: Arc<CatalogConfig>,
    pub(super) backend: Arc<dyn Backend>,
    pub access: StorageAccess,
    pub(super) neighbours: Arc<Remembered>,
    /// Held while a request takes or frees a name or a folder, so that two cannot take the same.
    #[cfg(feature = "endpoint")]
    pub(super) naming: Arc<tokio::sync::Mutex<()>>,
    /// Its tables are opened as parts of another format's.
    pub is_of_stores: bool,
}

impl std::fmt::Debug for IcebergCatalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.config.fmt(f)
    }
}

impl IcebergCatalog {
    pub async fn head(&self, name: &TableName, context: &Context) -> Result<Head> {
        match self.backend.head(name, context).await? {
            Some(head) => Ok(head),
            None => Err(self.missing(name, context).await),
        }
    }

    pub async fn all_tables(&self, context: &Context) -> Result<Vec<TableName>> {
        let mut tables = self.backend.all_tables(&context.with_access(&self.access)).await?;
        tables.sort();
        Ok(tables)
    }

    pub async fn properties(&self, name: &TableName, context: &Context) -> Result<Properties> {
        let context = &context.with_access(&self.access);
        self.head(name, context).await?.properties(context).await
    }

    pub async fn missing(&self, name: &TableName, context: &Context) -> Error {
        let namespace = name.namespace().join(".");
        let mut near = self.backend.tables(name.namespace(), context).await.unwrap_or_default();
        near.iter_mut().for_each(|table| *table = format!("{namespace}.{table}"));
        if near.is_empty() {
            let others = self
                .backend
                .namespaces(context)
                .await
                .unwrap_or_default()
                .into_iter()
                .filter(|other| other != name.namespace());
            near.extend(others.map(|other| format!("{}.{}", other.join("."), name.name())));
        }
        let hint = self
            .backend
            .explain_missing(name)
            .await
            .unwrap_or_else(|| did_you_mean(&name.to_string(), near));
        Error::not_found(format!("the catalog `{}` has no table `{name}`{hint}", self.config.name))
    }

    pub async fn open(
        &self,
        name: &TableName,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<IcebergTable> {
        let pointer = self.backend.pointer(self, name, &context.with_access(&self.access)).await?;
        IcebergTable::open(
            pointer,
            options,
            &self.config.table_defaults,
            self.is_of_stores,
            context,
        )
        .await
    }

    pub(super) async fn find_namespace(
        &self,
        namespace: &[String],
        context: &Context,
    ) -> Result<Properties> {
        TableName::check_namespace(namespace)?;
        if let Some(properties) = self.backend.namespace(namespace, context).await? {
            return Ok(properties);
        }
        let name = namespace.join(".");
        let known = self.backend.namespaces(context).await.unwrap_or_default();
        let hint = did_you_mean(&name, known.iter().map(|known| known.join(".")));
        Err(Error::not_found(format!(
            "the catalog `{}` has no namespace `{name}`{hint}",
            self.config.name
        )))
    }
}

#[async_trait]
impl Catalog for IcebergCatalog {
    async fn tables(&self, context: &Context) -> Result<Vec<TableName>> {
        let (all, mut tables) = (self.all_tables(context).await?, Vec::new());
        for name in all {
            // The change store of a Mixed table is no table to its users.
            let is_part = name.name().ends_with("_change_")
                && self.properties(&name, context).await.is_ok_and(|found| is_store(&found));
            tables.extend((!is_part).then_some(name));
        }
        Ok(tables)
    }

    async fn open_table(
        &self,
        name: &TableName,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(self.open(name, options, context).await?))
    }

    async fn create_table(
        &self,
        name: &TableName,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        let context = &context.with_access(&self.access);
        first_metadata(&Location::parse("/")?, table, &self.config.table_defaults)?;
        self.make_room(name, table.dry_run, context).await?;
        if table.dry_run { Ok(()) } else { self.backend.create(self, name, table, context).await }
    }

    async fn namespaces(&self, context: &Context) -> Result<Vec<Vec<String>>> {
        let mut namespaces = self.backend.namespaces(&context.with_access(&self.access)).await?;
        namespaces.sort();
        Ok(namespaces)
    }

    async fn namespace_properties(
        &self,
        namespace: &[String],
        context: &Context,
    ) -> Result<Properties> {
        Ok(without_secrets(
            &self.find_namespace(namespace, &context.with_access(&self.access)).await?,
        ))
    }

    async fn alter(
        &self,
        alteration: &CatalogAlteration,
        options: &AlterOptions,
        context: &Context,
    ) -> Result<Report> {
        let change = self
            .change(alteration, options.dry_run, &context.with_access(&self.access).uncancellable())
            .await?;
        let mut report = Report::default();
        if options.dry_run {
            report.record_planned(change);
        } else {
            report.record_commit(Commit::Committed(change), Default::default());
        }
        Ok(report)
    }

    #[cfg(feature = "endpoint")]
    async fn serve(
        &self,
        request: &amoro_api::CatalogRequest,
        context: &Context,
    ) -> Result<amoro_api::CatalogReply> {
        Ok(super::endpoint::serve(self, request, context).await)
    }
}
