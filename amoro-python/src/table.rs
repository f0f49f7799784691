use std::sync::Arc;

use amoro::{Action, Context, PartitionInfo, Result, RunOptions, ScanOptions};
use futures::FutureExt;
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::engine::Engine;
use crate::errors::{from_json, raise, to_json};
use crate::remote;
use crate::rows::{Rows, Schema, import_rows};

#[derive(Deserialize)]
pub struct RunArguments {
    dry_run: bool,
    commit_every: Option<u64>,
    max_bytes: Option<u64>,
}

impl From<RunArguments> for RunOptions {
    fn from(given: RunArguments) -> Self {
        let mut options = Self::new().with_dry_run(given.dry_run);
        (options.commit_every, options.max_bytes) = (given.commit_every, given.max_bytes);
        options
    }
}

#[pyclass(frozen, module = "amoro._native")]
pub struct Table {
    pub table: Arc<dyn amoro::Table>,
    pub engine: Arc<Engine>,
}

impl Table {
    fn ask<T: Serialize + Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        py: Python<'_>,
        question: impl FnOnce(Arc<dyn amoro::Table>, Context) -> F,
    ) -> PyResult<String> {
        Ok(to_json(&self.engine.read(py, |context| question(self.table.clone(), context))?))
    }
}

#[pymethods]
impl Table {
    fn describe(&self, py: Python<'_>) -> PyResult<(String, Schema)> {
        let table = self.table.clone();
        let info = self.engine.read(py, |context| async move { table.describe(&context).await })?;
        let fields = json!({
            "format": info.format,
            "format_version": info.format_version,
            "location": info.location,
            "key": info.key,
            "partitioning": info.partitioning,
            "sort_order": info.sort_order,
            "properties": info.properties,
            "settings": info.settings,
            "current_snapshot": info.current_snapshot,
            "health": info.health,
            "profile": info.profile,
        });
        Ok((fields.to_string(), Schema(info.schema)))
    }

    fn snapshots(&self, py: Python<'_>) -> PyResult<String> {
        self.ask(py, |table, context| async move { table.snapshots(&context).await })
    }

    fn files(&self, py: Python<'_>, snapshot: Option<String>) -> PyResult<String> {
        self.ask(
            py,
            |table, context| async move { table.files(snapshot.as_deref(), &context).await },
        )
    }

    fn partitions(&self, py: Python<'_>, snapshot: Option<String>) -> PyResult<String> {
        self.ask(py, |table, context| async move {
            Ok(PartitionInfo::of(&table.files(snapshot.as_deref(), &context).await?))
        })
    }

    fn refs(&self, py: Python<'_>) -> PyResult<String> {
        self.ask(py, |table, context| async move { table.refs(&context).await })
    }

    fn history(&self, py: Python<'_>) -> PyResult<String> {
        self.ask(py, |table, context| async move { table.history(&context).await })
    }

    fn snapshot_as_of(&self, py: Python<'_>, moment: &str) -> PyResult<String> {
        let (table, moment) = (self.table.clone(), from_json(moment).map_err(raise)?);
        self.engine.read(py, |context| async move { table.snapshot_as_of(moment, &context).await })
    }

    fn scan(&self, py: Python<'_>, options: &str) -> PyResult<Rows> {
        let (table, options) =
            (self.table.clone(), from_json::<ScanOptions>(options).map_err(raise)?);
        let open = move |context: Context| {
            let (table, options) = (table.clone(), options.clone());
            async move { table.scan(&options, &context).await }.boxed()
        };
        Ok(Rows::new(self.engine.clone(), self.engine.read(py, &open)?, Some(Box::new(open))))
    }

    /// With the position after them, and notes.
    fn changes(&self, py: Python<'_>, options: &str) -> PyResult<(Rows, String, Vec<String>)> {
        let (table, options) = (self.table.clone(), from_json(options).map_err(raise)?);
        let changes = self
            .engine
            .read(py, |context| async move { table.changes(&options, &context).await })?;
        Ok((Rows::new(self.engine.clone(), changes.rows, None), changes.position, changes.notes))
    }

    fn write(&self, py: Python<'_>, rows: &Bound<'_, PyAny>, options: &str) -> PyResult<String> {
        let (table, options, rows) =
            (self.table.clone(), from_json(options).map_err(raise)?, import_rows(rows)?);
        let work = |context| async move { table.write(rows, &options, &context).await };
        Ok(to_json(&self.engine.change(py, None, work)?))
    }

    /// With `dispatch`, the tasks run wherever that sends them.
    fn run(
        &self,
        py: Python<'_>,
        action: &str,
        options: &str,
        progress: Option<Bound<'_, PyAny>>,
        dispatch: Option<Bound<'_, PyAny>>,
    ) -> PyResult<String> {
        let action: Action = from_json(action).map_err(raise)?;
        let (table, options) =
            (self.table.clone(), from_json::<RunArguments>(options).map_err(raise)?.into());
        let report = match dispatch {
            Some(dispatch) => {
                remote::run(&self.engine, table, action, options, &dispatch, progress.as_ref())?
            }
            None => self.engine.change(py, progress.as_ref(), |context| async move {
                amoro::run(&table, &action, &options, &context).await
            })?,
        };
        Ok(to_json(&report))
    }

    fn execute(&self, py: Python<'_>, task: &str) -> PyResult<String> {
        let (table, task) = (self.table.clone(), from_json(task).map_err(raise)?);
        let output = self
            .engine
            .change(py, None, |context| async move { table.execute(&task, &context).await })?;
        serde_json::to_string(&output)
            .map_err(|e| raise(amoro::Error::internal("cannot encode an output").with_source(e)))
    }
}
