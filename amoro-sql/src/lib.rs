//! SQL over lakehouse tables of every format.
//!
//! ```no_run
//! # async fn example(registry: amoro_api::Registry, context: amoro_api::Context) -> amoro_api::Result<()> {
//! use amoro_api::CatalogConfig;
//! use amoro_sql::Session;
//!
//! let lake = CatalogConfig::new("lake", "iceberg", "filesystem").with_option("warehouse", "/lake");
//! let mut session = Session::new(registry, context).with_catalog(lake);
//! let output = session.execute("SELECT region, count(*) FROM db.orders GROUP BY region").await?;
//! let batches = output.rows.into_batches().await?;
//! # Ok(()) }
//! ```
//!
//! DataFusion is given queries only, and of tables only those that a query names. Every other
//! statement is parsed here and becomes a call of [`amoro_api`].

mod access;
mod cancel;
mod lake;
mod listing;
mod query;
mod run;
mod session;
mod syntax;

pub use access::Access;
pub use query::fit_exactly;
pub use session::{Output, Session};
pub use syntax::{split_script, type_name};
