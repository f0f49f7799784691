//! Names that people type.

use amoro_api::internal::did_you_mean;
use amoro_api::{Error, Result};

const MAX_LENGTH: usize = 100;

/// For the names of groups and templates, which go into URLs.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    let is_plain = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_. ".contains(c));
    if is_plain && name.len() <= MAX_LENGTH && name.trim() == name {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the name of {what} starts with a letter or a digit, and has up to {MAX_LENGTH} of those, dashes, dots and spaces"
    )))
}

/// The end of a message about an unknown name: the nearest known one, or else the way out.
pub(crate) fn hint_or<S: AsRef<str>>(
    typed: &str,
    known: impl IntoIterator<Item = S>,
    way_out: &str,
) -> String {
    let hint = did_you_mean(typed, known);
    if hint.is_empty() { format!("; {way_out}") } else { hint }
}
