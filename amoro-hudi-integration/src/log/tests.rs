use std::sync::Arc;

use amoro_api::object_store::memory::InMemory;
use amoro_api::{Error, Location};
use amoro_fuzz::{fuzz, refusal};
use amoro_optimizer::avro::Encoder;
use bytes::Bytes;
use futures::TryStreamExt;

use super::*;

const SCHEMA: &str =
    r#"{"type": "record", "name": "r", "fields": [{"name": "a", "type": "bytes"}]}"#;

/// Reads log files through a store in memory.
struct Bench {
    runtime: tokio::runtime::Runtime,
    context: Context,
}

impl Bench {
    fn new() -> Self {
        let context = Context::builder().threads(1).store("memory://t", Arc::new(InMemory::new()));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        Self { runtime: runtime.unwrap(), context: context.build().unwrap() }
    }

    /// The records and deletes in a file, and its damaged stretches.
    fn count(&self, bytes: &[u8]) -> Result<(u64, usize)> {
        let context = &self.context;
        self.runtime.block_on(async {
            let folder = Location::parse("memory://t/logs")?;
            context.storage().write(&folder.join("log"), bytes.to_vec()).await?;
            let log = read_blocks(&context.storage().list_all(&folder).await?[0], context).await?;
            let mut records = 0;
            for block in log.blocks.into_iter().filter(|block| block.kind != BlockKind::Parquet) {
                let declared = record_count(&block, context).await?;
                if block.kind == BlockKind::Avro {
                    let lots: Vec<_> = avro_records(block, context).try_collect().await?;
                    assert_eq!(lots.iter().map(|(count, _)| *count as u64).sum::<u64>(), declared);
                }
                records += declared;
            }
            Ok((records, log.damage.len()))
        })
    }
}

fn records(sizes: &[usize]) -> Vec<u8> {
    avro_block("1", SCHEMA, &Vec::from_iter(sizes.iter().map(|size| Bytes::from(vec![7; *size]))))
}

#[test]
fn fuzz_log_files() {
    let deletes = delete_block("2", SCHEMA, "p=1", ["a", "b"].into_iter());
    let file = [records(&[3, 0, 20]), deletes, rollback_block("3", "2")].concat();
    let bench = Bench::new();
    assert_eq!(bench.count(&file).unwrap(), (5, 0));
    fuzz(&[file], |bytes| bench.count(bytes));
}

/// In a frame that is whole, which a change of length would not leave.
#[test]
fn fuzz_avro_blocks() {
    let content = [3, 2, 4, 77, 8, 78, 79].map(u32::to_be_bytes).concat();
    let bench = Bench::new();
    fuzz(&[content], |content| bench.count(&block(BlockKind::Avro, &[], content)));
}

#[test]
fn fuzz_delete_blocks() {
    let ranks: [(i64, &[u8]); 9] = [
        (0, b""),
        (1, b"\x01"),
        (2, b"\x54"),
        (3, b"\xff\x01"),
        (4, b"1234"),
        (5, b"12345678"),
        (6, b"\x04ab"),
        (7, b"\x04cd"),
        (9, b"\x06\x01\x02\x03"),
    ];
    let mut content = Encoder([3, 0].map(u32::to_be_bytes).concat());
    content.array(ranks, |out, (branch, value)| {
        out.optional(Some("key"), Encoder::bytes);
        out.optional(Some("p=1"), Encoder::bytes);
        out.long(branch);
        out.raw(value);
    });
    assert_eq!(deletes(&content.0).unwrap().len(), ranks.len());
    fuzz(&[content.0], deletes);
}

#[test]
fn blocks_and_records_may_be_larger_than_what_is_read_at_once() {
    let mut cut = records(&[100_000]);
    cut.truncate(90_000);
    let file = [records(&[1 << 20, 3 << 20, 5]), records(&[9]), records(&[9]), cut, records(&[1])];
    assert_eq!(Bench::new().count(&file.concat()).unwrap(), (6, 1));
}

#[test]
fn declared_counts_and_sizes_are_not_trusted() {
    let bench = Bench::new();
    let refused = |file: &[u8]| -> Error { refusal(file, |bytes| bench.count(bytes)) };
    for content in [[3, u32::MAX, 0], [3, 1, u32::MAX]] {
        let file = block(BlockKind::Avro, &[], &content.map(u32::to_be_bytes).concat());
        assert!(refused(&file).to_string().contains("is damaged"));
    }
    let headers = block(BlockKind::Avro, &[(Header::Instant, "1"); 65], &[]);
    assert!(refused(&headers).to_string().contains("the header"));
    let stubs = blocks::MAGIC.repeat(500_000);
    assert!(refused(&stubs).to_string().contains("over 1000 corrupt blocks"));

    let mut content = Encoder([3, 0].map(u32::to_be_bytes).concat());
    content.long(i64::MAX);
    assert_eq!(refusal(&content.0, deletes).kind(), amoro_api::ErrorKind::Corrupt);
}
