//! What a Parquet footer and a page index record of a chunk's pages.

use parquet::basic::{BoundaryOrder, Encoding, PageType, Type};
use parquet::data_type::ByteArray;
use parquet::file::metadata::{ColumnIndexBuilder, PageEncodingStats};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::ChunkStats;
use super::physical::Bounds;
use crate::Scalar;
use crate::layout::Leaf;

/// Characters or bytes of a bound. A chunk's leave room for a whole file path.
const CHUNK_BOUND: usize = 1024;
const PAGE_BOUND: usize = 64;

#[derive(Default)]
pub(super) struct PageStats {
    pub rows: usize,
    pub levels: usize,
    pub nulls: usize,
    pub nans: u64,
    pub unencoded_bytes: u64,
    pub indexed: bool,
    pub bounds: Option<Bounds>,
}

/// Shortens byte arrays, and widens a zero to cover both signs as Parquet asks.
fn recordable(leaf: &Leaf, bounds: &Bounds, length: usize) -> Option<Bounds> {
    let Bounds { mut min, mut max } = bounds.clone();
    match leaf.column.physical_type() {
        Type::FLOAT | Type::DOUBLE => {
            for (bound, sign) in [(&mut min, 0x80), (&mut max, 0)] {
                let (last, rest) = bound.split_last_mut()?;
                if *last & 0x7f == 0 && rest.iter().all(|byte| *byte == 0) {
                    *last = sign;
                }
            }
        }
        Type::BYTE_ARRAY if min.len().max(max.len()) > length => {
            let bytes = |scalar| match scalar {
                Scalar::Text(text) => Some(text.into_bytes()),
                Scalar::Bytes(bytes) => Some(bytes),
                _ => None,
            };
            min = bytes(leaf.scalar(&min)?.shortened_down(length))?;
            max = bytes(leaf.scalar(&max)?.shortened_up(length)?)?;
        }
        _ => {}
    }
    Some(Bounds { min, max })
}

pub(super) fn chunk_statistics(
    leaf: &Leaf,
    exact: Option<&Bounds>,
    stats: &ChunkStats,
) -> Statistics {
    fn typed<T>(
        bounds: Option<&Bounds>,
        exact: bool,
        nulls: u64,
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> ValueStatistics<T> {
        let (min, max) = (bounds.and_then(|b| parse(&b.min)), bounds.and_then(|b| parse(&b.max)));
        let exact = exact && min.is_some();
        ValueStatistics::new(min, max, None, Some(nulls), false)
            .with_min_is_exact(exact)
            .with_max_is_exact(exact)
    }
    // Engines order NaN differently, so no bound is safe for all of them beside one.
    let exact = exact.filter(|_| stats.nans == 0);
    let bounds = exact.and_then(|bounds| recordable(leaf, bounds, CHUNK_BOUND));
    let is_exact =
        exact.is_some_and(|bounds| bounds.min.len().max(bounds.max.len()) <= CHUNK_BOUND);
    let (bounds, nulls) = (bounds.as_ref(), stats.nulls);
    let array = |bytes: &[u8]| ByteArray::from(bytes.to_vec());
    match leaf.column.physical_type() {
        Type::BOOLEAN => typed(bounds, is_exact, nulls, |b| Some(*b.first()? != 0)).into(),
        Type::INT32 => {
            typed(bounds, is_exact, nulls, |b| Some(i32::from_le_bytes(*b.first_chunk()?))).into()
        }
        Type::INT64 => {
            typed(bounds, is_exact, nulls, |b| Some(i64::from_le_bytes(*b.first_chunk()?))).into()
        }
        Type::FLOAT => {
            typed(bounds, is_exact, nulls, |b| Some(f32::from_le_bytes(*b.first_chunk()?))).into()
        }
        Type::DOUBLE => {
            typed(bounds, is_exact, nulls, |b| Some(f64::from_le_bytes(*b.first_chunk()?))).into()
        }
        Type::INT96 => Statistics::Int96(typed(None, false, nulls, |_| None)),
        Type::BYTE_ARRAY => {
            Statistics::ByteArray(typed(bounds, is_exact, nulls, |b| Some(array(b))))
        }
        _ => {
            Statistics::FixedLenByteArray(typed(bounds, is_exact, nulls, |b| Some(array(b).into())))
        }
    }
}

/// No index at all unless every page with values has usable bounds.
pub(super) fn column_index(leaf: &Leaf, pages: &[PageStats]) -> ColumnIndexMetaData {
    let build = || {
        let mut index = ColumnIndexBuilder::new(leaf.column.physical_type());
        let mut ordered = Vec::new();
        for page in pages {
            if page.nulls == page.levels {
                index.append(true, Vec::new(), Vec::new(), page.nulls as i64);
                continue;
            }
            let bounds =
                recordable(leaf, page.bounds.as_ref().filter(|_| page.nans == 0)?, PAGE_BOUND)?;
            ordered.push((leaf.scalar(&bounds.min)?, leaf.scalar(&bounds.max)?));
            index.append(false, bounds.min, bounds.max, page.nulls as i64);
        }
        if ordered.is_sorted_by(|a, b| a.0 <= b.0 && a.1 <= b.1) {
            index.set_boundary_order(BoundaryOrder::ASCENDING);
        } else if ordered.is_sorted_by(|a, b| a.0 >= b.0 && a.1 >= b.1) {
            index.set_boundary_order(BoundaryOrder::DESCENDING);
        }
        index.build().ok()
    };
    build().unwrap_or(ColumnIndexMetaData::NONE)
}

pub(super) fn page_encodings(pages: &[PageStats], has_dictionary: bool) -> Vec<PageEncodingStats> {
    let indexed = pages.iter().filter(|page| page.indexed).count();
    [
        (PageType::DICTIONARY_PAGE, Encoding::PLAIN_DICTIONARY, usize::from(has_dictionary)),
        (PageType::DATA_PAGE, Encoding::PLAIN_DICTIONARY, indexed),
        (PageType::DATA_PAGE, Encoding::PLAIN, pages.len() - indexed),
    ]
    .into_iter()
    .filter(|(_, _, count)| *count > 0)
    .map(|(page_type, encoding, count)| PageEncodingStats {
        page_type,
        encoding,
        count: count as i32,
    })
    .collect()
}
