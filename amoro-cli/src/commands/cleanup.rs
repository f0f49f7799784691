use amoro::units::format_size;
use amoro::{
    Action, Amoro, Error, MaintainOptions, Maintenance, OpenOptions, Outcome, Report, Result,
    RunOptions, TableHandle,
};

use clap::Subcommand;

use crate::arguments::{ExpireData, ExpireSnapshots, Maintain, RemoveOrphans, Run, Target};
use crate::show::{Printer, columns, count, printable, report_json};

const TARGETS_SHOWN: usize = 40;

impl ExpireSnapshots {
    pub fn split(self) -> (Target, Action) {
        let mut action = amoro::ExpireSnapshots::new().with_keep_files(self.keep_files);
        (action.older_than, action.retain_last, action.snapshots) =
            (self.older_than, self.retain_last, self.snapshot);
        (self.target, action.into())
    }
}

impl RemoveOrphans {
    pub fn split(self) -> (Target, Action) {
        let mut action = amoro::RemoveOrphans::new().with_force(self.force);
        (action.older_than, action.max_files, action.max_bytes) =
            (self.older_than, self.max_files, self.max_bytes);
        (self.target, action.into())
    }
}

impl ExpireData {
    pub fn split(self) -> (Target, Action) {
        let mut action = amoro::ExpireData::new();
        (action.column, action.older_than) = (self.column, self.older_than);
        (self.target, action.into())
    }
}

impl Run {
    pub fn split(self) -> Result<(Target, Action)> {
        if crate::arguments::Command::has_subcommand(&self.action) {
            return Err(Error::invalid(format!(
                "`{0}` is a command of its own: amoro {0} TABLE",
                self.action
            )));
        }
        let mut action = amoro::CustomAction::new(self.action);
        action.options.extend(self.option);
        Ok((self.target, action.into()))
    }
}

pub async fn clean_up(
    table: &TableHandle,
    action: Action,
    dry_run: bool,
    printer: &Printer,
) -> Result<bool> {
    let report = table.run(action, RunOptions::new().with_dry_run(dry_run)).await?;
    printer.report(&report, || {
        let targets: Vec<_> =
            report.tasks.iter().filter(|_| dry_run).flat_map(|task| &task.targets).collect();
        let mut lines: Vec<_> =
            targets.iter().take(TARGETS_SHOWN).map(|target| printable(target)).collect();
        if targets.len() > TARGETS_SHOWN {
            lines.push(format!("({} more; --json lists all)", targets.len() - TARGETS_SHOWN));
        }
        let scope: String = report
            .tasks
            .iter()
            .filter(|task| !task.scope.is_empty())
            .map(|task| format!("; these are {}", task.scope))
            .collect();
        lines.push(conclusion(&report, &(effects(&report) + &scope)));
        lines.join("\n")
    })
}

/// A sentence on how a change ended.
pub fn conclusion(report: &Report, effects: &str) -> String {
    let effects = printable(effects);
    match report.outcome {
        Outcome::Committed if effects.is_empty() => "Done.".into(),
        Outcome::Planned if effects.is_empty() => "Planned. Nothing was changed.".into(),
        Outcome::Committed => format!("Done: {effects}."),
        Outcome::Partial => format!("Done in part: {effects}."),
        Outcome::Planned => format!("Planned: {effects}. Nothing was changed."),
        Outcome::NothingToDo => "Nothing to do.".into(),
        Outcome::Unknown => "Unknown whether the commit landed. It is safe to run again.".into(),
        _ => "Nothing was changed.".into(),
    }
}

pub fn effects(report: &Report) -> String {
    let (cleanup, mut parts) = (&report.cleanup, Vec::new());
    let mut tell = |amount: u64, noun: &str, rest: String| {
        parts.extend((amount > 0).then(|| format!("{} {rest}", count(amount, noun))))
    };
    match (report.mode, report.outcome) {
        (Some(_), Outcome::Planned) => tell(
            report.tasks.iter().map(|task| task.data_files).sum(),
            "data file",
            "to compact".into(),
        ),
        (Some(_), _) if report.files_added > 0 => {
            tell(report.files_removed, "file", format!("compacted into {}", report.files_added))
        }
        _ => tell(report.files_removed, "file", "taken out of the table".into()),
    }
    tell(cleanup.manifests_removed, "manifest", format!("merged into {}", cleanup.manifests_added));
    tell(cleanup.snapshots_expired, "snapshot", "expired".into());
    tell(
        cleanup.files_deleted,
        "file",
        format!("deleted ({})", format_size(cleanup.bytes_deleted)),
    );
    parts.extend(cleanup.refs_created.iter().map(|name| format!("`{name}` created")));
    parts.extend(cleanup.refs_removed.iter().map(|name| format!("`{name}` removed")));
    parts.join(", ")
}

pub async fn maintain(
    amoro: &Amoro,
    arguments: Maintain,
    open: OpenOptions,
    printer: &Printer,
) -> Result<bool> {
    let mut options = MaintainOptions::new()
        .with_open(open)
        .with_run(RunOptions::new().with_dry_run(arguments.dry_run));
    (options.include, options.exclude, options.run.max_bytes) =
        (arguments.include, arguments.exclude, arguments.max_bytes);
    let bar = super::optimize::progress_bar();
    let done = amoro
        .clone()
        .with_context(super::optimize::watched(amoro.context(), &bar))
        .maintain(&arguments.target, &options)
        .await;
    bar.finish_and_clear();
    show_maintenance(&done?, printer)
}

/// Returns whether all of it succeeded.
pub fn show_maintenance(done: &[Maintenance], printer: &Printer) -> Result<bool> {
    let json: Vec<_> = done.iter().map(|result| report_json(result, &result.report)).collect();
    printer.result(&json, || for_people(done))?;
    for Maintenance { table, action, report, .. } in done {
        printer.failures(&format!("{table}: {action}: "), report);
    }
    Ok(done.iter().all(|result| result.report.outcome.is_success()))
}

fn for_people(done: &[Maintenance]) -> String {
    let row = |Maintenance { table, action, report, .. }: &Maintenance| {
        let details: Vec<_> = [effects(report)]
            .into_iter()
            .chain(report.notes.clone())
            .filter(|text| !text.is_empty())
            .collect();
        let is_news = report.outcome != Outcome::NothingToDo || !details.is_empty();
        is_news.then(|| {
            vec![table.clone(), action.clone(), report.outcome.to_string(), details.join("; ")]
        })
    };
    let rows: Vec<_> = done.iter().filter_map(row).collect();
    let tables = count(done.chunk_by(|a, b| a.table == b.table).count() as u64, "table");
    let failed = done.iter().filter(|result| !result.report.outcome.is_success()).count() as u64;
    if rows.is_empty() {
        return format!("Nothing is due in {tables}.");
    }
    format!(
        "{}\nLooked at {tables}, with {}.",
        columns(&["Table", "Action", "Outcome", ""], rows),
        count(failed, "failure")
    )
}
