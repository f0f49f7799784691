use std::collections::BTreeMap;
use std::io::Write;

use amoro_api::{Error, Result};
use bytes::Bytes;

use super::{Encoder, take, take_blocks, take_bytes, take_long};
use crate::untrusted::{damaged, inflate, unsnap, unzstd};

const MAGIC: &[u8] = b"Obj\x01";
const BLOCK_BYTES: usize = 512 << 10;
pub(super) const MAX_BLOCK_BYTES: usize = 1 << 30;

/// An Avro object container file.
pub struct Container<'a> {
    /// The header's entries, as they are encoded.
    pub raw_header: &'a [u8],
    header: BTreeMap<&'a [u8], &'a [u8]>,
    pub(super) sync: &'a [u8],
    pub(super) rest: &'a [u8],
}

impl<'a> Container<'a> {
    pub fn open(file: &'a [u8]) -> Result<Self> {
        let start =
            file.strip_prefix(MAGIC).ok_or_else(|| Error::corrupt("it is not an Avro file"))?;
        let (mut rest, mut header) = (start, BTreeMap::new());
        take_blocks(&mut rest, |input| {
            header.insert(take_bytes(input)?, take_bytes(input)?);
            Ok(())
        })?;
        Ok(Self {
            raw_header: &start[..start.len() - rest.len()],
            header,
            sync: take(&mut rest, 16)?,
            rest,
        })
    }

    pub fn schema(&self) -> Result<serde_json::Value> {
        let schema = self.header.get(&b"avro.schema"[..]).copied().unwrap_or_default();
        serde_json::from_slice(schema)
            .map_err(|e| Error::corrupt("its Avro schema is malformed").with_source(e))
    }

    /// The header's entries, but for Avro's own.
    pub fn properties(&self) -> BTreeMap<String, Vec<u8>> {
        let entries = self.header.iter().filter(|(key, _)| !key.starts_with(b"avro."));
        entries
            .map(|(key, value)| (String::from_utf8_lossy(key).into_owned(), value.to_vec()))
            .collect()
    }

    /// Calls `take_record` for each record, with the block that the input points into.
    pub fn records(
        mut self,
        mut take_record: impl FnMut(&Bytes, &mut &[u8]) -> Result<()>,
    ) -> Result<()> {
        while !self.rest.is_empty() {
            let (count, stored) = (take_long(&mut self.rest)?, take_bytes(&mut self.rest)?);
            if take(&mut self.rest, 16)? != self.sync {
                return Err(damaged());
            }
            let block = Bytes::from(decompress(self.codec(), stored)?.into_boxed_slice());
            each_record(count, &block, |input| take_record(&block, input))?;
        }
        Ok(())
    }

    pub(super) fn codec(&self) -> &'a [u8] {
        self.header.get(&b"avro.codec"[..]).copied().unwrap_or(b"null")
    }
}

/// Fails unless `count` records, of a byte or more, are all of `block`.
pub(super) fn each_record(
    count: i64,
    mut block: &[u8],
    mut take_record: impl FnMut(&mut &[u8]) -> Result<()>,
) -> Result<()> {
    if !(0..=block.len() as i64).contains(&count) {
        return Err(damaged());
    }
    (0..count).try_for_each(|_| take_record(&mut block))?;
    if block.is_empty() { Ok(()) } else { Err(damaged()) }
}

pub(super) fn decompress(codec: &[u8], stored: &[u8]) -> Result<Vec<u8>> {
    match codec {
        b"null" => Ok(stored.to_vec()),
        b"deflate" => inflate(stored, MAX_BLOCK_BYTES),
        b"zstandard" => unzstd(stored, MAX_BLOCK_BYTES),
        b"snappy" => {
            let (stored, crc) = stored.split_last_chunk().ok_or_else(damaged)?;
            let raw = unsnap(stored, MAX_BLOCK_BYTES)?;
            if crc32fast::hash(&raw) == u32::from_be_bytes(*crc) { Ok(raw) } else { Err(damaged()) }
        }
        other => Err(Error::unsupported(format!(
            "the Avro codec `{}` is not supported",
            other.escape_ascii()
        ))),
    }
}

/// Writes a container, deflated, which every reader has.
pub struct ContainerWriter {
    file: Encoder,
    sync: uuid::Uuid,
    block: Encoder,
    block_records: i64,
}

impl ContainerWriter {
    pub fn new(schema: &serde_json::Value, properties: &BTreeMap<String, Vec<u8>>) -> Self {
        let (file, sync) = start(&schema.to_string(), "deflate", properties);
        Self { file, sync, block: Encoder::default(), block_records: 0 }
    }

    /// A whole container of records that are encoded already, with no codec.
    pub fn plain(schema: &str, count: usize, records: &[u8]) -> Vec<u8> {
        let (mut file, sync) = start(schema, "null", &BTreeMap::new());
        file.block(count as i64, records, sync);
        file.0
    }

    /// The size of the blocks that have ended.
    pub fn bytes(&self) -> u64 {
        self.file.0.len() as u64
    }

    /// Where to encode the next record.
    pub fn record(&mut self) -> Result<&mut Encoder> {
        if self.block.0.len() >= BLOCK_BYTES {
            self.end_block()?;
        }
        self.block_records += 1;
        Ok(&mut self.block)
    }

    fn end_block(&mut self) -> Result<()> {
        let mut deflater =
            flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::new(2));
        let deflated = deflater.write_all(&self.block.0).and_then(|()| deflater.finish());
        let deflated =
            deflated.map_err(|e| Error::internal("cannot compress a manifest").with_source(e))?;
        self.file.block(std::mem::take(&mut self.block_records), &deflated, self.sync);
        self.block.0.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        if self.block_records > 0 {
            self.end_block()?;
        }
        Ok(self.file.0)
    }
}

impl Encoder {
    pub(super) fn block(&mut self, count: i64, stored: &[u8], sync: uuid::Uuid) {
        self.long(count);
        self.bytes(stored);
        self.raw(sync);
    }
}

/// A container's header, and its sync marker.
pub(super) fn start(
    schema: &str,
    codec: &str,
    properties: &BTreeMap<String, Vec<u8>>,
) -> (Encoder, uuid::Uuid) {
    let (mut file, sync) = (Encoder::default(), uuid::Uuid::new_v4());
    let avro = [("avro.schema", schema.as_bytes()), ("avro.codec", codec.as_bytes())];
    let own = properties.iter().map(|(key, value)| (key.as_str(), &value[..]));
    file.raw(MAGIC);
    file.array(avro.into_iter().chain(own), |out, (key, value)| {
        out.bytes(key);
        out.bytes(value);
    });
    file.raw(sync);
    (file, sync)
}
