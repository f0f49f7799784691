//! The time from a write to its reader through Kafka, beside that of the bare client.
//!
//! `latency BROKER FOLDER` prints both lists of milliseconds as JSON. `benches/mixed.py` runs it.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use amoro::arrow_array::cast::AsArray;
use amoro::arrow_array::types::Int64Type;
use amoro::arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use amoro::{Amoro, NewTable, TableHandle, WriteMode};
use amoro_connectors::topic;
use futures::TryStreamExt;

const ROWS: usize = 3000;
const PAUSE: Duration = Duration::from_millis(10);
const ROWS_PER_COMMIT: usize = 100;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

#[tokio::main]
async fn main() -> Outcome<()> {
    let [_, broker, folder] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give a broker and an empty folder".into());
    };
    let (ours, bare) = (through_table(broker, folder).await?, bare(broker).await?);
    println!("{}", serde_json::json!({"amoro": ours, "bare": bare}));
    Ok(())
}

/// Rows are due at a steady pace, so one that waits for a commit counts as late.
fn due(start: Instant, row: usize) -> Instant {
    start + PAUSE * row as u32
}

fn late_ms(start: Instant, row: usize) -> f64 {
    due(start, row).elapsed().as_secs_f64() * 1000.0
}

fn row(id: i64) -> Outcome<RecordBatch> {
    let ids: ArrayRef = Arc::new(Int64Array::from(vec![id]));
    let text = Arc::new(StringArray::from(vec!["x".repeat(100)]));
    Ok(RecordBatch::try_from_iter([("id", ids), ("text", text)])?)
}

async fn through_table(broker: &str, folder: &str) -> Outcome<Vec<f64>> {
    let new = NewTable::new("mixed-iceberg", row(0)?.schema())
        .with_key(["id"])
        .with_property("log-store.enabled", "true")
        .with_property("log-store.address", broker)
        .with_property("log-store.topic", "table");
    Amoro::new()?.create(folder, &new).await?;
    let (writer, reader) = (Amoro::new()?.open(folder).await?, Amoro::new()?.open(folder).await?);
    let _ = writer.write(row(-1)?, WriteMode::Upsert).await?.into_result()?;

    let start = Instant::now() + Duration::from_secs(2);
    let reading = tokio::spawn(read(reader, start));
    for first in (0..ROWS).step_by(ROWS_PER_COMMIT) {
        let mut transaction = writer.begin(new.schema.clone(), WriteMode::Upsert);
        for id in first..first + ROWS_PER_COMMIT {
            tokio::time::sleep_until(due(start, id).into()).await;
            transaction = transaction.send(row(id as i64)?).await?;
        }
        let _ = transaction.commit().await?.into_result()?;
    }
    reading.await?
}

async fn read(table: TableHandle, start: Instant) -> Outcome<Vec<f64>> {
    let (mut stretches, mut times) = (table.follow(None, Duration::from_secs(1)), Vec::new());
    while times.len() < ROWS {
        let changes = stretches.try_next().await?.ok_or("the changes ended")?;
        for batch in changes.rows.into_batches().await? {
            let ids = batch.column(0).as_primitive::<Int64Type>().values().iter();
            times.extend(ids.filter_map(|id| Some(late_ms(start, (*id).try_into().ok()?))));
        }
    }
    Ok(times)
}

async fn bare(broker: &str) -> Outcome<Vec<f64>> {
    let topic = topic::open("kafka", broker, "bare", Some(1)).await?;
    let (mut messages, start) = (topic.read(0, 0), Instant::now() + Duration::from_secs(2));
    let reading = tokio::spawn(async move {
        let mut times = Vec::new();
        while times.len() < ROWS {
            for _ in messages.try_next().await?.ok_or("the topic ended")? {
                times.push(late_ms(start, times.len()));
            }
        }
        Ok(times)
    });
    for id in 0..ROWS {
        tokio::time::sleep_until(due(start, id).into()).await;
        topic.send(0, vec![vec![b'x'; 136]]).await?;
    }
    reading.await?
}
