//! Formats in shared libraries. `include/amoro_plugin.h` defines the ABI.
//!
//! Host and plugin each offer the other a table of functions, all of one signature, so the two
//! sides share all that is `unsafe`: `abi`, `message` and `object`.

mod abi;
mod guest;
mod host;
mod message;
mod object;
mod stream;
mod wire;

use std::sync::OnceLock;

use tokio::runtime::{Builder, Runtime};

pub use guest::init;
pub(crate) use host::load;
pub(crate) use object::Remote;

use crate::{Error, Result};

/// Makes a crate of type `cdylib` a plugin with these [formats](crate::Format).
///
/// ```
/// # use std::sync::Arc;
/// # use amoro_api::*;
/// # #[derive(Debug)]
/// # struct MyFormat;
/// # #[async_trait]
/// # impl Format for MyFormat {
/// #     fn name(&self) -> &str { "mine" }
/// #     async fn detect(&self, _: &Location, _: &Context) -> Result<bool> { Ok(false) }
/// #     async fn open_table(&self, at: &Location, _: &OpenOptions, _: &Context)
/// #         -> Result<Arc<dyn Table>> { Err(Error::not_found(at.to_string())) }
/// # }
/// amoro_api::export_format!(MyFormat);
/// # fn main() {}
/// ```
///
/// A panic in the format reaches the host as an error, so do not build with `panic = "abort"`.
/// The `tracing` events of the calling crate and of amoro's own reach the host's log.
#[macro_export]
macro_rules! export_format {
    ($($format:expr),+ $(,)?) => {
        const _: () = {
            fn formats() -> ::std::vec::Vec<::std::sync::Arc<dyn $crate::Format>> {
                ::std::vec![$(::std::sync::Arc::new($format)),+]
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn amoro_plugin_init(
                host: *const ::std::ffi::c_void,
            ) -> *const ::std::ffi::c_void {
                // SAFETY: the ABI has the host pass its table of functions.
                unsafe { $crate::plugin::init(host, ::std::module_path!(), formats) }
            }
        };
    };
}

fn runtime(
    cell: &'static OnceLock<std::io::Result<Runtime>>,
    build: impl FnOnce() -> std::io::Result<Runtime>,
) -> Result<&'static Runtime> {
    let built = cell.get_or_init(build).as_ref();
    built.map_err(|e| Error::internal(format!("cannot start a plugin's threads: {e}")))
}

/// Starts `work` at once, on a thread that may wait for the other side.
///
/// These threads are not the caller's runtime's: with all of those waiting, the call that they wait
/// for might find none.
fn blocking<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
    work: F,
) -> impl Future<Output = Result<T>> + Send + use<T, F> {
    static WAITERS: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let build = || {
        let mut builder = Builder::new_current_thread();
        builder.max_blocking_threads(1 << 16).thread_stack_size(8 << 20);
        builder.thread_name("amoro-call").build()
    };
    let started = runtime(&WAITERS, build).map(|waiters| waiters.spawn_blocking(work));
    async { started?.await.map_err(|e| Error::internal("a call broke off").with_source(e)) }
}
