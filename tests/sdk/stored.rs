//! What each release stored, in `tests/stored/RELEASE`. Those folders are never changed.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use amoro::object_store::memory::InMemory;
use amoro::{
    Amoro, Checkpoint, Commit, Config, Context, Location, NewTable, OpenOptions, Optimize,
    OptimizeMode, Origin, Outcome, Plan, ScanOptions, TableHandle, Task, WriteMode, WriteOptions,
};

use crate::support::{contents, optimize, rows, scan};

const BUCKET: &str = "s3://stored";
const FORMATS: [&str; 4] = ["iceberg", "paimon", "hudi", "mixed-iceberg"];

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored")
}

fn releases() -> Vec<PathBuf> {
    let all = fs::read_dir(root()).unwrap().map(|entry| entry.unwrap().path());
    all.filter(|path| path.is_dir()).collect()
}

/// Tables record where they are, so a folder is loaded into a bucket that is always the same.
async fn lake_in(folder: &Path) -> Amoro {
    let mut config = Config::load(folder.join("amoro.toml")).unwrap();
    config.plugins.clear();
    let context = Context::builder().store(BUCKET, Arc::new(InMemory::new()));
    let (amoro, bucket) = (Amoro::from_config(config, context).unwrap(), bucket());
    for (path, bytes) in contents(folder) {
        let file = bucket.join(path.strip_prefix(folder).unwrap().to_str().unwrap());
        amoro.context().storage().write(&file, bytes).await.unwrap();
    }
    amoro
}

fn bucket() -> Location {
    Location::parse(BUCKET).unwrap()
}

fn name_of(format: &str) -> String {
    format!("lake.db.{}", format.replace('-', "_"))
}

async fn open(amoro: &Amoro, format: &str) -> TableHandle {
    amoro.open_with(&name_of(format), &OpenOptions::new().with_writers_stopped(true)).await.unwrap()
}

async fn store(folder: &Path, format: &str) {
    let new = NewTable::new(format, rows(0..0, 0, "").schema());
    let (amoro, new) =
        (lake_in(folder).await, new.with_key(["id", "part"]).with_partitioning(["part"]));
    amoro.create(&name_of(format), &new).await.unwrap();
    let table = open(&amoro, format).await;
    let upsert = WriteOptions::from(WriteMode::Upsert);
    assert_eq!(table.write(rows(1..4, 7, "old"), upsert.clone()).await.unwrap().commits, 1);
    let marked = upsert.with_checkpoint(Checkpoint::new("writer", 5));
    assert_eq!(table.write(rows([2], 7, "new"), marked).await.unwrap().commits, 1);
    assert_eq!(table.write(rows([3], 7, ""), WriteMode::Delete).await.unwrap().commits, 1);

    let full = Optimize::new().with_mode(OptimizeMode::Full).into();
    let plan = table.table().plan(&full, table.context()).await.unwrap();
    let file =
        |what: &str| fs::File::create_new(folder.join(format!("{format}.{what}.json"))).unwrap();
    serde_json::to_writer(file("plan"), &plan).unwrap();
    serde_json::to_writer(file("tasks"), &plan.tasks).unwrap();
    let storage = amoro.context().storage();
    for stored in storage.list_all(&bucket().join("lake")).await.unwrap() {
        let path = folder.join(stored.location.key());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, storage.read(&stored.location).await.unwrap()).unwrap();
    }
}

/// For a new release, put an `amoro.toml` into its folder and run this with `AMORO_BLESS=1`.
#[tokio::test]
async fn this_release_has_its_folder() {
    let release = concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));
    let folder = root().join(release);
    if std::env::var_os("AMORO_BLESS").is_some() && !folder.join("lake").exists() {
        for format in FORMATS {
            store(&folder, format).await;
        }
    }
    assert!(folder.join("lake").is_dir());
}

#[tokio::test]
async fn stored_tables_open_and_stored_plans_run() {
    for (release, format) in releases().iter().flat_map(|one| FORMATS.map(|format| (one, format))) {
        let handle = open(&lake_in(release).await, format).await;
        let (table, context) = (handle.table(), handle.context());
        let is_whole = async || {
            assert_eq!(scan(&handle, ScanOptions::new()).await, ["1|7|old", "2|7|new"], "{format}");
            let info = handle.describe().await.unwrap();
            assert_eq!(info.profile.checkpoints["writer"], 5, "{format}");
            assert_eq!(info.health.target_file_bytes, 256 << 20, "{format}");
            assert!(info.settings.iter().any(|setting| setting.origin == Origin::Catalog));
        };
        is_whole().await;

        let read = |what: &str| fs::read(release.join(format!("{format}.{what}.json"))).unwrap();
        let plan: Plan = serde_json::from_slice(&read("plan")).unwrap();
        table.reserve(&plan, context).await.unwrap();
        let mut outputs = Vec::new();
        for task in serde_json::from_slice::<Vec<Task>>(&read("tasks")).unwrap() {
            outputs.push(table.execute(&task, context).await.unwrap());
        }
        let commit = table.commit(&plan, &outputs, context).await.unwrap();
        assert!(matches!(commit, Commit::Committed(_)), "{format}: {commit:?}");
        is_whole().await;
        assert_eq!(optimize(&handle, OptimizeMode::Full).await.outcome, Outcome::NothingToDo);
    }
}

#[test]
fn a_plan_of_a_later_release_is_refused() {
    let plan = fs::read_to_string(root().join("0.1/iceberg.plan.json")).unwrap();
    let later = plan.replacen(r#""version":1"#, r#""version":1000"#, 1);
    let error = serde_json::from_str::<Plan>(&later).unwrap_err();
    assert!(error.to_string().contains("version 1000, from a later release"), "{error}");
}

#[test]
fn stored_configurations_mean_the_same() {
    for release in releases() {
        let config = Config::load(release.join("amoro.toml")).unwrap();
        let [lake, prod] = &config.catalogs[..] else { panic!("{config:?}") };
        assert_eq!(
            (lake.formats.clone(), lake.kind.as_str()),
            (FORMATS.map(String::from).into(), "filesystem")
        );
        assert_eq!(prod.option("uri"), Some("postgresql://amoro@db.example/lake"));
        assert_eq!(prod.option("s3.endpoint"), Some("https://s3.example"));
        assert_eq!(config.storage["s3.region"], "eu-west-1");
        assert_eq!(config.service["spark.masters"], "yarn,local[2]");
        assert_eq!(config.plugins, [release.join("lib/libamoro_jsonlog.so")]);
    }
}
