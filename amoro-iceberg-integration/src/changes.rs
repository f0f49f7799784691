//! The changes of each snapshot, from the files that it added and removed. A position is a snapshot's id.

use std::collections::HashSet;
use std::sync::Arc;

use amoro_api::{ChangeKind, ChangeOptions, Changes, Context, Result, Rows, ScanOptions};
use amoro_optimizer::changes::{difference, newly_deleted};
use amoro_optimizer::{Inputs, Projection};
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
    let schema = &state.metadata.schema;
    let last = state.find_snapshot(options.to.as_deref())?;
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
        let operation = snapshot.operation();
        // Some writers clear the parent of the oldest snapshot when they expire the one before.
        let is_first = reached == START && snapshot.sequence() <= 1;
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
    let schema = &state.metadata.schema;
    let projection = ReadRules::new(&state.metadata)?.projection(schema.arrow.clone());
    let reader = Reader { state: &state, projection, context: &context };
    let Some(parent) = parent.filter(|_| snapshot.operation() != "append") else {
        let index = state.files_added_by(&snapshot, &context).await?;
        let is_new = |file: &Entry| file.snapshot_id == Some(snapshot.snapshot_id as i64);
        return Ok(ChangeKind::Insert.for_all(reader.rows(&index, is_new)?));
    };
    let old = Side::new(state.files(Some(&parent), &context).await?);
    let new = Side::new(state.files(Some(&snapshot), &context).await?);
    let (before, after) = (reader.only_in(&old, &new)?, reader.only_in(&new, &old)?);
    Ok(difference(before, after, schema.identifier_ids.clone(), &context))
}

/// The files before a commit, or after it.
struct Side {
    index: Arc<FileIndex>,
    ids: HashSet<(String, i64)>,
}

impl Side {
    fn new(index: Arc<FileIndex>) -> Self {
        let ids = index.entries().map(|file| Self::identify(file)).collect();
        Self { index, ids }
    }

    fn identify(file: &Entry) -> (String, i64) {
        (file.id().to_owned(), file.sequence)
    }

    fn has(&self, file: &Entry) -> bool {
        self.ids.contains(&Self::identify(file))
    }
}

struct Reader<'a> {
    state: &'a State,
    projection: Projection,
    context: &'a Context,
}

impl Reader<'_> {
    fn inputs(
        &self,
        index: &FileIndex,
        partition: &Partition,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> Result<Inputs> {
        let files = Vec::from_iter(partition.data.iter().filter(|file| is_wanted(&file.entry)));
        let set = FileSet::new(index, partition, &files, &self.state.metadata)?;
        set.to_inputs(self.projection.clone(), &self.state.paths)
    }

    /// The live rows of some data files.
    fn rows(&self, index: &FileIndex, is_wanted: impl Fn(&Entry) -> bool) -> Result<Rows> {
        let groups =
            index.partitions.iter().map(|partition| self.inputs(index, partition, &is_wanted));
        let groups = groups.collect::<Result<Vec<_>>>()?;
        Ok(amoro_optimizer::scan(self.projection.schema.clone(), groups, None, self.context))
    }

    /// The rows that `theirs` lacks: those of whole files, and those that only it deletes.
    fn only_in(&self, ours: &Side, theirs: &Side) -> Result<Rows> {
        let mut parts = vec![self.rows(&ours.index, |file| !theirs.has(file))?];
        for partition in &theirs.index.partitions {
            let is_hit = |file: &&Keyed| {
                ours.has(&file.entry)
                    && theirs
                        .index
                        .deletes_of(partition, &[file])
                        .iter()
                        .any(|delete| !ours.has(delete))
            };
            let hit = Vec::from_iter(partition.data.iter().filter(is_hit));
            if hit.is_empty() {
                continue;
            }
            let is_same = |other: &&Partition| {
                other.values == partition.values && other.spec.spec == partition.spec.spec
            };
            let Some(same) = ours.index.partitions.iter().find(is_same) else { continue };
            let paths: HashSet<_> = hit.iter().map(|file| &file.entry.path).collect();
            let before = self.inputs(&ours.index, same, |file| paths.contains(&file.path))?;
            let after = FileSet::new(&theirs.index, partition, &hit, &self.state.metadata)?;
            let after = after.to_inputs(self.projection.clone(), &self.state.paths)?;
            parts.push(newly_deleted(before, after.deletes, self.context));
        }
        Ok(Rows::new(self.projection.schema.clone(), stream::iter(parts).flatten()))
    }
}
