//! Which snapshots and refs have had their time.

use std::collections::{BTreeSet, HashSet};

use amoro_api::{Error, ExpireSnapshots, Moment, Property, RefKind, Result, Settings};
use serde::{Deserialize, Serialize};

use super::properties::{
    FLINK_RETENTION, KEEP_COUNT, KEEP_DURATION, MAX_REF_AGE, MAX_SNAPSHOT_AGE,
};
use crate::commit::is_maintenance;
use crate::metadata::{MAIN, Metadata, SnapshotId, SnapshotRecord};
use crate::state::State;

/// All of its times are fixed, so that a plan and its commit agree.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Retention {
    now_ms: i64,
    /// For a branch with no age of its own.
    branch_from_ms: i64,
    /// For snapshots on no branch, which may be staged for one.
    loose_from_ms: i64,
    ref_from_ms: i64,
    flink_from_ms: i64,
    count: u64,
    /// Otherwise only the `named` snapshots expire.
    by_age: bool,
    named: BTreeSet<SnapshotId>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Expired {
    pub snapshots: BTreeSet<SnapshotId>,
    pub refs: BTreeSet<String>,
}

fn ago(settings: &Settings, property: &Property) -> Result<i64> {
    Ok(settings.interval(property)?.map_or(i64::MIN, |age| Moment::from(age).timestamp_ms()))
}

impl Retention {
    pub fn new(state: &State, options: &ExpireSnapshots) -> Result<Self> {
        let (settings, metadata) = (&state.settings, &state.metadata);
        let count = options.retain_last.unwrap_or(settings.count(&KEEP_COUNT)?);
        if count == 0 {
            return Err(Error::invalid("at least one snapshot must be retained"));
        }
        // As between other pairs of keys, a call's word wins, and below that Amoro's.
        let native_is_called = settings.get(&MAX_SNAPSHOT_AGE).origin == amoro_api::Origin::Call;
        let loose_from_ms = match options.older_than {
            Some(moment) => moment.timestamp_ms(),
            None if settings.is_set(&KEEP_DURATION) && !native_is_called => {
                Moment::from(settings.minutes(&KEEP_DURATION)?).timestamp_ms()
            }
            None => ago(settings, &MAX_SNAPSHOT_AGE)?,
        };
        let named = |id: &String| {
            let id = metadata.find_snapshot(id)?.snapshot_id;
            match metadata.refs.iter().find(|(_, at)| at.snapshot_id == id) {
                Some((name, at)) => Err(Error::invalid(format!(
                    "snapshot {id} cannot expire while the {} `{name}` is on it",
                    at.kind
                ))),
                None => Ok(id),
            }
        };
        let by_count_alone = options.older_than.is_none() && options.retain_last.is_some();
        Ok(Self {
            now_ms: Moment::NOW.timestamp_ms(),
            branch_from_ms: if by_count_alone { i64::MAX } else { loose_from_ms },
            loose_from_ms,
            ref_from_ms: ago(settings, &MAX_REF_AGE)?,
            flink_from_ms: Moment::from(settings.minutes(&FLINK_RETENTION)?).timestamp_ms(),
            count,
            by_age: options.snapshots.is_empty()
                || options.older_than.is_some()
                || options.retain_last.is_some(),
            named: options.snapshots.iter().map(named).collect::<Result<_>>()?,
        })
    }

    /// From when on a branch's snapshots stay, and how many stay whatever their age.
    pub fn of_branches(&self) -> (i64, u64) {
        (self.branch_from_ms, self.count)
    }

    /// What expires, and the snapshots that would but for a Flink job.
    pub fn apply(&self, metadata: &Metadata) -> (Expired, usize) {
        let from =
            |age: Option<i64>, usual| age.map_or(usual, |age| self.now_ms.saturating_sub(age));
        let ids = |snapshots: &[&SnapshotRecord]| {
            snapshots.iter().map(|snapshot| snapshot.snapshot_id).collect::<Vec<_>>()
        };
        let mut expired = Expired::default();
        let [mut heads, mut kept, mut on_branch, mut for_flink] =
            <[HashSet<SnapshotId>; 4]>::default();
        for (name, at) in &metadata.refs {
            let history: Vec<_> = metadata
                .ancestry(name)
                .take(if at.kind == RefKind::Tag { 1 } else { usize::MAX })
                .collect();
            let is_old = |head: &&SnapshotRecord| {
                head.timestamp_ms < from(at.max_ref_age_ms, self.ref_from_ms)
            };
            if self.by_age && name != MAIN && history.first().is_some_and(is_old) {
                expired.refs.insert(name.clone());
                continue;
            }
            let count = at.min_snapshots_to_keep.unwrap_or(self.count);
            let from_ms = from(at.max_snapshot_age_ms, self.branch_from_ms);
            let young = history
                .iter()
                .zip(0..)
                .take_while(|(snapshot, place)| *place < count || snapshot.timestamp_ms >= from_ms)
                .count();
            heads.insert(at.snapshot_id);
            kept.extend(ids(&history[..young]));
            on_branch.extend(ids(&history));
            for_flink.extend(ids(&history[..self.needed_by_flink(&history)]));
        }
        let mut spared = 0;
        for SnapshotRecord { snapshot_id: id, timestamp_ms, .. } in &metadata.snapshots {
            let is_kept = kept.contains(id)
                || (!on_branch.contains(id) && *timestamp_ms >= self.loose_from_ms);
            if !heads.contains(id) && (self.named.contains(id) || (self.by_age && !is_kept)) {
                if for_flink.contains(id) { spared += 1 } else { _ = expired.snapshots.insert(*id) }
            }
        }
        (expired, spared)
    }

    /// A restored job walks back from the head to its last commit, and commits again all that it
    /// does not find there. So the whole way to that commit stays.
    fn needed_by_flink(&self, history: &[&SnapshotRecord]) -> usize {
        let (mut jobs, mut needed, mut written_since) = (HashSet::new(), 0, false);
        for (place, snapshot) in history.iter().enumerate() {
            let summary = &snapshot.summary;
            let is_last_of_job = summary.contains_key("flink.max-committed-checkpoint-id")
                && jobs.insert((summary.get("flink.job-id"), summary.get("flink.operator-id")));
            if is_last_of_job && (!written_since || snapshot.timestamp_ms >= self.flink_from_ms) {
                needed = place + 1;
            }
            written_since |= !is_maintenance(snapshot);
        }
        needed
    }
}
