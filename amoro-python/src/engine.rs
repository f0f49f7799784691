//! Waits for async work without the GIL, and stops it on Ctrl-C.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use amoro::{Context, Error, Progress, Result};
use pyo3::prelude::*;
use tokio::runtime::{Handle, Runtime};
use tokio::task::JoinHandle;

use crate::errors::raise;

pub const TICK: Duration = Duration::from_millis(100);

pub struct Engine {
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
    handle: Handle,
    context: Context,
    process: u32,
}

/// Work that has been started.
pub struct Call<T> {
    handle: Handle,
    task: JoinHandle<Result<T>>,
    context: Context,
    /// The bytes that are done, and those that are planned.
    bytes: Arc<[AtomicU64; 2]>,
}

impl Engine {
    pub fn new(context: Context) -> Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime =
            runtime.map_err(|e| Error::internal("cannot start threads").with_source(e))?;
        Ok(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
            context,
            process: std::process::id(),
        })
    }

    /// Each call has a context of its own, so that Ctrl-C stops only that call.
    pub fn start<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        work: impl FnOnce(Context) -> F,
    ) -> Result<Call<T>> {
        // A forked process has none of the threads, and would wait for ever.
        if std::process::id() != self.process {
            return Err(Error::invalid(
                "this was opened before the process forked; open it again in the child",
            ));
        }
        let bytes = Arc::<[AtomicU64; 2]>::default();
        let counted = bytes.clone();
        let context = self.context.child().with_progress(move |progress| match progress {
            Progress::Advanced(more) => drop(counted[0].fetch_add(more, Relaxed)),
            Progress::Planned(more) => drop(counted[1].fetch_add(more, Relaxed)),
            _ => {}
        });
        Ok(Call {
            task: self.handle.spawn(work(context.clone())),
            handle: self.handle.clone(),
            context,
            bytes,
        })
    }

    /// For work that changes nothing, and so can be dropped at any point.
    pub fn read<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(Context) -> F,
    ) -> PyResult<T> {
        let droppable = |context: Context| {
            let work = work(context.clone());
            async move { context.unless_cancelled(work).await }
        };
        self.change(py, None, droppable)
    }

    pub fn change<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        py: Python<'_>,
        progress: Option<&Bound<'_, PyAny>>,
        work: impl FnOnce(Context) -> F,
    ) -> PyResult<T> {
        self.start(work).map_err(raise)?.wait(py, |call| call.tell(progress))
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        match self.runtime.take() {
            Some(runtime) if std::process::id() == self.process => runtime.shutdown_background(),
            inherited => std::mem::forget((inherited, self.context.clone())),
        }
    }
}

impl<T: Send + 'static> Call<T> {
    /// `None` if it has not ended within a [`TICK`].
    pub fn poll(&mut self) -> Option<Result<T>> {
        let ended = self
            .handle
            .block_on(async { tokio::time::timeout(TICK, &mut self.task).await.ok() })?;
        Some(ended.unwrap_or_else(|e| {
            Err(Error::internal("amoro has a bug; please report it").with_source(e))
        }))
    }

    pub fn cancel(&self) {
        self.context.cancel();
    }

    pub fn tell(&self, progress: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        let [done, planned] = self.bytes.each_ref().map(|bytes| bytes.load(Relaxed));
        progress
            .filter(|_| planned > 0)
            .map_or(Ok(()), |callback| callback.call1((done.min(planned), planned)).map(drop))
    }

    /// After an exception from a signal or from `between`, the work still removes its output. A
    /// second one leaves at once.
    pub fn wait(
        mut self,
        py: Python<'_>,
        mut between: impl FnMut(&Self) -> PyResult<()>,
    ) -> PyResult<T> {
        loop {
            if let Some(ended) = py.detach(|| self.poll()) {
                return ended.map_err(raise);
            }
            if let Err(exception) = py.check_signals().and_then(|()| between(&self)) {
                self.cancel();
                drop(between);
                while py.detach(|| self.poll()).is_none() {
                    py.check_signals()?;
                }
                return Err(exception);
            }
        }
    }
}
