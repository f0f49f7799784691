//! Where new files go, and what they are called.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use amoro_api::{Error, Location, Result};
use amoro_iceberg_integration::store::{Addition, StoreState};
use amoro_optimizer::{FileFormat, Placement, Scalar, WrittenFile};
use arrow_array::{ArrayRef, Int64Array, RecordBatch};

use crate::key::Key;
use crate::names::{self, Name};
use crate::node::Node;

/// The files of one write or task.
pub(crate) struct Destination {
    store: StoreState,
    /// With [`names::INSERTS`], the last column of a batch says which rows are deletes instead.
    name: Name,
    /// The partition of all rows, if it is known beforehand.
    pub partition: Option<Vec<Scalar>>,
    /// The key and the number of nodes, if rows go to nodes by their hash.
    pub split: Option<(Key, u32)>,
    /// The folder of all files, if they do not go to their partitions' in the store.
    pub folder: Option<Location>,
    pub format: FileFormat,
    operation: u64,
    count: AtomicU32,
}

impl Destination {
    pub fn new(store: &StoreState, name: Name) -> Self {
        Self {
            partition: store.partitioning().is_empty().then(Vec::new),
            store: store.clone(),
            name,
            split: None,
            folder: None,
            format: FileFormat::Parquet,
            operation: random_id(),
            count: AtomicU32::new(1),
        }
    }

    /// Parts the [values](Placement::partition_values) of a file into its partition and its name.
    fn part<'a>(&'a self, mut values: &'a [Scalar]) -> Result<(&'a [Scalar], Name)> {
        let mut name = self.name;
        if name.kind == names::INSERTS && values.split_off_last() == Some(&Scalar::Boolean(true)) {
            name.kind = names::DELETES;
        }
        if let Some((_, buckets)) = self.split {
            let Some(Scalar::Integer(id)) = values.split_off_last() else {
                return Err(Error::internal("a file has no node"));
            };
            name.node = Node::of(*id as u32, buckets);
        }
        Ok((self.partition.as_deref().unwrap_or(values), name))
    }

    pub fn additions(&self, mut files: Vec<WrittenFile>) -> Result<Vec<Addition>> {
        for file in &mut files {
            file.partition = self.part(&file.partition)?.0.to_vec();
        }
        self.store.additions(files, self.format)
    }
}

/// Of 63 bits.
pub(crate) fn random_id() -> u64 {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    (high ^ low) >> 1
}

impl Placement for Destination {
    fn partition_values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let mut values = match self.partition {
            Some(_) => Vec::new(),
            None => self.store.partition_values(batch)?,
        };
        if let Some((key, buckets)) = &self.split {
            let nodes = key.hashes(batch)?.into_iter().map(|hash| Node::of(hash, *buckets));
            values.push(Arc::new(Int64Array::from_iter_values(nodes.map(|n| n.0.get().into()))));
        }
        values.extend(batch.columns().last().filter(|_| self.name.kind == names::INSERTS).cloned());
        Ok(values)
    }

    fn new_file(&self, values: &[Scalar]) -> Result<Location> {
        let (partition, name) = self.part(values)?;
        let folder = match &self.folder {
            Some(folder) => folder.clone(),
            None => self.store.data_folder()?.join(&self.store.partition_folder(partition)),
        };
        let name = name.spell(self.operation, self.count.fetch_add(1, Relaxed));
        let extension = if self.format == FileFormat::Orc { "orc" } else { "parquet" };
        Ok(folder.join(&format!("{name}.{extension}")))
    }
}
