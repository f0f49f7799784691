//! The live files of a snapshot, by bucket.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use amoro_api::{Context, Error, Location, Result};
use amoro_optimizer::{ColumnRange, Filter, Scalar};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::folder::{Folder, REQUESTS, child};
use crate::manifest::{
    self, DataFileMeta, Entry, IndexEntry, ManifestMeta, Stats, VECTORS, VectorRange,
};
use crate::row::Blob;
use crate::schema::TableSchema;
use crate::snapshot::Snapshot;
use crate::support::refusal;

/// A partition, and a bucket in it.
pub(crate) type Place = (Blob, i32);
type Manifest = Arc<Vec<Arc<Entry>>>;

/// The manifests of the last snapshot that was read. They never change.
#[derive(Default)]
pub(crate) struct ManifestCache(Mutex<HashMap<String, Manifest>>);

impl ManifestCache {
    pub fn clear(&self) {
        *self.0.lock() = HashMap::new();
    }
}

#[derive(Default)]
pub(crate) struct Contents {
    /// The base manifests, and then the delta's.
    pub manifests: Vec<ManifestMeta>,
    pub buckets: BTreeMap<Place, Bucket>,
    pub index: Vec<IndexEntry>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bucket {
    /// In the order of their commits.
    pub files: Vec<Arc<Entry>>,
    /// By data file.
    pub vectors: BTreeMap<String, Vector>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Vector {
    /// The file that holds it, without the list of its other vectors.
    pub file: IndexEntry,
    pub range: VectorRange,
}

impl Vector {
    pub fn all_in(entry: &IndexEntry) -> impl Iterator<Item = Self> {
        let file = IndexEntry { vectors: None, ..entry.clone() };
        entry
            .vectors
            .iter()
            .flatten()
            .map(move |range| Self { file: file.clone(), range: range.clone() })
    }

    /// Long enough for either width.
    pub fn bytes(&self) -> std::ops::Range<u64> {
        let VectorRange { offset, length, .. } = self.range;
        offset..(offset + length + 8).min(self.file.bytes).max(offset)
    }

    /// The number that it deletes. Old releases did not record that.
    pub fn rows(&self) -> u64 {
        self.range.rows.unwrap_or(0).max(0) as u64
    }
}

impl IndexEntry {
    pub fn place(&self) -> Place {
        (self.partition.clone(), self.bucket)
    }
}

impl Entry {
    pub fn place(&self) -> Place {
        (self.partition.clone(), self.bucket)
    }
}

impl Folder {
    pub async fn list(&self, name: &str, context: &Context) -> Result<Vec<ManifestMeta>> {
        manifest::read(&self.manifest(name)?, context).await
    }

    pub async fn entries(&self, name: &str, context: &Context) -> Result<Vec<Entry>> {
        manifest::read(&self.manifest(name)?, context).await
    }

    /// The entries of all manifests in a list.
    pub async fn listed(&self, list: &str, context: &Context) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for manifest in self.list(list, context).await? {
            entries.extend(self.entries(&manifest.name, context).await?);
        }
        Ok(entries)
    }

    pub async fn index(&self, snapshot: &Snapshot, context: &Context) -> Result<Vec<IndexEntry>> {
        match &snapshot.index_manifest {
            Some(name) => manifest::read(&self.manifest(name)?, context).await,
            None => Ok(Vec::new()),
        }
    }

    pub fn data_root(&self, schema: &TableSchema) -> Result<Location> {
        let folder = self.root.join(schema.option("data-file.path-directory").unwrap_or_default());
        folder
            .relative_to(&self.root)
            .is_some()
            .then_some(folder)
            .ok_or_else(|| refusal("a data-file.path-directory outside its folder"))
    }

    pub fn bucket(&self, schema: &TableSchema, (partition, bucket): &Place) -> Result<Location> {
        let bucket = if *bucket == -2 { "postpone".into() } else { bucket.to_string() };
        Ok(self
            .data_root(schema)?
            .join(&format!("{}/bucket-{bucket}", schema.partition_path(partition)?)))
    }

    pub fn index_file(&self, schema: &TableSchema, entry: &IndexEntry) -> Result<Location> {
        match &entry.external_path {
            Some(path) => Location::parse(path),
            None if schema.flag("index-file-in-data-file-dir") => {
                child(&self.bucket(schema, &entry.place())?, &entry.name)
            }
            None => child(&self.root.join("index"), &entry.name),
        }
    }
}

impl DataFileMeta {
    pub fn location(&self, bucket: &Location) -> Result<Location> {
        self.external_path.as_deref().map_or_else(|| child(bucket, &self.name), Location::parse)
    }

    pub fn may_retract(&self) -> bool {
        self.retractions != Some(0)
    }

    pub fn is_parquet(&self) -> bool {
        self.name.ends_with(".parquet")
    }
}

impl Contents {
    pub async fn load(
        folder: &Folder,
        snapshot: Option<&Snapshot>,
        cache: &ManifestCache,
        context: &Context,
    ) -> Result<Arc<Self>> {
        let Some(snapshot) = snapshot else { return Ok(Arc::default()) };
        let (base, delta, index) = futures::try_join!(
            folder.list(&snapshot.base_manifest_list, context),
            folder.list(&snapshot.delta_manifest_list, context),
            folder.index(snapshot, context)
        )?;
        let manifests = [base, delta].concat();
        let read = |name: String| async move {
            let cached = cache.0.lock().get(&name).cloned();
            let entries = match cached {
                Some(entries) => entries,
                None => Arc::new(
                    folder.entries(&name, context).await?.into_iter().map(Arc::new).collect(),
                ),
            };
            Ok::<_, Error>((name, entries))
        };
        let names: Vec<_> = manifests.iter().map(|manifest| manifest.name.clone()).collect();
        let read: Vec<_> = stream::iter(names).map(read).buffered(REQUESTS).try_collect().await?;
        *cache.0.lock() = read.iter().cloned().collect();
        let replay = move || {
            let buckets = replay(read.iter().flat_map(|(_, entries)| entries.iter()), &index)?;
            Ok(Arc::new(Self { manifests, buckets, index }))
        };
        context.compute(replay).await
    }

    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.buckets.values().flat_map(|bucket| &bucket.files)
    }

    /// Fails on what a new snapshot would lose or leave stale.
    pub fn check_known(&self) -> Result<()> {
        if let Some(other) =
            self.index.iter().find(|entry| ![VECTORS, "HASH"].contains(&entry.kind.as_str()))
        {
            return Err(refusal(format!("an index of type {}", other.kind)));
        }
        let unknown = self.manifests.iter().map(|manifest| &manifest.unknown);
        let mut unknown = unknown
            .chain(self.entries().map(|entry| &entry.unknown))
            .chain(self.index.iter().map(|entry| &entry.unknown));
        unknown.try_for_each(crate::support::check_known)
    }
}

fn replay<'a>(
    entries: impl Iterator<Item = &'a Arc<Entry>>,
    index: &[IndexEntry],
) -> Result<BTreeMap<Place, Bucket>> {
    let mut live = HashMap::new();
    for (order, entry) in entries.enumerate() {
        if entry.is_delete {
            live.remove(&entry.identity());
        } else if live.insert(entry.identity(), (order, entry)).is_some() {
            return Err(Error::corrupt(format!(
                "the table lists {} twice, so its rows are undefined",
                entry.file.name
            )));
        }
    }
    let mut live = Vec::from_iter(live.into_values());
    let mut buckets = BTreeMap::<_, Bucket>::new();
    live.sort_unstable_by_key(|(order, _)| *order);
    for (_, entry) in live {
        buckets.entry(entry.place()).or_default().files.push(entry.clone());
    }
    for entry in index.iter().filter(|entry| entry.kind == VECTORS) {
        let Some(bucket) = buckets.get_mut(&entry.place()) else {
            continue;
        };
        for vector in Vector::all_in(entry) {
            if let Some(other) = bucket.vectors.insert(vector.range.data_file.clone(), vector) {
                return Err(Error::corrupt(format!(
                    "{} has two deletion vectors",
                    other.range.data_file
                )));
            }
        }
    }
    Ok(buckets)
}

impl TableSchema {
    /// False only if no row of a partition, or of one of its files, can match. Of a keyed file,
    /// only the key counts: its other values may be merged away.
    pub fn may_match(
        &self,
        filter: &Filter,
        partition: &[Scalar],
        file: Option<&DataFileMeta>,
    ) -> bool {
        let all = Vec::from_iter(0..self.stored.len());
        let stats: Option<(&Stats, _)> = match file {
            Some(file) if self.is_keyed() => Some((&file.key_stats, &self.key)),
            Some(file) if file.schema_id == self.id && file.stats_columns.is_none() => {
                Some((&file.value_stats, &all))
            }
            _ => None,
        };
        filter.may_match(&|id| {
            let mut range = ColumnRange::default();
            if let Some(at) = self.ids(&self.partition).iter().position(|known| *known == id) {
                let value = Some(partition[at].clone()).filter(|value| *value != Scalar::Null);
                range.never_null = value.is_some();
                range.always_null = value.is_none();
                range.lower = value.clone();
                range.upper = value;
            } else if let Some((stats, columns)) = stats
                && let Some(at) = self.ids(columns).iter().position(|known| *known == id)
            {
                let bound = |row: &Blob| {
                    row.value(at, &self.types(columns)).filter(|value| *value != Scalar::Null)
                };
                range.lower = bound(&stats.min);
                range.upper = bound(&stats.max);
            }
            range
        })
    }
}
