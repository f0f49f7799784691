//! Removes the files of tasks that were not committed.

use std::collections::HashSet;

use amoro_api::{Context, Plan, Result, TaskOutput};

use super::parts::{check_order, tasks_in};
use crate::manifest::NewFile;
use crate::state::State;

/// Deletes only the files of `outputs` that are certainly in no snapshot.
pub(crate) async fn abort(
    state: &State,
    plan: &Plan,
    outputs: &[TaskOutput],
    context: &Context,
) -> Result<()> {
    check_order(plan)?;
    let metadata = &state.metadata;
    // Once history has expired, nothing shows any more that a task was never committed.
    let history_is_whole =
        plan.base_snapshot.as_deref().is_some_and(|base| metadata.find_snapshot(base).is_ok());
    if outputs.is_empty() || state.identity()? != plan.table || !history_is_whole {
        return Ok(());
    }
    let committed =
        metadata.snapshots.iter().flat_map(|snapshot| tasks_in(&snapshot.summary, plan));
    let committed: HashSet<_> = committed.map(|task| task.id).collect();
    let index = state.files(state.snapshot(), context).await?;
    let live: HashSet<_> = index.entries().map(|entry| &entry.path).collect();
    let mut unused = Vec::new();
    for output in outputs {
        if committed.contains(&plan.task_of(output)?.id) {
            continue;
        }
        let files: Vec<NewFile> = output.payload()?;
        for file in files.iter().filter(|file| !live.contains(&file.path)) {
            unused.push(state.paths.resolve(&file.path)?);
        }
    }
    context.storage().discard(&unused).await;
    Ok(())
}
