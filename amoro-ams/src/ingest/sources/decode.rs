//! Rows from Parquet, CSV and JSON files.

use std::io::Cursor;
use std::ops::Range;
use std::sync::Arc;

use amoro_api::{Context, Error, Location, Result, Rows, did_you_mean};
use arrow_array::{RecordBatch, RecordBatchOptions, StringArray, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parquet::arrow::ParquetRecordBatchStreamBuilder;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Reading;

/// A file of text is read whole.
const MAX_TEXT_BYTES: u64 = 1 << 30;
const BATCH_ROWS: usize = 8192;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FileFormat {
    Parquet,
    /// With a header, and commas, semicolons or tabs between values.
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

/// The rows of all files in turn, with `columns` or else those of the first.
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
    let schema = match (columns, sized.first()) {
        (Some(columns), _) => nullable(columns.fields().iter().cloned()),
        (None, Some((bytes, first))) => {
            let own = open(first, *bytes, None, &context)
                .await
                .map_err(|e| e.context(&first.location))?;
            let constants = first.constants.iter().map(|(field, _)| field.clone());
            nullable(own.schema().fields().iter().cloned().chain(constants))
        }
        (None, None) => return Err(Error::internal("a step has no files")),
    };
    let target = schema.clone();
    let rows_of = move |(bytes, input): (u64, Input)| {
        let (schema, context, location) = (target.clone(), context.clone(), input.location.clone());
        let opened = async move {
            let rows = open(&input, bytes, Some(schema.clone()), &context).await?;
            Ok::<_, Error>(rows.map(move |batch| fit(&batch?, &input.constants, &schema)))
        };
        stream::once(opened).try_flatten().map_err(move |e| e.context(&location))
    };
    Ok(Reading::new(Rows::new(schema, stream::iter(sized).flat_map(rows_of)), bytes))
}

pub(super) fn nullable(fields: impl Iterator<Item = FieldRef>) -> SchemaRef {
    Arc::new(Schema::new(Vec::from_iter(
        fields.map(|field| field.as_ref().clone().with_nullable(true)),
    )))
}

async fn open(
    input: &Input,
    bytes: u64,
    columns: Option<SchemaRef>,
    context: &Context,
) -> Result<Rows> {
    let (location, format, context) = (input.location.clone(), input.format, context.clone());
    if format == FileFormat::Parquet {
        let mut file = ParquetFile { location, bytes, context };
        let metadata = ArrowReaderMetadata::load_async(&mut file, ArrowReaderOptions::new())
            .await
            .map_err(unreadable)?;
        let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(file.clone(), metadata);
        let (schema, groups) = (
            builder.schema().clone(),
            builder.with_batch_size(BATCH_ROWS).build().map_err(unreadable)?,
        );
        let next = async |(mut groups, context): (
            parquet::arrow::async_reader::ParquetRecordBatchStream<_>,
            Context,
        )| {
            let group = groups.next_row_group().await.map_err(unreadable)?;
            Ok::<_, Error>(group.map(|group| (decoded(group, context.clone()), (groups, context))))
        };
        return Ok(Rows::new(
            schema,
            stream::try_unfold((groups, file.context), next).try_flatten(),
        ));
    }
    if bytes > MAX_TEXT_BYTES {
        return Err(Error::unsupported(
            "a CSV or JSON file can have 1 GiB; split it, or convert it to Parquet",
        ));
    }
    let text = context.storage().read(&location).await?;
    let start = move || -> Result<(SchemaRef, Batches)> {
        let text = utf8(text)?;
        if format == FileFormat::Csv {
            return csv(text, columns);
        }
        let infer = || {
            arrow_json::reader::infer_json_schema(Cursor::new(&text), None)
                .map(|(schema, _)| storable(&schema))
        };
        let schema = columns.map_or_else(infer, Ok).map_err(unreadable)?;
        let reader = json(schema.clone()).build(Cursor::new(text)).map_err(unreadable)?;
        Ok((schema, Box::new(reader)))
    };
    let (schema, batches) = context.compute(start).await?;
    Ok(Rows::new(schema, decoded(batches, context)))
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

/// A field that the table lacks is an error, and not dropped.
pub(super) fn json(schema: SchemaRef) -> arrow_json::ReaderBuilder {
    arrow_json::ReaderBuilder::new(schema)
        .with_strict_mode(true)
        .with_coerce_primitive(true)
        .with_batch_size(BATCH_ROWS)
}

/// Guessed types, as every format can store them.
pub(super) fn storable(guessed: &Schema) -> SchemaRef {
    fn widen(field: &FieldRef) -> FieldRef {
        let data_type = match field.data_type() {
            DataType::Null => DataType::Utf8,
            DataType::Timestamp(_, zone) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            DataType::List(element) => DataType::List(widen(element)),
            DataType::Struct(members) => DataType::Struct(members.iter().map(widen).collect()),
            other => other.clone(),
        };
        Arc::new(Field::new(field.name(), data_type, true))
    }
    nullable(guessed.fields().iter().map(widen))
}

fn csv(text: Bytes, columns: Option<SchemaRef>) -> Result<(SchemaRef, Batches)> {
    let header = text.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    let uses = |mark: &u8| header.iter().filter(|byte| *byte == mark).count();
    let delimiter = b"\t;,".iter().copied().max_by_key(uses).unwrap_or(b',');
    let format = arrow_csv::reader::Format::default().with_header(true).with_delimiter(delimiter);
    let (guessed, _) =
        format.infer_schema(Cursor::new(&text), columns.as_ref().map(|_| 0)).map_err(unreadable)?;
    // With a table, all is read as text and then cast to its types.
    let named = |field: &FieldRef| {
        let data_type = if columns.is_some() { &DataType::Utf8 } else { field.data_type() };
        Field::new(field.name().trim(), data_type.clone(), true)
    };
    let schema = storable(&Schema::new(Vec::from_iter(guessed.fields().iter().map(named))));
    let builder = arrow_csv::ReaderBuilder::new(schema.clone())
        .with_format(format)
        .with_batch_size(BATCH_ROWS);
    Ok((schema, Box::new(builder.build_buffered(Cursor::new(text)).map_err(unreadable)?)))
}

/// As spreadsheets save it: perhaps with a byte order mark, perhaps in UTF-16.
fn utf8(text: Bytes) -> Result<Bytes> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = text[2..].as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map(Bytes::from).map_err(unreadable)
    };
    match text[..] {
        [0xef, 0xbb, 0xbf, ..] => Ok(text.slice(3..)),
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => Ok(text),
    }
}

/// Matches columns by name. Text is parsed; other values change type only if they can change back.
pub(super) fn fit(
    batch: &RecordBatch,
    constants: &[(FieldRef, Option<String>)],
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    let (rows, exact) = (batch.num_rows(), CastOptions { safe: false, ..CastOptions::default() });
    let mut columns = vec![None; schema.fields().len()];
    let own = batch.schema_ref().fields().iter().zip(batch.columns().iter().cloned());
    let repeated = constants.iter().map(|(field, value)| {
        (field, Arc::new(StringArray::from_iter(std::iter::repeat_n(value.as_deref(), rows))) as _)
    });
    for (field, values) in own.chain(repeated) {
        let (name, names) = (field.name(), || schema.fields().iter().map(|field| field.name()));
        let at = names()
            .position(|known| known == name)
            .or(names().position(|known| known.eq_ignore_ascii_case(name)));
        let at = at.ok_or_else(|| {
            let hint = Some(did_you_mean(name, names())).filter(|hint| !hint.is_empty());
            Error::invalid(format!(
                "the table has no column `{name}`{}",
                hint.unwrap_or("; add it, and restart the job".into())
            ))
        })?;
        let (from, to) = (values.data_type(), schema.field(at).data_type());
        let misfit =
            || Error::invalid(format!("a value of `{name}` does not fit the table's {to}"));
        let cast = cast_with_options(&values, to, &exact).map_err(|e| misfit().with_source(e))?;
        let may_lose = from != to && !matches!(from, DataType::Utf8 | DataType::Null);
        if may_lose && !cast_with_options(&cast, from, &exact).is_ok_and(|back| *back == *values) {
            return Err(misfit());
        }
        if columns[at].replace(cast).is_some() {
            return Err(Error::invalid(format!("it has the column `{name}` twice")));
        }
    }
    let filled = columns.into_iter().zip(schema.fields());
    let filled = filled
        .map(|(values, field)| values.unwrap_or_else(|| new_null_array(field.data_type(), rows)));
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), filled.collect(), &options)?)
}

fn unreadable(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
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
