//! Runs one task: a rewrite, a fold of deletes, or a publication.

use std::sync::Arc;

use amoro_api::{Context, Result, Task, TaskOutput};
use amoro_iceberg_integration::store::StoreState;
use amoro_optimizer::{Output, fold_deletes, rewrite};

use super::{Made, Method, TaskSpec};
use crate::actions::damaged_plan;
use crate::names::{self, Name};
use crate::outputs::Destination;
use crate::settings::{BASE_BUCKETS, buckets};
use crate::table::MixedTable;

pub(crate) async fn execute(
    table: &MixedTable,
    task: &Task,
    spec: &TaskSpec,
    context: &Context,
) -> Result<TaskOutput> {
    table.check_is("task", &spec.table)?;
    let Some(first) = spec.files.first() else {
        return TaskOutput::new(task, Default::default(), &Made::default());
    };
    let state = table.with_base(table.base.load(context).await?, context).await?;
    let base = &state.base;
    let files = Vec::from_iter(&spec.files);
    let mut made = Made::default();
    let is_fold = spec.is_fold();
    let kind = if is_fold { names::POSITION_DELETES } else { names::BASE };
    let mut destination =
        Destination::new(base, Name { node: spec.node, kind, transaction: spec.transaction });
    destination.partition = Some(first.stored.partition.clone());
    if spec.work == Method::Publish {
        let hive = table.hive.as_ref().ok_or_else(damaged_plan)?;
        let folder = made.folder.insert(hive.new_folder(&state, &first.stored.partition));
        let (added, work) =
            crate::hive::write(&state, &files, destination, folder, spec.verify, context).await?;
        return TaskOutput::new(task, work, &Made { added, ..made });
    }
    let nodes = buckets(&state.settings, &BASE_BUCKETS)?;
    if !is_fold && !state.key.is_empty() && spec.node.buckets() < nodes {
        destination.split = Some((state.key.clone(), nodes));
    }
    let destination = Arc::new(destination);
    let inputs = crate::merge::inputs(&state, &files, state.schema().clone())?;
    let schema =
        if is_fold { StoreState::position_delete_schema() } else { state.schema().clone() };
    let output =
        Output { schema, options: base.parquet_options()?, placement: destination.clone() };
    if !is_fold {
        let written = rewrite(inputs, &output, None, spec.verify, context).await?;
        made.added = destination.additions(written.files)?;
        return TaskOutput::new(task, written.work, &made);
    }
    // Its base files come first, in the order of the inputs.
    let (written, targets) = fold_deletes(inputs, &output, spec.verify, context).await?;
    for (file, target) in written.files.into_iter().zip(targets) {
        made.added.push(base.deletes_of(&spec.files[target].stored, file)?);
    }
    TaskOutput::new(task, written.work, &made)
}
