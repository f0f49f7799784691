use std::sync::Arc;

use amoro_api::{Error, Result};

use super::{Encoder, next_long, take, take_blocks, take_bytes, take_long};
use crate::untrusted::damaged;

/// An Avro type, reduced to what reading needs.
#[derive(Debug, Clone)]
pub enum Shape {
    Null,
    Boolean,
    /// Also ints and enums.
    Long,
    Float,
    Double,
    Text(Logical),
    Bytes(Logical),
    Fixed(usize, Logical),
    Array(Arc<Shape>),
    Map(Arc<Shape>),
    Union(Arc<[Shape]>),
    Record(Arc<[Field]>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Logical {
    None,
    Decimal,
    Uuid,
}

#[derive(Debug, Clone)]
pub struct Field {
    /// -1 if it has none.
    pub id: i32,
    pub name: Arc<str>,
    pub shape: Shape,
}

impl Shape {
    /// The type of the next value, which for a union is the branch that the value takes.
    #[inline]
    pub fn resolve(&self, input: &mut &[u8]) -> Result<&Self> {
        match self {
            Self::Union(branches) => branches.get(take_long(input)? as usize).ok_or_else(damaged),
            other => Ok(other),
        }
    }

    /// Takes the next value, and returns its bytes.
    #[inline]
    pub fn skip<'a>(&self, input: &mut &'a [u8]) -> Result<&'a [u8]> {
        let start = *input;
        self.pass(input).ok_or_else(damaged)?;
        Ok(&start[..start.len() - input.len()])
    }

    /// Most of reading a manifest is passing over its metrics, so this builds no errors.
    #[inline(always)]
    fn pass(&self, input: &mut &[u8]) -> Option<()> {
        let length = match self {
            Self::Null => 0,
            Self::Long => input.iter().take(10).position(|byte| *byte < 0x80)? + 1,
            Self::Text(_) | Self::Bytes(_) => next_long(input)?.try_into().ok()?,
            Self::Boolean => 1,
            Self::Float => 4,
            Self::Double => 8,
            Self::Fixed(length, _) => *length,
            _ => return self.pass_nested(input),
        };
        input.split_off(..length).map(drop)
    }

    fn pass_nested(&self, input: &mut &[u8]) -> Option<()> {
        match self {
            Self::Union(branches) => branches.get(next_long(input)? as usize)?.pass(input),
            Self::Record(fields) => fields.iter().try_for_each(|field| field.shape.pass(input)),
            Self::Array(item) | Self::Map(item) => loop {
                let count = next_long(input)?;
                if count < 0 {
                    next_long(input)?;
                }
                match (count.unsigned_abs(), item.as_ref()) {
                    (0, _) => return Some(()),
                    (count, _) if count > input.len() as u64 => return None,
                    (count, _) if matches!(self, Self::Map(_)) => {
                        (0..count).try_for_each(|_| {
                            Self::Text(Logical::None).pass(input).and_then(|()| item.pass(input))
                        })?
                    }
                    (count, Self::Record(fields)) => (0..count).try_for_each(|_| {
                        fields.iter().try_for_each(|field| field.shape.pass(input))
                    })?,
                    (count, _) => (0..count).try_for_each(|_| item.pass(input))?,
                }
            },
            _ => None,
        }
    }

    #[inline]
    pub fn long(&self, input: &mut &[u8]) -> Result<Option<i64>> {
        match self.resolve(input)? {
            Self::Null => Ok(None),
            Self::Long => take_long(input).map(Some),
            _ => Err(unexpected()),
        }
    }

    #[inline]
    pub fn bytes<'a>(&self, input: &mut &'a [u8]) -> Result<Option<&'a [u8]>> {
        match self.resolve(input)? {
            Self::Null => return Ok(None),
            Self::Boolean => take(input, 1),
            Self::Float => take(input, 4),
            Self::Double => take(input, 8),
            Self::Fixed(length, _) => take(input, *length),
            Self::Text(_) | Self::Bytes(_) => take_bytes(input),
            _ => Err(unexpected()),
        }
        .map(Some)
    }

    pub fn text(&self, input: &mut &[u8]) -> Result<Option<String>> {
        let text = self.bytes(input)?.map(|bytes| String::from_utf8(bytes.to_vec()));
        text.transpose().map_err(|_| damaged())
    }

    /// Calls `visit` on each element of an array, which it must take. Returns false for null.
    pub fn items<'s, 'a>(
        &'s self,
        input: &mut &'a [u8],
        mut visit: impl FnMut(&'s Self, &mut &'a [u8]) -> Result<()>,
    ) -> Result<bool> {
        match self.resolve(input)? {
            Self::Null => Ok(false),
            Self::Array(item) => take_blocks(input, |input| visit(item, input)).map(|()| true),
            _ => Err(unexpected()),
        }
    }

    /// Takes the next value and writes it as `to`, whose unions are of null and then a type.
    pub fn convert(&self, input: &mut &[u8], to: &Self, out: &mut Encoder) -> Result<()> {
        match (self.resolve(input)?, to) {
            (Self::Null, Self::Union(_)) => out.long(0),
            (from, Self::Union(branches)) => {
                out.long(1);
                from.convert(input, branches.last().ok_or_else(unexpected)?, out)?;
            }
            (Self::Long, Self::Long) => out.long(take_long(input)?),
            (Self::Text(_) | Self::Bytes(_), Self::Text(_) | Self::Bytes(_)) => {
                out.bytes(take_bytes(input)?)
            }
            (Self::Array(from), Self::Array(to)) => {
                let (mut items, mut count) = (Encoder::default(), 0);
                take_blocks(input, |input| {
                    from.convert(input, to, &mut items).map(|()| count += 1)
                })?;
                if count > 0 {
                    out.long(count);
                    out.raw(items.0);
                }
                out.long(0);
            }
            (Self::Record(from), Self::Record(to)) if from.len() == to.len() => from
                .iter()
                .zip(to.iter())
                .try_for_each(|(from, to)| from.shape.convert(input, &to.shape, out))?,
            _ => return Err(unexpected()),
        }
        Ok(())
    }

    /// The fields of the record that comes next.
    pub fn fields(&self, input: &mut &[u8]) -> Result<&[Field]> {
        match self.resolve(input)? {
            Self::Record(fields) => Ok(fields),
            _ => Err(unexpected()),
        }
    }
}

pub(super) fn unexpected() -> Error {
    Error::corrupt("a field has another type than its format's specification gives it")
}
