use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use futures::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use crate::table::unsupported;
use crate::{Capabilities, Error, Result};

const MAX_WRITER_NAME: usize = 200;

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
    /// Only this part of them. It needs [`Capabilities::splits`](crate::Capabilities::splits).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<crate::Split>,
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
            _ => Err(unsupported("read-optimized or incremental scans")),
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

    /// Sets [`split`](Self::split).
    pub fn with_split(mut self, split: crate::Split) -> Self {
        self.split = Some(split);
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
    /// Inserts, updates and deletes in order, with the column of [`ChangeKind`](crate::ChangeKind).
    Changes,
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
    /// Makes the write harmless to repeat. It needs [`Capabilities::checkpoints`](crate::Capabilities::checkpoints).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Checkpoint>,
}

/// One of a streaming writer's commits. A table takes it only if its id is above that writer's last.
///
/// The id is stored in the commit of the rows, even if there are none, and outlives maintenance.
/// A write that repeats one ends as [nothing to do](crate::Outcome::NothingToDo).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The writer's name, which stays when it restarts. It has 1 to 200 bytes.
    pub writer: String,
    /// It rises with each commit.
    pub id: u64,
}

impl Checkpoint {
    /// The commit `id` of `writer`.
    pub fn new(writer: impl Into<String>, id: u64) -> Self {
        Self { writer: writer.into(), id }
    }
}

impl WriteOptions {
    /// Sets [`checkpoint`](Self::checkpoint).
    pub fn with_checkpoint(mut self, checkpoint: Checkpoint) -> Self {
        self.checkpoint = Some(checkpoint);
        self
    }

    /// For a format: fails on what it does not claim, and on a writer's name that is unfit.
    pub fn check(&self, claims: &Capabilities) -> Result<()> {
        if !claims.writes.contains(&self.mode) {
            return Err(unsupported(match self.mode {
                WriteMode::Append => "appends",
                WriteMode::Upsert => "upserts",
                WriteMode::Delete => "deletes",
                WriteMode::Changes => "writing a stream of changes",
            }));
        }
        match self.checkpoint.as_ref().map(|checkpoint| checkpoint.writer.len()) {
            Some(_) if !claims.checkpoints => Err(unsupported("checkpoints")),
            None | Some(1..=MAX_WRITER_NAME) => Ok(()),
            Some(_) => {
                Err(Error::invalid(format!("a writer's name has 1 to {MAX_WRITER_NAME} bytes")))
            }
        }
    }

    /// Sets [`dry_run`](Self::dry_run).
    pub fn with_dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }
}

impl From<WriteMode> for WriteOptions {
    fn from(mode: WriteMode) -> Self {
        Self { mode, ..Self::default() }
    }
}
