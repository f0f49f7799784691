//! Writes the small HFile, of version 3, that is the content of a metadata table's log block.

use std::collections::BTreeMap;

use bytes::BufMut;
use prost::encoding::{bytes as proto_bytes, encode_varint, uint64};

const HEADER_BYTES: usize = 33;
const TRAILER_BYTES: usize = 4096;
const CHECKSUM_SPAN: usize = 16 << 10;
const CRC32: u8 = 1;
const NO_COMPRESSION: u64 = 2;
const VERSION: [u8; 4] = [3, 0, 0, 3];
const COMPARATOR: &str = "org.apache.hudi.io.storage.HoodieHBaseKVComparator";

/// A row with no family or column, the latest time, and the type "put".
fn cell_key(row: &str) -> Vec<u8> {
    [&(row.len() as u16).to_be_bytes(), row.as_bytes(), &[0], &i64::MAX.to_be_bytes(), &[4]]
        .concat()
}

/// `previous` is where the last block of the same kind starts.
fn put_block(out: &mut Vec<u8>, magic: &[u8; 8], previous: Option<usize>, data: &[u8]) {
    let start = out.len();
    let framed = HEADER_BYTES + data.len();
    out.put_slice(magic);
    out.put_u32((data.len() + 4 * framed.div_ceil(CHECKSUM_SPAN)) as u32);
    out.put_u32(data.len() as u32);
    out.put_i64(previous.map_or(-1, |at| at as i64));
    out.put_u8(CRC32);
    out.put_u32(CHECKSUM_SPAN as u32);
    out.put_u32(framed as u32);
    out.put_slice(data);
    let checksums: Vec<_> = out[start..].chunks(CHECKSUM_SPAN).map(crc32fast::hash).collect();
    checksums.into_iter().for_each(|checksum| out.put_u32(checksum));
}

/// Hadoop's variable-length integer.
fn put_length(out: &mut Vec<u8>, length: usize) {
    match length {
        0..=127 => out.put_u8(length as u8),
        128..=255 => out.put_slice(&[0x8f, length as u8]),
        _ => out.put_slice(&[0x8e, (length >> 8) as u8, length as u8]),
    }
}

fn delimited(message: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    encode_varint(message.len() as u64, &mut out);
    [&out, message].concat()
}

/// All `rows`, of which there is at least one, go into one block.
pub(super) fn write(rows: &BTreeMap<String, Vec<u8>>, schema: &str) -> Vec<u8> {
    let keys = Vec::from_iter(rows.keys().map(|row| cell_key(row)));
    let mut cells = Vec::new();
    let mut out = Vec::new();
    for (key, value) in keys.iter().zip(rows.values()) {
        cells.put_u32(key.len() as u32);
        cells.put_u32(value.len() as u32);
        // The last byte is the cell's version.
        [key, value, &vec![0]].into_iter().for_each(|part| cells.put_slice(part));
    }
    put_block(&mut out, b"DATABLK*", None, &cells);

    let index_start = out.len();
    let mut index = Vec::new();
    index.put_u64(0);
    index.put_u32(index_start as u32);
    put_length(&mut index, keys[0].len());
    index.put_slice(&keys[0]);
    put_block(&mut out, b"IDXROOT2", None, &index);
    put_block(&mut out, b"IDXROOT2", Some(index_start), &[]);

    let mean = |total: usize| ((total / rows.len()) as u32).to_be_bytes().to_vec();
    let facts = [
        ("KEY_VALUE_VERSION", 1u32.to_be_bytes().to_vec()),
        ("MAX_MEMSTORE_TS_KEY", vec![0; 8]),
        ("hfile.AVG_KEY_LEN", mean(keys.iter().map(Vec::len).sum())),
        ("hfile.AVG_VALUE_LEN", mean(rows.values().map(Vec::len).sum())),
        ("hfile.CREATE_TIME_TS", vec![0; 8]),
        ("hfile.LASTKEY", keys[keys.len() - 1].clone()),
        ("schema", schema.into()),
    ];
    let info_start = out.len();
    let mut info = Vec::new();
    for (name, value) in facts {
        let mut pair = Vec::new();
        proto_bytes::encode(1, &Vec::from(name), &mut pair);
        proto_bytes::encode(2, &value, &mut pair);
        proto_bytes::encode(1, &pair, &mut info);
    }
    put_block(&mut out, b"FILEINF2", None, &[&b"PBUF"[..], &delimited(&info)].concat());

    // By their numbers: two offsets, two sizes, three counts, the index's depth, and two offsets of data.
    let numbers = [
        info_start,
        index_start,
        index.len(),
        out.len() + TRAILER_BYTES,
        1,
        0,
        rows.len(),
        1,
        0,
        0,
    ];
    let end = out.len() + TRAILER_BYTES;
    let mut trailer = Vec::new();
    (1..)
        .zip(numbers)
        .for_each(|(tag, number)| uint64::encode(tag, &(number as u64), &mut trailer));
    proto_bytes::encode(11, &Vec::from(COMPARATOR), &mut trailer);
    uint64::encode(12, &NO_COMPRESSION, &mut trailer);
    out.put_slice(b"TRABLK\"$");
    out.put_slice(&delimited(&trailer));
    out.resize(end - VERSION.len(), 0);
    out.put_slice(&VERSION);
    out
}
