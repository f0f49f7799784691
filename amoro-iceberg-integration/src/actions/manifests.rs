//! Merges small manifests.

use std::collections::BTreeMap;
use std::sync::Arc;

use amoro_api::{Context, Plan, Result, RewriteManifests, TaskSummary};

use super::properties::MERGE_COUNT;
use crate::commit::{Decision, Operation, Update};
use crate::manifest::ManifestFile;
use crate::settings::MANIFEST_SIZE;
use crate::state::State;

/// A merge changes no rows, so it takes the manifests that are small when it commits.
pub(super) struct Merge;

/// Those under half the target size, in groups that can share manifests. Merging leaves at most
/// one of them in a group, so it settles.
async fn small_groups(
    state: &State,
    at_least: u64,
    context: &Context,
) -> Result<Vec<Vec<ManifestFile>>> {
    let limit = state.settings.size(&MANIFEST_SIZE)? / 2;
    let mut small = state.manifest_list(state.snapshot(), context).await?.manifests;
    small.retain(|listed| (listed.length as u64) < limit);
    if (small.len() as u64) < at_least {
        return Ok(Vec::new());
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for manifest in state.manifests(&small, context).await? {
        let listed = &manifest.described;
        let unknown = manifest.entries.first().map(|entry| entry.unknown_fields().clone());
        groups
            .entry((listed.holds_deletes, listed.spec_id, unknown))
            .or_default()
            .push(listed.clone());
    }
    Ok(groups.into_values().filter(|group| group.len() > 1).collect())
}

pub(super) async fn plan(
    state: &State,
    options: &RewriteManifests,
    context: &Context,
) -> Result<Plan> {
    let mut plan = state.new_plan(options.clone())?;
    let mut summary = TaskSummary::default();
    let at_least = if options.when_due { state.settings.count(&MERGE_COUNT)? } else { 2 };
    for group in small_groups(state, at_least, context).await? {
        let bytes: u64 = group.iter().map(|listed| listed.length as u64).sum();
        plan.expected.cleanup.manifests_added +=
            bytes.div_ceil(state.settings.size(&MANIFEST_SIZE)?);
        plan.expected.cleanup.manifests_removed += group.len() as u64;
        summary.targets.extend(group.into_iter().map(|listed| listed.path));
    }
    if !summary.targets.is_empty() {
        super::add_task(&mut plan, summary, ())?;
    }
    Ok(plan)
}

#[async_trait::async_trait]
impl Operation for Merge {
    async fn decide(self: Arc<Self>, state: &State, context: &Context) -> Result<Decision> {
        let groups = small_groups(state, 2, context).await?;
        let mut update = Update::new("replace", Vec::new());
        update.producer = Some("OPTIMIZE");
        update.merged_manifests = groups.into_iter().flatten().map(|listed| listed.path).collect();
        Ok(if update.merged_manifests.is_empty() {
            Decision::Unneeded
        } else {
            Decision::Apply(update)
        })
    }
}
