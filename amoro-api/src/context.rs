use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use object_store::ObjectStore;
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use crate::turns::Turns;
use crate::units::format_size;
use crate::{Error, ErrorKind, Properties, Result, Storage, StorageAccess};

const MIN_MEMORY: u64 = 16 << 20;
const MAX_THREADS: usize = 4096;
/// The budget is counted in blocks, so that terabytes fit a semaphore's `u32`.
const BLOCK: u64 = 4096;

/// A step in long work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Progress {
    /// A plan is being made.
    Planning,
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
    budget: Arc<dyn Budget>,
    cancellation: CancellationToken,
    on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
}

struct Shared {
    pool: Arc<rayon::ThreadPool>,
    memory: u64,
    spill_dir: PathBuf,
}

/// A share of a budget, given back when dropped.
pub(crate) type Lease = Box<dyn fmt::Debug + Send + Sync>;

/// Keeps count of a process's memory and threads. In a plugin, it asks the host.
#[async_trait]
pub(crate) trait Budget: Send + Sync {
    /// Waits until `bytes` are free.
    async fn reserve(&self, bytes: u64) -> Result<Lease>;

    /// Calls `start` once no other pool's threads are at work.
    fn with_turn(&self, pool: usize, start: Box<dyn FnOnce(Result<Lease>) + Send>);
}

struct OwnBudget {
    free_blocks: Arc<Semaphore>,
    turns: Arc<Turns>,
}

#[async_trait]
impl Budget for OwnBudget {
    async fn reserve(&self, bytes: u64) -> Result<Lease> {
        let blocks = self.free_blocks.clone().acquire_many_owned((bytes / BLOCK) as u32);
        Ok(Box::new(blocks.await.map_err(|_| cancelled())?))
    }

    fn with_turn(&self, pool: usize, start: Box<dyn FnOnce(Result<Lease>) + Send>) {
        self.turns.take(pool, Box::new(|turn| start(Ok(Box::new(turn)))));
    }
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

    /// Waits until [`cancel`](Self::cancel) is called.
    pub async fn cancelled(&self) {
        self.cancellation.cancelled().await;
    }

    /// The result of `work`, unless the context is cancelled first. Then `work` is dropped, so it
    /// must be work that changes nothing.
    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cancellation.run_until_cancelled(work).await.ok_or_else(cancelled)?
    }

    /// Waits until `bytes` of the budget are free, or all of it if that is less.
    ///
    /// Reserve once for a piece of work: waiting for more while holding some can deadlock.
    pub async fn reserve_memory(&self, bytes: u64) -> Result<Reservation> {
        let bytes = bytes.min(self.shared.memory);
        Ok(Reservation { bytes, _lease: self.unless_cancelled(self.budget.reserve(bytes)).await? })
    }

    /// Runs CPU work on the context's threads, off the async runtime. Rayon calls inside `work`
    /// use the same threads, and a panic becomes an error.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.check_cancelled()?;
        let (sender, receiver) = oneshot::channel();
        let (span, pool) = (tracing::Span::current(), self.shared.pool.clone());
        let start = move |turn: Result<Lease>| {
            pool.spawn_fifo(move || {
                let result = turn.and_then(|_turn| {
                    let result = catch_unwind(AssertUnwindSafe(|| span.in_scope(work)));
                    result.unwrap_or_else(|panic| Err(panicked(panic.as_ref())))
                });
                // Nobody listens if the caller's future was dropped.
                let _ = sender.send(result);
            });
        };
        self.budget.with_turn(0, Box::new(start));
        receiver.await.map_err(|_| Error::internal("a worker thread stopped"))?
    }
}

#[cfg(feature = "plugins")]
impl Context {
    /// A plugin's context, with the limits, the stores and the budget of its host.
    pub(crate) fn hosted(
        (pool, memory, spill_dir): (Arc<rayon::ThreadPool>, u64, PathBuf),
        storage: Storage,
        budget: Arc<dyn Budget>,
        cancellation: CancellationToken,
    ) -> Self {
        let shared = Arc::new(Shared { pool, memory, spill_dir });
        Self { shared, storage, budget, cancellation, on_progress: None }
    }

    pub(crate) fn budget(&self) -> &dyn Budget {
        self.budget.as_ref()
    }

    pub(crate) fn cancellation(&self) -> &CancellationToken {
        &self.cancellation
    }
}

pub(crate) fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "cancelled")
}

pub(crate) fn panic_text(panic: &(dyn std::any::Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

fn panicked(panic: &(dyn std::any::Any + Send)) -> Error {
    let text = panic_text(panic);
    Error::corrupt(format!("a decoder gave up, most likely on a damaged file ({text})"))
}

pub(crate) fn start_pool(threads: usize) -> Result<Arc<rayon::ThreadPool>> {
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(8 << 20)
        .thread_name(|index| format!("amoro-{index}"))
        .build();
    pool.map(Arc::new).map_err(|e| Error::internal("cannot start worker threads").with_source(e))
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
    _lease: Lease,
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
        let spill_dir = self.spill_dir.unwrap_or_else(std::env::temp_dir);
        let free_blocks = Arc::new(Semaphore::new((memory / BLOCK) as usize));
        Ok(Context {
            shared: Arc::new(Shared { pool: start_pool(threads)?, memory, spill_dir }),
            budget: Arc::new(OwnBudget { free_blocks, turns: Arc::default() }),
            storage: Storage::new(self.stores, self.storage_options)?,
            cancellation: CancellationToken::new(),
            on_progress: None,
        })
    }
}
