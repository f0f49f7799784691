use amoro::{CatalogConfig, ErrorKind};
use amoro_sql::Access;

use crate::{Lake, files};

async fn guarded(access: Access) -> Lake {
    let mut lake = Lake::new();
    let outside = lake.path("outside").display().to_string();
    lake.rows(&format!("CREATE TABLE db.t AS SELECT 1 AS a; CREATE TABLE '{outside}' USING iceberg AS SELECT 2 AS a")).await;
    lake.session = lake.session.with_access(access);
    lake
}

async fn all_are_denied(lake: &mut Lake, statements: &[&str]) {
    let (before, outside) = (files(lake.folder.path()), lake.path("outside").display().to_string());
    for statement in statements {
        lake.refuses(ErrorKind::Denied, &[(&statement.replace("OUTSIDE", &outside), "")]).await;
    }
    assert_eq!(files(lake.folder.path()), before);
    assert_eq!(lake.rows("SELECT * FROM db.t").await, ["1"]);
}

#[tokio::test]
async fn nothing_outside_the_catalogs_is_reached() {
    for access in [Access::Catalogs, Access::ReadOnly] {
        let statements = [
            "SELECT * FROM 'OUTSIDE'",
            "SELECT (SELECT max(path) FROM \"file://OUTSIDE$files\")",
            "SELECT * FROM db.t FOR TIMESTAMP AS OF (SELECT max(committed_at) FROM 'OUTSIDE$snapshots')",
            "SELECT * FROM read_parquet('OUTSIDE')",
            "EXPLAIN SELECT * FROM `OUTSIDE`",
            "DESCRIBE 'OUTSIDE'",
            "SHOW CREATE TABLE 'OUTSIDE'",
            "INSERT INTO 'OUTSIDE' VALUES (3)",
            "INSERT INTO db.t SELECT * FROM 'OUTSIDE'",
            "CREATE TABLE 'OUTSIDE2' (a INT) USING iceberg",
            "CREATE TABLE db.u (a INT) LOCATION 'OUTSIDE2'",
            "CREATE TABLE db.u (a INT) TBLPROPERTIES ('write.data.path' = 'OUTSIDE2')",
            "CREATE EXTERNAL TABLE u STORED AS CSV LOCATION 'OUTSIDE'",
            "CREATE DATABASE d LOCATION 'OUTSIDE2'",
            "CREATE DATABASE d WITH (location = 'elsewhere')",
            "ALTER DATABASE db SET LOCATION 'OUTSIDE2'",
            "ALTER DATABASE db SET DBPROPERTIES (location = 'OUTSIDE2')",
            "ALTER TABLE db.t SET TBLPROPERTIES ('write.metadata.path' = 'OUTSIDE2')",
            "ALTER TABLE db.t RENAME TO 'OUTSIDE2'",
            "CALL optimize('OUTSIDE')",
            "CALL register_table('db.u', metadata_file => 'OUTSIDE/metadata/v1.metadata.json')",
            "COPY db.t TO 'OUTSIDE2'",
            "EXPLAIN ANALYZE COPY db.t TO 'OUTSIDE2'",
            "SET datafusion.runtime.temp_directory = 'OUTSIDE2'",
        ];
        let mut lake = guarded(access).await;
        all_are_denied(&mut lake, &statements).await;
        for climbing in
            [r#"SELECT * FROM lake."..".outside"#, r#"SELECT * FROM db."../../outside""#]
        {
            assert_eq!(lake.error(climbing).await.kind(), ErrorKind::InvalidInput);
        }
    }
}

#[tokio::test]
async fn a_session_that_only_reads_changes_nothing() {
    let statements = [
        "INSERT INTO db.t VALUES (2)",
        "EXPLAIN ANALYZE INSERT INTO db.t VALUES (2)",
        "EXPLAIN ANALYZE SELECT * INTO u FROM db.t",
        "SELECT * INTO db.u FROM db.t",
        "SELECT 1 UNION (SELECT a INTO u FROM db.t)",
        "WITH x AS (SELECT 2) INSERT INTO db.t SELECT * FROM x",
        "WITH x AS (DELETE FROM db.t RETURNING a) SELECT * FROM x",
        "UPDATE db.t SET a = 2",
        "CREATE DATABASE d",
        "CREATE TABLE db.u AS SELECT 1 AS a",
        "ALTER TABLE db.t CREATE TAG v1",
        "DROP TABLE db.t PURGE",
        "DROP DATABASE IF EXISTS d",
        "CALL expire_snapshots('db.t', retain_last => 1)",
    ];
    let mut lake = guarded(Access::ReadOnly).await;
    all_are_denied(&mut lake, &statements).await;
    let several = lake.session.execute("SELECT 1; DROP TABLE db.t").await.unwrap_err();
    assert!(several.to_string().contains("one at a time"));
    assert!(lake.rows("USE db; EXPLAIN ANALYZE SELECT * FROM t").await[0].contains("AmoroScan"));
}

#[tokio::test]
async fn secrets_stay_out_of_results() {
    let mut lake = Lake::new().with_warehouse("paimon", "paimon").with_warehouse("hudi", "hudi");
    let unused = CatalogConfig::new("unused", "iceberg", "sql").with_option("password", "hunter2");
    lake.session = lake.session.with_catalog(unused);
    let mut shown = lake.rows("SHOW CATALOGS").await;
    for catalog in ["lake", "paimon", "hudi"] {
        lake.rows(&format!(
            "CREATE TABLE {catalog}.db.t TBLPROPERTIES ('my.token' = 'hunter2') AS SELECT 1 AS a;
             USE {catalog}.db; ALTER TABLE t SET TBLPROPERTIES ('my.token' = 'hunter22', 'my.password' = 'hunter2')"
        ))
        .await;
        assert_eq!(lake.rows("SHOW TBLPROPERTIES t ('my.token')").await, ["my.token|***"]);
        for statement in
            ["SHOW CREATE TABLE t", "FROM t$history", "FROM t$snapshots", "EXPLAIN VERBOSE FROM t"]
        {
            shown.extend(lake.rows(statement).await);
        }
    }
    shown.push(
        lake.error("ALTER TABLE t SET TBLPROPERTIES ('a' = 'b' 'hunter2')").await.to_string(),
    );
    shown.push(format!("{:?}", lake.session));
    assert!(!shown.concat().contains("hunter2"), "{shown:#?}");
}
