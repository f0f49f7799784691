//! How much of a Spark cluster a compaction gets.

use amoro_api::units::parse_size;
use amoro_api::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What is not set is the group's, or else Spark's own default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SparkOptions {
    /// One of those that the service's `spark.masters` lists, such as `yarn`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    master: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    executors: Option<u32>,
    /// Of each executor. A core runs one task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cores: Option<u32>,
    /// For each running task, such as `2GiB`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<String>,
}

impl SparkOptions {
    pub fn or(&self, group: &Self) -> Self {
        Self {
            master: self.master.clone().or(group.master.clone()),
            executors: self.executors.or(group.executors),
            cores: self.cores.or(group.cores),
            memory: self.memory.clone().or(group.memory.clone()),
        }
    }

    /// These come over HTTP, so a master must be one that the configuration names.
    pub fn to_flags(&self, masters: &[String]) -> Result<Vec<String>> {
        if self.master.as_ref().is_some_and(|master| !masters.contains(master)) {
            let message = format!(
                "`master` must be one of `spark.masters` under [service]: [{}]",
                masters.join(", ")
            );
            return Err(Error::new(ErrorKind::Denied, message));
        }
        if self.executors == Some(0) || self.cores == Some(0) {
            return Err(Error::invalid("`executors` and `cores` must be 1 or more"));
        }
        let cores = u64::from(self.cores.unwrap_or(1));
        let mebibytes =
            self.memory.as_deref().map(parse_size).transpose()?.map(|bytes| bytes >> 20);
        let settings = [
            ("spark.master", self.master.clone().or(masters.first().cloned())),
            ("spark.executor.instances", self.executors.map(|count| count.to_string())),
            ("spark.cores.max", self.executors.map(|count| (u64::from(count) * cores).to_string())),
            (
                "spark.executor.cores",
                self.cores.or(self.executors.and(Some(1))).map(|n| n.to_string()),
            ),
            // Tasks run beside the JVM, so that is where a container needs the room.
            (
                "spark.executor.memoryOverhead",
                mebibytes
                    .map(|each| format!("{}m", each.saturating_mul(cores).saturating_add(384))),
            ),
        ];
        let given =
            settings.into_iter().filter_map(|(key, value)| Some(format!("{key}={}", value?)));
        Ok(given.flat_map(|setting| ["--conf".into(), setting]).collect())
    }
}
