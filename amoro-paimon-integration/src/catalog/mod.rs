//! Catalogs. Each finds a table's folder, and says how a commit to it is made safe.

mod filesystem;
#[cfg(feature = "hive")]
mod hive;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod jdbc;

#[cfg(feature = "rest")]
mod rest;

use std::sync::Arc;

use amoro_api::internal::databases::{Backend, DatabaseCatalog, Home, Layout, TablePurge};
use amoro_api::{
    Catalog, CatalogConfig, Context, Error, Location, NewTable, OpenOptions, Properties, Result,
    Table, async_trait,
};
use futures::future::BoxFuture;
use serde_json::Value;

use crate::snapshot::Snapshot;
use crate::table::PaimonTable;
use crate::{create, purge, settings};

/// Paimon's tables, as its catalogs see them.
pub(crate) struct Tables;

#[async_trait]
impl Layout for Tables {
    const TITLE: &'static str = "Paimon";
    const KINDS: &'static [&'static str] = &[
        "filesystem",
        #[cfg(any(feature = "sqlite", feature = "postgres"))]
        "jdbc",
        #[cfg(feature = "hive")]
        "hive",
        #[cfg(feature = "rest")]
        "rest",
    ];
    type Authority = Authority;

    async fn open(
        home: Home<Authority>,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(PaimonTable::open(home, options, context).await?))
    }

    fn check_new(table: &NewTable) -> Result<()> {
        create::first_schema(table).map(drop)
    }

    async fn plan_purge(
        root: &Location,
        defaults: &Properties,
        context: &Context,
    ) -> Result<Option<TablePurge>> {
        purge::plan(root, defaults, context).await
    }
}

/// What decides between two commits of one snapshot id.
#[allow(dead_code)] // Which are made depends on the catalogs in the build.
#[derive(Default)]
pub(crate) enum Authority {
    #[default]
    Files,
    Lock(Arc<dyn Lock>),
    Service(Arc<dyn Service>),
}

/// The lock that Java's writers take on a table.
#[async_trait]
pub(crate) trait Lock: Send + Sync {
    /// `suffix` follows the table's name. An error of the lock itself is not retryable, since `work`
    /// was not begun.
    async fn run(&self, suffix: &str, work: BoxFuture<'_, Result<()>>) -> Result<()>;
}

/// A catalog that keeps a table's versions.
#[async_trait]
pub(crate) trait Service: Send + Sync {
    async fn latest(&self) -> Result<Option<Snapshot>>;

    /// Fails with `AlreadyExists` if the id is taken.
    async fn commit(
        &self,
        base: Option<&Snapshot>,
        next: &Snapshot,
        statistics: Vec<Value>,
    ) -> Result<()>;
}

impl Authority {
    /// Java locks by default on object stores only, and a lock that it does not take is none.
    #[cfg(any(feature = "sqlite", feature = "postgres", feature = "hive"))]
    fn locked(location: &Location, config: &CatalogConfig, lock: impl Lock + 'static) -> Self {
        let is_object_store =
            !["file:", "hdfs:", "viewfs:"].iter().any(|scheme| location.root().starts_with(scheme));
        let is_locked = config
            .option("lock.enabled")
            .map_or(is_object_store, |flag| flag.eq_ignore_ascii_case("true"));
        if is_locked { Self::Lock(Arc::new(lock)) } else { Self::Files }
    }
}

/// Paimon's names for storage options, as ours.
fn storage_options(options: &Properties) -> Properties {
    let rename = |key: &str| {
        match key.replacen("fs.s3a.", "s3.", 1).replacen("s3a.", "s3.", 1).as_str() {
            "s3.access-key" | "s3.access.key" => "s3.access-key-id",
            "s3.secret-key" | "s3.secret.key" => "s3.secret-access-key",
            "s3.session.token" => "s3.session-token",
            "s3.path.style.access" => "s3.path-style-access",
            other => other,
        }
        .to_owned()
    };
    options.iter().map(|(key, value)| (rename(key), value.clone())).collect()
}

pub(crate) async fn open(config: &CatalogConfig) -> Result<Arc<dyn Catalog>> {
    let mut config = config.clone();
    config.options = storage_options(&config.options);
    if let Some(flag) =
        config.option("lock.enabled").filter(|flag| flag.to_lowercase().parse::<bool>().is_err())
    {
        return Err(Error::invalid(format!("lock.enabled = {flag} is neither true nor false")));
    }
    let backend: Box<dyn Backend<Authority>> = match config.kind.to_lowercase().as_str() {
        "filesystem" => Box::new(filesystem::Warehouse::new(&config)?),
        #[cfg(any(feature = "sqlite", feature = "postgres"))]
        "jdbc" | "sql" => Box::new(jdbc::Jdbc::new(&config)?),
        #[cfg(feature = "hive")]
        "hive" => Box::new(hive::Hive::new(&config)?),
        #[cfg(feature = "rest")]
        "rest" => Box::new(rest::Rest::connect(&config).await?),
        other => return Err(Tables::unknown_kind(other)),
    };
    let defaults = settings::normalize(&config.table_defaults)?;
    Ok(Arc::new(DatabaseCatalog::<Tables>::new(&config, backend, defaults)))
}

fn folder_of(warehouse: &Location, database: &str, table: &str) -> Location {
    warehouse.join(&format!("{database}.db/{table}"))
}

/// Fails if another table may lie there, even of another format: each would sweep the other's files.
async fn create_in_empty(location: &Location, new: &NewTable, context: &Context) -> Result<()> {
    context.storage().check_vacant(location).await?;
    create::in_folder(location, new, context).await
}
