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

/// What is directly in a namespace.
#[derive(Default)]
struct Contents {
    tables: Vec<String>,
    namespaces: Vec<Vec<String>>,
}

impl Warehouse {
    pub fn new(config: &CatalogConfig) -> Result<Self> {
        config.check_options(&["warehouse"])?;
        Ok(Self(Location::parse(config.required("warehouse")?)?))
    }

    fn location(&self, name: &TableName) -> Location {
        self.folder(&self.0, name.namespace()).join(name.name())
    }

    async fn contents(&self, namespace: &[String], context: &Context) -> Result<Contents> {
        let (folder, mut contents) = (self.folder(&self.0, namespace), Contents::default());
        let (_, folders) = context.storage().list(&folder).await?;
        for name in folders.into_iter().filter(|name| !name.starts_with('.')) {
            let child = folder.join(&name);
            // A purged table leaves its folders behind.
            let was_table =
                || child.join("metadata").local_path().is_some_and(|path| path.is_dir());
            if is_table(&child, context).await? {
                contents.tables.push(name);
            } else if namespace.is_empty() || !was_table() {
                contents.namespaces.push([namespace, &[name]].concat());
            }
        }
        Ok(contents)
    }

    /// Each namespace, with the names of its tables.
    async fn walk(&self, context: &Context) -> Result<Vec<(Vec<String>, Vec<String>)>> {
        let mut found = Vec::new();
        let mut unlisted = self.contents(&[], context).await?.namespaces;
        while let Some(namespace) = unlisted.pop() {
            let Contents { tables, namespaces } = self.contents(&namespace, context).await?;
            unlisted.extend(namespaces.into_iter().filter(|child| child.len() <= MAX_DEPTH));
            found.push((namespace, tables));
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
        Ok(self.walk(context).await?.into_iter().map(|(namespace, _)| namespace).collect())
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
        Ok(self.contents(namespace, context).await?.tables)
    }

    /// The search for namespaces finds the tables too.
    async fn all_tables(&self, context: &Context) -> Result<Vec<TableName>> {
        let mut all = Vec::new();
        for (namespace, tables) in self.walk(context).await? {
            for table in tables {
                all.push(TableName::new(namespace.clone(), table)?);
            }
        }
        Ok(all)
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
