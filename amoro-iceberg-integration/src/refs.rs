//! Branches, tags, and going back in time.

use amoro_api::internal::did_you_mean;
use amoro_api::units::format_time;
use amoro_api::{Error, ErrorKind, Ref, RefKind, Result};

use crate::checkpoints;
use crate::metadata::{Edit, MAIN, Metadata, RefRecord, SnapshotId};
use crate::state::State;

pub(crate) fn list(metadata: &Metadata) -> Vec<Ref> {
    let describe = |(name, at): (&String, &RefRecord)| {
        let mut described = Ref::new(at.kind, name).with_snapshot(at.snapshot_id.to_string());
        described.max_age_ms = at.max_ref_age_ms;
        described.min_snapshots = at.min_snapshots_to_keep;
        described.max_snapshot_age_ms = at.max_snapshot_age_ms;
        described
    };
    metadata.refs.iter().map(describe).collect()
}

pub(crate) fn snapshot_as_of(state: &State, timestamp_ms: i64) -> Result<String> {
    // Only main has a log, which also knows of rollbacks.
    let log =
        if state.branch == MAIN { state.metadata.raw.list("snapshot-log")? } else { Vec::new() };
    let logged = log
        .iter()
        .rev()
        .map(|entry| Ok((entry.require("timestamp-ms")?, entry.require("snapshot-id")?)));
    let mut history: Vec<(i64, SnapshotId)> = logged.collect::<Result<_>>()?;
    if history.is_empty() {
        history
            .extend(state.ancestry().map(|snapshot| (snapshot.timestamp_ms, snapshot.snapshot_id)));
    }
    history
        .iter()
        .find(|(since, _)| *since <= timestamp_ms)
        .map(|(_, id)| id.to_string())
        .ok_or_else(|| {
            let start = history
                .last()
                .map(|(since, _)| format!("; its history starts at {}", format_time(*since)));
            Error::not_found(format!(
                "the table has no snapshot from {} UTC{}",
                format_time(timestamp_ms),
                start.unwrap_or_default()
            ))
        })
}

pub(crate) fn create(edit: &mut Edit, state: &State, new: &Ref) -> Result<()> {
    let name = &new.name;
    if let Some(taken) = state.metadata.refs.get(name) {
        return Err(Error::new(
            ErrorKind::AlreadyExists,
            format!("the {} `{name}` exists", taken.kind),
        ));
    }
    if name.trim().is_empty() || name == MAIN {
        return Err(Error::invalid(format!("a {} cannot be named `{name}`", new.kind)));
    }
    if new.kind == RefKind::Tag
        && (new.min_snapshots.is_some() || new.max_snapshot_age_ms.is_some())
    {
        return Err(Error::invalid(
            "a tag holds one snapshot, so it has no retention of snapshots",
        ));
    }
    if new.min_snapshots.is_some_and(|count| !(1..=i32::MAX as u64).contains(&count))
        || [new.max_age_ms, new.max_snapshot_age_ms].iter().flatten().any(|age| *age < 1)
    {
        return Err(Error::invalid("a retention must be above zero"));
    }
    let snapshot = state.find_snapshot(new.snapshot.as_deref())?;
    let snapshot = snapshot.ok_or_else(|| {
        Error::unsupported(format!("the table has no snapshot for `{name}` yet; write to it first"))
    })?;
    let record = RefRecord {
        max_ref_age_ms: new.max_age_ms,
        max_snapshot_age_ms: new.max_snapshot_age_ms,
        min_snapshots_to_keep: new.min_snapshots,
        ..RefRecord::new(new.kind, snapshot.snapshot_id)
    };
    checkpoints::forget(edit, state, name)?;
    edit.set_ref(name, record)
}

pub(crate) fn remove(edit: &mut Edit, state: &State, kind: RefKind, name: &str) -> Result<()> {
    match state.metadata.refs.get(name).is_some_and(|at| at.kind == kind) {
        true if name == MAIN || name == state.branch => {
            Err(Error::invalid(format!("the branch `{name}` is in use, and cannot be dropped")))
        }
        true => checkpoints::forget(edit, state, name).and_then(|()| edit.remove_ref(name)),
        false => Err(missing(&state.metadata, kind, name)),
    }
}

pub(crate) fn roll_back(edit: &mut Edit, state: &State, to: &str) -> Result<()> {
    let (metadata, target) = (&state.metadata, state.metadata.find_snapshot(to)?);
    let Some(branch) =
        metadata.refs.get(&state.branch).filter(|branch| branch.snapshot_id != target.snapshot_id)
    else {
        return Ok(());
    };
    let goes_back = state.ancestry().any(|ancestor| ancestor.snapshot_id == target.snapshot_id);
    let undoes_rollback = metadata
        .ancestry_of(Some(target))
        .any(|ancestor| ancestor.snapshot_id == branch.snapshot_id);
    if !goes_back && !undoes_rollback {
        return Err(Error::invalid(format!(
            "`{to}` is neither an earlier nor a later state of the branch `{}`",
            state.branch
        )));
    }
    edit.set_ref(&state.branch, RefRecord { snapshot_id: target.snapshot_id, ..branch.clone() })
}

/// The error for a ref that is missing, or of the other kind.
pub(crate) fn missing(metadata: &Metadata, kind: RefKind, name: &str) -> Error {
    let known = metadata.refs.iter().filter(|(_, at)| at.kind == kind).map(|(name, _)| name);
    let hint = metadata
        .refs
        .get(name)
        .map_or_else(|| did_you_mean(name, known), |other| format!("; that is a {}", other.kind));
    Error::not_found(format!("the table has no {kind} `{name}`{hint}"))
}
