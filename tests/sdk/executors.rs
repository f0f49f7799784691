//! Tasks that an [`Executor`] runs.

use amoro::{
    Context, Error, ErrorKind, Executor, Optimize, Outcome, Result, RunOptions, Table, Task,
    TaskOutput, async_trait,
};

use crate::support::Fixture;

/// Gives up the first task, though nobody has cancelled the run.
#[derive(Debug)]
struct GivesUp;

#[async_trait]
impl Executor for GivesUp {
    async fn execute(
        &self,
        table: &dyn Table,
        task: &Task,
        context: &Context,
    ) -> Result<TaskOutput> {
        match task.id {
            0 => Err(Error::new(ErrorKind::Cancelled, "cancelled")),
            _ => table.execute(task, context).await,
        }
    }

    fn tasks_at_once(&self, _: &Context) -> usize {
        1
    }
}

#[tokio::test]
async fn a_task_that_its_executor_cancels_is_a_failure() {
    for (partitions, options, outcome, files_removed) in [
        (2, RunOptions::new(), Outcome::Failed, 0),
        (2, RunOptions::new().with_commit_every(1), Outcome::Partial, 2),
        (1, RunOptions::new().with_commit_every(1), Outcome::Failed, 0),
    ] {
        let fixture = Fixture::fragmented(partitions, 2).await;
        let report =
            fixture.table.run(Optimize::new(), options.with_executor(GivesUp)).await.unwrap();
        let kinds: Vec<_> = report.failures.iter().map(|failure| failure.kind).collect();
        assert_eq!((report.outcome, report.files_removed), (outcome, files_removed));
        assert_eq!(kinds, [Some(ErrorKind::Cancelled)]);
    }
}
