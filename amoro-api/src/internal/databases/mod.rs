//! A catalog whose namespaces are databases, of one level, and whose tables are folders.
//!
//! A format gives a [`Layout`], and a [`Backend`] for each of its types of catalog.

mod backend;
mod removal;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

pub use backend::{Backend, Deleter, Found};
pub use removal::TablePurge;

use super::{did_you_mean, unless_missing};
use crate::{
    AlterOptions, Catalog, CatalogAlteration, CatalogConfig, Change, Context, Error, ErrorKind,
    Location, NewTable, OpenOptions, Properties, Report, Result, StorageAccess, Table, TableName,
};

/// What a format does with a table's folder, whichever catalog found it.
#[async_trait]
pub trait Layout: 'static {
    /// The format's name in a sentence.
    const TITLE: &'static str;
    /// The types of catalog in this build.
    const KINDS: &'static [&'static str];
    /// What a catalog adds to a table's commits. The default is that of a table opened by path.
    type Authority: Default + Send;

    /// Opens the table.
    async fn open(
        home: Home<Self::Authority>,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>>;

    /// Fails on a definition that no catalog would take.
    fn check_new(_table: &NewTable) -> Result<()> {
        Ok(())
    }

    /// `None` if `root` holds no table. It fails if the table's files may not be deleted, by its
    /// own settings or by its catalog's `defaults`.
    async fn plan_purge(
        root: &Location,
        defaults: &Properties,
        context: &Context,
    ) -> Result<Option<TablePurge>>;

    /// The refusal of a type of catalog that is none of [`KINDS`](Self::KINDS).
    fn unknown_kind(kind: &str) -> Error {
        Error::unsupported(format!(
            "the catalog type `{kind}` is not supported for {} (this build has: {}){}",
            Self::TITLE,
            Self::KINDS.join(", "),
            did_you_mean(kind, Self::KINDS)
        ))
    }
}

/// Where a table is, and what its catalog adds to it.
pub struct Home<A = ()> {
    /// The table's folder.
    pub location: Location,
    /// See [`Layout::Authority`].
    pub authority: A,
    /// The way to its files.
    pub access: StorageAccess,
    /// Settings that it does not set itself.
    pub defaults: Properties,
}

impl<A: Default> Home<A> {
    /// With no catalog.
    pub fn at(location: Location) -> Self {
        Self {
            location,
            authority: A::default(),
            access: StorageAccess::default(),
            defaults: Properties::new(),
        }
    }
}

/// The [`Catalog`] over a [`Backend`].
pub struct DatabaseCatalog<L: Layout> {
    name: String,
    backend: Box<dyn Backend<L::Authority>>,
    access: StorageAccess,
    defaults: Properties,
}

impl<L: Layout> fmt::Debug for DatabaseCatalog<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}Catalog({:?})", L::TITLE, self.name)
    }
}

impl<L: Layout> DatabaseCatalog<L> {
    /// `defaults` are the table defaults of `config`, as the format spells them.
    pub fn new(
        config: &CatalogConfig,
        backend: Box<dyn Backend<L::Authority>>,
        defaults: Properties,
    ) -> Self {
        let access = StorageAccess::new(&config.options);
        Self { name: config.name.clone(), backend, access, defaults }
    }

    async fn databases(&self, context: &Context) -> Result<BTreeSet<String>> {
        self.backend.databases(context).await.map(BTreeSet::from_iter)
    }

    async fn find(&self, name: &TableName, context: &Context) -> Result<Home<L::Authority>> {
        let database = name.database()?;
        if let Some(found) = self.backend.find(database, name.name(), context).await? {
            let Found { location, authority, vendor } = found;
            let access = match vendor {
                Some(vendor) => self.access.with_vendor(vendor),
                None => self.access.clone(),
            };
            return Ok(Home { location, authority, access, defaults: self.defaults.clone() });
        }
        let others = self.backend.tables(database, context).await.unwrap_or_default();
        let hint = did_you_mean(name.name(), others);
        Err(Error::not_found(format!("the catalog `{}` has no table `{name}`{hint}", self.name)))
    }

    /// The name of the database with these levels, and whether it exists.
    async fn database<'a>(
        &self,
        levels: &'a [String],
        context: &Context,
    ) -> Result<(&'a str, bool)> {
        TableName::check_namespace(levels)?;
        let [database] = levels else {
            let why = format!("a {} database has a name of one level", L::TITLE);
            return Err(Error::unsupported(why));
        };
        let known = unless_missing(self.databases(context).await)?.unwrap_or_default();
        Ok((database, known.contains(database)))
    }

    async fn create_database(
        &self,
        levels: &[String],
        dry_run: bool,
        context: &Context,
    ) -> Result<Change> {
        let (database, exists) = self.database(levels, context).await?;
        if exists {
            let why = format!("the database `{database}` exists");
            return Err(Error::new(ErrorKind::AlreadyExists, why));
        }
        if !dry_run {
            self.backend.create_database(database, context).await?;
        }
        Ok(Change::default())
    }

    async fn drop_database(
        &self,
        levels: &[String],
        dry_run: bool,
        context: &Context,
    ) -> Result<Change> {
        let (database, exists) = self.database(levels, context).await?;
        if !exists {
            return Err(Error::not_found(format!("the database `{database}` does not exist")));
        }
        if !self.backend.tables(database, context).await?.is_empty() {
            return Err(Error::unsupported(format!(
                "the database `{database}` is not empty; drop what it holds first"
            )));
        }
        if !dry_run {
            self.backend.drop_database(database, context).await?;
        }
        Ok(Change::default())
    }
}

#[async_trait]
impl<L: Layout> Catalog for DatabaseCatalog<L> {
    async fn tables(&self, context: &Context) -> Result<Vec<TableName>> {
        let context = &context.with_access(&self.access);
        let mut names = Vec::new();
        for database in self.databases(context).await? {
            for table in self.backend.tables(&database, context).await? {
                names.push(TableName::new(vec![database.clone()], table)?);
            }
        }
        names.sort();
        Ok(names)
    }

    async fn namespaces(&self, context: &Context) -> Result<Vec<Vec<String>>> {
        let databases = self.databases(&context.with_access(&self.access)).await?;
        Ok(databases.into_iter().map(|name| vec![name]).collect())
    }

    async fn alter(
        &self,
        alteration: &CatalogAlteration,
        options: &AlterOptions,
        context: &Context,
    ) -> Result<Report> {
        let context = &context.with_access(&self.access);
        let change = match alteration {
            CatalogAlteration::CreateNamespace(levels, properties) if properties.is_empty() => {
                self.create_database(levels, options.dry_run, context).await?
            }
            CatalogAlteration::DropNamespace(levels) => {
                self.drop_database(levels, options.dry_run, context).await?
            }
            CatalogAlteration::DropTable(name) | CatalogAlteration::PurgeTable(name) => {
                let purges = matches!(alteration, CatalogAlteration::PurgeTable(_));
                self.drop_table(name, purges, options.dry_run, &context.uncancellable()).await?
            }
            _ => {
                return Err(Error::unsupported(format!(
                    "in a {} catalog, tables are not renamed or registered here, and databases have no properties; use its own engines for the rest",
                    L::TITLE
                )));
            }
        };
        Ok(Report::of_change(change, options.dry_run))
    }

    async fn open_table(
        &self,
        name: &TableName,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        let context = &context.with_access(&self.access);
        L::open(self.find(name, context).await?, options, context).await
    }

    async fn create_table(
        &self,
        name: &TableName,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        let context = &context.with_access(&self.access);
        let database = name.database()?;
        L::check_new(table)?;
        if self.backend.find(database, name.name(), context).await?.is_some() {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("the catalog `{}` has a table `{name}` already", self.name),
            ));
        }
        self.backend.create(database, name.name(), table, context).await
    }
}
