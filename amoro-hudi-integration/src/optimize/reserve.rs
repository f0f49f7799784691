//! Puts a plan on the timeline, where Hudi's writers see it and keep to it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use amoro_api::{Context, Error, Order, Plan, Properties, Result};
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::pick::io_mib;
use super::plan::may_be_running;
use super::{ORDER_KEY, Origin, Service, TaskSpec};
use crate::commit::{Locked, files};
use crate::presence::Job;
use crate::reader::Reader;
use crate::settings::{self, SORT_COLUMNS};
use crate::state::State;
use crate::support::Need;
use crate::table::HudiTable;
use crate::timeline::records::{PLAN_KEY, encode};
use crate::timeline::schemas;
use crate::view::{Slice, View};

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
        Ok(last
            .insert((plan.into(), Arc::new(Reserved { time, state, views: Mutex::default() })))
            .1
            .clone())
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

    pub async fn reader(&self, context: &Context) -> Result<Reader> {
        Reader::new(&self.state, None, context).await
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
    let (mut locked, mut begun) = (Locked::to_change(table, Need::Rewrite, context).await?, None);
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
    let running = state
        .services
        .keys()
        .filter_map(|time| state.timeline.write(time))
        .find(|instant| may_be_running(locked.table, instant));
    if let Some(running) = running {
        return Err(Error::conflict(format!(
            "another run has started the {} {}; run again when it has ended",
            running.action, running.time
        )));
    }
    let (time, action) = match &specs[0].origin {
        Origin::Scheduled(time) => {
            let (Some(instant), Some(request)) =
                (state.timeline.write(time), state.services.get(time))
            else {
                return Err(lost());
            };
            if request.slices().count()
                != specs.iter().map(|spec| spec.file_ids.len()).sum::<usize>()
            {
                return Err(Error::invalid(format!(
                    "the {} {time} can only be run whole; lift the limit on bytes",
                    instant.action
                )));
            }
            if instant.inflight.is_some()
                || state
                    .rollbacks
                    .values()
                    .any(|plan| plan.instant_to_rollback.commit_time == *time)
            {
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
    let (state, service) = (locked.state.clone(), specs[0].service);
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
    let (view, claims, time) = (
        View::of(&state, &partitions, &locked.context).await?.0,
        state.claims(),
        locked.new_time().await?,
    );
    let mut sets = Vec::new();
    for spec in specs {
        let input = |id: crate::view::GroupId| {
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
        return Ok((
            time,
            "compaction",
            encode(&schemas::compaction_plan(), &compaction_plan(&sets, extra))?,
        ));
    }
    extra.extend(specs[0].order.as_ref().map(|order| (ORDER_KEY.into(), json!(order).to_string())));
    let request = clustering_request(&sets, extra, settings::policy(&state.settings)?.target_bytes);
    let action = if state.config.has_completion_times() { "clustering" } else { "replacecommit" };
    Ok((time, action, encode(&schemas::requested_replace(), &request)?))
}

fn metrics(slices: &[Slice]) -> Value {
    let [read, written] = io_mib(slices);
    json!({
        "TOTAL_LOG_FILES": slices.iter().map(|slice| slice.logs.len()).sum::<usize>(),
        "TOTAL_LOG_FILES_SIZE": slices.iter().map(Slice::log_bytes).sum::<u64>(),
        "TOTAL_IO_READ_MB": read,
        "TOTAL_IO_WRITE_MB": written,
        "TOTAL_IO_MB": read + written,
    })
}

fn compaction_plan(sets: &[(&TaskSpec, Vec<Slice>)], extra: Properties) -> Value {
    let operation = |(spec, slices): &(&TaskSpec, Vec<Slice>)| {
        json!({
            "baseInstantTime": slices[0].instant,
            "deltaFilePaths": Vec::from_iter(slices[0].logs.iter().map(|file| file.location.name())),
            "dataFilePath": slices[0].base.as_ref().map(|file| file.location.name()),
            "fileId": spec.file_ids[0],
            "partitionPath": spec.partition,
            "metrics": metrics(slices),
        })
    };
    let operations = Vec::from_iter(sets.iter().map(operation));
    json!({"operations": operations, "extraMetadata": extra, "version": 2, "preserveHoodieMetadata": false, "missingSchedulePartitions": []})
}

fn clustering_request(
    sets: &[(&TaskSpec, Vec<Slice>)],
    extra: Properties,
    target_bytes: u64,
) -> Value {
    let group = |(spec, slices): &(&TaskSpec, Vec<Slice>)| {
        let slice = |(file_id, slice): (&String, &Slice)| {
            json!({
                "dataFilePath": slice.base.as_ref().map(|file| file.location.to_url()).unwrap_or_default(),
                "deltaFilePaths": Vec::from_iter(slice.logs.iter().map(|file| file.location.to_url())),
                "fileId": file_id,
                "partitionPath": spec.partition,
                "bootstrapFilePath": "",
                "version": 1,
            })
        };
        let outputs = slices
            .iter()
            .map(Slice::base_bytes)
            .sum::<u64>()
            .div_ceil(target_bytes)
            .clamp(1, i32::MAX as u64);
        json!({"slices": Vec::from_iter(spec.file_ids.iter().zip(slices).map(slice)), "metrics": metrics(slices), "numOutputFileGroups": outputs, "version": 1})
    };
    // Hudi sorts by plain columns, and only upwards.
    let columns = match &sets[0].0.order {
        Some(Order::Sort(terms) | Order::ZOrder(terms)) => Some(
            Vec::from_iter(terms.iter().filter_map(|term| term.split_whitespace().next()))
                .join(","),
        ),
        _ => None,
    };
    let strategy = json!({
        "strategyClassName": "org.apache.hudi.client.clustering.run.strategy.SparkSortAndSizeExecutionStrategy",
        "strategyParams": Properties::from_iter(columns.map(|columns| (SORT_COLUMNS.key().into(), columns))),
        "version": 1,
    });
    let plan = json!({
        "inputGroups": Vec::from_iter(sets.iter().map(group)),
        "strategy": strategy,
        "extraMetadata": {},
        "version": 1,
        "preserveHoodieMetadata": true,
        "missingSchedulePartitions": [],
    });
    json!({"operationType": "CLUSTER", "clusteringPlan": plan, "extraMetadata": extra, "version": 1})
}
