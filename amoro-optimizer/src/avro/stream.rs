//! A container of any size, checked block by block before Arrow's decoder sees it.
//!
//! That decoder takes a file that is cut short for a whole one, allocates any size that a block
//! declares, and never returns from a block that holds more records than it counts.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Chain, Cursor, Read};

use amoro_api::{Error, Result};
use serde_json::Value;

use super::container::{MAX_BLOCK_BYTES, decompress, each_record, start};
use super::{Container, Encoder, Shape, take_long};
use crate::untrusted::damaged;

const MAX_HEADER_BYTES: usize = 16 << 20;

/// Reads as a container with the same records and no codec.
pub(crate) struct Checked<R> {
    input: Chain<Cursor<Vec<u8>>, R>,
    codec: Vec<u8>,
    sync: Vec<u8>,
    shape: Shape,
    ready: Cursor<Vec<u8>>,
    new_sync: uuid::Uuid,
}

impl<R: Read> Checked<R> {
    /// `declare` makes the new header's schema of the old one. Both must stand for the same bytes.
    pub fn open(mut input: R, declare: impl FnOnce(Value) -> Value) -> Result<(Value, Self)> {
        let mut head = Vec::new();
        loop {
            let more = head.len().max(64 << 10).min(MAX_HEADER_BYTES - head.len());
            if read_up_to(&mut input, more, &mut head)? == 0 || Container::open(&head).is_ok() {
                break;
            }
        }
        let container = Container::open(&head)?;
        let schema = declare(container.schema()?);
        let (header, new_sync) = start(&schema.to_string(), "null", &BTreeMap::new());
        let checked = Self {
            input: Cursor::new(container.rest.to_vec()).chain(input),
            codec: container.codec().into(),
            sync: container.sync.into(),
            shape: Shape::parse(&schema)?,
            ready: Cursor::new(header.0),
            new_sync,
        };
        Ok((schema, checked))
    }

    /// Empty at the end of the file.
    fn next_block(&mut self) -> Result<Vec<u8>> {
        let Some(count) = self.long()? else { return Ok(Vec::new()) };
        let length = self.long()?.filter(|length| (0..=MAX_BLOCK_BYTES as i64).contains(length));
        let (length, mut stored) = (length.ok_or_else(damaged)? as usize, Vec::new());
        read_up_to(&mut self.input, length + self.sync.len(), &mut stored)?;
        if stored.get(length..) != Some(&self.sync) {
            return Err(damaged());
        }
        let records = decompress(&self.codec, &stored[..length])?;
        each_record(count, &records, |input| self.shape.skip(input).map(drop))?;
        let mut block = Encoder::default();
        block.block(count, &records, self.new_sync);
        Ok(block.0)
    }

    /// `None` at the end of the file.
    fn long(&mut self) -> Result<Option<i64>> {
        let mut bytes = Vec::new();
        while bytes.len() < 10 && bytes.last().is_none_or(|byte| *byte >= 0x80) {
            if read_up_to(&mut self.input, 1, &mut bytes)? == 0 {
                break;
            }
        }
        (!bytes.is_empty()).then(|| take_long(&mut &bytes[..])).transpose()
    }
}

/// Appends to `out`, which grows only by what is there.
fn read_up_to(input: impl Read, length: usize, out: &mut Vec<u8>) -> Result<usize> {
    let read = input.take(length as u64).read_to_end(out);
    read.map_err(|e| Error::corrupt("it cannot be read").with_source(e))
}

impl<R: Read> BufRead for Checked<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.ready.fill_buf()?.is_empty() {
            self.ready = Cursor::new(self.next_block().map_err(io::Error::other)?);
        }
        self.ready.fill_buf()
    }

    fn consume(&mut self, bytes: usize) {
        self.ready.consume(bytes);
    }
}

impl<R: Read> Read for Checked<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.ready.read(out)
    }
}
