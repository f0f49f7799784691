//! The instant of a write, from its request to its commit or its rollback.

use std::sync::Arc;
use std::time::Duration;

use amoro_api::{Change, Checkpoint, Commit, Context, Error, Result};
use amoro_optimizer::Places;
use bytes::Bytes;
use serde_json::Value;
use tokio::task::JoinSet;

use crate::commit::{Locked, files};
use crate::presence::Job;
use crate::state::State;
use crate::support::Need;
use crate::table::HudiTable;
use crate::timeline::HEARTBEAT_LIFE_MS;
use crate::timeline::records::{CommitMetadata, WriteStat};
use crate::view::GroupId;

pub(super) struct Pending {
    pub time: String,
    /// As it was when the instant was taken.
    pub state: Arc<State>,
    operation: &'static str,
    job: Arc<Job>,
    heart: JoinSet<()>,
}

fn action(state: &State) -> &'static str {
    if state.config.is_merge_on_read { "deltacommit" } else { "commit" }
}

impl Pending {
    /// It is in `slot` as soon as the timeline may have something of it, even if this fails.
    pub async fn request<'a>(
        table: &HudiTable,
        operation: &'static str,
        slot: &'a mut Option<Self>,
        context: &Context,
    ) -> Result<&'a Self> {
        let mut locked = Locked::to_change(table, Need::Rewrite, context).await?;
        let request = async {
            let time = locked.new_time().await?;
            let job = Job::new(uuid::Uuid::new_v4());
            let mut heart = JoinSet::new();
            heart.spawn(keep_beating(
                locked.state.clone(),
                time.clone(),
                job.clone(),
                locked.context.clone(),
            ));
            let pending =
                slot.insert(Self { time, state: locked.state.clone(), operation, job, heart });
            locked
                .request(&pending.time, action(&pending.state), &pending.job, Bytes::new())
                .await
                .map(|()| &*pending)
        };
        let result = request.await;
        locked.release(result).await
    }

    /// Says which groups, each with its slice, the write will change.
    pub async fn start(&self, groups: &[(GroupId, String)], context: &Context) -> Result<()> {
        let planned = groups.iter().map(|((partition, file_id), slice)| {
            (partition.as_str(), file_id.as_str(), slice.as_str())
        });
        let planned = CommitMetadata::planned(self.operation, planned);
        clusterings_in_the_way(&self.state, &planned.places())?;
        files::put_inflight(
            &self.state.config,
            &self.time,
            action(&self.state),
            planned.encode(&self.state.config)?,
            context,
        )
        .await
    }

    /// Commits what was `written`, or else rolls it back.
    pub async fn end(
        mut self,
        table: &HudiTable,
        written: Result<Vec<WriteStat>>,
        schema: &Value,
        checkpoint: Option<&Checkpoint>,
        context: &Context,
    ) -> Result<Commit> {
        let commit = async {
            let metadata = CommitMetadata::new(self.operation, schema, written?);
            let mut locked = Locked::to_change(table, Need::Rewrite, context).await?;
            let result = self.commit(&mut locked, metadata, schema, checkpoint).await;
            locked.release(result).await
        };
        let result = commit.await;
        self.heart.shutdown().await;
        match &result {
            Ok(Commit::Committed(_)) => {
                files::forget(&self.state.config, &self.time, context).await
            }
            Ok(Commit::Unknown(_) | Commit::Conflict(_)) => self.job.linger(),
            Ok(Commit::Unneeded) | Err(_) => {
                let undo = async {
                    let mut locked = Locked::as_it_is(table, context).await?;
                    let result = locked.withdraw(&self.time, &self.job.id).await;
                    locked.release(result).await
                };
                if let Err(error) = undo.await {
                    tracing::warn!(
                        "the failed write {} stays pending until remove-orphans rolls it back: {error}",
                        self.time
                    );
                }
            }
        }
        result
    }

    async fn commit(
        &self,
        locked: &mut Locked<'_>,
        metadata: CommitMetadata,
        schema: &Value,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Commit> {
        if locked.state.checkpoints().repetition(checkpoint).is_some() {
            return Ok(Commit::Unneeded);
        }
        let instant = locked.still_own(&self.time, &self.job.id)?;
        let state = locked.state.clone();
        let ours = metadata.places();
        if state.config.version != self.state.config.version
            || state.committed_schema(None).is_some_and(|now| now != *schema)
        {
            return Err(Error::conflict(
                "another writer has changed the table's schema or version meanwhile; run again",
            ));
        }
        let is_new = |time: &str| !self.state.commits.contains_key(time);
        // A compaction that was planned before our instant leaves our logs to its new slice.
        let is_harmless = |time: &str| {
            self.state.is_pending_compaction(time)
                || (state.config.has_completion_times()
                    && state.timeline.find(time, "compaction").is_some())
        };
        let completed = state
            .commits
            .iter()
            .filter(|(time, _)| is_new(time))
            .map(|(time, commit)| (time, commit.places()));
        let compactions = state
            .services
            .iter()
            .filter(|(time, _)| state.is_pending_compaction(time))
            .map(|(time, plan)| (time, plan.places()));
        if let Some((time, _)) = completed
            .chain(compactions)
            .find(|(time, theirs)| !is_harmless(time) && !theirs.is_disjoint(&ours))
        {
            return Err(Error::conflict(format!(
                "the instant {time} has changed the same file groups meanwhile; nothing was written, run again"
            )));
        }
        locked.check_scope(&ours, |write| is_new(&write.time))?;
        for time in clusterings_in_the_way(&state, &ours)? {
            if let Some(clustering) = state.timeline.write(time) {
                locked.roll_back(clustering, false).await?;
            }
        }
        let mut change = Change::default();
        change.files_removed =
            metadata.stats().filter(|(_, stat)| stat.prev_base_file.is_some()).count() as u64;
        locked.commit(&instant, metadata, checkpoint, change).await
    }
}

/// The pending clusterings of our own runs that have claimed any of these groups: they give way.
/// Java's check nothing when they commit, so one of those is an error.
fn clusterings_in_the_way<'a>(state: &'a State, groups: &Places) -> Result<Vec<&'a str>> {
    let claims = state
        .services
        .iter()
        .filter(|(_, plan)| plan.clustering_plan.is_some() && !plan.places().is_disjoint(groups));
    let gives_way = |(time, _): (&'a String, _)| match state.is_disposable(time) {
        true => Ok(time.as_str()),
        false => Err(Error::conflict(format!(
            "the clustering {time} is scheduled for file groups that these rows change; run it with optimize, and then write again"
        ))),
    };
    claims.map(gives_way).collect()
}

async fn keep_beating(state: Arc<State>, time: String, job: Arc<Job>, context: Context) {
    loop {
        tokio::time::sleep(Duration::from_millis(HEARTBEAT_LIFE_MS as u64 / 4)).await;
        if let Err(error) = files::beat(&state.config, &time, &job, &context).await {
            tracing::warn!("the write {time} missed a heartbeat: {error}");
        }
    }
}
