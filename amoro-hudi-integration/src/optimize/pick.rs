//! Chooses the file groups to compact or to cluster.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use amoro_api::{OptimizeMode, Result, StoredFile};
use amoro_optimizer::{Candidate, ColumnOrder, PartitionFiles, Policy};

use crate::names::{Name, has_order, is_instant};
use crate::now_ms;
use crate::settings::{self, INDEX, LOG_THRESHOLD, RECENT_PARTITIONS, STRATEGY, TARGET_IO};
use crate::state::State;
use crate::view::{GroupId, Slice};

/// A guess, for a file whose commit was archived.
const ROW_BYTES: u64 = 100;

pub(super) type Entry<'a> = (&'a GroupId, Slice);

/// With a bucket index, a group's id starts with its bucket's number, so no group may be added.
pub(crate) fn is_bucketed(state: &State) -> bool {
    let is_numbered = |id: &str| id.starts_with("000") && id.get(..8).is_some_and(is_instant);
    let mut ids = state.stats().map(|(_, stat)| &stat.file_id).peekable();
    state.settings.get(&INDEX).value.eq_ignore_ascii_case("bucket")
        || (ids.peek().is_some() && ids.all(|id| is_numbered(id)))
}

/// Slices as the optimizer's policy sees files. `records` are those of files, by name.
pub(crate) fn partition_files<'a>(
    state: &State,
    slices: impl Iterator<Item = &'a Slice>,
    records: &HashMap<&str, u64>,
) -> PartitionFiles {
    let mut files = PartitionFiles::default();
    let count = |file: &StoredFile| {
        records.get(file.location.name()).copied().unwrap_or(file.bytes / ROW_BYTES)
    };
    for slice in slices {
        let mut file = Candidate::default();
        (file.bytes, file.records) =
            slice.base.as_ref().map_or((slice.log_bytes(), 0), |base| (base.bytes, count(base)));
        file.has_equality_deletes = !slice.logs.is_empty();
        file.has_foldable_deletes = !slice.logs.is_empty();
        let since = slice
            .logs
            .first()
            .and_then(|log| log.modified_ms)
            .unwrap_or(state.clock.timestamp_ms(&slice.instant));
        file.age = Duration::from_millis((now_ms() - since).max(0) as u64);
        files.equality_delete_files += slice.logs.len() as u64;
        files.equality_delete_records += slice.logs.iter().map(count).sum::<u64>();
        files.files.push(file);
    }
    files
}

/// Hudi's measure of a compaction: all is read, and about a base file is written.
pub(super) fn io_bytes(slice: &Slice) -> (u64, u64) {
    let written = slice.base.as_ref().map_or(slice.log_bytes(), |base| base.bytes);
    (slice.base_bytes() + slice.log_bytes(), written)
}

/// Sorts `2024/1/9` before `2024/1/10`.
fn by_numbers(partition: &str) -> Vec<(usize, &str)> {
    let parts = partition.split(['/', '-', '=']).map(|part| {
        let digits = part.trim_start_matches('0');
        (if is_instant(part) { digits.len() } else { 0 }, digits)
    });
    parts.collect()
}

/// The slices to compact, and how many others the limit on I/O leaves for a later run.
pub(super) fn to_compact<'a>(
    state: &State,
    all_partitions: BTreeSet<&str>,
    mut slices: Vec<Entry<'a>>,
) -> Result<(Vec<Entry<'a>>, usize)> {
    let settings = &state.settings;
    let strategy = settings::choice(&state.settings, &STRATEGY)?;
    slices.retain(|(_, slice)| !slice.logs.is_empty());
    match strategy {
        "log-size" => {
            let least = settings.count(&LOG_THRESHOLD)?;
            slices.retain(|(_, slice)| slice.log_bytes() >= least);
            slices.sort_by_key(|(_, slice)| Reverse(slice.log_bytes()));
        }
        "recent-partitions" => {
            let mut recent = Vec::from_iter(all_partitions);
            recent.sort_by_key(|partition| Reverse(by_numbers(partition)));
            let recent = BTreeSet::from_iter(
                recent.into_iter().take(settings.count(&RECENT_PARTITIONS)? as usize),
            );
            slices.retain(|((partition, _), _)| recent.contains(partition.as_str()));
        }
        _ => {}
    }
    let wanted = slices.len();
    let mut left = i128::from(settings.count(&TARGET_IO)?) << 20;
    if ["log-size", "bounded-io"].contains(&strategy) {
        // As in Hudi, the slice that crosses the limit is still taken.
        let fits = |(_, slice): &Entry<'_>| {
            let had_room = left >= 0;
            let (read, written) = io_bytes(slice);
            left -= i128::from(read + written);
            had_room
        };
        slices.retain(fits);
    }
    let deferred = wanted - slices.len();
    Ok((slices, deferred))
}

/// Sets of one partition's slices, each to be clustered by one task.
pub(super) fn to_cluster(
    policy: &Policy,
    slices: &[Entry<'_>],
    mut files: PartitionFiles,
    mode: OptimizeMode,
    order: Option<&ColumnOrder>,
) -> Vec<Vec<usize>> {
    if let Some(order) = order {
        // One task's files share their token.
        let tokens = slices
            .iter()
            .map(|(_, slice)| Some(Name::parse(slice.base.as_ref()?.location.name())?.token));
        let tokens = Vec::from_iter(tokens);
        let in_order = tokens.iter().all(|token| {
            *token == tokens[0] && token.is_some_and(|token| has_order(token, order.number()))
        });
        return policy
            .select_whole(&files, in_order)
            .into_iter()
            .map(|group| group.files)
            .collect();
    }
    // Logs are a compaction's work.
    let plain = Vec::from_iter((0..slices.len()).filter(|at| slices[*at].1.logs.is_empty()));
    files.files = plain.iter().map(|at| files.files[*at].clone()).collect();
    files.equality_delete_files = 0;
    files.equality_delete_records = 0;
    policy
        .select(&files, mode)
        .into_iter()
        .map(|group| group.files.into_iter().map(|at| plain[at]).collect())
        .collect()
}
