//! Events in the database, and how far each listener has come.

use amoro_api::Result;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::Event;
use crate::store::{Batch, Document, Store};

const EVENTS_PER_READ: u64 = 200;

/// The last event that a listener has had.
#[derive(Serialize, Deserialize)]
pub(super) struct Delivered(pub u64);

impl Document for Delivered {
    const KIND: &'static str = "delivered";
}

pub(crate) async fn last_delivered(store: &Store, listener: &str) -> Result<u64> {
    Ok(store.get(listener).await?.map_or(0, |Delivered(id)| id))
}

/// The next events, as soon as there are any.
pub(crate) async fn after(store: &Store, id: u64) -> Result<Vec<Event>> {
    // The store holds the sender, so this cannot fail.
    drop(store.last_event().wait_for(|last| *last > id).await);
    let sql = "SELECT body FROM amoro_events WHERE id > $1 ORDER BY id LIMIT $2";
    store.values(sql, [id.into(), EVENTS_PER_READ.into()]).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct EventFilter {
    /// The events that follow this id. Without it, the latest.
    after: Option<u64>,
    table: Option<String>,
    /// 100 by default, and at most 1000.
    limit: Option<u64>,
}

/// Oldest first.
pub(crate) async fn list(store: &Store, filter: &EventFilter) -> Result<Vec<Event>> {
    let mut arguments =
        vec![filter.after.unwrap_or(0).into(), filter.limit.unwrap_or(100).min(1000).into()];
    arguments.extend(filter.table.as_deref().map(Into::into));
    let of_table = if filter.table.is_some() { "AND target = $3" } else { "" };
    let order = if filter.after.is_some() { "ASC" } else { "DESC" };
    let sql = format!(
        "SELECT body FROM amoro_events WHERE id > $1 {of_table} ORDER BY id {order} LIMIT $2"
    );
    let mut events: Vec<Event> = store.values(sql, arguments).await?;
    events.sort_by_key(|event| event.id);
    Ok(events)
}

/// Forgets the events from before then, up to the id `last`.
pub(crate) fn prune(batch: Batch, before_ms: i64, last: u64) -> Batch {
    let sql = "DELETE FROM amoro_events WHERE timestamp_ms < $1 AND id <= $2";
    batch.with(sql, [before_ms.into(), last.into()])
}
