//! The bytes of a metadata file: JSON, which may be gzipped.

use std::borrow::Cow;
use std::io::{Read, Write};
use std::sync::Arc;

use amoro_api::units::format_size;
use amoro_api::{Error, Result, Settings};
use bytes::Bytes;

use super::{Metadata, RawObject};
use crate::settings::METADATA_CODEC;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const MAX_INFLATED_BYTES: u64 = 1 << 30;

/// Parses a metadata file without interpreting it.
pub(crate) fn parse_raw(file: &[u8]) -> Result<RawObject> {
    serde_json::from_slice(&inflate(file, MAX_INFLATED_BYTES)?)
        .map_err(|e| Error::corrupt("it is cut short or is not table metadata").with_source(e))
}

pub(super) fn inflate(file: &[u8], limit: u64) -> Result<Cow<'_, [u8]>> {
    if !file.starts_with(GZIP_MAGIC) {
        return Ok(file.into());
    }
    let mut json = Vec::new();
    let read = flate2::bufread::MultiGzDecoder::new(file).take(limit + 1).read_to_end(&mut json);
    read.map_err(|e| Error::corrupt("it does not decompress").with_source(e))?;
    if json.len() as u64 > limit {
        return Err(Error::corrupt(format!(
            "it inflates to over {}, which is the limit; expire snapshots with another engine",
            format_size(limit)
        )));
    }
    Ok(json.into())
}

/// A metadata file that has no name yet.
pub(crate) struct MetadataFile {
    pub metadata: Arc<Metadata>,
    pub bytes: Bytes,
    pub extension: &'static str,
    /// The recorded folder that the table wants it in.
    folder: String,
}

impl MetadataFile {
    /// A recorded path as catalogs name them, which no file has.
    pub fn new_path(&self, version: u64) -> String {
        format!("{}/{version:05}-{}{}", self.folder, uuid::Uuid::new_v4(), self.extension)
    }

    pub fn new(metadata: Arc<Metadata>, settings: &Settings, folder: String) -> Result<Self> {
        let failed =
            |e: std::io::Error| Error::internal("cannot write table metadata").with_source(e);
        let json = serde_json::to_vec(&metadata.raw).map_err(|e| failed(e.into()))?;
        settings.get(&METADATA_CODEC).parse(|codec| match codec.trim().to_lowercase().as_str() {
            "none" => {
                Ok(Self { metadata, bytes: json.into(), extension: ".metadata.json", folder })
            }
            "gzip" => {
                let mut encoder =
                    flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                let bytes =
                    encoder.write_all(&json).and_then(|()| encoder.finish()).map_err(failed)?;
                Ok(Self { metadata, bytes: bytes.into(), extension: ".gz.metadata.json", folder })
            }
            _ => Err(Error::unsupported(format!("`{codec}` is neither none nor gzip"))),
        })
    }
}
