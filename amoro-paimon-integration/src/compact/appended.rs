//! Which files of an append table to rewrite together.

use std::sync::Arc;
use std::time::Duration;

use amoro_api::OptimizeMode;
use amoro_optimizer::{Candidate, PartitionFiles, Policy};

use crate::contents::{Bucket, Vector};
use crate::manifest::Entry;

pub(super) fn survey(bucket: &Bucket, files: &[Arc<Entry>]) -> PartitionFiles {
    let mut survey = PartitionFiles::default();
    for Entry { file, .. } in files.iter().map(AsRef::as_ref) {
        let mut candidate = Candidate::default();
        let vector = bucket.vectors.get(&file.name);
        candidate.bytes = file.bytes;
        candidate.records = file.rows;
        candidate.is_outdated = !file.is_parquet();
        candidate.position_delete_files = vector.is_some().into();
        candidate.deleted_records = vector.map_or(0, Vector::rows);
        candidate.age = Duration::from_millis(file.age_ms().unwrap_or(0).max(0) as u64);
        survey.files.push(candidate);
    }
    survey
}

/// A bucket promises its readers the order of its rows, so only neighbours are joined.
pub(super) fn neighbours(
    files: &[Candidate],
    policy: &Policy,
    large_bytes: u64,
    mode: OptimizeMode,
) -> Vec<Vec<usize>> {
    let is_worn = |file: &Candidate| match mode {
        OptimizeMode::Full => file.has_deletes() || file.is_outdated,
        OptimizeMode::Minor => false,
        _ => file.deleted_records as f64 > file.records as f64 * policy.duplicate_ratio,
    };
    let mut groups = vec![Vec::new()];
    let mut bytes = 0;
    for (at, file) in files.iter().enumerate() {
        let is_taken = file.bytes < large_bytes || is_worn(file);
        if !is_taken || bytes >= policy.target_bytes.saturating_mul(2) {
            groups.push(Vec::new());
            bytes = 0;
        }
        if let Some(group) = groups.last_mut().filter(|_| is_taken) {
            group.push(at);
            bytes += file.bytes;
        }
    }
    groups.retain(|group| group.len() > 1 || group.iter().any(|at| is_worn(&files[*at])));
    groups
}
