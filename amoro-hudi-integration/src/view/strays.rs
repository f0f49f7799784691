//! The files of an attempt at a clustering's task that outlived the commit of another, and died.
//!
//! They bear a committed instant and file ids of their own, so a listing takes them for groups.
//! Equal ids for all attempts would be worse. Where a file ends depends on an attempt's memory, and
//! Hudi takes whichever of a slice's base files it lists last, so its readers could lose rows.
//! Nor are they hidden: a delete would then miss them, and its rows come back in other readers.

use std::collections::HashSet;

use super::Named;
use crate::listing::Listing;
use crate::state::State;

/// Those on which nothing has been built. Once something has, a group is part of the table.
pub(super) fn find<'a>(state: &State, listing: &'a Listing) -> Vec<Named<'a>> {
    let ours = state
        .commits
        .iter()
        .filter(|(_, commit)| commit.is_ours() && commit.operation_type == "CLUSTER");
    let clusterings: HashSet<_> = ours.map(|(time, _)| time.as_str()).collect();
    if clusterings.is_empty() {
        return Vec::new();
    }
    let (mut suspects, others): (Vec<_>, Vec<_>) = listing
        .data_files()
        .map(|(_, name, file)| (name, file))
        .partition(|(name, _)| name.log_version.is_none() && clusterings.contains(name.instant));
    let written = state.stats().map(|(_, stat)| stat.file_id.as_str());
    let replaced = state.commits.values().flat_map(|commit| commit.replaced()).map(|(_, id)| id);
    let claimed = state.claims().into_keys().map(|(_, id)| id);
    let continued = others.iter().map(|(name, _)| name.file_id);
    let known: HashSet<_> = written.chain(replaced).chain(claimed).chain(continued).collect();
    suspects.retain(|(name, _)| !known.contains(name.file_id));
    suspects
}
