//! The REST catalog endpoint, called without HTTP. Engines judge it in `tests/engines`.
#![allow(clippy::unwrap_used)]

mod commits;
mod names;
mod safety;

use std::path::PathBuf;
use std::sync::Arc;

use amoro_api::arrow_array::{ArrayRef, Int64Array, RecordBatch};
use amoro_api::{
    Catalog, CatalogConfig, CatalogRequest, Context, Format, LocalStore, OpenOptions, Outcome,
    WriteMode,
};
use amoro_conformance::FaultyStore;
use amoro_iceberg_integration::Iceberg;
use serde_json::{Value, json};

const KINDS: [&str; 2] = ["sql", "filesystem"];
const TABLES: &str = "namespaces/db/tables";
const T: &str = "namespaces/db/tables/t";

struct Reply {
    status: u16,
    json: Value,
    changed: Vec<String>,
}

impl Reply {
    #[track_caller]
    fn ok(self) -> Value {
        assert!(matches!(self.status, 200 | 204), "{}: {}", self.status, self.json);
        self.json
    }

    #[track_caller]
    fn refused(self, status: u16, words: &str) {
        assert_eq!(self.status, status, "{}", self.json);
        assert_eq!(self.json["error"]["code"], status);
        assert!(self.json["error"].to_string().contains(words), "{}", self.json);
    }
}

#[derive(Clone)]
struct Lake {
    folder: Arc<tempfile::TempDir>,
    catalog: Arc<dyn Catalog>,
    store: FaultyStore,
    context: Context,
}

impl Lake {
    async fn empty(kind: &str) -> Self {
        Self::in_folder(kind, Arc::new(tempfile::tempdir().unwrap())).await
    }

    /// A second one in the same folder is like another process.
    async fn in_folder(kind: &str, folder: Arc<tempfile::TempDir>) -> Self {
        let root = folder.path().display();
        let mut config = CatalogConfig::new("lake", "iceberg", kind)
            .with_option("warehouse", format!("file://{root}/warehouse"))
            .with_table_default("commit.retry.min-wait-ms", "1");
        if kind == "sql" {
            config = config.with_option("uri", format!("sqlite:///{root}/catalog.db"));
        }
        let store = FaultyStore::new(Arc::new(LocalStore::new()));
        let context = Context::builder().store("file://", Arc::new(store.clone())).build().unwrap();
        let catalog = Iceberg::default().open_catalog(&config, &context).await.unwrap();
        Self { folder, catalog, store, context }
    }

    /// With the namespace `db`, and in it the empty table `t`.
    async fn new(kind: &str) -> Self {
        let lake = Self::empty(kind).await;
        lake.post("namespaces", json!({"namespace": ["db"]})).await.ok();
        lake.create("t", json!({})).await.ok();
        lake
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    fn url(&self, relative: &str) -> String {
        format!("file://{}", self.path(relative).display())
    }

    async fn send(&self, method: &str, target: &str, body: String) -> Reply {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let mut request = CatalogRequest::new(method, format!("/v1/{path}"));
        (request.query, request.body) = (query.into(), body);
        let reply = self.catalog.serve(&request, &self.context).await.unwrap();
        Reply {
            status: reply.status,
            json: serde_json::from_str(&reply.body).unwrap_or_default(),
            changed: reply.changed.iter().map(ToString::to_string).collect(),
        }
    }

    async fn call(&self, method: &str, target: &str) -> Reply {
        self.send(method, target, String::new()).await
    }

    async fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, body.to_string()).await
    }

    async fn create(&self, name: &str, mut more: Value) -> Reply {
        more["name"] = name.into();
        if more["schema"].is_null() {
            more["schema"] = schema(&[(1, "id", "long")]);
        }
        self.post(TABLES, more).await
    }

    async fn commit(&self, requirements: Value, updates: Value) -> Reply {
        self.post(T, json!({"requirements": requirements, "updates": updates})).await
    }

    async fn update(&self, updates: Value) -> Reply {
        self.commit(json!([]), updates).await
    }

    async fn set(&self, key: &str, value: &str) -> Reply {
        self.update(json!([{"action": "set-properties", "updates": {key: value}}])).await
    }

    async fn metadata(&self) -> Value {
        self.call("GET", T).await.ok()["metadata"].take()
    }

    /// Appends a row to `t` with our own writer, and returns the snapshot.
    async fn append_with(&self, options: OpenOptions) -> Value {
        let name = "db.t".parse().unwrap();
        let table = self.catalog.open_table(&name, &options, &self.context).await.unwrap();
        let ids = Arc::new(Int64Array::from(vec![1])) as ArrayRef;
        let rows = RecordBatch::try_from_iter([("id", ids)]).unwrap();
        let report = table.write(rows.into(), &WriteMode::Append.into(), &self.context).await;
        assert_eq!(report.unwrap().outcome, Outcome::Committed);
        self.metadata().await["snapshots"].as_array_mut().unwrap().pop().unwrap()
    }

    async fn append(&self) -> Value {
        self.append_with(OpenOptions::new()).await
    }
}

fn schema(columns: &[(i32, &str, &str)]) -> Value {
    let field = |(id, name, kind): &(i32, &str, &str)| json!({"id": id, "name": name, "type": kind, "required": false});
    json!({"type": "struct", "fields": columns.iter().map(field).collect::<Vec<_>>()})
}

/// A snapshot that has the files of its parent.
fn child_of(parent: &Value, id: i64) -> Value {
    let mut child = parent.clone();
    (child["snapshot-id"], child["parent-snapshot-id"]) =
        (id.into(), parent["snapshot-id"].clone());
    if let Some(sequence) = parent["sequence-number"].as_i64() {
        child["sequence-number"] = (sequence + 1).into();
    }
    child
}

fn set_ref(name: &str, kind: &str, snapshot: &Value) -> Value {
    json!({"action": "set-snapshot-ref", "ref-name": name, "type": kind, "snapshot-id": snapshot["snapshot-id"]})
}

fn onto_main(snapshot: &Value) -> Value {
    json!([{"action": "add-snapshot", "snapshot": snapshot}, set_ref("main", "branch", snapshot)])
}

fn main_is(snapshot: &Value) -> Value {
    json!([{"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": snapshot["snapshot-id"]}])
}
