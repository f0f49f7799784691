//! As much of Thrift's compact protocol as it takes to read page headers and to check footers.

use super::take_varint;

pub(super) const BOOL_TRUE: u8 = 1;
pub(super) const BOOL_FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
pub(super) const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
pub(super) const STRUCT: u8 = 12;

const MAX_HEADER_DEPTH: u32 = 8;
const MAX_FOOTER_DEPTH: u32 = 64;

/// The next field's type, or `Some(None)` at the end of a struct.
pub(super) fn take_field(input: &mut &[u8], id: &mut i64) -> Option<Option<u8>> {
    let byte = *input.split_off_first()?;
    if byte == 0 {
        return Some(None);
    }
    *id = if byte >> 4 == 0 { take_int(input)?.into() } else { *id + i64::from(byte >> 4) };
    Some(Some(byte & 0x0f))
}

pub(super) fn take_int(input: &mut &[u8]) -> Option<i32> {
    let zigzag = u32::try_from(take_varint(input)?).ok()?;
    Some((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
}

/// Passes over a field of a page header, which has no lists.
pub(super) fn skip(input: &mut &[u8], kind: u8) -> Option<()> {
    pass::<false>(input, kind, MAX_HEADER_DEPTH)
}

/// Whether each list in a footer has the items that it counts. The `parquet` crate allocates for
/// that count first, and an allocation that fails ends the process.
pub(crate) fn is_whole(mut footer: &[u8]) -> bool {
    pass::<true>(&mut footer, STRUCT, MAX_FOOTER_DEPTH).is_some()
}

#[inline(always)]
fn pass<const LISTS: bool>(input: &mut &[u8], kind: u8, depth_left: u32) -> Option<()> {
    let bytes = match kind {
        BOOL_TRUE | BOOL_FALSE => 0,
        BYTE => 1,
        I16 | I32 | I64 => take_varint(input).map(|_| 0)?,
        DOUBLE => 8,
        BINARY => take_varint(input)?.try_into().ok()?,
        _ => return pass_nested::<LISTS>(input, kind, depth_left.checked_sub(1)?),
    };
    input.split_off(..bytes).map(drop)
}

fn pass_nested<const LISTS: bool>(input: &mut &[u8], kind: u8, depth_left: u32) -> Option<()> {
    match kind {
        STRUCT => {
            while let Some(kind) = take_field(input, &mut 0)? {
                pass::<LISTS>(input, kind, depth_left)?;
            }
            Some(())
        }
        LIST if LISTS => {
            let head = *input.split_off_first()?;
            let count = if head >> 4 == 0x0f { take_varint(input)? } else { (head >> 4).into() };
            // Only in a list does a boolean take a byte.
            let item =
                if matches!(head & 0x0f, BOOL_TRUE | BOOL_FALSE) { BYTE } else { head & 0x0f };
            (0..count).try_for_each(|_| pass::<LISTS>(input, item, depth_left))
        }
        _ => None,
    }
}
