//! Where a table keeps what, and the reading of its small JSON files.

use amoro_api::internal::unless_missing;
use amoro_api::{Context, Error, Location, Result};
use amoro_optimizer::sweep::start_over;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::schema::TableSchema;
use crate::snapshot::Snapshot;

pub(crate) const MAIN: &str = "main";
pub(crate) const REQUESTS: usize = 16;

/// One branch of a table. Branches share their manifests and data files.
#[derive(Debug, Clone)]
pub(crate) struct Folder {
    pub root: Location,
    /// The branch's schemas, snapshots, tags and consumers.
    pub own: Location,
}

/// A name from the table's metadata or from a user must not lead out of its folder.
pub(crate) fn child(folder: &Location, name: &str) -> Result<Location> {
    if matches!(name, "" | "." | "..") || name.contains('/') {
        return Err(Error::invalid(format!("`{name}` cannot be the name of a file in {folder}")));
    }
    Ok(folder.join(name))
}

impl Folder {
    pub fn main(root: &Location) -> Self {
        Self { root: root.clone(), own: root.clone() }
    }

    pub fn branch(&self, name: &str) -> Result<Self> {
        let own = if name == MAIN {
            self.root.clone()
        } else {
            child(&self.root.join("branch"), &format!("branch-{name}"))?
        };
        Ok(Self { root: self.root.clone(), own })
    }

    /// The file `KIND/KIND-NAME`.
    pub fn file(&self, kind: &str, name: impl std::fmt::Display) -> Result<Location> {
        child(&self.own.join(kind), &format!("{kind}-{name}"))
    }

    pub fn manifest(&self, name: &str) -> Result<Location> {
        child(&self.root.join("manifest"), name)
    }

    /// The names of all files of a kind, sorted.
    pub async fn names(&self, kind: &str, context: &Context) -> Result<Vec<String>> {
        let files = context.storage().list(&self.own.join(kind)).await?.0;
        let prefix = format!("{kind}-");
        let mut names: Vec<_> =
            files.iter().filter_map(|name| Some(name.strip_prefix(&prefix)?.to_owned())).collect();
        names.sort();
        Ok(names)
    }

    pub async fn ids(&self, kind: &str, context: &Context) -> Result<Vec<i64>> {
        let mut ids: Vec<_> =
            self.names(kind, context).await?.iter().filter_map(|name| name.parse().ok()).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    pub async fn is_table(&self, context: &Context) -> Result<bool> {
        let is_file = self.own.local_path().is_some_and(|path| path.is_file());
        Ok(!is_file && !self.ids("schema", context).await?.is_empty())
    }

    /// All but the main one.
    pub async fn branches(&self, context: &Context) -> Result<Vec<String>> {
        let folders = context.storage().list(&self.root.join("branch")).await?.1;
        Ok(folders
            .iter()
            .filter_map(|name| Some(name.strip_prefix("branch-")?.to_owned()))
            .collect())
    }

    pub async fn json(
        &self,
        kind: &str,
        name: impl std::fmt::Display,
        context: &Context,
    ) -> Result<Value> {
        let file = self.file(kind, name)?;
        let json = serde_json::from_slice(&context.storage().read(&file).await?);
        json.map_err(|e| Error::corrupt(format!("{file} is not JSON (line {})", e.line())))
    }

    pub async fn schema(&self, id: i64, context: &Context) -> Result<TableSchema> {
        let about = |e: Error| e.context(format!("schema {id} of {}", self.root));
        TableSchema::parse(self.json("schema", id, context).await?).map_err(about)
    }

    /// A `snapshot` by its id, or a `tag` by its name.
    pub async fn snapshot(
        &self,
        kind: &str,
        name: impl std::fmt::Display,
        context: &Context,
    ) -> Result<Snapshot> {
        let file = self.file(kind, name)?;
        Snapshot::parse(&context.storage().read(&file).await?).map_err(|e| e.context(file))
    }

    pub async fn hint(&self, name: &str, context: &Context) -> Result<Option<i64>> {
        let hint =
            unless_missing(context.storage().read(&self.own.join("snapshot").join(name)).await)?;
        Ok(hint.and_then(|bytes| std::str::from_utf8(&bytes).ok()?.trim().parse().ok()))
    }

    /// A hint may lag, so a failure is none of the commit's.
    pub async fn write_hint(&self, name: &str, id: i64, context: &Context) {
        let folder = self.own.join("snapshot");
        let storage = context.storage();
        // Hadoop refuses a local file whose checksum file is stale.
        if folder.local_path().is_some() {
            storage.discard(&[folder.join(&format!(".{name}.crc"))]).await;
        }
        if let Err(error) = storage.write(&folder.join(name), id.to_string()).await {
            tracing::warn!("the hint {name} lags until it is next written: {error}");
        }
    }

    pub async fn latest(&self, context: &Context) -> Result<Option<Snapshot>> {
        let exists = async |id: i64| {
            Ok::<_, Error>(context.storage().size(&self.file("snapshot", id)?).await?.is_some())
        };
        // Expiry goes from the oldest up, so a snapshot that outlives the lack of the next is the last.
        if let Some(id) = self.hint("LATEST", context).await?
            && !exists(id.saturating_add(1)).await?
            && let Some(latest) = unless_missing(self.snapshot("snapshot", id, context).await)?
        {
            return Ok(Some(latest));
        }
        start_over(|| async {
            match self.ids("snapshot", context).await?.pop() {
                Some(id) => self.snapshot("snapshot", id, context).await.map(Some),
                None => Ok(None),
            }
        })
        .await
    }

    /// Oldest first.
    pub async fn snapshots(&self, context: &Context) -> Result<Vec<Snapshot>> {
        start_over(|| async {
            // A listing beside a commit and an expiry can miss both the old and the new one.
            let latest = self.latest(context).await?;
            let mut ids = self.ids("snapshot", context).await?;
            ids.extend(latest.map(|latest| latest.id).filter(|id| ids.last() < Some(id)));
            stream::iter(ids)
                .map(|id| self.snapshot("snapshot", id, context))
                .buffered(REQUESTS)
                .try_collect()
                .await
        })
        .await
    }

    pub async fn tags(&self, context: &Context) -> Result<Vec<(String, Snapshot)>> {
        start_over(|| async {
            let read = |name: String| async move {
                Ok((name.clone(), self.snapshot("tag", name, context).await?))
            };
            stream::iter(self.names("tag", context).await?)
                .map(read)
                .buffered(REQUESTS)
                .try_collect()
                .await
        })
        .await
    }

    /// Each with the next snapshot that it will read.
    pub async fn consumers(&self, context: &Context) -> Result<Vec<(String, i64)>> {
        let mut consumers = Vec::new();
        for name in self.names("consumer", context).await? {
            let next = self.json("consumer", &name, context).await?["nextSnapshot"].as_i64();
            let lacking = || Error::corrupt(format!("the consumer `{name}` has no next snapshot"));
            let next = next.ok_or_else(lacking)?;
            consumers.push((name, next));
        }
        Ok(consumers)
    }
}
