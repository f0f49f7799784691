//! Guards around decoders, which believe the sizes that a damaged file declares.

use std::io::{self, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};

use amoro_api::units::format_size;
use amoro_api::{Error, Result};

/// A buffer of up to this size is allocated before anything shows that it is needed.
pub(crate) const UNPROVEN_BYTES: usize = 8 << 20;
/// Neither Snappy nor LZ4 can make more bytes of one.
pub(crate) const MAX_BLOCK_RATIO: usize = 256;

pub(crate) fn damaged() -> Error {
    Error::corrupt("it is cut short or damaged")
}

fn too_large(limit: usize) -> Error {
    Error::corrupt(format!(
        "a block in it is damaged, or holds more than the limit of {}",
        format_size(limit as u64)
    ))
}

/// How many bytes `decoder` gives, if that is at most `limit`. It keeps none of them.
pub(crate) fn measure(decoder: impl Read, limit: usize) -> Result<usize> {
    let length = io::copy(&mut decoder.take(limit as u64 + 1), &mut io::sink());
    let length = length.map_err(|_| damaged())? as usize;
    if length <= limit { Ok(length) } else { Err(too_large(limit)) }
}

/// All that a decoder gives, up to `limit` bytes. A large result is measured before it is kept.
fn read_whole<R: Read>(open: impl Fn() -> io::Result<R>, limit: usize) -> Result<Vec<u8>> {
    let (open, mut raw) = (|| open().map_err(|_| damaged()), Vec::new());
    let first = UNPROVEN_BYTES.min(limit);
    if open()?.take(first as u64).read_to_end(&mut raw).map_err(|_| damaged())? == first {
        raw = vec![0; measure(open()?, limit)?];
        open()?.read_exact(&mut raw).map_err(|_| damaged())?;
    }
    Ok(raw)
}

/// Deflate, with no header.
pub(crate) fn inflate(stored: &[u8], limit: usize) -> Result<Vec<u8>> {
    read_whole(|| Ok(flate2::bufread::DeflateDecoder::new(stored)), limit)
}

pub(crate) fn unzstd(stored: &[u8], limit: usize) -> Result<Vec<u8>> {
    read_whole(|| zstd::Decoder::with_buffer(stored), limit)
}

pub(crate) fn unsnap(stored: &[u8], limit: usize) -> Result<Vec<u8>> {
    match snap::raw::decompress_len(stored).map_err(|_| damaged())? {
        length if length > limit => Err(too_large(limit)),
        length if length / MAX_BLOCK_RATIO > stored.len() => Err(damaged()),
        _ => snap::raw::Decoder::new().decompress_vec(stored).map_err(|_| damaged()),
    }
}

/// Runs another crate's decoder, whose panic means that its input is damaged.
pub(crate) fn unless_it_panics<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err(damaged()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_of_any_size_up_to_the_limit_is_whole() {
        for (length, limit) in [(0, 9), (8, 9), (9, 9), (UNPROVEN_BYTES + 1, 2 * UNPROVEN_BYTES)] {
            let raw = vec![7; length];
            assert!(unzstd(&zstd::encode_all(&raw[..], 1).unwrap(), limit).unwrap() == raw);
        }
        assert!(unzstd(&zstd::encode_all(&[7; 10][..], 1).unwrap(), 9).is_err());
    }
}
