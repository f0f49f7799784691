//! Puts a plan on the timeline, where Hudi's writers see it and keep to it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use amoro_api::{Context, Error, Plan, Properties, Result};
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::OnceCell;

use super::{ORDER_KEY, Origin, Service, TaskSpec, request, running_service};
use crate::commit::{Locked, files};
use crate::presence::Job;
use crate::settings;
use crate::state::State;
use crate::support::Need;
use crate::table::HudiTable;
use crate::timeline::records::PLAN_KEY;
use crate::view::{GroupId, View};

/// What a plan's tasks read: its instant, the table once that was requested, and a partition's files.
pub(super) struct Reserved {
    pub time: String,
    pub state: Arc<State>,
    views: Mutex<HashMap<String, Arc<OnceCell<Arc<View>>>>>,
}

/// The plans that this handle has reserved, and the one whose tasks it ran last.
#[derive(Default)]
pub(crate) struct Reservations {
    made: Mutex<HashMap<String, (String, Arc<Job>)>>,
    last: tokio::sync::Mutex<Option<(String, Arc<Reserved>)>>,
}

impl Reservations {
    /// The time of its instant, and its job.
    pub(super) async fn end(&self, plan: &Plan) -> Option<(String, Arc<Job>)> {
        self.last.lock().await.take_if(|(id, _)| *id == plan.id);
        self.made.lock().remove(&plan.id)
    }

    /// A task may run in another process than the one that reserved it, so the heartbeat says.
    pub(super) async fn find(
        table: &HudiTable,
        plan: &str,
        context: &Context,
    ) -> Result<Arc<Reserved>> {
        let mut last = table.reservations.last.lock().await;
        if let Some((_, reserved)) = last.as_ref().filter(|(id, _)| id == plan) {
            return Ok(reserved.clone());
        }
        let state = table.load(context).await?;
        let time = held_by(&state, plan).ok_or_else(lost)?;
        let reserved = Arc::new(Reserved { time, state, views: Mutex::default() });
        *last = Some((plan.into(), reserved.clone()));
        Ok(reserved)
    }
}

impl Reserved {
    pub async fn view(&self, partition: &str, context: &Context) -> Result<Arc<View>> {
        let cell = self.views.lock().entry(partition.into()).or_default().clone();
        let list = || async {
            Ok(Arc::new(View::of(&self.state, &[partition.into()].into(), context).await?.0))
        };
        cell.get_or_try_init(list).await.cloned()
    }
}

pub(super) fn lost() -> Error {
    Error::conflict(
        "the plan is not reserved, or another writer has rolled it back; nothing was lost, run again",
    )
}

/// The time of the pending service that a plan has.
pub(super) fn held_by(state: &State, plan: &str) -> Option<String> {
    state
        .services
        .keys()
        .find(|time| state.timeline.write(time).is_some_and(|instant| instant.is_held_by(plan)))
        .cloned()
}

pub(super) fn specs(plan: &Plan) -> Result<Vec<TaskSpec>> {
    plan.tasks.iter().map(|task| task.payload()).collect()
}

pub(crate) async fn reserve(table: &HudiTable, plan: &Plan, context: &Context) -> Result<()> {
    let specs = specs(plan)?;
    if specs.first().is_none_or(|spec| spec.origin == Origin::ScheduleOnly) {
        return Ok(());
    }
    let state = table.load(context).await?;
    let job = Job::new(&plan.id);
    if let Some(time) = held_by(&state, &plan.id) {
        let (time, job) =
            table.reservations.made.lock().entry(plan.id.clone()).or_insert((time, job)).clone();
        return files::beat(&state.config, &time, &job, context).await;
    }
    if table.reservations.made.lock().contains_key(&plan.id) {
        return Err(lost());
    }
    let mut locked = Locked::to_change(table, Need::Rewrite, context).await?;
    let mut begun = None;
    let result = start(&mut locked, &job, &specs, &mut begun).await;
    match (&result, begun) {
        (Ok(()), Some(time)) => {
            drop(table.reservations.made.lock().insert(plan.id.clone(), (time, job)))
        }
        (Err(_), Some(time)) => {
            if let Err(error) = locked.withdraw(&time, &plan.id).await {
                tracing::warn!(
                    "the instant {time} stays pending until its heartbeat ends: {error}"
                );
            }
        }
        (_, None) => {}
    }
    locked.release(result).await
}

/// `begun` is set once the timeline may have something of ours.
async fn start(
    locked: &mut Locked<'_>,
    job: &Job,
    specs: &[TaskSpec],
    begun: &mut Option<String>,
) -> Result<()> {
    let state = locked.state.clone();
    if let Some(running) = running_service(locked.table, &state) {
        return Err(Error::conflict(format!(
            "another run has started the {} {}; run again when it has ended",
            running.action, running.time
        )));
    }
    let (time, action) = match &specs[0].origin {
        Origin::Scheduled(time) => {
            let instant = state.timeline.write(time).ok_or_else(lost)?;
            let request = state.services.get(time).ok_or_else(lost)?;
            if request.slices().count()
                != specs.iter().map(|spec| spec.file_ids.len()).sum::<usize>()
            {
                return Err(Error::invalid(format!(
                    "the {} {time} can only be run whole; lift the limit on bytes",
                    instant.action
                )));
            }
            if instant.inflight.is_some() || state.rollback_of(time).is_some() {
                locked.roll_back(instant, true).await?;
            }
            files::beat(&state.config, begun.insert(time.clone()), job, &locked.context).await?;
            (time.clone(), instant.action.clone())
        }
        _ => {
            let (time, action, request) = schedule(locked, specs, Some(&job.id)).await?;
            locked.request(begun.insert(time.clone()), action, job, request).await?;
            (time, action.into())
        }
    };
    files::put_inflight(&state.config, &time, &action, Bytes::new(), &locked.context).await
}

/// The time, the action and the plan of a new instant. `run` is the plan that will run it now.
pub(super) async fn schedule(
    locked: &mut Locked<'_>,
    specs: &[TaskSpec],
    run: Option<&str>,
) -> Result<(String, &'static str, Bytes)> {
    let state = locked.state.clone();
    let service = specs[0].service;
    if let Some(write) = state
        .pending_writes()
        .next()
        .filter(|_| service == Service::Compaction && !state.config.has_completion_times())
    {
        return Err(Error::conflict(format!(
            "the write {} is pending, and on version 6 it could add to logs that we compact; run again when it has ended, or run remove-orphans if it has died",
            write.time
        )));
    }
    let partitions: BTreeSet<_> = specs.iter().map(|spec| spec.partition.clone()).collect();
    let view = View::of(&state, &partitions, &locked.context).await?.0;
    let claims = state.claims();
    let time = locked.new_time().await?;
    let mut sets = Vec::new();
    for spec in specs {
        let input = |id: GroupId| {
            let slice = Service::Clustering.input_in(&view, &id, &time)?;
            let is_taken = claims.contains_key(&(id.0.as_str(), id.1.as_str()))
                || (service == Service::Compaction && slice.logs.is_empty());
            if is_taken {
                Err(Error::conflict(format!(
                    "another writer has compacted or claimed the file group {}; run again",
                    id.1
                )))
            } else {
                Ok(slice)
            }
        };
        sets.push((spec, spec.groups().map(input).collect::<Result<Vec<_>>>()?));
    }
    let mut extra = Properties::from_iter(run.map(|id| (PLAN_KEY.into(), id.into())));
    if service == Service::Compaction {
        return Ok((time, "compaction", request::compaction(&sets, extra)?));
    }
    extra.extend(specs[0].order.as_ref().map(|order| (ORDER_KEY.into(), json!(order).to_string())));
    let target_bytes = settings::policy(&state.settings)?.target_bytes;
    let action = if state.config.has_completion_times() { "clustering" } else { "replacecommit" };
    Ok((time, action, request::clustering(&sets, extra, target_bytes)?))
}
