use amoro_api::ErrorKind;
use amoro_fuzz::{fuzz, refusal};
use amoro_optimizer::avro::Encoder;

use super::*;
use crate::contents::Vector;
use crate::row::Blob;

fn stats() -> Stats {
    Stats { min: Blob(vec![1; 20]), max: Blob(vec![2; 20]), nulls: Some(vec![Some(3), None]) }
}

fn entry() -> Entry {
    let file = DataFileMeta {
        name: "data-1.parquet".into(),
        bytes: 900,
        rows: 10,
        min_key: Blob(vec![3; 12]),
        key_stats: stats(),
        value_stats: stats(),
        level: 5,
        extra_files: vec!["data-1.index".into()],
        created_ms: Some(1_700_000_000_000),
        retractions: Some(1),
        embedded_index: Some(Blob(vec![7])),
        stats_columns: Some(vec!["a".into(), "b".into()]),
        external_path: Some("s3://b/data-1.parquet".into()),
        first_row_id: Some(40),
        ..DataFileMeta::default()
    };
    Entry { partition: Blob(vec![0; 12]), bucket: 1, total_buckets: 4, file, ..Entry::default() }
}

fn index_entry() -> IndexEntry {
    let range =
        VectorRange { data_file: "data-1.parquet".into(), offset: 1, length: 22, rows: Some(2) };
    IndexEntry {
        kind: VECTORS.into(),
        name: "index-1".into(),
        bytes: 61,
        rows: 2,
        vectors: Some(vec![range.clone(), VectorRange { offset: 31, rows: None, ..range }]),
        ..IndexEntry::default()
    }
}

fn bare(record: &impl Record) -> Vec<u8> {
    let mut out = Encoder::default();
    record.write(&mut out);
    out.0
}

fn read_one<T: Record>(schema: &str, record: &[u8]) -> Result<Vec<T>> {
    decode(ContainerWriter::plain(schema, 1, record).into())
}

/// Inside the container, where no checksum or codec stops the damage.
fn fuzz_record<T: Record>(sample: T, work: impl Fn(&T)) {
    let schema = schema::<T>().to_string();
    fuzz(&[bare(&sample)], |bytes| {
        read_one(&schema, bytes).map(|records| records.iter().for_each(&work))
    });
}

#[test]
fn fuzz_entries() {
    fuzz_record(entry(), |entry| {
        assert_eq!(entry.signed(entry.file.rows).unsigned_abs(), entry.file.rows)
    });
}

#[test]
fn fuzz_manifest_lists() {
    let list = ManifestMeta {
        name: "manifest-1".into(),
        bytes: 2000,
        partitions: stats(),
        ranges: [Some(1); 7],
        ..ManifestMeta::default()
    };
    fuzz_record(list, |manifest| assert!(!bare(manifest).is_empty()));
}

#[test]
fn fuzz_index_manifests() {
    fuzz_record(index_entry(), |entry| {
        for bytes in Vector::all_in(entry).map(|vector| vector.bytes()) {
            assert!(bytes.is_empty() || bytes.end <= entry.bytes);
        }
    });
}

#[test]
fn fuzz_whole_manifests() {
    let entries = [entry(), entry().deleted()];
    let deflated = encode::<Entry>(&entries, u64::MAX).unwrap().0;
    assert_eq!(decode::<Entry>(deflated.clone().into()).unwrap(), entries);
    let plain = ContainerWriter::plain(&schema::<Entry>().to_string(), 1, &bare(&entries[0]));
    fuzz(&[deflated, plain], |bytes| decode::<Entry>(bytes.to_vec().into()));
}

#[test]
fn a_size_that_no_file_has_is_refused() {
    let mut huge = entry();
    huge.file.bytes = i64::MAX as u64;
    let schema = schema::<Entry>().to_string();
    let error = refusal(&bare(&huge), |bytes| read_one::<Entry>(&schema, bytes));
    assert!(error.to_string().contains("_FILE_SIZE"), "{error}");
}

#[test]
fn a_few_bytes_cannot_stand_for_many_values() {
    let with_field = |kind: Value| {
        json!({"type": "record", "name": "r", "fields": [{"name": "f", "type": kind}]}).to_string()
    };
    let array_of = |items: Value| json!({"type": "array", "items": items});
    let fields = vec![json!({"name": "a", "type": "null"}); 100];
    let nulls = json!({"type": "record", "name": "n", "fields": fields});
    let deep = (0..20).fold(json!("int"), |items, _| array_of(items));
    let nested = [[2; 21].as_slice(), &[0; 20]].concat();
    for (kind, record) in [(nulls, vec![0]), (deep, nested)] {
        let error = refusal(&record, |bytes| read_one::<Entry>(&with_field(kind), bytes));
        assert_eq!(error.kind(), ErrorKind::Corrupt);
        assert!(!error.to_string().contains("_VERSION"), "{error}");
    }
}
