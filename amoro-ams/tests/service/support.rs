use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use amoro::arrow_array::cast::AsArray;
use amoro::arrow_array::types::Int64Type;
use amoro::arrow_array::{ArrayRef, Int64Array, RecordBatch};
use amoro::{
    Amoro, CatalogConfig, Context, NewTable, Properties, ScanOptions, TableHandle, WriteMode,
};
use amoro_ams::{RunningService, Service};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Each is also the name of a catalog that holds it.
pub const FORMATS: [&str; 4] = ["iceberg", "paimon", "hudi", "mixed-iceberg"];
pub const EAGER: [(&str, &str); 3] = [
    ("self-optimizing.minor.trigger.file-count", "3"),
    ("self-optimizing.min-plan-interval", "0"),
    ("self-optimizing.enabled", "true"),
];

pub struct Lake {
    folder: TempDir,
    pub amoro: Amoro,
}

/// The columns `id` and `v`.
pub fn rows(pairs: &[(i64, i64)]) -> RecordBatch {
    let column = |of: fn(&(i64, i64)) -> i64| {
        Arc::new(Int64Array::from_iter_values(pairs.iter().map(of))) as ArrayRef
    };
    RecordBatch::try_from_iter([("id", column(|pair| pair.0)), ("v", column(|pair| pair.1))])
        .unwrap()
}

pub async fn eventually<T>(mut find: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = find().await {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(120), "it did not happen");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

impl Lake {
    pub fn new() -> Self {
        Self::with_context(Context::builder().threads(2).build().unwrap())
    }

    pub fn with_context(context: Context) -> Self {
        let folder = TempDir::new().unwrap();
        let catalog = |format: &str| {
            std::fs::create_dir(folder.path().join(format)).unwrap();
            let warehouse = folder.path().join(format).display().to_string();
            CatalogConfig::new(format, format, "filesystem").with_option("warehouse", warehouse)
        };
        let amoro = FORMATS
            .map(catalog)
            .into_iter()
            .fold(Amoro::from_context(context), Amoro::with_catalog);
        Self { folder, amoro }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Into the source `landing`.
    pub fn land(&self, name: &str, contents: impl AsRef<[u8]>) {
        let (path, staged) = (self.path("landing").join(name), self.path("staged"));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&staged, contents).unwrap();
        std::fs::rename(staged, path).unwrap();
    }

    pub async fn create(
        &self,
        name: &str,
        key: &[&str],
        properties: &[(&str, &str)],
    ) -> TableHandle {
        let new = NewTable::new(name.split('.').next().unwrap(), rows(&[]).schema())
            .with_key(key.to_vec());
        let new = properties.iter().fold(new, |new, (key, value)| new.with_property(*key, *value));
        self.amoro.create(name, &new).await.unwrap();
        self.amoro.open(name).await.unwrap()
    }

    /// A table with no key, and a row in each of `files` commits.
    pub async fn fragmented(
        &self,
        name: &str,
        files: i64,
        properties: &[(&str, &str)],
    ) -> TableHandle {
        let table = self.create(name, &[], properties).await;
        for id in 0..files {
            write(&table, &[(id, 0)], WriteMode::Append).await;
        }
        table
    }

    pub async fn contents(&self, name: &str) -> Vec<(i64, i64)> {
        let scan = self
            .amoro
            .open(name)
            .await
            .unwrap()
            .scan(ScanOptions::new().with_columns(["id", "v"]))
            .await;
        let mut all = Vec::new();
        for batch in scan.unwrap().into_batches().await.unwrap() {
            let column = |at| batch.column(at).as_primitive::<Int64Type>().values().to_vec();
            all.extend(column(0).into_iter().zip(column(1)));
        }
        all.sort();
        all
    }

    pub fn service(&self, settings: &[(&str, &str)]) -> (Service, Context) {
        let (state, landing) = (self.path("state"), self.path("landing"));
        let usual = [
            ("listen", "127.0.0.1:0"),
            ("refresh-interval", "100ms"),
            ("state", state.to_str().unwrap()),
            ("sources.landing.type", "files"),
            ("sources.landing.location", landing.to_str().unwrap()),
        ];
        let settings: Properties =
            usual.iter().chain(settings).map(|(k, v)| (k.to_string(), v.to_string())).collect();
        let context = self.amoro.context().child();
        let service =
            Service::new(self.amoro.registry().clone(), context.clone(), &settings).unwrap();
        (self.amoro.catalogs().cloned().fold(service, Service::with_catalog), context)
    }

    pub async fn serve(&self, settings: &[(&str, &str)]) -> Api {
        Api::start(self.service(settings)).await
    }
}

pub async fn write(table: &TableHandle, pairs: &[(i64, i64)], mode: WriteMode) {
    let _committed = table.write(rows(pairs), mode).await.unwrap().into_result().unwrap();
}

pub struct Api {
    running: RunningService,
    context: Context,
    client: reqwest::Client,
}

impl Api {
    pub async fn start((service, context): (Service, Context)) -> Self {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        Self { running: service.start().await.unwrap(), context, client }
    }

    pub async fn stop(self) {
        self.context.cancel();
        self.running.wait().await.unwrap();
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://{}{path}", self.running.address()))
    }

    pub async fn call(&self, method: Method, path: &str, body: Value) -> (u16, Value) {
        let answer =
            self.request(method, &format!("/api/v1{path}")).json(&body).send().await.unwrap();
        (answer.status().as_u16(), answer.json().await.unwrap_or_default())
    }

    pub async fn succeed(&self, method: Method, path: &str, body: Value) -> Value {
        let (status, answer) = self.call(method, path, body).await;
        assert!(status < 300, "{path}: {status} {answer}");
        answer
    }

    pub async fn get(&self, path: &str) -> Value {
        self.succeed(Method::GET, path, Value::Null).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Value {
        self.succeed(Method::POST, path, body).await
    }

    /// The status and the message, as one text.
    pub async fn refusal(&self, method: Method, path: &str, body: Value) -> String {
        let (status, answer) = self.call(method, path, body).await;
        assert!(status >= 400, "{path}: {answer}");
        format!("{status} {}", answer["message"].as_str().unwrap())
    }

    pub async fn jobs(&self, query: &str) -> Vec<Value> {
        self.get(&format!("/jobs?limit=1000&{query}")).await["items"].as_array().unwrap().clone()
    }

    /// Waits until the service's summary of a table is as wanted.
    pub async fn seen(&self, table: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let summary = async || {
            let page = self.get("/tables").await;
            page["items"]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["name"] == table && is_wanted(it))
                .cloned()
        };
        eventually(summary).await
    }

    pub async fn ended(&self, job: &Value, state: &str) -> Value {
        let path = format!("/jobs/{}", job["id"]);
        let job = eventually(async || {
            Some(self.get(&path).await).filter(|job| !job["ended_ms"].is_null())
        })
        .await;
        assert_eq!(job["state"], state, "{job}");
        job
    }

    pub async fn act(&self, job: &Value, verb: &str) -> Value {
        self.post(&format!("/jobs/{}/{verb}", job["id"]), json!({})).await
    }

    pub async fn set_default_group(&self, threads: u32, policy: &str, stopped: bool) {
        let group = json!({"name": "default", "threads": threads, "scheduling_policy": policy, "stopped": stopped});
        self.succeed(Method::PUT, "/groups/default", group).await;
    }
}

pub fn optimize(table: &str) -> Value {
    json!({"kind": "maintenance", "table": table, "action": "optimize"})
}
