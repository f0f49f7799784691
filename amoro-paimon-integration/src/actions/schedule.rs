//! The actions that a table's options call for.

use amoro_api::{
    Action, Context, CreateTags, ExpireData, ExpireSnapshots, Optimize, RemoveOrphans, Result,
    RewriteManifests, Schedule, Skipped,
};
use amoro_optimizer::sweep::{EXPIRY_ENABLED, KEEP_DURATION, OrphanRules};
use amoro_optimizer::{OPTIMIZING_ENABLED, TO_PARQUET};

use crate::settings::{KEEP_COUNT, PARTITION_LIFE, RETAINED_MAX, RETAINED_TIME};
use crate::support::{self, Need};
use crate::table::{PaimonTable, State};

/// Tags come before the expiry that could take their snapshots, and deleting comes last.
pub(crate) async fn schedule(
    table: &PaimonTable,
    state: &State,
    context: &Context,
) -> Result<Schedule> {
    let schema = &state.schema;
    let settings = &state.settings;
    let mut schedule = Schedule::default();
    let expires = match settings.is_set(&EXPIRY_ENABLED) {
        true => settings.flag(&EXPIRY_ENABLED)?,
        false => [KEEP_DURATION, KEEP_COUNT, RETAINED_TIME, RETAINED_MAX]
            .iter()
            .any(|key| settings.is_set(key)),
    };
    let compacts = settings.flag(&OPTIMIZING_ENABLED)?;
    let called_for: [(bool, Action); 6] = [
        (super::tags::are_scheduled(schema), CreateTags::new().into()),
        (settings.is_set(&PARTITION_LIFE), ExpireData::new().into()),
        (compacts, Optimize::new().with_when_due(true).into()),
        (compacts, RewriteManifests::new().with_when_due(true).into()),
        (expires, ExpireSnapshots::new().into()),
        (OrphanRules::are_scheduled(settings)?, RemoveOrphans::new().into()),
    ];
    let is_ours = schema.flag("write-only") || (compacts && settings.is_set(&OPTIMIZING_ENABLED));
    for (_, action) in called_for.into_iter().filter(|(is_on, _)| *is_on) {
        let allowed = match action {
            Action::Optimize(_) if !settings.flag(&TO_PARQUET)? => {
                support::check(schema, Need::Write).and(crate::compact::check_parquet(
                    schema,
                    &format!("allow that with {}=true", TO_PARQUET.key()),
                ))
            }
            Action::Optimize(_) => support::check(schema, Need::Write),
            Action::RewriteManifests(_) => support::check(schema, Need::Commit),
            Action::CreateTags(_) => support::check(schema, Need::Change),
            _ => support::check(schema, Need::Change).and(settings.check_may_delete()),
        };
        let obstacle = match allowed {
            _ if !is_ours && !matches!(action, Action::RemoveOrphans(_)) => Some(format!(
                "the table's writers do this themselves; set write-only=true, or {}=true if it has no such writer",
                OPTIMIZING_ENABLED.key()
            )),
            Err(refusal) => Some(refusal.to_string()),
            Ok(()) if super::makes_snapshot(&action) => {
                crate::commit::hazard(table, state, Some(&action), context).await?
            }
            Ok(()) => None,
        };
        match obstacle {
            Some(reason) => schedule.skipped.push(Skipped::new(action.name(), reason)),
            None => schedule.actions.push(action),
        }
    }
    if !expires && schema.flag("write-only") && !settings.is_set(&EXPIRY_ENABLED) {
        let reason = "write-only stops the writers' expiry too; set snapshot.time-retained, or table-expire.enabled=true";
        schedule.skipped.push(Skipped::new("expire-snapshots", reason));
    }
    Ok(schedule)
}
