//! All actions. But for compaction, their one task does nothing: the commit judges the table's
//! latest state again, and does no more than the plan named.

mod expiry;
mod manifests;
mod needed;
mod orphans;
mod partitions;
mod schedule;
mod tags;

use amoro_api::{Action, Commit, Context, Error, Plan, Result, TaskOutput, TaskSummary};
use chrono::{DateTime, Local, NaiveDateTime};

pub(crate) use needed::Needed;
pub(crate) use schedule::schedule;
pub(crate) use tags::{tag_end_ms, tag_json};

use crate::support::{self, Need};
use crate::table::PaimonTable;
use crate::{commit, compact};

pub(crate) const NAMES: [&str; 6] = [
    "optimize",
    "expire-snapshots",
    "remove-orphans",
    "rewrite-manifests",
    "expire-data",
    "create-tags",
];

pub(crate) fn makes_snapshot(action: &Action) -> bool {
    matches!(action, Action::Optimize(_) | Action::RewriteManifests(_) | Action::ExpireData(_))
}

/// Paimon names periods and partitions by the local clock.
fn local_time(timestamp_ms: i64) -> NaiveDateTime {
    DateTime::from_timestamp_millis(timestamp_ms)
        .map_or(NaiveDateTime::MIN, |time| time.with_timezone(&Local).naive_local())
}

fn unsupported(action: &Action) -> Error {
    Error::unsupported(format!("Paimon tables do not support {}", action.name()))
}

fn add_task(plan: &mut Plan, targets: Vec<String>, payload: &impl serde::Serialize) -> Result<()> {
    let mut summary = TaskSummary::new(plan.action.name());
    summary.targets = targets;
    if summary.targets.is_empty() { Ok(()) } else { plan.add_task(summary, payload) }
}

pub(crate) async fn plan(table: &PaimonTable, action: &Action, context: &Context) -> Result<Plan> {
    let state = table.load(context).await?;
    let mut plan = table.new_plan(&state, action.clone());
    if NAMES.contains(&action.name()) {
        support::check(
            &state.schema,
            if makes_snapshot(action) { Need::Commit } else { Need::Change },
        )?;
    }
    match action {
        Action::Optimize(options) => plan = compact::plan(table, options, context).await?,
        Action::ExpireSnapshots(options) => {
            expiry::plan(table, &state, options, &mut plan, context).await?
        }
        Action::RemoveOrphans(options) => {
            orphans::plan(table, &state, options, &mut plan, context).await?
        }
        Action::RewriteManifests(options) => {
            manifests::plan(table, options, &mut plan, context).await?
        }
        Action::ExpireData(options) => partitions::plan(table, options, &mut plan, context).await?,
        Action::CreateTags(_) => tags::plan(table, &state, &mut plan, context).await?,
        other => return Err(unsupported(other)),
    }
    if makes_snapshot(action)
        && !plan.tasks.is_empty()
        && let Some(reason) = commit::hazard(table, &state, Some(action), context).await?
    {
        return Err(Error::unsupported(reason));
    }
    Ok(plan)
}

pub(crate) async fn commit(
    table: &PaimonTable,
    plan: &Plan,
    outputs: &[TaskOutput],
    context: &Context,
) -> Result<Commit> {
    table.check_identity(&plan.table, context).await?;
    let Some(first) = outputs.first() else { return Ok(Commit::Unneeded) };
    let task = plan.task_of(first)?;
    let state = table.load(context).await?;
    support::check(&state.schema, Need::Change)?;
    if makes_snapshot(&plan.action) {
        commit::check_safe(table, &state, Some(&plan.action), context).await?;
    }
    match &plan.action {
        Action::Optimize(_) => compact::commit(table, plan, outputs, context).await,
        Action::ExpireSnapshots(options) => {
            expiry::commit(table, &state, options, task.payload()?, context).await
        }
        Action::RemoveOrphans(_) => orphans::commit(table, &state, task.payload()?, context).await,
        Action::RewriteManifests(_) => {
            commit::commit(table, &plan.id, &manifests::Merge, context).await
        }
        Action::ExpireData(_) => {
            commit::commit(table, &plan.id, &task.payload::<partitions::Expiry>()?, context).await
        }
        Action::CreateTags(_) => tags::commit(table, &state, task.payload()?, context).await,
        other => Err(unsupported(other)),
    }
}
