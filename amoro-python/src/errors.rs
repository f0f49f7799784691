use amoro::{Error, Result};
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The exception of `amoro.errors` for the error's kind.
pub fn raise(error: Error) -> PyErr {
    let kind = serde_json::json!(error.kind());
    let arguments = (kind.as_str(), error.to_string(), error.is_retryable());
    Python::attach(|py| {
        let made =
            py.import("amoro.errors").and_then(|errors| errors.call_method1("_of_kind", arguments));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|cause| {
        let cause = cause.to_string();
        Error::invalid(format!(
            "an argument is wrong: {}",
            cause.split(" at line ").next().unwrap_or_default()
        ))
    })
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::json!(value).to_string()
}
