//! A table as of one metadata file.

use std::sync::Arc;

use amoro_api::{Action, Context, Error, Location, Plan, Property, Result, Settings};
use amoro_optimizer::Spill;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use rayon::prelude::*;

use crate::catalog::Head;
use crate::index::FileIndex;
use crate::manifest::{Manifest, ManifestCache, ManifestFile, ManifestList};
use crate::metadata::{MAIN, Metadata, SnapshotRecord};
use crate::paths::Paths;
use crate::settings::{DATA_PATH, METADATA_PATH};

/// Manifests that are fetched together, and then parsed together.
const MANIFESTS_AT_ONCE: usize = 16;

#[derive(Clone)]
pub(crate) struct State {
    pub head: Head,
    pub metadata: Arc<Metadata>,
    pub paths: Paths,
    pub settings: Settings,
    pub cache: Arc<ManifestCache>,
    /// The branch that is worked on.
    pub branch: String,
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
        let branch = if self.branch == MAIN { String::new() } else { format!("#{}", self.branch) };
        Ok(format!(
            "{}@{}{branch}",
            self.metadata.uuid.as_deref().unwrap_or_default(),
            self.location()?
        ))
    }

    /// The head of the branch.
    pub fn snapshot(&self) -> Option<&SnapshotRecord> {
        self.metadata.head_of(&self.branch)
    }

    /// The head of the branch and its retained ancestors, newest first.
    pub fn ancestry(&self) -> impl Iterator<Item = &SnapshotRecord> {
        self.metadata.ancestry(&self.branch)
    }

    /// The snapshot that a user named, or the head of the branch.
    pub fn find_snapshot(&self, name: Option<&str>) -> Result<Option<&SnapshotRecord>> {
        name.map_or(Ok(self.snapshot()), |name| self.metadata.find_snapshot(name).map(Some))
    }

    /// A plan on the head of the branch, with no tasks yet.
    pub fn new_plan(&self, action: impl Into<Action>) -> Result<Plan> {
        let base = self.snapshot().map(|snapshot| snapshot.snapshot_id.to_string());
        Ok(Plan::new(self.identity()?, base, action.into()))
    }

    pub fn check_plan(&self, plan: &Plan) -> Result<()> {
        match self.identity()? {
            ours if ours == plan.table => Ok(()),
            ours => Err(Error::invalid(format!(
                "the plan is for the table {}, not for {ours}",
                plan.table
            ))),
        }
    }

    /// The recorded folder for new data and delete files.
    pub fn data_folder(&self) -> Result<String> {
        let custom = self.settings.get(&DATA_PATH).value;
        self.paths.folder_for_writing(&self.metadata, &custom, "data")
    }

    /// The recorded folder for new metadata.
    pub fn metadata_folder(&self) -> Result<String> {
        let custom = self.settings.get(&METADATA_PATH).value;
        self.paths.folder_for_writing(&self.metadata, &custom, "metadata")
    }

    /// False if the table does not own its files. No other setting overrules its own `false`.
    pub fn may_delete(&self) -> Result<bool> {
        self.settings.flag_unless_vetoed(&Property::GC_ENABLED)
    }

    pub async fn manifest_list(
        &self,
        snapshot: Option<&SnapshotRecord>,
        context: &Context,
    ) -> Result<ManifestList> {
        let Some(snapshot) = snapshot else { return Ok(ManifestList::default()) };
        let mut list = match &snapshot.manifest_list {
            Some(path) => {
                let location = self.paths.resolve(path)?;
                let summary = snapshot.summary.clone();
                let file = context.storage().read(&location).await?;
                let parsed = context.compute(move || ManifestList::parse(&file, &summary)).await;
                parsed.map_err(|e| e.context(format!("manifest list {location}")))?
            }
            None => ManifestList::embedded_in(snapshot)?,
        };
        list.manifests.retain(ManifestFile::may_have_live_files);
        Ok(list)
    }

    pub async fn manifests(
        &self,
        listed: &[ManifestFile],
        context: &Context,
    ) -> Result<Vec<Arc<Manifest>>> {
        let fetch = |listed: ManifestFile| async move {
            if let Some(cached) = self.cache.get(&listed) {
                return Ok::<_, Error>(Fetched::Cached(cached));
            }
            let location = self.paths.resolve(&listed.path)?;
            Ok(Fetched::Read(context.storage().read(&location).await?, location, Box::new(listed)))
        };
        let spill = &Spill::for_metadata(context);
        let load = |listed: Vec<ManifestFile>| async move {
            let fetched = futures::future::try_join_all(listed.into_iter().map(fetch)).await?;
            let cache = self.cache.clone();
            let metadata = self.metadata.clone();
            let spill = spill.clone();
            let parse = move |fetched| match fetched {
                Fetched::Cached(manifest) => Ok(manifest),
                Fetched::Read(file, location, listed) => cache
                    .parse(&file, &listed, &metadata, &spill)
                    .map_err(|e| e.context(format!("manifest {location}"))),
            };
            context
                .compute(move || fetched.into_par_iter().map(parse).collect::<Result<Vec<_>>>())
                .await
        };
        let lots: Vec<_> = listed.chunks(MANIFESTS_AT_ONCE).map(<[_]>::to_vec).collect();
        stream::iter(lots).map(load).buffered(2).try_concat().await
    }

    /// The files of the manifests that a snapshot wrote, among which are all that it added.
    pub async fn files_added_by(
        &self,
        snapshot: &SnapshotRecord,
        context: &Context,
    ) -> Result<FileIndex> {
        let mut listed = self.manifest_list(Some(snapshot), context).await?.manifests;
        listed.retain(|manifest| {
            manifest.added_snapshot_id.is_none_or(|id| id == snapshot.snapshot_id as i64)
        });
        FileIndex::new(&self.manifests(&listed, context).await?, self.metadata.clone())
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
