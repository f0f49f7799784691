//! The SDK, tested through its public surface. Other engines judge it in `tests/engines`.
#![cfg(all(feature = "iceberg", feature = "sqlite"))]
#![allow(clippy::unwrap_used)]

mod bad_input;
mod commits;
mod corpus;
mod deletes;
mod evolution;
mod model;
mod opening;
mod pipeline;
mod support;
