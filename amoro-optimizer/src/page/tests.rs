use std::sync::Arc;

use amoro_api::Result;
use amoro_fuzz::{fuzz, refusal};
use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, BooleanArray, Int64Array, ListArray, RecordBatch, StringArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{Field, Schema};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use parquet::schema::types::ColumnDescriptor;

use super::codec::{Codec, decompress};
use super::decode::decode_chunk;
use super::header::{self, Header};
use super::walk::checksums_vouch_for;
use super::*;
use crate::Projection;
use crate::fields::with_field_id;
use crate::read::{RowGroup, chunk_range};

const ROWS: usize = 40;
const CODECS: [Codec; 5] =
    [Codec::Snappy, Codec::Lz4Raw, Codec::Gzip(1), Codec::Brotli(1), Codec::Zstd(1)];

fn rows() -> RecordBatch {
    let rows = || (0..ROWS as i32).map(|row| (row % 7 != 3).then_some(row % 5));
    let lists =
        rows().map(|row| row.map(|length| (0..length).map(|item| (item != 1).then_some(item))));
    let columns: [ArrayRef; 4] = [
        Arc::new(Int64Array::from_iter_values(0..ROWS as i64)),
        Arc::new(StringArray::from_iter(rows().map(|row| row.map(|n| "ñ".repeat(n as usize))))),
        Arc::new(BooleanArray::from_iter(rows().map(|row| row.map(|n| n > 1)))),
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists)),
    ];
    let field = |(id, column): (i32, &ArrayRef)| {
        with_field_id(Field::new(format!("c{id}"), column.data_type().clone(), id > 0), id)
    };
    let fields: Vec<_> = (0..).zip(&columns).map(field).collect();
    RecordBatch::try_new(Schema::new(fields).into(), columns.into()).unwrap()
}

/// With no checksums, so that damage reaches the decoder.
fn file(version: WriterVersion, has_dictionaries: bool, codec: Compression) -> Vec<u8> {
    let properties = WriterProperties::builder()
        .set_writer_version(version)
        .set_compression(codec)
        .set_encoding(Encoding::PLAIN)
        .set_column_encoding(
            "c2".into(),
            if has_dictionaries { Encoding::RLE } else { Encoding::PLAIN },
        )
        .set_dictionary_enabled(has_dictionaries)
        .set_statistics_enabled(EnabledStatistics::Page)
        .set_write_page_header_statistics(has_dictionaries)
        .set_write_batch_size(16)
        .set_data_page_row_count_limit(16);
    let mut writer =
        ArrowWriter::try_new(Vec::new(), rows().schema(), Some(properties.build())).unwrap();
    writer.write(&rows()).unwrap();
    writer.into_inner().unwrap()
}

fn open(file: &[u8]) -> Result<RowGroup> {
    RowGroup::first_of(file.to_vec(), &Projection::new(rows().schema()))
}

/// Checks what the encoder relies on.
struct Checker<'a> {
    column: &'a ColumnDescriptor,
    entries: usize,
}

impl Checker<'_> {
    fn count(&self, values: Plain<'_>) -> usize {
        let Some(width) = value_width(self.column) else {
            assert_eq!(values.offsets.last(), Some(&values.data.len()));
            assert!(values.offsets.is_sorted_by(|a, b| a + 4 <= *b));
            return values.offsets.len() - 1;
        };
        assert_eq!(values.data.len() % width, 0);
        values.data.len() / width
    }
}

impl PageSink for Checker<'_> {
    fn new_dictionary(&mut self, entries: usize) {
        self.entries = entries;
    }

    fn page(&mut self, page: &Page<'_>) -> Result<()> {
        assert!(
            [page.repetition, page.definition]
                .iter()
                .all(|levels| [0, page.levels].contains(&levels.len()))
        );
        let deepest = self.column.max_def_level() as u8;
        let nulls = page.definition.iter().filter(|level| **level < deepest).count();
        let values = match page.values {
            Values::Plain(values) => self.count(values),
            Values::Indexed(entries, indices) => {
                assert_eq!(self.count(entries), self.entries);
                assert!(indices.iter().all(|index| (*index as usize) < self.entries));
                indices.len()
            }
        };
        assert_eq!(values + nulls, page.levels);
        page.stored.inspect(|stored| drop(stored.behind(b"levels")));
        Ok(())
    }
}

#[test]
fn fuzz_column_chunks() {
    let (mut chunks, mut samples) = (Vec::new(), Vec::new());
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        let (plain, zstd) = (Compression::UNCOMPRESSED, Codec::Zstd(1).recorded());
        for (has_dictionaries, codec) in [(true, plain), (false, plain), (false, zstd)] {
            let file = file(version, has_dictionaries, codec);
            let group = open(&file).unwrap();
            for (leaf, chunk) in group.metadata().columns().iter().enumerate() {
                let range = chunk_range(chunk).unwrap();
                // A sample's first byte says which chunk it is.
                samples.push(
                    [&[chunks.len() as u8], &file[range.start as usize..range.end as usize]]
                        .concat(),
                );
                chunks.push((group.clone(), leaf, range));
            }
        }
    }
    let live = Some(BooleanBuffer::collect_bool(ROWS, |row| row % 3 > 0));
    let selections = [Selection { rows: 18..30, live }, Selection { rows: 0..ROWS, live: None }];
    fuzz(&samples, |sample| {
        let (which, bytes) = sample.split_first().unwrap_or((&0, &[]));
        let (group, leaf, range) = &chunks[usize::from(*which) % chunks.len()];
        let mut bytes = bytes.to_vec();
        bytes.resize((range.end - range.start) as usize, 0);
        let group = group.holding(range.start, bytes);
        let chunk = group.metadata().column(*leaf);
        let decode = |selection| {
            decode_chunk(
                &group,
                *leaf,
                selection,
                &mut Checker { column: chunk.column_descr(), entries: 0 },
            )
        };
        decode(&selections[0]).and(decode(&selections[1])).and(checksums_vouch_for(&group, chunk))
    });
}

#[test]
fn fuzz_headers() {
    let written = [header::DATA_PAGE, header::DICTIONARY_PAGE].map(|kind| {
        let header = Header {
            kind,
            raw_bytes: 900,
            stored_bytes: 70,
            crc: Some(u32::MAX),
            count: 5,
            ..Header::default()
        };
        let mut bytes = Vec::new();
        header.write(&mut bytes);
        assert_eq!(Header::take(&mut &bytes[..]), Some(header));
        bytes
    });
    let second_version = file(WriterVersion::PARQUET_2_0, false, Compression::UNCOMPRESSED);
    let samples = [&written[0][..], &written[1], &second_version[4..40]];
    fuzz(&samples, |mut bytes| Header::take(&mut bytes).ok_or(()));
}

#[test]
fn fuzz_runs() {
    let values: Vec<u32> = (0..100).map(|at| if at < 40 { 1 } else { at % 2 }).collect();
    let samples = [1, 3, 8, 17, 32].map(|width| {
        let mut bytes = vec![width];
        rle::encode(&values, width.into(), &mut bytes);
        bytes
    });
    fuzz(&samples, |bytes| {
        let (width, runs) = bytes.split_first().unwrap_or((&0, &[]));
        let mut out = Vec::<u32>::new();
        rle::decode(runs, (*width).into(), 100, &mut out).inspect(|()| assert_eq!(out.len(), 100))
    });
}

fn compressed(codec: Codec, raw: &[u8]) -> Vec<u8> {
    let mut stored = Vec::new();
    codec.compress(raw, &mut stored).unwrap();
    stored
}

#[test]
fn fuzz_codecs() {
    let raw = b"one, two, three, and ".repeat(9);
    let sample = |at: usize| {
        [&[at as u8][..], &(raw.len() as u32).to_le_bytes(), &compressed(CODECS[at], &raw)].concat()
    };
    fuzz(&[0, 1, 2, 3, 4].map(sample), |bytes| {
        let ([at, size @ ..], stored) = bytes.split_first_chunk::<5>().ok_or(())?;
        let (codec, size) = (CODECS[usize::from(*at) % CODECS.len()], u32::from_le_bytes(*size));
        decompress(codec.recorded(), stored, size as usize, &mut Vec::new()).map(drop).map_err(drop)
    });
}

#[test]
fn a_large_size_is_believed_only_if_it_is_true() {
    let zeros = vec![0; 9 << 20];
    for codec in CODECS {
        let read = |stored: &[u8], size| {
            decompress(codec.recorded(), stored, size, &mut Vec::new()).map(|raw| raw == zeros)
        };
        assert!(read(&compressed(codec, &zeros), zeros.len()).unwrap());
        let error = refusal(&compressed(codec, b"few"), |stored| read(stored, i32::MAX as usize));
        assert!(error.to_string().contains("does not decompress"));
    }
}

#[test]
fn fuzz_footers() {
    let file = file(WriterVersion::PARQUET_1_0, true, Compression::UNCOMPRESSED);
    let (rest, [length @ .., _, _, _, _]) = file.split_last_chunk::<8>().unwrap();
    let footer = &rest[rest.len() - u32::from_le_bytes(*length) as usize..];
    fuzz(&[footer], |footer| thrift::is_whole(footer).then_some(()).ok_or(()));
}

#[test]
fn a_footer_that_counts_more_than_it_holds_or_nests_without_end_is_refused() {
    // A version, and then a schema of 2^31 - 1 elements.
    for footer in [&b"\x15\x02\x19\xfc\xff\xff\xff\xff\x07"[..], &[0x1c; 100_000]] {
        let file = [b"PAR1", footer, &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat();
        assert!(refusal(&file, open).to_string().contains("footer of /file is damaged"));
    }
}
