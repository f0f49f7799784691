//! A snapshot's summary, with the keys that Java writes.

use std::collections::{BTreeMap, HashSet};

use amoro_api::{FileKind, Properties};

use super::Update;
use crate::metadata::SnapshotRecord;

/// Each total, with the keys of what was added to it and removed from it.
const TOTALS: [[&str; 3]; 6] = [
    ["total-data-files", "added-data-files", "deleted-data-files"],
    ["total-records", "added-records", "deleted-records"],
    ["total-files-size", "added-files-size", "removed-files-size"],
    ["total-delete-files", "added-delete-files", "removed-delete-files"],
    ["total-position-deletes", "added-position-deletes", "removed-position-deletes"],
    ["total-equality-deletes", "added-equality-deletes", "removed-equality-deletes"],
];

pub(super) fn summarize(update: &Update, parent: Option<&SnapshotRecord>) -> Properties {
    let added = update
        .added
        .iter()
        .map(|file| (true, file.kind, file.records, file.bytes, (file.spec_id, &file.partition)));
    let removed = update
        .removed
        .iter()
        .map(|file| (false, file.kind, file.records, file.bytes, (file.spec_id, &file.partition)));
    let (mut counts, mut partitions) = (BTreeMap::<String, u64>::new(), HashSet::new());
    for (is_added, kind, records, bytes, partition) in added.chain(removed) {
        let mut count = |verb: &str, what: &str, amount| {
            *counts
                .entry(format!("{}-{what}", if is_added { "added" } else { verb }))
                .or_default() += amount
        };
        count("removed", "files-size", bytes);
        if kind == FileKind::Data {
            count("deleted", "data-files", 1);
            count("deleted", "records", records);
        } else {
            let by = if kind == FileKind::PositionDeletes { "position" } else { "equality" };
            count("removed", "delete-files", 1);
            count("removed", &format!("{by}-delete-files"), 1);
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
        .chain(update.summary.clone())
        .collect()
}
