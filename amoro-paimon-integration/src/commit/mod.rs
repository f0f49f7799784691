//! Commits a change: decide, write manifests, create the next snapshot, and retry a lost race.

mod publish;
mod safety;
mod scope;
mod stage;
mod vectors;

use std::time::Duration;

use amoro_api::{Change, Checkpoint, Commit, Context, ErrorKind, Result, async_trait};

pub(crate) use safety::{check_safe, hazard};
pub(crate) use scope::Start;
pub(crate) use vectors::{VectorFile, next_index};

use crate::contents::Contents;
use crate::manifest::{Entry, IndexEntry};
use crate::settings::RETRIES;
use crate::support::{self, Need};
use crate::table::{PaimonTable, State};
use publish::Published;
use stage::Stage;

/// A change that is judged anew against the table's latest state on every attempt.
#[async_trait]
pub(crate) trait Operation: Send + Sync {
    async fn decide(
        &self,
        table: &PaimonTable,
        state: &State,
        contents: &Contents,
        context: &Context,
    ) -> Result<Decision>;
}

pub(crate) enum Decision {
    Apply(Delta),
    Unneeded,
    AlreadyDone(Change),
    Conflict(String),
}

#[derive(Default)]
pub(crate) struct Delta {
    kind: &'static str,
    /// A file's delete comes before its add at another level.
    pub entries: Vec<Entry>,
    pub changelog: Vec<Entry>,
    /// All index files afterwards, if any change, and those among them that are yet to be stored.
    pub index: Option<(Vec<IndexEntry>, Vec<VectorFile>)>,
    pub next_row_id: Option<i64>,
    /// Writes the live entries anew, in place of all earlier manifests.
    pub merges_manifests: bool,
    /// Of a write or a compaction.
    pub start: Option<Start>,
    pub checkpoint: Option<Checkpoint>,
}

impl Delta {
    pub fn new(kind: &'static str) -> Self {
        Self { kind, ..Self::default() }
    }
}

/// `user` is in no other commit. An `Err` means that nothing was committed.
#[tracing::instrument(skip_all)]
pub(crate) async fn commit(
    table: &PaimonTable,
    user: &str,
    operation: &dyn Operation,
    context: &Context,
) -> Result<Commit> {
    let mut attempts = 0;
    loop {
        let mut limit = 10;
        let last_error = match attempt(table, user, operation, &mut limit, context).await {
            Ok(Some(commit)) => return Ok(commit),
            Ok(None) => None,
            Err(error) if error.is_retryable() => Some(error),
            Err(error) => return Err(error),
        };
        if attempts >= limit {
            let lost =
                format!("other writers won the commit {} times in a row; run again", attempts + 1);
            return last_error.map_or(Ok(Commit::Conflict(lost)), Err);
        }
        tracing::debug!(?last_error, "trying the commit again");
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..10 << attempts.min(8)))).await;
        attempts += 1;
    }
}

/// `None` if the race was lost. `retries` is set to the table's own limit.
async fn attempt(
    table: &PaimonTable,
    user: &str,
    operation: &dyn Operation,
    retries: &mut u64,
    context: &Context,
) -> Result<Option<Commit>> {
    let (state, contents) = table.load_all(context).await?;
    *retries = state.settings.count(&RETRIES)?;
    table.check_identity(&table.identity, context).await?;
    support::check(&state.schema, Need::Commit)?;
    contents.check_known()?;
    let delta = match operation.decide(table, &state, &contents, context).await? {
        Decision::Apply(delta) => delta,
        Decision::Unneeded => return Ok(Some(Commit::Unneeded)),
        Decision::AlreadyDone(change) => return Ok(Some(Commit::Committed(change))),
        Decision::Conflict(reason) => return Ok(Some(Commit::Conflict(reason))),
    };
    if let Some(reason) = scope::clash(&table.folder, &state, &delta, context).await? {
        return Ok(Some(Commit::Conflict(reason)));
    }
    let mut stage = Stage::new(table, &state, context);
    let result = match stage.snapshot(user, &contents, &delta).await {
        Ok((snapshot, change)) => {
            match publish::publish(table, &state, &snapshot, &delta, context).await {
                Published::Landed => return Ok(Some(Commit::Committed(change))),
                Published::Unknown(error) => {
                    let id = snapshot.id;
                    return Ok(Some(Commit::Unknown(format!(
                        "snapshot {id} may or may not be ours, and no file was deleted: {error}"
                    ))));
                }
                Published::Lost => Ok(None),
                Published::Refused(error) => Err(error),
            }
        }
        // The state that we built on has expired.
        Err(error) if error.kind() == ErrorKind::NotFound => Err(error.with_retryable(true)),
        Err(error) => Err(error),
    };
    context.storage().discard(&stage.files).await;
    result
}
