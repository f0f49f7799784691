//! A table as of one metadata file.

use std::sync::Arc;

use amoro_api::{Context, Error, Location, Result, Settings};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use rayon::prelude::*;

use crate::catalog::Head;
use crate::index::FileIndex;
use crate::manifest::{Manifest, ManifestCache, ManifestFile, ManifestList};
use crate::metadata::{Metadata, SnapshotRecord};
use crate::paths::Paths;

/// Manifests that are fetched together, and then parsed together.
const MANIFESTS_AT_ONCE: usize = 16;

#[derive(Clone)]
pub(crate) struct State {
    pub head: Head,
    pub metadata: Arc<Metadata>,
    pub paths: Paths,
    pub settings: Settings,
    pub cache: Arc<ManifestCache>,
}

enum Fetched {
    Cached(Arc<Manifest>),
    Read(Bytes, Location, Box<ManifestFile>),
}

impl State {
    /// Where the table is now.
    pub fn location(&self) -> Result<Location> {
        self.paths.resolve(&self.metadata.location)
    }

    /// A copy keeps its original's UUID, so the place is part of a table's identity.
    pub fn identity(&self) -> Result<String> {
        Ok(format!("{}@{}", self.metadata.uuid.as_deref().unwrap_or_default(), self.location()?))
    }

    pub async fn manifest_list(
        &self,
        snapshot: Option<&SnapshotRecord>,
        context: &Context,
    ) -> Result<ManifestList> {
        let mut list = ManifestList::default();
        let Some(snapshot) = snapshot else { return Ok(list) };
        match (&snapshot.manifest_list, &snapshot.manifests) {
            (Some(path), _) => {
                let location = self.paths.resolve(path)?;
                let (file, summary) =
                    (context.storage().read(&location).await?, snapshot.summary.clone());
                let parse = move || {
                    ManifestList::parse(&file).and_then(|list| check_complete(list, &summary))
                };
                list = context
                    .compute(parse)
                    .await
                    .map_err(|e| e.context(format!("manifest list {location}")))?;
            }
            (None, Some(paths)) => list.manifests.extend(
                paths.iter().map(|path| ManifestFile { path: path.clone(), ..Default::default() }),
            ),
            (None, None) => return Err(Error::corrupt("a snapshot has no manifest list")),
        }
        list.manifests.retain(ManifestFile::may_have_live_files);
        Ok(list)
    }

    pub async fn manifests(
        &self,
        listed: &[ManifestFile],
        context: &Context,
    ) -> Result<Vec<Arc<Manifest>>> {
        let fetch = |listed: ManifestFile| async move {
            if let Some(cached) = self.cache.get(&listed.path) {
                return Ok::<_, Error>(Fetched::Cached(cached));
            }
            let location = self.paths.resolve(&listed.path)?;
            Ok(Fetched::Read(context.storage().read(&location).await?, location, Box::new(listed)))
        };
        let load = |listed: Vec<ManifestFile>| async move {
            let fetched = futures::future::try_join_all(listed.into_iter().map(fetch)).await?;
            let (cache, metadata) = (self.cache.clone(), self.metadata.clone());
            let parse = move |fetched| match fetched {
                Fetched::Cached(manifest) => Ok(manifest),
                Fetched::Read(file, location, listed) => cache
                    .parse(&file, &listed, &metadata)
                    .map_err(|e| e.context(format!("manifest {location}"))),
            };
            context
                .compute(move || fetched.into_par_iter().map(parse).collect::<Result<Vec<_>>>())
                .await
        };
        let lots: Vec<_> = listed.chunks(MANIFESTS_AT_ONCE).map(<[_]>::to_vec).collect();
        stream::iter(lots).map(load).buffered(2).try_concat().await
    }

    /// The live files of a snapshot.
    pub async fn files(
        &self,
        snapshot: Option<&SnapshotRecord>,
        context: &Context,
    ) -> Result<Arc<FileIndex>> {
        let manifests = self
            .manifests(&self.manifest_list(snapshot, context).await?.manifests, context)
            .await?;
        self.cache.keep(&manifests);
        let metadata = self.metadata.clone();
        context.compute(move || FileIndex::new(&manifests, metadata).map(Arc::new)).await
    }
}

/// A list that was cut between two blocks still parses. Some writers' totals drift, so only a list
/// that has nothing at all, or has lost all of its deletes, is refused.
fn check_complete(list: ManifestList, summary: &amoro_api::Properties) -> Result<ManifestList> {
    let is_positive = |key: &str| {
        summary.get(key).and_then(|count| count.parse::<i64>().ok()).is_some_and(|count| count > 0)
    };
    let lacks =
        |deletes: bool| !list.manifests.iter().any(|manifest| manifest.holds_deletes == deletes);
    if (lacks(false) && is_positive("total-data-files"))
        || (lacks(true) && is_positive("total-delete-files") && is_positive("added-delete-files"))
    {
        return Err(Error::corrupt("it is cut short: it lacks files that its snapshot counts"));
    }
    Ok(list)
}
