//! The catalogs, and what the service knows of their tables.

mod discover;
mod index;
mod look;
mod record;
mod survey;

use std::collections::BTreeMap;
use std::sync::Arc;

use amoro_api::internal::did_you_mean;
use amoro_api::{
    Catalog, CatalogConfig, Context, Error, OpenOptions, Registry, Result, Table, TableName,
};
use amoro_sql::Session;
use tokio::sync::OnceCell;

pub(crate) use discover::{discover, discover_once};
pub(crate) use index::{Index, LakeTotals};
pub(crate) use look::{notice, watch};
pub(crate) use record::{Activity, Record, TableCounts, TableSummary};
pub(crate) use survey::Scheduling;

pub(crate) struct Lake {
    pub registry: Registry,
    pub context: Context,
    pub options: OpenOptions,
    /// Its clones share the memory for queries.
    pub session: Session,
    catalogs: BTreeMap<String, (CatalogConfig, OnceCell<Arc<dyn Catalog>>)>,
}

impl Lake {
    pub fn new(
        registry: Registry,
        context: Context,
        options: OpenOptions,
        catalogs: Vec<CatalogConfig>,
    ) -> Self {
        let session =
            Session::new(registry.clone(), context.clone()).with_open_options(options.clone());
        let session = catalogs.iter().cloned().fold(session, Session::with_catalog);
        let entry = |config: CatalogConfig| (config.name.clone(), (config, OnceCell::new()));
        Self {
            registry,
            context,
            options,
            session,
            catalogs: catalogs.into_iter().map(entry).collect(),
        }
    }

    pub fn configs(&self) -> impl Iterator<Item = &CatalogConfig> {
        self.catalogs.values().map(|(config, _)| config)
    }

    pub fn config(&self, catalog: &str) -> Result<&CatalogConfig> {
        self.entry(catalog).map(|(config, _)| config)
    }

    /// Connects on first use, and again after a failure to.
    pub async fn catalog(&self, name: &str) -> Result<&Arc<dyn Catalog>> {
        let (config, opened) = self.entry(name)?;
        opened.get_or_try_init(|| self.registry.open_catalog(config, &self.context)).await
    }

    /// The [whole names](whole_name) of a catalog's tables.
    pub async fn table_names(&self, catalog: &str, context: &Context) -> Result<Vec<String>> {
        let tables = self.catalog(catalog).await?.tables(context).await?;
        Ok(tables.iter().map(|table| whole_name(catalog, table)).collect())
    }

    /// The catalog and the rest of a [whole name](whole_name). No path or URL is one.
    pub fn split(&self, table: &str) -> Result<(&CatalogConfig, TableName)> {
        let wrong =
            || Error::invalid(format!("`{table}` is not a name like catalog.namespace.table"));
        let mut parts = vec![String::new()];
        let mut characters = table.chars();
        while let (Some(character), Some(last)) = (characters.next(), parts.last_mut()) {
            match character {
                '\\' => last.push(characters.next().filter(|next| *next == '.').ok_or_else(wrong)?),
                '.' => parts.push(String::new()),
                _ => last.push(character),
            }
        }
        let name = parts.split_off(1).try_into().map_err(|_| wrong())?;
        Ok((self.config(&parts[0])?, name))
    }

    pub async fn open(&self, table: &str) -> Result<Arc<dyn Table>> {
        let (config, name) = self.split(table)?;
        self.catalog(&config.name).await?.open_table(&name, &self.options, &self.context).await
    }

    fn entry(&self, name: &str) -> Result<&(CatalogConfig, OnceCell<Arc<dyn Catalog>>)> {
        self.catalogs.get(name).ok_or_else(|| {
            let hint = did_you_mean(name, self.catalogs.keys());
            Error::not_found(format!("the service has no catalog `{name}`{hint}"))
        })
    }
}

/// `catalog.namespace.table`. A dot inside a part follows a backslash, which no part can hold.
pub(crate) fn whole_name(catalog: &str, table: &TableName) -> String {
    let parts = table.namespace().iter().map(String::as_str).chain([table.name()]);
    parts.fold(catalog.into(), |name, part| format!("{name}.{}", part.replace('.', "\\.")))
}

pub(crate) fn catalog_of(table: &str) -> &str {
    table.split_once('.').map_or(table, |(catalog, _)| catalog)
}
