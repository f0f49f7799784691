use amoro_api::{Error, Result};
use roaring::RoaringTreemap;

const MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];

/// Deleted positions as a portable 64-bit Roaring bitmap, framed by its length and a checksum.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeletionVector {
    /// The number of positions.
    pub rows: u64,
    /// As it is stored.
    pub bytes: Vec<u8>,
}

impl DeletionVector {
    pub(crate) fn new(mut positions: RoaringTreemap) -> Result<Self> {
        positions.optimize();
        let mut body = MAGIC.to_vec();
        let written = positions.serialize_into(&mut body);
        written.map_err(|e| Error::internal("cannot encode a deletion vector").with_source(e))?;
        let [length, checksum] = [body.len() as u32, crc32fast::hash(&body)].map(u32::to_be_bytes);
        Ok(Self { rows: positions.len(), bytes: [&length[..], &body, &checksum].concat() })
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<RoaringTreemap> {
        let (length, rest) = bytes.split_first_chunk()?;
        let (body, checksum) = rest.split_last_chunk()?;
        let is_whole = u32::from_be_bytes(*length) as usize == body.len()
            && u32::from_be_bytes(*checksum) == crc32fast::hash(body);
        RoaringTreemap::deserialize_from(body.strip_prefix(&MAGIC).filter(|_| is_whole)?).ok()
    }
}
