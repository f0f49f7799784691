//! What a call carries each way: JSON, bytes, an object, a schema and rows.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::{NonNull, null, null_mut};
use std::sync::Arc;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{Schema, SchemaRef};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::abi::Peer;
use super::object::{Local, Remote};
use crate::{Error, Result};

#[derive(Clone, Copy)]
#[repr(C)]
struct RawBytes {
    data: *const u8,
    length: usize,
}

/// Frees the bytes of a message.
#[repr(C)]
struct Owner {
    release: Option<unsafe extern "C" fn(*mut c_void)>,
    data: *mut c_void,
}

#[repr(C)]
pub(super) struct RawMessage {
    json: RawBytes,
    chunks: *const RawBytes,
    chunk_count: usize,
    owner: Owner,
    object: *mut c_void,
    schema: FFI_ArrowSchema,
    rows: FFI_ArrowArrayStream,
}

/// Part of a message, which it keeps alive.
struct Chunk {
    bytes: RawBytes,
    _owner: Arc<Owner>,
}

// SAFETY: the ABI allows a message to be released from any thread.
unsafe impl Send for Owner {}
// SAFETY: it is only dropped.
unsafe impl Sync for Owner {}
// SAFETY: the bytes do not change, and live as long as their owner.
unsafe impl Send for Chunk {}

impl Drop for Owner {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the sender gave the two together, and a move leaves neither behind.
            unsafe { release(self.data) };
        }
    }
}

impl AsRef<[u8]> for Chunk {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the owner keeps them valid.
        unsafe { slice(self.bytes.data, self.bytes.length) }
    }
}

unsafe fn slice<'a, T>(data: *const T, length: usize) -> &'a [T] {
    // SAFETY: the caller knows that they are valid for `'a`.
    if data.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(data, length) } }
}

impl Default for RawMessage {
    fn default() -> Self {
        Self {
            json: RawBytes { data: null(), length: 0 },
            chunks: null(),
            chunk_count: 0,
            owner: Owner { release: None, data: null_mut() },
            object: null_mut(),
            schema: FFI_ArrowSchema::empty(),
            rows: FFI_ArrowArrayStream::empty(),
        }
    }
}

impl RawMessage {
    /// Moves it out. Bytes that have no owner stay too, so that the sender can use them again.
    pub fn take(&mut self) -> Self {
        let taken = std::mem::take(self);
        if taken.owner.release.is_none() {
            (self.json, self.chunks, self.chunk_count) =
                (taken.json, taken.chunks, taken.chunk_count);
        }
        taken
    }

    /// Takes all of it over. Bytes that have no owner are copied.
    ///
    /// # Safety
    /// It was filled as the header says, by `sender` if it holds an object.
    pub unsafe fn open(self, sender: Option<Peer>) -> Result<Message> {
        let owner = Arc::new(self.owner);
        let keep = |bytes: &RawBytes| {
            let chunk = Chunk { bytes: *bytes, _owner: owner.clone() };
            match owner.release {
                Some(_) => Bytes::from_owner(chunk),
                None => Bytes::copy_from_slice(chunk.as_ref()),
            }
        };
        let object = sender.zip(NonNull::new(self.object));
        // SAFETY: by this function's contract.
        let (received, chunks) = unsafe {
            let received = object.map(|(sender, object)| Remote::new(sender, object));
            (received, slice(self.chunks, self.chunk_count).iter().map(keep).collect())
        };
        Ok(Message {
            chunks,
            received,
            schema: self.schema.release.is_some().then_some(self.schema),
            rows: self.rows.release.is_some().then_some(self.rows),
            ..Message::parse(&keep(&self.json))?
        })
    }
}

#[derive(Default)]
pub(super) struct Message {
    fields: BTreeMap<String, Box<RawValue>>,
    pub chunks: Vec<Bytes>,
    offered: Option<Box<Local>>,
    pub received: Option<Remote>,
    schema: Option<FFI_ArrowSchema>,
    pub rows: Option<FFI_ArrowArrayStream>,
}

pub(super) fn malformed(why: impl std::fmt::Display) -> Error {
    Error::internal(format!("a malformed message crossed the plugin boundary: {why}"))
}

impl Message {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn parse(json: &[u8]) -> Result<Self> {
        let fields = serde_json::from_slice(if json.is_empty() { b"{}" } else { json });
        let fields = fields.map_err(|e| malformed("it is no JSON object").with_source(e))?;
        Ok(Self { fields, ..Self::default() })
    }

    pub fn with(mut self, key: &str, value: &(impl Serialize + ?Sized)) -> Self {
        // Our types always serialise. If one did not, the receiver would report it missing.
        if let Ok(value) = serde_json::value::to_raw_value(value) {
            self.fields.insert(key.into(), value);
        }
        self
    }

    pub fn with_chunks(self, chunks: impl IntoIterator<Item = Bytes>) -> Self {
        Self { chunks: chunks.into_iter().collect(), ..self }
    }

    pub fn with_object(self, object: Box<Local>) -> Self {
        Self { offered: Some(object), ..self }
    }

    pub fn with_schema(self, schema: &Schema) -> Result<Self> {
        let unfit =
            |e| Error::unsupported("the schema cannot cross to or from a plugin").with_source(e);
        Ok(Self { schema: Some(schema.try_into().map_err(unfit)?), ..self })
    }

    pub fn with_rows(self, rows: FFI_ArrowArrayStream) -> Self {
        Self { rows: Some(rows), ..self }
    }

    /// A key that is absent counts as null.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        let json = self.fields.get(key).map_or("null", |value| value.get());
        serde_json::from_str(json).map_err(|e| malformed(format!("its `{key}`")).with_source(e))
    }

    pub fn object(self) -> Result<Remote> {
        self.received.ok_or_else(|| malformed("it has no object"))
    }

    pub fn schema(&self) -> Result<SchemaRef> {
        let schema = self.schema.as_ref().ok_or_else(|| malformed("it has no schema"))?;
        // Arrow asserts what a schema lacks.
        let read = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| schema.try_into()));
        let read = read.map_err(|_| malformed("its schema is incomplete"))?;
        read.map(Arc::new).map_err(|e| malformed("its schema").with_source(e))
    }

    pub fn seal(self) -> RawMessage {
        type Kept = (Vec<u8>, Vec<Bytes>, Vec<RawBytes>);
        unsafe extern "C" fn release(kept: *mut c_void) {
            // SAFETY: it was boxed below, and is released once.
            drop(unsafe { Box::from_raw(kept.cast::<Kept>()) });
        }
        let raw = |bytes: &[u8]| RawBytes { data: bytes.as_ptr(), length: bytes.len() };
        let json = serde_json::to_vec(&self.fields).unwrap_or_default();
        let chunks: Vec<_> = self.chunks.iter().map(|chunk| raw(chunk)).collect();
        RawMessage {
            json: raw(&json),
            chunks: chunks.as_ptr(),
            chunk_count: chunks.len(),
            owner: Owner {
                release: Some(release),
                data: Box::into_raw(Box::<Kept>::new((json, self.chunks, chunks))).cast(),
            },
            object: self.offered.map_or(null_mut(), |object| Box::into_raw(object).cast()),
            schema: self.schema.unwrap_or_else(FFI_ArrowSchema::empty),
            rows: self.rows.unwrap_or_else(FFI_ArrowArrayStream::empty),
        }
    }
}
