//! Jobs. Every change of state is stored before it takes effect, so a restart loses none.

mod dispatch;
mod maintenance;
mod metered;
mod model;
mod running;
mod schedules;
mod spark;
mod stored;

use std::collections::BTreeMap;

use amoro_api::internal::did_you_mean;
use amoro_api::{Context, Error, ErrorKind, Result};
use tokio::sync::{Mutex, Notify};

use crate::groups::GroupKind;
use crate::ingest::{self, Amendment, Progress};
use crate::lake::{Activity, Scheduling};
use crate::leader::Leader;
use crate::store::{Batch, Store};
use crate::time;
pub(crate) use dispatch::dispatch;
pub(crate) use maintenance::{MaintenanceSpec, check_shareable};
pub(crate) use model::{Job, JobKind, JobMetrics, JobOrigin, JobSpec, JobState, LogLine};
pub(crate) use running::Running;
pub(crate) use schedules::{NewSchedule, Schedule, add_schedule, remove_schedule, run_schedules};
pub(crate) use spark::SparkOptions;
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
        let specs = queue.active.values().map(|active| &active.stored.job.spec);
        specs
            .filter(|spec| spec.kind() == JobKind::Maintenance)
            .map(|spec| spec.table().into())
            .collect()
    }
}

/// Fails on all that can be known to be wrong before the job runs.
pub(crate) async fn check(leader: &Leader, spec: &JobSpec) -> Result<Option<Scheduling>> {
    let spec = match spec {
        JobSpec::Ingestion(spec) => return ingest::check(leader, spec).await.map(|()| None),
        JobSpec::Maintenance(spec) => spec,
    };
    let (catalog, _) = leader.lake.split(&spec.table)?;
    if !leader.config.selection.takes(&spec.table) {
        let message = format!("the service's `include` and `exclude` leave {} out", spec.table);
        return Err(Error::new(ErrorKind::Denied, message));
    }
    let info = leader.lake.open(&spec.table).await?.describe(&leader.context).await?;
    let actions = leader.lake.registry.get(&info.format)?.capabilities().actions;
    if !actions.contains(&spec.action) {
        return Err(Error::invalid(format!(
            "{} tables have no action `{}` (they have {}){}",
            info.format,
            spec.action,
            actions.join(", "),
            did_you_mean(&spec.action, &actions)
        )));
    }
    spec.to_action()?;
    let scheduling = Scheduling::of(leader, catalog, &info)?;
    if let Some(options) = &spec.spark {
        if leader.groups.get(&scheduling.group)?.0.kind != GroupKind::Spark
            || spec.action != "optimize"
        {
            return Err(Error::invalid(
                "`spark` is for compacting a table whose group is of that kind",
            ));
        }
        options.to_flags(&leader.config.spark.masters)?;
    }
    Ok(Some(scheduling))
}

pub(crate) async fn submit(leader: &Leader, spec: JobSpec, origin: JobOrigin) -> Result<Job> {
    let scheduling = check(leader, &spec).await?;
    enqueue(leader, spec, origin, scheduling.as_ref()).await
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
        (stored.job.group, stored.job.priority, stored.quota) =
            (Some(group.clone()), *priority, *quota);
    }
    if let JobSpec::Ingestion(spec) = &stored.job.spec {
        let loads = queue.active.values().filter_map(|active| match &active.stored.job {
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

/// An ingestion goes on where it committed. With `wipe`, which must be its table's name, it
/// deletes the table for good and starts over.
pub(crate) async fn restart(
    leader: &Leader,
    id: u64,
    changes: Amendment,
    wipe: Option<&str>,
) -> Result<Job> {
    let mut spec = find(&leader.store, id).await?.job.spec;
    match &mut spec {
        JobSpec::Ingestion(spec) => spec.amend(changes),
        _ if changes == Amendment::default() => {}
        _ => return Err(Error::invalid("only an ingestion job takes changes; clone this one")),
    }
    match (wipe, &spec) {
        (Some(_), JobSpec::Maintenance(_)) => {
            return Err(Error::invalid("only an ingestion job can wipe its table"));
        }
        (Some(name), _) if name != spec.table() => {
            return Err(Error::invalid(
                "a wipe deletes the job's table and all of its history; to confirm, give the table's whole name",
            ));
        }
        _ => {}
    }
    let scheduling = check(leader, &spec).await?;
    let likeness = match wipe {
        Some(table) => ingest::prepare_wipe(leader, table).await?,
        None => None,
    };
    let mut queue = leader.jobs.queue.lock().await;
    if queue.active.contains_key(&id) {
        return Err(Error::conflict(format!("job {id} has not ended; kill it first")));
    }
    let mut stored = find(&leader.store, id).await?;
    let (mut batch, mut message) = (Batch::new(), "restarted");
    if wipe.is_some() {
        let mut others = queue.active.values().map(|active| &active.stored.job);
        if let Some(other) = others.find(|job| job.spec.table() == spec.table()) {
            return Err(Error::conflict(format!(
                "job {} works on that table; wait for it or kill it",
                other.id
            )));
        }
        (stored.progress, stored.job.metrics) =
            (Some(Progress::after_wipe(likeness, stored.progress.take())), JobMetrics::default());
        batch = batch.with("DELETE FROM amoro_loaded_files WHERE job = $1", [id.into()]);
        message = "restarted, to wipe its table first";
    } else if let Some(progress) = &stored.progress {
        progress.check_no_wipe_is_owed()?;
    }
    let job = &mut stored.job;
    job.spec = spec;
    (job.state, job.killed, job.ended_ms) = (JobState::Pending, false, None);
    (job.outcome, job.error) = (None, None);
    (stored.interruptions, stored.not_before_ms) = (0, time::now());
    let batch = stored.announce(batch, "restarted", message.into());
    admit(leader, &mut queue, stored, scheduling.as_ref(), batch).await
}
