use amoro::{AlterOptions, Alteration};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

/// Submits a compaction of each table while the optimizer is stopped. Returns them as they ran.
async fn order_of(api: &Api, policy: &str, tables: &[&str]) -> Vec<String> {
    api.set_default_group(1, policy, true).await;
    let (mut submitted, mut ended) = (Vec::new(), Vec::new());
    for table in tables {
        submitted.push(api.post("/jobs", optimize(&format!("iceberg.db.{table}"))).await);
    }
    assert_eq!(api.jobs("state=pending").await.len(), tables.len());
    api.set_default_group(1, policy, false).await;
    for (job, table) in submitted.iter().zip(tables) {
        ended.push((api.ended(job, "completed").await["started_ms"].as_i64(), table.to_string()));
    }
    ended.sort();
    ended.into_iter().map(|(_, table)| table).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn priority_goes_first_and_then_the_policy() {
    let lake = Lake::new();
    for (table, files, priority) in [("busy", 2, "0"), ("idle", 1, "0"), ("urgent", 2, "5")] {
        lake.fragmented(
            &format!("iceberg.db.{table}"),
            files,
            &[("self-optimizing.priority", priority)],
        )
        .await;
    }
    let api = lake.serve(&[]).await;
    api.seen("iceberg.db.busy", |table| table["score"].is_number()).await;
    assert_eq!(
        order_of(&api, "quota", &["busy", "idle", "urgent"]).await,
        ["urgent", "busy", "idle"]
    );
    // Only `busy` has used a thread, and it is also the one whose turn lies further back.
    assert_eq!(order_of(&api, "balanced", &["idle", "busy"]).await, ["busy", "idle"]);
    assert_eq!(order_of(&api, "quota", &["busy", "idle"]).await, ["idle", "busy"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_group_goes_only_when_nothing_names_it_and_it_is_stopped() {
    let mut lake = Lake::new();
    let paimon = lake.amoro.catalogs().find(|catalog| catalog.name == "paimon").unwrap().clone();
    lake.amoro =
        lake.amoro.with_catalog(paimon.with_table_default("self-optimizing.group", "shared"));
    let table =
        lake.fragmented("iceberg.db.t", 3, &[EAGER[0], ("self-optimizing.group", "night")]).await;
    let api = lake.serve(&[]).await;
    api.seen("iceberg.db.t", |table| {
        table["error"].to_string().contains("no optimizer group `night`")
    })
    .await;
    for name in ["night", "shared"] {
        api.post("/groups", json!({"name": name, "threads": 1})).await;
    }
    api.seen("iceberg.db.t", |table| table["data_files"] == 1 && table["error"].is_null()).await;
    assert_eq!(api.jobs("").await[0]["group"], "night");

    let refusal =
        async |name| api.refusal(Method::DELETE, &format!("/groups/{name}"), Value::Null).await;
    assert!(refusal("shared").await.contains("the catalog `paimon`"));
    assert!(refusal("night").await.contains("iceberg.db.t"));
    let leave = Alteration::RemoveProperty("self-optimizing.group".into());
    let _altered = table.alter(&[leave], AlterOptions::new()).await.unwrap();
    api.seen("iceberg.db.t", |table| table["group"] == "default").await;
    assert!(refusal("night").await.contains("stop it first"));
    api.succeed(
        Method::PUT,
        "/groups/night",
        json!({"name": "night", "threads": 1, "stopped": true}),
    )
    .await;
    api.succeed(Method::DELETE, "/groups/night", Value::Null).await;
    assert!(
        api.refusal(Method::POST, "/groups", json!({"name": "shared", "threads": 1}))
            .await
            .starts_with("409")
    );
    assert!(
        api.refusal(Method::POST, "/groups", json!({"name": "none", "threads": 0}))
            .await
            .starts_with("400")
    );
    api.stop().await;
    let groups = lake.serve(&[]).await.get("/groups").await;
    assert_eq!([&groups[0]["group"]["name"], &groups[1]["group"]["name"]], ["default", "shared"]);
}
