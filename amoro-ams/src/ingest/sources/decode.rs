//! Rows from Parquet, CSV and JSON files.

use std::sync::Arc;

use amoro_api::{Context, Error, Location, Result, Rows};
use arrow_array::RecordBatch;
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::fit::fit;
use super::{Reading, csv, json, parquet, text};

pub(super) const BATCH_ROWS: usize = 8192;

pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FileFormat {
    Parquet,
    /// With a header, and commas, semicolons, tabs or bars between values.
    Csv,
    /// An object on each line.
    Json,
}

impl FileFormat {
    pub(super) fn of(name: &str) -> Result<Self> {
        match name.rsplit('.').next().unwrap_or_default().to_lowercase().as_str() {
            "parquet" | "parq" | "pq" => Ok(Self::Parquet),
            "csv" | "tsv" => Ok(Self::Csv),
            "json" | "jsonl" | "ndjson" => Ok(Self::Json),
            _ => Err(Error::invalid(format!(
                "{name} is not named as a Parquet, CSV or JSON file; set `file_format`, or a glob that leaves it out"
            ))),
        }
    }
}

pub(super) struct Input {
    pub location: Location,
    pub format: FileFormat,
    /// Columns that the file lacks, each with the value of all its rows as text.
    pub constants: Vec<(FieldRef, Option<String>)>,
}

/// The rows of all files in turn, as `columns`.
pub(super) async fn read(
    inputs: Vec<Input>,
    columns: Option<SchemaRef>,
    context: Context,
) -> Result<Reading> {
    let mut sized = Vec::new();
    for input in inputs {
        let gone = || {
            Error::not_found(format!(
                "{} is gone, and this step needs it; put it back",
                input.location
            ))
        };
        sized.push((context.storage().size(&input.location).await?.ok_or_else(gone)?, input));
    }
    let bytes = sized.iter().map(|(bytes, _)| bytes).sum();
    let Some(schema) = columns else {
        return Ok(Reading::new(Rows::new(guess(&sized, &context).await?, stream::empty()), bytes));
    };
    let target = schema.clone();
    let rows_of = move |(bytes, input): (u64, Input)| {
        let (schema, context, location) = (target.clone(), context.clone(), input.location.clone());
        let opened = async move {
            let rows = open(&input, bytes, schema.clone(), &context).await?;
            let constants = Arc::new(input.constants);
            Ok::<_, Error>(rows.and_then(move |batch| {
                let constants = constants.clone();
                let schema = schema.clone();
                let context = context.clone();
                async move { context.compute(move || fit(&batch, &constants, &schema)).await }
            }))
        };
        stream::once(opened).try_flatten().map_err(move |e| e.context(&location))
    };
    Ok(Reading::new(Rows::new(schema, stream::iter(sized).flat_map(rows_of)), bytes))
}

/// The columns of all files, each with a type that holds the values of all.
async fn guess(inputs: &[(u64, Input)], context: &Context) -> Result<SchemaRef> {
    let mut all = Vec::<Field>::new();
    for (bytes, input) in inputs {
        let own =
            guess_one(input, *bytes, context).await.map_err(|e| e.context(&input.location))?;
        let constants = input
            .constants
            .iter()
            .map(|(field, _)| field)
            .filter(|it| own.fields().find(it.name()).is_none());
        for field in own.fields().iter().chain(constants) {
            match all.iter_mut().find(|known| known.name().eq_ignore_ascii_case(field.name())) {
                Some(known) => known.set_data_type(merged(known.data_type(), field.data_type())),
                None => all.push(field.as_ref().clone()),
            }
        }
    }
    Ok(Arc::new(Schema::new(all)))
}

async fn guess_one(input: &Input, bytes: u64, context: &Context) -> Result<Schema> {
    let guess = match input.format {
        FileFormat::Parquet => {
            let rows = parquet::read(&input.location, bytes, context).await?;
            return Ok(rows.schema().as_ref().clone());
        }
        FileFormat::Csv => csv::guess,
        FileFormat::Json => json::guess_lines,
    };
    let raw = text::fetch(&input.location, bytes, context).await?;
    context.compute(move || guess(text::utf8(raw)?)).await
}

pub(super) fn merged(one: &DataType, other: &DataType) -> DataType {
    use DataType::*;
    match (one, other) {
        (Null, known) | (known, Null) => known.clone(),
        (Int64, Float64) | (Float64, Int64) => Float64,
        (Int32, Int64) | (Int64, Int32) => Int64,
        (Date32, time @ Timestamp(..)) | (time @ Timestamp(..), Date32) => time.clone(),
        _ if one == other || one.is_nested() => one.clone(),
        _ => Utf8,
    }
}

async fn open(input: &Input, bytes: u64, columns: SchemaRef, context: &Context) -> Result<Rows> {
    let format = input.format;
    if format == FileFormat::Parquet {
        return parquet::read(&input.location, bytes, context).await;
    }
    let raw = text::fetch(&input.location, bytes, context).await?;
    let start = move || match format {
        FileFormat::Csv => csv::read(text::utf8(raw)?),
        _ => json::read(text::utf8(raw)?, &columns),
    };
    let (schema, batches) = context.compute(start).await?;
    Ok(Rows::new(schema, decoded(batches, context.clone())))
}

pub(super) fn decoded(
    batches: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'static,
    context: Context,
) -> impl futures::Stream<Item = Result<RecordBatch>> + Send {
    stream::try_unfold(batches, move |mut batches| {
        let context = context.clone();
        let next = move || {
            Ok(batches.next().transpose().map_err(unreadable)?.map(|batch| (batch, batches)))
        };
        async move { context.compute(next).await }
    })
}

pub(super) fn unreadable(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::invalid("cannot read it").with_source(cause)
}
