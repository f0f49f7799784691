//! Iceberg's metadata as the sweeper sees it.

use std::collections::HashSet;
use std::sync::Arc;

use amoro_api::{Context, Location, Properties, Result};
use amoro_optimizer::sweep::{FileGraph, Links, Reachable};
use bytes::Bytes;

use crate::catalog::HINT;
use crate::manifest::{ManifestFile, ManifestList};
use crate::metadata::SnapshotId;
use crate::state::State;

pub(crate) struct Graph(pub State);

pub(crate) enum Index {
    /// With its snapshot's summary.
    List(Properties),
    Manifest(Box<ManifestFile>),
}

impl Graph {
    /// The manifest lists and the statistics of some snapshots.
    pub fn roots(&self, is_wanted: impl Fn(SnapshotId) -> bool) -> Result<Links<Index>> {
        let (state, mut roots) = (&self.0, Links::default());
        for snapshot in
            state.metadata.snapshots.iter().filter(|snapshot| is_wanted(snapshot.snapshot_id))
        {
            match &snapshot.manifest_list {
                Some(path) => {
                    roots.index(state.paths.resolve(path)?, Index::List(snapshot.summary.clone()))
                }
                None => self.add_manifests(ManifestList::embedded_in(snapshot)?, &mut roots)?,
            }
        }
        for (_, path) in state.metadata.statistics()?.into_iter().filter(|(id, _)| is_wanted(*id)) {
            roots.file(state.paths.resolve(&path)?, None);
        }
        Ok(roots)
    }

    fn add_manifests(&self, list: ManifestList, links: &mut Links<Index>) -> Result<()> {
        for listed in list.manifests {
            let location = self.0.paths.resolve(&listed.path)?;
            match listed.may_have_live_files() {
                true => links.index(location, Index::Manifest(listed.into())),
                false => links.file(location, listed.length.try_into().ok()),
            }
        }
        Ok(())
    }

    /// Adds all that the snapshots of `state` need.
    pub async fn add_all(
        state: &State,
        reachable: &mut Reachable,
        context: &Context,
    ) -> Result<()> {
        let graph = Arc::new(Self(state.clone()));
        reachable.add(reachable.beyond(&graph, graph.roots(|_| true)?, context).await?);
        Ok(())
    }
}

impl FileGraph for Graph {
    type Index = Index;

    fn read(&self, index: Index, file: &Bytes) -> Result<Links<Index>> {
        let (state, mut links) = (&self.0, Links::default());
        match index {
            Index::List(summary) => {
                self.add_manifests(ManifestList::parse(file, &summary)?, &mut links)?
            }
            Index::Manifest(listed) => state.cache.live_files(file, &listed, |path, bytes| {
                state.paths.resolve(path).map(|file| links.file(file, bytes))
            })?,
        }
        Ok(links)
    }
}

/// All that the table needs. `listed` are files among which a Flink job's pending ones may be.
pub(crate) async fn needed(
    state: &State,
    listed: &[Location],
    context: &Context,
) -> Result<Reachable> {
    let graph = Arc::new(Graph(state.clone()));
    let mut roots = graph.roots(|_| true)?;
    for logged in state.metadata.log()? {
        roots.file(state.paths.resolve(&logged.metadata_file)?, None);
    }
    roots.file(state.head.location.clone(), None);
    roots.file(state.location()?.join("metadata").join(HINT), None);

    // A restored job commits these manifests, and so needs their files too.
    let jobs: HashSet<_> = state
        .metadata
        .snapshots
        .iter()
        .filter_map(|snapshot| snapshot.summary.get("flink.job-id"))
        .collect();
    let is_pending = |name: &str| {
        let job = name.split('-').next().unwrap_or_default();
        // A job that has committed nothing yet shows only by the shape of its id.
        let is_job = job.len() == 32 && job.bytes().all(|byte| byte.is_ascii_hexdigit());
        name.ends_with(".avro")
            && (is_job || jobs.iter().any(|job| name.starts_with(&format!("{job}-"))))
    };
    for file in listed.iter().filter(|file| is_pending(file.name())) {
        roots.index(
            file.clone(),
            Index::Manifest(ManifestFile { path: file.to_string(), ..Default::default() }.into()),
        );
    }
    let reachable = Reachable::new(&graph, roots, context).await;
    reachable.map_err(|e| {
        e.context("nothing was deleted, since it is not known which files the table needs")
    })
}
