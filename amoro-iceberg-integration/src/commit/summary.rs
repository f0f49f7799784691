//! A snapshot's summary, with the keys that Java writes.

use std::collections::{BTreeMap, HashSet};

use amoro_api::{FileKind, Properties};

use super::Update;
use crate::metadata::SnapshotRecord;
use crate::state::State;

const PRODUCER: &str = "snapshot.producer";
/// Maintenance hands this on, so that it outlives the snapshot of that write.
const LAST_WRITE: &str = "amoro.last-write-ms";

/// Each total, with the keys of what was added to it and removed from it.
const TOTALS: [[&str; 3]; 6] = [
    ["total-data-files", "added-data-files", "deleted-data-files"],
    ["total-records", "added-records", "deleted-records"],
    ["total-files-size", "added-files-size", "removed-files-size"],
    ["total-delete-files", "added-delete-files", "removed-delete-files"],
    ["total-position-deletes", "added-position-deletes", "removed-position-deletes"],
    ["total-equality-deletes", "added-equality-deletes", "removed-equality-deletes"],
];

/// Whether a snapshot is a compaction or a clean-up, by us, Amoro or any engine.
pub(crate) fn is_maintenance(snapshot: &SnapshotRecord) -> bool {
    snapshot.operation() == "replace"
        || snapshot.summary.get(PRODUCER).is_some_and(|producer| producer != "INGESTION")
}

/// When a user last wrote to the branch, if its history still shows that.
pub(crate) fn last_write_ms(state: &State) -> Option<i64> {
    state.ancestry().find_map(|snapshot| match is_maintenance(snapshot) {
        true => snapshot.summary.get(LAST_WRITE)?.parse().ok(),
        false => Some(snapshot.timestamp_ms),
    })
}

pub(super) fn summarize(update: &Update, state: &State) -> Properties {
    let parent = state.snapshot();
    let added = update.added.iter().map(|file| {
        (true, file.kind, file.records, file.bytes, &file.vector, (file.spec_id, &file.partition))
    });
    let removed = update.removed.iter().map(|file| {
        (false, file.kind, file.records, file.bytes, &file.vector, (file.spec_id, &file.partition))
    });
    let (mut counts, mut partitions) = (BTreeMap::<String, u64>::new(), HashSet::new());
    for (is_added, kind, records, bytes, vector, partition) in added.chain(removed) {
        let mut count = |verb: &str, what: &str, amount| {
            *counts
                .entry(format!("{}-{what}", if is_added { "added" } else { verb }))
                .or_default() += amount
        };
        count(
            "removed",
            "files-size",
            vector.as_ref().map_or(bytes, |vector| vector.range.end - vector.range.start),
        );
        if kind == FileKind::Data {
            count("deleted", "data-files", 1);
            count("deleted", "records", records);
        } else {
            let by = if kind == FileKind::PositionDeletes { "position" } else { "equality" };
            count("removed", "delete-files", 1);
            count(
                "removed",
                &if vector.is_some() { "dvs".into() } else { format!("{by}-delete-files") },
                1,
            );
            count("removed", &format!("{by}-deletes"), records);
        }
        partitions.insert(partition);
    }
    counts.insert("changed-partition-count".into(), partitions.len() as u64);
    for [total, added, removed] in TOTALS {
        // A total that the parent lacks stays unknown.
        let before =
            parent.map_or(Some(0), |parent| parent.summary.get(total)?.parse::<u64>().ok());
        let count = |key: &str| counts.get(key).copied().unwrap_or(0);
        let after =
            before.and_then(|before| before.checked_add(count(added))?.checked_sub(count(removed)));
        counts.extend(after.map(|after| (total.to_owned(), after)));
    }
    let about = [
        ("operation", update.operation),
        ("engine-name", "amoro-rs"),
        ("engine-version", env!("CARGO_PKG_VERSION")),
    ];
    let counts = counts.into_iter().map(|(key, count)| (key, count.to_string()));
    counts
        .chain(about.map(|(key, value)| (key.to_owned(), value.to_owned())))
        .chain(update.producer.map(|producer| (PRODUCER.into(), producer.into())))
        .chain(
            update
                .producer
                .and(last_write_ms(state))
                .map(|time| (LAST_WRITE.into(), time.to_string())),
        )
        .chain(update.summary.clone())
        .collect()
}
