//! What a write or a service did, file by file.

use std::collections::BTreeMap;

use amoro_api::{Properties, Result};
use amoro_optimizer::Places;
use amoro_optimizer::overlay::Tally;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{WRITER_KEY, encode};
use crate::config::Config;
use crate::names::{bare, log_name};
use crate::timeline::schemas;
use crate::view::{GroupId, Slice};

/// No file has more records, and sums of many such counts still fit 64 bits.
const MAX_RECORDS: i64 = 1 << 47;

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
            false => (
                slice.instant.as_str(),
                slice.next_log_version().saturating_add(earlier),
                slice.base.as_ref(),
            ),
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
            self.prev_commit = slice.instant.clone();
            self.prev_base_file = Some(base.location.name().into());
        }
        self.num_inserts = tally.inserted as i64;
        self.num_update_writes = tally.updated as i64;
        self.num_deletes = tally.deleted as i64;
        self.runtime_stats.total_upsert_time = elapsed_ms;
    }

    /// Those in its file. A log holds its deletes as records too.
    pub fn records(&self) -> u64 {
        let deletes = if self.name().starts_with('.') { self.num_deletes } else { 0 };
        (self.num_writes.clamp(0, MAX_RECORDS) + deletes.clamp(0, MAX_RECORDS)) as u64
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
