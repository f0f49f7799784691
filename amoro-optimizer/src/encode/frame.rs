//! Puts a page together: its levels, its compression and its header.

use std::cell::RefCell;
use std::sync::Arc;

use amoro_api::{Error, Result};

use crate::page::codec::Codec;
use crate::page::header::Header;
use crate::page::rle;
use crate::spill::{Block, Spill};

pub(super) struct Compressed {
    pub block: Block,
    /// With the header, as a footer counts it.
    pub raw_bytes: u64,
}

/// Writes and clears `levels`. Empty ones stand for `count` times the deepest level.
pub(super) fn put_levels(levels: &mut Vec<u8>, max: i16, count: usize, body: &mut Vec<u8>) {
    if max == 0 {
        return;
    }
    let (start, width) = (body.len(), rle::bit_width(max as u32));
    body.extend([0; 4]);
    if levels.is_empty() {
        rle::put_run(max as u32, count, width, body)
    } else {
        rle::encode(levels, width, body)
    }
    let length = (body.len() - start - 4) as u32;
    body[start..start + 4].copy_from_slice(&length.to_le_bytes());
    levels.clear();
}

pub(super) fn compress(
    codec: Codec,
    header: Header,
    body: &[u8],
    spill: &Arc<Spill>,
) -> Result<Compressed> {
    thread_local!(static STORED: RefCell<Vec<u8>> = RefCell::default());
    STORED.with_borrow_mut(|stored| {
        codec.compress(body, stored)?;
        frame(header, body.len(), stored, spill)
    })
}

/// Puts a compressed body behind its header.
pub(super) fn frame(
    mut header: Header,
    raw_bytes: usize,
    stored: &[u8],
    spill: &Arc<Spill>,
) -> Result<Compressed> {
    if raw_bytes.max(stored.len()) > i32::MAX as usize - 64 {
        return Err(Error::unsupported(
            "one row of a column takes over 2 GiB, which Parquet cannot store",
        ));
    }
    (header.raw_bytes, header.stored_bytes) = (raw_bytes, stored.len());
    header.crc = Some(crc32fast::hash(stored));
    let mut page = Vec::with_capacity(stored.len() + 40);
    header.write(&mut page);
    let raw_bytes = (page.len() + raw_bytes) as u64;
    page.extend_from_slice(stored);
    Ok(Compressed { block: spill.keep(page.into())?, raw_bytes })
}
