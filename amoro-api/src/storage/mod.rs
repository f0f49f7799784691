mod local;
mod location;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ObjectStore, ObjectStoreExt, PutMode, PutPayload};

pub use local::LocalStore;
pub use location::Location;

use crate::{Error, ErrorKind, Result};

/// Object stores by location. Every error names the file.
#[derive(Debug, Clone)]
pub struct Storage {
    stores: Arc<[(Location, Arc<dyn ObjectStore>)]>,
}

impl Storage {
    pub(crate) fn new(stores: Vec<(String, Arc<dyn ObjectStore>)>) -> Result<Self> {
        let local: Arc<dyn ObjectStore> = Arc::new(LocalStore::new());
        let stores = std::iter::once(("file://".to_owned(), local)).chain(stores);
        let stores = stores.map(|(root, store)| Ok((Location::parse(&root)?, store)));
        Ok(Self { stores: stores.collect::<Result<_>>()? })
    }

    /// The store that serves a location, and the path within it. The last store added wins.
    pub fn resolve(&self, location: &Location) -> Result<(Arc<dyn ObjectStore>, Path)> {
        let mut stores = self.stores.iter().rev();
        let found = stores.find_map(|(root, store)| Some((store, location.relative_to(root)?)));
        let (store, key) = found.ok_or_else(|| {
            Error::unsupported(format!(
                "cannot reach {location}: only local storage is built in, and no store was given for {}",
                location.root()
            ))
        })?;
        let path = Path::parse(key).map_err(|e| {
            Error::invalid(format!("cannot use the path {location}")).with_source(e)
        })?;
        Ok((store.clone(), path))
    }

    /// Reads a whole file.
    pub async fn read(&self, location: &Location) -> Result<Bytes> {
        Ok(self.get(location, None).await?.0)
    }

    /// Reads the last `bytes` of a file, or all of it if it is shorter, and tells its size.
    pub async fn read_tail(&self, location: &Location, bytes: u64) -> Result<(Bytes, u64)> {
        self.get(location, Some(GetRange::Suffix(bytes))).await
    }

    /// Reads exactly `range`.
    pub async fn read_range(&self, location: &Location, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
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
        let (store, path) = self.resolve(folder)?;
        let listing = store.list_with_delimiter(Some(&path)).await;
        let listing = listing.map_err(|e| Self::error("list", folder, e))?;
        let name = |path: &Path| path.filename().map(str::to_owned);
        let files = listing.objects.iter().filter_map(|file| name(&file.location)).collect();
        Ok((files, listing.common_prefixes.iter().filter_map(name).collect()))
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

    /// Deletes files that no metadata names. One that resists is logged and left as an orphan.
    pub async fn discard(&self, locations: &[Location]) {
        for location in locations {
            if let Err(error) = self.delete(location).await {
                tracing::warn!("an unused file stays behind: {error}");
            }
        }
    }

    /// Turns a store's error into ours. It is retryable unless the store clearly refused.
    pub fn error(verb: &str, location: &Location, error: object_store::Error) -> Error {
        use object_store::Error as Store;
        let doing = format!("cannot {verb} {location}");
        let failed = Error::new(ErrorKind::Storage, &doing);
        match error {
            Store::NotFound { .. } => Error::not_found(format!("{doing}: the file is missing")),
            Store::AlreadyExists { .. } | Store::Precondition { .. } => {
                Error::new(ErrorKind::AlreadyExists, format!("{doing}: the file exists"))
            }
            Store::Generic { source, .. } => {
                let refused = source.downcast_ref::<io::Error>().is_some_and(is_refusal);
                failed.with_source(source).with_retryable(!refused)
            }
            Store::PermissionDenied { .. }
            | Store::Unauthenticated { .. }
            | Store::NotSupported { .. }
            | Store::NotImplemented { .. } => failed.with_source(error),
            _ => failed.with_source(error).with_retryable(true),
        }
    }
}

fn is_refusal(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(
        error.kind(),
        StorageFull
            | QuotaExceeded
            | FileTooLarge
            | PermissionDenied
            | ReadOnlyFilesystem
            | NotADirectory
            | IsADirectory
            | InvalidFilename
            | InvalidInput
            | Unsupported
    )
}
