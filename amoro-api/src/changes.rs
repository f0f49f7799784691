//! Reading what was written to a table.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, Rows};

/// What a row of [`Changes`] says.
///
/// To replay them, add the rows of an insert or an update-after, and remove those of the other two:
/// by the table's key, or with no key one equal row. A removal may have nulls outside the key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ChangeKind {
    /// A new row.
    Insert,
    /// A row as it was before an update.
    UpdateBefore,
    /// A row as it is after an update.
    UpdateAfter,
    /// A row that is gone.
    Delete,
}

impl ChangeKind {
    /// The last column of changes, which holds each row's [name](Self::name).
    pub const COLUMN: &str = "_change";
    /// In the order of the numbers that Flink, Paimon and Amoro give them.
    pub const ALL: [Self; 4] = [Self::Insert, Self::UpdateBefore, Self::UpdateAfter, Self::Delete];

    /// `insert`, `update-before`, `update-after` or `delete`.
    pub fn name(self) -> &'static str {
        ["insert", "update-before", "update-after", "delete"][self as usize]
    }

    /// Whether its row is there afterwards.
    pub fn adds(self) -> bool {
        matches!(self, Self::Insert | Self::UpdateAfter)
    }

    /// The kind of each row of a batch of changes.
    pub fn of(batch: &RecordBatch) -> Result<Vec<Self>> {
        let names =
            batch.column_by_name(Self::COLUMN).and_then(|names| names.as_string_opt::<i32>());
        let names = names.ok_or_else(|| {
            Error::invalid(format!("the rows lack the text column `{}`", Self::COLUMN))
        })?;
        let parse = |name: Option<&str>| {
            Self::ALL.into_iter().find(|kind| Some(kind.name()) == name).ok_or_else(|| {
                Error::invalid(format!(
                    "`{}` is not insert, update-before, update-after or delete",
                    name.unwrap_or("null")
                ))
            })
        };
        names.iter().map(parse).collect()
    }

    /// The columns of a table's changes: its own, which all allow nulls, and [`COLUMN`](Self::COLUMN).
    pub fn schema(columns: &Schema) -> SchemaRef {
        let own = columns.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        Arc::new(Schema::new(Vec::from_iter(own.chain([Field::new(
            Self::COLUMN,
            DataType::Utf8,
            false,
        )]))))
    }

    /// A batch of changes from the table's columns, which may be followed by others.
    pub fn label(
        schema: &SchemaRef,
        columns: &[ArrayRef],
        kinds: impl IntoIterator<Item = Self>,
    ) -> Result<RecordBatch> {
        let names: ArrayRef =
            Arc::new(StringArray::from_iter(kinds.into_iter().map(|kind| Some(kind.name()))));
        let own = columns.iter().take(schema.fields().len() - 1).cloned();
        Ok(RecordBatch::try_new(schema.clone(), own.chain([names]).collect())?)
    }

    /// All of a table's `rows` as changes of this kind.
    pub fn for_all(self, rows: Rows) -> Rows {
        let schema = Self::schema(rows.schema());
        let label = move |batch: Result<RecordBatch>| {
            batch.and_then(|batch| {
                Self::label(&schema, batch.columns(), vec![self; batch.num_rows()])
            })
        };
        Rows::new(Self::schema(rows.schema()), rows.map(label))
    }
}

/// Which changes to read. A format must honour every field.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use]
pub struct ChangeOptions {
    /// Those after this [position](Changes::position) or snapshot. With `None`, the table's rows
    /// come as inserts.
    pub from: Option<String>,
    /// Those up to this snapshot, or a position that is in no live log. The default is all that are settled.
    pub to: Option<String>,
    /// For a reader that follows the table. A table with a live log then gives rows before their
    /// commit, and waits this long for some. Others answer at once.
    pub wait_ms: Option<u64>,
}

impl ChangeOptions {
    /// The table's rows, and the position after them.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`from`](Self::from).
    pub fn with_from(mut self, position: impl Into<String>) -> Self {
        self.from = Some(position.into());
        self
    }

    /// Sets [`to`](Self::to).
    pub fn with_to(mut self, snapshot: impl Into<String>) -> Self {
        self.to = Some(snapshot.into());
        self
    }

    /// Sets [`wait_ms`](Self::wait_ms).
    pub fn with_wait(mut self, wait: Duration) -> Self {
        self.wait_ms = Some(wait.as_millis().try_into().unwrap_or(u64::MAX));
        self
    }
}

/// A stretch of a table's changes. Those of one key are in order.
#[derive(Debug)]
#[non_exhaustive]
pub struct Changes {
    /// With the columns of [`ChangeKind::schema`].
    pub rows: Rows,
    /// Where to go on once all of the rows are dealt with. It is plain text that can be stored.
    pub position: String,
    /// What was passed over or held back, such as foreign messages in a log.
    pub notes: Vec<String>,
}

impl Changes {
    /// With no notes.
    pub fn new(rows: Rows, position: impl ToString) -> Self {
        Self { rows, position: position.to_string(), notes: Vec::new() }
    }

    /// The changes of several commits to a table with `columns`. Each is opened when its turn comes.
    pub fn in_turn<F: Future<Output = Result<Rows>> + Send + 'static>(
        columns: &Schema,
        commits: Vec<F>,
        position: impl ToString,
    ) -> Self {
        let rows = stream::iter(commits).then(|open| open).try_flatten();
        Self::new(Rows::new(ChangeKind::schema(columns), rows), position)
    }

    /// The error for a position whose changes the table no longer has.
    pub fn gone(position: &str) -> Error {
        Error::not_found(format!(
            "`{position}` is no position of this table, or the changes after it have expired; start again without one"
        ))
    }
}
