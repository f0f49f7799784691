//! Amoro's Mixed-Iceberg and Mixed-Hive tables for amoro.
//!
//! A keyed table is two Iceberg tables: a change store that takes every write as appended files,
//! and a base store into which compactions fold them. An unkeyed table is a base store alone.
//!
//! Register a [`Mixed`] in a [`Registry`](amoro_api::Registry); all else goes through the traits of
//! [`amoro_api`].
//!
//! ```
//! use std::sync::Arc;
//!
//! use amoro_api::arrow_schema::{DataType, Field, Schema};
//! use amoro_api::{Context, Format, Location, NewTable, OpenOptions};
//! use amoro_mixed_format::Mixed;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let path = format!("{}/orders", folder.path().display());
//! let context = Context::builder().build()?;
//! let location = Location::parse(&path)?;
//! let columns = Schema::new(vec![Field::new("id", DataType::Int64, false)]);
//! let orders = NewTable::new("mixed-iceberg", Arc::new(columns)).with_key(["id"]);
//! Mixed::ICEBERG.create_table(&location, &orders, &context).await?;
//!
//! let table = Mixed::ICEBERG.open_table(&location, &OpenOptions::new(), &context).await?;
//! assert_eq!(table.describe(&context).await?.key, ["id"]);
//! # Ok(())
//! # }
//! ```

mod actions;
mod alter;
mod cast;
mod catalog;
mod changes;
mod commits;
mod contents;
mod create;
mod describe;
mod fields;
mod folder;
mod hash;
mod hive;
mod key;
mod log;
mod marks;
mod merge;
mod names;
mod node;
mod optimize;
mod optimized;
mod outputs;
mod records;
mod scan;
mod settings;
mod state;
mod table;
#[cfg(test)]
mod tests;
mod timeline;
mod write;

use std::sync::Arc;

use amoro_api::{
    Capabilities, Catalog, CatalogConfig, Context, Format, Location, NewTable, OpenOptions, Result,
    Table, WriteMode, async_trait,
};
use amoro_iceberg_integration::store::CATALOGS;

/// For small requests to storage, such as for footers and listings.
const REQUESTS_AT_ONCE: usize = 16;

/// One of the two formats.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mixed {
    is_hive: bool,
}

impl Mixed {
    /// The format `mixed-iceberg`.
    pub const ICEBERG: Self = Self { is_hive: false };
    /// The format `mixed-hive`, whose fully compacted files are a Hive table too.
    pub const HIVE: Self = Self { is_hive: true };

    /// As the property `table-format` has it.
    fn stored_name(self) -> &'static str {
        if self.is_hive { "MIXED_HIVE" } else { "MIXED_ICEBERG" }
    }
}

#[async_trait]
impl Format for Mixed {
    fn name(&self) -> &str {
        if self.is_hive { "mixed-hive" } else { "mixed-iceberg" }
    }

    fn capabilities(&self) -> Capabilities {
        use WriteMode::{Append, Changes, Delete, Upsert};
        let mut can = Capabilities::default();
        (can.scan, can.time_travel, can.create, can.alter) = (true, true, true, true);
        (can.changes, can.checkpoints, can.splits) = (true, true, true);
        can.writes = vec![Append, Upsert, Delete, Changes];
        can.actions = actions::NAMES.map(String::from).into();
        let kinds = CATALOGS
            .iter()
            .filter(|kind| !self.is_hive || (cfg!(feature = "hive") && **kind == "hive"));
        can.catalogs = kinds.map(ToString::to_string).collect();
        can
    }

    async fn detect(&self, location: &Location, context: &Context) -> Result<bool> {
        folder::detect(*self, location, context).await
    }

    async fn open_table(
        &self,
        location: &Location,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(folder::open(*self, location, options, context).await?))
    }

    async fn create_table(
        &self,
        location: &Location,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        let mut table = table.clone();
        if self.is_hive {
            table.properties.insert(settings::UNREGISTERED.into(), "true".into());
        }
        folder::create(*self, location, &table, context).await
    }

    async fn open_catalog(&self, config: &CatalogConfig, _: &Context) -> Result<Arc<dyn Catalog>> {
        match self.is_hive {
            true => hive::open_catalog(config).await,
            false => Ok(Arc::new(catalog::IcebergCatalog::open(config).await?)),
        }
    }
}

fn now_ms() -> i64 {
    amoro_api::Moment::NOW.timestamp_ms()
}
