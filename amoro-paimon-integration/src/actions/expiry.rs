//! Removes the oldest snapshots and the tags that have had their time, and then their files.

use std::collections::HashMap;

use amoro_api::{Change, Commit, Context, Error, ExpireSnapshots, Moment, Plan, Result};
use amoro_optimizer::sweep::{self, Garbage, KEEP_DURATION, start_over};
use serde::{Deserialize, Serialize};

use super::needed::{Except, Needed};
use crate::catalog::Authority;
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
    end = end.max(first.id);
    let known = |id: &String| id.trim().parse().ok().filter(|id| (first.id..=last.id).contains(id));
    let named = options.snapshots.iter().map(|id| {
        known(id).ok_or_else(|| Error::not_found(format!("the table has no snapshot `{id}`")))
    });
    for id in named.collect::<Result<std::collections::BTreeSet<i64>>>()? {
        if id > end || id == last.id {
            return Err(Error::invalid(format!(
                "snapshot {id} cannot expire: Paimon's go from the oldest up, and the latest stays"
            )));
        }
        end = end.max(id + 1);
    }
    Ok(end)
}

/// The least next snapshot of the consumers, and the names of those that have lapsed.
async fn consumers(
    table: &PaimonTable,
    state: &State,
    context: &Context,
) -> Result<(Option<(i64, String)>, Vec<String>)> {
    let (mut lapsed, mut all) = (Vec::new(), table.folder.consumers(context).await?);
    if let Some(life) = state.settings.interval(&CONSUMER_LIFE)? {
        for file in context.storage().list_all(&table.folder.own.join("consumer")).await? {
            let is_old = file
                .modified_ms
                .is_some_and(|modified| modified < Moment::from(life).timestamp_ms());
            lapsed.extend(
                file.location
                    .name()
                    .strip_prefix("consumer-")
                    .filter(|_| is_old)
                    .map(str::to_owned),
            );
        }
    }
    all.retain(|(name, _)| !lapsed.contains(name));
    Ok((all.into_iter().map(|(name, next)| (next, name)).min(), lapsed))
}

fn check_supported(state: &State, options: &ExpireSnapshots) -> Result<()> {
    let longer =
        ["changelog.num-retained.min", "changelog.num-retained.max", "changelog.time-retained"];
    if let Some(key) = longer.into_iter().find(|key| state.schema.option(key).is_some()) {
        return Err(refusal(key));
    }
    if options.keep_files { Ok(()) } else { sweep::check_may_delete(&state.settings) }
}

/// What all else needs, and the files of what goes.
async fn prove(
    table: &PaimonTable,
    state: &State,
    planned: &Planned,
    context: &Context,
) -> Result<(Needed, Needed)> {
    let kept = Needed::by_all_but(
        table,
        &Except { snapshots_below: planned.end, tags: &planned.tags },
        context,
    )
    .await?;
    let freed = start_over(|| async {
        let (mut freed, mut previous) = (Needed::default(), None);
        for snapshot in table
            .folder
            .snapshots(context)
            .await?
            .iter()
            .filter(|snapshot| snapshot.id < planned.end)
        {
            freed
                .add(
                    table,
                    &state.schema,
                    snapshot,
                    previous.replace(snapshot.id) == Some(snapshot.id - 1),
                    context,
                )
                .await?;
        }
        for (_, tag) in
            table.folder.tags(context).await?.iter().filter(|(name, _)| planned.tags.contains(name))
        {
            freed
                .add(
                    table,
                    &state.schema,
                    &Snapshot { changelog_manifest_list: None, ..tag.clone() },
                    false,
                    context,
                )
                .await?;
        }
        Ok(freed)
    });
    let unknown = |e: Error| {
        e.context("nothing expired, since it is not known which files that frees (--keep-files expires without deleting)")
    };
    Ok((kept, freed.await.map_err(unknown)?))
}

async fn garbage(
    table: &PaimonTable,
    (kept, freed): &(Needed, Needed),
    context: &Context,
) -> Result<Vec<Garbage>> {
    let mut garbage = freed.files.without(&kept.files);
    garbage.retain(|file| file.location.relative_to(&table.folder.root).is_some());
    sweep::measure(garbage, context).await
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
    let (slowest, lapsed) = consumers(table, state, context).await?;
    if let Some((next, name)) = slowest.filter(|(next, _)| *next < end) {
        plan.notes.push(format!("the snapshots from {next} on stay for the consumer `{name}`"));
        end = next;
    }
    let has_own_tags =
        options.snapshots.is_empty() && !matches!(table.home.authority, Authority::Service(_));
    let tags =
        if has_own_tags { super::tags::expired(table, state, context).await? } else { Vec::new() };
    let (going, planned) = (
        Vec::from_iter(snapshots.iter().filter(|old| old.id < end).map(|old| old.id.to_string())),
        Planned { end, tags },
    );
    if !options.keep_files && going.len() + planned.tags.len() > 0 {
        plan.expected = sweep::count(
            &garbage(table, &prove(table, state, &planned, context).await?, context).await?,
        );
    }
    (plan.expected.cleanup.snapshots_expired, plan.expected.cleanup.refs_removed) =
        (going.len() as u64, planned.tags.clone());
    if going.len() + planned.tags.len() > 0 {
        plan.expected.cleanup.refs_removed.extend(lapsed);
    }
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
    let (folder, (consumer, lapsed), mut going) = (
        &table.folder,
        consumers(table, state, context).await?,
        table.folder.ids("snapshot", context).await?,
    );
    let limits = [
        consumer.map(|(next, _)| next),
        going.last().copied(),
        state.snapshot.as_ref().map(|latest| latest.id),
    ];
    planned.end = limits.into_iter().flatten().fold(planned.end, i64::min);
    going.retain(|id| *id < planned.end);
    let still_expired = if planned.tags.is_empty() {
        Vec::new()
    } else {
        super::tags::expired(table, state, context).await?
    };
    planned.tags.retain(|tag| still_expired.contains(tag));
    if going.is_empty() && planned.tags.is_empty() {
        return Ok(Commit::Unneeded);
    }
    let proof =
        if options.keep_files { None } else { Some(prove(table, state, &planned, context).await?) };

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
            proof
                .0
                .add_all(table, &Except { snapshots_below: planned.end, tags: &[] }, context)
                .await?;
            garbage(table, &proof, context).await
        };
        match last_look.await {
            Ok(garbage) => change = sweep::delete(garbage, context).await,
            Err(error) => {
                change.failure =
                    Some(format!("the snapshots expired, but their files stay as orphans: {error}"))
            }
        }
    }
    (change.cleanup.snapshots_expired, change.cleanup.refs_removed) =
        (going.len() as u64, [planned.tags, lapsed].concat());
    Ok(Commit::Committed(change))
}
