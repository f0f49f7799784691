//! Turns a store's error into ours, without the secrets that it can quote.

use std::io;

use super::Location;
use crate::{Error, ErrorKind};

/// S3 answers these with 400, not 403.
const BAD_TOKEN: [&str; 3] = ["ExpiredToken", "InvalidToken", "TokenRefreshRequired"];

pub(super) fn explain(verb: &str, location: &Location, error: object_store::Error) -> Error {
    use object_store::Error as Store;
    let doing = format!("cannot {verb} {location}");
    let text = match &error {
        Store::Generic { source, .. } => source.to_string(),
        other => other.to_string(),
    };
    let code = element(&text, "Code").unwrap_or_default();
    let is_denied = matches!(error, Store::PermissionDenied { .. } | Store::Unauthenticated { .. })
        || ["401 Unauthorized", "403 Forbidden"].iter().any(|status| text.contains(status))
        || BAD_TOKEN.contains(&code);
    if is_denied {
        let why = if code.is_empty() { String::new() } else { format!(" ({code})") };
        return Error::new(
            ErrorKind::Denied,
            format!(
                "{doing}: the store refused the credentials{why}; check that they are right, have not expired, and allow this"
            ),
        );
    }
    let failed = Error::new(ErrorKind::Storage, &doing).with_source(redacted(&text));
    match error {
        _ if ["NoSuchBucket", "ContainerNotFound"].contains(&code) => {
            Error::new(ErrorKind::Storage, format!("{doing}: the bucket does not exist"))
        }
        Store::NotFound { .. } => Error::not_found(format!("{doing}: the file is missing")),
        Store::AlreadyExists { .. } | Store::Precondition { .. } => {
            Error::new(ErrorKind::AlreadyExists, format!("{doing}: the file exists"))
        }
        Store::Generic { source, .. } => match source.downcast::<Error>() {
            // A plugin hears from its host what was being done.
            Ok(ours) if text.starts_with("cannot ") => *ours,
            Ok(ours) => ours.context(doing),
            Err(source) => {
                let refused = source.downcast_ref::<io::Error>().is_some_and(is_refusal);
                failed.with_retryable(!refused)
            }
        },
        Store::NotSupported { .. } | Store::NotImplemented { .. } => failed,
        _ => failed.with_retryable(true),
    }
}

fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}

/// Drops the queries of URLs, which hold signatures, and all of a server's answer but its code and
/// message, since the rest repeats the request's keys and tokens.
pub(super) fn redacted(text: &str) -> String {
    let head = text.split(['<', '{']).next().unwrap_or_default();
    let without_query = |word: &str| match word.split_once('?') {
        Some((url, _)) if url.contains("://") => url.to_owned(),
        _ => word.to_owned(),
    };
    let answer =
        ["Code", "Message"].into_iter().filter_map(|name| element(text, name)?.lines().next());
    let words = [head].into_iter().chain(answer).flat_map(str::split_whitespace);
    words.map(without_query).collect::<Vec<_>>().join(" ")
}

fn is_refusal(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(
        error.kind(),
        StorageFull
            | QuotaExceeded
            | FileTooLarge
            | PermissionDenied
            | ReadOnlyFilesystem
            | NotADirectory
            | IsADirectory
            | InvalidFilename
            | InvalidInput
            | Unsupported
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_keep_the_cause_and_lose_the_secrets() {
        let explained = |text: &str| {
            let error = object_store::Error::Generic { store: "S3", source: text.into() };
            explain("read", &Location::parse("s3://b/k").unwrap(), error)
        };
        let busy = explained(
            "GET https://h/k?sig=hunter2 - 503: <Error><Code>SlowDown</Code><Key>hunter2</Key></Error>",
        );
        assert_eq!(busy.to_string(), "cannot read s3://b/k: GET https://h/k - 503: SlowDown");
        assert!(busy.is_retryable());
        let expired = explained("400: <Code>ExpiredToken</Code><Token-0>hunter2</Token-0>");
        assert_eq!(expired.kind(), ErrorKind::Denied);
        assert!(
            expired.to_string().contains("ExpiredToken")
                && !expired.to_string().contains("hunter2")
        );
    }
}
