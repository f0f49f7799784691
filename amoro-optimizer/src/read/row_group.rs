use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use amoro_api::{Error, Location, Result};
use arrow_schema::{ArrowError, Field, Fields};
use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::reader::{ChunkReader, Length};

use super::file::ParquetFile;
use super::{DataFile, Projection};
use crate::Scalar;
use crate::fields::field_id;
use crate::layout::{Leaf, leaves_of};
use crate::page::Selection;
use crate::write::trusted_stats;

/// One row group of an open file, with those of its bytes that were fetched ahead.
#[derive(Clone)]
pub(crate) struct RowGroup {
    pub(super) file: Arc<ParquetFile>,
    pub(super) index: usize,
    /// The position in the file of its first row.
    pub first_row: u64,
    /// Sorted by offset.
    pub(super) fetched: Arc<[(u64, Bytes)]>,
}

/// Where a chunk lies in its file.
pub(crate) fn chunk_range(chunk: &ColumnChunkMetaData) -> Result<Range<u64>> {
    // Some writers record a dictionary at offset 0 when there is none.
    let dictionary = chunk
        .dictionary_page_offset()
        .filter(|offset| (1..chunk.data_page_offset()).contains(offset));
    let start = u64::try_from(dictionary.unwrap_or(chunk.data_page_offset()));
    match (start, u64::try_from(chunk.compressed_size())) {
        (Ok(start), Ok(length)) if chunk.file_path().is_none() => Ok(start..start + length),
        _ => Err(Error::corrupt("a column lies outside its file")),
    }
}

impl RowGroup {
    pub fn metadata(&self) -> &RowGroupMetaData {
        self.file.metadata.row_group(self.index)
    }

    pub fn rows(&self) -> usize {
        self.metadata().num_rows() as usize
    }

    /// Its size in storage.
    pub fn bytes(&self) -> u64 {
        (self.metadata().compressed_size().max(0) as u64).min(self.file.size)
    }

    pub fn source(&self) -> &DataFile {
        &self.file.source
    }

    /// Its place in its file.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Its file's place in the list that was asked for.
    pub fn file_index(&self) -> usize {
        self.file.index
    }

    pub fn location(&self) -> &Location {
        &self.file.source.location
    }

    pub fn projection(&self) -> &Projection {
        &self.file.projection
    }

    pub fn all_rows(&self) -> Selection {
        Selection { rows: 0..self.rows(), live: None }
    }

    /// The position among the file's top-level columns of one of the table's.
    pub fn root_of(&self, field: &Field) -> Option<usize> {
        self.file.roots.get(&field_id(field)?).copied()
    }

    /// The file's columns, with ids.
    pub fn stored_fields(&self) -> Result<&Fields> {
        Ok(&self.file.arrow().map_err(|e| self.unreadable(e))?.fields)
    }

    /// The footer's bounds of a top-level column; `None` if it has nulls, or any doubt remains.
    pub fn bounds_of(&self, field: &Field) -> Option<(Scalar, Scalar)> {
        let (root, kind) = (self.root_of(field)?, field.data_type());
        let stored = self.stored_fields().ok()?[root].data_type();
        // A time in another unit, for one, has bounds in that unit.
        let is_alike = stored == kind || (stored.is_signed_integer() && kind.is_signed_integer());
        if !is_alike || kind.is_floating() || kind.is_nested() || self.source().converts(field) {
            return None;
        }
        let chunk = self.metadata().column(leaves_of(self.metadata().schema_descr(), root).start);
        let leaf = Leaf { column: chunk.column_descr_ptr(), field_id: 0, bloom: None };
        let bounds = trusted_stats(&leaf, chunk).filter(|stats| stats.nulls == 0)?.bounds?;
        // Text that is marked as JSON has bytes for bounds, which do not compare with text.
        bounds.0.to_array(kind, 1).is_ok().then_some(bounds)
    }

    /// The byte ranges of the columns among `fields`, joined where they touch.
    pub(super) fn ranges_of(&self, fields: &Fields) -> Result<Vec<Range<u64>>> {
        let group = self.metadata();
        let leaves = fields
            .iter()
            .filter_map(|field| self.root_of(field))
            .flat_map(|root| leaves_of(group.schema_descr(), root));
        let ranges = leaves.map(|leaf| chunk_range(group.column(leaf))).collect::<Result<Vec<_>>>();
        let mut ranges = ranges.map_err(|e| e.context(self.location()))?;
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let touches = next.start <= last.end + 4096;
            if touches {
                last.end = last.end.max(next.end);
            }
            touches
        });
        Ok(ranges)
    }

    /// The bytes in memory from `start` on, if there are any.
    fn held_from(&self, start: u64) -> Option<Bytes> {
        let tail = (self.file.size - self.file.tail.len() as u64, &self.file.tail);
        let before = self.fetched.partition_point(|(offset, _)| *offset <= start);
        let fetched = self.fetched[..before].last().map(|(offset, bytes)| (*offset, bytes));
        [tail].into_iter().chain(fetched).find_map(|(offset, bytes)| {
            let skip = start.checked_sub(offset).filter(|skip| *skip < bytes.len() as u64)?;
            Some(bytes.slice(skip as usize..))
        })
    }

    pub(super) fn held(&self, range: &Range<u64>) -> Option<Bytes> {
        let length = (range.end - range.start) as usize;
        self.held_from(range.start)
            .filter(|bytes| bytes.len() >= length)
            .map(|bytes| bytes.slice(..length))
    }

    pub async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        match self.held(&range) {
            Some(bytes) => Ok(bytes),
            None => self.file.fetch(range).await,
        }
    }

    /// For worker threads: blocks on storage if the bytes were too many to fetch ahead.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.held(&range).map_or_else(|| self.file.runtime.block_on(self.file.fetch(range)), Ok)
    }

    /// The file's metadata with its page indexes, and this row group's place in it. May block.
    pub fn page_index(&self) -> Option<(&ParquetMetaData, usize)> {
        let load = || {
            let reader =
                ParquetMetaDataReader::new_with_metadata(self.file.metadata.as_ref().clone());
            let mut reader = reader.with_page_index_policy(PageIndexPolicy::Optional);
            reader.read_page_indexes(self).and_then(|()| reader.finish()).ok()
        };
        Some((self.file.page_index.get_or_init(load).as_ref()?, self.index))
    }

    pub fn unreadable(&self, error: impl Into<ArrowError>) -> Error {
        Error::corrupt(format!("cannot read {}", self.location())).with_source(error.into())
    }
}

impl Length for RowGroup {
    fn len(&self) -> u64 {
        self.file.size
    }
}

impl ChunkReader for RowGroup {
    type T = Tail;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Tail> {
        Ok(Tail { group: self.clone(), position: start, buffered: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        self.read(start..start.saturating_add(length as u64))
            .map_err(|e| ParquetError::External(e.into()))
    }
}

/// The file from some position on. The `parquet` crate reads page headers through this.
pub(crate) struct Tail {
    group: RowGroup,
    position: u64,
    buffered: Bytes,
}

impl Read for Tail {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let size = self.group.file.size;
        if self.buffered.is_empty() && self.position < size {
            let fetch = || self.group.read(self.position..size.min(self.position + 8192));
            self.buffered = self
                .group
                .held_from(self.position)
                .map_or_else(fetch, Ok)
                .map_err(io::Error::other)?;
            self.position += self.buffered.len() as u64;
        }
        let length = out.len().min(self.buffered.len());
        self.buffered.copy_to_slice(&mut out[..length]);
        Ok(length)
    }
}

#[cfg(test)]
impl RowGroup {
    /// The first row group of a file. It holds no bytes but those [given to it](Self::holding).
    pub fn first_of(file: Vec<u8>, projection: &Projection) -> Result<Self> {
        let store = Arc::new(object_store::memory::InMemory::new());
        let context = amoro_api::Context::builder().threads(1).store("file://", store).build()?;
        let source =
            DataFile { records_are_exact: false, ..DataFile::new(Location::parse("/file")?, 0, 0) };
        let job = crate::job::Job::unreserved(Default::default(), &context);
        let mut file =
            tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
                context.storage().write(&source.location, file).await?;
                ParquetFile::open(&job, source, 0, projection, false).await
            })?;
        Arc::get_mut(&mut file).unwrap().tail.clear();
        Ok(Self { file, index: 0, first_row: 0, fetched: Arc::new([]) })
    }

    pub fn holding(&self, start: u64, bytes: Vec<u8>) -> Self {
        Self { fetched: Arc::new([(start, bytes.into())]), ..self.clone() }
    }
}
