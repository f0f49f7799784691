//! Drops the delete files that reach no data file.

use std::collections::BTreeSet;
use std::sync::Arc;

use amoro_api::{Context, Plan, RemoveDanglingDeletes, Result, TaskSummary};
use serde::{Deserialize, Serialize};

use crate::commit::{Decision, Operation, Update};
use crate::manifest::Entry;
use crate::state::State;

/// The ids of the files.
#[derive(Serialize, Deserialize)]
pub(super) struct Removal(BTreeSet<String>);

async fn find(state: &State, context: &Context) -> Result<Vec<Arc<Entry>>> {
    let list = state.manifest_list(state.snapshot(), context).await?;
    if !list.manifests.iter().any(|manifest| manifest.holds_deletes) {
        return Ok(Vec::new());
    }
    let index = state.files(state.snapshot(), context).await?;
    context.compute(move || Ok(index.dangling_deletes().into_iter().cloned().collect())).await
}

pub(super) async fn plan(
    state: &State,
    options: &RemoveDanglingDeletes,
    context: &Context,
) -> Result<Plan> {
    let mut plan = state.new_plan(options.clone())?;
    let mut summary = TaskSummary::default();
    let ids: BTreeSet<_> =
        find(state, context).await?.iter().map(|file| file.id().to_owned()).collect();
    if !ids.is_empty() {
        (summary.delete_files, plan.expected.files_removed) = (ids.len() as u64, ids.len() as u64);
        summary.targets = ids.iter().cloned().collect();
        super::add_task(&mut plan, summary, Removal(ids))?;
    }
    Ok(plan)
}

#[async_trait::async_trait]
impl Operation for Removal {
    async fn decide(self: Arc<Self>, state: &State, context: &Context) -> Result<Decision> {
        let mut update = Update::new("replace", Vec::new());
        update.producer = Some("CLEAN_DANGLING_DELETE");
        update.removed = find(state, context).await?;
        update.removed.retain(|file| self.0.contains(file.id()));
        Ok(if update.removed.is_empty() { Decision::Unneeded } else { Decision::Apply(update) })
    }
}
