use std::collections::BTreeMap;
use std::io::{Read, Write};

use amoro_api::{Error, Result};
use bytes::Bytes;

use super::{Encoder, cut, take, take_blocks, take_bytes, take_long};

const MAGIC: &[u8] = b"Obj\x01";
const BLOCK_BYTES: usize = 512 << 10;
const MAX_BLOCK_BYTES: u64 = 1 << 30;

/// An Avro object container file.
pub struct Container<'a> {
    /// The header's entries, as they are encoded.
    pub raw_header: &'a [u8],
    header: BTreeMap<&'a [u8], &'a [u8]>,
    sync: &'a [u8],
    rest: &'a [u8],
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
                return Err(cut());
            }
            let block = Bytes::from(self.decompress(stored)?.into_boxed_slice());
            let mut input = &block[..];
            (0..count.min(block.len() as i64)).try_for_each(|_| take_record(&block, &mut input))?;
            if !input.is_empty() {
                return Err(cut());
            }
        }
        Ok(())
    }

    fn decompress(&self, stored: &[u8]) -> Result<Vec<u8>> {
        fn read_all(decoder: impl Read) -> Option<Vec<u8>> {
            let mut raw = Vec::new();
            let length = decoder.take(MAX_BLOCK_BYTES).read_to_end(&mut raw).ok()?;
            ((length as u64) < MAX_BLOCK_BYTES).then_some(raw)
        }
        let raw = match self.header.get(&b"avro.codec"[..]).copied().unwrap_or(b"null") {
            b"null" => Some(stored.to_vec()),
            b"deflate" => read_all(flate2::bufread::DeflateDecoder::new(stored)),
            b"zstandard" => zstd::Decoder::with_buffer(stored).ok().and_then(read_all),
            b"snappy" => stored.split_last_chunk().and_then(|(stored, crc)| {
                let raw = snap::raw::Decoder::new().decompress_vec(stored).ok()?;
                (crc32fast::hash(&raw) == u32::from_be_bytes(*crc)).then_some(raw)
            }),
            other => {
                return Err(Error::unsupported(format!(
                    "the Avro codec `{}` is not supported",
                    other.escape_ascii()
                )));
            }
        };
        raw.ok_or_else(cut)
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
        file.long(count as i64);
        file.bytes(records);
        file.raw(sync);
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
        self.file.long(std::mem::take(&mut self.block_records));
        self.file.bytes(
            deflated.map_err(|e| Error::internal("cannot compress a manifest").with_source(e))?,
        );
        self.file.raw(self.sync);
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

/// A container's header, and its sync marker.
fn start(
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
