//! ORC and Avro files. Each becomes a temporary Parquet file, which the pipeline reads as any other.

mod avro;
mod orc;

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use amoro_api::{Error, ErrorKind, Location, Result};
use arrow_array::{ArrayRef, RecordBatch, make_array};
use arrow_schema::{ArrowError, DataType, Fields, Schema};
use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use tempfile::SpooledTempFile;

use super::{DataFile, FileFormat};
use crate::job::Job;
use crate::untrusted::unless_it_panics;

const BATCH_ROWS: usize = 2048;
const WINDOW_BYTES: u64 = 4 << 20;

/// A file's columns with their ids, and its rows, whose types lack only those.
type Decoded = (Fields, Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>>>);

pub(super) struct Transcoded {
    file: Mutex<SpooledTempFile>,
    pub size: u64,
}

impl Transcoded {
    pub async fn new(job: &Arc<Job>, source: &DataFile) -> Result<(ParquetMetaData, Self)> {
        let (location, format) = (source.location.clone(), source.format);
        let (tail, size) = job.context.storage().read_tail(&location, 1 << 20).await?;
        job.count(|work| work.bytes_read += size);
        let input = Input {
            job: job.clone(),
            runtime: tokio::runtime::Handle::current(),
            location: location.clone(),
            tail,
            unread: 0..size,
            buffered: Bytes::new(),
            failure: Arc::default(),
        };
        let (failure, spooling) = (input.failure.clone(), job.clone());
        let has_nanoseconds = source.has_nanoseconds();
        let transcode = move || {
            let decoded = if format == FileFormat::Orc {
                orc::decode(input, has_nanoseconds)
            } else {
                avro::decode(input)
            };
            spool(&spooling, decoded?)
        };
        // A decoder would pass a storage error off as damage.
        let explain =
            |error: Error| failure.lock().take().unwrap_or_else(|| error.context(&location));
        job.context.compute(|| unless_it_panics(transcode)).await.map_err(explain)
    }

    pub async fn read(self: Arc<Self>, range: Range<u64>) -> Result<Bytes> {
        let read = move || {
            let (mut file, mut bytes) =
                (self.file.lock(), vec![0; (range.end - range.start) as usize]);
            file.seek(SeekFrom::Start(range.start))?;
            file.read_exact(&mut bytes).map(|()| bytes.into())
        };
        let read = tokio::task::spawn_blocking(read).await.map_err(io::Error::other).flatten();
        read.map_err(|e| Error::internal("cannot read spilled data").with_source(e))
    }
}

fn spool(job: &Job, (fields, batches): Decoded) -> Result<(ParquetMetaData, Transcoded)> {
    let folder = job.context.spill_dir();
    let failed = |error: ParquetError| match error {
        ParquetError::External(_) => {
            Error::new(ErrorKind::OutOfBudget, format!("cannot spill to {}", folder.display()))
                .with_source(error)
        }
        _ => Error::unsupported("its types are not supported").with_source(error),
    };
    let properties = WriterProperties::builder()
        .set_compression(Compression::LZ4_RAW)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_max_row_group_bytes(Some(WINDOW_BYTES as usize));
    let schema = Arc::new(Schema::new(fields));
    let mut file = tempfile::spooled_tempfile_in(256 << 10, folder);
    let mut writer = ArrowWriter::try_new(&mut file, schema.clone(), Some(properties.build()))
        .map_err(failed)?;
    for batch in batches {
        job.context.check_cancelled()?;
        let batch = batch?;
        let columns = batch.columns().iter().zip(schema.fields());
        let columns = columns.map(|(column, field)| relabel(column, field.data_type()));
        writer
            .write(&RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
            .map_err(failed)?;
    }
    let (metadata, size) = (writer.finish().map_err(failed)?, writer.bytes_written() as u64);
    drop(writer);
    Ok((metadata, Transcoded { file: Mutex::new(file), size }))
}

/// The same buffers under a type of the same layout.
fn relabel(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let parts = match data_type {
        DataType::Struct(members) => members.to_vec(),
        DataType::List(part) | DataType::Map(part, _) => vec![part.clone()],
        _ => return Ok(array.clone()),
    };
    let data = array.to_data();
    let children = data.child_data().iter().zip(parts);
    let children = children
        .map(|(child, part)| Ok(relabel(&make_array(child.clone()), part.data_type())?.to_data()));
    let children = children.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().data_type(data_type.clone()).child_data(children).build()?))
}

/// A stored file, for a worker thread to read a window at a time.
#[derive(Clone)]
struct Input {
    job: Arc<Job>,
    runtime: tokio::runtime::Handle,
    location: Location,
    tail: Bytes,
    /// It ends where the file does.
    unread: Range<u64>,
    buffered: Bytes,
    failure: Arc<Mutex<Option<Error>>>,
}

impl Input {
    fn range(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let end = start.checked_add(length).filter(|end| *end <= self.unread.end);
        let end = end.ok_or(io::ErrorKind::UnexpectedEof)?;
        if let Some(skip) = start.checked_sub(self.unread.end - self.tail.len() as u64) {
            return Ok(self.tail.slice(skip as usize..(skip + length) as usize));
        }
        let read = self
            .runtime
            .block_on(self.job.context.storage().read_range(&self.location, start..end));
        read.map_err(|error| {
            *self.failure.lock() = Some(error);
            io::Error::other("storage failed")
        })
    }
}

impl Read for Input {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.buffered.is_empty() {
            let length = WINDOW_BYTES.min(self.unread.end.saturating_sub(self.unread.start));
            self.buffered = self.range(self.unread.start, length)?;
            self.unread.start += length;
        }
        let length = out.len().min(self.buffered.len());
        self.buffered.copy_to_slice(&mut out[..length]);
        Ok(length)
    }
}
