use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use amoro_api::internal::did_you_mean;
use amoro_api::{
    Catalog, CatalogConfig, Context, ContextBuilder, Error, ErrorKind, Location, NewTable,
    OpenOptions, Registry, Result, TableName,
};

use crate::{Config, TableHandle, builtin_formats};

/// Opens and creates tables by path or by name.
///
/// A table is a folder, a URL, a metadata file, or `catalog.namespace.table`. A name whose first
/// part is a known catalog is never taken for a path; write `./a.b.c` for that.
#[derive(Debug, Clone)]
#[must_use]
pub struct Amoro {
    registry: Registry,
    context: Context,
    catalogs: BTreeMap<String, CatalogConfig>,
}

impl Amoro {
    /// The built-in formats, all cores, the built-in stores and no catalogs.
    pub fn new() -> Result<Self> {
        Context::builder().build().map(Self::from_context)
    }

    /// The built-in formats, with the caller's stores, threads and memory.
    pub fn from_context(context: Context) -> Self {
        Self { registry: builtin_formats(), context, catalogs: BTreeMap::new() }
    }

    /// The catalogs and plugins of an `amoro.toml`. Its storage options are added to `context`.
    pub fn from_config(config: Config, context: ContextBuilder) -> Result<Self> {
        let options = config.storage.into_iter();
        let context = options.fold(context, |all, (key, value)| all.storage_option(key, value));
        let amoro = Self::from_context(context.build()?);
        let amoro = config.plugins.iter().try_fold(amoro, Self::with_plugin)?;
        Ok(config.catalogs.into_iter().fold(amoro, Self::with_catalog))
    }

    /// The same formats and catalogs under another context, such as one with its own progress.
    pub fn with_context(self, context: Context) -> Self {
        Self { context, ..self }
    }

    /// Uses these formats in place of the built-in ones.
    pub fn with_registry(mut self, registry: Registry) -> Self {
        self.registry = registry;
        self
    }

    /// Adds a catalog. Nothing connects to it until one of its tables is named.
    pub fn with_catalog(mut self, catalog: CatalogConfig) -> Self {
        self.catalogs.insert(catalog.name.clone(), catalog);
        self
    }

    /// Loads the formats of a shared library. It is trusted code: it runs in this process, with all of
    /// its rights. A build without the feature `plugins` refuses.
    #[cfg_attr(not(feature = "plugins"), allow(unused_mut))]
    pub fn with_plugin(mut self, path: impl AsRef<Path>) -> Result<Self> {
        #[cfg(feature = "plugins")]
        return self.registry.load_plugin(path).map(|_| self);
        #[cfg(not(feature = "plugins"))]
        Err(Error::unsupported(format!(
            "cannot load {}: this build lacks the cargo feature `plugins`",
            path.as_ref().display()
        )))
    }

    /// The known formats.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// What all tables opened here share.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The catalogs that tables can be named by.
    pub fn catalogs(&self) -> impl Iterator<Item = &CatalogConfig> {
        self.catalogs.values()
    }

    pub(crate) fn has_catalog(&self, name: &str) -> bool {
        self.catalogs.contains_key(name)
    }

    /// Connects to a catalog.
    pub async fn catalog(&self, name: &str) -> Result<Arc<dyn Catalog>> {
        let config =
            self.catalogs.get(name).ok_or_else(|| Error::not_found(self.no_catalog(name)))?;
        self.registry.open_catalog(config, &self.context).await
    }

    /// Opens a table.
    pub async fn open(&self, table: &str) -> Result<TableHandle> {
        self.open_with(table, &OpenOptions::new()).await
    }

    /// Opens a table that was moved, or with settings of its own.
    pub async fn open_with(&self, table: &str, options: &OpenOptions) -> Result<TableHandle> {
        let context = &self.context;
        if let Some((config, name)) = self.in_catalog(table)? {
            let opened =
                self.catalog(&config.name).await?.open_table(&name, options, context).await?;
            return Ok(TableHandle::new(opened, context.clone()));
        }
        let location = Location::parse(table)?;
        let Some(format) = self.registry.detect(&location, context).await? else {
            return Err(Error::not_found(match catalog_part(table) {
                Some(catalog) => {
                    format!("`{table}` is no table's folder, and {}", self.no_catalog(catalog))
                }
                None if self.has_catalog(table) => format!(
                    "`{table}` is a catalog; give one of its tables, as {table}.namespace.table"
                ),
                None if !did_you_mean(table, self.catalogs.keys()).is_empty() => {
                    format!("there is no table at {location}, and {}", self.no_catalog(table))
                }
                None => format!(
                    "there is no table at {location}{}",
                    self.way_out(table, &location).await
                ),
            }));
        };
        Ok(TableHandle::new(format.open_table(&location, options, context).await?, context.clone()))
    }

    /// Creates an empty table.
    pub async fn create(&self, table: &str, new: &NewTable) -> Result<()> {
        let (format, context) = (self.registry.get(&new.format)?, &self.context);
        if let Some((config, name)) = self.in_catalog(table)? {
            if !config.formats.iter().any(|name| name == format.name()) {
                return Err(Error::invalid(format!(
                    "the catalog `{}` holds {} tables",
                    config.name,
                    config.formats.join(" and ")
                )));
            }
            return self.catalog(&config.name).await?.create_table(&name, new, context).await;
        }
        // A mistyped catalog must not become a folder.
        if let Some(catalog) = catalog_part(table) {
            return Err(Error::not_found(format!(
                "for a folder, write ./{table}; as a name, {}",
                self.no_catalog(catalog)
            )));
        }
        // Each would take the other's files for orphans.
        let location = Location::parse(table)?;
        if let Some(other) = self.registry.detect(&location, context).await? {
            let why =
                format!("there is already a table at {location}, in the format {}", other.name());
            return Err(Error::new(ErrorKind::AlreadyExists, why));
        }
        format.create_table(&location, new, context).await
    }

    fn in_catalog(&self, table: &str) -> Result<Option<(&CatalogConfig, TableName)>> {
        let named = table.split_once('.').filter(|_| !table.contains('/'));
        let found = named.and_then(|(catalog, name)| Some((self.catalogs.get(catalog)?, name)));
        found
            .map(|(config, name)| {
                Ok((
                    config,
                    name.parse().map_err(|_| {
                        Error::invalid(format!(
                            "`{table}` is not a name like catalog.namespace.table"
                        ))
                    })?,
                ))
            })
            .transpose()
    }

    fn no_catalog(&self, name: &str) -> String {
        if let Some((catalog, _)) = name.split_once('.').filter(|(it, _)| self.has_catalog(it)) {
            return format!("`{name}` is not a catalog; give only `{catalog}`");
        }
        let hint = Some(did_you_mean(name, self.catalogs.keys())).filter(|hint| !hint.is_empty());
        format!(
            "no catalog `{name}` is configured{}",
            hint.unwrap_or("; add it to amoro.toml".into())
        )
    }

    async fn way_out(&self, table: &str, location: &Location) -> String {
        let storage = self.context.storage();
        let (files, folders) = storage.list(&location.parent()).await.unwrap_or_default();
        if !files.iter().chain(&folders).any(|name| name == location.name()) {
            let hint = did_you_mean(location.name(), folders);
            let may_be_a_catalog = hint.is_empty() && !table.contains(['/', '.']);
            return if may_be_a_catalog {
                format!(", and {}", self.no_catalog(table))
            } else {
                hint
            };
        }
        let known: Vec<_> = self.registry.formats().iter().map(|format| format.name()).collect();
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        format!(" in a known format ({known}); another format needs its plugin or cargo feature")
    }
}

/// The first part of what looks like `catalog.namespace.table`.
fn catalog_part(table: &str) -> Option<&str> {
    let parts: Vec<_> = table.split('.').collect();
    (parts.len() >= 3 && !table.contains('/') && !parts.contains(&"")).then(|| parts[0])
}
