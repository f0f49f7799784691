//! The live files of a snapshot, and which deletes reach which data files.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use amoro_api::{FileKind, Result};
use amoro_optimizer::fields::is_uuid;
use amoro_optimizer::{ColumnRange, Filter, Scalar};
use arrow_schema::DataType;

use crate::manifest::{Entry, Manifest};
use crate::metadata::Metadata;
use crate::partition::BoundSpec;
use crate::schema::POSITION_DELETE_PATH_ID;

pub(crate) struct FileIndex {
    metadata: Arc<Metadata>,
    pub partitions: Vec<Partition>,
    /// Every delete file, once.
    pub deletes: Vec<Arc<Entry>>,
    /// Equality deletes of an unpartitioned spec.
    global: Vec<Keyed>,
    /// Position deletes that name one data file. Java applies those whatever their partition.
    by_data_file: HashMap<String, Vec<Arc<Entry>>>,
}

pub(crate) struct Partition {
    pub spec: Arc<BoundSpec>,
    pub values: Vec<Scalar>,
    /// Oldest first.
    pub data: Vec<Keyed>,
    equality: Vec<Keyed>,
    /// Position deletes that may name any file of the partition whose path is in their range.
    shared: Vec<(Arc<Entry>, ColumnRange)>,
}

/// A data file or an equality delete file, with the ranges of the columns that deletes use.
pub(crate) struct Keyed {
    pub entry: Arc<Entry>,
    ranges: Vec<(i32, ColumnRange)>,
}

impl FileIndex {
    pub fn new(manifests: &[Arc<Manifest>], metadata: Arc<Metadata>) -> Result<Self> {
        // A list has its newest manifest first.
        let mut entries: Vec<_> =
            manifests.iter().rev().flat_map(|manifest| &manifest.entries).collect();
        entries.sort_by_key(|entry| entry.sequence);
        // Writers disagree on the order of floats' zeros and of UUIDs, so those bounds prune nothing.
        let key_ids: BTreeSet<_> = entries.iter().flat_map(|entry| &entry.equality_ids).collect();
        let keys = key_ids.into_iter().filter_map(|id| Some((*id, metadata.column(*id)?.clone())));
        let keys: Vec<_> =
            keys.filter(|(_, field)| !field.data_type().is_floating() && !is_uuid(field)).collect();
        let keyed = |entry: &Arc<Entry>| {
            let used = keys
                .iter()
                .filter(|(id, _)| entry.kind == FileKind::Data || entry.equality_ids.contains(id));
            Keyed {
                entry: entry.clone(),
                ranges: used
                    .map(|(id, field)| (*id, entry.range(*id, field.data_type())))
                    .collect(),
            }
        };
        // Equal bounds on a path could also be a shared prefix, cut short by a careless writer.
        let paths: HashSet<_> = entries.iter().map(|entry| entry.path.as_str()).collect();

        let mut deletes = Vec::new();
        let mut global = Vec::new();
        let mut by_data_file = HashMap::<_, Vec<_>>::new();
        let mut partitions = BTreeMap::new();
        for entry in entries {
            let spec = metadata.spec(entry.spec_id)?;
            let partition =
                partitions.entry((entry.spec_id, &entry.partition)).or_insert_with(|| Partition {
                    spec: spec.clone(),
                    values: entry.partition.clone(),
                    data: Vec::new(),
                    equality: Vec::new(),
                    shared: Vec::new(),
                });
            deletes.extend((entry.kind != FileKind::Data).then(|| entry.clone()));
            match entry.kind {
                FileKind::Data => partition.data.push(keyed(entry)),
                FileKind::EqualityDeletes if spec.spec.is_unpartitioned() => {
                    global.push(keyed(entry))
                }
                FileKind::EqualityDeletes => partition.equality.push(keyed(entry)),
                _ => {
                    let range = entry.range(POSITION_DELETE_PATH_ID, &DataType::Utf8);
                    let implied = only_path(&range).filter(|path| paths.contains(path.as_str()));
                    match entry.referenced_data_file.as_ref().or(implied) {
                        Some(path) => {
                            by_data_file.entry(path.clone()).or_default().push(entry.clone())
                        }
                        None => partition.shared.push((entry.clone(), range)),
                    }
                }
            }
        }
        let partitions =
            partitions.into_values().filter(|partition| !partition.data.is_empty()).collect();
        Ok(Self { metadata, partitions, deletes, global, by_data_file })
    }

    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.partitions
            .iter()
            .flat_map(|partition| &partition.data)
            .map(|file| &file.entry)
            .chain(&self.deletes)
    }

    /// The position deletes that reach a data file, each with whether it may serve others too.
    pub fn position_deletes<'a>(
        &'a self,
        partition: &'a Partition,
        file: &'a Entry,
    ) -> impl Iterator<Item = (&'a Arc<Entry>, bool)> {
        let applies = |delete: &Entry| delete.sequence >= file.sequence;
        let own = self.by_data_file.get(&file.path).into_iter().flatten();
        // A vector holds all earlier position deletes of its file.
        let has_vector = own.clone().any(|delete| delete.vector.is_some() && applies(delete));
        let shared = partition.shared.iter().filter(|(_, range)| may_hold_path(range, &file.path));
        let all = own.map(|delete| (delete, false)).chain(shared.map(|(delete, _)| (delete, true)));
        all.filter(move |(delete, _)| applies(delete) && delete.vector.is_some() == has_vector)
    }

    /// The equality deletes whose scope includes a partition.
    pub fn equality_deletes<'a>(
        &'a self,
        partition: &'a Partition,
    ) -> impl DoubleEndedIterator<Item = &'a Keyed> {
        partition.equality.iter().chain(&self.global)
    }

    /// The deletes that reach any of a partition's `files`, each once.
    pub fn deletes_of<'a>(
        &'a self,
        partition: &'a Partition,
        files: &[&'a Keyed],
    ) -> Vec<&'a Arc<Entry>> {
        let mut seen = HashSet::new();
        let by_position = files
            .iter()
            .flat_map(|file| self.position_deletes(partition, &file.entry))
            .map(|(delete, _)| delete);
        let by_key = self
            .equality_deletes(partition)
            .filter(|delete| files.iter().any(|file| delete.reaches(file)));
        by_position
            .filter(|delete| seen.insert(Arc::as_ptr(delete)))
            .chain(by_key.map(|delete| &delete.entry))
            .collect()
    }

    /// The ids of the delete files that reach a data file, unless `is_done(data, delete)`.
    /// Data files for which `is_gone` holds need none.
    pub fn needed_deletes(
        &self,
        is_gone: impl Fn(&Entry) -> bool,
        is_done: impl Fn(&Entry, &Entry) -> bool,
    ) -> HashSet<&str> {
        let mut needed = HashSet::new();
        for partition in &self.partitions {
            let files: Vec<_> =
                partition.data.iter().filter(|file| !is_gone(&file.entry)).collect();
            for file in &files {
                let reaching = self
                    .position_deletes(partition, &file.entry)
                    .filter(|(delete, _)| !is_done(&file.entry, delete));
                needed.extend(reaching.map(|(delete, _)| delete.id()));
            }
            for delete in self.equality_deletes(partition) {
                let needs =
                    |file: &&Keyed| delete.reaches(file) && !is_done(&file.entry, &delete.entry);
                if !needed.contains(delete.entry.id()) && files.iter().any(needs) {
                    needed.insert(delete.entry.id());
                }
            }
        }
        needed
    }

    /// The delete files that reach no data file.
    pub fn dangling_deletes(&self) -> Vec<&Arc<Entry>> {
        let needed = self.needed_deletes(|_| false, |_, _| false);
        self.deletes.iter().filter(|delete| !needed.contains(delete.id())).collect()
    }

    /// False only if no row of the file can meet `filter`.
    pub fn may_match(&self, partition: &Partition, file: &Entry, filter: &Filter) -> bool {
        may_match(filter, &self.metadata, &partition.spec, &partition.values, Some(file))
    }
}

/// As [`FileIndex::may_match`], for a file whose metrics may not be at hand.
pub(crate) fn may_match(
    filter: &Filter,
    metadata: &Metadata,
    spec: &BoundSpec,
    partition: &[Scalar],
    file: Option<&Entry>,
) -> bool {
    let by_metrics = |id| match (file, metadata.column(id)) {
        (Some(file), Some(field)) if !is_uuid(field) => file.range(id, field.data_type()),
        _ => ColumnRange::default(),
    };
    filter.may_match(&|id| spec.range(partition, id).unwrap_or_default())
        && filter.may_match(&by_metrics)
}

impl Keyed {
    /// Whether this equality delete, whose scope includes `data`, may delete a row of it.
    pub fn reaches(&self, data: &Keyed) -> bool {
        let may_overlap = |(id, ours): &(i32, ColumnRange)| {
            let Some((_, theirs)) = data.ranges.iter().find(|(other, _)| other == id) else {
                return true;
            };
            let is_below = |upper: &Option<Scalar>, lower: &Option<Scalar>| {
                upper.as_ref().zip(lower.as_ref()).is_some_and(|(upper, lower)| upper < lower)
            };
            let values_apart = ours.always_null
                || theirs.always_null
                || is_below(&ours.upper, &theirs.lower)
                || is_below(&theirs.upper, &ours.lower);
            let nulls_apart = ours.never_null || theirs.never_null;
            !(values_apart && nulls_apart)
        };
        self.entry.sequence > data.entry.sequence && self.ranges.iter().all(may_overlap)
    }
}

fn only_path(range: &ColumnRange) -> Option<&String> {
    match &range.lower {
        Some(Scalar::Text(path)) if range.lower == range.upper => Some(path),
        _ => None,
    }
}

fn may_hold_path(range: &ColumnRange, path: &str) -> bool {
    let is_before = matches!(&range.lower, Some(Scalar::Text(lower)) if path < lower.as_str());
    let is_after = matches!(&range.upper, Some(Scalar::Text(upper)) if path > upper.as_str() && !path.starts_with(upper));
    !is_before && !is_after
}
