//! What CSV and JSON share: their encoding and their limits.

use amoro_api::{Context, Error, Location, Result};
use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};

use super::decode::BATCH_ROWS;

/// A file of text is read whole.
const MAX_BYTES: u64 = 1 << 30;
const MAX_COLUMNS: usize = 10_000;
/// A decoder sets room aside for every value of a batch, however few the text has.
const BATCH_VALUES: usize = 1 << 20;

pub(super) async fn fetch(file: &Location, bytes: u64, context: &Context) -> Result<Bytes> {
    if bytes > MAX_BYTES {
        return Err(Error::unsupported(
            "a CSV or JSON file can have 1 GiB; split it, or convert it to Parquet",
        ));
    }
    context.storage().read(file).await
}

/// From text as spreadsheets save it: perhaps with a byte order mark, perhaps in UTF-16.
pub(super) fn utf8(raw: Bytes) -> Result<Bytes> {
    let (encoding, mark) = Encoding::for_bom(&raw).unwrap_or((UTF_8, 0));
    match encoding.decode_without_bom_handling_and_without_replacement(&raw[mark..]) {
        Some(_) if encoding == UTF_8 => Ok(raw.slice(mark..)),
        Some(text) => Ok(text.into_owned().into()),
        None => Err(Error::invalid("it is not UTF-8; save it as that")),
    }
}

pub(super) fn check_columns(count: usize) -> Result<()> {
    if count > MAX_COLUMNS {
        return Err(Error::invalid(format!("it is over the limit of {MAX_COLUMNS} columns")));
    }
    Ok(())
}

pub(super) fn batch_rows(columns: usize) -> usize {
    (BATCH_VALUES / columns.max(1)).clamp(1, BATCH_ROWS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_tells_the_encoding() {
        for raw in [&b"\xff\xfe\xe9\0"[..], b"\xfe\xff\0\xe9", "\u{feff}é".as_bytes()] {
            assert_eq!(utf8(raw.into()).unwrap(), "é");
        }
        // The first is cut short within a character.
        for raw in [&b"\xff\xfe1\x002"[..], b"\xff\xfe\0\xd8", b"\xe9"] {
            assert!(utf8(raw.into()).unwrap_err().to_string().contains("not UTF-8"));
        }
    }
}
