//! Runs an action here, but its tasks wherever a Python function sends them.

use std::sync::{Arc, OnceLock};

use amoro::{
    Action, Context, Error, ErrorKind, Executor, Progress, Report, Result, RunOptions, Table, Task,
    TaskOutput, async_trait,
};
use pyo3::prelude::*;
use serde::Deserialize;
use tokio::sync::{mpsc, oneshot};

use crate::engine::Engine;
use crate::errors::{from_json, raise, to_json};

struct Waiting {
    task: String,
    context: Context,
    answer: Option<oneshot::Sender<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Answer {
    Output(TaskOutput),
    Error(ErrorKind, String, bool),
}

#[derive(Debug)]
struct Remote(mpsc::UnboundedSender<Waiting>);

/// `dispatch` takes a list of tasks, and yields each one's index and [`Answer`] as they end.
///
/// An exception that stops the run gets the report's JSON as `_amoro_report`.
pub fn run(
    engine: &Engine,
    table: Arc<dyn Table>,
    action: Action,
    options: RunOptions,
    dispatch: &Bound<'_, PyAny>,
    progress: Option<&Bound<'_, PyAny>>,
) -> PyResult<Report> {
    let (waiting, mut arrivals) = mpsc::unbounded_channel();
    let options = options.with_executor(Remote(waiting));
    let report = Arc::new(OnceLock::new());
    let kept = report.clone();
    let call = engine.start(|context| async move {
        let ended = amoro::run(&table, &action, &options, &context).await;
        ended.inspect(|report| drop(kept.set(to_json(report))))
    });
    let mut lot = Vec::<Waiting>::new();
    let ended = call.map_err(raise)?.wait(dispatch.py(), move |call| {
        let before = lot.len();
        lot.extend(std::iter::from_fn(|| arrivals.try_recv().ok()));
        // A plan's tasks arrive together, so a pause means that all are here.
        if lot.is_empty() || lot.len() > before {
            return Ok(());
        }
        let mut lot = std::mem::take(&mut lot);
        call.tell(progress)?;
        let answers = dispatch.call1((Vec::from_iter(lot.iter().map(|one| one.task.as_str())),))?;
        let deliver = answers.try_iter()?.try_for_each(|next| {
            let (index, answer): (usize, String) = next?.extract()?;
            drop(
                lot.get_mut(index)
                    .and_then(|one| one.answer.take())
                    .map(|sender| sender.send(answer)),
            );
            call.tell(progress)?;
            // One failure has stopped the others.
            lot[0].context.check_cancelled().map_err(raise)
        });
        answers.call_method0("close")?;
        deliver.or_else(|exception| {
            lot[0].context.check_cancelled().map_or(Ok(()), |()| Err(exception))
        })
    });
    if let (Err(exception), Some(report)) = (&ended, report.get()) {
        exception.value(dispatch.py()).setattr("_amoro_report", report)?;
    }
    ended
}

#[async_trait]
impl Executor for Remote {
    async fn execute(&self, _: &dyn Table, task: &Task, context: &Context) -> Result<TaskOutput> {
        let json = serde_json::to_string(task)
            .map_err(|e| Error::internal("cannot encode a task").with_source(e))?;
        let (answer, answered) = oneshot::channel();
        drop(self.0.send(Waiting { task: json, context: context.clone(), answer: Some(answer) }));
        let answer = answered.await.map_err(|_| Error::new(ErrorKind::Cancelled, "cancelled"))?;
        match from_json(&answer)? {
            Answer::Output(output) => {
                context.report(Progress::Advanced(task.summary.data_bytes));
                Ok(output)
            }
            Answer::Error(kind, message, is_retryable) => {
                Err(Error::new(kind, message).with_retryable(is_retryable))
            }
        }
    }

    /// The cluster has a queue of its own.
    fn tasks_at_once(&self, _: &Context) -> usize {
        usize::MAX
    }
}
