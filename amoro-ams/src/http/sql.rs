use std::time::Instant;

use amoro_api::internal::json_rows;
use amoro_api::{Error, ErrorKind, Result, Rows};
use amoro_sql::{Access, Session, split_script};
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::guard::Role;
use super::reply::{Problem, Reply};
use super::{Leading, MAX_QUERIES, Routes, Shared};
use crate::columns::{self, Column};
use crate::lake;
use crate::leader::Leader;

/// Of the rows of all statements of a request, as JSON.
const MAX_RESULT_BYTES: usize = 16 << 20;
const MAX_STATEMENTS: usize = 100;
const ROWS_PER_SLICE: usize = 64;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(run_sql))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SqlRequest {
    /// One statement, or up to 100 with semicolons between them.
    sql: String,
}

#[derive(Serialize, ToSchema)]
struct SqlResult {
    columns: Vec<Column>,
    /// An object for each row, by the columns' names.
    #[schema(value_type = Vec<Object>)]
    rows: Vec<Box<RawValue>>,
    /// There were more rows than the service's limits allow.
    truncated: bool,
    elapsed_ms: u64,
}

#[derive(Serialize, ToSchema)]
struct SqlReply {
    /// One for each statement that succeeded.
    results: Vec<SqlResult>,
    /// Of the statement after those, if any failed. The rest did not run.
    error: Option<Problem>,
}

/// Run SQL on the catalogs. If the first statement fails, so does the request
#[utoipa::path(post, path = "/sql", tag = "sql", responses((status = OK, body = SqlReply)))]
async fn run_sql(
    State(shared): State<Shared>,
    Extension(leader): Leading,
    Extension(role): Extension<Role>,
    Json(request): Json<SqlRequest>,
) -> Reply<SqlReply> {
    let busy = |_| {
        let message = format!("{MAX_QUERIES} queries are running; try again soon");
        Problem::new(StatusCode::TOO_MANY_REQUESTS, ErrorKind::Conflict, message)
    };
    let _place = shared.queries.try_acquire().map_err(busy)?;
    let statements = split_script(&request.sql)?;
    if !(1..=MAX_STATEMENTS).contains(&statements.len()) {
        return Err(Error::invalid(format!("give from 1 to {MAX_STATEMENTS} statements")).into());
    }
    let (context, limit) = (leader.context.child(), leader.config.query_timeout);
    let access = if role == Role::Admin { Access::Catalogs } else { Access::ReadOnly };
    let session = leader.lake.session.clone().with_context(context.clone()).with_access(access);
    let mut script = std::pin::pin!(run_script(&leader, session, &statements));
    let (results, error) = match tokio::time::timeout(limit, &mut script).await {
        Ok(ended) => ended,
        Err(_) => {
            // Cancelled rather than dropped, so that a write removes its files and tells how it ended.
            context.cancel();
            let (results, error) = script.await;
            let late = format!(
                "it ran for over {limit:.0?}, the service's `query-timeout`; use a job or `amoro sql`"
            );
            let late = |error: Error| match error.kind() {
                ErrorKind::Cancelled => Error::new(ErrorKind::OutOfBudget, late),
                _ => error,
            };
            (results, error.map(late))
        }
    };
    match error.map(Problem::from) {
        Some(problem) if results.is_empty() => Err(problem),
        error => Ok(Json(SqlReply { results, error })),
    }
}

async fn run_script(
    leader: &Leader,
    mut session: Session,
    statements: &[String],
) -> (Vec<SqlResult>, Option<Error>) {
    let (mut results, mut bytes_left) = (Vec::new(), MAX_RESULT_BYTES);
    for statement in statements {
        let start = Instant::now();
        let result = async {
            let output = session.execute(statement).await?;
            output.changed.iter().for_each(|table| lake::notice(leader, table));
            collect(output.rows, leader.config.max_rows, &mut bytes_left).await
        };
        match result.await {
            Ok(result) => {
                results.push(SqlResult { elapsed_ms: start.elapsed().as_millis() as u64, ..result })
            }
            Err(error) => return (results, Some(error)),
        }
    }
    (results, None)
}

async fn collect(mut rows: Rows, max_rows: usize, bytes_left: &mut usize) -> Result<SqlResult> {
    let columns = columns::describe(rows.schema());
    let mut result = SqlResult { columns, rows: Vec::new(), truncated: false, elapsed_ms: 0 };
    while let Some(batch) = rows.try_next().await? {
        for first in (0..batch.num_rows()).step_by(ROWS_PER_SLICE) {
            let lines = json_rows::lines(
                &batch.slice(first, ROWS_PER_SLICE.min(batch.num_rows() - first)),
            )?;
            for line in lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
                if result.rows.len() == max_rows || line.len() > *bytes_left {
                    return Ok(SqlResult { truncated: true, ..result });
                }
                *bytes_left -= line.len();
                let row = serde_json::from_slice(line)
                    .map_err(|e| Error::internal("a row is not JSON").with_source(e));
                result.rows.push(row?);
            }
        }
    }
    Ok(result)
}
