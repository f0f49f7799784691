//! Sends each step of an action to its module.
//!
//! All but [compaction](crate::optimize) move no rows. Their one task does nothing: the commit
//! judges the table's latest state again, and does no more than the plan named.

mod dangling;
mod expire_data;
mod expire_snapshots;
mod graph;
mod manifests;
mod orphans;
mod ownership;
mod properties;
mod purge;
mod retention;
mod schedule;
mod tags;

use std::sync::Arc;

use amoro_api::{
    Action, Commit, Context, CreateTags, Error, ExpireSnapshots, Plan, RemoveOrphans, Result, Task,
    TaskOutput, TaskSummary,
};
use amoro_optimizer::sweep::OrphanRules;
use serde::{Deserialize, Serialize};

pub(crate) use expire_data::expired_files;
pub(crate) use expire_snapshots::Proof;
pub(crate) use graph::{Graph, needed};
pub(crate) use ownership::{check_no_twin, territory};
pub(crate) use properties::{DATA_FIELD, PROPERTIES};
pub(crate) use purge::files_to_purge;
pub(crate) use retention::Retention;
pub(crate) use schedule::schedule;

use crate::commit::{self, Operation};
use crate::metadata::MAIN;
use crate::optimize;
use crate::state::State;
use crate::table::IcebergTable;

pub(crate) const NAMES: [&str; 7] = [
    "optimize",
    "expire-snapshots",
    "remove-orphans",
    "remove-dangling-deletes",
    "rewrite-manifests",
    "expire-data",
    "create-tags",
];

/// The payload of every task here.
#[derive(Serialize, Deserialize)]
struct AtCommit<T> {
    at_commit: T,
}

fn add_task(plan: &mut Plan, mut summary: TaskSummary, at_commit: impl Serialize) -> Result<()> {
    summary.work = plan.action.name().into();
    plan.add_task(summary, &AtCommit { at_commit })
}

/// Fails on stored settings that would fail every run of an action.
pub(crate) fn check_settings(state: &State) -> Result<()> {
    OrphanRules::new(&RemoveOrphans::new(), &state.settings)?;
    Retention::new(state, &ExpireSnapshots::new())?;
    tags::plan(state, &CreateTags::new())?;
    expire_data::check_settings(state)
}

pub(crate) async fn plan(table: &IcebergTable, action: &Action, context: &Context) -> Result<Plan> {
    let state = table.load_for_writing(context).await?;
    if let Some(reason) = table.pointer.forbids(action) {
        return Err(Error::unsupported(reason));
    }
    if state.branch != MAIN
        && matches!(action, Action::ExpireSnapshots(_) | Action::RemoveOrphans(_))
    {
        return Err(Error::invalid(format!(
            "{} works on the whole table, not on one branch",
            action.name()
        )));
    }
    match action {
        Action::Optimize(options) => optimize::plan(state, options, context).await,
        Action::ExpireSnapshots(options) => {
            expire_snapshots::plan(table, &state, options, context).await
        }
        Action::RemoveOrphans(options) => orphans::plan(table, &state, options, context).await,
        Action::RemoveDanglingDeletes(options) => dangling::plan(&state, options, context).await,
        Action::RewriteManifests(options) => manifests::plan(&state, options, context).await,
        Action::ExpireData(options) => expire_data::plan(&state, options, context).await,
        Action::CreateTags(options) => tags::plan(&state, options),
        other => Err(unsupported(other)),
    }
}

pub(crate) async fn execute(
    table: &IcebergTable,
    task: &Task,
    context: &Context,
) -> Result<TaskOutput> {
    // A compaction's tasks are named after their work, and all others after their action.
    match NAMES.contains(&task.summary.work.as_str()) {
        true => TaskOutput::new(task, Default::default(), &()),
        false => optimize::execute(table, task, context).await,
    }
}

pub(crate) async fn commit(
    table: &IcebergTable,
    plan: &Plan,
    outputs: &[TaskOutput],
    context: &Context,
) -> Result<Commit> {
    fn payload<T: serde::de::DeserializeOwned>(task: &Task) -> Result<T> {
        Ok(task.payload::<AtCommit<T>>()?.at_commit)
    }
    let task = match (&plan.action, outputs.first()) {
        (_, None) => return Ok(Commit::Unneeded),
        (Action::Optimize(_), _) => return optimize::commit(table, plan, outputs, context).await,
        (_, Some(output)) => plan.task_of(output)?,
    };
    let state = table.load_for_writing(context).await?;
    state.check_plan(plan)?;
    if plan.base_snapshot.as_deref().is_some_and(|base| state.metadata.find_snapshot(base).is_err())
    {
        return Ok(Commit::Conflict(
            "the snapshot that was planned on has expired; run again".into(),
        ));
    }
    let operation: Arc<dyn Operation> = match &plan.action {
        Action::ExpireSnapshots(_) => {
            return expire_snapshots::commit(table, payload(task)?, context).await;
        }
        Action::RemoveOrphans(_) => {
            return orphans::commit(table, &state, payload(task)?, context).await;
        }
        Action::RemoveDanglingDeletes(_) => Arc::new(payload::<dangling::Removal>(task)?),
        Action::RewriteManifests(_) => Arc::new(manifests::Merge),
        Action::ExpireData(_) => Arc::new(payload::<expire_data::Removal>(task)?),
        Action::CreateTags(_) => Arc::new(payload::<tags::NewTags>(task)?),
        other => return Err(unsupported(other)),
    };
    commit::commit(table, operation, context).await
}

pub(crate) async fn abort(
    table: &IcebergTable,
    plan: &Plan,
    outputs: &[TaskOutput],
    context: &Context,
) -> Result<()> {
    match plan.action {
        Action::Optimize(_) => {
            optimize::abort(&table.load(context).await?, plan, outputs, context).await
        }
        _ => Ok(()),
    }
}

fn unsupported(action: &Action) -> Error {
    Error::unsupported(format!("Iceberg tables do not support {}", action.name()))
}
