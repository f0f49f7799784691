//! Iceberg tables as the parts of another format's table.
//!
//! This is for `amoro-mixed-format`, and changes with it.

mod files;
mod revision;
mod state;

use std::sync::Arc;

use amoro_api::{
    Action, Catalog, CatalogConfig, Context, Error, Location, NewTable, OpenOptions, Properties,
    Result, StorageAccess, Table, TableName,
};

pub use files::{Addition, PositionDeletes, StoreFile};
pub use revision::{Revision, Verdict};
pub use state::{ExpiredFiles, StoreSnapshot, StoreState};

use crate::catalog::{self, FolderPointer, IcebergCatalog, Pointer};
use crate::table::IcebergTable;

/// The [format](NewTable::format) of a store that is to be created.
pub const STORE: &str = "iceberg-store";
/// The types of catalog in this build.
pub const CATALOGS: &[&str] = catalog::KINDS;

/// An open store.
#[derive(Debug, Clone)]
pub struct Store(Arc<IcebergTable>);

impl Store {
    /// The properties of the Iceberg table in a folder, if there is one.
    pub async fn properties_at(
        location: &Location,
        context: &Context,
    ) -> Result<Option<Properties>> {
        if catalog::is_metadata_file(location.name())
            || !catalog::is_table(location, context).await?
        {
            return Ok(None);
        }
        FolderPointer::open(location, context)
            .await?
            .current(context)
            .await?
            .properties(context)
            .await
            .map(Some)
    }

    /// Opens the one in a folder. `defaults` and `access` are a catalog's.
    pub async fn open(
        location: &Location,
        options: &OpenOptions,
        defaults: &Properties,
        access: &StorageAccess,
        context: &Context,
    ) -> Result<Self> {
        let pointer = FolderPointer::open(location, &context.with_access(access)).await?;
        let pointer = Box::new(pointer.with_access(access));
        Ok(Self(Arc::new(IcebergTable::open(pointer, options, defaults, true, context).await?)))
    }

    /// Creates one in a folder.
    pub async fn create(location: &Location, table: &NewTable, context: &Context) -> Result<()> {
        catalog::create_in_folder(location, table, &Properties::new(), context).await
    }

    /// As a table of its own.
    pub fn table(&self) -> &dyn Table {
        self.0.as_ref()
    }

    /// What its plans call it.
    pub fn identity(&self) -> &str {
        &self.0.identity
    }

    /// The context with the credentials of its catalog.
    pub fn within(&self, context: &Context) -> Context {
        self.0.within(context)
    }

    /// Its latest state.
    pub async fn load(&self, context: &Context) -> Result<StoreState> {
        context.check_cancelled()?;
        self.0.load(&self.within(context)).await.map(StoreState::new)
    }

    /// Fails unless it takes commits, and this action if there is one.
    pub fn check_writable(&self, state: &StoreState, action: Option<&Action>) -> Result<()> {
        self.0.pointer.check_writable(&state.inner)?;
        action
            .and_then(|action| self.0.pointer.forbids(action))
            .map_or(Ok(()), |reason| Err(Error::unsupported(reason)))
    }

    /// Fails if another table has its metadata in the same folder.
    pub async fn check_alone(&self, context: &Context) -> Result<()> {
        crate::actions::check_no_twin(&self.0, &self.within(context)).await
    }
}

/// A catalog whose tables are opened as stores.
#[derive(Debug, Clone)]
pub struct StoreCatalog(IcebergCatalog);

impl StoreCatalog {
    /// Connects to it.
    pub async fn open(config: &CatalogConfig) -> Result<Self> {
        catalog::open(config, true).await.map(Self)
    }

    /// For names and namespaces.
    pub fn catalog(&self) -> &dyn Catalog {
        &self.0
    }

    /// A table's properties.
    pub async fn properties(&self, name: &TableName, context: &Context) -> Result<Properties> {
        self.0.properties(name, context).await
    }

    /// Opens a table.
    pub async fn store(
        &self,
        name: &TableName,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Store> {
        Ok(Store(Arc::new(self.0.open(name, options, context).await?)))
    }
}
