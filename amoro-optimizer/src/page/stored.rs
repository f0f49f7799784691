//! Compressed values that move into a new page without being compressed again.

use std::borrow::Cow;

use parquet::basic::Compression;
use parquet::file::metadata::ColumnChunkMetaData;

use super::header::{self, Header};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
const ZSTD_MAX_BLOCK: usize = 128 << 10;
/// A frame of one segment needs a window of its whole size, and Trino's decoder has no larger one.
const ZSTD_MAX_SEGMENT: usize = 8 << 20;
// Bits of a frame's header descriptor, RFC 8878, 3.1.1.1.1.
const DICTIONARY_ID: u8 = 0b11;
const CHECKSUM: u8 = 1 << 2;
const SINGLE_SEGMENT: u8 = 1 << 5;
const FOUR_BYTE_SIZE: u8 = 2 << 6;

/// Plain values, compressed, and known to decompress.
#[derive(Clone, Copy)]
pub(crate) struct Stored<'a> {
    pub codec: Compression,
    pub body: &'a [u8],
    pub raw_bytes: usize,
    /// The deepest of the definition levels before the values; 0 if the body has none.
    pub max_definition: i16,
}

impl<'a> Stored<'a> {
    pub(super) fn of_values(codec: Compression, body: &'a [u8], raw_bytes: usize) -> Self {
        Self { codec, body, raw_bytes, max_definition: 0 }
    }

    /// `None` if the column repeats, or if the page's values are not in the chunk's codec.
    pub(super) fn of_data_page(
        header: &Header,
        body: &'a [u8],
        chunk: &ColumnChunkMetaData,
    ) -> Option<Self> {
        let (column, codec) = (chunk.column_descr(), chunk.compression());
        let has_false_size = codec == Compression::UNCOMPRESSED && header.raw_bytes != body.len();
        if column.max_rep_level() > 0 || header.values_are_raw || has_false_size {
            return None;
        }
        if header.kind == header::DATA_PAGE {
            let max_definition = column.max_def_level();
            return Some(Self { codec, body, raw_bytes: header.raw_bytes, max_definition });
        }
        let levels: usize = header.level_bytes.iter().sum();
        Some(Self::of_values(codec, body.get(levels..)?, header.raw_bytes.checked_sub(levels)?))
    }

    /// A body that decompresses to `levels` and then these bytes; `None` if the codec has no way.
    pub fn behind(&self, levels: &[u8]) -> Option<Cow<'a, [u8]>> {
        match self.codec {
            _ if levels.is_empty() => Some(self.body.into()),
            Compression::ZSTD(_) => self.behind_raw_block(levels).map(Cow::Owned),
            _ => None,
        }
    }

    /// zstd's blocks refer back by distance, so an uncompressed one can go before the others.
    /// That keeps a page one frame, which is all that some readers decode.
    fn behind_raw_block(&self, levels: &[u8]) -> Option<Vec<u8>> {
        let (&descriptor, rest) = self.body.strip_prefix(&ZSTD_MAGIC)?.split_first()?;
        let raw_bytes = levels.len() + self.raw_bytes;
        let is_one_frame =
            zstd::zstd_safe::find_frame_compressed_size(self.body) == Ok(self.body.len());
        if !is_one_frame
            || descriptor & DICTIONARY_ID != 0
            || levels.len() > ZSTD_MAX_BLOCK
            || raw_bytes > ZSTD_MAX_SEGMENT
        {
            return None;
        }
        let is_single = descriptor & SINGLE_SEGMENT != 0;
        let size_field = [usize::from(is_single), 2, 4, 8][usize::from(descriptor >> 6)];
        let checksum = if descriptor & CHECKSUM == 0 { 0 } else { 4 };
        let blocks =
            rest.get(usize::from(!is_single) + size_field..rest.len().checked_sub(checksum)?)?;
        Some(
            [
                &ZSTD_MAGIC[..],
                &[SINGLE_SEGMENT | FOUR_BYTE_SIZE],
                &(raw_bytes as u32).to_le_bytes(),
                &((levels.len() as u32) << 3).to_le_bytes()[..3],
                levels,
                blocks,
            ]
            .concat(),
        )
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn frame(raw: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
        let mut encoder = zstd::Encoder::new(Vec::new(), random.i32(-2..7)).unwrap();
        encoder.include_checksum(random.bool()).unwrap();
        encoder.window_log(random.u32(10..21)).unwrap();
        encoder.set_pledged_src_size(random.bool().then_some(raw.len() as u64)).unwrap();
        encoder.write_all(raw).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn levels_go_before_any_kind_of_frame() {
        let mut random = fastrand::Rng::with_seed(1);
        let zstd = Compression::ZSTD(Default::default());
        for _ in 0..100 {
            let (length, spread) = (random.usize(1..300_000) >> random.u8(..14), random.u8(1..));
            let values = Vec::from_iter((0..=length).map(|_| random.u8(..spread)));
            let levels = Vec::from_iter((0..random.usize(1..3000)).map(|_| random.u8(..)));
            let body = frame(&values, &mut random);
            let page = Stored::of_values(zstd, &body, values.len()).behind(&levels).unwrap();
            assert_eq!(zstd::zstd_safe::find_frame_compressed_size(&page), Ok(page.len()));
            assert!(zstd::decode_all(&page[..]).unwrap() == [&levels[..], &values].concat());

            let two = body.repeat(2);
            assert!(Stored::of_values(zstd, &two, 2 * values.len()).behind(&levels).is_none());
        }
    }
}
