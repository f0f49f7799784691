//! Pages and chunks that reach the output without being compressed again.

use std::fs;

use amoro::arrow_array::RecordBatch;
use amoro::{FileKind, NewTable, Optimize, OptimizeMode, WriteMode};
use arrow_select::concat::concat_batches;
use fastrand::Rng;
use parquet::basic::{Compression, Encoding};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::pipeline::{COPY_FROM, all_types, noise, random_rows};
use crate::support::{Fixture, footer, optimize, overwrite, rows};

const COPYING: &str = "self-optimizing.rewrite.use-parquet-row-group-merge.enabled";
const CODEC: &str = "write.parquet.compression-codec";
const LEVEL: &str = "write.parquet.compression-level";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";

/// Files of every type, whose pages have about 100 rows. The seed alone decides their content.
async fn varied_files(seed: u64, codec: Compression) -> Fixture {
    let mut random = Rng::with_seed(seed);
    let fixture = Fixture::create(NewTable::new("iceberg", all_types()).with_key(["id"])).await;
    let (schema, mut next) = (fixture.table.describe().await.unwrap().schema, 0);
    for file in 0..8 {
        let batch = random_rows(&schema, next..next + random.i64(1..250), &mut random);
        next += batch.num_rows() as i64;
        fixture.write(batch.clone(), WriteMode::Append).await;
        let properties = WriterProperties::builder()
            .set_writer_version([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][file % 2])
            .set_encoding(Encoding::PLAIN)
            .set_compression(codec)
            .set_dictionary_enabled(file % 4 > 1)
            .set_write_batch_size(100)
            .set_data_page_row_count_limit(100)
            .set_max_row_group_row_count(Some([100, 5000][random.usize(..2)]));
        overwrite(fixture.files(FileKind::Data).await.last().unwrap(), &batch, properties.build());
    }
    fixture.delete([random.i64(0..next)], 0).await;
    fixture
}

#[tokio::test]
async fn kept_pages_give_the_rows_and_statistics_of_the_plain_path() {
    let codecs = [
        ("zstd", Compression::ZSTD(Default::default())),
        ("snappy", Compression::SNAPPY),
        ("gzip", Compression::GZIP(Default::default())),
        ("zstd", Compression::ZSTD(Default::default())),
        ("lz4_raw", Compression::LZ4_RAW),
        ("brotli", Compression::BROTLI(Default::default())),
        ("uncompressed", Compression::UNCOMPRESSED),
    ];
    for (seed, (name, codec)) in (0..).zip(codecs) {
        let mut results = Vec::new();
        for copying in ["true", "false"] {
            let fixture = varied_files(seed, codec).await;
            let settings = [
                (COPYING, copying),
                (CODEC, name),
                ("write.parquet.page-row-limit", "100"),
                ("write.parquet.dict-size-bytes", "100"),
                ("write.parquet.bloom-filter-enabled.column.id", "true"),
            ];
            let before = fixture.rows().await;
            let work = optimize(&fixture.with(&settings).await, OptimizeMode::Full).await.work;
            assert_eq!(work.bytes_copied > 0, copying == "true", "{name}");
            assert!(fixture.rows().await == before, "{name}");

            let path = fixture.files(FileKind::Data).await.remove(0);
            let (output, bytes) = (footer(&path), fs::read(&path).unwrap());
            let (chunks, id) = (output.row_group(0).columns(), output.row_group(0).column(0));
            let bloom = &bytes[id.bloom_filter_offset().unwrap() as usize..]
                [..id.bloom_filter_length().unwrap() as usize];
            let described = chunks.iter().map(|chunk| {
                (chunk.statistics().cloned(), chunk.unencoded_byte_array_data_bytes())
            });
            results.push((described.collect::<Vec<_>>(), bloom.to_vec()));

            // Ids ascend and one is missing, so a page's bounds show how many rows it has.
            let ColumnIndexMetaData::INT64(bounds) = &output.column_index().unwrap()[0][0] else {
                panic!("the ids have no page index")
            };
            let pages = &output.offset_index().unwrap()[0][0].page_locations;
            for (at, page) in pages.iter().enumerate() {
                let end = pages.get(at + 1).map_or(id.num_values(), |next| next.first_row_index);
                assert!((0..=1).contains(&(bounds.min_value(at).unwrap() - page.first_row_index)));
                assert!((0..=1).contains(&(bounds.max_value(at).unwrap() + 1 - end)));
            }
        }
        assert_eq!(results[0], results[1], "{name}");
    }
}

#[tokio::test]
async fn tiny_and_poorly_compressed_pages_are_compressed_again() {
    for (rows, level, keeps) in [(6000, "3", true), (6000, "-5", false), (2000, "3", false)] {
        let fixture = Fixture::create(Fixture::keyed().with_property(LEVEL, level)).await;
        for file in 0..4 {
            fixture.write(noise(file * rows..(file + 1) * rows, 10), WriteMode::Append).await;
        }
        let work = optimize(&fixture.with(&[(LEVEL, "3")]).await, OptimizeMode::Minor).await.work;
        assert_eq!(work.bytes_copied > 0, keeps, "{rows} rows at level {level}");
    }
}

#[tokio::test]
async fn a_few_rows_between_kept_pages_make_no_page_of_their_own() {
    let (fixture, mut next) = (Fixture::create(Fixture::keyed()).await, 0);
    for rows in [6000, 6000, 3, 6000, 3, 6000, 6000] {
        fixture.write(noise(next..next + rows, 10), WriteMode::Append).await;
        next += rows;
    }
    assert!(optimize(&fixture.table, OptimizeMode::Minor).await.work.bytes_copied > 0);
    let output = footer(&fixture.files(FileKind::Data).await[0]);
    let pages = &output.offset_index().unwrap()[0][2].page_locations;
    let starts = Vec::from_iter(pages.iter().map(|page| page.first_row_index));
    assert_eq!(starts, [0, 6000, 12_000, 18_003, 24_006]);
}

/// Two files whose `value` has a dictionary, with the path and the bytes of the second. Its pages are
/// ours, with checksums, or of version 2 and without.
async fn two_files_of_labels(is_ours: bool) -> (Fixture, String, Vec<u8>) {
    let fixture = Fixture::create(Fixture::keyed()).await;
    let schema = fixture.table.describe().await.unwrap().schema;
    let labels = |first: i64| {
        let lots = [rows(first..first + 50, 0, "a"), rows(first + 50..first + 100, 0, "b")];
        concat_batches(&schema, &lots).unwrap()
    };
    for first in [0, 100] {
        fixture.write(labels(first), WriteMode::Append).await;
    }
    let path = fixture.files(FileKind::Data).await.remove(1);
    if !is_ours {
        let properties = WriterProperties::builder()
            .set_writer_version(WriterVersion::PARQUET_2_0)
            .set_encoding(Encoding::PLAIN)
            .set_compression(Compression::ZSTD(Default::default()));
        overwrite(&path, &labels(100), properties.build());
    }
    let bytes = fs::read(&path).unwrap();
    (fixture, path, bytes)
}

#[tokio::test]
async fn a_damaged_header_is_refused_or_does_no_harm() {
    for is_ours in [true, false] {
        let (mut fixture, mut path, mut whole) = two_files_of_labels(is_ours).await;
        let expected = fixture.rows().await;
        let chunk = footer(&path).row_group(0).column(2).clone();
        // The headers of the dictionary and of the data page, or about that much.
        let dictionary = chunk.dictionary_page_offset().unwrap() as usize;
        let frame = whole[dictionary..].windows(4).position(|at| at == ZSTD_MAGIC).unwrap();
        let data = chunk.data_page_offset() as usize;
        let places = (dictionary..dictionary + frame).chain(data..data + 23);
        let mut refusals = 0;
        for (place, bit) in places.flat_map(|place| (0..8).map(move |bit| (place, bit))) {
            let mut damaged = whole.clone();
            damaged[place] ^= 1 << bit;
            fs::write(&path, damaged).unwrap();
            let table = fixture.with(&[(COPY_FROM, "1")]).await;
            if table.optimize(Optimize::new()).await.and_then(|run| run.into_result()).is_ok() {
                println!("bit {bit} of byte {place} was let through");
                assert!(fixture.rows().await == expected);
                (fixture, path, whole) = two_files_of_labels(is_ours).await;
            } else {
                refusals += 1;
            }
        }
        assert!(refusals > 200, "{refusals}");
    }
}

#[tokio::test]
async fn text_that_is_not_utf8_is_damage_where_no_checksum_says_otherwise() {
    for (copy_from, has_dictionary) in [("1", true), ("1", false), ("1gb", true), ("1gb", false)] {
        let (fixture, path, _) = two_files_of_labels(true).await;
        let schema = fixture.table.describe().await.unwrap().schema;
        let batch = RecordBatch::try_new(schema, rows(100..200, 0, "café").columns().to_vec());
        let properties = WriterProperties::builder().set_dictionary_enabled(has_dictionary);
        overwrite(&path, &batch.unwrap(), properties.build());
        let mut bytes = fs::read(&path).unwrap();
        let place = bytes.windows(7).position(|at| at == b"\x05\0\0\0caf").unwrap();
        bytes[place + 8] ^= 0x80;
        fs::write(&path, bytes).unwrap();
        let table = fixture.with(&[(COPY_FROM, copy_from), (CODEC, "uncompressed")]).await;
        let result = table.optimize(Optimize::new()).await.and_then(|run| run.into_result());
        assert!(result.unwrap_err().to_string().contains("not UTF-8"));
    }
}

#[tokio::test]
async fn a_damaged_page_is_never_copied() {
    for (has_checksums, copy_from) in [(true, "1"), (false, "1"), (true, "1gb"), (false, "1gb")] {
        let fixture = Fixture::create(Fixture::keyed()).await;
        fixture.write(noise(0..6000, 10), WriteMode::Append).await;
        fixture.write(noise(6000..12_000, 10), WriteMode::Append).await;
        let path = fixture.files(FileKind::Data).await.remove(1);
        if !has_checksums {
            let schema = fixture.table.describe().await.unwrap().schema;
            let columns = noise(6000..12_000, 10).columns().to_vec();
            let zstd = Compression::ZSTD(Default::default());
            overwrite(
                &path,
                &RecordBatch::try_new(schema, columns).unwrap(),
                WriterProperties::builder().set_compression(zstd).build(),
            );
        }
        let (whole, table) =
            (fs::read(&path).unwrap(), fixture.with(&[(COPY_FROM, copy_from)]).await);
        let (start, length) = footer(&path).row_group(0).column(2).byte_range();
        let frame = whole[start as usize..].windows(4).position(|at| at == ZSTD_MAGIC);
        // The sizes in the first header, its body, and what only a checksum can notice.
        let mut places = vec![start + 3, start + 4, start + frame.unwrap() as u64];
        places.extend(has_checksums.then_some(start + length / 2));
        for place in places {
            let mut damaged = whole.clone();
            damaged[place as usize] ^= 0x14;
            fs::write(&path, damaged).unwrap();
            let before = fixture.on_disk();
            let result = table.optimize(Optimize::new()).await.and_then(|run| run.into_result());
            let error = result.unwrap_err().to_string();
            assert!(error.contains(&path) && error.contains("damaged"), "{error}");
            assert!(fixture.on_disk() == before);
        }
    }
}
