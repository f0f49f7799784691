use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Action, Context, Report, RunOptions, Table, run};

/// What a table's properties call for.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Schedule {
    /// In the order in which to run them.
    pub actions: Vec<Action>,
    /// Those that are called for but must not run.
    pub skipped: Vec<Skipped>,
}

/// An action that a [`Schedule`] leaves out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skipped {
    /// The [action's name](Action::name).
    pub action: String,
    /// Why it must not run, for people.
    pub reason: String,
}

impl Skipped {
    /// Pairs an action's name with the reason.
    pub fn new(action: impl Into<String>, reason: impl ToString) -> Self {
        Self { action: action.into(), reason: reason.to_string() }
    }
}

/// One action of [`maintain`] on one table.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Maintenance {
    /// The table, as the caller named it.
    pub table: String,
    /// The [action's name](Action::name), or `open` if the table could not be read.
    pub action: String,
    /// How it ended.
    #[serde(flatten)]
    pub report: Report,
}

impl Maintenance {
    /// Pairs a report with what it is about.
    pub fn new(table: impl Into<String>, action: impl Into<String>, report: Report) -> Self {
        Self { table: table.into(), action: action.into(), report }
    }
}

/// Runs the table's [schedule](Table::schedule). An action that fails does not stop the next.
pub async fn maintain(
    name: &str,
    table: &Arc<dyn Table>,
    options: &RunOptions,
    context: &Context,
) -> Vec<Maintenance> {
    let schedule = match table.schedule(context).await {
        Ok(schedule) => schedule,
        Err(error) => return vec![Maintenance::new(name, "open", Report::from(&error))],
    };
    let mut done = Vec::new();
    for action in &schedule.actions {
        let report = match context.check_cancelled() {
            Ok(()) => run(table, action, options, context).await,
            Err(cancelled) => Err(cancelled),
        };
        let report = report.unwrap_or_else(|error| Report::from(&error));
        done.push(Maintenance::new(name, action.name(), report));
    }
    done.extend(schedule.skipped.into_iter().map(|Skipped { action, reason }| {
        Maintenance::new(name, action, Report { notes: vec![reason], ..Report::default() })
    }));
    done
}
