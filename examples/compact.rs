//! Makes a fragmented Iceberg table with deletes, compacts it, and runs a query before and after.
//!
//! `cargo run --example compact` works in a temporary folder. Give it a path to keep the table.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use amoro::arrow_array::cast::AsArray;
use amoro::arrow_array::types::Int64Type;
use amoro::arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use amoro::{Amoro, NewTable, Optimize, ScanOptions, TableHandle, WriteMode};

const REGIONS: [&str; 4] = ["africa", "america", "asia", "europe"];

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    let path =
        std::env::args().nth(1).unwrap_or(scratch.path().join("orders").display().to_string());

    println!("Writing 100 small commits, with upserts and deletes, to {path}");
    let amoro = Amoro::new()?;
    let new = NewTable::new("iceberg", orders(0..0, 0)?.schema())
        .with_key(["id"])
        .with_partitioning(["region"]);
    amoro.create(&path, &new).await?;
    let table = amoro.open(&path).await?;
    for commit in 0..100 {
        let (ids, mode) = match commit % 10 {
            8 => ((commit - 5) * 500..(commit - 5) * 500 + 200, WriteMode::Upsert),
            9 => ((commit - 3) * 500..(commit - 3) * 500 + 100, WriteMode::Delete),
            _ => (commit * 500..(commit + 1) * 500, WriteMode::Append),
        };
        table.write(orders(ids, commit)?, mode).await?.check()?;
    }

    let before = query("Before", &table).await?;
    let report = table.optimize(Optimize::new().with_verify(true)).await?.into_result()?;
    println!(
        "\nOptimize {}: {} files became {}",
        report.outcome, report.files_removed, report.files_added
    );
    let after = query("After", &table).await?;
    if before == after { Ok(()) } else { Err("the answer changed".into()) }
}

fn orders(ids: std::ops::Range<i64>, version: i64) -> Result<RecordBatch, Box<dyn Error>> {
    let regions =
        StringArray::from_iter_values(ids.clone().map(|id| REGIONS[id as usize % REGIONS.len()]));
    let amounts = Int64Array::from_iter_values(ids.clone().map(|id| (id * 37 + version) % 1000));
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(ids));
    Ok(RecordBatch::try_from_iter([
        ("id", ids),
        ("region", Arc::new(regions)),
        ("amount", Arc::new(amounts)),
    ])?)
}

async fn query(title: &str, table: &TableHandle) -> Result<BTreeMap<String, i64>, Box<dyn Error>> {
    let health = table.describe().await?.health;
    println!(
        "\n{title}: {} data files, {} delete files, health {} of 100",
        health.data_files, health.delete_files, health.score
    );

    let (start, mut sums) = (Instant::now(), BTreeMap::new());
    let scan = ScanOptions::new().with_columns(["region", "amount"]).with_filter("amount >= 500");
    for batch in table.scan(scan).await?.into_batches().await? {
        let (regions, amounts) =
            (batch.column(0).as_string::<i32>(), batch.column(1).as_primitive::<Int64Type>());
        for (region, amount) in regions.iter().flatten().zip(amounts.values()) {
            *sums.entry(region.to_owned()).or_default() += amount;
        }
    }
    println!("  sum(amount) by region where amount >= 500, in {} ms", start.elapsed().as_millis());
    sums.iter().for_each(|(region, sum)| println!("  {region:8} {sum}"));
    Ok(sums)
}
