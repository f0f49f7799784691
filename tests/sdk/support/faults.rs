//! Local storage that fails where a test tells it to.

use std::io;
use std::sync::{Arc, Mutex};

use amoro::object_store::path::Path;
use amoro::object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use amoro::{Context, LocalStore, async_trait};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;

pub enum Fault {
    /// Nothing happens, and this is the answer.
    Fail(io::ErrorKind),
    /// A write lands, but this is the answer.
    LoseAnswer(io::ErrorKind),
    /// A write times out, and lands at [`Faulty::land_late_writes`].
    Late,
    /// This runs first.
    Race(BoxFuture<'static, ()>),
}

type Rule = Box<dyn FnMut(&str, &str) -> Option<Fault> + Send>;

#[derive(Clone)]
pub struct Faulty {
    inner: Arc<LocalStore>,
    rule: Arc<Mutex<Rule>>,
    late: Arc<Mutex<Vec<(Path, PutPayload, PutOptions)>>>,
}

impl Faulty {
    /// `rule` sees the verb (`get`, `put`, `list` or `delete`) and the path of each request.
    pub fn new(rule: impl FnMut(&str, &str) -> Option<Fault> + Send + 'static) -> Self {
        Self {
            inner: Arc::default(),
            rule: Arc::new(Mutex::new(Box::new(rule))),
            late: Arc::default(),
        }
    }

    /// Hits the first attempt at a commit.
    pub fn at_commit(fault: Fault) -> Self {
        let mut fault = Some(fault);
        Self::new(move |verb, path| fault.take_if(|_| is_commit(verb, path)))
    }

    pub fn context(&self) -> Context {
        Context::builder().store("file://", Arc::new(self.clone())).build().unwrap()
    }

    pub async fn land_late_writes(&self) {
        let late = std::mem::take(&mut *self.late.lock().unwrap());
        for (path, payload, options) in late {
            self.inner.put_opts(&path, payload, options).await.unwrap();
        }
    }

    async fn before(&self, verb: &str, path: &Path) -> Result<Option<Fault>> {
        let fault = self.rule.lock().unwrap()(verb, path.as_ref());
        match fault {
            Some(Fault::Fail(kind)) => return Err(error(kind)),
            Some(Fault::Race(other)) => other.await,
            other => return Ok(other),
        }
        Ok(None)
    }
}

pub fn is_commit(verb: &str, path: &str) -> bool {
    verb == "put" && path.ends_with(".metadata.json")
}

fn error(kind: io::ErrorKind) -> Error {
    let source = Box::new(io::Error::from(kind));
    match kind {
        io::ErrorKind::AlreadyExists => Error::AlreadyExists { path: String::new(), source },
        _ => Error::Generic { store: "Faulty", source },
    }
}

impl std::fmt::Debug for Faulty {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Faulty")
    }
}

impl std::fmt::Display for Faulty {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}

#[async_trait]
impl ObjectStore for Faulty {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        match self.before("put", path).await? {
            Some(Fault::LoseAnswer(kind)) => {
                self.inner.put_opts(path, payload, options).await.and(Err(error(kind)))
            }
            Some(Fault::Late) => {
                self.late.lock().unwrap().push((path.clone(), payload, options));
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
        self.before("put", path).await?;
        self.inner.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.before("get", path).await?;
        self.inner.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let allowed = paths.then(move |path| {
            let store = store.clone();
            async move {
                let path = path?;
                store.before("delete", &path).await.map(|_| path)
            }
        });
        self.inner.delete_stream(allowed.boxed())
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (store, prefix) = (self.clone(), prefix.cloned().unwrap_or_default());
        let rest = self.inner.list(Some(&prefix));
        // The failure comes after the files, as when a later page fails.
        let failure =
            futures::stream::once(
                async move { store.before("list", &prefix).await.err().map(Err) },
            );
        rest.chain(failure.filter_map(std::future::ready)).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.before("list", &prefix.cloned().unwrap_or_default()).await?;
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, options).await
    }
}
