//! Catalogs, and the pointer by which each names a table's current metadata file.

mod discover;
mod filesystem;
mod folder;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql_uri;

use std::io::Write;
use std::sync::Arc;

use amoro_api::{
    Catalog, CatalogConfig, Context, Error, Location, Result, Settings, TableName, did_you_mean,
};
use async_trait::async_trait;
use bytes::Bytes;

pub(crate) use discover::{is_metadata_file, is_table};
pub(crate) use folder::{FolderPointer, create_in_folder};

use crate::metadata::RawObject;
use crate::settings::{METADATA_CODEC, normalize_stored};
use crate::state::State;

/// The types of catalog in this build.
pub(crate) const KINDS: &[&str] = if cfg!(any(feature = "sqlite", feature = "postgres")) {
    &["filesystem", "sql"]
} else {
    &["filesystem"]
};

/// A table's current metadata file.
#[derive(Debug, Clone)]
pub(crate) struct Head {
    pub location: Location,
    /// The location as a catalog spells it.
    pub pointer: Option<String>,
}

/// How an attempt to move a pointer ended.
pub(crate) enum Swap {
    Done,
    /// The pointer had moved.
    Lost,
    /// The attempt certainly changed nothing.
    Refused(Error),
    /// It may have landed, or may still land.
    Unknown(Error),
}

#[async_trait]
pub(crate) trait Pointer: Send + Sync {
    async fn current(&self, context: &Context) -> Result<Head>;

    fn check_writable(&self, _state: &State) -> Result<()> {
        Ok(())
    }

    /// Makes `next` current, if `base` still is.
    async fn swap(&self, base: &State, next: &MetadataFile, context: &Context) -> Swap;

    /// Tidies up after a swap that landed. It cannot fail the commit.
    async fn settle(&self, _context: &Context) {}
}

/// A metadata file that has no name yet.
pub(crate) struct MetadataFile {
    bytes: Bytes,
    extension: &'static str,
    /// The recorded folder that the table wants it in.
    #[cfg_attr(not(any(feature = "sqlite", feature = "postgres")), expect(dead_code))]
    folder: String,
}

impl MetadataFile {
    pub fn new(raw: &RawObject, settings: &Settings, folder: String) -> Result<Self> {
        let failed =
            |e: std::io::Error| Error::internal("cannot write table metadata").with_source(e);
        let json = serde_json::to_vec(raw).map_err(|e| failed(e.into()))?;
        settings.get(&METADATA_CODEC).parse(|codec| match codec.trim().to_lowercase().as_str() {
            "none" => Ok(Self { bytes: json.into(), extension: ".metadata.json", folder }),
            "gzip" => {
                let mut encoder =
                    flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                let bytes =
                    encoder.write_all(&json).and_then(|()| encoder.finish()).map_err(failed)?;
                Ok(Self { bytes: bytes.into(), extension: ".gz.metadata.json", folder })
            }
            _ => Err(Error::unsupported(format!("`{codec}` is neither none nor gzip"))),
        })
    }
}

pub(crate) fn open(config: &CatalogConfig) -> Result<Arc<dyn Catalog>> {
    let mut config = config.clone();
    config.table_defaults = normalize_stored(&config.table_defaults)?;
    let check_options =
        |known: &[&str]| match config.options.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(Error::invalid(format!(
                "unknown option `{key}` (it takes {}){}",
                known.join(" and "),
                did_you_mean(key, known)
            ))),
            None => Ok(()),
        };
    match config.kind.to_lowercase().as_str() {
        "filesystem" | "hadoop" => {
            check_options(&["warehouse"])?;
            Ok(Arc::new(filesystem::FilesystemCatalog::new(config)?))
        }
        #[cfg(any(feature = "sqlite", feature = "postgres"))]
        "sql" | "jdbc" => {
            check_options(&["uri", "warehouse"])?;
            Ok(Arc::new(sql::SqlCatalog::new(config)?))
        }
        other => Err(Error::unsupported(format!(
            "the catalog type `{other}` is not supported (this build has: {}){}",
            KINDS.join(", "),
            did_you_mean(other, KINDS)
        ))),
    }
}

fn option<'a>(config: &'a CatalogConfig, key: &str) -> Result<&'a str> {
    config
        .options
        .get(key)
        .map(|value| value.trim())
        .ok_or_else(|| Error::invalid(format!("the catalog needs a `{key}`")))
}

/// Where Java and PyIceberg put a new table.
fn default_location(warehouse: &Location, name: &TableName) -> Location {
    warehouse.join(&name.namespace().join("/")).join(name.name())
}

async fn no_such_table(
    catalog: &dyn Catalog,
    config: &CatalogConfig,
    name: &TableName,
    context: &Context,
) -> Error {
    let names = catalog.tables(context).await.unwrap_or_default();
    let hint = did_you_mean(&name.to_string(), names.iter().map(TableName::to_string));
    Error::not_found(format!("the catalog `{}` has no table `{name}`{hint}", config.name))
}
