use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use amoro_api::{Error, Result};
use arrow_schema::{Fields, Schema};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;

use super::footer::{has_ids, read_footer};
use super::foreign::Transcoded;
use super::names::{find_name, mapped};
use super::{DataFile, FileFormat, MappedName, Projection};
use crate::job::Job;
use crate::layout::id_of;

/// A Parquet file whose footer has been read.
pub(super) struct ParquetFile {
    pub job: Arc<Job>,
    pub source: DataFile,
    /// Its place in the list that was asked for.
    pub index: usize,
    pub projection: Projection,
    pub size: u64,
    pub metadata: Arc<ParquetMetaData>,
    /// The end of the file, or all of it.
    pub tail: Bytes,
    /// The position of each top-level column, by field id.
    pub roots: HashMap<i32, usize>,
    /// What is read in place of a file of another format.
    transcoded: Option<Arc<Transcoded>>,
    pub runtime: tokio::runtime::Handle,
    pub page_index: OnceLock<Option<ParquetMetaData>>,
    arrow: OnceLock<ArrowView>,
}

/// A file as the `parquet` crate reads it.
pub(super) struct ArrowView {
    pub metadata: ArrowReaderMetadata,
    /// With the ids that the name mapping gives.
    pub fields: Fields,
}

impl ParquetFile {
    /// With `whole`, the one request that reads the footer brings the rest of the file too.
    pub async fn open(
        job: &Arc<Job>,
        source: DataFile,
        index: usize,
        projection: &Projection,
        whole: bool,
    ) -> Result<Arc<Self>> {
        let location = &source.location;
        let ((metadata, tail, size), transcoded) = if source.format == FileFormat::Parquet {
            (read_footer(job, &source, if whole { source.bytes } else { 0 }).await?, None)
        } else {
            let (metadata, transcoded) = Transcoded::new(job, &source).await?;
            ((metadata, Bytes::new(), transcoded.size), Some(Arc::new(transcoded)))
        };
        let rows = metadata
            .row_groups()
            .iter()
            .try_fold(0u64, |rows, group| rows.checked_add(group.num_rows().try_into().ok()?));
        if rows.is_none_or(|rows| rows != source.records && source.records_are_exact) {
            let (found, recorded) = (metadata.file_metadata().num_rows(), source.records);
            return Err(Error::corrupt(format!(
                "{location} holds {found} rows, but the table's metadata says {recorded}"
            )));
        }
        let columns = metadata.file_metadata().schema().get_fields();
        let names = names_of(&source, projection, &metadata);
        let id = |column: &parquet::schema::types::Type| {
            names.map_or(id_of(column), |names| find_name(names, column.name())?.field_id)
        };
        let roots: HashMap<_, _> =
            columns.iter().enumerate().filter_map(|(at, column)| Some((id(column)?, at))).collect();
        if roots.is_empty() {
            return Err(Error::corrupt(format!(
                "{location} has no field ids, and the table has no name mapping for its columns; add one"
            )));
        }
        Ok(Arc::new(Self {
            job: job.clone(),
            source,
            index,
            projection: projection.clone(),
            size,
            metadata: Arc::new(metadata),
            tail,
            roots,
            transcoded,
            runtime: tokio::runtime::Handle::current(),
            page_index: OnceLock::new(),
            arrow: OnceLock::new(),
        }))
    }

    pub async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        if range.end > self.size {
            return Err(Error::corrupt(format!(
                "{} is cut short at {} bytes",
                self.source.location, self.size
            )));
        }
        if let Some(transcoded) = &self.transcoded {
            return transcoded.clone().read(range).await;
        }
        self.job.count(|work| work.bytes_read += range.end - range.start);
        let offset = self.source.offset.unwrap_or(0);
        self.job
            .context
            .storage()
            .read_range(&self.source.location, offset + range.start..offset + range.end)
            .await
    }

    pub fn arrow(&self) -> Result<&ArrowView, ParquetError> {
        if let Some(view) = self.arrow.get() {
            return Ok(view);
        }
        // The Arrow schema that a writer embedded would bring its own types and drop the ids.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let mut metadata = ArrowReaderMetadata::try_new(self.metadata.clone(), options.clone())?;
        let leaves = self.metadata.file_metadata().schema_descr().columns();
        if !self.source.has_nanoseconds()
            && leaves.iter().any(|leaf| leaf.physical_type() == Type::INT96)
        {
            let mut is_int96 = leaves.iter().map(|leaf| leaf.physical_type() == Type::INT96);
            let fields: Fields = metadata
                .schema()
                .fields()
                .iter()
                .map(|field| super::int96::as_micros(field, &mut is_int96))
                .collect();
            metadata = ArrowReaderMetadata::try_new(
                self.metadata.clone(),
                options.with_schema(Arc::new(Schema::new(fields))),
            )?;
        }
        let mut fields = metadata.schema().fields().clone();
        if let Some(names) = names_of(&self.source, &self.projection, &self.metadata) {
            fields = mapped(&fields, names, self.source.schema.is_some());
        }
        Ok(self.arrow.get_or_init(|| ArrowView { metadata, fields }))
    }
}

/// `None` if the file's own ids tell its columns apart.
fn names_of<'a>(
    source: &'a DataFile,
    projection: &'a Projection,
    metadata: &ParquetMetaData,
) -> Option<&'a [MappedName]> {
    match &source.schema {
        Some(schema) => Some(&schema.names),
        None => (!has_ids(metadata)).then_some(&projection.name_mapping),
    }
}
