//! What a pending instant has left in storage, and the records of the rollback that erases it.

use std::collections::{BTreeMap, BTreeSet};

use amoro_api::{Cleanup, Context, Result, StoredFile};
use amoro_optimizer::sweep::{self, Garbage};
use bytes::Bytes;
use serde_json::{Value, json};

use super::files;
use crate::config::Config;
use crate::listing::Listing;
use crate::log::{self, Header};
use crate::metadata_table::FileChanges;
use crate::names::{Name, log_name};
use crate::state::State;
use crate::timeline::records::encode;
use crate::timeline::{Instant, schemas};
use crate::{gather, now_ms};

/// Before version 8, a slice in whose logs the instant wrote blocks. A command block cancels those.
struct Appended {
    partition: String,
    file_id: String,
    slice: String,
    logs: Vec<StoredFile>,
    next_version: u32,
    /// The name and size of the log with that command.
    command: Option<(String, u64)>,
}

/// What an instant has left in storage.
pub(crate) struct Traces {
    target: Instant,
    config: Config,
    started_ms: i64,
    /// By partition.
    files: BTreeMap<String, Vec<StoredFile>>,
    appended: Vec<Appended>,
}

impl Traces {
    /// It goes by the files' names and blocks, since not every writer leaves markers.
    pub async fn find(
        config: &Config,
        target: &Instant,
        listing: &Listing,
        context: &Context,
    ) -> Result<Self> {
        let mut files = BTreeMap::<_, Vec<_>>::new();
        let mut slices = BTreeMap::<_, Vec<_>>::new();
        let shares_logs = !config.has_completion_times();
        let listed = listing
            .0
            .iter()
            .flat_map(|(partition, files)| files.iter().map(move |file| (partition, file)));
        for (partition, file) in listed {
            let Some(name) = Name::parse(file.location.name()) else { continue };
            // Later writes name their logs after a compaction.
            let is_anothers = shares_logs
                && name.log_version.is_some()
                && (name.instant != target.time || target.action == "compaction");
            match name.log_version {
                Some(version) if is_anothers && target.action == "deltacommit" => {
                    slices
                        .entry((partition, name.file_id, name.instant))
                        .or_default()
                        .push((version, file));
                }
                _ if name.instant == target.time && !is_anothers => {
                    files.entry(partition.clone()).or_default().push(file.clone())
                }
                _ => {}
            }
        }
        let search = |((partition, file_id, slice), logs): ((&String, &str, &str), Vec<_>)| {
            let logs: Vec<(u32, &StoredFile)> = logs;
            let next_version =
                logs.iter().map(|(version, _)| version.saturating_add(1)).max().unwrap_or(1);
            let logs = logs.into_iter().map(|(_, file)| file.clone()).collect();
            Appended {
                partition: partition.clone(),
                file_id: file_id.into(),
                slice: slice.into(),
                logs,
                next_version,
                command: None,
            }
            .narrow(&target.time, context)
        };
        let mut appended = gather(slices.into_iter().map(search)).await?;
        appended.retain(|slice| !slice.logs.is_empty());
        Ok(Self {
            target: target.clone(),
            config: config.clone(),
            started_ms: now_ms(),
            files,
            appended,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty() && self.appended.is_empty()
    }

    fn instant_info(&self) -> Value {
        json!({"commitTime": self.target.time, "action": self.target.action})
    }

    fn plan(&self) -> Result<Bytes> {
        let deletes = self.files.iter().map(|(partition, files)| {
            json!({
                "partitionPath": partition,
                "fileId": "",
                "latestBaseInstant": "",
                "filesToBeDeleted": paths(files),
                "logBlocksToBeDeleted": {},
            })
        });
        let commands = self.appended.iter().map(|slice| {
            json!({
                "partitionPath": slice.partition,
                "fileId": slice.file_id,
                "latestBaseInstant": slice.slice,
                "filesToBeDeleted": [],
                "logBlocksToBeDeleted": sizes(&slice.logs),
            })
        });
        let plan = json!({
            "instantToRollback": self.instant_info(),
            "RollbackRequests": Vec::from_iter(deletes.chain(commands)),
            "version": 1,
        });
        encode(&schemas::rollback_plan(), &plan)
    }

    fn garbage(&self) -> Vec<Garbage> {
        self.files.values().flatten().map(Garbage::from).collect()
    }

    /// Starts the rollback at `time`, unless `state` has it already, and erases the traces.
    pub async fn erase(&mut self, state: &State, time: &str, context: &Context) -> Result<()> {
        let begun = state.timeline.find(time, "rollback");
        if begun.is_none() {
            files::put_requested(&self.config, time, "rollback", self.plan()?, context).await?;
        }
        if begun.is_none_or(|begun| begun.inflight.is_none()) {
            files::put_inflight(&self.config, time, "rollback", Bytes::new(), context).await?;
        }
        files::delete(self.garbage(), context).await?;
        for slice in &mut self.appended {
            let name = log_name(&slice.file_id, &slice.slice, slice.next_version);
            let block = log::rollback_block(time, &self.target.time);
            slice.command = Some((name.clone(), block.len() as u64));
            files::publish(&self.config.data_file(&slice.partition, &name)?, block.into(), context)
                .await?;
        }
        Ok(())
    }

    /// The logs that stay, for the metadata table.
    pub(super) fn remaining(&self) -> FileChanges {
        let mut changes = FileChanges::default();
        for slice in &self.appended {
            let logs = slice.logs.iter().map(|file| (file.location.name().to_owned(), file.bytes));
            logs.chain(slice.command.clone())
                .for_each(|(name, bytes)| changes.add(&slice.partition, &name, bytes));
        }
        changes
    }

    /// The content of the completed rollback.
    pub fn metadata(&self, time: &str) -> Result<Bytes> {
        let touched: BTreeSet<_> =
            self.files.keys().chain(self.appended.iter().map(|slice| &slice.partition)).collect();
        let of = |partition: &String| {
            let slices = || self.appended.iter().filter(|slice| slice.partition == *partition);
            let commands = slices().filter_map(|slice| slice.command.as_ref());
            let commands = commands.map(|(name, bytes)| {
                (self.config.root.join(&format!("{partition}/{name}")).to_url(), *bytes)
            });
            let entry = json!({
                "partitionPath": partition,
                "successDeleteFiles": paths(self.files.get(partition).map_or(&[], Vec::as_slice)),
                "failedDeleteFiles": [],
                "rollbackLogFiles": BTreeMap::from_iter(commands),
                "logFilesFromFailedCommit": sizes(slices().flat_map(|slice| &slice.logs)),
            });
            (partition.clone(), entry)
        };
        let record = json!({
            "startRollbackTime": time,
            "timeTakenInMillis": now_ms() - self.started_ms,
            "totalFilesDeleted": self.cleanup().files_deleted,
            "commitsRollback": [self.target.time],
            "partitionMetadata": BTreeMap::from_iter(touched.into_iter().map(of)),
            "version": 1,
            "instantsRollback": [self.instant_info()],
        });
        encode(&schemas::rollback(), &record)
    }

    pub fn cleanup(&self) -> Cleanup {
        sweep::count(&self.garbage()).cleanup
    }
}

impl Appended {
    /// Keeps the logs in which the instant `time` has a block.
    async fn narrow(mut self, time: &str, context: &Context) -> Result<Self> {
        for file in std::mem::take(&mut self.logs) {
            let blocks = log::read_blocks(&file, context).await?.blocks;
            self.logs.extend(
                blocks.iter().any(|block| block.header(Header::Instant) == time).then_some(file),
            );
        }
        Ok(self)
    }
}

fn paths(files: &[StoredFile]) -> Vec<String> {
    files.iter().map(|file| file.location.to_url()).collect()
}

fn sizes<'a>(files: impl IntoIterator<Item = &'a StoredFile>) -> BTreeMap<String, u64> {
    files.into_iter().map(|file| (file.location.to_url(), file.bytes)).collect()
}
