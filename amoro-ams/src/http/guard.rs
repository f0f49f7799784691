//! Who may ask what.

use std::net::IpAddr;

use amoro_api::{Error, ErrorKind};
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use subtle::ConstantTimeEq;
use utoipa::ToSchema;

use super::Shared;
use super::reply::Problem;

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];
const MAX_REJECTION_BYTES: usize = 2 << 20;

/// What the caller may do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Role {
    Read,
    Admin,
}

fn denied(message: &str) -> Problem {
    Error::new(ErrorKind::Denied, message).into()
}

fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Around every route. It gives each answer the safe headers, and each error the same shape.
pub(super) async fn protect(
    State(shared): State<Shared>,
    request: Request,
    next: Next,
) -> Response {
    let host =
        text(request.headers(), header::HOST).and_then(|host| host.parse::<Authority>().ok());
    // Another site can point its own name at this machine, but the browser still sends that name.
    let mut response =
        if shared.config.admin_token.is_none() && !host.as_ref().is_some_and(is_loopback) {
            denied("with no tokens set, the service answers only as localhost or 127.0.0.1")
                .into_response()
        } else if matches!(*request.method(), Method::GET | Method::HEAD) {
            next.run(request).await
        } else {
            // A change runs to its end even if its caller hangs up.
            let whole = tokio::spawn(next.run(request)).await;
            whole.unwrap_or_else(|_| {
                Problem::from(Error::internal("the request stopped")).into_response()
            })
        };
    let is_json = text(response.headers(), header::CONTENT_TYPE) == Some("application/json");
    if response.status().is_client_error() && !is_json {
        response = as_problem(response).await.into_response();
    }
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn is_loopback(host: &Authority) -> bool {
    let name = host.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// For the refusals of the router and the extractors.
async fn as_problem(rejection: Response) -> Problem {
    let status = rejection.status();
    let body =
        axum::body::to_bytes(rejection.into_body(), MAX_REJECTION_BYTES).await.unwrap_or_default();
    let (status, kind, message) = match status {
        StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => {
            (status, ErrorKind::NotFound, "there is no such route; see /api/v1/openapi.json".into())
        }
        StatusCode::PAYLOAD_TOO_LARGE => (
            status,
            ErrorKind::InvalidInput,
            "a body can have 1 MiB, or 16 MiB for a catalog's endpoint".into(),
        ),
        StatusCode::UNPROCESSABLE_ENTITY => {
            (StatusCode::BAD_REQUEST, ErrorKind::InvalidInput, String::from_utf8_lossy(&body))
        }
        _ => (status, ErrorKind::InvalidInput, String::from_utf8_lossy(&body)),
    };
    Problem::new(status, kind, message.chars().take(1000).collect::<String>())
}

/// Around all that tells of the lake or changes it.
pub(super) async fn authorize(
    State(shared): State<Shared>,
    mut request: Request,
    next: Next,
) -> Result<Response, Response> {
    let headers = request.headers();
    if is_from_another_site(headers) {
        return Err(denied("a page of another site cannot use the service").into_response());
    }
    let offered = text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let offered = offered
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map_or("", |(_, token)| token.trim());
    let is = |token: &Option<String>| {
        token.as_ref().is_some_and(|token| token.as_bytes().ct_eq(offered.as_bytes()).into())
    };
    let role = match (&shared.config.admin_token, &shared.config.read_token) {
        (admin, _) if admin.is_none() || is(admin) => Role::Admin,
        (_, read) if is(read) => Role::Read,
        _ => {
            let message = "send one of the service's tokens, as `Authorization: Bearer TOKEN`";
            let problem = Problem::new(StatusCode::UNAUTHORIZED, ErrorKind::Denied, message);
            return Err(([(header::WWW_AUTHENTICATE, "Bearer")], problem).into_response());
        }
    };
    // SQL holds a reader to statements that read.
    let only_reads = matches!(*request.method(), Method::GET | Method::HEAD)
        || ["/api/v1/sql", "/api/v1/preview"].contains(&request.uri().path());
    if role == Role::Read && !only_reads {
        return Err(denied("this token only reads; changes need the admin token").into_response());
    }
    request.extensions_mut().insert(role);
    Ok(next.run(request).await)
}

/// Programs send neither header. A browser's own verdict also holds behind a proxy that renames the host.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, header::ORIGIN)) {
        (Some(site), _) => !["same-origin", "none"].contains(&site),
        (None, Some(origin)) => origin
            .split_once("://")
            .is_none_or(|(_, host)| Some(host) != text(headers, header::HOST)),
        (None, None) => false,
    }
}

pub(super) fn standby() -> Problem {
    Error::new(
        ErrorKind::Cancelled,
        "this process does not lead now; ask the one whose /health answers 200",
    )
    .into()
}

pub(super) async fn find_leader(
    State(shared): State<Shared>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    request.extensions_mut().insert(shared.leading().ok_or_else(standby)?);
    Ok(next.run(request).await)
}
