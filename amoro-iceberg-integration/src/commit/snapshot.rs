//! Writes the manifests and the metadata of one attempt at a commit.

use std::collections::HashSet;
use std::sync::Arc;

use amoro_api::{Change, Context, Location, Result};
use futures::{StreamExt, stream};
use serde_json::json;

use super::Update;
use super::summary::summarize;
use crate::catalog::MetadataFile;
use crate::manifest::{Manifest, ManifestFile, ManifestList, ManifestWriter, Stamp};
use crate::metadata::{LoggedMetadata, Metadata, RawObject, SnapshotRecord};
use crate::settings::{
    DELETE_OLD_METADATA, GC_ENABLED, MANIFEST_SIZE, METADATA_PATH, PREVIOUS_VERSIONS,
};
use crate::state::State;

/// A snapshot that is in storage, and that no pointer names yet.
pub(super) struct Staged {
    pub snapshot_id: i64,
    pub change: Change,
    pub metadata: MetadataFile,
    /// Its manifests and its manifest list.
    pub files: Vec<Location>,
    /// Old metadata files that the table asks to have deleted once this has landed.
    pub superseded: Vec<Location>,
}

impl Staged {
    pub async fn write(state: &State, update: Update, context: &Context) -> Result<Self> {
        let list = state.manifest_list(state.metadata.current_snapshot(), context).await?;
        // An append reads no manifest, unless an old writer left out what our list must say.
        let must_read = !update.removed.is_empty()
            || !list.manifests.iter().all(ManifestFile::is_fully_described);
        let manifests =
            if must_read { Some(state.manifests(&list.manifests, context).await?) } else { None };
        let state = state.clone();
        let (staged, contents) =
            context.compute(move || Self::build(&state, &update, list, manifests)).await?;

        let writes = staged.files.clone().into_iter().zip(contents);
        let write = |(location, bytes): (Location, Vec<u8>)| async move {
            context.storage().write(&location, bytes).await
        };
        let results: Vec<_> = stream::iter(writes).map(write).buffer_unordered(16).collect().await;
        if let Some(error) = results.into_iter().find_map(Result::err) {
            context.storage().discard(&staged.files).await;
            return Err(error);
        }
        Ok(staged)
    }

    fn build(
        state: &State,
        update: &Update,
        mut list: ManifestList,
        manifests: Option<Vec<Arc<Manifest>>>,
    ) -> Result<(Self, Vec<Vec<u8>>)> {
        let (metadata, parent) = (&state.metadata, state.metadata.current_snapshot());
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        let stamp = Stamp {
            format_version: metadata.format_version,
            snapshot_id: ((high ^ low) >> 1).max(1) as i64,
            parent_id: parent.map(|parent| parent.snapshot_id),
            sequence: if metadata.format_version > 1 {
                metadata.last_sequence_number.saturating_add(1)
            } else {
                0
            },
        };
        let mut writer = ManifestWriter::new(stamp, state.settings.size(&MANIFEST_SIZE)?);
        for file in &update.added {
            let new_spec =
                update.new_spec.as_ref().filter(|spec| spec.spec.spec_id == file.spec_id);
            writer.add(
                file,
                update.added_sequence,
                new_spec.map_or_else(|| metadata.spec(file.spec_id), Ok)?,
                &metadata.schema.json,
            )?;
        }
        let mut kept = std::mem::take(&mut list.manifests);
        if let Some(manifests) = manifests {
            kept = carry_over(kept, manifests, update, metadata, &mut writer)?;
        }

        let folder = state.paths.folder_for_writing(
            metadata,
            &state.settings.get(&METADATA_PATH).value,
            "metadata",
        )?;
        let (name, mut paths, mut contents) = (uuid::Uuid::new_v4(), Vec::new(), Vec::new());
        for (number, (bytes, mut listed)) in writer.finish()?.into_iter().enumerate() {
            listed.path = format!("{folder}/{name}-m{number}.avro");
            paths.push(listed.path.clone());
            contents.push(bytes);
            list.manifests.push(listed);
        }
        list.manifests.extend(kept);
        list.manifests.sort_by_key(|manifest| manifest.holds_deletes);
        paths.push(format!("{folder}/snap-{}-1-{name}.avro", stamp.snapshot_id));
        contents.push(list.to_bytes(&stamp)?);

        let snapshot = SnapshotRecord {
            snapshot_id: stamp.snapshot_id.into(),
            parent_snapshot_id: stamp.parent_id,
            sequence_number: (metadata.format_version > 1).then_some(stamp.sequence),
            // Readers refuse a history that goes back in time, whoever's clock is wrong.
            timestamp_ms: chrono::Utc::now()
                .timestamp_millis()
                .max(metadata.last_updated_ms.saturating_add(1)),
            manifest_list: paths.last().cloned(),
            manifests: None,
            summary: summarize(update, parent),
            schema_id: Some(metadata.schema.id),
        };
        let mut raw = with_snapshot(&metadata.raw, &snapshot)?;
        if let Some(spec) = &update.new_spec {
            raw.push("partition-specs", &spec.spec)?;
        }
        let superseded = log_previous_metadata(state, &mut raw)?;
        let mut change = Change::default();
        (change.snapshot, change.parent) =
            (Some(stamp.snapshot_id.to_string()), stamp.parent_id.map(|id| id.to_string()));
        (change.files_added, change.files_removed) =
            (update.added.len() as u64, update.removed.len() as u64);
        let files = paths.iter().map(|path| state.paths.resolve(path)).collect::<Result<_>>()?;
        let metadata = MetadataFile::new(&raw, &state.settings, folder)?;
        Ok((Self { snapshot_id: stamp.snapshot_id, change, metadata, files, superseded }, contents))
    }
}

/// Rewrites the manifests that lose a file, and returns the others.
fn carry_over(
    listed: Vec<ManifestFile>,
    manifests: Vec<Arc<Manifest>>,
    update: &Update,
    metadata: &Metadata,
    writer: &mut ManifestWriter,
) -> Result<Vec<ManifestFile>> {
    let removed: HashSet<_> = update.removed.iter().map(|entry| &entry.path).collect();
    let mut untouched = Vec::new();
    for (listed, manifest) in listed.into_iter().zip(manifests).rev() {
        if manifest.entries.iter().any(|entry| removed.contains(&entry.path)) {
            manifest.entries.iter().try_for_each(|entry| {
                writer.carry(entry, removed.contains(&entry.path), metadata.spec(entry.spec_id)?)
            })?;
        } else if listed.is_fully_described() {
            untouched.push(listed);
        } else {
            untouched.push(ManifestFile { unknown: listed.unknown, ..manifest.described.clone() });
        }
    }
    untouched.reverse();
    Ok(untouched)
}

fn with_snapshot(raw: &RawObject, snapshot: &SnapshotRecord) -> Result<RawObject> {
    let (mut raw, id) = (raw.clone(), snapshot.snapshot_id);
    raw.push("snapshots", snapshot)?;
    raw.push("snapshot-log", &json!({"timestamp-ms": snapshot.timestamp_ms, "snapshot-id": id}))?;
    raw.set("current-snapshot-id", &id)?;
    raw.set("last-updated-ms", &snapshot.timestamp_ms)?;
    if let Some(sequence) = snapshot.sequence_number {
        raw.set("last-sequence-number", &sequence)?;
    }
    let mut refs: RawObject = raw.get("refs")?.unwrap_or_default();
    let mut main: RawObject = refs.get("main")?.unwrap_or_default();
    main.set("snapshot-id", &id)?;
    main.set("type", &"branch")?;
    refs.set("main", &main)?;
    raw.set("refs", &refs)?;
    Ok(raw)
}

/// Returns the files that leave the log and may be deleted.
fn log_previous_metadata(state: &State, raw: &mut RawObject) -> Result<Vec<Location>> {
    let (settings, metadata) = (&state.settings, &state.metadata);
    let metadata_file = match &state.head.pointer {
        Some(pointer) => pointer.clone(),
        None => state.paths.record(metadata, &state.head.location)?,
    };
    raw.push(
        "metadata-log",
        &LoggedMetadata { metadata_file, timestamp_ms: metadata.last_updated_ms },
    )?;
    let mut log: Vec<RawObject> = raw.get("metadata-log")?.unwrap_or_default();
    let excess = log.len().saturating_sub(settings.count(&PREVIOUS_VERSIONS)?.max(1) as usize);
    let dropped: Vec<_> = log.drain(..excess).collect();
    raw.set("metadata-log", &log)?;

    let gc_is_off = metadata
        .properties
        .get(GC_ENABLED.key())
        .is_some_and(|value| !value.eq_ignore_ascii_case("true"));
    if gc_is_off || !settings.flag(&GC_ENABLED)? || !settings.flag(&DELETE_OLD_METADATA)? {
        return Ok(Vec::new());
    }
    let resolved = dropped
        .iter()
        .filter_map(|entry| state.paths.resolve(&entry.get::<String>("metadata-file").ok()??).ok());
    // A registered table's log can name the files of the table that it came from.
    let is_ours = |file: &Location| {
        file.parent() == state.head.location.parent()
            && file.name().contains(".metadata.json")
            && *file != state.head.location
    };
    Ok(resolved.filter(is_ours).collect())
}
