//! Completes a service's instant, or takes it back.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use amoro_api::{Change, Commit, Context, Error, Plan, Result, TaskOutput};
use amoro_optimizer::Places;
use amoro_optimizer::sweep::Garbage;

use super::reserve::{held_by, schedule, specs};
use super::task::{Made, fingerprint};
use super::{Origin, Service, TaskSpec};
use crate::commit::{Locked, files};
use crate::listing::Listing;
use crate::names::{Name, is_instant};
use crate::state::State;
use crate::support::Need;
use crate::table::HudiTable;
use crate::timeline::Instant;
use crate::timeline::records::{self, CommitMetadata, WriteStat};
use crate::view::View;

pub(crate) async fn commit(
    table: &HudiTable,
    plan: &Plan,
    outputs: &[TaskOutput],
    context: &Context,
) -> Result<Commit> {
    let mut tasks = BTreeMap::new();
    for output in outputs {
        tasks.insert(
            output.task,
            (plan.task_of(output)?.payload::<TaskSpec>()?, output.payload::<Made>()?),
        );
    }
    if tasks.len() != outputs.len() || tasks.len() != plan.tasks.len() {
        return Err(Error::invalid("Hudi commits a plan whole; give one output of each task"));
    }
    let tasks = Vec::from_iter(tasks.into_values());
    let mut locked = Locked::to_change(table, Need::Rewrite, context).await?;
    let config = locked.state.config.clone();
    let time = tasks[0].1.instant.clone();
    let result = match tasks[0].0.origin {
        Origin::ScheduleOnly => leave_scheduled(&mut locked, plan).await,
        _ => complete(&mut locked, plan, &tasks).await,
    };
    let commit = locked.release(result).await?;
    match commit {
        Commit::Committed(_) if !time.is_empty() => {
            files::forget(&config, &time, context).await;
            table.reservations.end(plan).await;
        }
        Commit::Unknown(_) => {
            table.reservations.end(plan).await.into_iter().for_each(|(_, job)| job.linger())
        }
        _ => {}
    }
    Ok(commit)
}

async fn leave_scheduled(locked: &mut Locked<'_>, plan: &Plan) -> Result<Commit> {
    let (time, action, request) = schedule(locked, &specs(plan)?, None).await?;
    match files::put_requested(&locked.state.config, &time, action, request, &locked.context).await
    {
        Err(error) if error.is_retryable() => {
            Ok(Commit::Unknown(format!("the {action} {time} may or may not be scheduled: {error}")))
        }
        written => written.map(|()| Commit::Committed(Change::default())),
    }
}

async fn complete(
    locked: &mut Locked<'_>,
    plan: &Plan,
    tasks: &[(TaskSpec, Made)],
) -> Result<Commit> {
    let state = locked.state.clone();
    let context = locked.context.clone();
    let time = &tasks[0].1.instant;
    let service = tasks[0].0.service;
    let stats = Vec::from_iter(tasks.iter().flat_map(|(_, made)| made.stats.iter().cloned()));
    let paths: HashSet<_> = stats.iter().map(|stat| stat.path.as_str()).collect();
    if state
        .commits
        .get(time)
        .is_some_and(|commit| commit.stats().all(|(_, stat)| paths.contains(stat.path.as_str())))
    {
        return Ok(Commit::Unneeded);
    }
    let instant = locked.still_own(time, &plan.id)?;
    let partitions: BTreeSet<_> = tasks.iter().map(|(spec, _)| spec.partition.clone()).collect();
    let (view, listing) = View::of(&state, &partitions, &context).await?;
    let mut change = Change::default();
    for (spec, made) in tasks {
        let slices = spec
            .groups()
            .map(|id| service.input_in(&view, &id, time))
            .collect::<Result<Vec<_>>>()?;
        // Blocks that were pending then may have been committed since, or may yet be.
        let is_unsettled = made.unsettled.iter().any(|other| state.timeline.write(other).is_some());
        if made.instant != *time || made.read != fingerprint(&slices) || is_unsettled {
            return Err(Error::conflict(format!(
                "another writer has changed a file group such as {} meanwhile; nothing was lost, run again",
                spec.file_ids[0]
            )));
        }
        change.files_removed += made.read.len() as u64;
    }
    let groups = tasks.iter().flat_map(|(spec, _)| spec.groups());
    let places: Places = groups.map(|(partition, file_id)| (partition, Some(file_id))).collect();
    check_writers(&state, service, time, &places, &context).await?;
    locked.check_scope(&places, |write| has_completed_since(write, &instant))?;

    check_stored(&stats, &listing)?;
    files::delete(of_other_attempts(time, &stats, &listing), &context).await?;
    let operation = if service == Service::Compaction { "COMPACT" } else { "CLUSTER" };
    let mut metadata =
        CommitMetadata::new(operation, &state.schema(None, &context).await?.avro, stats.clone());
    for (spec, _) in tasks.iter().filter(|_| service == Service::Clustering) {
        let replaced = metadata.partition_to_replace_file_ids.get_or_insert_default();
        replaced.entry(spec.partition.clone()).or_default().extend(spec.file_ids.iter().cloned());
    }
    let commit = locked.commit(&instant, metadata, None, change).await?;
    // One that ends from now on removes its own.
    if let Commit::Committed(_) = commit {
        let swept = async {
            let listing = Listing::of(&state.config.root, &partitions, &context).await?;
            files::delete(of_other_attempts(time, &stats, &listing), &context).await
        };
        if let Err(error) = swept.await {
            tracing::warn!("could not look for the files of late attempts at {time}: {error}");
        }
    }
    Ok(commit)
}

fn check_stored(stats: &[WriteStat], listing: &Listing) -> Result<()> {
    let sizes: BTreeMap<_, _> =
        stats.iter().map(|stat| (stat.name(), stat.file_size_in_bytes as u64)).collect();
    let all = listing.0.values().flatten();
    if all.filter(|file| sizes.get(file.location.name()) == Some(&file.bytes)).count()
        != stats.len()
    {
        return Err(Error::not_found("a file that a task wrote is gone or changed; run again"));
    }
    Ok(())
}

/// The files that bear the instant `time`, and so would be read with those of `stats`.
fn of_other_attempts(time: &str, stats: &[WriteStat], listing: &Listing) -> Vec<Garbage> {
    let ours: HashSet<_> = stats.iter().map(WriteStat::name).collect();
    let is_anothers = |name: &str| is_base_file_of(time, name) && !ours.contains(name);
    let all = listing.0.values().flatten();
    all.filter(|file| is_anothers(file.location.name())).map(Garbage::from).collect()
}

fn is_base_file_of(time: &str, name: &str) -> bool {
    Name::parse(name).is_some_and(|name| name.instant == time && name.log_version.is_none())
}

fn has_completed_since(write: &Instant, ours: &Instant) -> bool {
    let began_ms = ours.requested.as_ref().and_then(|file| file.modified_ms);
    write
        .completion_time
        .as_ref()
        .map_or(write.time > ours.time || write.modified_ms() > began_ms, |end| *end > ours.time)
}

/// A service gives way to a pending write that it would cost rows, or its commit.
async fn check_writers(
    state: &State,
    service: Service,
    time: &str,
    ours: &Places,
    context: &Context,
) -> Result<()> {
    for write in state.pending_writes() {
        let is_in_the_way = match (service, &write.inflight) {
            (Service::Compaction, _) => {
                !state.config.has_completion_times() && write.time.as_str() < time
            }
            (Service::Clustering, _) if !write.is_beating() => false,
            // It has yet to say which groups it changes.
            (Service::Clustering, None) => true,
            (Service::Clustering, Some(file)) => {
                !records::read::<CommitMetadata>(file, context).await?.places().is_disjoint(ours)
            }
        };
        if is_in_the_way {
            return Err(Error::conflict(format!(
                "the write {} is pending and may change the same file groups; run again when it has ended",
                write.time
            )));
        }
    }
    Ok(())
}

pub(crate) async fn abort(
    table: &HudiTable,
    plan: &Plan,
    outputs: &[TaskOutput],
    context: &Context,
) -> Result<()> {
    let made = outputs
        .iter()
        .map(|output| plan.task_of(output).and_then(|_| output.payload()))
        .collect::<Result<Vec<Made>>>()?;
    let known = table.reservations.end(plan).await;
    let state = table.load(context).await?;
    let time = held_by(&state, &plan.id)
        .or(known.as_ref().map(|(time, _)| time.clone()))
        .or(made.first().map(|made| made.instant.clone()));
    let Some(time) = time.filter(|time| is_instant(time)) else { return Ok(()) };
    let mut locked = Locked::as_it_is(table, context).await?;
    let undo = async {
        locked.withdraw(&time, &plan.id).await?;
        // A task may have ended after its instant was rolled back. Once that is archived, nothing
        // shows any more that it never completed.
        let state = locked.state.clone();
        let mut unused = Vec::new();
        let committed: HashSet<_> = state
            .commits
            .get(&time)
            .into_iter()
            .flat_map(|commit| commit.stats())
            .map(|(_, stat)| &stat.path)
            .collect();
        let is_known =
            state.timeline.write(&time).is_some() || !state.is_committed(&time, context).await?;
        for stat in made.iter().flat_map(|made| &made.stats) {
            if is_known && !committed.contains(&stat.path) && is_base_file_of(&time, stat.name()) {
                unused.push(state.config.data_file(&stat.partition_path, stat.name())?.into());
            }
        }
        files::delete(unused, context).await
    };
    let result = undo.await;
    locked.release(result).await
}
