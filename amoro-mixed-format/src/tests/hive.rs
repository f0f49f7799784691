use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use amoro_api::{Error, ErrorKind, ExpireData, Outcome, async_trait};
use amoro_iceberg_integration::store::Revision;
use amoro_optimizer::fields::storable;
use amoro_optimizer::{
    DataFile, Footer, Inputs, Output, ParquetOptions, Placement, Projection, Scalar,
};
use arrow_schema::{DataType, Field};
use parking_lot::Mutex;

use super::*;
use crate::hive::{Hive, Move, Registration, stored_schema};

#[derive(Default)]
struct Metastore {
    added_columns: Mutex<Vec<Field>>,
    folders: Mutex<BTreeMap<Vec<String>, Location>>,
    refuses: AtomicBool,
}

#[async_trait]
impl Registration for Metastore {
    async fn columns(&self) -> Result<Vec<Field>> {
        let own =
            [Field::new("id", DataType::Int64, true), Field::new("value", DataType::Utf8, true)];
        Ok([&own[..], &self.added_columns.lock()].concat())
    }

    async fn folders(&self) -> Result<Vec<(Vec<String>, Location)>> {
        Ok(self.folders.lock().clone().into_iter().collect())
    }

    async fn repoint(&self, moves: &[Move]) -> Result<()> {
        if self.refuses.load(Relaxed) {
            return Err(Error::new(ErrorKind::Storage, "the metastore is read-only"));
        }
        self.folders.lock().extend(moves.iter().map(|one| (one.values.clone(), one.to.clone())));
        Ok(())
    }
}

struct Named(Location);

impl Placement for Named {
    fn partition_values(&self, _: &RecordBatch) -> Result<Vec<ArrayRef>> {
        Ok(Vec::new())
    }

    fn new_file(&self, _: &[Scalar]) -> Result<Location> {
        Ok(self.0.clone())
    }
}

struct Warehouse {
    lab: Lab,
    metastore: Arc<Metastore>,
}

impl Warehouse {
    async fn new(key: &[&str]) -> Self {
        let lab = Lab::new(Mixed::HIVE, &definition(key, &["part"])).await;
        let metastore = Arc::<Metastore>::default();
        let hive = Hive::new(&lab.location, Some(metastore.clone()));
        let options = OpenOptions::new();
        let inherited = Default::default();
        let table =
            folder::open_with(Some(hive), None, &lab.location, &options, &inherited, &lab.context);
        Self { lab: lab.with(table.await.unwrap()), metastore }
    }

    fn folder(&self, part: i64) -> Location {
        let usual = self.lab.location.parent().join(&format!("hives/part={part}"));
        self.metastore.folders.lock().entry(vec![part.to_string()]).or_insert(usual).clone()
    }

    /// As Spark writes for Hive: no field ids, no partition column, and names in their own case.
    async fn put(&self, file: Location, lines: &[&str]) {
        let rows = batch(lines);
        let rows = RecordBatch::try_from_iter([
            ("ID", rows.column(0).clone()),
            ("Value", rows.column(2).clone()),
        ])
        .unwrap();
        let schema = storable(&rows.schema()).unwrap();
        let mut options = ParquetOptions::default();
        options.field_ids = false;
        let rows = RecordBatch::try_new(schema.clone(), rows.columns().to_vec()).unwrap();
        let output = Output { schema, options, placement: Arc::new(Named(file)) };
        amoro_optimizer::ingest(rows.into(), &[output], None, &self.lab.context).await.unwrap();
    }

    async fn files_in(&self, folder: &Location) -> Vec<Location> {
        let files = self.lab.context.storage().list_all(folder).await.unwrap().into_iter();
        files.map(|file| file.location).filter(|file| !file.name().starts_with('_')).collect()
    }

    /// What Hive reads.
    async fn rows(&self) -> Vec<String> {
        let schema = storable(&batch::<&str>(&[]).schema()).unwrap();
        let context = &self.lab.context;
        let mut files = Vec::new();
        for (values, folder) in self.metastore.folders().await.unwrap() {
            for location in self.files_in(&folder).await {
                let mut file = DataFile::new(location, 0, 0);
                file.records = Footer::read(&file, context).await.unwrap().records;
                file.constants.insert(1, Scalar::Integer(values[0].parse().unwrap()));
                file.schema = Some(stored_schema(&schema));
                files.push(file);
            }
        }
        let inputs =
            Inputs { projection: Projection::new(schema.clone()), files, deletes: Vec::new() };
        sorted(lines(amoro_optimizer::scan(schema, vec![inputs], None, context)).await)
    }

    async fn check_both(&self, due: &[&str]) {
        assert_eq!(self.lab.rows().await, due);
        assert_eq!(self.rows().await, due);
    }
}

#[tokio::test]
async fn h34_a_new_location_has_all_buckets_and_a_failed_move_is_repaired() {
    let hive = Warehouse::new(&["id"]).await;
    let lab = &hive.lab;
    lab.upsert(&["1|0|a", "2|0|a", "3|0|a", "4|0|a"]).await;
    lab.run(full()).await;
    lab.upsert(&["1|0|b"]).await;
    lab.run(full()).await;
    hive.check_both(&["1|0|b", "2|0|a", "3|0|a", "4|0|a"]).await;

    let stale = hive.folder(0);
    let before = hive.rows().await;
    let in_stale = hive.files_in(&stale).await;
    hive.metastore.refuses.store(true, Relaxed);
    lab.upsert(&["2|0|c"]).await;
    let report = lab.try_run(full()).await.unwrap();
    assert!(
        report.outcome == Outcome::Partial && report.failures[0].message.contains("read-only"),
        "{report:?}"
    );
    lab.upsert(&["3|0|d"]).await;
    assert!(!lab.try_run(full()).await.unwrap().outcome.is_success());
    // H33: the base store has dropped the files that Hive still reads.
    lab.run(expire_all()).await;
    lab.run(sweep_all()).await;
    assert_eq!(hive.rows().await, before);

    hive.metastore.refuses.store(false, Relaxed);
    lab.run(full()).await;
    hive.check_both(&["1|0|b", "2|0|c", "3|0|d", "4|0|a"]).await;
    assert_eq!(hive.files_in(&stale).await, in_stale);
    assert_eq!(lab.try_run(full()).await.unwrap().outcome, Outcome::NothingToDo);
    lab.run(expire_all()).await;
    assert!(hive.files_in(&stale).await.is_empty());
}

#[tokio::test]
async fn h33_files_stay_where_hive_reads_them() {
    let hive = Warehouse::new(&["id"]).await;
    let lab = &hive.lab;
    lab.upsert(&["1|0|a"]).await;
    lab.run(full()).await;
    let (state, contents) = lab.contents().await;
    let mut revision = contents
        .optimized
        .revision(&state, Default::default(), state.marks().unwrap(), &lab.context)
        .await
        .unwrap();
    revision.removed = contents.files().map(|file| file.stored.path.clone()).collect();
    lab.revise(&lab.table.base, Revision { operation: Some("delete"), ..revision }).await;
    lab.run(expire_all()).await;
    lab.run(sweep_all()).await;
    assert_eq!(hive.rows().await, ["1|0|a"]);
    assert!(lab.rows().await.is_empty());
}

#[tokio::test]
async fn what_hive_writes_is_taken_in_and_our_rows_stay() {
    for key in [&["id"][..], &[]] {
        let hive = Warehouse::new(key).await;
        let lab = &hive.lab;
        hive.put(hive.folder(0).join("000000_0"), &["1|0|h"]).await;
        lab.write(WriteMode::Append, &["2|0|ours"]).await;
        lab.run(Optimize::new()).await;
        hive.put(hive.folder(0).join("UNION_1/000000_0"), &["3|0|h"]).await;
        hive.put(hive.folder(0).join("_temporary/000000_0"), &["9|0|unfinished"]).await;
        hive.put(hive.folder(1).join("000000_0"), &["4|1|h"]).await;
        assert_eq!(lab.rows().await, ["1|0|h", "2|0|ours", "3|0|h", "4|1|h"]);
        lab.run(Optimize::new()).await;

        // An overwrite under the same name, a dropped partition, and a new column.
        hive.put(hive.folder(0).join("000000_0"), &["5|0|overwritten"]).await;
        hive.metastore.folders.lock().remove(&vec!["1".to_owned()]);
        hive.metastore.added_columns.lock().push(Field::new("note", DataType::Utf8, true));
        let due = ["2|0|ours|", "3|0|h|", "5|0|overwritten|"];
        assert_eq!(lab.rows().await, due);
        lab.run(full()).await;
        assert_eq!(lab.rows().await, due);
        assert_eq!(hive.rows().await, due.map(|row| row.trim_end_matches('|')));
    }
}

#[tokio::test]
async fn a_file_that_hive_writes_during_a_publication_is_never_lost() {
    let hive = Warehouse::new(&["id"]).await;
    let lab = &hive.lab;
    let first = hive.folder(0);
    hive.put(first.join("a"), &["1|0|h"]).await;
    lab.run(Optimize::new()).await;
    lab.upsert(&["1|0|ours"]).await;
    let pending = lab.prepare(full()).await;
    hive.put(first.join("b"), &["2|0|during"]).await;
    assert!(matches!(lab.commit(&pending).await, Commit::Conflict(_)));

    // This job found the old folder before the move, and ends after it.
    lab.run(full()).await;
    hive.put(first.join("c"), &["3|0|late"]).await;
    lab.run(expire_all()).await;
    assert_eq!(lab.rows().await, ["1|0|ours", "2|0|during", "3|0|late"]);
    lab.run(Optimize::new()).await;
    lab.upsert(&["3|0|ours"]).await;
    lab.run(Optimize::new()).await;
    lab.run(full()).await;
    hive.check_both(&["1|0|ours", "2|0|during", "3|0|ours"]).await;
    assert_eq!(hive.files_in(&first).await.len(), 3, "Hive's own files are not ours to delete");
}

#[tokio::test]
async fn rows_that_are_deleted_or_expire_leave_hive_too() {
    let hive = Warehouse::new(&["id"]).await;
    let lab = &hive.lab;
    hive.put(hive.folder(100).join("a"), &["1|100|h"]).await;
    hive.put(hive.folder(800).join("a"), &["2|800|h"]).await;
    lab.upsert(&["3|900|ours"]).await;
    lab.write(WriteMode::Delete, &["2||"]).await;
    lab.run(full()).await;
    lab.run(ExpireData::new().with_column("part").with_older_than(Moment::At(500))).await;
    hive.check_both(&["3|900|ours"]).await;
}

#[tokio::test]
async fn taking_files_in_is_reported_as_a_commit_without_a_metastore_too() {
    let new = definition(&["id"], &[]).with_property(crate::settings::UNREGISTERED, "true");
    let hive = Warehouse { lab: Lab::new(Mixed::HIVE, &new).await, metastore: Arc::default() };
    let lab = &hive.lab;
    lab.upsert(&["1|0|a"]).await;
    lab.run(full()).await;
    let sync = async || crate::hive::sync(&lab.table, &lab.context).await.unwrap();
    assert!(matches!(sync().await, Commit::Unneeded));

    let marks = lab.contents().await.0.marks().unwrap();
    hive.put(crate::hive::folder(&marks, "").unwrap().unwrap().join("a"), &["2|0|h"]).await;
    let commit = lab.commit(&lab.prepare(Optimize::new()).await).await;
    assert!(matches!(&commit, Commit::Committed(change) if change.files_added == 1), "{commit:?}");
}

#[tokio::test]
async fn a_registered_table_is_not_changed_by_path() {
    let lab = Lab::new(Mixed::HIVE, &definition(&["id"], &[])).await;
    let error = lab.try_write(batch(&["1|0|a"]), WriteMode::Upsert).await.unwrap_err();
    assert!(error.to_string().contains("belongs to a Hive Metastore"), "{error}");
}

#[tokio::test]
async fn published_files_that_are_missing_for_a_while_are_not_lost() {
    let hive = Warehouse::new(&["id"]).await;
    let lab = &hive.lab;
    lab.upsert(&["1|0|a"]).await;
    lab.run(full()).await;
    let folder = hive.folder(0).local_path().unwrap();
    let away = lab.location.parent().join("away").local_path().unwrap();
    std::fs::rename(&folder, &away).unwrap();
    let error = lab.try_run(Optimize::new()).await.unwrap_err();
    assert!(error.to_string().contains("is missing"), "{error}");

    // An empty folder is what a truncation leaves, and all that an object store can show.
    std::fs::create_dir(&folder).unwrap();
    lab.run(Optimize::new()).await;
    assert!(lab.rows().await.is_empty());
    std::fs::rename(&away, &folder).unwrap();
    lab.upsert(&["2|0|b"]).await;
    lab.run(full()).await;
    hive.check_both(&["1|0|a", "2|0|b"]).await;
}

#[tokio::test]
async fn deleted_rows_do_not_come_back_with_a_file_that_hive_moved() {
    let hive = Warehouse::new(&["id"]).await;
    let lab = &hive.lab;
    let before = hive.folder(0);
    hive.put(before.join("a"), &["1|0|h", "2|0|h"]).await;
    lab.write(WriteMode::Delete, &["2||"]).await;
    lab.run(Optimize::new()).await;
    let moved = before.parent().join("renamed");
    hive.put(moved.join("a"), &["1|0|h", "2|0|h"]).await;
    hive.metastore.folders.lock().insert(vec!["0".into()], moved);
    let error = lab.try_run(full()).await.unwrap_err();
    assert!(error.to_string().contains("would come back"), "{error}");
    hive.metastore.folders.lock().insert(vec!["0".into()], before);
    lab.run(full()).await;
    hive.check_both(&["1|0|h"]).await;
}
