use amoro::units::format_size;
use amoro::{
    Amoro, NewTable, Outcome, Report, Result, TableHandle, WriteMode, WriteOptions, parquet_file,
};
use serde_json::json;

use crate::arguments::{Create, Write, split_list};
use crate::show::{Printer, count};

pub async fn create(amoro: &Amoro, arguments: Create, printer: &Printer) -> Result<()> {
    let schema = parquet_file::read(&arguments.like, amoro.context()).await?.schema().clone();
    let mut table = NewTable::new(arguments.format, schema)
        .with_key(arguments.key)
        .with_partitioning(split_list(&arguments.partition_by))
        .with_sort_order(split_list(&arguments.sort))
        .with_dry_run(arguments.dry_run);
    table.properties.extend(arguments.property);
    amoro.create(&arguments.table, &table).await?;
    let (outcome, verb) = if table.dry_run {
        (Outcome::Planned, "Would create")
    } else {
        (Outcome::Committed, "Created")
    };
    let columns = count(table.schema.fields().len() as u64, "column");
    printer.result(&json!({"outcome": outcome, "table": arguments.table}), || {
        format!("{verb} {} with {columns}", arguments.table)
    })
}

pub async fn write(table: &TableHandle, arguments: Write, printer: &Printer) -> Result<bool> {
    let (mode, verb, done, noun) = match (arguments.upsert, arguments.delete) {
        (true, _) => (WriteMode::Upsert, "upsert", "Upserted", "row"),
        (_, true) => (WriteMode::Delete, "delete", "Deleted", "key"),
        _ if arguments.changes => (WriteMode::Changes, "apply", "Applied", "change"),
        _ => (WriteMode::Append, "append", "Appended", "row"),
    };
    let rows = parquet_file::read(&arguments.file, table.context()).await?;
    let mut options = WriteOptions::from(mode).with_dry_run(arguments.dry_run);
    options.checkpoint = arguments.checkpoint;
    // Rows that do not fit are a failed write, not a usage error.
    let report = table.write(rows, options).await.unwrap_or_else(|error| Report::from(&error));
    let rows = count(report.work.rows_read, noun);
    printer.report(&report, || match report.outcome {
        Outcome::Committed => format!(
            "{done} {rows}: {}, {}",
            count(report.files_added, "new file"),
            format_size(report.work.bytes_written)
        ),
        Outcome::Planned => format!("Would {verb} {rows}"),
        Outcome::NothingToDo if !report.notes.is_empty() => "Nothing to do".into(),
        Outcome::NothingToDo => "Nothing to do: the file has no rows".into(),
        Outcome::Unknown => "Unknown whether the write landed".into(),
        _ => "Nothing was written".into(),
    })
}
