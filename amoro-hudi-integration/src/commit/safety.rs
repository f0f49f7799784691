//! Whether a commit can harm, or be harmed by, another engine's writer.

use amoro_api::{Error, Result};

use super::lock::Provider;
use crate::now_ms;
use crate::settings::{LOCK, ZONE};
use crate::state::State;
use crate::support::{self, Need};
use crate::table::HudiTable;
use crate::timeline::Instant;

/// A writer that has moved an instant along within this time counts as running.
const LIVE_MS: i64 = 10 * 60_000;
/// The most that two zones differ by. An older instant's file is new only because it was copied.
const ZONES_MS: i64 = 26 * 3_600_000;

fn live_writer(state: &State) -> Option<&Instant> {
    state.timeline.instants.iter().rfind(|instant| {
        let is_foreign = match state.commits.get(&instant.time) {
            _ if instant.is_pending() => !instant.is_ours(),
            Some(commit) => instant.is_write() && !commit.is_ours(),
            None => false,
        };
        let is_scheduled = state.services.contains_key(&instant.time) && instant.inflight.is_none();
        let is_recent = instant.modified_ms().is_some_and(|ms| now_ms() - ms < LIVE_MS)
            && now_ms() - state.clock.timestamp_ms(&instant.time) < ZONES_MS;
        is_foreign && (instant.is_beating() || (is_recent && !is_scheduled))
    })
}

/// Whether other engines may be writing, under the lock that we take.
pub(crate) fn has_partners(table: &HudiTable, state: &State) -> Result<bool> {
    Ok(Provider::of(&state.config, &state.settings)?.1 && !table.options.writers_stopped)
}

/// Fails unless we may make instants of this kind. It changes nothing.
pub(crate) fn check_allowed(table: &HudiTable, state: &State, need: Need) -> Result<()> {
    support::check(state, need)?;
    if let Some(reason) = hazard(table, state)? {
        return Err(Error::unsupported(reason));
    }
    // Hudi's own LOCAL does not say whose machine it means.
    let zone = state.settings.get(&ZONE);
    if !state.settings.is_set(&ZONE)
        || (zone.key != ZONE.key() && zone.value.eq_ignore_ascii_case("local"))
    {
        state.clock.check_zone(&state.timeline)?;
    }
    Ok(())
}

/// Why no instant may be made now, if so.
fn hazard(table: &HudiTable, state: &State) -> Result<Option<String>> {
    let (provider, is_shared) = Provider::of(&state.config, &state.settings)?;
    if table.options.writers_stopped || is_shared {
        return Ok(None);
    }
    let ways_out = format!(
        "stop the writers and give --writers-stopped, or run them in optimistic mode with Hudi's {0} lock and set {1}={0}",
        if provider == Provider::Storage { "storage" } else { "filesystem" },
        LOCK.key()
    );
    if state.config.root.local_path().is_none() {
        return Ok(Some(format!(
            "Hudi's writers are safe beside us only under one lock, and the table does not say which they take; {ways_out}"
        )));
    }
    Ok(live_writer(state).map(|live| {
        format!(
            "another engine has just worked on the instant {}, and shares no lock with us; {ways_out}",
            live.time
        )
    }))
}
