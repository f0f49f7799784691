//! `CREATE TABLE` and `INSERT`.

use std::sync::Arc;

use amoro_api::{
    Error, NewTable, Outcome, Report, Result, Rows, Table, TableInfo, WriteMode, WriteOptions,
};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use futures::{StreamExt, TryStreamExt, stream};

use super::columns::{check_distinct, column, spelled, terms};
use super::names::{check_whole_table, exists_already};
use super::outcome::{defined, nothing_to_do, written};
use crate::lake::{Lake, Opened, Place};
use crate::query::{self, Purpose, fit_rows, without_ids};
use crate::syntax::{CreateTable, Name, Query};
use crate::{Output, Session};

pub(super) async fn insert(
    session: &Session,
    name: &Name,
    named: &[String],
    query: Query,
) -> Result<Output> {
    let Opened { place, table } = session.lake.open(name).await?;
    let info = table.describe(&session.lake.context).await?;
    let columns: Fields = match named {
        [] => info.schema.fields().clone(),
        _ => named.iter().map(|name| column(info.schema.fields(), name)).collect::<Result<_>>()?,
    };
    let rows = query::start(session, query, Purpose::Insert(columns.clone())).await?;
    written(&place, write(session, &table, &info, rows, &columns).await?)
}

async fn write(
    session: &Session,
    table: &Arc<dyn Table>,
    info: &TableInfo,
    rows: Rows,
    columns: &Fields,
) -> Result<Report> {
    let Lake { registry, context, .. } = &session.lake;
    let upserts = !info.key.is_empty()
        && registry.get(&info.format)?.capabilities().writes.contains(&WriteMode::Upsert);
    let options = WriteOptions::from(if upserts { WriteMode::Upsert } else { WriteMode::Append });
    let rows = fit_rows(rows, columns, context)?;
    table.write(rows, &options.with_dry_run(session.dry_run), context).await
}

pub(super) async fn create_table(session: &Session, mut wanted: CreateTable) -> Result<Output> {
    let lake = &session.lake;
    if wanted.name.0.last().is_some_and(|last| last.text.contains('$')) {
        return Err(Error::invalid(
            "a new table's name cannot hold `$`, which starts the name of a metadata table",
        ));
    }
    let place = match lake.new_place(&wanted.name).await? {
        (place, false) => place,
        (place, true) if wanted.if_not_exists => {
            return defined(
                "table",
                &place,
                &[],
                nothing_to_do(exists_already(&place).to_string()),
            );
        }
        (place, true) => return Err(exists_already(place)),
    };
    let format = format_of(lake, &place, wanted.format.as_deref())?;
    let declared = Fields::from(std::mem::take(&mut wanted.columns));
    let Some(query) = wanted.query.take() else {
        let report = create(session, &place, format, declared, &wanted).await?;
        return defined("table", &place, &[&place], report);
    };

    let (rows, columns) = if declared.is_empty() {
        let rows = query::start(session, query, Purpose::Rows).await?;
        let columns = rows.schema().fields().iter().map(storable).collect::<Result<_>>()?;
        (rows, columns)
    } else {
        (query::start(session, query, Purpose::Insert(declared.clone())).await?, declared)
    };
    // Most queries that fail do so at once, and then leave no table behind.
    let mut rows = fit_rows(rows, &columns, &lake.context)?;
    let first = rows.try_next().await?;
    let rows = Rows::new(rows.schema().clone(), stream::iter(first.map(Ok)).chain(rows.fuse()));
    let mut created = create(session, &place, format, columns, &wanted).await?;
    if session.dry_run {
        let count = async |sum, batch: amoro_api::arrow_array::RecordBatch| {
            Ok(sum + batch.num_rows() as u64)
        };
        created.work.rows_read = rows.try_fold(0, count).await?;
        return written(&place, created);
    }
    let filled = fill(session, &wanted.name, rows).await;
    let mut report = filled
        .map_err(|e| e.context(format!("`{place}` was created, but writing its rows failed")))?;
    (report.outcome, report.commits) = (Outcome::Committed, report.commits + created.commits);
    written(&place, report)
}

async fn fill(session: &Session, name: &Name, rows: Rows) -> Result<Report> {
    let table = session.lake.open(name).await?.table;
    let info = table.describe(&session.lake.context).await?;
    // The format may have chosen other types, and another order.
    let given = rows.schema().fields().iter();
    let columns =
        given.map(|given| column(info.schema.fields(), given.name())).collect::<Result<_>>()?;
    write(session, &table, &info, rows, &columns).await?.into_result()
}

/// The format that was asked for, or else the catalog's first.
fn format_of(lake: &Lake, place: &Place, asked: Option<&str>) -> Result<String> {
    let asked = asked.map(|name| {
        let with_hyphens = lake.registry.get(&name.replace('_', "-"));
        with_hyphens.or_else(|_| lake.registry.get(name)).map(|format| format.name().to_owned())
    });
    let asked = asked.transpose()?;
    let Place::Named(catalog, _) = place else {
        return asked
            .ok_or_else(|| Error::invalid("a table in a folder needs USING and its format"));
    };
    let held = &lake.config(catalog)?.formats;
    let found = held.iter().find(|name| asked.as_ref().is_none_or(|asked| asked == *name));
    found.cloned().ok_or_else(|| {
        Error::invalid(format!("the catalog `{catalog}` holds {} tables", held.join(" and ")))
    })
}

async fn create(
    session: &Session,
    place: &Place,
    format: String,
    columns: Fields,
    wanted: &CreateTable,
) -> Result<Report> {
    let lake = &session.lake;
    check_whole_table(lake.options.branch.as_deref())?;
    check_distinct(&columns)?;
    let mut table = NewTable::new(format, Arc::new(Schema::new(columns.clone())))
        .with_key(wanted.key.iter().map(|name| spelled(&columns, name)))
        .with_partitioning(terms(&columns, &wanted.partitioning))
        .with_sort_order(terms(&columns, &wanted.sort_order))
        .with_dry_run(session.dry_run);
    table.properties.clone_from(&wanted.properties);
    match place {
        Place::Named(catalog, name) => {
            lake.catalog(catalog).await?.create_table(name, &table, &lake.context).await?
        }
        Place::Path(location) => {
            lake.registry.get(&table.format)?.create_table(location, &table, &lake.context).await?
        }
    }
    let mut report = Report::default();
    (report.outcome, report.commits) =
        if session.dry_run { (Outcome::Planned, 0) } else { (Outcome::Committed, 1) };
    Ok(report)
}

/// A column of a query's result as one of a new table. That it has no nulls now is no rule for later.
fn storable(field: &FieldRef) -> Result<Field> {
    use DataType::*;
    let data_type = match field.data_type() {
        Null => {
            return Err(Error::invalid(format!(
                "`{}` has only nulls, and so no type; CAST it",
                field.name()
            )));
        }
        Utf8View | LargeUtf8 => Utf8,
        BinaryView | LargeBinary => Binary,
        UInt8 | UInt16 => Int32,
        UInt32 | UInt64 => Int64,
        Struct(members) => Struct(members.iter().map(storable).collect::<Result<_>>()?),
        List(element) | LargeList(element) | FixedSizeList(element, _) => {
            List(storable(element)?.into())
        }
        _ => without_ids(field).data_type().clone(),
    };
    Ok(without_ids(field).as_ref().clone().with_data_type(data_type).with_nullable(true))
}
