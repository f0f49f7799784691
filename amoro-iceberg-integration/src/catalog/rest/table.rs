//! One table of a REST catalog: its metadata, its commits and the credentials that come with it.

use std::sync::Arc;

use amoro_api::{
    Context, CredentialVendor, Error, Location, Moment, Properties, Result, StorageAccess,
    TableName,
};
use amoro_connectors::http::Request;
use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Rest, identifier};
use crate::catalog::{Head, IcebergCatalog, Neighbours, Pointer, Swap};
use crate::commit::NextMetadata;
use crate::state::State;

/// Credentials that do not say when they expire are fetched again after this long.
const USUAL_LIFE_MS: i64 = 10 * 60_000;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Loaded {
    metadata_location: String,
    metadata: Box<RawValue>,
    config: Option<Properties>,
    storage_credentials: Option<Vec<Scoped>>,
}

#[derive(Deserialize)]
struct Scoped {
    prefix: String,
    config: Properties,
}

#[derive(Default)]
struct Vended {
    config: Properties,
    scoped: Vec<Scoped>,
    renew_at_ms: i64,
}

pub(super) struct RestTable {
    rest: Rest,
    name: TableName,
    vended: Mutex<Vended>,
    renewing: tokio::sync::Mutex<()>,
}

impl RestTable {
    pub fn new(rest: &Rest, name: &TableName) -> Self {
        Self {
            rest: rest.clone(),
            name: name.clone(),
            vended: Mutex::default(),
            renewing: Default::default(),
        }
    }

    pub async fn load(&self) -> Result<Option<Head>> {
        let session = &self.rest.session;
        let response = session.send(Request::new("GET", self.rest.table_path(&self.name))).await?;
        match response.status {
            200 => {}
            404 => return Ok(None),
            _ => return Err(session.client.error(&response)),
        }
        // The parser's own error could quote a credential.
        let loaded: Loaded = serde_json::from_slice(&response.body).map_err(|_| {
            Error::corrupt(format!("the catalog's answer for `{}` is not a table", self.name))
        })?;
        let config = loaded.config.unwrap_or_default();
        let scoped = loaded.storage_credentials.unwrap_or_default();
        let now = Moment::NOW.timestamp_ms();
        let all = scoped.iter().flat_map(|scoped| &scoped.config).chain(&config);
        let expiries =
            all.filter(|(key, _)| key.contains("expires-at") || *key == "expiration-time");
        let life = expiries
            .filter_map(|(_, time)| time.parse::<i64>().ok())
            .min()
            .map(|end| end.saturating_sub(now) / 2);
        *self.vended.lock() =
            Vended { config, scoped, renew_at_ms: now + life.unwrap_or(USUAL_LIFE_MS).max(1000) };
        let inline = Some(loaded.metadata.get().to_owned().into());
        Ok(Some(Head { inline, ..Head::at(loaded.metadata_location)? }))
    }
}

#[async_trait]
impl CredentialVendor for RestTable {
    fn options(&self, location: &Location) -> (String, Properties) {
        let (vended, path) = (self.vended.lock(), format!("{location}/"));
        let covers = |scoped: &&Scoped| {
            path.starts_with(&scoped.prefix.replacen("s3a:", "s3:", 1).replacen("s3n:", "s3:", 1))
        };
        let nearest = vended.scoped.iter().filter(covers).max_by_key(|scoped| scoped.prefix.len());
        let options =
            vended.config.iter().chain(nearest.into_iter().flat_map(|scoped| &scoped.config));
        let options = options.map(|(key, value)| (key.clone(), value.clone())).collect();
        (nearest.map(|scoped| scoped.prefix.clone()).unwrap_or_default(), options)
    }

    async fn refresh(&self) -> Result<()> {
        let _one_at_a_time = self.renewing.lock().await;
        if self.vended.lock().renew_at_ms <= Moment::NOW.timestamp_ms() {
            self.load().await?;
        }
        Ok(())
    }
}

pub(super) struct RestPointer {
    pub catalog: IcebergCatalog,
    pub table: Arc<RestTable>,
}

#[async_trait]
impl Pointer for RestPointer {
    async fn current(&self, context: &Context) -> Result<Head> {
        match self.table.load().await? {
            Some(head) => Ok(head),
            None => Err(self.catalog.missing(&self.table.name, context).await),
        }
    }

    async fn swap(&self, base: &State, next: &NextMetadata, _: &Context) -> Swap {
        let RestTable { rest, name, .. } = self.table.as_ref();
        let mut body = next.edit.to_request();
        body["identifier"] = identifier(name);
        let token = self.table.vended.lock().config.get("token").cloned();
        let response = match rest
            .session
            .send_with(Request::new("POST", rest.table_path(name)).with_json(&body), token)
            .await
        {
            Ok(response) => response,
            Err(error) => return error.into(),
        };
        let has_moved = async || {
            self.table
                .load()
                .await
                .is_ok_and(|head| head.is_some_and(|head| head.pointer != base.head.pointer))
        };
        match response.status {
            200..300 => Swap::Done,
            409 => Swap::Lost,
            // A commit on another branch takes the sequence number, which no requirement covers.
            400 if has_moved().await => Swap::Lost,
            _ => rest.session.client.error(&response).into(),
        }
    }

    async fn neighbours(&self, context: &Context) -> Neighbours {
        Neighbours::in_catalog(&self.catalog, &self.table.name, true, context).await
    }

    fn access(&self) -> StorageAccess {
        self.catalog.access.with_vendor(self.table.clone())
    }

    fn keeps_our_log(&self) -> bool {
        false
    }

    fn is_managed(&self) -> bool {
        self.table.rest.is_s3_tables
    }
}
