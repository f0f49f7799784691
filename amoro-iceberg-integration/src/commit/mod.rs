//! Commits a change: decide, write metadata, swap the pointer, and retry a lost race.

mod next;
mod scope;
mod snapshot;
mod summary;

use std::sync::Arc;
use std::time::Duration;

use amoro_api::{Change, Commit, Context, Location, Properties, Result};
use async_trait::async_trait;

use crate::catalog::Swap;
use crate::manifest::{Entry, NewFile};
use crate::metadata::{Edit, SnapshotId};
use crate::order::SortOrder;
use crate::partition::BoundSpec;
use crate::settings::{COMMIT_MAX_WAIT, COMMIT_MIN_WAIT, COMMIT_RETRIES};
use crate::state::State;
use crate::table::IcebergTable;
pub(crate) use next::{NextMetadata, superseded};
pub(crate) use summary::{is_maintenance, last_write_ms};

/// How often the table is read to learn whether a commit with no answer landed.
const STATUS_CHECKS: u32 = 3;
/// In a snapshot's summary: the plan that made it.
pub(crate) const PLAN_KEY: &str = "amoro.plan-id";

/// A change that is judged anew against the table's latest state on every attempt.
#[async_trait]
pub(crate) trait Operation: Send + Sync {
    async fn decide(self: Arc<Self>, state: &State, context: &Context) -> Result<Decision>;
}

pub(crate) enum Decision {
    /// A new snapshot on the branch.
    Apply(Update),
    /// A change to the metadata file alone.
    Edit(Box<Edit>, Change),
    Unneeded,
    AlreadyDone(Change),
    Conflict(String),
}

pub(crate) struct Update {
    pub operation: &'static str,
    pub added: Vec<NewFile>,
    /// The data sequence number of the added files, if not the new snapshot's.
    pub added_sequence: Option<i64>,
    pub removed: Vec<Arc<Entry>>,
    /// The paths of manifests whose entries are to move into as few as can be.
    pub merged_manifests: Vec<String>,
    pub summary: Properties,
    pub new_spec: Option<Arc<BoundSpec>>,
    /// Those that added files name. The table may have them already.
    pub sort_orders: Vec<SortOrder>,
    /// Who made a snapshot that is no user's write.
    pub producer: Option<&'static str>,
    /// For a write or a rewrite: the head of the branch, if it had one, when the work began.
    pub began_at: Option<Option<SnapshotId>>,
    /// Table properties that are set with it.
    pub properties: Properties,
    /// The types and contents of its statistics.
    pub blobs: Vec<(String, Vec<u8>)>,
    pub not_before_ms: i64,
}

/// A change whose files are in storage, and that no pointer names yet.
struct Staged {
    edit: Edit,
    change: Change,
    /// Its manifests and its manifest list.
    files: Vec<Location>,
}

impl Decision {
    /// `Unneeded` if the edit changes nothing.
    pub fn of_edit(edit: Edit, change: Change) -> Self {
        if edit.is_empty() { Self::Unneeded } else { Self::Edit(edit.into(), change) }
    }
}

impl Update {
    pub fn new(operation: &'static str, added: Vec<NewFile>) -> Self {
        Self {
            operation,
            added,
            added_sequence: None,
            removed: Vec::new(),
            summary: Properties::new(),
            merged_manifests: Vec::new(),
            new_spec: None,
            sort_orders: Vec::new(),
            producer: None,
            began_at: None,
            properties: Properties::new(),
            blobs: Vec::new(),
            not_before_ms: 0,
        }
    }
}

/// An `Err` means that nothing was committed.
#[tracing::instrument(skip_all)]
pub(crate) async fn commit(
    table: &IcebergTable,
    operation: Arc<dyn Operation + '_>,
    context: &Context,
) -> Result<Commit> {
    let settings = table.last_settings();
    let retries = settings.count(&COMMIT_RETRIES)?;
    let mut wait = settings.interval(&COMMIT_MIN_WAIT)?.unwrap_or_default();
    let max_wait = settings.interval(&COMMIT_MAX_WAIT)?.unwrap_or_default();
    for retries_left in (0..=retries).rev() {
        match attempt(table, &operation, context).await {
            Ok(Some(commit)) => return Ok(commit),
            Ok(None) => tracing::debug!("another writer committed first"),
            Err(error) if error.is_retryable() && retries_left > 0 => {
                tracing::warn!("trying the commit again: {error}")
            }
            Err(error) => return Err(error),
        }
        tokio::time::sleep(wait.min(max_wait).mul_f64(fastrand::f64())).await;
        wait = wait.saturating_mul(2);
    }
    Ok(Commit::Conflict(format!(
        "other writers won or locked the commit {} times in a row; run again",
        retries + 1
    )))
}

/// `None` if the race was lost.
async fn attempt(
    table: &IcebergTable,
    operation: &Arc<dyn Operation + '_>,
    context: &Context,
) -> Result<Option<Commit>> {
    let state = table.load_for_writing(context).await?;
    let Staged { edit, mut change, files } = match operation.clone().decide(&state, context).await?
    {
        Decision::Apply(update) => match scope::clash(&state, &update, context).await? {
            Some(reason) => return Ok(Some(Commit::Conflict(reason))),
            None => snapshot::stage(&state, update, context).await?,
        },
        Decision::Edit(edit, change) => Staged { edit: *edit, change, files: Vec::new() },
        Decision::Unneeded => return Ok(Some(Commit::Unneeded)),
        Decision::AlreadyDone(change) => return Ok(Some(Commit::Committed(change))),
        Decision::Conflict(reason) => return Ok(Some(Commit::Conflict(reason))),
    };
    let base = state.clone();
    let next = match context.compute(move || NextMetadata::new(&base, edit)).await {
        Ok(next) => next,
        Err(error) => {
            context.storage().discard(&files).await;
            return Err(error);
        }
    };
    let swap = table.pointer.swap(&state, &next, context).await;
    // Even a refusal can be the answer to a client's own retry of a request that had landed.
    let landed = match swap {
        Swap::Done => Ok(true),
        _ => has_landed(table, &next.edit, matches!(swap, Swap::Unknown(_)), context).await,
    };
    let result = match (landed, swap) {
        (Ok(true), _) | (_, Swap::Done) => {
            table.pointer.settle(context).await;
            if table.pointer.keeps_our_log() {
                change.cleanup += next.delete_superseded(context).await;
            }
            return Ok(Some(Commit::Committed(change)));
        }
        (Ok(false), Swap::Lost) => Ok(None),
        (Ok(false), Swap::Refused(error)) => Err(error),
        (Err(error), _) | (_, Swap::Unknown(error)) => {
            let sign = change
                .snapshot
                .map(|id| format!("; see whether snapshot {id} exists"))
                .unwrap_or_default();
            return Ok(Some(Commit::Unknown(format!(
                "the commit may or may not have landed, and no file was deleted{sign}: {error}"
            ))));
        }
    };
    context.storage().discard(&files).await;
    result
}

async fn has_landed(
    table: &IcebergTable,
    edit: &Edit,
    may_be_late: bool,
    context: &Context,
) -> Result<bool> {
    let mut check = 1;
    loop {
        let landed = table.load(context).await.map(|state| edit.is_in(&state.metadata));
        if check == STATUS_CHECKS || landed.as_ref().is_ok_and(|landed| *landed || !may_be_late) {
            return landed;
        }
        tokio::time::sleep(Duration::from_millis(100 << check)).await;
        check += 1;
    }
}
