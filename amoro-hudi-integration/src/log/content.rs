//! What is inside a block.

use amoro_api::{Context, Error, Result};
use amoro_optimizer::avro::{Logical, Shape, take_long};
use amoro_optimizer::{DataFile, Footer, Scalar};
use bytes::Buf;
use futures::{Stream, stream};

use super::{Block, BlockKind};
use crate::support::refusal;

/// Avro records are handed on in lots of about this size.
const LOT_BYTES: u64 = 2 << 20;

/// An Avro block's records in lots: their number, and their bytes one after another.
pub(crate) fn avro_records(
    block: Block,
    context: &Context,
) -> impl Stream<Item = Result<(usize, Vec<u8>)>> + Send + use<> {
    let lots = Lots { at: block.content.start, left: None, block, context: context.clone() };
    stream::try_unfold(lots, async |mut lots: Lots| Ok(lots.next().await?.map(|lot| (lot, lots))))
}

struct Lots {
    block: Block,
    context: Context,
    /// The file's position.
    at: u64,
    /// The records to come, once the block's count was read.
    left: Option<u32>,
}

impl Lots {
    async fn next(&mut self) -> Result<Option<(usize, Vec<u8>)>> {
        let mut wanted = LOT_BYTES;
        while self.left != Some(0) {
            let bytes = self.block.read(self.at, wanted, &self.context).await?;
            let mut rest = &bytes[..];
            let mut left = match self.left {
                Some(left) => left,
                None => rest
                    .try_get_u32()
                    .and_then(|_version| rest.try_get_u32())
                    .map_err(|_| self.block.damaged())?,
            };
            let mut lot = Vec::with_capacity(rest.len());
            let mut count = 0;
            while left > 0
                && let Some((length, after)) = rest.split_first_chunk()
            {
                let length = u32::from_be_bytes(*length) as usize;
                let Some((record, after)) = after.split_at_checked(length) else {
                    wanted = LOT_BYTES.max(length as u64 + 4);
                    break;
                };
                lot.extend_from_slice(record);
                rest = after;
                count += 1;
                left -= 1;
            }
            if left > 0 && self.at + bytes.len() as u64 == self.block.content.end {
                return Err(self.block.damaged());
            }
            self.at += (bytes.len() - rest.len()) as u64;
            self.left = Some(left);
            if count > 0 {
                return Ok(Some((count, lot)));
            }
        }
        Ok(None)
    }
}

/// A record of a delete block.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Delete {
    pub key: String,
    /// Null if it always wins.
    pub rank: Scalar,
}

impl Delete {
    /// That of a rank, whatever its column's.
    pub const DECIMAL_SCALE: i32 = 15;
}

fn damaged() -> Error {
    Error::corrupt("a delete block is damaged")
}

/// Takes the version and the length with which a delete block's content starts.
pub(super) fn check_deletes(content: &mut &[u8]) -> Result<()> {
    match (content.try_get_i32(), content.try_get_u32()) {
        (Ok(3), Ok(_)) => Ok(()),
        (Ok(1 | 2), Ok(_)) => Err(refusal("delete blocks in Kryo, as Hudi wrote them before 0.14")),
        _ => Err(damaged()),
    }
}

/// `content` is that of a delete block.
pub(crate) fn deletes(mut content: &[u8]) -> Result<Vec<Delete>> {
    check_deletes(&mut content)?;
    let text = Shape::Union([Shape::Null, Shape::Text(Logical::None)].into());
    let mut found = Vec::new();
    Shape::Array(Shape::Null.into()).items(&mut content, |_, input| {
        let key = text.text(input)?.ok_or_else(damaged)?;
        text.skip(input)?;
        found.push(Delete { key, rank: rank(input)? });
        Ok(())
    })?;
    Ok(found)
}

/// A union of records that each wrap one value.
fn rank(input: &mut &[u8]) -> Result<Scalar> {
    let bytes = |shape: Shape, input: &mut &[u8]| {
        shape.bytes(input).map(|bytes| bytes.unwrap_or_default().to_vec())
    };
    Ok(match take_long(input)? {
        0 => Scalar::Null,
        1 => Scalar::Boolean(bytes(Shape::Boolean, input)? != [0]),
        // The int 0 is the default, which means "in the order of writing".
        2 => Some(take_long(input)?)
            .filter(|value| *value != 0)
            .map_or(Scalar::Null, Scalar::Integer),
        3 | 8 | 10 | 11 => Scalar::Integer(take_long(input)?),
        4 => Scalar::float((&bytes(Shape::Float, input)?[..]).get_f32_le()),
        5 => Scalar::float((&bytes(Shape::Double, input)?[..]).get_f64_le()),
        6 => Scalar::Bytes(bytes(Shape::Bytes(Logical::None), input)?),
        7 => Scalar::Text(Shape::Text(Logical::None).text(input)?.unwrap_or_default()),
        9 => Scalar::decimal_from_bytes(&bytes(Shape::Bytes(Logical::None), input)?)
            .unwrap_or(Scalar::Null),
        _ => return Err(refusal("deletes that are ordered by several fields")),
    })
}

impl Block {
    /// A Parquet block's content as a file of its own.
    pub async fn as_file(&self, context: &Context) -> Result<DataFile> {
        let mut file =
            DataFile::new(self.location.clone(), self.content.end - self.content.start, 0);
        file.offset = Some(self.content.start);
        file.records = Footer::read(&file, context).await?.records;
        Ok(file)
    }
}

pub(crate) async fn record_count(block: &Block, context: &Context) -> Result<u64> {
    match block.kind {
        BlockKind::Avro => {
            let count = block.read(block.content.start + 4, 4, context).await?.try_get_u32();
            count.map(u64::from).map_err(|_| block.damaged())
        }
        BlockKind::Parquet => Ok(block.as_file(context).await?.records),
        BlockKind::Delete => {
            let content = block.read(block.content.start, u64::MAX, context).await?;
            // Those in Kryo cannot be counted.
            Ok(deletes(&content).map_or(0, |deletes| deletes.len() as u64))
        }
        _ => Ok(0),
    }
}
