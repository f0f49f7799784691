//! Keeps lakehouse tables healthy without a JVM.
//!
//! ```no_run
//! use amoro::{Amoro, Optimize};
//!
//! #[tokio::main]
//! async fn main() -> amoro::Result<()> {
//!     let table = Amoro::new()?.open("/lake/db/orders").await?;
//!     let report = table.optimize(Optimize::new()).await?.into_result()?;
//!     println!("{} files became {}", report.files_removed, report.files_added);
//!     Ok(())
//! }
//! ```
//!
//! Calls need a Tokio runtime with timers and I/O enabled. Their CPU work runs on the threads of
//! the [`Context`]. Cargo features choose the formats, catalogs and stores. All are on by default.

mod config;
mod handle;
mod maintain;
pub mod parquet_file;
mod sdk;
mod streaming;

pub use amoro_api::*;
pub use config::Config;
pub use handle::TableHandle;
pub use maintain::MaintainOptions;
pub use sdk::Amoro;
pub use streaming::Transaction;

/// The formats that this build's cargo features chose.
pub fn builtin_formats() -> Registry {
    #[allow(unused_mut)]
    let mut registry = Registry::new();
    #[cfg(feature = "iceberg")]
    registry.register(std::sync::Arc::new(amoro_iceberg_integration::Iceberg::default()));
    #[cfg(feature = "paimon")]
    registry.register(std::sync::Arc::new(amoro_paimon_integration::Paimon::default()));
    #[cfg(feature = "hudi")]
    registry.register(std::sync::Arc::new(amoro_hudi_integration::Hudi::default()));
    #[cfg(feature = "mixed")]
    for format in [amoro_mixed_format::Mixed::ICEBERG, amoro_mixed_format::Mixed::HIVE] {
        registry.register(std::sync::Arc::new(format));
    }
    registry
}
