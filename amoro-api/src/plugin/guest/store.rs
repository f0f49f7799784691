//! The host's storage as an [`ObjectStore`].

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use chrono::DateTime;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyMode, CopyOptions, Error as StoreError, GetOptions, GetRange, GetResult, GetResultPayload,
    ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMode, PutMultipartOptions, PutOptions,
    PutPayload, PutResult, Result as StoreResult, UpdateVersion, UploadPart,
};
use parking_lot::Mutex;

use super::context::Link;
use super::local;
use crate::plugin::abi::HostFunction as F;
use crate::plugin::message::Message;
use crate::plugin::object::Remote;
use crate::plugin::wire::{Condition, Part, Revision, WireError, WireFile};
use crate::storage::{Store, Stores};
use crate::{Error, ErrorKind, Location, Result, StorageAccess};

const DELETES_AT_ONCE: usize = 10_000;

#[derive(Debug)]
pub(super) struct HostStores {
    link: Link,
    /// By root and by the address of the access. Deletes go in bulk only within one store.
    stores: Mutex<HashMap<(String, Option<usize>), Store>>,
}

impl HostStores {
    pub fn new(link: Link) -> Self {
        Self { link, stores: Mutex::default() }
    }

    fn in_host(&self, access: &StorageAccess) -> Result<Arc<Remote>> {
        let mut in_host = access.in_host.lock();
        if let Some(opened) = &*in_host {
            return Ok(opened.clone());
        }
        let mut request = Message::new().with("options", &access.options);
        if let Some(vendor) = &access.vendor {
            request = request.with_object(local(vendor.clone()));
        }
        let opened = self.link.ask(F::OpenAccess, None, request)?.object()?;
        Ok(in_host.insert(Arc::new(opened)).clone())
    }
}

impl Stores for HostStores {
    fn find<'a>(
        &self,
        location: &'a Location,
        access: Option<&StorageAccess>,
    ) -> Result<(Store, &'a str)> {
        let access = access.map(|access| self.in_host(access)).transpose()?;
        let key = (location.root().to_owned(), access.as_ref().map(|at| Arc::as_ptr(at).addr()));
        let new =
            || Arc::new(HostStore { link: self.link.clone(), access, root: location.top() }) as _;
        Ok((self.stores.lock().entry(key).or_insert_with(new).clone(), location.key()))
    }
}

#[derive(Debug, Clone)]
struct HostStore {
    link: Link,
    access: Option<Arc<Remote>>,
    root: Location,
}

impl std::fmt::Display for HostStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the host's {}", self.root.root())
    }
}

/// [`Storage`](crate::Storage) takes the error out again.
#[doc(hidden)]
impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        let (kind, path, source) = (error.kind(), String::new(), Box::new(error));
        match kind {
            ErrorKind::NotFound => Self::NotFound { path, source },
            ErrorKind::AlreadyExists => Self::AlreadyExists { path, source },
            _ => Self::Generic { store: "host", source },
        }
    }
}

fn meta(file: WireFile) -> StoreResult<ObjectMeta> {
    Ok(ObjectMeta {
        location: Path::parse(file.location.key())?,
        last_modified: DateTime::from_timestamp_millis(file.modified_ms).unwrap_or_default(),
        size: file.bytes,
        e_tag: file.revision.e_tag,
        version: file.revision.version,
    })
}

fn written(reply: &Message) -> StoreResult<PutResult> {
    let Revision { e_tag, version } = reply.get("revision")?;
    Ok(PutResult { e_tag, version })
}

impl HostStore {
    async fn call(&self, function: F, path: &Path, request: Message) -> Result<Message> {
        let request = request.with("location", &self.root.join(path.as_ref()));
        self.link.start(function, self.access.clone(), request).await
    }

    async fn listing(&self, folder: &Path, deep: bool) -> StoreResult<ListResult> {
        let reply = self.call(F::List, folder, Message::new().with("deep", &deep)).await?;
        let folders: Vec<Location> = reply.get("folders")?;
        Ok(ListResult {
            objects: reply
                .get::<Vec<_>>("files")?
                .into_iter()
                .map(meta)
                .collect::<StoreResult<_>>()?,
            common_prefixes: folders
                .iter()
                .map(|at| Path::parse(at.key()))
                .collect::<Result<_, _>>()?,
        })
    }

    /// The paths that are gone, and then the error if some are not.
    async fn delete_lot(self, lot: Vec<StoreResult<Path>>) -> StoreResult<Vec<StoreResult<Path>>> {
        let paths = lot.into_iter().collect::<StoreResult<Vec<_>>>()?;
        let locations: Vec<_> = paths.iter().map(|path| self.root.join(path.as_ref())).collect();
        let request = Message::new().with("locations", &locations);
        let reply = self.link.start(F::Remove, self.access, request).await?;
        let (left, error): (HashSet<Location>, Option<WireError>) =
            (reply.get("left")?, reply.get("error")?);
        let gone = paths.into_iter().zip(locations).filter(|(_, at)| !left.contains(at));
        Ok(gone
            .map(|(path, _)| Ok(path))
            .chain(error.map(|e| Err(Error::from(e).into())))
            .collect())
    }
}

#[async_trait]
impl ObjectStore for HostStore {
    async fn put_opts(
        &self,
        path: &Path,
        data: PutPayload,
        options: PutOptions,
    ) -> StoreResult<PutResult> {
        let is_update = matches!(options.mode, PutMode::Update(_));
        let condition = match options.mode {
            PutMode::Overwrite => None,
            PutMode::Create => Some(Condition::Absent),
            PutMode::Update(UpdateVersion { e_tag, version }) => {
                Some(Condition::Unchanged(Revision { e_tag, version }))
            }
        };
        match self
            .call(F::Write, path, Message::new().with("if", &condition).with_chunks(data))
            .await
        {
            Err(error) if is_update && error.kind() == ErrorKind::AlreadyExists => {
                Err(StoreError::Precondition { path: path.to_string(), source: error.into() })
            }
            reply => written(&reply?),
        }
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        _: PutMultipartOptions,
    ) -> StoreResult<Box<dyn MultipartUpload>> {
        let upload = Arc::new(self.call(F::BeginUpload, path, Message::new()).await?.object()?);
        Ok(Box::new(HostUpload { link: self.link.clone(), upload, parts: 0 }))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> StoreResult<GetResult> {
        let part = options.range.as_ref().map(|range| match range {
            GetRange::Bounded(range) => Part::Range(range.start, range.end),
            GetRange::Offset(start) => Part::From(*start),
            GetRange::Suffix(bytes) => Part::Last(*bytes),
        });
        let part = if options.head { Some(Part::Nothing) } else { part };
        let request = Message::new().with("part", &part).with("version", &options.version);
        let reply = self.call(F::Read, path, request).await?;
        let (meta, start): (_, u64) = (meta(reply.get("file")?)?, reply.get("start")?);
        options.check_preconditions(&meta)?;
        let range = start..start + reply.chunks.iter().map(|chunk| chunk.len() as u64).sum::<u64>();
        let payload = GetResultPayload::Stream(stream::iter(reply.chunks).map(Ok).boxed());
        Ok(GetResult { payload, meta, range, attributes: Default::default() })
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, StoreResult<Path>>,
    ) -> BoxStream<'static, StoreResult<Path>> {
        let store = self.clone();
        let lots = paths.chunks(DELETES_AT_ONCE).then(move |lot| store.clone().delete_lot(lot));
        lots.flat_map(|results| stream::iter(results.unwrap_or_else(|error| vec![Err(error)])))
            .boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, StoreResult<ObjectMeta>> {
        let (store, folder) = (self.clone(), prefix.cloned().unwrap_or_default());
        let listing = stream::once(async move { store.listing(&folder, true).await });
        listing.map_ok(|listing| stream::iter(listing.objects).map(Ok)).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> StoreResult<ListResult> {
        self.listing(&prefix.cloned().unwrap_or_default(), false).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> StoreResult<()> {
        let condition = (options.mode == CopyMode::Create).then_some(Condition::Absent);
        let request =
            Message::new().with("from", &self.root.join(from.as_ref())).with("if", &condition);
        Ok(self.call(F::Copy, to, request).await.map(drop)?)
    }
}

#[derive(Debug)]
struct HostUpload {
    link: Link,
    upload: Arc<Remote>,
    parts: u64,
}

impl HostUpload {
    async fn end(&self, keep: bool) -> Result<Message> {
        self.link
            .start(F::EndUpload, Some(self.upload.clone()), Message::new().with("keep", &keep))
            .await
    }
}

#[async_trait]
impl MultipartUpload for HostUpload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let request = Message::new().with("number", &self.parts).with_chunks(data);
        self.parts += 1;
        let sent = self.link.start(F::UploadPart, Some(self.upload.clone()), request);
        Box::pin(async { Ok(sent.await.map(drop)?) })
    }

    async fn complete(&mut self) -> StoreResult<PutResult> {
        written(&self.end(true).await?)
    }

    async fn abort(&mut self) -> StoreResult<()> {
        Ok(self.end(false).await.map(drop)?)
    }
}
