//! Reads a Parquet file's footer.

use std::collections::HashSet;

use amoro_api::{Context, Error, Location, Properties, Result};
use bytes::Bytes;
use parquet::basic::Type;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader};

use super::DataFile;
use crate::Codec;
use crate::job::{Budget, Job};
use crate::layout::id_of;
use crate::page::thrift;
use crate::untrusted::unless_it_panics;

/// Read from the end of a file in the hope that it holds the whole footer.
const FOOTER_GUESS: u64 = 64 << 10;
/// Footers up to this size parse faster than a trip to a worker thread takes.
const SMALL_FOOTER: usize = 16 << 10;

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

/// Also returns the end of the file, of `at_least` bytes if it has them, and the file's size.
pub(super) async fn read_footer(
    job: &Job,
    file: &DataFile,
    at_least: u64,
) -> Result<(ParquetMetaData, Bytes, u64)> {
    let storage = job.context.storage();
    let location = &file.location;
    let offset = file.offset.unwrap_or(0);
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
    let footer = tail.slice(tail.len() - 8 - length..tail.len() - 8);
    let location = location.clone();
    let parse = move || {
        let damaged = || Error::corrupt(format!("the footer of {location} is damaged"));
        if !thrift::is_whole(&footer) {
            return Err(damaged());
        }
        let options = ParquetMetaDataOptions::new().with_encoding_stats_as_mask(false);
        let decode =
            || Ok(ParquetMetaDataReader::decode_metadata_with_options(&footer, Some(&options)));
        unless_it_panics(decode).map_err(|_| damaged())?.map_err(|e| damaged().with_source(e))
    };
    let metadata =
        if length <= SMALL_FOOTER { parse()? } else { job.context.compute(parse).await? };
    Ok((metadata, tail, size))
}

pub(super) fn has_ids(metadata: &ParquetMetaData) -> bool {
    metadata.file_metadata().schema().get_fields().iter().any(|column| id_of(column).is_some())
}
