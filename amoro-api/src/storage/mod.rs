mod access;
mod buffers;
mod failure;
mod local;
mod location;
mod remote;
mod vacancy;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{
    GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload,
};

pub use access::{CredentialVendor, StorageAccess};
pub use local::LocalStore;
#[cfg(feature = "plugins")]
pub(crate) use local::may_block;
pub use location::Location;
#[cfg(feature = "s3")]
pub use remote::aws;

use crate::{Error, ErrorKind, Properties, Result};

pub(crate) type Store = Arc<dyn ObjectStore>;

/// A remote range is fetched in parts of this size, since one connection is slow.
const PART_BYTES: u64 = 8 << 20;

/// Object stores by location. Every error names the file.
#[derive(Debug, Clone)]
pub struct Storage {
    stores: Arc<dyn Stores>,
    access: Option<StorageAccess>,
}

/// Finds the store of a location, and the key within it. In a plugin, the stores are the host's.
pub(crate) trait Stores: std::fmt::Debug + Send + Sync {
    fn find<'a>(
        &self,
        location: &'a Location,
        access: Option<&StorageAccess>,
    ) -> Result<(Store, &'a str)>;
}

#[derive(Debug)]
struct OwnStores {
    /// The local one and the caller's.
    given: Vec<(Location, Store)>,
    base: StorageAccess,
}

impl Stores for OwnStores {
    fn find<'a>(
        &self,
        location: &'a Location,
        access: Option<&StorageAccess>,
    ) -> Result<(Store, &'a str)> {
        let mut given = self.given.iter().rev();
        match given.find_map(|(root, store)| Some((store.clone(), location.relative_to(root)?))) {
            Some(given) => Ok(given),
            None => {
                let store = access.unwrap_or(&self.base).store(location, &self.base.options)?;
                Ok((store, location.key()))
            }
        }
    }
}

/// A file that a listing found.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredFile {
    /// Where it is.
    pub location: Location,
    /// Its size.
    pub bytes: u64,
    /// When it last changed, in milliseconds since the Unix epoch, if the store knows.
    pub modified_ms: Option<i64>,
}

impl StoredFile {
    fn new(location: Location, file: &ObjectMeta) -> Self {
        let modified_ms = Some(file.last_modified.timestamp_millis()).filter(|ms| *ms > 0);
        Self { location, bytes: file.size, modified_ms }
    }
}

impl Storage {
    pub(crate) fn new(
        stores: Vec<(String, Arc<dyn ObjectStore>)>,
        options: Properties,
    ) -> Result<Self> {
        options.keys().try_for_each(|key| StorageAccess::check_option(key))?;
        let local: Arc<dyn ObjectStore> = Arc::new(LocalStore::new());
        let stores = std::iter::once(("file://".to_owned(), local)).chain(stores);
        let stores = stores.map(|(root, store)| Ok((Location::parse(&root)?, store)));
        let (given, base) = (stores.collect::<Result<_>>()?, StorageAccess::new(&options));
        Ok(Self::over(Arc::new(OwnStores { given, base })))
    }

    pub(crate) fn over(stores: Arc<dyn Stores>) -> Self {
        Self { stores, access: None }
    }

    pub(crate) fn with_access(&self, access: &StorageAccess) -> Self {
        Self { access: (!access.is_empty()).then(|| access.clone()), ..self.clone() }
    }

    /// The store that serves a location, and the path within it. A caller's store wins over a
    /// built-in one, and the last that was added wins over earlier ones.
    pub fn resolve(&self, location: &Location) -> Result<(Arc<dyn ObjectStore>, Path)> {
        let (store, key) = self.stores.find(location, self.access.as_ref())?;
        let path = Path::parse(key).map_err(|e| {
            Error::invalid(format!("cannot use the path {location}")).with_source(e)
        })?;
        Ok((store, path))
    }

    /// Reads a whole file.
    pub async fn read(&self, location: &Location) -> Result<Bytes> {
        Ok(self.get(location, None).await?.0)
    }

    /// Reads the last `bytes` of a file, or all of it if it is shorter, and tells its size.
    #[doc(hidden)]
    pub async fn read_tail(&self, location: &Location, bytes: u64) -> Result<(Bytes, u64)> {
        // Azure has no ranges from the end.
        if ["abfs", "wasb", "az:"].iter().any(|scheme| location.root().starts_with(scheme))
            && let Some(size) = self.size(location).await?
        {
            return Ok((self.read_range(location, size.saturating_sub(bytes)..size).await?, size));
        }
        self.get(location, Some(GetRange::Suffix(bytes))).await
    }

    /// Reads exactly `range`.
    pub async fn read_range(&self, location: &Location, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        if range.end - range.start < 2 * PART_BYTES || location.local_path().is_some() {
            return self.read_part(location, range).await;
        }
        let mut whole = Vec::with_capacity((range.end - range.start) as usize);
        let end = range.end;
        let mut parts = stream::iter(range.step_by(PART_BYTES as usize))
            .map(|start| self.read_part(location, start..end.min(start + PART_BYTES)))
            .buffered(4);
        while let Some(part) = parts.try_next().await? {
            whole.extend_from_slice(&part);
        }
        Ok(whole.into())
    }

    async fn read_part(&self, location: &Location, range: Range<u64>) -> Result<Bytes> {
        let (bytes, size) = self.get(location, Some(range.clone().into())).await?;
        if bytes.len() as u64 != range.end - range.start {
            return Err(Error::corrupt(format!("{location} is cut short at {size} bytes")));
        }
        Ok(bytes)
    }

    async fn get(&self, location: &Location, range: Option<GetRange>) -> Result<(Bytes, u64)> {
        let (store, path) = self.resolve(location)?;
        let read = async {
            let found = store.get_opts(&path, GetOptions { range, ..Default::default() }).await?;
            let size = found.meta.size;
            Ok((found.bytes().await?, size))
        };
        read.await.map_err(|e| Self::error("read", location, e))
    }

    /// The size of a file, or `None` if there is none.
    pub async fn size(&self, location: &Location) -> Result<Option<u64>> {
        let (store, path) = self.resolve(location)?;
        match store.head(&path).await {
            Ok(meta) => Ok(Some(meta.size)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(e) => Err(Self::error("read", location, e)),
        }
    }

    /// The names of the files and of the folders directly inside `folder`.
    pub async fn list(&self, folder: &Location) -> Result<(Vec<String>, Vec<String>)> {
        let (files, folders) = self.list_files(folder).await?;
        Ok((files.iter().map(|file| file.location.name().into()).collect(), folders))
    }

    /// As [`list`](Self::list), with each file's size and time.
    pub async fn list_files(&self, folder: &Location) -> Result<(Vec<StoredFile>, Vec<String>)> {
        let (store, path) = self.resolve(folder)?;
        let listing = store.list_with_delimiter(Some(&path)).await;
        let listing = listing.map_err(|e| Self::error("list", folder, e))?;
        let file =
            |file: &ObjectMeta| Some(StoredFile::new(folder.join(file.location.filename()?), file));
        let folders = listing.common_prefixes.iter().filter_map(Path::filename);
        Ok((listing.objects.iter().filter_map(file).collect(), folders.map(String::from).collect()))
    }

    /// All files at any depth below `folder`. Links in a local folder are not followed.
    pub async fn list_all(&self, folder: &Location) -> Result<Vec<StoredFile>> {
        let (store, path) = self.resolve(folder)?;
        let inside = |file: ObjectMeta| {
            let relative = file.location.as_ref().strip_prefix(path.as_ref())?;
            Some(StoredFile::new(folder.join(relative), &file))
        };
        let files =
            store.list(Some(&path)).try_filter_map(|file| std::future::ready(Ok(inside(file))));
        files.try_collect().await.map_err(|e| Self::error("list", folder, e))
    }

    /// Writes a file whole, replacing any that is there.
    pub async fn write(&self, location: &Location, data: impl Into<PutPayload>) -> Result<()> {
        self.put(location, data.into(), PutMode::Overwrite).await
    }

    /// Writes a file whole, or fails with [`ErrorKind::AlreadyExists`].
    ///
    /// After an error that [is retryable](Error::is_retryable), the file may exist or appear later.
    pub async fn create(&self, location: &Location, data: impl Into<PutPayload>) -> Result<()> {
        self.put(location, data.into(), PutMode::Create).await
    }

    async fn put(&self, location: &Location, data: PutPayload, mode: PutMode) -> Result<()> {
        let (store, path) = self.resolve(location)?;
        let written = store.put_opts(&path, data, mode.into()).await;
        written.map(drop).map_err(|e| Self::error("write", location, e))
    }

    /// Deletes a file. One that is already gone is no error.
    pub async fn delete(&self, location: &Location) -> Result<()> {
        let (store, path) = self.resolve(location)?;
        match store.delete(&path).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(e) => Err(Self::error("delete", location, e)),
        }
    }

    /// Deletes files in bulk, and goes on after a failure. Returns those that may still exist, and
    /// the first error.
    pub async fn delete_all(&self, locations: &[Location]) -> (Vec<Location>, Option<Error>) {
        let (mut left, mut first_error) = (Vec::new(), None);
        let mut lots: Vec<(Store, HashMap<Path, &Location>)> = Vec::new();
        for location in locations {
            match self.resolve(location) {
                Ok((store, path)) => {
                    match lots.iter_mut().find(|lot| Arc::ptr_eq(&lot.0, &store)) {
                        Some((_, paths)) => drop(paths.insert(path, location)),
                        None => lots.push((store, [(path, location)].into())),
                    }
                }
                Err(error) => {
                    left.push(location.clone());
                    first_error.get_or_insert(error);
                }
            }
        }
        for (store, mut paths) in lots {
            let requests: Vec<_> = paths.keys().cloned().map(Ok).collect();
            let (mut results, mut failure) =
                (store.delete_stream(stream::iter(requests).boxed()), None);
            while let Some(result) = results.next().await {
                match result {
                    Ok(path) => drop(paths.remove(&path)),
                    Err(object_store::Error::NotFound { .. }) => {}
                    Err(error) => drop(failure.get_or_insert(error)),
                }
            }
            if let (Some(error), Some(some)) = (failure, paths.values().next()) {
                first_error.get_or_insert(Self::error("delete", some, error));
                left.extend(paths.into_values().cloned());
            }
        }
        (left, first_error)
    }

    /// Makes a local folder. On an object store, a folder is no more than the files in it.
    #[doc(hidden)]
    pub fn create_folder(&self, folder: &Location) -> Result<()> {
        let created = folder.local_path().map_or(Ok(()), std::fs::create_dir_all);
        created.map_err(|e| {
            Error::new(ErrorKind::Storage, format!("cannot create {folder}")).with_source(e)
        })
    }

    /// Removes a folder that has nothing in it. One that is already gone is no error.
    pub async fn remove_folder(&self, folder: &Location) -> Result<()> {
        if self.list(folder).await? != Default::default() {
            return Err(Error::unsupported(format!(
                "{folder} is not empty; remove what is there first"
            )));
        }
        match folder.local_path().map(std::fs::remove_dir) {
            Some(Err(e)) if e.kind() != std::io::ErrorKind::NotFound => {
                Err(Error::new(ErrorKind::Storage, format!("cannot remove {folder}"))
                    .with_source(e))
            }
            _ => Ok(()),
        }
    }

    /// Fails unless the store under `folder` lets only one of two writers create a file. Some take
    /// the condition and ignore it, so this tries it on a file of its own.
    pub async fn check_atomic_create(&self, folder: &Location) -> Result<()> {
        if folder.local_path().is_some() {
            return Ok(());
        }
        let probe = folder.join(&format!(".amoro-{}.tmp", uuid::Uuid::new_v4()));
        self.write(&probe, "1").await?;
        let second = self.create(&probe, "2").await;
        self.discard(&[probe]).await;
        match second {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            Err(error) if error.kind() == ErrorKind::Denied => Err(error),
            Err(error) if error.is_retryable() && !error.to_string().contains("501 Not") => {
                Err(error)
            }
            _ => Err(Error::unsupported(format!(
                "the store at {} cannot create a file only if it is absent, so commits by path could overwrite each other; keep the table in a catalog",
                folder.root()
            ))),
        }
    }

    /// Deletes files that no metadata names. One that resists is logged and left as an orphan.
    pub async fn discard(&self, locations: &[Location]) {
        let (left, mut failure) = self.delete_all(locations).await;
        // MinIO resets the connection after a refused write, and the client resends no delete.
        if failure.as_ref().is_some_and(Error::is_retryable) {
            failure = self.delete_all(&left).await.1;
        }
        if let Some(error) = failure {
            tracing::warn!("an unused file stays behind: {error}");
        }
    }

    /// The error for credentials that could not be had for `service`, without any secret.
    #[doc(hidden)]
    pub fn credential_error(service: &str, error: &object_store::Error) -> Error {
        Error::new(ErrorKind::Denied, format!("there are no credentials for {service}"))
            .with_source(failure::redacted(&error.to_string()))
    }

    /// Turns a store's error into ours. It is retryable unless the store clearly refused.
    pub fn error(verb: &str, location: &Location, error: object_store::Error) -> Error {
        failure::explain(verb, location, error)
    }
}
