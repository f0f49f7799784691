//! Checkpoints are table properties, which no engine's expiry or rollback touches.

use amoro_api::Result;
use amoro_optimizer::Checkpoints;

use crate::metadata::{Edit, MAIN};
use crate::state::State;

const ON_BRANCH: &str = "amoro.branch-checkpoint.";

/// What comes before a writer's name. Each branch has its own rows, and so its own checkpoints.
pub(crate) fn prefix(branch: &str) -> String {
    match branch {
        MAIN => Checkpoints::PREFIX.into(),
        _ => format!("{ON_BRANCH}{}.", branch.replace('%', "%25").replace('.', "%2E")),
    }
}

pub(crate) fn is_key(key: &str) -> bool {
    key.starts_with(Checkpoints::PREFIX) || key.starts_with(ON_BRANCH)
}

pub(crate) fn read(state: &State) -> Checkpoints {
    Checkpoints::read(&prefix(&state.branch), &state.metadata.properties)
}

/// Keeps a later branch of this name from taking its writes for repetitions.
pub(crate) fn forget(edit: &mut Edit, state: &State, branch: &str) -> Result<()> {
    let prefix = prefix(branch);
    let mut keys = state.metadata.properties.keys().filter(|key| key.starts_with(&prefix));
    keys.try_for_each(|key| edit.set_property(key, None))
}
