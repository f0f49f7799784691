use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use amoro_api::{Context, Error, Location, Properties, Result};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader};

use super::foreign::Transcoded;
use super::{DataFile, FileFormat, MappedName, Projection};
use crate::Codec;
use crate::fields::{children, field_id, with_children, with_field_id};
use crate::job::{Budget, Job};
use crate::layout::id_of;

/// Read from the end of a file in the hope that it holds the whole footer.
const FOOTER_GUESS: u64 = 64 << 10;
/// Footers up to this size parse faster than a trip to a worker thread takes.
const SMALL_FOOTER: usize = 16 << 10;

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

/// Whether a file has field ids, `codec` throughout, and a bloom filter on each of `bloom_ids`.
/// Reads its footer only.
pub async fn is_written_as(
    location: &Location,
    codec: Codec,
    bloom_ids: &HashSet<i32>,
    context: &Context,
) -> Result<bool> {
    let metadata = footer_of(&DataFile::new(location.clone(), 0, 0), context).await?;
    let mut chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
    Ok(has_ids(&metadata)
        && chunks.all(|chunk| {
            let wants_bloom = chunk.column_type() != Type::BOOLEAN
                && id_of(chunk.column_descr().self_type())
                    .is_some_and(|id| bloom_ids.contains(&id));
            // Java leaves the filter out where a dictionary does its job.
            let has_bloom =
                chunk.bloom_filter_offset().is_some() || chunk.dictionary_page_offset().is_some();
            chunk.compression() == codec.recorded() && (has_bloom || !wants_bloom)
        }))
}

/// What a Parquet file says of itself.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Footer {
    /// Its rows.
    pub records: u64,
    /// Of its first column chunk, at the default level.
    pub codec: Option<Codec>,
    /// Its writer's keys and values.
    pub properties: Properties,
    /// The names of its columns and their parts.
    pub names: HashSet<String>,
}

impl Footer {
    /// The file's count of rows need not be known.
    pub async fn read(file: &DataFile, context: &Context) -> Result<Self> {
        let metadata = footer_of(file, context).await?;
        let chunk = metadata.row_groups().first().and_then(|group| group.columns().first());
        let pairs = metadata.file_metadata().key_value_metadata().into_iter().flatten();
        let leaves = metadata.file_metadata().schema_descr().columns().iter();
        Ok(Self {
            names: leaves.flat_map(|leaf| leaf.path().parts()).cloned().collect(),
            records: metadata.file_metadata().num_rows().max(0) as u64,
            codec: chunk.and_then(|chunk| Codec::recorded_as(chunk.compression())),
            properties: pairs
                .filter_map(|pair| Some((pair.key.clone(), pair.value.clone()?)))
                .collect(),
        })
    }
}

async fn footer_of(file: &DataFile, context: &Context) -> Result<ParquetMetaData> {
    Ok(read_footer(&Job::unreserved(Budget::default(), context), file, 0).await?.0)
}

async fn read_footer(
    job: &Job,
    file: &DataFile,
    at_least: u64,
) -> Result<(ParquetMetaData, Bytes, u64)> {
    let (storage, location, offset) =
        (job.context.storage(), &file.location, file.offset.unwrap_or(0));
    let (mut tail, size) = match file.offset {
        None => storage.read_tail(location, at_least + FOOTER_GUESS).await?,
        Some(_) => {
            let start = file.bytes.saturating_sub(at_least + FOOTER_GUESS);
            (storage.read_range(location, offset + start..offset + file.bytes).await?, file.bytes)
        }
    };
    let not_parquet =
        || Error::corrupt(format!("{location} is cut short or is not a Parquet file"));
    let length = match tail.last_chunk::<8>() {
        Some([length @ .., b'P', b'A', b'R', b'1']) => u32::from_le_bytes(*length) as usize,
        Some([.., b'P', b'A', b'R', b'E']) => {
            return Err(Error::unsupported(format!(
                "{location} is encrypted, which is not supported"
            )));
        }
        _ => return Err(not_parquet()),
    };
    if length + 8 > tail.len() {
        let start = size.checked_sub(length as u64 + 8).ok_or_else(not_parquet)?;
        tail = storage.read_range(location, offset + start..offset + size).await?;
    }
    job.count(|work| work.bytes_read += tail.len() as u64);
    let (footer, location) =
        (tail.slice(tail.len() - 8 - length..tail.len() - 8), location.clone());
    let parse = move || {
        let options = ParquetMetaDataOptions::new().with_encoding_stats_as_mask(false);
        let parsed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            ParquetMetaDataReader::decode_metadata_with_options(&footer, Some(&options))
        }));
        let damaged = || Error::corrupt(format!("the footer of {location} is damaged"));
        parsed.map_err(|_| damaged())?.map_err(|e| damaged().with_source(e))
    };
    let metadata =
        if length <= SMALL_FOOTER { parse()? } else { job.context.compute(parse).await? };
    Ok((metadata, tail, size))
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

fn has_ids(metadata: &ParquetMetaData) -> bool {
    metadata.file_metadata().schema().get_fields().iter().any(|column| id_of(column).is_some())
}

fn find_name<'a>(mapping: &'a [MappedName], name: &str) -> Option<&'a MappedName> {
    mapping.iter().find(|mapped| {
        let is_same = |known: &String| {
            known == name || (mapped.ignores_case && known.eq_ignore_ascii_case(name))
        };
        mapped.names.iter().any(is_same)
    })
}

/// With `overrides`, the names win over any ids that the fields have.
pub(crate) fn mapped(fields: &Fields, names: &[MappedName], overrides: bool) -> Fields {
    fields.iter().map(|field| with_mapped_ids(field, field.name(), names, overrides)).collect()
}

fn with_mapped_ids(field: &Field, name: &str, mapping: &[MappedName], overrides: bool) -> FieldRef {
    let Some(mapped) = find_name(mapping, name) else {
        return Arc::new(if overrides { with_field_id(field.clone(), -1) } else { field.clone() });
    };
    let child = |(at, child): (usize, &FieldRef)| {
        let name = match field.data_type() {
            DataType::List(_) => "element",
            DataType::Map(..) => ["key", "value"][at.min(1)],
            _ => child.name(),
        };
        with_mapped_ids(child, name, &mapped.fields, overrides)
    };
    let field = with_children(field, children(field).iter().enumerate().map(child).collect());
    // A column that is mapped to no id is known to be unused; -1 matches no field.
    Arc::new(if field_id(&field).is_some() && !overrides {
        field
    } else {
        with_field_id(field, mapped.field_id.unwrap_or(-1))
    })
}
