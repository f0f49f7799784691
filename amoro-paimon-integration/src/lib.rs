//! Apache Paimon tables for amoro.
//!
//! Register [`Paimon`] in a [`Registry`](amoro_api::Registry); all else goes through the traits
//! of [`amoro_api`].
//!
//! ```
//! use std::sync::Arc;
//!
//! use amoro_api::Registry;
//! use amoro_paimon_integration::Paimon;
//!
//! let mut registry = Registry::new();
//! registry.register(Arc::new(Paimon::default()));
//! assert!(registry.get("paimon")?.capabilities().time_travel);
//! # Ok::<(), amoro_api::Error>(())
//! ```

mod actions;
mod alter;
mod cast;
mod catalog;
mod changes;
mod checkpoints;
mod commit;
mod compact;
mod contents;
mod create;
mod describe;
mod engine;
mod folder;
mod history;
mod inputs;
mod manifest;
mod outputs;
mod partition;
mod purge;
mod row;
mod scan;
mod schema;
mod settings;
mod snapshot;
mod support;
mod table;
mod types;
mod write;

use std::sync::Arc;

use amoro_api::internal::databases::{Home, Layout};
use amoro_api::{
    Capabilities, Catalog, CatalogConfig, Context, Format, Location, NewTable, OpenOptions, Result,
    Table, WriteMode, async_trait,
};

use catalog::Tables;
use folder::Folder;

const NAME: &str = "paimon";

/// The format `paimon`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Paimon {}

#[async_trait]
impl Format for Paimon {
    fn name(&self) -> &str {
        NAME
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.scan = true;
        capabilities.time_travel = true;
        capabilities.create = true;
        capabilities.splits = true;
        capabilities.writes = vec![WriteMode::Append, WriteMode::Upsert, WriteMode::Delete];
        capabilities.refs = true;
        capabilities.alter = true;
        capabilities.changes = true;
        capabilities.checkpoints = true;
        capabilities.actions = actions::NAMES.map(String::from).into();
        capabilities.catalogs = Tables::KINDS.iter().map(|kind| kind.to_string()).collect();
        capabilities
    }

    async fn detect(&self, location: &Location, context: &Context) -> Result<bool> {
        Folder::main(location).is_table(context).await
    }

    async fn open_table(
        &self,
        location: &Location,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        Tables::open(Home::at(location.clone()), options, context).await
    }

    async fn create_table(
        &self,
        location: &Location,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        create::in_folder(location, table, context).await
    }

    async fn open_catalog(&self, config: &CatalogConfig, _: &Context) -> Result<Arc<dyn Catalog>> {
        catalog::open(config).await.map_err(|e| e.context(format!("catalog `{}`", config.name)))
    }
}

fn now_ms() -> i64 {
    amoro_api::Moment::NOW.timestamp_ms()
}
