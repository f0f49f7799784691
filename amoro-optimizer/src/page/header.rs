//! Page headers, in Thrift's compact protocol. The `parquet` crate keeps its own parser private.

use super::put_varint;
use super::thrift::{BOOL_FALSE, BOOL_TRUE, I32, STRUCT, skip, take_field, take_int};

pub(crate) const PLAIN: i32 = 0;
pub(crate) const PLAIN_DICTIONARY: i32 = 2;
pub(crate) const RLE: i32 = 3;
pub(crate) const RLE_DICTIONARY: i32 = 8;

pub(crate) const DATA_PAGE: i32 = 0;
const INDEX_PAGE: i32 = 1;
pub(crate) const DICTIONARY_PAGE: i32 = 2;
pub(crate) const DATA_PAGE_V2: i32 = 3;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Header {
    pub kind: i32,
    pub raw_bytes: usize,
    pub stored_bytes: usize,
    pub crc: Option<u32>,
    /// Levels in a data page, entries in a dictionary page.
    pub count: usize,
    pub encoding: i32,
    /// Version 1 only: the encodings of definition and repetition levels.
    pub level_encodings: [i32; 2],
    /// Version 2 only: the bytes of definition and repetition levels, which are never compressed.
    pub level_bytes: [usize; 2],
    /// Version 2 only.
    pub values_are_raw: bool,
    /// Version 2 only.
    pub nulls_and_rows: [usize; 2],
}

impl Header {
    /// Takes a header off the front of `input`; `None` if it is cut short or malformed. It may be
    /// copied as it is, so what another reader would refuse is malformed, even if we do not use it.
    pub fn take(input: &mut &[u8]) -> Option<Self> {
        let mut header = Self::default();
        let (mut id, mut seen) = (0, 0);
        while let Some(kind) = take_field(input, &mut id)? {
            match (id, kind) {
                (1, I32) => header.kind = take_int(input)?,
                (2, I32) => header.raw_bytes = take_size(input)?,
                (3, I32) => header.stored_bytes = take_size(input)?,
                (4, I32) => header.crc = Some(take_int(input)? as u32),
                (5 | 7 | 8, STRUCT) => header.take_details(input, id)?,
                (6, STRUCT) | (9.., _) => skip(input, kind)?,
                _ => return None,
            }
            seen |= 1 << id.min(9);
        }
        let details = match header.kind {
            DATA_PAGE => 5,
            INDEX_PAGE => 6,
            DICTIONARY_PAGE => 7,
            DATA_PAGE_V2 => 8,
            _ => return None,
        };
        let required: u16 = 0b1110 | 1 << details;
        (seen & required == required).then_some(header)
    }

    fn take_details(&mut self, input: &mut &[u8], parent: i64) -> Option<()> {
        let (mut id, mut seen) = (0, 0);
        while let Some(kind) = take_field(input, &mut id)? {
            match (parent, id, kind) {
                (_, 1, I32) => self.count = take_size(input)?,
                (5 | 7, 2, I32) | (8, 4, I32) => self.encoding = take_encoding(input)?,
                (5, 3 | 4, I32) => self.level_encodings[id as usize - 3] = take_encoding(input)?,
                (8, 2 | 3, I32) => self.nulls_and_rows[id as usize - 2] = take_size(input)?,
                (8, 5 | 6, I32) => self.level_bytes[id as usize - 5] = take_size(input)?,
                (8, 7, BOOL_FALSE) => self.values_are_raw = true,
                (7, 3, BOOL_TRUE | BOOL_FALSE) | (8, 7, BOOL_TRUE) => {}
                (5, 5, STRUCT) | (8, 8, STRUCT) | (5, 6.., _) | (7, 4.., _) | (8, 9.., _) => {
                    skip(input, kind)?
                }
                _ => return None,
            }
            seen |= 1 << id.min(9);
        }
        let (required, fits): (u16, _) = match parent {
            5 => (0b1_1110, true),
            7 => (0b110, matches!(self.encoding, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY)),
            _ => (0b111_1110, true),
        };
        (fits && seen & required == required).then_some(())
    }

    /// Writes a dictionary page's or a version 1 data page's header.
    pub fn write(&self, out: &mut Vec<u8>) {
        let put = |value: i32, out: &mut Vec<u8>| {
            out.push(1 << 4 | I32);
            put_varint(u64::from(((value << 1) ^ (value >> 31)) as u32), out);
        };
        let crc = self.crc.map(|crc| crc as i32);
        let fields = [self.kind, self.raw_bytes as i32, self.stored_bytes as i32];
        fields.into_iter().chain(crc).for_each(|value| put(value, out));
        let last_id = 3 + u8::from(crc.is_some());
        let details_id = if self.kind == DICTIONARY_PAGE { 7 } else { 5 };
        out.push((details_id - last_id) << 4 | STRUCT);
        put(self.count as i32, out);
        put(self.encoding, out);
        if self.kind == DATA_PAGE {
            self.level_encodings.into_iter().for_each(|encoding| put(encoding, out));
        }
        out.extend([0, 0]);
    }
}

fn take_encoding(input: &mut &[u8]) -> Option<i32> {
    take_int(input).filter(|encoding| matches!(encoding, 0 | 2..=9))
}

fn take_size(input: &mut &[u8]) -> Option<usize> {
    take_int(input)?.try_into().ok()
}
