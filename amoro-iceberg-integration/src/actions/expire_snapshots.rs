//! Removes snapshots, and deletes the files that only they used.

use std::collections::BTreeSet;
use std::sync::Arc;

use amoro_api::{
    Change, Commit, Context, Error, ExpireSnapshots, Moment, Plan, Result, TaskSummary,
};
use amoro_optimizer::sweep::{self, Garbage, Reachable};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::graph::Graph;
use super::ownership::{check_no_twin, territory};
use super::retention::{Expired, Retention};
use crate::commit::{self, Decision, Operation};
use crate::metadata::{Edit, SnapshotId};
use crate::state::State;
use crate::table::IcebergTable;

/// A writer that stalls could take the number of a deleted `vN.metadata.json` for the next free one.
const NUMBERED_FILES_STAY_MS: i64 = 24 * 3_600_000;

#[derive(Serialize, Deserialize)]
pub(super) struct Planned {
    retention: Retention,
    expired: Expired,
    keep_files: bool,
}

/// The files that the other snapshots need, and those that only the expired ones do.
pub(crate) struct Proof {
    expired: BTreeSet<SnapshotId>,
    kept: Reachable,
    freed: Reachable,
}

impl Proof {
    async fn new(state: &State, expired: &BTreeSet<SnapshotId>, context: &Context) -> Result<Self> {
        let graph = Arc::new(Graph(state.clone()));
        let walk = async {
            let kept =
                Reachable::new(&graph, graph.roots(|id| !expired.contains(&id))?, context).await?;
            let freed =
                kept.beyond(&graph, graph.roots(|id| expired.contains(&id))?, context).await?;
            Ok(Self { expired: expired.clone(), kept, freed })
        };
        walk.await.map_err(|e: Error| e.context("nothing expired, since it is not known which files that frees (--keep-files expires without deleting)"))
    }

    /// The files to delete, and how many more lie outside the table's folders.
    fn garbage(&self, state: &State) -> Result<(Vec<Garbage>, usize)> {
        let territory = territory(state)?;
        let (own, foreign): (Vec<_>, Vec<_>) = self
            .freed
            .without(&self.kept)
            .into_iter()
            .partition(|file| territory.contains(&file.location));
        Ok((own, foreign.len()))
    }
}

/// The metadata files up to the last expired snapshot's name files that are about to go.
fn log_from_ms(state: &State, expired: &Expired) -> i64 {
    let times =
        expired.snapshots.iter().filter_map(|id| Some(state.metadata.snapshot(*id)?.timestamp_ms));
    let limit = if state.head.pointer.is_none() {
        Moment::NOW.timestamp_ms() - NUMBERED_FILES_STAY_MS
    } else {
        i64::MAX
    };
    times.max().map_or(i64::MIN, |time| time.saturating_add(1)).min(limit)
}

fn change_of(expired: &Expired) -> Change {
    let mut change = Change::default();
    change.cleanup.snapshots_expired = expired.snapshots.len() as u64;
    change.cleanup.refs_removed = expired.refs.iter().cloned().collect();
    change
}

pub(super) async fn plan(
    table: &IcebergTable,
    state: &State,
    options: &ExpireSnapshots,
    context: &Context,
) -> Result<Plan> {
    let retention = Retention::new(state, options)?;
    if !options.keep_files {
        state.settings.check_may_delete()?;
    }
    let mut plan = state.new_plan(options.clone())?;
    let mut summary = TaskSummary::default();
    let (expired, for_flink) = retention.apply(&state.metadata);
    if for_flink > 0 {
        plan.notes.push(format!(
            "{for_flink} snapshots stay, so that a Flink job can find its last checkpoint"
        ));
    }
    if expired.snapshots.is_empty() && expired.refs.is_empty() {
        return Ok(plan);
    }

    plan.expected = change_of(&expired);
    if !options.keep_files {
        check_no_twin(table, context).await?;
        let proof = Proof::new(state, &expired.snapshots, context).await?;
        let (mut garbage, foreign) = proof.garbage(state)?;
        *table.last_proof.lock() = Some(proof);
        if table.pointer.keeps_our_log() {
            garbage.extend(commit::superseded(state, log_from_ms(state, &expired))?.1);
        }
        let garbage = sweep::measure(garbage, context).await?;
        plan.expected.cleanup += sweep::count(&garbage).cleanup;
        if foreign > 0 {
            plan.notes.push(format!(
                "{foreign} freed files lie outside the table's folders, and are left there"
            ));
        }
    }
    let going: Vec<_> = state
        .metadata
        .snapshots
        .iter()
        .filter(|snapshot| expired.snapshots.contains(&snapshot.snapshot_id))
        .collect();
    summary.targets = going.iter().map(|snapshot| snapshot.snapshot_id.to_string()).collect();
    if let Some(latest) = going.iter().map(|snapshot| snapshot.timestamp_ms).max() {
        summary.scope = format!("snapshots up to {} UTC", amoro_api::units::format_time(latest));
    }
    super::add_task(
        &mut plan,
        summary,
        Planned { retention, expired, keep_files: options.keep_files },
    )?;
    Ok(plan)
}

struct Expiry {
    planned: Planned,
    /// It serves the next attempt too, so that a busy table can be caught between two commits.
    proof: Mutex<Option<Proof>>,
}

#[async_trait::async_trait]
impl Operation for Expiry {
    async fn decide(self: Arc<Self>, state: &State, context: &Context) -> Result<Decision> {
        let Planned { retention, expired: planned, keep_files } = &self.planned;
        let (mut expired, _) = retention.apply(&state.metadata);
        if !expired.refs.is_subset(&planned.refs) {
            return Ok(Decision::Conflict(
                "the table's branches or tags have changed since the plan was made; run again"
                    .into(),
            ));
        }
        expired.snapshots.retain(|id| planned.snapshots.contains(id));
        let mut edit = Edit::new(&state.metadata);
        expired.refs.iter().try_for_each(|name| edit.remove_ref(name))?;
        if !expired.snapshots.is_empty() {
            edit.remove_snapshots(expired.snapshots.clone())?;
        }
        if edit.is_empty() {
            return Ok(Decision::Unneeded);
        }
        if !keep_files {
            state.settings.check_may_delete()?;
            let mut proof = self.proof.lock().await;
            if proof.as_ref().is_none_or(|proof| proof.expired != expired.snapshots) {
                *proof = Some(Proof::new(state, &expired.snapshots, context).await?);
            }
            edit.log_from_ms = log_from_ms(state, &expired);
        }
        Ok(Decision::Edit(edit.into(), change_of(&expired)))
    }
}

pub(super) async fn commit(
    table: &IcebergTable,
    planned: Planned,
    context: &Context,
) -> Result<Commit> {
    // Snapshots never change, and those that came since the plan are walked below.
    let proof = Mutex::new(table.last_proof.lock().take().filter(|_| !planned.keep_files));
    let expiry = Arc::new(Expiry { planned, proof });
    let mut commit = commit::commit(table, expiry.clone(), context).await?;
    let (Commit::Committed(change), Some(mut proof)) =
        (&mut commit, expiry.proof.lock().await.take())
    else {
        return Ok(commit);
    };
    // Another writer may have brought a freed file back, and a server may have kept a snapshot.
    let garbage = async {
        let state = table.load(context).await?;
        Graph::add_all(&state, &mut proof.kept, context).await?;
        sweep::measure(proof.garbage(&state)?.0, context).await
    };
    match garbage.await {
        Ok(garbage) => {
            let deleted = sweep::delete(garbage, context).await;
            change.cleanup += deleted.cleanup;
            change.failure = deleted.failure;
        }
        Err(error) => {
            change.failure =
                Some(format!("the snapshots expired, but their files stay as orphans: {error}"))
        }
    }
    Ok(commit)
}
