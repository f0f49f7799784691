//! What the configuration names: formats, catalogs and sources. None can be changed over HTTP.

use std::sync::Arc;

use amoro_api::{CatalogConfig, CatalogRequest, Error, Format, Properties, without_secrets};
use axum::extract::{DefaultBodyLimit, Path};
use axum::http::{Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Extension, Json, Router};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::reply::{Problem, Reply};
use super::{Leading, Routes, Shared};
use crate::config::Section;
use crate::lake::{self, whole_name};
use crate::leader::Leader;

const MAX_COMMIT_BYTES: usize = 16 << 20;
/// Any option may be a secret, such as a header, so only these are shown.
const SHOWN_OPTIONS: [&str; 4] = ["uri", "warehouse", "location", "address"];

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_formats))
        .routes(routes!(list_catalogs))
        .routes(routes!(refresh_catalog))
        .routes(routes!(list_sources))
}

pub(super) fn endpoint() -> Router<Shared> {
    Router::new()
        .route("/catalogs/{catalog}/{*rest}", any(pass_on))
        .layer(DefaultBodyLimit::max(MAX_COMMIT_BYTES))
}

#[derive(Serialize, ToSchema)]
struct FormatInfo {
    name: String,
    actions: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct CatalogInfo {
    name: String,
    formats: Vec<String>,
    r#type: String,
    /// Values that could be secrets are `***`.
    #[schema(value_type = BTreeMap<String, String>)]
    options: Properties,
    #[schema(value_type = BTreeMap<String, String>)]
    table_defaults: Properties,
    /// Those that are watched.
    tables: usize,
    /// When it was last listed.
    listed_ms: Option<i64>,
    /// Whether engines can use `/catalogs/NAME` as their catalog.
    has_endpoint: bool,
    /// Why the last listing failed.
    error: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct SourceInfo {
    name: String,
    /// `files`, `kafka`, `pulsar`, `postgres` or `hive`.
    r#type: String,
    /// Values that could be secrets are `***`.
    #[schema(value_type = BTreeMap<String, String>)]
    options: Properties,
}

fn shown(options: &Properties) -> Properties {
    let shown = |(key, value): (&String, &String)| {
        let is_plain = SHOWN_OPTIONS.contains(&key.as_str()) && !value.contains(['@', '?', ';']);
        (key.clone(), if is_plain { value.clone() } else { "***".into() })
    };
    options.iter().map(shown).collect()
}

fn describe(leader: &Leader, config: &CatalogConfig) -> CatalogInfo {
    let listing = leader.index.listing(&config.name);
    CatalogInfo {
        name: config.name.clone(),
        formats: config.formats.clone(),
        r#type: config.kind.clone(),
        options: shown(&config.options),
        table_defaults: without_secrets(&config.table_defaults),
        tables: listing.tables,
        listed_ms: listing.listed_ms,
        has_endpoint: listing.has_endpoint.unwrap_or(false),
        error: listing.error,
    }
}

/// The table formats, built in or loaded
#[utoipa::path(get, path = "/formats", tag = "catalogs", responses((status = OK, body = Vec<FormatInfo>)))]
async fn list_formats(Extension(leader): Leading) -> Json<Vec<FormatInfo>> {
    let info = |format: &Arc<dyn Format>| FormatInfo {
        name: format.name().into(),
        actions: format.capabilities().actions,
    };
    Json(leader.lake.registry.formats().iter().map(info).collect())
}

/// The catalogs
#[utoipa::path(get, path = "/catalogs", tag = "catalogs", responses((status = OK, body = Vec<CatalogInfo>)))]
async fn list_catalogs(Extension(leader): Leading) -> Json<Vec<CatalogInfo>> {
    Json(leader.lake.configs().map(|config| describe(&leader, config)).collect())
}

/// Look for new and dropped tables now
#[utoipa::path(post, path = "/catalogs/{catalog}/refresh", tag = "catalogs", responses((status = OK, body = CatalogInfo)))]
async fn refresh_catalog(
    Extension(leader): Leading,
    Path(catalog): Path<String>,
) -> Reply<CatalogInfo> {
    let config = leader.lake.config(&catalog)?;
    lake::discover_once(&leader, &catalog).await?;
    Ok(Json(describe(&leader, config)))
}

/// What ingestion jobs can read, beside the catalogs
#[utoipa::path(get, path = "/sources", tag = "catalogs", responses((status = OK, body = Vec<SourceInfo>)))]
async fn list_sources(Extension(leader): Leading) -> Json<Vec<SourceInfo>> {
    let info = |source: &Section| SourceInfo {
        name: source.name.clone(),
        r#type: source.kind.clone(),
        options: shown(&source.options),
    };
    Json(leader.config.sources.values().map(info).collect())
}

/// To the catalog, which answers in its format's own protocol.
async fn pass_on(
    Extension(leader): Leading,
    Path((catalog, _)): Path<(String, String)>,
    method: Method,
    uri: Uri,
    body: String,
) -> Result<Response, Problem> {
    let rest = uri.path().splitn(4, '/').nth(3).unwrap_or_default();
    let mut request = CatalogRequest::new(method.as_str(), format!("/{rest}"));
    (request.query, request.body) = (uri.query().unwrap_or_default().into(), body);
    let context = leader.context.uncancellable();
    let reply = leader.lake.catalog(&catalog).await?.serve(&request, &context).await?;
    reply.changed.iter().for_each(|table| lake::notice(&leader, &whole_name(&catalog, table)));
    let status = StatusCode::from_u16(reply.status)
        .map_err(|_| Error::internal("the catalog's answer has no status"))?;
    Ok((status, [(header::CONTENT_TYPE, "application/json")], reply.body).into_response())
}
