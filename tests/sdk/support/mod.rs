pub mod faults;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use amoro::arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use amoro::arrow_schema::{Field, Schema, SchemaRef};
use amoro::{
    Action, AlterOptions, Alteration, Amoro, Commit, Context, ExpireSnapshots, FileKind, Moment,
    NewTable, OpenOptions, Optimize, OptimizeMode, Outcome, Plan, RemoveOrphans, Report, Rows,
    RunOptions, ScanOptions, TableHandle, TaskOutput, WriteMode,
};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use futures::channel::oneshot;
use futures::{StreamExt, stream};
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::properties::WriterProperties;
use serde_json::Value;

pub const TARGET: &str = "self-optimizing.target-size";
pub const NO_FRAGMENTS: (&str, &str) = ("self-optimizing.fragment-ratio", "100000000");

/// A filesystem table in a temporary folder.
pub struct Fixture {
    pub _folder: tempfile::TempDir,
    pub path: PathBuf,
    pub table: TableHandle,
}

impl Fixture {
    pub async fn create(new: NewTable) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (path, amoro) = (folder.path().join("t"), Amoro::new().unwrap());
        amoro.create(path.to_str().unwrap(), &new).await.unwrap();
        Self { table: amoro.open(path.to_str().unwrap()).await.unwrap(), path, _folder: folder }
    }

    /// Columns `id` (the key), `part` and `value`.
    pub fn keyed() -> NewTable {
        NewTable::new("iceberg", rows(0..0, 0, "").schema()).with_key(["id"])
    }

    /// `files` appends of ten rows to each of `partitions`.
    pub async fn fragmented(partitions: i64, files: i64) -> Self {
        Self::fragmented_in("2", partitions, files).await
    }

    pub async fn fragmented_in(version: &str, partitions: i64, files: i64) -> Self {
        let fixture = Self::create(
            Self::keyed().with_partitioning(["part"]).with_property("format-version", version),
        )
        .await;
        for file in 0..partitions * files {
            fixture
                .write(rows(file * 10..file * 10 + 10, file % partitions, "old"), WriteMode::Append)
                .await;
        }
        fixture
    }

    pub async fn open(&self, context: Context, settings: &[(&str, &str)]) -> TableHandle {
        let options = settings
            .iter()
            .fold(OpenOptions::new(), |options, (key, value)| options.with_setting(*key, *value));
        Amoro::from_context(context).open_with(self.path.to_str().unwrap(), &options).await.unwrap()
    }

    pub async fn with(&self, settings: &[(&str, &str)]) -> TableHandle {
        self.open(self.table.context().clone(), settings).await
    }

    pub async fn write(&self, batch: RecordBatch, mode: WriteMode) {
        assert_eq!(self.table.write(batch, mode).await.unwrap().outcome, Outcome::Committed);
    }

    /// Appends the row `id` as that checkpoint.
    pub async fn checkpoint(&self, id: u64) -> Outcome {
        checkpoint(&self.table, id).await
    }

    pub async fn upsert(&self, ids: impl IntoIterator<Item = i64>, part: i64, value: &str) {
        self.write(rows(ids, part, value), WriteMode::Upsert).await;
    }

    pub async fn delete(&self, ids: impl IntoIterator<Item = i64>, part: i64) {
        self.write(rows(ids, part, ""), WriteMode::Delete).await;
    }

    pub async fn compact(&self, mode: OptimizeMode) {
        assert_eq!(optimize(&self.table, mode).await.outcome, Outcome::Committed);
    }

    pub async fn rows(&self) -> Vec<String> {
        scan(&self.table, ScanOptions::new()).await
    }

    /// The paths of the live files of one kind, oldest first within a partition.
    pub async fn files(&self, kind: FileKind) -> Vec<String> {
        self.table
            .files(None)
            .await
            .unwrap()
            .into_iter()
            .filter(|file| file.kind == kind)
            .map(|file| file.path)
            .collect()
    }

    pub fn metadata_file(&self, later_by: u64) -> PathBuf {
        let version: u64 = fs::read_to_string(self.path.join("metadata/version-hint.text"))
            .unwrap()
            .parse()
            .unwrap();
        self.path.join(format!("metadata/v{}.metadata.json", version + later_by))
    }

    pub fn metadata(&self) -> Value {
        serde_json::from_slice(&fs::read(self.metadata_file(0)).unwrap()).unwrap()
    }

    /// Changes the current metadata as another engine's DDL would.
    pub fn edit(&self, change: impl FnOnce(&mut Value)) {
        let mut metadata = self.metadata();
        change(&mut metadata);
        fs::write(self.metadata_file(0), metadata.to_string()).unwrap();
    }

    /// Adds a schema, made from the current one.
    pub fn evolve(&self, change: impl FnOnce(&mut Value)) {
        self.edit(|metadata| {
            let schemas = metadata["schemas"].as_array_mut().unwrap();
            let (mut schema, id) = (schemas.last().unwrap().clone(), schemas.len());
            change(&mut schema);
            schema["schema-id"] = id.into();
            schemas.push(schema);
            (metadata["current-schema-id"], metadata["last-column-id"]) = (id.into(), 100.into());
        });
    }

    pub async fn run(&self, action: impl Into<Action>) -> Report {
        self.try_run(action).await.unwrap()
    }

    pub async fn try_run(&self, action: impl Into<Action>) -> amoro::Result<Report> {
        self.table.run(action, RunOptions::new()).await?.into_result()
    }

    pub async fn alter(&self, alteration: Alteration) {
        assert_eq!(
            self.table.alter(&[alteration], AlterOptions::new()).await.unwrap().outcome,
            Outcome::Committed
        );
    }

    pub async fn set(&self, key: &str, value: &str) {
        self.alter(Alteration::SetProperty(key.into(), value.into())).await;
    }

    pub async fn snapshot_ids(&self) -> Vec<String> {
        self.table.snapshots().await.unwrap().into_iter().map(|snapshot| snapshot.id).collect()
    }

    /// Makes all that the table has so far older: its history and its files.
    pub fn age(&self, by: Duration) {
        self.edit(|metadata| {
            let earlier =
                |time: &mut Value| *time = (time.as_i64().unwrap() - by.as_millis() as i64).into();
            for list in ["snapshots", "snapshot-log", "metadata-log"] {
                metadata[list]
                    .as_array_mut()
                    .unwrap()
                    .iter_mut()
                    .for_each(|entry| earlier(&mut entry["timestamp-ms"]));
            }
            earlier(&mut metadata["last-updated-ms"]);
        });
        self.on_disk().keys().for_each(|path| set_age(path, by));
    }

    /// The names of the files in the table's folder that end like this.
    pub fn stored(&self, ending: &str) -> Vec<String> {
        self.on_disk()
            .into_keys()
            .map(|path| path.display().to_string())
            .filter(|path| path.ends_with(ending))
            .collect()
    }

    pub fn on_disk(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        contents(&self.path)
    }
}

pub async fn checkpoint(table: &TableHandle, id: u64) -> Outcome {
    let options = amoro::WriteOptions::default().with_checkpoint(amoro::Checkpoint::new("w", id));
    table.write(rows([id as i64], 0, ""), options).await.unwrap().outcome
}

pub fn expire_all() -> ExpireSnapshots {
    ExpireSnapshots::new().with_retain_last(1)
}

pub fn sweep_all() -> RemoveOrphans {
    RemoveOrphans::new().with_older_than(Moment::NOW).with_force(true)
}

pub const fn days(count: u64) -> Duration {
    Duration::from_secs(count * 24 * 3600)
}

pub fn set_age(path: &Path, age: Duration) {
    fs::File::open(path).unwrap().set_modified(SystemTime::now() - age).unwrap();
}

/// Makes a file that no metadata names.
pub fn plant(path: PathBuf, age: Duration) -> PathBuf {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, "stray").unwrap();
    set_age(&path, age);
    path
}

pub fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                contents(&path)
            } else {
                [(path.clone(), fs::read(path).unwrap())].into()
            }
        })
        .collect()
}

pub fn rows(ids: impl IntoIterator<Item = i64>, part: i64, value: &str) -> RecordBatch {
    let ids = Int64Array::from_iter_values(ids.into_iter().collect::<Vec<_>>());
    let (parts, values) =
        (Int64Array::from_value(part, ids.len()), StringArray::new_repeated(value, ids.len()));
    RecordBatch::try_from_iter([
        ("id", Arc::new(ids) as ArrayRef),
        ("part", Arc::new(parts)),
        ("value", Arc::new(values)),
    ])
    .unwrap()
}

pub fn from_json(schema: &SchemaRef, rows: Value) -> RecordBatch {
    let mut decoder = arrow_json::ReaderBuilder::new(schema.clone()).build_decoder().unwrap();
    decoder.serialize(rows.as_array().unwrap()).unwrap();
    decoder.flush().unwrap().unwrap()
}

pub fn schema(fields: impl IntoIterator<Item = Field>) -> SchemaRef {
    Arc::new(Schema::new(fields.into_iter().collect::<Vec<_>>()))
}

/// Each row as `a|b|c`, sorted.
pub fn lines(batches: &[RecordBatch]) -> Vec<String> {
    let (options, mut lines) = (FormatOptions::new().with_null("null"), Vec::new());
    for batch in batches {
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
            .collect();
        lines.extend((0..batch.num_rows()).map(|row| {
            columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|")
        }));
    }
    lines.sort();
    lines
}

pub async fn lines_of(rows: Rows) -> Vec<String> {
    lines(&rows.into_batches().await.unwrap())
}

pub async fn scan(table: &TableHandle, options: ScanOptions) -> Vec<String> {
    lines_of(table.scan(options).await.unwrap()).await
}

pub async fn optimize(table: &TableHandle, mode: OptimizeMode) -> Report {
    table
        .optimize(Optimize::new().with_mode(mode).with_verify(true))
        .await
        .unwrap()
        .into_result()
        .unwrap()
}

/// An action that has run and is not committed yet.
pub struct Pending {
    table: TableHandle,
    pub plan: Plan,
    pub outputs: Vec<TaskOutput>,
}

impl Pending {
    /// Every message passes through JSON, as it would on its way to another process.
    pub async fn run(table: &TableHandle, options: impl Into<Action>) -> Self {
        let plan = table.table().plan(&options.into(), table.context()).await.unwrap();
        let plan: Plan = serde_json::from_value(serde_json::to_value(plan).unwrap()).unwrap();
        if !plan.tasks.is_empty() {
            table.table().reserve(&plan, table.context()).await.unwrap();
        }
        let mut outputs = Vec::new();
        for task in &plan.tasks {
            let output = table.table().execute(task, table.context()).await.unwrap();
            outputs.push(serde_json::from_str(&serde_json::to_string(&output).unwrap()).unwrap());
        }
        Self { table: table.clone(), plan, outputs }
    }

    pub async fn commit(&self) -> amoro::Result<Commit> {
        self.table.table().commit(&self.plan, &self.outputs, self.table.context()).await
    }

    pub async fn abort(&self) {
        self.table.table().abort(&self.plan, &self.outputs, self.table.context()).await.unwrap();
    }
}

/// Puts the `parquet` crate's rendering of `batch` in place of a table's file.
pub fn overwrite(path: &str, batch: &RecordBatch, properties: WriterProperties) {
    let mut writer =
        ArrowWriter::try_new(fs::File::create(path).unwrap(), batch.schema(), Some(properties))
            .unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
}

pub fn footer(path: &str) -> ParquetMetaData {
    let reader = ParquetMetaDataReader::new()
        .with_page_index_policy(parquet::file::metadata::PageIndexPolicy::Optional);
    reader.parse_and_finish(&fs::File::open(path).unwrap()).unwrap()
}

/// Appends `batch`, while `rival` runs between the append's start and its commit.
pub async fn overtake(
    table: &TableHandle,
    batch: RecordBatch,
    rival: impl Future<Output = ()>,
) -> Outcome {
    let ((paused, has_paused), (resume, resumed)) = (oneshot::channel(), oneshot::channel::<()>());
    let pause = stream::once(async move {
        paused.send(()).unwrap();
        let _ = resumed.await;
    });
    let rows = Rows::new(
        batch.schema(),
        stream::iter([Ok(batch)]).chain(pause.filter_map(async |()| None)),
    );
    let race = async move {
        let _resume = resume;
        has_paused.await.unwrap();
        rival.await;
    };
    futures::join!(table.write(rows, WriteMode::Append), race).0.unwrap().outcome
}
