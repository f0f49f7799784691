use amoro::CatalogConfig;
use reqwest::Method;
use serde_json::json;

use crate::support::*;

const TOKENS: [(&str, &str); 2] =
    [("admin-token", "admin-0123456789abc"), ("read-token", "read-0123456789abcd")];

#[tokio::test(flavor = "multi_thread")]
async fn another_site_cannot_drive_it() {
    let lake = Lake::new();
    let api = lake.serve(&[]).await;
    let group = json!({"name": "g", "threads": 1});
    let add = || api.request(Method::POST, "/api/v1/groups");
    for (name, value) in [
        ("origin", "http://other.example"),
        ("origin", "null"),
        ("sec-fetch-site", "same-site"),
        ("host", "other.example"),
    ] {
        assert_eq!(
            add().header(name, value).json(&group).send().await.unwrap().status(),
            403,
            "{name}"
        );
    }
    assert_eq!(
        add()
            .header("content-type", "text/plain")
            .body(group.to_string())
            .send()
            .await
            .unwrap()
            .status(),
        415
    );
    assert_eq!(
        add().json(&json!({"name": "g".repeat(1 << 20)})).send().await.unwrap().status(),
        413
    );
    assert_eq!(api.get("/groups").await.as_array().unwrap().len(), 1);
    let page = api.request(Method::GET, "/").send().await.unwrap();
    assert!(
        page.headers()["content-security-policy"]
            .to_str()
            .unwrap()
            .contains("frame-ancestors 'none'")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn every_route_needs_a_token_and_a_reader_changes_nothing() {
    let lake = Lake::new();
    let api = lake.serve(&TOKENS).await;
    let mut routes = vec![
        (Method::GET, "/metrics".to_owned()),
        (Method::POST, "/catalogs/iceberg/v1/namespaces".into()),
    ];
    for (path, methods) in api.get("/openapi.json").await["paths"].as_object().unwrap() {
        let methods = methods
            .as_object()
            .unwrap()
            .keys()
            .map(|method| method.to_uppercase().parse().unwrap());
        routes.extend(methods.map(|method| (method, path.replace(['{', '}'], ""))));
    }
    assert!(routes.len() > 35);
    for (method, path) in routes {
        let status = async |token| {
            api.request(method.clone(), &path).bearer_auth(token).send().await.unwrap().status()
        };
        assert_eq!(status("admin-0123456789abX").await, 401, "{path}");
        let changes =
            method != Method::GET && !path.ends_with("/sql") && !path.ends_with("/preview");
        assert_eq!(status(TOKENS[1].1).await == 403, changes, "{method} {path}");
        assert!(![401, 403].contains(&status(TOKENS[0].1).await.as_u16()), "{path}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn jobs_reach_only_what_is_configured() {
    let lake = Lake::new();
    lake.land("a.csv", "id,v\n1,1\n");
    std::fs::write(lake.path("private.csv"), "id,v\n7,7\n").unwrap();
    std::os::unix::fs::symlink(lake.path(""), lake.path("landing/link")).unwrap();
    let (api, private) = (lake.serve(&[]).await, lake.path("private.csv").display().to_string());
    let usual = json!({"kind": "ingestion", "table": "iceberg.db.t", "source": "landing", "from": "link/private.csv"});
    for (key, value) in [
        ("from", json!("../private.csv")),
        ("from", json!(private)),
        ("source", json!(private)),
        ("table", json!(lake.path("outside"))),
        ("table", json!("iceberg.db.../x")),
        ("properties", json!({"write.data.path": lake.path("outside")})),
        ("properties", json!({"s3.secret-access-key": "hunter2"})),
    ] {
        let mut spec = usual.clone();
        spec[key] = value;
        assert!(!api.refusal(Method::POST, "/jobs", spec).await.contains("hunter2"));
    }
    let job = api.ended(&api.post("/jobs", usual).await, "failed").await;
    assert!(job["error"].as_str().unwrap().contains("link"), "{job}");
    assert!(!lake.path("outside").exists() && !lake.path("iceberg/db").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn secrets_never_come_back_out() {
    let mut lake = Lake::new();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let database = format!("postgresql://me:hunter2@{closed}/db");
    let far = CatalogConfig::new("far", "iceberg", "sql").with_option("uri", &database);
    lake.amoro = lake.amoro.with_catalog(far.with_option("s3.secret-access-key", "hunter2"));
    lake.fragmented("iceberg.db.t", 1, &[("s3.secret-access-key", "hunter2")]).await;
    let hook = format!("http://{closed}/hunter2?key=hunter2");
    let api = lake
        .serve(&[
            ("sources.shop.type", "postgres"),
            ("sources.shop.uri", &database),
            ("listeners.hook.type", "webhook"),
            ("listeners.hook.url", &hook),
        ])
        .await;
    let job = api
        .post(
            "/jobs",
            json!({"kind": "ingestion", "table": "iceberg.db.u", "source": "shop", "from": "u"}),
        )
        .await;
    api.ended(&job, "failed").await;
    eventually(async || {
        api.get("/events").await.to_string().contains("the listener `hook` failed").then_some(())
    })
    .await;
    for path in [
        "/catalogs",
        "/sources",
        "/tables",
        "/tables/iceberg.db.t",
        "/jobs",
        "/jobs/1/logs",
        "/events",
        "/lineage",
    ] {
        let answer = api.get(path).await.to_string();
        assert!(!answer.contains("hunter2"), "{answer}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_services_cannot_share_a_state_folder() {
    let lake = Lake::new();
    let _first = lake.serve(&[]).await;
    assert!(lake.service(&[]).0.start().await.unwrap_err().to_string().contains("another service"));
}

#[tokio::test(flavor = "multi_thread")]
async fn sql_has_limits_and_reaches_only_the_catalogs() {
    let lake = Lake::new();
    lake.fragmented("iceberg.db.t", 3, &[]).await;
    let api = lake.serve(&[("max-rows", "2"), ("query-timeout", "3s")]).await;
    let sql = |text: &str| json!({ "sql": text });
    let reply =
        api.post("/sql", sql("SELECT id FROM iceberg.db.t ORDER BY id; SELECT nothing")).await;
    assert_eq!(reply["results"][0]["rows"], json!([{"id": 0}, {"id": 1}]));
    assert!(reply["results"][0]["truncated"] == true && reply["error"]["kind"] == "invalid-input");
    let endless =
        "WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n";
    assert!(api.refusal(Method::POST, "/sql", sql(endless)).await.contains("query-timeout"));
    let by_path = format!("SELECT * FROM '{}'", lake.path("iceberg/db/t").display());
    assert!(api.refusal(Method::POST, "/sql", sql(&by_path)).await.starts_with("403"));
    api.stop().await;

    let api = lake.serve(&TOKENS).await;
    for (token, status) in [(TOKENS[1].1, 403), (TOKENS[0].1, 200)] {
        let insert = api
            .request(Method::POST, "/api/v1/sql")
            .json(&sql("INSERT INTO iceberg.db.t VALUES (9, 9)"));
        assert_eq!(insert.bearer_auth(token).send().await.unwrap().status(), status);
    }
    assert_eq!(lake.contents("iceberg.db.t").await.len(), 4);
}
