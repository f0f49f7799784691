//! A store that fails where a test tells it to.

use std::io;
use std::sync::Arc;

use amoro_api::async_trait;
use amoro_api::object_store::path::Path;
use amoro_api::object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use parking_lot::Mutex;

/// The kind of a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verb {
    /// Reads a file, a part of one, or its size.
    Get,
    /// Writes a file, copies one, or completes an upload in parts.
    Put,
    /// Lists a folder.
    List,
    /// Deletes one file.
    Delete,
}

/// What befalls one request. `TimedOut` makes an error that may pass, and `PermissionDenied` or
/// `StorageFull` a refusal.
#[non_exhaustive]
pub enum Fault {
    /// Nothing happens, and this is the answer.
    Fail(io::ErrorKind),
    /// A write or a delete lands, but this is the answer.
    LoseAnswer(io::ErrorKind),
    /// A write times out, and lands at [`FaultyStore::land_late_writes`].
    Late,
    /// This runs first, and then the request does.
    Race(BoxFuture<'static, ()>),
}

impl std::fmt::Debug for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Fail(kind) => write!(f, "Fail({kind:?})"),
            Self::LoseAnswer(kind) => write!(f, "LoseAnswer({kind:?})"),
            Self::Late => f.write_str("Late"),
            Self::Race(_) => f.write_str("Race(..)"),
        }
    }
}

type Rule = Box<dyn FnMut(Verb, &str) -> Option<Fault> + Send>;

/// Another store, with faults. Clones share their rule.
///
/// ```
/// use std::io::ErrorKind::PermissionDenied;
/// use std::sync::Arc;
///
/// use amoro_api::object_store::memory::InMemory;
/// use amoro_api::{Context, Location};
/// use amoro_conformance::{Fault, FaultyStore, Verb};
///
/// # #[tokio::main]
/// # async fn main() -> amoro_api::Result<()> {
/// let store = FaultyStore::new(Arc::new(InMemory::new()));
/// let context = Context::builder().store("memory://lake", Arc::new(store.clone())).build()?;
/// store.set_rule(|verb, path| {
///     (verb == Verb::Put && path.ends_with(".json")).then_some(Fault::Fail(PermissionDenied))
/// });
///
/// let table = Location::parse("memory://lake/t")?;
/// context.storage().write(&table.join("rows.csv"), "1").await?;
/// assert!(context.storage().write(&table.join("commit.json"), "{}").await.is_err());
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct FaultyStore {
    inner: Arc<dyn ObjectStore>,
    rule: Arc<Mutex<Rule>>,
    late: Arc<Mutex<Vec<(Path, PutPayload, PutOptions)>>>,
}

impl FaultyStore {
    /// With no faults yet.
    pub fn new(inner: Arc<dyn ObjectStore>) -> Self {
        Self { inner, rule: Arc::new(Mutex::new(Box::new(|_, _| None))), late: Arc::default() }
    }

    /// From now on, `rule` sees the verb and the path of each request.
    pub fn set_rule(&self, rule: impl FnMut(Verb, &str) -> Option<Fault> + Send + 'static) {
        *self.rule.lock() = Box::new(rule);
    }

    /// Lets the [late](Fault::Late) writes arrive. One whose condition no longer holds is dropped.
    pub async fn land_late_writes(&self) -> Result<()> {
        let late = std::mem::take(&mut *self.late.lock());
        for (path, payload, options) in late {
            match self.inner.put_opts(&path, payload, options).await {
                Ok(_) | Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn before(&self, verb: Verb, path: &Path) -> Result<Option<Fault>> {
        let fault = self.rule.lock()(verb, path.as_ref());
        match fault {
            Some(Fault::Fail(kind)) => return Err(error(kind)),
            Some(Fault::Race(other)) => other.await,
            other => return Ok(other),
        }
        Ok(None)
    }

    /// A write that cannot be kept for later loses its answer instead.
    async fn publish<T>(&self, path: &Path, write: impl Future<Output = Result<T>>) -> Result<T> {
        match self.before(Verb::Put, path).await? {
            Some(Fault::LoseAnswer(kind)) => write.await.and(Err(error(kind))),
            Some(_) => write.await.and(Err(error(io::ErrorKind::TimedOut))),
            None => write.await,
        }
    }

    async fn delete_one(self, path: Result<Path>) -> Result<Path> {
        let path = path?;
        let fault = self.before(Verb::Delete, &path).await?;
        let deleted =
            self.inner.delete_stream(stream::iter([Ok(path.clone())]).boxed()).next().await;
        match fault {
            Some(Fault::LoseAnswer(kind)) => Err(error(kind)),
            _ => deleted.unwrap_or(Ok(path)),
        }
    }
}

fn error(kind: io::ErrorKind) -> Error {
    let source = Box::new(io::Error::from(kind));
    match kind {
        io::ErrorKind::AlreadyExists => Error::AlreadyExists { path: String::new(), source },
        _ => Error::Generic { store: "FaultyStore", source },
    }
}

impl std::fmt::Debug for FaultyStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "FaultyStore({})", self.inner)
    }
}

impl std::fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        match self.before(Verb::Put, path).await? {
            Some(Fault::LoseAnswer(kind)) => {
                self.inner.put_opts(path, payload, options).await.and(Err(error(kind)))
            }
            Some(Fault::Late) => {
                self.late.lock().push((path.clone(), payload, options));
                Err(error(io::ErrorKind::TimedOut))
            }
            _ => self.inner.put_opts(path, payload, options).await,
        }
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let parts = self.inner.put_multipart_opts(path, options).await?;
        Ok(Box::new(Upload { store: self.clone(), path: path.clone(), parts }))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.before(Verb::Get, path).await?;
        self.inner.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        paths.then(move |path| store.clone().delete_one(path)).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let store = self.clone();
        let prefix = prefix.cloned().unwrap_or_default();
        let files = self.inner.list(Some(&prefix));
        // The failure comes after the files, as when a later page fails.
        let failure =
            stream::once(async move { store.before(Verb::List, &prefix).await.err().map(Err) });
        files.chain(failure.filter_map(std::future::ready)).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.before(Verb::List, &prefix.cloned().unwrap_or_default()).await?;
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.publish(to, self.inner.copy_opts(from, to, options)).await
    }
}

/// It counts as one write, which happens when it is completed.
#[derive(Debug)]
struct Upload {
    store: FaultyStore,
    path: Path,
    parts: Box<dyn MultipartUpload>,
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.parts.put_part(data)
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.store.publish(&self.path, self.parts.complete()).await
    }

    async fn abort(&mut self) -> Result<()> {
        self.parts.abort().await
    }
}
