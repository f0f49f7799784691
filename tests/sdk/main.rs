//! The SDK, tested through its public surface. Other engines judge it in `tests/engines`.
#![cfg(all(feature = "iceberg", feature = "sqlite"))]
#![allow(clippy::unwrap_used)]

mod alter;
mod bad_input;
mod commits;
mod corpus;
mod deletes;
mod evolution;
mod expiry;
mod maintain;
mod opening;
mod order;
mod orphans;
#[cfg(feature = "paimon")]
mod paimon;
mod pipeline;
mod support;
mod v3;
