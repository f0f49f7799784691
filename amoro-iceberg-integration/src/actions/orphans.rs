//! Deletes the files in a table's folders that no metadata names.

use std::collections::HashSet;
use std::sync::Arc;

use amoro_api::{Commit, Context, Location, Plan, RemoveOrphans, Result, TaskSummary};
use amoro_optimizer::sweep::{self, Garbage, OrphanRules, Reachable, Territory};

use super::graph::{Graph, Index};
use super::ownership::{check_may_delete, check_not_shared, territory};
use crate::catalog::{HINT, Neighbours};
use crate::manifest::ManifestFile;
use crate::state::State;
use crate::table::IcebergTable;

/// All that the table needs. `listed` are files among which a Flink job's pending ones may be.
pub(crate) async fn needed(
    state: &State,
    listed: &[Location],
    context: &Context,
) -> Result<Reachable> {
    let graph = Arc::new(Graph(state.clone()));
    let mut roots = graph.roots(|_| true)?;
    let logged = state.metadata.log()?.into_iter().map(|entry| entry.metadata_file);
    for path in logged.chain(state.metadata.statistics()?.into_iter().map(|(_, path)| path)) {
        roots.file(state.paths.resolve(&path)?, None);
    }
    roots.file(state.head.location.clone(), None);
    roots.file(state.location()?.join("metadata").join(HINT), None);

    // A restored job commits these manifests, and so needs their files too.
    let jobs: HashSet<_> = state
        .metadata
        .snapshots
        .iter()
        .filter_map(|snapshot| snapshot.summary.get("flink.job-id"))
        .collect();
    let is_pending = |name: &str| {
        let job = name.split('-').next().unwrap_or_default();
        // A job that has committed nothing yet shows only by the shape of its id.
        let is_job = job.len() == 32 && job.bytes().all(|byte| byte.is_ascii_hexdigit());
        name.ends_with(".avro")
            && (is_job || jobs.iter().any(|job| name.starts_with(&format!("{job}-"))))
    };
    for file in listed.iter().filter(|file| is_pending(file.name())) {
        roots.index(
            file.clone(),
            Index::Manifest(ManifestFile { path: file.to_string(), ..Default::default() }.into()),
        );
    }
    let reachable = Reachable::new(&graph, roots, context).await;
    reachable.map_err(|e| {
        e.context("nothing was deleted, since it is not known which files the table needs")
    })
}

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
    let (rules, mut notes) = (OrphanRules::new(options, &state.settings)?, Vec::new());
    check_may_delete(state)?;
    let ours = territory(state)?;
    let listing = ours.clone().list(context).await?;
    let is_metadata =
        |file: &&Location| file.name().ends_with(".avro") || file.name().contains(".metadata.json");
    let listed: Vec<_> =
        listing.files().iter().map(|file| &file.location).filter(is_metadata).cloned().collect();
    let state = check_not_shared(table, Some(listed.clone()), context).await?;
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

    let (mut plan, mut summary) = (state.new_plan(options.clone())?, TaskSummary::default());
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
    check_may_delete(state)?;
    territory(state)?.check_holds(&orphans)?;
    needed(state, &[], context).await?.spare(&mut orphans);
    if orphans.is_empty() {
        return Ok(Commit::Unneeded);
    }
    // A hint that lags could name a file that is about to go.
    table.pointer.settle(context).await;
    Ok(Commit::Committed(sweep::delete(orphans, context).await))
}

/// The files that go with the table when it is purged.
pub(crate) async fn all_files(table: &IcebergTable, context: &Context) -> Result<Vec<Garbage>> {
    let state = check_not_shared(table, None, context).await?;
    check_may_delete(&state)?;
    let (territory, mut files) =
        (territory(&state)?, needed(&state, &[], context).await?.without(&Reachable::default()));
    // Older metadata files than the log has would still make the folder look like a table.
    let folder = state.head.location.parent();
    let names = context.storage().list(&folder).await?.0;
    if check_not_shared(table, Some(names.iter().map(|name| folder.join(name)).collect()), context)
        .await
        .is_ok()
    {
        let known: HashSet<_> = files.iter().map(|file| file.location.clone()).collect();
        let older = names
            .iter()
            .filter(|name| crate::catalog::is_metadata_file(name))
            .map(|name| folder.join(name));
        files.extend(older.filter(|file| !known.contains(file)).map(Garbage::from));
    }
    files.retain(|file| territory.contains(&file.location));
    sweep::measure(files, context).await
}
