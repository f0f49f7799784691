//! Catalogs. Each type is a [`Backend`], and all that they share is in [`IcebergCatalog`].

mod alter;
#[cfg(any(feature = "glue", feature = "s3tables"))]
mod aws;
mod backend;
mod discover;
#[cfg(feature = "endpoint")]
mod endpoint;
mod filesystem;
mod folder;
#[cfg(feature = "glue")]
mod glue;
#[cfg(feature = "hive")]
mod hive;
#[cfg(any(feature = "glue", feature = "hive"))]
mod hive_entry;
mod neighbours;
mod pointer;
#[cfg(feature = "rest")]
mod rest;
#[cfg(feature = "s3tables")]
mod s3tables;
mod shared;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
mod stored;

use std::sync::Arc;

use amoro_api::internal::did_you_mean;
use amoro_api::{CatalogConfig, Error, Result, StorageAccess};

use backend::Backend;
pub(crate) use discover::{HINT, is_metadata_file, is_table, version};
pub(crate) use folder::{FolderPointer, create_in_folder};
pub(crate) use neighbours::Neighbours;
pub(crate) use pointer::{Head, Pointer, Swap};
pub(crate) use shared::IcebergCatalog;

use crate::settings::normalize_stored;

/// The types of catalog in this build.
pub(crate) const KINDS: &[&str] = &[
    "filesystem",
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    "sql",
    #[cfg(feature = "rest")]
    "rest",
    #[cfg(feature = "hive")]
    "hive",
    #[cfg(feature = "glue")]
    "glue",
    #[cfg(feature = "s3tables")]
    "s3tables",
];

pub(crate) async fn open(config: &CatalogConfig, is_of_stores: bool) -> Result<IcebergCatalog> {
    connect(config, is_of_stores).await.map_err(|e| e.context(format!("catalog `{}`", config.name)))
}

async fn connect(config: &CatalogConfig, is_of_stores: bool) -> Result<IcebergCatalog> {
    let mut config = config.clone();
    config.table_defaults = normalize_stored(&config.table_defaults)?;
    let backend: Arc<dyn Backend> = match config.kind.to_lowercase().as_str() {
        "filesystem" | "hadoop" => Arc::new(filesystem::Warehouse::new(&config)?),
        #[cfg(any(feature = "sqlite", feature = "postgres"))]
        "sql" | "jdbc" => Arc::new(sql::Sql::new(&config)?),
        #[cfg(feature = "rest")]
        "rest" => Arc::new(rest::Rest::connect(&mut config).await?),
        #[cfg(feature = "hive")]
        "hive" => Arc::new(hive::Hive::new(&config)?),
        #[cfg(feature = "glue")]
        "glue" => Arc::new(glue::Glue::new(&config)?),
        #[cfg(feature = "s3tables")]
        "s3tables" => Arc::new(s3tables::S3Tables::new(&mut config)?),
        other => {
            return Err(Error::unsupported(format!(
                "the catalog type `{other}` is not supported (this build has: {}){}",
                KINDS.join(", "),
                did_you_mean(other, KINDS)
            )));
        }
    };
    Ok(IcebergCatalog {
        is_of_stores,
        access: StorageAccess::new(&config.options),
        config: Arc::new(config),
        backend,
        neighbours: Arc::default(),
        #[cfg(feature = "endpoint")]
        naming: Arc::default(),
    })
}
