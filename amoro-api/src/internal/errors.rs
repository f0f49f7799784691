use crate::{ErrorKind, Result};

const MAX_NAME_BYTES: usize = 256;

/// `None` in place of an error of kind [`ErrorKind::NotFound`].
pub fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    result
        .map(Some)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

/// The end of a message about the unknown name `typed`: the nearest of `known`, or nothing.
pub fn did_you_mean<S: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = S>) -> String {
    let typed = typed.to_lowercase();
    let distance = |name: &S| strsim::damerau_levenshtein(&typed, &name.as_ref().to_lowercase());
    known
        .into_iter()
        // The distance takes time by the product of the lengths.
        .filter(|name| typed.len() <= MAX_NAME_BYTES && name.as_ref().len() <= MAX_NAME_BYTES)
        .map(|name| (distance(&name), name))
        .filter(|(distance, _)| *distance <= (typed.len() / 3).clamp(1, 6))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| format!("; did you mean `{}`?", name.as_ref()))
        .unwrap_or_default()
}
