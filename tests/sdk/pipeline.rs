//! The rewrite's paths, over every type and over files as the `parquet` crate encodes them.

use std::sync::Arc;

use amoro::arrow_array::RecordBatch;
use amoro::arrow_schema::{DataType, Field, SchemaRef, TimeUnit};
use amoro::{Context, FileKind, NewTable, OptimizeMode, Outcome, WriteMode};
use fastrand::Rng;
use parquet::basic::Compression;
use parquet::bloom_filter::Sbbf;
use parquet::file::properties::{WriterProperties, WriterVersion};
use serde_json::{Value, json};

use crate::support::{
    Fixture, TARGET, footer, from_json, lines, optimize, overwrite, rows, schema,
};

pub const COPY_FROM: &str =
    "self-optimizing.rewrite.use-parquet-row-group-merge.min-avg-row-group-size-bytes";
const ROW_GROUP: &str = "write.parquet.row-group-size-bytes";

pub fn all_types() -> SchemaRef {
    use DataType::*;
    let field = |name: &str, data_type| Field::new(name, data_type, true);
    let plain = [
        Boolean,
        Int32,
        Float32,
        Float64,
        Utf8,
        Binary,
        FixedSizeBinary(3),
        Date32,
        Time64(TimeUnit::Microsecond),
        Decimal128(7, 2),
        Decimal128(18, 0),
        Decimal128(30, 5),
        Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
    ];
    let point = Field::new_struct(
        "item",
        vec![Field::new("x", Int64, false), Field::new_list("tags", field("item", Utf8), true)],
        true,
    );
    let nested = [
        Field::new_list("points", point.clone(), true),
        Field::new_map(
            "map",
            "entries",
            Field::new("key", Utf8, false),
            field("value", Float64),
            false,
            true,
        ),
        Field::new_struct("struct", vec![point, field("flag", Boolean)], true),
    ];
    let plain = plain
        .into_iter()
        .enumerate()
        .map(|(index, data_type)| field(&format!("c{index}"), data_type));
    schema([Field::new("id", Int64, false)].into_iter().chain(plain).chain(nested))
}

/// `spread` bounds the number of distinct values, and one in `null_odds` is null.
fn value(field: &Field, random: &mut Rng, spread: i64, null_odds: u32) -> Value {
    if field.is_nullable() && random.u32(..null_odds) == 0 {
        return Value::Null;
    }
    let (number, length) = (random.i64(0..spread), random.usize(..4));
    let mut child = |field: &Field| value(field, random, spread, null_odds);
    match field.data_type() {
        DataType::Boolean => json!(number % 2 == 0),
        DataType::Float32 | DataType::Float64 if number == 3 => json!("NaN"),
        DataType::Float32 | DataType::Float64 => json!(number as f64 / 4.0 - 1.0),
        DataType::Utf8 => json!(format!("é{}", number.to_string().repeat(number as usize % 30))),
        DataType::Binary | DataType::FixedSizeBinary(_) => {
            json!(format!("{:06x}", number * 167 % (1 << 24)))
        }
        DataType::Time64(_) => json!(number),
        DataType::Struct(members) => Value::Object(
            members.iter().map(|member| (member.name().clone(), child(member))).collect(),
        ),
        DataType::List(element) => (0..length).map(|_| child(element)).collect(),
        DataType::Map(..) => Value::Object(
            (0..length)
                .map(|key| (format!("k{key}"), json!((key > 0).then_some(number))))
                .collect(),
        ),
        _ => json!(number - spread / 2),
    }
}

pub fn random_rows(schema: &SchemaRef, ids: std::ops::Range<i64>, random: &mut Rng) -> RecordBatch {
    let (spread, null_odds) =
        ([3, 60, 90_000][random.usize(..3)], [1, 3, 50, u32::MAX][random.usize(..4)]);
    let row = |id| {
        let columns = schema
            .fields()
            .iter()
            .map(|field| (field.name().clone(), value(field, random, spread, null_odds)));
        Value::Object(columns.chain([("id".into(), json!(id))]).collect())
    };
    from_json(schema, ids.map(row).collect())
}

#[tokio::test]
async fn every_type_survives_every_encoding_and_size() {
    let codecs = [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::ZSTD(Default::default()),
        Compression::GZIP(Default::default()),
        Compression::LZ4_RAW,
        Compression::LZ4,
        Compression::BROTLI(Default::default()),
    ];
    for seed in 0..14 {
        println!("seed {seed}");
        let (mut random, mut expected) = (Rng::with_seed(seed), Vec::new());
        let fixture = Fixture::create(NewTable::new("iceberg", all_types()).with_key(["id"])).await;
        let (schema, mut next) = (fixture.table.describe().await.unwrap().schema, 0);
        for _ in 0..4 {
            let batch = random_rows(&schema, next..next + random.i64(1..1000), &mut random);
            next += batch.num_rows() as i64;
            fixture.write(batch.clone(), WriteMode::Append).await;
            let properties = WriterProperties::builder()
                .set_writer_version(if random.u8(..3) == 0 {
                    WriterVersion::PARQUET_2_0
                } else {
                    WriterVersion::PARQUET_1_0
                })
                .set_compression(codecs[random.usize(..codecs.len())])
                .set_dictionary_enabled(random.u8(..4) > 0)
                .set_dictionary_page_size_limit([200, 1 << 20][random.usize(..2)])
                .set_write_batch_size(37)
                .set_data_page_row_count_limit([50, 5000][random.usize(..2)])
                .set_max_row_group_row_count(Some([300, 5000][random.usize(..2)]));
            if random.u8(..4) > 0 {
                overwrite(
                    fixture.files(FileKind::Data).await.last().unwrap(),
                    &batch,
                    properties.build(),
                );
            }
            expected.extend(lines(&[batch]));
        }
        let odds = [2, 10, 400][random.usize(..3)];
        let deleted: Vec<_> = (0..next).filter(|id| *id == 0 || random.u32(..odds) == 0).collect();
        expected.retain(|line| {
            deleted.binary_search(&line[..line.find('|').unwrap()].parse().unwrap()).is_err()
        });
        expected.sort();
        fixture.write(rows(deleted, 0, ""), WriteMode::Delete).await;
        assert!(fixture.rows().await == expected);

        let mut one_of = |choices: &[&'static str]| choices[random.usize(..choices.len())];
        let settings = [
            (
                "write.parquet.compression-codec",
                ["zstd", "snappy", "gzip", "lz4", "brotli", "uncompressed", "zstd"]
                    [seed as usize % 7],
            ),
            ("write.parquet.page-row-limit", one_of(&["33", "20000"])),
            ("write.parquet.page-size-bytes", one_of(&["300", "1mb"])),
            ("write.parquet.dict-size-bytes", one_of(&["150", "2mb"])),
            (ROW_GROUP, one_of(&["1", "30kb", "1gb"])),
            (TARGET, one_of(&["150kb", "1gb"])),
            (COPY_FROM, one_of(&["1", "8mb"])),
        ];
        assert_eq!(
            optimize(&fixture.with(&settings).await, OptimizeMode::Full).await.outcome,
            Outcome::Committed
        );
        assert!(fixture.rows().await == expected);

        let plain: Vec<_> =
            schema.fields().iter().filter(|field| !field.data_type().is_nested()).collect();
        let by = vec![plain[seed as usize % plain.len()].name().clone(), "id".into()];
        let order = if seed % 2 == 0 { amoro::Order::Sort(by) } else { amoro::Order::ZOrder(by) };
        let report =
            fixture.with(&settings).await.optimize(amoro::Optimize::new().with_order(order)).await;
        assert!(report.unwrap().outcome == Outcome::Committed && fixture.rows().await == expected);
    }
}

pub fn noise(ids: std::ops::Range<i64>, width: usize) -> RecordBatch {
    let (batch, mut random) = (rows(ids.clone(), 0, ""), Rng::with_seed(ids.start as u64));
    let texts = ids
        .map(|_| std::iter::repeat_with(|| random.alphanumeric()).take(width).collect::<String>());
    let values = amoro::arrow_array::StringArray::from_iter_values(texts);
    RecordBatch::try_new(
        batch.schema(),
        vec![batch.column(0).clone(), batch.column(1).clone(), Arc::new(values)],
    )
    .unwrap()
}

#[tokio::test]
async fn output_honours_the_tables_sizes_codec_and_bloom_filters() {
    let properties = [
        (TARGET, "200kb"),
        (ROW_GROUP, "50kb"),
        ("write.parquet.compression-codec", "gzip"),
        ("write.parquet.bloom-filter-enabled.column.id", "true"),
    ];
    let fixture = Fixture::create(Fixture::keyed()).await;
    for file in 0..50 {
        fixture.write(noise(file * 500..(file + 1) * 500, 30), WriteMode::Append).await;
    }
    let _ = optimize(&fixture.with(&properties).await, OptimizeMode::Minor).await;
    let files = fixture.table.files(None).await.unwrap();
    assert!(
        files.len() >= 3
            && files[..files.len() - 1]
                .iter()
                .all(|file| (180 << 10..250 << 10).contains(&file.bytes)),
        "{files:?}"
    );

    let (metadata, file) = (footer(&files[0].path), std::fs::File::open(&files[0].path).unwrap());
    assert!(
        metadata.row_groups().iter().all(|group| group.compressed_size() < 60 << 10)
            && metadata.num_row_groups() <= 5
    );
    assert!(metadata.column_index().is_some() && metadata.offset_index().is_some());
    let (id, value) = (metadata.row_group(0).column(0), metadata.row_group(0).column(2));
    assert!(
        matches!(id.compression(), Compression::GZIP(_)) && value.bloom_filter_offset().is_none()
    );
    let (bloom, count) =
        (Sbbf::read_from_column_chunk(id, &file).unwrap().unwrap(), id.num_values());
    assert!(
        (0..count).all(|id| bloom.check(&id))
            && (count..count + 1000).filter(|id| bloom.check(id)).count() < 50
    );
}

#[tokio::test]
async fn large_row_groups_are_copied_and_small_ones_merged() {
    let fixture = Fixture::create(Fixture::keyed()).await;
    for ids in [0..2000, 2000..2010, 3000..5000, 5000..5010, 6000..8000] {
        fixture.write(noise(ids, 30), WriteMode::Append).await;
    }
    fixture.write(rows([7000], 0, ""), WriteMode::Delete).await;
    fixture.evolve(|schema| {
        schema["fields"][2]["name"] = "renamed".into();
        schema["fields"]
            .as_array_mut()
            .unwrap()
            .push(json!({"id": 9, "name": "added", "type": "double", "required": false}));
    });
    let expected = fixture.rows().await;
    let table = fixture
        .with(&[(COPY_FROM, "20kb"), ("write.parquet.bloom-filter-enabled.column.id", "true")])
        .await;
    let work = optimize(&table, OptimizeMode::Minor).await.work;
    assert!(work.bytes_copied > work.bytes_written / 2 && fixture.rows().await == expected);

    let output = footer(&fixture.files(FileKind::Data).await[0]);
    assert_eq!(
        output.row_groups().iter().map(|group| group.num_rows()).collect::<Vec<_>>(),
        [2000, 2000, 2019]
    );
    assert!(
        output.row_groups().iter().all(|group| group.column(0).bloom_filter_offset().is_some())
            && output.offset_index().is_some()
    );
}

#[tokio::test]
async fn row_groups_larger_than_the_budget_stream_in_and_spill_out() {
    let fixture = Fixture::create(
        Fixture::keyed().with_property("write.parquet.compression-codec", "uncompressed"),
    )
    .await;
    for file in 0..2 {
        fixture.write(noise(file * 3000..(file + 1) * 3000, 2000), WriteMode::Append).await;
    }
    fixture.write(rows([1, 4000], 0, ""), WriteMode::Delete).await;
    let table =
        fixture.open(Context::builder().memory(16 << 20).threads(1).build().unwrap(), &[]).await;
    let work = optimize(&table, OptimizeMode::Full).await.work;
    assert!(work.bytes_spilled > 0 && work.rows_written == 5998);
    assert_eq!(footer(&fixture.files(FileKind::Data).await[0]).num_row_groups(), 1);
}

#[tokio::test]
async fn a_few_long_values_make_neither_enormous_pages_nor_enormous_batches() {
    let fixture =
        Fixture::create(Fixture::keyed().with_property("write.parquet.dict-size-bytes", "100kb"))
            .await;
    for file in 0..8 {
        fixture
            .write(
                rows(file * 100..(file + 1) * 100, 0, &file.to_string().repeat(20_000)),
                WriteMode::Append,
            )
            .await;
    }
    let _ = optimize(&fixture.table, OptimizeMode::Minor).await;
    let output = footer(&fixture.files(FileKind::Data).await[0]);
    let values = output.row_group(0).column(2);
    assert_eq!(values.unencoded_byte_array_data_bytes(), Some(800 * 20_000));
    assert!(
        values.dictionary_page_offset().is_some() && values.uncompressed_size() < 800 * 20_000 / 2
    );
    let batches =
        fixture.table.scan(Default::default()).await.unwrap().into_batches().await.unwrap();
    assert!(batches.iter().all(|batch| batch.num_rows() * 20_000 < 4 << 20));
}

#[tokio::test]
async fn leading_nulls_do_not_cost_a_column_its_dictionary() {
    let fixture =
        Fixture::create(Fixture::keyed().with_property("write.parquet.page-row-limit", "100"))
            .await;
    fixture.write(rows(0..250, 0, "dropped"), WriteMode::Append).await;
    fixture.evolve(|schema| {
        (schema["fields"][2]["id"], schema["fields"][2]["required"]) = (9.into(), false.into())
    });
    fixture.write(rows(250..500, 0, "x"), WriteMode::Append).await;
    let _ = optimize(&fixture.table, OptimizeMode::Minor).await;
    assert!(
        footer(&fixture.files(FileKind::Data).await[0])
            .row_group(0)
            .column(2)
            .dictionary_page_offset()
            .is_some()
    );
}
