//! Merges the slices of one task into new base files.

use std::collections::BTreeMap;

use std::time::Instant;

use amoro_api::{Context, Result, Task, TaskOutput};
use amoro_optimizer::{ColumnOrder, Written};
use serde::{Deserialize, Serialize};

use super::reserve::lost;
use super::{Origin, Reservations, Service, TaskSpec};
use crate::base_file::{self, Target, stat_of};
use crate::gather;
use crate::log::Replay;
use crate::reader::Reader;
use crate::table::HudiTable;
use crate::timeline::records::WriteStat;
use crate::view::Slice;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Made {
    pub instant: String,
    pub stats: Vec<WriteStat>,
    /// The [`fingerprint`] of the slices that it read.
    pub read: BTreeMap<String, u64>,
    /// The pending instants whose blocks it left out.
    pub unsettled: Vec<String>,
}

/// Of the logs of a compaction's one slice.
#[derive(Default)]
struct BlockCounts {
    merged: i64,
    corrupt: i64,
    rollbacks: i64,
}

impl BlockCounts {
    fn of(replay: &Replay) -> Self {
        Self {
            merged: replay.blocks.len() as i64,
            corrupt: replay.damage.len() as i64,
            rollbacks: replay.rollbacks as i64,
        }
    }
}

/// The size of each file, by name.
pub(super) fn fingerprint(slices: &[Slice]) -> BTreeMap<String, u64> {
    slices
        .iter()
        .flat_map(Slice::files)
        .map(|file| (file.location.name().into(), file.bytes))
        .collect()
}

pub(crate) async fn execute(
    table: &HudiTable,
    task: &Task,
    context: &Context,
) -> Result<TaskOutput> {
    let spec: TaskSpec = task.payload()?;
    let start = Instant::now();
    table.check_identity(&spec.table)?;
    if spec.origin == Origin::ScheduleOnly {
        return TaskOutput::new(task, Default::default(), &Made::default());
    }
    let reserved = Reservations::find(table, &task.plan, context).await?;
    let reader = Reader::new(&reserved.state, None, context).await?;
    let view = reserved.view(&spec.partition, context).await?;
    let time = &reserved.time;
    let slices = spec
        .groups()
        .map(|id| spec.service.input_in(&view, &id, time))
        .collect::<Result<Vec<_>>>()?;
    let mut made = Made { instant: time.clone(), read: fingerprint(&slices), ..Made::default() };
    let mut inputs = Vec::new();
    let mut codec = None;
    let mut blocks = BlockCounts::default();
    for opened in gather(slices.iter().map(|slice| reader.open(slice))).await? {
        let replay = opened.replay;
        replay.check_rewritable(context).await?;
        blocks = BlockCounts::of(&replay);
        made.unsettled.extend(replay.unsettled);
        codec = opened.codec.or(codec);
        inputs.push(reader.changes_to(
            opened.base,
            replay.blocks,
            reader.schema.file.schema.fields(),
        )?);
    }
    let order = ColumnOrder::new(spec.order.as_ref(), &reader.schema.columns)?;
    let target = match (spec.service, spec.groups().next()) {
        (Service::Compaction, Some(group)) => Target::Version(group),
        _ => Target::GroupsIn(spec.partition.clone()),
    };
    let output =
        base_file::output(&reader, time, target, codec, order.as_ref().map(ColumnOrder::number))?;
    let overlay = reader.overlay_to_rewrite()?;
    let rows = order.as_ref().map(ColumnOrder::rows);
    let (written, tally) =
        overlay.rewrite(inputs, &output, rows.as_ref(), spec.verify, context).await?;
    discard_if_late(table, time, &written, context).await?;
    for file in &written.files {
        let mut stat = stat_of(file, &reader.state.config.root);
        let elapsed = start.elapsed().as_millis() as i64;
        match spec.service {
            Service::Clustering => stat.runtime_stats.total_create_time = elapsed,
            Service::Compaction => {
                stat.follow(&slices[0], &tally, elapsed);
                stat.total_log_records = tally.changes as i64;
                stat.total_updated_records_compacted = tally.keys as i64;
                stat.total_log_files_compacted = slices[0].logs.len() as i64;
                stat.total_log_size_compacted = slices[0].log_bytes() as i64;
                stat.total_log_blocks = blocks.merged;
                stat.total_corrupt_log_block = blocks.corrupt;
                stat.total_rollback_blocks = blocks.rollbacks;
            }
        }
        made.stats.push(stat);
    }
    TaskOutput::new(task, written.work, &made)
}

/// Hudi's readers take every file of a completed instant, so an attempt that ends after another was
/// committed would double its rows.
async fn discard_if_late(
    table: &HudiTable,
    time: &str,
    written: &Written,
    context: &Context,
) -> Result<()> {
    let error = match table.load(&context.uncancellable()).await {
        Ok(state) if state.timeline.write(time).is_some_and(|instant| instant.is_pending()) => {
            return Ok(());
        }
        Ok(_) => lost(),
        Err(error) => error,
    };
    let files = Vec::from_iter(written.files.iter().map(|file| file.location.clone()));
    context.storage().discard(&files).await;
    Err(error)
}
