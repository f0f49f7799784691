use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::{
    Action, Commit, Context, Error, ErrorKind, Outcome, Plan, Progress, Report, Result, Sequel,
    Table, Task, TaskOutput, Work,
};

/// Sizes are known only after a rewrite, so its output may be worth one more, cheap, pass.
const MAX_PASSES: usize = 4;
const RENEW_EVERY: Duration = Duration::from_secs(30);

/// Runs tasks in another process, or when a scheduler allows it.
#[async_trait]
pub trait Executor: Debug + Send + Sync {
    /// Has some process call [`Table::execute`] on `table`, and returns what that returned.
    async fn execute(
        &self,
        table: &dyn Table,
        task: &Task,
        context: &Context,
    ) -> Result<TaskOutput>;

    /// The most tasks that it is given at once.
    fn tasks_at_once(&self, context: &Context) -> usize;
}

#[derive(Debug)]
struct InProcess;

#[async_trait]
impl Executor for InProcess {
    async fn execute(
        &self,
        table: &dyn Table,
        task: &Task,
        context: &Context,
    ) -> Result<TaskOutput> {
        table.execute(task, context).await
    }

    /// Two more tasks than threads, so that cores stay busy while some wait for storage.
    fn tasks_at_once(&self, context: &Context) -> usize {
        context.threads() + 2
    }
}

/// How to run an action.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
#[must_use]
pub struct RunOptions {
    /// Stops after planning.
    pub dry_run: bool,
    /// Commits whenever finished tasks have read this many bytes of data files, and goes on when
    /// one fails. With `None`, a plan is committed whole or not at all, unless the table allows
    /// partial commits. An [indivisible](Plan::is_indivisible) plan is always committed whole.
    pub commit_every: Option<u64>,
    /// Leaves the tasks that would read more than this many bytes of data files for a later run.
    pub max_bytes: Option<u64>,
    /// By default, tasks run at once on the context's threads.
    pub executor: Option<Arc<dyn Executor>>,
}

impl RunOptions {
    /// All or nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`dry_run`](Self::dry_run).
    pub fn with_dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// Sets [`commit_every`](Self::commit_every).
    pub fn with_commit_every(mut self, bytes: u64) -> Self {
        self.commit_every = Some(bytes);
        self
    }

    /// Sets [`executor`](Self::executor).
    pub fn with_executor(mut self, executor: impl Executor + 'static) -> Self {
        self.executor = Some(Arc::new(executor));
        self
    }

    /// Sets [`max_bytes`](Self::max_bytes).
    pub fn with_max_bytes(mut self, max_bytes: u64) -> Self {
        self.max_bytes = Some(max_bytes);
        self
    }
}

/// Plans, executes and commits an action, until the table needs no more of it.
///
/// An `Err` means that planning failed and nothing was written. All that can go wrong later is in
/// the report. To stop early, [cancel](Context::cancel) the context and await the report: dropping
/// the future is safe too, but leaves unused files behind.
#[tracing::instrument(skip_all, fields(action = action.name()))]
pub async fn run(
    table: &Arc<dyn Table>,
    action: &Action,
    options: &RunOptions,
    context: &Context,
) -> Result<Report> {
    let mut report = Report::default();
    let make_plan = || {
        context.report(Progress::Planning);
        table.plan(action, context)
    };
    let mut plan = make_plan().await?;
    let mut bytes_left = options.max_bytes.unwrap_or(u64::MAX);
    report.notes.clone_from(&plan.notes);
    for pass in 1..=MAX_PASSES {
        let (planned, tasks) = (plan.tasks.len(), affordable(&plan, &mut bytes_left));
        let deferred = planned - tasks.len();
        if deferred > 0 {
            report.notes.push(format!(
                "{deferred} of {planned} tasks do not fit the limit on bytes, and wait for another run"
            ));
        }
        if tasks.is_empty() {
            break;
        }
        report.mode = report.mode.max(plan.mode);
        report.tasks.extend(tasks.iter().map(|task| task.summary.clone()));
        if options.dry_run {
            report.record_planned(plan.expected.clone());
            break;
        }
        tracing::debug!(pass, tasks = plan.tasks.len(), "running a plan");
        if plan.is_indivisible {
            // The format reserves and commits what the plan holds.
            plan.tasks.clone_from(&tasks);
        }
        let head = plan.base_snapshot.clone();
        let mut running = Pass { table, plan: &plan, options, context, report: &mut report, head };
        running.run(&tasks).await;
        let head = running.head;
        let may_repeat = matches!(action, Action::Optimize(_))
            && plan.sequel != Sequel::Barred
            && deferred == 0
            && pass < MAX_PASSES;
        if !may_repeat || report.outcome != Outcome::Committed {
            break;
        }
        // With a live writer there is always more to do; its files are the next run's work.
        match make_plan().await {
            Ok(next) if next.base_snapshot == head || plan.sequel == Sequel::Needed => plan = next,
            Ok(_) => break,
            Err(error) if plan.sequel == Sequel::Needed => {
                report.record_error(&error);
                break;
            }
            Err(error) => {
                tracing::warn!("committed, but could not look for more work: {error}");
                break;
            }
        }
        let fresh: Vec<_> =
            plan.notes.iter().filter(|note| !report.notes.contains(note)).cloned().collect();
        report.notes.extend(fresh);
    }
    Ok(report)
}

fn affordable(plan: &Plan, bytes_left: &mut u64) -> Vec<Task> {
    let fits = |task: &&Task| {
        bytes_left.checked_sub(task.summary.data_bytes).map(|rest| *bytes_left = rest).is_some()
    };
    plan.tasks.iter().filter(fits).cloned().collect()
}

struct Pass<'a> {
    table: &'a Arc<dyn Table>,
    plan: &'a Plan,
    options: &'a RunOptions,
    context: &'a Context,
    report: &'a mut Report,
    /// The table's snapshot, for as long as nobody else has committed.
    head: Option<String>,
}

impl Pass<'_> {
    async fn run(&mut self, tasks: &[Task]) {
        if let Err(error) = self.table.reserve(self.plan, self.context).await {
            return self.report.record_error(&error);
        }
        let bytes_of = |task: &Task| task.summary.data_bytes;
        let bytes = tasks.iter().map(bytes_of).sum();
        self.context.report(Progress::Planned(bytes));

        let commit_every = self.commit_every(bytes);
        let partial = self.plan.allow_partial_commit || commit_every.is_some();
        let (workers, mut is_stopping) = (self.context.child(), false);
        let mut waiting = tasks.iter();
        let mut running = JoinSet::new();
        let (mut finished, mut finished_bytes, mut unused) = (Vec::new(), 0, Vec::new());
        let mut renewal =
            tokio::time::interval_at(tokio::time::Instant::now() + RENEW_EVERY, RENEW_EVERY);
        let executor = self.options.executor.clone().unwrap_or(Arc::new(InProcess));
        let at_once = executor.tasks_at_once(self.context).max(1);
        loop {
            while running.len() < at_once
                && let Some(task) = waiting.next()
            {
                let work = execute(
                    executor.clone(),
                    self.table.clone(),
                    task.clone(),
                    self.plan.task_retries,
                    workers.clone(),
                );
                running.spawn(work.instrument(tracing::info_span!("task", id = task.id)));
            }
            let result = tokio::select! {
                joined = running.join_next() => match joined {
                    Some(Ok(result)) => result,
                    Some(Err(error)) => Err(Error::internal("a task stopped").with_source(error)),
                    None => break,
                },
                _ = renewal.tick() => match self.table.reserve(self.plan, self.context).await {
                    Ok(()) => continue,
                    Err(error) => Err(error),
                },
            };
            match result {
                Ok(output) => {
                    tracing::debug!(task = output.task, work = ?output.work, "a task ended");
                    finished_bytes += self.plan.task_of(&output).map_or(0, bytes_of);
                    finished.push(output);
                }
                // Stopping the other tasks is our own doing, and no news to the caller.
                Err(error) if is_stopping && error.kind() == ErrorKind::Cancelled => {}
                Err(error) => {
                    self.report.record_error(&error);
                    if !partial {
                        is_stopping = true;
                        workers.cancel();
                    }
                }
            }
            if !finished.is_empty() && commit_every.is_some_and(|bytes| finished_bytes >= bytes) {
                finished_bytes = 0;
                unused.extend(self.commit(std::mem::take(&mut finished)).await);
            }
        }

        if let (false, Err(error)) = (partial, self.context.check_cancelled()) {
            self.report.record_error(&error);
        }
        if !finished.is_empty() && (partial || self.report.failures.is_empty()) {
            finished = self.commit(finished).await;
        }
        unused.extend(finished);
        // The reservation of a commit that may yet land must stay.
        let may_land = self.report.outcome == Outcome::Unknown && unused.is_empty();
        if !self.report.failures.is_empty()
            && !may_land
            && let Err(error) =
                self.table.abort(self.plan, &unused, &self.context.uncancellable()).await
        {
            tracing::warn!("unused files stay behind: {error}");
        }
    }

    /// What the caller asked for, unless the format rules that out.
    fn commit_every(&mut self, planned_bytes: u64) -> Option<u64> {
        const WHOLE: &str = "this format commits a plan whole; for smaller commits, compact some partitions at a time";
        let (every, notes) = (self.options.commit_every?, &mut self.report.notes);
        if !self.plan.is_indivisible {
            return Some(every);
        }
        if every < planned_bytes && !notes.iter().any(|note| note == WHOLE) {
            notes.push(WHOLE.into());
        }
        None
    }

    /// Returns the outputs if they are certainly not in the table.
    async fn commit(&mut self, outputs: Vec<TaskOutput>) -> Vec<TaskOutput> {
        self.context.report(Progress::Committing);
        let commit =
            match self.table.commit(self.plan, &outputs, &self.context.uncancellable()).await {
                Ok(commit) => commit,
                Err(error) => {
                    self.report.record_error(&error);
                    return outputs;
                }
            };
        if let Commit::Committed(change) = &commit {
            self.head = change.snapshot.clone().filter(|_| change.parent == self.head);
        }
        tracing::debug!(?commit, tasks = outputs.len(), "a commit ended");
        let mut work = Work::default();
        outputs.iter().for_each(|output| work += output.work);
        let refused = matches!(commit, Commit::Conflict(_));
        self.report.record_commit(commit, work);
        if refused { outputs } else { Vec::new() }
    }
}

async fn execute(
    executor: Arc<dyn Executor>,
    table: Arc<dyn Table>,
    task: Task,
    retries: u32,
    context: Context,
) -> Result<TaskOutput> {
    let mut attempt = 0;
    loop {
        context.check_cancelled()?;
        match executor.execute(table.as_ref(), &task, &context).await {
            Err(error) if error.is_retryable() && attempt < retries => {
                tracing::warn!("trying task {} again: {error}", task.id);
                tokio::time::sleep(Duration::from_millis(50 << attempt.min(6))).await;
                attempt += 1;
            }
            result => return result,
        }
    }
}
