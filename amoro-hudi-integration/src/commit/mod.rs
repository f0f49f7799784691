//! Moves instants along the timeline, under the table's lock.

pub(crate) mod files;
mod lock;
pub(crate) mod rollback;
mod safety;
mod traces;

use std::sync::Arc;
use std::time::Duration;

use amoro_api::{Change, Checkpoint, Commit, Context, Error, ErrorKind, Result};
use amoro_optimizer::{Checkpoints, ConflictScope, Places};
use bytes::Bytes;

pub(crate) use safety::{check_allowed, has_partners};
pub(crate) use traces::Traces;

use crate::metadata_table::{self, FileChanges};
use crate::presence::Job;

use crate::state::State;
use crate::support::Need;
use crate::table::HudiTable;
use crate::timeline::Instant;
use crate::timeline::records::CommitMetadata;
use lock::{Lock, Provider};

/// Java holds the lock for this long after it takes a time, so that a slower clock takes a later one.
const CLOCK_SKEW: Duration = Duration::from_millis(200);

/// A table whose lock we hold, and its state since.
pub(crate) struct Locked<'a> {
    pub table: &'a HudiTable,
    pub state: Arc<State>,
    /// It cannot be cancelled.
    pub context: Context,
    lock: Lock,
    last_time: Option<String>,
}

impl<'a> Locked<'a> {
    /// With no checks, as for taking back our own work.
    pub async fn as_it_is(table: &'a HudiTable, context: &Context) -> Result<Self> {
        // Most of the timeline is read here, and so not under the lock.
        Self::take(table, &*table.load(context).await?, context).await
    }

    /// Also drops what the settings give up of the metadata table.
    pub async fn to_change(table: &'a HudiTable, need: Need, context: &Context) -> Result<Self> {
        let before = table.load(context).await?;
        check_allowed(table, &before, need)?;
        metadata_table::check(table, &before, context).await?;
        let mut locked = Self::take(table, &before, context).await?;
        let prepare = async {
            check_allowed(table, &locked.state, need)?;
            // Before anything is dropped for a change that our clock would not allow.
            locked.state.clock.after(locked.state.timeline.latest_time()).await?;
            metadata_table::prepare(&mut locked).await
        };
        match prepare.await {
            Ok(()) => Ok(locked),
            Err(error) => locked.release(Err(error)).await,
        }
    }

    async fn take(table: &'a HudiTable, before: &State, context: &Context) -> Result<Self> {
        if Provider::of(&before.config, &before.settings)?.0 == Provider::Storage {
            let folder = before.config.meta(".locks");
            table
                .is_atomic
                .get_or_try_init(|| context.storage().check_atomic_create(&folder))
                .await?;
        }
        let lock = Lock::take(&before.config, &before.settings, context).await?;
        let context = context.uncancellable();
        match table.load(&context).await {
            Ok(state) => Ok(Self { table, state, context, lock, last_time: None }),
            Err(error) => {
                lock.release().await;
                Err(error)
            }
        }
    }

    /// Passes `result` on.
    pub async fn release<T>(self, result: Result<T>) -> Result<T> {
        if self.last_time.is_some() && has_partners(self.table, &self.state).unwrap_or(false) {
            tokio::time::sleep(CLOCK_SKEW).await;
        }
        self.lock.release().await;
        result
    }

    pub async fn reload(&mut self) -> Result<()> {
        self.state = self.table.load(&self.context).await?;
        Ok(())
    }

    /// Fails if the lock was lost.
    pub async fn confirm(&mut self) -> Result<()> {
        self.lock.confirm().await
    }

    /// Later than all on the timeline.
    pub async fn new_time(&mut self) -> Result<String> {
        let latest =
            self.state.timeline.latest_time().max(self.last_time.as_deref().unwrap_or_default());
        let time = self.state.clock.after(latest).await?;
        self.confirm().await?;
        Ok(self.last_time.insert(time).clone())
    }

    /// The heartbeat comes first, so that the instant is never seen without one.
    pub async fn request(
        &mut self,
        time: &str,
        action: &str,
        job: &Job,
        plan: Bytes,
    ) -> Result<()> {
        files::beat(&self.state.config, time, job, &self.context)
            .await
            .map_err(|e| e.with_retryable(false))?;
        files::put_requested(&self.state.config, time, action, plan, &self.context).await
    }

    /// The pending write or service at `time`, if `job` still has it.
    pub fn own(&self, time: &str, job: &str) -> Option<Instant> {
        self.state.timeline.write(time).filter(|instant| instant.is_held_by(job)).cloned()
    }

    /// As [`own`](Self::own), for one that is to complete.
    pub fn still_own(&self, time: &str, job: &str) -> Result<Instant> {
        let is_rolled_back = self.state.rollback_of(time).is_some();
        let instant =
            self.own(time, job).filter(|instant| instant.inflight.is_some() && !is_rolled_back);
        instant.ok_or_else(|| {
            Error::conflict(format!(
                "the instant {time} was rolled back or taken over by another writer; nothing was lost, run again"
            ))
        })
    }

    /// Fails if a write that `is_new` comes nearer to `ours` than the settings allow.
    pub fn check_scope(&self, ours: &Places, is_new: impl Fn(&Instant) -> bool) -> Result<()> {
        let scope = ConflictScope::new(&self.state.settings)?;
        let others = self.state.timeline.completed_writes().filter(|write| is_new(write));
        let clash = others
            .filter_map(|write| self.state.commits.get(&write.time))
            .find_map(|commit| scope.clash(ours, &commit.places()));
        clash.map_or(Ok(()), |reason| Err(Error::conflict(reason)))
    }

    /// The commit point, after the metadata table's. After an error that is retryable, the instant
    /// may have completed.
    pub async fn complete(
        &mut self,
        time: &str,
        action: &str,
        content: Bytes,
        changes: &FileChanges,
    ) -> Result<()> {
        let prepare = async {
            metadata_table::record(self, time, changes).await?;
            self.new_time().await
        };
        let end = prepare.await.map_err(|e| e.with_retryable(false))?;
        files::put_completed(&self.state.config, (time, &end), action, content, &self.context).await
    }

    /// Completes a write or a service that made files.
    pub async fn commit(
        &mut self,
        instant: &Instant,
        mut metadata: CommitMetadata,
        checkpoint: Option<&Checkpoint>,
        mut change: Change,
    ) -> Result<Commit> {
        let mut checkpoints = self.state.checkpoints();
        checkpoints.record(checkpoint);
        metadata.extra_metadata.extend(checkpoints.to_properties(Checkpoints::PREFIX));
        let time = &instant.time;
        let content = metadata.encode(&self.state.config)?;
        change.snapshot = Some(time.clone());
        change.parent = self.state.timeline.head();
        change.files_added = metadata.stats().count() as u64;
        match self.complete(time, &instant.action, content, &FileChanges::of(&metadata)).await {
            Ok(()) => Ok(Commit::Committed(change)),
            Err(error) if error.is_retryable() => Ok(Commit::Unknown(format!(
                "the instant {time} may or may not have completed, and no file was deleted: {error}"
            ))),
            Err(error) => Err(error),
        }
    }
}

/// Makes an error of the kind `Conflict` an outcome.
pub(crate) fn or_conflict(result: Result<Commit>) -> Result<Commit> {
    match result {
        Err(error) if error.kind() == ErrorKind::Conflict => {
            Ok(Commit::Conflict(error.to_string()))
        }
        other => other,
    }
}
