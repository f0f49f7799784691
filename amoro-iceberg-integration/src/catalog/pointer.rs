//! The pointer by which a catalog or a folder names a table's current metadata file.

use amoro_api::{Action, Context, Error, Location, Properties, Result, StorageAccess};
use async_trait::async_trait;
use bytes::Bytes;

use super::Neighbours;
use crate::commit::NextMetadata;
use crate::metadata::{parse_raw, properties_of};
use crate::state::State;

/// A table's current metadata file.
#[derive(Clone)]
pub(crate) struct Head {
    pub location: Location,
    /// The location as a catalog spells it.
    pub pointer: Option<String>,
    /// The metadata, if the catalog sent it along.
    pub inline: Option<Bytes>,
}

impl Head {
    #[allow(dead_code, reason = "a build may have no catalog that stores pointers")]
    pub fn at(pointer: String) -> Result<Self> {
        Ok(Self { location: Location::parse(&pointer)?, pointer: Some(pointer), inline: None })
    }

    /// A file that no catalog names.
    pub fn of_file(location: Location) -> Self {
        Self { location, pointer: None, inline: None }
    }

    pub async fn properties(&self, context: &Context) -> Result<Properties> {
        let file = self.read(context).await?;
        context
            .compute(move || properties_of(&parse_raw(&file)?))
            .await
            .map_err(|e| e.context(&self.location))
    }

    pub async fn read(&self, context: &Context) -> Result<Bytes> {
        match &self.inline {
            Some(bytes) => Ok(bytes.clone()),
            None => context.storage().read(&self.location).await,
        }
    }
}

/// How an attempt to move a pointer ended.
pub(crate) enum Swap {
    Done,
    /// The pointer had moved.
    Lost,
    /// The attempt certainly changed nothing.
    Refused(Error),
    /// It may have landed, or may still land.
    Unknown(Error),
}

impl From<Error> for Swap {
    /// For an error of the very request that moves the pointer.
    fn from(error: Error) -> Self {
        if error.is_retryable() { Self::Unknown(error) } else { Self::Refused(error) }
    }
}

#[async_trait]
pub(crate) trait Pointer: Send + Sync {
    async fn current(&self, context: &Context) -> Result<Head>;

    /// The folder whose files say which one is current, if no catalog does.
    fn folder(&self) -> Option<&Location> {
        None
    }

    /// Makes `next` current, if `base` still is.
    async fn swap(&self, base: &State, next: &NextMetadata, context: &Context) -> Swap;

    /// The other tables that can be seen from here.
    async fn neighbours(&self, context: &Context) -> Neighbours;

    /// The name of another table whose current metadata is in this `folder` too, if that is quick to tell.
    async fn twin(&self, _folder: &Location) -> Result<Option<String>> {
        Ok(None)
    }

    /// Tidies up after a swap that landed. It cannot fail the commit.
    async fn settle(&self, _context: &Context) {}

    fn check_writable(&self, _state: &State) -> Result<()> {
        Ok(())
    }

    /// Fails if two writers could both win a swap. It may write a file of its own to find out.
    async fn check_atomic(&self, _context: &Context) -> Result<()> {
        Ok(())
    }

    fn access(&self) -> StorageAccess {
        StorageAccess::default()
    }

    /// False if a server writes the metadata files, and so their log.
    fn keeps_our_log(&self) -> bool {
        true
    }

    /// Whether the table is in S3 Tables, which has maintenance of its own.
    fn is_managed(&self) -> bool {
        false
    }

    /// Why an action must not run on this table.
    fn forbids(&self, action: &Action) -> Option<String> {
        let reason = match action {
            Action::ExpireSnapshots(_) | Action::RemoveOrphans(_) => {
                "S3 Tables expires snapshots and deletes files itself; set that in its maintenance configuration"
            }
            Action::CreateTags(_) => {
                "S3 Tables stops expiring the snapshots of a table that has tags"
            }
            _ => return None,
        };
        self.is_managed().then(|| reason.into())
    }
}
