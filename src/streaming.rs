//! Writing to a table, and reading from it, for as long as it takes.

use std::time::{Duration, Instant};

use amoro_api::arrow_array::RecordBatch;
use amoro_api::arrow_schema::SchemaRef;
use amoro_api::{ChangeOptions, Changes, Error, ErrorKind, Report, Result, Rows, WriteOptions};
use futures::channel::mpsc;
use futures::stream::{self, BoxStream};
use futures::{SinkExt, StreamExt};
use tokio::task::JoinHandle;

use crate::TableHandle;

/// The batches that wait for a slow table before [`Transaction::send`] does.
const BACKLOG: usize = 16;

/// A write that takes its rows one batch at a time. Dropping it writes nothing.
#[derive(Debug)]
#[must_use = "nothing is written without a commit"]
pub struct Transaction {
    /// `None` ends the rows.
    batches: mpsc::Sender<Option<RecordBatch>>,
    write: JoinHandle<Result<Report>>,
}

impl TableHandle {
    /// Starts a write of rows with `schema`. Give it a [checkpoint](WriteOptions::checkpoint), and
    /// a writer that restarts can repeat it without harm.
    pub fn begin(&self, schema: SchemaRef, options: impl Into<WriteOptions>) -> Transaction {
        let ((batches, received), table, options) =
            (mpsc::channel(BACKLOG), self.clone(), options.into());
        let next =
            async |mut received: mpsc::Receiver<Option<RecordBatch>>| match received.next().await {
                Some(batch) => Ok(batch.map(|batch| (batch, received))),
                None => {
                    Err(Error::new(ErrorKind::Cancelled, "the write was dropped before its commit"))
                }
            };
        let rows = Rows::new(schema, stream::try_unfold(received, next));
        Transaction {
            batches,
            write: tokio::spawn(async move { table.write(rows, options).await }),
        }
    }

    /// The table's changes from a position on, without end. With none, its rows come first. A table
    /// with no live log is asked once in each `interval`.
    pub fn follow(
        &self,
        from: Option<String>,
        interval: Duration,
    ) -> BoxStream<'static, Result<Changes>> {
        let next = move |(table, from): (Self, Option<String>)| async move {
            loop {
                let (mut options, start) =
                    (ChangeOptions::new().with_wait(interval), Instant::now());
                options.from.clone_from(&from);
                table.context().check_cancelled()?;
                let changes = table.changes(options).await?;
                if Some(&changes.position) != from.as_ref() {
                    let position = Some(changes.position.clone());
                    return Ok(Some((changes, (table, position))));
                }
                tokio::time::sleep(interval.saturating_sub(start.elapsed())).await;
            }
        };
        stream::try_unfold((self.clone(), from), next).boxed()
    }
}

impl Transaction {
    /// Adds rows. A table's live log gets them at once, and its files at the commit. If the write
    /// has failed meanwhile, this says why.
    pub async fn send(mut self, batch: RecordBatch) -> Result<Self> {
        match self.batches.send(Some(batch)).await {
            Ok(()) => Ok(self),
            Err(_) => self
                .commit()
                .await?
                .into_result()
                .and(Err(Error::internal("the write ended before its rows"))),
        }
    }

    /// Makes all of the rows part of the table.
    pub async fn commit(mut self) -> Result<Report> {
        // A write that no longer listens has its reason in its result.
        let _ = self.batches.send(None).await;
        self.write.await.map_err(|e| Error::internal("the write stopped").with_source(e))?
    }
}
