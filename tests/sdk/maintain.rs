//! Unattended runs, scheduled tags and manifests.

use amoro::{
    Alteration, Amoro, CatalogConfig, CreateTags, MaintainOptions, Maintenance, Outcome, RefKind,
    RewriteManifests, RunOptions, WriteMode,
};

use crate::support::{Fixture, contents, days, plant, rows};

fn news(done: Vec<Maintenance>) -> Vec<String> {
    let news = done.into_iter().filter(|done| done.report.outcome != Outcome::NothingToDo);
    news.map(|done| format!("{} {} {}", done.table, done.action, done.report.outcome)).collect()
}

#[tokio::test]
async fn a_catalog_is_compacted_and_only_cleaned_where_a_table_asks() {
    let folder = tempfile::tempdir().unwrap();
    let catalog = CatalogConfig::new("c", "iceberg", "filesystem")
        .with_option("warehouse", folder.path().to_str().unwrap());
    let amoro = Amoro::new()
        .unwrap()
        .with_catalog(catalog.with_table_default("self-optimizing.minor.trigger.file-count", "2"));
    let cleaned = || {
        Fixture::keyed()
            .with_property("snapshot.keep.duration", "0")
            .with_property("clean-orphan-file.enabled", "true")
    };
    let tables = [
        ("broken", cleaned()),
        ("cleaned", cleaned()),
        ("no_gc", cleaned().with_property("gc.enabled", "false")),
        ("plain", Fixture::keyed()),
    ];
    for (name, new) in tables {
        amoro.create(&format!("c.db.{name}"), &new).await.unwrap();
        for id in 0..2 {
            let _ = amoro
                .open(&format!("c.db.{name}"))
                .await
                .unwrap()
                .write(rows([id], 0, ""), WriteMode::Append)
                .await
                .unwrap();
        }
        plant(folder.path().join(format!("db/{name}/data/orphan.parquet")), days(9));
    }
    std::fs::write(folder.path().join("db/broken/metadata/v3.metadata.json"), "{").unwrap();
    let run = async |options| amoro.maintain("c", &options).await.unwrap();

    let (before, dry) = (contents(folder.path()), RunOptions::new().with_dry_run(true));
    let some = MaintainOptions::new()
        .with_include("db.*n*")
        .with_exclude("c.db.b*")
        .with_exclude("cleaned");
    assert_eq!(
        news(run(some.clone().with_run(dry.clone())).await),
        ["c.db.no_gc optimize planned", "c.db.plain optimize planned"]
    );
    let one_table =
        amoro.open("c.db.plain").await.unwrap().describe().await.unwrap().health.data_bytes;
    assert_eq!(
        news(run(some.with_run(dry.with_max_bytes(one_table + 9))).await),
        ["c.db.no_gc optimize planned"]
    );
    assert!(contents(folder.path()) == before);

    let done = run(MaintainOptions::new()).await;
    assert_eq!(
        done.iter().filter(|done| done.report.notes.concat().contains("gc.enabled")).count(),
        2
    );
    let expected = [
        "c.db.broken open failed",
        "c.db.cleaned optimize committed",
        "c.db.cleaned expire-snapshots committed",
        "c.db.cleaned remove-orphans committed",
        "c.db.no_gc optimize committed",
        "c.db.plain optimize committed",
    ];
    assert_eq!(news(done), expected);
    assert!(
        before.keys().all(|file| file.exists() || file.to_str().unwrap().contains("/cleaned/"))
    );
    assert_eq!(news(run(MaintainOptions::new()).await), expected[..1]);
}

#[tokio::test]
async fn a_tag_holds_the_state_in_which_its_period_ended() {
    let fixture = Fixture::fragmented(1, 1).await;
    assert_eq!(fixture.run(CreateTags::new()).await.outcome, Outcome::NothingToDo);
    fixture.age(days(5));
    fixture.write(rows([50], 0, "today"), WriteMode::Append).await;
    let name = |age| {
        format!(
            "tag-{}",
            &amoro::units::format_time(amoro::Moment::from(days(age)).timestamp_ms())
                .replace('-', "")[..8]
        )
    };
    assert_eq!(fixture.run(CreateTags::new()).await.cleanup.refs_created, [name(1)]);
    assert_eq!(
        fixture.table.refs().await.unwrap()[1].snapshot.as_ref(),
        fixture.snapshot_ids().await.first()
    );
    assert_eq!(fixture.run(CreateTags::new()).await.outcome, Outcome::NothingToDo);

    // The last run was some days ago.
    fixture.alter(Alteration::CreateRef(amoro::Ref::new(RefKind::Tag, name(4)))).await;
    fixture.alter(Alteration::DropRef(RefKind::Tag, name(1))).await;
    assert_eq!(fixture.run(CreateTags::new()).await.cleanup.refs_created, [3, 2, 1].map(name));
    let monthly_names = fixture.with(&[("tag.auto-create.tag-format", "'m-'yyyyMM")]).await;
    assert!(
        monthly_names
            .run(CreateTags::new(), RunOptions::new())
            .await
            .unwrap_err()
            .to_string()
            .contains("same name")
    );
}

#[tokio::test]
async fn manifests_merge_across_versions_and_schemas() {
    let fixture = Fixture::fragmented_in("1", 2, 2).await;
    fixture.set("format-version", "2").await;
    fixture.alter(Alteration::AllowNulls("value".into())).await;
    for id in [1, 2] {
        fixture.write(rows([id], 0, "new"), WriteMode::Upsert).await;
    }
    let before = (fixture.rows().await, fixture.table.files(None).await.unwrap());
    assert_eq!(
        fixture.run(RewriteManifests::new().with_when_due(true)).await.outcome,
        Outcome::NothingToDo
    );
    let cleanup = fixture.run(RewriteManifests::new()).await.cleanup;
    assert_eq!((cleanup.manifests_removed, cleanup.manifests_added), (8, 2));
    assert_eq!((fixture.rows().await, fixture.table.files(None).await.unwrap()), before);
    assert_eq!(fixture.run(RewriteManifests::new()).await.outcome, Outcome::NothingToDo);
}
