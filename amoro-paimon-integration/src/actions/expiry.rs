//! Removes the oldest snapshots and the tags that have had their time, and then their files.

use std::collections::{BTreeSet, HashMap};

use amoro_api::{Change, Commit, Context, Error, ExpireSnapshots, Moment, Plan, Result, Settings};
use amoro_optimizer::sweep::{self, Garbage, KEEP_DURATION, start_over};
use serde::{Deserialize, Serialize};

use super::needed::{Except, Needed};
use crate::checkpoints;
use crate::settings::{CONSUMER_LIFE, KEEP_COUNT, RETAINED_MAX, RETAINED_TIME, WRITER_RETENTION};
use crate::snapshot::Snapshot;
use crate::support::refusal;
use crate::table::{PaimonTable, State};

#[derive(Serialize, Deserialize)]
pub(super) struct Planned {
    /// The first snapshot that stays.
    end: i64,
    tags: Vec<String>,
}

/// The id of the first snapshot that the retention keeps. Paimon's ids can have no gaps.
fn first_retained(
    state: &State,
    options: &ExpireSnapshots,
    snapshots: &[Snapshot],
    notes: &mut Vec<String>,
) -> Result<i64> {
    let settings = &state.settings;
    let count = options.retain_last.unwrap_or(settings.count(&KEEP_COUNT)?);
    if count == 0 {
        return Err(Error::invalid("at least one snapshot must be retained"));
    }
    let (Some(first), Some(last)) = (snapshots.first(), snapshots.last()) else { return Ok(0) };
    let but_last =
        |count: u64| last.id.saturating_sub(i64::try_from(count).unwrap_or(i64::MAX)) + 1;
    let first_from = |time: i64| {
        snapshots
            .iter()
            .find(|snapshot| snapshot.time_millis >= time)
            .map_or(last.id + 1, |young| young.id)
    };
    let mut end = match (options.older_than, options.retain_last) {
        (Some(moment), _) => first_from(moment.timestamp_ms()).min(but_last(count)),
        (None, Some(_)) => but_last(count),
        (None, None) if !options.snapshots.is_empty() => first.id,
        (None, None) => {
            let age = match settings.is_set(&KEEP_DURATION) {
                true => Some(settings.minutes(&KEEP_DURATION)?),
                false => settings.interval(&RETAINED_TIME)?,
            };
            // A snapshot's time counts from when the next took its place.
            let by_age =
                age.map_or(first.id, |age| first_from(Moment::from(age).timestamp_ms()) - 1);
            by_age.max(but_last(settings.count(&RETAINED_MAX)?.max(1))).min(but_last(count))
        }
    };
    end = spare_checkpoints(settings, snapshots, end, notes)?;
    end = end.max(first.id);
    let known = |id: &String| id.trim().parse().ok().filter(|id| (first.id..=last.id).contains(id));
    let named = options.snapshots.iter().map(|id| {
        known(id).ok_or_else(|| Error::not_found(format!("the table has no snapshot `{id}`")))
    });
    for id in named.collect::<Result<BTreeSet<i64>>>()? {
        if id > end || id == last.id {
            return Err(Error::invalid(format!(
                "snapshot {id} cannot expire: Paimon's go from the oldest up, and the latest stays"
            )));
        }
        end = end.max(id + 1);
    }
    Ok(end)
}

/// Lowers `end` to the oldest snapshot in which a writer looks for its checkpoint.
fn spare_checkpoints(
    settings: &Settings,
    snapshots: &[Snapshot],
    mut end: i64,
    notes: &mut Vec<String>,
) -> Result<i64> {
    // A restored job that does not find its last commit makes it again.
    let since = Moment::from(settings.minutes(&WRITER_RETENTION)?).timestamp_ms();
    let streamed =
        snapshots.iter().filter(|snapshot| snapshot.is_streamed() && snapshot.time_millis >= since);
    let last_of_jobs: HashMap<_, _> =
        streamed.map(|snapshot| (&snapshot.commit_user, snapshot.id)).collect();
    if let Some(id) = last_of_jobs.into_values().min().filter(|id| *id < end) {
        notes.push(format!("the snapshots from {id} on stay, so that a streaming job can find its last checkpoint; see {}", WRITER_RETENTION.key()));
        end = id;
    }
    for snapshot in snapshots.iter().rev() {
        let Some(held) = checkpoints::held_by(snapshot)? else { continue };
        if !held.is_empty() && snapshot.id < end {
            end = snapshot.id;
            notes.push(format!("the snapshots from {end} on stay, since that one has our writers' checkpoints; our next write or compaction takes them over"));
        }
        break;
    }
    Ok(end)
}

/// The streaming readers that keep their position in the table.
struct Consumers {
    /// The least next snapshot of those that have not lapsed, and whose it is.
    slowest: Option<(i64, String)>,
    lapsed: Vec<String>,
}

impl Consumers {
    async fn load(table: &PaimonTable, state: &State, context: &Context) -> Result<Self> {
        let mut all = table.folder.consumers(context).await?;
        let mut lapsed = Vec::new();
        if let Some(life) = state.settings.interval(&CONSUMER_LIFE)? {
            let since = Moment::from(life).timestamp_ms();
            for file in context.storage().list_all(&table.folder.own.join("consumer")).await? {
                if file.modified_ms.is_some_and(|modified| modified < since) {
                    lapsed.extend(file.location.name().strip_prefix("consumer-").map(String::from));
                }
            }
        }
        all.retain(|(name, _)| !lapsed.contains(name));
        Ok(Self { slowest: all.into_iter().map(|(name, next)| (next, name)).min(), lapsed })
    }
}

fn check_supported(state: &State, options: &ExpireSnapshots) -> Result<()> {
    let longer =
        ["changelog.num-retained.min", "changelog.num-retained.max", "changelog.time-retained"];
    if let Some(key) = longer.into_iter().find(|key| state.schema.option(key).is_some()) {
        return Err(refusal(key));
    }
    if options.keep_files { Ok(()) } else { state.settings.check_may_delete() }
}

/// Which files an expiry frees.
struct Proof {
    /// By all that stays.
    kept: Needed,
    /// By what goes.
    freed: Needed,
}

impl Proof {
    async fn new(
        table: &PaimonTable,
        state: &State,
        planned: &Planned,
        context: &Context,
    ) -> Result<Self> {
        let except = Except { snapshots_below: planned.end, tags: &planned.tags };
        let kept = Needed::by_all_but(table, &except, context).await?;
        let freed = start_over(|| async {
            let mut freed = Needed::default();
            let mut snapshots = table.folder.snapshots(context).await?;
            snapshots.retain(|snapshot| snapshot.id < planned.end);
            freed.add_snapshots(table, &state.schema, &snapshots, context).await?;
            for (name, tag) in table.folder.tags(context).await? {
                if planned.tags.contains(&name) {
                    freed.add_tag(table, &state.schema, tag, context).await?;
                }
            }
            Ok(freed)
        });
        let unknown = |e: Error| {
            e.context("nothing expired, since it is not known which files that frees (--keep-files expires without deleting)")
        };
        Ok(Self { kept, freed: freed.await.map_err(unknown)? })
    }

    async fn garbage(&self, table: &PaimonTable, context: &Context) -> Result<Vec<Garbage>> {
        let mut garbage = self.freed.files.without(&self.kept.files);
        garbage.retain(|file| file.location.relative_to(&table.folder.root).is_some());
        sweep::measure(garbage, context).await
    }
}

pub(super) async fn plan(
    table: &PaimonTable,
    state: &State,
    options: &ExpireSnapshots,
    plan: &mut Plan,
    context: &Context,
) -> Result<()> {
    let snapshots = table.folder.snapshots(context).await?;
    let mut end = first_retained(state, options, &snapshots, &mut plan.notes)?;
    check_supported(state, options)?;
    let Consumers { slowest, lapsed } = Consumers::load(table, state, context).await?;
    if let Some((next, name)) = slowest.filter(|(next, _)| *next < end) {
        plan.notes.push(format!("the snapshots from {next} on stay for the consumer `{name}`"));
        end = next;
    }
    let has_own_tags = options.snapshots.is_empty() && !table.is_served();
    let tags =
        if has_own_tags { super::tags::expired(table, state, context).await? } else { Vec::new() };
    let going = snapshots.iter().filter(|old| old.id < end);
    let going = Vec::from_iter(going.map(|old| old.id.to_string()));
    let planned = Planned { end, tags };
    if going.is_empty() && planned.tags.is_empty() {
        return Ok(());
    }
    if !options.keep_files {
        let proof = Proof::new(table, state, &planned, context).await?;
        plan.expected = sweep::count(&proof.garbage(table, context).await?);
    }
    plan.expected.cleanup.snapshots_expired = going.len() as u64;
    plan.expected.cleanup.refs_removed = [planned.tags.clone(), lapsed].concat();
    super::add_task(plan, [going, planned.tags.clone()].concat(), &planned)
}

pub(super) async fn commit(
    table: &PaimonTable,
    state: &State,
    options: &ExpireSnapshots,
    mut planned: Planned,
    context: &Context,
) -> Result<Commit> {
    check_supported(state, options)?;
    let folder = &table.folder;
    let Consumers { slowest, lapsed } = Consumers::load(table, state, context).await?;
    let mut going = folder.ids("snapshot", context).await?;
    let limits = [
        slowest.map(|(next, _)| next),
        going.last().copied(),
        state.snapshot.as_ref().map(|latest| latest.id),
    ];
    planned.end = limits.into_iter().flatten().fold(planned.end, i64::min);
    going.retain(|id| *id < planned.end);
    if !planned.tags.is_empty() {
        let still_expired = super::tags::expired(table, state, context).await?;
        planned.tags.retain(|tag| still_expired.contains(tag));
    }
    if going.is_empty() && planned.tags.is_empty() {
        return Ok(Commit::Unneeded);
    }
    let proof = if options.keep_files {
        None
    } else {
        Some(Proof::new(table, state, &planned, context).await?)
    };

    // Snapshots go before their files, so that each one that is listed can be read.
    let snapshots = going.iter().map(|id| folder.file("snapshot", id));
    let refs = planned
        .tags
        .iter()
        .map(|name| folder.file("tag", name))
        .chain(lapsed.iter().map(|name| folder.file("consumer", name)));
    for file in snapshots.chain(refs).collect::<Result<Vec<_>>>()? {
        if let Some(error) = sweep::delete(vec![file.into()], context).await.failure {
            return Ok(Commit::Unknown(format!(
                "some snapshots may have expired, and no other file was deleted: {error}"
            )));
        }
    }
    if !going.is_empty() {
        folder.write_hint("EARLIEST", planned.end, context).await;
    }
    let mut change = Change::default();
    if let Some(mut proof) = proof {
        // A tag or a branch may have been made meanwhile.
        let last_look = async {
            let except = Except { snapshots_below: planned.end, tags: &[] };
            proof.kept.add_all(table, &except, context).await?;
            proof.garbage(table, context).await
        };
        match last_look.await {
            Ok(garbage) => change = sweep::delete(garbage, context).await,
            Err(error) => {
                change.failure =
                    Some(format!("the snapshots expired, but their files stay as orphans: {error}"))
            }
        }
    }
    change.cleanup.snapshots_expired = going.len() as u64;
    change.cleanup.refs_removed = [planned.tags, lapsed].concat();
    Ok(Commit::Committed(change))
}
