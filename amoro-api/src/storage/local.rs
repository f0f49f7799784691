use std::fs::{self, File};
use std::io::{self, IoSlice, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    ObjectMeta, ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
    Result, UploadPart,
};
use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::buffers::Buffers;

/// The local file system, with durable writes.
///
/// Unlike [`LocalFileSystem`], a write returns only when the file and its folder entry are synced,
/// so a commit never names a file that a power cut can take away.
#[derive(Debug, Default)]
pub struct LocalStore {
    inner: LocalFileSystem,
    buffers: Arc<Buffers>,
}

impl LocalStore {
    /// A store whose paths start at the root of the file system.
    pub fn new() -> Self {
        Self::default()
    }
}

impl std::fmt::Display for LocalStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("LocalStore")
    }
}

#[async_trait]
impl ObjectStore for LocalStore {
    async fn put_opts(
        &self,
        path: &Path,
        data: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let replace = match options.mode {
            PutMode::Overwrite => true,
            PutMode::Create => false,
            PutMode::Update(_) => return self.inner.put_opts(path, data, options).await,
        };
        blocking(path, move |target| {
            let staged = stage(&target)?;
            write_all(staged.as_file(), &data)?;
            publish(staged, &target, replace)
        })
        .await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let staged = blocking(path, |target| stage(&target)).await?;
        let staged = Arc::new(Mutex::new(Some(staged)));
        Ok(Box::new(Upload { path: path.clone(), staged, offset: 0 }))
    }

    // One trip to a blocking thread, where the inner store makes two: small files are the job.
    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let (location, range, head) = (path.clone(), options.range.clone(), options.head);
        let buffers = self.buffers.clone();
        let (meta, range, bytes) = blocking(path, move |source| {
            // As in a bucket, nothing is below a file.
            let mut file = File::open(source).map_err(|error| match error.kind() {
                io::ErrorKind::NotADirectory => io::ErrorKind::NotFound.into(),
                _ => error,
            })?;
            let found = file.metadata()?;
            if found.is_dir() {
                return Err(io::ErrorKind::NotFound.into());
            }
            let range = match range {
                _ if head => 0..0,
                Some(range) => range
                    .as_range(found.len())
                    .map_err(|e| io::Error::new(io::ErrorKind::InvalidInput, e))?,
                None => 0..found.len(),
            };
            file.seek(SeekFrom::Start(range.start))?;
            let bytes = buffers.read_next(file, (range.end - range.start) as usize)?;
            let last_modified = found.modified()?.into();
            let meta = ObjectMeta {
                location,
                last_modified,
                size: found.len(),
                e_tag: None,
                version: None,
            };
            Ok((meta, range, bytes))
        })
        .await?;
        options.check_preconditions(&meta)?;
        let payload = GetResultPayload::Stream(stream::iter([Ok(bytes)]).boxed());
        Ok(GetResult { payload, meta, range, attributes: Default::default() })
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let delete = async |path: Result<Path>| {
            let path = path?;
            let gone_is_fine = |file| match fs::remove_file(file) {
                Err(e) if e.kind() != io::ErrorKind::NotFound => Err(e),
                _ => Ok(()),
            };
            blocking(&path, gone_is_fine).await.map(|()| path)
        };
        paths.map(delete).buffered(8).boxed()
    }

    // The inner store follows links, which can lead into another table.
    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let prefix = prefix.cloned().unwrap_or_default();
        let files = stream::once(async move { blocking(&prefix, walk).await });
        files.map_ok(|files| stream::iter(files.into_iter().map(Ok))).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, options).await
    }
}

#[derive(Debug)]
struct Upload {
    path: Path,
    staged: Arc<Mutex<Option<NamedTempFile>>>,
    offset: u64,
}

impl Upload {
    fn take_staged(&self) -> Option<NamedTempFile> {
        self.staged.lock().take()
    }
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let (path, staged, offset) = (self.path.clone(), self.staged.clone(), self.offset);
        self.offset += data.content_length() as u64;
        let write = move |_| {
            let guard = staged.lock();
            let mut file = guard.as_ref().ok_or_else(upload_ended)?.as_file().try_clone()?;
            file.seek(SeekFrom::Start(offset))?;
            write_all(&file, &data)?;
            drop(guard);
            // The disk works on this part while the next is written, so the last sync is short.
            file.sync_data()
        };
        Box::pin(async move { blocking(&path, write).await })
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let staged = self.take_staged();
        blocking(&self.path, move |target| publish(staged.ok_or_else(upload_ended)?, &target, true))
            .await
    }

    async fn abort(&mut self) -> Result<()> {
        drop(self.take_staged());
        Ok(())
    }
}

/// Leaves out what vanishes meanwhile, and files whose names no store's path can hold.
fn walk(root: PathBuf) -> io::Result<Vec<ObjectMeta>> {
    fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
        result
            .map(Some)
            .or_else(|e| if e.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(e) })
    }
    let (mut folders, mut files) = (vec![root], Vec::new());
    while let Some(folder) = folders.pop() {
        for entry in unless_gone(fs::read_dir(folder))?.into_iter().flatten() {
            let entry = entry?;
            let (path, Some(found)) = (entry.path(), unless_gone(entry.metadata())?) else {
                continue;
            };
            if found.is_dir() {
                folders.push(path);
            } else if found.is_file()
                && let Some(location) = path.to_str().and_then(|path| Path::parse(path).ok())
            {
                let (last_modified, size) = (found.modified()?.into(), found.len());
                files.push(ObjectMeta {
                    location,
                    last_modified,
                    size,
                    e_tag: None,
                    version: None,
                });
            }
        }
    }
    Ok(files)
}

fn upload_ended() -> io::Error {
    io::Error::other("the upload has ended")
}

fn write_all(mut file: &File, data: &PutPayload) -> io::Result<()> {
    let mut slices: Vec<_> =
        data.iter().filter(|b| !b.is_empty()).map(|b| IoSlice::new(b)).collect();
    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        match file.write_vectored(rest) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => IoSlice::advance_slices(&mut rest, written),
            Err(e) if e.kind() == io::ErrorKind::Interrupted => {}
            Err(e) => return Err(e),
        }
    }
    Ok(())
}

/// A hidden file beside `target`, removed unless it is published.
fn stage(target: &std::path::Path) -> io::Result<NamedTempFile> {
    let folder = target.parent().ok_or(io::ErrorKind::InvalidInput)?;
    create_folder(folder)?;
    // `create_new` follows the umask; tempfile's own default would hide the file from other users.
    let mut builder = tempfile::Builder::new();
    builder.prefix(".amoro-").suffix(".tmp").make_in(folder, |path| File::create_new(path))
}

fn create_folder(folder: &std::path::Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.exists()) else { return Ok(()) };
    create_folder(parent)?;
    match fs::create_dir(folder) {
        Err(e) if e.kind() != io::ErrorKind::AlreadyExists => Err(e),
        _ => File::open(parent)?.sync_all(),
    }
}

fn publish(
    staged: NamedTempFile,
    target: &std::path::Path,
    replace: bool,
) -> io::Result<PutResult> {
    staged.as_file().sync_all()?;
    if replace {
        staged.persist(target)?
    } else {
        staged.persist_noclobber(target)?
    };
    // The file is visible by now, so a failure here must not look like a refusal to write it.
    let sync_folder = |folder| File::open(folder)?.sync_all();
    target.parent().map_or(Ok(()), sync_folder).map_err(io::Error::other)?;
    Ok(PutResult { e_tag: None, version: None })
}

tokio::task_local! {
    static MAY_BLOCK: ();
}

/// Runs `work` on a thread that is there only to wait for it, which spares local files the trip
/// to another.
#[cfg(feature = "plugins")]
pub(crate) async fn may_block<T>(work: impl Future<Output = T>) -> T {
    MAY_BLOCK.scope((), work).await
}

async fn blocking<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce(PathBuf) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let local = PathBuf::from(format!("/{path}"));
    let done = match MAY_BLOCK.try_get() {
        Ok(()) => work(local),
        Err(_) => tokio::task::spawn_blocking(move || work(local)).await?,
    };
    done.map_err(|error| {
        let (kind, path, source) = (error.kind(), path.to_string(), Box::new(error));
        match kind {
            io::ErrorKind::NotFound => Error::NotFound { path, source },
            io::ErrorKind::AlreadyExists => Error::AlreadyExists { path, source },
            _ => Error::Generic { store: "LocalStore", source },
        }
    })
}
