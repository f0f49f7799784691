use std::io::Write;

use amoro::arrow_array::RecordBatch;
use amoro::{ChangeOptions, ErrorKind, Result, TableHandle, parquet_file};
use futures::TryStreamExt;
use serde_json::json;

use super::scan::{as_text, print_rows, print_table};
use crate::arguments::Changes;
use crate::show::{Printer, count, note, print, printable};
use amoro_api::internal::json_rows;

pub async fn changes(table: &TableHandle, arguments: Changes, printer: &Printer) -> Result<()> {
    if arguments.follow {
        // Being stopped is how it ends.
        return follow(table, arguments, printer).await.or_else(|error| {
            if error.kind() == ErrorKind::Cancelled { Ok(()) } else { Err(error) }
        });
    }
    let mut options = ChangeOptions::new();
    (options.from, options.to) = (arguments.from, arguments.to);
    let amoro::Changes { rows, position, notes, .. } = table.changes(options).await?;
    match arguments.output {
        Some(path) => {
            let written = parquet_file::write(rows, &path, table.context()).await?;
            let json = json!({"rows": written, "output": path.to_string_lossy(), "position": position, "notes": notes});
            printer.result(&json, || {
                format!("Wrote {} to {}", count(written, "change"), path.display())
            })?;
        }
        None if printer.json => {
            print(b"{\"changes\":")?;
            print_rows(rows).await?;
            print(
                format!(",\"position\":{},\"notes\":{}}}\n", json!(position), json!(notes))
                    .as_bytes(),
            )?;
        }
        None => print_table(rows, ROWS_SHOWN).await?,
    }
    if !printer.json {
        tell(&position, &notes);
    }
    Ok(())
}

const ROWS_SHOWN: usize = 1000;

fn tell(position: &str, notes: &[String]) {
    notes.iter().for_each(|text| note(&format!("note: {}", printable(text))));
    note(&format!("To go on from here: --from {position}"));
}

async fn follow(table: &TableHandle, arguments: Changes, printer: &Printer) -> Result<()> {
    let mut stretches = table.follow(arguments.from, arguments.interval);
    while let Some(mut changes) = stretches.try_next().await? {
        let mut is_news = !changes.notes.is_empty();
        while let Some(batch) = changes.rows.try_next().await? {
            is_news |= batch.num_rows() > 0;
            print(&if printer.json { json_rows::lines(&batch)? } else { lines(&batch)? })?;
        }
        match printer.json {
            true => print(
                format!("{}\n", json!({"_position": changes.position, "_notes": changes.notes}))
                    .as_bytes(),
            )?,
            false if is_news => tell(&changes.position, &changes.notes),
            false => {}
        }
    }
    Ok(())
}

/// The kind, and then the values.
fn lines(batch: &RecordBatch) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    for mut cells in as_text(batch)? {
        let kind = cells.pop().unwrap_or_default();
        let _ = writeln!(text, "{kind:13}  {}", printable(&cells.join("  ")));
    }
    Ok(text)
}
