//! Cleaning. Its plan goes on the timeline before any file is deleted, and whoever finds it
//! pending finishes it.

use std::collections::{BTreeMap, HashSet};

use amoro_api::{
    Change, Cleanup, Commit, Context, Error, ExpireSnapshots, Plan, Properties, Result, StoredFile,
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
        let path = |file: &StoredFile| {
            let url = file.location.to_url();
            json!({"filePath": url, "isBootstrapBaseFile": false})
        };
        let paths = self
            .files
            .iter()
            .map(|(partition, files)| (partition, Vec::from_iter(files.iter().map(path))));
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
            "filePathsToBeDeletedPerPartition": BTreeMap::from_iter(paths),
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
    let retention = Retention::new(&state, options)?;
    let mut plan = table.new_plan(&state, options.clone());
    support::check(&state, Need::Change)?;
    state.settings.check_may_delete()?;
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
    let before = table.load(context).await?;
    let mut change = Change::default();
    check_allowed(table, &before, Need::Change)?;
    before.settings.check_may_delete()?;
    let pending =
        Vec::from_iter(before.timeline.of_action("clean").filter(|clean| clean.is_pending()));
    for clean in &pending {
        if let Some(cleaning) = take_over(table, &clean.time, context).await? {
            change.cleanup += finish(table, &clean.time, cleaning, context).await?;
        }
    }
    let mut begun = None;
    let unneeded =
        if pending.is_empty() { Commit::Unneeded } else { Commit::Committed(change.clone()) };
    let Some(retention) = retention else { return Ok(unneeded) };
    // A listing that is older than the state only shows fewer new slices, and so keeps more.
    let listing = Listing::all(&before.config.root, context).await?;
    let mut locked = Locked::to_change(table, Need::Change, context).await?;
    let result = request(&mut locked, retention, &listing, &mut begun).await;
    let Begun { time, snapshots, cleaning } = match (locked.release(result).await, begun) {
        (Ok(()), Some(begun)) => begun,
        (Ok(()), None) => return Ok(unneeded),
        (Err(error), Some(Begun { time, .. })) if error.is_retryable() => {
            return Ok(Commit::Unknown(format!(
                "the clean {time} may or may not be on the timeline, and no file was deleted: {error}"
            )));
        }
        (Err(error), _) => return Err(error),
    };
    change.cleanup.snapshots_expired = snapshots;
    match finish(table, &time, cleaning, context).await {
        Ok(cleanup) => change.cleanup += cleanup,
        Err(error) => {
            change.failure =
                Some(format!("the clean {time} stays pending; run again to finish it: {error}"))
        }
    }
    Ok(Commit::Committed(change))
}

/// The work of a clean that is on the timeline.
struct Cleaning {
    /// Its plan, as it is stored.
    request: Bytes,
    garbage: Vec<Garbage>,
}

/// A new clean, which the timeline may have.
struct Begun {
    time: String,
    /// The number that it expires.
    snapshots: u64,
    cleaning: Cleaning,
}

async fn request(
    locked: &mut Locked<'_>,
    retention: Retention,
    listing: &Listing,
    begun: &mut Option<Begun>,
) -> Result<()> {
    let state = locked.state.clone();
    let context = locked.context.clone();
    let Some(retention) = retention.within(&state) else { return Ok(()) };
    if retention.earliest().is_some_and(|time| !state.timeline.is_committed(time)) {
        return Err(Error::conflict("the snapshot that was to be retained is gone; run again"));
    }
    let view = View::new(&state, listing, None, &context).await?;
    let Some(toll) = Toll::new(&retention, &state, &view, &context).await? else { return Ok(()) };
    let time = locked.new_time().await?;
    let request = toll.request(&retention, &state)?;
    let cleaning = Cleaning { request: request.clone(), garbage: toll.garbage() };
    *begun = Some(Begun { time: time.clone(), snapshots: toll.snapshots.len() as u64, cleaning });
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
    let view = View::load(&state, None, context).await?;
    let savepoints = state.savepoints(context).await?;
    let mut garbage = Vec::new();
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
    Ok(Some(Cleaning { request, garbage: sweep::measure(garbage, context).await? }))
}

/// Deletes without the lock, which writers need meanwhile. A file that is gone counts as cleaned.
async fn finish(
    table: &HudiTable,
    time: &str,
    Cleaning { request, garbage }: Cleaning,
    context: &Context,
) -> Result<Cleanup> {
    let started_ms = now_ms();
    let state = table.load(context).await?;
    let plan: CleanerPlan = typed(decode(&request)?)?;
    if state.timeline.find(time, "clean").is_some_and(|clean| clean.inflight.is_none()) {
        // Older releases read the plan from the file of the latest state.
        let content = if state.config.has_completion_times() { Bytes::new() } else { request };
        files::put_inflight(&state.config, time, "clean", content, context).await?;
    }
    let cleanup = sweep::count(&garbage).cleanup;
    files::delete(garbage, context).await?;
    let mut changes = FileChanges::default();
    plan.files().for_each(|(partition, name)| changes.remove(partition, name));
    let content = metadata(&plan, time, now_ms() - started_ms)?;
    let mut locked = Locked::to_change(table, Need::Change, context).await?;
    let is_pending =
        locked.state.timeline.find(time, "clean").is_some_and(|clean| clean.is_pending());
    let result =
        if is_pending { locked.complete(time, "clean", content, &changes).await } else { Ok(()) };
    locked.release(result).await?;
    files::forget(&state.config, time, context).await;
    Ok(cleanup)
}

/// The content of the completed clean `time`.
fn metadata(plan: &CleanerPlan, time: &str, elapsed_ms: i64) -> Result<Bytes> {
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for (partition, name) in plan.files() {
        names.entry(partition).or_default().push(name);
    }
    let of = |(partition, names): (&&str, &Vec<&str>)| {
        let entry = json!({
            "partitionPath": partition,
            "policy": plan.policy,
            "deletePathPatterns": names,
            "successDeleteFiles": names,
            "failedDeleteFiles": [],
            "isPartitionDeleted": false,
        });
        (partition.to_string(), entry)
    };
    let record = json!({
        "startCleanTime": time,
        "timeTakenInMillis": elapsed_ms,
        "totalFilesDeleted": plan.files().count(),
        "earliestCommitToRetain": plan.earliest_instant_to_retain.timestamp,
        "lastCompletedCommitTimestamp": plan.last_completed_commit_timestamp,
        "partitionMetadata": BTreeMap::from_iter(names.iter().map(of)),
        "version": 2,
        "bootstrapPartitionMetadata": {},
        "extraMetadata": plan.extra_metadata,
    });
    encode(&schemas::clean(), &record)
}
