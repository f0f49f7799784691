use amoro_api::Error;
use axum::extract::Query;
use axum::http::HeaderMap;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::{Extension, Json};
use futures::{Stream, StreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::reply::{Problem, Reply};
use super::{Leading, Routes};
use crate::{Event, events};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_events)).routes(routes!(stream_events))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct EventFilter {
    /// The events that follow this id. Without it, the latest.
    after: Option<u64>,
    table: Option<String>,
    /// 100 by default, and at most 1000.
    limit: Option<u64>,
}

/// Stored events, oldest first
#[utoipa::path(get, path = "/events", tag = "events", params(EventFilter), responses((status = OK, body = Vec<Event>)))]
async fn list_events(
    Extension(leader): Leading,
    Query(filter): Query<EventFilter>,
) -> Reply<Vec<Event>> {
    let mut arguments =
        vec![filter.after.unwrap_or(0).into(), filter.limit.unwrap_or(100).min(1000).into()];
    arguments.extend(filter.table.as_deref().map(Into::into));
    let of_table = if filter.table.is_some() { "AND target = $3" } else { "" };
    let order = if filter.after.is_some() { "ASC" } else { "DESC" };
    let sql = format!(
        "SELECT body FROM amoro_events WHERE id > $1 {of_table} ORDER BY id {order} LIMIT $2"
    );
    let mut events: Vec<Event> = leader.store.values(sql, arguments).await?;
    events.sort_by_key(|event| event.id);
    Ok(Json(events))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct StreamStart {
    /// Starts after this id, or else with the next event. The header `Last-Event-ID` wins over it.
    after: Option<u64>,
}

/// Events in order and without end, as server-sent events
#[utoipa::path(get, path = "/events/stream", tag = "events", params(StreamStart),
    responses((status = OK, body = String, content_type = "text/event-stream")))]
async fn stream_events(
    Extension(leader): Leading,
    Query(start): Query<StreamStart>,
    headers: HeaderMap,
) -> Result<Sse<impl Stream<Item = Result<sse::Event, axum::Error>>>, Problem> {
    let resumed = headers.get("last-event-id").map(|id| {
        id.to_str()
            .ok()
            .and_then(|id| id.parse().ok())
            .ok_or_else(|| Error::invalid("Last-Event-ID is not an event's id"))
    });
    let after = resumed.transpose()?.or(start.after).unwrap_or(*leader.store.last_event().borrow());
    // It ends with the leader's term, and the client then resumes with its last id.
    let lots = stream::unfold((leader, after), async |(leader, after)| {
        let events =
            leader.context.unless_cancelled(events::after(&leader.store, after)).await.ok()?;
        let last = events.last()?.id;
        Some((stream::iter(events), (leader, last)))
    });
    let messages =
        lots.flatten().map(|event| sse::Event::default().id(event.id.to_string()).json_data(event));
    Ok(Sse::new(messages).keep_alive(KeepAlive::default()))
}
