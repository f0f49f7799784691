//! A service that keeps every table of a lake healthy.
//!
//! It finds the tables of its catalogs, notices their commits and runs the maintenance that their
//! properties call for. It also loads data, tells [listeners](Listener) what happens, and serves a
//! REST API and a dashboard. It knows formats only through the registry that it is given.
//!
//! ```no_run
//! use amoro::{CatalogConfig, Context, Properties};
//! use amoro_ams::Service;
//!
//! #[tokio::main]
//! async fn main() -> amoro::Result<()> {
//!     let lake = CatalogConfig::new("lake", "iceberg", "filesystem").with_option("warehouse", "/lake");
//!     let settings = Properties::from([("state".into(), "/var/lib/amoro".into())]);
//!     let service = Service::new(amoro::builtin_formats(), Context::builder().build()?, &settings)?;
//!     service.with_catalog(lake).start().await?.wait().await
//! }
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

/// For the names that users give to groups and templates, which go into URLs.
fn check_name(what: &str, name: &str) -> Result<()> {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_. ".contains(c));
    match is_plain
        && name.len() <= 100
        && name.starts_with(char::is_alphanumeric)
        && name.trim() == name
    {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "the name of {what} starts with a letter or a digit, and has up to 100 of those, dashes, dots and spaces"
        ))),
    }
}
