//! Parquet pages as bytes.
//!
//! The `parquet` crate expands numeric dictionaries on reading and hashes every value again on
//! writing. Working on pages keeps dictionary indices as they are, and reuses buffers and codec
//! state across the thousands of tiny chunks that a compaction reads.

pub(crate) mod codec;
mod data_page;
pub(crate) mod decode;
pub(crate) mod header;
pub(crate) mod rle;
pub(crate) mod stored;
#[cfg(test)]
mod tests;
pub(crate) mod thrift;
mod values;
pub(crate) mod walk;

use amoro_api::Error;

pub(crate) use values::{Page, PageSink, Plain, Selection, Values, value_width};

fn damaged(what: &str) -> Error {
    Error::corrupt(format!("a page is damaged ({what})"))
}

/// Takes an unsigned LEB128 number off the front of `input`.
fn take_varint(input: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

fn put_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
