//! Deletes the files in a table's folders that no metadata names.

use std::sync::Arc;

use amoro_api::{Commit, Context, Location, Plan, RemoveOrphans, Result, TaskSummary};
use amoro_optimizer::sweep::{self, Garbage, OrphanRules, Territory};

use super::graph::needed;
use super::ownership::{check_alone, territory};
use crate::catalog::Neighbours;
use crate::state::State;
use crate::table::IcebergTable;

/// The folders within ours that may hold other tables' files.
fn shared_folders(
    ours: &Territory,
    neighbours: &Neighbours,
    notes: &mut Vec<String>,
) -> Vec<Location> {
    let holds = |outer: &Location, inner: &Location| inner.relative_to(outer).is_some();
    let mut shared: Vec<_> =
        neighbours.folders().filter(|theirs| ours.contains(theirs)).cloned().collect();
    // Several tables often write below one custom folder.
    for custom in ours.folders.iter().filter(|folder| !holds(&ours.home, folder)) {
        notes.extend(
            neighbours
                .gap
                .iter()
                .map(|why| format!("it is not known who else uses {custom}: {why}")),
        );
        if neighbours.gap.is_some()
            || holds(custom, &ours.home)
            || neighbours.folders().any(|theirs| holds(theirs, custom))
        {
            shared.push(custom.clone());
        }
    }
    shared
}

pub(super) async fn plan(
    table: &IcebergTable,
    state: &State,
    options: &RemoveOrphans,
    context: &Context,
) -> Result<Plan> {
    let rules = OrphanRules::new(options, &state.settings)?;
    let mut notes = Vec::new();
    state.settings.check_may_delete()?;
    let ours = territory(state)?;
    let listing = ours.clone().list(context).await?;
    let is_metadata =
        |file: &&Location| file.name().ends_with(".avro") || file.name().contains(".metadata.json");
    let listed: Vec<_> =
        listing.files().iter().map(|file| &file.location).filter(is_metadata).cloned().collect();
    let state = check_alone(table, &listed, context).await?;
    let needed = needed(&state, &listed, context).await?;
    let sweep = Arc::new(move |shared: &[Location]| listing.orphans(&needed, &rules, shared));
    let first = sweep.clone();
    let (mut orphans, mut more_notes) = context.compute(move || first(&[])).await?;
    // Asking costs a read for each other table, so it waits until there is something to delete.
    if !orphans.is_empty() {
        let shared = shared_folders(&ours, &table.pointer.neighbours(context).await, &mut notes);
        if !shared.is_empty() {
            (orphans, more_notes) = context.compute(move || sweep(&shared)).await?;
        }
    }

    let mut plan = state.new_plan(options.clone())?;
    let mut summary = TaskSummary::default();
    (plan.notes, plan.expected) = ([notes, more_notes].concat(), sweep::count(&orphans));
    if !orphans.is_empty() {
        summary.targets = orphans.iter().map(|file| file.location.to_string()).collect();
        super::add_task(&mut plan, summary, orphans)?;
    }
    Ok(plan)
}

pub(super) async fn commit(
    table: &IcebergTable,
    state: &State,
    mut orphans: Vec<Garbage>,
    context: &Context,
) -> Result<Commit> {
    state.settings.check_may_delete()?;
    territory(state)?.check_holds(&orphans)?;
    needed(state, &[], context).await?.spare(&mut orphans);
    if orphans.is_empty() {
        return Ok(Commit::Unneeded);
    }
    // A hint that lags could name a file that is about to go.
    table.pointer.settle(context).await;
    Ok(Commit::Committed(sweep::delete(orphans, context).await))
}
