use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use super::catalog::LoadedCatalog;
use super::table::LoadedTable;
use super::{Callee, library};
use crate::plugin::abi::{Address, PluginFunction as F};
use crate::plugin::message::{Message, malformed};
use crate::{
    Capabilities, Catalog, CatalogConfig, Context, Error, Format, Location, NewTable, OpenOptions,
    Result, Table, WriteMode,
};

const REQUIRED: [F; 6] = [F::Formats, F::Detect, F::OpenTable, F::Describe, F::Snapshots, F::Files];

#[derive(Deserialize)]
struct Declared {
    name: String,
    #[serde(default)]
    capabilities: Value,
}

/// The library's real path, and its formats.
pub(crate) fn load(path: &Path) -> Result<(PathBuf, Vec<Arc<dyn Format>>)> {
    let path = path.canonicalize().map_err(|e| Error::not_found(e.to_string()))?;
    let plugin = library::open(&path)?;
    if let Some(missing) = REQUIRED.into_iter().find(|function| !plugin.has(*function)) {
        return Err(Error::invalid(format!("it lacks the required function {missing:?}")));
    }
    let reply =
        plugin.call(F::Formats, Address::default(), Address::default(), Message::new())??;
    let (declared, mut names) = (reply.get::<Vec<Declared>>("formats")?, HashSet::new());
    if declared.is_empty() {
        return Err(Error::invalid("it has no formats"));
    }
    let format = |Declared { name, capabilities }| {
        let capabilities = understood(capabilities)?;
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
        if name.is_empty() || !name.chars().all(is_plain) {
            return Err(Error::invalid(format!(
                "a format's name is made of lower-case letters, digits, `-` and `_`, unlike {name:?}"
            )));
        }
        if !names.insert(name.clone()) {
            return Err(Error::invalid(format!("it has two formats named `{name}`")));
        }
        let callee = Callee {
            plugin,
            format: name.into(),
            has_views: capabilities.views,
            has_splits: capabilities.splits,
            object: None,
        };
        Ok(Arc::new(LoadedFormat { callee, capabilities }) as _)
    };
    Ok((path, declared.into_iter().map(format).collect::<Result<_>>()?))
}

/// Leaves out the kinds of write that only a later release has.
fn understood(mut claims: Value) -> Result<Capabilities> {
    if let Some(modes) = claims.get_mut("writes").and_then(Value::as_array_mut) {
        modes.retain(|mode| WriteMode::deserialize(mode).is_ok());
    }
    let claims =
        Option::deserialize(claims).map_err(|e| malformed("its capabilities").with_source(e));
    claims.map(Option::unwrap_or_default)
}

#[derive(Debug)]
struct LoadedFormat {
    callee: Callee,
    capabilities: Capabilities,
}

impl LoadedFormat {
    fn request(&self) -> Message {
        Message::new().with("format", self.name())
    }
}

#[async_trait]
impl Format for LoadedFormat {
    fn name(&self) -> &str {
        &self.callee.format
    }

    fn capabilities(&self) -> Capabilities {
        self.capabilities.clone()
    }

    async fn detect(&self, location: &Location, context: &Context) -> Result<bool> {
        let request = self.request().with("location", location);
        self.callee.call(F::Detect, request, context, |reply| reply.get("found")).await
    }

    async fn open_table(
        &self,
        location: &Location,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        let request = self.request().with("location", location).with("options", options);
        Ok(Arc::new(LoadedTable(self.callee.open(F::OpenTable, request, context).await?)))
    }

    async fn create_table(
        &self,
        location: &Location,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        self.callee.need(F::CreateTable, "creating tables")?;
        let request = self.request().with("location", location).with_new_table(table)?;
        self.callee.call(F::CreateTable, request, context, |_| Ok(())).await
    }

    async fn open_catalog(
        &self,
        config: &CatalogConfig,
        context: &Context,
    ) -> Result<Arc<dyn Catalog>> {
        self.callee.need(F::OpenCatalog, "catalogs")?;
        let request = self.request().with_catalog(config);
        Ok(Arc::new(LoadedCatalog(self.callee.open(F::OpenCatalog, request, context).await?)))
    }
}
