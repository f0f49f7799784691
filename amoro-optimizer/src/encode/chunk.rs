//! Cuts one leaf column into pages and compresses them.

use std::ops::Range;
use std::sync::Arc;

use amoro_api::{Error, Result};
use parquet::basic::{Encoding, Type};
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use rayon::prelude::*;

use super::footer_stats::{PageStats, chunk_statistics, column_index, page_encodings};
use super::frame::{Compressed, compress, frame, put_levels};
use super::keep::Keeper;
use super::values::{PageValues, SAMPLE, ValueEncoder, value_encoder};
use crate::Scalar;
use crate::layout::{Layout, Leaf};
use crate::page::codec::Codec;
use crate::page::header::{self, Header};
use crate::page::{Page, PageSink, Values};
use crate::read::RowGroup;
use crate::spill::{Block, Spill};

/// Pages compressed together, so that idle threads can help with a heavy column.
const COMPRESS_BATCH: usize = 4;

/// A column chunk that is ready for a file. Its offsets count from its own first byte.
pub(crate) struct Chunk {
    pub body: ChunkBody,
    pub metadata: ColumnChunkMetaData,
    pub column_index: ColumnIndexMetaData,
    pub offset_index: Option<OffsetIndexMetaData>,
    pub bloom: Option<Sbbf>,
    pub stats: ChunkStats,
    /// The size of the pages that were not compressed again.
    pub copied_bytes: u64,
}

pub(crate) enum ChunkBody {
    Encoded(Vec<Block>),
    Copied(RowGroup, Range<u64>),
}

pub(crate) struct ChunkStats {
    pub nulls: u64,
    pub nans: u64,
    pub bounds: Option<(Scalar, Scalar)>,
}

pub(super) struct ChunkEncoder {
    leaf: Leaf,
    codec: Codec,
    page_rows: usize,
    page_bytes: usize,
    keeper: Option<Keeper>,
    spill: Arc<Spill>,
    values: Box<dyn ValueEncoder>,
    bloom: Option<Sbbf>,
    /// Rows that the whole chunk will likely hold.
    pub expected_rows: usize,

    repetition: Vec<u8>,
    definition: Vec<u8>,
    open: PageStats,
    pages: Vec<PageStats>,
    uncompressed: Vec<(Header, Vec<u8>)>,
    compressed: Vec<Compressed>,
    compressed_bytes: u64,
    copied_bytes: u64,
    /// Bytes before and after compression, over all chunks so far.
    history: (u64, u64),
}

impl ChunkEncoder {
    /// `allowance` is the memory that this column may hold in open pages and its dictionary.
    pub fn new(layout: &Layout, leaf: usize, allowance: u64, spill: Arc<Spill>) -> Self {
        let (options, leaf) = (layout.options(), layout.leaves()[leaf].clone());
        let within = |bytes: u64, share: u64| {
            bytes.min((allowance / share).max(8 << 10)).min(options.codec.page_limit()) as usize
        };
        Self {
            values: value_encoder(
                &leaf.column,
                within(options.dictionary_bytes, 1),
                within(options.page_bytes, 2),
            ),
            leaf,
            codec: options.codec,
            // An open page holds an index and levels for each row.
            page_rows: options.page_rows.clamp(1, (allowance / 8).max(20_000)) as usize,
            page_bytes: within(options.page_bytes, 2),
            keeper: Keeper::new(options),
            spill,
            bloom: None,
            expected_rows: 0,
            repetition: Vec::new(),
            definition: Vec::new(),
            open: PageStats::default(),
            pages: Vec::new(),
            uncompressed: Vec::new(),
            compressed: Vec::new(),
            compressed_bytes: 0,
            copied_bytes: 0,
            history: (0, 0),
        }
    }

    /// The chunk's likely size if it ended now.
    pub fn estimated_bytes(&self) -> u64 {
        let waiting: usize = self.uncompressed.iter().map(|(_, body)| body.len()).sum();
        let raw = waiting + self.values.page_bytes() + self.values.dictionary_bytes();
        let ratio = match self.history {
            (0, _) if self.codec == Codec::Uncompressed => 1.0,
            (0, _) => 0.6,
            (before, after) => after as f64 / before as f64,
        };
        self.compressed_bytes + (raw as f64 * ratio) as u64
    }

    fn is_page_full(&self) -> bool {
        self.open.rows >= self.page_rows
            || self.open.levels >= self.page_rows.max(self.page_bytes)
            || self.values.page_bytes() >= self.page_bytes
            || self.values.is_dictionary_full()
    }

    /// Appends `levels` of `page`, whose values start at `first_value`, and returns their count.
    fn append(
        &mut self,
        page: &Page<'_>,
        levels: Range<usize>,
        first_value: usize,
    ) -> Result<usize> {
        let max_definition = self.leaf.column.max_def_level() as u8;
        let mut nulls = 0;
        if let Some(definition) = page.definition.get(levels.clone()) {
            nulls = count_nulls(definition, max_definition);
            if nulls > 0 && max_definition == 0 {
                return Err(Error::corrupt("it holds nulls, but the table requires a value"));
            }
            if nulls > 0 {
                self.definition.resize(self.open.levels, max_definition);
                self.definition.extend_from_slice(definition);
            }
        }
        let repetition = page.repetition.get(levels.clone()).unwrap_or_default();
        self.repetition.extend_from_slice(repetition);
        self.open.rows += levels.len() - repetition.iter().filter(|level| **level > 0).count();
        self.open.levels += levels.len();
        self.open.nulls += nulls;

        let count = levels.len() - nulls;
        let expected = self.expected_rows.saturating_mul(self.open.levels - self.open.nulls)
            / self.open.rows.max(1);
        self.values.append(page.values, first_value..first_value + count, expected);
        Ok(count)
    }

    fn finish_page(&mut self) -> Result<()> {
        let stats = std::mem::take(&mut self.open);
        let mut body = Vec::with_capacity(self.values.page_bytes() + stats.levels / 4 + 64);
        let column = &self.leaf.column;
        if stats.nulls > 0 {
            self.definition.resize(stats.levels, column.max_def_level() as u8);
        }
        put_levels(&mut self.repetition, column.max_rep_level(), stats.levels, &mut body);
        put_levels(&mut self.definition, column.max_def_level(), stats.levels, &mut body);
        let values = self.values.finish_page(&mut body, open_bloom(&mut self.bloom, &self.leaf));
        let header = self.record(stats, values);
        self.uncompressed.push((header, body));
        if self.uncompressed.len() >= COMPRESS_BATCH { self.compress_waiting() } else { Ok(()) }
    }

    /// Takes a whole input page, if it has the encoding and about the size that we would give it.
    /// Its statistics come from its values, so none of its file's is trusted.
    fn try_to_keep(&mut self, page: &Page<'_>) -> Result<bool> {
        let (Some(keeper), Some(stored), Values::Plain(values)) =
            (&mut self.keeper, page.stored, page.values)
        else {
            return Ok(false);
        };
        let max_definition = self.leaf.column.max_def_level();
        let nulls = count_nulls(page.definition, max_definition as u8);
        let has_our_levels = stored.max_definition == max_definition;
        if !self.values.is_plain()
            || self.leaf.column.max_rep_level() > 0
            || (max_definition == 0 && nulls > 0)
            || (stored.max_definition > 0 && !has_our_levels)
            || !keeper.accepts(page.levels, &stored, values)?
        {
            return Ok(false);
        }
        if self.open.levels > 0 && keeper.is_tiny(self.open.levels, self.values.page_bytes()) {
            // Cutting at the usual size would leave as tiny a rest before the next page.
            self.append(page, 0..page.levels, 0)?;
            return self.finish_page().map(|()| true);
        }
        let mut levels = Vec::new();
        if !has_our_levels {
            let mut definition = if nulls > 0 { page.definition.to_vec() } else { Vec::new() };
            put_levels(&mut definition, max_definition, page.levels, &mut levels);
        }
        let Some(body) = stored.behind(&levels) else { return Ok(false) };

        if self.open.levels > 0 {
            self.finish_page()?;
        }
        self.compress_waiting()?;
        let values = self.values.pass_page(values, open_bloom(&mut self.bloom, &self.leaf));
        let stats =
            PageStats { rows: page.levels, levels: page.levels, nulls, ..Default::default() };
        let header = self.record(stats, values);
        let kept = frame(header, levels.len() + stored.raw_bytes, &body, &self.spill)?;
        self.copied_bytes += kept.block.len();
        self.push(kept);
        Ok(true)
    }

    /// Notes a finished page, and returns its header.
    fn record(&mut self, mut stats: PageStats, values: PageValues) -> Header {
        (stats.indexed, stats.bounds, stats.nans) = (values.indexed, values.bounds, values.nans);
        stats.unencoded_bytes = values.unencoded_bytes;
        let header = Header {
            kind: header::DATA_PAGE,
            count: stats.levels,
            encoding: if stats.indexed { header::PLAIN_DICTIONARY } else { header::PLAIN },
            level_encodings: [header::RLE; 2],
            ..Header::default()
        };
        self.pages.push(stats);
        header
    }

    fn push(&mut self, page: Compressed) {
        self.compressed_bytes += page.block.len();
        self.history = (self.history.0 + page.raw_bytes, self.history.1 + page.block.len());
        self.compressed.push(page);
    }

    /// Compresses the finished pages, so that only the open one holds raw bytes.
    pub fn compress_waiting(&mut self) -> Result<()> {
        let (codec, spill) = (self.codec, &self.spill);
        let pages = self
            .uncompressed
            .par_drain(..)
            .map(|(header, body)| compress(codec, header, &body, spill));
        pages.collect::<Result<Vec<_>>>()?.into_iter().for_each(|page| self.push(page));
        Ok(())
    }

    /// Ends the chunk, which must hold `rows`, and starts the next.
    pub fn finish(&mut self, rows: usize) -> Result<Chunk> {
        if self.open.levels > 0 {
            self.finish_page()?;
        }
        let values = self.values.finish_chunk(self.bloom.as_mut());
        let has_dictionary = values.dictionary.is_some();
        if let Some((body, count)) = values.dictionary {
            let encoding = header::PLAIN_DICTIONARY;
            self.uncompressed.push((
                Header { kind: header::DICTIONARY_PAGE, count, encoding, ..Header::default() },
                body,
            ));
        }
        self.compress_waiting()?;
        let pages = std::mem::take(&mut self.pages);
        let mut compressed = std::mem::take(&mut self.compressed);
        compressed.rotate_right(usize::from(has_dictionary));
        let encoded_rows: usize = pages.iter().map(|page| page.rows).sum();
        if encoded_rows != rows {
            let column = self.leaf.column.path();
            return Err(Error::internal(format!(
                "column {column} got {encoded_rows} rows of {rows}"
            )));
        }

        let first_data_page = if has_dictionary { compressed[0].block.len() as i64 } else { 0 };
        let (mut offsets, mut offset) = (OffsetIndexBuilder::new(), first_data_page);
        for (page, stored) in pages.iter().zip(&compressed[usize::from(has_dictionary)..]) {
            offsets.append_row_count(page.rows as i64);
            offsets.append_offset_and_size(offset, stored.block.len() as i32);
            offset += stored.block.len() as i64;
        }
        let stats = ChunkStats {
            nulls: pages.iter().map(|page| page.nulls as u64).sum(),
            nans: pages.iter().map(|page| page.nans).sum(),
            bounds: values
                .bounds
                .as_ref()
                .and_then(|b| Some((self.leaf.scalar(&b.min)?, self.leaf.scalar(&b.max)?))),
        };
        let is_byte_array = self.leaf.column.physical_type() == Type::BYTE_ARRAY;
        let page_encodings = page_encodings(&pages, has_dictionary);
        let metadata = ColumnChunkMetaData::builder(self.leaf.column.clone())
            .set_compression(self.codec.recorded())
            .set_encodings(
                page_encodings.iter().map(|stats| stats.encoding).chain([Encoding::RLE]).collect(),
            )
            .set_page_encoding_stats(page_encodings)
            .set_num_values(pages.iter().map(|page| page.levels as i64).sum())
            .set_total_compressed_size(std::mem::take(&mut self.compressed_bytes) as i64)
            .set_total_uncompressed_size(compressed.iter().map(|page| page.raw_bytes as i64).sum())
            .set_dictionary_page_offset(has_dictionary.then_some(0))
            .set_data_page_offset(first_data_page)
            .set_unencoded_byte_array_data_bytes(
                is_byte_array.then(|| pages.iter().map(|page| page.unencoded_bytes as i64).sum()),
            )
            .set_statistics(chunk_statistics(&self.leaf, values.bounds.as_ref(), &stats))
            .build()
            .map_err(|e| Error::internal("cannot describe a column chunk").with_source(e))?;
        let mut bloom = self.bloom.take();
        if let (Some(bloom), Some(options)) = (&mut bloom, self.leaf.bloom) {
            bloom.fold_to_target_fpp(options.false_positive_rate);
        }
        Ok(Chunk {
            body: ChunkBody::Encoded(compressed.into_iter().map(|page| page.block).collect()),
            metadata,
            column_index: column_index(&self.leaf, &pages),
            offset_index: Some(offsets.build()),
            bloom,
            stats,
            copied_bytes: std::mem::take(&mut self.copied_bytes),
        })
    }
}

impl PageSink for ChunkEncoder {
    fn new_dictionary(&mut self, entries: usize) {
        self.values.new_dictionary(entries);
    }

    fn page(&mut self, page: &Page<'_>) -> Result<()> {
        if self.try_to_keep(page)? {
            return Ok(());
        }
        let starts_row = |level: usize| page.repetition.get(level).is_none_or(|depth| *depth == 0);
        let mean_bytes = self.values.mean_bytes(page.values);
        let (mut level, mut value) = (0, 0);
        while level < page.levels {
            // Page indexes need every page to start a row.
            if self.open.levels > 0 && self.is_page_full() && starts_row(level) {
                self.finish_page()?;
            }
            let room = self.page_bytes.saturating_sub(self.values.page_bytes()) / mean_bytes;
            let step = room.min(self.page_rows.saturating_sub(self.open.rows)).clamp(1, SAMPLE);
            let mut end = page.levels.min(level + step);
            while !starts_row(end) {
                end += 1;
            }
            value += self.append(page, level..end, value)?;
            level = end;
        }
        Ok(())
    }
}

fn count_nulls(definition: &[u8], max_definition: u8) -> usize {
    // A required column can come from a file that declares it optional.
    definition.iter().filter(|level| **level < max_definition.max(1)).count()
}

fn open_bloom<'a>(bloom: &'a mut Option<Sbbf>, leaf: &Leaf) -> Option<&'a mut Sbbf> {
    let bytes = leaf.bloom?.max_bytes as usize;
    Some(bloom.get_or_insert_with(|| Sbbf::new_with_num_of_bytes(bytes)))
}
