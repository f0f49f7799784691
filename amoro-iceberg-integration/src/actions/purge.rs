//! The files that go with a table when it is purged.

use std::collections::HashSet;

use amoro_api::{Context, Result};
use amoro_optimizer::sweep::{self, Garbage, Reachable};

use super::graph::needed;
use super::ownership::{find_stranger, metadata_files, territory};
use crate::table::IcebergTable;

pub(crate) async fn files_to_purge(
    table: &IcebergTable,
    context: &Context,
) -> Result<Vec<Garbage>> {
    let state = table.load_for_writing(context).await?;
    state.settings.check_may_delete()?;
    let territory = territory(&state)?;
    let mut files = needed(&state, &[], context).await?.without(&Reachable::default());
    // Metadata files that the log lacks would still make the folder look like a table.
    let listed = metadata_files(&state.head.location.parent(), context).await?;
    let (_, stranger) = find_stranger(table, &listed, context).await?;
    if stranger.is_none() {
        let known: HashSet<_> = files.iter().map(|file| file.location.clone()).collect();
        files.extend(listed.into_iter().filter(|file| !known.contains(file)).map(Garbage::from));
    }
    files.retain(|file| territory.contains(&file.location));
    sweep::measure(files, context).await
}
