use std::collections::hash_map::Entry;
use std::sync::Arc;

use amoro_api::{Context, Error, Location, Result};
use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt, stream};

use super::Garbage;

const REQUESTS: usize = 32;

/// A table's metadata, as files that name other files.
pub trait FileGraph: Send + Sync + 'static {
    /// What is needed to read one such file, such as its kind.
    type Index: Send + 'static;

    /// The files that an index file keeps alive. It runs on a worker thread.
    fn read(&self, index: Self::Index, file: &Bytes) -> Result<Links<Self::Index>>;
}

/// Files that are needed.
#[derive(Debug)]
pub struct Links<I>(Vec<(Location, Option<u64>, Option<I>)>);

impl<I> Default for Links<I> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<I> Links<I> {
    /// Adds a file that names no others.
    pub fn file(&mut self, location: Location, bytes: Option<u64>) {
        self.0.push((location, bytes, None));
    }

    /// Adds a file that is to be read for more.
    pub fn index(&mut self, location: Location, index: I) {
        self.0.push((location, None, Some(index)));
    }
}

/// All that some roots lead to.
#[derive(Debug, Default)]
pub struct Reachable {
    pub(super) files: HashMap<Location, Option<u64>>,
}

/// From files with their sizes, for a format that needs no walk to know them.
impl Extend<(Location, Option<u64>)> for Reachable {
    fn extend<T: IntoIterator<Item = (Location, Option<u64>)>>(&mut self, files: T) {
        self.files.extend(files);
    }
}

impl Reachable {
    /// Reads each index file once. One that is missing or damaged is an error.
    pub async fn new<G: FileGraph>(
        graph: &Arc<G>,
        roots: Links<G::Index>,
        context: &Context,
    ) -> Result<Self> {
        Self::default().beyond(graph, roots, context).await
    }

    /// What `roots` lead to and this does not.
    pub async fn beyond<G: FileGraph>(
        &self,
        graph: &Arc<G>,
        roots: Links<G::Index>,
        context: &Context,
    ) -> Result<Self> {
        let (mut found, mut unread) = (Self::default(), Vec::new());
        found.visit(roots, self, &mut unread);
        while !unread.is_empty() {
            let read = |(location, index): (Location, G::Index)| async move {
                let (file, graph) = (context.storage().read(&location).await?, graph.clone());
                let size = file.len() as u64;
                let links = context.compute(move || graph.read(index, &file)).await;
                Ok::<_, Error>((links.map_err(|e| e.context(&location))?, location, size))
            };
            let mut reads =
                stream::iter(std::mem::take(&mut unread)).map(read).buffer_unordered(REQUESTS);
            while let Some((links, location, size)) = reads.try_next().await? {
                found.files.insert(location, Some(size));
                found.visit(links, self, &mut unread);
            }
        }
        Ok(found)
    }

    fn visit<I>(&mut self, links: Links<I>, known: &Self, unread: &mut Vec<(Location, I)>) {
        for (location, bytes, index) in links.0 {
            if !known.contains(&location)
                && let Entry::Vacant(slot) = self.files.entry(location)
            {
                unread.extend(index.map(|index| (slot.key().clone(), index)));
                slot.insert(bytes);
            }
        }
    }

    /// Adds what another walk found.
    pub fn add(&mut self, other: Self) {
        self.files.extend(other.files);
    }

    /// Whether a file is among these, in this very spelling.
    pub fn contains(&self, location: &Location) -> bool {
        self.files.contains_key(location)
    }

    /// Takes these files out of `garbage`.
    pub fn spare(&self, garbage: &mut Vec<Garbage>) {
        garbage.retain(|file| !self.contains(&file.location));
    }

    /// These files, less any that has the name of one in `kept`: it may be that one, spelled
    /// another way.
    pub fn without(&self, kept: &Self) -> Vec<Garbage> {
        let names: HashSet<_> = kept.files.keys().map(Location::name).collect();
        let unused = self.files.iter().filter(|(location, _)| !names.contains(location.name()));
        let mut garbage: Vec<_> = unused
            .map(|(location, bytes)| Garbage { location: location.clone(), bytes: *bytes })
            .collect();
        garbage.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        garbage
    }
}
