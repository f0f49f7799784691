use std::path::Path;

use amoro::{WriteMode, parquet_file};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

fn load(table: &str, more: Value) -> Value {
    let mut spec = json!({"kind": "ingestion", "table": table, "source": "landing", "from": "*"});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    spec
}

/// Inserted, updated, deleted and skipped.
fn records(job: &Value) -> [u64; 4] {
    ["inserted", "updated", "deleted", "skipped"]
        .map(|what| job["metrics"][format!("records_{what}")].as_u64().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn files_load_into_every_format_and_the_greater_ordering_value_wins() {
    for format in FORMATS {
        let (lake, table) = (Lake::new(), format!("{format}.db.t"));
        let api = lake.serve(&[]).await;
        lake.land("first/a.csv", "\u{feff}id;v\r\n1;5\r\n2;5\r\n1;3\r\n");
        lake.land("first/_SUCCESS", "done");
        let job = api.post("/jobs", load(&table, json!({"key": ["id"], "ordering": "v"}))).await;
        assert_eq!(records(&api.ended(&job, "completed").await), [2, 0, 0, 1], "{format}");

        lake.land("b.jsonl", "{\"id\": 1, \"v\": 4}\n{\"id\": 2, \"v\": 6}\n");
        parquet_file::write(
            rows(&[(3, 0)]).into(),
            lake.path("landing/c.parquet"),
            lake.amoro.context(),
        )
        .await
        .unwrap();
        api.act(&job, "restart").await;
        assert_eq!(records(&api.ended(&job, "completed").await), [3, 1, 0, 2], "{format}");
        assert_eq!(lake.contents(&table).await, [(1, 5), (2, 6), (3, 0)], "{format}");
        api.act(&job, "restart").await;
        assert_eq!(api.ended(&job, "completed").await["outcome"], "nothing-to-do");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn repeats_go_only_with_dedupe_and_a_bad_file_loses_nothing() {
    let lake = Lake::new();
    let api = lake.serve(&[]).await;
    lake.land("a.csv", "id,v\n1,1\n1,1\n1,2\n");
    let all = api.post("/jobs", load("iceberg.db.all", json!({}))).await;
    let distinct = api.post("/jobs", load("iceberg.db.distinct", json!({"dedupe": true}))).await;
    api.ended(&all, "completed").await;
    api.ended(&distinct, "completed").await;
    for (contents, expected) in
        [("id,v\n1,2\n2,x\n", "b.csv: a value does not fit `v`"), ("id,w\n1,2\n", "no column `w`")]
    {
        lake.land("b.csv", contents);
        api.act(&all, "restart").await;
        let job = api.ended(&all, "failed").await;
        assert!(job["error"].as_str().unwrap().contains(expected), "{job}");
    }
    lake.land("b.csv", "V,ID\n2,1\n2,2\n");
    for job in [&all, &distinct] {
        api.ended(&api.act(job, "restart").await, "completed").await;
    }
    assert_eq!(lake.contents("iceberg.db.all").await, [(1, 1), (1, 1), (1, 2), (1, 2), (2, 2)]);
    assert_eq!(lake.contents("iceberg.db.distinct").await, [(1, 1), (1, 2), (2, 2)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_follows_another_of_any_format_with_its_deletes() {
    for (from, into) in FORMATS.into_iter().zip(FORMATS.into_iter().cycle().skip(1)) {
        let (lake, target) = (Lake::new(), format!("{into}.db.copy"));
        let (api, source) =
            (lake.serve(&[]).await, lake.create(&format!("{from}.db.t"), &["id"], &[]).await);
        write(&source, &[(1, 1), (2, 1), (3, 1)], WriteMode::Upsert).await;
        let job = api.post("/jobs", load(&target, json!({"source": from, "from": "db.t"}))).await;
        api.ended(&job, "completed").await;
        write(&source, &[(2, 2), (4, 2)], WriteMode::Upsert).await;
        write(&source, &[(1, 0)], WriteMode::Delete).await;
        let job = api.ended(&api.act(&job, "restart").await, "completed").await;
        assert_eq!(lake.contents(&target).await, [(2, 2), (3, 1), (4, 2)], "{from} into {into}");
        assert_eq!(records(&job)[..3], [4, 1, 1], "{from} into {into}");
        let edge = json!({"source": from, "source_type": "table", "from": format!("{from}.db.t"), "table": target, "job": 1});
        assert_eq!(api.get("/lineage").await, json!([edge]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_continuous_job_outlasts_a_restart_and_a_wipe_needs_the_name() {
    for format in FORMATS {
        let (lake, table) = (Lake::new(), format!("{format}.db.t"));
        let loaded = async |api: &Api, rows: u64| {
            let has_all = async || {
                let job = api.get("/jobs/1").await;
                assert!(job["error"].is_null(), "{job}");
                (records(&job)[0] == rows).then_some(())
            };
            eventually(has_all).await
        };
        let (api, spec) = (
            lake.serve(&[]).await,
            load(
                &table,
                json!({"continuous": true, "interval": "50ms", "properties": {"owner": "me"}}),
            ),
        );
        lake.land("a.csv", "id,v\n1,1\n");
        let job = api.post("/jobs", spec.clone()).await;
        assert!(api.refusal(Method::POST, "/jobs", spec).await.contains("the same rows"));
        loaded(&api, 1).await;
        api.stop().await;
        lake.land("b.csv", "id,v\n2,2\n");
        let api = lake.serve(&[]).await;
        loaded(&api, 2).await;
        api.ended(&api.act(&job, "kill").await, "failed").await;
        std::fs::remove_file(lake.path("landing/a.csv")).unwrap();
        assert!(
            api.refusal(Method::POST, "/jobs/1/wipe-and-restart", json!({"table": "db.t"}))
                .await
                .starts_with("400")
        );
        assert_eq!(lake.contents(&table).await, [(1, 1), (2, 2)], "{format}");
        api.post("/jobs/1/wipe-and-restart", json!({"table": table})).await;
        loaded(&api, 1).await;
        assert_eq!(lake.contents(&table).await, [(2, 2)], "{format}");
        assert_eq!(api.get(&format!("/tables/{table}")).await["properties"]["owner"], "me");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wipe_that_has_deleted_a_part_of_the_table_can_be_asked_for_again() {
    fn remove_data(folder: &Path) {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_name().unwrap().to_str().unwrap();
            if path.is_dir() {
                remove_data(&path);
            } else if name.starts_with("manifest") || name.ends_with(".parquet") {
                std::fs::remove_file(path).unwrap();
            }
        }
    }
    // These are tables until their last file goes. The others leave their catalog first.
    for format in ["paimon", "hudi"] {
        let (lake, table) = (Lake::new(), format!("{format}.db.t"));
        // Unwatched, since a wipe is refused while the table has a job of another kind.
        let api = lake.serve(&[("exclude", "db.t*")]).await;
        let wipe = async || api.post("/jobs/1/wipe-and-restart", json!({"table": table})).await;
        lake.land("a.csv", "id,v\n1,1\n");
        api.ended(&api.post("/jobs", load(&table, json!({"key": ["id"]}))).await, "completed")
            .await;
        // With no file to load, the wipe fails and is still owed.
        std::fs::remove_file(lake.path("landing/a.csv")).unwrap();
        api.ended(&wipe().await, "failed").await;
        assert_eq!(lake.contents(&table).await, [(1, 1)], "{format}");
        let refusal = api.refusal(Method::POST, "/jobs/1/restart", json!({})).await;
        assert!(refusal.contains("wipe did not finish"), "{refusal}");

        remove_data(&lake.path(format));
        lake.land("b.csv", "id,v\n2,2\n");
        api.ended(&wipe().await, "completed").await;
        assert_eq!(lake.contents(&table).await, [(2, 2)], "{format}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_value_changes_on_its_way_in() {
    let lake = Lake::new();
    let api = lake.serve(&[]).await;
    let rows = async |table: &str| {
        let sql = json!({"sql": format!("SELECT * FROM iceberg.db.{table} ORDER BY 1")});
        api.post("/sql", sql).await["results"][0]["rows"].clone()
    };
    lake.land("codes/day=a%2Fb/1.csv", "sep=;\ncode;n;size\n007;;5\" disk\n7;;\"a\"\"b\"\n");
    lake.land("codes/2.csv", "code|n\n07|1.5\n");
    lake.land("sums/1.json", r#"{"id": 1, "sum": 10}"#);
    lake.land("sums/2.json", r#"{"id": 2, "sum": 10.99}"#);
    let codes = api
        .post("/jobs", load("iceberg.db.codes", json!({"from": "codes", "key": ["code"]})))
        .await;
    api.ended(&codes, "completed").await;
    let expected = json!([
        {"code": "007", "n": null, "size": "5\" disk", "day": "a/b"},
        {"code": "07", "n": 1.5, "size": null, "day": null},
        {"code": "7", "n": null, "size": "a\"b", "day": "a/b"},
    ]);
    assert_eq!(rows("codes").await, expected);
    let sums = api
        .post(
            "/jobs",
            load("iceberg.db.sums", json!({"from": "sums", "key": ["id"], "ordering": "sum"})),
        )
        .await;
    api.ended(&sums, "completed").await;
    assert_eq!(rows("sums").await[1]["sum"], 10.99);

    for (name, contents, expected) in [
        ("3.json", r#"{"id": 2.9, "sum": 1}"#, "3.json: a value does not fit `id`"),
        ("3.json", r#"{"sum": 1}"#, "3.json: a row has no value for `id`"),
        ("3.json", r#"[{"id": 3, "sum": 1}]"#, "one object on each line"),
        ("3.csv", "id\n3\n", "no value for `sum`"),
        ("3.csv", "id,sum\n3,\"1\n4,1\n", "never closed"),
    ] {
        lake.land(&format!("sums/{name}"), contents);
        let job = api.ended(&api.act(&sums, "restart").await, "failed").await;
        assert!(job["error"].as_str().unwrap().contains(expected), "{job}");
        std::fs::remove_file(lake.path("landing/sums").join(name)).unwrap();
    }
    assert_eq!(
        api.ended(&api.act(&sums, "restart").await, "completed").await["outcome"],
        "nothing-to-do"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_notices_another_table_and_nothing_is_loaded_round_in_circles() {
    let lake = Lake::new();
    let api = lake.serve(&[]).await;
    let copy = |from: &str, into: &str, continuous| {
        let (source, from) = from.split_once('.').unwrap();
        load(into, json!({"source": source, "from": from, "continuous": continuous}))
    };
    lake.fragmented("paimon.db.a", 1, &[]).await;
    let job = api.post("/jobs", copy("paimon.db.a", "iceberg.db.b", false)).await;
    api.ended(&job, "completed").await;
    assert!(
        api.refusal(Method::POST, "/jobs/1/clone", json!({})).await.contains("same rows again")
    );
    let failure =
        async || api.ended(&api.act(&job, "restart").await, "failed").await["error"].to_string();

    std::fs::remove_dir_all(lake.path("iceberg/db/b")).unwrap();
    lake.create("iceberg.db.b", &[], &[]).await;
    write(&lake.amoro.open("paimon.db.a").await.unwrap(), &[(5, 5)], WriteMode::Append).await;
    assert!(failure().await.contains("was dropped or wiped"));
    std::fs::remove_dir_all(lake.path("paimon/db.db/a")).unwrap();
    lake.fragmented("paimon.db.a", 3, &[]).await;
    assert!(failure().await.contains("made anew"));

    api.post("/jobs", copy("paimon.db.a", "iceberg.db.b", true)).await;
    api.post("/jobs", copy("iceberg.db.b", "hudi.db.c", true)).await;
    assert!(
        api.refusal(Method::POST, "/jobs", copy("hudi.db.c", "paimon.db.a", true))
            .await
            .contains("back into")
    );
}
