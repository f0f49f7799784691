//! Validates a compaction against the table's latest state, and says what its snapshot holds.
//!
//! The checks compare files, not the snapshots in between, so they hold whichever operation
//! another writer recorded.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use amoro_api::{Change, Commit, Context, Error, FileKind, Location, Plan, Result, TaskOutput};
use amoro_optimizer::Treatment;
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};

use super::parts::{check_order, summary_of, tasks_in};
use super::task::TaskSpec;
use crate::commit::{Decision, Operation, Update};
use crate::index::FileIndex;
use crate::manifest::{Entry, NewFile};
use crate::metadata::SnapshotRecord;
use crate::order::Arrangement;
use crate::state::State;
use crate::table::IcebergTable;

pub(crate) async fn commit(
    table: &IcebergTable,
    plan: &Plan,
    outputs: &[TaskOutput],
    context: &Context,
) -> Result<Commit> {
    crate::commit::commit(table, Arc::new(Replace::new(plan, outputs)?), context).await
}

struct Replace {
    plan: Plan,
    /// The new files of each task, by its id.
    outputs: Vec<(usize, Vec<NewFile>)>,
}

/// A task of this commit or of an earlier part.
struct Finished {
    spec: TaskSpec,
    deletes: HashSet<String>,
}

impl Finished {
    fn is_rewrite(&self) -> bool {
        self.spec.work.as_ref().is_some_and(|work| work.treatment == Treatment::Rewrite)
    }
}

impl Replace {
    fn new(plan: &Plan, outputs: &[TaskOutput]) -> Result<Self> {
        check_order(plan)?;
        let mut seen = HashSet::new();
        let decode = |output: &TaskOutput| match seen.insert(plan.task_of(output)?.id) {
            true => Ok((output.task, output.payload()?)),
            false => Err(Error::invalid(format!(
                "task {} has two outputs; commit one and abort the other",
                output.task
            ))),
        };
        Ok(Self { plan: plan.clone(), outputs: outputs.iter().map(decode).collect::<Result<_>>()? })
    }

    fn finished(&self, id: usize) -> Result<Finished> {
        let tasks = &self.plan.tasks;
        let at = tasks.binary_search_by_key(&id, |task| task.id);
        let at = at.map_err(|_| Error::invalid(format!("the plan has no task {id}")))?;
        let spec: TaskSpec = tasks[at].payload()?;
        Ok(Finished {
            deletes: spec.files.deletes.iter().map(|delete| delete.id().to_owned()).collect(),
            spec,
        })
    }

    async fn check_outputs_exist(&self, state: &State, context: &Context) -> Result<()> {
        let check = |(location, bytes): (Result<Location>, u64)| async move {
            let location = location?;
            if context.storage().size(&location).await? == Some(bytes) {
                return Ok(());
            }
            Err(Error::not_found(format!(
                "the task output {location} is gone or changed; run again"
            )))
        };
        let files = self.outputs.iter().flat_map(|(_, files)| files);
        let files: Vec<_> =
            files.map(|file| (state.paths.resolve(&file.path), file.bytes)).collect();
        stream::iter(files).map(check).buffer_unordered(16).try_collect().await
    }

    fn judge(
        &self,
        index: &FileIndex,
        state: &State,
        earlier: &BTreeSet<usize>,
        base_sequence: i64,
    ) -> Result<Decision> {
        let outputs: Vec<_> = self.outputs.iter().filter(|(id, _)| !earlier.contains(id)).collect();
        let now = outputs.iter().map(|(id, _)| self.finished(*id)).collect::<Result<Vec<_>>>()?;
        if let Some(reason) = find_conflict(index, state, &now, base_sequence) {
            return Ok(Decision::Conflict(format!(
                "{reason} since the plan was made; nothing was lost, run again"
            )));
        }

        let before = earlier.iter().map(|id| self.finished(*id)).collect::<Result<_>>()?;
        let mut update = Update::new("replace", Vec::new());
        for ((_, files), task) in outputs.iter().zip(&now) {
            let mut sort_order_id = 0;
            if let Some(Arrangement::Sort(order)) =
                task.spec.work.as_ref().and_then(|work| work.order.clone())
            {
                let order = order.with_id_among(&state.metadata.sort_orders);
                (sort_order_id, update.sort_orders) = (order.order_id, vec![order]);
            }
            update.added.extend(files.iter().cloned().map(|file| file.in_order(sort_order_id)));
        }
        update.removed = replaced_files(index, &now, before);
        if update.removed.is_empty() && now.iter().all(|task| task.spec.work.is_none()) {
            return Ok(Decision::Unneeded);
        }
        // With the planned sequence number, equality deletes that landed since still apply.
        update.added_sequence = Some(base_sequence);
        update.summary = summary_of(&self.plan, outputs.iter().map(|(id, _)| *id).collect());
        update.producer = Some("OPTIMIZE");
        update.began_at = Some(self.plan.base_snapshot.as_ref().and_then(|id| id.parse().ok()));
        Ok(Decision::Apply(update))
    }
}

#[async_trait]
impl Operation for Replace {
    async fn decide(self: Arc<Self>, state: &State, context: &Context) -> Result<Decision> {
        let plan = &self.plan;
        state.check_plan(plan)?;
        let earlier = state.ancestry().flat_map(|snapshot| tasks_in(&snapshot.summary, plan));
        let earlier: BTreeSet<_> = earlier.map(|task| task.id).collect();
        if self.outputs.iter().all(|(id, _)| earlier.contains(id)) {
            let holds_one = |snapshot: &&SnapshotRecord| {
                let first = self.outputs.first().map(|(id, _)| *id);
                tasks_in(&snapshot.summary, plan).any(|task| Some(task.id) == first)
            };
            let mut change = Change::default();
            change.snapshot =
                state.ancestry().find(holds_one).map(|snapshot| snapshot.snapshot_id.to_string());
            return Ok(Decision::AlreadyDone(change));
        }
        let Some(base) = state
            .ancestry()
            .find(|snapshot| Some(snapshot.snapshot_id.to_string()) == plan.base_snapshot)
        else {
            return Ok(Decision::Conflict(
                "the snapshot that was planned on has expired or was rolled back; run again".into(),
            ));
        };
        self.check_outputs_exist(state, context).await?;
        let index = state.files(state.snapshot(), context).await?;
        let base_sequence = base.sequence();
        let state = state.clone();
        context.compute(move || self.judge(&index, &state, &earlier, base_sequence)).await
    }
}

/// The files that go with the tasks of this commit, after those that earlier parts committed.
fn replaced_files(
    index: &FileIndex,
    now: &[Finished],
    mut before: Vec<Finished>,
) -> Vec<Arc<Entry>> {
    // Files that an earlier part replaced are gone; one with the same path is another's doing.
    for task in before.iter_mut().filter(|task| task.is_rewrite()) {
        task.spec.files.data.clear();
    }
    let tasks = || now.iter().chain(&before);
    let task_of: HashMap<_, _> = tasks()
        .flat_map(|task| task.spec.files.data.iter().map(move |file| (file.path.as_str(), task)))
        .collect();
    let is_replaced =
        |data: &Entry| task_of.get(data.path.as_str()).is_some_and(|task| task.is_rewrite());
    let is_folded = |data: &Entry, delete: &Entry| {
        task_of.get(data.path.as_str()).is_some_and(|task| task.deletes.contains(delete.id()))
    };
    // A delete file goes only when no data file needs it, whether or not the plan saw that file.
    let needed = index.needed_deletes(is_replaced, is_folded);
    let read: HashSet<_> = tasks().flat_map(|task| &task.deletes).map(String::as_str).collect();
    let goes = |entry: &&Arc<Entry>| match entry.kind {
        FileKind::Data => is_replaced(entry),
        _ => read.contains(entry.id()) && !needed.contains(entry.id()),
    };
    index.entries().filter(goes).cloned().collect()
}

fn find_conflict(
    index: &FileIndex,
    state: &State,
    tasks: &[Finished],
    base_sequence: i64,
) -> Option<String> {
    let mut live: HashMap<_, Vec<_>> = HashMap::new();
    for partition in &index.partitions {
        for file in &partition.data {
            live.entry(file.entry.path.as_str()).or_default().push((partition, &file.entry));
        }
    }
    let live_deletes: HashSet<_> = index.deletes.iter().map(|delete| delete.id()).collect();
    let is_global = |delete: &Entry| {
        state.metadata.spec(delete.spec_id).is_ok_and(|spec| spec.spec.is_unpartitioned())
    };
    let new_partition_delete = index.deletes.iter().find(|delete| {
        delete.kind == FileKind::EqualityDeletes
            && delete.sequence > base_sequence
            && !is_global(delete)
    });

    for (task, work) in tasks.iter().filter_map(|task| Some((task, task.spec.work.as_ref()?))) {
        if work.is_v3 != state.metadata.has_lineage() {
            return Some("another writer upgraded the table".into());
        }
        for input in &task.spec.files.data {
            let Some([(partition, entry)]) = live
                .get(input.path.as_str())
                .map(Vec::as_slice)
                .filter(|found| found[0].1.sequence == input.sequence)
            else {
                return Some(format!("another writer removed or replaced {}", input.path));
            };
            if task.is_rewrite() && entry.first_row_id != input.first_row_id {
                return Some(format!("another writer gave ids to the rows of {}", input.path));
            }
            let mut deletes = index.position_deletes(partition, entry);
            // A data file has one vector at most, so a fold must have seen all position deletes too.
            if (task.is_rewrite() || work.is_v3)
                && deletes.any(|(delete, _)| !task.deletes.contains(delete.id()))
            {
                return Some(format!("another writer deleted rows of {}", input.path));
            }
        }
        if let Some(gone) = task.deletes.iter().find(|path| !live_deletes.contains(path.as_str())) {
            return Some(format!("another writer removed the delete file {gone}"));
        }
        // Rows that change partition would escape such a delete, or fall under it.
        if let (None, Some(delete)) = (&work.partition, new_partition_delete) {
            return Some(format!(
                "rows were being moved to a new partitioning, and another writer added {}",
                delete.path
            ));
        }
    }
    None
}
