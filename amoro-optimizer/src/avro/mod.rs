//! As much of Avro as table metadata and log files need.
//!
//! The Avro libraries resolve by name and drop what they do not know. Reading bytes in place lets a
//! rewritten manifest carry each entry over exactly as its writer made it.
#![allow(missing_docs)]

mod container;
mod json;
mod rows;
mod schema;
mod shape;
mod stream;
#[cfg(test)]
pub(crate) mod tests;

use amoro_api::Result;

pub use container::{Container, ContainerWriter};
pub use rows::{RowDecoder, encode_rows};
pub use shape::{Field, Logical, Shape};
pub(crate) use stream::Checked;

use crate::untrusted::damaged;

#[inline]
fn next_long(input: &mut &[u8]) -> Option<i64> {
    let mut zigzag = 0u64;
    for group in 0..10 {
        let byte = *input.split_off_first()?;
        zigzag |= u64::from(byte & 0x7f) << (7 * group);
        if byte < 0x80 {
            return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    None
}

#[inline]
pub fn take_long(input: &mut &[u8]) -> Result<i64> {
    next_long(input).ok_or_else(damaged)
}

fn take<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a [u8]> {
    input.split_off(..length).ok_or_else(damaged)
}

fn take_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = take_long(input)?.try_into().map_err(|_| damaged())?;
    take(input, length)
}

/// Calls `item` for each element of an array or a map.
fn take_blocks<'a>(
    input: &mut &'a [u8],
    mut item: impl FnMut(&mut &'a [u8]) -> Result<()>,
) -> Result<()> {
    loop {
        let count = take_long(input)?;
        if count < 0 {
            take_long(input)?;
        }
        match count.unsigned_abs() {
            0 => return Ok(()),
            count if count > input.len() as u64 => return Err(damaged()),
            count => (0..count).try_for_each(|_| item(input))?,
        }
    }
}

/// Appends Avro values.
#[derive(Default)]
pub struct Encoder(pub Vec<u8>);

impl Encoder {
    #[inline]
    pub fn long(&mut self, value: impl Into<i64>) {
        let value = value.into();
        let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
        while zigzag >= 0x80 {
            self.0.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.0.push(zigzag as u8);
    }

    pub fn boolean(&mut self, value: bool) {
        self.0.push(value.into());
    }

    pub fn bytes(&mut self, value: impl AsRef<[u8]>) {
        self.long(value.as_ref().len() as i64);
        self.raw(value);
    }

    pub fn raw(&mut self, value: impl AsRef<[u8]>) {
        self.0.extend_from_slice(value.as_ref());
    }

    /// A union of null and then the value's type.
    pub fn optional<T>(&mut self, value: Option<T>, put: impl FnOnce(&mut Self, T)) {
        self.long(value.is_some());
        if let Some(value) = value {
            put(self, value);
        }
    }

    pub fn array<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut put: impl FnMut(&mut Self, T),
    ) {
        let items: Vec<_> = items.into_iter().collect();
        if !items.is_empty() {
            self.long(items.len() as i64);
        }
        items.into_iter().for_each(|item| put(self, item));
        self.long(0);
    }
}
