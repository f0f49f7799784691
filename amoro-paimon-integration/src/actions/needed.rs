//! The files that snapshots need. Any file that cannot be read is an error.

use std::collections::{HashMap, HashSet};

use amoro_api::{Context, Error, Location, Result};
use amoro_optimizer::sweep::{Reachable, start_over};
use futures::{StreamExt, TryStreamExt, stream};

use crate::contents::Place;
use crate::folder::{Folder, MAIN, REQUESTS, child};
use crate::manifest::Entry;
use crate::schema::TableSchema;
use crate::snapshot::Snapshot;
use crate::support::{check_known, refusal};
use crate::table::PaimonTable;

#[derive(Default)]
pub(crate) struct Needed {
    pub files: Reachable,
    /// The manifest lists and index manifests that were read.
    read: HashSet<String>,
    folders: HashMap<Place, Location>,
}

/// What to leave out of a table's own branch.
#[derive(Default)]
pub(super) struct Except<'a> {
    pub snapshots_below: i64,
    pub tags: &'a [String],
}

impl Needed {
    /// By every snapshot and tag of every branch.
    pub async fn by_all(table: &PaimonTable, context: &Context) -> Result<Self> {
        Self::by_all_but(table, &Except::default(), context).await
    }

    pub(super) async fn by_all_but(
        table: &PaimonTable,
        except: &Except<'_>,
        context: &Context,
    ) -> Result<Self> {
        let walk = start_over(|| async {
            let mut needed = Self::default();
            needed.add_all(table, except, context).await.map(|()| needed)
        });
        walk.await.map_err(|e| {
            e.context("it is not known which files the table needs, so none was deleted")
        })
    }

    /// Reads only what it has not seen yet.
    pub(super) async fn add_all(
        &mut self,
        table: &PaimonTable,
        except: &Except<'_>,
        context: &Context,
    ) -> Result<()> {
        let schema = table.load(context).await?.schema;
        for name in table.folder.branches(context).await?.into_iter().chain([MAIN.into()]) {
            let branch = table.folder.branch(&name)?;
            let nothing = Except::default();
            let except = if branch.own == table.folder.own { except } else { &nothing };
            if !branch.is_table(context).await? {
                return Err(Error::corrupt(format!("the branch `{name}` has no schema")));
            }
            if !branch.ids("changelog", context).await?.is_empty() {
                return Err(refusal(
                    "changelogs that outlive their snapshots (changelog.num-retained or changelog.time-retained)",
                ));
            }
            let mut snapshots = branch.snapshots(context).await?;
            if branch.own == table.folder.own {
                // A catalog may know a snapshot before its file is there.
                let latest = table.latest(context).await?;
                snapshots.extend(
                    latest.filter(|latest| snapshots.last().is_none_or(|last| last.id < latest.id)),
                );
            }
            snapshots.retain(|snapshot| snapshot.id >= except.snapshots_below);
            self.add_snapshots(table, &schema, &snapshots, context).await?;
            for (name, tag) in branch.tags(context).await? {
                if !except.tags.contains(&name) {
                    self.add_tag(table, &schema, tag, context).await?;
                }
            }
        }
        Ok(())
    }

    /// Those of one branch, oldest first.
    pub(super) async fn add_snapshots(
        &mut self,
        table: &PaimonTable,
        schema: &TableSchema,
        snapshots: &[Snapshot],
        context: &Context,
    ) -> Result<()> {
        let mut previous = None;
        for snapshot in snapshots {
            let follows = previous.replace(snapshot.id) == Some(snapshot.id - 1);
            self.add(table, schema, snapshot, follows, context).await?;
        }
        Ok(())
    }

    /// A tag does not keep its snapshot's changelog.
    pub(super) async fn add_tag(
        &mut self,
        table: &PaimonTable,
        schema: &TableSchema,
        tag: Snapshot,
        context: &Context,
    ) -> Result<()> {
        let tag = Snapshot { changelog_manifest_list: None, ..tag };
        self.add(table, schema, &tag, false, context).await
    }

    /// If it `follows` a snapshot that was added, it needs no data files but that one's and those
    /// that its new manifests add.
    async fn add(
        &mut self,
        table: &PaimonTable,
        schema: &TableSchema,
        snapshot: &Snapshot,
        follows: bool,
        context: &Context,
    ) -> Result<()> {
        let folder = &table.folder;
        if !follows && !self.read.contains(&snapshot.delta_manifest_list) {
            let contents = table.contents(Some(snapshot), context).await?;
            contents.entries().try_for_each(|entry| self.add_entry(folder, schema, entry))?;
            for manifest in &contents.manifests {
                self.files.extend([(folder.manifest(&manifest.name)?, Some(manifest.bytes))]);
            }
        }
        let lists = [&snapshot.base_manifest_list, &snapshot.delta_manifest_list]
            .into_iter()
            .chain(&snapshot.changelog_manifest_list);
        for list in lists.filter(|list| !self.read.contains(*list)).cloned().collect::<Vec<_>>() {
            let mut unread = Vec::new();
            for manifest in folder.list(&list, context).await? {
                check_known(&manifest.unknown)?;
                let location = folder.manifest(&manifest.name)?;
                unread.extend((!self.files.contains(&location)).then_some(manifest.name));
                self.files.extend([(location, Some(manifest.bytes))]);
            }
            let mut manifests = stream::iter(unread)
                .map(|name| async move { folder.entries(&name, context).await })
                .buffered(REQUESTS);
            while let Some(entries) = manifests.try_next().await? {
                entries
                    .iter()
                    .filter(|entry| !entry.is_delete)
                    .try_for_each(|entry| self.add_entry(folder, schema, entry))?;
            }
            self.files.extend([(folder.manifest(&list)?, None)]);
            self.read.insert(list);
        }
        if let Some(name) =
            snapshot.index_manifest.as_ref().filter(|name| !self.read.contains(*name))
        {
            for entry in folder.index(snapshot, context).await? {
                self.files.extend([(folder.index_file(schema, &entry)?, Some(entry.bytes))]);
            }
            self.files.extend([(folder.manifest(name)?, None)]);
            self.read.insert(name.clone());
        }
        if let Some(name) = &snapshot.statistics {
            self.files.extend([(child(&folder.root.join("statistics"), name)?, None)]);
        }
        Ok(())
    }

    fn add_entry(&mut self, folder: &Folder, schema: &TableSchema, entry: &Entry) -> Result<()> {
        check_known(&entry.unknown)?;
        let place = entry.place();
        if !self.folders.contains_key(&place) {
            self.folders.insert(place.clone(), folder.bucket(schema, &place)?);
        }
        let location = entry.file.location(&self.folders[&place])?;
        for extra in &entry.file.extra_files {
            self.files.extend([(child(&location.parent(), extra)?, None)]);
        }
        self.files.extend([(location, Some(entry.file.bytes))]);
        Ok(())
    }
}
