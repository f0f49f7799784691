//! The three steps of each action. All but a compaction have one task, which does nothing: the
//! commit judges the latest state again, and does no more than the plan named.

mod data;
mod expiry;
mod manifests;
mod orphans;

use amoro_api::{
    Action, Commit, Context, Error, ExpireSnapshots, Plan, Result, Schedule, Sequel, Task,
    TaskOutput, TaskSummary,
};
use amoro_optimizer::sweep::{EXPIRY_ENABLED, Garbage};
use serde::{Deserialize, Serialize};

use crate::contents::Contents;
use crate::settings::CHANGE_TTL;
use crate::table::MixedTable;
use crate::{hive, optimize, timeline};

pub(crate) const NAMES: [&str; 5] =
    ["optimize", "expire-snapshots", "remove-orphans", "rewrite-manifests", "expire-data"];

/// What a task carries.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Payload {
    Compact(Box<optimize::TaskSpec>),
    /// Takes in what Hive has changed, and points Hive at what was published.
    Sync,
    Expire(expiry::Retention),
    RemoveOrphans(Vec<Garbage>),
    /// The paths of the files that have expired.
    ExpireData(Vec<String>),
    /// A plan for each store.
    RewriteManifests(Vec<Plan>),
}

pub(crate) fn damaged_plan() -> Error {
    Error::invalid("the plan is damaged")
}

/// The one task of an action that is no compaction.
fn add_task(plan: &mut Plan, targets: Vec<String>, payload: Payload) -> Result<()> {
    let mut summary = TaskSummary::new(plan.action.name());
    summary.targets = targets;
    plan.add_task(summary, &payload)
}

pub(crate) async fn schedule(table: &MixedTable, context: &Context) -> Result<Schedule> {
    let state = table.load_for_writing(None, context).await?;
    let mut schedule = table.base.table().schedule(context).await?;
    schedule.actions.retain(|action| NAMES.contains(&action.name()));
    let expiry = Action::from(ExpireSnapshots::new());
    let stored = state.base.settings();
    if state.change.is_some()
        && state.settings.is_set(&CHANGE_TTL)
        && !stored.is_set(&EXPIRY_ENABLED)
        && stored.check_may_delete().is_ok()
        && !schedule.actions.contains(&expiry)
    {
        let deleting =
            schedule.actions.iter().position(|one| matches!(one, Action::RemoveOrphans(_)));
        schedule.actions.insert(deleting.unwrap_or(schedule.actions.len()), expiry);
    }
    Ok(schedule)
}

pub(crate) async fn plan(table: &MixedTable, action: &Action, context: &Context) -> Result<Plan> {
    if !NAMES.contains(&action.name()) || matches!(action, Action::Custom(_)) {
        return Err(Error::unsupported(format!("Mixed tables do not support {}", action.name())));
    }
    if let Some(plain) = table.plain() {
        return plain.plan(action, context).await;
    }
    let state = table.load_for_writing(Some(action), context).await?;
    let mut plan = Plan::new(table.base.identity(), timeline::current_id(&state), action.clone());
    match action {
        Action::Optimize(options) => {
            let contents = Contents::read(&state, state.heads(), context).await?;
            match hive::pending(table, &state, &contents, context).await? {
                Some(summary) => {
                    plan.sequel = Sequel::Needed;
                    plan.add_task(summary, &Payload::Sync)?;
                }
                None => optimize::plan(&mut plan, &state, &contents, options, context).await?,
            }
        }
        Action::ExpireSnapshots(options) => {
            expiry::plan(&mut plan, table, &state, options, context).await?
        }
        Action::RemoveOrphans(options) => {
            orphans::plan(&mut plan, table, &state, options, context).await?
        }
        Action::ExpireData(options) => data::plan(&mut plan, &state, options, context).await?,
        _ => manifests::plan(&mut plan, table, context).await?,
    }
    Ok(plan)
}

pub(crate) async fn execute(
    table: &MixedTable,
    task: &Task,
    context: &Context,
) -> Result<TaskOutput> {
    match task.payload()? {
        Payload::Compact(spec) => optimize::execute(table, task, &spec, context).await,
        _ => TaskOutput::new(task, Default::default(), &()),
    }
}

pub(crate) async fn commit(
    table: &MixedTable,
    plan: &Plan,
    outputs: &[TaskOutput],
    context: &Context,
) -> Result<Commit> {
    let Some(first) = outputs.first() else { return Ok(Commit::Unneeded) };
    table.check_is("plan", &plan.table)?;
    let state = table.load_for_writing(Some(&plan.action), context).await?;
    match (plan.task_of(first)?.payload()?, &plan.action) {
        (Payload::Compact(_), _) => optimize::commit(table, plan, outputs, context).await,
        (Payload::Sync, _) => hive::sync(table, context).await,
        (Payload::Expire(retention), _) => expiry::commit(table, state, &retention, context).await,
        (Payload::RemoveOrphans(files), _) => orphans::commit(table, &state, files, context).await,
        (Payload::RewriteManifests(plans), _) => manifests::commit(table, &plans, context).await,
        (Payload::ExpireData(paths), Action::ExpireData(options)) => {
            data::commit(table, options, paths, context).await
        }
        _ => Err(damaged_plan()),
    }
}
