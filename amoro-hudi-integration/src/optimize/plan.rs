//! Decides on the next instant: one that is scheduled, else a compaction, else a clustering.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use amoro_api::{Context, Error, Optimize, OptimizeMode, Order, Plan, Result, Sequel, TaskSummary};
use amoro_optimizer::{ColumnOrder, Filter, Policy};

use super::pick::{self, Entry, is_bucketed};
use super::{DAY_MS, ORDER_KEY, Origin, Service, TaskSpec, running_service};
use crate::commit::has_partners;
use crate::config::split_list;
use crate::keys::may_match;
use crate::log::Replay;
use crate::reader::Reader;
use crate::settings::{self, CODEC, SORT_COLUMNS, STEP, TARGET_IO};
use crate::state::State;
use crate::support::{self, Need, refusal};
use crate::table::HudiTable;
use crate::timeline::Instant;
use crate::timeline::records::{ClusteringPlan, Request};
use crate::view::{Slice, View};
use crate::{gather, metadata_table, now_ms};

/// The clusterings that only sort and pack rows.
const PLAIN_STRATEGIES: [&str; 4] = [
    "SparkSortAndSizeExecutionStrategy",
    "JavaSortAndSizeExecutionStrategy",
    "SparkSingleFileSortExecutionStrategy",
    "SparkBinaryCopyClusteringExecutionStrategy",
];

struct Planner<'a> {
    table: &'a HudiTable,
    state: &'a State,
    reader: Reader,
    options: &'a Optimize,
    policy: Policy,
    plan: Plan,
    /// The slices of each task.
    slices: Vec<Slice>,
}

pub(crate) async fn plan(
    table: &HudiTable,
    state: &Arc<State>,
    options: &Optimize,
    context: &Context,
) -> Result<Plan> {
    support::check(state, Need::Rewrite)?;
    let (schemas, _) = context.storage().list(&state.config.meta(".schema")).await?;
    if schemas.iter().any(|name| name.ends_with(".schemacommit")) {
        return Err(refusal("schema-on-read (a history of schemas in .hoodie/.schema)"));
    }
    let preparation = metadata_table::check(table, state, context).await?;
    let reader = Reader::new(state, None, context).await?;
    let policy = settings::policy(&state.settings)?;
    ColumnOrder::new(options.order.as_ref(), &reader.schema.columns)?;
    let mut planner = Planner {
        table,
        state,
        reader,
        options,
        policy,
        plan: table.new_plan(state, options.clone()),
        slices: Vec::new(),
    };
    let view = View::load(state, None, context).await?;
    let step = settings::choice(&state.settings, &STEP)?;
    let scheduled = state
        .services
        .iter()
        .find_map(|(time, request)| Some((state.timeline.write(time)?, request)));
    match (running_service(table, state), scheduled, step) {
        (Some(instant), ..) => planner.plan.notes.push(wait_for(instant)),
        (None, _, "schedule") => planner.choose(&view, Origin::ScheduleOnly).await?,
        (None, Some((instant, request)), _) => planner.adopt(instant, request, &view)?,
        (None, None, "execute") => {}
        (None, None, _) => planner.choose(&view, Origin::New).await?,
    }
    // What we would refuse halfway is refused now, before the table has our plan.
    let replays =
        gather(planner.slices.iter().map(|slice| Replay::read(&slice.logs, state, None, context)))
            .await?;
    let mut plan = planner.plan;
    for replay in replays {
        replay.check_rewritable(context).await?;
        if let Some(write) = replay.unsettled.first().filter(|_| step != "schedule") {
            return Err(Error::conflict(format!(
                "the write {write} is pending, and has blocks in the logs to merge; run again when it has ended, or run remove-orphans if it has died"
            )));
        }
        plan.notes.extend(replay.damage);
    }
    plan.notes.extend(preparation.note(state).filter(|_| !plan.tasks.is_empty()));
    Ok(plan)
}

/// The note of a plan that is empty because of a service that may be running.
fn wait_for(running: &Instant) -> String {
    let Instant { action, time, .. } = running;
    match running.is_beating() {
        true => format!(
            "the {action} {time} is under way; if its process has died, its heartbeat ends within two minutes"
        ),
        false => format!(
            "the {action} {time} is inflight; if no engine runs it any more, give --writers-stopped"
        ),
    }
}

/// The order of the pending clustering `time`. It fails if that does more than sort and pack rows.
fn order_of(request: &Request, plan: &ClusteringPlan, time: &str) -> Result<Option<Order>> {
    let class = &plan.strategy.strategy_class_name;
    if !class.starts_with("org.apache.hudi.")
        || !PLAIN_STRATEGIES.iter().any(|plain| class.ends_with(plain))
    {
        return Err(refusal(format!(
            "the clustering strategy {class} (in the pending instant {time})"
        )));
    }
    let ours =
        request.extra_metadata.get(ORDER_KEY).and_then(|json| serde_json::from_str(json).ok());
    let theirs = plan.strategy.strategy_params.get(SORT_COLUMNS.key());
    Ok(ours.or(theirs.and_then(|columns| sort_by(columns))))
}

impl Planner<'_> {
    fn add(
        &mut self,
        service: Service,
        origin: &Origin,
        order: Option<&Order>,
        entries: &[&Entry<'_>],
    ) -> Result<()> {
        let Some(((partition, _), _)) = entries.first() else { return Ok(()) };
        let work = match (service, origin) {
            (Service::Compaction, Origin::ScheduleOnly) => "schedule-compaction",
            (Service::Clustering, Origin::ScheduleOnly) => "schedule-clustering",
            (Service::Compaction, _) => "compact",
            (Service::Clustering, _) => "cluster",
        };
        let mut summary = TaskSummary::new(work);
        summary.partition.clone_from(partition);
        for (_, slice) in entries {
            summary.data_files += u64::from(slice.base.is_some());
            summary.data_bytes += slice.base_bytes() + slice.log_bytes();
            summary.delete_files += slice.logs.len() as u64;
            self.slices.push(slice.clone());
        }
        if *origin != Origin::ScheduleOnly {
            self.plan.expected.files_removed += summary.data_files + summary.delete_files;
            self.plan.expected.files_added += if service == Service::Compaction {
                1
            } else {
                summary.data_bytes.div_ceil(self.policy.target_bytes).max(1)
            };
        }
        let least = if service == Service::Compaction || !self.state.config.is_merge_on_read {
            OptimizeMode::Minor
        } else {
            OptimizeMode::Major
        };
        self.plan.mode =
            self.plan.mode.max(Some(if order.is_some() { OptimizeMode::Full } else { least }));
        // A clustering's stray file would be a new group, with rows that others have too.
        self.plan.task_retries =
            if service == Service::Compaction { self.policy.task_retries } else { 0 };
        let file_ids = entries.iter().map(|((_, file_id), _)| file_id.clone()).collect();
        let table = self.table.identity.clone();
        let verify = self.options.verify;
        let spec = TaskSpec {
            table,
            service,
            origin: origin.clone(),
            partition: partition.clone(),
            file_ids,
            order: order.cloned(),
            verify,
        };
        self.plan.add_task(summary, &spec)
    }

    /// Runs a plan that is on the timeline, whoever made it.
    fn adopt(&mut self, instant: &Instant, request: &Request, view: &View) -> Result<()> {
        let time = &instant.time;
        let origin = Origin::Scheduled(instant.time.clone());
        if instant.action == "logcompaction"
            || request.slices().any(|slice| !slice.bootstrap_file_path.is_empty())
        {
            return Err(refusal(format!(
                "log compaction or a bootstrap source (in the pending instant {time})"
            )));
        }
        let mut service = Service::Compaction;
        let mut order = None;
        let mut sets = Vec::from_iter(request.operations.chunks(1));
        if let Some(plan) = &request.clustering_plan {
            order = order_of(request, plan, time)?;
            ColumnOrder::new(order.as_ref(), &self.reader.schema.columns)?;
            let groups = plan.input_groups.iter().flat_map(|group| {
                group.slices.chunk_by(|a, b| a.partition_path == b.partition_path)
            });
            service = Service::Clustering;
            sets = groups.collect();
        }
        for set in sets {
            let ids = Vec::from_iter(
                set.iter().map(|slice| (slice.partition_path.clone(), slice.file_id.clone())),
            );
            let entries = ids
                .iter()
                .map(|id| Ok((id, service.input_in(view, id, time)?)))
                .collect::<Result<Vec<_>>>();
            let entries = entries.map_err(|_| {
                Error::unsupported(format!(
                    "the pending {} {time} names file groups that are gone; remove it with Hudi's own tools",
                    instant.action
                ))
            })?;
            self.add(service, &origin, order.as_ref(), &Vec::from_iter(&entries))?;
        }
        if self.plan.tasks.is_empty() {
            return Err(Error::unsupported(format!(
                "the pending {} {time} has an empty plan; remove it with Hudi's own tools",
                instant.action
            )));
        }
        self.plan.notes.push(format!(
            "the {} {time} was scheduled earlier, and is run whole and as it stands",
            instant.action
        ));
        self.plan.sequel = Sequel::Needed;
        Ok(())
    }

    /// By partition, the slices that the options cover and that no pending plan has claimed.
    fn candidates<'v>(&self, view: &'v View) -> Result<BTreeMap<&'v str, Vec<Entry<'v>>>> {
        let schema = &self.reader.schema;
        let claims = self.state.claims();
        let records = self.state.records();
        let conditions = self.options.filter.iter().chain(&self.policy.filter);
        let filters = conditions
            .map(|text| Filter::parse(text, &schema.file.schema))
            .collect::<Result<Vec<_>>>()?;
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for (id, group) in view.live().filter(|((partition, file_id), _)| {
            !claims.contains_key(&(partition.as_str(), file_id.as_str()))
        }) {
            partitions.entry(id.0.as_str()).or_default().push((id, group.current()));
        }
        partitions.retain(|partition, entries| {
            entries.sort_by(|a, b| a.1.instant.cmp(&b.1.instant));
            let is_due = || {
                let slices = entries.iter().map(|(_, slice)| slice);
                self.policy.due_mode(&pick::partition_files(self.state, slices, &records)).is_some()
            };
            filters.iter().all(|filter| may_match(filter, partition, &self.state.config, schema))
                && (!self.options.when_due || is_due())
        });
        Ok(partitions)
    }

    async fn choose(&mut self, view: &View, origin: Origin) -> Result<()> {
        let partitions = self.candidates(view)?;
        let is_merge_on_read = self.state.config.is_merge_on_read;
        let order = self.options.order.as_ref().filter(|order| **order != Order::Unsorted);
        let mode = self.options.mode.unwrap_or(if order.is_some() {
            OptimizeMode::Full
        } else {
            OptimizeMode::Major
        });
        let clusters = mode > OptimizeMode::Minor || !is_merge_on_read || order.is_some();
        // A clustering that sorts all takes the logs in as it goes.
        let sorts_all = order.is_some() && mode == OptimizeMode::Full;
        let entries =
            partitions.values().flatten().filter(|(_, slice)| !sorts_all || slice.base.is_none());
        let (picked, deferred) = pick::to_compact(
            self.state,
            view.live().map(|(id, _)| id.0.as_str()).collect(),
            entries.cloned().collect(),
        )?;
        picked
            .iter()
            .try_for_each(|entry| self.add(Service::Compaction, &origin, None, &[entry]))?;
        if deferred > 0 {
            self.plan.notes.push(format!(
                "{deferred} file groups are over {}, and wait for another run",
                TARGET_IO.key()
            ));
        }
        if picked.is_empty() && clusters {
            self.cluster(partitions, mode, sorts_all, &origin).await?;
        }
        self.plan.sequel = match () {
            () if deferred > 0 || origin == Origin::ScheduleOnly => Sequel::Barred,
            () if !picked.is_empty() && clusters => Sequel::Needed,
            () => Sequel::Possible,
        };
        Ok(())
    }

    async fn cluster(
        &mut self,
        partitions: BTreeMap<&str, Vec<Entry<'_>>>,
        mode: OptimizeMode,
        sorts_all: bool,
        origin: &Origin,
    ) -> Result<()> {
        let state = self.state;
        let records = self.state.records();
        let order = self
            .options
            .order
            .clone()
            .or(sort_by(&state.settings.get(&SORT_COLUMNS).value))
            .filter(|order| *order != Order::Unsorted);
        let columns = ColumnOrder::new(order.as_ref(), &self.reader.schema.columns)?;
        let busy = self.partitions_being_updated()?;
        if is_bucketed(state) {
            return if sorts_all {
                Err(refusal("a bucket index, whose file groups cannot be clustered"))
            } else {
                Ok(())
            };
        }
        for (partition, entries) in partitions {
            let mut files =
                pick::partition_files(state, entries.iter().map(|(_, slice)| slice), &records);
            if mode == OptimizeMode::Full && state.settings.is_set(&CODEC) {
                let opened =
                    gather(entries.iter().map(|(_, slice)| self.reader.open(slice))).await?;
                let wanted = state.codec(None)?.name();
                files.files.iter_mut().zip(opened).for_each(|(file, opened)| {
                    file.is_outdated = opened.codec.is_some_and(|codec| codec.name() != wanted)
                });
            }
            let sets = pick::to_cluster(
                &self.policy,
                &entries,
                files,
                mode,
                columns.as_ref().filter(|_| mode == OptimizeMode::Full),
            );
            if !sets.is_empty() && busy.contains(partition) {
                self.plan.notes.push(format!("`{partition}` is not clustered: another engine has updated it within a day, and its next update would fail; stop it and give --writers-stopped"));
                continue;
            }
            for set in sets {
                let set = Vec::from_iter(set.into_iter().map(|at| &entries[at]));
                self.add(Service::Clustering, origin, order.as_ref(), &set)?;
            }
        }
        Ok(())
    }

    /// Spark refuses to update a file group that a clustering has claimed.
    fn partitions_being_updated(&self) -> Result<BTreeSet<String>> {
        if !has_partners(self.table, self.state)? {
            return Ok(BTreeSet::new());
        }
        let recent = self.state.commits.iter().filter(|(time, commit)| {
            !commit.is_ours()
                && !commit.is_service()
                && now_ms() - self.state.clock.timestamp_ms(time) < DAY_MS
        });
        let updates = recent
            .flat_map(|(_, commit)| commit.stats())
            .filter(|(_, stat)| !["null", ""].contains(&stat.prev_commit.as_str()));
        Ok(updates.map(|(partition, _)| partition.into()).collect())
    }
}

fn sort_by(columns: &str) -> Option<Order> {
    let names = split_list(columns);
    (!names.is_empty()).then_some(Order::Sort(names))
}
