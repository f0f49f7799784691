//! Maintains an Iceberg table and a Paimon table with one function that names neither.
//!
//! `cargo run --example two_formats` works in a temporary folder.

use std::error::Error;
use std::sync::Arc;

use amoro::arrow_array::{ArrayRef, Int64Array, RecordBatch};
use amoro::{
    Action, Amoro, ExpireSnapshots, NewTable, Optimize, RemoveOrphans, RunOptions, ScanOptions,
    TableHandle, WriteMode,
};

async fn maintain(table: &TableHandle) -> amoro::Result<()> {
    let actions: [Action; 3] = [
        Optimize::new().into(),
        ExpireSnapshots::new().with_retain_last(1).into(),
        RemoveOrphans::new().into(),
    ];
    for action in actions {
        let report = table.run(action.clone(), RunOptions::new()).await?.into_result()?;
        println!("  {}: {}", action.name(), report.outcome);
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (folder, amoro) = (tempfile::tempdir()?, Amoro::new()?);
    for format in ["iceberg", "paimon"] {
        let path = folder.path().join(format).display().to_string();
        amoro.create(&path, &NewTable::new(format, prices(0)?.schema()).with_key(["id"])).await?;
        let table = amoro.open(&path).await?;
        for day in 0..20 {
            table.write(prices(day)?, WriteMode::Upsert).await?.check()?;
        }

        println!("{format}");
        let before = count(&table).await?;
        maintain(&table).await?;
        if count(&table).await? != before {
            return Err("the number of rows changed".into());
        }
    }
    Ok(())
}

fn prices(day: i64) -> Result<RecordBatch, Box<dyn Error>> {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(day * 100..day * 100 + 500));
    Ok(RecordBatch::try_from_iter([
        ("id", ids),
        ("price", Arc::new(Int64Array::from_value(day, 500))),
    ])?)
}

async fn count(table: &TableHandle) -> amoro::Result<usize> {
    let batches = table.scan(ScanOptions::new()).await?.into_batches().await?;
    let rows = batches.iter().map(RecordBatch::num_rows).sum();
    println!("  {rows} rows in {} files", table.files(None).await?.len());
    Ok(rows)
}
