//! What the timeline's files hold.

use std::collections::BTreeMap;

use amoro_api::{Context, Error, Properties, Result, StoredFile};
use amoro_optimizer::Places;
use amoro_optimizer::avro::{Container, ContainerWriter, Encoder, Shape};
use amoro_optimizer::overlay::Tally;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::schemas;
use crate::config::Config;
use crate::names::{bare, log_name};
use crate::view::{GroupId, Slice};

/// In a commit's extra metadata: the release of ours that made it.
pub(crate) const WRITER_KEY: &str = "amoro.version";
/// In a plan's extra metadata: the run that is to complete it or take it back.
pub(crate) const PLAN_KEY: &str = "amoro.plan-id";

/// A file of the timeline, in Avro or in JSON. An empty one is null.
pub(crate) fn decode(file: &[u8]) -> Result<Value> {
    if file.is_empty() {
        return Ok(Value::Null);
    }
    if !file.starts_with(b"Obj") {
        return serde_json::from_slice(file)
            .map_err(|e| Error::corrupt("it is cut short or damaged").with_source(e));
    }
    let (container, mut first) = (Container::open(file)?, None);
    let shape = Shape::parse(&container.schema()?)?;
    container
        .records(|_, input| shape.to_json(input).map(|record| _ = first.get_or_insert(record)))?;
    first.ok_or_else(|| Error::corrupt("it is cut short"))
}

pub(crate) fn encode(schema: &Value, record: &Value) -> Result<Bytes> {
    let mut out = Encoder::default();
    Shape::parse(schema)?.put_json(record, &mut out)?;
    Ok(ContainerWriter::plain(&schema.to_string(), 1, &out.0).into())
}

/// Nearly any field can be null, which counts as absent.
pub(crate) fn typed<T: DeserializeOwned + Default>(mut value: Value) -> Result<T> {
    fn drop_nulls(value: &mut Value) {
        match value {
            Value::Object(entries) => entries.retain(|_, entry| {
                drop_nulls(entry);
                !entry.is_null()
            }),
            Value::Array(items) => items.iter_mut().for_each(drop_nulls),
            _ => {}
        }
    }
    drop_nulls(&mut value);
    let read = serde_json::from_value::<Option<T>>(value);
    read.map(Option::unwrap_or_default)
        .map_err(|e| Error::corrupt("a field has an unexpected type").with_source(e))
}

pub(crate) async fn read<T: DeserializeOwned + Default + Send + 'static>(
    file: &StoredFile,
    context: &Context,
) -> Result<T> {
    let bytes = context.storage().read(&file.location).await?;
    context.compute(move || typed(decode(&bytes)?)).await.map_err(|e| e.context(&file.location))
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CommitMetadata {
    pub partition_to_write_stats: BTreeMap<String, Vec<WriteStat>>,
    pub compacted: bool,
    pub extra_metadata: Properties,
    pub operation_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_to_replace_file_ids: Option<BTreeMap<String, Vec<String>>>,
}

/// Counts are signed because some writers put -1 for unknown.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WriteStat {
    pub file_id: String,
    pub path: String,
    pub partition_path: String,
    pub prev_commit: String,
    pub num_writes: i64,
    pub num_deletes: i64,
    pub num_update_writes: i64,
    pub num_inserts: i64,
    pub total_write_bytes: i64,
    pub total_write_errors: i64,
    pub file_size_in_bytes: i64,
    pub total_log_records: i64,
    pub total_log_files_compacted: i64,
    pub total_log_size_compacted: i64,
    pub total_updated_records_compacted: i64,
    pub total_log_blocks: i64,
    pub total_corrupt_log_block: i64,
    pub total_rollback_blocks: i64,
    pub runtime_stats: RuntimeStats,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prev_base_file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_version: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_offset: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_files: Option<Vec<String>>,
}

/// In milliseconds.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RuntimeStats {
    pub total_scan_time: i64,
    pub total_upsert_time: i64,
    pub total_create_time: i64,
}

impl WriteStat {
    /// Of a new file group's first file.
    pub fn new(partition: &str, file_id: &str, name: &str, bytes: u64) -> Self {
        Self {
            file_id: file_id.into(),
            path: if partition.is_empty() { name.into() } else { format!("{partition}/{name}") },
            partition_path: partition.into(),
            prev_commit: "null".into(),
            total_write_bytes: bytes as i64,
            file_size_in_bytes: bytes as i64,
            ..Self::default()
        }
    }

    /// Of the log that the instant `time` adds to a group's newest slice, after `earlier` ones.
    pub fn of_log(
        config: &Config,
        (partition, file_id): &GroupId,
        slice: &Slice,
        time: &str,
        earlier: u32,
        bytes: u64,
    ) -> Self {
        let (instant, version, base) = match config.has_completion_times() {
            true => (time, 1 + earlier, None),
            false => {
                (slice.instant.as_str(), slice.next_log_version() + earlier, slice.base.as_ref())
            }
        };
        let name = log_name(file_id, instant, version);
        Self {
            prev_commit: instant.into(),
            log_version: Some(version.into()),
            log_offset: Some(0),
            base_file: Some(base.map_or("", |file| file.location.name()).into()),
            log_files: Some(vec![name.clone()]),
            ..Self::new(partition, file_id, &name, bytes)
        }
    }

    /// Makes it that of a base file that merged changes into `slice`.
    pub fn follow(&mut self, slice: &Slice, tally: &Tally, elapsed_ms: i64) {
        if let Some(base) = &slice.base {
            (self.prev_commit, self.prev_base_file) =
                (slice.instant.clone(), Some(base.location.name().into()));
        }
        (self.num_inserts, self.num_update_writes, self.num_deletes) =
            (tally.inserted as i64, tally.updated as i64, tally.deleted as i64);
        self.runtime_stats.total_upsert_time = elapsed_ms;
    }

    pub fn name(&self) -> &str {
        bare(&self.path)
    }
}

impl CommitMetadata {
    /// A commit of ours. `schema` is the table's, without the meta columns.
    pub fn new(operation: &str, schema: &Value, stats: Vec<WriteStat>) -> Self {
        let mut commit = Self {
            operation_type: operation.into(),
            compacted: operation == "COMPACT",
            ..Self::default()
        };
        commit.extra_metadata = [
            ("schema".into(), schema.to_string()),
            (WRITER_KEY.into(), env!("CARGO_PKG_VERSION").into()),
        ]
        .into();
        for stat in stats {
            commit
                .partition_to_write_stats
                .entry(stat.partition_path.clone())
                .or_default()
                .push(stat);
        }
        commit
    }

    /// Of an inflight write: the partition, the id and the slice of each file group that it will change.
    pub fn planned<'a>(
        operation: &str,
        groups: impl IntoIterator<Item = (&'a str, &'a str, &'a str)>,
    ) -> Self {
        let mut commit = Self { operation_type: operation.into(), ..Self::default() };
        for (partition, file_id, slice) in groups {
            let stat = WriteStat {
                file_id: file_id.into(),
                prev_commit: slice.into(),
                ..WriteStat::default()
            };
            commit.partition_to_write_stats.entry(partition.into()).or_default().push(stat);
        }
        commit
    }

    pub fn stats(&self) -> impl Iterator<Item = (&str, &WriteStat)> + Send {
        let partitions = self.partition_to_write_stats.iter();
        partitions
            .flat_map(|(partition, stats)| stats.iter().map(move |stat| (partition.as_str(), stat)))
    }

    /// The partition and id of each file group that it hides.
    pub fn replaced(&self) -> impl Iterator<Item = (&str, &str)> + Send {
        let partitions = self.partition_to_replace_file_ids.iter().flatten();
        partitions.flat_map(|(partition, ids)| {
            ids.iter().map(move |id| (partition.as_str(), id.as_str()))
        })
    }

    pub fn places(&self) -> Places {
        let written = self.stats().map(|(partition, stat)| (partition, stat.file_id.as_str()));
        written
            .chain(self.replaced())
            .map(|(partition, id)| (partition.into(), Some(id.into())))
            .collect()
    }

    /// Whether it changed no rows.
    pub fn is_service(&self) -> bool {
        self.compacted
            || ["COMPACT", "CLUSTER", "LOG_COMPACT"].contains(&self.operation_type.as_str())
    }

    pub fn is_ours(&self) -> bool {
        self.extra_metadata.contains_key(WRITER_KEY)
    }

    pub fn encode(&self, config: &Config) -> Result<Bytes> {
        let mut record = serde_json::json!(self);
        let stats = record["partitionToWriteStats"]
            .as_object_mut()
            .into_iter()
            .flat_map(|stats| stats.values_mut());
        for stat in stats.filter_map(Value::as_array_mut).flatten().filter_map(Value::as_object_mut)
        {
            // A planned write has no file yet.
            if stat["path"] == "" {
                stat.retain(|key, _| {
                    !["path", "partitionPath", "runtimeStats"].contains(&key.as_str())
                });
            }
            match config.has_completion_times() {
                true => stat
                    .extend(["totalLogReadTimeMs", "numUpdates"].map(|key| (key.into(), 0.into()))),
                false => drop(stat.remove("prevBaseFile")),
            }
        }
        if !config.has_completion_times() {
            return Ok(format!("{record:#}").into());
        }
        record["version"] = Value::Null;
        encode(&schemas::commit(self.partition_to_replace_file_ids.is_some()), &record)
    }
}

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
    pub fn target(&self) -> super::Instant {
        let RolledBack { commit_time, action } = &self.instant_to_rollback;
        super::Instant { time: commit_time.clone(), action: action.clone(), ..Default::default() }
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

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SavedFiles {
    pub savepoint_data_file: Vec<String>,
}
