//! Manifests and manifest lists.

mod entry;
mod layout;
mod list;
mod new_file;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use entry::{Entry, Vector};
pub(crate) use list::{ManifestFile, ManifestList};
pub(crate) use new_file::NewFile;
pub(crate) use read::{Manifest, ManifestCache};
pub(crate) use write::{ManifestWriter, Stamp};

use amoro_api::{Error, Result};
use serde_json::{Value, json};

const EXISTING: i64 = 0;
const ADDED: i64 = 1;
const DELETED: i64 = 2;

fn required(name: &str, id: i32, avro_type: impl Into<Value>) -> Value {
    json!({"name": name, "type": avro_type.into(), "field-id": id})
}

fn optional(name: &str, id: i32, avro_type: impl Into<Value>) -> Value {
    json!({"name": name, "type": ["null", avro_type.into()], "default": null, "field-id": id})
}

fn record(name: &str, fields: Vec<Value>) -> Value {
    json!({"type": "record", "name": name, "fields": fields})
}

fn list(element_id: i32, items: impl Into<Value>) -> Value {
    json!({"type": "array", "items": items.into(), "element-id": element_id})
}

fn cannot_carry() -> Error {
    Error::unsupported("a manifest has a field that cannot be carried over")
}

fn refuse_encryption(key_metadata: Option<&[u8]>) -> Result<()> {
    match key_metadata {
        Some([_, ..]) => Err(Error::unsupported("encrypted files are not supported")),
        _ => Ok(()),
    }
}
