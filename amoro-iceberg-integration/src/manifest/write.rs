//! Writes manifests.

use std::collections::HashMap;
use std::sync::Arc;

use amoro_api::{FileKind, Result};
use amoro_optimizer::Scalar;
use amoro_optimizer::avro::{ContainerWriter, Encoder};
use serde_json::Value;

use super::layout::{EntryLayout, Header};
use super::list::FieldSummary;
use super::{ADDED, DELETED, EXISTING, Entry, ManifestFile, NewFile};
use crate::metadata::SnapshotId;
use crate::partition::BoundSpec;
use crate::values;

/// The snapshot that is being written.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stamp {
    pub format_version: u8,
    pub snapshot_id: i64,
    pub parent_id: Option<SnapshotId>,
    pub sequence: i64,
    /// From v3 on.
    pub first_row_id: Option<i64>,
}

/// Gathers entries into as few manifests as their schemas allow.
pub(crate) struct ManifestWriter {
    stamp: Stamp,
    target_bytes: u64,
    /// The table's.
    schema: String,
    open: HashMap<DraftKey, usize>,
    drafts: Vec<Draft>,
}

#[derive(PartialEq, Eq, Hash)]
struct DraftKey {
    unknown_fields: Arc<str>,
    spec_id: i32,
    holds_deletes: bool,
    /// Deleted entries get manifests of their own, which readers skip and the next commit drops.
    is_dead: bool,
}

struct Draft {
    layout: EntryLayout,
    holds_deletes: bool,
    records: ContainerWriter,
    files: [i64; 3],
    rows: [i64; 3],
    min_sequence: Option<i64>,
    partitions: Vec<(FieldSummary, Option<(Scalar, Scalar)>)>,
}

struct Row<'a> {
    status: i64,
    snapshot_id: i64,
    sequence: Option<i64>,
    file_sequence: Option<i64>,
    partition: &'a [Scalar],
    records: u64,
}

impl ManifestWriter {
    pub fn new(stamp: Stamp, target_bytes: u64, schema: &Value) -> Self {
        Self {
            stamp,
            target_bytes,
            schema: schema.to_string(),
            open: HashMap::new(),
            drafts: Vec::new(),
        }
    }

    /// With no `sequence`, the file takes that of the snapshot.
    pub fn add(
        &mut self,
        file: &NewFile,
        sequence: Option<i64>,
        spec: &Arc<BoundSpec>,
    ) -> Result<()> {
        let stamp = self.stamp;
        let row = Row {
            status: ADDED,
            snapshot_id: stamp.snapshot_id,
            sequence,
            file_sequence: None,
            partition: &file.partition,
            records: file.records,
        };
        self.draft(spec, file.kind, None, false)?
            .push(&row, &stamp, |layout, out| file.encode(layout, out))
    }

    /// Carries an entry over with all that it holds, marked as existing or as deleted.
    pub fn carry(&mut self, entry: &Entry, deleted: bool, spec: &Arc<BoundSpec>) -> Result<()> {
        let stamp = self.stamp;
        let row = Row {
            status: if deleted { DELETED } else { EXISTING },
            snapshot_id: entry.snapshot_id.filter(|_| !deleted).unwrap_or(stamp.snapshot_id),
            sequence: Some(entry.sequence),
            file_sequence: entry.file_sequence,
            partition: &entry.partition,
            records: entry.records,
        };
        let draft = self.draft(spec, entry.kind, Some(&entry.header), deleted)?;
        draft
            .push(&row, &stamp, |layout, out| layout.put_entry(out, entry))
            .map_err(|e| e.context(&entry.path))
    }

    fn draft(
        &mut self,
        spec: &Arc<BoundSpec>,
        kind: FileKind,
        origin: Option<&Header>,
        is_dead: bool,
    ) -> Result<&mut Draft> {
        let spec_id = spec.spec.spec_id;
        let holds_deletes = kind != FileKind::Data;
        let version = self.stamp.format_version;
        let unknown_fields = origin.map(|header| header.unknown_key.clone()).unwrap_or_default();
        let key = DraftKey { unknown_fields, spec_id, holds_deletes, is_dead };
        let has_room = |at: &usize| self.drafts[*at].records.bytes() < self.target_bytes;
        let at = self.open.get(&key).copied().filter(has_room).unwrap_or(self.drafts.len());
        if at == self.drafts.len() {
            let mut properties = origin.map(|header| header.properties.clone()).unwrap_or_default();
            properties.retain(|key, _| !["schema-id", "iceberg.schema"].contains(&key.as_str()));
            let own = [
                ("schema", self.schema.clone()),
                ("partition-spec", serde_json::json!(spec.spec.fields).to_string()),
                ("partition-spec-id", spec_id.to_string()),
                ("format-version", version.to_string()),
                ("content", if holds_deletes { "deletes" } else { "data" }.to_owned()),
            ];
            properties.extend(own.map(|(key, value)| (key.to_owned(), value.into_bytes())));
            let layout = EntryLayout::new(spec, version, origin)?;
            let summary = FieldSummary { contains_nan: Some(false), ..FieldSummary::default() };
            self.drafts.push(Draft {
                records: ContainerWriter::new(&layout.schema, &properties),
                layout,
                holds_deletes,
                files: [0; 3],
                rows: [0; 3],
                min_sequence: None,
                partitions: vec![(summary, None); spec.spec.fields.len()],
            });
            self.open.insert(key, at);
        }
        Ok(&mut self.drafts[at])
    }

    /// Each manifest's bytes and its row in the list, which lacks only the path.
    pub fn finish(self) -> Result<Vec<(Vec<u8>, ManifestFile)>> {
        self.drafts.into_iter().map(|draft| draft.finish(&self.stamp)).collect()
    }
}

impl Draft {
    fn push(
        &mut self,
        row: &Row<'_>,
        stamp: &Stamp,
        put_file: impl FnOnce(&EntryLayout, &mut Encoder) -> Result<()>,
    ) -> Result<()> {
        let out = self.records.record()?;
        out.long(row.status);
        if stamp.format_version > 1 {
            [Some(row.snapshot_id), row.sequence, row.file_sequence]
                .into_iter()
                .for_each(|value| out.optional(value, Encoder::long));
        } else {
            out.long(row.snapshot_id);
        }
        put_file(&self.layout, out)?;
        self.files[row.status as usize] += 1;
        self.rows[row.status as usize] += row.records as i64;
        if row.status != DELETED {
            self.min_sequence =
                self.min_sequence.into_iter().chain([row.sequence.unwrap_or(stamp.sequence)]).min();
        }
        for ((summary, bounds), value) in self.partitions.iter_mut().zip(row.partition) {
            match (value, bounds) {
                (Scalar::Null, _) => summary.contains_null = true,
                (Scalar::Float(number), _) if number.get().is_nan() => {
                    summary.contains_nan = Some(true)
                }
                (_, Some((lower, _))) if value < lower => *lower = value.clone(),
                (_, Some((_, upper))) if value > upper => *upper = value.clone(),
                (_, bounds) => _ = bounds.get_or_insert_with(|| (value.clone(), value.clone())),
            }
        }
        Ok(())
    }

    fn finish(self, stamp: &Stamp) -> Result<(Vec<u8>, ManifestFile)> {
        let bytes = self.records.finish()?;
        let summaries = self.partitions.into_iter().zip(self.layout.spec.result_fields()).map(
            |((summary, bounds), field)| {
                let encode = |value| values::to_bytes(&value, field.data_type());
                let (lower, upper) =
                    bounds.map(|(lower, upper)| (encode(lower), encode(upper))).unzip();
                FieldSummary { lower, upper, ..summary }
            },
        );
        let listed = ManifestFile {
            length: bytes.len() as i64,
            spec_id: Some(self.layout.spec.spec.spec_id),
            holds_deletes: self.holds_deletes,
            sequence: stamp.sequence,
            min_sequence: self.min_sequence.unwrap_or(stamp.sequence),
            added_snapshot_id: Some(stamp.snapshot_id),
            files: self.files.map(Some),
            rows: self.rows.map(Some),
            partitions: Some(summaries.collect()),
            ..ManifestFile::default()
        };
        Ok((bytes, listed))
    }
}
