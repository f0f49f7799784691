//! Running a job again that has ended.

use amoro_api::{Error, Result};

use super::{Job, JobKind, JobMetrics, JobSpec, Queue, StoredJob, admit, check, find};
use crate::ingest::{self, Amendment, Progress};
use crate::leader::Leader;
use crate::store::Batch;

/// An ingestion goes on where it committed.
pub(crate) async fn restart(leader: &Leader, id: u64, changes: Amendment) -> Result<Job> {
    let mut spec = find(&leader.store, id).await?.job.spec;
    match &mut spec {
        JobSpec::Ingestion(spec) => spec.amend(changes),
        _ if changes == Amendment::default() => {}
        _ => return Err(Error::invalid("only an ingestion job takes changes; clone this one")),
    }
    let scheduling = check(leader, &spec).await?;
    let mut queue = leader.jobs.queue.lock().await;
    let mut stored = ended(leader, &queue, id).await?;
    // Such a job has forgotten what it loaded, while the table may still hold that.
    if stored.progress.as_ref().is_some_and(Progress::owes_a_wipe) {
        return Err(Error::conflict("its wipe did not finish; wipe and restart it again"));
    }
    stored.job.spec = spec;
    let batch = stored.restart(Batch::new(), "restarted");
    admit(leader, &mut queue, stored, scheduling.as_ref(), batch).await
}

/// Has an ingestion delete its table for good and start over. `table` must be that table's name.
pub(crate) async fn wipe_and_restart(leader: &Leader, id: u64, table: &str) -> Result<Job> {
    let StoredJob { job, progress, .. } = find(&leader.store, id).await?;
    if job.spec.kind() != JobKind::Ingestion {
        return Err(Error::invalid("only an ingestion job can wipe its table"));
    }
    if table != job.spec.table() {
        return Err(Error::invalid(
            "a wipe deletes the job's table and all of its history; to confirm, give the table's whole name",
        ));
    }
    check(leader, &job.spec).await?;
    let is_owed = progress.as_ref().is_some_and(Progress::owes_a_wipe);
    let likeness = ingest::prepare_wipe(leader, table, is_owed).await?;
    let mut queue = leader.jobs.queue.lock().await;
    let mut stored = ended(leader, &queue, id).await?;
    if let Some(other) = queue.jobs().find(|other| other.spec.table() == table) {
        let message = format!("job {} works on that table; wait for it or kill it", other.id);
        return Err(Error::conflict(message));
    }
    stored.progress = Some(Progress::after_wipe(likeness, stored.progress.take()));
    stored.job.metrics = JobMetrics::default();
    let batch = ingest::forget_files(Batch::new(), id);
    let batch = stored.restart(batch, "restarted, to wipe its table first");
    admit(leader, &mut queue, stored, None, batch).await
}

async fn ended(leader: &Leader, queue: &Queue, id: u64) -> Result<StoredJob> {
    if queue.active.contains_key(&id) {
        return Err(Error::conflict(format!("job {id} has not ended; kill it first")));
    }
    find(&leader.store, id).await
}
