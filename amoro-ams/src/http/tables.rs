use std::cmp::Reverse;

use amoro_api::internal::scheduling::{GROUP, MIN_PLAN_INTERVAL, PRIORITY, QUOTA};
use amoro_api::{
    FileInfo, Health, HistoryEntry, PartitionInfo, Profile, Properties, Ref, Report, RunOptions,
    Setting, Snapshot,
};
use axum::extract::{Path, Query};
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::reply::{Page, Paging, Reply};
use super::{Leading, Routes};
use crate::columns::{self, Column};
use crate::jobs::{self, JobSpec, MaintenanceSpec};
use crate::lake::{LakeTotals, Scheduling, TableCounts, TableSummary, catalog_of};

const MAX_PREVIEW_TASKS: usize = 1000;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_tables))
        .routes(routes!(get_table))
        .routes(routes!(list_partitions))
        .routes(routes!(list_files))
        .routes(routes!(list_snapshots))
        .routes(routes!(list_refs))
        .routes(routes!(list_history))
        .routes(routes!(preview))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct TableFilter {
    catalog: Option<String>,
    /// A part of the name, in any case.
    search: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct TablePage {
    /// Of all tables, whatever the filter.
    lake: LakeTotals,
    total: usize,
    items: Vec<TableSummary>,
}

/// The watched tables, worst first, as last seen
#[utoipa::path(get, path = "/tables", tag = "tables", params(TableFilter, Paging), responses((status = OK, body = TablePage)))]
async fn list_tables(
    Extension(leader): Leading,
    Query(filter): Query<TableFilter>,
    Query(paging): Query<Paging>,
) -> Json<TablePage> {
    let search = filter
        .search
        .as_deref()
        .map(|text| text.trim().to_lowercase())
        .filter(|text| !text.is_empty());
    let takes = |name: &str| {
        filter.catalog.as_ref().is_none_or(|catalog| catalog_of(name) == catalog)
            && search.as_ref().is_none_or(|search| name.to_lowercase().contains(search))
    };
    let takes = (filter.catalog.is_some() || search.is_some()).then_some(&takes as _);
    let (total, records) = leader.index.worst(takes, paging.offset(), paging.limit());
    let items = records.into_iter().map(|record| record.summary).collect();
    Json(TablePage { lake: leader.index.totals(), total, items })
}

#[derive(Serialize, ToSchema)]
struct TableDetail {
    name: String,
    format: String,
    format_version: Option<String>,
    location: String,
    columns: Vec<Column>,
    key: Vec<String>,
    partitioning: Vec<String>,
    sort_order: Vec<String>,
    #[schema(value_type = BTreeMap<String, String>)]
    properties: Properties,
    /// The effective settings, each with its origin.
    settings: Vec<Setting>,
    current_snapshot: Option<String>,
    health: Health,
    profile: Profile,
    /// The actions that its format has.
    actions: Vec<String>,
    /// Null, like `counts`, if the service does not watch it.
    summary: Option<TableSummary>,
    counts: Option<TableCounts>,
}

/// A table as it is now
#[utoipa::path(get, path = "/tables/{table}", tag = "tables", responses((status = OK, body = TableDetail)))]
async fn get_table(Extension(leader): Leading, Path(table): Path<String>) -> Reply<TableDetail> {
    let mut info = leader.lake.open(&table).await?.describe(&leader.context).await?;
    let layers = Scheduling::settings(&leader, leader.lake.split(&table)?.0, &info);
    for property in [GROUP, PRIORITY, QUOTA, MIN_PLAN_INTERVAL] {
        if info.settings.iter().all(|setting| setting.key != property.key()) {
            info.settings.push(layers.get(&property));
        }
    }
    let (summary, counts) =
        leader.index.record(&table).map(|record| (record.summary, record.counts)).unzip();
    Ok(Json(TableDetail {
        name: table,
        actions: leader.lake.registry.get(&info.format)?.capabilities().actions,
        format: info.format,
        format_version: info.format_version,
        location: info.location,
        columns: columns::describe(&info.schema),
        key: info.key,
        partitioning: info.partitioning,
        sort_order: info.sort_order,
        properties: info.properties,
        settings: info.settings,
        current_snapshot: info.current_snapshot,
        health: info.health,
        profile: info.profile,
        summary,
        counts,
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Version {
    /// A snapshot's id or a ref's name. Without it, the current snapshot.
    snapshot: Option<String>,
}

/// A table's partitions, largest first
#[utoipa::path(get, path = "/tables/{table}/partitions", tag = "tables", params(Version, Paging), responses((status = OK, body = Page<PartitionInfo>)))]
async fn list_partitions(
    Extension(leader): Leading,
    Path(table): Path<String>,
    Query(version): Query<Version>,
    Query(paging): Query<Paging>,
) -> Reply<Page<PartitionInfo>> {
    let files =
        leader.lake.open(&table).await?.files(version.snapshot.as_deref(), &leader.context).await?;
    let mut partitions = PartitionInfo::of(&files);
    partitions.sort_by_key(|partition| Reverse(partition.data_bytes));
    Ok(paging.of(partitions.into_iter()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FileFilter {
    partition: Option<String>,
}

/// A table's data and delete files
#[utoipa::path(get, path = "/tables/{table}/files", tag = "tables", params(Version, FileFilter, Paging), responses((status = OK, body = Page<FileInfo>)))]
async fn list_files(
    Extension(leader): Leading,
    Path(table): Path<String>,
    Query(version): Query<Version>,
    Query(filter): Query<FileFilter>,
    Query(paging): Query<Paging>,
) -> Reply<Page<FileInfo>> {
    let mut files =
        leader.lake.open(&table).await?.files(version.snapshot.as_deref(), &leader.context).await?;
    files.retain(|file| filter.partition.as_ref().is_none_or(|wanted| *wanted == file.partition));
    files.sort_by(|a, b| (&a.partition, &a.path).cmp(&(&b.partition, &b.path)));
    Ok(paging.of(files.into_iter()))
}

/// A table's snapshots, newest first
#[utoipa::path(get, path = "/tables/{table}/snapshots", tag = "tables", params(Paging), responses((status = OK, body = Page<Snapshot>)))]
async fn list_snapshots(
    Extension(leader): Leading,
    Path(table): Path<String>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Snapshot>> {
    let snapshots = leader.lake.open(&table).await?.snapshots(&leader.context).await?;
    Ok(paging.of(snapshots.into_iter().rev()))
}

/// A table's branches, tags and consumers
#[utoipa::path(get, path = "/tables/{table}/refs", tag = "tables", params(Paging), responses((status = OK, body = Page<Ref>)))]
async fn list_refs(
    Extension(leader): Leading,
    Path(table): Path<String>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Ref>> {
    Ok(paging.of(leader.lake.open(&table).await?.refs(&leader.context).await?.into_iter()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct HistoryFilter {
    #[param(inline)]
    kind: Option<amoro_api::HistoryKind>,
}

/// The changes of definition and the maintenance that a table itself records, newest first
#[utoipa::path(get, path = "/tables/{table}/history", tag = "tables", params(HistoryFilter, Paging), responses((status = OK, body = Page<HistoryEntry>)))]
async fn list_history(
    Extension(leader): Leading,
    Path(table): Path<String>,
    Query(filter): Query<HistoryFilter>,
    Query(paging): Query<Paging>,
) -> Reply<Page<HistoryEntry>> {
    let mut history = leader.lake.open(&table).await?.history(&leader.context).await?;
    history.retain(|entry| filter.kind.is_none_or(|kind| kind == entry.kind));
    Ok(paging.of(history.into_iter().rev()))
}

/// What a maintenance job would do. It lists at most 1000 tasks, and changes nothing
#[utoipa::path(post, path = "/preview", tag = "tables", responses((status = OK, body = Report)))]
async fn preview(Extension(leader): Leading, Json(spec): Json<MaintenanceSpec>) -> Reply<Report> {
    jobs::check(&leader, &JobSpec::Maintenance(spec.clone())).await?;
    let table = leader.lake.open(&spec.table).await?;
    let mut report = match spec.resolve(table.as_ref(), &leader.context).await? {
        Ok(action) => {
            amoro_api::run(&table, &action, &RunOptions::new().with_dry_run(true), &leader.context)
                .await?
        }
        Err(nothing_to_do) => nothing_to_do,
    };
    if let Some(more @ 1..) = report.tasks.len().checked_sub(MAX_PREVIEW_TASKS) {
        report.tasks.truncate(MAX_PREVIEW_TASKS);
        report.notes.push(format!("{more} more tasks are not listed"));
    }
    Ok(Json(report))
}
