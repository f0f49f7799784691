//! Cleaning. Its plan goes on the timeline before any file is deleted, and whoever finds it
//! pending finishes it.

use std::collections::{BTreeMap, HashSet};

use amoro_api::{
    Change, Commit, Context, Error, ExpireSnapshots, Plan, Properties, Result, StoredFile,
};
use amoro_optimizer::sweep::{self, Garbage};
use bytes::Bytes;
use serde_json::json;

use super::retention::{Retention, spared};
use crate::commit::{Locked, check_allowed, files};
use crate::listing::Listing;
use crate::metadata_table::{self, FileChanges};
use crate::now_ms;
use crate::presence::Job;
use crate::state::State;
use crate::support::{self, Need};
use crate::table::HudiTable;
use crate::timeline::records::{CleanerPlan, WRITER_KEY, decode, encode, typed};
use crate::timeline::{completed_action, schemas};
use crate::view::View;

/// What a retention takes from a table.
struct Toll {
    files: BTreeMap<String, Vec<StoredFile>>,
    snapshots: Vec<String>,
    savepoints: Vec<String>,
}

impl Toll {
    async fn new(
        retention: &Retention,
        state: &State,
        view: &View,
        context: &Context,
    ) -> Result<Option<Self>> {
        let savepoints = state.savepoints(context).await?;
        let files = retention.doomed(state, view, &savepoints);
        let head = state.timeline.head().filter(|_| !files.is_empty());
        let horizon = retention.earliest().or(head.as_deref()).unwrap_or_default();
        let times = state.readable(context).await?.into_iter().map(|write| write.time.clone());
        let snapshots = Vec::from_iter(
            times.filter(|time| time.as_str() < horizon && !savepoints.contains_key(time)),
        );
        let toll = Self { files, snapshots, savepoints: savepoints.into_keys().collect() };
        Ok(Some(toll).filter(|toll| !toll.files.is_empty() || !toll.snapshots.is_empty()))
    }

    fn garbage(&self) -> Vec<Garbage> {
        self.files.values().flatten().map(Garbage::from).collect()
    }

    fn request(&self, retention: &Retention, state: &State) -> Result<Bytes> {
        let retained = retention.earliest().map(|time| {
            let action = state
                .timeline
                .write(time)
                .map_or("commit", |write| completed_action(&write.action));
            json!({"timestamp": time, "action": action, "state": "COMPLETED"})
        });
        let paths = |files: &Vec<StoredFile>| {
            Vec::from_iter(files.iter().map(
                |file| json!({"filePath": file.location.to_url(), "isBootstrapBaseFile": false}),
            ))
        };
        let mut extra = Properties::from([(WRITER_KEY.into(), env!("CARGO_PKG_VERSION").into())]);
        extra.extend(
            (!self.savepoints.is_empty())
                .then(|| ("savepointed_timestamps".into(), self.savepoints.join(","))),
        );
        let plan = json!({
            "earliestInstantToRetain": retained,
            "lastCompletedCommitTimestamp": state.timeline.head().unwrap_or_default(),
            "policy": retention.policy(),
            "filesToBeDeletedPerPartition": {},
            "version": 2,
            "filePathsToBeDeletedPerPartition": BTreeMap::from_iter(self.files.iter().map(|(partition, files)| (partition, paths(files)))),
            "partitionsToBeDeleted": [],
            "extraMetadata": extra,
        });
        encode(&schemas::cleaner_plan(), &plan)
    }
}

pub(super) async fn plan(
    table: &HudiTable,
    options: &ExpireSnapshots,
    context: &Context,
) -> Result<Plan> {
    let state = table.load(context).await?;
    let (retention, mut plan) =
        (Retention::new(&state, options)?, table.new_plan(&state, options.clone()));
    support::check(&state, Need::Change)?;
    sweep::check_may_delete(&state.settings)?;
    let mut toll = None;
    if let Some(retention) = &retention {
        toll = Toll::new(retention, &state, &View::load(&state, None, context).await?, context)
            .await?;
    }
    let pending = state.timeline.of_action("clean").filter(|clean| clean.is_pending());
    plan.notes.extend(
        pending
            .map(|clean| format!("the clean {} had not ended, and is finished first", clean.time)),
    );
    if toll.is_none() && plan.notes.is_empty() {
        return Ok(plan);
    }
    plan.notes.extend(metadata_table::check(table, &state, context).await?.note(&state));
    plan.expected = sweep::count(&toll.as_ref().map(Toll::garbage).unwrap_or_default());
    let snapshots = toll.map(|toll| toll.snapshots).unwrap_or_default();
    plan.expected.cleanup.snapshots_expired = snapshots.len() as u64;
    super::add_task(&mut plan, snapshots, &retention).map(|()| plan)
}

/// The files are worked out again, under the lock: a clean is a promise about the whole table.
pub(super) async fn commit(
    table: &HudiTable,
    retention: Option<Retention>,
    context: &Context,
) -> Result<Commit> {
    let (before, mut change) = (table.load(context).await?, Change::default());
    check_allowed(table, &before, Need::Change)?;
    sweep::check_may_delete(&before.settings)?;
    let pending =
        Vec::from_iter(before.timeline.of_action("clean").filter(|clean| clean.is_pending()));
    for clean in &pending {
        let plan = take_over(table, &clean.time, context).await?;
        change.cleanup += finish(table, &clean.time, plan, context).await?;
    }
    let (mut begun, unneeded) = (
        None,
        if pending.is_empty() { Commit::Unneeded } else { Commit::Committed(change.clone()) },
    );
    let Some(retention) = retention else { return Ok(unneeded) };
    // A listing that is older than the state only shows fewer new slices, and so keeps more.
    let listing = Listing::all(&before.config.root, context).await?;
    let mut locked = Locked::to_change(table, Need::Change, context).await?;
    let result = request(&mut locked, retention, &listing, &mut begun).await;
    let (time, snapshots, plan) = match (locked.release(result).await, begun) {
        (Ok(()), Some(begun)) => begun,
        (Ok(()), None) => return Ok(unneeded),
        (Err(error), Some((time, ..))) if error.is_retryable() => {
            return Ok(Commit::Unknown(format!(
                "the clean {time} may or may not be on the timeline, and no file was deleted: {error}"
            )));
        }
        (Err(error), _) => return Err(error),
    };
    change.cleanup.snapshots_expired = snapshots;
    match finish(table, &time, Some(plan), context).await {
        Ok(cleanup) => change.cleanup += cleanup,
        Err(error) => {
            change.failure =
                Some(format!("the clean {time} stays pending; run again to finish it: {error}"))
        }
    }
    Ok(Commit::Committed(change))
}

/// A clean's plan as it is stored, and its files.
type Cleaning = (Bytes, Vec<Garbage>);

/// `begun` gets the clean's time, the number of snapshots that it expires, and its work.
async fn request(
    locked: &mut Locked<'_>,
    retention: Retention,
    listing: &Listing,
    begun: &mut Option<(String, u64, Cleaning)>,
) -> Result<()> {
    let (state, context) = (locked.state.clone(), locked.context.clone());
    let Some(retention) = retention.within(&state) else { return Ok(()) };
    if retention.earliest().is_some_and(|time| !state.timeline.is_committed(time)) {
        return Err(Error::conflict("the snapshot that was to be retained is gone; run again"));
    }
    let Some(toll) =
        Toll::new(&retention, &state, &View::new(&state, listing, None, &context).await?, &context)
            .await?
    else {
        return Ok(());
    };
    let (time, request) = (locked.new_time().await?, toll.request(&retention, &state)?);
    *begun = Some((time.clone(), toll.snapshots.len() as u64, (request.clone(), toll.garbage())));
    locked.request(&time, "clean", &Job::new("clean"), request).await
}

/// The work of a pending clean, once its files are proven to be in no current slice or savepoint.
async fn take_over(table: &HudiTable, time: &str, context: &Context) -> Result<Option<Cleaning>> {
    // This is where the metadata table is refused or dropped, before any file goes.
    let locked = Locked::to_change(table, Need::Change, context).await?;
    let state = locked.state.clone();
    locked.release(Ok(())).await?;
    let clean = state.timeline.find(time, "clean").filter(|clean| clean.is_pending());
    let Some(file) = clean.and_then(|clean| clean.requested.as_ref().or(clean.inflight.as_ref()))
    else {
        return Ok(None);
    };
    let request = context.storage().read(&file.location).await?;
    let plan: CleanerPlan =
        decode(&request).and_then(typed).map_err(|e| e.context(&file.location))?;
    let (view, savepoints, mut garbage) =
        (View::load(&state, None, context).await?, state.savepoints(context).await?, Vec::new());
    let current = Vec::from_iter(view.live().map(|(_, group)| group.current()));
    let needed: HashSet<_> = current
        .iter()
        .flat_map(|slice| slice.files())
        .map(|file| file.location.name())
        .chain(spared(&state, &view, &savepoints))
        .collect();
    for (partition, name) in plan.files() {
        if needed.contains(name) {
            return Err(Error::corrupt(format!(
                "the pending clean {time} would delete {partition}/{name}, which the table needs; nothing was deleted"
            )));
        }
        garbage.push(state.config.data_file(partition, name)?.into());
    }
    Ok(Some((request, sweep::measure(garbage, context).await?)))
}

/// Deletes without the lock, which writers need meanwhile. A file that is gone counts as cleaned.
async fn finish(
    table: &HudiTable,
    time: &str,
    work: Option<Cleaning>,
    context: &Context,
) -> Result<amoro_api::Cleanup> {
    let (Some((request, garbage)), started_ms) = (work, now_ms()) else {
        return Ok(Default::default());
    };
    let (state, plan): (_, CleanerPlan) = (table.load(context).await?, typed(decode(&request)?)?);
    if state.timeline.find(time, "clean").is_some_and(|clean| clean.inflight.is_none()) {
        // Older releases read the plan from the file of the latest state.
        let content = if state.config.has_completion_times() { Bytes::new() } else { request };
        files::put_inflight(&state.config, time, "clean", content, context).await?;
    }
    let cleanup = sweep::count(&garbage).cleanup;
    files::delete(garbage, context).await?;
    let (mut changes, mut names) = (FileChanges::default(), BTreeMap::<_, Vec<_>>::new());
    for (partition, name) in plan.files() {
        changes.remove(partition, name);
        names.entry(partition).or_default().push(name);
    }
    let of = |(partition, names): (&&str, &Vec<&str>)| {
        let entry = json!({"partitionPath": partition, "policy": plan.policy, "deletePathPatterns": names, "successDeleteFiles": names, "failedDeleteFiles": [], "isPartitionDeleted": false});
        (partition.to_string(), entry)
    };
    let record = json!({
        "startCleanTime": time,
        "timeTakenInMillis": now_ms() - started_ms,
        "totalFilesDeleted": plan.files().count(),
        "earliestCommitToRetain": plan.earliest_instant_to_retain.timestamp,
        "lastCompletedCommitTimestamp": plan.last_completed_commit_timestamp,
        "partitionMetadata": BTreeMap::from_iter(names.iter().map(of)),
        "version": 2,
        "bootstrapPartitionMetadata": {},
        "extraMetadata": plan.extra_metadata,
    });
    let (content, mut locked) = (
        encode(&schemas::clean(), &record)?,
        Locked::to_change(table, Need::Change, context).await?,
    );
    let is_pending =
        locked.state.timeline.find(time, "clean").is_some_and(|clean| clean.is_pending());
    let result =
        if is_pending { locked.complete(time, "clean", content, &changes).await } else { Ok(()) };
    locked.release(result).await?;
    files::forget(&state.config, time, context).await;
    Ok(cleanup)
}
