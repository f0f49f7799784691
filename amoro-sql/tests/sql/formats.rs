use amoro::ErrorKind;

use crate::Lake;

const CATALOGS: [&str; 4] = ["lake", "paimon", "hudi", "mixed"];

fn all_formats() -> Lake {
    let lake = Lake::new().with_warehouse("paimon", "paimon").with_warehouse("hudi", "hudi");
    lake.with_warehouse("mixed", "mixed-iceberg")
}

#[tokio::test]
async fn every_format_is_created_upserted_travelled_and_compacted() {
    let mut lake = all_formats();
    for catalog in CATALOGS {
        lake.rows(&format!(
            "CREATE DATABASE {catalog}.db; USE {catalog}.db;
             CREATE TABLE t (id BIGINT, region STRING, n INT, PRIMARY KEY (id, region)) PARTITIONED BY (region);
             INSERT INTO t VALUES (1, 'eu', 1), (2, 'us', 2);
             INSERT INTO t VALUES (1, 'eu', 9), (3, 'eu', 3), (1, 'eu', 10)"
        ))
        .await;
        let (all, merged) = ("SELECT * FROM t ORDER BY id", ["1|eu|10", "2|us|2", "3|eu|3"]);
        assert_eq!(lake.rows(all).await, merged, "{catalog}");
        assert_eq!(lake.rows("SELECT count(*) FROM t").await, ["3"]);
        // The older row of a key meets this condition, and must not come back.
        assert_eq!(lake.rows("SELECT id FROM t WHERE n < 3").await, ["2"], "{catalog}");

        let first = &lake.rows(r#"SELECT id FROM "t$snapshots""#).await[0];
        let then = format!("SELECT n FROM t FOR VERSION AS OF '{first}' ORDER BY id");
        assert_eq!(lake.rows(&then).await, ["1", "2"], "{catalog}");
        assert_eq!(lake.rows(r#"SELECT count(*) FROM "t$partitions""#).await, ["2"]);
        lake.rows(r#"SELECT * FROM "t$history"; SELECT * FROM "t$refs""#).await;

        let compacted = lake.output("CALL optimize('t', mode => 'full', verify => true)").await;
        assert_eq!(compacted.changed, [format!("{catalog}.db.t")]);
        assert_eq!(lake.rows(all).await, merged, "{catalog}");
        assert_eq!(
            lake.rows(r#"SELECT DISTINCT kind FROM "t$files""#).await,
            ["data"],
            "{catalog}"
        );
    }
}

#[tokio::test]
async fn tables_of_all_formats_are_copied_and_joined() {
    let mut lake = all_formats();
    lake.rows(
        "CREATE TABLE lake.db.t AS SELECT value AS id, [value] AS list, {a: value} AS nested FROM range(6);
         CREATE TABLE paimon.db.t AS SELECT * FROM lake.db.t WHERE id > 0;
         CREATE TABLE hudi.db.t AS SELECT * FROM paimon.db.t WHERE id <> 2;
         CREATE TABLE mixed.db.t USING mixed-iceberg PRIMARY KEY (id) AS SELECT * FROM hudi.db.t WHERE id < 5",
    )
    .await;
    let joined =
        "SELECT lake.db.t.id, p.list, h.nested.a FROM lake.db.t JOIN paimon.db.t p USING (id)
        JOIN hudi.db.t h ON h.id = p.id JOIN mixed.db.t ON mixed.db.t.id = h.id ORDER BY 1";
    assert_eq!(lake.rows(joined).await, ["1|[1]|1", "3|[3]|3", "4|[4]|4"]);
    let each = CATALOGS.map(|catalog| format!("SELECT * FROM {catalog}.db.t WHERE id = 1"));
    assert_eq!(lake.rows(&each.join(" UNION ALL ")).await, ["1|[1]|{a: 1}"; 4]);

    let mistakes = [
        ("SELECT * FROM db.t", "lacks its catalog"),
        ("CREATE TABLE hudi.db.u (a INT) USING paimon", "holds hudi tables"),
        ("ALTER TABLE lake.db.t RENAME TO hudi.db.u", "another catalog"),
    ];
    lake.refuses(ErrorKind::InvalidInput, &mistakes).await;
    lake.refuses(ErrorKind::NotFound, &[("SELECT * FROM paimno.db.t", "did you mean `paimon`")])
        .await;
}

#[tokio::test]
async fn a_quoted_path_is_a_table() {
    let mut lake = Lake::new();
    let path = lake.path("Orders").display().to_string();
    lake.rows(&format!(
        "CREATE TABLE '{path}' (a INT) USING paimon; INSERT INTO '{path}' VALUES (7)"
    ))
    .await;
    assert_eq!(
        lake.rows(&format!("SELECT orders.a FROM '{path}' FOR VERSION AS OF 1")).await,
        ["7"]
    );
    assert_eq!(lake.rows(&format!("SELECT count(*) FROM \"{path}$snapshots\"")).await, ["1"]);
    let again = format!("CREATE TABLE '{path}' (a INT) USING iceberg");
    lake.refuses(ErrorKind::AlreadyExists, &[(&again, "exists")]).await;
    lake.refuses(
        ErrorKind::InvalidInput,
        &[(&format!("DROP TABLE '{path}' PURGE"), "is a folder")],
    )
    .await;
}
