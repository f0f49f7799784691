//! Frames blocks.

use amoro_optimizer::avro::Encoder;
use bytes::{BufMut, Bytes};

use super::blocks::MAGIC;
use super::{BlockKind, Header};

const FORMAT_VERSION: i32 = 1;
const CONTENT_VERSION: i32 = 3;

pub(crate) fn block(kind: BlockKind, headers: &[(Header, &str)], content: &[u8]) -> Vec<u8> {
    let header_bytes: usize = headers.iter().map(|(_, text)| 8 + text.len()).sum();
    let size = (12 + header_bytes + 8 + content.len() + 4 + 8) as u64;
    let mut out = Vec::with_capacity(14 + size as usize);
    out.put_slice(MAGIC);
    out.put_u64(size);
    [FORMAT_VERSION, kind as i32, headers.len() as i32]
        .into_iter()
        .for_each(|number| out.put_i32(number));
    for (key, text) in headers {
        out.put_i32(*key as i32);
        out.put_i32(text.len() as i32);
        out.put_slice(text.as_bytes());
    }
    out.put_u64(content.len() as u64);
    out.put_slice(content);
    // It has no footer.
    out.put_i32(0);
    out.put_u64(size + MAGIC.len() as u64);
    out
}

/// `schema` has the meta columns.
pub(crate) fn avro_block(instant: &str, schema: &str, records: &[Bytes]) -> Vec<u8> {
    let mut content =
        Vec::with_capacity(8 + records.iter().map(|record| 4 + record.len()).sum::<usize>());
    content.put_i32(CONTENT_VERSION);
    content.put_i32(records.len() as i32);
    for record in records {
        content.put_i32(record.len() as i32);
        content.put_slice(record);
    }
    block(BlockKind::Avro, &[(Header::Instant, instant), (Header::Schema, schema)], &content)
}

/// Deletes that win over all that was written before them.
pub(crate) fn delete_block<'a>(
    instant: &str,
    schema: &str,
    partition: &str,
    keys: impl Iterator<Item = &'a str>,
) -> Vec<u8> {
    const INT_WRAPPER: i64 = 2;
    let mut list = Encoder::default();
    list.array(keys, |out, key| {
        out.optional(Some(key), Encoder::bytes);
        out.optional(Some(partition), Encoder::bytes);
        out.long(INT_WRAPPER);
        out.long(0);
    });
    let content =
        [&CONTENT_VERSION.to_be_bytes()[..], &(list.0.len() as i32).to_be_bytes(), &list.0]
            .concat();
    block(BlockKind::Delete, &[(Header::Instant, instant), (Header::Schema, schema)], &content)
}

/// Cancels the earlier blocks of the instant `target`.
pub(crate) fn rollback_block(instant: &str, target: &str) -> Vec<u8> {
    block(
        BlockKind::Command,
        &[(Header::Instant, instant), (Header::Target, target), (Header::Command, "0")],
        &[],
    )
}
