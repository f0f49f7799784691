//! Apache Hudi tables for amoro.
//!
//! Register [`Hudi`] in a [`Registry`](amoro_api::Registry); all else goes through the traits of
//! [`amoro_api`].
//!
//! ```
//! use std::sync::Arc;
//!
//! use amoro_api::Registry;
//! use amoro_hudi_integration::Hudi;
//!
//! let mut registry = Registry::new();
//! registry.register(Arc::new(Hudi::default()));
//! assert!(registry.get("hudi")?.capabilities().time_travel);
//! # Ok::<(), amoro_api::Error>(())
//! ```

mod actions;
mod alter;
mod base_file;
mod bloom;
mod catalog;
mod changes;
mod clock;
mod commit;
mod config;
mod create;
mod describe;
mod history;
mod keys;
mod listing;
mod log;
mod metadata_table;
mod names;
mod optimize;
mod presence;
mod properties;
mod purge;
mod ranking;
mod reader;
mod scan;
mod schema;
mod settings;
mod state;
mod support;
mod table;
mod timeline;
mod view;
mod write;

use std::sync::Arc;

use amoro_api::internal::databases::{Home, Layout};
use amoro_api::{
    Capabilities, Catalog, CatalogConfig, Context, Format, Location, NewTable, OpenOptions, Result,
    Table, WriteMode, async_trait,
};

use catalog::Tables;
use config::Config;

const NAME: &str = "hudi";
/// The most requests for small files that are under way at once.
const REQUESTS: usize = 16;

/// The format `hudi`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Hudi {}

#[async_trait]
impl Format for Hudi {
    fn name(&self) -> &str {
        NAME
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.scan = true;
        capabilities.time_travel = true;
        capabilities.views = true;
        capabilities.splits = true;
        capabilities.create = true;
        capabilities.refs = true;
        capabilities.alter = true;
        capabilities.writes = vec![WriteMode::Append, WriteMode::Upsert, WriteMode::Delete];
        capabilities.changes = true;
        capabilities.checkpoints = true;
        capabilities.actions = actions::NAMES.map(String::from).into();
        capabilities.catalogs = Tables::KINDS.iter().map(|kind| kind.to_string()).collect();
        capabilities
    }

    async fn detect(&self, location: &Location, context: &Context) -> Result<bool> {
        Config::exists(location, context).await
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
        create::in_folder(location, None, table, context).await
    }

    async fn open_catalog(&self, config: &CatalogConfig, _: &Context) -> Result<Arc<dyn Catalog>> {
        catalog::open(config).map_err(|e| e.context(format!("catalog `{}`", config.name)))
    }
}

fn now_ms() -> i64 {
    amoro_api::Moment::NOW.timestamp_ms()
}

/// Awaits [`REQUESTS`] at a time, and keeps their order.
fn gather<'a, T: Send + 'a>(
    requests: impl IntoIterator<Item = impl Future<Output = Result<T>> + Send + 'a>,
) -> futures::future::BoxFuture<'a, Result<Vec<T>>> {
    use futures::{StreamExt, TryStreamExt};
    Box::pin(futures::stream::iter(Vec::from_iter(requests)).buffered(REQUESTS).try_collect())
}
