//! A table under test, beside a plain map of the rows that it should hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use amoro_api::{
    Action, Commit, Context, Error, ErrorKind, Location, NewTable, Outcome, Plan, Report, Result,
    RunOptions, ScanOptions, Table, TaskOutput, WriteMode,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::lab::Lab;
use crate::rows::{Model, Row, batch, read, rows, same_rows};
use crate::{Checked, Stop, during, ensure};

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub key: &'static [&'static str],
    pub partitioning: &'static [&'static str],
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "with key {:?} and partitions {:?}", self.key, self.partitioning)
    }
}

/// A format need not take them all.
pub(crate) const SHAPES: [Shape; 5] = [
    Shape { key: &["id"], partitioning: &[] },
    Shape { key: &["id", "part"], partitioning: &["part"] },
    Shape { key: &[], partitioning: &[] },
    Shape { key: &["id"], partitioning: &["part"] },
    Shape { key: &[], partitioning: &["part"] },
];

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
    pub fn definition(
        lab: &Lab,
        Shape { key, partitioning }: Shape,
        variant: u64,
    ) -> Result<NewTable> {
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
        let location = Lab::place(name)?;
        let definition = Self::definition(lab, shape, variant)?;
        match lab.suite.format.create_table(&location, &definition, &lab.context).await {
            Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(None),
            created => created?,
        }
        let table = lab.open(&location).await?;
        let (model, history) = Default::default();
        let new = Self { lab: lab.clone(), location, table, shape, model, history };
        Ok((!new.modes().is_empty()).then_some(new))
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
        let possible = all.into_iter().take(if self.shape.key.is_empty() { 1 } else { 3 });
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
        let snapshots = self.table.snapshots(self.context()).await?;
        Ok(snapshots.into_iter().map(|snapshot| snapshot.id).collect())
    }

    pub async fn check_rows(&self, after: impl std::fmt::Display) -> Checked {
        let checked = async { same_rows(&self.lines().await?, &self.model.lines()) };
        during(format!("after {after}"), checked.await)
    }

    /// Every snapshot that the table lists reads as it did.
    pub async fn check_history(&self, after: impl std::fmt::Display) -> Checked {
        for id in self.snapshot_ids().await?.iter().filter(|_| self.lab.claims.time_travel) {
            let checked = async {
                let options = ScanOptions::new().with_snapshot(id);
                let found = read(self.table.as_ref(), &options, self.context()).await?;
                self.history.get(id).map_or(Ok(()), |model| same_rows(&found, &model.lines()))
            };
            during(format!("after {after}, in snapshot {id}"), checked.await)?;
        }
        Ok(())
    }

    /// Plans and executes. Every message passes through JSON, and another handle runs the tasks.
    pub async fn prepare(&self, action: impl Into<Action>) -> Result<Pending> {
        let context = self.context();
        let mut outputs = Vec::new();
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
