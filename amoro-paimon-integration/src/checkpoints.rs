//! Checkpoints are a property of snapshots. Each of ours has those of all writers, so the newest is
//! all that expiry must keep.
//!
//! Paimon's own jobs use the commit user and identifier. That would keep every snapshot since the
//! last commit of any writer that has ended.

use amoro_api::internal::unless_missing;
use amoro_api::{Context, Error, ErrorKind, Result};
use amoro_optimizer::Checkpoints;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde_json::json;

use crate::folder::REQUESTS;
use crate::snapshot::Snapshot;
use crate::table::{PaimonTable, State};

const PROPERTIES: &str = "properties";
const KEY: &str = "amoro.checkpoints";

/// The last search: the unique name of its first snapshot's delta, and what it found.
pub(crate) type LastSearch = Mutex<Option<(String, Checkpoints)>>;

/// `None` in another engine's snapshot.
pub(crate) fn held_by(snapshot: &Snapshot) -> Result<Option<Checkpoints>> {
    let text = snapshot.more.get(PROPERTIES).and_then(|all| all[KEY].as_str());
    text.map(serde_json::from_str).transpose().map_err(|e| {
        Error::corrupt(format!("snapshot {} has a damaged {KEY}", snapshot.id)).with_source(e)
    })
}

/// Even with none, since that ends a later search.
pub(crate) fn store(checkpoints: &Checkpoints, snapshot: &mut Snapshot) {
    snapshot.more.insert(PROPERTIES.into(), json!({KEY: json!(checkpoints).to_string()}));
}

/// Those of the newest snapshot that is ours.
pub(crate) async fn find(
    table: &PaimonTable,
    state: &State,
    context: &Context,
) -> Result<Checkpoints> {
    let Some(latest) = &state.snapshot else { return Ok(Checkpoints::default()) };
    let last = table.last_search.lock().clone();
    let known_at = |snapshot: &Snapshot| match &last {
        Some((delta, found)) if *delta == snapshot.delta_manifest_list => Ok(Some(found.clone())),
        _ => held_by(snapshot),
    };
    let read = |id: i64| async move {
        unless_missing(table.folder.snapshot("snapshot", id, context).await)
    };
    let mut earlier = stream::iter((1..latest.id).rev()).map(read).buffered(REQUESTS);
    let mut found = known_at(latest)?;
    while found.is_none()
        && let Some(Some(snapshot)) = earlier.try_next().await?
    {
        found = known_at(&snapshot)?;
    }
    let found = found.unwrap_or_default();
    *table.last_search.lock() = Some((latest.delta_manifest_list.clone(), found.clone()));
    Ok(found)
}

/// For work that does not depend on them, and that a damaged old snapshot must not stop.
pub(crate) async fn find_if_readable(
    table: &PaimonTable,
    state: &State,
    context: &Context,
) -> Result<Option<Checkpoints>> {
    match find(table, state, context).await {
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unsupported) => {
            tracing::warn!("the table's checkpoints are not known: {error}");
            Ok(None)
        }
        found => found.map(Some),
    }
}
