//! The coarser check for conflicts that `commit.conflict-scope` asks for.

use std::collections::{HashMap, HashSet};

use amoro_api::{Context, Result};
use amoro_optimizer::{ConflictScope, Places, Scalar};

use super::{PLAN_KEY, Update};
use crate::metadata::SnapshotRecord;
use crate::state::State;

/// Why `update` gives way to a snapshot that has landed since its work began, if it does.
pub(super) async fn clash(
    state: &State,
    update: &Update,
    context: &Context,
) -> Result<Option<String>> {
    let scope = ConflictScope::new(&state.settings)?;
    let Some(base) = update.began_at.filter(|_| scope > ConflictScope::File) else {
        return Ok(None);
    };
    let added = update.added.iter().map(|file| place(state, file.spec_id, &file.partition));
    let removed = update.removed.iter().map(|file| place(state, file.spec_id, &file.partition));
    let ours = added.chain(removed).collect();

    let mut ancestry = state.ancestry().peekable();
    while let Some(snapshot) = ancestry.next_if(|snapshot| Some(snapshot.snapshot_id) != base) {
        let parent = ancestry.peek().copied();
        if parent.is_none() && (base.is_some() || snapshot.parent_snapshot_id.is_some()) {
            return Ok(Some("the snapshot that the work began on is gone; run again".into()));
        }
        let is_an_earlier_part = update
            .summary
            .get(PLAN_KEY)
            .is_some_and(|id| snapshot.summary.get(PLAN_KEY) == Some(id));
        if !is_an_earlier_part
            && let Some(reason) =
                scope.clash(&ours, &changed(state, parent, snapshot, context).await?)
        {
            return Ok(Some(reason));
        }
    }
    Ok(None)
}

fn place(state: &State, spec_id: i32, partition: &[Scalar]) -> (String, Option<String>) {
    // A spec that the table lacks is the unpartitioned one that a delete brings along.
    let label = state.metadata.specs.get(&spec_id).map(|spec| spec.label(partition));
    (label.unwrap_or_default(), None)
}

/// Where `snapshot` added or removed files.
async fn changed(
    state: &State,
    parent: Option<&SnapshotRecord>,
    snapshot: &SnapshotRecord,
    context: &Context,
) -> Result<Places> {
    let mut listed = state.manifest_list(parent, context).await?.manifests;
    listed.extend(state.manifest_list(Some(snapshot), context).await?.manifests);
    let mut seen = HashSet::new();
    let shared: HashSet<_> = listed
        .iter()
        .filter(|manifest| !seen.insert(&manifest.path))
        .map(|manifest| manifest.path.clone())
        .collect();
    listed.retain(|manifest| !shared.contains(&manifest.path));

    let manifests = state.manifests(&listed, context).await?;
    let mut on_one_side = HashMap::new();
    for entry in manifests.iter().flat_map(|manifest| &manifest.entries) {
        if on_one_side.remove(entry.id()).is_none() {
            on_one_side.insert(entry.id(), entry);
        }
    }
    Ok(on_one_side.values().map(|entry| place(state, entry.spec_id, &entry.partition)).collect())
}
