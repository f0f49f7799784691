//! A stream of upserts into a Mixed table, a reader of its changes and a compaction, all at once.
//!
//! `cargo run --example stream` works in a temporary folder, with no server.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use amoro::arrow_array::cast::AsArray;
use amoro::arrow_array::types::Int64Type;
use amoro::arrow_array::{ArrayRef, Int64Array, RecordBatch};
use amoro::{
    Amoro, ChangeKind, Checkpoint, NewTable, Optimize, ScanOptions, TableHandle, WriteMode,
    WriteOptions,
};
use futures::TryStreamExt;

const TICKS: i64 = 20;

type Outcome<T> = Result<T, Box<dyn Error>>;
/// By product.
type Prices = BTreeMap<i64, i64>;

#[tokio::main]
async fn main() -> Outcome<()> {
    let (folder, amoro) = (tempfile::tempdir()?, Amoro::new()?);
    let path = folder.path().join("prices").display().to_string();
    amoro
        .create(&path, &NewTable::new("mixed-iceberg", prices(0)?.schema()).with_key(["id"]))
        .await?;
    let table = amoro.open(&path).await?;

    let ((), replica, ()) = tokio::try_join!(write(&table), follow(&table), compact(&table))?;
    let stored = table.scan(ScanOptions::new()).await?.into_batches().await?;
    if replica != stored.iter().flat_map(pairs).collect() {
        return Err("the reader of changes has other rows than the table".into());
    }
    println!("The reader has the table's {} rows.", replica.len());
    Ok(())
}

async fn write(table: &TableHandle) -> Outcome<()> {
    // The second 7 is what a writer sends again after a restart.
    for tick in (1..=7).chain(7..=TICKS) {
        let checkpoint = Checkpoint::new("ticker", tick as u64);
        let options = WriteOptions::from(WriteMode::Upsert).with_checkpoint(checkpoint);
        let report = table.write(prices(tick)?, options).await?.into_result()?;
        println!("tick {tick}: {}", report.outcome);
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

async fn follow(table: &TableHandle) -> Outcome<Prices> {
    let (mut stretches, mut replica) =
        (table.follow(None, Duration::from_millis(50)), Prices::new());
    while !replica.values().any(|price| *price == TICKS) {
        let mut changes = stretches.try_next().await?.ok_or("the changes ended")?;
        while let Some(batch) = changes.rows.try_next().await? {
            for ((id, price), kind) in pairs(&batch).zip(ChangeKind::of(&batch)?) {
                if kind.adds() {
                    replica.insert(id, price)
                } else {
                    replica.remove(&id)
                };
            }
        }
        // A real reader would store this, and pass it to `follow` when it starts again.
        println!("  read up to {}", changes.position);
    }
    Ok(replica)
}

async fn compact(table: &TableHandle) -> Outcome<()> {
    for _ in 0..3 {
        tokio::time::sleep(Duration::from_millis(250)).await;
        let report = table.optimize(Optimize::new()).await?.into_result()?;
        println!("  compacted {} files into {}", report.files_removed, report.files_added);
    }
    Ok(())
}

fn prices(tick: i64) -> Outcome<RecordBatch> {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(tick * 100..tick * 100 + 500));
    let prices = Arc::new(Int64Array::from_value(tick, 500));
    Ok(RecordBatch::try_from_iter([("id", ids), ("price", prices)])?)
}

fn pairs(batch: &RecordBatch) -> impl Iterator<Item = (i64, i64)> {
    let column = |at: usize| batch.column(at).as_primitive::<Int64Type>().values().iter().copied();
    column(0).zip(column(1))
}
