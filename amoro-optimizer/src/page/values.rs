//! A page's levels and values, as the decoder hands them to the encoder.

use std::ops::Range;

use amoro_api::Result;
use arrow_buffer::BooleanBuffer;
use parquet::basic::{ConvertedType, Type};
use parquet::schema::types::ColumnDescriptor;

use super::damaged;
use super::header::Header;
use super::stored::Stored;

/// Values in Parquet's plain encoding, except that a boolean takes a byte.
#[derive(Clone, Copy)]
pub(crate) struct Plain<'a> {
    pub data: &'a [u8],
    /// For byte arrays only: where each value's length prefix starts, and then the end.
    pub offsets: &'a [usize],
}

#[derive(Clone, Copy)]
pub(crate) enum Values<'a> {
    Plain(Plain<'a>),
    /// Indices, all in range, into the dictionary that was last announced.
    Indexed(Plain<'a>, &'a [u32]),
}

/// A run of a leaf column's levels and its non-null values.
pub(crate) struct Page<'a> {
    pub levels: usize,
    /// Empty if the column does not repeat.
    pub repetition: &'a [u8],
    /// Empty if no value is null.
    pub definition: &'a [u8],
    pub values: Values<'a>,
    /// The same plain values as their file holds them, if they could be a page as they are.
    pub stored: Option<Stored<'a>>,
}

/// Takes the pages of a chunk.
pub(crate) trait PageSink {
    /// Later pages index a new dictionary of this many entries.
    fn new_dictionary(&mut self, entries: usize);

    fn page(&mut self, page: &Page<'_>) -> Result<()>;
}

/// The rows of a row group to decode.
#[derive(Clone)]
pub(crate) struct Selection {
    pub rows: Range<usize>,
    /// One bit for each row of the whole row group; `None` keeps all.
    pub live: Option<BooleanBuffer>,
}

/// The bytes of a plain value; `None` for byte arrays.
pub(crate) fn value_width(column: &ColumnDescriptor) -> Option<usize> {
    match column.physical_type() {
        Type::BOOLEAN => Some(1),
        Type::INT32 | Type::FLOAT => Some(4),
        Type::INT64 | Type::DOUBLE => Some(8),
        Type::INT96 => Some(12),
        Type::FIXED_LEN_BYTE_ARRAY => Some(column.type_length() as usize),
        Type::BYTE_ARRAY => None,
    }
}

pub(super) fn take_prefixed<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = input.split_first_chunk()?;
    let value;
    (value, *input) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    Some(value)
}

pub(super) fn parse_plain<'a>(
    raw: &'a [u8],
    column: &ColumnDescriptor,
    header: &Header,
    count: usize,
    offsets: &'a mut Vec<usize>,
) -> Result<Plain<'a>> {
    let cut = || damaged("its values are cut short");
    offsets.clear();
    let end = match value_width(column) {
        Some(width) => count * width,
        None => {
            let mut rest = raw;
            offsets.push(0);
            for _ in 0..count {
                take_prefixed(&mut rest).ok_or_else(cut)?;
                offsets.push(raw.len() - rest.len());
            }
            raw.len() - rest.len()
        }
    };
    let data = raw.get(..end).ok_or_else(cut)?;
    // Under a checksum, such bytes are what their writer meant, and Spark allows them.
    let is_unchecked_text = header.crc.is_none() && column.converted_type() == ConvertedType::UTF8;
    let is_text = |ends: &[usize]| str::from_utf8(&data[ends[0] + 4..ends[1]]).is_ok();
    if is_unchecked_text && !data.is_ascii() && !offsets.windows(2).all(is_text) {
        return Err(damaged("its text is not UTF-8"));
    }
    Ok(Plain { data, offsets })
}
