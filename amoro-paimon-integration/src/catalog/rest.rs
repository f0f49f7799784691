//! Paimon's own REST protocol, with a bearer token. The catalog keeps each table's latest snapshot.

use std::sync::Arc;

use amoro_api::internal::FolderPurge;
use amoro_api::internal::databases::{Backend, Deleter, Found};
use amoro_api::{
    CatalogConfig, Context, CredentialVendor, Error, ErrorKind, Location, NewTable, Properties,
    Result, async_trait,
};
use amoro_connectors::http::{Client, Request, Response, all_pages, escape};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Authority, Service, storage_options};
use crate::now_ms;
use crate::schema::texts;
use crate::snapshot::Snapshot;

#[derive(Clone)]
pub(super) struct Rest {
    client: Arc<Client>,
    headers: Vec<(String, String)>,
    root: String,
    vends: bool,
}

impl Rest {
    pub async fn connect(config: &CatalogConfig) -> Result<Self> {
        config.check_options(&[
            "uri",
            "warehouse",
            "prefix",
            "token",
            "token.provider",
            "data-token.enabled",
            "header.",
        ])?;
        if let Some(other) = config.option("token.provider").filter(|provider| *provider != "bear")
        {
            return Err(Error::unsupported(format!(
                "token.provider = {other} is not supported; only a bearer token is"
            )));
        }
        let headers = |options: &Properties| {
            let given = options.iter().filter_map(|(key, value)| {
                Some((key.strip_prefix("header.")?.into(), value.clone()))
            });
            given
                .chain(
                    config
                        .option("token")
                        .map(|token| ("authorization".into(), format!("Bearer {token}"))),
                )
                .collect::<Vec<_>>()
        };
        let secrets = headers(&config.options)
            .into_iter()
            .map(|(_, value)| value)
            .chain(config.option("token").map(Into::into));
        let client =
            Client::new(config.required("uri")?, format!("the catalog `{}`", config.name))?
                .hiding(secrets);
        let mut rest = Self {
            client: Arc::new(client),
            headers: headers(&config.options),
            root: "/v1".into(),
            vends: false,
        };
        let served = rest
            .json(
                Request::new("GET", "/v1/config")
                    .with_query("warehouse", config.option("warehouse")),
            )
            .await?;
        let options: Properties =
            [texts(&served["defaults"]), config.options.clone(), texts(&served["overrides"])]
                .into_iter()
                .flatten()
                .collect();
        rest.root.extend(options.get("prefix").map(|prefix| format!("/{}", escape(prefix))));
        rest.headers = headers(&options);
        rest.vends =
            options.get("data-token.enabled").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
        Ok(rest)
    }

    async fn send(&self, request: Request) -> Result<Response> {
        let add =
            |request: Request, (name, value): &(String, String)| request.with_header(name, value);
        self.client.send(&self.headers.iter().fold(request, add)).await
    }

    /// For a request whose answer says no more than its status.
    async fn change(&self, request: Request) -> Result<()> {
        let answer = self.send(request).await?;
        if matches!(answer.status, 200..300) { Ok(()) } else { Err(self.client.error(&answer)) }
    }

    async fn json(&self, request: Request) -> Result<Value> {
        self.client.json(&self.send(request).await?)
    }

    fn new_database(&self, database: &str) -> Request {
        let body = json!({"name": database, "options": {}});
        Request::new("POST", format!("{}/databases", self.root)).with_json(&body)
    }

    fn tables_path(&self, database: &str) -> String {
        format!("{}/databases/{}/tables", self.root, escape(database))
    }

    fn table_path(&self, database: &str, table: &str) -> String {
        format!("{}/{}", self.tables_path(database), escape(table))
    }

    async fn names(&self, path: &str, key: &str) -> Result<Vec<String>> {
        let page = |token: Option<String>| {
            self.json(Request::new("GET", path).with_query("pageToken", token.as_deref()))
        };
        Ok(all_pages(key, "nextPageToken", page)
            .await?
            .iter()
            .filter_map(|name| Some(name.as_str()?.into()))
            .collect())
    }

    /// `None` also for the other kinds of table that such a catalog holds.
    async fn table(&self, path: &str) -> Result<Option<Value>> {
        let response = self.send(Request::new("GET", path)).await?;
        let table = (response.status != 404).then(|| self.client.json(&response)).transpose()?;
        Ok(table.filter(|table| {
            table["schema"]["options"]["type"]
                .as_str()
                .is_none_or(|kind| kind.eq_ignore_ascii_case("table"))
        }))
    }
}

#[async_trait]
impl Backend<Authority> for Rest {
    async fn databases(&self, _: &Context) -> Result<Vec<String>> {
        self.names(&format!("{}/databases", self.root), "databases").await
    }

    async fn tables(&self, database: &str, _: &Context) -> Result<Vec<String>> {
        let mut ours = Vec::new();
        for name in self.names(&self.tables_path(database), "tables").await? {
            ours.extend(self.table(&self.table_path(database, &name)).await?.map(|_| name));
        }
        Ok(ours)
    }

    async fn create_database(&self, database: &str, _: &Context) -> Result<()> {
        self.change(self.new_database(database)).await
    }

    async fn find(
        &self,
        database: &str,
        table: &str,
        _: &Context,
    ) -> Result<Option<Found<Authority>>> {
        let path = self.table_path(database, table);
        let Some(found) = self.table(&path).await? else { return Ok(None) };
        let location = found["path"].as_str().ok_or_else(|| {
            Error::corrupt(format!("the catalog gave no path for {database}.{table}"))
        })?;
        let served = Arc::new(RestTable {
            rest: self.clone(),
            path,
            id: found["id"].clone(),
            token: Mutex::default(),
        });
        let authority = Authority::Service(served.clone());
        let mut entry = Found { authority, ..Found::at(Location::parse(location)?) };
        if self.vends && found["isExternal"] != true {
            served.refresh().await?;
            entry.vendor = Some(served);
        }
        Ok(Some(entry))
    }

    async fn deleter(&self, database: &str, table: &str) -> Result<Deleter> {
        if table.contains('$') {
            return Err(Error::unsupported(format!(
                "`{table}` names a branch or a system table; only a whole table is dropped"
            )));
        }
        let path = self.table_path(database, table);
        let found = self.json(Request::new("GET", path)).await?;
        Ok(match found["isExternal"] == true {
            true => Deleter::Nobody,
            false => Deleter::Service(texts(&found["schema"]["options"])),
        })
    }

    async fn check_alone(&self, _: &str, _: &str, _: &FolderPurge) -> Result<()> {
        Err(Error::unsupported("only the catalog itself deletes the files of its tables"))
    }

    async fn forget(&self, database: &str, table: &str) -> Result<()> {
        let path = self.table_path(database, table);
        self.change(Request::new("DELETE", path)).await
    }

    async fn create(&self, database: &str, table: &str, new: &NewTable, _: &Context) -> Result<()> {
        if new.dry_run {
            return Ok(());
        }
        let schema = crate::create::first_schema(new)?.json;
        let made = self.send(self.new_database(database)).await?;
        // Whoever may not create databases can still have one.
        if !matches!(made.status, 200..300 | 403 | 409) {
            return Err(self.client.error(&made));
        }
        let parts = ["fields", "partitionKeys", "primaryKeys", "options"]
            .map(|key| (key.to_owned(), schema[key].clone()));
        let body = json!({
            "identifier": {"database": database, "object": table},
            "schema": Value::Object(parts.into_iter().collect()),
        });
        self.change(Request::new("POST", self.tables_path(database)).with_json(&body)).await
    }
}

struct RestTable {
    rest: Rest,
    path: String,
    id: Value,
    /// The storage options that were handed out, and when to ask again.
    token: Mutex<(Properties, i64)>,
}

#[async_trait]
impl Service for RestTable {
    async fn latest(&self) -> Result<Option<Snapshot>> {
        let response =
            self.rest.send(Request::new("GET", format!("{}/snapshot", self.path))).await?;
        let is_empty = |body: Value| {
            body["resourceType"].as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("snapshot"))
        };
        if response.status == 404 && serde_json::from_slice(&response.body).is_ok_and(is_empty) {
            return Ok(None);
        }
        let snapshot = self.rest.client.json(&response)?["snapshot"]["snapshot"].clone();
        (!snapshot.is_null()).then(|| Snapshot::parse(snapshot.to_string().as_bytes())).transpose()
    }

    async fn commit(
        &self,
        base: Option<&Snapshot>,
        next: &Snapshot,
        statistics: Vec<Value>,
    ) -> Result<()> {
        let base = base.and_then(|base| base.more.get("uuid"));
        let body = json!({
            "tableId": self.id,
            "baseSnapshotUuid": base,
            "snapshot": next,
            "statistics": statistics,
        });
        let response = self
            .rest
            .send(Request::new("POST", format!("{}/commit", self.path)).with_json(&body))
            .await?;
        let taken =
            || Error::new(ErrorKind::AlreadyExists, "the catalog did not take the snapshot");
        match response.status {
            409 => Err(taken()),
            // An answer that cannot be read may be that of a commit.
            200..300 => {
                let answer =
                    self.rest.client.json(&response).map_err(|e| e.with_retryable(true))?;
                if answer["success"] == true { Ok(()) } else { Err(taken()) }
            }
            _ => Err(self.rest.client.error(&response)),
        }
    }
}

#[async_trait]
impl CredentialVendor for RestTable {
    fn options(&self, _: &Location) -> (String, Properties) {
        (String::new(), self.token.lock().0.clone())
    }

    async fn refresh(&self) -> Result<()> {
        if self.token.lock().1 <= now_ms() {
            let answer =
                self.rest.json(Request::new("GET", format!("{}/token", self.path))).await?;
            let life = answer["expiresAt"]
                .as_i64()
                .map_or(600_000, |end| end.saturating_sub(now_ms()) / 2);
            *self.token.lock() =
                (storage_options(&texts(&answer["token"])), now_ms() + life.max(1000));
        }
        Ok(())
    }
}
