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
        let (name, (bytes, count)) = (
            format!("{prefix}-{}-{}", self.attempt, self.files.len()),
            manifest::encode::<T>(records, limit)?,
        );
        let size = bytes.len() as u64;
        self.store(self.table.folder.manifest(&name)?, bytes).await.map(|()| (name, size, count))
    }

    async fn manifests(&mut self, mut entries: &[&Entry]) -> Result<Vec<ManifestMeta>> {
        let (schema, mut manifests) = (&self.state.schema, Vec::new());
        while !entries.is_empty() {
            let (name, bytes, count) = self
                .put::<Entry>("manifest", entries, self.state.settings.size(&MANIFEST_SIZE)?)
                .await?;
            let written;
            (written, entries) = entries.split_at(count);
            let values = written
                .iter()
                .map(|entry| schema.partition_values(&entry.partition))
                .collect::<Result<Vec<_>>>()?;
            let present = |at: usize| {
                values.iter().map(move |row| &row[at]).filter(|value| **value != Scalar::Null)
            };
            let (columns, types) = (0..schema.partition.len(), schema.types(&schema.partition));
            let row = |values: Vec<Option<&Scalar>>| {
                Blob::row(
                    &Vec::from_iter(
                        values.into_iter().map(|value| value.cloned().unwrap_or(Scalar::Null)),
                    ),
                    &types,
                )
            };
            let partitions = Stats {
                min: row(columns.clone().map(|at| present(at).min()).collect()),
                max: row(columns.clone().map(|at| present(at).max()).collect()),
                nulls: Some(columns.map(|at| Some((count - present(at).count()) as i64)).collect()),
            };
            let (buckets, levels) = (
                || written.iter().map(|entry| i64::from(entry.bucket)),
                || written.iter().map(|entry| i64::from(entry.file.level)),
            );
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
                partitions,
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
        let (schema, parent, mut change) = (
            &self.state.schema,
            self.state.snapshot.clone().unwrap_or_default(),
            Change::default(),
        );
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
        let (table, state, context) = (self.table, self.state, self.context);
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
            (change.cleanup.manifests_removed, change.cleanup.manifests_added) =
                (contents.manifests.len() as u64, base.len() as u64);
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

        let rows = |entry: &Entry| entry.file.rows as i64 * if entry.is_delete { -1 } else { 1 };
        let (held, added) = (
            contents.entries().map(|entry| rows(entry)).sum::<i64>(),
            delta.entries.iter().map(rows).sum::<i64>(),
        );
        let counts = [
            ("totalRecordCount", Some(held + added)),
            ("deltaRecordCount", Some(added)),
            ("changelogRecordCount", Some(delta.changelog.iter().map(rows).sum())),
            ("watermark", parent.number("watermark")),
            ("nextRowId", delta.next_row_id.or(parent.number("nextRowId")).or(Some(0))),
        ];
        next.more.extend(
            counts.into_iter().filter_map(|(key, count)| Some((key.into(), count?.into()))),
        );
        next.more.insert("uuid".into(), self.attempt.to_string().into());
        // Releases before 1.0 fail without it.
        next.more.insert("logOffsets".into(), Value::Object(Default::default()));

        (change.snapshot, change.parent) =
            (Some(next.id.to_string()), (parent.id > 0).then(|| parent.id.to_string()));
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
