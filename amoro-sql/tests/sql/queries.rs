use amoro::ErrorKind;
use amoro_sql::split_script;

use crate::{Lake, files};

#[tokio::test]
async fn files_that_a_filter_rules_out_are_not_opened() {
    let mut lake = Lake::new();
    lake.rows(
        "CREATE TABLE db.t (id INT, ts TIMESTAMPTZ, region STRING, note STRING) PARTITIONED BY (day(ts), region);
         INSERT INTO db.t VALUES (1, '2024-05-01 23:00:00', 'eu', 'a'), (2, '2024-05-02 01:00:00', 'us', 'b')",
    )
    .await;
    let is_lost = |path: &std::path::PathBuf| path.to_str().unwrap().contains("region=us");
    std::fs::remove_file(files(&lake.path("lake")).into_iter().find(is_lost).unwrap()).unwrap();
    assert!(lake.error("SELECT id FROM db.t").await.to_string().contains("region=us"));
    for condition in [
        "region = 'eu'",
        "id < 2",
        "id IN (1, 5, 6, 7, 8) OR region < 'f'",
        "ts < '2024-05-02'",
        "ts <= TIMESTAMPTZ '2024-05-02 02:00:00+02:00'",
        "ts BETWEEN DATE '2024-05-01' AND TIMESTAMP '2024-05-01 23:30:00'",
        "NOT (id >= 2) AND upper(note) = 'A'",
    ] {
        assert_eq!(
            lake.rows(&format!("SELECT id FROM db.t WHERE {condition}")).await,
            ["1"],
            "{condition}"
        );
    }
    let plan = lake.rows("EXPLAIN SELECT note FROM db.t WHERE id = 1").await.join("\n");
    assert!(
        plan.contains(r#"AmoroScan: table=lake.db.t, columns=[id, note], filter="id" = 1"#),
        "{plan}"
    );
}

#[tokio::test]
async fn a_pushed_filter_selects_what_the_engine_would() {
    let mut lake = Lake::new();
    lake.rows(
        r#"CREATE TABLE db.t (id INT, x DOUBLE, "it's ""a"".b" STRING, d DECIMAL(20, 2), day DATE, ts TIMESTAMP, ok BOOLEAN);
         USE db;
         INSERT INTO t VALUES (1, -0.0, 'it''s', 123456789012345678.91, '0001-01-01', '1969-12-31 23:59:59.999999', true);
         INSERT INTO t VALUES (2, 'NaN', 'a\', -0.05, '9999-12-31', TIMESTAMP '2024-05-01 00:00:00', false);
         INSERT INTO t VALUES (3, -CAST('NaN' AS DOUBLE), '', 0, '2024-05-01', '2024-05-01T02:00:00.000001+02:00', NULL);
         INSERT INTO t (id) VALUES (-4)"#,
    )
    .await;
    assert_eq!(lake.rows("SELECT d FROM t WHERE id = 1").await, ["123456789012345678.91"]);
    let long = (0..250).map(|id| format!("(id = {id} AND ok)")).collect::<Vec<_>>().join(" OR ");
    for condition in [
        "x < 0",
        "x = 0",
        "x > 1",
        r#""it's ""a"".b" = 'it''s'"#,
        r#""it's ""a"".b" IN ('a\', '', 'x', 'y')"#,
        "d < CAST('-0.04' AS DECIMAL(20, 2))",
        "d = 0",
        "day > '2024-05-01' OR day < DATE '0001-01-02'",
        "ts < TIMESTAMP '1970-01-01 00:00:00'",
        "ts > '2024-05-01'",
        "ts < TIMESTAMP '9999-12-31 00:00:00'",
        "NOT ok",
        "ok OR id = -4",
        "id NOT IN (1, 2, 5, 6, NULL)",
        "id NOT IN (1, 2, 5, 6) AND ok IS NULL",
        "id < 3000000000",
        "id > 1.5",
        &long,
    ] {
        let pushed = lake.rows(&format!("SELECT id FROM t WHERE {condition} ORDER BY id")).await;
        // No filter passes a limit.
        let kept =
            format!("SELECT id FROM (SELECT * FROM t LIMIT 9) WHERE {condition} ORDER BY id");
        assert_eq!(pushed, lake.rows(&kept).await, "{condition}");
    }
}

#[tokio::test]
async fn names_are_the_same_in_any_case() {
    let mut lake = Lake::new();
    lake.rows(
        "CREATE TABLE Sales.Orders (OrderId INT, Place STRUCT<Zip: INT>, PRIMARY KEY (orderid)) PARTITIONED BY (bucket(2, ORDERID));
         CREATE TABLE sales.items (ORDERID INT, Count INT);
         insert into SALES.orders (orderid, place) values (1, {zip: 5});
         INSERT INTO LAKE.sales.Items VALUES (1, 2), (1, 3)",
    )
    .await;
    assert_eq!(lake.rows("SHOW TABLES").await, ["lake|Sales|Orders", "lake|Sales|items"]);
    let query = "SELECT orderid, O.place.zip, SUM(count) AS COUNT, count(*) n FROM sales.ORDERS o
        JOIN sales.items USING (OrderID) WHERE o.ORDERID = 1 GROUP BY 1, 2 ORDER BY N";
    assert_eq!(lake.rows(query).await, ["1|5|5|2"]);
    let headings = async |lake: &mut Lake, query| {
        let schema = lake.output(query).await.rows.schema().clone();
        schema.fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>()
    };
    assert_eq!(headings(&mut lake, query).await, ["OrderId", "zip", "COUNT", "n"]);
    let both = "SELECT a.count, b.count, c.*, a.count + 1 FROM sales.items a, sales.items b, sales.items c";
    assert_eq!(
        headings(&mut lake, both).await,
        ["Count", "Count_2", "ORDERID", "Count_3", "a.count + 1"]
    );
    let stars = "SELECT ITEMS.*, sales.orders.* FROM sales.items, sales.orders WHERE count = 2";
    assert_eq!(lake.rows(stars).await, ["1|2|1|{Zip: 5}"]);
    let shadowed = "USE sales; WITH Items AS (SELECT max(count) m FROM items) SELECT M FROM ITEMS";
    assert_eq!(lake.rows(shadowed).await, ["3"]);
    let recursive = "WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 4) SELECT sum(i) FROM n";
    assert_eq!(lake.rows(recursive).await, ["10"]);
    lake.refuses(ErrorKind::AlreadyExists, &[("CREATE TABLE orders (a INT)", "lake.Sales.Orders")])
        .await;
    lake.refuses(ErrorKind::NotFound, &[(r#"DROP TABLE "orders""#, "did you mean `Sales.Orders`")])
        .await;
}

#[tokio::test]
async fn snapshots_tags_and_branches_are_read_as_they_were() {
    let mut lake = Lake::new();
    lake.rows(
        r#"CREATE TABLE db.t (a INT); USE db;
         INSERT INTO t VALUES (1);
         ALTER TABLE t CREATE TAG v1 RETAIN 7 DAYS;
         ALTER TABLE t CREATE TAG IF NOT EXISTS v1;
         ALTER TABLE t ADD COLUMN b INT;
         INSERT INTO t VALUES (2, 2);
         ALTER TABLE t CREATE BRANCH audit AS OF VERSION 'v1' WITH SNAPSHOT RETENTION 2 SNAPSHOTS 1 HOUR;
         INSERT INTO "t$branch_audit" VALUES (3, 3)"#,
    )
    .await;
    let refs = r#"SELECT name, kind, max_age_ms, min_snapshots, max_snapshot_age_ms FROM "t$refs""#;
    let expected =
        ["audit|branch|NULL|2|3600000", "main|branch|NULL|NULL|NULL", "v1|tag|604800000|NULL|NULL"];
    assert_eq!(lake.rows(refs).await, expected);
    let first = lake.rows(r#"SELECT id, committed_at FROM "t$snapshots" LIMIT 1"#).await.remove(0);
    let (id, time) = first.split_once('|').unwrap();
    for version in [
        "FOR VERSION AS OF 'v1'",
        &format!("VERSION AS OF {id} AS old"),
        &format!("FOR TIMESTAMP AS OF '{time}'"),
        &format!("FOR SYSTEM_TIME AS OF TIMESTAMP '{time}' old"),
        r#"FOR TIMESTAMP AS OF (SELECT min(committed_at) FROM "t$snapshots")"#,
    ] {
        assert_eq!(lake.rows(&format!("SELECT * FROM t {version}")).await, ["1"], "{version}");
    }
    let apart = "SELECT a FROM t FOR VERSION AS OF audit EXCEPT SELECT t.a FROM t FOR TIMESTAMP AS OF now()";
    assert_eq!(lake.rows(apart).await, ["3"]);
    assert_eq!(lake.rows(r#"SELECT count(*) FROM "t$files" FOR VERSION AS OF 'v1'"#).await, ["1"]);

    let only_there = [("ALTER TABLE t$branch_audit DROP COLUMN b", "the whole table")];
    lake.refuses(ErrorKind::InvalidInput, &only_there).await;
    assert_eq!(lake.rows("CALL rollback('t', snapshot => 'v1'); SELECT a FROM t").await, ["1"]);
    lake.rows("ALTER TABLE t DROP BRANCH audit, DROP TAG v1, DROP TAG IF EXISTS v2").await;
    let missing = [
        ("SELECT * FROM t FOR VERSION AS OF 'v1'", "v1"),
        ("SELECT * FROM t FOR TIMESTAMP AS OF now() - INTERVAL '1 day'", "no snapshot"),
        (r#"INSERT INTO "t$branch_audit" VALUES (4, 4)"#, "audit"),
    ];
    lake.refuses(ErrorKind::NotFound, &missing).await;
}

#[tokio::test]
async fn mistakes_are_named_with_the_way_out() {
    let mut lake = Lake::new();
    lake.rows("CREATE TABLE db.orders (amount INT NOT NULL, ts TIMESTAMP)").await;
    let missing = [
        ("SELECT * FROM db.ordres", "did you mean `db.orders`"),
        ("SELECT * FROM laek.db.orders", "did you mean `lake`"),
        (r#"SELECT * FROM db."orders$snaps""#, "$snapshots"),
        ("USE bd", "did you mean `db`"),
        ("CREATE TABLE laek.db.t (a INT)", "did you mean `lake`"),
    ];
    lake.refuses(ErrorKind::NotFound, &missing).await;
    let invalid = [
        ("SELEC 1", "did you mean `SELECT`"),
        ("SELECT amuont FROM db.orders", "did you mean `amount`"),
        ("SELECT * FROM orders", "USE"),
        ("SELECT * FROM db.orders o FOR VERSION AS OF 1", "before its alias"),
        ("SELECT 1\n+ )", "line 2"),
        ("CREATE TABLE db.t (a INTGER)", "`INTGER` is not a type"),
        ("CREATE TABLE db.t (a INT) PARTITONED BY (a)", "did you mean `PARTITIONED`"),
        ("CREATE TABLE db.t (a INT, A INT)", "twice"),
        ("CREATE TABLE db.t (a INT) USING icebreg", "did you mean `iceberg`"),
        ("INSERT INTO db.orders (amont) VALUES (1)", "did you mean `amount`"),
        ("INSERT INTO db.orders VALUES (1)", "(amount, ts)"),
        ("INSERT INTO db.orders VALUES (1.5, NULL)", "no whole number"),
        ("INSERT INTO db.orders VALUES (3000000000, NULL)", "does not fit `amount`"),
        ("INSERT INTO db.orders SELECT 1, 1714521600", "CAST it"),
        ("INSERT INTO db.orders VALUES (NULL, NULL)", "`amount` is required"),
        ("CALL optimise('db.orders')", "did you mean `optimize`"),
        ("CALL expire_snapshots('db.orders', retain_lats => 1)", "did you mean `retain_last`"),
        ("CALL expire_snapshots('db.orders', snapshots => '')", "is empty"),
        ("CALL remove_orphans('db.orders', '3d')", "name each argument"),
    ];
    lake.refuses(ErrorKind::InvalidInput, &invalid).await;
    let unsupported = [
        ("UPDATE db.orders SET amount = 1", "UPDATE is not"),
        ("DELETE FROM db.orders", "DELETE is not"),
        ("MERGE INTO db.orders USING x ON true", "MERGE is not"),
        ("INSERT OVERWRITE db.orders VALUES (1, NULL)", "OVERWRITE is not"),
        ("CREATE OR REPLACE TABLE db.orders (a INT)", "OR REPLACE is not"),
        ("CREATE VIEW v AS SELECT 1", "VIEW is not"),
        ("SELECT * FROM db.orders TABLESAMPLE (1 PERCENT)", "TABLESAMPLE is not"),
    ];
    lake.refuses(ErrorKind::Unsupported, &unsupported).await;
    assert_eq!(lake.rows(r#"SELECT count(*) FROM db."orders$snapshots""#).await, ["0"]);
}

#[test]
fn a_script_is_split_outside_quotes_and_comments() {
    let script =
        "\u{feff}-- é;\r\nSELECT 'é;''', \"a;\" /* ; /* ; */ */ + 1;;\r\n/*! ; */ USE db -- ;";
    assert_eq!(
        split_script(script).unwrap(),
        ["SELECT 'é;''', \"a;\" /* ; /* ; */ */ + 1", "USE db"]
    );
    assert!(split_script("SELECT 1;\nSELECT 'open").unwrap_err().to_string().contains("Line: 2"));
}
