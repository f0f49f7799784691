//! By folder, by file, through a catalog, and after a copy.

use std::fs;

use amoro::{
    Amoro, CatalogConfig, ErrorKind, OpenOptions, Optimize, OptimizeMode, Origin, Outcome,
    ScanOptions, WriteMode,
};

use crate::support::{Fixture, TARGET, contents, optimize, rows, scan};

#[tokio::test]
async fn a_copy_opens_only_with_relocate_and_never_touches_its_original() {
    let (fixture, copy) = (Fixture::fragmented(2, 2).await, tempfile::tempdir().unwrap());
    fixture.edit(|metadata| {
        metadata["properties"]["write.data.path"] =
            fixture.path.with_file_name("elsewhere").to_str().into()
    });
    let original = fixture.on_disk();
    for (path, bytes) in &original {
        let target = copy.path().join(path.strip_prefix(&fixture.path).unwrap());
        fs::create_dir_all(target.parent().unwrap())
            .and_then(|()| fs::write(target, bytes))
            .unwrap();
    }
    let (amoro, path) = (Amoro::new().unwrap(), copy.path().to_str().unwrap());
    assert!(amoro.open(path).await.unwrap_err().to_string().contains("--relocate"));

    let table = amoro.open_with(path, &OpenOptions::new().with_relocate(true)).await.unwrap();
    let _ = table.write(rows([3], 0, ""), WriteMode::Delete).await.unwrap();
    assert_eq!(optimize(&table, OptimizeMode::Full).await.outcome, Outcome::Committed);
    assert_eq!(scan(&table, ScanOptions::new()).await.len(), 39);
    assert!(contents(fixture.path.parent().unwrap()) == original);
}

#[tokio::test]
async fn the_hint_may_lag_or_be_absent_but_a_broken_chain_is_not_guessed_at() {
    let (fixture, amoro) = (Fixture::fragmented(1, 3).await, Amoro::new().unwrap());
    let at = |relative: &str| fixture.path.join(relative).to_str().unwrap().to_owned();
    let count = async |relative: &str| {
        scan(&amoro.open(&at(relative)).await.unwrap(), ScanOptions::new()).await.len()
    };
    fs::write(at("metadata/version-hint.text"), "2\n").unwrap();
    assert_eq!(count("").await, 30);
    fs::write(at("metadata/version-hint.text"), "9").unwrap();
    assert!(
        amoro.open(&at("")).await.unwrap_err().to_string().contains("v9.metadata.json is missing")
    );
    fs::remove_file(at("metadata/version-hint.text")).unwrap();
    assert_eq!((count("").await, count("metadata/v3.metadata.json").await), (30, 20));

    let past = amoro.open(&at("metadata/v3.metadata.json")).await.unwrap();
    assert!(past.optimize(Optimize::new()).await.unwrap_err().to_string().contains("read-only"));
    fs::remove_file(at("metadata/v2.metadata.json")).unwrap();
    assert!(amoro.open(&at("")).await.unwrap_err().to_string().contains("give the file"));
}

#[tokio::test]
async fn catalogs_create_list_and_commit() {
    for kind in ["filesystem", "sql"] {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().display();
        let mut config = CatalogConfig::new("lake", "iceberg", kind)
            .with_option("warehouse", format!("file://{root}/wh"))
            .with_table_default(TARGET, "64 MB");
        config.options.extend(
            (kind == "sql").then(|| ("uri".into(), format!("sqlite:///{root}/my catalog.db"))),
        );
        let amoro = Amoro::new().unwrap().with_catalog(config);
        amoro.create("lake.a.b.orders", &Fixture::keyed().with_dry_run(true)).await.unwrap();
        assert!(contents(folder.path()).is_empty());
        amoro.create("lake.a.b.orders", &Fixture::keyed()).await.unwrap();
        assert_eq!(
            amoro.create("lake.a.b.orders", &Fixture::keyed()).await.unwrap_err().kind(),
            ErrorKind::AlreadyExists
        );
        assert!(
            amoro
                .open("lake.a.b.order")
                .await
                .unwrap_err()
                .to_string()
                .contains("did you mean `a.b.orders`")
        );
        assert!(
            amoro
                .open("lak.a.b.orders")
                .await
                .unwrap_err()
                .to_string()
                .contains("did you mean `lake`")
        );

        let table = amoro.open("lake.a.b.orders").await.unwrap();
        let writes = (0..4).map(|id| table.write(rows([id], 0, "x"), WriteMode::Append));
        assert!(
            futures::future::try_join_all(writes)
                .await
                .unwrap()
                .iter()
                .all(|report| report.outcome == Outcome::Committed)
        );
        let info = table.describe().await.unwrap();
        assert_eq!(
            (info.settings[0].origin, info.health.target_file_bytes, info.health.data_files),
            (Origin::Catalog, 64 << 20, 4)
        );

        let by_path =
            amoro.open_with(&info.location, &OpenOptions::new().with_relocate(true)).await.unwrap();
        assert_eq!(scan(&by_path, ScanOptions::new()).await.len(), 4);
        if kind == "sql" {
            assert!(
                by_path
                    .optimize(Optimize::new())
                    .await
                    .unwrap_err()
                    .to_string()
                    .contains("belongs to a catalog")
            );
        }
        assert_eq!(optimize(&table, OptimizeMode::Minor).await.files_removed, 4);
    }
}

#[tokio::test]
async fn old_metadata_files_go_only_when_the_table_asks_and_gc_allows() {
    for (gc, kept) in [("true", 3), ("false", 6)] {
        let properties = [
            ("write.metadata.delete-after-commit.enabled", "true"),
            ("write.metadata.previous-versions-max", "2"),
            ("write.metadata.compression-codec", "gzip"),
            ("gc.enabled", gc),
        ];
        let fixture = Fixture::create(
            properties
                .into_iter()
                .fold(Fixture::keyed(), |new, (key, value)| new.with_property(key, value)),
        )
        .await;
        let writer = fixture.with(&[("gc.enabled", "true")]).await;
        for id in 0..5 {
            let _ = writer.write(rows([id], 0, "x"), WriteMode::Append).await.unwrap();
        }
        assert_eq!(
            fixture
                .on_disk()
                .keys()
                .filter(|path| path.to_str().unwrap().ends_with(".gz.metadata.json"))
                .count(),
            kept
        );
        assert_eq!(fixture.rows().await.len(), 5);
    }
}
