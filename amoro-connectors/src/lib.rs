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

/// As much of a service's message as an error repeats.
#[cfg(any(feature = "hive", feature = "http"))]
fn first_line(message: &str) -> String {
    message.lines().next().unwrap_or_default().chars().take(400).collect()
}
