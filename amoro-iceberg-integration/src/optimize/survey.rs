//! Describes Iceberg's files in the terms that file selection and the health score use.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use amoro_api::{Health, OptimizeMode};
use amoro_optimizer::{Candidate, PartitionFiles, Policy};

use crate::index::{FileIndex, Keyed, Partition};
use crate::metadata::Metadata;

/// Describes `files`, which are all or some of the partition's. The delete files in `pinned` must
/// stay for the sake of other data files, so folding them would never end.
pub(super) fn survey(
    index: &FileIndex,
    partition: &Partition,
    files: &[&Keyed],
    pinned: &HashSet<&str>,
    metadata: &Metadata,
) -> PartitionFiles {
    let mut rows_reached = HashMap::<_, u64>::new();
    for file in &partition.data {
        for (delete, _) in index.position_deletes(partition, &file.entry) {
            *rows_reached.entry(Arc::as_ptr(delete)).or_default() += file.entry.records;
        }
    }
    let now = chrono::Utc::now().timestamp_millis();
    let describe = |file: &&Keyed| {
        let (entry, mut candidate, mut deleted) = (&file.entry, Candidate::default(), 0.0);
        (candidate.bytes, candidate.records) = (entry.bytes, entry.records);
        let mut loose_files = 0;
        for (delete, is_shared) in index.position_deletes(partition, entry) {
            let share = entry.records as f64
                / rows_reached.get(&Arc::as_ptr(delete)).map_or(1, |rows| *rows.max(&1)) as f64;
            candidate.position_delete_files += 1;
            if !pinned.contains(delete.id()) {
                loose_files += 1;
                candidate.has_foldable_deletes |= is_shared || loose_files > 1;
            }
            deleted += delete.records as f64 * share;
        }
        candidate.deleted_records = deleted.round() as u64;
        let mut reaching = index
            .equality_deletes(partition)
            .rev()
            .filter(|delete| delete.reaches(file))
            .peekable();
        candidate.has_equality_deletes = reaching.peek().is_some();
        candidate.has_foldable_deletes |=
            reaching.any(|delete| !pinned.contains(delete.entry.id()));
        candidate.is_outdated = partition.spec.spec.spec_id != metadata.default_spec.spec.spec_id;
        // A file whose snapshot has expired is older than any interval that matters.
        let added = metadata.added_ms(entry);
        candidate.age = Duration::from_millis(now.saturating_sub(added).max(0) as u64);
        candidate
    };
    let mut surveyed = PartitionFiles::default();
    surveyed.files = files.iter().map(describe).collect();
    for delete in index
        .equality_deletes(partition)
        .filter(|delete| files.iter().any(|file| delete.reaches(file)))
    {
        surveyed.equality_delete_files += 1;
        surveyed.equality_delete_records += delete.entry.records;
    }
    surveyed
}

pub(crate) fn health(index: &FileIndex, metadata: &Metadata, policy: &Policy) -> Health {
    let describe = |partition: &Partition| {
        let files: Vec<_> = partition.data.iter().collect();
        let delete_files = index.deletes_of(partition, &files).len() as u64;
        (
            partition.spec.label(&partition.values),
            survey(index, partition, &files, &HashSet::new(), metadata),
            delete_files,
        )
    };
    let partitions: Vec<_> = index.partitions.iter().map(describe).collect();
    let mut health = policy
        .health(partitions.iter().map(|(label, files, deletes)| (label.as_str(), files, *deletes)));
    health.delete_files = index.deletes.len() as u64;
    health.delete_bytes = index.deletes.iter().map(|delete| delete.bytes).sum();
    health.delete_records = index.deletes.iter().map(|delete| delete.records).sum();
    if !index.dangling_deletes().is_empty() {
        health.advice = health.advice.max(Some(OptimizeMode::Minor));
    }
    health
}
