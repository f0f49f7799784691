use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use amoro_api::{FileKind, Result};
use amoro_optimizer::Scalar;

use serde_json::Value;

use super::list::FieldSummary;
use super::{ADDED, DELETED, EXISTING, Entry, ManifestFile, NewFile, optional, record, required};
use crate::avro::{ContainerWriter, Encoder};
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
}

/// Gathers entries into as few manifests as their schemas allow.
pub(crate) struct ManifestWriter {
    stamp: Stamp,
    target_bytes: u64,
    open: HashMap<DraftKey, usize>,
    drafts: Vec<Draft>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct DraftKey {
    /// The address of the header that the entries came with; 0 for new files.
    origin: usize,
    spec_id: i32,
    holds_deletes: bool,
    /// Deleted entries get manifests of their own, which readers skip and the next commit drops.
    is_dead: bool,
}

struct Draft {
    spec: Arc<BoundSpec>,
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
    carried: &'a [u8],
}

impl ManifestWriter {
    pub fn new(stamp: Stamp, target_bytes: u64) -> Self {
        Self { stamp, target_bytes, open: HashMap::new(), drafts: Vec::new() }
    }

    /// With no `sequence`, the file takes that of the snapshot.
    pub fn add(
        &mut self,
        file: &NewFile,
        sequence: Option<i64>,
        spec: &Arc<BoundSpec>,
        schema: &Value,
    ) -> Result<()> {
        let (stamp, holds_deletes) = (self.stamp, file.kind != FileKind::Data);
        let v2 = stamp.format_version > 1;
        let header = || {
            let mut properties = vec![
                ("schema", schema.to_string()),
                ("partition-spec", serde_json::json!(spec.spec.fields).to_string()),
                ("partition-spec-id", spec.spec.spec_id.to_string()),
                ("format-version", stamp.format_version.to_string()),
            ];
            properties.extend(
                v2.then(|| ("content", if holds_deletes { "deletes" } else { "data" }.to_owned())),
            );
            let properties =
                properties.into_iter().map(|(key, value)| (key.to_owned(), value.into_bytes()));
            Ok((properties.collect(), vec![NewFile::definition(spec, v2)?]))
        };
        let (partition, carried) = (&file.partition, &file.encode(spec, v2));
        let row = Row {
            status: ADDED,
            snapshot_id: stamp.snapshot_id,
            sequence,
            file_sequence: None,
            partition,
            records: file.records,
            carried,
        };
        let key = DraftKey { origin: 0, spec_id: file.spec_id, holds_deletes, is_dead: false };
        self.draft(key, spec, header)?.push(&row, &stamp)
    }

    /// Carries an entry over as it was written, marked as existing or as deleted.
    pub fn carry(&mut self, entry: &Entry, deleted: bool, spec: &Arc<BoundSpec>) -> Result<()> {
        let stamp = self.stamp;
        let row = Row {
            status: if deleted { DELETED } else { EXISTING },
            snapshot_id: entry.snapshot_id.filter(|_| !deleted).unwrap_or(stamp.snapshot_id),
            sequence: Some(entry.sequence),
            file_sequence: entry.file_sequence,
            partition: &entry.partition,
            records: entry.records,
            carried: &entry.carried,
        };
        let header = || Ok((entry.header.properties.clone(), entry.header.carried_fields.clone()));
        let key = DraftKey {
            origin: Arc::as_ptr(&entry.header).addr(),
            spec_id: entry.spec_id,
            holds_deletes: entry.kind != FileKind::Data,
            is_dead: deleted,
        };
        self.draft(key, spec, header)?.push(&row, &stamp)
    }

    fn draft(
        &mut self,
        key: DraftKey,
        spec: &Arc<BoundSpec>,
        header: impl FnOnce() -> Result<(BTreeMap<String, Vec<u8>>, Vec<Value>)>,
    ) -> Result<&mut Draft> {
        let has_room = |at: &usize| self.drafts[*at].records.bytes() < self.target_bytes;
        let at = self.open.get(&key).copied().filter(has_room).unwrap_or(self.drafts.len());
        if at == self.drafts.len() {
            let (properties, carried_fields) = header()?;
            let summary = FieldSummary { contains_nan: Some(false), ..FieldSummary::default() };
            let partitions = vec![(summary, None); spec.spec.fields.len()];
            let (spec, records, holds_deletes) = (
                spec.clone(),
                ContainerWriter::new(
                    &entry_schema(self.stamp.format_version, carried_fields),
                    &properties,
                ),
                key.holds_deletes,
            );
            self.drafts.push(Draft {
                spec,
                holds_deletes,
                records,
                files: [0; 3],
                rows: [0; 3],
                min_sequence: None,
                partitions,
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
    fn push(&mut self, row: &Row<'_>, stamp: &Stamp) -> Result<()> {
        let out = self.records.record()?;
        out.long(row.status);
        if stamp.format_version > 1 {
            [Some(row.snapshot_id), row.sequence, row.file_sequence]
                .into_iter()
                .for_each(|value| out.optional(value, Encoder::long));
        } else {
            out.long(row.snapshot_id);
        }
        out.raw(row.carried);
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
        let summaries = self.partitions.into_iter().zip(self.spec.result_fields()).map(
            |((summary, bounds), field)| {
                let encode = |value| values::to_bytes(&value, field.data_type());
                let (lower, upper) =
                    bounds.map(|(lower, upper)| (encode(lower), encode(upper))).unzip();
                FieldSummary { lower, upper, ..summary }
            },
        );
        let listed = ManifestFile {
            length: bytes.len() as i64,
            spec_id: Some(self.spec.spec.spec_id),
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

fn entry_schema(format_version: u8, carried_fields: Vec<Value>) -> Value {
    let mut fields = vec![required("status", 0, "int")];
    if format_version > 1 {
        fields.extend([
            optional("snapshot_id", 1, "long"),
            optional("sequence_number", 3, "long"),
            optional("file_sequence_number", 4, "long"),
        ]);
    } else {
        fields.push(required("snapshot_id", 1, "long"));
    }
    fields.extend(carried_fields);
    record("manifest_entry", fields)
}
