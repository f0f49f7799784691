//! How far a job has come, as the database keeps it.

use std::collections::HashSet;

use amoro_api::Result;
use serde::{Deserialize, Serialize};

use super::sources::{Done, Step};
use super::wipe::Likeness;
use crate::jobs::JobMetrics;
use crate::store::{Argument, Batch, Store};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// The name under which the table keeps the job's checkpoints.
    pub(super) writer: String,
    /// The steps that are committed.
    pub(super) steps: u64,
    /// The end of the last of them, in the source's terms.
    pub(super) position: Option<String>,
    pub(super) pending: Option<Pending>,
    /// When a step last changed the table.
    pub(super) written_ms: Option<i64>,
    /// Of the table, while that is yet to be wiped.
    pub(super) wipe: Option<Likeness>,
}

/// The next step, which may be in the table already.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Pending {
    pub step: Step,
    /// As counted before it was first written. A repeat would make updates of its inserts.
    pub metrics: JobMetrics,
}

impl Progress {
    pub fn new() -> Self {
        let writer = format!("amoro-job-{}", uuid::Uuid::new_v4().simple());
        Self { writer, steps: 0, position: None, pending: None, written_ms: None, wipe: None }
    }

    /// An earlier wipe may have deleted the table, and not made it again.
    pub fn after_wipe(likeness: Option<Likeness>, before: Option<Self>) -> Self {
        Self { wipe: likeness.or(before.and_then(|before| before.wipe)), ..Self::new() }
    }

    pub fn owes_a_wipe(&self) -> bool {
        self.wipe.is_some()
    }

    pub(super) fn done<'a>(&'a self, files: &'a HashSet<String>) -> Done<'a> {
        Done { position: self.position.as_deref(), files }
    }
}

/// They are stored apart from the job, a row for each step, since they grow without end.
pub(super) async fn loaded_files(store: &Store, job: u64) -> Result<HashSet<String>> {
    let sql = "SELECT body FROM amoro_loaded_files WHERE job = $1";
    Ok(store.values::<Vec<String>>(sql, [job.into()]).await?.into_iter().flatten().collect())
}

pub(super) fn add_files(batch: Batch, job: u64, files: &[String]) -> Batch {
    if files.is_empty() {
        return batch;
    }
    batch.with(
        "INSERT INTO amoro_loaded_files VALUES ($1, $2)",
        [job.into(), Argument::json(&files)],
    )
}

pub(crate) fn forget_files(batch: Batch, job: u64) -> Batch {
    batch.with("DELETE FROM amoro_loaded_files WHERE job = $1", [job.into()])
}
