//! The copy path: column chunks that move as bytes.

use amoro_api::{Error, Result};
use parquet::basic::Type;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData;

use crate::Scalar;
use crate::encode::{Chunk, ChunkBody, ChunkStats};
use crate::layout::{Layout, Leaf};
use crate::page::decode::decode_chunk;
use crate::page::walk::checksums_vouch_for;
use crate::page::{Page, PageSink, Values};
use crate::read::{RowGroup, chunk_range};

/// Whether a row group without deletes is of a size and codec to stay as it is.
pub(super) fn is_worth_copying(layout: &Layout, group: &RowGroup) -> bool {
    let options = layout.options();
    let largest = options.copy_up_to_bytes.min(options.file_bytes);
    let sizes = options
        .copy_from_bytes
        .map(|least| least.min(options.row_group_bytes / 2)..=largest + largest / 4);
    sizes.is_some_and(|sizes| sizes.contains(&group.bytes()))
        && group
            .metadata()
            .columns()
            .iter()
            .all(|chunk| chunk.compression() == options.codec.recorded())
}

/// The chunks of a top-level column, or `None` if it must be encoded again: its type changed, or
/// it lacks the statistics or the bloom filter that the output promises. May block.
pub(super) fn copy_column(
    layout: &Layout,
    column: usize,
    group: &RowGroup,
) -> Result<Option<Vec<Chunk>>> {
    let Some(sources) = layout.stored_leaves(column, group) else { return Ok(None) };
    let leaves = layout.leaves()[layout.leaves_of(column)].iter();
    let chunks = leaves.zip(sources).map(|(leaf, source)| copy_chunk(leaf, group, source));
    chunks.collect::<Result<_>>().map_err(|e| e.context(group.location()))
}

fn copy_chunk(leaf: &Leaf, group: &RowGroup, source: usize) -> Result<Option<Chunk>> {
    let stored = group.metadata().column(source);
    let same_levels = stored.column_descr().max_def_level() == leaf.column.max_def_level();
    let (true, Some(stats)) = (same_levels, trusted_stats(leaf, stored)) else { return Ok(None) };
    let bloom = match leaf.bloom {
        Some(_) => Sbbf::read_from_column_chunk(stored, group).map_err(|e| group.unreadable(e))?,
        None => None,
    };
    if (leaf.bloom.is_some() && bloom.is_none()) || inspect(group, source)?.has_nan {
        return Ok(None);
    }

    let range = chunk_range(stored)?;
    let start = range.start as i64;
    let first_data_page = stored.data_page_offset() - range.start as i64;
    let mut metadata = ColumnChunkMetaData::builder(leaf.column.clone())
        .set_compression(stored.compression())
        .set_encodings_mask(*stored.encodings_mask())
        .set_num_values(stored.num_values())
        .set_total_compressed_size(stored.compressed_size())
        .set_total_uncompressed_size(stored.uncompressed_size())
        .set_unencoded_byte_array_data_bytes(stored.unencoded_byte_array_data_bytes())
        .set_dictionary_page_offset((first_data_page > 0).then_some(0))
        .set_data_page_offset(first_data_page);
    if let Some(statistics) = stored.statistics() {
        metadata = metadata.set_statistics(statistics.clone());
    }
    if let Some(encodings) = stored.page_encoding_stats() {
        metadata = metadata.set_page_encoding_stats(encodings.clone());
    }
    let indexed = group.page_index();
    let column_index =
        indexed.and_then(|(file, at)| file.column_index()?.get(at)?.get(source).cloned());
    let mut offset_index =
        indexed.and_then(|(file, at)| file.offset_index()?.get(at)?.get(source).cloned());
    offset_index
        .iter_mut()
        .flat_map(|index| &mut index.page_locations)
        .for_each(|page| page.offset -= start);
    Ok(Some(Chunk {
        copied_bytes: range.end - range.start,
        body: ChunkBody::Copied(group.clone(), range),
        metadata: metadata
            .build()
            .map_err(|e| Error::internal("cannot describe a copied chunk").with_source(e))?,
        column_index: column_index.unwrap_or(ColumnIndexMetaData::NONE),
        offset_index,
        bloom,
        stats,
    }))
}

pub(crate) fn trusted_stats(leaf: &Leaf, stored: &ColumnChunkMetaData) -> Option<ChunkStats> {
    let statistics = stored.statistics()?;
    let nulls = statistics.null_count_opt()?;
    if nulls == stored.num_values() as u64 {
        return Some(ChunkStats { nulls, nans: 0, bounds: None });
    }
    // The old fields compare bytes as signed.
    let is_bytes = matches!(stored.column_type(), Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY);
    let bounds =
        (leaf.scalar(statistics.min_bytes_opt()?)?, leaf.scalar(statistics.max_bytes_opt()?)?);
    // Older writers do not tell the two zeros apart.
    let signed = |bound, zero: f64| {
        if matches!(bound, Scalar::Float(value) if value.get() == 0.0) {
            Scalar::float(zero)
        } else {
            bound
        }
    };
    let bounds = (signed(bounds.0, -0.0), signed(bounds.1, 0.0));
    let trusted = bounds.0 <= bounds.1 && !(is_bytes && statistics.is_min_max_deprecated());
    trusted.then_some(ChunkStats { nulls, nans: 0, bounds: Some(bounds) })
}

/// Fails if a page is damaged. A chunk is decoded unless checksums vouch for it, and also if it
/// holds floats, since footers do not count NaNs.
fn inspect(group: &RowGroup, source: usize) -> Result<Inspection> {
    let chunk = group.metadata().column(source);
    let kind = chunk.column_type();
    let mut inspection = Inspection { kind, dictionary_seen: false, has_nan: false };
    if matches!(kind, Type::FLOAT | Type::DOUBLE) || !checksums_vouch_for(group, chunk)? {
        decode_chunk(group, source, &group.all_rows(), &mut inspection)?;
    }
    Ok(inspection)
}

struct Inspection {
    kind: Type,
    dictionary_seen: bool,
    has_nan: bool,
}

impl PageSink for Inspection {
    fn new_dictionary(&mut self, _: usize) {
        self.dictionary_seen = false;
    }

    fn page(&mut self, page: &Page<'_>) -> Result<()> {
        let data = match page.values {
            Values::Indexed(..) if std::mem::replace(&mut self.dictionary_seen, true) => &[],
            Values::Indexed(values, _) | Values::Plain(values) => values.data,
        };
        self.has_nan |= match self.kind {
            Type::DOUBLE => {
                data.as_chunks().0.iter().any(|value| f64::from_le_bytes(*value).is_nan())
            }
            Type::FLOAT => {
                data.as_chunks().0.iter().any(|value| f32::from_le_bytes(*value).is_nan())
            }
            _ => false,
        };
        Ok(())
    }
}
