use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object_store::ObjectStore;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use crate::units::format_size;
use crate::{Error, ErrorKind, Properties, Result, Storage, StorageAccess};

const MIN_MEMORY: u64 = 16 << 20;
const MAX_THREADS: usize = 4096;
/// The budget is counted in blocks, so that terabytes fit a semaphore's `u32`.
const BLOCK: u64 = 4096;

/// A step in long work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// A plan is about to run, and will read this many more bytes.
    Planned(u64),
    /// This many more of the planned bytes are done.
    Advanced(u64),
    /// A task is reading its output back.
    Verifying,
    /// A commit is under way.
    Committing,
}

/// What work needs that cannot be serialised: stores, threads, memory, progress and cancellation.
///
/// Clones share one thread pool and one memory budget, so a process makes a single context.
#[derive(Clone)]
pub struct Context {
    shared: Arc<Shared>,
    storage: Storage,
    cancellation: CancellationToken,
    on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
}

struct Shared {
    pool: rayon::ThreadPool,
    memory: u64,
    free_blocks: Arc<Semaphore>,
    spill_dir: PathBuf,
}

impl Context {
    /// Starts from all cores, the built-in stores and the default memory budget.
    pub fn builder() -> ContextBuilder {
        ContextBuilder::default()
    }

    /// A context with the same stores and budgets, which can be cancelled on its own.
    #[must_use]
    pub fn child(&self) -> Self {
        Self { cancellation: self.cancellation.child_token(), ..self.clone() }
    }

    /// A context for commits and clean-ups, which must run to their end once begun.
    #[must_use]
    pub fn uncancellable(&self) -> Self {
        Self { cancellation: CancellationToken::new(), ..self.clone() }
    }

    /// Sends progress to `listener`, which is called from any thread and must not block.
    #[must_use]
    pub fn with_progress(mut self, listener: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.on_progress = Some(Arc::new(listener));
        self
    }

    /// A context that reaches storage with a catalog's or a table's own options and credentials.
    #[must_use]
    pub fn with_access(&self, access: &StorageAccess) -> Self {
        Self { storage: self.storage.with_access(access), ..self.clone() }
    }

    /// The stores, by location.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The number of threads for CPU work.
    pub fn threads(&self) -> usize {
        self.shared.pool.current_num_threads()
    }

    /// The memory budget in bytes.
    pub fn memory(&self) -> u64 {
        self.shared.memory
    }

    /// The local folder for data that outgrows the budget.
    pub fn spill_dir(&self) -> &Path {
        &self.shared.spill_dir
    }

    /// Tells the listener, if there is one.
    pub fn report(&self, progress: Progress) {
        if let Some(listener) = &self.on_progress {
            listener(progress);
        }
    }

    /// Asks all work under this context and its children to stop and remove its output.
    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    /// Fails with [`ErrorKind::Cancelled`] once [`cancel`](Self::cancel) was called.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancellation.is_cancelled() { Err(cancelled()) } else { Ok(()) }
    }

    /// Waits until `bytes` of the budget are free, or all of it if that is less.
    ///
    /// Reserve once for a piece of work: waiting for more while holding some can deadlock.
    pub async fn reserve(&self, bytes: u64) -> Result<Reservation> {
        let bytes = bytes.min(self.shared.memory);
        let blocks = self.shared.free_blocks.clone().acquire_many_owned((bytes / BLOCK) as u32);
        match self.cancellation.run_until_cancelled(blocks).await {
            Some(Ok(permit)) => Ok(Reservation { bytes, _permit: permit }),
            _ => Err(cancelled()),
        }
    }

    /// Runs CPU work on the context's threads, off the async runtime. Rayon calls inside `work`
    /// use the same threads, and a panic becomes an error.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.check_cancelled()?;
        let (sender, receiver) = oneshot::channel();
        let span = tracing::Span::current();
        self.shared.pool.spawn_fifo(move || {
            let result = catch_unwind(AssertUnwindSafe(|| span.in_scope(work)));
            // Nobody listens if the caller's future was dropped.
            let _ = sender.send(result.unwrap_or_else(|panic| Err(panicked(panic.as_ref()))));
        });
        receiver.await.map_err(|_| Error::internal("a worker thread stopped"))?
    }
}

fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "cancelled")
}

fn panicked(panic: &(dyn std::any::Any + Send)) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Error::corrupt(format!("a decoder gave up, most likely on a damaged file ({text})"))
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("threads", &self.threads())
            .field("memory", &self.memory())
            .finish_non_exhaustive()
    }
}

/// A share of the memory budget, given back when dropped.
#[derive(Debug)]
pub struct Reservation {
    bytes: u64,
    _permit: OwnedSemaphorePermit,
}

impl Reservation {
    /// The bytes granted.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

/// Builds a [`Context`].
#[derive(Default)]
#[must_use]
pub struct ContextBuilder {
    storage_options: Properties,
    threads: Option<usize>,
    memory: Option<u64>,
    spill_dir: Option<PathBuf>,
    stores: Vec<(String, Arc<dyn ObjectStore>)>,
}

// By hand, since storage options hold secrets.
impl fmt::Debug for ContextBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ContextBuilder").finish_non_exhaustive()
    }
}

impl ContextBuilder {
    /// Threads for CPU work. The default is one for each core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// The memory budget in bytes. The default is 256 MiB for each thread, and at least 1 GiB.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// Where to spill. The default is the system's temporary folder.
    pub fn spill_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.spill_dir = Some(dir.into());
        self
    }

    /// Serves every location under `root`, such as `s3://bucket` or `file://`, from `store`.
    pub fn store(mut self, root: impl Into<String>, store: Arc<dyn ObjectStore>) -> Self {
        self.stores.push((root.into(), store));
        self
    }

    /// Sets an option of the built-in stores, such as `s3.endpoint`. It wins over the environment.
    pub fn storage_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.storage_options.insert(key.into(), value.into());
        self
    }

    /// Checks the limits and starts the threads.
    pub fn build(self) -> Result<Context> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = self.threads.unwrap_or_else(cores);
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::invalid(format!("threads must be from 1 to {MAX_THREADS}")));
        }
        let memory = self.memory.unwrap_or((threads.max(4) as u64) << 28);
        if memory < MIN_MEMORY {
            let (given, least) = (format_size(memory), format_size(MIN_MEMORY));
            return Err(Error::invalid(format!(
                "{given} of memory is too little; give at least {least}"
            )));
        }
        let memory = memory.min(u64::from(u32::MAX) * BLOCK);
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(8 << 20)
            .thread_name(|index| format!("amoro-{index}"))
            .build()
            .map_err(|e| Error::internal("cannot start worker threads").with_source(e))?;
        let shared = Shared {
            pool,
            memory,
            free_blocks: Arc::new(Semaphore::new((memory / BLOCK) as usize)),
            spill_dir: self.spill_dir.unwrap_or_else(std::env::temp_dir),
        };
        Ok(Context {
            shared: Arc::new(shared),
            storage: Storage::new(self.stores, self.storage_options)?,
            cancellation: CancellationToken::new(),
            on_progress: None,
        })
    }
}
