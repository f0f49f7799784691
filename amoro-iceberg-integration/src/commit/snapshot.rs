//! Writes the manifests and the manifest list of one attempt at a commit.

use std::collections::HashSet;
use std::sync::Arc;

use amoro_api::{Change, Context, Location, RefKind, Result};
use futures::{StreamExt, stream};
use serde_json::json;

use super::summary::summarize;
use super::{Staged, Update};
use crate::manifest::{Manifest, ManifestFile, ManifestList, ManifestWriter, Stamp};
use crate::metadata::{Edit, Metadata, RefRecord, SnapshotId, SnapshotRecord};
use crate::puffin::Puffin;
use crate::settings::MANIFEST_SIZE;
use crate::state::State;

pub(super) async fn stage(state: &State, update: Update, context: &Context) -> Result<Staged> {
    let list = state.manifest_list(state.snapshot(), context).await?;
    // An append reads no manifest, unless an old writer left out what our list must say.
    let must_read = !update.removed.is_empty()
        || !update.merged_manifests.is_empty()
        || !list.manifests.iter().all(ManifestFile::is_fully_described);
    let manifests =
        if must_read { Some(state.manifests(&list.manifests, context).await?) } else { None };
    let state = state.clone();
    let (staged, contents) =
        context.compute(move || build(&state, &update, list, manifests)).await?;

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

fn new_stamp(state: &State) -> Result<Stamp> {
    let (metadata, (high, low)) = (&state.metadata, uuid::Uuid::new_v4().as_u64_pair());
    Ok(Stamp {
        format_version: metadata.format_version,
        snapshot_id: ((high ^ low) >> 1).max(1) as i64,
        parent_id: state.snapshot().map(|parent| parent.snapshot_id),
        sequence: if metadata.format_version > 1 {
            metadata.last_sequence_number.saturating_add(1)
        } else {
            0
        },
        first_row_id: metadata
            .has_lineage()
            .then(|| metadata.raw.require("next-row-id"))
            .transpose()?,
    })
}

fn build(
    state: &State,
    update: &Update,
    mut list: ManifestList,
    manifests: Option<Vec<Arc<Manifest>>>,
) -> Result<(Staged, Vec<Vec<u8>>)> {
    let (metadata, stamp) = (&state.metadata, new_stamp(state)?);
    let mut writer =
        ManifestWriter::new(stamp, state.settings.size(&MANIFEST_SIZE)?, &metadata.schema.json);
    for file in &update.added {
        let new_spec = update.new_spec.as_ref().filter(|spec| spec.spec.spec_id == file.spec_id);
        writer.add(
            file,
            update.added_sequence,
            new_spec.map_or_else(|| metadata.spec(file.spec_id), Ok)?,
        )?;
    }
    let mut kept = std::mem::take(&mut list.manifests);
    if let Some(manifests) = manifests {
        kept = carry_over(kept, manifests, update, metadata, &mut writer)?;
    }

    let (folder, name) = (state.metadata_folder()?, uuid::Uuid::new_v4());
    let (mut paths, mut contents) = (Vec::new(), Vec::new());
    for (number, (bytes, mut listed)) in writer.finish()?.into_iter().enumerate() {
        listed.path = format!("{folder}/{name}-m{number}.avro");
        paths.push(listed.path.clone());
        contents.push(bytes);
        list.manifests.push(listed);
    }
    let (mut change, mut summary) = (Change::default(), summarize(update, state));
    if !update.merged_manifests.is_empty() {
        let (replaced, created) = (update.merged_manifests.len(), paths.len());
        change.cleanup.manifests_removed = replaced as u64;
        change.cleanup.manifests_added = created as u64;
        let counts = [("replaced", replaced), ("created", created), ("kept", kept.len())];
        summary.extend(counts.map(|(key, count)| (format!("manifests-{key}"), count.to_string())));
    }
    list.manifests.extend(kept);
    list.manifests.sort_by_key(|manifest| manifest.holds_deletes);
    let added_rows = stamp.first_row_id.map(|first| list.assign_row_ids(first));
    let list_path = format!("{folder}/snap-{}-1-{name}.avro", stamp.snapshot_id);
    paths.push(list_path.clone());
    contents.push(list.to_bytes(&stamp)?);

    let snapshot_id = SnapshotId::from(stamp.snapshot_id);
    let mut edit = Edit::new(metadata);
    edit.timestamp_ms = edit.timestamp_ms.max(update.not_before_ms);
    add_definitions(&mut edit, update)?;
    edit.add_snapshot(&SnapshotRecord {
        snapshot_id,
        parent_snapshot_id: stamp.parent_id,
        sequence_number: (metadata.format_version > 1).then_some(stamp.sequence),
        timestamp_ms: edit.timestamp_ms,
        manifest_list: Some(list_path),
        manifests: None,
        summary,
        schema_id: Some(metadata.schema.id),
        first_row_id: stamp.first_row_id,
        added_rows,
    })?;
    let branch = metadata.refs.get(&state.branch).cloned();
    let branch = branch.unwrap_or(RefRecord::new(RefKind::Branch, snapshot_id));
    edit.set_ref(&state.branch, RefRecord { snapshot_id, ..branch })?;

    if !update.blobs.is_empty() {
        let path = format!("{}/data/puffin/{snapshot_id}-{name}.puffin", metadata.location);
        contents.push(add_statistics(&mut edit, &path, &stamp, &update.blobs)?);
        paths.push(path);
    }
    change.snapshot = Some(snapshot_id.to_string());
    change.parent = stamp.parent_id.map(|id| id.to_string());
    change.files_added = update.added.len() as u64;
    change.files_removed = update.removed.len() as u64;
    let files = paths.iter().map(|path| state.paths.resolve(path)).collect::<Result<_>>()?;
    Ok((Staged { edit, change, files }, contents))
}

/// The properties, the spec and the sort orders that come with a snapshot.
fn add_definitions(edit: &mut Edit, update: &Update) -> Result<()> {
    for (key, value) in &update.properties {
        edit.set_property(key, Some(value.clone()))?;
    }
    update.new_spec.iter().try_for_each(|spec| edit.add_spec(&spec.spec))?;
    update.sort_orders.iter().try_for_each(|order| edit.add_sort_order(order))
}

/// Returns the file.
fn add_statistics(
    edit: &mut Edit,
    path: &str,
    stamp: &Stamp,
    blobs: &[(String, Vec<u8>)],
) -> Result<Vec<u8>> {
    let about = |kind: &str| json!({"type": kind, "fields": [], "snapshot-id": stamp.snapshot_id, "sequence-number": stamp.sequence});
    let mut puffin = Puffin::new();
    blobs.iter().for_each(|(kind, blob)| _ = puffin.add(about(kind), blob));
    let (file, footer_bytes) = puffin.finish();
    edit.add_statistics(json!({
        "snapshot-id": stamp.snapshot_id,
        "statistics-path": path,
        "file-size-in-bytes": file.len(),
        "file-footer-size-in-bytes": footer_bytes,
        "blob-metadata": Vec::from_iter(blobs.iter().map(|(kind, _)| about(kind))),
    }))?;
    Ok(file)
}

/// Rewrites the manifests that lose a file or are to be merged, and returns the others.
fn carry_over(
    listed: Vec<ManifestFile>,
    manifests: Vec<Arc<Manifest>>,
    update: &Update,
    metadata: &Metadata,
    writer: &mut ManifestWriter,
) -> Result<Vec<ManifestFile>> {
    let removed: HashSet<_> = update.removed.iter().map(|entry| entry.id()).collect();
    let merged: HashSet<_> = update.merged_manifests.iter().collect();
    let (mut untouched, mut carried) = (Vec::new(), Vec::new());
    for (listed, manifest) in listed.into_iter().zip(&manifests).rev() {
        if merged.contains(&listed.path)
            || manifest.entries.iter().any(|entry| removed.contains(entry.id()))
        {
            carried.extend(&manifest.entries);
        } else if listed.is_fully_described() {
            untouched.push(listed);
        } else {
            untouched.push(ManifestFile { unknown: listed.unknown, ..manifest.described.clone() });
        }
    }
    // Readers skip a manifest whose range of partitions they do not need.
    carried.sort_by_key(|entry| &entry.partition);
    for entry in carried {
        writer.carry(entry, removed.contains(entry.id()), metadata.spec(entry.spec_id)?)?;
    }
    untouched.reverse();
    Ok(untouched)
}
