use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_job_is_previewed_killed_restarted_and_cloned_across_restarts() {
    let lake = Lake::new();
    for name in ["iceberg.db.t", "iceberg.db.other"] {
        lake.fragmented(name, 3, &[]).await;
    }
    let api = lake.serve(&[]).await;
    let preview = api
        .post(
            "/preview",
            json!({"table": "iceberg.db.t", "action": "optimize", "sort": ["id DESC"]}),
        )
        .await;
    assert_eq!(
        (&preview["outcome"], &preview["tasks"][0]["data_files"]),
        (&json!("planned"), &json!(3))
    );
    api.set_default_group(1, "quota", true).await;
    let job = api.post("/jobs", optimize("iceberg.db.t")).await;
    assert!(
        api.refusal(Method::POST, "/jobs/1/restart", json!({})).await.contains("kill it first")
    );
    assert_eq!(api.act(&job, "kill").await["killed"], true);
    assert_eq!(api.act(&job, "restart").await["state"], "pending");
    api.stop().await;

    let api = lake.serve(&[]).await;
    api.set_default_group(1, "quota", false).await;
    let metrics = &api.ended(&job, "completed").await["metrics"];
    assert_eq!(
        [&metrics["files_removed"], &metrics["files_added"], &metrics["commits"]],
        [3, 1, 1]
    );
    let log = api.get("/jobs/1/logs").await.to_string();
    assert!(log.contains("killed") && log.contains("read 3 files"), "{log}");
    let clone = api.post("/jobs/1/clone", json!({"table": "iceberg.db.other"})).await;
    assert_eq!(api.ended(&clone, "completed").await["outcome"], "committed");
    assert!(
        api.refusal(Method::POST, "/jobs/1/wipe-and-restart", json!({"table": "iceberg.db.t"}))
            .await
            .starts_with("400")
    );
    assert_eq!(lake.contents("iceberg.db.t").await.len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn templates_travel_and_schedules_repeat() {
    let (lake, elsewhere) = (Lake::new(), Lake::new());
    lake.fragmented("iceberg.db.t", 2, &[]).await;
    let (api, other) = (lake.serve(&[]).await, elsewhere.serve(&[]).await);
    other
        .succeed(
            Method::PUT,
            "/templates/nightly",
            json!({"version": 1, "job": optimize("iceberg.db.t")}),
        )
        .await;
    api.succeed(Method::PUT, "/templates/imported", other.get("/templates/nightly").await).await;
    let job = api.post("/templates/imported/run", json!({})).await;
    assert_eq!(api.ended(&job, "completed").await["outcome"], "committed");
    let later = json!({"version": 2, "job": optimize("iceberg.db.t")});
    assert!(api.refusal(Method::PUT, "/templates/later", later).await.contains("version 1"));

    let every_second =
        json!({"job": {"table": "iceberg.db.t", "action": "optimize"}, "every": "1s"});
    let schedule = api.post("/schedules", every_second).await;
    let scheduled =
        async || api.jobs("").await.iter().filter(|job| job["origin"] == "schedule").count();
    eventually(async || (scheduled().await >= 2).then_some(())).await;
    api.succeed(
        Method::DELETE,
        &format!("/schedules/{}", schedule["id"].as_str().unwrap()),
        Value::Null,
    )
    .await;
    assert_eq!(api.get("/schedules").await, json!([]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_option_is_refused_and_never_ignored() {
    let lake = Lake::new();
    lake.fragmented("iceberg.db.t", 1, &[]).await;
    let api = lake.serve(&[]).await;
    for (more, expected) in [
        (json!({"action": "expire-snapshots", "older_thn": "3d"}), "400 Failed to deserialize"),
        (json!({"action": "expire-snapshots", "older_than": "3"}), "400 `3` is neither"),
        (json!({"older_than": "3d"}), "400 optimize takes no `older_than`"),
        (json!({"when_due": true, "mode": "full"}), "400 `when_due` takes no `mode`"),
        (json!({"action": "optimise"}), "did you mean `optimize`"),
        (json!({"table": "iceberg.db.none"}), "404"),
    ] {
        let mut spec = optimize("iceberg.db.t");
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let refusal = api.refusal(Method::POST, "/jobs", spec).await;
        assert!(refusal.contains(expected), "{refusal}");
    }
    assert!(api.jobs("").await.is_empty());
}
