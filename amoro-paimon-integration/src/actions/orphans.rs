//! Deletes the files in a table's folders of manifests, indexes and buckets that nothing needs.

use amoro_api::{Commit, Context, Error, Location, Plan, RemoveOrphans, Result};
use amoro_optimizer::sweep::{self, Garbage, OrphanRules, Territory};

use super::Needed;
use crate::table::{PaimonTable, State};

const FOLDERS: [&str; 3] = ["manifest", "index", "statistics"];

/// Whether a file lies where Paimon would put one: in one of its own folders, or in a bucket.
fn is_in_place(table: &PaimonTable, state: &State, file: &Location) -> Result<bool> {
    let schema = &state.schema;
    let folder = file.parent();
    let data = table.folder.data_root(schema)?;
    let parts: Vec<_> = folder.relative_to(&data).unwrap_or_default().split('/').collect();
    let starts = schema
        .names(&schema.partition)
        .into_iter()
        .map(|name| amoro_optimizer::escape_path(&name) + "=")
        .chain(["bucket-".into()]);
    let is_bucket = parts.len() == schema.partition.len() + 1
        && parts.iter().zip(starts).all(|(part, start)| part.starts_with(&start));
    Ok(is_bucket || FOLDERS.iter().any(|name| folder == table.folder.root.join(name)))
}

pub(super) async fn plan(
    table: &PaimonTable,
    state: &State,
    options: &RemoveOrphans,
    plan: &mut Plan,
    context: &Context,
) -> Result<()> {
    let rules = OrphanRules::new(options, &state.settings)?;
    let root = &table.folder.root;
    let data = table.folder.data_root(&state.schema)?;
    state.settings.check_may_delete()?;
    let (_, mut tops) = context.storage().list(&data).await?;
    tops.retain(|name| name.contains('=') || name.starts_with("bucket-"));
    let own = FOLDERS.iter().map(|name| root.join(name));
    let folders = own.chain(tops.iter().map(|name| data.join(name))).collect();
    let listing = Territory { home: root.join(FOLDERS[0]), folders }.list(context).await?;
    let mut orphans = Vec::new();
    let needed = Needed::by_all(table, context).await?.files;
    let (unnamed, notes) = context.compute(move || listing.orphans(&needed, &rules, &[])).await?;
    plan.notes = notes;
    for file in unnamed {
        orphans.extend(is_in_place(table, state, &file.location)?.then_some(file));
    }
    if state.snapshot.is_none() && !orphans.is_empty() {
        return Err(Error::corrupt(
            "the table has files and no snapshot, so its snapshots may be lost; nothing was deleted",
        ));
    }
    plan.expected = sweep::count(&orphans);
    super::add_task(plan, orphans.iter().map(|file| file.location.to_string()).collect(), &orphans)
}

pub(super) async fn commit(
    table: &PaimonTable,
    state: &State,
    mut orphans: Vec<Garbage>,
    context: &Context,
) -> Result<Commit> {
    state.settings.check_may_delete()?;
    for Garbage { location, .. } in &orphans {
        if !is_in_place(table, state, location)? {
            return Err(Error::invalid(format!(
                "the plan names {location}, which is outside the table's folders"
            )));
        }
    }
    Needed::by_all(table, context).await?.files.spare(&mut orphans);
    if orphans.is_empty() {
        return Ok(Commit::Unneeded);
    }
    Ok(Commit::Committed(sweep::delete(orphans, context).await))
}
