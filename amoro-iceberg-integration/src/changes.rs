//! The changes of each snapshot, from the files that it added and removed. A position is a snapshot's id.

use std::collections::HashSet;

use amoro_api::{ChangeKind, ChangeOptions, Changes, Context, Result, Rows, ScanOptions};
use amoro_optimizer::Inputs;
use amoro_optimizer::changes::{difference, newly_deleted};
use futures::{StreamExt, stream};

use crate::index::{FileIndex, Keyed, Partition};
use crate::inputs::{FileSet, ReadRules};
use crate::manifest::Entry;
use crate::metadata::SnapshotRecord;
use crate::state::State;

/// The position before the first snapshot.
const START: &str = "0";

pub(crate) async fn changes(
    state: State,
    options: &ChangeOptions,
    context: &Context,
) -> Result<Changes> {
    let (schema, last) = (&state.metadata.schema, state.find_snapshot(options.to.as_deref())?);
    schema.check_supported(schema.arrow.fields())?;
    let position = last.map_or(START.into(), |last| last.snapshot_id.to_string());
    let Some(from) = options.from.as_deref().map(str::trim) else {
        let mut all = ScanOptions::new();
        all.snapshot.clone_from(&options.to);
        return Ok(Changes::new(
            ChangeKind::Insert.for_all(crate::scan::scan(state, &all, context).await?),
            position,
        ));
    };
    let first = state
        .metadata
        .find_snapshot(from)
        .map(|first| first.snapshot_id.to_string())
        .unwrap_or(from.into());
    let (mut ancestry, mut commits) = (state.metadata.ancestry_of(last).peekable(), Vec::new());
    let mut reached = position.clone();
    while reached != first {
        let snapshot = ancestry.next().ok_or_else(|| Changes::gone(from))?;
        reached = snapshot.parent_snapshot_id.map_or(START.into(), |id| id.to_string());
        let operation = snapshot.summary.get("operation").map_or("", String::as_str);
        // Some writers clear the parent of the oldest snapshot when they expire the one before.
        let is_first = reached == START && snapshot.sequence_number.unwrap_or(0) <= 1;
        let parent = ancestry.peek().copied().cloned();
        if parent.is_none()
            && !is_first
            && (reached == START || !["append", "replace"].contains(&operation))
        {
            return Err(Changes::gone(from));
        }
        if operation != "replace" {
            commits.push(of_commit(state.clone(), parent, snapshot.clone(), context.clone()));
        }
    }
    commits.reverse();
    Ok(Changes::in_turn(&schema.arrow, commits, position))
}

/// With no `parent`, the snapshot only added files.
async fn of_commit(
    state: State,
    parent: Option<SnapshotRecord>,
    snapshot: SnapshotRecord,
    context: Context,
) -> Result<Rows> {
    let (metadata, context) = (&state.metadata, &context);
    let (schema, projection) = (
        &metadata.schema.arrow,
        ReadRules::new(metadata)?.projection(metadata.schema.arrow.clone()),
    );
    let inputs = |index: &FileIndex, partition: &Partition, files: &[&Keyed]| {
        FileSet::new(index, partition, files, metadata)?.to_inputs(projection.clone(), &state.paths)
    };
    let scan = |groups: Vec<Inputs>| amoro_optimizer::scan(schema.clone(), groups, None, context);
    let all_of = |index: &FileIndex, is_wanted: &dyn Fn(&Entry) -> bool| {
        let wanted = |partition| {
            inputs(
                index,
                partition,
                &Vec::from_iter(partition.data.iter().filter(|file| is_wanted(&file.entry))),
            )
        };
        index.partitions.iter().map(wanted).collect::<Result<Vec<_>>>().map(scan)
    };
    let is_append =
        snapshot.summary.get("operation").is_some_and(|operation| operation == "append");
    let Some(parent) = parent.filter(|_| !is_append) else {
        let index = state.files_added_by(&snapshot, context).await?;
        let is_new = |file: &Entry| file.snapshot_id == Some(snapshot.snapshot_id as i64);
        return Ok(ChangeKind::Insert.for_all(all_of(&index, &is_new)?));
    };

    let (old, new) =
        (state.files(Some(&parent), context).await?, state.files(Some(&snapshot), context).await?);
    let identify = |entry: &Entry| (entry.id().to_owned(), entry.sequence);
    let [old_ids, new_ids] = [&old, &new]
        .map(|index| HashSet::<_>::from_iter(index.entries().map(|entry| identify(entry))));
    // The rows that one side has and the other lacks: whole files, and rows that only the other deletes.
    let lost =
        |ours: &FileIndex, our_ids: &HashSet<_>, theirs: &FileIndex, their_ids: &HashSet<_>| {
            let mut parts = vec![all_of(ours, &|file| !their_ids.contains(&identify(file)))?];
            for partition in &theirs.partitions {
                let is_hit = |file: &&Keyed| {
                    our_ids.contains(&identify(&file.entry))
                        && theirs
                            .deletes_of(partition, &[file])
                            .iter()
                            .any(|delete| !our_ids.contains(&identify(delete)))
                };
                let hit = Vec::from_iter(partition.data.iter().filter(is_hit));
                let is_same = |other: &&Partition| {
                    other.values == partition.values && other.spec.spec == partition.spec.spec
                };
                if let Some(same) = ours.partitions.iter().filter(|_| !hit.is_empty()).find(is_same)
                {
                    let paths: HashSet<_> = hit.iter().map(|file| &file.entry.path).collect();
                    let before = inputs(
                        ours,
                        same,
                        &Vec::from_iter(
                            same.data.iter().filter(|file| paths.contains(&file.entry.path)),
                        ),
                    )?;
                    parts.push(newly_deleted(
                        before,
                        inputs(theirs, partition, &hit)?.deletes,
                        context,
                    ));
                }
            }
            Ok::<_, amoro_api::Error>(Rows::new(schema.clone(), stream::iter(parts).flatten()))
        };
    let (before, after) =
        (lost(&old, &old_ids, &new, &new_ids)?, lost(&new, &new_ids, &old, &old_ids)?);
    Ok(difference(before, after, metadata.schema.identifier_ids.clone(), context))
}
