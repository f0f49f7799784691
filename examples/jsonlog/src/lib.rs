//! The format `jsonlog`: Parquet files in `data`, and a JSON file for each version in `_log`.
#![forbid(unsafe_code)]

use std::sync::Arc;

use amoro_api::{
    Capabilities, Context, Error, Format, Location, NewTable, OpenOptions, Result, Table,
    async_trait,
};
use amoro_optimizer::versioned::{Definition, Version, VersionLog, VersionedTable};

/// The folder `_log` of one table.
#[derive(Debug)]
pub struct Log(pub Location);

impl Log {
    fn file(&self, number: u64) -> Location {
        self.0.join(&format!("{number}.json"))
    }
}

#[async_trait]
impl VersionLog for Log {
    async fn list(&self, context: &Context) -> Result<Vec<u64>> {
        let (files, _folders) = context.storage().list(&self.0).await?;
        Ok(files.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).collect())
    }

    async fn read(&self, number: u64, context: &Context) -> Result<Version> {
        let file = self.file(number);
        serde_json::from_slice(&context.storage().read(&file).await?).map_err(unreadable(&file))
    }

    async fn create(&self, number: u64, version: &Version, context: &Context) -> Result<()> {
        context.storage().create(&self.file(number), serde_json::json!(version).to_string()).await
    }

    async fn remove(&self, number: u64, context: &Context) -> Result<()> {
        context.storage().delete(&self.file(number)).await
    }

    fn folder(&self) -> Option<&Location> {
        Some(&self.0)
    }
}

fn unreadable(file: &Location) -> impl FnOnce(serde_json::Error) -> Error {
    move |cause| Error::corrupt(format!("{file} is damaged or too new")).with_source(cause)
}

/// The format.
#[derive(Debug)]
pub struct JsonLog;

const DEFINITION: &str = "_log/table.json";

#[async_trait]
impl Format for JsonLog {
    fn name(&self) -> &str {
        "jsonlog"
    }

    fn capabilities(&self) -> Capabilities {
        VersionedTable::capabilities()
    }

    async fn detect(&self, folder: &Location, context: &Context) -> Result<bool> {
        Ok(context.storage().size(&folder.join(DEFINITION)).await?.is_some())
    }

    async fn create_table(
        &self,
        folder: &Location,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        let definition = serde_json::json!(Definition::new(table)?).to_string();
        if table.dry_run {
            return Ok(());
        }
        context.storage().create(&folder.join(DEFINITION), definition).await
    }

    async fn open_table(
        &self,
        folder: &Location,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        let file = folder.join(DEFINITION);
        let json = context.storage().read(&file).await?;
        let definition = serde_json::from_slice(&json).map_err(unreadable(&file))?;
        Ok(Arc::new(VersionedTable::new(folder, definition, Log(folder.join("_log")), options)?))
    }
}

amoro_api::export_format!(JsonLog);
