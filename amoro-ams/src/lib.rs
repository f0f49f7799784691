//! A service that keeps every table of a lake healthy.
//!
//! It finds the tables of its catalogs, notices their commits and runs the maintenance that their
//! properties call for. It also loads data, tells [listeners](Listener) what happens, and serves a
//! REST API and a dashboard. It knows formats only through the registry that it is given.
//!
//! ```
//! use amoro::{CatalogConfig, Context, Properties};
//! use amoro_ams::Service;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let folder = tempfile::tempdir()?;
//! let path = |name: &str| folder.path().join(name).display().to_string();
//! let lake = CatalogConfig::new("lake", "iceberg", "filesystem").with_option("warehouse", path("lake"));
//! let settings =
//!     Properties::from([("listen".into(), "127.0.0.1:0".into()), ("state".into(), path("state"))]);
//! let context = Context::builder().build()?;
//! let service = Service::new(amoro::builtin_formats(), context.clone(), &settings)?;
//!
//! let running = service.with_catalog(lake).start().await?;
//! println!("the dashboard is at http://{}", running.address());
//! context.cancel();
//! running.wait().await?;
//! # Ok(()) }
//! ```

mod columns;
mod config;
mod events;
mod groups;
mod http;
mod ingest;
mod jobs;
mod lake;
mod leader;
mod metrics;
mod names;
mod service;
mod store;
mod time;

use amoro_api::{Error, Result};
use futures::FutureExt;

pub use events::{Event, EventKind, Listener};
pub use metrics::{Metric, Reporter};
pub use service::{RunningService, Service};

/// So that a bug that one table brings out stops no other.
async fn without_panics<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let caught = std::panic::AssertUnwindSafe(work).catch_unwind().await;
    caught.unwrap_or_else(|_| {
        Err(Error::internal("amoro has a bug that this brought out; please report it"))
    })
}
