//! Reads a column chunk page by page, leaving dictionary indices unexpanded.

use std::cell::RefCell;
use std::ops::Range;

use amoro_api::Result;
use arrow_buffer::BooleanBuffer;
use arrow_buffer::bit_chunk_iterator::BitChunks;
use parquet::basic::{ConvertedType, Encoding, Type};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescriptor;

use super::codec::{can_decompress, decompress};
use super::header::{self, Header};
use super::stored::Stored;
use super::walk::Pages;
use super::{damaged, rle};
use crate::read::RowGroup;

/// Values in Parquet's plain encoding, except that a boolean takes a byte.
#[derive(Clone, Copy)]
pub(crate) struct Plain<'a> {
    pub data: &'a [u8],
    /// For byte arrays only: where each value's length prefix starts, and then the end.
    pub offsets: &'a [usize],
}

#[derive(Clone, Copy)]
pub(crate) enum Values<'a> {
    Plain(Plain<'a>),
    /// Indices, all in range, into the dictionary that was last announced.
    Indexed(Plain<'a>, &'a [u32]),
}

/// A run of a leaf column's levels and its non-null values.
pub(crate) struct Page<'a> {
    pub levels: usize,
    /// Empty if the column does not repeat.
    pub repetition: &'a [u8],
    /// Empty if no value is null.
    pub definition: &'a [u8],
    pub values: Values<'a>,
    /// The same plain values as their file holds them, if they could be a page as they are.
    pub stored: Option<Stored<'a>>,
}

/// Takes the pages of a chunk.
pub(crate) trait PageSink {
    /// Later pages index a new dictionary of this many entries.
    fn new_dictionary(&mut self, entries: usize);

    fn page(&mut self, page: &Page<'_>) -> Result<()>;
}

/// The rows of a row group to decode.
#[derive(Clone)]
pub(crate) struct Selection {
    pub rows: Range<usize>,
    /// One bit for each row of the whole row group; `None` keeps all.
    pub live: Option<BooleanBuffer>,
}

/// The bytes of a plain value; `None` for byte arrays.
pub(crate) fn value_width(column: &ColumnDescriptor) -> Option<usize> {
    match column.physical_type() {
        Type::BOOLEAN => Some(1),
        Type::INT32 | Type::FLOAT => Some(4),
        Type::INT64 | Type::DOUBLE => Some(8),
        Type::INT96 => Some(12),
        Type::FIXED_LEN_BYTE_ARRAY => Some(column.type_length() as usize),
        Type::BYTE_ARRAY => None,
    }
}

/// Whether [`decode_chunk`] knows the chunk's codec and encodings.
pub(crate) fn can_decode(chunk: &ColumnChunkMetaData) -> bool {
    let column = chunk.column_descr();
    #[allow(deprecated)]
    let known = |encoding| match encoding {
        Encoding::PLAIN | Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY | Encoding::RLE => {
            true
        }
        // Java lists this for levels that a column does not have.
        Encoding::BIT_PACKED => {
            column.max_def_level() == 0
                || (column.max_rep_level() == 0
                    && chunk.encodings().any(|other| other == Encoding::RLE))
        }
        _ => false,
    };
    can_decompress(chunk.compression()) && chunk.encodings().all(known)
}

/// About the memory that a chunk's values take once they are expanded. May block.
pub(crate) fn expanded_bytes(group: &RowGroup, chunk: &ColumnChunkMetaData) -> f64 {
    let (stored, values) = (chunk.uncompressed_size() as f64, chunk.num_values() as f64);
    let by_dictionary = || {
        let header = Pages::new(group, chunk).ok()?.next_header().ok()?;
        (header.kind == header::DICTIONARY_PAGE)
            .then(|| values * header.raw_bytes as f64 / header.count.max(1) as f64)
    };
    match (value_width(chunk.column_descr()), chunk.unencoded_byte_array_data_bytes()) {
        (Some(width), _) => values * width as f64,
        (None, Some(bytes)) => bytes as f64 + 4.0 * values,
        (None, None) => by_dictionary().unwrap_or(0.0).max(stored),
    }
}

#[derive(Default)]
struct Buffers {
    raw: Vec<u8>,
    dictionary: Vec<u8>,
    dictionary_offsets: Vec<usize>,
    page: PageBuffers,
}

#[derive(Default)]
struct PageBuffers {
    repetition: Vec<u8>,
    definition: Vec<u8>,
    indices: Vec<u32>,
    booleans: Vec<u8>,
    offsets: Vec<usize>,
    keep: Vec<bool>,
    kept: Vec<u8>,
}

thread_local! {
    static SPARE_BUFFERS: RefCell<Vec<Buffers>> = RefCell::default();
}

/// Hands the selected rows of one leaf column to `sink`.
pub(crate) fn decode_chunk(
    group: &RowGroup,
    leaf: usize,
    selection: &Selection,
    sink: &mut dyn PageSink,
) -> Result<()> {
    // Taken, not borrowed: while a sink waits for a helper, this thread may decode another chunk.
    let mut buffers = SPARE_BUFFERS.with_borrow_mut(Vec::pop).unwrap_or_default();
    let result = decode_pages(group, leaf, selection, sink, &mut buffers);
    if buffers.raw.len() + buffers.dictionary.len() <= 8 << 20 {
        SPARE_BUFFERS.with_borrow_mut(|spare| spare.push(buffers));
    }
    result
}

fn decode_pages(
    group: &RowGroup,
    leaf: usize,
    selection: &Selection,
    sink: &mut dyn PageSink,
    buffers: &mut Buffers,
) -> Result<()> {
    let chunk = group.metadata().column(leaf);
    let (column, codec) = (chunk.column_descr(), chunk.compression());
    let repeats = column.max_rep_level() > 0;
    let mut pages = Pages::new(group, chunk)?;
    let mut dictionary = None;
    let (mut levels, mut rows) = (0, 0);
    while levels < chunk.num_values() as usize {
        // A repeated column's last row can go on in the next page.
        if rows >= selection.rows.end + usize::from(repeats) && selection.rows.end < group.rows() {
            return Ok(());
        }
        let header = pages.next_header()?;
        if header.kind == header::DICTIONARY_PAGE {
            let stored = pages.body(&header)?;
            let raw = decompress(codec, &stored, header.raw_bytes, &mut buffers.raw)?;
            let entries =
                parse_plain(raw, column, &header, header.count, &mut buffers.dictionary_offsets)?;
            buffers.dictionary.clear();
            buffers.dictionary.extend_from_slice(entries.data);
            let is_exact = entries.data.len() == raw.len();
            dictionary = Some((header.count, is_exact.then(|| stored.clone())));
            sink.new_dictionary(header.count);
            continue;
        }
        if !matches!(header.kind, header::DATA_PAGE | header::DATA_PAGE_V2) {
            pages.skip(header.stored_bytes as u64)?;
            continue;
        }
        levels += header.count;
        if levels > chunk.num_values() as usize || (!repeats && levels > group.rows()) {
            return Err(damaged("more values than the footer counts"));
        }
        if !repeats && levels <= selection.rows.start {
            rows = levels;
            pages.skip(header.stored_bytes as u64)?;
            continue;
        }
        let stored = pages.body(&header)?;
        let sections = split_sections(&header, &stored, chunk, &mut buffers.raw)?;
        let entries = Plain { data: &buffers.dictionary, offsets: &buffers.dictionary_offsets };
        let source = PageSource {
            header: &header,
            column,
            sections,
            stored: Stored::of_data_page(&header, &stored, chunk),
            dictionary: dictionary.as_ref().map(|(size, body)| Dictionary {
                entries,
                size: *size,
                stored: body
                    .as_ref()
                    .map(|body| Stored::of_values(codec, body, entries.data.len())),
            }),
        };
        sink.page(&buffers.page.decode(&source, selection, &mut rows)?)?;
    }
    if rows == group.rows() {
        Ok(())
    } else {
        Err(damaged("not as many rows as the footer counts"))
    }
}

/// A data page's repetition levels, definition levels and values.
fn split_sections<'a>(
    header: &Header,
    mut stored: &'a [u8],
    chunk: &ColumnChunkMetaData,
    buffer: &'a mut Vec<u8>,
) -> Result<[&'a [u8]; 3]> {
    let cut = || damaged("its levels are cut short");
    if header.kind == header::DATA_PAGE_V2 {
        let repetition = stored.split_off(..header.level_bytes[1]).ok_or_else(cut)?;
        let definition = stored.split_off(..header.level_bytes[0]).ok_or_else(cut)?;
        let raw_bytes =
            header.raw_bytes.checked_sub(repetition.len() + definition.len()).ok_or_else(cut)?;
        let values = if header.values_are_raw {
            stored
        } else {
            decompress(chunk.compression(), stored, raw_bytes, buffer)?
        };
        return Ok([repetition, definition, values]);
    }
    let mut raw = decompress(chunk.compression(), stored, header.raw_bytes, buffer)?;
    let mut levels = |max_level, encoding| match (max_level, encoding) {
        (0, _) => Ok(&[][..]),
        (_, header::RLE) => take_prefixed(&mut raw).ok_or_else(cut),
        _ => Err(damaged("a level encoding that the footer does not list")),
    };
    let repetition = levels(chunk.column_descr().max_rep_level(), header.level_encodings[1])?;
    let definition = levels(chunk.column_descr().max_def_level(), header.level_encodings[0])?;
    Ok([repetition, definition, raw])
}

fn take_prefixed<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = input.split_first_chunk()?;
    let value;
    (value, *input) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    Some(value)
}

pub(super) fn parse_plain<'a>(
    raw: &'a [u8],
    column: &ColumnDescriptor,
    header: &Header,
    count: usize,
    offsets: &'a mut Vec<usize>,
) -> Result<Plain<'a>> {
    let cut = || damaged("its values are cut short");
    offsets.clear();
    let end = match value_width(column) {
        Some(width) => count * width,
        None => {
            let mut rest = raw;
            offsets.push(0);
            for _ in 0..count {
                take_prefixed(&mut rest).ok_or_else(cut)?;
                offsets.push(raw.len() - rest.len());
            }
            raw.len() - rest.len()
        }
    };
    let data = raw.get(..end).ok_or_else(cut)?;
    // Under a checksum, such bytes are what their writer meant, and Spark allows them.
    let is_unchecked_text = header.crc.is_none() && column.converted_type() == ConvertedType::UTF8;
    let is_text = |ends: &[usize]| str::from_utf8(&data[ends[0] + 4..ends[1]]).is_ok();
    if is_unchecked_text && !data.is_ascii() && !offsets.windows(2).all(is_text) {
        return Err(damaged("its text is not UTF-8"));
    }
    Ok(Plain { data, offsets })
}

struct PageSource<'a> {
    header: &'a Header,
    column: &'a ColumnDescriptor,
    sections: [&'a [u8]; 3],
    stored: Option<Stored<'a>>,
    dictionary: Option<Dictionary<'a>>,
}

#[derive(Clone, Copy)]
struct Dictionary<'a> {
    entries: Plain<'a>,
    size: usize,
    stored: Option<Stored<'a>>,
}

impl PageBuffers {
    /// Decodes the selected part of a page. `rows` counts the rows begun in the chunk so far.
    fn decode<'a>(
        &'a mut self,
        source: &PageSource<'a>,
        selection: &Selection,
        rows: &mut usize,
    ) -> Result<Page<'a>> {
        let PageSource { header, column, sections: [_, _, mut raw], dictionary, .. } = *source;
        let count = self.decode_levels(source)?;
        // Some writers count no nulls, and they differ on what a nested column's are.
        let [nulls, page_rows] = header.nulls_and_rows;
        let is_flat = column.path().parts().len() == 1 && column.max_rep_level() == 0;
        if header.kind == header::DATA_PAGE_V2
            && is_flat
            && (nulls > header.count - count || page_rows != header.count)
        {
            return Err(damaged("its header miscounts its rows or nulls"));
        }
        let levels =
            self.select_levels(header.count, column.max_def_level() as u8, selection, rows)?;
        let filtered = levels < header.count;

        let mut stored = None;
        let values = match (header.encoding, column.physical_type()) {
            (header::PLAIN | header::PLAIN_DICTIONARY | header::RLE_DICTIONARY, _)
            | (header::RLE, Type::BOOLEAN)
                if count == 0 =>
            {
                Values::Plain(Plain { data: &[], offsets: &[0] })
            }
            (header::PLAIN_DICTIONARY | header::RLE_DICTIONARY, _) => {
                let Dictionary { entries, size, stored: stored_entries } =
                    dictionary.ok_or_else(|| damaged("its dictionary is missing"))?;
                let width = raw.split_off_first().ok_or_else(|| damaged("it has no indices"))?;
                rle::decode(raw, usize::from(*width), count, &mut self.indices)?;
                if rle::highest(&self.indices) as usize >= size {
                    return Err(damaged("an index lies outside its dictionary"));
                }
                if filtered {
                    retain(&mut self.indices, &self.keep);
                }
                // Where no value repeats, the dictionary is the page's values, in their order.
                if self.indices.len() == size && self.indices.iter().copied().eq(0..size as u32) {
                    stored = stored_entries;
                    Values::Plain(entries)
                } else {
                    Values::Indexed(entries, &self.indices)
                }
            }
            (header::PLAIN | header::RLE, Type::BOOLEAN) => {
                decode_booleans(raw, header.encoding, count, &mut self.booleans)?;
                if filtered {
                    retain(&mut self.booleans, &self.keep);
                }
                Values::Plain(Plain { data: &self.booleans, offsets: &[] })
            }
            (header::PLAIN, _) => {
                let mut data =
                    &raw[..parse_plain(raw, column, header, count, &mut self.offsets)?.data.len()];
                if filtered {
                    retain_plain(
                        data,
                        value_width(column),
                        &self.keep,
                        &mut self.offsets,
                        &mut self.kept,
                    );
                    data = &self.kept;
                } else if data.len() == raw.len() {
                    stored = source.stored;
                }
                Values::Plain(Plain { data, offsets: &self.offsets })
            }
            _ => return Err(damaged("an encoding that the footer does not list")),
        };
        Ok(Page {
            levels,
            repetition: &self.repetition,
            definition: &self.definition,
            values,
            stored,
        })
    }

    /// Returns the number of non-null values.
    fn decode_levels(&mut self, source: &PageSource<'_>) -> Result<usize> {
        let count = source.header.count;
        let decode = |input, max: u8, out: &mut Vec<u8>| {
            rle::decode(input, rle::bit_width(max.into()), count, out)?;
            if rle::highest(out) <= max.into() {
                Ok(())
            } else {
                Err(damaged("a level is too deep"))
            }
        };
        self.repetition.clear();
        self.definition.clear();
        let (max_repetition, max_definition) =
            (source.column.max_rep_level() as u8, source.column.max_def_level() as u8);
        if max_repetition > 0 {
            decode(source.sections[0], max_repetition, &mut self.repetition)?;
        }
        if max_definition == 0 || rle::is_run_of(source.sections[1], max_definition, count) {
            return Ok(count);
        }
        decode(source.sections[1], max_definition, &mut self.definition)?;
        Ok(self.definition.iter().filter(|level| **level == max_definition).count())
    }

    /// Drops the levels of unselected rows and returns how many remain. If any went, `keep` then
    /// says which values stay.
    fn select_levels(
        &mut self,
        levels: usize,
        max_definition: u8,
        selection: &Selection,
        rows: &mut usize,
    ) -> Result<usize> {
        let first = *rows;
        let continues = self.repetition.first().is_some_and(|level| *level > 0);
        *rows += levels - self.repetition.iter().filter(|level| **level > 0).count();
        let from = first
            .checked_sub(usize::from(continues))
            .ok_or_else(|| damaged("it starts inside a row"))?;
        let Selection { rows: wanted, live } = selection;
        if live.is_none() && wanted.start <= from && *rows <= wanted.end {
            return Ok(levels);
        }

        let selected =
            |row: usize| wanted.contains(&row) && live.as_ref().is_none_or(|live| live.value(row));
        self.keep.clear();
        if self.repetition.is_empty() {
            let count = *rows - first;
            self.keep.resize(count.next_multiple_of(64), true);
            if let Some(live) = live.as_ref().filter(|_| count > 0) {
                let words = BitChunks::new(live.values(), live.offset() + first, count);
                for (keep, word) in
                    self.keep.as_chunks_mut::<64>().0.iter_mut().zip(words.iter_padded())
                {
                    *keep = std::array::from_fn(|bit| word >> bit & 1 == 1);
                }
            }
            self.keep.truncate(count);
            self.keep[..wanted.start.saturating_sub(first).min(count)].fill(false);
            self.keep[wanted.end.saturating_sub(first).min(count)..].fill(false);
        } else {
            let mut begun = first;
            self.keep.extend(self.repetition.iter().map(|level| {
                begun += usize::from(*level == 0);
                selected(begun - 1)
            }));
            retain(&mut self.repetition, &self.keep);
        }
        let kept = self.keep.iter().filter(|keep| **keep).count();
        if !self.definition.is_empty() {
            let present: Vec<_> =
                self.definition.iter().map(|level| *level == max_definition).collect();
            retain(&mut self.definition, &self.keep);
            retain(&mut self.keep, &present);
        }
        Ok(kept)
    }
}

fn decode_booleans(mut raw: &[u8], encoding: i32, count: usize, out: &mut Vec<u8>) -> Result<()> {
    let cut = || damaged("its values are cut short");
    if encoding == header::RLE {
        rle::decode(take_prefixed(&mut raw).ok_or_else(cut)?, 1, count, out)?;
        out.iter_mut().for_each(|value| *value &= 1);
        return Ok(());
    }
    let bits = raw.get(..count.div_ceil(8)).ok_or_else(cut)?;
    out.clear();
    out.extend((0..count).map(|index| bits[index / 8] >> (index % 8) & 1));
    Ok(())
}

// Free of branches, since scattered deletes defeat the branch predictor.
fn retain<T: Copy>(values: &mut Vec<T>, keep: &[bool]) {
    let mut kept = 0;
    for (index, keep) in keep[..values.len()].iter().enumerate() {
        values[kept] = values[index];
        kept += usize::from(*keep);
    }
    values.truncate(kept);
}

fn retain_plain(
    data: &[u8],
    width: Option<usize>,
    keep: &[bool],
    offsets: &mut Vec<usize>,
    out: &mut Vec<u8>,
) {
    out.clear();
    let (mut start, mut kept) = (0, 0);
    for run in keep.chunk_by(|a, b| a == b) {
        let end = start + run.len();
        match width {
            _ if !run[0] => {}
            Some(width) => out.extend_from_slice(&data[start * width..end * width]),
            None => {
                let dropped = offsets[start] - out.len();
                out.extend_from_slice(&data[offsets[start]..offsets[end]]);
                for index in start..end {
                    offsets[kept] = offsets[index] - dropped;
                    kept += 1;
                }
            }
        }
        start = end;
    }
    if width.is_none() {
        offsets.truncate(kept);
        offsets.push(out.len());
    }
}
