//! Expires the oldest snapshots of both stores, and the change files that have been merged.

use std::collections::HashSet;

use amoro_api::{Commit, Context, Error, ExpireSnapshots, Moment, Plan, Result};
use amoro_iceberg_integration::store::{Revision, Store, StoreState, Verdict};
use amoro_optimizer::sweep::{self, Reachable};
use serde::{Deserialize, Serialize};

use super::orphans::{needed, territory};
use super::{Payload, add_task};
use crate::commits::Series;
use crate::contents::{Contents, File};
use crate::optimized::{OPTIMIZE, anchor};
use crate::settings::CHANGE_TTL;
use crate::state::{Pair, State, sequence};
use crate::table::MixedTable;
use crate::{hive, timeline};

/// All of its times are fixed, so that a plan and its commit agree.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Retention {
    /// From when on the table's snapshots stay readable.
    whole_from_ms: i64,
    /// From when on each store's own stay. Readers of changes need the change store's alone.
    base_from_ms: i64,
    change_from_ms: i64,
    keep_files: bool,
}

impl Retention {
    fn new(state: &State, options: &ExpireSnapshots) -> Result<Self> {
        if !options.snapshots.is_empty() {
            return Err(Error::unsupported(
                "this table's snapshots expire oldest first; give an age or a count instead",
            ));
        }
        let (base_from_ms, count) = state.base.retention(options)?;
        let is_called = options.older_than.is_some() || options.retain_last.is_some();
        let change_from_ms = match is_called || state.change.is_none() {
            true => base_from_ms,
            false => Moment::from(state.settings.minutes(&CHANGE_TTL)?).timestamp_ms(),
        };
        let points = timeline::points(state);
        let last = points.get(points.len().saturating_sub(count.try_into().unwrap_or(usize::MAX)));
        let by_count_ms = last.map_or(i64::MIN, |point| point.timestamp_ms);
        let whole_from_ms = base_from_ms.max(change_from_ms).min(by_count_ms);
        Ok(Self { whole_from_ms, base_from_ms, change_from_ms, keep_files: options.keep_files })
    }

    /// What the oldest snapshot that stays is made of.
    fn oldest<'a>(&self, state: &'a State) -> Pair<'a> {
        let points = timeline::points(state);
        let first = points.iter().find(|point| point.timestamp_ms >= self.whole_from_ms);
        first.or(points.last()).map(|point| point.pair).unwrap_or_default()
    }

    /// The change files that no snapshot which stays would read. Their commit's sequence number
    /// decides, as it does for reads.
    async fn merged_files(&self, state: &State, context: &Context) -> Result<Vec<File>> {
        let pair = Pair { base: self.oldest(state).base, ..state.heads() };
        if pair.base.is_none() || pair.change.is_none() {
            return Ok(Vec::new());
        }
        let mut merged = Contents::read(state, pair, context).await?.merged;
        merged.retain(|file| file.stored.added_ms < self.change_from_ms);
        Ok(merged)
    }

    /// For each store, the sequence number below which snapshots go.
    async fn limits(
        &self,
        table: &MixedTable,
        state: &State,
        context: &Context,
    ) -> Result<Vec<i64>> {
        let oldest = self.oldest(state);
        let limit = |store: &StoreState, from_ms, needed: i64| {
            let young = store.snapshots.iter().find(|commit| commit.timestamp_ms >= from_ms);
            young.map_or(needed, |young| young.sequence.min(needed))
        };
        let base = limit(&state.base, self.base_from_ms, sequence(oldest.base));
        let for_hive = hive::oldest_needed(table, state, context).await?;
        let base = anchor(&state.base, base.min(for_hive));
        let change = state
            .change
            .iter()
            .map(|store| limit(store, self.change_from_ms, sequence(oldest.change)));
        Ok([base].into_iter().chain(change).collect())
    }
}

async fn check_may_delete(table: &MixedTable, state: &State, context: &Context) -> Result<()> {
    for (store, state) in table.stores().zip(state.stores()) {
        state.settings().check_may_delete()?;
        store.check_alone(context).await?;
    }
    Ok(())
}

/// The files of the snapshots below the `limits`, or of the others.
async fn files_of(
    state: &State,
    limits: &[i64],
    expired: bool,
    context: &Context,
) -> Result<Reachable> {
    let mut files = Reachable::default();
    for (store, limit) in state.stores().zip(limits) {
        let going = HashSet::<_>::from_iter(store.expirable(*limit)?);
        let ids = store.snapshots.iter().map(|commit| commit.id.clone());
        let ids = Vec::from_iter(ids.filter(|id| going.contains(id) == expired));
        files.add(store.needed_by(&ids, context).await.map_err(|e| {
            e.context("nothing expired, since it is not known which files that frees (--keep-files expires without deleting)")
        })?);
    }
    Ok(files)
}

pub(super) async fn plan(
    plan: &mut Plan,
    table: &MixedTable,
    state: &State,
    options: &ExpireSnapshots,
    context: &Context,
) -> Result<()> {
    let retention = Retention::new(state, options)?;
    if !options.keep_files {
        state.base.settings().check_may_delete()?;
    }
    let limits = retention.limits(table, state, context).await?;
    let mut targets = Vec::new();
    for (store, limit) in state.stores().zip(&limits) {
        targets.extend(store.expirable(*limit)?);
    }
    let merged = retention.merged_files(state, context).await?;
    if targets.is_empty() && merged.is_empty() {
        return Ok(());
    }
    if !options.keep_files {
        check_may_delete(table, state, context).await?;
        let kept = files_of(state, &limits, false, context).await?;
        let mut garbage = files_of(state, &limits, true, context).await?.without(&kept);
        // With only the last change commit left, nothing else lists those files.
        if limits.get(1) == Some(&sequence(state.heads().change)) {
            for file in &merged {
                let mut freed = sweep::Garbage::from(state.written().resolve(&file.stored.path)?);
                freed.bytes = Some(file.stored.bytes);
                garbage.push(freed);
            }
        }
        let territory = territory(table, state)?;
        garbage.retain(|file| territory.contains(&file.location));
        plan.expected = sweep::count(&garbage);
    }
    plan.expected.cleanup.snapshots_expired = targets.len() as u64;
    plan.expected.files_removed = merged.len() as u64;
    add_task(plan, targets, Payload::Expire(retention))
}

pub(super) async fn commit(
    table: &MixedTable,
    mut state: State,
    retention: &Retention,
    context: &Context,
) -> Result<Commit> {
    if !retention.keep_files {
        check_may_delete(table, &state, context).await?;
    }
    let mut series = Series::default();
    let steps = async {
        if let Some(change) = &table.change {
            if !series.add(drop_merged(change, &state, retention, context).await) {
                return Ok(Commit::Unneeded);
            }
            state = table.load(context).await?;
        }
        let limits = retention.limits(table, &state, context).await?;
        let freed = match retention.keep_files {
            true => Reachable::default(),
            false => files_of(&state, &limits, true, context).await?,
        };
        for (store, limit) in table.stores().zip(limits) {
            let expire = |latest: StoreState| async move {
                Ok(Revision { expired: latest.expirable(limit)?, ..Revision::default() }.into())
            };
            if !series.add(store.commit(expire, context).await) {
                return Ok(Commit::Unneeded);
            }
        }
        delete(table, freed, context).await
    };
    let last = steps.await;
    series.add(last);
    series.end()
}

async fn drop_merged(
    change: &Store,
    state: &State,
    retention: &Retention,
    context: &Context,
) -> Result<Commit> {
    let merged = &retention.merged_files(state, context).await?;
    if merged.is_empty() {
        return Ok(Commit::Unneeded);
    }
    let drop = |latest: StoreState| async move {
        let Some(head) = latest.head() else { return Ok(Verdict::End(Commit::Unneeded)) };
        let revision = Revision {
            operation: Some("delete"),
            producer: Some(OPTIMIZE),
            summary: timeline::stand_in(head, retention.oldest(state).base),
            not_before_ms: state.next_time_ms(),
            removed: merged.iter().map(|file| file.stored.path.clone()).collect(),
            ..Revision::default()
        };
        Ok(revision.into())
    };
    let mut commit = change.commit(drop, context).await?;
    if let Commit::Committed(change) = &mut commit {
        // It is listed as the snapshot before it.
        change.snapshot = None;
    }
    Ok(commit)
}

/// Deletes what neither store needs any longer, and Hive does not read.
async fn delete(table: &MixedTable, freed: Reachable, context: &Context) -> Result<Commit> {
    if freed.without(&Reachable::default()).is_empty() {
        return Ok(Commit::Unneeded);
    }
    let state = table.load(context).await?;
    let mut garbage = freed.without(&needed(&state, context).await?);
    let territory = territory(table, &state)?;
    garbage.retain(|file| territory.contains(&file.location));
    if let Some(hive) = &table.hive {
        hive.spare(&state, &mut garbage).await?;
    }
    let garbage = sweep::measure(garbage, context).await?;
    Ok(Commit::Committed(sweep::delete(garbage, context).await))
}
