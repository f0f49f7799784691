//! A warehouse folder, in which namespaces and tables are folders. Java calls it a Hadoop catalog.

use std::path::Path;

use amoro_api::{
    CatalogConfig, Context, Error, ErrorKind, Location, NewTable, Properties, Result, TableName,
};
use async_trait::async_trait;

use super::backend::{Deleter, lacks};
use super::{Backend, FolderPointer, Head, IcebergCatalog, Pointer, create_in_folder, is_table};

/// Namespaces nested deeper than this are not listed.
const MAX_DEPTH: usize = 8;

pub(super) struct Warehouse(pub Location);

impl Warehouse {
    pub fn new(config: &CatalogConfig) -> Result<Self> {
        config.check_options(&["warehouse"])?;
        Ok(Self(Location::parse(config.required("warehouse")?)?))
    }

    fn location(&self, name: &TableName) -> Location {
        self.folder(&self.0, name.namespace()).join(name.name())
    }

    /// The folders in a namespace that are tables, or those that are not.
    async fn children(
        &self,
        namespace: &[String],
        tables: bool,
        context: &Context,
    ) -> Result<Vec<String>> {
        let (folder, mut found) = (self.folder(&self.0, namespace), Vec::new());
        for name in context.storage().list(&folder).await?.1 {
            if !name.starts_with('.') && is_table(&folder.join(&name), context).await? == tables {
                found.push(name);
            }
        }
        Ok(found)
    }

    /// On an object store, a folder is no more than the files in it.
    async fn change_folder(
        &self,
        namespace: &[String],
        change: fn(&Path) -> std::io::Result<()>,
    ) -> Result<()> {
        let folder = self.folder(&self.0, namespace);
        let failed = |e| {
            Error::new(ErrorKind::Storage, format!("cannot change the folder {folder}"))
                .with_source(e)
        };
        folder.local_path().map_or(Ok(()), |path| change(&path).map_err(failed))
    }
}

/// Fails at the first file, so it removes only what purged tables have left.
fn remove_empty_folders(folder: &Path) -> std::io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_empty_folders(&entry.path())?;
        }
    }
    std::fs::remove_dir(folder)
}

#[async_trait]
impl Backend for Warehouse {
    async fn namespaces(&self, context: &Context) -> Result<Vec<Vec<String>>> {
        let (mut found, mut unlisted) = (Vec::new(), vec![Vec::<String>::new()]);
        while let Some(parent) = unlisted.pop() {
            for name in self.children(&parent, false, context).await? {
                let namespace = [&parent[..], &[name]].concat();
                // A purged table leaves its folders behind.
                if !self
                    .folder(&self.0, &namespace)
                    .join("metadata")
                    .local_path()
                    .is_some_and(|path| path.is_dir())
                    || parent.is_empty()
                {
                    unlisted.extend((namespace.len() < MAX_DEPTH).then(|| namespace.clone()));
                    found.push(namespace);
                }
            }
        }
        Ok(found)
    }

    async fn namespace(
        &self,
        namespace: &[String],
        context: &Context,
    ) -> Result<Option<Properties>> {
        let folder = self.folder(&self.0, namespace);
        let exists = context
            .storage()
            .list(&folder.parent())
            .await?
            .1
            .iter()
            .any(|name| name == folder.name());
        Ok(exists.then(|| [("location".into(), folder.to_string())].into()))
    }

    async fn create_namespace(&self, namespace: &[String], properties: &Properties) -> Result<()> {
        if !properties.is_empty() {
            return Err(lacks("properties of namespaces"));
        }
        self.change_folder(namespace, |path| std::fs::create_dir_all(path)).await
    }

    async fn drop_namespace(&self, namespace: &[String]) -> Result<()> {
        self.change_folder(namespace, remove_empty_folders).await
    }

    async fn tables(&self, namespace: &[String], context: &Context) -> Result<Vec<String>> {
        self.children(namespace, true, context).await
    }

    async fn head(&self, name: &TableName, context: &Context) -> Result<Option<Head>> {
        if !is_table(&self.location(name), context).await? {
            return Ok(None);
        }
        FolderPointer::open(&self.location(name), context).await?.current(context).await.map(Some)
    }

    async fn drop_table(&self, _: &TableName) -> Result<()> {
        Ok(())
    }

    fn deleter(&self) -> Deleter {
        Deleter::ClientAlways
    }

    async fn create(
        &self,
        catalog: &IcebergCatalog,
        name: &TableName,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        create_in_folder(&self.location(name), table, &catalog.config.table_defaults, context).await
    }

    async fn pointer(
        &self,
        catalog: &IcebergCatalog,
        name: &TableName,
        context: &Context,
    ) -> Result<Box<dyn Pointer>> {
        if !is_table(&self.location(name), context).await? {
            return Err(catalog.missing(name, context).await);
        }
        Ok(Box::new(
            FolderPointer::open(&self.location(name), context).await?.in_catalog(catalog, name),
        ))
    }
}
