//! What happened in the lake, and telling others of it.

#[cfg(feature = "hive")]
mod hive_sync;
mod stored;
mod webhook;

use std::sync::Arc;

use amoro_api::{Result, async_trait};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::config::Section;
use crate::lake::Lake;
use crate::leader::Leader;
use crate::store::Batch;
use crate::time::{self, back_off};
use stored::Delivered;
pub(crate) use stored::{EventFilter, after, last_delivered, list, prune};

/// What an [`Event`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum EventKind {
    /// A table was found, altered or dropped.
    Ddl,
    /// A table has a new snapshot.
    Commit,
    /// A job was submitted, started or completed.
    Job,
    /// A job, a table, a catalog or a listener failed.
    Failure,
}

/// Something that happened.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Event {
    /// It rises by one with each event.
    pub id: u64,
    /// When the service learned of it, in milliseconds since the Unix epoch.
    pub timestamp_ms: i64,
    /// What it is about.
    pub kind: EventKind,
    /// A word for it, such as `altered`, `append` or `completed`.
    pub operation: String,
    /// As `catalog.namespace.table`.
    pub table: Option<String>,
    /// The job that it is about.
    pub job: Option<u64>,
    /// The snapshot that a commit made.
    pub snapshot: Option<String>,
    /// For people.
    pub message: String,
}

impl Event {
    /// The store gives it its id.
    pub(crate) fn new(kind: EventKind, operation: &str, message: impl Into<String>) -> Self {
        Self {
            id: 0,
            timestamp_ms: time::now(),
            kind,
            operation: operation.into(),
            table: None,
            job: None,
            snapshot: None,
            message: message.into(),
        }
    }

    pub(crate) fn about(self, table: &str) -> Self {
        Self { table: Some(table.into()), ..self }
    }
}

/// Gets every event in order, at least once, also across restarts.
#[async_trait]
pub trait Listener: Send + Sync {
    /// After an error that [is retryable](amoro_api::Error::is_retryable), the same event comes
    /// again and later ones wait. Any other error is recorded as a failure, and the next one comes.
    async fn on_event(&self, event: &Event) -> Result<()>;
}

#[cfg_attr(not(feature = "hive"), allow(unused_variables))]
pub(crate) fn listener(section: &Section, lake: &Arc<Lake>) -> Result<Arc<dyn Listener>> {
    match section.kind.as_str() {
        "webhook" => Ok(Arc::new(webhook::Webhook::new(section)?)),
        #[cfg(feature = "hive")]
        "hive-sync" => Ok(Arc::new(hive_sync::HiveSync::new(section, lake.clone())?)),
        _ => Err(section.unknown_kind(&["webhook", "hive-sync"])),
    }
}

pub(crate) async fn deliver(leader: &Leader, name: &str, listener: &dyn Listener) -> Result<()> {
    let mut last = last_delivered(&leader.store, name).await?;
    loop {
        for event in after(&leader.store, last).await? {
            let mut failures = 0;
            while let Err(error) = listener.on_event(&event).await {
                let message =
                    format!("the listener `{name}` failed on event {}: {error}", event.id);
                tracing::warn!("{message}");
                // A failure to take such a failure would otherwise make events without end.
                if failures == 0 && event.operation != "listener" {
                    let failure = Event::new(EventKind::Failure, "listener", message);
                    leader.store.commit(Batch::new().with_events([failure])).await?;
                }
                if !error.is_retryable() {
                    break;
                }
                failures += 1;
                tokio::time::sleep(back_off(leader.config.refresh / 10, failures, 10)).await;
            }
            last = event.id;
            leader.store.commit(Batch::new().put(name, &Delivered(last))).await?;
        }
    }
}
