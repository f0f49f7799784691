//! What only Mixed has, with a metastore and a topic in memory. The general contract is in the
//! plugin's conformance tests, and real servers are in the repository's `tests/engines`.

mod hive;
mod log;
mod stores;
mod writes;

use std::sync::Arc;

use amoro_api::{
    Action, ChangeOptions, Commit, Context, ExpireSnapshots, Location, Moment, NewTable,
    OpenOptions, Optimize, OptimizeMode, Plan, RemoveOrphans, Report, Result, Rows, RunOptions,
    ScanOptions, Table, TaskOutput, WriteMode, WriteOptions,
};
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_cast::display::array_value_to_string;

use crate::contents::Contents;
use crate::state::State;
use crate::table::MixedTable;
use crate::{Mixed, folder};

/// Rows spelled `id|part|value`, each perhaps with `|kind` after it.
fn batch<S: AsRef<str>>(lines: &[S]) -> RecordBatch {
    let cells = |at| lines.iter().map(move |line| line.as_ref().split('|').nth(at));
    let numbers =
        |at| Arc::new(Int64Array::from_iter(cells(at).map(|cell| cell?.parse().ok()))) as ArrayRef;
    let mut columns = vec![("id", numbers(0), true), ("part", numbers(1), true)];
    columns.push(("value", Arc::new(StringArray::from_iter(cells(2))), true));
    if cells(3).any(|kind| kind.is_some()) {
        columns.push(("_change", Arc::new(StringArray::from_iter(cells(3))), true));
    }
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

/// In their order. A null is nothing.
async fn lines(rows: Rows) -> Vec<String> {
    let mut lines = Vec::new();
    for batch in rows.into_batches().await.unwrap() {
        let cells =
            |row| batch.columns().iter().map(move |c| array_value_to_string(c, row).unwrap());
        lines.extend((0..batch.num_rows()).map(|row| Vec::from_iter(cells(row)).join("|")));
    }
    lines
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

/// Applies changes as the manual says.
fn replay(rows: &mut Vec<String>, changes: Vec<String>, is_keyed: bool) {
    for line in changes {
        let (row, kind) = line.rsplit_once('|').unwrap();
        let adds = ["insert", "update-after"].contains(&kind);
        let is_same = |held: &String| {
            held == row || (is_keyed && held.split('|').next() == row.split('|').next())
        };
        if let Some(at) = rows.iter().position(is_same).filter(|_| is_keyed || !adds) {
            rows.remove(at);
        }
        rows.extend(adds.then(|| row.to_owned()));
    }
    rows.sort();
}

fn definition(key: &[&str], partitioning: &[&str]) -> NewTable {
    let table = NewTable::new("mixed", batch::<&str>(&[]).schema()).with_key(key.iter().copied());
    table
        .with_partitioning(partitioning.iter().copied())
        .with_property("commit.retry.min-wait-ms", "1")
        .with_property("data-expire.datetime-number-format", "TIMESTAMP_MS")
}

fn full() -> Optimize {
    Optimize::new().with_mode(OptimizeMode::Full).with_verify(true)
}

fn expire_all() -> ExpireSnapshots {
    ExpireSnapshots::new().with_retain_last(1)
}

fn sweep_all() -> RemoveOrphans {
    RemoveOrphans::new().with_older_than(Moment::At(crate::now_ms() + 1000)).with_force(true)
}

#[derive(Clone)]
struct Lab {
    _folder: Arc<tempfile::TempDir>,
    location: Location,
    context: Context,
    table: Arc<MixedTable>,
}

impl Lab {
    async fn new(format: Mixed, new: &NewTable) -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let context = Context::builder().build().unwrap();
        let location = Location::parse(temporary.path().to_str().unwrap()).unwrap().join("t");
        folder::create(format, &location, new, &context).await.unwrap();
        let table =
            folder::open(format, &location, &OpenOptions::new(), &context).await.unwrap().into();
        Self { _folder: temporary.into(), location, context, table }
    }

    /// Another handle of a Mixed-Iceberg table.
    async fn open(&self, settings: &[(&str, &str)]) -> MixedTable {
        let options =
            settings.iter().fold(OpenOptions::new(), |all, (k, v)| all.with_setting(*k, *v));
        folder::open(Mixed::ICEBERG, &self.location, &options, &self.context).await.unwrap()
    }

    fn with(&self, table: MixedTable) -> Self {
        Self { table: table.into(), ..self.clone() }
    }

    async fn try_write(
        &self,
        rows: impl Into<Rows>,
        options: impl Into<WriteOptions>,
    ) -> Result<Report> {
        self.table.write(rows.into(), &options.into(), &self.context).await?.into_result()
    }

    async fn write(&self, mode: WriteMode, lines: &[&str]) {
        assert_eq!(self.try_write(batch(lines), mode).await.unwrap().commits, 1);
    }

    async fn upsert(&self, lines: &[&str]) {
        self.write(WriteMode::Upsert, lines).await;
    }

    async fn try_run(&self, action: impl Into<Action>) -> Result<Report> {
        let table: Arc<dyn Table> = self.table.clone();
        amoro_api::run(&table, &action.into(), &RunOptions::new(), &self.context).await
    }

    async fn run(&self, action: impl Into<Action>) {
        let _ = self.try_run(action).await.unwrap().into_result().unwrap();
    }

    async fn prepare(&self, action: impl Into<Action>) -> (Plan, Vec<TaskOutput>) {
        let plan = self.table.plan(&action.into(), &self.context).await.unwrap();
        let mut outputs = Vec::new();
        for task in &plan.tasks {
            outputs.push(self.table.execute(task, &self.context).await.unwrap());
        }
        (plan, outputs)
    }

    async fn commit(&self, (plan, outputs): &(Plan, Vec<TaskOutput>)) -> Commit {
        self.table.commit(plan, outputs, &self.context).await.unwrap()
    }

    async fn rows(&self) -> Vec<String> {
        sorted(lines(self.table.scan(&ScanOptions::new(), &self.context).await.unwrap()).await)
    }

    /// With the position after them.
    async fn changes(&self, from: &str) -> (Vec<String>, String) {
        let changes =
            self.table.changes(&ChangeOptions::new().with_from(from), &self.context).await.unwrap();
        (lines(changes.rows).await, changes.position)
    }

    async fn contents(&self) -> (State, Contents) {
        let state = self.table.load(&self.context).await.unwrap();
        let contents = Contents::read(&state, state.heads(), &self.context).await.unwrap();
        (state, contents)
    }

    async fn exists(&self, path: &str) -> bool {
        self.context.storage().size(&Location::parse(path).unwrap()).await.unwrap().is_some()
    }
}
