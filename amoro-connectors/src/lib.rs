//! Clients for the services that several table formats use, each behind a cargo feature.
//!
//! They serve amoro's own crates. None is public API, and any release may change them.

#[cfg(feature = "hive")]
#[doc(hidden)]
pub mod hive;
#[cfg(feature = "http")]
#[doc(hidden)]
pub mod http;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
#[doc(hidden)]
pub mod sql;
#[doc(hidden)]
pub mod topic;
