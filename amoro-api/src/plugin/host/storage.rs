//! The host's storage, as a plugin calls it.

use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use object_store::{
    CopyMode, CopyOptions, GetOptions, GetRange, MultipartUpload, ObjectMeta, ObjectStoreExt,
    PutMode, PutResult, UpdateVersion,
};
use tokio::sync::{Mutex, watch};

use super::services::{Call, local};
use crate::plugin::abi::{Address, HostFunction as F, PluginFunction};
use crate::plugin::blocking;
use crate::plugin::message::Message;
use crate::plugin::object::{Local, Remote};
use crate::plugin::wire::{Condition, Part, Revision, WireError, WireFile};
use crate::storage::may_block;
use crate::{CredentialVendor, Error, Location, Properties, Result, Storage, StorageAccess};

struct Upload {
    location: Location,
    parts: Mutex<Box<dyn MultipartUpload>>,
    /// Parts come on several threads, and a store numbers them as it is given them.
    next_part: watch::Sender<u64>,
}

pub(super) fn answer(
    function: F,
    call: &Call,
    this: Option<&Local>,
    request: Message,
) -> Result<Message> {
    let storage = || match this {
        Some(_) => Ok(call.context.storage().with_access(Local::get(this)?)),
        None => Ok::<_, Error>(call.context.storage().clone()),
    };
    call.runtime.block_on(async {
        match function {
            F::OpenAccess => open_access(request),
            F::Read => may_block(read(&storage()?, request)).await,
            F::Write => may_block(write(&storage()?, request)).await,
            F::List => list(&storage()?, request).await,
            F::Remove => remove(&storage()?, request).await,
            F::Copy => copy(&storage()?, request).await,
            F::BeginUpload => begin_upload(&storage()?, request).await,
            F::UploadPart => may_block(upload_part(Local::get(this)?, request)).await,
            F::EndUpload => may_block(end_upload(Local::get(this)?, request)).await,
            _ => Err(Error::internal(format!("{function:?} is not about storage"))),
        }
    })
}

fn open_access(request: Message) -> Result<Message> {
    let mut access = StorageAccess::new(&request.get("options")?);
    if let Some(vendor) = request.received {
        access = access.with_vendor(Arc::new(LoadedVendor(Arc::new(vendor))));
    }
    Ok(Message::new().with_object(local(access)))
}

fn describe(location: Location, meta: ObjectMeta) -> WireFile {
    let revision = Revision { e_tag: meta.e_tag, version: meta.version };
    WireFile {
        location,
        bytes: meta.size,
        modified_ms: meta.last_modified.timestamp_millis(),
        revision,
    }
}

fn written(PutResult { e_tag, version }: PutResult) -> Message {
    Message::new().with("revision", &Revision { e_tag, version })
}

async fn read(storage: &Storage, request: Message) -> Result<Message> {
    let location = request.get("location")?;
    let (store, path) = storage.resolve(&location)?;
    let mut options = GetOptions { version: request.get("version")?, ..Default::default() };
    match request.get("part")? {
        None => {}
        Some(Part::Nothing) => options.head = true,
        Some(Part::Range(start, end)) => options.range = Some((start..end).into()),
        Some(Part::From(start)) => options.range = Some(GetRange::Offset(start)),
        Some(Part::Last(bytes)) => options.range = Some(GetRange::Suffix(bytes)),
    }
    let (failed, is_head) = (|e| Storage::error("read", &location, e), options.head);
    let found = store.get_opts(&path, options).await.map_err(failed)?;
    let file = describe(location.clone(), found.meta.clone());
    let reply = Message::new().with("file", &file).with("start", &found.range.start);
    Ok(reply.with_chunks([if is_head {
        "".into()
    } else {
        found.bytes().await.map_err(failed)?
    }]))
}

async fn write(storage: &Storage, request: Message) -> Result<Message> {
    let location = request.get("location")?;
    let (store, path) = storage.resolve(&location)?;
    let mode = match request.get("if")? {
        None => PutMode::Overwrite,
        Some(Condition::Absent) => PutMode::Create,
        Some(Condition::Unchanged(Revision { e_tag, version })) => {
            PutMode::Update(UpdateVersion { e_tag, version })
        }
    };
    let put = store.put_opts(&path, request.chunks.into_iter().collect(), mode.into()).await;
    put.map(written).map_err(|e| Storage::error("write", &location, e))
}

async fn list(storage: &Storage, request: Message) -> Result<Message> {
    let folder: Location = request.get("location")?;
    let (store, path) = storage.resolve(&folder)?;
    let listing = match request.get::<Option<bool>>("deep")? {
        Some(true) => store.list(Some(&path)).try_collect().await.map(|all| (all, Vec::new())),
        _ => {
            let listing = store.list_with_delimiter(Some(&path)).await;
            listing.map(|listing| (listing.objects, listing.common_prefixes))
        }
    };
    let (files, folders) = listing.map_err(|e| Storage::error("list", &folder, e))?;
    let locate = |inner: &str| Some(folder.join(inner.strip_prefix(path.as_ref())?));
    let files =
        files.into_iter().filter_map(|file| Some(describe(locate(file.location.as_ref())?, file)));
    let folders: Vec<_> = folders.iter().filter_map(|inner| locate(inner.as_ref())).collect();
    Ok(Message::new().with("files", &files.collect::<Vec<_>>()).with("folders", &folders))
}

async fn remove(storage: &Storage, request: Message) -> Result<Message> {
    let (left, error) = storage.delete_all(&request.get::<Vec<_>>("locations")?).await;
    Ok(Message::new().with("left", &left).with("error", &error.as_ref().map(WireError::from)))
}

async fn copy(storage: &Storage, request: Message) -> Result<Message> {
    let (from, to) = (request.get("from")?, request.get("location")?);
    let ((store, source), (other, target)) = (storage.resolve(&from)?, storage.resolve(&to)?);
    if !Arc::ptr_eq(&store, &other) {
        return Err(Error::unsupported(format!("{from} and {to} are in different stores")));
    }
    let is_new = request.get::<Option<Condition>>("if")?.is_some();
    let mode = if is_new { CopyMode::Create } else { CopyMode::Overwrite };
    let copied = store.copy_opts(&source, &target, CopyOptions::new().with_mode(mode)).await;
    copied.map(|()| Message::new()).map_err(|e| Storage::error("write", &to, e))
}

async fn begin_upload(storage: &Storage, request: Message) -> Result<Message> {
    let location = request.get("location")?;
    let (store, path) = storage.resolve(&location)?;
    let parts =
        store.put_multipart(&path).await.map_err(|e| Storage::error("write", &location, e))?;
    let upload = Upload { location, parts: parts.into(), next_part: watch::Sender::new(0) };
    Ok(Message::new().with_object(local(upload)))
}

async fn upload_part(upload: &Upload, request: Message) -> Result<Message> {
    let number: u64 = request.get("number")?;
    let next =
        upload.next_part.subscribe().wait_for(|next| *next >= number).await.map(|next| *next);
    if next.ok() != Some(number) {
        return Err(Error::internal(format!("part {number} of {} came twice", upload.location)));
    }
    let sent = upload.parts.lock().await.put_part(request.chunks.into_iter().collect());
    upload.next_part.send_replace(number + 1);
    sent.await.map(|()| Message::new()).map_err(|e| Storage::error("write", &upload.location, e))
}

async fn end_upload(upload: &Upload, request: Message) -> Result<Message> {
    let mut parts = upload.parts.lock().await;
    let ended = match request.get("keep")? {
        true => parts.complete().await.map(written),
        false => parts.abort().await.map(|()| Message::new()),
    };
    ended.map_err(|e| Storage::error("write", &upload.location, e))
}

/// A catalog in the plugin that hands out credentials.
struct LoadedVendor(Arc<Remote>);

fn ask(vendor: &Remote, function: PluginFunction, request: Message) -> Result<Message> {
    vendor.owner.call(function, vendor.address(), Address::default(), request)?
}

#[async_trait]
impl CredentialVendor for LoadedVendor {
    fn options(&self, location: &Location) -> (String, Properties) {
        let reply =
            ask(&self.0, PluginFunction::Credentials, Message::new().with("location", location));
        let options = reply.and_then(|reply| Ok((reply.get("scope")?, reply.get("options")?)));
        // The error could quote a secret.
        options
            .inspect_err(|_| tracing::warn!("the plugin gave no credentials for {location}"))
            .unwrap_or_default()
    }

    async fn refresh(&self) -> Result<()> {
        let vendor = self.0.clone();
        blocking(move || ask(&vendor, PluginFunction::RenewCredentials, Message::new()).map(drop))
            .await?
    }
}
