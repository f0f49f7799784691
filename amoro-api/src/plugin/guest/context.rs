//! A [`Context`] whose stores, budget, progress and cancellation are the host's.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::local;
use super::store::HostStores;
use crate::context::{Budget, Lease, start_pool};
use crate::plugin::abi::{Address, ContextRef, HostFunction as F};
use crate::plugin::blocking;
use crate::plugin::message::{Message, malformed};
use crate::plugin::object::Remote;
use crate::plugin::wire::Limits;
use crate::{Context, Result, Storage};

/// A host's context that outlives the call that brought it.
#[derive(Debug, Clone)]
pub(super) struct Link(Arc<Remote>);

impl Link {
    /// For the functions that never wait.
    pub fn ask(&self, function: F, this: Option<&Remote>, request: Message) -> Result<Message> {
        let this = this.map_or(Address::default(), Remote::address);
        // A call that broke off may have done its work, as one whose answer was lost.
        let answer = self.0.owner.call(function, this, self.0.address(), request);
        answer.map_err(|broken| broken.with_retryable(true))?
    }

    /// Starts the call at once, on a thread that may wait.
    pub fn start(
        &self,
        function: F,
        this: Option<Arc<Remote>>,
        request: Message,
    ) -> impl Future<Output = Result<Message>> + Send + use<> {
        let link = self.clone();
        let answer = blocking(move || link.ask(function, this.as_deref(), request));
        async { answer.await? }
    }
}

pub(super) fn keep(hosts: ContextRef<'_>) -> Result<Context> {
    let host = hosts.host().ok_or_else(|| malformed("its context has no host"))?;
    let cancellation = CancellationToken::new();
    let request = Message::new().with_object(local(cancellation.clone()));
    let reply = host.call(F::KeepContext, Address::default(), hosts.0, request)??;
    let Limits { threads, memory, spill_dir } = reply.get("limits")?;
    if reply.get("cancelled")? {
        cancellation.cancel();
    }
    let link = Link(Arc::new(reply.object()?));
    let storage = Storage::over(Arc::new(HostStores::new(link.clone())));
    let limits = (pool(threads)?, memory, spill_dir.into());
    let context = Context::hosted(limits, storage, Arc::new(link.clone()), cancellation);
    Ok(context.with_progress(move |progress| {
        // Progress is only shown, so a host that cannot take it stops nothing.
        drop(link.ask(F::Report, None, Message::new().with("progress", &progress)));
    }))
}

fn pool(threads: usize) -> Result<Arc<rayon::ThreadPool>> {
    static POOLS: Mutex<BTreeMap<usize, Arc<rayon::ThreadPool>>> = Mutex::new(BTreeMap::new());
    let mut pools = POOLS.lock();
    let pool = pools.get(&threads).cloned().map_or_else(|| start_pool(threads), Ok)?;
    Ok(pools.entry(threads).or_insert(pool).clone())
}

#[async_trait]
impl Budget for Link {
    async fn reserve(&self, bytes: u64) -> Result<Lease> {
        // Our own context stops waiting if it is cancelled, which a commit's is not.
        let request = Message::new().with("bytes", &bytes).with("cancellable", &false);
        let reply = self.start(F::ReserveMemory, None, request).await?;
        Ok(Box::new(reply.object()?))
    }

    fn with_turn(&self, _: usize, start: Box<dyn FnOnce(Result<Lease>) + Send>) {
        let asked = self.ask(F::TakeTurn, None, Message::new());
        match asked.and_then(|reply| Ok((reply.get("granted")?, reply.object()?))) {
            Ok((true, turn)) => start(Ok(Box::new(turn))),
            Ok((false, turn)) => {
                let link = self.clone();
                drop(blocking(move || {
                    let granted = link.ask(F::AwaitTurn, Some(&turn), Message::new());
                    start(granted.map(|_| Box::new(turn) as _));
                }));
            }
            Err(error) => start(Err(error)),
        }
    }
}
