//! Hands an upgraded table back to Hive, once Hive has all of its rows.

use amoro_api::{AlterOptions, Alteration, Context, Error, OpenOptions, Report, Result, TableName};
use amoro_iceberg_integration::store::Store;

use super::catalog::HiveCatalog;
use super::metastore::{ENABLED, KEY, ROOT};
use crate::contents::Contents;
use crate::settings::CLOSED;
use crate::table::MixedTable;

pub(super) async fn undo(
    catalog: &HiveCatalog,
    name: &TableName,
    dry_run: bool,
    context: &Context,
) -> Result<Vec<String>> {
    let table = catalog.table(name, &OpenOptions::new(), context).await?;
    check_is_published(&table, context).await?;
    let entry = catalog.entry(name);
    let context = &context.uncancellable();
    let notes = table.hive.iter().map(|hive| {
        format!(
            "the folders base and change in {} can be deleted; Hive may read in {}",
            hive.root.parent(),
            hive.root
        )
    });
    if dry_run {
        return Ok(notes.collect());
    }
    // No write can land after this, so what the check finds stays true.
    let _ = set_closed(table.written(), true, false, context).await?;
    if let Err(error) = check_is_published(&table, context).await {
        return set_closed(table.written(), false, false, context).await.and(Err(error));
    }
    let (mut metastore, found) = entry.mixed().await?;
    let mut parameters = found.parameters();
    parameters.retain(|key, _| ![ENABLED, KEY, ROOT].contains(&key.as_str()));
    metastore
        .alter_table(name.database()?, name.name(), found.with_parameters(&parameters), None)
        .await?;
    Ok(notes.collect())
}

async fn check_is_published(table: &MixedTable, context: &Context) -> Result<()> {
    let (state, Some(hive)) = (table.load(context).await?, &table.hive) else { return Ok(()) };
    hive.check_is_owner(&state)?;
    let mut contents = Contents::read(&state, state.heads(), context).await?;
    let drift = super::survey(hive, &state, &contents, |_| true, context).await?;
    let mut is_whole = drift.lagging.is_empty();
    let marks = drift.marks.clone().map_or_else(|| state.marks(), Ok)?;
    drift.apply(&state, &mut contents)?;
    for (path, files) in &contents.partitions {
        is_whole &= super::is_published(&state, &marks, path, files)?;
    }
    match is_whole {
        true => Ok(()),
        false => Err(Error::invalid(
            "Hive does not have all of the table's rows yet; run `optimize --full` first",
        )),
    }
}

/// A store that is closed takes no writes.
pub(super) async fn set_closed(
    store: &Store,
    is_closed: bool,
    dry_run: bool,
    context: &Context,
) -> Result<Report> {
    let alteration = match is_closed {
        true => Alteration::SetProperty(CLOSED.into(), "true".into()),
        false => Alteration::RemoveProperty(CLOSED.into()),
    };
    store
        .table()
        .alter(&[alteration], &AlterOptions::new().with_dry_run(dry_run), context)
        .await?
        .into_result()
}
