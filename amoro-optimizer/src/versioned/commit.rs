//! Makes the next version, and learns for certain whether it landed.

use std::collections::HashSet;
use std::time::Duration;

use amoro_api::{Change, Checkpoint, Commit, Context, Error, ErrorKind, Moment, Result};

use super::table::snapshot_id;
use super::{ListedFile, Version, VersionedTable};
use crate::Checkpoints;

const ATTEMPTS: u32 = 30;
/// The length of [`Version::commits`].
const REMEMBERED: usize = 100;

impl VersionedTable {
    pub(super) fn check_identity(&self, planned_for: &str) -> Result<()> {
        if planned_for == self.identity {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the plan is for the table {planned_for}, not for {}",
            self.identity
        )))
    }

    /// Commits `added` in place of `removed`. An `Err` means that nothing was committed.
    pub(super) async fn swap(
        &self,
        operation: &str,
        removed: &[ListedFile],
        added: &[ListedFile],
        checkpoint: Option<&Checkpoint>,
        context: &Context,
    ) -> Result<Commit> {
        self.is_atomic
            .get_or_try_init(|| context.storage().check_atomic_create(&self.location))
            .await?;
        let going: HashSet<_> = removed.iter().map(|file| &file.name).collect();
        for attempt in 0..ATTEMPTS {
            let (base, mut next) = self.latest(context).await?;
            let mut checkpoints = Checkpoints::from(next.checkpoints);
            if checkpoints.repetition(checkpoint).is_some() {
                return Ok(Commit::Unneeded);
            }
            checkpoints.record(checkpoint);
            next.checkpoints = checkpoints.into();
            let id = uuid::Uuid::new_v4().simple().to_string();
            let number = base.saturating_add(1);
            let before = next.files.len();
            next.files.retain(|file| !going.contains(&file.name));
            if before - next.files.len() != removed.len() {
                return Ok(Commit::Conflict(
                    "another compaction has replaced some of the files; run again".into(),
                ));
            }
            next.files.extend_from_slice(added);
            next.commits.drain(..next.commits.len().saturating_sub(REMEMBERED - 1));
            next.commits.push(id.clone());
            next.timestamp_ms = next.timestamp_ms.max(Moment::NOW.timestamp_ms());
            next.operation = operation.into();

            let unknown = |error: Error| {
                Commit::Unknown(format!(
                    "version {number} may or may not have landed, and no file was deleted: {error}"
                ))
            };
            let answer = self.log.create(number, &next, context).await;
            match (self.has_landed(number, &id, context).await, answer) {
                (Ok(Some(true)), _) => {
                    let mut change = Change::default();
                    (change.snapshot, change.parent) = (snapshot_id(number), snapshot_id(base));
                    change.files_removed = removed.len() as u64;
                    change.files_added = added.len() as u64;
                    return Ok(Commit::Committed(change));
                }
                (Err(error), _) => return Ok(unknown(error)),
                (Ok(None), Ok(())) => {
                    return Ok(unknown(Error::corrupt("the log does not list it")));
                }
                (Ok(None), Err(error)) if error.is_retryable() => return Ok(unknown(error)),
                (Ok(None), Err(error)) if error.kind() != ErrorKind::AlreadyExists => {
                    return Err(error);
                }
                (Ok(Some(false)), _) if !self.is_anothers(number, &id, context).await? => {
                    return Ok(Commit::Conflict(
                        "other writers passed this one, and expired its base; run again".into(),
                    ));
                }
                (Ok(_), _) => {}
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..4 << attempt.min(7)))).await;
        }
        Ok(Commit::Conflict(format!(
            "other writers won the commit {ATTEMPTS} times in a row; run again"
        )))
    }

    /// False if the number had expired, so that ours may have stood under it. An expiry can take such
    /// a version for history and delete its files, so those must never be offered again.
    async fn is_anothers(&self, number: u64, id: &String, context: &Context) -> Result<bool> {
        match self.log.read(number, context).await {
            Ok(version) if version.commits.last() != Some(id) => Ok(true),
            Ok(_) => self.log.remove(number, context).await.map(|()| false),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// `None` while the number is still free. The store's own answer proves nothing: it can be lost,
    /// or be that to a client's retry.
    async fn has_landed(
        &self,
        number: u64,
        id: &String,
        context: &Context,
    ) -> Result<Option<bool>> {
        let (latest, Version { commits, .. }) = self.latest(context).await?;
        match latest.checked_sub(number) {
            Some(since) if since >= commits.len() as u64 => {
                Err(Error::new(ErrorKind::Storage, "the log no longer tells who made it"))
            }
            since => Ok(since.map(|_| commits.contains(id))),
        }
    }
}
