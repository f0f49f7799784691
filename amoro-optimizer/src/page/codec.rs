use std::cell::RefCell;
use std::io::{self, Read, Write};

use amoro_api::{Error, Result};
use parquet::basic::Compression;
use serde::{Deserialize, Serialize};

use super::damaged;
use crate::untrusted::{MAX_BLOCK_RATIO, UNPROVEN_BYTES, measure};

/// Hadoop reads no larger frame, and the `parquet` crate no page of several frames.
const HADOOP_FRAME: usize = 250 << 10;

/// A compression codec for Parquet pages, with its level.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Codec {
    Uncompressed,
    Snappy,
    /// What Arrow's writers call lz4. Older Trino cannot read it.
    Lz4Raw,
    /// What Java calls lz4, in Hadoop's framing. DuckDB cannot read it.
    Lz4Hadoop,
    Gzip(u32),
    Brotli(u32),
    Zstd(i32),
}

thread_local! {
    // Setting these up costs more than a small page does.
    static COMPRESSOR: RefCell<zstd::zstd_safe::CCtx<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<zstd::zstd_safe::DCtx<'static>> = RefCell::default();
}

impl Codec {
    /// A codec by its usual name, at `level` or the default level of Parquet's Java library.
    pub fn named(name: &str, level: Option<i32>) -> Result<Self> {
        let level_in = |default, range: std::ops::RangeInclusive<i32>| {
            let level = level.unwrap_or(default);
            let (least, most) = (range.start(), range.end());
            let refusal =
                || Error::invalid(format!("{name} has levels {least} to {most}, not {level}"));
            range.contains(&level).then_some(level).ok_or_else(refusal)
        };
        Ok(match name.trim().to_lowercase().as_str() {
            "uncompressed" | "none" => Self::Uncompressed,
            "snappy" => Self::Snappy,
            "lz4" => Self::Lz4Hadoop,
            "lz4_raw" => Self::Lz4Raw,
            "lzo" => return Err(Error::unsupported("the codec `lzo` is not supported")),
            "gzip" => Self::Gzip(level_in(6, 0..=9)? as u32),
            "brotli" => Self::Brotli(level_in(1, 0..=11)? as u32),
            "zstd" => Self::Zstd(level_in(3, -131_072..=22)?),
            _ => {
                return Err(Error::invalid(format!(
                    "`{name}` is not a codec; use zstd, snappy, gzip, lz4, brotli or uncompressed"
                )));
            }
        })
    }

    /// The name that [`named`](Self::named) takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Uncompressed => "uncompressed",
            Self::Snappy => "snappy",
            Self::Lz4Raw => "lz4_raw",
            Self::Lz4Hadoop => "lz4",
            Self::Gzip(_) => "gzip",
            Self::Brotli(_) => "brotli",
            Self::Zstd(_) => "zstd",
        }
    }

    pub(crate) fn recorded_as(compression: Compression) -> Option<Self> {
        let all = [
            Self::Uncompressed,
            Self::Snappy,
            Self::Lz4Raw,
            Self::Lz4Hadoop,
            Self::Gzip(6),
            Self::Brotli(1),
            Self::Zstd(3),
        ];
        all.into_iter().find(|codec| codec.recorded() == compression)
    }

    /// The codec as a footer records it, which is without the level.
    pub(crate) fn recorded(self) -> Compression {
        match self {
            Self::Uncompressed => Compression::UNCOMPRESSED,
            Self::Snappy => Compression::SNAPPY,
            Self::Lz4Raw => Compression::LZ4_RAW,
            Self::Lz4Hadoop => Compression::LZ4,
            Self::Gzip(_) => Compression::GZIP(Default::default()),
            Self::Brotli(_) => Compression::BROTLI(Default::default()),
            Self::Zstd(_) => Compression::ZSTD(Default::default()),
        }
    }

    /// The size at which to end a page or a dictionary, whatever the table allows.
    pub(crate) fn page_limit(self) -> u64 {
        if self == Self::Lz4Hadoop { HADOOP_FRAME as u64 / 4 } else { 1 << 30 }
    }

    /// Replaces `out` with the compressed `raw`.
    pub(crate) fn compress(self, raw: &[u8], out: &mut Vec<u8>) -> Result<()> {
        out.clear();
        let compressed = match self {
            Self::Uncompressed => out.write_all(raw),
            Self::Snappy => {
                out.resize(snap::raw::max_compress_len(raw.len()), 0);
                let length = snap::raw::Encoder::new().compress(raw, out);
                length.map(|length| out.truncate(length)).map_err(io::Error::other)
            }
            Self::Lz4Raw => out.write_all(&lz4_flex::block::compress(raw)),
            Self::Lz4Hadoop if raw.len() > HADOOP_FRAME => {
                return Err(Error::unsupported(
                    "a value is too large for lz4 as Java frames it; choose another codec",
                ));
            }
            Self::Lz4Hadoop => {
                let block = lz4_flex::block::compress(raw);
                out.extend(
                    [raw.len(), block.len()]
                        .into_iter()
                        .flat_map(|length| (length as u32).to_be_bytes()),
                );
                out.write_all(&block)
            }
            Self::Gzip(level) => {
                let mut encoder =
                    flate2::write::GzEncoder::new(out, flate2::Compression::new(level));
                encoder.write_all(raw).and_then(|()| encoder.try_finish())
            }
            Self::Brotli(level) => {
                brotli::CompressorWriter::new(out, 4096, level, 22).write_all(raw)
            }
            Self::Zstd(level) => {
                out.reserve(zstd::zstd_safe::compress_bound(raw.len()));
                let length =
                    COMPRESSOR.with_borrow_mut(|context| context.compress(out, raw, level));
                length
                    .map(drop)
                    .map_err(|code| io::Error::other(zstd::zstd_safe::get_error_name(code)))
            }
        };
        compressed.map_err(|e| Error::internal("cannot compress a page").with_source(e))
    }
}

/// Whether [`decompress`] knows the codec. The rest go through the `parquet` crate.
pub(crate) fn can_decompress(codec: Compression) -> bool {
    !matches!(codec, Compression::LZO | Compression::LZ4)
}

/// Returns the `raw_bytes` that `stored` holds, using `buffer` if they are compressed.
pub(crate) fn decompress<'a>(
    codec: Compression,
    stored: &'a [u8],
    raw_bytes: usize,
    buffer: &'a mut Vec<u8>,
) -> Result<&'a [u8]> {
    if codec == Compression::UNCOMPRESSED {
        return Ok(stored);
    }
    if !may_hold(codec, stored, raw_bytes) {
        return Err(damaged("it does not decompress"));
    }
    if buffer.len() < raw_bytes {
        *buffer = vec![0; raw_bytes];
    }
    let raw = &mut buffer[..raw_bytes];
    let length = match codec {
        _ if raw_bytes == 0 => Some(0),
        Compression::SNAPPY => snap::raw::Decoder::new().decompress(stored, raw).ok(),
        Compression::LZ4_RAW => lz4_flex::block::decompress_into(stored, raw).ok(),
        Compression::GZIP(_) => read_whole(flate2::bufread::MultiGzDecoder::new(stored), raw),
        Compression::BROTLI(_) => read_whole(brotli::Decompressor::new(stored, 4096), raw),
        Compression::ZSTD(_) => {
            DECOMPRESSOR.with_borrow_mut(|context| context.decompress(raw, stored).ok())
        }
        _ => None,
    };
    if length == Some(raw_bytes) { Ok(raw) } else { Err(damaged("it does not decompress")) }
}

/// Whether to believe a page's size. A large one that few bytes claim is measured first.
fn may_hold(codec: Compression, stored: &[u8], raw_bytes: usize) -> bool {
    // This asks Brotli for a window of up to 1 GiB, which is no part of its standard.
    const LARGE_WINDOW: u8 = 0x11;
    if matches!(codec, Compression::BROTLI(_))
        && stored.first().is_some_and(|first| first & 0x7f == LARGE_WINDOW)
    {
        return false;
    }
    if raw_bytes <= UNPROVEN_BYTES.max(stored.len().saturating_mul(MAX_BLOCK_RATIO)) {
        return true;
    }
    let length = match codec {
        Compression::GZIP(_) => {
            measure(flate2::bufread::MultiGzDecoder::new(stored), raw_bytes).ok()
        }
        Compression::BROTLI(_) => measure(brotli::Decompressor::new(stored, 4096), raw_bytes).ok(),
        Compression::ZSTD(_) => zstd::Decoder::with_buffer(stored).ok().and_then(|mut decoder| {
            // A page may be one segment, whose window is all of it.
            decoder.window_log_max(31).ok()?;
            measure(decoder, raw_bytes).ok()
        }),
        _ => None,
    };
    length == Some(raw_bytes)
}

// Reading on to the end makes the decoder check its checksum.
fn read_whole(mut decoder: impl Read, raw: &mut [u8]) -> Option<usize> {
    decoder.read_exact(raw).ok()?;
    Some(raw.len() + decoder.read(&mut [0]).ok()?)
}
