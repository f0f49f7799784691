//! Picks the files of a partition that are worth compacting, and packs them into tasks.
//!
//! Every task cuts the number of files or of deletes, or brings a file up to date, so that
//! compaction settles.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use amoro_api::OptimizeMode;

use crate::Policy;

/// A task holds this many rows for each equality delete that it must load.
const ROWS_PER_DELETE: u64 = 6;
/// Files with fewer rows cannot be split, however large they are.
const SPLITTABLE_ROWS: u64 = 1_000;

/// What selection needs to know of a data file.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Candidate {
    /// Its size.
    pub bytes: u64,
    /// Its rows.
    pub records: u64,
    /// The position delete files that apply to it.
    pub position_delete_files: u64,
    /// Whether folding its deletes into one file of its own would let another delete file go.
    pub has_foldable_deletes: bool,
    /// Its rows that position deletes name; a shared file is split by the data files' rows.
    pub deleted_records: u64,
    /// Whether an equality delete may apply to it.
    pub has_equality_deletes: bool,
    /// Whether it has another codec or partitioning than the table now asks for.
    pub is_outdated: bool,
    /// The time since it was added.
    pub age: Duration,
}

impl Candidate {
    /// Whether any delete may apply to it.
    pub fn has_deletes(&self) -> bool {
        self.position_delete_files > 0 || self.has_equality_deletes
    }
}

/// The files of one partition.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct PartitionFiles {
    /// In the order of writing, which the output keeps.
    pub files: Vec<Candidate>,
    /// The equality delete files that apply to any of them.
    pub equality_delete_files: u64,
    /// Their records.
    pub equality_delete_records: u64,
}

/// What a task does with its files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Treatment {
    /// Replaces them with files of their live rows.
    Rewrite,
    /// Keeps them, and folds the deletes of each into one file of positions.
    DeletesOnly,
}

/// The files of one task.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileGroup {
    /// What happens to them.
    pub treatment: Treatment,
    /// The least mode that does this.
    pub mode: OptimizeMode,
    /// Indices into [`PartitionFiles::files`].
    pub files: Vec<usize>,
}

impl Policy {
    /// The tasks of a partition under `mode`.
    pub fn select(&self, partition: &PartitionFiles, mode: OptimizeMode) -> Vec<FileGroup> {
        use OptimizeMode::{Full, Major, Minor};
        let files = &partition.files;
        let (mut pool, mut undersized, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        for (index, file) in files.iter().enumerate() {
            match self.needs_rewrite(file).filter(|least| *least <= mode) {
                Some(least) => pool.push((index, least)),
                None if mode >= Major && file.bytes <= self.undersized_bytes => {
                    undersized.push(index)
                }
                None => kept.push(index),
            }
        }

        let is_worthwhile = |group: &[usize]| match group {
            [only] => {
                files[*only].has_deletes() || (mode == Full && self.is_misshapen(&files[*only]))
            }
            _ => !group.is_empty(),
        };
        let mut groups = Vec::new();
        let task_rows = if self.task_size_is_set {
            0
        } else {
            partition.equality_delete_records.saturating_mul(ROWS_PER_DELETE)
        };
        for group in
            self.split_in_order(pool.iter().map(|(index, _)| *index).collect(), files, task_rows)
        {
            if is_worthwhile(&group) {
                let least = group
                    .iter()
                    .filter_map(|index| self.needs_rewrite(&files[*index]))
                    .max()
                    .unwrap_or(Minor);
                groups.push(FileGroup { treatment: Treatment::Rewrite, mode: least, files: group });
            } else if mode == Full {
                // A lone fragment is not worth a rewrite of a larger file, unless all is asked for.
                undersized.extend(group);
            }
        }
        for bin in self.pack(undersized, files) {
            match bin[..] {
                [only] => kept.push(only),
                _ => groups.push(FileGroup {
                    treatment: Treatment::Rewrite,
                    mode: Major,
                    files: bin,
                }),
            }
        }
        kept.retain(|index| files[*index].has_foldable_deletes);
        kept.sort_unstable();
        let folds = self.split_in_order(kept, files, task_rows).into_iter();
        groups.extend(folds.map(|files| FileGroup {
            treatment: Treatment::DeletesOnly,
            mode: Minor,
            files,
        }));
        groups
    }

    /// One task for all of a partition, so that its files end up with ranges of their own, or none
    /// if they are `in_order` as a whole and of about the right size.
    pub fn select_whole(&self, partition: &PartitionFiles, in_order: bool) -> Vec<FileGroup> {
        let files = &partition.files;
        let mean = files.iter().map(|file| file.bytes).sum::<u64>() / files.len().max(1) as u64;
        let is_fine = in_order
            && (files.len() < 2 || mean >= self.target_bytes / 3)
            && !files.iter().any(|file| file.has_deletes() || self.is_misshapen(file));
        let all = FileGroup {
            treatment: Treatment::Rewrite,
            mode: OptimizeMode::Full,
            files: (0..files.len()).collect(),
        };
        Vec::from_iter((!is_fine && !files.is_empty()).then_some(all))
    }

    /// The mode whose trigger a partition has reached, if any.
    ///
    /// Intervals count from when the files that need care were added, so they need no record of
    /// earlier runs, hold for each partition, and fire on a quiet table too.
    pub fn due_mode(&self, partition: &PartitionFiles) -> Option<OptimizeMode> {
        let files = &partition.files;
        let waited = |interval: Option<Duration>, mode| {
            let mut picked = self.select(partition, mode).into_iter().flat_map(|group| group.files);
            interval.is_some_and(|interval| picked.any(|index| files[index].age > interval))
        };
        if !self.enabled {
            return None;
        }
        if waited(self.full_interval, OptimizeMode::Full) {
            return Some(OptimizeMode::Full);
        }
        let (fragments, segments): (Vec<_>, Vec<_>) =
            files.iter().partition(|file| file.bytes <= self.fragment_bytes);
        let small_files = fragments.len() as u64 + partition.equality_delete_files;
        let mut undersized: Vec<_> = segments
            .iter()
            .map(|file| file.bytes)
            .filter(|bytes| *bytes <= self.undersized_bytes)
            .collect();
        undersized.sort_unstable();
        let is_due = small_files >= self.minor_file_count
            || (small_files > 1 && waited(self.minor_interval, OptimizeMode::Minor))
            || segments
                .iter()
                .any(|file| file.position_delete_files > 1 || self.is_over_deleted(file))
            || (undersized.iter().sum::<u64>() >= self.target_bytes
                && undersized.iter().take(2).sum::<u64>() <= self.target_bytes);
        // As in Amoro, minor and major are labels: either trigger brings every treatment.
        is_due.then_some(OptimizeMode::Major)
    }

    /// The least mode that rewrites the file for its own sake.
    fn needs_rewrite(&self, file: &Candidate) -> Option<OptimizeMode> {
        if file.bytes <= self.fragment_bytes {
            Some(OptimizeMode::Minor)
        } else if self.is_over_deleted(file) {
            Some(OptimizeMode::Major)
        } else {
            (file.has_deletes() || self.is_misshapen(file)).then_some(OptimizeMode::Full)
        }
    }

    fn is_over_deleted(&self, file: &Candidate) -> bool {
        file.deleted_records as f64 > file.records as f64 * self.duplicate_ratio
    }

    fn is_misshapen(&self, file: &Candidate) -> bool {
        let is_oversized = file.bytes / 2 > self.target_bytes && file.records >= SPLITTABLE_ROWS;
        (file.is_outdated || is_oversized)
            && (self.rewrite_all || file.bytes <= self.undersized_bytes)
    }

    /// Cuts files into tasks of even size, without reordering them.
    fn split_in_order(
        &self,
        indices: Vec<usize>,
        files: &[Candidate],
        least_rows: u64,
    ) -> Vec<Vec<usize>> {
        let total = |of: fn(&Candidate) -> u64| {
            indices.iter().map(|index| of(&files[*index])).fold(0u64, u64::saturating_add)
        };
        let bytes = total(|file| file.bytes);
        // Small files shrink, so rounding up would leave undersized ones for another pass.
        let rounding =
            if self.task_size_is_set { self.task_bytes - 1 } else { self.task_bytes / 2 };
        // Each task loads the partition's equality deletes, so many of those call for few tasks.
        let tasks = (bytes.saturating_add(rounding) / self.task_bytes)
            .min(total(|file| file.records) / least_rows.max(1))
            .max(1);
        let share = bytes.div_ceil(tasks).max(1);
        let task_files =
            indices.len().div_ceil(indices.len().div_ceil(self.task_files).max(1)).max(2);
        let (mut groups, mut before, mut current) = (Vec::<Vec<usize>>::new(), 0u64, None);
        for index in indices {
            let task = before.saturating_add(files[index].bytes / 2) / share;
            before = before.saturating_add(files[index].bytes);
            match groups.last_mut() {
                Some(group) if current == Some(task) && group.len() < task_files => {
                    group.push(index)
                }
                _ => groups.push(vec![index]),
            }
            current = Some(task);
        }
        groups
    }

    /// Best fit, largest first, into bins of the target size. No two bins then fit into one.
    fn pack(&self, mut indices: Vec<usize>, files: &[Candidate]) -> Vec<Vec<usize>> {
        indices.sort_by_key(|index| Reverse(files[*index].bytes));
        let (mut bins, mut by_room) = (Vec::<Vec<usize>>::new(), BTreeSet::new());
        for index in indices {
            let bytes = files[index].bytes;
            let (room, bin) = by_room
                .range((bytes, 0)..)
                .next()
                .copied()
                .unwrap_or((self.target_bytes, bins.len()));
            by_room.remove(&(room, bin));
            by_room.insert((room.saturating_sub(bytes), bin));
            bins.resize(bins.len().max(bin + 1), Vec::new());
            bins[bin].push(index);
        }
        bins.iter_mut().for_each(|bin| bin.sort_unstable());
        bins
    }
}

#[cfg(test)]
mod tests {
    use OptimizeMode::{Full, Major, Minor};
    use Treatment::{DeletesOnly, Rewrite};
    use amoro_api::Settings;

    use super::*;

    fn policy() -> Policy {
        Policy::new(&Settings::default(), &crate::TARGET_SIZE).unwrap()
    }

    fn file(mebibytes: u64) -> Candidate {
        Candidate { bytes: mebibytes << 20, records: 10_000, ..Candidate::default() }
    }

    fn select(files: &[Candidate], mode: OptimizeMode) -> Vec<(Treatment, Vec<usize>)> {
        let partition = PartitionFiles { files: files.to_vec(), ..PartitionFiles::default() };
        policy()
            .select(&partition, mode)
            .into_iter()
            .map(|group| (group.treatment, group.files))
            .collect()
    }

    #[test]
    fn each_mode_goes_further() {
        let over_deleted =
            Candidate { position_delete_files: 1, deleted_records: 2_000, ..file(120) };
        let lightly_deleted =
            Candidate { position_delete_files: 1, deleted_records: 5, ..file(120) };
        let upserted =
            Candidate { has_equality_deletes: true, has_foldable_deletes: true, ..file(120) };
        let files = [
            file(1),
            file(2),
            file(40),
            file(50),
            file(128),
            over_deleted,
            lightly_deleted,
            upserted,
        ];
        assert_eq!(select(&files, Minor), [(Rewrite, vec![0, 1]), (DeletesOnly, vec![7])]);
        assert_eq!(
            select(&files, Major),
            [(Rewrite, vec![0, 1, 5]), (Rewrite, vec![2, 3]), (DeletesOnly, vec![7])]
        );
        assert_eq!(
            select(&files, Full),
            [
                (Rewrite, vec![0, 1, 5]),
                (Rewrite, vec![6]),
                (Rewrite, vec![7]),
                (Rewrite, vec![2, 3])
            ]
        );
    }

    #[test]
    fn files_that_cannot_become_fewer_stay() {
        assert_eq!(select(&[file(90), file(90), file(90), file(130)], Full), []);
        assert_eq!(select(&[file(1)], Full), []);
        let all_fragments = [("self-optimizing.fragment-ratio".into(), "1".into())].into();
        let policy = Policy::new(
            &Settings::new(all_fragments, Default::default(), Default::default()),
            &crate::TARGET_SIZE,
        )
        .unwrap();
        assert!(policy.needs_rewrite(&file(120)).is_none());
        assert_eq!(select(&[file(1), file(90)], Major), []);
    }

    #[test]
    fn triggers_wait_for_a_count_or_an_age() {
        let due = |count, age| {
            let files = vec![Candidate { age: Duration::from_secs(age), ..file(1) }; count];
            policy().due_mode(&PartitionFiles { files, ..PartitionFiles::default() })
        };
        assert_eq!([due(11, 3600), due(1, 9999)], [None, None]);
        assert_eq!([due(12, 0), due(2, 3601)], [Some(Major), Some(Major)]);
    }
}
