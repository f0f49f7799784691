//! A catalog for a format that has none: the folders `warehouse/NAMESPACE/TABLE`.

mod purge;
mod table;

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};

use crate::internal::{did_you_mean, unless_missing};
use crate::{
    AlterOptions, Catalog, CatalogAlteration, CatalogConfig, Change, Context, Error, ErrorKind,
    Format, Location, NewTable, OpenOptions, Properties, Report, Result, StorageAccess, Table,
    TableName,
};
use table::TableWithAccess;

const KIND: &str = "filesystem";
/// The most folders that are looked into at once.
const REQUESTS: usize = 16;

pub(crate) struct FolderCatalog {
    name: String,
    format: Arc<dyn Format>,
    warehouse: Location,
    access: StorageAccess,
    defaults: Properties,
}

// By hand, since options can hold secrets.
impl std::fmt::Debug for FolderCatalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("FolderCatalog").field(&self.name).finish()
    }
}

impl FolderCatalog {
    pub fn new(format: &Arc<dyn Format>, config: &CatalogConfig) -> Result<Self> {
        let name = format.name();
        if !config.kind.eq_ignore_ascii_case(KIND) {
            return Err(Error::unsupported(format!(
                "{name} has no catalog of the type `{}`; keep its tables in one of the type `{KIND}`",
                config.kind
            )));
        }
        config.check_options(&["warehouse"])?;
        if let Some(key) = config.table_defaults.keys().next()
            && !format.capabilities().table_defaults
        {
            return Err(Error::invalid(format!(
                "{name} takes no table-defaults, such as `{key}`; set that on its tables"
            )));
        }
        Ok(Self {
            name: config.name.clone(),
            format: format.clone(),
            warehouse: Location::parse(config.required("warehouse")?)?,
            access: StorageAccess::new(&config.options),
            defaults: config.table_defaults.clone(),
        })
    }

    fn folder(&self, namespace: &[String]) -> Result<Location> {
        TableName::check_namespace(namespace)?;
        match namespace {
            [only] if !is_hidden(only) => Ok(self.warehouse.join(only)),
            _ => Err(Error::invalid(format!(
                "a namespace of the catalog `{}` has one level and starts with no dot, unlike `{}`",
                self.name,
                namespace.join(".")
            ))),
        }
    }

    async fn children(&self, folder: &Location, context: &Context) -> Result<Vec<String>> {
        let mut names = context.with_access(&self.access).storage().list(folder).await?.1;
        // No name could open a folder with a backslash.
        names.retain(|name| !is_hidden(name) && !name.contains('\\'));
        names.sort();
        Ok(names)
    }

    async fn tables_in(&self, namespace: &[String], context: &Context) -> Result<Vec<TableName>> {
        let (folder, context) = (&self.folder(namespace)?, &context.with_access(&self.access));
        let probe = |name: String| async move {
            let place = folder.join(&name);
            // A table keeps its name until its purge has ended.
            let is_table = self.format.detect(&place, context).await?
                || purge::is_begun(&place, context).await?;
            is_table.then(|| TableName::new(namespace.to_vec(), name)).transpose()
        };
        let probes = stream::iter(self.children(folder, context).await?).map(probe);
        let found: Vec<_> = probes.buffered(REQUESTS).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn find_namespace(&self, namespace: &[String], context: &Context) -> Result<Location> {
        let (known, name) = (self.children(&self.warehouse, context).await?, namespace.join("."));
        if namespace.len() == 1 && known.contains(&name) {
            return self.folder(namespace);
        }
        let hint = did_you_mean(&name, known);
        Err(Error::not_found(format!(
            "the catalog `{}` has no namespace `{name}`{hint}",
            self.name
        )))
    }
}

fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
}

#[async_trait]
impl Catalog for FolderCatalog {
    async fn tables(&self, context: &Context) -> Result<Vec<TableName>> {
        let mut tables = Vec::new();
        for namespace in self.namespaces(context).await? {
            tables.extend(self.tables_in(&namespace, context).await?);
        }
        Ok(tables)
    }

    async fn open_table(
        &self,
        name: &TableName,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        let context = &context.with_access(&self.access);
        let mut hint = String::new();
        if let Ok(folder) = self.folder(name.namespace()) {
            let location = folder.join(name.name());
            if self.format.detect(&location, context).await? {
                let mut options = options.clone();
                options.table_defaults.extend(self.defaults.clone());
                let table = self.format.open_table(&location, &options, context).await?;
                return Ok(Arc::new(TableWithAccess { table, access: self.access.clone() }));
            }
            let mut others = self.children(&folder, context).await.unwrap_or_default();
            others.retain(|other| other != name.name());
            hint = did_you_mean(name.name(), others);
        }
        Err(Error::not_found(format!("the catalog `{}` has no table `{name}`{hint}", self.name)))
    }

    async fn create_table(
        &self,
        name: &TableName,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        if !table.format.eq_ignore_ascii_case(self.format.name()) {
            return Err(Error::invalid(format!("the catalog holds no {} tables", table.format)));
        }
        if is_hidden(name.name()) {
            return Err(Error::invalid(format!("`{name}` would be a hidden folder; rename it")));
        }
        let location = self.folder(name.namespace())?.join(name.name());
        let context = &context.with_access(&self.access);
        if purge::is_begun(&location, context).await? {
            let why = format!("a purge of `{name}` was cut short; purge it again first");
            return Err(Error::new(ErrorKind::AlreadyExists, why));
        }
        context.storage().check_vacant(&location).await?;
        self.format.create_table(&location, table, context).await
    }

    async fn namespaces(&self, context: &Context) -> Result<Vec<Vec<String>>> {
        let names = self.children(&self.warehouse, context).await?;
        Ok(names.into_iter().map(|name| vec![name]).collect())
    }

    async fn namespace_properties(
        &self,
        namespace: &[String],
        context: &Context,
    ) -> Result<Properties> {
        let folder = self.find_namespace(namespace, context).await?;
        Ok([("location".into(), folder.to_string())].into())
    }

    async fn alter(
        &self,
        alteration: &CatalogAlteration,
        options: &AlterOptions,
        context: &Context,
    ) -> Result<Report> {
        let context = &context.with_access(&self.access);
        match alteration {
            CatalogAlteration::CreateNamespace(namespace, properties) if properties.is_empty() => {
                let folder = self.folder(namespace)?;
                if unless_missing(self.find_namespace(namespace, context).await)?.is_some() {
                    let exists = format!("the namespace `{}` exists", folder.name());
                    return Err(Error::new(ErrorKind::AlreadyExists, exists));
                }
                if !options.dry_run {
                    context.storage().create_folder(&folder)?;
                }
            }
            CatalogAlteration::DropNamespace(namespace) => {
                let folder = self.find_namespace(namespace, context).await?;
                if context.storage().list(&folder).await? != Default::default() {
                    return Err(Error::unsupported(format!(
                        "the namespace `{}` is not empty; remove what is in {folder} first",
                        folder.name()
                    )));
                }
                if !options.dry_run {
                    context.storage().remove_folder(&folder).await?;
                }
            }
            CatalogAlteration::PurgeTable(name) => {
                let change = self.purge(name, options.dry_run, &context.uncancellable()).await?;
                return Ok(Report::of_change(change, options.dry_run));
            }
            CatalogAlteration::DropTable(name) => {
                self.open_table(name, &OpenOptions::new(), context).await?;
                return Err(Error::unsupported(
                    "this catalog cannot drop a table and keep its files; to delete them for good, purge it (--purge)",
                ));
            }
            _ => {
                return Err(Error::unsupported(format!(
                    "a catalog of {} folders stores no properties, and cannot rename or register tables; move their folders in {}",
                    self.format.name(),
                    self.warehouse
                )));
            }
        }
        Ok(Report::of_change(Change::default(), options.dry_run))
    }
}
