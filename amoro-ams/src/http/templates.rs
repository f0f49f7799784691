//! Jobs that are kept by name. To export one, get it; to import it, put it.

use amoro_api::{Error, Result};
use axum::extract::Path;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::jobs::Retarget;
use super::reply::{Problem, Reply};
use super::{Leading, Routes};
use crate::jobs::{Job, JobSpec, check_shareable};
use crate::leader::Leader;
use crate::names::check_name;
use crate::store::{Batch, Document};

const VERSION: u32 = 1;
const MAX_TEMPLATES: usize = 1000;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_templates))
        .routes(routes!(get_template, put_template, remove_template))
        .routes(routes!(run_template))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Template {
    /// Of this file's format: 1.
    version: u32,
    /// When it is imported, the name in the URL counts.
    #[serde(default)]
    #[schema(required)]
    name: String,
    job: JobSpec,
}

impl Document for Template {
    const KIND: &'static str = "template";
}

async fn find(leader: &Leader, name: &str) -> Result<Template> {
    let found = leader.store.get(name).await?;
    found.ok_or_else(|| Error::not_found(format!("there is no template `{name}`")))
}

/// The templates, by name
#[utoipa::path(get, path = "/templates", tag = "templates", responses((status = OK, body = Vec<Template>)))]
async fn list_templates(Extension(leader): Leading) -> Reply<Vec<Template>> {
    Ok(Json(leader.store.all().await?))
}

/// Export a template
#[utoipa::path(get, path = "/templates/{name}", tag = "templates", responses((status = OK, body = Template)))]
async fn get_template(Extension(leader): Leading, Path(name): Path<String>) -> Reply<Template> {
    Ok(Json(find(&leader, &name).await?))
}

/// Save or import a template, in place of any with its name. Its table and source need not exist yet
#[utoipa::path(put, path = "/templates/{name}", tag = "templates", responses((status = OK, body = Template)))]
async fn put_template(
    Extension(leader): Leading,
    Path(name): Path<String>,
    Json(template): Json<Template>,
) -> Reply<Template> {
    check_name("a template", &name)?;
    if template.version != VERSION {
        let message = format!("this release reads templates of version {VERSION}");
        return Err(Error::unsupported(message).into());
    }
    match &template.job {
        JobSpec::Maintenance(spec) => spec.to_action().map(drop)?,
        JobSpec::Ingestion(spec) => check_shareable(&spec.properties)?,
    }
    let all = leader.store.all::<Template>().await?;
    if all.iter().filter(|other| other.name != name).count() >= MAX_TEMPLATES {
        let message = format!("there can be at most {MAX_TEMPLATES} templates");
        return Err(Error::invalid(message).into());
    }
    let template = Template { name, ..template };
    leader.store.commit(Batch::new().put(&template.name, &template)).await?;
    Ok(Json(template))
}

/// Remove a template
#[utoipa::path(delete, path = "/templates/{name}", tag = "templates", responses((status = NO_CONTENT)))]
async fn remove_template(
    Extension(leader): Leading,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    find(&leader, &name).await?;
    leader.store.commit(Batch::new().delete::<Template>(&name)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Submit a template's job
#[utoipa::path(post, path = "/templates/{name}/run", tag = "templates", request_body = Option<Retarget>, responses((status = OK, body = Job)))]
async fn run_template(
    Extension(leader): Leading,
    Path(name): Path<String>,
    target: Option<Json<Retarget>>,
) -> Reply<Job> {
    let Json(target) = target.unwrap_or_default();
    target.submit(&leader, find(&leader, &name).await?.job).await
}
