//! Instants as snapshots and as events.

use std::collections::BTreeMap;

use amoro_api::{Context, HistoryEntry, HistoryKind, Result, Snapshot, Totals};
use serde_json::Value;

use crate::gather;
use crate::state::State;
use crate::timeline::records::{self, CommitMetadata, Request, WriteStat, typed};
use crate::timeline::{Instant, archive, completed_action};

/// What an instant did.
#[derive(Debug, Clone, Default)]
pub(crate) struct Summary {
    /// Such as `upsert` or `compact`.
    operation: String,
    changes_rows: bool,
    metrics: BTreeMap<String, u64>,
}

type Metric = (&'static str, fn(&WriteStat) -> i64);

const METRICS: [Metric; 10] = [
    ("files_written", |_| 1),
    ("bytes_written", |stat| stat.total_write_bytes),
    ("records_written", |stat| stat.num_writes),
    ("records_inserted", |stat| stat.num_inserts),
    ("records_updated", |stat| stat.num_update_writes),
    ("records_deleted", |stat| stat.num_deletes),
    ("log_files_compacted", |stat| stat.total_log_files_compacted),
    ("log_bytes_compacted", |stat| stat.total_log_size_compacted),
    ("log_records_compacted", |stat| stat.total_log_records),
    ("corrupt_log_blocks", |stat| stat.total_corrupt_log_block),
];

impl Summary {
    /// `metadata` is that of a completed instant.
    pub fn of(action: &str, metadata: Value) -> Result<Self> {
        if completed_action(action).ends_with("commit") {
            return Ok(Self::of_commit(&typed(metadata)?));
        }
        let deleted =
            metadata["totalFilesDeleted"].as_u64().map(|count| ("files_deleted".into(), count));
        Ok(Self { metrics: deleted.into_iter().collect(), ..Self::default() })
    }

    fn of_commit(commit: &CommitMetadata) -> Self {
        let total = |of: fn(&WriteStat) -> i64| {
            commit.stats().map(|(_, stat)| of(stat).max(0) as u64).fold(0, u64::saturating_add)
        };
        let metrics = METRICS
            .iter()
            .map(|(name, of)| (*name, total(*of)))
            .chain([("file_groups_replaced", commit.replaced().count() as u64)]);
        let metrics: BTreeMap<_, _> = metrics
            .filter(|(_, count)| *count > 0)
            .map(|(name, count)| (name.to_owned(), count))
            .collect();
        // Old archives keep neither the flag nor the operation of a compaction.
        let is_compaction = commit.operation_type != "LOG_COMPACT"
            && (commit.compacted || metrics.contains_key("log_records_compacted"));
        let operation =
            if is_compaction { "compact".into() } else { commit.operation_type.to_lowercase() };
        Self { changes_rows: !commit.is_service() && !is_compaction, operation, metrics }
    }

    fn of_plan(plan: &Request) -> Self {
        let logs = plan.slices().map(|slice| slice.delta_file_paths.len() as u64).sum();
        let operation = if plan.clustering_plan.is_some() { "cluster" } else { "compact" };
        let metrics =
            [("file_groups".into(), plan.slices().count() as u64), ("log_files".into(), logs)]
                .into();
        Self { operation: operation.into(), changes_rows: false, metrics }
    }

    fn event(self, state: &State, time: &str, action: &str) -> HistoryEntry {
        let kind = if self.changes_rows { HistoryKind::Write } else { HistoryKind::Maintenance };
        let words = [action, &self.operation]
            .into_iter()
            .filter(|word| !word.is_empty())
            .map(String::from)
            .collect();
        let mut event = HistoryEntry::new(
            kind,
            time,
            Some(state.clock.timestamp_ms(time)).filter(|ms| *ms > 0),
            words,
        );
        event.metrics = self.metrics;
        event
    }
}

pub(crate) async fn snapshots(state: &State, context: &Context) -> Result<Vec<Snapshot>> {
    let snapshot = |write: &Instant| {
        let summary = state
            .commits
            .get(&write.time)
            .map(|commit| Summary::of_commit(commit))
            .unwrap_or_default();
        let operation =
            if summary.operation.is_empty() { write.action.clone() } else { summary.operation };
        let mut snapshot =
            Snapshot::new(&write.time, state.clock.timestamp_ms(&write.time), operation);
        snapshot.parent = state.commit_before(&write.time);
        snapshot.summary =
            summary.metrics.into_iter().map(|(name, count)| (name, count.to_string())).collect();
        snapshot.summary.insert("action".into(), completed_action(&write.action).into());
        snapshot
            .summary
            .extend(write.completion_time.clone().map(|time| ("completion_time".into(), time)));
        snapshot
    };
    Ok(state.readable(context).await?.into_iter().map(snapshot).collect())
}

/// All instants, archived and pending ones too.
pub(crate) async fn events(state: &State, context: &Context) -> Result<Vec<HistoryEntry>> {
    let active = |instant: &'_ Instant| {
        let instant = instant.clone();
        async move {
            let summary = match (
                &instant.completed,
                state.commits.get(&instant.time).filter(|_| instant.is_write()),
            ) {
                (_, Some(commit)) => Summary::of_commit(commit),
                (Some(file), None) => {
                    Summary::of(&instant.action, records::read(file, context).await?)?
                }
                (None, None) => state.services.get(&instant.time).map_or(
                    Summary { changes_rows: instant.is_write(), ..Summary::default() },
                    Summary::of_plan,
                ),
            };
            let mut event = summary.event(state, &instant.time, &instant.action);
            event.is_pending = instant.is_pending();
            event.changes.extend(event.is_pending.then(|| instant.state().into()));
            Ok(event)
        }
    };
    let mut events = gather(state.timeline.instants.iter().map(active)).await?;
    // The archiver writes before it deletes.
    let is_active = |time: &str, action: &str| {
        state
            .timeline
            .find(time, action)
            .or(state.timeline.write(time).filter(|_| completed_action(action).ends_with("commit")))
            .is_some()
    };
    let archived = archive::read(&state.config, true, context)
        .await?
        .into_iter()
        .filter(|old| !is_active(&old.time, &old.action));
    events.extend(archived.map(|old| old.summary.event(state, &old.time, &old.action)));
    events.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(events)
}

pub(crate) fn totals(events: &[HistoryEntry]) -> Totals {
    let mut totals = Totals::default();
    for event in events.iter().filter(|event| !event.is_pending) {
        totals.compactions += u64::from(event.changes.iter().any(|word| word == "compact"));
        if event.kind == HistoryKind::Write {
            for (total, name) in [
                (&mut totals.records_inserted, "records_inserted"),
                (&mut totals.records_updated, "records_updated"),
                (&mut totals.records_deleted, "records_deleted"),
            ] {
                *total = total.saturating_add(event.metrics.get(name).copied().unwrap_or(0));
            }
        }
    }
    totals
}
