//! Deletes the files that neither store names and that Hive does not read.

use std::collections::HashSet;

use amoro_api::{Commit, Context, Location, Plan, RemoveOrphans, Result, StoredFile};
use amoro_optimizer::sweep::{self, Garbage, OrphanRules, Reachable, Territory};

use super::{Payload, add_task};
use crate::state::State;
use crate::table::MixedTable;

/// The folders of both stores, and the one into which we publish.
pub(super) fn territory(table: &MixedTable, state: &State) -> Result<Territory> {
    let mut territory = state.base.territory()?;
    if let Some(change) = &state.change {
        let Territory { home, folders } = change.territory()?;
        territory.folders.extend(folders.into_iter().chain([home]));
    }
    territory.folders.extend(table.hive.iter().map(|hive| hive.root.clone()));
    Ok(territory)
}

/// All that either store needs.
pub(super) async fn needed(state: &State, context: &Context) -> Result<Reachable> {
    let mut needed = Reachable::default();
    for store in state.stores() {
        needed.add(store.needed(&[], context).await?);
    }
    Ok(needed)
}

pub(super) async fn plan(
    plan: &mut Plan,
    table: &MixedTable,
    state: &State,
    options: &RemoveOrphans,
    context: &Context,
) -> Result<()> {
    let rules = OrphanRules::new(options, state.base.settings())?;
    let mut suspects = HashSet::new();
    let mut listed = territory(table, state)?.list(context).await?.files().to_vec();
    // Each store knows which files in its folders may be other tables'.
    let uncapped = options.clone().with_max_files(u64::MAX).with_max_bytes(u64::MAX).into();
    let inner = state.change.as_ref().map(|change| change.location()).transpose()?;
    for store in table.stores() {
        let own = store.table().plan(&uncapped, context).await?;
        let is_news =
            |note: &String| inner.iter().all(|inner| !note.starts_with(&format!("{inner} ")));
        plan.notes.extend(own.notes.into_iter().filter(is_news));
        for target in own.tasks.iter().flat_map(|task| &task.summary.targets) {
            suspects.insert(Location::parse(target)?);
        }
    }
    let is_published = |file: &Location| table.hive.iter().any(|hive| hive.has_written(file));
    listed.retain(|file| suspects.contains(&file.location) || is_published(&file.location));
    if listed.is_empty() {
        return Ok(());
    }
    let unused = unused(table, listed.iter().map(Garbage::from).collect(), context).await?;
    let unused = HashSet::<_>::from_iter(unused.into_iter().map(|file| file.location));
    let is_unused = |file: &&StoredFile| unused.contains(&file.location);
    let (orphans, note) = rules.select(listed.iter().filter(is_unused).collect());
    plan.notes.extend(note);
    plan.expected = sweep::count(&orphans);
    let targets = Vec::from_iter(orphans.iter().map(|file| file.location.to_string()));
    if targets.is_empty() {
        Ok(())
    } else {
        add_task(plan, targets, Payload::RemoveOrphans(orphans))
    }
}

/// Those of `files` that nothing needs now.
async fn unused(
    table: &MixedTable,
    mut files: Vec<Garbage>,
    context: &Context,
) -> Result<Vec<Garbage>> {
    let state = table.load(context).await?;
    needed(&state, context).await?.spare(&mut files);
    if let Some(hive) = &table.hive {
        hive.spare(&state, &mut files).await?;
    }
    Ok(files)
}

pub(super) async fn commit(
    table: &MixedTable,
    state: &State,
    orphans: Vec<Garbage>,
    context: &Context,
) -> Result<Commit> {
    state.stores().try_for_each(|store| store.settings().check_may_delete())?;
    territory(table, state)?.check_holds(&orphans)?;
    let orphans = unused(table, orphans, context).await?;
    if orphans.is_empty() {
        return Ok(Commit::Unneeded);
    }
    Ok(Commit::Committed(sweep::delete(orphans, context).await))
}
