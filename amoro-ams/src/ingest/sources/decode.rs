//! Rows from Parquet, CSV and JSON files.

use std::io::Cursor;
use std::ops::Range;
use std::sync::Arc;

use amoro_api::{Context, Error, Location, Result, Rows};
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Schema, SchemaRef};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parquet::arrow::ParquetRecordBatchStreamBuilder;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::{AsyncFileReader, ParquetRecordBatchStream};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::fit::fit;
use super::{Reading, csv, json};

/// A file of text is read whole.
const MAX_TEXT_BYTES: u64 = 1 << 30;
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
                let (constants, schema, context) =
                    (constants.clone(), schema.clone(), context.clone());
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
        let own = async {
            let format = input.format;
            if format == FileFormat::Parquet {
                return Ok(open(input, *bytes, Schema::empty().into(), context)
                    .await?
                    .schema()
                    .as_ref()
                    .clone());
            }
            let text = read_text(input, *bytes, context).await?;
            let guess = move || match format {
                FileFormat::Csv => csv::guess(utf8(text)?),
                _ => json::guess(utf8(text)?.split(|byte| *byte == b'\n')),
            };
            context.compute(guess).await
        };
        let own = own.await.map_err(|e: Error| e.context(&input.location))?;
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
    let (location, format, context) = (input.location.clone(), input.format, context.clone());
    if format == FileFormat::Parquet {
        return open_parquet(ParquetFile { location, bytes, context }).await;
    }
    let text = read_text(input, bytes, &context).await?;
    let start = move || -> Result<(SchemaRef, Batches)> {
        let text = utf8(text)?;
        if format == FileFormat::Csv {
            return csv::read(text);
        }
        if text.trim_ascii_start().starts_with(b"[") {
            return Err(Error::invalid("it is a JSON list; write one object on each line"));
        }
        let reader = json::reader(&columns).build(Cursor::new(text)).map_err(unreadable)?;
        Ok((reader.schema(), Box::new(reader)))
    };
    let (schema, batches) = context.compute(start).await?;
    Ok(Rows::new(schema, decoded(batches, context)))
}

async fn open_parquet(mut file: ParquetFile) -> Result<Rows> {
    let metadata = ArrowReaderMetadata::load_async(&mut file, ArrowReaderOptions::new())
        .await
        .map_err(unreadable)?;
    let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(file.clone(), metadata);
    let (schema, groups) = (
        builder.schema().clone(),
        builder.with_batch_size(BATCH_ROWS).build().map_err(unreadable)?,
    );
    let next = async |(mut groups, context): (ParquetRecordBatchStream<_>, Context)| {
        let group = groups.next_row_group().await.map_err(unreadable)?;
        Ok::<_, Error>(group.map(|group| (decoded(group, context.clone()), (groups, context))))
    };
    Ok(Rows::new(schema, stream::try_unfold((groups, file.context), next).try_flatten()))
}

async fn read_text(input: &Input, bytes: u64, context: &Context) -> Result<Bytes> {
    if bytes > MAX_TEXT_BYTES {
        return Err(Error::unsupported(
            "a CSV or JSON file can have 1 GiB; split it, or convert it to Parquet",
        ));
    }
    context.storage().read(&input.location).await
}

fn decoded(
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

/// As spreadsheets save it: perhaps with a byte order mark, perhaps in UTF-16.
fn utf8(text: Bytes) -> Result<Bytes> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = text[2..].as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map(Bytes::from).map_err(unreadable)
    };
    match text[..] {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ if str::from_utf8(&text).is_err() => {
            Err(Error::invalid("it is not UTF-8; save it as that"))
        }
        [0xef, 0xbb, 0xbf, ..] => Ok(text.slice(3..)),
        _ => Ok(text),
    }
}

pub(super) fn unreadable(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::invalid("cannot read it").with_source(cause)
}

#[derive(Clone)]
struct ParquetFile {
    location: Location,
    bytes: u64,
    context: Context,
}

impl AsyncFileReader for ParquetFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, parquet::errors::Result<Bytes>> {
        let read = self.context.storage().read_range(&self.location, range);
        read.map(|read| read.map_err(|e| ParquetError::External(e.into()))).boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, parquet::errors::Result<Arc<ParquetMetaData>>> {
        let bytes = self.bytes;
        async move { ParquetMetaDataReader::new().load_and_finish(self, bytes).await.map(Arc::new) }
            .boxed()
    }
}
