//! The three steps of each action. All but a compaction have one task, which does nothing: the
//! commit judges the latest state again, and does no more than the plan named.

mod data;
mod expiry;
mod manifests;
mod orphans;

use amoro_api::{
    Action, Change, Commit, Context, Error, ExpireSnapshots, Plan, Result, Schedule, Sequel, Task,
    TaskOutput, TaskSummary,
};
use amoro_optimizer::sweep::{self, EXPIRY_ENABLED, Garbage};
use serde::{Deserialize, Serialize};

use crate::contents::Contents;
use crate::settings::CHANGE_TTL;
use crate::table::MixedTable;
use crate::{hive, optimize, timeline};

pub(crate) const NAMES: [&str; 5] =
    ["optimize", "expire-snapshots", "remove-orphans", "rewrite-manifests", "expire-data"];

/// The payload of a task.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Step {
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

fn add_task(plan: &mut Plan, targets: Vec<String>, step: Step) -> Result<()> {
    let mut summary = TaskSummary::new(plan.action.name());
    summary.targets = targets;
    plan.add_task(summary, &step)
}

pub(crate) async fn schedule(table: &MixedTable, context: &Context) -> Result<Schedule> {
    let state = table.load_for_writing(None, context).await?;
    let mut schedule = table.base.table().schedule(context).await?;
    schedule.actions.retain(|action| NAMES.contains(&action.name()));
    let (expiry, stored) = (Action::from(ExpireSnapshots::new()), state.base.settings());
    if state.change.is_some()
        && state.settings.is_set(&CHANGE_TTL)
        && !stored.is_set(&EXPIRY_ENABLED)
        && sweep::check_may_delete(stored).is_ok()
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
                    plan.add_task(summary, &Step::Sync)?;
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
        Step::Compact(spec) => optimize::execute(table, task, &spec, context).await,
        _ => TaskOutput::new(task, Default::default(), &()),
    }
}

pub(crate) async fn commit(
    table: &MixedTable,
    plan: &Plan,
    outputs: &[TaskOutput],
    context: &Context,
) -> Result<Commit> {
    let (Some(first), ours) = (outputs.first(), table.base.identity()) else {
        return Ok(Commit::Unneeded);
    };
    if plan.table != ours {
        return Err(Error::invalid(format!(
            "the plan is for the table {}, not for {ours}",
            plan.table
        )));
    }
    let state = table.load_for_writing(Some(&plan.action), context).await?;
    match (plan.task_of(first)?.payload()?, &plan.action) {
        (Step::Compact(_), _) => optimize::commit(table, plan, outputs, context).await,
        (Step::Sync, _) => hive::sync(table, context).await,
        (Step::Expire(retention), _) => expiry::commit(table, state, &retention, context).await,
        (Step::RemoveOrphans(files), _) => orphans::commit(table, &state, files, context).await,
        (Step::RewriteManifests(plans), _) => manifests::commit(table, &plans, context).await,
        (Step::ExpireData(paths), Action::ExpireData(options)) => {
            data::commit(table, options, paths, context).await
        }
        _ => Err(Error::invalid("the plan is damaged")),
    }
}

/// Several commits in turn, which end as one.
#[derive(Default)]
pub(crate) struct Series {
    done: Option<Change>,
    stop: Option<Result<Commit>>,
}

impl Series {
    /// Returns whether the next step may follow.
    pub fn add(&mut self, step: Result<Commit>) -> bool {
        match step {
            Ok(Commit::Unneeded) => {}
            Ok(Commit::Committed(change)) => {
                let done = self.done.get_or_insert_default();
                done.snapshot = change.snapshot.or(done.snapshot.take());
                done.files_added += change.files_added;
                done.files_removed += change.files_removed;
                done.cleanup += change.cleanup;
                done.failure = done.failure.take().or(change.failure);
            }
            other => self.stop = Some(other),
        }
        self.stop.is_none()
    }

    pub fn end(self) -> Result<Commit> {
        let Some(mut done) = self.done else { return self.stop.unwrap_or(Ok(Commit::Unneeded)) };
        let why = match self.stop {
            Some(Ok(Commit::Conflict(why) | Commit::Unknown(why))) => Some(why),
            Some(Err(error)) => Some(error.to_string()),
            _ => None,
        };
        done.failure =
            why.map(|why| format!("only a part was done; run again: {why}")).or(done.failure);
        Ok(Commit::Committed(done))
    }
}
