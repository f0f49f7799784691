//! A PostgreSQL table: all of it once, or by a column that rises.

use std::sync::Arc;

use amoro_api::internal::did_you_mean;
use amoro_api::{CatalogConfig, Context, Error, Result, Rows, async_trait};
use amoro_connectors::sql::Client;
use arrow_array::{ArrayRef, BinaryArray, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use futures::stream;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Executor, Row};

use super::fit::fit;
use super::{Done, IngestionSpec, Reading, Source, Step};
use crate::config::Section;

const STEP_ROWS: u64 = 1_000_000;
const FETCH: &str = "FETCH 4096 FROM amoro_rows";
/// So that values as text are the same on any server, and parse.
const BEGIN: &str = "BEGIN READ ONLY; SET LOCAL TIME ZONE 'UTC'; SET LOCAL DateStyle = 'ISO';
    SET LOCAL extra_float_digits = 3; SET LOCAL standard_conforming_strings = on";
/// Tables and views of users only: the server's own can show its files and passwords.
const COLUMNS: &str = "SELECT a.attname::text, format_type(a.atttypid, a.atttypmod), c.oid::regclass::text
    FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped
        AND n.nspname NOT LIKE 'pg\\_%' AND n.nspname <> 'information_schema' ORDER BY a.attnum";

pub(super) struct Postgres {
    client: Client,
    table: String,
    cursor: Option<String>,
}

pub(super) fn client(section: &Section) -> Result<Client> {
    section.check_options(&["uri"])?;
    let client =
        Client::new(&CatalogConfig::new("", "", "").with_option("uri", section.required("uri")?));
    let client = client.ok().filter(|client| !client.is_sqlite());
    let client = client
        .ok_or_else(|| Error::invalid("`uri` must look like postgresql://user@host/database"))?;
    Ok(client.serving(format!("the source `{}`", section.name)))
}

/// A read-only transaction, with the table as the server names it.
struct Visit {
    client: Client,
    connection: AnyConnection,
    table: String,
    columns: Vec<Field>,
}

impl Visit {
    async fn fetch(&mut self, sql: &str) -> Result<Vec<AnyRow>> {
        self.client.run(sqlx::query(sql).persistent(false).fetch_all(&mut self.connection)).await
    }
}

impl Postgres {
    pub fn new(section: &Section, spec: &IngestionSpec) -> Result<Self> {
        if spec.continuous && spec.cursor.is_none() {
            return Err(Error::invalid(
                "a continuous job needs a `cursor`: a column that rises with each new or changed row",
            ));
        }
        Ok(Self { client: client(section)?, table: spec.from.clone(), cursor: spec.cursor.clone() })
    }

    async fn visit(&self) -> Result<Visit> {
        let client = self.client.clone();
        let mut connection = self.client.connect(false).await?;
        client.run(connection.execute(BEGIN)).await?;
        let rows = client
            .run(sqlx::query(COLUMNS).bind(self.table.clone()).fetch_all(&mut connection))
            .await?;
        let first = rows
            .first()
            .ok_or_else(|| Error::not_found(format!("the source has no table {}", self.table)))?;
        let column = |row: &AnyRow| {
            Ok(Field::new(cell::<String>(row, 0)?, arrow_type(&cell::<String>(row, 1)?), true))
        };
        let columns = rows.iter().map(column).collect::<Result<Vec<_>>>()?;
        let names = columns.iter().map(Field::name);
        if let Some(cursor) =
            self.cursor.as_ref().filter(|cursor| !names.clone().any(|name| name == *cursor))
        {
            return Err(Error::invalid(format!(
                "{} has no column `{cursor}`{}",
                self.table,
                did_you_mean(cursor, names)
            )));
        }
        Ok(Visit { client, connection, table: cell(first, 2)?, columns })
    }
}

#[async_trait]
impl Source for Postgres {
    async fn next(&mut self, done: Done<'_>, _: &Context) -> Result<Option<Step>> {
        let Some(cursor) = self.cursor.as_deref().map(identifier) else {
            return Ok(done
                .position
                .is_none()
                .then(|| Step { until: "the end".into(), ..Step::default() }));
        };
        let mut visit = self.visit().await?;
        let new = done.position.map_or("IS NOT NULL".into(), |last| format!("> {}", literal(last)));
        let sql = format!(
            "SELECT c::text, count(*) OVER () FROM (SELECT {cursor} AS c FROM {} WHERE {cursor} {new}
                ORDER BY 1 LIMIT {STEP_ROWS}) AS step ORDER BY step.c DESC LIMIT 1",
            visit.table
        );
        let step = |last: AnyRow| {
            Ok(Step {
                until: cell(&last, 0)?,
                has_more: cell::<i64>(&last, 1)? as u64 == STEP_ROWS,
                files: Vec::new(),
            })
        };
        visit.fetch(&sql).await?.pop().map(step).transpose()
    }

    async fn read(
        &mut self,
        done: Done<'_>,
        step: &Step,
        columns: Option<SchemaRef>,
        _: &Context,
    ) -> Result<Reading> {
        let mut visit = self.visit().await?;
        let until = literal(&step.until);
        let stretch = match (self.cursor.as_deref().map(identifier), done.position.map(literal)) {
            (None, _) => String::new(),
            (Some(c), None) => {
                format!("WHERE t.{c} <= {until} OR t.{c} IS NULL ORDER BY t.{c} NULLS FIRST")
            }
            (Some(c), Some(last)) => {
                format!("WHERE t.{c} > {last} AND t.{c} <= {until} ORDER BY t.{c}")
            }
        };
        let selected = visit.columns.iter().map(|column| match column.data_type() {
            DataType::Binary => identifier(column.name()),
            _ => format!("{}::text", identifier(column.name())),
        });
        let (selected, table) = (Vec::from_iter(selected).join(", "), &visit.table);
        visit.fetch(&format!("DECLARE amoro_rows NO SCROLL CURSOR FOR SELECT {selected} FROM {table} AS t {stretch}")).await?;
        let own = Arc::new(Schema::new(visit.columns.clone()));
        let schema = columns.unwrap_or(own);
        let next = async |(mut visit, schema): (Visit, SchemaRef)| {
            let rows = visit.fetch(FETCH).await?;
            if rows.is_empty() {
                return Ok(None);
            }
            Ok(Some((fit(&as_fetched(&rows, &visit.columns)?, &[], &schema)?, (visit, schema))))
        };
        Ok(Reading::new(Rows::new(schema.clone(), stream::try_unfold((visit, schema), next)), 0))
    }
}

fn as_fetched(rows: &[AnyRow], columns: &[Field]) -> Result<RecordBatch> {
    let column = |(at, field): (usize, &Field)| {
        let values: ArrayRef = match field.data_type() {
            DataType::Binary => Arc::new(
                rows.iter()
                    .map(|row| cell::<Option<Vec<u8>>>(row, at))
                    .collect::<Result<BinaryArray>>()?,
            ),
            _ => Arc::new(
                rows.iter()
                    .map(|row| cell::<Option<String>>(row, at))
                    .collect::<Result<StringArray>>()?,
            ),
        };
        Ok((field.name().clone(), values))
    };
    Ok(RecordBatch::try_from_iter(
        columns.iter().enumerate().map(column).collect::<Result<Vec<_>>>()?,
    )?)
}

fn cell<'r, T: sqlx::Decode<'r, sqlx::Any> + sqlx::Type<sqlx::Any>>(
    row: &'r AnyRow,
    at: usize,
) -> Result<T> {
    row.try_get(at).map_err(|e| Error::corrupt("cannot read the database's answer").with_source(e))
}

/// What has no exact equal, such as `json`, an array or a `numeric` of any length, stays text.
fn arrow_type(spelled: &str) -> DataType {
    let decimal = || {
        let (digits, scale) =
            spelled.strip_prefix("numeric(")?.strip_suffix(')')?.split_once(',')?;
        let digits = digits.parse::<u8>().ok()?;
        let scale = scale.parse::<u8>().ok()?;
        (scale <= digits && digits <= 38).then_some(DataType::Decimal128(digits, scale as i8))
    };
    let is_timestamp = |ending| spelled.starts_with("timestamp") && spelled.ends_with(ending);
    match spelled {
        "boolean" => DataType::Boolean,
        "smallint" | "integer" => DataType::Int32,
        "bigint" => DataType::Int64,
        "real" => DataType::Float32,
        "double precision" => DataType::Float64,
        "bytea" => DataType::Binary,
        "date" => DataType::Date32,
        _ if is_timestamp("without time zone") => DataType::Timestamp(TimeUnit::Microsecond, None),
        _ if is_timestamp("with time zone") => {
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
        }
        _ => decimal().unwrap_or(DataType::Utf8),
    }
}

fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A cursor cannot be declared with arguments, and a literal takes the column's own type.
fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
