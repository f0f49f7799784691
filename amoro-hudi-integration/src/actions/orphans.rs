//! Rolls back failed writes, and deletes the files of instants that are on no timeline.

use std::collections::HashSet;
use std::sync::Arc;

use amoro_api::{Change, Commit, Context, Plan, RemoveOrphans, Result, StoredFile};
use amoro_optimizer::sweep::{self, Garbage, OrphanRules};
use serde::{Deserialize, Serialize};

use crate::commit::{Locked, Traces};
use crate::listing::Listing;
use crate::metadata_table;
use crate::names::{Name, is_instant};
use crate::state::State;
use crate::support::{self, Need};
use crate::table::HudiTable;
use crate::timeline::Instant;

#[derive(Serialize, Deserialize)]
pub(super) struct Sweep {
    rules: OrphanRules,
    /// The times of the instants to roll back.
    failed: Vec<String>,
    orphans: Vec<Garbage>,
}

/// The table's files, and its state after they were listed: what is committed between the two
/// then counts as needed.
struct Survey {
    listing: Listing,
    markers: Vec<StoredFile>,
    state: Arc<State>,
}

impl Survey {
    async fn new(table: &HudiTable, context: &Context) -> Result<Self> {
        let config = table.config(context).await?.0;
        let listing = Listing::all(&config.root, context).await?;
        let markers = context.storage().list_all(&config.markers("")).await?;
        let state = table.load(context).await?;
        support::check(&state, Need::Change)?;
        state.settings.check_may_delete().map(|()| Self { listing, markers, state })
    }

    /// The instant in whose folder a marker lies.
    fn marked<'a>(&self, marker: &'a StoredFile) -> Option<&'a str> {
        Some(marker.location.relative_to(&self.state.config.markers(""))?.split_once('/')?.0)
            .filter(|time| is_instant(time))
    }

    /// A writer that is alone keeps no heartbeat, so without one only age shows that it has died.
    fn has_failed(&self, instant: &Instant, state: &State, rules: &OrphanRules) -> bool {
        let markers =
            self.markers.iter().filter(|marker| self.marked(marker) == Some(&instant.time));
        let is_stale = rules.is_old(instant.modified_ms())
            && markers.into_iter().all(|marker| rules.is_old(marker.modified_ms));
        let is_scheduled = instant.inflight.is_none() && state.stays_scheduled(&instant.time);
        !instant.is_beating() && (instant.heartbeat.is_some() || is_stale) && !is_scheduled
    }

    /// The pending writes and services that have died, and those whose rollback has.
    fn failed(&self, state: &State, rules: &OrphanRules) -> Vec<Instant> {
        let is_candidate =
            |instant: &&Instant| instant.is_write() && instant.action != "logcompaction";
        let mut failed = Vec::from_iter(
            state
                .timeline
                .pending()
                .filter(is_candidate)
                .filter(|instant| self.has_failed(instant, state, rules))
                .cloned(),
        );
        for (time, plan) in &state.rollbacks {
            let target = state
                .timeline
                .write(&plan.instant_to_rollback.commit_time)
                .cloned()
                .unwrap_or(plan.target());
            // Ours run under the lock from start to end.
            let has_died = state.timeline.find(time, "rollback").is_some_and(|rollback| {
                rollback.is_ours() || self.has_failed(rollback, state, rules)
            });
            let is_uncommitted = is_instant(&target.time)
                && !state.commits.contains_key(&target.time)
                && target.action != "logcompaction";
            if has_died && is_uncommitted && failed.iter().all(|known| known.time != target.time) {
                failed.push(target);
            }
        }
        failed
    }

    async fn orphans(&self, context: &Context) -> Result<Vec<&StoredFile>> {
        let state = &self.state;
        let timeline = &self.state.timeline;
        let mut orphans = Vec::new();
        for file in self.listing.partitions().flat_map(|(_, files)| files) {
            let name = file.location.name();
            let is_orphan = match Name::parse(name) {
                // Before version 8, a log bears its slice's instant, not its own.
                Some(name)
                    if name.log_version.is_some() && !state.config.has_completion_times() =>
                {
                    false
                }
                Some(name) => {
                    !state.commits.is_empty()
                        && timeline.is_unknown(name.instant)
                        && !state.is_committed(name.instant, context).await?
                }
                None => {
                    name.starts_with(".amoro-")
                        || (name.ends_with(".parquet") && !name.starts_with(['.', '_']))
                }
            };
            orphans.extend(is_orphan.then_some(file));
        }
        let pending: HashSet<_> = timeline.pending().map(|instant| instant.time.as_str()).collect();
        orphans.extend(
            self.markers
                .iter()
                .filter(|marker| self.marked(marker).is_some_and(|time| !pending.contains(time))),
        );
        orphans.extend(&timeline.stray_heartbeats);
        Ok(orphans)
    }
}

pub(super) async fn plan(
    table: &HudiTable,
    options: &RemoveOrphans,
    context: &Context,
) -> Result<Plan> {
    let rules = OrphanRules::new(options, &table.config(context).await?.1)?;
    let survey = Survey::new(table, context).await?;
    let state = &survey.state;
    let (orphans, over_the_cap) = rules.select(survey.orphans(context).await?);
    let mut plan = table.new_plan(state, options.clone());
    let failed = survey.failed(state, &rules);
    plan.expected = sweep::count(&orphans);
    plan.notes.extend(over_the_cap);
    for write in
        state.pending_writes().filter(|write| failed.iter().all(|known| known.time != write.time))
    {
        plan.notes
            .push(format!("the write {} is pending and may be running, so it stays", write.time));
    }
    if !failed.is_empty() {
        plan.notes.extend(metadata_table::check(table, state, context).await?.note(state));
    }
    for instant in &failed {
        plan.expected.cleanup +=
            Traces::find(&state.config, instant, &survey.listing, context).await?.cleanup();
    }
    plan.notes.extend(failed.iter().map(|instant| {
        format!("the {} {} has failed, and is rolled back", instant.action, instant.time)
    }));
    let rollbacks =
        failed.iter().map(|instant| format!("roll back the {} {}", instant.action, instant.time));
    let targets =
        Vec::from_iter(rollbacks.chain(orphans.iter().map(|file| file.location.to_string())));
    if !targets.is_empty() {
        let failed = failed.into_iter().map(|instant| instant.time).collect();
        super::add_task(&mut plan, targets, &Sweep { rules, failed, orphans })?;
    }
    Ok(plan)
}

pub(super) async fn commit(
    table: &HudiTable,
    mut planned: Sweep,
    context: &Context,
) -> Result<Commit> {
    let survey = Survey::new(table, context).await?;
    let mut change = Change::default();
    let mut rolled_back = 0;
    for time in &planned.failed {
        let mut locked = Locked::to_change(table, Need::Change, context).await?;
        // It may have completed, or come back to life, since it was listed.
        let state = locked.state.clone();
        let failed = survey.failed(&state, &planned.rules);
        let result = match failed.iter().find(|instant| instant.time == *time) {
            Some(instant) => locked.roll_back(instant, state.stays_scheduled(time)).await.map(Some),
            None => Ok(None),
        };
        if let Some(cleanup) = locked.release(result).await? {
            change.cleanup += cleanup;
            rolled_back += 1;
        }
    }
    let proven: HashSet<_> = survey
        .orphans(context)
        .await?
        .into_iter()
        .filter(|file| planned.rules.is_old(file.modified_ms))
        .map(|file| &file.location)
        .collect();
    planned.orphans.retain(|file| proven.contains(&file.location));
    if rolled_back == 0 && planned.orphans.is_empty() {
        return Ok(Commit::Unneeded);
    }
    let swept = sweep::delete(planned.orphans, context).await;
    change.cleanup += swept.cleanup;
    change.failure = swept.failure;
    Ok(Commit::Committed(change))
}
