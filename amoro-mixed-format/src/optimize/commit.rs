//! Validates a compaction against both stores' latest state.

use std::collections::{BTreeMap, HashMap, HashSet};

use amoro_api::{Action, Change, Commit, Context, Error, Plan, Result, TaskOutput};
use amoro_iceberg_integration::store::{StoreFile, StoreSnapshot, StoreState, Verdict};
use amoro_optimizer::{ConflictScope, Places};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Made, Method, Planned, TaskSpec};
use crate::actions::Payload;
use crate::contents::{Contents, File, digest};
use crate::optimized::OPTIMIZE;
use crate::state::{State, since};
use crate::table::MixedTable;
use crate::{REQUESTS_AT_ONCE, hive, timeline};

const PLAN_KEY: &str = "amoro.plan-id";

type Finished = (Box<TaskSpec>, Made);

fn finished(plan: &Plan, outputs: &[TaskOutput]) -> Result<Vec<Finished>> {
    let (mut seen, mut all) = (HashSet::new(), Vec::new());
    for output in outputs {
        if !seen.insert(output.task) {
            let task = output.task;
            return Err(Error::invalid(format!(
                "task {task} has two outputs; commit one and abort the other"
            )));
        }
        if let Payload::Compact(spec) = plan.task_of(output)?.payload()? {
            all.push((spec, output.payload()?));
        }
    }
    Ok(all)
}

fn commit_of<'a>(base: &'a StoreState, plan: &Plan) -> Option<&'a StoreSnapshot> {
    base.snapshots.iter().find(|commit| commit.summary.get(PLAN_KEY) == Some(&plan.id))
}

pub(crate) async fn commit(
    table: &MixedTable,
    plan: &Plan,
    outputs: &[TaskOutput],
    context: &Context,
) -> Result<Commit> {
    let all = finished(plan, outputs)?;
    let mut counts = HashMap::<String, usize>::new();
    for (spec, _) in &all {
        *counts.entry(spec.partition.path.clone()).or_default() += 1;
    }
    let (whole, partial): (Vec<_>, Vec<_>) = all.into_iter().partition(|(spec, _)| {
        spec.partition.folds.is_none() || counts[&spec.partition.path] == spec.partition.tasks
    });
    let left_out = partial.first().map(|(spec, _)| {
        let Planned { path, tasks, .. } = &spec.partition;
        format!("the changes of the partition `{path}` are folded only if all of its {tasks} tasks run; allow more bytes")
    });
    if let (Some(why), []) = (&left_out, &whole[..]) {
        return Err(Error::invalid(why));
    }
    let found = parking_lot::Mutex::default();
    let judge = |base| async {
        let state = table.with_base(base, context).await?;
        judge(table, &state, plan, &whole, &found, context).await
    };
    let mut commit = table.base.commit(judge, context).await?;
    let Commit::Committed(change) = &mut commit else { return Ok(commit) };
    let found: Change = std::mem::take(&mut *found.lock());
    (change.parent, change.failure) = (found.parent, left_out);
    change.files_removed += found.files_removed;
    if !partial.is_empty()
        && let Ok(base) = table.base.load(context).await
    {
        discard(&base, &partial, context).await;
    }
    if whole.iter().any(|(spec, _)| spec.work == Method::Publish) {
        hive::after_publishing(table, change, context).await;
    }
    Ok(commit)
}

/// `found` gets what the base store's own report lacks.
async fn judge(
    table: &MixedTable,
    state: &State,
    plan: &Plan,
    tasks: &[Finished],
    found: &parking_lot::Mutex<Change>,
    context: &Context,
) -> Result<Verdict> {
    if let Some(earlier) = commit_of(&state.base, plan) {
        let mut change = Change::default();
        change.snapshot = Some(earlier.id.clone());
        return Ok(Verdict::End(Commit::Committed(change)));
    }
    let contents = Contents::read(state, state.heads(), context).await?;
    let partitions =
        BTreeMap::from_iter(tasks.iter().map(|(spec, _)| (&*spec.partition.path, &spec.partition)));
    let mut reason = conflict(state, &contents, &partitions, tasks)?;
    if let (None, Some(hive)) = (&reason, &table.hive) {
        let drift =
            hive::survey(hive, state, &contents, |path| partitions.contains_key(path), context)
                .await?;
        reason = drift.needs_sync().then(|| "Hive has changed a partition".into());
    }
    if let Some(reason) = reason {
        let why = format!("{reason} since the plan was made; nothing was lost, run again");
        return Ok(Verdict::End(Commit::Conflict(why)));
    }
    check_outputs(&state.base, tasks, context).await?;

    let mut marks = state.marks()?;
    for (spec, made) in tasks {
        if let (Some(folder), Some(hive)) = (&made.folder, &table.hive) {
            hive.publish(state, &mut marks, &spec.partition.path, folder)?;
        }
    }
    let raised = partitions.values().filter_map(|one| Some((one.path.clone(), one.folds?.0)));
    let raised = BTreeMap::from_iter(raised);
    let mut change = Change::default();
    change.parent = timeline::current_id(state);
    for (path, last) in &raised {
        let files = contents.of(path).iter().filter(|file| file.is_change());
        change.files_removed += files.filter(|file| file.stored.sequence <= *last).count() as u64;
    }
    *found.lock() = change;
    // To a plain Iceberg reader, the base store's rows do change when it takes changes in.
    let operation = if raised.is_empty() { "replace" } else { "overwrite" };
    let mut revision = contents.optimized.revision(state, raised, marks, context).await?;
    revision.operation = Some(operation);
    revision.producer = Some(OPTIMIZE);
    revision.summary.insert(PLAN_KEY.into(), plan.id.clone());
    let began = tasks.first().map_or(0, |(spec, _)| spec.partition.base_head());
    let began = state.base.snapshots.iter().find(|commit| commit.sequence == began);
    revision.began_at = Some(began.map(|commit| commit.id.clone()));
    for (spec, made) in tasks {
        let paths =
            spec.files.iter().filter(|f| !f.is_change()).map(|file| file.stored.path.clone());
        match spec.is_fold() {
            true => revision.folded.extend(paths),
            false => revision.removed.extend(paths),
        }
        revision.added.extend(made.added.iter().cloned());
    }
    Ok(revision.into())
}

fn conflict(
    state: &State,
    contents: &Contents,
    partitions: &BTreeMap<&str, &Planned>,
    tasks: &[Finished],
) -> Result<Option<String>> {
    let live: HashMap<_, _> = contents.files().map(|file| (&file.stored.path, file)).collect();
    for file @ File { stored, .. } in tasks.iter().flat_map(|(spec, _)| &spec.files) {
        let is_same = |now: &&File| {
            digest([*now]) == digest([file]) && now.stored.sequence == stored.sequence
        };
        if !live.get(&stored.path).is_some_and(is_same) {
            return Ok(Some(format!("another writer removed {}, or rows of it", stored.path)));
        }
    }
    let (mut ours, mut theirs) = (Places::new(), Places::new());
    for (path, planned) in partitions.iter().filter(|_| state.change.is_some()) {
        let files = contents.of(path);
        // A base file that the plan did not see would escape the deletes that it folds.
        if contents.optimized.of(path) != planned.optimized
            || digest(files.iter().filter(|file| !file.is_change())) != planned.base_files
        {
            return Ok(Some(format!(
                "another writer compacted or replaced the partition `{path}`"
            )));
        }
        let is_late = |file: &File| {
            planned.folds.is_some_and(|(last, newest)| {
                file.is_change() && file.stored.sequence > last && file.transaction <= newest
            })
        };
        if files.iter().any(is_late) {
            return Ok(Some(
                "a batch that began before the folded changes has been committed".into(),
            ));
        }
        ours.insert((path.to_string(), None));
    }
    let began = tasks.first().map_or(0, |(spec, _)| spec.partition.change_head());
    for (path, files) in &contents.partitions {
        let is_new = |file: &File| file.is_change() && file.stored.sequence > began;
        if files.iter().any(is_new) {
            theirs.insert((path.clone(), None));
        }
    }
    let clash = ConflictScope::new(state.base.settings())?.clash(&ours, &theirs);
    Ok(clash.map(|_| "another writer came within commit.conflict-scope".into()))
}

async fn check_outputs(base: &StoreState, tasks: &[Finished], context: &Context) -> Result<()> {
    let files =
        Vec::from_iter(tasks.iter().flat_map(|(_, made)| &made.added).map(|new| new.file()));
    let check = |file: StoreFile| async move {
        let location = base.resolve(&file.path)?;
        match context.storage().size(&location).await? == Some(file.bytes) {
            true => Ok(()),
            false => Err(Error::not_found(format!(
                "the task output {location} is gone or changed; run again"
            ))),
        }
    };
    stream::iter(files).map(check).buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
}

async fn discard(base: &StoreState, tasks: &[Finished], context: &Context) {
    let mut files = Vec::new();
    for (_, made) in tasks {
        files.extend(made.folder.iter().map(hive::empty_mark));
        files.extend(made.added.iter().filter_map(|new| base.resolve(&new.file().path).ok()));
    }
    context.storage().discard(&files).await;
}

/// Removes the outputs, if they are certainly in no snapshot.
pub(crate) async fn abort(
    table: &MixedTable,
    plan: &Plan,
    outputs: &[TaskOutput],
    context: &Context,
) -> Result<()> {
    if !matches!(plan.action, Action::Optimize(_)) || plan.table != table.base.identity() {
        return Ok(());
    }
    let tasks = finished(plan, outputs)?;
    let Some((spec, _)) = tasks.first() else { return Ok(()) };
    let base = table.base.load(context).await?;
    // Once history has expired, nothing shows any more that the plan was never committed.
    if since(&base, spec.partition.base_head()).is_some() && commit_of(&base, plan).is_none() {
        discard(&base, &tasks, context).await;
    }
    Ok(())
}
