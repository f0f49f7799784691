//! Merges the slices of one task into new base files.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use amoro_api::{Context, Result, Task, TaskOutput};
use amoro_optimizer::ColumnOrder;
use serde::{Deserialize, Serialize};

use super::{Origin, Reservations, Service, TaskSpec};
use crate::base_file::{self, Target, stat_of};
use crate::gather;
use crate::state::State;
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
    let (spec, start): (TaskSpec, _) = (task.payload()?, Instant::now());
    table.check_identity(&spec.table)?;
    if spec.origin == Origin::ScheduleOnly {
        return TaskOutput::new(task, Default::default(), &Made::default());
    }
    let reserved = Reservations::find(table, &task.plan, context).await?;
    let (reader, view, time) = (
        reserved.reader(context).await?,
        reserved.view(&spec.partition, context).await?,
        &reserved.time,
    );
    let slices = spec
        .groups()
        .map(|id| spec.service.input_in(&view, &id, time))
        .collect::<Result<Vec<_>>>()?;
    let (mut made, mut inputs, mut codec) = (
        Made { instant: time.clone(), read: fingerprint(&slices), ..Made::default() },
        Vec::new(),
        None,
    );
    let mut logs = WriteStat::default();
    for opened in gather(slices.iter().map(|slice| reader.open(slice))).await? {
        let replay = opened.replay;
        replay.check_rewritable(context).await?;
        (logs.total_log_blocks, logs.total_corrupt_log_block, logs.total_rollback_blocks) =
            (replay.blocks.len() as i64, replay.damage.len() as i64, replay.rollbacks as i64);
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
    let (overlay, rows) = (reader.overlay_to_rewrite()?, order.as_ref().map(ColumnOrder::rows));
    let (written, tally) =
        overlay.rewrite(inputs, &output, rows.as_ref(), spec.verify, context).await?;
    // Readers take every file of a completed instant, so an attempt that ends after another was
    // committed would double its rows.
    let is_pending =
        |state: Arc<State>| state.timeline.write(time).is_some_and(|instant| instant.is_pending());
    match table.load(&context.uncancellable()).await.map(is_pending) {
        Ok(true) => {}
        ended => {
            let files = Vec::from_iter(written.files.iter().map(|file| file.location.clone()));
            context.storage().discard(&files).await;
            return Err(ended.err().unwrap_or_else(super::reserve::lost));
        }
    }
    for file in &written.files {
        let (mut stat, elapsed) =
            (stat_of(file, &reader.state.config.root), start.elapsed().as_millis() as i64);
        match spec.service {
            Service::Clustering => stat.runtime_stats.total_create_time = elapsed,
            Service::Compaction => {
                stat.follow(&slices[0], &tally, elapsed);
                (stat.total_log_records, stat.total_updated_records_compacted) =
                    (tally.changes as i64, tally.keys as i64);
                (stat.total_log_files_compacted, stat.total_log_size_compacted) =
                    (slices[0].logs.len() as i64, slices[0].log_bytes() as i64);
                (stat.total_log_blocks, stat.total_corrupt_log_block, stat.total_rollback_blocks) = (
                    logs.total_log_blocks,
                    logs.total_corrupt_log_block,
                    logs.total_rollback_blocks,
                );
            }
        }
        made.stats.push(stat);
    }
    TaskOutput::new(task, written.work, &made)
}
