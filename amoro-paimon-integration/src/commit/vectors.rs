//! Files of deletion vectors. One is never changed: those of its vectors that stay move to a new one.

use std::collections::{BTreeMap, HashMap, HashSet};

use amoro_api::{Context, Error, Result};
use amoro_optimizer::DeletionVector;
use roaring::RoaringTreemap;

use crate::contents::{Contents, Place, Vector};
use crate::folder::Folder;
use crate::manifest::{Entry, IndexEntry, VECTORS, VectorRange};
use crate::schema::TableSchema;

pub(crate) struct VectorFile {
    pub entry: IndexEntry,
    pub bytes: Vec<u8>,
}

impl VectorFile {
    pub fn new(
        schema: &TableSchema,
        (partition, bucket): Place,
        vectors: BTreeMap<String, RoaringTreemap>,
    ) -> Result<Self> {
        let is_wide = schema.flag("deletion-vectors.bitmap64");
        let mut bytes = vec![1];
        let mut ranges = Vec::new();
        for (data_file, positions) in vectors {
            let vector = if is_wide {
                DeletionVector::new(positions)?
            } else {
                DeletionVector::narrow(&positions)?
            };
            let length = vector.bytes.len() as u64 - if is_wide { 0 } else { 8 };
            ranges.push(VectorRange {
                data_file,
                offset: bytes.len() as u64,
                length,
                rows: Some(vector.rows as i64),
            });
            bytes.extend(vector.bytes);
        }
        if i32::try_from(bytes.len()).is_err() {
            return Err(Error::unsupported(
                "the deletion vectors of one bucket are over 2 GiB; compact it with --full",
            ));
        }
        let name = format!("index-{}-0", uuid::Uuid::new_v4());
        let size = bytes.len() as u64;
        let rows = ranges.len() as u64;
        let entry = IndexEntry {
            partition,
            bucket,
            kind: VECTORS.into(),
            name,
            bytes: size,
            rows,
            vectors: Some(ranges),
            ..IndexEntry::default()
        };
        Ok(Self { entry, bytes })
    }

    /// The positions of vectors, by data file. Each index file is read once.
    pub async fn read(
        folder: &Folder,
        schema: &TableSchema,
        vectors: Vec<Vector>,
        context: &Context,
    ) -> Result<BTreeMap<String, RoaringTreemap>> {
        let mut files = HashMap::new();
        let mut read = BTreeMap::new();
        for vector in vectors {
            let location = folder.index_file(schema, &vector.file)?;
            if !files.contains_key(&location) {
                files.insert(location.clone(), context.storage().read(&location).await?);
            }
            let positions = positions_in(&files[&location], &vector.range);
            let data_file = vector.range.data_file;
            let damaged = || {
                Error::corrupt(format!(
                    "the deletion vector of {data_file} in {location} is damaged"
                ))
            };
            let positions = positions.ok_or_else(damaged)?;
            read.insert(data_file, positions);
        }
        Ok(read)
    }
}

/// `None` if the vector is damaged.
fn positions_in(index_file: &[u8], range: &VectorRange) -> Option<RoaringTreemap> {
    DeletionVector::decode(index_file.get(usize::try_from(range.offset).ok()?..)?)
}

/// The index files once `entries` are applied and the vectors in `newer` stand in place of older
/// ones, with the files that this needs. `None` if nothing changes.
pub(crate) async fn next_index(
    folder: &Folder,
    schema: &TableSchema,
    contents: &Contents,
    entries: &[Entry],
    newer: &[IndexEntry],
    context: &Context,
) -> Result<Option<(Vec<IndexEntry>, Vec<VectorFile>)>> {
    let names = |is_delete| {
        entries
            .iter()
            .filter(move |entry| entry.is_delete == is_delete)
            .map(|entry| entry.file.name.as_str())
    };
    let moved: HashSet<_> = names(false).collect();
    let replaced = newer
        .iter()
        .flat_map(|entry| entry.vectors.iter().flatten())
        .map(|range| range.data_file.as_str());
    let ended: HashSet<_> =
        names(true).filter(|name| !moved.contains(name)).chain(replaced).collect();
    let is_stale = |entry: &IndexEntry| {
        entry.vectors.iter().flatten().any(|range| ended.contains(range.data_file.as_str()))
    };

    let touched = contents.index.iter().filter(|entry| is_stale(entry)).chain(newer);
    let mut kept: BTreeMap<_, _> = touched.map(|entry| (entry.place(), Vec::new())).collect();
    if kept.is_empty() {
        return Ok(None);
    }
    // A real bucket has one file for all of its vectors.
    let is_bucketed = schema.is_keyed() || schema.buckets()? > 0;
    let mut index = Vec::new();
    let mut files = Vec::new();
    for entry in &contents.index {
        match kept
            .get_mut(&entry.place())
            .filter(|_| entry.kind == VECTORS && (is_bucketed || is_stale(entry)))
        {
            Some(kept) => kept.extend(
                Vector::all_in(entry)
                    .filter(|vector| !ended.contains(vector.range.data_file.as_str())),
            ),
            None => index.push(entry.clone()),
        }
    }
    for entry in newer {
        kept.entry(entry.place()).or_default().extend(Vector::all_in(entry));
    }
    for (place, vectors) in kept.into_iter().filter(|(_, vectors)| !vectors.is_empty()) {
        let positions = VectorFile::read(folder, schema, vectors, context).await?;
        let file = VectorFile::new(schema, place, positions)?;
        index.push(file.entry.clone());
        files.push(file);
    }
    Ok(Some((index, files)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The checksum keeps damage from the bitmaps, so a vector is whole or is refused.
    #[test]
    fn fuzz_index_files() {
        let positions = RoaringTreemap::from_iter((0..300).chain([70_000, 1 << 30]));
        let vectors = BTreeMap::from(["a", "b"].map(|name| (name.into(), positions.clone())));
        for is_wide in [false, true] {
            let options = serde_json::json!({"deletion-vectors.bitmap64": is_wide});
            let schema = TableSchema::sample(&[], options).unwrap();
            let file = VectorFile::new(&schema, Place::default(), vectors.clone()).unwrap();
            amoro_fuzz::fuzz(&[&file.bytes], |bytes| {
                for range in file.entry.vectors.iter().flatten() {
                    assert_eq!(positions_in(bytes, range).ok_or(())?, positions);
                }
                Ok::<_, ()>(())
            });
        }
    }
}
