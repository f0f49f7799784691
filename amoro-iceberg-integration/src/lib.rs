//! Apache Iceberg tables, format v1 to v3, for amoro.
//!
//! Register [`Iceberg`] in a [`Registry`](amoro_api::Registry); all else goes through the traits
//! of [`amoro_api`].
//!
//! ```
//! use std::sync::Arc;
//!
//! use amoro_api::Registry;
//! use amoro_iceberg_integration::Iceberg;
//!
//! let mut registry = Registry::new();
//! registry.register(Arc::new(Iceberg::default()));
//! assert!(registry.get("iceberg")?.capabilities().time_travel);
//! # Ok::<(), amoro_api::Error>(())
//! ```

mod actions;
mod alter;
mod catalog;
mod changes;
mod checkpoints;
mod commit;
mod create;
mod history;
mod index;
mod inputs;
mod manifest;
mod metadata;
mod optimize;
mod order;
mod outputs;
mod partition;
mod paths;
mod puffin;
mod refs;
mod scan;
mod schema;
mod settings;
mod state;
#[doc(hidden)]
pub mod store;
mod table;
mod values;
mod write;

use std::sync::Arc;

use amoro_api::{
    Capabilities, Catalog, CatalogConfig, Context, Format, Location, NewTable, OpenOptions,
    Properties, Result, Table, WriteMode, async_trait,
};

use catalog::FolderPointer;
use table::IcebergTable;

const NAME: &str = "iceberg";

/// The format `iceberg`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Iceberg {}

#[async_trait]
impl Format for Iceberg {
    fn name(&self) -> &str {
        NAME
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        (capabilities.scan, capabilities.time_travel, capabilities.create) = (true, true, true);
        capabilities.splits = true;
        capabilities.writes = vec![WriteMode::Append, WriteMode::Upsert, WriteMode::Delete];
        (capabilities.refs, capabilities.alter) = (true, true);
        (capabilities.changes, capabilities.checkpoints) = (true, true);
        capabilities.actions = actions::NAMES.map(String::from).into();
        capabilities.catalogs = catalog::KINDS.iter().map(|kind| kind.to_string()).collect();
        capabilities
    }

    async fn detect(&self, location: &Location, context: &Context) -> Result<bool> {
        Ok(catalog::is_metadata_file(location.name())
            || catalog::is_table(location, context).await?)
    }

    async fn open_table(
        &self,
        location: &Location,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        let pointer = FolderPointer::open(location, context).await?;
        let table =
            IcebergTable::open(Box::new(pointer), options, &Properties::new(), false, context)
                .await?;
        Ok(Arc::new(table))
    }

    async fn create_table(
        &self,
        location: &Location,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        catalog::create_in_folder(location, table, &Properties::new(), context).await
    }

    async fn open_catalog(&self, config: &CatalogConfig, _: &Context) -> Result<Arc<dyn Catalog>> {
        Ok(Arc::new(catalog::open(config, false).await?))
    }
}
