//! Finds the blocks of a log file, and passes over damage as Java's reader does.

use std::collections::BTreeMap;
use std::ops::Range;

use amoro_api::{Context, Error, Location, Result, StoredFile};
use bytes::{Buf, Bytes};
use serde_json::Value;

pub(super) const MAGIC: &[u8; 6] = b"#HUDI#";
/// Read at a time while looking at headers. A file up to this size is read only once.
const WINDOW_BYTES: u64 = 64 << 10;
const SEARCH_BYTES: u64 = 1 << 20;
const MAX_HEADERS: i32 = 64;
/// In one file. A writer that dies leaves one, and each costs a search.
const MAX_DAMAGED_BLOCKS: usize = 1000;

/// In the order of their numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum BlockKind {
    Command,
    Delete,
    Corrupt,
    Avro,
    HFile,
    Parquet,
    Cdc,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Header {
    Instant = 0,
    Target = 1,
    Schema = 2,
    Command = 3,
    CompactedInstants = 4,
    IsPartial = 7,
}

#[derive(Debug, Clone)]
pub(crate) struct Block {
    pub location: Location,
    pub kind: BlockKind,
    pub content: Range<u64>,
    headers: BTreeMap<i32, String>,
    /// The whole file, if it is small.
    file: Option<Bytes>,
}

impl Block {
    /// Empty if it has none.
    pub fn header(&self, header: Header) -> &str {
        self.headers.get(&(header as i32)).map_or("", String::as_str)
    }

    pub fn schema(&self) -> Result<Value> {
        serde_json::from_str(self.header(Header::Schema)).map_err(|e| self.damaged().with_source(e))
    }

    /// Up to `length` bytes of its content, from the file's position `start`.
    pub async fn read(&self, start: u64, length: u64, context: &Context) -> Result<Bytes> {
        let range = start.min(self.content.end)..start.saturating_add(length).min(self.content.end);
        match &self.file {
            Some(file) => Ok(file.slice(range.start as usize..range.end as usize)),
            None => context.storage().read_range(&self.location, range).await,
        }
    }

    pub fn damaged(&self) -> Error {
        Error::corrupt(format!(
            "the block at byte {} of {} is damaged",
            self.content.start, self.location
        ))
    }
}

#[derive(Debug, Default)]
pub(crate) struct LogFile {
    pub blocks: Vec<Block>,
    pub damage: Vec<String>,
}

#[derive(Clone)]
struct Window<'a> {
    file: &'a StoredFile,
    context: &'a Context,
    start: u64,
    bytes: Bytes,
}

impl Window<'_> {
    /// Fewer than `length` only at the file's end.
    async fn read(&mut self, start: u64, length: u64) -> Result<Bytes> {
        let end = start.saturating_add(length).min(self.file.bytes);
        let start = start.min(self.file.bytes);
        if start < self.start || end > self.start + self.bytes.len() as u64 {
            let range = start..end.max(start + WINDOW_BYTES).min(self.file.bytes);
            self.start = start;
            self.bytes = self.context.storage().read_range(&self.file.location, range).await?;
        }
        Ok(self.bytes.slice((start - self.start) as usize..(end - self.start) as usize))
    }

    /// Where the block at `start` ends, if both of its sizes agree and another block or nothing follows.
    async fn end_of(&mut self, start: u64) -> Result<Option<u64>> {
        let size = self.read(start + 6, 8).await?.try_get_u64().ok();
        let size = size.filter(|size| (8..=self.file.bytes).contains(size));
        let Some(size) = size else { return Ok(None) };
        let mut tail = self.read(start + 6 + size, 14).await?;
        let is_whole =
            tail.try_get_u64() == Ok(size + 6) && (tail.len() < MAGIC.len() || tail[..] == *MAGIC);
        Ok(is_whole.then_some(start + 14 + size))
    }

    async fn next_magic(&mut self, mut from: u64) -> Result<u64> {
        while from < self.file.bytes {
            let bytes = self.read(from, SEARCH_BYTES + MAGIC.len() as u64).await?;
            match bytes.windows(MAGIC.len()).position(|bytes| bytes == MAGIC) {
                Some(at) => return Ok(from + at as u64),
                None => from += SEARCH_BYTES,
            }
        }
        Ok(self.file.bytes)
    }

    async fn block(&mut self, frame: Range<u64>) -> Result<Block> {
        use BlockKind::*;
        let location = self.file.location.clone();
        let damaged = || {
            Error::corrupt(format!(
                "the header of the block at byte {} of {location} is damaged",
                frame.start
            ))
        };
        let mut head = self.read(frame.start + 14, 12).await?;
        let mut at = frame.start + 26;
        let mut headers = BTreeMap::new();
        let (Ok(version), Ok(kind), Ok(count @ 0..=MAX_HEADERS)) =
            (head.try_get_i32(), head.try_get_i32(), head.try_get_i32())
        else {
            return Err(damaged());
        };
        let Some(&kind) = [Command, Delete, Corrupt, Avro, HFile, Parquet, Cdc]
            .get(kind as usize)
            .filter(|_| version == 1)
        else {
            return Err(Error::unsupported(format!(
                "{location} has a log block of version {version} and type {kind}, which is not supported"
            )));
        };
        for _ in 0..count {
            let mut entry = self.read(at, 8).await?;
            let (Ok(key), Ok(length)) = (entry.try_get_i32(), entry.try_get_u32().map(u64::from))
            else {
                return Err(damaged());
            };
            let start = at + 8;
            at = Some(start + length).filter(|end| *end <= frame.end).ok_or_else(damaged)?;
            // The others, such as the positions of records, can be large.
            if matches!(key, 0..=4 | 7) {
                let text = String::from_utf8(self.read(start, length).await?.into());
                headers.insert(key, text.map_err(|_| damaged())?);
            }
        }
        let length = self.read(at, 8).await?.try_get_u64().map_err(|_| damaged())?;
        let end =
            (at + 8).checked_add(length).filter(|end| *end <= frame.end).ok_or_else(damaged)?;
        let file = (self.bytes.len() as u64 == self.file.bytes).then(|| self.bytes.clone());
        Ok(Block { location: location.clone(), kind, content: at + 8..end, headers, file })
    }
}

pub(crate) async fn read_blocks(file: &StoredFile, context: &Context) -> Result<LogFile> {
    let mut window = Window { file, context, start: 0, bytes: Bytes::new() };
    let mut found = LogFile::default();
    let mut start = 0;
    if !MAGIC.starts_with(&window.read(0, 6).await?) {
        return Err(Error::corrupt(format!("{} is not a Hudi log file", file.location)));
    }
    while start < file.bytes {
        context.check_cancelled()?;
        // The header is in this window, and the next block's in the one that holds this block's end.
        let mut head = window.clone();
        let Some(end) = window.end_of(start).await? else {
            if found.damage.len() == MAX_DAMAGED_BLOCKS {
                return Err(Error::corrupt(format!(
                    "{} has over {MAX_DAMAGED_BLOCKS} corrupt blocks; restore it",
                    file.location
                )));
            }
            let next = window.next_magic(start + 6).await?;
            found.damage.push(format!("bytes {start} to {next} of {} are a cut or corrupt block, which is passed over as Hudi does", file.location));
            start = next;
            continue;
        };
        found.blocks.push(head.block(start..end).await?);
        start = end;
    }
    Ok(found)
}
