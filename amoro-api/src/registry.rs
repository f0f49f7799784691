use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::internal::did_you_mean;
use crate::{Catalog, CatalogConfig, Context, Error, Format, Location, Result};

/// The formats that a program knows, linked or loaded.
#[derive(Debug, Clone, Default)]
pub struct Registry {
    formats: Vec<Arc<dyn Format>>,
    /// By the names of the formats that they brought.
    plugins: HashMap<String, PathBuf>,
}

impl Registry {
    /// No formats.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a format, in place of any with the same name.
    pub fn register(&mut self, format: Arc<dyn Format>) {
        self.formats.retain(|known| known.name() != format.name());
        self.plugins.remove(format.name());
        self.formats.push(format);
    }

    /// Adds the formats of the library at `path`, and returns them. No folder is searched, and a
    /// name that is taken is an error. Loading the same file again changes nothing.
    ///
    /// A plugin is trusted code: it runs in this process with all of its rights, and stays mapped
    /// until the process ends.
    #[cfg(feature = "plugins")]
    pub fn load_plugin(&mut self, path: impl AsRef<Path>) -> Result<Vec<Arc<dyn Format>>> {
        let about = |e: Error| e.context(format!("the plugin {}", path.as_ref().display()));
        let (path, formats) = crate::plugin::load(path.as_ref()).map_err(about)?;
        for name in formats.iter().map(|format| format.name()) {
            let owner = match (self.get(name), self.plugin_path(name)) {
                (Ok(_), None) => "this build".into(),
                (Ok(_), Some(other)) if other != path => other.display().to_string(),
                _ => continue,
            };
            return Err(about(Error::invalid(format!(
                "{owner} has a format `{name}` already; leave one of the two out"
            ))));
        }
        for format in &formats {
            if self.plugins.insert(format.name().into(), path.clone()).is_none() {
                self.formats.push(format.clone());
            }
        }
        Ok(formats)
    }

    /// All formats, in the order of registering.
    pub fn formats(&self) -> &[Arc<dyn Format>] {
        &self.formats
    }

    /// The file that the format with this name was loaded from, unless it is linked.
    pub fn plugin_path(&self, name: &str) -> Option<&Path> {
        self.plugins.get(name).map(PathBuf::as_path)
    }

    /// The format with this name, in any case.
    pub fn get(&self, name: &str) -> Result<&Arc<dyn Format>> {
        let found = self.formats.iter().find(|format| format.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            let names: Vec<_> = self.formats.iter().map(|format| format.name()).collect();
            let hint = Some(did_you_mean(name, &names)).filter(|hint| !hint.is_empty());
            Error::invalid(format!(
                "unknown format `{name}` (known: {}){}",
                if names.is_empty() { "none".into() } else { names.join(", ") },
                hint.unwrap_or("; load its plugin, or build with its cargo feature".into())
            ))
        })
    }

    /// Connects to a catalog of one format, or to a unified one of several.
    ///
    /// For a format that has no catalogs, the type `filesystem` is the folders
    /// `warehouse/NAMESPACE/TABLE`.
    pub async fn open_catalog(
        &self,
        config: &CatalogConfig,
        context: &Context,
    ) -> Result<Arc<dyn Catalog>> {
        crate::unified::open(config, self, context).await
    }

    /// The format of the table at `location`. The last registered is asked first, so a format that
    /// stands on another can claim its own tables.
    pub async fn detect(
        &self,
        location: &Location,
        context: &Context,
    ) -> Result<Option<&Arc<dyn Format>>> {
        for format in self.formats.iter().rev() {
            if format.detect(location, context).await? {
                return Ok(Some(format));
            }
        }
        Ok(None)
    }
}
