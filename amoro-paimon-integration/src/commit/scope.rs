//! The coarser check for conflicts that `commit.conflict-scope` asks for.

use amoro_api::internal::unless_missing;
use amoro_api::{Context, Result};
use amoro_optimizer::{ConflictScope, Places};

use super::Delta;
use crate::folder::Folder;
use crate::manifest::Entry;
use crate::table::State;

/// Where a write or a compaction began.
#[derive(Clone)]
pub(crate) struct Start {
    /// 0 for an empty table.
    pub snapshot: i64,
    /// What the commit users of all of its parts hold.
    pub job: String,
}

/// Why `delta` gives way to a snapshot that has landed since its work began, if it does.
pub(super) async fn clash(
    folder: &Folder,
    state: &State,
    delta: &Delta,
    context: &Context,
) -> Result<Option<String>> {
    let scope = ConflictScope::new(&state.settings)?;
    let Some(start) = delta.start.as_ref().filter(|_| scope > ConflictScope::File) else {
        return Ok(None);
    };
    let places = |entries: &[Entry]| {
        let place = |(partition, bucket)| {
            Ok((state.schema.partition_path(&partition)?, Some(format!("bucket-{bucket}"))))
        };
        entries.iter().map(|entry| place(entry.place())).collect::<Result<Places>>()
    };
    let ours = places(&delta.entries)?;
    for id in start.snapshot + 1..=state.snapshot_id() {
        let Some(snapshot) = unless_missing(folder.snapshot("snapshot", id, context).await)? else {
            return Ok(Some("the snapshot that the work began on is gone; run again".into()));
        };
        if !snapshot.commit_user.contains(&start.job)
            && let Some(reason) = scope.clash(
                &ours,
                &places(&folder.listed(&snapshot.delta_manifest_list, context).await?)?,
            )
        {
            return Ok(Some(reason));
        }
    }
    Ok(None)
}
