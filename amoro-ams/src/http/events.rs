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
use crate::events::{self, Event, EventFilter};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_events)).routes(routes!(stream_events))
}

/// Stored events, oldest first
#[utoipa::path(get, path = "/events", tag = "events", params(EventFilter), responses((status = OK, body = Vec<Event>)))]
async fn list_events(
    Extension(leader): Leading,
    Query(filter): Query<EventFilter>,
) -> Reply<Vec<Event>> {
    Ok(Json(events::list(&leader.store, &filter).await?))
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
