//! The actions that a table's properties call for.

use amoro_api::{
    Action, CreateTags, ExpireData, ExpireSnapshots, Optimize, RemoveDanglingDeletes,
    RemoveOrphans, Result, RewriteManifests, Schedule, Skipped,
};
use amoro_optimizer::sweep::OrphanRules;
use amoro_optimizer::{OPTIMIZING_ENABLED, TO_PARQUET};

use super::properties::*;
use crate::catalog::Pointer;
use crate::metadata::MAIN;
use crate::settings::check_format;
use crate::state::State;

/// Tags come before the expiry that could take their snapshots, and deleting comes last.
pub(crate) fn schedule(state: &State, pointer: &dyn Pointer) -> Result<Schedule> {
    let settings = &state.settings;
    let has_retention = [KEEP_DURATION, MAX_SNAPSHOT_AGE, KEEP_COUNT, MAX_REF_AGE]
        .iter()
        .any(|key| settings.is_set(key));
    let expires = if settings.is_set(&EXPIRY_ENABLED) {
        settings.flag(&EXPIRY_ENABLED)?
    } else {
        has_retention
    };
    let compacts = settings.flag(&OPTIMIZING_ENABLED)?;
    let called_for: [(bool, Action); 7] = [
        (settings.flag(&TAGS_ENABLED)? && state.branch == MAIN, CreateTags::new().into()),
        (settings.flag(&DATA_ENABLED)?, ExpireData::new().into()),
        (compacts, Optimize::new().with_when_due(true).into()),
        (
            settings.flag(&DANGLING_ENABLED)? && state.metadata.format_version > 1,
            RemoveDanglingDeletes::new().into(),
        ),
        (
            compacts && settings.flag(&MERGE_ENABLED)?,
            RewriteManifests::new().with_when_due(true).into(),
        ),
        (expires && state.branch == MAIN, ExpireSnapshots::new().into()),
        (
            OrphanRules::are_scheduled(settings)? && state.branch == MAIN,
            RemoveOrphans::new().into(),
        ),
    ];
    let mut schedule = Schedule::default();
    for (_, action) in called_for.into_iter().filter(|(is_on, _)| *is_on) {
        let obstacle = match action {
            Action::ExpireData(_) | Action::ExpireSnapshots(_) | Action::RemoveOrphans(_)
                if !state.may_delete()? =>
            {
                state.settings.check_may_delete().err().map(|refusal| refusal.to_string())
            }
            Action::Optimize(_)
                if pointer.is_managed() && !settings.is_set(&OPTIMIZING_ENABLED) =>
            {
                Some(format!(
                    "the service compacts its own tables; set {}=true to do it here",
                    OPTIMIZING_ENABLED.key()
                ))
            }
            Action::Optimize(_) if !settings.flag(&TO_PARQUET)? => {
                let way_out = format!("allow that with {}=true", TO_PARQUET.key());
                check_format(settings, &way_out).err().map(|refusal| refusal.to_string())
            }
            _ => pointer.forbids(&action),
        };
        match obstacle {
            Some(reason) => schedule.skipped.push(Skipped::new(action.name(), reason)),
            None => schedule.actions.push(action),
        }
    }
    Ok(schedule)
}
