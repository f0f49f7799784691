//! What a change tells of itself. Any outcome but a success is an error.

use amoro_api::{Error, Maintenance, Outcome, Report, Result};

use crate::Output;
use crate::lake::Place;
use crate::listing::Listing;

fn successful(report: Report) -> Result<Report> {
    match report.into_result()? {
        report if report.outcome.is_success() => Ok(report),
        report => {
            Err(Error::internal(format!("the outcome is {}, for no given reason", report.outcome)))
        }
    }
}

fn changed(places: &[&Place], report: &Report) -> Vec<String> {
    let places = places.iter().filter(|_| report.outcome == Outcome::Committed);
    places.map(ToString::to_string).collect()
}

fn notes(report: &Report) -> Option<String> {
    Some(report.notes.join("; ")).filter(|notes| !notes.is_empty())
}

/// The report of a statement that found all as it should be.
pub(super) fn nothing_to_do(why: String) -> Report {
    let mut report = Report::default();
    report.notes.push(why);
    report
}

/// For a change of definition. `kind` is `table` or `database`.
pub(super) fn defined(
    kind: &'static str,
    name: impl ToString,
    tables: &[&Place],
    report: Report,
) -> Result<Output> {
    let report = successful(report)?;
    let rows = Listing::of(&[&report])
        .text("outcome", |report| report.outcome)
        .text(kind, |_| name.to_string())
        .maybe_text("notes", |report| notes(report))
        .rows()?;
    Ok(Output { rows, changed: changed(tables, &report), report: Some(report) })
}

pub(super) fn written(place: &Place, report: Report) -> Result<Output> {
    let report = successful(report)?;
    let rows = Listing::of(&[&report])
        .text("outcome", |report| report.outcome)
        .text("table", |_| place)
        .count("rows", |report| report.work.rows_read)
        .maybe_text("snapshot", |report| report.snapshots.last())
        .maybe_text("notes", |report| notes(report))
        .rows()?;
    Ok(Output { rows, changed: changed(&[place], &report), report: Some(report) })
}

/// A row for each action, and one report of them all.
pub(super) fn maintained(place: &Place, done: &[Maintenance]) -> Result<Output> {
    if let Some(failed) = done.iter().find(|one| !one.report.outcome.is_success()) {
        let others = done.iter().filter(|one| one.action != failed.action);
        let others: String =
            others.map(|one| format!("{}: {}; ", one.action, one.report.outcome)).collect();
        let _ =
            successful(failed.report.clone()).map_err(|e| e.context(others + &failed.action))?;
    }
    let rows = Listing::of(done)
        .text("outcome", |one| one.report.outcome)
        .text("table", |one| &one.table)
        .text("action", |one| &one.action)
        .count("files_removed", |one| one.report.files_removed)
        .count("files_added", |one| one.report.files_added)
        .count("bytes_read", |one| one.report.work.bytes_read)
        .count("bytes_written", |one| one.report.work.bytes_written)
        .count("snapshots_expired", |one| one.report.cleanup.snapshots_expired)
        .count("files_deleted", |one| one.report.cleanup.files_deleted)
        .maybe_text("notes", |one| notes(&one.report))
        .rows()?;
    let report = done.iter().fold(Report::default(), |sum, one| add(sum, one.report.clone()));
    Ok(Output { rows, changed: changed(&[place], &report), report: Some(report) })
}

/// Both are successes.
fn add(mut sum: Report, next: Report) -> Report {
    if next.outcome != Outcome::NothingToDo {
        sum.outcome = next.outcome;
    }
    sum.mode = sum.mode.max(next.mode);
    sum.snapshots.extend(next.snapshots);
    sum.files_removed += next.files_removed;
    sum.files_added += next.files_added;
    sum.work += next.work;
    sum.cleanup += next.cleanup;
    sum.commits += next.commits;
    sum.notes.extend(next.notes);
    sum.tasks.extend(next.tasks);
    sum
}
