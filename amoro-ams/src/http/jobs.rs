use amoro_api::Error;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::reply::{Page, Paging, Problem, Reply};
use super::{Leading, Routes};
use crate::ingest::{Amendment, Lineage};
use crate::jobs::{self, Job, JobFilter, JobSpec, LogLine, NewSchedule, Schedule};
use crate::leader::Leader;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_jobs, submit_job))
        .routes(routes!(get_job))
        .routes(routes!(get_logs))
        .routes(routes!(kill_job))
        .routes(routes!(restart_job))
        .routes(routes!(wipe_and_restart_job))
        .routes(routes!(clone_job))
        .routes(routes!(list_schedules, add_schedule))
        .routes(routes!(remove_schedule))
        .routes(routes!(get_lineage))
}

/// The jobs, newest first
#[utoipa::path(get, path = "/jobs", tag = "jobs", params(JobFilter, Paging), responses((status = OK, body = Page<Job>)))]
async fn list_jobs(
    Extension(leader): Leading,
    Query(filter): Query<JobFilter>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Job>> {
    let (total, items) =
        jobs::list(&leader.store, &filter, paging.offset(), paging.limit()).await?;
    Ok(Json(Page { total, items }))
}

/// Submit a job. Once this has answered, no restart of the service loses it
#[utoipa::path(post, path = "/jobs", tag = "jobs", responses((status = OK, body = Job)))]
async fn submit_job(Extension(leader): Leading, Json(spec): Json<JobSpec>) -> Reply<Job> {
    Ok(Json(jobs::submit(&leader, spec).await?))
}

/// A job
#[utoipa::path(get, path = "/jobs/{id}", tag = "jobs", responses((status = OK, body = Job)))]
async fn get_job(Extension(leader): Leading, Path(id): Path<u64>) -> Reply<Job> {
    Ok(Json(jobs::find(&leader.store, id).await?.job))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct LogFilter {
    /// Only the lines after this one.
    after: Option<u64>,
}

/// A job's latest 2000 lines, oldest first
#[utoipa::path(get, path = "/jobs/{id}/logs", tag = "jobs", params(LogFilter), responses((status = OK, body = Vec<LogLine>)))]
async fn get_logs(
    Extension(leader): Leading,
    Path(id): Path<u64>,
    Query(filter): Query<LogFilter>,
) -> Reply<Vec<LogLine>> {
    Ok(Json(jobs::logs(&leader.store, id, filter.after.unwrap_or(0)).await?))
}

/// Stop a job. One that runs ends once it has removed its uncommitted files
#[utoipa::path(post, path = "/jobs/{id}/kill", tag = "jobs", responses((status = OK, body = Job)))]
async fn kill_job(Extension(leader): Leading, Path(id): Path<u64>) -> Reply<Job> {
    Ok(Json(jobs::kill(&leader, id).await?))
}

/// Run a job that has ended again. An ingestion goes on where it committed
#[utoipa::path(post, path = "/jobs/{id}/restart", tag = "jobs", request_body = Option<Amendment>, responses((status = OK, body = Job)))]
async fn restart_job(
    Extension(leader): Leading,
    Path(id): Path<u64>,
    changes: Option<Json<Amendment>>,
) -> Reply<Job> {
    let Json(changes) = changes.unwrap_or_default();
    Ok(Json(jobs::restart(&leader, id, changes).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Confirmation {
    /// The whole name of the job's table.
    table: String,
}

/// Delete an ended ingestion's table with all its history, and load it from the start
#[utoipa::path(post, path = "/jobs/{id}/wipe-and-restart", tag = "jobs", responses((status = OK, body = Job)))]
async fn wipe_and_restart_job(
    Extension(leader): Leading,
    Path(id): Path<u64>,
    Json(given): Json<Confirmation>,
) -> Reply<Job> {
    Ok(Json(jobs::wipe_and_restart(&leader, id, &given.table).await?))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Retarget {
    /// The table for the new job, if it is another.
    table: Option<String>,
}

impl Retarget {
    pub async fn submit(self, leader: &Leader, mut spec: JobSpec) -> Reply<Job> {
        self.table.into_iter().for_each(|table| spec.set_table(table));
        Ok(Json(jobs::submit(leader, spec).await?))
    }
}

/// Submit a new job like this one. An ingestion starts at its source's beginning
#[utoipa::path(post, path = "/jobs/{id}/clone", tag = "jobs", request_body = Option<Retarget>, responses((status = OK, body = Job)))]
async fn clone_job(
    Extension(leader): Leading,
    Path(id): Path<u64>,
    target: Option<Json<Retarget>>,
) -> Reply<Job> {
    let Json(target) = target.unwrap_or_default();
    let spec = jobs::find(&leader.store, id).await?.job.spec;
    if let JobSpec::Ingestion(load) = &spec
        && target.table.as_ref().is_none_or(|table| *table == load.table)
        && load.key.is_empty()
        && !load.dedupe
    {
        return Err(Error::conflict(
            "a clone would load the same rows again; give another `table`, or restart the job",
        )
        .into());
    }
    target.submit(&leader, spec).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct OfTable {
    table: Option<String>,
}

/// The schedules, next due first
#[utoipa::path(get, path = "/schedules", tag = "jobs", params(OfTable), responses((status = OK, body = Vec<Schedule>)))]
async fn list_schedules(
    Extension(leader): Leading,
    Query(filter): Query<OfTable>,
) -> Reply<Vec<Schedule>> {
    let mut all = leader.store.all::<Schedule>().await?;
    all.retain(|schedule| filter.table.as_ref().is_none_or(|table| *table == schedule.job.table));
    all.sort_by_key(|schedule| schedule.next_ms);
    Ok(Json(all))
}

/// Submit a maintenance job again and again
#[utoipa::path(post, path = "/schedules", tag = "jobs", responses((status = OK, body = Schedule)))]
async fn add_schedule(Extension(leader): Leading, Json(new): Json<NewSchedule>) -> Reply<Schedule> {
    Ok(Json(jobs::add_schedule(&leader, new).await?))
}

/// Remove a schedule
#[utoipa::path(delete, path = "/schedules/{id}", tag = "jobs", responses((status = NO_CONTENT)))]
async fn remove_schedule(
    Extension(leader): Leading,
    Path(id): Path<String>,
) -> Result<StatusCode, Problem> {
    jobs::remove_schedule(&leader, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Where each table's rows came from, by the ingestion jobs
#[utoipa::path(get, path = "/lineage", tag = "jobs", responses((status = OK, body = Vec<Lineage>)))]
async fn get_lineage(Extension(leader): Leading) -> Reply<Vec<Lineage>> {
    Ok(Json(leader.store.all().await?))
}
