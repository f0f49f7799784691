use amoro_api::Error;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::reply::{Problem, Reply};
use super::{Leading, Routes};
use crate::groups::{self, Group};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_groups, add_group)).routes(routes!(edit_group, remove_group))
}

#[derive(Serialize, ToSchema)]
struct GroupStatus {
    group: Group,
    /// Its optimizers that run.
    optimizers: usize,
    busy_threads: usize,
    pending_jobs: usize,
    running_jobs: usize,
    /// The watched tables that belong to it.
    tables: usize,
    /// The catalogs whose table defaults name it.
    catalogs: Vec<String>,
}

/// The optimizer groups
#[utoipa::path(get, path = "/groups", tag = "groups", responses((status = OK, body = Vec<GroupStatus>)))]
async fn list_groups(Extension(leader): Leading) -> Json<Vec<GroupStatus>> {
    let mut all = Vec::new();
    for (group, threads) in leader.groups.all() {
        let load = leader.jobs.in_group(&group.name).await;
        all.push(GroupStatus {
            optimizers: group.optimizers(load),
            busy_threads: threads.tasks().0,
            pending_jobs: load.pending,
            running_jobs: load.running,
            tables: groups::tables_of(&leader, &group.name).len(),
            catalogs: groups::catalogs_of(&leader, &group.name),
            group,
        });
    }
    Json(all)
}

/// Add a group
#[utoipa::path(post, path = "/groups", tag = "groups", responses((status = OK, body = Group)))]
async fn add_group(Extension(leader): Leading, Json(group): Json<Group>) -> Reply<Group> {
    groups::save(&leader, group.clone(), true).await?;
    Ok(Json(group))
}

/// Change, stop or start a group
#[utoipa::path(put, path = "/groups/{name}", tag = "groups", responses((status = OK, body = Group)))]
async fn edit_group(
    Extension(leader): Leading,
    Path(name): Path<String>,
    Json(group): Json<Group>,
) -> Reply<Group> {
    if group.name != name {
        return Err(Error::invalid("a group keeps its name, since tables name it").into());
    }
    groups::save(&leader, group.clone(), false).await?;
    Ok(Json(group))
}

/// Remove a group that is stopped, and that no catalog or table names
#[utoipa::path(delete, path = "/groups/{name}", tag = "groups", responses((status = NO_CONTENT)))]
async fn remove_group(
    Extension(leader): Leading,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    groups::remove(&leader, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}
