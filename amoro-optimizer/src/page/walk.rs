//! Steps through the pages of a column chunk.

use std::ops::Range;

use amoro_api::Result;
use bytes::Bytes;
use parquet::file::metadata::ColumnChunkMetaData;

use super::codec::decompress;
use super::damaged;
use super::header::{self, Header};
use super::values::{parse_plain, value_width};
use crate::read::{RowGroup, chunk_range};

/// Bytes read at once from a chunk that was too large to fetch ahead.
const WINDOW: u64 = 1 << 20;
const MAX_HEADER: u64 = 64 << 20;

pub(super) struct Pages<'a> {
    group: &'a RowGroup,
    rest: Range<u64>,
    /// The first bytes of `rest`.
    window: Bytes,
}

impl<'a> Pages<'a> {
    pub fn new(group: &'a RowGroup, chunk: &ColumnChunkMetaData) -> Result<Self> {
        Ok(Self { group, rest: chunk_range(chunk)?, window: Bytes::new() })
    }

    fn fill(&mut self, bytes: u64) -> Result<()> {
        if (self.window.len() as u64) < bytes {
            let end = self.rest.end.min(self.rest.start + bytes.max(WINDOW));
            self.window = self.group.read(self.rest.start..end)?;
        }
        Ok(())
    }

    pub fn skip(&mut self, bytes: u64) -> Result<()> {
        if bytes > self.rest.end - self.rest.start {
            return Err(damaged("it runs past its column"));
        }
        self.rest.start += bytes;
        self.window = self.window.slice(self.window.len().min(bytes as usize)..);
        Ok(())
    }

    pub fn next_header(&mut self) -> Result<Header> {
        loop {
            let mut input = &self.window[..];
            if let Some(header) = Header::take(&mut input) {
                self.skip((self.window.len() - input.len()) as u64)?;
                return Ok(header);
            }
            let seen = self.window.len() as u64;
            if seen >= MAX_HEADER.min(self.rest.end - self.rest.start) {
                return Err(damaged("its header is unreadable"));
            }
            self.fill(seen * 2 + 1)?;
        }
    }

    pub fn body(&mut self, header: &Header) -> Result<Bytes> {
        self.fill(header.stored_bytes as u64)?;
        let body = self.window.slice(..header.stored_bytes.min(self.window.len()));
        self.skip(header.stored_bytes as u64)?;
        if header.crc.is_some_and(|crc| crc != crc32fast::hash(&body)) {
            return Err(damaged("its checksum is wrong"));
        }
        Ok(body)
    }
}

/// Whether a chunk is shown to be whole without decoding its rows: each page has a checksum, and the
/// headers, which no checksum covers, agree with the footer. A wrong checksum is an error. May block.
pub(crate) fn checksums_vouch_for(group: &RowGroup, chunk: &ColumnChunkMetaData) -> Result<bool> {
    let (column, mut pages) = (chunk.column_descr(), Pages::new(group, chunk)?);
    let Some(mut unseen) = chunk.page_encoding_stats().cloned() else { return Ok(false) };
    let (first, mut levels, mut raw_bytes) = (pages.rest.start, 0, 0);
    while !pages.rest.is_empty() {
        let start = pages.rest.start;
        let header = pages.next_header()?;
        let is_expected = match header.kind {
            header::DICTIONARY_PAGE => start == first,
            header::DATA_PAGE => [column.max_def_level(), column.max_rep_level()]
                .into_iter()
                .zip(header.level_encodings)
                .all(|(max, encoding)| max == 0 || encoding == header::RLE),
            // A version 2 header says more than the footer can confirm.
            _ => false,
        };
        let listed = unseen.iter_mut().find(|listed| {
            (listed.page_type as i32, listed.encoding as i32) == (header.kind, header.encoding)
        });
        match listed {
            Some(listed) if is_expected && header.crc.is_some() => {
                listed.count = listed.count.saturating_sub(1)
            }
            _ => return Ok(false),
        }
        raw_bytes += pages.rest.start - start + header.raw_bytes as u64;
        let body = pages.body(&header)?;
        if header.kind == header::DATA_PAGE {
            levels += header.count as u64;
        } else if !counts_its_entries(&header, &body, chunk)? {
            return Ok(false);
        }
    }
    Ok(unseen.iter().all(|listed| listed.count == 0)
        && (levels, raw_bytes) == (chunk.num_values() as u64, chunk.uncompressed_size() as u64))
}

/// No footer counts a dictionary's entries.
fn counts_its_entries(header: &Header, body: &[u8], chunk: &ColumnChunkMetaData) -> Result<bool> {
    let (column, mut raw, mut offsets) = (chunk.column_descr(), Vec::new(), Vec::new());
    if let Some(width) = value_width(column) {
        return Ok(header.count.checked_mul(width) == Some(header.raw_bytes));
    }
    let raw = decompress(chunk.compression(), body, header.raw_bytes, &mut raw)?;
    Ok(parse_plain(raw, column, header, header.count, &mut offsets)?.data.len() == raw.len())
}
