use std::sync::Arc;

use amoro::{
    Capabilities, Context, ErrorKind, Format, Location, OpenOptions, Outcome, Result, Table,
    async_trait,
};
use amoro_sql::{Access, Session};

use crate::{Lake, files};

async fn fragmented() -> Lake {
    let mut lake = Lake::new();
    lake.rows("CREATE TABLE db.t (id INT, day DATE) PARTITIONED BY (day)").await;
    for id in 0..3 {
        lake.rows(&format!("INSERT INTO db.t VALUES ({id}, '2001-01-01'), ({id}, current_date)"))
            .await;
    }
    lake
}

#[tokio::test]
async fn each_action_takes_its_arguments() {
    let mut lake = fragmented().await;
    let mut report = async |call: &str| lake.output(call).await.report.unwrap();
    let compacted = report("CALL lake.system.optimize(table => 'db.t', where => 'day < ''2002-01-01''', sort => 'id DESC')").await;
    assert_eq!((compacted.files_removed, compacted.files_added), (3, 1));

    assert_eq!(
        report("CALL expire_data('db.t', column => 'day', older_than => DATE '2002-01-01')")
            .await
            .files_removed,
        1
    );
    assert_eq!(
        report("CALL expire_snapshots('db.t', retain_last => 1)").await.cleanup.snapshots_expired,
        4
    );
    for call in [
        "rewrite_manifests(db.t, when_due => true)",
        "create_tags(db.t)",
        "remove_orphans('db.t', older_than => '3d')",
        "remove_dangling_deletes('db.t')",
    ] {
        assert_eq!(report(&format!("CALL {call}")).await.outcome, Outcome::NothingToDo);
    }
    lake.rows(
        "ALTER TABLE db.t SET TBLPROPERTIES ('self-optimizing.minor.trigger.file-count' = 2)",
    )
    .await;
    let maintained = lake.output("CALL maintain('db.t')").await;
    assert_eq!(
        (maintained.report.unwrap().files_removed, maintained.changed),
        (3, vec!["lake.db.t".into()])
    );
    assert_eq!(lake.rows("SELECT count(*) FROM db.t").await, ["3"]);
}

#[tokio::test]
async fn an_action_that_fails_is_an_error() {
    let mut lake = fragmented().await;
    lake.rows(
        "ALTER TABLE db.t SET TBLPROPERTIES ('self-optimizing.minor.trigger.file-count' = 2)",
    )
    .await;
    let data =
        files(&lake.path("lake")).into_iter().find(|path| path.extension().unwrap() == "parquet");
    std::fs::write(data.unwrap(), "damaged").unwrap();
    for call in ["CALL optimize('db.t')", "CALL maintain('db.t')"] {
        let error = lake.error(call).await.to_string();
        assert!(error.contains("optimize: ") && error.contains(".parquet"), "{error}");
    }
}

#[tokio::test]
async fn a_dry_run_changes_nothing() {
    let mut lake = fragmented().await;
    let before = files(lake.folder.path());
    assert!(lake.rows("CALL optimize('db.t', dry_run => true)").await[0].starts_with("planned|"));
    lake.session = lake.session.with_dry_run(true);
    for statement in [
        "CREATE DATABASE other",
        "CREATE TABLE db.u (a INT)",
        "CREATE TABLE db.u AS SELECT * FROM db.t",
        "INSERT INTO db.t SELECT * FROM db.t",
        "ALTER TABLE db.t ADD COLUMN a INT",
        "ALTER TABLE db.t CREATE TAG v1",
        "ALTER TABLE db.t RENAME TO u",
        "CALL expire_snapshots('db.t', retain_last => 1, dry_run => false)",
        "DROP TABLE db.t PURGE",
    ] {
        let output = lake.output(statement).await;
        assert!(
            output.changed.is_empty() && output.report.unwrap().outcome == Outcome::Planned,
            "{statement}"
        );
    }
    assert_eq!(lake.rows("SHOW DATABASES").await, ["lake|db"]);
    assert_eq!(lake.rows("SHOW TABLES").await, ["lake|db|t"]);
    assert_eq!(files(lake.folder.path()), before);
}

/// A format with an action of its own, whose tables tell what they were asked and panic when read.
#[derive(Debug)]
struct Stranger;

#[async_trait]
impl Format for Stranger {
    fn name(&self) -> &str {
        "stranger"
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.actions.push("shake-well".into());
        capabilities
    }

    async fn detect(&self, _: &Location, _: &Context) -> Result<bool> {
        Ok(true)
    }

    async fn open_table(
        &self,
        _: &Location,
        _: &OpenOptions,
        _: &Context,
    ) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(Self))
    }
}

#[async_trait]
impl Table for Stranger {
    async fn describe(&self, _: &Context) -> Result<amoro::TableInfo> {
        use amoro::arrow_schema::{DataType, Field, Schema};
        Ok(amoro::TableInfo::new(
            "stranger",
            "",
            Schema::new(vec![Field::new("a", DataType::Int32, true)]),
        ))
    }

    async fn snapshots(&self, _: &Context) -> Result<Vec<amoro::Snapshot>> {
        panic!("in the caller's task")
    }

    async fn files(&self, _: Option<&str>, _: &Context) -> Result<Vec<amoro::FileInfo>> {
        Ok(Vec::new())
    }

    async fn scan(&self, _: &amoro::ScanOptions, _: &Context) -> Result<amoro::Rows> {
        panic!("within the engine")
    }

    async fn plan(&self, action: &amoro::Action, _: &Context) -> Result<amoro::Plan> {
        Err(amoro::Error::conflict(format!("{action:?}")))
    }
}

fn with_stranger() -> Lake {
    let (mut lake, mut registry) = (Lake::new(), amoro::Registry::new());
    registry.register(Arc::new(Stranger));
    lake.session = Session::new(registry, Context::builder().threads(2).build().unwrap());
    lake
}

#[tokio::test]
async fn a_format_gets_its_own_action_with_the_options() {
    let mut lake = with_stranger();
    let asked = r#"name: "shake-well", options: {"how.Hard": "-1", "to": "../x"}"#;
    let call = r#"CALL shake_well('./t', "how.Hard" => -1, to => '../x')"#;
    lake.refuses(ErrorKind::Conflict, &[(call, asked)]).await;
    lake.session = lake.session.with_access(Access::Catalogs);
    lake.refuses(ErrorKind::Denied, &[(call, "`to` could name a folder")]).await;
}

#[tokio::test]
async fn a_panic_is_an_error_and_never_the_end_of_the_rows() {
    let panics = [
        ("SELECT * FROM './t'", "within the engine"),
        ("SELECT a, count(*) FROM './t' GROUP BY a", "within the engine"),
        ("SELECT * FROM './t$snapshots'", "in the caller's task"),
    ];
    with_stranger().refuses(ErrorKind::Internal, &panics).await;
}
