//! Reads a column chunk page by page, leaving dictionary indices unexpanded.

use std::cell::RefCell;

use amoro_api::Result;
use parquet::basic::Encoding;
use parquet::file::metadata::ColumnChunkMetaData;

use super::codec::{can_decompress, decompress};
use super::data_page::{Dictionary, PageBuffers, PageSource, split_sections};
use super::stored::Stored;
use super::values::parse_plain;
use super::walk::Pages;
use super::{PageSink, Plain, Selection, damaged, header, value_width};
use crate::read::RowGroup;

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
