//! Writes the live entries into as few manifests as hold them.

use amoro_api::{Context, Plan, Result, RewriteManifests, async_trait};

use crate::commit::{Decision, Delta, Operation};
use crate::contents::Contents;
use crate::settings::{MANIFEST_COUNT, MANIFEST_SIZE};
use crate::table::{PaimonTable, State};

fn small_manifests(state: &State, contents: &Contents) -> Result<u64> {
    let target = state.settings.size(&MANIFEST_SIZE)?;
    Ok(contents.manifests.iter().filter(|manifest| manifest.bytes < target).count() as u64)
}

fn is_worthwhile(state: &State, contents: &Contents) -> Result<bool> {
    Ok(small_manifests(state, contents)? > 1
        || contents.manifests.iter().any(|manifest| manifest.deleted > 0))
}

pub(super) async fn plan(
    table: &PaimonTable,
    options: &RewriteManifests,
    plan: &mut Plan,
    context: &Context,
) -> Result<()> {
    let (state, contents) = table.load_all(context).await?;
    contents.check_known()?;
    let is_due = !options.when_due
        || small_manifests(&state, &contents)? >= state.settings.count(&MANIFEST_COUNT)?;
    if !is_due || !is_worthwhile(&state, &contents)? {
        return Ok(());
    }
    let bytes: u64 = contents.manifests.iter().map(|manifest| manifest.bytes).sum();
    let cleanup = &mut plan.expected.cleanup;
    cleanup.manifests_removed = contents.manifests.len() as u64;
    cleanup.manifests_added = bytes.div_ceil(state.settings.size(&MANIFEST_SIZE)?);
    super::add_task(
        plan,
        contents.manifests.iter().map(|manifest| manifest.name.clone()).collect(),
        &(),
    )
}

pub(super) struct Merge;

#[async_trait]
impl Operation for Merge {
    async fn decide(
        &self,
        _: &PaimonTable,
        state: &State,
        contents: &Contents,
        _: &Context,
    ) -> Result<Decision> {
        let mut delta = Delta::new("COMPACT");
        delta.merges_manifests = true;
        Ok(if is_worthwhile(state, contents)? {
            Decision::Apply(delta)
        } else {
            Decision::Unneeded
        })
    }
}
