//! What each type of catalog does in its own way.

use amoro_api::{Context, Error, Location, NewTable, Properties, Result, TableName};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};

use super::stored::{StoredPointer, create_with_file};
use super::{Head, IcebergCatalog, Pointer, Swap};
use crate::metadata::Metadata;

const REQUESTS_AT_ONCE: usize = 8;

/// One type of catalog. Its caller has checked what exists and what does not.
#[async_trait]
#[allow(unused_variables)]
pub(super) trait Backend: Send + Sync {
    /// At all depths.
    async fn namespaces(&self, context: &Context) -> Result<Vec<Vec<String>>>;

    /// Its properties, if it exists.
    async fn namespace(
        &self,
        namespace: &[String],
        context: &Context,
    ) -> Result<Option<Properties>>;

    async fn create_namespace(&self, namespace: &[String], properties: &Properties) -> Result<()>;

    async fn alter_namespace(
        &self,
        namespace: &[String],
        set: &Properties,
        remove: &[String],
    ) -> Result<()> {
        Err(lacks("properties of namespaces"))
    }

    async fn drop_namespace(&self, namespace: &[String]) -> Result<()>;

    /// The Iceberg tables directly in a namespace.
    async fn tables(&self, namespace: &[String], context: &Context) -> Result<Vec<String>>;

    /// Those in all namespaces, in any order.
    async fn all_tables(&self, context: &Context) -> Result<Vec<TableName>> {
        let tables_of = |namespace: Vec<String>| async move {
            let names = self.tables(&namespace, context).await?.into_iter();
            names.map(|name| TableName::new(namespace.clone(), name)).collect::<Result<Vec<_>>>()
        };
        let namespaces = stream::iter(self.namespaces(context).await?);
        namespaces.map(tables_of).buffer_unordered(REQUESTS_AT_ONCE).try_concat().await
    }

    /// `None` if there is no such table.
    async fn head(&self, name: &TableName, context: &Context) -> Result<Option<Head>>;

    /// Adds a table whose `metadata` is stored at `pointer`.
    async fn register(&self, name: &TableName, pointer: &str, metadata: &Metadata) -> Result<()> {
        Err(lacks("registering tables"))
    }

    async fn rename(&self, from: &TableName, to: &TableName) -> Result<()> {
        Err(lacks("renaming tables"))
    }

    /// Deletes no file, unless the service does.
    async fn drop_table(&self, name: &TableName) -> Result<()>;

    /// Sets the table's pointer to `to`, if it still is `from`. An `Err` has changed nothing.
    async fn move_pointer(
        &self,
        name: &TableName,
        from: &str,
        to: &str,
        [base, next]: [&Metadata; 2],
    ) -> Result<Swap> {
        Err(lacks("commits"))
    }

    /// Sets up the catalog's own storage, before the first thing is put into it.
    async fn prepare(&self) -> Result<()> {
        Ok(())
    }

    /// Where the tables of a namespace go that has no location of its own.
    fn folder(&self, warehouse: &Location, namespace: &[String]) -> Location {
        warehouse.join(&namespace.join("/"))
    }

    /// Who deletes the files of a table that is dropped.
    fn deleter(&self) -> Deleter {
        Deleter::Client
    }

    /// Other tables whose pointers may lie in a folder of this name, as far as few calls tell.
    async fn other_pointers(
        &self,
        name: &TableName,
        folder: &str,
    ) -> Result<Vec<(String, String)>> {
        Ok(Vec::new())
    }

    /// More for the message that a table does not exist.
    async fn explain_missing(&self, name: &TableName) -> Option<String> {
        None
    }

    async fn create(
        &self,
        catalog: &IcebergCatalog,
        name: &TableName,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        create_with_file(catalog, name, table, context).await
    }

    async fn pointer(
        &self,
        catalog: &IcebergCatalog,
        name: &TableName,
        context: &Context,
    ) -> Result<Box<dyn Pointer>> {
        Ok(Box::new(StoredPointer { catalog: catalog.clone(), name: name.clone() }))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Deleter {
    /// We do, if the user asks.
    Client,
    /// We must, since the files are all that there is of the table.
    ClientAlways,
    /// S3 Tables does, whatever the user asks.
    #[allow(dead_code, reason = "a build may have no such catalog")]
    Service,
}

pub(super) fn lacks(what: &str) -> Error {
    Error::unsupported(format!("this type of catalog does not support {what}"))
}

/// The name of a namespace in a catalog that cannot nest them.
#[allow(dead_code, reason = "a build may have no such catalog")]
pub(super) fn one_level(namespace: &[String]) -> Result<&str> {
    match namespace {
        [only] => Ok(only),
        _ => Err(Error::invalid(format!(
            "`{}` is nested, and this catalog's namespaces have one level",
            namespace.join(".")
        ))),
    }
}
