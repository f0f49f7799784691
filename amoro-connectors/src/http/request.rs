//! What is sent to a service.

use bytes::Bytes;
use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

/// Makes any text one segment of a path, or one value of a query.
pub fn escape(text: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(text, ESCAPED).to_string()
}

fn encode_pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let pairs = pairs.into_iter().map(|(key, value)| format!("{}={}", escape(key), escape(value)));
    pairs.collect::<Vec<_>>().join("&")
}

/// One call. All but a `GET` are taken to change something, and so are not repeated blindly.
#[derive(Clone)]
#[must_use]
pub struct Request {
    pub(super) method: Method,
    pub(super) path: String,
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: Bytes,
    pub(super) is_repeatable: bool,
}

impl Request {
    /// `path` follows the client's URL, and its parts are [escaped](escape).
    pub fn new(method: &str, path: impl Into<String>) -> Self {
        let method = method.parse().unwrap_or(Method::POST);
        Self {
            is_repeatable: method == Method::GET,
            method,
            path: path.into(),
            headers: Vec::new(),
            body: Bytes::new(),
        }
    }

    /// Adds to the query, if there is a value.
    pub fn with_query(mut self, key: &str, value: Option<&str>) -> Self {
        if let Some(value) = value {
            let separator = if self.path.contains('?') { '&' } else { '?' };
            self.path = format!("{}{separator}{}", self.path, encode_pairs([(key, value)]));
        }
        self
    }

    /// Sets a header, in place of an earlier one with its name.
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn with_json(self, body: &Value) -> Self {
        Self { body: body.to_string().into(), ..self }
            .with_header("content-type", "application/json")
    }

    /// Sets the body to that of an HTML form.
    pub fn with_form<'a>(self, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self { body: encode_pairs(pairs).into(), ..self }
            .with_header("content-type", "application/x-www-form-urlencoded")
    }

    /// Says that sending it twice does no harm.
    pub fn repeatable(self) -> Self {
        Self { is_repeatable: true, ..self }
    }
}
