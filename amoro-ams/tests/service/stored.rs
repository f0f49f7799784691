//! What each release stored, which every later one must open. Its folder under `tests/stored/`
//! never changes, and holds:
//!
//! - `state/amoro.db`, the service's database;
//! - `paimon/` and `landing/`, the table and the files that this speaks of;
//! - `template.json`, an exported template;
//! - `answers.json`, what the API said of it all, by route.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use amoro::{Result, async_trait};
use amoro_ams::{Event, Listener};
use reqwest::Method;
use serde_json::{Map, Value, json};
use tokio::sync::watch;

use crate::support::*;

const RELEASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored");
/// Of a format whose files name no folder, so that it can be copied.
const TABLE: &str = "paimon.db.orders";
const ROUTES: [&str; 9] = [
    "/groups",
    "/schedules",
    "/templates",
    "/lineage",
    "/jobs",
    "/jobs/1/logs",
    "/jobs/2/logs",
    "/events",
    "/tables/paimon.db.orders",
];

/// The ids of the events that it has had.
struct Heard(watch::Sender<Vec<u64>>);

#[async_trait]
impl Listener for Heard {
    async fn on_event(&self, event: &Event) -> Result<()> {
        self.0.send_modify(|ids| ids.push(event.id));
        Ok(())
    }
}

async fn serve(lake: &Lake) -> (Api, watch::Receiver<Vec<u64>>) {
    let (service, context) = lake.service(&[("history", "36500d")]);
    let (sender, heard) = watch::channel(Vec::new());
    (Api::start((service.with_listener("audit", Arc::new(Heard(sender))), context)).await, heard)
}

fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        for entry in fs::read_dir(from).unwrap().map(|entry| entry.unwrap()) {
            copy(&entry.path(), &to.join(entry.file_name()));
        }
    } else {
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        fs::copy(from, to).unwrap();
    }
}

fn read_json(file: PathBuf) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

/// A later release may add fields.
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => then
            .iter()
            .for_each(|(key, then)| assert_holds(&now[key], then, &format!("{place}.{key}"))),
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, place))
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_every_release_stored_is_read_and_carried_on() {
    let releases = fs::read_dir(RELEASES).unwrap().map(|entry| entry.unwrap().path());
    let releases = Vec::from_iter(releases.filter(|path| path.is_dir()));
    assert!(releases.iter().any(|release| release.ends_with("0.1")));
    for release in releases {
        let lake = Lake::new();
        copy(&release, &lake.path(""));
        let answers = read_json(lake.path("answers.json"));
        let (api, mut heard) = serve(&lake).await;
        for (route, then) in answers.as_object().unwrap() {
            assert_holds(&api.get(route).await, then, &format!("{} {route}", release.display()));
        }

        // The job that waited runs, and the listener goes on after the last event that it had.
        api.set_default_group(3, "balanced", false).await;
        api.ended(&json!({"id": 3}), "completed").await;
        let first = heard.wait_for(|ids| !ids.is_empty()).await.unwrap()[0];
        assert_eq!(first, answers["/events"].as_array().unwrap().len() as u64 + 1);

        // The ingestion loads the new file, and neither of the old ones.
        lake.land("c.csv", "id,v\n4,40\n");
        let job = api.ended(&api.act(&json!({"id": 1}), "restart").await, "completed").await;
        assert_eq!(job["metrics"]["records_inserted"], 4);
        assert_eq!(lake.contents(TABLE).await, [(1, 10), (2, 20), (3, 30), (4, 40)]);

        let template = read_json(lake.path("template.json"));
        let imported = api.succeed(Method::PUT, "/templates/imported", template.clone()).await;
        assert_holds(&imported["job"], &template["job"], "the template");
        let job = api.post("/templates/imported/run", json!({"table": "iceberg.db.copy"})).await;
        assert!(job["id"].as_u64() > Some(3));
        api.ended(&job, "completed").await;
        assert_eq!(lake.contents("iceberg.db.copy").await, lake.contents(TABLE).await);
    }
}

async fn fill(lake: &Lake, api: &Api) {
    let load = json!({"kind": "ingestion", "table": TABLE, "source": "landing", "from": "*.csv"});
    lake.land("a.csv", "id,v\n1,10\n2,20\n");
    let job = api.ended(&api.post("/jobs", load).await, "completed").await;
    lake.land("b.csv", "id,v\n3,30\n");
    api.ended(&api.act(&job, "restart").await, "completed").await;
    api.seen(TABLE, |table| table["snapshots"] == 2).await;

    let compact = json!({"kind": "maintenance", "table": TABLE, "action": "optimize", "mode": "full", "verify": true});
    api.ended(&api.post("/jobs", compact).await, "completed").await;
    api.seen(TABLE, |table| table["data_files"] == 1).await;
    api.set_default_group(3, "balanced", true).await;
    let expire =
        json!({"table": TABLE, "action": "expire-snapshots", "older_than": "3d", "retain_last": 5});
    let mut waiting = expire.clone();
    waiting["kind"] = "maintenance".into();
    api.post("/jobs", waiting).await;

    api.post("/schedules", json!({"job": expire, "every": "1d", "start": "2200-01-01T02:00:00Z"}))
        .await;
    let spark = json!({"executors": 4, "cores": 2, "memory": "2GiB"});
    api.post("/groups", json!({"name": "cluster", "kind": "spark", "threads": 2, "spark": spark}))
        .await;
    let job = json!({
        "kind": "ingestion", "table": "iceberg.db.orders", "source": "landing", "from": "*.csv",
        "format": "iceberg", "key": ["id"], "partitioning": ["bucket(2, id)"], "ordering": "v",
        "properties": {"owner": "sales"}, "interval": "5min", "file_format": "csv",
    });
    api.succeed(Method::PUT, "/templates/orders", json!({"version": 1, "job": job})).await;
}

/// With `AMORO_BLESS=1`, it makes the folder if that is missing.
#[tokio::test(flavor = "multi_thread")]
async fn this_release_has_its_folder() {
    let name = concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));
    let release = Path::new(RELEASES).join(name);
    if !release.exists() && env::var_os("AMORO_BLESS").is_some() {
        store(&release).await;
    }
    assert!(release.exists(), "run this test with AMORO_BLESS=1, and commit the new folder");
}

async fn store(release: &Path) {
    let lake = Lake::new();
    let (api, mut heard) = serve(&lake).await;
    fill(&lake, &api).await;
    let mut answers = Map::new();
    for route in ROUTES {
        answers.insert(route.into(), api.get(route).await);
    }
    // The rest is read from the table and not from the database, or starts anew with the service.
    let table = answers[ROUTES[8]].as_object_mut().unwrap();
    table.retain(|key, _| key == "summary" || key == "counts");
    table["summary"].as_object_mut().unwrap().remove("activity_since_ms");
    let template = api.get("/templates/orders").await;
    let events = answers["/events"].as_array().unwrap().len();
    drop(heard.wait_for(|ids| ids.len() == events).await);
    // A listener's place is stored after it has had the event.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    api.stop().await;

    for part in ["state/amoro.db", "paimon", "landing"] {
        copy(&lake.path(part), &release.join(part));
    }
    for (file, value) in [("answers.json", answers.into()), ("template.json", template)] {
        fs::write(release.join(file), format!("{value:#}\n")).unwrap();
    }
}
