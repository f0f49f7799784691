//! Statements as they are typed, with a history.

use std::path::PathBuf;
use std::pin::pin;

use amoro::{Context, Error, Result, without_secrets};
use amoro_sql::{Session, split_script};
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

use super::results::Results;
use crate::show::{Printer, note};

const ROWS_SHOWN: usize = 1_000;
const STATEMENTS_KEPT: usize = 1_000;
const HELP: &str = "End a statement with `;`. Ctrl-C stops it, and Ctrl-D leaves. Try SHOW TABLES;";

pub async fn run(mut session: Session, context: &Context, printer: &Printer) -> Result<()> {
    let config = Config::builder().max_history_size(STATEMENTS_KEPT).map_err(unusable)?.build();
    let (mut editor, mut history) =
        (DefaultEditor::with_config(config).map_err(unusable)?, history_file());
    // There is none on the first run.
    let _ = history.as_ref().map(|file| editor.load_history(file));
    note(HELP);
    while let Some((text, statements)) = tokio::task::block_in_place(|| read(&mut editor))? {
        if !may_hold_secret(&text) && editor.add_history_entry(text.trim()).map_err(unusable)? {
            let failed = history.as_ref().and_then(|file| editor.append_history(file).err());
            if let Some(error) = failed {
                note(&format!("note: the history is not saved: {error}"));
                history = None;
            }
        }
        let own = context.child();
        session = session.with_context(own.clone());
        let mut running =
            pin!(Results::new(printer, Some(ROWS_SHOWN)).of_script(&mut session, &statements));
        loop {
            tokio::select! {
                ended = &mut running => break ended.map(drop)?,
                Ok(()) = tokio::signal::ctrl_c() => {
                    if own.check_cancelled().is_err() {
                        std::process::exit(1);
                    }
                    own.cancel();
                    note("Stopping. Press Ctrl-C again to quit at once.");
                }
            }
        }
    }
    Ok(())
}

/// Lines up to one that ends a statement, and their statements. `None` is the wish to leave.
fn read(editor: &mut DefaultEditor) -> Result<Option<(String, Vec<String>)>> {
    let mut text = String::new();
    loop {
        match editor.readline(if text.is_empty() { "amoro> " } else { "  ...> " }) {
            Ok(line) => match line.trim().trim_end_matches(';').to_lowercase().as_str() {
                "exit" | "quit" | "\\q" if text.is_empty() => return Ok(None),
                "help" | "\\?" if text.is_empty() => note(HELP),
                _ => text = format!("{text}{line}\n"),
            },
            Err(ReadlineError::Interrupted) => text.clear(),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(error) => return Err(unusable(error)),
        }
        // One more word is a statement of its own only if all before it has ended.
        if let Ok(mut statements) = split_script(&format!("{text}next"))
            && statements.pop().is_some_and(|last| last == "next")
        {
            if !statements.is_empty() {
                return Ok(Some((text, statements)));
            }
            text.clear();
        }
    }
}

fn unusable(error: ReadlineError) -> Error {
    Error::internal("cannot use the terminal").with_source(error)
}

/// An empty `AMORO_HISTORY` means none.
fn history_file() -> Option<PathBuf> {
    match std::env::var_os("AMORO_HISTORY") {
        Some(file) => (!file.is_empty()).then(|| file.into()),
        None => Some(std::env::home_dir()?.join(".amoro_history")),
    }
}

/// Whether any word of it, as a property's key or value, would be hidden.
fn may_hold_secret(text: &str) -> bool {
    let is_separator = |character: char| character.is_whitespace() || "'\"`(),".contains(character);
    // That of PRIMARY KEY is a keyword.
    let text = text.to_lowercase().replace("primary key", "");
    let words =
        text.split(is_separator).flat_map(|word| [word, word.split('=').next().unwrap_or(word)]);
    let words = words.map(|word| (word.to_owned(), word.to_owned())).collect();
    without_secrets(&words) != words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_stay_out_of_the_history() {
        assert!(may_hold_secret("ALTER TABLE t SET TBLPROPERTIES ('s3.Secret-Access-Key'='x');"));
        assert!(may_hold_secret("CREATE TABLE t (a INT) WITH (s3.sse.key='x');"));
        assert!(may_hold_secret("SELECT * FROM 'abfs://me:x@host/t';"));
        assert!(!may_hold_secret("CREATE TABLE t (a INT, PRIMARY KEY (a)) WITH ('bucket' = '2');"));
    }
}
