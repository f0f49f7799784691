use std::sync::Arc;

use amoro_api::units::format_size;
use amoro_api::{
    Action, Commit, Context, FileInfo, Plan, Result, Snapshot, Table, TableInfo, Task, TaskOutput,
    async_trait,
};

use super::Running;
use crate::groups::Threads;
use crate::lake::Activity;

/// A table whose tasks wait for their group's threads, and whose steps go into a job's log.
pub(super) struct Metered {
    table: Arc<dyn Table>,
    job: Arc<Running>,
    threads: Arc<Threads>,
}

impl Metered {
    pub fn new(table: Arc<dyn Table>, job: Arc<Running>, threads: Arc<Threads>) -> Self {
        Self { table, job, threads }
    }

    fn name(&self) -> &str {
        self.job.start.job.spec.table()
    }

    fn enter(&self, activity: Activity) {
        self.job.leader.index.set_activity(self.name(), activity);
    }
}

impl std::fmt::Debug for Metered {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.table.fmt(f)
    }
}

#[async_trait]
impl Table for Metered {
    async fn describe(&self, context: &Context) -> Result<TableInfo> {
        self.table.describe(context).await
    }

    async fn snapshots(&self, context: &Context) -> Result<Vec<Snapshot>> {
        self.table.snapshots(context).await
    }

    async fn files(&self, snapshot: Option<&str>, context: &Context) -> Result<Vec<FileInfo>> {
        self.table.files(snapshot, context).await
    }

    async fn plan(&self, action: &Action, context: &Context) -> Result<Plan> {
        self.enter(Activity::Planning);
        self.table.plan(action, context).await
    }

    async fn reserve(&self, plan: &Plan, context: &Context) -> Result<()> {
        self.enter(Activity::Executing);
        self.table.reserve(plan, context).await
    }

    async fn execute(&self, task: &Task, context: &Context) -> Result<TaskOutput> {
        let _turn =
            context.unless_cancelled(self.threads.take(self.name(), self.job.start.quota)).await?;
        let (result, summary) = (self.table.execute(task, context).await, &task.summary);
        let place = if summary.partition.is_empty() { "the table" } else { &summary.partition };
        let ending = match &result {
            Ok(_) if summary.data_files == 0 => "done".into(),
            Ok(output) => format!(
                "read {} files ({}) and wrote {}",
                summary.data_files + summary.delete_files,
                format_size(output.work.bytes_read),
                format_size(output.work.bytes_written)
            ),
            Err(error) => error.to_string(),
        };
        self.job.log(format!("task {}, {} in {place}: {ending}", task.id, summary.work)).await;
        result
    }

    async fn commit(
        &self,
        plan: &Plan,
        outputs: &[TaskOutput],
        context: &Context,
    ) -> Result<Commit> {
        self.enter(Activity::Committing);
        self.job.log(format!("committing {} of {} tasks", outputs.len(), plan.tasks.len())).await;
        self.table.commit(plan, outputs, context).await
    }

    async fn abort(&self, plan: &Plan, outputs: &[TaskOutput], context: &Context) -> Result<()> {
        self.table.abort(plan, outputs, context).await
    }
}
