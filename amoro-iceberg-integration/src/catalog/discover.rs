//! Finds the current metadata file in a table's metadata folder.

use std::collections::HashSet;

use amoro_api::{Context, Error, ErrorKind, Location, Result};

use crate::metadata::parse_raw;

pub(crate) const HINT: &str = "version-hint.text";
pub(super) const EXTENSIONS: [&str; 3] =
    [".metadata.json", ".gz.metadata.json", ".metadata.json.gz"];

pub(crate) fn is_metadata_file(name: &str) -> bool {
    !name.starts_with('.') && EXTENSIONS.iter().any(|extension| name.ends_with(extension))
}

/// Whether `folder` holds a table.
pub(crate) async fn is_table(folder: &Location, context: &Context) -> Result<bool> {
    let (storage, metadata) = (context.storage(), folder.join("metadata"));
    if metadata.local_path().is_some_and(|path| !path.is_dir()) {
        return Ok(false);
    }
    Ok(storage.size(&metadata.join(HINT)).await?.is_some()
        || storage.list(&metadata).await?.0.iter().any(|name| is_metadata_file(name)))
}

/// N, for a filesystem table's `vN.metadata.json`.
pub(super) fn filesystem_version(name: &str) -> Option<u64> {
    let (number, extension) = name.strip_prefix('v')?.split_at_checked(name.find('.')? - 1)?;
    number.parse().ok().filter(|_| EXTENSIONS.contains(&extension))
}

/// N, for `vN.metadata.json` or a catalog's `N-uuid.metadata.json`.
pub(crate) fn version(name: &str) -> Option<u64> {
    filesystem_version(name).or_else(|| name.split_once('-')?.0.parse().ok())
}

pub(super) struct Discovery {
    /// `None` if it is not certain.
    pub current: Option<String>,
    pub names: Vec<String>,
}

pub(super) async fn discover(folder: &Location, context: &Context) -> Result<Discovery> {
    // The hint comes first, so that the listing cannot be older than it.
    let hint = match context.storage().read(&folder.join(HINT)).await {
        Ok(text) => String::from_utf8_lossy(&text).trim().parse::<u64>().ok(),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let mut names = context.storage().list(folder).await?.0;
    names.retain(|name| is_metadata_file(name));
    names.sort_by_key(|name| version(name));
    let is_filesystem =
        |names: &[String]| names.iter().all(|name| filesystem_version(name).is_some());
    let highest = names.last().and_then(|name| version(name));
    if let Some(hint) = hint.filter(|hint| is_filesystem(&names) && Some(*hint) > highest) {
        return Err(Error::corrupt(format!(
            "{folder}/v{hint}.metadata.json is missing, though {HINT} names it; restore it, or give an older metadata file to read"
        )));
    }
    let is_hinted = hint.is_some() && names.iter().any(|name| filesystem_version(name) == hint);
    let is_certain = match &names[..] {
        [] => return Err(Error::not_found(format!("{folder} holds no metadata file"))),
        [_] => true,
        // A hint may lag. A catalog's file from there on means that a catalog took the table over.
        _ if is_hinted => {
            let from_hint = &names[names.partition_point(|name| version(name) < hint)..];
            is_unbroken(from_hint) && is_filesystem(from_hint)
        }
        _ if is_filesystem(&names) => is_unbroken(&names),
        [earlier @ .., last] => {
            is_unbroken(&names) && follows(&folder.join(last), earlier, context).await?
        }
    };
    Ok(Discovery { current: names.last().filter(|_| is_certain).cloned(), names })
}

fn is_unbroken(names: &[String]) -> bool {
    names.windows(2).all(|pair| {
        version(&pair[0]).is_some_and(|before| before.checked_add(1) == version(&pair[1]))
    })
}

/// Whether the log of `last` names the files just before it.
async fn follows(last: &Location, earlier: &[String], context: &Context) -> Result<bool> {
    let file = context.storage().read(last).await?;
    let logged = context
        .compute(move || parse_raw(&file)?.logged_names())
        .await
        .map_err(|e| e.context(last))?;
    let logged: HashSet<_> = logged.iter().collect();
    Ok(earlier.iter().rev().take(logged.len().max(1)).all(|name| logged.contains(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_file_names() {
        let samples = ["v12.gz.metadata.json", "00007-f79c3e09.metadata.json"];
        assert_eq!(samples.map(version), [Some(12), Some(7)]);
        amoro_fuzz::fuzz_text(&samples, |name| version(name).ok_or(()));
    }
}
