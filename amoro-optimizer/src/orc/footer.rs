//! Reads and checks an ORC file's footer.
//!
//! `orc-rust` drops the attributes of types, believes every length, and overflows the stack on a
//! type that holds itself. So this comes first.

use amoro_api::{Error, Result};
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{CompressionKind, Footer, PostScript, Type};
use orc_rust::reader::ChunkReader;
use prost::Message;

use crate::untrusted::{MAX_BLOCK_RATIO, damaged, inflate, unless_it_panics, unsnap, unzstd};

const MAX_FOOTER_BYTES: usize = 64 << 20;
/// Twice what a chunk's header can count.
const MAX_CHUNK_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 64;

pub(crate) fn read_footer(file: &impl ChunkReader) -> Result<Footer> {
    let mut end = file.len();
    let mut take_last = |length: u64| {
        end = end
            .checked_sub(length)
            .filter(|_| length <= MAX_FOOTER_BYTES as u64)
            .ok_or_else(damaged)?;
        file.get_bytes(end, length).map_err(|_| damaged())
    };
    let length = *take_last(1)?.first().ok_or_else(damaged)?;
    let postscript = PostScript::decode(take_last(length.into())?).map_err(|_| damaged())?;
    let stored = take_last(postscript.footer_length())?;
    let codec = postscript.compression();
    let chunks_fit = codec == CompressionKind::None
        || postscript.compression_block_size() <= MAX_CHUNK_BYTES as u64;
    if postscript.metadata_length() > end || !chunks_fit {
        return Err(damaged());
    }
    let footer = match codec {
        CompressionKind::None => Footer::decode(stored),
        _ => Footer::decode(&decompress(codec, &stored)?[..]),
    };
    let footer = footer.map_err(|_| damaged())?;
    if footer.types.first().map(Type::kind) != Some(Kind::Struct) {
        return Err(damaged());
    }
    check_tree(&footer.types, 0, 0, &mut vec![false; footer.types.len()])?;
    Ok(footer)
}

fn decompress(codec: CompressionKind, mut stored: &[u8]) -> Result<Vec<u8>> {
    let mut raw = Vec::new();
    while let Some((&[low, middle, high], rest)) = stored.split_first_chunk() {
        let header = u32::from_le_bytes([low, middle, high, 0]) as usize;
        let (chunk, rest) = rest.split_at_checked(header >> 1).ok_or_else(damaged)?;
        let is_original = header & 1 == 1;
        raw.extend(decompress_chunk(
            if is_original { CompressionKind::None } else { codec },
            chunk,
        )?);
        if raw.len() > MAX_FOOTER_BYTES {
            return Err(Error::corrupt(
                "its footer is damaged, or larger than the limit of 64 MiB",
            ));
        }
        stored = rest;
    }
    if stored.is_empty() { Ok(raw) } else { Err(damaged()) }
}

fn decompress_chunk(codec: CompressionKind, chunk: &[u8]) -> Result<Vec<u8>> {
    match codec {
        CompressionKind::None => Ok(chunk.to_vec()),
        CompressionKind::Zlib => inflate(chunk, MAX_CHUNK_BYTES),
        CompressionKind::Snappy => unsnap(chunk, MAX_CHUNK_BYTES),
        CompressionKind::Zstd => unzstd(chunk, MAX_CHUNK_BYTES),
        CompressionKind::Lz4 => {
            let most = MAX_CHUNK_BYTES.min(chunk.len() * MAX_BLOCK_RATIO);
            lz4_flex::block::decompress(chunk, most).map_err(|_| damaged())
        }
        CompressionKind::Lzo => {
            unless_it_panics(|| lzokay_native::decompress_all(chunk, None).map_err(|_| damaged()))
        }
    }
}

/// Fails if any type is reached twice.
fn check_tree(types: &[Type], at: usize, depth: usize, seen: &mut [bool]) -> Result<()> {
    if seen.get_mut(at).is_none_or(|seen| std::mem::replace(seen, true)) {
        return Err(damaged());
    }
    if depth > MAX_DEPTH {
        return Err(Error::corrupt(format!("its types are nested deeper than {MAX_DEPTH} levels")));
    }
    types[at]
        .subtypes
        .iter()
        .try_for_each(|part| check_tree(types, *part as usize, depth + 1, seen))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use amoro_fuzz::{fuzz, refusal};
    use bytes::Bytes;

    use super::*;

    /// Structs, each with these members.
    fn footer(members: impl IntoIterator<Item = Vec<u32>>) -> Vec<u8> {
        let of = |subtypes: Vec<u32>| Type {
            kind: Some(Kind::Struct.into()),
            field_names: vec!["member".into(); subtypes.len()],
            subtypes,
            ..Type::default()
        };
        let types = members.into_iter().map(of).collect();
        Footer { types, number_of_rows: Some(7), ..Footer::default() }.encode_to_vec()
    }

    fn file(codec: CompressionKind, stored: &[u8]) -> Vec<u8> {
        let postscript = PostScript {
            footer_length: Some(stored.len() as u64),
            compression: Some(codec.into()),
            compression_block_size: Some(256 << 10),
            metadata_length: Some(0),
            ..PostScript::default()
        };
        [b"ORC", stored, &postscript.encode_to_vec(), &[postscript.encoded_len() as u8]].concat()
    }

    fn chunk(body: &[u8], is_original: bool) -> Vec<u8> {
        [&(body.len() << 1 | usize::from(is_original)).to_le_bytes()[..3], body].concat()
    }

    fn in_each_codec() -> Vec<Vec<u8>> {
        let raw = footer([vec![1, 2, 3], vec![], vec![], vec![4, 5], vec![], vec![]]);
        let (start, rest) = raw.split_at(5);
        let mut deflater = flate2::write::DeflateEncoder::new(Vec::new(), Default::default());
        deflater.write_all(rest).unwrap();
        let compressed = [
            (CompressionKind::Zlib, deflater.finish().unwrap()),
            (CompressionKind::Snappy, snap::raw::Encoder::new().compress_vec(rest).unwrap()),
            (CompressionKind::Zstd, zstd::encode_all(rest, 1).unwrap()),
            (CompressionKind::Lz4, lz4_flex::block::compress(rest)),
            (CompressionKind::Lzo, lzokay_native::compress(rest).unwrap()),
        ];
        let files = compressed
            .map(|(codec, body)| file(codec, &[chunk(start, true), chunk(&body, false)].concat()));
        files.into_iter().chain([file(CompressionKind::None, &raw)]).collect()
    }

    fn read(file: &[u8]) -> Result<Footer> {
        read_footer(&Bytes::copy_from_slice(file))
    }

    #[test]
    fn each_codec_gives_the_footer_back() {
        for footer in in_each_codec().iter().map(|file| read(file).unwrap()) {
            assert_eq!((footer.number_of_rows(), footer.types.len()), (7, 6));
        }
    }

    #[test]
    fn footers_that_would_fill_the_stack_or_the_memory_are_refused() {
        let plain = |footer: Vec<u8>| file(CompressionKind::None, &footer);
        let zeros = zstd::encode_all(&vec![0; 16 << 20][..], 1).unwrap();
        for (file, reason) in [
            (plain(footer([vec![1], vec![0]])), "damaged"),
            (plain(footer([vec![1, 1], vec![]])), "damaged"),
            (plain(footer((1..50_000).map(|next| vec![next]))), "deeper than 64 levels"),
            (file(CompressionKind::Zstd, &chunk(&zeros.repeat(64), false)), "the limit of 16"),
        ] {
            let error = refusal(&file, read).to_string();
            assert!(error.contains(reason), "{error}");
        }
    }

    #[test]
    fn fuzz_footers() {
        fuzz(&in_each_codec(), read);
    }
}
