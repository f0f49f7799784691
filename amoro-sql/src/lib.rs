//! SQL over lakehouse tables of every format.
//!
//! ```
//! use amoro::{CatalogConfig, Context};
//! use amoro_sql::Session;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let folder = tempfile::tempdir()?;
//! let lake = CatalogConfig::new("lake", "iceberg", "filesystem")
//!     .with_option("warehouse", folder.path().display().to_string());
//! let context = Context::builder().build()?;
//! let mut session = Session::new(amoro::builtin_formats(), context).with_catalog(lake);
//!
//! session.execute("CREATE TABLE db.orders (id BIGINT, region STRING)").await?;
//! session.execute("INSERT INTO db.orders VALUES (1, 'east'), (2, 'west')").await?;
//! let output = session.execute("SELECT id FROM db.orders WHERE region = 'west'").await?;
//! let batches = output.rows.into_batches().await?;
//! assert_eq!(batches[0].num_rows(), 1);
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
pub use session::{Output, Session};
pub use syntax::split_script;

// For amoro's own crates. Any release may change them.
#[doc(hidden)]
pub use query::fit_exactly;
