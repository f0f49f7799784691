//! The files that may be merged with each other: those of one partition and one node.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use amoro_api::{Location, OptimizeMode, Result};
use amoro_optimizer::{Candidate, PartitionFiles, Policy, Treatment};

use crate::contents::{File, Role};
use crate::node::Node;
use crate::settings::{BASE_BUCKETS, buckets};
use crate::state::State;

pub(crate) struct Lot<'a> {
    /// On the base store's level, or above it.
    pub node: Node,
    pub files: Vec<&'a File>,
    /// The same files.
    pub described: PartitionFiles,
    /// Those that may reach them.
    pub deletes: Vec<&'a File>,
    /// Hive reads them, so they stay as they are until the partition is published.
    pub is_hives: bool,
}

/// What one task does.
pub(super) struct Group<'a> {
    pub treatment: Treatment,
    pub mode: OptimizeMode,
    pub files: Vec<&'a File>,
}

impl<'a> Lot<'a> {
    /// `files` are all of a partition, of which Hive reads those in `hives_folder`.
    pub fn all(
        state: &State,
        files: &[&'a File],
        hives_folder: Option<&Location>,
    ) -> Result<Vec<Self>> {
        let buckets = buckets(&state.settings, &BASE_BUCKETS)?;
        let nodes_part_keys = state.nodes_part_keys();
        let (mut by_node, mut sharers) = (BTreeMap::<_, Vec<_>>::new(), HashMap::<_, u64>::new());
        for file in files.iter().filter(|file| file.has_rows()) {
            let is_hives = crate::hive::reads(state, hives_folder, file)?;
            by_node.entry((file.node.within(buckets), is_hives)).or_default().push(*file);
            file.stored.deletes.iter().for_each(|one| *sharers.entry(&one.path).or_default() += 1);
        }
        let lot = |((node, is_hives), own): ((Node, bool), Vec<&'a File>)| {
            let reaches =
                |file: &&File| !file.has_rows() && (!nodes_part_keys || file.node.overlaps(node));
            let deletes = Vec::from_iter(files.iter().copied().filter(reaches));
            let newest = deletes.iter().max_by_key(|file| file.transaction);
            let describe = |file: &&File| {
                let stored = &file.stored;
                let mut candidate = Candidate::default();
                (candidate.bytes, candidate.records) = (stored.bytes, stored.records);
                candidate.position_delete_files = stored.deletes.len() as u64;
                candidate.deleted_records =
                    stored.deletes.iter().map(|one| one.records / sharers[&one.path]).sum();
                // A change file cannot stay, and this has it picked.
                candidate.has_equality_deletes =
                    file.is_change() || newest.is_some_and(|newest| file.yields_to(newest));
                candidate.has_foldable_deletes = candidate.has_equality_deletes
                    || stored.deletes.len() > 1
                    || stored.deletes.iter().any(|one| one.is_shared);
                let age_ms = crate::now_ms().saturating_sub(stored.added_ms).max(0);
                candidate.age = Duration::from_millis(age_ms as u64);
                candidate
            };
            let mut described = PartitionFiles::default();
            described.files = own.iter().map(describe).collect();
            described.equality_delete_files = deletes.len() as u64;
            described.equality_delete_records =
                deletes.iter().map(|file| file.stored.records).sum();
            Self { node, files: own, described, deletes, is_hives }
        };
        Ok(by_node.into_iter().map(lot).collect())
    }

    /// Every change file is in a rewrite, and every file that a change may delete from in some group.
    pub(super) fn groups(&self, policy: &Policy, mode: OptimizeMode) -> Vec<Group<'a>> {
        let minor = |treatment, files| Group { treatment, mode: OptimizeMode::Minor, files };
        if self.is_hives {
            let all = self.files.iter().zip(&self.described.files);
            let folded = all.filter(|(_, about)| about.has_foldable_deletes).map(|(file, _)| *file);
            let group = minor(Treatment::DeletesOnly, folded.collect());
            return if group.files.is_empty() { Vec::new() } else { vec![group] };
        }
        let mut groups = Vec::new();
        for group in policy.select(&self.described, mode) {
            let mut files = Vec::from_iter(group.files.iter().map(|at| self.files[*at]));
            if group.treatment == Treatment::DeletesOnly {
                let large = files.extract_if(.., |file| file.role == Role::Inserts);
                groups.extend(large.map(|file| minor(Treatment::Rewrite, vec![file])));
            }
            groups.push(Group { treatment: group.treatment, mode: group.mode, files });
        }
        groups.retain(|group| !group.files.is_empty());
        groups
    }
}
