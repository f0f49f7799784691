//! Snapshots, refs and past changes in the neutral model.

use amoro_api::internal::unless_missing;
use amoro_api::units::format_size;
use amoro_api::{
    Context, HistoryEntry, HistoryKind, Properties, Ref, RefKind, Result, without_secrets,
};
use amoro_optimizer::fields::differences;
use arrow_schema::Fields;
use futures::{StreamExt, TryStreamExt, stream};

use crate::folder::{Folder, MAIN, REQUESTS};
use crate::manifest::Entry;
use crate::snapshot::Snapshot;
use crate::table::PaimonTable;

pub(crate) fn neutral(snapshot: Snapshot) -> amoro_api::Snapshot {
    let mut neutral = amoro_api::Snapshot::new(
        snapshot.id.to_string(),
        snapshot.time_millis,
        snapshot.commit_kind.to_lowercase(),
    );
    neutral.parent = (snapshot.id > 1).then(|| (snapshot.id - 1).to_string());
    let counts = ["totalRecordCount", "deltaRecordCount", "changelogRecordCount", "watermark"];
    neutral.summary = counts
        .into_iter()
        .filter_map(|key| Some((key.into(), snapshot.number(key)?.to_string())))
        .collect();
    neutral.summary.extend([
        ("schemaId".into(), snapshot.schema_id.to_string()),
        ("commitIdentifier".into(), snapshot.commit_identifier.to_string().replace('"', "")),
        ("commitUser".into(), snapshot.commit_user),
    ]);
    neutral
}

pub(crate) async fn refs(folder: &Folder, context: &Context) -> Result<Vec<Ref>> {
    let mut refs = Vec::new();
    for name in folder.branches(context).await?.into_iter().chain([MAIN.into()]) {
        let mut branch = Ref::new(RefKind::Branch, &name);
        branch.snapshot =
            folder.branch(&name)?.latest(context).await?.map(|snapshot| snapshot.id.to_string());
        refs.push(branch);
    }
    for (name, snapshot) in folder.tags(context).await? {
        let mut tag = Ref::new(RefKind::Tag, name).with_snapshot(snapshot.id.to_string());
        tag.max_age_ms = crate::actions::tag_end_ms(&snapshot)
            .map(|end| end.saturating_sub(snapshot.time_millis));
        refs.push(tag);
    }
    let consumers = folder.consumers(context).await?.into_iter();
    refs.extend(
        consumers
            .map(|(name, next)| Ref::new(RefKind::Consumer, name).with_snapshot(next.to_string())),
    );
    refs.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(refs)
}

pub(crate) async fn events(table: &PaimonTable, context: &Context) -> Result<Vec<HistoryEntry>> {
    let mut events = definitions(table, context).await?;
    let mut compactions = table.folder.snapshots(context).await?;
    compactions.retain(|snapshot| snapshot.commit_kind == "COMPACT");
    // One that expires meanwhile is no longer history.
    let describe = |snapshot| async move {
        unless_missing(compaction(&table.folder, &snapshot, context).await)
    };
    let found: Vec<_> =
        stream::iter(compactions).map(describe).buffered(REQUESTS).try_collect().await?;
    events.extend(found.into_iter().flatten());
    events.sort_by_key(|event| event.timestamp_ms);
    Ok(events)
}

/// How each schema differs from the one before.
async fn definitions(table: &PaimonTable, context: &Context) -> Result<Vec<HistoryEntry>> {
    let mut events = Vec::new();
    let mut columns = Fields::empty();
    let mut options = Properties::new();
    for id in table.folder.ids("schema", context).await? {
        let schema = table.schema(id, context).await?;
        let mut changes = differences(&columns, schema.columns.fields());
        let shown = without_secrets(&schema.options);
        changes.extend(
            options
                .keys()
                .filter(|key| !shown.contains_key(*key))
                .map(|key| format!("unset {key}")),
        );
        let set = shown.iter().filter(|(key, _)| options.get(*key) != schema.options.get(*key));
        changes.extend(set.map(|(key, value)| format!("set {key} = {value}")));
        events.push(HistoryEntry::new(HistoryKind::Definition, id, schema.time_ms, changes));
        columns = schema.columns.fields().clone();
        options = schema.options.clone();
    }
    Ok(events)
}

async fn compaction(
    folder: &Folder,
    snapshot: &Snapshot,
    context: &Context,
) -> Result<HistoryEntry> {
    let entries = folder.listed(&snapshot.delta_manifest_list, context).await?;
    let side = |verb: &str, is_delete: bool| {
        let files: Vec<&Entry> =
            entries.iter().filter(|entry| entry.is_delete == is_delete).collect();
        let bytes = files.iter().map(|entry| entry.file.bytes).sum();
        let level = files.iter().map(|entry| entry.file.level).max()?;
        Some(format!("files {verb} level {level}: {} ({})", files.len(), format_size(bytes)))
    };
    let mut changes: Vec<_> =
        [side("removed up to", true), side("added up to", false)].into_iter().flatten().collect();
    changes.extend(entries.is_empty().then(|| "manifests or indexes rewritten".into()));
    changes.extend(
        snapshot
            .number("changelogRecordCount")
            .filter(|count| *count > 0)
            .map(|count| format!("{count} changelog records")),
    );
    let mut event = HistoryEntry::new(
        HistoryKind::Maintenance,
        snapshot.id,
        Some(snapshot.time_millis),
        changes,
    );
    for entry in &entries {
        let verb = if entry.is_delete { "removed" } else { "added" };
        for (what, count) in
            [("files", 1), ("bytes", entry.file.bytes), ("records", entry.file.rows)]
        {
            let total = event.metrics.entry(format!("{what}_{verb}")).or_default();
            *total = total.saturating_add(count);
        }
    }
    Ok(event)
}
