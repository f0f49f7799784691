//! Catalogs that hold several formats, and what a service asks of their tables.

use std::sync::Arc;
use std::time::Duration;

use amoro::CatalogAlteration::{CreateNamespace, DropNamespace};
use amoro::{
    AlterOptions, Alteration, Amoro, CatalogConfig, ErrorKind, MaintainOptions, NewTable, Optimize,
    OptimizeMode, Outcome, Ref, RefKind, RunOptions, WriteMode,
};

use crate::support::{rows, set_age};

fn lake(folder: &tempfile::TempDir, formats: &str, kind: &str) -> Amoro {
    let mut catalog = CatalogConfig::unified("c", formats.split(','), kind)
        .with_option("warehouse", folder.path().join("lake").to_str().unwrap());
    if kind == "jdbc" {
        catalog =
            catalog.with_option("uri", format!("jdbc:sqlite:{}/c.db", folder.path().display()));
    }
    let mut registry = Amoro::new().unwrap().registry().clone();
    registry.register(Arc::new(amoro_jsonlog::JsonLog));
    Amoro::new().unwrap().with_registry(registry).with_catalog(catalog)
}

async fn create(amoro: &Amoro, format: &str) -> String {
    let (name, new) = (format!("c.db.{format}"), NewTable::new(format, rows([], 0, "").schema()));
    amoro.create(&name, &new.with_key((format != "jsonlog").then_some("id"))).await.unwrap();
    name
}

#[tokio::test]
async fn a_namespace_is_every_formats() {
    for (formats, kind) in [
        ("iceberg,paimon,hudi,mixed-iceberg,jsonlog", "filesystem"),
        ("paimon,iceberg", "filesystem"),
        ("hudi,paimon", "filesystem"),
        ("jsonlog,iceberg", "filesystem"),
        ("paimon,iceberg", "jdbc"),
        ("iceberg,paimon", "jdbc"),
    ] {
        let (folder, db) = (tempfile::tempdir().unwrap(), || vec!["db".to_owned()]);
        let amoro = lake(&folder, formats, kind);
        let (catalog, context) = (amoro.catalog("c").await.unwrap(), amoro.context());
        let alter = async |alteration| {
            let ended = catalog.alter(&alteration, &AlterOptions::new(), context).await;
            ended.map(|report| report.outcome).map_err(|error| error.kind())
        };
        let new = || CreateNamespace(db(), Default::default());
        for alteration in [new(), DropNamespace(db()), new()] {
            assert_eq!(alter(alteration).await, Ok(Outcome::Committed), "{formats} {kind}");
        }
        assert_eq!(alter(new()).await, Err(ErrorKind::AlreadyExists));
        for format in formats.rsplit(',') {
            create(&amoro, format).await;
            assert_eq!(alter(DropNamespace(db())).await, Err(ErrorKind::Unsupported));
        }
        assert_eq!(catalog.tables(context).await.unwrap().len(), formats.split(',').count());
        assert_eq!(catalog.namespaces(context).await.unwrap(), [db()], "{formats} {kind}");
        catalog.namespace_properties(&db(), context).await.unwrap();
        let missing = catalog.namespace_properties(&["other".into()], context).await;
        assert_eq!(missing.unwrap_err().kind(), ErrorKind::NotFound);
    }
}

#[tokio::test]
async fn maintain_skips_a_table_of_a_format_that_the_catalog_does_not_name() {
    let folder = tempfile::tempdir().unwrap();
    create(&lake(&folder, "mixed-iceberg", "jdbc"), "mixed-iceberg").await;
    let done =
        lake(&folder, "iceberg", "jdbc").maintain("c", &MaintainOptions::new()).await.unwrap();
    assert_eq!(Vec::from_iter(done.iter().map(|done| done.report.outcome)), [Outcome::NothingToDo]);
    assert!(done[0].report.notes[0].contains("mixed-iceberg"));
}

fn age_folders(folder: &std::path::Path) {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.is_dir()).for_each(|path| age_folders(&path));
    set_age(folder, Duration::from_secs(60));
}

/// On a local disk, a quiet table's version is answered from the times of its folders.
#[tokio::test]
async fn a_quiet_tables_version_still_shows_each_change() {
    for (format, kind) in ["iceberg", "paimon", "hudi", "mixed-iceberg", "jsonlog"]
        .map(|format| (format, "filesystem"))
        .into_iter()
        .chain([("iceberg", "jdbc")])
    {
        let folder = tempfile::tempdir().unwrap();
        let amoro = lake(&folder, format, kind);
        let name = create(&amoro, format).await;
        let (table, watched) = (amoro.open(&name).await.unwrap(), amoro.open(&name).await.unwrap());
        let version = async || watched.table().version(amoro.context()).await.unwrap();
        let claims = amoro.registry().get(format).unwrap().capabilities();
        let set = Alteration::SetProperty("self-optimizing.enabled".into(), "false".into());
        let tag = Alteration::CreateRef(Ref::new(RefKind::Tag, "seen"));
        let alterations = [claims.alter.then_some(set), claims.refs.then_some(tag)];
        for change in [None, None].into_iter().chain(alterations) {
            let before = version().await;
            age_folders(folder.path());
            assert_eq!([&version().await, &version().await], [&before; 2], "{format}");
            let report = match &change {
                Some(alteration) => {
                    table.alter(std::slice::from_ref(alteration), AlterOptions::new()).await
                }
                None => table.write(rows([1], 0, ""), WriteMode::Append).await,
            };
            assert_eq!(report.unwrap().outcome, Outcome::Committed);
            assert_ne!(version().await, before, "{format} {change:?}");
        }
    }
}

#[tokio::test]
async fn a_format_that_cannot_commit_in_parts_says_so() {
    let formats = [("iceberg", false), ("paimon", false), ("hudi", true), ("mixed-iceberg", true)];
    for (format, is_whole) in formats {
        let folder = tempfile::tempdir().unwrap();
        let amoro = lake(&folder, format, "filesystem");
        let table = amoro.open(&create(&amoro, format).await).await.unwrap();
        for value in ["old", "new"] {
            assert_eq!(
                table.write(rows(0..9, 0, value), WriteMode::Upsert).await.unwrap().commits,
                1
            );
        }
        let full = Optimize::new().with_mode(OptimizeMode::Full);
        let report = table.run(full, RunOptions::new().with_commit_every(1)).await.unwrap();
        let is_noted = report.notes.iter().any(|note| note.contains("commits a plan whole"));
        assert_eq!((report.outcome, is_noted), (Outcome::Committed, is_whole), "{format}");
    }
}
