//! The REST API, the catalog endpoint, the metrics and the dashboard.

mod catalogs;
mod dashboard;
mod events;
mod groups;
mod guard;
mod jobs;
mod reply;
mod sql;
mod status;
mod tables;
mod templates;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use axum::{Extension, Json, Router};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;

use crate::config::Config;
use crate::leader::Leader;
use crate::service::Parts;

const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_QUERIES: usize = 8;

type Leading = Extension<Arc<Leader>>;
type Routes = OpenApiRouter<Shared>;

#[derive(Clone)]
struct Shared {
    config: Arc<Config>,
    /// `None` on a standby.
    leader: watch::Receiver<Option<Arc<Leader>>>,
    queries: Arc<Semaphore>,
}

impl Shared {
    fn leading(&self) -> Option<Arc<Leader>> {
        self.leader.borrow().clone().filter(|leader| leader.context.check_cancelled().is_ok())
    }
}

#[derive(OpenApi)]
#[openapi(
    info(title = "amoro", version = "1"),
    components(schemas(reply::Problem, crate::jobs::JobKind)),
    security((), ("token" = []))
)]
struct Description;

pub(crate) fn serve(
    socket: TcpListener,
    parts: &Parts,
    leader: watch::Receiver<Option<Arc<Leader>>>,
) -> impl Future<Output = ()> + use<> {
    let shared = Shared {
        config: parts.config.clone(),
        leader,
        queries: Arc::new(Semaphore::new(MAX_QUERIES)),
    };
    let context = parts.lake.context.clone();
    let stopped = async move { context.cancelled().await };
    async move {
        if let Err(error) =
            axum::serve(socket, router(shared)).with_graceful_shutdown(stopped).await
        {
            tracing::warn!("no longer listening: {error}");
        }
    }
}

fn router(shared: Shared) -> Router {
    let of_the_leader = [
        catalogs::routes,
        tables::routes,
        groups::routes,
        jobs::routes,
        templates::routes,
        events::routes,
        sql::routes,
    ];
    let of_the_leader =
        of_the_leader.into_iter().fold(Routes::new(), |all, routes| all.merge(routes()));
    let needs_the_leader = from_fn_with_state(shared.clone(), guard::find_leader);
    let (api, description) = Routes::with_openapi(Description::openapi())
        .nest(
            "/api/v1",
            of_the_leader.route_layer(needs_the_leader.clone()).merge(status::routes()),
        )
        .split_for_parts();
    let description = completed(description);
    api.layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .merge(catalogs::endpoint().route_layer(needs_the_leader))
        .route("/metrics", get(status::metrics))
        .route_layer(from_fn_with_state(shared.clone(), guard::authorize))
        .route("/api/v1/openapi.json", get(async move || Json(description.clone())))
        .route("/health", get(status::health))
        .merge(dashboard::routes())
        .layer(from_fn_with_state(shared.clone(), guard::protect))
        .with_state(shared)
}

/// Adds what all operations share: the token, and the shape of their errors.
fn completed(mut description: utoipa::openapi::OpenApi) -> utoipa::openapi::OpenApi {
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", token);
    let problem = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
    let failure =
        ResponseBuilder::new().description("An error").content("application/json", problem).build();
    for path in description.paths.paths.values_mut() {
        for operation in
            [&mut path.get, &mut path.post, &mut path.put, &mut path.delete].into_iter().flatten()
        {
            operation.responses.responses.insert("default".into(), failure.clone().into());
        }
    }
    description
}
