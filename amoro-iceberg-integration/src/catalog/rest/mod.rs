//! Iceberg's REST catalog protocol.

mod session;
mod table;

use std::sync::Arc;

use amoro_api::internal::unless_missing;
use amoro_api::{CatalogConfig, Context, Location, NewTable, Properties, Result, TableName};
use amoro_connectors::http::{Request, all_pages, escape};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::backend::Deleter;
use super::{Backend, Head, IcebergCatalog, Pointer};
use crate::create::first_metadata;
use crate::metadata::Metadata;
use session::Session;
use table::{RestPointer, RestTable};

const MAX_DEPTH: usize = 8;
const OPTIONS: &[&str] = &[
    "uri",
    "warehouse",
    "prefix",
    "token",
    "credential",
    "oauth2-server-uri",
    "scope",
    "audience",
    "resource",
    "header.",
    "rest.auth.type",
    "rest.sigv4-enabled",
    "rest.signing-name",
    "rest.signing-region",
    "rest.access-key-id",
    "rest.secret-access-key",
    "rest.session-token",
];

#[derive(Clone)]
pub(super) struct Rest {
    session: Arc<Session>,
    /// `/v1` and the prefix.
    root: String,
    /// What parts the levels of a namespace in a URL.
    separator: String,
    is_s3_tables: bool,
    /// Glue's endpoint and that of S3 Tables refuse to list below a namespace.
    is_flat: bool,
}

fn identifier(name: &TableName) -> Value {
    json!({"namespace": name.namespace(), "name": name.name()})
}

impl Rest {
    /// Puts the server's defaults below the options in `config`, and its overrides above them.
    pub async fn connect(config: &mut CatalogConfig) -> Result<Self> {
        config.check_options(OPTIONS)?;
        let first = Session::new(config, None)?;
        let answer = first
            .call(
                Request::new("GET", "/v1/config")
                    .with_query("warehouse", config.option("warehouse")),
            )
            .await?;
        let [defaults, overrides] = ["defaults", "overrides"].map(|key| {
            serde_json::from_value::<Properties>(answer[key].clone()).unwrap_or_default()
        });
        config.options =
            defaults.into_iter().chain(config.options.clone()).chain(overrides).collect();
        if let Some(region) = config.option("rest.signing-region").map(str::to_owned) {
            config.options.entry("client.region".into()).or_insert(region);
        }
        let service = config.option("rest.signing-name");
        Ok(Self {
            root: config
                .option("prefix")
                .map_or("/v1".into(), |prefix| format!("/v1/{}", prefix.trim_matches('/'))),
            separator: config.option("namespace-separator").unwrap_or("%1F").into(),
            is_s3_tables: service == Some("s3tables")
                || config.option("warehouse").is_some_and(|name| name.contains("s3tablescatalog/")),
            is_flat: matches!(service, Some("s3tables" | "glue")),
            session: Arc::new(Session::new(config, Some(first))?),
        })
    }

    fn encode(&self, namespace: &[String]) -> String {
        namespace.iter().map(|level| escape(level)).collect::<Vec<_>>().join(&self.separator)
    }

    fn namespace_path(&self, namespace: &[String]) -> String {
        format!("{}/namespaces/{}", self.root, self.encode(namespace))
    }

    fn table_path(&self, name: &TableName) -> String {
        format!("{}/tables/{}", self.namespace_path(name.namespace()), escape(name.name()))
    }

    async fn post(&self, path: String, body: Value) -> Result<()> {
        self.session.call(Request::new("POST", path).with_json(&body)).await.map(drop)
    }

    /// A server pages only if it is given a token, which is empty at first.
    async fn list(&self, path: String, key: &str) -> Result<Vec<Value>> {
        let first = Some(String::new()).filter(|_| !self.is_flat);
        let page = |token: Option<String>| {
            self.session.call(
                Request::new("GET", &path)
                    .with_query("pageToken", token.or(first.clone()).as_deref()),
            )
        };
        all_pages(key, "next-page-token", page).await
    }
}

#[async_trait]
impl Backend for Rest {
    async fn namespaces(&self, _: &Context) -> Result<Vec<Vec<String>>> {
        let (mut found, mut unlisted) = (Vec::new(), vec![Vec::<String>::new()]);
        while let Some(parent) = unlisted.pop() {
            let query = if parent.is_empty() {
                String::new()
            } else {
                format!("?parent={}", self.encode(&parent))
            };
            let children =
                self.list(format!("{}/namespaces{query}", self.root), "namespaces").await?;
            let children = children
                .into_iter()
                .filter_map(|child| serde_json::from_value::<Vec<String>>(child).ok());
            // A server that has no levels may ignore the parent.
            for child in
                children.filter(|child| child.len() > parent.len() && child.starts_with(&parent))
            {
                unlisted.extend((!self.is_flat && child.len() < MAX_DEPTH).then(|| child.clone()));
                found.push(child);
            }
        }
        found.sort();
        found.dedup();
        Ok(found)
    }

    async fn namespace(&self, namespace: &[String], _: &Context) -> Result<Option<Properties>> {
        let answer = self.session.call(Request::new("GET", self.namespace_path(namespace))).await;
        Ok(unless_missing(answer)?
            .map(|answer| serde_json::from_value(answer["properties"].clone()).unwrap_or_default()))
    }

    async fn create_namespace(&self, namespace: &[String], properties: &Properties) -> Result<()> {
        self.post(
            format!("{}/namespaces", self.root),
            json!({"namespace": namespace, "properties": properties}),
        )
        .await
    }

    async fn alter_namespace(
        &self,
        namespace: &[String],
        set: &Properties,
        remove: &[String],
    ) -> Result<()> {
        self.post(
            format!("{}/properties", self.namespace_path(namespace)),
            json!({"updates": set, "removals": remove}),
        )
        .await
    }

    async fn drop_namespace(&self, namespace: &[String]) -> Result<()> {
        self.session.call(Request::new("DELETE", self.namespace_path(namespace))).await.map(drop)
    }

    async fn tables(&self, namespace: &[String], _: &Context) -> Result<Vec<String>> {
        let identifiers =
            self.list(format!("{}/tables", self.namespace_path(namespace)), "identifiers").await?;
        Ok(identifiers
            .iter()
            .filter_map(|identifier| Some(identifier["name"].as_str()?.into()))
            .collect())
    }

    async fn head(&self, name: &TableName, _: &Context) -> Result<Option<Head>> {
        RestTable::new(self, name).load().await
    }

    async fn register(&self, name: &TableName, pointer: &str, _: &Metadata) -> Result<()> {
        let body = json!({"name": name.name(), "metadata-location": pointer});
        self.post(format!("{}/register", self.namespace_path(name.namespace())), body).await
    }

    async fn rename(&self, from: &TableName, to: &TableName) -> Result<()> {
        self.post(
            format!("{}/tables/rename", self.root),
            json!({"source": identifier(from), "destination": identifier(to)}),
        )
        .await
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        let purge = if self.is_s3_tables { "true" } else { "false" };
        self.session
            .call(
                Request::new("DELETE", self.table_path(name))
                    .with_query("purgeRequested", Some(purge)),
            )
            .await
            .map(drop)
    }

    fn deleter(&self) -> Deleter {
        if self.is_s3_tables { Deleter::Service } else { Deleter::Client }
    }

    async fn create(
        &self,
        catalog: &IcebergCatalog,
        name: &TableName,
        table: &NewTable,
        _: &Context,
    ) -> Result<()> {
        let metadata =
            first_metadata(&Location::parse("/")?, table, &catalog.config.table_defaults)?.metadata;
        let mut properties = metadata.properties.clone();
        properties.insert("format-version".into(), metadata.format_version.to_string());
        let body = json!({
            "name": name.name(),
            "schema": metadata.schema.json,
            "partition-spec": metadata.default_spec.spec,
            "write-order": metadata.sort_order,
            "stage-create": false,
            "properties": properties,
        });
        self.post(format!("{}/tables", self.namespace_path(name.namespace())), body).await
    }

    async fn pointer(
        &self,
        catalog: &IcebergCatalog,
        name: &TableName,
        _: &Context,
    ) -> Result<Box<dyn Pointer>> {
        Ok(Box::new(RestPointer {
            catalog: catalog.clone(),
            table: Arc::new(RestTable::new(self, name)),
        }))
    }
}
