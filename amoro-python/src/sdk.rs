use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use amoro::{
    Amoro, CatalogConfig, Config, Context, ContextBuilder, Error, Location, MaintainOptions,
    NewTable, Properties, Result,
};
use amoro_sql::Session;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use serde::Deserialize;
use serde_json::json;

use crate::engine::Engine;
use crate::errors::{from_json, raise, to_json};
use crate::rows::{Rows, import_schema};
use crate::table::{RunArguments, Table};

#[derive(Deserialize)]
struct Setup {
    config: Option<PathBuf>,
    /// A file that was only found in the working folder may load no code.
    is_trusted: bool,
    catalogs: BTreeMap<String, CatalogEntry>,
    plugins: Vec<PathBuf>,
    storage: Properties,
    threads: Option<usize>,
    memory: Option<u64>,
    spill_dir: Option<PathBuf>,
}

#[derive(Deserialize)]
struct CatalogEntry {
    formats: Vec<String>,
    r#type: String,
    options: Properties,
    table_defaults: Properties,
}

impl CatalogEntry {
    fn named(self, name: String) -> CatalogConfig {
        let mut config = CatalogConfig::unified(name, self.formats, self.r#type);
        (config.options, config.table_defaults) = (self.options, self.table_defaults);
        config
    }
}

#[derive(Deserialize)]
struct Definition {
    format: String,
    key: Vec<String>,
    partitioning: Vec<String>,
    sort_order: Vec<String>,
    properties: Properties,
    dry_run: bool,
}

#[pyclass(frozen, module = "amoro._native")]
pub struct Sdk {
    amoro: Amoro,
    engine: Arc<Engine>,
}

fn set_up(setup: Setup) -> Result<Sdk> {
    let mut config = setup.config.map(Config::load).transpose()?.unwrap_or_default();
    if !setup.is_trusted && !config.plugins.is_empty() {
        return Err(Error::invalid(
            "./amoro.toml names plugins, which are code; if you trust it, give config=\"amoro.toml\"",
        ));
    }
    config.plugins.extend(setup.plugins);
    config.catalogs.extend(setup.catalogs.into_iter().map(|(name, entry)| entry.named(name)));
    config.storage.extend(setup.storage);
    let builder = setup.threads.into_iter().fold(Context::builder(), ContextBuilder::threads);
    let builder = setup.memory.into_iter().fold(builder, ContextBuilder::memory);
    let builder = setup.spill_dir.into_iter().fold(builder, ContextBuilder::spill_dir);
    let amoro = Amoro::from_config(config, builder)?;
    Ok(Sdk { engine: Arc::new(Engine::new(amoro.context().clone())?), amoro })
}

#[pymethods]
impl Sdk {
    #[new]
    fn new(setup: &str) -> PyResult<Self> {
        from_json(setup).and_then(set_up).map_err(raise)
    }

    /// The same threads and formats, with one more catalog.
    fn with_catalog(&self, name: String, entry: &str) -> PyResult<Self> {
        let config = from_json::<CatalogEntry>(entry).map_err(raise)?.named(name);
        Ok(Self { amoro: self.amoro.clone().with_catalog(config), engine: self.engine.clone() })
    }

    fn formats(&self) -> String {
        let registry = self.amoro.registry();
        let entry = |format: &Arc<dyn amoro::Format>| {
            let mut entry = json!(format.capabilities());
            entry["name"] = format.name().into();
            entry["source"] = registry
                .plugin_path(format.name())
                .map_or("builtin".into(), |path| path.to_string_lossy())
                .into();
            entry
        };
        to_json(&Vec::from_iter(registry.formats().iter().map(entry)))
    }

    fn tables(&self, py: Python<'_>, catalog: String) -> PyResult<Vec<String>> {
        let amoro = self.amoro.clone();
        self.engine.read(py, |context| async move {
            let names = amoro.catalog(&catalog).await?.tables(&context).await?;
            Ok(names.iter().map(|name| format!("{catalog}.{name}")).collect())
        })
    }

    fn open(&self, py: Python<'_>, table: String, options: &str) -> PyResult<Table> {
        let (amoro, options) = (self.amoro.clone(), from_json(options).map_err(raise)?);
        let handle =
            self.engine.read(py, |_| async move { amoro.open_with(&table, &options).await })?;
        Ok(Table { table: handle.table().clone(), engine: self.engine.clone() })
    }

    fn create(
        &self,
        py: Python<'_>,
        table: String,
        schema: &Bound<'_, PyAny>,
        definition: &str,
    ) -> PyResult<()> {
        let (amoro, given) =
            (self.amoro.clone(), from_json::<Definition>(definition).map_err(raise)?);
        let mut new = NewTable::new(given.format, import_schema(schema)?)
            .with_key(given.key)
            .with_partitioning(given.partitioning)
            .with_sort_order(given.sort_order)
            .with_dry_run(given.dry_run);
        new.properties = given.properties;
        self.engine.change(py, None, |_| async move { amoro.create(&table, &new).await })
    }

    fn maintain(
        &self,
        py: Python<'_>,
        target: String,
        options: &str,
        progress: Option<Bound<'_, PyAny>>,
    ) -> PyResult<String> {
        let (include, exclude, open, run): (_, _, _, RunArguments) =
            from_json(options).map_err(raise)?;
        let (amoro, mut options) =
            (self.amoro.clone(), MaintainOptions::new().with_open(open).with_run(run.into()));
        (options.include, options.exclude) = (include, exclude);
        let work =
            |context| async move { amoro.with_context(context).maintain(&target, &options).await };
        Ok(to_json(&self.engine.change(py, progress.as_ref(), work)?))
    }

    fn sql(&self, py: Python<'_>, statement: String) -> PyResult<Rows> {
        let amoro = self.amoro.clone();
        let rows = self.engine.change(py, None, |context| async move {
            let session = Session::new(amoro.registry().clone(), context);
            let output = amoro
                .catalogs()
                .cloned()
                .fold(session, Session::with_catalog)
                .execute(&statement)
                .await?;
            output.report.map(amoro::Report::into_result).transpose()?;
            Ok(output.rows)
        })?;
        Ok(Rows::new(self.engine.clone(), rows, None))
    }

    fn write_file(
        &self,
        py: Python<'_>,
        location: String,
        contents: PyBackedBytes,
    ) -> PyResult<()> {
        let contents = contents.to_vec();
        self.engine.change(py, None, |context| async move {
            context.storage().write(&Location::parse(&location)?, contents).await
        })
    }

    fn read_file(&self, py: Python<'_>, location: String) -> PyResult<Vec<u8>> {
        self.engine.read(py, |context| async move {
            context.storage().read(&Location::parse(&location)?).await.map(Vec::from)
        })
    }

    /// With each file's age in milliseconds.
    fn list_files(&self, py: Python<'_>, folder: String) -> PyResult<Vec<(String, i64)>> {
        self.engine.read(py, |context| async move {
            let (files, now) = (
                context.storage().list_all(&Location::parse(&folder)?).await?,
                amoro::Moment::NOW.timestamp_ms(),
            );
            Ok(files
                .iter()
                .map(|file| (file.location.to_string(), now - file.modified_ms.unwrap_or(now)))
                .collect())
        })
    }

    fn discard_files(&self, py: Python<'_>, locations: Vec<String>) -> PyResult<()> {
        self.engine.change(py, None, |context| async move {
            let locations =
                locations.iter().map(|text| Location::parse(text)).collect::<Result<Vec<_>>>()?;
            context.storage().discard(&locations).await;
            Ok(())
        })
    }
}
