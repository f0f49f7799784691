//! The HTTP protocol through which other engines use a format's catalog.

use serde::{Deserialize, Serialize};

use crate::TableName;

/// A request for [`Catalog::serve`](crate::Catalog::serve). Whoever passes it on has checked that
/// its sender may make it. Only `GET` and `HEAD` are sure to change nothing.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CatalogRequest {
    /// In capitals, such as `GET`.
    pub method: String,
    /// What follows the catalog's own URL, still percent-encoded, such as `/v1/config`.
    pub path: String,
    /// What follows the `?`, still percent-encoded.
    pub query: String,
    /// JSON, or empty.
    pub body: String,
}

impl CatalogRequest {
    /// With no query or body.
    pub fn new(method: impl Into<String>, path: impl Into<String>) -> Self {
        Self { method: method.into(), path: path.into(), ..Self::default() }
    }
}

// The body can hold a table's secret properties.
impl std::fmt::Debug for CatalogRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}

/// The answer to a [`CatalogRequest`], a refusal too.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CatalogReply {
    /// Such as 200.
    pub status: u16,
    /// JSON, or empty.
    pub body: String,
    /// The tables that were created, changed, renamed or dropped.
    pub changed: Vec<TableName>,
}

impl CatalogReply {
    /// An answer that changed nothing.
    pub fn new(status: u16, body: impl Into<String>) -> Self {
        Self { status, body: body.into(), changed: Vec::new() }
    }
}
