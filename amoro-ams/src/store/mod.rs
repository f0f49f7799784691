//! What the service remembers, in SQLite or PostgreSQL. Values are JSON, beside the few columns
//! that they are found by.

mod batch;
mod lead;
mod migrations;

use std::sync::Arc;

use amoro_api::{Error, ErrorKind, Result};
use amoro_connectors::sql::{Client, Statement};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::any::AnyRow;
use sqlx::{Connection, Row};
use tokio::sync::{Mutex, watch};

use crate::config::Config;
pub(crate) use batch::{Argument, Batch};
use lead::Lead;

/// A value that is stored under a name.
pub(crate) trait Document: Serialize + DeserializeOwned {
    const KIND: &'static str;
}

#[derive(Clone)]
pub(crate) struct Store {
    client: Client,
    /// `None` once the store is closed.
    lead: Arc<Mutex<Option<Lead>>>,
    last_event: watch::Sender<u64>,
}

impl Store {
    /// `None` while another process leads.
    pub async fn open(config: &Config) -> Result<Option<Self>> {
        let client = lead::client(config)?;
        let Some(lead) = lead::take(&client, config).await? else { return Ok(None) };
        let store = Self {
            client,
            lead: Arc::new(Mutex::new(Some(lead))),
            last_event: watch::Sender::new(0),
        };
        migrations::migrate(&store).await?;
        let last = store.number("SELECT COALESCE(MAX(id), 0) FROM amoro_events", []).await?;
        store.last_event.send_replace(last);
        Ok(Some(store))
    }

    /// Lets another process lead. All later calls fail.
    pub async fn close(&self) {
        if let Some(lead) = self.lead.lock().await.take() {
            // The lock goes with the connection, however that ends.
            let _ = self.client.run(lead.connection.close()).await;
        }
    }

    /// The id of the newest stored event.
    pub fn last_event(&self) -> watch::Receiver<u64> {
        self.last_event.subscribe()
    }

    pub async fn commit(&self, mut batch: Batch) -> Result<()> {
        self.exclusively(|store, mut lead| async move {
            let mut last = *store.last_event.borrow();
            for mut event in std::mem::take(&mut batch.events) {
                last += 1;
                event.id = last;
                let table = event.table.as_deref().unwrap_or_default().into();
                batch = batch.with(
                    "INSERT INTO amoro_events VALUES ($1, $2, $3, $4)",
                    [last.into(), table, event.timestamp_ms.into(), Argument::json(&event)],
                );
            }
            let all = async {
                let mut transaction = lead.connection.begin().await?;
                for (sql, arguments) in batch.statements {
                    bound(sql, arguments).execute(&mut *transaction).await?;
                }
                transaction.commit().await
            };
            let result = store.client.run(all).await;
            if result.is_ok() {
                store.last_event.send_if_modified(|id| std::mem::replace(id, last) != last);
            }
            (result, lead)
        })
        .await
    }

    /// The JSON in the one column of each row.
    pub async fn values<T: DeserializeOwned>(
        &self,
        sql: impl Into<String>,
        arguments: impl Into<Vec<Argument>>,
    ) -> Result<Vec<T>> {
        let decode = |row: AnyRow| {
            serde_json::from_str(&row.try_get::<String, _>(0).map_err(damaged)?).map_err(damaged)
        };
        self.rows(sql.into(), arguments.into()).await?.into_iter().map(decode).collect()
    }

    pub async fn number(
        &self,
        sql: impl Into<String>,
        arguments: impl Into<Vec<Argument>>,
    ) -> Result<u64> {
        let rows = self.rows(sql.into(), arguments.into()).await?;
        Ok(rows.first().map_or(Ok(0), |row| row.try_get::<i64, _>(0)).map_err(damaged)? as u64)
    }

    pub async fn all<D: Document>(&self) -> Result<Vec<D>> {
        let sql = "SELECT body FROM amoro_documents WHERE kind = $1 ORDER BY name";
        self.values(sql, [D::KIND.into()]).await
    }

    pub async fn get<D: Document>(&self, name: &str) -> Result<Option<D>> {
        let sql = "SELECT body FROM amoro_documents WHERE kind = $1 AND name = $2";
        Ok(self.values(sql, [D::KIND.into(), name.into()]).await?.pop())
    }

    async fn rows(&self, sql: String, arguments: Vec<Argument>) -> Result<Vec<AnyRow>> {
        self.exclusively(|store, mut lead| async move {
            (store.client.run(bound(&sql, arguments).fetch_all(&mut lead.connection)).await, lead)
        })
        .await
    }

    /// Runs `step` to its end even if the caller leaves, since the next needs the connection.
    ///
    /// After a lost answer, memory and database may differ. The store then closes, and the next
    /// leader, this process or another, starts from the database.
    async fn exclusively<T: Send + 'static, F: Future<Output = (Result<T>, Lead)> + Send>(
        &self,
        step: impl FnOnce(Self, Lead) -> F + Send + 'static,
    ) -> Result<T> {
        let store = self.clone();
        let mut slot = self.lead.clone().lock_owned().await;
        let closed = || Error::new(ErrorKind::Cancelled, "this process no longer leads");
        let lead = slot.take().ok_or_else(closed)?;
        let whole = tokio::spawn(async move {
            let (result, lead) = step(store, lead).await;
            *slot = (!result.as_ref().is_err_and(Error::is_retryable)).then_some(lead);
            result
        });
        whole.await.map_err(|_| closed())?
    }
}

fn bound(sql: &str, arguments: Vec<Argument>) -> Statement<'_> {
    arguments.into_iter().fold(sqlx::query(sql), |statement, argument| match argument {
        Argument::Number(number) => statement.bind(number),
        Argument::Text(text) => statement.bind(text),
    })
}

fn damaged(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::corrupt("the service's database holds a value that cannot be read").with_source(cause)
}
