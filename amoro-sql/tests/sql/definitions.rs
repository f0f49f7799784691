use amoro::ErrorKind;

use crate::{Lake, files};

#[tokio::test]
async fn every_type_is_stored_and_the_shown_definition_makes_the_same_table() {
    let mut lake = Lake::new();
    lake.rows(
        r#"CREATE TABLE db.t (
           id BIGINT PRIMARY KEY, "the day" DATE, price DECIMAL(9, 2) NOT NULL, f FLOAT, at TIME,
           ts TIMESTAMP WITH TIME ZONE, u UUID, b BINARY, tags STRING[],
           m MAP<STRING, ARRAY<INT>>, s ARRAY<STRUCT<a: INT NOT NULL, b MAP<INT, DOUBLE>>>
         ) USING iceberg PARTITIONED BY (month("the day"), bucket(4, id)) SORTED BY (ts DESC NULLS LAST)
         COMMENT 'it''s' TBLPROPERTIES ('self-optimizing.target-size' = '1MiB', owner = 'me');
         INSERT INTO db.t VALUES
           (1, '2024-05-01', 1.1, 0.5, '12:00:01', '9999-12-31 00:00:00+01:00', '00112233-4455-6677-8899-aabbccddeeff',
            X'00ff', ['a', NULL], MAP {'k': [1]}, [{a: 1, b: MAP {2: 3}}]),
           (2, NULL, -2, NULL, NULL, NULL, NULL, NULL, [], NULL, [struct(5, NULL)])"#,
    )
    .await;
    let rows = [
        "1|2024-05-01|1.10|0.5|12:00:01|9999-12-30T23:00:00Z|00112233445566778899aabbccddeeff|00ff|[a, NULL]|{k: [1]}|[{a: 1, b: {2: 3.0}}]",
        "2|NULL|-2.00|NULL|NULL|NULL|NULL|NULL|[]|NULL|[{a: 5, b: NULL}]",
    ];
    assert_eq!(lake.rows("SELECT * FROM db.t ORDER BY id").await, rows);
    let described = lake.rows("DESCRIBE db.t").await;
    assert_eq!(
        described[..2],
        ["id|BIGINT|false|true|bucket(4, id)", "the day|DATE|true|false|month(the day)"]
    );

    let shown = lake.rows("SHOW CREATE TABLE db.t").await.remove(0).replace("db.t", "db.u");
    assert_eq!(lake.rows(&format!("{shown}; SHOW CREATE TABLE db.u")).await, [shown]);
    assert_eq!(
        lake.rows("INSERT INTO db.u SELECT * FROM db.t; SELECT * FROM db.u ORDER BY id").await,
        rows
    );
    assert_eq!(
        lake.rows("CREATE TABLE db.v AS FROM db.t; SELECT * FROM db.v ORDER BY id").await,
        rows
    );
    assert_eq!(lake.rows("SHOW TBLPROPERTIES db.u ('comment')").await, ["comment|it's"]);
}

#[tokio::test]
async fn a_table_is_altered_renamed_and_dropped() {
    let mut lake = Lake::new();
    lake.rows(
        "CREATE TABLE db.t (Id INT NOT NULL, gone INT, s STRUCT<a: INT>) WITH (old = 1);
         INSERT INTO db.t VALUES (1, 1, {a: 1});
         ALTER TABLE db.t ADD COLUMNS (ts TIMESTAMP, S.b STRING), DROP COLUMN GONE,
           ALTER COLUMN id TYPE BIGINT, ALTER COLUMN id DROP NOT NULL, RENAME COLUMN s.A TO c;
         ALTER TABLE db.t SET PARTITIONED BY (day(TS)), SET SORTED BY (id),
           SET TBLPROPERTIES ('new' = 'yes'), UNSET TBLPROPERTIES ('old')",
    )
    .await;
    let columns = [
        "Id|BIGINT|true|false|NULL",
        "s|STRUCT<c: INT, b: STRING>|true|false|NULL",
        "ts|TIMESTAMP|true|false|day(ts)",
    ];
    assert_eq!(lake.rows("DESCRIBE db.t").await, columns);
    let shown = lake.rows("SHOW CREATE TABLE db.t").await.remove(0);
    assert!(
        shown.contains("SORTED BY (Id")
            && shown.contains("'new' = 'yes'")
            && !shown.contains("'old'"),
        "{shown}"
    );

    assert_eq!(
        lake.output("ALTER TABLE db.t RENAME TO u").await.changed,
        ["lake.db.t", "lake.db.u"]
    );
    assert_eq!(lake.rows("SELECT * FROM db.u").await, ["1|{c: 1, b: NULL}|NULL"]);
    assert!(lake.output("CREATE TABLE IF NOT EXISTS db.u AS SELECT 1 a").await.changed.is_empty());

    let kept = files(&lake.path("lake"));
    assert_eq!(lake.output("DROP TABLE db.u").await.changed, ["lake.db.u"]);
    assert!(lake.output("DROP TABLE IF EXISTS db.u").await.changed.is_empty());
    assert_eq!(files(&lake.path("lake")), kept);
    let metadata =
        kept.iter().rfind(|path| path.to_str().unwrap().ends_with(".metadata.json")).unwrap();
    lake.rows(&format!(
        "CALL register_table('db.back', metadata_file => '{}')",
        metadata.display()
    ))
    .await;
    lake.rows("DROP TABLE db.back PURGE").await;
    assert!(files(&lake.path("lake")).is_empty());
}

#[tokio::test]
async fn databases_nest_and_only_empty_ones_are_dropped() {
    let mut lake = Lake::new();
    lake.rows(
        "CREATE DATABASE a COMMENT 'outer'; CREATE SCHEMA a.b; CREATE DATABASE IF NOT EXISTS A;
         CREATE NAMESPACE lake.other; ALTER DATABASE a SET DBPROPERTIES (owner = 'me');
         USE a.b; CREATE TABLE t AS SELECT 1 AS n",
    )
    .await;
    assert_eq!(lake.rows("SHOW CATALOGS").await, ["lake|iceberg|sql"]);
    assert_eq!(lake.rows("SHOW DATABASES").await, ["lake|a", "lake|a.b", "lake|other"]);
    assert_eq!(lake.rows("SHOW DATABASES LIKE 'O%'").await, ["lake|other"]);
    assert_eq!(lake.rows("SHOW TABLES").await, ["lake|a.b|t"]);
    assert!(lake.rows("SHOW TABLES IN other").await.is_empty());
    assert_eq!(lake.rows("SELECT x.n + y.n + t.n FROM a.b.t x, lake.a.b.t y, t").await, ["3"]);
    lake.refuses(ErrorKind::AlreadyExists, &[("CREATE DATABASE a", "lake.a")]).await;
    lake.error("DROP DATABASE a.b").await;
    lake.rows("ALTER TABLE t RENAME TO other.t; DROP DATABASE a.b; DROP DATABASE IF EXISTS a.b")
        .await;
    assert_eq!(lake.rows("USE lake; SHOW TABLES").await, ["lake|other|t"]);
}

#[tokio::test]
async fn a_query_that_fails_writes_nothing() {
    let mut lake = Lake::new();
    lake.error("CREATE DATABASE db; CREATE TABLE db.t AS SELECT 1 / value AS n FROM range(3)")
        .await;
    assert!(lake.rows("SHOW TABLES").await.is_empty());
    lake.rows("CREATE TABLE db.t (n BIGINT)").await;
    let before = files(&lake.path("lake"));
    lake.error("INSERT INTO db.t SELECT 1 / (value - 90000) FROM range(100000)").await;
    assert_eq!(files(&lake.path("lake")), before);
}
