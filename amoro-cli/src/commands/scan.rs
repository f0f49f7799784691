use amoro::arrow_array::RecordBatch;
use amoro::{Result, Rows, ScanOptions, TableHandle, View, parquet_file};
use arrow_cast::display::{ArrayFormatter, FormatOptions};

use futures::{TryStreamExt, stream};
use serde_json::json;

use crate::arguments::Scan;
use crate::show::{Printer, columns, count, note, print};

const ROWS_SHOWN: usize = 40;

pub async fn scan(table: &TableHandle, arguments: Scan, printer: &Printer) -> Result<()> {
    let mut options = ScanOptions::new();
    (options.snapshot, options.filter, options.columns) =
        (arguments.version.resolve(table).await?, arguments.condition, arguments.columns);
    options.view = match (arguments.since, arguments.view.as_deref()) {
        (Some(snapshot), _) => View::Since(snapshot),
        (None, Some("read-optimized")) => View::ReadOptimized,
        (None, _) => View::Snapshot,
    };
    let rows = limited(table.scan(options).await?, arguments.limit.unwrap_or(usize::MAX));
    match arguments.output {
        Some(path)
            if path.extension().is_some_and(|ending| {
                ["csv", "tsv", "json", "jsonl"].iter().any(|other| ending == *other)
            }) =>
        {
            Err(amoro::Error::invalid("--output writes Parquet only; for JSON, use --json"))
        }
        Some(path) => {
            let written = parquet_file::write(rows, &path, table.context()).await?;
            printer.result(&json!({"rows": written, "output": path.to_string_lossy()}), || {
                format!("Wrote {} to {}", count(written, "row"), path.display())
            })
        }
        None if printer.json => print_rows(rows).await.and_then(|()| print(b"\n")),
        None => print_table(rows, arguments.limit.unwrap_or(ROWS_SHOWN)).await,
    }
}

fn limited(rows: Rows, limit: usize) -> Rows {
    let schema = rows.schema().clone();
    let next = async |(mut rows, left): (Rows, usize)| {
        let batch = if left > 0 { rows.try_next().await? } else { None };
        Ok(batch.map(|batch| {
            (
                batch.slice(0, batch.num_rows().min(left)),
                (rows, left.saturating_sub(batch.num_rows())),
            )
        }))
    };
    Rows::new(schema, stream::try_unfold((rows, limit), next))
}

/// As a JSON list.
pub async fn print_rows(mut rows: Rows) -> Result<()> {
    let mut writer = amoro_api::internal::json_rows::writer();
    while let Some(batch) = rows.try_next().await? {
        writer.write(&batch)?;
        print(&std::mem::take(writer.get_mut()))?;
    }
    writer.finish()?;
    print(&writer.into_inner())
}

pub async fn print_table(rows: Rows, most: usize) -> Result<()> {
    let schema = rows.schema().clone();
    let mut lines = Vec::new();
    for batch in limited(rows, most.saturating_add(1)).into_batches().await? {
        lines.extend(as_text(&batch)?);
    }
    let headings: Vec<_> = schema
        .fields()
        .iter()
        .map(|field| {
            format!("{}{}", if field.data_type().is_numeric() { ">" } else { "" }, field.name())
        })
        .collect();
    let has_more = lines.len() > most;
    lines.truncate(most);
    print(columns(&headings.iter().map(String::as_str).collect::<Vec<_>>(), lines).as_bytes())?;
    if has_more {
        note(&format!("These are the first {most} rows. For more, use --json or --output."));
    }
    Ok(())
}

pub fn as_text(batch: &RecordBatch) -> Result<Vec<Vec<String>>> {
    let options = FormatOptions::new().with_null("NULL");
    let formatters = batch
        .columns()
        .iter()
        .map(|column| ArrayFormatter::try_new(column, &options))
        .collect::<Result<Vec<_>, _>>()?;
    Ok((0..batch.num_rows())
        .map(|row| formatters.iter().map(|column| column.value(row).to_string()).collect())
        .collect())
}
