//! Whether the files in a table's folders are its own to delete.

use std::collections::{BTreeMap, HashSet};

use amoro_api::internal::unless_missing;
use amoro_api::{Context, Error, Location, Result};
use amoro_optimizer::sweep::Territory;

use crate::catalog::{is_metadata_file, version};
use crate::metadata::{RawObject, parse_raw};
use crate::state::State;
use crate::table::IcebergTable;

pub(crate) fn territory(state: &State) -> Result<Territory> {
    let home = state.location()?;
    let custom = [state.data_folder()?, state.metadata_folder()?];
    let mut folders =
        custom.iter().map(|folder| state.paths.resolve(folder)).collect::<Result<Vec<_>>>()?;
    folders.extend([home.join("data"), home.join("metadata")]);
    Ok(Territory { home, folders })
}

pub(super) async fn metadata_files(folder: &Location, context: &Context) -> Result<Vec<Location>> {
    let (names, _) = context.storage().list(folder).await?;
    Ok(names.iter().filter(|name| is_metadata_file(name)).map(|name| folder.join(name)).collect())
}

/// Fails if the metadata folder shows a twin: a table that was registered from this one, has gone
/// its own way, and needs the files that the two shared.
pub(crate) async fn check_no_twin(table: &IcebergTable, context: &Context) -> Result<()> {
    let folder = table.pointer.current(context).await?.location.parent();
    find_stranger(table, &metadata_files(&folder, context).await?, context).await.map(drop)
}

/// Fails if `listed` shows any second table. Returns a state that is newer than the listing.
pub(super) async fn check_alone(
    table: &IcebergTable,
    listed: &[Location],
    context: &Context,
) -> Result<State> {
    match find_stranger(table, listed, context).await? {
        (state, None) => Ok(state),
        (_, Some(file)) => Err(shared_with(&file)),
    }
}

/// Fails on a twin. Returns the state that it judged, and a metadata file among `listed` that is
/// of an unrelated table.
pub(super) async fn find_stranger(
    table: &IcebergTable,
    listed: &[Location],
    context: &Context,
) -> Result<(State, Option<Location>)> {
    let state = table.load_for_writing(context).await?;
    if let Some(twin) = table.pointer.twin(&state.head.location.parent()).await? {
        return Err(Error::unsupported(format!(
            "another table, `{twin}`, has its metadata in the same folder, so nothing was deleted; drop one of them, without purging"
        )));
    }
    let folders = territory(&state)?.folders;
    let mut unknown: BTreeMap<_, _> = listed
        .iter()
        .filter(|file| is_metadata_file(file.name()) && folders.contains(&file.parent()))
        .map(|file| (file.name().to_owned(), file.clone()))
        .collect();
    let oldest_ms = remove_own_line(&mut unknown, &state, context).await?;

    let mut newest_first: Vec<_> = unknown.values().collect();
    newest_first.sort_by_key(|file| std::cmp::Reverse(version(file.name())));
    let (mut stranger, mut explained) = (None, HashSet::new());
    for file in newest_first {
        if explained.contains(file.name()) {
            continue;
        }
        let Some(raw) = read(file, context).await? else { continue };
        let logged = raw.logged_names()?;
        let uuids = raw.get::<String>("table-uuid")?.zip(state.metadata.uuid.clone());
        // A failed commit leaves one file beside our line. Nothing is ever built on such a file.
        let is_built_beside = logged.last().is_some_and(|parent| unknown.contains_key(parent));
        if uuids.is_some_and(|(theirs, ours)| theirs != ours) {
            stranger.get_or_insert_with(|| file.clone());
        } else if is_built_beside && raw.require::<i64>("last-updated-ms")? > oldest_ms {
            return Err(shared_with(file));
        }
        explained.extend(logged);
    }
    Ok((state, stranger))
}

/// Takes the table's own metadata files out of `files`. Returns how far back it followed them.
async fn remove_own_line(
    files: &mut BTreeMap<String, Location>,
    state: &State,
    context: &Context,
) -> Result<i64> {
    files.remove(state.head.location.name());
    let mut oldest_ms = state.metadata.last_updated_ms;
    // Each log names the hundred files before it, so few are read.
    let mut next = Some(state.metadata.raw.clone());
    while let Some(raw) = next.take() {
        let logged: Vec<_> = raw.logged_names()?.iter().map(|name| files.remove(name)).collect();
        if let Some(first) = raw.list("metadata-log")?.first() {
            oldest_ms = first.require("timestamp-ms")?;
        }
        if let (Some(Some(oldest)), false) = (logged.first(), files.is_empty()) {
            next = read(oldest, context).await?;
        }
    }
    Ok(oldest_ms)
}

fn shared_with(file: &Location) -> Error {
    Error::unsupported(format!(
        "{file} is the metadata of another table in the same folder, so nothing was deleted; if that table is gone for good, remove that file and those in its `metadata-log`"
    ))
}

/// `None` for a file that has gone, or that a crash left unfinished.
async fn read(file: &Location, context: &Context) -> Result<Option<RawObject>> {
    let Some(bytes) = unless_missing(context.storage().read(file).await)? else { return Ok(None) };
    context.compute(move || Ok(parse_raw(&bytes).ok())).await
}
