//! Clients for the services that several table formats use, each behind a cargo feature.

#[cfg(feature = "hive")]
pub mod hive;
#[cfg(feature = "http")]
pub mod http;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub mod sql;
pub mod topic;
