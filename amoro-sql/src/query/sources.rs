//! Opens what a query reads: tables, their older states and their metadata.

use amoro_api::{Error, Moment, RefKind, Result, ScanOptions, Table};
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{SchemaRef, TimestampMillisecondType};

use super::metadata::Metadata;
use super::scan::TableSource;
use super::{Purpose, start};
use crate::Session;
use crate::lake::{Opened, Place};
use crate::syntax::{self, Name, Read, Source, Statement, Version};

#[derive(Clone)]
pub(super) struct OpenSource {
    pub place: Place,
    pub contents: Contents,
}

#[derive(Clone)]
pub(super) enum Contents {
    Table(TableSource),
    Metadata(RecordBatch),
}

impl OpenSource {
    pub fn schema(&self) -> SchemaRef {
        match &self.contents {
            Contents::Table(table) => table.stored_schema(),
            Contents::Metadata(batch) => batch.schema(),
        }
    }
}

/// One for each of `sources`, of which those that are the same are opened once.
pub(super) async fn open_all(session: &Session, sources: &[Source]) -> Result<Vec<OpenSource>> {
    let mut opened: Vec<OpenSource> = Vec::new();
    for source in sources {
        let earlier = sources.iter().zip(&opened).find(|(other, _)| *other == source);
        opened.push(match earlier {
            Some((_, same)) => same.clone(),
            None => open(session, source).await?,
        });
    }
    Ok(opened)
}

async fn open(session: &Session, source: &Source) -> Result<OpenSource> {
    let (lake, context) = (&session.lake, &session.lake.context);
    let (name, metadata) = Metadata::split(&source.name);
    let opened = lake.open(&name).await.map_err(|error| Metadata::explain(&name, error))?;
    let (Opened { place, table }, snapshot) = match &source.version {
        Some(version) => travel(session, opened, &name, version).await?,
        None => (opened, None),
    };
    if let Some(metadata) = metadata {
        let batch = metadata.read(table.as_ref(), snapshot.as_deref(), context).await?;
        return Ok(OpenSource { place, contents: Contents::Metadata(batch) });
    }
    let (schema, health) = match &snapshot {
        // Only a scan knows the columns of that time. Its rows are not asked for.
        Some(id) => {
            let rows = table.scan(&ScanOptions::new().with_snapshot(id), context).await?;
            (rows.schema().clone(), None)
        }
        None => table.describe(context).await.map(|info| (info.schema, Some(info.health)))?,
    };
    let source = TableSource::new(place.to_string(), table, snapshot, schema, health, context);
    Ok(OpenSource { place, contents: Contents::Table(source) })
}

async fn travel(
    session: &Session,
    opened: Opened,
    name: &Name,
    version: &Version,
) -> Result<(Opened, Option<String>)> {
    // Not every format reads a branch by its name, but each that has branches opens one.
    if let Version::Named(wanted) = version {
        let refs = opened.table.refs(&session.lake.context).await?;
        if refs.iter().any(|known| known.kind == RefKind::Branch && known.name == *wanted) {
            return Ok((session.lake.open_on(name, Some(wanted)).await?, None));
        }
    }
    let snapshot = snapshot_of(session, opened.table.as_ref(), version).await?;
    Ok((opened, Some(snapshot)))
}

/// A snapshot's id, or the name of a ref.
pub(crate) async fn snapshot_of(
    session: &Session,
    table: &dyn Table,
    version: &Version,
) -> Result<String> {
    let moment = match version {
        Version::Named(name) => return Ok(name.clone()),
        Version::At(moment) => *moment,
        Version::Computed(expression) => compute_time(session, expression).await?,
    };
    table.snapshot_as_of(moment, &session.lake.context).await
}

/// Boxed, since a query within a query makes the futures recursive.
fn compute_time<'a>(
    session: &'a Session,
    expression: &str,
) -> futures::future::BoxFuture<'a, Result<Moment>> {
    let no_time = || Error::invalid("TIMESTAMP AS OF takes a time that is not null");
    let text = format!("SELECT CAST(CAST(({expression}) AS TIMESTAMPTZ) AS TIMESTAMP(3))");
    Box::pin(async move {
        let Statement::Read(Read::Query(query)) =
            syntax::parse(text, session.lake.access, &session.lake.context).await?
        else {
            return Err(no_time());
        };
        let batches = start(session, query, Purpose::Rows).await?.into_batches().await?;
        let mut times = batches.iter().flat_map(RecordBatch::columns).filter_map(|column| {
            column.as_primitive_opt::<TimestampMillisecondType>()?.iter().next()?
        });
        times.next().map(Moment::At).ok_or_else(no_time)
    })
}
