//! Output for people, and JSON for scripts.

use std::io::{self, Write};

use amoro::units::format_size;
use amoro::{Error, ErrorKind, Health, Report, Result};
use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;

const BAR_WIDTH: u64 = 24;

pub struct Printer {
    pub json: bool,
}

impl Printer {
    /// Prints `value` as JSON, or else what `for_people` makes of it.
    pub fn result(
        &self,
        value: &impl Serialize,
        for_people: impl FnOnce() -> String,
    ) -> Result<()> {
        if !self.json {
            return print(format!("{}\n", for_people().trim_end()).as_bytes());
        }
        let json = serde_json::to_string_pretty(value)
            .map_err(|e| Error::internal("cannot write JSON").with_source(e))?;
        print(format!("{json}\n").as_bytes())
    }

    /// Prints a report, with its failures on standard error. Returns whether it is a success.
    pub fn report(&self, report: &Report, for_people: impl FnOnce() -> String) -> Result<bool> {
        self.result(&report_json(report, report), for_people)?;
        report
            .notes
            .iter()
            .filter(|_| !self.json)
            .for_each(|text| note(&format!("note: {}", printable(text))));
        self.failures("", report);
        Ok(report.outcome.is_success())
    }

    pub fn failures(&self, about: &str, report: &Report) {
        for failure in &report.failures {
            note(&format!("error: {}", printable(&format!("{about}{}", failure.message))));
        }
    }

    pub fn error(&self, error: &Error) {
        note(&format!("error: {}", printable(&error.to_string())));
        if self.json {
            // The message is on standard error already, should this fail too.
            let _ = self.result(&error_json(error), String::new);
        }
    }
}

pub fn error_json(error: &Error) -> serde_json::Value {
    serde_json::json!({"outcome": "failed", "kind": error.kind(), "error": error.to_string()})
}

/// `value`, with the first failure of its report as `kind` and `error`.
pub fn report_json(value: &impl Serialize, report: &Report) -> serde_json::Value {
    let mut json = serde_json::json!(value);
    json["kind"] = serde_json::json!(report.check().err().map(|error| error.kind()));
    json["error"] = report.failures.first().map(|failure| failure.message.clone()).into();
    json
}

/// Writes to standard output. A reader that has left, as `head` does, ends the command quietly.
pub fn print(bytes: &[u8]) -> Result<()> {
    match io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(1),
        written => written
            .map_err(|e| Error::new(ErrorKind::Storage, "cannot print the result").with_source(e)),
    }
}

pub fn note(text: &str) {
    // There is nowhere left to report a failure to write to standard error.
    let _ = writeln!(io::stderr(), "{text}");
}

/// A table's names and values must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// Columns of text. A heading that starts with `>` aligns its column to the right.
pub fn columns<S: AsRef<str>>(headings: &[&str], rows: impl IntoIterator<Item = Vec<S>>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    if headings.iter().any(|heading| !heading.is_empty()) {
        table.set_header(headings.iter().map(|heading| printable(heading.trim_start_matches('>'))));
    }
    table.add_rows(
        rows.into_iter()
            .map(|row| row.iter().map(|cell| printable(cell.as_ref())).collect::<Vec<_>>()),
    );
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

/// With thousands separated.
pub fn number(value: u64) -> String {
    indicatif::HumanCount(value).to_string()
}

/// Such as `1 file` or `2,000 files`.
pub fn count(value: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(value), if value == 1 { "" } else { "s" })
}

pub fn partition(label: &str) -> String {
    if label.is_empty() { "(whole table)".into() } else { label.to_owned() }
}

/// Data files by size, with a count and a bar for each of `states`.
pub fn histogram(states: &[(&str, &Health)]) -> String {
    let Some((_, first)) = states.first() else { return String::new() };
    let most = states
        .iter()
        .flat_map(|(_, health)| &health.file_sizes)
        .map(|class| class.files)
        .max()
        .unwrap_or(0)
        .max(1);
    let mut previous = 0;
    let rows = first.file_sizes.iter().enumerate().map(|(index, class)| {
        let mut row = vec![match class.up_to_bytes {
            Some(limit) => format!("up to {}", format_size(limit)),
            None => format!("over {}", format_size(previous)),
        }];
        previous = class.up_to_bytes.unwrap_or(previous);
        for (_, health) in states {
            let files = health.file_sizes.get(index).map_or(0, |class| class.files);
            row.extend([number(files), "█".repeat((files * BAR_WIDTH).div_ceil(most) as usize)]);
        }
        row
    });
    let headings: Vec<_> = states.iter().map(|(name, _)| format!(">{name}")).collect();
    columns(
        &[">File size"]
            .into_iter()
            .chain(headings.iter().flat_map(|heading| [heading, ""]))
            .collect::<Vec<_>>(),
        rows,
    )
}
