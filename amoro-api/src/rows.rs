use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use futures::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use crate::Result;

/// A stream of Arrow batches with one schema.
pub struct Rows {
    schema: SchemaRef,
    batches: BoxStream<'static, Result<RecordBatch>>,
}

impl Rows {
    /// Every batch must have `schema`.
    pub fn new(
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        Self { schema, batches: batches.boxed() }
    }

    /// The schema, known even when there are no rows.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Reads all batches into memory.
    pub async fn into_batches(self) -> Result<Vec<RecordBatch>> {
        self.batches.try_collect().await
    }
}

impl From<RecordBatch> for Rows {
    fn from(batch: RecordBatch) -> Self {
        Self::new(batch.schema(), stream::iter([Ok(batch)]))
    }
}

impl Stream for Rows {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(context)
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("schema", &self.schema).finish_non_exhaustive()
    }
}

/// What to read. The default is all of the current snapshot. A format must honour every field.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use]
pub struct ScanOptions {
    /// A snapshot's id or a tag, which is read with the schema that it had, or a branch.
    pub snapshot: Option<String>,
    /// Top-level columns, in the order wanted.
    pub columns: Option<Vec<String>>,
    /// A SQL condition that rows must meet.
    pub filter: Option<String>,
    /// Which of the snapshot's rows.
    #[serde(skip_serializing_if = "View::is_snapshot")]
    pub view: View,
}

/// A way to read a snapshot. All but the first need [`Capabilities::views`](crate::Capabilities::views).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum View {
    /// The fully merged rows.
    #[default]
    Snapshot,
    /// The rows as of the last compaction, without the changes that wait for the next.
    ReadOptimized,
    /// The rows that were written after the snapshot with this id, and are still there.
    Since(String),
}

impl View {
    fn is_snapshot(&self) -> bool {
        *self == Self::Snapshot
    }

    /// For a format that has no other view: fails unless this is [`View::Snapshot`].
    pub fn check_is_snapshot(&self) -> Result<()> {
        match self {
            Self::Snapshot => Ok(()),
            _ => Err(crate::table::unsupported("read-optimized or incremental scans")),
        }
    }
}

impl ScanOptions {
    /// All of the current snapshot.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`snapshot`](Self::snapshot).
    pub fn with_snapshot(mut self, id: impl Into<String>) -> Self {
        self.snapshot = Some(id.into());
        self
    }

    /// Sets [`columns`](Self::columns).
    pub fn with_columns<S: Into<String>>(mut self, names: impl IntoIterator<Item = S>) -> Self {
        self.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Sets [`view`](Self::view).
    pub fn with_view(mut self, view: View) -> Self {
        self.view = view;
        self
    }

    /// Sets [`filter`](Self::filter).
    pub fn with_filter(mut self, condition: impl Into<String>) -> Self {
        self.filter = Some(condition.into());
        self
    }
}

/// What written rows mean.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum WriteMode {
    /// New rows.
    #[default]
    Append,
    /// Rows that replace those with the same key. Of two in one write, the later wins.
    Upsert,
    /// Keys to remove. Other columns are ignored.
    Delete,
}

/// How to write. A format must honour every field.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use]
pub struct WriteOptions {
    /// What the rows mean.
    pub mode: WriteMode,
    /// Checks the rows against the table and writes nothing.
    pub dry_run: bool,
}

impl WriteOptions {
    /// Sets [`dry_run`](Self::dry_run).
    pub fn with_dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }
}

impl From<WriteMode> for WriteOptions {
    fn from(mode: WriteMode) -> Self {
        Self { mode, dry_run: false }
    }
}
