use async_trait::async_trait;

use super::{Callee, runtime, unknown};
use crate::plugin::abi::PluginFunction as F;
use crate::plugin::message::Message;
use crate::plugin::stream;
use crate::{
    Action, AlterOptions, Alteration, ChangeOptions, Changes, Commit, Context, FileInfo,
    HistoryEntry, Moment, Plan, Ref, Report, Result, Rows, ScanOptions, Schedule, Snapshot, Table,
    TableInfo, Task, TaskOutput, WriteOptions,
};

/// Where the plugin lacks a function, this does what the trait's default would.
#[derive(Debug)]
pub(super) struct LoadedTable(pub Callee);

#[async_trait]
impl Table for LoadedTable {
    async fn describe(&self, context: &Context) -> Result<TableInfo> {
        self.0.call(F::Describe, Message::new(), context, |reply| reply.info()).await
    }

    async fn snapshots(&self, context: &Context) -> Result<Vec<Snapshot>> {
        self.0.call(F::Snapshots, Message::new(), context, |reply| reply.get("snapshots")).await
    }

    async fn files(&self, snapshot: Option<&str>, context: &Context) -> Result<Vec<FileInfo>> {
        let request = Message::new().with("snapshot", &snapshot);
        self.0.call(F::Files, request, context, |reply| reply.get("files")).await
    }

    async fn version(&self, context: &Context) -> Result<String> {
        if self.0.lacks(F::Version) {
            return crate::table::version_by_reading(self, context).await;
        }
        self.0.call(F::Version, Message::new(), context, |reply| reply.get("version")).await
    }

    async fn refs(&self, context: &Context) -> Result<Vec<Ref>> {
        if self.0.lacks(F::Refs) {
            return Ok(Vec::new());
        }
        self.0.call(F::Refs, Message::new(), context, |reply| reply.get("refs")).await
    }

    async fn history(&self, context: &Context) -> Result<Vec<HistoryEntry>> {
        self.0.need(F::History, "listing a table's history")?;
        self.0.call(F::History, Message::new(), context, |reply| reply.get("history")).await
    }

    async fn snapshot_as_of(&self, moment: Moment, context: &Context) -> Result<String> {
        self.0.need(F::SnapshotAsOf, "time travel")?;
        let request = Message::new().with("timestamp_ms", &moment.timestamp_ms());
        self.0.call(F::SnapshotAsOf, request, context, |reply| reply.get("snapshot")).await
    }

    async fn alter(
        &self,
        alterations: &[Alteration],
        options: &AlterOptions,
        context: &Context,
    ) -> Result<Report> {
        self.0.need(F::Alter, "altering tables")?;
        let request = Message::new().with_alterations(alterations)?.with("options", options);
        self.0.change(F::Alter, request, options.dry_run, context).await
    }

    async fn schedule(&self, context: &Context) -> Result<Schedule> {
        if self.0.lacks(F::Schedule) {
            return Ok(Schedule::default());
        }
        self.0.call(F::Schedule, Message::new(), context, |reply| reply.schedule()).await
    }

    async fn scan(&self, options: &ScanOptions, context: &Context) -> Result<Rows> {
        self.0.need(F::Scan, "scans")?;
        // A plugin that knows no views would ignore the field.
        if !self.0.has_views {
            options.view.check_is_snapshot()?;
        }
        if options.split.is_some() && !self.0.has_splits {
            return Err(crate::table::unsupported("scans in parts"));
        }
        let request = Message::new().with("options", options);
        stream::import(self.0.call(F::Scan, request, context, Ok).await?, self.0.name()).await
    }

    async fn changes(&self, options: &ChangeOptions, context: &Context) -> Result<Changes> {
        self.0.need(F::Changes, "reading changes")?;
        let reply =
            self.0.call(F::Changes, Message::new().with("options", options), context, Ok).await?;
        let (position, notes) =
            (reply.get("position")?, reply.get::<Option<_>>("notes")?.unwrap_or_default());
        Ok(Changes { rows: stream::import(reply, self.0.name()).await?, position, notes })
    }

    async fn write(&self, rows: Rows, options: &WriteOptions, context: &Context) -> Result<Report> {
        self.0.need(F::Write, "writes")?;
        let rows = stream::export(rows, runtime()?);
        let request = Message::new().with("options", options).with_rows(rows);
        self.0.change(F::Write, request, options.dry_run, context).await
    }

    async fn plan(&self, action: &Action, context: &Context) -> Result<Plan> {
        self.0.need(F::Plan, action.name())?;
        let request = Message::new().with("action", action);
        self.0.call(F::Plan, request, context, |reply| reply.get("plan")).await
    }

    async fn reserve(&self, plan: &Plan, context: &Context) -> Result<()> {
        if self.0.lacks(F::Reserve) {
            return Ok(());
        }
        self.0.call(F::Reserve, Message::new().with("plan", plan), context, |_| Ok(())).await
    }

    async fn execute(&self, task: &Task, context: &Context) -> Result<TaskOutput> {
        self.0.need(F::Execute, "maintenance")?;
        let request = Message::new().with("task", task);
        self.0.call(F::Execute, request, context, |reply| reply.get("output")).await
    }

    async fn commit(
        &self,
        plan: &Plan,
        outputs: &[TaskOutput],
        context: &Context,
    ) -> Result<Commit> {
        self.0.need(F::Commit, "maintenance")?;
        let request = Message::new().with("plan", plan).with("outputs", outputs);
        let answer = self.0.try_call(F::Commit, request, context, |reply| reply.get("commit"));
        // An error would say that nothing was committed, and the outputs would be deleted.
        answer.await.unwrap_or_else(|broken| Ok(unknown(&broken)))
    }

    async fn abort(&self, plan: &Plan, outputs: &[TaskOutput], context: &Context) -> Result<()> {
        if self.0.lacks(F::Abort) {
            return Ok(());
        }
        let request = Message::new().with("plan", plan).with("outputs", outputs);
        self.0.call(F::Abort, request, context, |_| Ok(())).await
    }
}
