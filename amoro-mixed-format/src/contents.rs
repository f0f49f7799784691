//! The files that make up the table's rows.

use std::collections::BTreeMap;

use amoro_api::{Context, Error, Result};
use amoro_iceberg_integration::store::StoreFile;
use amoro_optimizer::Scalar;
use serde::{Deserialize, Serialize};

use crate::names::{self, Name};
use crate::node::Node;
use crate::optimized::Optimized;
use crate::state::{Pair, State};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    Base,
    Inserts,
    Deletes,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct File {
    pub stored: StoreFile,
    pub role: Role,
    pub node: Node,
    pub transaction: i64,
}

impl File {
    pub fn of_base(state: &State, stored: StoreFile) -> Result<Self> {
        let mut name = Name::parse(&stored.path);
        // Hive may have files that were named for another table, such as before an undone upgrade.
        if name.is_some() && state.is_hive {
            let file = state.base.resolve(&stored.path)?;
            let root = state.base.location()?.parent();
            name = name.filter(|_| file.relative_to(&root).is_some());
        }
        if name.is_some_and(|name| ![names::BASE, names::INSERTS].contains(&name.kind)) {
            return Err(misplaced(&stored, "base"));
        }
        let (node, transaction) =
            name.map_or((Node::ROOT, 0), |name| (name.node, name.transaction));
        Ok(Self { stored, role: Role::Base, node, transaction })
    }

    pub fn of_changes(stored: StoreFile) -> Result<Self> {
        let name = Name::parse(&stored.path);
        let role = match name.map_or(names::INSERTS, |name| name.kind) {
            names::INSERTS | names::BASE => Role::Inserts,
            names::DELETES => Role::Deletes,
            _ => return Err(misplaced(&stored, "change")),
        };
        let reserved = name.map(|name| name.transaction).filter(|id| *id > 0);
        let node = name.map_or(Node::ROOT, |name| name.node);
        let transaction = reserved.unwrap_or(stored.sequence);
        Ok(Self { stored, role, node, transaction })
    }

    pub fn has_rows(&self) -> bool {
        self.role != Role::Deletes
    }

    pub fn is_change(&self) -> bool {
        self.role != Role::Base
    }

    /// Whether a record of the file `deletes` can remove one of its rows, wherever the two are.
    pub fn yields_to(&self, deletes: &Self) -> bool {
        deletes.transaction > self.transaction
            || (deletes.transaction == self.transaction && self.is_change())
    }
}

fn misplaced(file: &StoreFile, store: &str) -> Error {
    Error::unsupported(format!(
        "the {store} store lists {} as data, and by its name it is something else",
        file.path
    ))
}

/// Files by their partition's values. One path can stand for two, since null is spelled `null`.
pub(crate) fn by_values<'a>(
    files: impl IntoIterator<Item = &'a File>,
) -> BTreeMap<&'a [Scalar], Vec<&'a File>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for file in files {
        groups.entry(&file.stored.partition[..]).or_default().push(file);
    }
    groups
}

/// Tells two lists of files apart, also by their position deletes.
pub(crate) fn digest<'a>(files: impl IntoIterator<Item = &'a File>) -> String {
    let paths = files.into_iter().flat_map(|File { stored, .. }| {
        stored.deletes.iter().map(|delete| &delete.path).chain([&stored.path])
    });
    let hash = |path: &String| murmur3::murmur3_x64_128(&mut path.as_bytes(), 0).unwrap_or(0);
    format!("{:x}", paths.map(hash).fold(0, u128::wrapping_add))
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Contents {
    /// By path: the base files, and then the change files that they do not hold yet.
    pub partitions: BTreeMap<String, Vec<File>>,
    /// The other change files.
    pub merged: Vec<File>,
    pub optimized: Optimized,
}

impl Contents {
    pub async fn read(state: &State, at: Pair<'_>, context: &Context) -> Result<Self> {
        let changes = async {
            match &state.change {
                Some(change) => change.files(at.change, context).await,
                None => Ok(Vec::new()),
            }
        };
        let (base, changes, optimized) = futures::try_join!(
            state.base.files(at.base, context),
            changes,
            Optimized::read(state, at.base, context)
        )?;
        let state = state.clone();
        let mut contents = Self { optimized, ..Self::default() };
        let sort = move || {
            contents.add(&state, base.into_iter().map(|file| File::of_base(&state, file)))?;
            contents.add(&state, changes.into_iter().map(File::of_changes))?;
            contents.check_fallback().map(|()| contents)
        };
        context.compute(sort).await
    }

    pub fn add(&mut self, state: &State, files: impl Iterator<Item = Result<File>>) -> Result<()> {
        let mut last: Option<(Vec<Scalar>, String)> = None;
        for file in files {
            let file = file?;
            let values = &file.stored.partition;
            let (_, path) = match &mut last {
                Some(known) if known.0 == *values => known,
                other => other.insert((values.clone(), state.path_of(values)?)),
            };
            match file.is_change() && file.stored.sequence <= self.optimized.of(path) {
                true => self.merged.push(file),
                false => self.partitions.entry(path.clone()).or_default().push(file),
            }
        }
        Ok(())
    }

    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.partitions.values().flatten()
    }

    pub fn of(&self, path: &str) -> &[File] {
        self.partitions.get(path).map_or(&[], Vec::as_slice)
    }

    /// Base files name the last transaction that they hold, which shows a sequence that was lost.
    fn check_fallback(&self) -> Result<()> {
        for (path, files) in self.partitions.iter().filter(|_| self.optimized.is_fallback) {
            let base = files.iter().filter(|file| !file.is_change());
            let held = base.map(|file| file.transaction).max().unwrap_or(0);
            if files.iter().any(|file| file.is_change() && file.stored.sequence <= held) {
                return Err(Error::corrupt(format!(
                    "the base store holds changes up to {held} in the partition `{path}`, and the snapshot that said so is gone; restore the store's metadata from before another tool expired it"
                )));
            }
        }
        Ok(())
    }
}
