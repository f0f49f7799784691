//! A session's catalogs, and what names mean in them.

mod names;
mod tables;

use std::collections::BTreeMap;
use std::sync::Arc;

use amoro_api::internal::did_you_mean;
use amoro_api::{Catalog, CatalogConfig, Context, Error, OpenOptions, Registry, Result};
use tokio::sync::OnceCell;

use crate::Access;

pub(crate) use names::Namespace;
pub(crate) use tables::{Opened, Place};

#[derive(Debug, Clone)]
pub(crate) struct Lake {
    pub registry: Registry,
    pub context: Context,
    pub options: OpenOptions,
    pub access: Access,
    /// What `USE` chose. With no levels it is a catalog alone.
    pub current: Option<Namespace>,
    catalogs: BTreeMap<String, Arc<Entry>>,
}

#[derive(Debug)]
struct Entry {
    config: CatalogConfig,
    connection: OnceCell<Arc<dyn Catalog>>,
}

impl Lake {
    pub fn new(registry: Registry, context: Context) -> Self {
        let (options, access) = (OpenOptions::new(), Access::default());
        Self { registry, context, options, access, current: None, catalogs: BTreeMap::new() }
    }

    pub fn add_catalog(&mut self, config: CatalogConfig) {
        let entry = Entry { config, connection: OnceCell::new() };
        self.catalogs.insert(entry.config.name.clone(), Arc::new(entry));
    }

    pub fn configs(&self) -> impl Iterator<Item = &CatalogConfig> {
        self.catalogs.values().map(|entry| &entry.config)
    }

    pub fn config(&self, name: &str) -> Result<&CatalogConfig> {
        self.entry(name).map(|entry| &entry.config)
    }

    pub async fn catalog(&self, name: &str) -> Result<&Arc<dyn Catalog>> {
        let Entry { config, connection } = self.entry(name)?;
        // The connection outlives this statement, and so its cancellation.
        let lasting = self.context.uncancellable();
        let connect = connection.get_or_try_init(|| self.registry.open_catalog(config, &lasting));
        let connected = self.context.unless_cancelled(connect).await;
        connected.map_err(|e| e.context(format!("the catalog `{name}`")))
    }

    fn entry(&self, name: &str) -> Result<&Entry> {
        self.catalogs.get(name).map(AsRef::as_ref).ok_or_else(|| self.no_catalog(name))
    }

    pub fn no_catalog(&self, name: &str) -> Error {
        let known = self.catalogs.keys().map(String::as_str).collect::<Vec<_>>();
        Error::not_found(match known[..] {
            [] => format!("there is no catalog `{name}`, since none is configured"),
            _ => format!(
                "there is no catalog `{name}` (known: {}){}",
                known.join(", "),
                did_you_mean(name, &known)
            ),
        })
    }
}
