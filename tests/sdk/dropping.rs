//! Dropping tables that are folders: Paimon's, Hudi's and those of a format with no catalog.

use std::fs;
use std::io::ErrorKind::PermissionDenied;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::Arc;

use amoro::CatalogAlteration::{DropNamespace, DropTable, PurgeTable};
use amoro::{
    AlterOptions, Amoro, CatalogAlteration, CatalogConfig, Context, ErrorKind, NewTable, Outcome,
    Report, Result, WriteMode,
};

use crate::support::faults::{Fault, Faulty, Verb};
use crate::support::{contents, days, plant, rows, scan};

const CATALOGS: [(&str, &str); 4] = [
    ("paimon", "filesystem"),
    ("paimon", "jdbc"),
    ("hudi", "filesystem"),
    ("jsonlog", "filesystem"),
];

struct Lake {
    root: tempfile::TempDir,
    /// That of `db.t`.
    folder: PathBuf,
    format: &'static str,
    amoro: Amoro,
}

impl Lake {
    /// The table's format is not the catalog's first, which answers for a name that none has.
    async fn with_table((format, kind): (&'static str, &str), properties: &[(&str, &str)]) -> Self {
        let root = tempfile::tempdir().unwrap();
        let warehouse = root.path().join("lake");
        let mut catalog = CatalogConfig::unified("c", ["iceberg", format], kind)
            .with_option("warehouse", warehouse.to_str().unwrap());
        if kind == "jdbc" {
            let uri = format!("jdbc:sqlite:{}/c.db", root.path().display());
            catalog = catalog.with_option("uri", uri);
        }
        let mut registry = Amoro::new().unwrap().registry().clone();
        registry.register(Arc::new(amoro_jsonlog::JsonLog));
        let amoro = Amoro::new().unwrap().with_registry(registry).with_catalog(catalog);
        let folder = warehouse.join(if format == "jsonlog" { "db/t" } else { "db.db/t" });
        let lake = Self { root, folder, format, amoro };
        lake.create("c.db.t", properties).await.unwrap();
        for id in [1, 2] {
            lake.write(id).await;
        }
        lake
    }

    async fn create(&self, name: &str, properties: &[(&str, &str)]) -> Result<()> {
        let new = NewTable::new(self.format, rows([], 0, "").schema())
            .with_key((self.format != "jsonlog").then_some("id"));
        let new = properties.iter().fold(new, |new, (key, value)| new.with_property(*key, *value));
        self.amoro.create(name, &new).await.map(drop)
    }

    async fn write(&self, id: i64) {
        let table = self.amoro.open("c.db.t").await.unwrap();
        let report = table.write(rows([id], 0, ""), WriteMode::Append).await.unwrap();
        assert_eq!(report.outcome, Outcome::Committed);
    }

    async fn count(&self) -> usize {
        scan(&self.amoro.open("c.db.t").await.unwrap(), Default::default()).await.len()
    }

    async fn alter(&self, alteration: CatalogAlteration, dry_run: bool) -> Result<Report> {
        self.amoro
            .catalog("c")
            .await?
            .alter(&alteration, &AlterOptions::new().with_dry_run(dry_run), self.amoro.context())
            .await
    }

    async fn purge(&self, context: &Context) -> Result<Report> {
        self.amoro.catalog("c").await?.alter(&purge(), &AlterOptions::new(), context).await
    }

    async fn refuses(&self, alteration: CatalogAlteration, why: &str) {
        let before = contents(self.root.path());
        for dry_run in [true, false] {
            let refusal = self.alter(alteration.clone(), dry_run).await.unwrap_err();
            assert_eq!(refusal.kind(), ErrorKind::Unsupported, "{}: {refusal}", self.format);
            assert!(refusal.to_string().contains(why), "{}: {refusal}", self.format);
        }
        assert!(contents(self.root.path()) == before, "{}", self.format);
    }
}

fn purge() -> CatalogAlteration {
    PurgeTable("db.t".parse().unwrap())
}

#[tokio::test]
async fn a_purge_deletes_what_its_dry_run_counted_and_frees_the_name() {
    for catalog in CATALOGS {
        let lake = Lake::with_table(catalog, &[]).await;
        lake.create("c.db.t2", &[]).await.unwrap();
        let neighbour = lake.folder.with_file_name("t2");
        let (own, others) = (contents(&lake.folder), contents(&neighbour));
        let planned = lake.alter(purge(), true).await.unwrap();
        assert_eq!(planned.outcome, Outcome::Planned);
        assert_eq!(planned.cleanup.files_deleted, own.len() as u64);
        assert!(contents(&lake.folder) == own);

        symlink(&neighbour, lake.folder.join("link")).unwrap();
        let done = lake.alter(purge(), false).await.unwrap();
        assert_eq!((done.outcome, done.cleanup), (Outcome::Committed, planned.cleanup));
        assert!(!lake.folder.exists() && contents(&neighbour) == others, "{catalog:?}");
        assert_eq!(lake.alter(purge(), false).await.unwrap_err().kind(), ErrorKind::NotFound);

        lake.create("c.db.t", &[]).await.unwrap();
        assert_eq!(lake.count().await, 0);
        lake.write(3).await;
        assert_eq!(lake.count().await, 1);
        for last in
            [purge(), PurgeTable("db.t2".parse().unwrap()), DropNamespace(vec!["db".into()])]
        {
            assert_eq!(lake.alter(last, false).await.unwrap().outcome, Outcome::Committed);
        }
    }
}

#[tokio::test]
async fn only_a_catalog_with_entries_drops_a_table_and_keeps_its_files() {
    for catalog in CATALOGS {
        let (lake, drop) =
            (Lake::with_table(catalog, &[]).await, DropTable("db.t".parse().unwrap()));
        if catalog.1 == "filesystem" {
            lake.refuses(drop, "--purge").await;
            continue;
        }
        let before = contents(&lake.folder);
        for (dry_run, outcome) in [(true, Outcome::Planned), (false, Outcome::Committed)] {
            assert_eq!(lake.alter(drop.clone(), dry_run).await.unwrap().outcome, outcome);
        }
        assert!(lake.amoro.open("c.db.t").await.is_err() && contents(&lake.folder) == before);
        assert_eq!(lake.create("c.db.t", &[]).await.unwrap_err().kind(), ErrorKind::AlreadyExists);
    }
}

#[tokio::test]
async fn a_purge_spares_what_may_be_another_tables() {
    for catalog in CATALOGS {
        let vetoed = Lake::with_table(catalog, &[("gc.enabled", "false")]).await;
        vetoed.refuses(purge(), "gc.enabled=false").await;

        let lake = Lake::with_table(catalog, &[]).await;
        let own_kind = (catalog.0 == "jsonlog").then_some("in/_log/table.json");
        let others =
            ["in/schema/schema-0", "in/.hoodie/hoodie.properties", "in/metadata/v1.metadata.json"];
        for definition in others.into_iter().chain(own_kind) {
            plant(lake.folder.join(definition), days(0));
            lake.refuses(purge(), "another table").await;
            fs::remove_dir_all(lake.folder.join("in")).unwrap();
        }
        let elsewhere = lake.root.path().join("elsewhere");
        fs::rename(&lake.folder, &elsewhere).unwrap();
        symlink(&elsewhere, &lake.folder).unwrap();
        lake.refuses(purge(), "is a link").await;
    }
}

#[tokio::test]
async fn a_paimon_table_that_names_another_place_is_not_purged() {
    let lake = Lake::with_table(CATALOGS[0], &[]).await;
    let file = lake.folder.join("schema/schema-0");
    let mut schema: serde_json::Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    schema["options"]["path"] = lake.root.path().join("original").to_str().into();
    fs::write(file, schema.to_string()).unwrap();
    lake.refuses(purge(), "is a copy").await;
}

/// Each attempt deletes one more file and dies, which passes through every state on the way.
#[tokio::test]
async fn a_purge_that_is_cut_short_blocks_the_name_and_can_be_run_again() {
    for catalog in CATALOGS {
        let lake = Lake::with_table(catalog, &[]).await;
        let files = contents(&lake.folder).len();
        for attempt in 1.. {
            let mut deletes = 0;
            let dying = Faulty::new(move |verb, _| {
                deletes += usize::from(verb == Verb::Delete);
                (verb == Verb::Delete && deletes > 1).then_some(Fault::Fail(PermissionDenied))
            });
            let Err(error) = lake.purge(&dying.context()).await else {
                assert!(attempt >= files, "{catalog:?}");
                break;
            };
            assert!(attempt <= files && error.to_string().contains("purge it again"), "{error}");
            assert!(lake.create("c.db.t", &[]).await.is_err(), "{catalog:?}");
            let catalog = lake.amoro.catalog("c").await.unwrap();
            assert_eq!(catalog.tables(lake.amoro.context()).await.unwrap().len(), 1);
        }
        // As after a death between the last file and its folders.
        fs::create_dir_all(lake.folder.join("left/empty")).unwrap();
        lake.create("c.db.t", &[]).await.unwrap();
        assert_eq!(lake.count().await, 0);
    }
}

#[tokio::test]
async fn an_entry_that_outlived_its_files_is_purged() {
    let lake = Lake::with_table(("paimon", "jdbc"), &[]).await;
    fs::remove_dir_all(lake.folder.join("schema")).unwrap();
    lake.refuses(purge(), "no Paimon table").await;
    fs::remove_dir_all(&lake.folder).unwrap();
    assert_eq!(lake.alter(purge(), false).await.unwrap().outcome, Outcome::Committed);
    lake.create("c.db.t", &[]).await.unwrap();
}
