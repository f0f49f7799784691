//! What a service answers, and what that says of a failure.

use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use serde_json::Value;

/// An answer, of any status.
#[non_exhaustive]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// As it came.
    pub body: Bytes,
    pub(super) headers: HeaderMap,
}

impl Response {
    /// The service's name for its error, as Iceberg, AWS or OAuth gives it.
    pub fn error_type(&self) -> String {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let in_header = self.headers.get("x-amzn-errortype").and_then(|value| value.to_str().ok());
        let name = [&body["error"]["type"], &body["__type"], &body["error"]]
            .into_iter()
            .find_map(Value::as_str)
            .or(in_header);
        let name =
            name.and_then(|name| name.split(':').next()?.rsplit('#').next()).unwrap_or_default();
        name.chars()
            .take_while(|c| c.is_ascii_alphanumeric() || "_.".contains(*c))
            .take(80)
            .collect()
    }

    /// The service's own words for its error. They can quote secrets.
    pub(super) fn message(&self) -> String {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let places = [&body["error"]["message"], &body["message"], &body["Message"]];
        places.into_iter().find_map(Value::as_str).unwrap_or_default().to_owned()
    }

    pub(super) fn is_throttled(&self) -> bool {
        self.status == 429 || (self.status == 400 && self.error_type().starts_with("Throttling"))
    }

    /// Whether the credentials are wrong, have expired or do not allow the call.
    pub(super) fn is_denied(&self) -> bool {
        const NAMES: [&str; 7] = [
            "AccessDenied",
            "ExpiredToken",
            "UnrecognizedClient",
            "InvalidSignature",
            "IncompleteSignature",
            "invalid_client",
            "unauthorized_client",
        ];
        matches!(self.status, 401 | 403 | 419)
            || (self.status == 400 && NAMES.iter().any(|name| self.error_type().starts_with(name)))
    }

    pub(super) fn retry_after(&self) -> Option<Duration> {
        Some(Duration::from_secs(self.headers.get("retry-after")?.to_str().ok()?.parse().ok()?))
    }
}
