//! DataFusion within a context's limits, on threads of its own.

use std::sync::Arc;

use amoro_api::{Context, Error, Result, Rows};
use datafusion::error::Result as EngineResult;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;

use super::bounded::bound_functions;
use super::decimals::limit_casts;
use super::failure::from_engine;
use crate::cancel::joined;

/// Planning recurses over the trees that the limits on statements allow. Only what is used is mapped.
const STACK_BYTES: usize = 256 << 20;
/// Each partition needs room to sort in.
const MEMORY_PER_PARTITION: usize = 16 << 20;

/// Half of the budget. Reading tables and writing them take the rest.
#[derive(Debug, Clone)]
pub(crate) struct SharedMemory {
    pool: Arc<FairSpillPool>,
    bytes: usize,
}

impl SharedMemory {
    pub fn new(context: &Context) -> Self {
        let bytes = usize::try_from(context.memory() / 2).unwrap_or(usize::MAX);
        Self { pool: Arc::new(FairSpillPool::new(bytes)), bytes }
    }
}

/// One query's. They keep its CPU work off the caller's runtime, and end all of it when dropped.
struct Threads(Option<Runtime>);

impl Drop for Threads {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

pub(super) async fn run<F>(
    memory: &SharedMemory,
    context: &Context,
    plan: impl FnOnce(SessionContext) -> F + Send + 'static,
) -> Result<Rows>
where
    F: Future<Output = EngineResult<SendableRecordBatchStream>> + Send,
{
    let partitions = context.threads().min(memory.bytes / MEMORY_PER_PARTITION).max(1);
    let runtime = Builder::new_multi_thread()
        .worker_threads(partitions)
        .thread_name("amoro-sql")
        .thread_stack_size(STACK_BYTES)
        .enable_time()
        .build()
        .map_err(|e| Error::internal("cannot start the query's threads").with_source(e))?;
    let handle = runtime.handle().clone();
    let threads = Threads(Some(runtime));

    let (memory, limits) = (memory.clone(), context.clone());
    let planning = handle.spawn(async move {
        plan(engine(&memory, partitions, &limits).map_err(from_engine)?).await.map_err(from_engine)
    });
    let mut batches = joined(planning.await)?;
    let schema = batches.schema();
    let (sender, receiver) = mpsc::channel(1);
    let running = handle.spawn(async move {
        while let Some(batch) = batches.try_next().await.map_err(from_engine)?
            && sender.send(batch).await.is_ok()
        {}
        Ok(())
    });
    let state = (receiver, running, threads, context.clone());
    let batches =
        stream::try_unfold(state, |(mut receiver, running, threads, context)| async move {
            match context.unless_cancelled(async { Ok(receiver.recv().await) }).await? {
                Some(batch) => Ok(Some((batch, (receiver, running, threads, context)))),
                None => joined(running.await).map(|()| None),
            }
        });
    Ok(Rows::new(schema, batches.fuse()))
}

fn engine(
    memory: &SharedMemory,
    partitions: usize,
    context: &Context,
) -> EngineResult<SessionContext> {
    let mut config = SessionConfig::new()
        .with_target_partitions(partitions)
        .with_sort_spill_reservation_bytes((memory.bytes / partitions / 8).min(10 << 20));
    let options = config.options_mut();
    options.execution.time_zone = Some("UTC".into());
    options.sql_parser.map_string_types_to_utf8view = false;
    // Names were respelled already.
    options.sql_parser.enable_ident_normalization = false;
    // Only the system's folder is left untouched until something spills.
    let spill = match context.spill_dir() {
        folder if folder == std::env::temp_dir() => DiskManagerMode::OsTmpDirectory,
        folder => DiskManagerMode::Directories(vec![folder.into()]),
    };
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(memory.pool.clone())
        .with_disk_manager_builder(DiskManagerBuilder::default().with_mode(spill))
        .build_arc()?;
    let state = SessionStateBuilder::new().with_config(config).with_runtime_env(runtime);
    let engine = SessionContext::new_with_state(state.with_default_features().build());
    engine.add_analyzer_rule(Arc::new(limit_casts()));
    bound_functions(&engine, memory.bytes).map(|()| engine)
}
