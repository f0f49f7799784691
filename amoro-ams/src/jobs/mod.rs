//! Jobs. Every change of state is stored before it takes effect, so a restart loses none.

mod dispatch;
mod maintenance;
mod metered;
mod model;
mod restart;
mod running;
mod schedules;
mod spark;
mod spark_options;
mod stored;

use std::collections::BTreeMap;

use amoro_api::{Context, Error, ErrorKind, Result};
use tokio::sync::{Mutex, Notify};

use crate::ingest;
use crate::lake::{Activity, Scheduling};
use crate::leader::Leader;
use crate::store::{Batch, Store};
pub(crate) use dispatch::dispatch;
pub(crate) use maintenance::{MaintenanceSpec, check_shareable};
pub(crate) use model::{Job, JobKind, JobMetrics, JobOrigin, JobSpec, JobState, LogLine};
pub(crate) use restart::{restart, wipe_and_restart};
pub(crate) use running::Running;
pub(crate) use schedules::{NewSchedule, Schedule, add_schedule, remove_schedule, run_schedules};
pub(crate) use spark_options::SparkOptions;
pub(crate) use stored::{JobFilter, StoredJob, find, list, logs, prune};

/// Above this many unfinished jobs, users can submit no more. Triggers still do.
const MAX_ACTIVE: usize = 100_000;

struct Active {
    stored: StoredJob,
    /// While it runs.
    context: Option<Context>,
}

#[derive(Default)]
struct Queue {
    /// The pending and running jobs, by id.
    active: BTreeMap<u64, Active>,
    last_id: u64,
}

impl Queue {
    fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.active.values().map(|active| &active.stored.job)
    }
}

#[derive(Default)]
pub(crate) struct Jobs {
    queue: Mutex<Queue>,
    changed: Notify,
    /// Held while a schedule is stored.
    scheduling: Mutex<()>,
    scheduled: Notify,
}

#[derive(Default, Clone, Copy)]
pub(crate) struct Load {
    pub pending: usize,
    pub running: usize,
}

impl Jobs {
    /// What was running when the last leader ended runs again.
    pub async fn load(store: &Store) -> Result<Self> {
        let last_id = store.number("SELECT COALESCE(MAX(id), 0) FROM amoro_jobs", []).await?;
        let mut queue = Queue { last_id, ..Queue::default() };
        for mut stored in stored::unfinished(store).await? {
            if stored.job.state == JobState::Running {
                let batch = stored.interrupt();
                store.commit(batch).await?;
            }
            if stored.job.state == JobState::Pending {
                queue.active.insert(stored.job.id, Active { stored, context: None });
            }
        }
        Ok(Self { queue: Mutex::new(queue), ..Self::default() })
    }

    pub fn wake(&self) {
        self.changed.notify_one();
    }

    pub async fn count(&self, takes: impl Fn(&Job) -> bool) -> Load {
        let mut load = Load::default();
        for active in self.queue.lock().await.active.values().filter(|one| takes(&one.stored.job)) {
            *if active.context.is_some() { &mut load.running } else { &mut load.pending } += 1;
        }
        load
    }

    pub async fn in_group(&self, group: &str) -> Load {
        self.count(|job| job.group.as_deref() == Some(group)).await
    }

    /// The tables that wait for maintenance.
    pub async fn waiting_tables(&self) -> Vec<String> {
        let queue = self.queue.lock().await;
        let specs = queue.jobs().map(|job| &job.spec);
        specs
            .filter(|spec| spec.kind() == JobKind::Maintenance)
            .map(|spec| spec.table().into())
            .collect()
    }
}

/// Fails on all that can be known to be wrong before the job runs.
pub(crate) async fn check(leader: &Leader, spec: &JobSpec) -> Result<Option<Scheduling>> {
    match spec {
        JobSpec::Ingestion(spec) => ingest::check(leader, spec).await.map(|()| None),
        JobSpec::Maintenance(spec) => maintenance::check(leader, spec).await.map(Some),
    }
}

pub(crate) async fn submit(leader: &Leader, spec: JobSpec) -> Result<Job> {
    let scheduling = check(leader, &spec).await?;
    enqueue(leader, spec, JobOrigin::User, scheduling.as_ref()).await
}

pub(crate) async fn enqueue(
    leader: &Leader,
    spec: JobSpec,
    origin: JobOrigin,
    scheduling: Option<&Scheduling>,
) -> Result<Job> {
    let mut queue = leader.jobs.queue.lock().await;
    if origin != JobOrigin::Trigger && queue.active.len() >= MAX_ACTIVE {
        return Err(Error::conflict(format!("{MAX_ACTIVE} jobs are unfinished; wait for some")));
    }
    let mut stored = StoredJob::new(queue.last_id + 1, spec, origin);
    let batch = match &stored.job.spec {
        JobSpec::Ingestion(spec) => {
            ingest::record_lineage(leader, spec, stored.job.id, Batch::new())
        }
        JobSpec::Maintenance(_) => Batch::new(),
    };
    let batch =
        stored.announce(batch, "submitted", format!("submitted {}", stored.job.spec.title()));
    admit(leader, &mut queue, stored, scheduling, batch).await
}

async fn admit(
    leader: &Leader,
    queue: &mut Queue,
    mut stored: StoredJob,
    scheduling: Option<&Scheduling>,
    batch: Batch,
) -> Result<Job> {
    if let Some(Scheduling { group, priority, quota, .. }) = scheduling {
        leader.groups.get(group)?;
        stored.job.group = Some(group.clone());
        stored.job.priority = *priority;
        stored.quota = *quota;
    }
    if let JobSpec::Ingestion(spec) = &stored.job.spec {
        let loads = queue.jobs().filter_map(|job| match job {
            Job { id, spec: JobSpec::Ingestion(other), .. } => Some((*id, other)),
            _ => None,
        });
        spec.check_beside(&Vec::from_iter(loads))?;
    }
    leader.store.commit(stored.save(batch)).await?;
    let (job, index) = (stored.job.clone(), &leader.index);
    let is_idle =
        |table| index.record(table).is_some_and(|it| it.summary.activity == Activity::Idle);
    if job.spec.kind() == JobKind::Maintenance && is_idle(job.spec.table()) {
        index.set_activity(job.spec.table(), Activity::Pending);
    }
    queue.last_id = queue.last_id.max(job.id);
    queue.active.insert(job.id, Active { stored, context: None });
    leader.jobs.wake();
    Ok(job)
}

/// A running job removes its uncommitted output before it ends.
pub(crate) async fn kill(leader: &Leader, id: u64) -> Result<Job> {
    let mut queue = leader.jobs.queue.lock().await;
    let Some(active) = queue.active.get_mut(&id) else {
        find(&leader.store, id).await?;
        return Err(Error::conflict(format!("job {id} has ended already")));
    };
    active.stored.job.killed = true;
    let Some(context) = &active.context else {
        let killed = Err(Error::new(ErrorKind::Cancelled, "killed"));
        return running::finish(leader, &mut queue, id, killed).await;
    };
    let batch = active.stored.log(Batch::new(), "a user asked to kill it".into());
    leader.store.commit(active.stored.save(batch)).await?;
    context.cancel();
    Ok(active.stored.job.clone())
}
