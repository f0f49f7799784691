//! Brings the base store and the metastore into step.

use amoro_api::{AlterOptions, Alteration, Change, Commit, Context, Result, TaskSummary};
use amoro_iceberg_integration::store::Revision;

use super::publication::FORMER_SNAPSHOT;
use super::survey::Drift;
use super::{Hive, Move, survey};
use crate::commits::{Series, failure_of};
use crate::contents::Contents;
use crate::marks::Marks;
use crate::state::State;
use crate::table::MixedTable;

async fn drift_of(hive: &Hive, state: &State, context: &Context) -> Result<(Contents, Drift)> {
    let contents = Contents::read(state, state.heads(), context).await?;
    let drift = survey(hive, state, &contents, |_| true, context).await?;
    Ok((contents, drift))
}

/// The task that must come before a compaction, if any.
pub(crate) async fn pending(
    table: &MixedTable,
    state: &State,
    contents: &Contents,
    context: &Context,
) -> Result<Option<TaskSummary>> {
    let Some(hive) = &table.hive else { return Ok(None) };
    let drift = survey(hive, state, contents, |_| true, context).await?;
    let mut summary = TaskSummary::new("sync-with-hive");
    summary.targets.extend(drift.added.iter().map(|new| new.file().path));
    summary.targets.extend(drift.removed.iter().cloned());
    summary.targets.extend(drift.lagging.iter().map(|one| one.to.to_string()));
    let is_due = drift.needs_sync()
        || hive.claim(state).is_some()
        || !hive.new_columns(state).await?.is_empty();
    Ok(is_due.then_some(summary))
}

/// The oldest base snapshot without which a sync could not tell Hive's late files from the rest.
pub(crate) async fn oldest_needed(
    table: &MixedTable,
    state: &State,
    context: &Context,
) -> Result<i64> {
    let marks = state.marks()?;
    let oldest = state.base.snapshots.first().map_or(0, |oldest| oldest.sequence);
    let formers = marks.all(FORMER_SNAPSHOT).filter_map(|(_, text)| text.parse().ok());
    match (&table.hive, formers.filter(|sequence| *sequence >= oldest).min()) {
        (Some(hive), Some(former)) if drift_of(hive, state, context).await?.1.needs_sync() => {
            Ok(former)
        }
        _ => Ok(i64::MAX),
    }
}

pub(crate) async fn take_columns(
    table: &MixedTable,
    columns: &[Alteration],
    context: &Context,
) -> Result<()> {
    let _ =
        table.base.table().alter(columns, &AlterOptions::new(), context).await?.into_result()?;
    crate::alter::follow_columns(table, context).await
}

pub(crate) async fn sync(table: &MixedTable, context: &Context) -> Result<Commit> {
    let Some(hive) = &table.hive else { return Ok(Commit::Unneeded) };
    let mut series = Series::default();
    let steps = async {
        let columns = hive.new_columns(&table.load_for_writing(None, context).await?).await?;
        if !columns.is_empty() {
            take_columns(table, &columns, context).await?;
            series.add(Ok(Commit::Committed(Change::default())));
        }
        let (commit, lagging) = take_files(table, hive, context).await?;
        if !series.add(Ok(commit)) || lagging.is_empty() {
            return Ok(Commit::Unneeded);
        }
        let Some(entry) = &hive.registration else { return Ok(Commit::Unneeded) };
        entry.repoint(&lagging).await?;
        // Now the former folders are looked at once more, with no new job able to find them.
        Ok(take_files(table, hive, context).await?.0)
    };
    let last = steps.await;
    series.add(last);
    series.end()
}

/// Also gives the partitions that the metastore has yet to learn of.
async fn take_files(
    table: &MixedTable,
    hive: &Hive,
    context: &Context,
) -> Result<(Commit, Vec<Move>)> {
    let lagging = &parking_lot::Mutex::default();
    let judge = |base| async move {
        let state = table.with_base(base, context).await?;
        let (contents, drift) = drift_of(hive, &state, context).await?;
        *lagging.lock() = drift.lagging.clone();
        if !drift.has_files() {
            let properties =
                drift.marks.iter().map(Marks::to_property).chain(hive.claim(&state)).collect();
            return Ok(Revision { properties, ..Revision::default() }.into());
        }
        let marks = drift.marks.map_or_else(|| state.marks(), Ok)?;
        let mut revision =
            contents.optimized.revision(&state, Default::default(), marks, context).await?;
        revision.operation = Some(if drift.removed.is_empty() { "append" } else { "overwrite" });
        revision.properties.extend([super::name_mapping(&state, &drift.spellings)?]);
        revision.properties.extend(hive.claim(&state));
        (revision.added, revision.removed) = (drift.added, drift.removed);
        Ok(revision.into())
    };
    let commit = table.base.commit(judge, context).await?;
    Ok((commit, std::mem::take(&mut *lagging.lock())))
}

/// Tells the metastore. A failure leaves Hive with its old rows until the next compaction.
pub(crate) async fn after_publishing(table: &MixedTable, change: &mut Change, context: &Context) {
    if !table.hive.as_ref().is_some_and(Hive::is_registered) {
        return;
    }
    let why = failure_of(sync(table, context).await);
    let explain = |why| {
        format!(
            "the table is committed, but Hive may read the old rows until the next optimize: {why}"
        )
    };
    change.failure = why.map(explain).or(change.failure.take());
}
