use std::fmt::Debug;
use std::hash::{DefaultHasher, Hash, Hasher};

use async_trait::async_trait;

use crate::{
    Action, AlterOptions, Alteration, ChangeOptions, Changes, Commit, Context, Error, FileInfo,
    HistoryEntry, Moment, Plan, Ref, Report, Result, Rows, ScanOptions, Schedule, Snapshot,
    TableInfo, Task, TaskOutput, WriteOptions,
};

/// An open table. Every call sees the table's latest state.
///
/// A format implements the first three methods. The rest have defaults, most of which answer
/// [`Unsupported`](crate::ErrorKind::Unsupported). Its [`Capabilities`](crate::Capabilities) claim
/// those that it has.
#[async_trait]
#[allow(unused_variables)]
pub trait Table: Debug + Send + Sync {
    /// Schema, keys, partitioning, settings and health.
    async fn describe(&self, context: &Context) -> Result<TableInfo>;

    /// All retained snapshots, oldest first.
    async fn snapshots(&self, context: &Context) -> Result<Vec<Snapshot>>;

    /// The files of a snapshot, by its id or a ref's name, or of the current one.
    async fn files(&self, snapshot: Option<&str>, context: &Context) -> Result<Vec<FileInfo>>;

    /// A text that changes with every commit and every change of refs or definition, and when
    /// another table takes this one's place. Open the table again to work on that other one.
    ///
    /// A service asks for it often, so a format should do better than this default, which reads all
    /// of the metadata. It should also free its caches here, unless the answer has just changed.
    async fn version(&self, context: &Context) -> Result<String> {
        version_by_reading(self, context).await
    }

    /// The branches and tags, by name.
    async fn refs(&self, context: &Context) -> Result<Vec<Ref>> {
        Ok(Vec::new())
    }

    /// The changes to the table's definition and its maintenance, oldest first. A format that keeps
    /// a record of all writes adds those.
    async fn history(&self, context: &Context) -> Result<Vec<HistoryEntry>> {
        Err(unsupported("listing a table's history"))
    }

    /// The id of the snapshot that was current at `moment`.
    async fn snapshot_as_of(&self, moment: Moment, context: &Context) -> Result<String> {
        Err(unsupported("time travel"))
    }

    /// Makes all of the changes in one commit.
    async fn alter(
        &self,
        alterations: &[Alteration],
        options: &AlterOptions,
        context: &Context,
    ) -> Result<Report> {
        Err(unsupported("altering tables"))
    }

    /// The actions that the table's properties call for. It holds none that deletes anything
    /// unless some setting asks for that.
    async fn schedule(&self, context: &Context) -> Result<Schedule> {
        Ok(Schedule::default())
    }

    /// The fully merged rows, in no promised order.
    async fn scan(&self, options: &ScanOptions, context: &Context) -> Result<Rows> {
        Err(unsupported("scans"))
    }

    /// The rows that were inserted, updated and deleted. Maintenance makes none.
    async fn changes(&self, options: &ChangeOptions, context: &Context) -> Result<Changes> {
        Err(unsupported("reading changes"))
    }

    /// Writes rows, matched to columns by name, in one commit.
    async fn write(&self, rows: Rows, options: &WriteOptions, context: &Context) -> Result<Report> {
        Err(unsupported("writes"))
    }

    /// Decides what an action will do. Reads metadata only, and changes nothing.
    async fn plan(&self, action: &Action, context: &Context) -> Result<Plan> {
        Err(unsupported(action.name()))
    }

    /// Tells other writers about a plan, in formats that have a way to. It is called before the
    /// first task and again every half minute while tasks run. If it fails, nothing stays reserved.
    async fn reserve(&self, plan: &Plan, context: &Context) -> Result<()> {
        Ok(())
    }

    /// Reads and writes one task's data files, and changes no metadata. It may run more than once,
    /// and removes its own files when it fails.
    async fn execute(&self, task: &Task, context: &Context) -> Result<TaskOutput> {
        Err(unsupported("maintenance"))
    }

    /// Makes the outputs of some or all tasks part of the table, in one atomic change that is
    /// validated against all that landed since the plan. Repeating it changes nothing.
    async fn commit(
        &self,
        plan: &Plan,
        outputs: &[TaskOutput],
        context: &Context,
    ) -> Result<Commit> {
        Err(unsupported("maintenance"))
    }

    /// Ends a plan that was not wholly committed: releases its reservation and removes `outputs`.
    /// Never pass outputs whose commit ended as [`Commit::Unknown`], nor abort an
    /// [indivisible](Plan::is_indivisible) plan after that.
    async fn abort(&self, plan: &Plan, outputs: &[TaskOutput], context: &Context) -> Result<()> {
        Ok(())
    }
}

pub(crate) async fn version_by_reading(
    table: &(impl Table + ?Sized),
    context: &Context,
) -> Result<String> {
    let (info, mut all) = (table.describe(context).await?, DefaultHasher::new());
    (info.schema.fields(), &info.key, &info.partitioning, &info.sort_order).hash(&mut all);
    (&info.location, &info.properties, &info.current_snapshot).hash(&mut all);
    for snapshot in table.snapshots(context).await? {
        (snapshot.id, snapshot.timestamp_ms).hash(&mut all);
    }
    for named in table.refs(context).await? {
        (named.name, named.snapshot).hash(&mut all);
    }
    Ok(format!("{:016x}", all.finish()))
}

pub(crate) fn unsupported(what: &str) -> Error {
    Error::unsupported(format!("this format does not support {what}"))
}
