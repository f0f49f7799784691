//! Sends each action to its planner and its commit, and says which a table calls for.

mod clean;
mod orphans;
mod retention;

use amoro_api::{
    Action, Commit, Context, Error, ExpireSnapshots, Optimize, Plan, RemoveOrphans, Result,
    Schedule, Skipped, TaskOutput, TaskSummary,
};
use amoro_optimizer::OPTIMIZING_ENABLED;
use amoro_optimizer::sweep::{self, EXPIRY_ENABLED, OrphanRules};

use crate::commit::{check_allowed, or_conflict};
use crate::state::State;
use crate::support::Need;
use crate::table::HudiTable;
use crate::{metadata_table, optimize};

pub(crate) const NAMES: [&str; 3] = ["optimize", "expire-snapshots", "remove-orphans"];

fn unsupported(action: &Action) -> Error {
    Error::unsupported(format!(
        "Hudi tables have no {}; their actions are {}",
        action.name(),
        NAMES.join(", ")
    ))
}

pub(crate) async fn plan(table: &HudiTable, action: &Action, context: &Context) -> Result<Plan> {
    // A file that vanishes may have been cleaned meanwhile.
    sweep::start_over(|| async {
        match action {
            Action::Optimize(options) => {
                optimize::plan(table, &table.load(context).await?, options, context).await
            }
            Action::ExpireSnapshots(options) => clean::plan(table, options, context).await,
            Action::RemoveOrphans(options) => orphans::plan(table, options, context).await,
            _ => Err(unsupported(action)),
        }
    })
    .await
}

pub(crate) async fn commit(
    table: &HudiTable,
    plan: &Plan,
    outputs: &[TaskOutput],
    context: &Context,
) -> Result<Commit> {
    let Some(first) = outputs.first() else { return Ok(Commit::Unneeded) };
    let task = plan.task_of(first)?;
    or_conflict(match &plan.action {
        Action::Optimize(_) => optimize::commit(table, plan, outputs, context).await,
        Action::ExpireSnapshots(_) => clean::commit(table, task.payload()?, context).await,
        Action::RemoveOrphans(_) => orphans::commit(table, task.payload()?, context).await,
        other => Err(unsupported(other)),
    })
}

/// The one task of an action that moves no rows.
fn add_task(plan: &mut Plan, targets: Vec<String>, payload: &impl serde::Serialize) -> Result<()> {
    let mut summary = TaskSummary::new(plan.action.name());
    summary.targets = targets;
    plan.add_task(summary, payload)
}

pub(crate) async fn schedule(
    table: &HudiTable,
    state: &State,
    context: &Context,
) -> Result<Schedule> {
    let settings = &state.settings;
    let mut schedule = Schedule::default();
    let compacts = settings.flag(&OPTIMIZING_ENABLED)?;
    let expires = if settings.is_set(&EXPIRY_ENABLED) {
        settings.flag(&EXPIRY_ENABLED)?
    } else {
        retention::is_set(settings)
    };
    let called_for: [(bool, Action); 3] = [
        (compacts, Optimize::new().with_when_due(true).into()),
        (expires, ExpireSnapshots::new().into()),
        (OrphanRules::are_scheduled(settings)?, RemoveOrphans::new().into()),
    ];
    let has_opted_in = compacts && settings.is_set(&OPTIMIZING_ENABLED);
    let own_service = own_service(state, context).await?.filter(|_| !has_opted_in);
    for (_, action) in called_for.into_iter().filter(|(is_on, _)| *is_on) {
        let allowed = async {
            if !matches!(action, Action::Optimize(_)) {
                settings.check_may_delete()?;
            }
            if let Action::RemoveOrphans(_) = action {
                return crate::support::check(state, Need::Change);
            }
            if let Some(time) = &own_service {
                return Err(Error::unsupported(format!(
                    "the table's writers run table services themselves (as at {time}); switch those off, and set {}=true",
                    OPTIMIZING_ENABLED.key()
                )));
            }
            check_allowed(
                table,
                state,
                if let Action::Optimize(_) = action { Need::Rewrite } else { Need::Change },
            )?;
            metadata_table::check(table, state, context).await.map(drop)
        };
        match allowed.await {
            Ok(()) => schedule.actions.push(action),
            Err(refusal) if refusal.kind() == amoro_api::ErrorKind::Unsupported => {
                schedule.skipped.push(Skipped::new(action.name(), refusal))
            }
            Err(error) => return Err(error),
        }
    }
    Ok(schedule)
}

/// The newest compaction, clustering or clean that another engine ran.
async fn own_service(state: &State, context: &Context) -> Result<Option<String>> {
    let rewrites = state
        .commits
        .iter()
        .filter(|(_, commit)| commit.is_service() && !commit.is_ours())
        .map(|(time, _)| time.clone());
    let cleans = state.cleans(context).await?.into_iter().filter(|(_, plan)| {
        !plan.extra_metadata.contains_key(crate::timeline::records::WRITER_KEY)
    });
    Ok(rewrites.chain(cleans.map(|(time, _)| time)).max())
}
