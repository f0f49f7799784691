use std::sync::Arc;

use amoro_api::units::format_size;
use amoro_api::{Context, Executor, Result, Table, Task, TaskOutput, async_trait};
use futures::FutureExt;

use super::Running;
use crate::groups::Threads;

/// Makes a job's tasks wait for their group's threads, and puts how they end into its log.
pub(super) struct Metered {
    pub job: Arc<Running>,
    pub threads: Arc<Threads>,
    pub at_once: usize,
}

impl std::fmt::Debug for Metered {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Metered").field(&self.job.start.job.id).finish()
    }
}

#[async_trait]
impl Executor for Metered {
    async fn execute(
        &self,
        table: &dyn Table,
        task: &Task,
        context: &Context,
    ) -> Result<TaskOutput> {
        let turn = self.threads.take(self.job.start.job.spec.table(), self.job.start.quota);
        let _turn = context.unless_cancelled(turn.map(Ok)).await?;
        let result = table.execute(task, context).await;
        let summary = &task.summary;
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

    fn tasks_at_once(&self, _: &Context) -> usize {
        self.at_once
    }
}
