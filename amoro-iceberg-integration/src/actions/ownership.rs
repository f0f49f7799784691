//! Whether the files in a table's folders are its own to delete.

use std::collections::{BTreeMap, HashSet};

use amoro_api::internal::unless_missing;
use amoro_api::{Context, Error, Location, Result};
use amoro_optimizer::sweep::Territory;

use crate::catalog::{is_metadata_file, version};
use crate::metadata::{RawObject, parse_raw};
use crate::settings::DATA_PATH;
use crate::state::State;
use crate::table::IcebergTable;

pub(super) fn check_may_delete(state: &State) -> Result<()> {
    amoro_optimizer::sweep::check_may_delete(&state.settings)
}

pub(crate) fn territory(state: &State) -> Result<Territory> {
    let (home, data) = (state.location()?, state.settings.get(&DATA_PATH).value);
    let custom =
        [state.paths.folder_for_writing(&state.metadata, &data, "data")?, state.metadata_folder()?];
    let mut folders =
        custom.iter().map(|folder| state.paths.resolve(folder)).collect::<Result<Vec<_>>>()?;
    folders.extend([home.join("data"), home.join("metadata")]);
    Ok(Territory { home, folders })
}

/// Fails if the metadata folder shows a second table: a twin that was registered from this one and
/// has gone its own way, or, if the folder's files are `listed` for orphans, any table at all.
///
/// Returns the state that it judged, which is newer than the listing.
pub(crate) async fn check_not_shared(
    table: &IcebergTable,
    listed: Option<Vec<Location>>,
    context: &Context,
) -> Result<State> {
    let (any_table, mut files) = (listed.is_some(), listed.unwrap_or_default());
    if !any_table {
        let folder = table.pointer.current(context).await?.location.parent();
        files.extend(context.storage().list(&folder).await?.0.iter().map(|name| folder.join(name)));
    }
    let state = table.load_for_writing(context).await?;
    if let Some(twin) = table.pointer.twin(&state.head.location.parent()).await? {
        return Err(Error::unsupported(format!(
            "another table, `{twin}`, has its metadata in the same folder, so nothing was deleted; drop one of them, without purging"
        )));
    }
    let folders = territory(&state)?.folders;
    files.retain(|file| is_metadata_file(file.name()) && folders.contains(&file.parent()));
    let mut unknown: BTreeMap<_, _> =
        files.into_iter().map(|file| (file.name().to_owned(), file)).collect();
    unknown.remove(state.head.location.name());

    // Each log names the hundred files before it, so few are read to follow our own line back.
    let (mut oldest_ms, mut next) =
        (state.metadata.last_updated_ms, Some(state.metadata.raw.clone()));
    while let Some(raw) = next.take() {
        let logged: Vec<_> = raw.logged_names()?.iter().map(|name| unknown.remove(name)).collect();
        oldest_ms = raw
            .list("metadata-log")?
            .first()
            .map_or(Ok(oldest_ms), |entry| entry.require("timestamp-ms"))?;
        if let (Some(Some(oldest)), false) = (logged.first(), unknown.is_empty()) {
            next = read(oldest, context).await?;
        }
    }

    let mut strangers: Vec<_> = unknown.values().collect();
    strangers.sort_by_key(|file| std::cmp::Reverse(version(file.name())));
    let mut explained = HashSet::new();
    for file in strangers {
        let Some(raw) =
            (if explained.contains(file.name()) { None } else { read(file, context).await? })
        else {
            continue;
        };
        let (logged, is_other) = (
            raw.logged_names()?,
            raw.get::<Option<String>>("table-uuid")?
                .flatten()
                .zip(state.metadata.uuid.clone())
                .is_some_and(|(theirs, ours)| theirs != ours),
        );
        // A failed commit leaves one file beside our line. Nothing is ever built on such a file.
        let is_twin = !is_other
            && logged.last().is_some_and(|parent| unknown.contains_key(parent))
            && raw.require::<i64>("last-updated-ms")? > oldest_ms;
        if is_twin || (is_other && any_table) {
            return Err(Error::unsupported(format!(
                "{file} is the metadata of another table in the same folder, so nothing was deleted; if that table is gone for good, remove that file and those in its `metadata-log`"
            )));
        }
        explained.extend(logged);
    }
    Ok(state)
}

/// `None` for a file that has gone, or that a crash left unfinished.
async fn read(file: &Location, context: &Context) -> Result<Option<RawObject>> {
    let Some(bytes) = unless_missing(context.storage().read(file).await)? else { return Ok(None) };
    context.compute(move || Ok(parse_raw(&bytes).ok())).await
}
