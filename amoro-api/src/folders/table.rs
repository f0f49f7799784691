use std::sync::Arc;

use async_trait::async_trait;

use crate::{
    Action, AlterOptions, Alteration, ChangeOptions, Changes, Commit, Context, FileInfo,
    HistoryEntry, Moment, Plan, Ref, Report, Result, Rows, ScanOptions, Schedule, Snapshot,
    StorageAccess, Table, TableInfo, Task, TaskOutput, WriteOptions,
};

/// A table that reaches storage with its catalog's options, of which its format knows nothing.
#[derive(Debug)]
pub(super) struct TableWithAccess {
    pub table: Arc<dyn Table>,
    pub access: StorageAccess,
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl Table for TableWithAccess {
    async fn describe(&self, context: &Context) -> Result<TableInfo> {
        self.table.describe(&context.with_access(&self.access)).await
    }

    async fn snapshots(&self, context: &Context) -> Result<Vec<Snapshot>> {
        self.table.snapshots(&context.with_access(&self.access)).await
    }

    async fn files(&self, snapshot: Option<&str>, context: &Context) -> Result<Vec<FileInfo>> {
        self.table.files(snapshot, &context.with_access(&self.access)).await
    }

    async fn version(&self, context: &Context) -> Result<String> {
        self.table.version(&context.with_access(&self.access)).await
    }

    async fn refs(&self, context: &Context) -> Result<Vec<Ref>> {
        self.table.refs(&context.with_access(&self.access)).await
    }

    async fn history(&self, context: &Context) -> Result<Vec<HistoryEntry>> {
        self.table.history(&context.with_access(&self.access)).await
    }

    async fn snapshot_as_of(&self, moment: Moment, context: &Context) -> Result<String> {
        self.table.snapshot_as_of(moment, &context.with_access(&self.access)).await
    }

    async fn alter(
        &self,
        alterations: &[Alteration],
        options: &AlterOptions,
        context: &Context,
    ) -> Result<Report> {
        self.table.alter(alterations, options, &context.with_access(&self.access)).await
    }

    async fn schedule(&self, context: &Context) -> Result<Schedule> {
        self.table.schedule(&context.with_access(&self.access)).await
    }

    async fn scan(&self, options: &ScanOptions, context: &Context) -> Result<Rows> {
        self.table.scan(options, &context.with_access(&self.access)).await
    }

    async fn changes(&self, options: &ChangeOptions, context: &Context) -> Result<Changes> {
        self.table.changes(options, &context.with_access(&self.access)).await
    }

    async fn write(&self, rows: Rows, options: &WriteOptions, context: &Context) -> Result<Report> {
        self.table.write(rows, options, &context.with_access(&self.access)).await
    }

    async fn plan(&self, action: &Action, context: &Context) -> Result<Plan> {
        self.table.plan(action, &context.with_access(&self.access)).await
    }

    async fn reserve(&self, plan: &Plan, context: &Context) -> Result<()> {
        self.table.reserve(plan, &context.with_access(&self.access)).await
    }

    async fn execute(&self, task: &Task, context: &Context) -> Result<TaskOutput> {
        self.table.execute(task, &context.with_access(&self.access)).await
    }

    async fn commit(
        &self,
        plan: &Plan,
        outputs: &[TaskOutput],
        context: &Context,
    ) -> Result<Commit> {
        self.table.commit(plan, outputs, &context.with_access(&self.access)).await
    }

    async fn abort(&self, plan: &Plan, outputs: &[TaskOutput], context: &Context) -> Result<()> {
        self.table.abort(plan, outputs, &context.with_access(&self.access)).await
    }
}
