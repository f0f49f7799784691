//! Catalogs. They only find a table's folder: all commits happen there.

#[cfg(feature = "hive")]
mod hive;
mod removal;
mod warehouse;

use std::sync::Arc;

use amoro_api::internal::{FolderPurge, did_you_mean, unless_missing};
use amoro_api::{
    Catalog, CatalogAlteration, CatalogConfig, Change, Context, Error, ErrorKind, Location,
    NewTable, OpenOptions, Properties, Report, Result, StorageAccess, Table, TableName,
    async_trait,
};

use crate::table::{Home, HudiTable};

pub(crate) const KINDS: &[&str] = &[
    "filesystem",
    #[cfg(feature = "hive")]
    "hive",
];

#[async_trait]
trait Backend: Send + Sync {
    async fn databases(&self, context: &Context) -> Result<Vec<String>>;

    async fn create_database(&self, database: &str, context: &Context) -> Result<()>;

    /// One that has none of this format's tables.
    async fn drop_database(&self, _database: &str, _context: &Context) -> Result<()> {
        Err(Error::unsupported("drop this catalog's databases with its own tools"))
    }

    /// Hudi's only.
    async fn tables(&self, database: &str, context: &Context) -> Result<Vec<String>>;

    async fn find(
        &self,
        database: &str,
        table: &str,
        context: &Context,
    ) -> Result<Option<Location>>;

    /// Also creates the database, unless it is a dry run.
    async fn create(
        &self,
        database: &str,
        table: &str,
        new: &NewTable,
        context: &Context,
    ) -> Result<()>;

    /// Whether it knows a table by more than its folder.
    fn has_entries(&self) -> bool {
        false
    }

    /// Fails if a purge of this table would touch a folder that the catalog knows as another's.
    async fn check_alone(&self, database: &str, table: &str, purge: &FolderPurge) -> Result<()>;

    /// Removes the table's entry, if the catalog keeps any.
    async fn forget(&self, _database: &str, _table: &str) -> Result<()> {
        Ok(())
    }
}

struct HudiCatalog {
    name: String,
    backend: Box<dyn Backend>,
    access: StorageAccess,
    defaults: Properties,
}

impl std::fmt::Debug for HudiCatalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("HudiCatalog").field(&self.name).finish()
    }
}

pub(crate) fn open(config: &CatalogConfig) -> Result<Arc<dyn Catalog>> {
    let backend: Box<dyn Backend> = match config.kind.to_lowercase().as_str() {
        "filesystem" => Box::new(warehouse::Warehouse::new(config)?),
        #[cfg(feature = "hive")]
        "hive" => Box::new(hive::Hive::new(config)?),
        other => {
            let (known, hint) = (KINDS.join(", "), did_you_mean(other, KINDS));
            return Err(Error::unsupported(format!(
                "the catalog type `{other}` is not supported for Hudi (this build has: {known}){hint}"
            )));
        }
    };
    let (access, defaults) =
        (StorageAccess::new(&config.options), crate::settings::normalize(&config.table_defaults)?);
    Ok(Arc::new(HudiCatalog { name: config.name.clone(), backend, access, defaults }))
}

impl HudiCatalog {
    async fn find(&self, name: &TableName, context: &Context) -> Result<Location> {
        let database = name.database()?;
        if let Some(found) = self.backend.find(database, name.name(), context).await? {
            return Ok(found);
        }
        let others = self.backend.tables(database, context).await.unwrap_or_default();
        let hint = did_you_mean(name.name(), others);
        Err(Error::not_found(format!("the catalog `{}` has no table `{name}`{hint}", self.name)))
    }
}

#[async_trait]
impl Catalog for HudiCatalog {
    async fn tables(&self, context: &Context) -> Result<Vec<TableName>> {
        let mut names = Vec::new();
        for database in self.namespaces(context).await? {
            for table in
                self.backend.tables(&database[0], &context.with_access(&self.access)).await?
            {
                names.push(TableName::new(database.clone(), table)?);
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
                    "in a Hudi catalog, tables are not renamed or registered here, and databases have no properties; use its own engines for the rest",
                ));
            }
        };
        TableName::check_namespace(levels)?;
        let ([database], context) = (&levels[..], &context.with_access(&self.access)) else {
            return Err(Error::unsupported("a Hudi database has a name of one level"));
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
        let location = self.find(name, context).await?;
        let home = Home { location, access: self.access.clone(), defaults: self.defaults.clone() };
        Ok(Arc::new(HudiTable::open(home, options, context).await?))
    }

    async fn create_table(
        &self,
        name: &TableName,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        let (database, context) = (name.database()?, &context.with_access(&self.access));
        if self.backend.find(database, name.name(), context).await?.is_some() {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("the catalog `{}` has a table `{name}` already", self.name),
            ));
        }
        self.backend.create(database, name.name(), table, context).await
    }
}
