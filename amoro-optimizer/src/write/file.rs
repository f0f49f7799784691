//! Lays chunks out in one Parquet file and writes its footer.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::sync::Arc;

use amoro_api::{Error, Location, Properties, Result};
use bytes::Bytes;
use parquet::basic::Type;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    FileMetaData, KeyValue, ParquetMetaDataBuilder, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::writer::TrackedWrite;

use super::upload::Upload;
use super::{ColumnMetrics, WrittenFile};
use crate::Scalar;
use crate::encode::{Chunk, ChunkBody};
use crate::job::Job;
use crate::layout::{Layout, Leaf};

const CREATED_BY: &str = concat!("amoro-rs version ", env!("CARGO_PKG_VERSION"));
const COPY_STEP: u64 = 4 << 20;

pub(super) struct FileWriter {
    job: Arc<Job>,
    layout: Arc<Layout>,
    pub upload: Upload,
    row_groups: Vec<RowGroupMetaData>,
    column_indexes: Vec<Vec<ColumnIndexMetaData>>,
    offset_indexes: Vec<Vec<Option<OffsetIndexMetaData>>>,
    columns: BTreeMap<i32, ColumnMetrics>,
    /// Columns in which some chunk's values have no usable bounds.
    unbounded: HashSet<i32>,
}

impl FileWriter {
    pub fn new(job: &Arc<Job>, layout: &Arc<Layout>, location: Location) -> Self {
        Self {
            job: job.clone(),
            layout: layout.clone(),
            upload: Upload::new(job, location),
            row_groups: Vec::new(),
            column_indexes: Vec::new(),
            offset_indexes: Vec::new(),
            columns: BTreeMap::new(),
            unbounded: HashSet::new(),
        }
    }

    pub fn row_groups(&self) -> usize {
        self.row_groups.len()
    }

    async fn start(&mut self) -> Result<()> {
        if self.upload.position == 0 {
            self.upload.push(Bytes::from_static(b"PAR1")).await?;
        }
        Ok(())
    }

    /// `chunks` are those of the layout's leaves, in order.
    pub async fn append_row_group(&mut self, rows: usize, chunks: Vec<Chunk>) -> Result<()> {
        self.start().await?;
        let (layout, first_byte) = (self.layout.clone(), self.upload.position as i64);
        let mut columns = Vec::new();
        let mut column_indexes = Vec::new();
        let mut offset_indexes = Vec::new();
        let mut raw_bytes = 0;
        for (mut chunk, leaf) in chunks.into_iter().zip(layout.leaves()) {
            self.measure(leaf, &chunk);
            self.job.count(|work| work.bytes_copied += chunk.copied_bytes);
            let start = self.upload.position as i64;
            self.push_body(chunk.body).await?;
            let pages = chunk.offset_index.iter_mut().flat_map(|index| &mut index.page_locations);
            pages.for_each(|page| page.offset += start);
            raw_bytes += chunk.metadata.uncompressed_size();
            let dictionary = chunk.metadata.dictionary_page_offset();
            let data = chunk.metadata.data_page_offset();
            let placed = chunk
                .metadata
                .into_builder()
                .set_dictionary_page_offset(dictionary.map(|offset| offset + start));
            columns.push((placed.set_data_page_offset(data + start), chunk.bloom));
            column_indexes.push(chunk.column_index);
            offset_indexes.push(chunk.offset_index);
        }
        let mut described = Vec::new();
        for (mut column, bloom) in columns {
            if let Some(bloom) = bloom {
                let mut bytes = Vec::new();
                bloom.write(&mut bytes).map_err(undescribable)?;
                column = column
                    .set_bloom_filter_offset(Some(self.upload.position as i64))
                    .set_bloom_filter_length(Some(bytes.len() as i32));
                self.upload.push(bytes.into()).await?;
            }
            described.push(column.build().map_err(undescribable)?);
        }
        let row_group = RowGroupMetaData::builder(layout.parquet().clone())
            .set_column_metadata(described)
            .set_num_rows(rows as i64)
            .set_total_byte_size(raw_bytes)
            .set_file_offset(first_byte)
            .set_ordinal(self.row_groups.len() as i16);
        self.row_groups.push(row_group.build().map_err(undescribable)?);
        self.column_indexes.push(column_indexes);
        self.offset_indexes.push(offset_indexes);
        Ok(())
    }

    async fn push_body(&mut self, body: ChunkBody) -> Result<()> {
        match body {
            ChunkBody::Encoded(pages) => {
                for page in pages {
                    self.upload.push(page.fetch().await?).await?;
                }
            }
            ChunkBody::Copied(group, range) => {
                for start in range.clone().step_by(COPY_STEP as usize) {
                    self.upload
                        .push(group.fetch(start..range.end.min(start + COPY_STEP)).await?)
                        .await?;
                }
            }
        }
        Ok(())
    }

    fn measure(&mut self, leaf: &Leaf, chunk: &Chunk) {
        let (metrics, stats) = (self.columns.entry(leaf.field_id).or_default(), &chunk.stats);
        let values = chunk.metadata.num_values() as u64;
        metrics.repeated = leaf.column.max_rep_level() > 0;
        metrics.bytes += chunk.metadata.compressed_size() as u64;
        metrics.values += values;
        metrics.nulls += stats.nulls;
        if matches!(leaf.column.physical_type(), Type::FLOAT | Type::DOUBLE) {
            *metrics.nans.get_or_insert(0) += stats.nans;
        }
        if stats.bounds.is_none() && values > stats.nulls + stats.nans {
            self.unbounded.insert(leaf.field_id);
        }
        let widen = |a: (Scalar, Scalar), b: (Scalar, Scalar)| (a.0.min(b.0), a.1.max(b.1));
        let bounds = metrics.bounds.take().into_iter().chain(stats.bounds.clone()).reduce(widen);
        metrics.bounds = bounds.filter(|_| !self.unbounded.contains(&leaf.field_id));
    }

    pub async fn finish(
        &mut self,
        partition: &[Scalar],
        digest: Properties,
    ) -> Result<WrittenFile> {
        self.start().await?;
        let pairs = self.layout.options().footer.clone().into_iter().chain(digest);
        let digest = Vec::from_iter(pairs.map(|(key, value)| KeyValue::new(key, value)));
        let row_groups = std::mem::take(&mut self.row_groups);
        let records: i64 = row_groups.iter().map(RowGroupMetaData::num_rows).sum();
        let row_group_offsets = row_groups
            .iter()
            .filter_map(|group| group.file_offset())
            .map(|offset| offset as u64)
            .collect();
        let file = FileMetaData::new(
            1,
            records,
            Some(CREATED_BY.into()),
            Some(digest).filter(|digest| !digest.is_empty()),
            self.layout.recorded()?,
            None,
        );
        let mut metadata = ParquetMetaDataBuilder::new(file).set_row_groups(row_groups);
        // Readers expect page indexes on all chunks or on none, and a copied chunk may lack them.
        let offsets = self
            .offset_indexes
            .drain(..)
            .map(|group| group.into_iter().collect())
            .collect::<Option<Vec<_>>>();
        if offsets.is_some() {
            metadata = metadata
                .set_offset_index(offsets)
                .set_column_index(Some(std::mem::take(&mut self.column_indexes)));
        }
        let footer = footer_at(self.upload.position, metadata).map_err(undescribable)?;
        self.upload.push(footer.into()).await?;
        self.upload.finish().await?;

        let (bytes, records) = (self.upload.position, records as u64);
        self.job.count(|work| work.bytes_written += bytes);
        let (location, columns) = (self.upload.location.clone(), std::mem::take(&mut self.columns));
        Ok(WrittenFile {
            location,
            partition: partition.to_vec(),
            bytes,
            records,
            row_group_offsets,
            columns,
        })
    }
}

fn undescribable(error: ParquetError) -> Error {
    Error::internal("cannot write a Parquet footer").with_source(error)
}

/// The page indexes and footer of a file that has `position` bytes so far.
fn footer_at(position: u64, metadata: ParquetMetaDataBuilder) -> Result<Vec<u8>, ParquetError> {
    /// Keeps all but the first bytes written.
    struct After<'a>(u64, &'a mut Vec<u8>);

    impl Write for After<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let skipped = self.0.min(bytes.len() as u64);
            self.0 -= skipped;
            self.1.extend_from_slice(&bytes[skipped as usize..]);
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    // The writer takes offsets from the bytes that it has seen, and cannot be told to start later.
    static FILLER: [u8; 1 << 16] = [0; 1 << 16];
    let mut footer = Vec::new();
    let mut sink = TrackedWrite::new(After(position, &mut footer));
    for start in (0..position).step_by(FILLER.len()) {
        sink.write_all(&FILLER[..FILLER.len().min((position - start) as usize)])?;
    }
    ParquetMetaDataWriter::new_with_tracked(sink, &metadata.build()).finish()?;
    Ok(footer)
}
