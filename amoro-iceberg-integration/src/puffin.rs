//! Puffin files: blobs, and a footer that describes them.

use amoro_api::{Error, Result};
use serde_json::{Value, json};

const MAGIC: &[u8] = b"PFA1";

pub(crate) struct Puffin {
    file: Vec<u8>,
    blobs: Vec<Value>,
}

impl Puffin {
    pub fn new() -> Self {
        Self { file: MAGIC.into(), blobs: Vec::new() }
    }

    /// Returns its place in the file.
    pub fn add(&mut self, mut about: Value, blob: &[u8]) -> std::ops::Range<u64> {
        let start = self.file.len() as u64;
        (about["offset"], about["length"]) = (start.into(), blob.len().into());
        self.file.extend(blob);
        self.blobs.push(about);
        start..self.file.len() as u64
    }

    /// The file, and the size of its footer.
    pub fn finish(&self) -> (Vec<u8>, usize) {
        let created_by = concat!("amoro-rs ", env!("CARGO_PKG_VERSION"));
        let json =
            json!({"blobs": self.blobs, "properties": {"created-by": created_by}}).to_string();
        let (length, flags) = ((json.len() as u32).to_le_bytes(), [0; 4]);
        let footer = [MAGIC, json.as_bytes(), &length, &flags, MAGIC].concat();
        ([&self.file[..], &footer].concat(), footer.len())
    }
}

/// The first blob of a type. Neither it nor the footer may be compressed.
pub(crate) fn blob<'a>(file: &'a [u8], kind: &str) -> Result<Option<&'a [u8]>> {
    let damaged = || Error::corrupt("it is damaged, compressed or no Puffin file");
    let rest =
        file.strip_suffix(MAGIC).and_then(|rest| rest.strip_suffix(&[0; 4])).ok_or_else(damaged)?;
    let (rest, length) = rest.split_last_chunk().ok_or_else(damaged)?;
    let start = rest.len().checked_sub(u32::from_le_bytes(*length) as usize).ok_or_else(damaged)?;
    let footer: Value = serde_json::from_slice(&rest[start..]).map_err(|_| damaged())?;
    let place = |about: &Value| {
        let offset = about["offset"].as_u64()? as usize;
        let length = about["length"].as_u64()? as usize;
        file.get(offset..offset.checked_add(length)?)
            .filter(|_| about["compression-codec"].is_null())
    };
    let found =
        footer["blobs"].as_array().into_iter().flatten().find(|about| about["type"] == kind);
    found.map(|about| place(about).ok_or_else(damaged)).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_puffin() {
        let mut puffin = Puffin::new();
        puffin.add(json!({"type": "first"}), b"one");
        puffin.add(json!({"type": "second"}), b"two");
        let (file, footer_bytes) = puffin.finish();
        assert_eq!(blob(&file, "second").unwrap(), Some(&b"two"[..]));
        amoro_fuzz::fuzz(&[&file], |file| blob(file, "second").map(drop));

        // Damage to the footer alone, with its length put right.
        let (start, footer) = file.split_at(file.len() - footer_bytes + MAGIC.len());
        amoro_fuzz::fuzz(&[&footer[..footer.len() - 12]], |json| {
            let length = (json.len() as u32).to_le_bytes();
            blob(&[start, json, &length, &[0; 4], MAGIC].concat(), "second").map(drop)
        });
    }
}
