//! What orphan removal takes, and all that it must not.

use std::fs;
use std::io::ErrorKind::TimedOut;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use amoro::object_store::prefix::PrefixStore;
use amoro::{
    Action, AlterOptions, Amoro, CatalogAlteration, CatalogConfig, Commit, Context, ErrorKind,
    ExpireSnapshots, LocalStore, Moment, OpenOptions, Optimize, Outcome, RemoveOrphans, RunOptions,
    ScanOptions, TableHandle, WriteMode,
};
use serde_json::json;

use crate::support::faults::{Fault, Faulty, Verb};
use crate::support::{Fixture, Pending, contents, days, plant, rows, scan};

fn of_any_age() -> RemoveOrphans {
    RemoveOrphans::new().with_older_than(Moment::At(i64::MAX)).with_force(true)
}

async fn append(table: &TableHandle, value: &str) {
    assert_eq!(
        table.write(rows([1], 0, value), WriteMode::Append).await.unwrap().outcome,
        Outcome::Committed
    );
}

#[tokio::test]
async fn the_floor_the_cap_and_what_is_not_ours() {
    let fixture = Fixture::fragmented(1, 1).await;
    let at = |name: &str, age| plant(fixture.path.join(name), days(age));
    let orphans = [
        at("data/part=0/a.parquet", 9),
        at("metadata/b.avro", 8),
        at("c.parquet", 7),
        at("data/.amoro-d.tmp", 6),
    ];
    let checksum = at("data/part=0/.a.parquet.crc", 9);
    let others = [
        at("data/young.parquet", 1),
        at("data/_SUCCESS", 9),
        at("README.md", 9),
        at("exports/e.parquet", 9),
    ];
    let outside = plant(fixture.path.parent().unwrap().join("linked/f.parquet"), days(9));
    std::os::unix::fs::symlink(outside.parent().unwrap(), fixture.path.join("data/link")).unwrap();

    let too_young =
        fixture.try_run(RemoveOrphans::new().with_older_than(days(1) / 2)).await.unwrap_err();
    assert!(
        too_young.kind() == ErrorKind::InvalidInput && too_young.to_string().contains("--force")
    );
    let planned = fixture
        .table
        .run(RemoveOrphans::new(), RunOptions::new().with_dry_run(true))
        .await
        .unwrap();
    assert_eq!(planned.tasks[0].targets, orphans.each_ref().map(|path| path.display().to_string()));

    let capped = fixture.run(RemoveOrphans::new().with_max_files(1)).await;
    assert!(
        capped.notes.concat().contains("3 more")
            && !orphans[0].exists()
            && !checksum.exists()
            && orphans[1].exists()
    );
    assert_eq!(
        fixture.run(RemoveOrphans::new().with_max_bytes(12)).await.cleanup.bytes_deleted,
        10
    );
    assert_eq!(fixture.run(RemoveOrphans::new()).await.cleanup.files_deleted, 1);
    assert!(others.iter().all(|path| path.exists()) && outside.exists());
}

#[tokio::test]
async fn a_listing_that_fails_deletes_nothing() {
    let fixture = Fixture::fragmented(1, 1).await;
    let orphan = plant(fixture.path.join("data/a.parquet"), days(9));
    let store = Faulty::new(|verb, path| {
        (verb == Verb::List && path.ends_with("/t")).then_some(Fault::Fail(TimedOut))
    });
    let error = fixture
        .open(store.context(), &[])
        .await
        .run(RemoveOrphans::new(), RunOptions::new())
        .await
        .unwrap_err();
    assert!(error.to_string().contains("cannot list") && orphan.exists());
}

#[tokio::test]
async fn h18_one_file_in_two_spellings() {
    for (written, listed, is_settled) in [
        ("s3a://bucket", "s3://bucket", true),
        ("hdfs://", "hdfs://host", true),
        ("hdfs://old-name", "hdfs://host", false),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let store = Arc::new(PrefixStore::new(LocalStore::new(), folder.path().to_str().unwrap()));
        let context =
            Context::builder().store(written, store.clone()).store(listed, store).build().unwrap();
        let (amoro, location) = (Amoro::from_context(context), format!("{listed}/t"));
        amoro.create(&location, &Fixture::keyed()).await.unwrap();
        let odd = OpenOptions::new()
            .with_setting("write.data.path", format!("{written}/t/data/a b#c+d%2Fe"));
        append(&amoro.open_with(&location, &odd).await.unwrap(), "x").await;
        let orphan = plant(folder.path().join("t/data/a b#c+d%2Fe/orphan.parquet"), days(9));

        let table = amoro.open(&location).await.unwrap();
        match table.run(of_any_age(), RunOptions::new()).await {
            Ok(report) => {
                assert!(is_settled && report.cleanup.files_deleted == 1 && !orphan.exists())
            }
            Err(error) => assert!(
                !is_settled && error.to_string().contains("may be one file") && orphan.exists()
            ),
        }
        assert_eq!(scan(&table, ScanOptions::new()).await, ["1|0|x"]);
    }
}

#[tokio::test]
async fn h19_files_that_no_manifest_lists_yet() {
    let fixture = Fixture::fragmented(2, 2).await;
    let statistics = ["a.stats", "b.parquet"]
        .map(|name| plant(fixture.path.join("metadata").join(name), days(0)));
    fixture.edit(|metadata| {
        for (key, path) in ["statistics", "partition-statistics"].into_iter().zip(&statistics) {
            metadata[key] = json!([{"snapshot-id": metadata["snapshots"][0]["snapshot-id"], "statistics-path": path}]);
        }
    });
    fixture.age(days(9));
    let (known, expected) = (fixture.stored(".parquet"), fixture.rows().await);
    let writer = Pending::run(&fixture.table, Optimize::new()).await;
    let fresh = fixture.stored(".parquet").into_iter().find(|file| !known.contains(file)).unwrap();
    fs::File::open(fresh).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(fixture.run(RemoveOrphans::new()).await.outcome, Outcome::NothingToDo);

    // Even a forced plan spares a file that is committed before its own commit.
    let forced = Pending::run(&fixture.table, of_any_age()).await;
    assert!(matches!(writer.commit().await.unwrap(), Commit::Committed(_)));
    assert_eq!((forced.plan.tasks.len(), forced.commit().await.unwrap()), (1, Commit::Unneeded));
    assert!(fixture.rows().await == expected && statistics.iter().all(|path| path.exists()));
}

fn with_catalog(folder: &Path, warehouse: &Path) -> Amoro {
    let uri = format!("sqlite:///{}/catalog.db", folder.display());
    let catalog = CatalogConfig::new("c", "iceberg", "sql").with_option("uri", uri);
    Amoro::new()
        .unwrap()
        .with_catalog(catalog.with_option("warehouse", warehouse.to_str().unwrap()))
}

#[tokio::test]
async fn h20_a_table_inside_this_one_loses_nothing() {
    let (fixture, amoro) = (Fixture::fragmented(1, 1).await, Amoro::new().unwrap());
    for inner in ["inner", "data/inner"] {
        let path = fixture.path.join(inner).display().to_string();
        amoro.create(&path, &Fixture::keyed()).await.unwrap();
        append(&amoro.open(&path).await.unwrap(), "x").await;
    }
    let (before, report) = (fixture.on_disk(), fixture.run(of_any_age()).await);
    assert!(fixture.on_disk() == before && report.notes.len() == 2);
}

#[tokio::test]
async fn h20_a_table_in_the_same_place_loses_nothing() {
    for is_twin in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let (amoro, metadata) =
            (with_catalog(folder.path(), folder.path()), folder.path().join("db/a/metadata"));
        amoro.create("c.db.a", &Fixture::keyed()).await.unwrap();
        let ours = amoro.open("c.db.a").await.unwrap();
        append(&ours, "x").await;
        let mut file = contents(&metadata)
            .into_keys()
            .rfind(|file| file.extension().unwrap() == "json")
            .unwrap();
        if !is_twin {
            let mut other: serde_json::Value =
                serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
            (other["table-uuid"], file) =
                ("other".into(), metadata.join("00000-other.metadata.json"));
            fs::write(&file, other.to_string()).unwrap();
        }
        let register =
            CatalogAlteration::RegisterTable("db.b".parse().unwrap(), file.display().to_string());
        // Only the files show a twin that is in another catalog.
        let elsewhere = tempfile::tempdir().unwrap();
        let other = with_catalog(elsewhere.path(), elsewhere.path());
        let _ = other
            .catalog("c")
            .await
            .unwrap()
            .alter(&register, &AlterOptions::new(), amoro.context())
            .await
            .unwrap();
        let theirs = other.open("c.db.b").await.unwrap();
        for table in [&theirs, &theirs, &ours] {
            append(table, "y").await;
        }
        let _ = ours.optimize(Optimize::new()).await.unwrap();

        let expiry = is_twin.then(|| ExpireSnapshots::new().with_retain_last(1).into());
        for action in [Action::from(of_any_age())].into_iter().chain(expiry) {
            assert!(
                ours.run(action, RunOptions::new())
                    .await
                    .unwrap_err()
                    .to_string()
                    .contains("another table")
            );
        }
        assert_eq!(scan(&theirs, ScanOptions::new()).await.len(), 3);
    }
}

#[tokio::test]
async fn h20_with_gc_off_no_file_is_deleted() {
    let fixture = Fixture::fragmented(1, 2).await;
    let _ = fixture.run(Optimize::new()).await;
    fixture.set("gc.enabled", "false").await;
    let (before, table) = (fixture.on_disk(), fixture.with(&[("gc.enabled", "true")]).await);
    for action in [Action::from(of_any_age()), ExpireSnapshots::new().with_retain_last(1).into()] {
        assert!(
            table
                .run(action, RunOptions::new())
                .await
                .unwrap_err()
                .to_string()
                .contains("gc.enabled=false")
        );
    }
    assert!(fixture.on_disk() == before);
}

#[tokio::test]
async fn custom_folders_are_swept_unless_another_table_uses_them() {
    let folder = tempfile::tempdir().unwrap();
    let amoro = with_catalog(folder.path(), &folder.path().join("warehouse"));
    let [data, metadata] = ["data", "meta"].map(|name| folder.path().join(name));
    let new = Fixture::keyed().with_property("write.data.path", data.to_str().unwrap());
    amoro
        .create(
            "c.db.a",
            &new.clone().with_property("write.metadata.path", metadata.to_str().unwrap()),
        )
        .await
        .unwrap();
    let table = amoro.open("c.db.a").await.unwrap();
    append(&table, "x").await;
    let orphans = [&data, &metadata].map(|folder| plant(folder.join("orphan.avro"), days(9)));
    assert_eq!(table.run(of_any_age(), RunOptions::new()).await.unwrap().cleanup.files_deleted, 2);
    assert!(!orphans.iter().any(|path| path.exists()));

    amoro.create("c.other.b", &new).await.unwrap();
    let neighbour = amoro.open("c.other.b").await.unwrap();
    append(&neighbour, "y").await;
    assert!(
        table.run(of_any_age(), RunOptions::new()).await.unwrap().notes[0]
            .contains("not this table's")
    );
    assert_eq!(scan(&neighbour, ScanOptions::new()).await, ["1|0|y"]);

    let inside = folder.path().join("warehouse/db/a/data/guest").display().to_string();
    amoro
        .create("c.other.guest", &Fixture::keyed().with_property("write.data.path", inside))
        .await
        .unwrap();
    let guest = amoro.open("c.other.guest").await.unwrap();
    append(&guest, "z").await;
    assert_eq!(
        table.run(of_any_age(), RunOptions::new()).await.unwrap().outcome,
        Outcome::NothingToDo
    );
    assert_eq!(scan(&guest, ScanOptions::new()).await, ["1|0|z"]);
}

#[tokio::test]
async fn a_twin_in_the_same_database_is_seen_before_it_has_written() {
    let folder = tempfile::tempdir().unwrap();
    let uri = format!("sqlite:///{}/catalog.db", folder.path().display());
    let amoro = with_catalog(folder.path(), folder.path())
        .with_catalog(CatalogConfig::new("d", "iceberg", "sql").with_option("uri", uri));
    amoro.create("c.db.a", &Fixture::keyed()).await.unwrap();
    for value in ["x", "y"] {
        append(&amoro.open("c.db.a").await.unwrap(), value).await;
    }
    let before = contents(&folder.path().join("db"));
    let file = before.keys().rfind(|file| file.extension().unwrap() == "json").unwrap();
    let change = async |catalog, change| {
        amoro.catalog(catalog).await?.alter(&change, &AlterOptions::new(), amoro.context()).await
    };
    let register =
        CatalogAlteration::RegisterTable("db.b".parse().unwrap(), file.display().to_string());
    let in_one_catalog = change("c", register.clone()).await;
    let _ = change("d", register).await.unwrap();

    let twin = amoro.open("d.db.b").await.unwrap();
    let expiry = twin.run(ExpireSnapshots::new().with_retain_last(1), RunOptions::new()).await;
    let purge = change("d", CatalogAlteration::PurgeTable("db.b".parse().unwrap())).await;
    for refusal in [in_one_catalog, expiry, purge] {
        assert!(refusal.unwrap_err().to_string().contains("another table"));
    }
    assert!(contents(&folder.path().join("db")) == before);
}
