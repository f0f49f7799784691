//! Schema changes and maintenance, as far as the metadata still shows them.

use amoro_api::{Event, EventKind};
use amoro_optimizer::fields::differences;

use crate::commit::is_maintenance;
use crate::metadata::Metadata;

pub(crate) fn history(metadata: &Metadata) -> Vec<Event> {
    let (mut events, mut before) = (Vec::new(), Default::default());
    for schema in &metadata.schemas {
        // A schema has no time of its own, so it is placed at the first snapshot that has it.
        let users =
            metadata.snapshots.iter().filter(|snapshot| snapshot.schema_id == Some(schema.id));
        let (time, fields) =
            (users.map(|snapshot| snapshot.timestamp_ms).min(), schema.arrow.fields());
        events.push(Event::new(
            EventKind::Definition,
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
        events.push(Event::new(
            EventKind::Maintenance,
            snapshot.snapshot_id,
            Some(snapshot.timestamp_ms),
            changes,
        ));
    }
    let is_unused =
        |event: &Event| event.timestamp_ms.is_none() && event.id == metadata.schema.id.to_string();
    events.sort_by_key(|event| (is_unused(event), event.timestamp_ms));
    events
}
