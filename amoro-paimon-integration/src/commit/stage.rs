//! Writes all that a new snapshot names.

use std::borrow::Borrow;

use amoro_api::{Change, Context, Location, Result};
use amoro_optimizer::Scalar;
use serde_json::Value;

use super::Delta;
use crate::checkpoints;
use crate::contents::Contents;
use crate::folder::child;
use crate::manifest::{self, Entry, ManifestMeta, Record, Stats};
use crate::row::Blob;
use crate::schema::TableSchema;
use crate::settings::MANIFEST_SIZE;
use crate::snapshot::{BATCH, Snapshot};
use crate::table::{PaimonTable, State};

pub(super) struct Stage<'a> {
    table: &'a PaimonTable,
    state: &'a State,
    context: &'a Context,
    attempt: uuid::Uuid,
    /// All that was begun.
    pub files: Vec<Location>,
}

impl<'a> Stage<'a> {
    pub fn new(table: &'a PaimonTable, state: &'a State, context: &'a Context) -> Self {
        Self { table, state, context, attempt: uuid::Uuid::new_v4(), files: Vec::new() }
    }

    async fn store(&mut self, file: Location, bytes: Vec<u8>) -> Result<()> {
        self.files.push(file.clone());
        self.context.storage().write(&file, bytes).await
    }

    /// Returns the file's name and size, and the records that went into it.
    async fn put<T: Record>(
        &mut self,
        prefix: &str,
        records: &[impl Borrow<T>],
        limit: u64,
    ) -> Result<(String, u64, usize)> {
        let name = format!("{prefix}-{}-{}", self.attempt, self.files.len());
        let (bytes, count) = manifest::encode::<T>(records, limit)?;
        let size = bytes.len() as u64;
        self.store(self.table.folder.manifest(&name)?, bytes).await.map(|()| (name, size, count))
    }

    async fn manifests(&mut self, mut entries: &[&Entry]) -> Result<Vec<ManifestMeta>> {
        let schema = &self.state.schema;
        let mut manifests = Vec::new();
        while !entries.is_empty() {
            let (name, bytes, count) = self
                .put::<Entry>("manifest", entries, self.state.settings.size(&MANIFEST_SIZE)?)
                .await?;
            let written;
            (written, entries) = entries.split_at(count);
            let buckets = || written.iter().map(|entry| i64::from(entry.bucket));
            let levels = || written.iter().map(|entry| i64::from(entry.file.level));
            let deleted = written.iter().filter(|entry| entry.is_delete).count() as u64;
            let ranges = [
                buckets().min(),
                buckets().max(),
                levels().min(),
                levels().max(),
                None,
                None,
                None,
            ];
            manifests.push(ManifestMeta {
                name,
                bytes,
                added: count as u64 - deleted,
                deleted,
                partitions: partition_stats(schema, written)?,
                schema_id: schema.id,
                ranges,
                unknown: None,
            });
        }
        Ok(manifests)
    }

    async fn list(
        &mut self,
        manifests: &[ManifestMeta],
        size_key: &str,
        snapshot: &mut Snapshot,
    ) -> Result<String> {
        let (name, bytes, _) =
            self.put::<ManifestMeta>("manifest-list", manifests, u64::MAX).await?;
        snapshot.more.insert(size_key.into(), bytes.into());
        Ok(name)
    }

    pub async fn snapshot(
        &mut self,
        user: &str,
        contents: &Contents,
        delta: &Delta,
    ) -> Result<(Snapshot, Change)> {
        let schema = &self.state.schema;
        let parent = self.state.snapshot.clone().unwrap_or_default();
        let mut change = Change::default();
        let prefix = schema
            .option("commit.user-prefix")
            .map(|prefix| format!("{prefix}_"))
            .unwrap_or_default();
        let mut next = Snapshot {
            version: Some(3),
            id: parent.id + 1,
            schema_id: schema.id,
            index_manifest: parent.index_manifest.clone(),
            statistics: self.statistics(&parent).await?,
            commit_user: prefix + user,
            commit_identifier: BATCH.into(),
            commit_kind: delta.kind.into(),
            time_millis: crate::now_ms().max(parent.time_millis),
            ..Snapshot::default()
        };
        let Self { table, state, context, .. } = *self;
        let earlier = match delta.checkpoint {
            Some(_) => Some(checkpoints::find(table, state, context).await?),
            None => checkpoints::find_if_readable(table, state, context).await?,
        };
        if let Some(mut all) = earlier {
            all.record(delta.checkpoint.as_ref());
            checkpoints::store(&all, &mut next);
        }
        let mut base = contents.manifests.clone();
        if delta.merges_manifests {
            base = self.manifests(&Vec::from_iter(contents.entries().map(AsRef::as_ref))).await?;
            change.cleanup.manifests_removed = contents.manifests.len() as u64;
            change.cleanup.manifests_added = base.len() as u64;
        }
        next.base_manifest_list = self.list(&base, "baseManifestListSize", &mut next).await?;
        let changed = self.manifests(&Vec::from_iter(&delta.entries)).await?;
        next.delta_manifest_list = self.list(&changed, "deltaManifestListSize", &mut next).await?;
        if !delta.changelog.is_empty() {
            let changelog = self.manifests(&Vec::from_iter(&delta.changelog)).await?;
            next.changelog_manifest_list =
                Some(self.list(&changelog, "changelogManifestListSize", &mut next).await?);
        }
        if let Some((index, new_files)) = &delta.index {
            for file in new_files {
                self.store(self.table.folder.index_file(schema, &file.entry)?, file.bytes.clone())
                    .await?;
            }
            next.index_manifest =
                Some(self.put::<manifest::IndexEntry>("index-manifest", index, u64::MAX).await?.0);
        }

        next.more.extend(counts(&parent, contents, delta));
        next.more.insert("uuid".into(), self.attempt.to_string().into());
        // Releases before 1.0 fail without it.
        next.more.insert("logOffsets".into(), Value::Object(Default::default()));

        change.snapshot = Some(next.id.to_string());
        change.parent = (parent.id > 0).then(|| parent.id.to_string());
        change.files_removed = delta.entries.iter().filter(|entry| entry.is_delete).count() as u64;
        change.files_added = delta.entries.len() as u64 - change.files_removed;
        Ok((next, change))
    }

    /// The parent's, while they are of the current schema.
    async fn statistics(&self, parent: &Snapshot) -> Result<Option<String>> {
        let Some(name) = &parent.statistics else { return Ok(None) };
        let file = self
            .context
            .storage()
            .read(&child(&self.table.folder.root.join("statistics"), name)?)
            .await?;
        let is_current = serde_json::from_slice::<Value>(&file)
            .is_ok_and(|json| json["schemaId"] == self.state.schema.id);
        Ok(is_current.then(|| name.clone()))
    }
}

/// The least and the greatest value of each partition column, and its nulls.
fn partition_stats(schema: &TableSchema, entries: &[&Entry]) -> Result<Stats> {
    let rows = entries.iter().map(|entry| schema.partition_values(&entry.partition));
    let rows = rows.collect::<Result<Vec<_>>>()?;
    let mut least = Vec::new();
    let mut most = Vec::new();
    let mut nulls = Vec::new();
    for at in 0..schema.partition.len() {
        let present = || rows.iter().map(|row| &row[at]).filter(|value| **value != Scalar::Null);
        least.push(present().min().cloned().unwrap_or(Scalar::Null));
        most.push(present().max().cloned().unwrap_or(Scalar::Null));
        nulls.push(Some((rows.len() - present().count()) as i64));
    }
    let types = schema.types(&schema.partition);
    Ok(Stats { min: Blob::row(&least, &types), max: Blob::row(&most, &types), nulls: Some(nulls) })
}

/// The numbers that the snapshot after `parent` records, by their keys.
fn counts(parent: &Snapshot, contents: &Contents, delta: &Delta) -> Vec<(String, Value)> {
    let rows = |entry: &Entry| entry.signed(entry.file.rows);
    let held = contents.entries().map(|entry| rows(entry)).sum::<i64>();
    let added = delta.entries.iter().map(rows).sum::<i64>();
    let counts = [
        ("totalRecordCount", Some(held + added)),
        ("deltaRecordCount", Some(added)),
        ("changelogRecordCount", Some(delta.changelog.iter().map(rows).sum())),
        ("watermark", parent.number("watermark")),
        ("nextRowId", delta.next_row_id.or(parent.number("nextRowId")).or(Some(0))),
    ];
    counts.into_iter().filter_map(|(key, count)| Some((key.into(), count?.into()))).collect()
}
