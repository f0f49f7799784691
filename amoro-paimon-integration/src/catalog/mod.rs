//! Catalogs. Each finds a table's folder, and says how a commit to it is made safe.

mod filesystem;
#[cfg(feature = "hive")]
mod hive;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod jdbc;
mod removal;
#[cfg(feature = "rest")]
mod rest;

use std::sync::Arc;

use amoro_api::internal::{FolderPurge, did_you_mean, unless_missing};
use amoro_api::{
    Catalog, CatalogAlteration, CatalogConfig, Change, Context, Error, ErrorKind, Location,
    NewTable, OpenOptions, Properties, Report, Result, StorageAccess, Table, TableName,
    async_trait,
};
use futures::future::BoxFuture;
use serde_json::Value;

use crate::snapshot::Snapshot;
use crate::table::PaimonTable;
use removal::Deleter;

pub(crate) const KINDS: &[&str] = &[
    "filesystem",
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    "jdbc",
    #[cfg(feature = "hive")]
    "hive",
    #[cfg(feature = "rest")]
    "rest",
];

/// Where a table is, and what its catalog adds to it.
pub(crate) struct Home {
    pub location: Location,
    pub authority: Authority,
    pub access: StorageAccess,
    pub defaults: Properties,
}

/// What decides between two commits of one snapshot id.
#[allow(dead_code)] // Which are made depends on the catalogs in the build.
pub(crate) enum Authority {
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

impl Home {
    pub fn at(location: Location) -> Self {
        Self {
            location,
            authority: Authority::Files,
            access: StorageAccess::default(),
            defaults: Properties::new(),
        }
    }

    /// Java locks by default on object stores only, and a lock that it does not take is none.
    #[cfg(any(feature = "sqlite", feature = "postgres", feature = "hive"))]
    fn locked(location: Location, config: &CatalogConfig, lock: impl Lock + 'static) -> Self {
        let is_object_store =
            !["file:", "hdfs:", "viewfs:"].iter().any(|scheme| location.root().starts_with(scheme));
        let is_locked = config
            .option("lock.enabled")
            .map_or(is_object_store, |flag| flag.eq_ignore_ascii_case("true"));
        Self {
            authority: if is_locked { Authority::Lock(Arc::new(lock)) } else { Authority::Files },
            ..Self::at(location)
        }
    }
}

#[async_trait]
trait Backend: Send + Sync {
    async fn databases(&self, context: &Context) -> Result<Vec<String>>;

    async fn create_database(&self, database: &str, context: &Context) -> Result<()>;

    /// One that has none of this format's tables.
    async fn drop_database(&self, _database: &str, _context: &Context) -> Result<()> {
        Err(Error::unsupported("drop this catalog's databases with its own tools"))
    }

    /// Paimon's only.
    async fn tables(&self, database: &str, context: &Context) -> Result<Vec<String>>;

    /// The home of a table, with `access` or one that is made from it.
    async fn find(
        &self,
        database: &str,
        table: &str,
        access: &StorageAccess,
        context: &Context,
    ) -> Result<Option<Home>>;

    /// Also creates the database.
    async fn create(
        &self,
        database: &str,
        table: &str,
        new: &NewTable,
        context: &Context,
    ) -> Result<()>;

    async fn deleter(&self, _database: &str, _table: &str) -> Result<Deleter> {
        Ok(Deleter::Client)
    }

    /// Fails if a purge of this table would touch a folder that the catalog knows as another's.
    async fn check_alone(&self, database: &str, table: &str, purge: &FolderPurge) -> Result<()>;

    /// Removes the table's entry, if the catalog keeps any.
    async fn forget(&self, _database: &str, _table: &str) -> Result<()> {
        Ok(())
    }
}

struct PaimonCatalog {
    name: String,
    backend: Box<dyn Backend>,
    access: StorageAccess,
    defaults: Properties,
}

impl std::fmt::Debug for PaimonCatalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("PaimonCatalog").field(&self.name).finish()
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
    let backend: Box<dyn Backend> = match config.kind.to_lowercase().as_str() {
        "filesystem" => Box::new(filesystem::Warehouse::new(&config)?),
        #[cfg(any(feature = "sqlite", feature = "postgres"))]
        "jdbc" | "sql" => Box::new(jdbc::Jdbc::new(&config)?),
        #[cfg(feature = "hive")]
        "hive" => Box::new(hive::Hive::new(&config)?),
        #[cfg(feature = "rest")]
        "rest" => Box::new(rest::Rest::connect(&config).await?),
        other => {
            let (known, hint) = (KINDS.join(", "), did_you_mean(other, KINDS));
            return Err(Error::unsupported(format!(
                "the catalog type `{other}` is not supported for Paimon (this build has: {known}){hint}"
            )));
        }
    };
    let (access, defaults) =
        (StorageAccess::new(&config.options), crate::settings::normalize(&config.table_defaults)?);
    Ok(Arc::new(PaimonCatalog { name: config.name, backend, access, defaults }))
}

impl PaimonCatalog {
    async fn find(&self, name: &TableName, context: &Context) -> Result<Home> {
        let database = name.database()?;
        if let Some(found) = self.backend.find(database, name.name(), &self.access, context).await?
        {
            return Ok(found);
        }
        let others = self.backend.tables(database, context).await.unwrap_or_default();
        let hint = did_you_mean(name.name(), others);
        Err(Error::not_found(format!("the catalog `{}` has no table `{name}`{hint}", self.name)))
    }
}

#[async_trait]
impl Catalog for PaimonCatalog {
    async fn tables(&self, context: &Context) -> Result<Vec<TableName>> {
        let (context, mut names) = (&context.with_access(&self.access), Vec::new());
        for database in self.backend.databases(context).await? {
            for table in self.backend.tables(&database, context).await? {
                names.push(TableName::new(vec![database.clone()], table)?);
            }
        }
        names.sort();
        Ok(names)
    }

    async fn namespaces(&self, context: &Context) -> Result<Vec<Vec<String>>> {
        let databases = self.backend.databases(&context.with_access(&self.access)).await?;
        Ok(std::collections::BTreeSet::from_iter(databases)
            .into_iter()
            .map(|name| vec![name])
            .collect())
    }

    async fn alter(
        &self,
        alteration: &CatalogAlteration,
        dry_run: bool,
        context: &Context,
    ) -> Result<Report> {
        let (levels, is_new) = match alteration {
            CatalogAlteration::CreateNamespace(levels, properties) if properties.is_empty() => {
                (levels, true)
            }
            CatalogAlteration::DropNamespace(levels) => (levels, false),
            CatalogAlteration::DropTable(name) | CatalogAlteration::PurgeTable(name) => {
                let purge = matches!(alteration, CatalogAlteration::PurgeTable(_));
                let change = self.drop_table(name, purge, dry_run, context).await?;
                return Ok(Report::of_change(change, dry_run));
            }
            _ => {
                return Err(Error::unsupported(
                    "in a Paimon catalog, tables are not renamed or registered here, and databases have no properties; use its own engines for the rest",
                ));
            }
        };
        TableName::check_namespace(levels)?;
        let ([database], context) = (&levels[..], &context.with_access(&self.access)) else {
            return Err(Error::unsupported("a Paimon database has a name of one level"));
        };
        let known = unless_missing(self.backend.databases(context).await)?.unwrap_or_default();
        let refused = |kind, why| Err(Error::new(kind, format!("the database `{database}` {why}")));
        match (is_new, known.contains(database)) {
            (true, true) => return refused(ErrorKind::AlreadyExists, "exists"),
            (false, false) => return refused(ErrorKind::NotFound, "does not exist"),
            (false, true) if !self.backend.tables(database, context).await?.is_empty() => {
                return refused(ErrorKind::Unsupported, "is not empty; drop what it holds first");
            }
            _ if dry_run => {}
            (true, false) => self.backend.create_database(database, context).await?,
            (false, true) => self.backend.drop_database(database, context).await?,
        }
        Ok(Report::of_change(Change::default(), dry_run))
    }

    async fn open_table(
        &self,
        name: &TableName,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        let context = &context.with_access(&self.access);
        let mut home = self.find(name, context).await?;
        home.defaults = self.defaults.clone();
        Ok(Arc::new(PaimonTable::open(home, options, context).await?))
    }

    async fn create_table(
        &self,
        name: &TableName,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        let (database, context) = (name.database()?, &context.with_access(&self.access));
        crate::create::first_schema(table)?;
        if self.backend.find(database, name.name(), &self.access, context).await?.is_some() {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("the catalog `{}` has a table `{name}` already", self.name),
            ));
        }
        if table.dry_run {
            Ok(())
        } else {
            self.backend.create(database, name.name(), table, context).await
        }
    }
}

fn texts(json: &Value) -> Properties {
    json.as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into())))
        .collect()
}

fn folder_of(warehouse: &Location, database: &str, table: &str) -> Location {
    warehouse.join(&format!("{database}.db/{table}"))
}

/// Fails if another table may lie there, even of another format: each would sweep the other's files.
async fn create_in_empty(location: &Location, new: &NewTable, context: &Context) -> Result<()> {
    context.storage().check_vacant(location).await?;
    crate::create::in_folder(location, new, context).await
}
