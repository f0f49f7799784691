//! The files in a table's partitions. Hudi's metadata does not list them.

use std::collections::{BTreeMap, BTreeSet};

use amoro_api::{Context, Location, Result, StoredFile};

use crate::gather;
use crate::names::{Name, PARTITION_MARK};

/// Files by folder, relative to the table.
#[derive(Debug, Default)]
pub(crate) struct Listing(pub BTreeMap<String, Vec<StoredFile>>);

impl Listing {
    /// All folders but those of metadata, and of tables inside this one.
    pub async fn all(root: &Location, context: &Context) -> Result<Self> {
        let (mut files, folders) = context.storage().list_files(root).await?;
        let folders: Vec<_> =
            folders.iter().filter(|name| *name != ".hoodie").map(|name| root.join(name)).collect();
        let below = gather(folders.iter().map(|folder| context.storage().list_all(folder))).await?;
        files.extend(below.into_iter().flatten());
        let mut listing = Self::default();
        for file in files {
            let folder = file.location.parent().relative_to(root).unwrap_or_default().to_owned();
            listing.0.entry(folder).or_default().push(file);
        }
        let inner = listing.0.keys().filter_map(|folder| folder.strip_suffix("/.hoodie"));
        for table in Vec::from_iter(inner.map(|table| format!("{table}/"))) {
            listing.0.retain(|folder, _| !format!("{folder}/").starts_with(&table));
        }
        Ok(listing)
    }

    pub async fn of(
        root: &Location,
        partitions: &BTreeSet<String>,
        context: &Context,
    ) -> Result<Self> {
        let list = |partition: String| async move {
            let files = context.storage().list_files(&root.join(&partition)).await?.0;
            Ok((partition, files))
        };
        Ok(Self(gather(partitions.iter().cloned().map(list)).await?.into_iter().collect()))
    }

    /// The base files and logs in all partitions, each after its partition.
    pub fn data_files(&self) -> impl Iterator<Item = (&String, Name<'_>, &StoredFile)> + Send {
        self.partitions().flat_map(|(partition, files)| {
            files
                .iter()
                .filter_map(move |file| Some((partition, Name::parse(file.location.name())?, file)))
        })
    }

    /// The folders that readers take for partitions.
    pub fn partitions(&self) -> impl Iterator<Item = (&String, &Vec<StoredFile>)> + Send {
        self.0.iter().filter(|(_, files)| {
            files.iter().any(|file| file.location.name().starts_with(PARTITION_MARK))
        })
    }
}
