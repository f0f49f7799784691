//! What differs between the types of catalog.

use std::sync::Arc;

use async_trait::async_trait;

use crate::internal::FolderPurge;
use crate::{Context, CredentialVendor, Error, Location, NewTable, Properties, Result};

/// A catalog's entry for a table.
pub struct Found<A = ()> {
    /// The table's folder.
    pub location: Location,
    /// See [`Layout::Authority`](super::Layout::Authority).
    pub authority: A,
    /// If the catalog hands out credentials for the folder.
    pub vendor: Option<Arc<dyn CredentialVendor>>,
}

impl<A: Default> Found<A> {
    /// A folder, and nothing more.
    pub fn at(location: Location) -> Self {
        Self { location, authority: A::default(), vendor: None }
    }
}

/// Who deletes a dropped table's files.
pub enum Deleter {
    /// The folder is all that there is of the table.
    Folder,
    /// We do, if we are asked to.
    Client,
    /// The catalog always does. It holds these options of the table.
    Service(Properties),
    /// The catalog does not own them.
    Nobody,
}

/// One type of catalog, for the tables of one format.
#[async_trait]
pub trait Backend<A = ()>: Send + Sync {
    /// In any order, and perhaps some twice.
    async fn databases(&self, context: &Context) -> Result<Vec<String>>;

    /// One that does not exist.
    async fn create_database(&self, database: &str, context: &Context) -> Result<()>;

    /// One that has none of this format's tables.
    async fn drop_database(&self, _database: &str, _context: &Context) -> Result<()> {
        Err(Error::unsupported("drop this catalog's databases with its own tools"))
    }

    /// This format's only.
    async fn tables(&self, database: &str, context: &Context) -> Result<Vec<String>>;

    /// `None` also for a table of another format.
    async fn find(
        &self,
        database: &str,
        table: &str,
        context: &Context,
    ) -> Result<Option<Found<A>>>;

    /// Also creates the database. If `new` is a dry run, it changes nothing.
    async fn create(
        &self,
        database: &str,
        table: &str,
        new: &NewTable,
        context: &Context,
    ) -> Result<()>;

    /// Who would delete this table's files.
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
