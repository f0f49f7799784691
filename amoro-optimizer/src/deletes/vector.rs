use amoro_api::{Error, Result};
use roaring::{RoaringBitmap, RoaringTreemap};

const MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];
const MAGIC_32: [u8; 4] = 1_581_511_376u32.to_be_bytes();

/// Deleted positions as a portable Roaring bitmap, framed by its length and a checksum.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeletionVector {
    /// The number of positions.
    pub rows: u64,
    /// As it is stored.
    pub bytes: Vec<u8>,
}

impl DeletionVector {
    /// Of 64-bit positions.
    pub fn new(mut positions: RoaringTreemap) -> Result<Self> {
        positions.optimize();
        let mut body = MAGIC.to_vec();
        Self::frame(positions.len(), positions.serialize_into(&mut body).map(|()| body))
    }

    /// Of 32-bit positions.
    pub fn narrow(positions: &RoaringTreemap) -> Result<Self> {
        let narrow =
            positions.iter().map(|position| i32::try_from(position).ok().map(i32::cast_unsigned));
        let narrow = narrow.collect::<Option<RoaringBitmap>>();
        let mut narrow = narrow.ok_or_else(|| {
            Error::unsupported("a file has too many rows for a 32-bit deletion vector")
        })?;
        narrow.optimize();
        let mut body = MAGIC_32.to_vec();
        Self::frame(narrow.len(), narrow.serialize_into(&mut body).map(|()| body))
    }

    fn frame(rows: u64, body: std::io::Result<Vec<u8>>) -> Result<Self> {
        let body =
            body.map_err(|e| Error::internal("cannot encode a deletion vector").with_source(e))?;
        let [length, checksum] = [body.len() as u32, crc32fast::hash(&body)].map(u32::to_be_bytes);
        Ok(Self { rows, bytes: [&length[..], &body, &checksum].concat() })
    }

    /// The positions of the vector, of either width, that `bytes` start with. `None` if it is damaged.
    pub fn decode(bytes: &[u8]) -> Option<RoaringTreemap> {
        let (length, rest) = bytes.split_first_chunk()?;
        let (body, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        let is_whole = u32::from_be_bytes(*rest.first_chunk()?) == crc32fast::hash(body);
        match body.split_first_chunk().filter(|_| is_whole)? {
            (&MAGIC, bitmap) => RoaringTreemap::deserialize_from(bitmap).ok(),
            (&MAGIC_32, bitmap) => Some(RoaringTreemap::from_bitmaps([(
                0,
                RoaringBitmap::deserialize_from(bitmap).ok()?,
            )])),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use amoro_fuzz::fuzz;

    use super::*;

    /// A few alone, a run, and enough for a container of bits.
    fn positions() -> RoaringTreemap {
        [1, 9, 300].into_iter().chain(70_000..71_000).chain((200_000..210_000).step_by(2)).collect()
    }

    #[test]
    fn both_widths_come_back_unless_a_bit_is_flipped() {
        for vector in [DeletionVector::new(positions()), DeletionVector::narrow(&positions())] {
            let mut bytes = vector.unwrap().bytes;
            assert_eq!(DeletionVector::decode(&bytes), Some(positions()));
            bytes[100] ^= 1;
            assert_eq!(DeletionVector::decode(&bytes), None);
        }
    }

    #[test]
    fn fuzz_vectors() {
        let few: RoaringTreemap = positions().iter().take(1003).collect();
        let wide = few.iter().chain([5 << 32]).collect();
        let vectors = [
            DeletionVector::narrow(&few),
            DeletionVector::new(wide),
            DeletionVector::new(positions()),
        ];
        let bodies = vectors
            .map(|vector| vector.unwrap().bytes)
            .map(|bytes| bytes[4..bytes.len() - 4].to_vec());
        fuzz(&bodies, |body| {
            let framed = DeletionVector::frame(0, Ok(body.to_vec())).unwrap().bytes;
            let mut positions = DeletionVector::decode(&framed).ok_or(())?;
            positions.remove_range(200_100..);
            assert!(positions.iter().take(2000).is_sorted_by(|a, b| a < b));
            Ok::<_, ()>(positions | &few)
        });
    }
}
