//! Catalogs. They only find a table's folder: all commits happen there.

#[cfg(feature = "hive")]
mod hive;

mod warehouse;

use std::sync::Arc;

use amoro_api::internal::databases::{Backend, DatabaseCatalog, Home, Layout, TablePurge};
use amoro_api::{
    Catalog, CatalogConfig, Context, Location, OpenOptions, Properties, Result, Table, async_trait,
};

use crate::table::HudiTable;
use crate::{purge, settings};

/// Hudi's tables, as its catalogs see them.
pub(crate) struct Tables;

#[async_trait]
impl Layout for Tables {
    const TITLE: &'static str = "Hudi";
    const KINDS: &'static [&'static str] = &[
        "filesystem",
        #[cfg(feature = "hive")]
        "hive",
    ];
    type Authority = ();

    async fn open(home: Home, options: &OpenOptions, context: &Context) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(HudiTable::open(home, options, context).await?))
    }

    async fn plan_purge(
        root: &Location,
        defaults: &Properties,
        context: &Context,
    ) -> Result<Option<TablePurge>> {
        purge::plan(root, defaults, context).await
    }
}

pub(crate) fn open(config: &CatalogConfig) -> Result<Arc<dyn Catalog>> {
    let backend: Box<dyn Backend> = match config.kind.to_lowercase().as_str() {
        "filesystem" => Box::new(warehouse::Warehouse::new(config)?),
        #[cfg(feature = "hive")]
        "hive" => Box::new(hive::Hive::new(config)?),
        other => return Err(Tables::unknown_kind(other)),
    };
    let defaults = settings::normalize(&config.table_defaults)?;
    Ok(Arc::new(DatabaseCatalog::<Tables>::new(config, backend, defaults)))
}
