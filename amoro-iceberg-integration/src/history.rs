//! Schema changes and maintenance, as far as the metadata still shows them.

use amoro_api::{HistoryEntry, HistoryKind, Profile, Totals};
use amoro_optimizer::fields::differences;

use crate::commit::is_maintenance;
use crate::metadata::{Metadata, SnapshotRecord};
use crate::settings::{CODEC, FORMAT};
use crate::state::State;

pub(crate) fn history(metadata: &Metadata) -> Vec<HistoryEntry> {
    let (mut events, mut before) = (Vec::new(), Default::default());
    let mut schemas = Vec::from_iter(&metadata.schemas);
    schemas.sort_by_key(|schema| schema.id);
    for schema in schemas {
        // A schema has no time of its own, so it is placed at the first snapshot that has it.
        let users =
            metadata.snapshots.iter().filter(|snapshot| snapshot.schema_id == Some(schema.id));
        let time = users.map(|snapshot| snapshot.timestamp_ms).min();
        let fields = schema.arrow.fields();
        events.push(HistoryEntry::new(
            HistoryKind::Definition,
            schema.id,
            time,
            differences(&before, fields),
        ));
        before = fields.clone();
    }
    for snapshot in metadata.snapshots.iter().filter(|snapshot| is_maintenance(snapshot)) {
        let is_count = |key: &str| {
            key.ends_with("-files") && !key.starts_with("total") || key.starts_with("manifests-")
        };
        let counts = snapshot.summary.iter().filter(|(key, _)| is_count(key));
        let changes =
            counts.map(|(key, count)| format!("{count} {}", key.replace('-', " "))).collect();
        let mut event = HistoryEntry::new(
            HistoryKind::Maintenance,
            snapshot.snapshot_id,
            Some(snapshot.timestamp_ms),
            changes,
        );
        let changed = snapshot.summary.iter().filter(|(key, _)| {
            ["added-", "deleted-", "removed-", "manifests-"]
                .iter()
                .any(|start| key.starts_with(start))
        });
        event.metrics =
            changed.filter_map(|(key, count)| Some((key.clone(), count.parse().ok()?))).collect();
        events.push(event);
    }
    let is_unused = |event: &HistoryEntry| {
        event.timestamp_ms.is_none() && event.id == metadata.schema.id.to_string()
    };
    events.sort_by_key(|event| (is_unused(event), event.timestamp_ms));
    events
}

pub(crate) fn profile(state: &State) -> Profile {
    let setting = |key| Some(state.settings.get(key).value.to_lowercase());
    let mut profile = Profile::default();
    (profile.file_format, profile.compression) = (setting(&FORMAT), setting(&CODEC));
    profile.views = vec!["snapshot".into()];
    let last_write = state.ancestry().find(|snapshot| !is_maintenance(snapshot));
    profile.source = last_write.and_then(|write| write.summary.get("engine-name").cloned());
    profile.checkpoints = crate::checkpoints::read(state).into();
    profile.totals = totals(state);
    profile
}

/// Iceberg records an update as a delete and an insert.
fn totals(state: &State) -> Option<Totals> {
    let count = |snapshot: &SnapshotRecord, key: &str| {
        snapshot.summary.get(key).and_then(|count| count.parse().ok()).unwrap_or(0u64)
    };
    let mut totals = Totals::default();
    for snapshot in state.ancestry() {
        let deletes = ["deleted-records", "added-position-deletes", "added-equality-deletes"];
        let added = count(snapshot, "added-records");
        let deleted =
            deletes.iter().fold(0u64, |sum, key| sum.saturating_add(count(snapshot, key)));
        if snapshot.operation() == "replace" {
            totals.compactions += u64::from(added > 0 || deleted > 0);
        } else {
            totals.records_inserted = totals.records_inserted.saturating_add(added);
            totals.records_deleted = totals.records_deleted.saturating_add(deleted);
        }
    }
    let is_first = |oldest: &SnapshotRecord| {
        oldest.is_first() && count(oldest, "total-records") == count(oldest, "added-records")
    };
    state.ancestry().last().is_none_or(is_first).then_some(totals)
}
