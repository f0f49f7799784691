//! The plugin's side: it answers the host's calls with a Rust [`Format`].

mod answers;
mod context;
mod log;
mod store;

use std::any::Any;
use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use tokio::runtime::{Builder, Runtime};

use super::abi::{FunctionTable, Incoming, Peer, PluginFunction, Side, Slot};
use super::message::Message;
use super::object::Local;
use crate::{Format, Result};

type Formats = Vec<Arc<dyn Format>>;

// Each library has its own copy of this crate, and so of these.
static TABLE: FunctionTable<{ PluginFunction::ALL.len() }> = PluginFunction::table::<Guest>();
static MAKE_FORMATS: OnceLock<fn() -> Formats> = OnceLock::new();

/// What [`export_format!`](crate::export_format) calls.
///
/// # Safety
/// `host` is null or a host's table of functions.
#[allow(unsafe_code)]
pub unsafe fn init(
    host: *const c_void,
    name: &'static str,
    formats: fn() -> Formats,
) -> *const c_void {
    // SAFETY: by this function's contract.
    let Some(host) = (unsafe { Peer::new(host) }) else { return std::ptr::null() };
    if MAKE_FORMATS.set(formats).is_ok() {
        log::forward_to(host, name);
    }
    Peer::of(&TABLE).address()
}

fn formats() -> &'static Formats {
    static FORMATS: OnceLock<Formats> = OnceLock::new();
    FORMATS.get_or_init(|| MAKE_FORMATS.get().map(|make| make()).unwrap_or_default())
}

fn local(value: impl Any + Send + Sync) -> Box<Local> {
    Local::new(Peer::of(&TABLE), value)
}

/// For timers, connections and spawned futures. The host's runtime is of another copy of Tokio.
fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    super::runtime(&RUNTIME, || {
        Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("amoro-plugin")
            .enable_all()
            .build()
    })
}

struct Guest;

impl Side for Guest {
    type Function = PluginFunction;
    const NAME: &str = "the plugin";

    fn answer(function: PluginFunction, mut call: Incoming<'_>) -> Result<Message> {
        let request = call.request(None)?;
        match call.context {
            None => answers::without_context(function, call.this, &request),
            Some(hosts) => {
                let context = context::keep(hosts)?;
                runtime()?.block_on(answers::answer(function, call.this, request, &context))
            }
        }
    }

    fn release(object: Box<Local>) {
        // A pool of connections spawns a task as it is dropped.
        let _inside = runtime().map(Runtime::enter);
        drop(object);
    }
}
