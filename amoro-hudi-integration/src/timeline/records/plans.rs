//! The plans of services, cleans and rollbacks, and savepoints: as much as we read of each.

use std::collections::BTreeMap;

use amoro_api::Properties;
use amoro_optimizer::Places;
use serde::Deserialize;

use crate::names::bare;
use crate::timeline::Instant;

/// A slice in the plan of a compaction or a clustering.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PlannedSlice {
    pub partition_path: String,
    pub file_id: String,
    pub data_file_path: String,
    pub delta_file_paths: Vec<String>,
    pub bootstrap_file_path: String,
}

impl PlannedSlice {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.delta_file_paths.iter().chain([&self.data_file_path]).map(|path| bare(path))
    }
}

/// What was requested of a compaction, which has operations, or of a replace commit.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Request {
    pub operations: Vec<PlannedSlice>,
    pub clustering_plan: Option<ClusteringPlan>,
    pub extra_metadata: Properties,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClusteringPlan {
    pub input_groups: Vec<ClusteringGroup>,
    pub strategy: ClusteringStrategy,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ClusteringGroup {
    pub slices: Vec<PlannedSlice>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClusteringStrategy {
    pub strategy_class_name: String,
    pub strategy_params: Properties,
}

impl Request {
    pub fn slices(&self) -> impl Iterator<Item = &PlannedSlice> + Send {
        let groups = self.clustering_plan.iter().flat_map(|plan| &plan.input_groups);
        self.operations.iter().chain(groups.flat_map(|group| &group.slices))
    }

    pub fn places(&self) -> Places {
        self.slices()
            .map(|slice| (slice.partition_path.clone(), Some(slice.file_id.clone())))
            .collect()
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CleanerPlan {
    pub earliest_instant_to_retain: RetainedInstant,
    pub last_completed_commit_timestamp: String,
    pub policy: String,
    pub files_to_be_deleted_per_partition: BTreeMap<String, Vec<String>>,
    pub file_paths_to_be_deleted_per_partition: BTreeMap<String, Vec<CleanFile>>,
    pub extra_metadata: Properties,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct RetainedInstant {
    pub timestamp: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CleanFile {
    pub file_path: String,
}

impl CleanerPlan {
    /// Partitions and bare names.
    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> + Send {
        let old = self
            .files_to_be_deleted_per_partition
            .iter()
            .flat_map(|(partition, paths)| paths.iter().map(move |path| (partition, path)));
        let new =
            self.file_paths_to_be_deleted_per_partition.iter().flat_map(|(partition, files)| {
                files.iter().map(move |file| (partition, &file.file_path))
            });
        old.chain(new).map(|(partition, path)| (partition.as_str(), bare(path)))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RollbackPlan {
    pub instant_to_rollback: RolledBack,
}

impl RollbackPlan {
    /// Its instant, once that has no files left.
    pub fn target(&self) -> Instant {
        let RolledBack { commit_time, action } = &self.instant_to_rollback;
        Instant { time: commit_time.clone(), action: action.clone(), ..Default::default() }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RolledBack {
    pub commit_time: String,
    pub action: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Savepoint {
    pub savepointed_by: String,
    pub comments: String,
    pub partition_metadata: BTreeMap<String, SavedFiles>,
}

impl Savepoint {
    /// Of ours.
    pub const AUTHOR: &str = "amoro";

    /// A savepoint has no name but its `time`, so ours keep one in their comment.
    pub fn name<'a>(&'a self, time: &'a str) -> &'a str {
        let is_named = self.savepointed_by == Self::AUTHOR && !self.comments.is_empty();
        if is_named { &self.comments } else { time }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SavedFiles {
    pub savepoint_data_file: Vec<String>,
}
