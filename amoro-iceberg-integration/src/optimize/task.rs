//! One task of a compaction, and running it.

use std::sync::Arc;

use amoro_api::{Context, Error, FileKind, Result, Task, TaskOutput};
use amoro_optimizer::fields::field_id;
use amoro_optimizer::{Scalar, Treatment, fold_deletes, rewrite};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::vectors::fold_into_vectors;
use crate::inputs::{FileSet, ReadRules};
use crate::manifest::NewFile;
use crate::order::Arrangement;
use crate::outputs::{DataFolder, Destination};
use crate::partition::{BoundSpec, Spec};
use crate::schema::{TableSchema, position_delete_schema};
use crate::settings::FileSettings;
use crate::table::IcebergTable;

/// All that a task needs. It reads no metadata, which may be gone by the time that it runs.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct TaskSpec {
    pub table: String,
    pub files: FileSet,
    /// `None` if the task only names delete files for the commit to drop.
    pub work: Option<Recipe>,
}

/// How a task makes its new files.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Recipe {
    pub treatment: Treatment,
    pub verify: bool,
    /// From v3 on, rows keep their lineage and deletes become vectors.
    pub is_v3: bool,
    pub order: Option<Arrangement>,
    pub schema: Value,
    pub rules: ReadRules,
    pub settings: FileSettings,
    pub folder: DataFolder,
    /// The spec of the new files.
    pub spec: Spec,
    /// Its source columns, each as a struct of one. They may have been dropped since.
    pub spec_sources: Vec<Value>,
    /// `None` if rows move from an older spec, and so into any partition.
    pub partition: Option<Vec<Scalar>>,
}

pub(crate) async fn execute(
    table: &IcebergTable,
    task: &Task,
    context: &Context,
) -> Result<TaskOutput> {
    let TaskSpec { table: identity, files, work } = task.payload()?;
    if identity != table.identity {
        return Err(Error::invalid(format!(
            "the task is for the table {identity}, not for {}",
            table.identity
        )));
    }
    let Some(work) = work else {
        return TaskOutput::new(task, Default::default(), &Vec::<NewFile>::new());
    };
    let schema = TableSchema::parse(work.schema.clone())?.stored(work.is_v3)?;
    let inputs = files.to_inputs(work.rules.projection(schema.clone()), &table.paths)?;
    let sources =
        work.spec_sources.iter().cloned().map(TableSchema::parse).collect::<Result<Vec<_>>>()?;
    let source = |id| {
        sources
            .iter()
            .flat_map(|source| source.arrow.fields())
            .find(|field| field_id(field) == Some(id))
            .cloned()
    };
    let spec = Arc::new(BoundSpec::new(work.spec.clone(), source));
    if work.is_v3 && work.treatment == Treatment::DeletesOnly {
        let (vectors, done) =
            fold_into_vectors(inputs, &work, &spec, &table.paths, context).await?;
        return TaskOutput::new(task, done, &vectors);
    }
    let order = work.order.as_ref().map(|order| order.bind(schema.fields()));
    let destination = |kind, schema| {
        Destination::new(
            kind,
            schema,
            work.settings,
            work.folder,
            &table.paths,
            spec,
            work.partition,
        )
    };

    let (destination, written, targets) = match work.treatment {
        Treatment::Rewrite => {
            let destination = destination(FileKind::Data, schema)?;
            let written =
                rewrite(inputs, &destination.output(), order.as_ref(), work.verify, context)
                    .await?;
            (destination, written, Vec::new())
        }
        Treatment::DeletesOnly => {
            let destination = destination(FileKind::PositionDeletes, position_delete_schema())?;
            let (written, targets) =
                fold_deletes(inputs, &destination.output(), work.verify, context).await?;
            (destination, written, targets)
        }
    };
    let mut new_files = written
        .files
        .into_iter()
        .map(|file| destination.describe(file))
        .collect::<Result<Vec<_>>>()?;
    for (file, target) in new_files.iter_mut().zip(targets) {
        file.referenced_data_file = Some(files.data[target].path.clone());
    }
    TaskOutput::new(task, written.work, &new_files)
}
