//! Follows a commit's new snapshots down to their data files. Engines must be able to read them,
//! and a compaction must not copy into the table what the client could not have read itself.

use std::collections::HashSet;
use std::sync::Arc;

use amoro_api::{Error, ErrorKind, Location, Result};
use amoro_optimizer::sweep::{Garbage, Reachable};
use futures::{StreamExt, TryStreamExt, stream};

use super::blame_client;
use super::fence::{Fence, denied, folders_of, holds};
use crate::actions::Graph;
use crate::manifest::{ManifestCache, ManifestFile, ManifestList};
use crate::metadata::{Metadata, SnapshotRecord};

const READS_AT_ONCE: usize = 8;

/// The files that a commit names, as far as they have been admitted.
struct Named {
    /// The table's folders, before the commit and after it.
    own: Vec<Location>,
    /// Its `data` and `metadata`, which hold nearly all files and need no record of them.
    usual: [Location; 2],
    elsewhere: HashSet<Location>,
}

impl Fence<'_> {
    /// Returns the new files that lie outside the table's `data` and `metadata`.
    pub(super) async fn check_files(&self, next: &Metadata) -> Result<HashSet<Location>> {
        let base = self.base.map(|state| &*state.metadata);
        let home = Location::parse(&next.location)?;
        let before = base.map(folders_of).transpose()?;
        let mut named = Named {
            own: [folders_of(next)?, before.unwrap_or_default()].concat(),
            usual: [home.join("data"), home.join("metadata")],
            elsewhere: HashSet::new(),
        };
        let known = base.map(Metadata::statistics).transpose()?.unwrap_or_default();
        let known: HashSet<_> = known.into_iter().collect();
        let statistics = next.statistics()?.into_iter().filter(|file| !known.contains(file));
        self.admit(statistics.map(|(_, path)| path).collect(), &mut named).await?;

        let (mut seen, cache) = (HashSet::new(), Arc::new(ManifestCache::default()));
        for snapshot in &next.snapshots {
            if base.is_some_and(|base| base.snapshot(snapshot.snapshot_id).is_some()) {
                continue;
            }
            if let Some(parent) = snapshot.parent_snapshot_id.and_then(|id| base?.snapshot(id)) {
                seen.extend(self.manifests(parent).await?.into_iter().map(|listed| listed.path));
            }
            self.admit(snapshot.manifest_list.iter().cloned().collect(), &mut named).await?;
            let mut listed = self.manifests(snapshot).await.map_err(blame_client)?;
            check_specs(&listed, snapshot, next)?;
            listed.retain(|manifest| seen.insert(manifest.path.clone()));
            self.admit(listed.iter().map(|one| one.path.clone()).collect(), &mut named).await?;
            let usual = named.usual.clone();
            let read = |manifest| self.unusual_files(manifest, usual.clone(), cache.clone());
            let files = stream::iter(listed).map(read).buffer_unordered(READS_AT_ONCE);
            self.admit(files.try_concat().await.map_err(blame_client)?, &mut named).await?;
        }
        if base.is_some_and(|base| base.specs.keys().any(|id| !next.specs.contains_key(id))) {
            for snapshot in &next.snapshots {
                check_specs(&self.manifests(snapshot).await?, snapshot, next)?;
            }
        }
        Ok(named.elsewhere)
    }

    /// Comes before any of them is read.
    async fn admit(&self, paths: Vec<String>, named: &mut Named) -> Result<()> {
        let mut loose = Vec::new();
        for path in paths {
            if has_dotted_part(&path) {
                return Err(denied(format!("the path {path:?} has a part that is `..`")));
            }
            let file = Location::parse(&path)?;
            if !named.usual.iter().any(|folder| holds(folder, &file))
                && named.elsewhere.insert(file.clone())
                && !named.own.iter().any(|folder| holds(folder, &file))
            {
                loose.push(file);
            }
        }
        if loose.is_empty() {
            return Ok(());
        }
        match (self.check_loose(&loose, false).await, self.base) {
            // Files that the table has already, wherever they are, may move to a new manifest.
            (Err(error), Some(base)) if error.kind() == ErrorKind::Denied => {
                let mut new: Vec<_> = loose.into_iter().map(Garbage::from).collect();
                let mut known = Reachable::default();
                Graph::add_all(base, &mut known, &self.endpoint.context).await?;
                known.spare(&mut new);
                let new: Vec<_> = new.into_iter().map(|file| file.location).collect();
                if new.is_empty() { Ok(()) } else { self.check_loose(&new, false).await }
            }
            (checked, _) => checked,
        }
    }

    async fn manifests(&self, snapshot: &SnapshotRecord) -> Result<Vec<ManifestFile>> {
        let Some(path) = &snapshot.manifest_list else {
            return Ok(ManifestList::embedded_in(snapshot)?.manifests);
        };
        let (context, summary) = (&self.endpoint.context, snapshot.summary.clone());
        let file = context.storage().read(&Location::parse(path)?).await?;
        let list = context.compute(move || ManifestList::parse(&file, &summary)).await;
        Ok(list.map_err(|e| e.context(format!("manifest list {path}")))?.manifests)
    }

    /// The paths of a manifest's live files, but for those that plainly lie in `usual`.
    async fn unusual_files(
        &self,
        listed: ManifestFile,
        usual: [Location; 2],
        cache: Arc<ManifestCache>,
    ) -> Result<Vec<String>> {
        let context = &self.endpoint.context;
        let location = Location::parse(&listed.path)?;
        let file = context.storage().read(&location).await?;
        let parse = move || {
            let mut paths = Vec::new();
            cache.live_files(&file, &listed, |path, _| {
                let file = Location::parse(path)?;
                let is_usual = usual.iter().any(|folder| holds(folder, &file));
                paths.extend((!is_usual || has_dotted_part(path)).then(|| path.to_owned()));
                Ok(())
            })?;
            Ok(paths)
        };
        context.compute(parse).await.map_err(|e| e.context(format!("manifest {location}")))
    }
}

/// An object store takes `..` as a name, and we as a step up.
fn has_dotted_part(path: &str) -> bool {
    path.split('/').any(|part| part == "..")
}

fn check_specs(listed: &[ManifestFile], snapshot: &SnapshotRecord, table: &Metadata) -> Result<()> {
    match listed.iter().filter_map(|one| one.spec_id).find(|id| !table.specs.contains_key(id)) {
        Some(id) => Err(Error::invalid(format!(
            "snapshot {} needs the partition spec {id}, which the table would not have",
            snapshot.snapshot_id
        ))),
        None => Ok(()),
    }
}
