//! The functions that a plugin calls: the host's context.

use std::any::Any;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::storage;
use crate::context::{Lease, cancelled};
use crate::plugin::abi::{
    Address, FunctionTable, HostFunction as F, Incoming, Peer, PluginFunction, Side, Slot,
};
use crate::plugin::message::Message;
use crate::plugin::object::{Local, Remote};
use crate::plugin::wire::Limits;
use crate::{Context, Result};

static TABLE: FunctionTable<{ F::ALL.len() }> = F::table::<Host>();

pub(super) fn host() -> Peer {
    Peer::of(&TABLE)
}

pub(super) fn local(value: impl Any + Send + Sync) -> Box<Local> {
    Local::new(host(), value)
}

/// What a plugin knows as a context.
#[derive(Clone)]
pub(super) struct Call {
    pub context: Context,
    pub runtime: Handle,
    pub plugin: Peer,
    _watch: Option<Arc<AbortOnDropHandle<()>>>,
}

impl Call {
    pub fn new(context: Context, runtime: Handle, plugin: Peer) -> Self {
        Self { context, runtime, plugin, _watch: None }
    }
}

/// A turn that was asked for. It ends, or is never begun, when this is released.
struct Ticket {
    coming: mpsc::Receiver<Result<Lease>>,
    granted: Option<Lease>,
}

struct Host;

impl Side for Host {
    type Function = F;
    const NAME: &str = "the host";

    fn answer(function: F, mut incoming: Incoming<'_>) -> Result<Message> {
        if function == F::Log {
            return log(&incoming.request(None)?);
        }
        let call: &Call = Local::get(incoming.context.map(|context| context.local()))?;
        let (request, this) = (incoming.request(Some(call.plugin))?, incoming.this);
        let (context, reply) = (&call.context, Message::new());
        match function {
            F::KeepContext => Ok(keep_context(call, request.received)),
            F::IsCancelled => Ok(reply.with("cancelled", &context.check_cancelled().is_err())),
            F::Report => {
                // A later plugin may know steps that we cannot show.
                request.get("progress").into_iter().for_each(|progress| context.report(progress));
                Ok(reply)
            }
            F::ReserveMemory => {
                let bytes = request.get::<u64>("bytes")?.min(context.memory());
                let context = match request.get("cancellable")? {
                    Some(false) => &context.uncancellable(),
                    _ => context,
                };
                let lease = call.runtime.block_on(context.reserve_memory(bytes))?;
                Ok(reply.with("bytes", &bytes).with_object(local(lease)))
            }
            F::TakeTurn => {
                let (sender, coming) = mpsc::channel();
                let pool = call.plugin.address().addr();
                context.budget().with_turn(pool, Box::new(move |turn| drop(sender.send(turn))));
                let granted = coming.try_recv().ok().transpose()?;
                let reply = reply.with("granted", &granted.is_some());
                Ok(reply.with_object(local(Mutex::new(Ticket { coming, granted }))))
            }
            F::AwaitTurn => {
                let mut ticket = Local::get::<Mutex<Ticket>>(this)?.lock();
                if ticket.granted.is_none() {
                    ticket.granted = Some(ticket.coming.recv().map_err(|_| cancelled())??);
                }
                Ok(reply)
            }
            _ => storage::answer(function, call, this, request),
        }
    }
}

/// `listener` is told when the context is cancelled.
fn keep_context(call: &Call, listener: Option<Remote>) -> Message {
    let (context, token) = (&call.context, call.context.cancellation().clone());
    let tell = |listener: Remote| async move {
        token.cancelled().await;
        let (this, plugin) = (listener.address(), listener.owner);
        // It only asks; a plugin that fails to stop ends its work as usual.
        drop(plugin.call(PluginFunction::Cancel, this, Address::default(), Message::new()));
    };
    let watch = listener.map(|listener| AbortOnDropHandle::new(call.runtime.spawn(tell(listener))));
    let spill_dir = context.spill_dir().to_string_lossy().into_owned();
    Message::new()
        .with("limits", &Limits { threads: context.threads(), memory: context.memory(), spill_dir })
        .with("cancelled", &context.check_cancelled().is_err())
        .with_object(local(Call { _watch: watch.map(Arc::new), ..call.clone() }))
}

fn log(request: &Message) -> Result<Message> {
    let message: String = request.get("message")?;
    match request.get::<String>("level")?.as_str() {
        "error" => tracing::error!(target: "amoro::plugin", "{message}"),
        "warn" => tracing::warn!(target: "amoro::plugin", "{message}"),
        "info" => tracing::info!(target: "amoro::plugin", "{message}"),
        _ => tracing::debug!(target: "amoro::plugin", "{message}"),
    }
    Ok(Message::new())
}
