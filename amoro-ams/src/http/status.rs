//! What a standby answers too.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::guard::{Role, standby};
use super::reply::Problem;
use super::{Routes, Shared};
use crate::metrics::{collect, exposition};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(get_status))
}

#[derive(Serialize, ToSchema)]
struct Status {
    version: &'static str,
    /// False on a standby, whose other routes answer 503.
    leading: bool,
    role: Role,
    /// Whether callers need a token.
    tokens: bool,
}

/// The service, and what the caller may do
#[utoipa::path(get, path = "/status", tag = "service", responses((status = OK, body = Status)))]
async fn get_status(
    State(shared): State<Shared>,
    Extension(role): Extension<Role>,
) -> Json<Status> {
    let (leading, tokens) = (shared.leading().is_some(), shared.config.admin_token.is_some());
    Json(Status { version: env!("CARGO_PKG_VERSION"), leading, role, tokens })
}

pub(super) async fn health(State(shared): State<Shared>) -> Result<&'static str, Problem> {
    shared.leading().map(|_| "leading\n").ok_or_else(standby)
}

pub(super) async fn metrics(State(shared): State<Shared>) -> impl IntoResponse {
    let text = exposition(&collect(shared.leading().as_deref()).await);
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
}
