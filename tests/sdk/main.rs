//! The SDK, tested through its public surface. Other engines judge it in `tests/engines`.
#![cfg(all(feature = "iceberg", feature = "sqlite"))]
#![allow(clippy::unwrap_used)]

mod alter;
mod bad_input;
mod checkpoints;
mod commits;
mod conflict_scope;
mod corpus;
mod deletes;
#[cfg(all(unix, feature = "paimon", feature = "hudi"))]
mod dropping;
mod evolution;
mod executors;
mod expiry;
#[cfg(feature = "hudi")]
mod hudi;
mod maintain;
mod opening;
mod order;
mod orphans;
mod pages;
#[cfg(feature = "paimon")]
mod paimon;
mod pipeline;
#[cfg(all(feature = "paimon", feature = "hudi", feature = "mixed"))]
mod stored;
mod support;
#[cfg(all(feature = "paimon", feature = "hudi", feature = "mixed"))]
mod unified;
mod v3;
