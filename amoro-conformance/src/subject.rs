//! A table under test, beside a plain map of the rows that it should hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use amoro_api::arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use amoro_api::{
    Action, Commit, Context, Error, ErrorKind, Location, NewTable, Outcome, Plan, Report, Result,
    Rows, RunOptions, ScanOptions, Table, TaskOutput, WriteMode,
};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::lab::Lab;
use crate::{Checked, Stop, during, ensure};

pub(crate) type Row = (i64, i64, String);

/// A key, and a partitioning.
pub(crate) type Shape = (&'static [&'static str], &'static [&'static str]);

/// A format need not take them all.
pub(crate) const SHAPES: [Shape; 5] = [
    (&["id"], &[]),
    (&["id", "part"], &["part"]),
    (&[], &[]),
    (&["id"], &["part"]),
    (&[], &["part"]),
];

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Model(pub BTreeMap<i64, (i64, String)>);

impl Model {
    pub fn apply(&mut self, rows: &[Row], mode: WriteMode) {
        for (id, part, value) in rows {
            match mode {
                WriteMode::Delete => self.0.remove(id),
                _ => self.0.insert(*id, (*part, value.clone())),
            };
        }
    }

    /// As [`read`] gives them.
    pub fn lines(&self) -> Vec<String> {
        let mut lines: Vec<_> =
            self.0.iter().map(|(id, (part, value))| format!("{id}|{part}|{value}")).collect();
        lines.sort();
        lines
    }
}

pub(crate) fn rows(ids: std::ops::Range<i64>, value: &str) -> Vec<Row> {
    ids.map(|id| (id, id % 2, value.into())).collect()
}

pub(crate) fn batch(rows: &[Row]) -> Result<RecordBatch> {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0)));
    let parts = Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.1)));
    let values = Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.2)));
    Ok(RecordBatch::try_from_iter([("id", ids), ("part", parts), ("value", values)])?)
}

/// Each row as `a|b|c`, sorted.
pub(crate) async fn read(
    table: &dyn Table,
    options: &ScanOptions,
    context: &Context,
) -> Result<Vec<String>> {
    let mut lines = to_lines(table.scan(options, context).await?).await?;
    lines.sort();
    Ok(lines)
}

/// Each row as `a|b|c`, in order.
pub(crate) async fn to_lines(rows: Rows) -> Result<Vec<String>> {
    let (style, mut lines) = (FormatOptions::new().with_null("null"), Vec::new());
    let schema = rows.schema().clone();
    for batch in rows.into_batches().await? {
        if batch.schema().fields() != schema.fields() {
            return Err(Error::internal("a batch does not have the schema of its stream"));
        }
        let columns = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &style));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let line = |row| {
            columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|")
        };
        lines.extend((0..batch.num_rows()).map(line));
    }
    Ok(lines)
}

pub(crate) fn same_rows(found: &[String], expected: &[String]) -> Checked {
    let only_in =
        |a: &[String], b: &[String]| a.iter().find(|row| b.binary_search(row).is_err()).cloned();
    let example = (only_in(expected, found).map(|row| format!("`{row}` is missing")))
        .or_else(|| only_in(found, expected).map(|row| format!("`{row}` should not be there")));
    let (count, due) = (found.len(), expected.len());
    ensure!(
        found == expected,
        "{count} rows came where {due} are due, and {}",
        example.unwrap_or("some are doubled".into())
    );
    Ok(())
}

#[derive(Clone)]
pub(crate) struct Subject {
    pub lab: Lab,
    pub location: Location,
    pub table: Arc<dyn Table>,
    pub shape: Shape,
    pub model: Model,
    /// By snapshot.
    pub history: BTreeMap<String, Model>,
}

impl Subject {
    pub fn definition(lab: &Lab, (key, partitioning): Shape, variant: u64) -> Result<NewTable> {
        let table = NewTable::new(lab.suite.format.name(), batch(&[])?.schema());
        let table =
            table.with_key(key.iter().copied()).with_partitioning(partitioning.iter().copied());
        Ok((lab.suite.customize)(table, variant))
    }

    /// An empty table, or `None` if the format has none of this shape.
    pub async fn with_shape(
        lab: &Lab,
        name: &str,
        shape: Shape,
        variant: u64,
    ) -> Checked<Option<Self>> {
        let claims = &lab.claims;
        Lab::needs(
            claims.create && claims.scan && !claims.writes.is_empty(),
            "to create, write and scan",
        )?;
        let (location, definition) = (Lab::place(name)?, Self::definition(lab, shape, variant)?);
        match lab.suite.format.create_table(&location, &definition, &lab.context).await {
            Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(None),
            created => created?,
        }
        let (lab, table, (model, history)) =
            (lab.clone(), lab.open(&location).await?, Default::default());
        Ok(Some(Self { lab, location, table, shape, model, history })
            .filter(|new| !new.modes().is_empty()))
    }

    /// An empty table of the first shape that the format has.
    pub async fn new(lab: &Lab, name: &str) -> Checked<Self> {
        for shape in SHAPES {
            if let Some(subject) = Self::with_shape(lab, name, shape, lab.suite.seed).await? {
                return Ok(subject);
            }
        }
        Err(Stop::Broken(
            "it claims to create tables, and refuses all with the columns id, part and value"
                .into(),
        ))
    }

    /// Four small writes, of which the last changes earlier rows if it can.
    pub async fn fragmented(lab: &Lab, name: &str) -> Checked<Self> {
        let mut subject = Self::new(lab, name).await?;
        for first in [0, 10, 20] {
            subject.write(&rows(first..first + 10, "old"), subject.modes()[0]).await?;
        }
        let (rows, mode) = subject.change(25..35);
        subject.write(&rows, mode).await?;
        Ok(subject)
    }

    /// The claimed writes that this table can take. The first adds rows.
    pub fn modes(&self) -> Vec<WriteMode> {
        let all = [WriteMode::Append, WriteMode::Upsert, WriteMode::Delete];
        let possible = all.into_iter().take(if self.shape.0.is_empty() { 1 } else { 3 });
        possible.filter(|mode| self.lab.claims.writes.contains(mode)).collect()
    }

    /// An upsert of these ids, or else an append of the new ones among them.
    pub fn change(&self, ids: std::ops::Range<i64>) -> (Vec<Row>, WriteMode) {
        let mut rows = rows(ids.clone(), &format!("from {}", ids.start));
        if self.modes().contains(&WriteMode::Upsert) {
            return (rows, WriteMode::Upsert);
        }
        rows.retain(|(id, ..)| !self.model.0.contains_key(id));
        (rows, WriteMode::Append)
    }

    /// The same table, opened anew.
    pub async fn reopened(&self, lab: &Lab) -> Result<Self> {
        Ok(Self { lab: lab.clone(), table: lab.open(&self.location).await?, ..self.clone() })
    }

    pub fn context(&self) -> &Context {
        &self.lab.context
    }

    pub async fn try_write(&self, rows: &[Row], mode: WriteMode) -> Result<Report> {
        self.table.write(batch(rows)?.into(), &mode.into(), self.context()).await
    }

    pub async fn write(&mut self, rows: &[Row], mode: WriteMode) -> Checked {
        let outcome = self.try_write(rows, mode).await?.into_result()?.outcome;
        ensure!(outcome == Outcome::Committed, "a write of {} rows ended as {outcome}", rows.len());
        self.model.apply(rows, mode);
        self.remember().await
    }

    /// Notes the rows that the current snapshot must keep.
    pub async fn remember(&mut self) -> Checked {
        let current = self.table.describe(self.context()).await?.current_snapshot;
        self.history.extend(current.map(|id| (id, self.model.clone())));
        Ok(())
    }

    pub async fn try_run(&self, action: impl Into<Action>) -> Result<Report> {
        amoro_api::run(&self.table, &action.into(), &RunOptions::new(), self.context()).await
    }

    pub async fn run(&self, action: impl Into<Action>) -> Result<Report> {
        self.try_run(action).await?.into_result()
    }

    pub async fn lines(&self) -> Result<Vec<String>> {
        read(self.table.as_ref(), &ScanOptions::new(), self.context()).await
    }

    pub async fn snapshot_ids(&self) -> Result<Vec<String>> {
        Ok(self
            .table
            .snapshots(self.context())
            .await?
            .into_iter()
            .map(|snapshot| snapshot.id)
            .collect())
    }

    pub async fn check_rows(&self, after: impl std::fmt::Display) -> Checked {
        let checked = async { same_rows(&self.lines().await?, &self.model.lines()) };
        during(format!("after {after}"), checked.await)
    }

    /// Every snapshot that the table lists reads as it did.
    pub async fn check_history(&self, after: impl std::fmt::Display) -> Checked {
        for id in self.snapshot_ids().await?.iter().filter(|_| self.lab.claims.time_travel) {
            let checked = async {
                let found = read(
                    self.table.as_ref(),
                    &ScanOptions::new().with_snapshot(id),
                    self.context(),
                )
                .await?;
                self.history.get(id).map_or(Ok(()), |model| same_rows(&found, &model.lines()))
            };
            during(format!("after {after}, in snapshot {id}"), checked.await)?;
        }
        Ok(())
    }

    /// Plans and executes. Every message passes through JSON, and another handle runs the tasks.
    pub async fn prepare(&self, action: impl Into<Action>) -> Result<Pending> {
        let (context, mut outputs) = (self.context(), Vec::new());
        let plan: Plan = through_json(&self.table.plan(&action.into(), context).await?)?;
        let worker = self.lab.open(&self.location).await?;
        if !plan.tasks.is_empty() {
            self.table.reserve(&plan, context).await?;
        }
        for task in &plan.tasks {
            outputs.push(through_json(&worker.execute(task, context).await?)?);
        }
        Ok(Pending { plan, outputs })
    }

    pub async fn commit(&self, pending: &Pending) -> Result<Commit> {
        self.table.commit(&pending.plan, &pending.outputs, self.context()).await
    }

    pub async fn abort(&self, pending: &Pending) -> Result<()> {
        self.table.abort(&pending.plan, &pending.outputs, self.context()).await
    }
}

/// An action that has run and is not committed yet.
pub(crate) struct Pending {
    pub plan: Plan,
    pub outputs: Vec<TaskOutput>,
}

fn through_json<T: Serialize + DeserializeOwned>(value: &T) -> Result<T> {
    let copy = serde_json::to_vec(value).and_then(|json| serde_json::from_slice(&json));
    copy.map_err(|e| Error::internal("a plan or an output does not survive JSON").with_source(e))
}
