//! Amoro's health score, and the picture of a table's files.

use amoro_api::{Health, OptimizeMode, PartitionHealth, SizeClass};

use crate::{PartitionFiles, Policy};

const LISTED_PARTITIONS: usize = 10;

impl Policy {
    /// The health of partitions, each given with its name and its number of delete files.
    /// The caller adds the table's totals of deletes.
    pub fn health<'a>(
        &self,
        partitions: impl Iterator<Item = (&'a str, &'a PartitionFiles, u64)>,
    ) -> Health {
        let mut health = Health::default();
        health.target_file_bytes = self.target_bytes;
        let (fragment, target) = (self.fragment_bytes, self.target_bytes);
        let mut limits = vec![
            fragment / 256,
            fragment / 16,
            fragment,
            self.undersized_bytes,
            target.saturating_mul(2),
        ];
        limits.dedup();
        for limit in limits.into_iter().filter(|limit| *limit > 0).map(Some).chain([None]) {
            let mut class = SizeClass::default();
            class.up_to_bytes = limit;
            health.file_sizes.push(class);
        }

        let mut scores = 0;
        for (name, partition, delete_files) in
            partitions.filter(|(_, partition, _)| !partition.files.is_empty())
        {
            let mut summary = PartitionHealth::default();
            summary.partition = name.to_owned();
            summary.score = self.score(partition);
            summary.delete_files = delete_files;
            for file in &partition.files {
                summary.data_files += 1;
                summary.data_bytes += file.bytes;
                summary.data_records += file.records;
                let fits = |class: &&mut SizeClass| {
                    class.up_to_bytes.is_none_or(|limit| file.bytes <= limit)
                };
                if let Some(class) = health.file_sizes.iter_mut().find(fits) {
                    class.files += 1;
                    class.bytes += file.bytes;
                }
            }
            health.partitions += 1;
            health.data_files += summary.data_files;
            health.data_bytes += summary.data_bytes;
            health.data_records += summary.data_records;
            scores += u64::from(summary.score);
            health.largest_partitions.push(summary.clone());
            let advice =
                self.select(partition, OptimizeMode::Major).iter().map(|group| group.mode).max();
            health.advice = health.advice.max(advice);
            health.worst_partitions.extend(advice.map(|_| summary));
        }
        health.score = scores.checked_div(health.partitions).unwrap_or(100) as u8;
        health.worst_partitions.sort_by_key(|worst| {
            (worst.score, std::cmp::Reverse(worst.data_files + worst.delete_files))
        });
        health.worst_partitions.truncate(LISTED_PARTITIONS);
        health.largest_partitions.sort_by_key(|large| std::cmp::Reverse(large.data_records));
        health.largest_partitions.truncate(LISTED_PARTITIONS);
        health
    }

    /// 40 points for file sizes, 40 for equality deletes and 20 for position deletes. They are
    /// lost in full only by a partition with enough files to trigger a minor optimize.
    fn score(&self, partition: &PartitionFiles) -> u8 {
        let share = |part: f64, whole: f64| if part <= 0.0 { 0.0 } else { (part / whole).min(1.0) };
        let sum = |of: fn(&crate::Candidate) -> u64| {
            partition.files.iter().map(|file| of(file) as f64).sum::<f64>()
        };
        let files = partition.files.len() as f64;
        let bytes = sum(|file| file.bytes);
        let rows = sum(|file| file.records).max(1.0);
        let all_files =
            files + partition.equality_delete_files as f64 + sum(|file| file.position_delete_files);
        let weight =
            if all_files <= 1.0 { 0.0 } else { share(all_files, self.minor_file_count as f64) };
        // Against what the partition could reach: one that is smaller than a file is not at fault.
        let small = 1.0 - share(bytes / files, bytes.min(self.undersized_bytes as f64));
        let equality = share(partition.equality_delete_records as f64 / rows, self.duplicate_ratio);
        let position = share(sum(|file| file.deleted_records) / rows, 2.0 * self.duplicate_ratio);
        let points = |most: f64, fault: f64| (most * (1.0 - weight * fault)).ceil() as u8;
        points(40.0, small) + points(40.0, equality) + points(20.0, position)
    }
}
