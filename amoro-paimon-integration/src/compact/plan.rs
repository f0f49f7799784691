//! Which buckets to compact, and how.

use std::collections::BTreeMap;
use std::sync::Arc;

use amoro_api::{Context, Error, Health, Optimize, OptimizeMode, Plan, Result, TaskSummary};
use amoro_optimizer::{
    ColumnOrder, Filter, OPTIMIZING_ENABLED, PartitionFiles, Policy, TO_PARQUET,
};

use super::appended::{neighbours, survey};
use super::pick::Picker;
use super::sections::Sectioner;
use super::task::{TaskSpec, Work};
use crate::contents::{Bucket, Contents, Vector};
use crate::engine::Engine;
use crate::inputs::Reader;
use crate::settings::{FileSettings, MIN_FILES, SMALL_RATIO, policy};
use crate::support::{self, Need};
use crate::table::{PaimonTable, State};

struct Planner {
    state: State,
    options: Optimize,
    policy: Policy,
    keyed: Option<(Engine, Picker)>,
    order: Option<ColumnOrder>,
    large_bytes: u64,
}

impl Planner {
    fn new(state: &State, options: &Optimize) -> Result<Self> {
        let schema = &state.schema;
        let settings = &state.settings;
        let policy = policy(schema, settings)?;
        let order = ColumnOrder::new(options.order.as_ref(), &schema.columns)?;
        if order.is_some() && (schema.is_keyed() || schema.buckets()? > 0) {
            return Err(Error::unsupported(
                "a table with a key or with buckets keeps its own order of rows, and cannot be sorted",
            ));
        }
        let picking = |engine: Engine| {
            Picker::new(schema, settings, &policy, &engine).map(|picker| (engine, picker))
        };
        Ok(Self {
            keyed: schema.is_keyed().then(|| picking(Engine::new(schema)?)).transpose()?,
            large_bytes: (policy.target_bytes as f64 * settings.number(&SMALL_RATIO)?.min(0.9))
                as u64,
            options: options
                .clone()
                .with_to_parquet(options.to_parquet || settings.flag(&TO_PARQUET)?),
            state: state.clone(),
            policy,
            order,
        })
    }

    fn work(&self, bucket: &Bucket) -> Result<Vec<(OptimizeMode, Work)>> {
        let schema = &self.state.schema;
        let options = &self.options;
        let Some((engine, picker)) = &self.keyed else { return self.appended_work(bucket) };
        let runs = schema.runs(&bucket.files)?;
        let mode = options.mode.unwrap_or(OptimizeMode::Major);
        let mut pick = picker.pick(&runs, (!options.when_due).then_some(mode));
        if options.when_due && options.mode.is_some() {
            pick = pick.and_then(|_| picker.pick(&runs, options.mode));
        }
        let Some(pick) = pick else { return Ok(Vec::new()) };
        let sectioner = Sectioner {
            schema,
            engine,
            large_bytes: self.large_bytes,
            converts_formats: options.to_parquet,
        };
        let reached = if pick.level == pick.top { OptimizeMode::Full } else { OptimizeMode::Minor };
        Ok(Vec::from_iter(
            sectioner.work(bucket, &runs, pick)?.map(|work| (reached, Work::Keyed(work))),
        ))
    }

    fn appended_work(&self, bucket: &Bucket) -> Result<Vec<(OptimizeMode, Work)>> {
        let options = &self.options;
        let is_bucketed = self.state.schema.buckets()? > 0;
        let mut files = bucket.files.clone();
        if is_bucketed {
            files.sort_by_key(|entry| entry.file.min_sequence);
        }
        let mut described = survey(bucket, &files);
        described.files.iter_mut().for_each(|file| file.is_outdated &= options.to_parquet);
        let small = files.iter().filter(|entry| entry.file.bytes < self.large_bytes).count() as u64;
        let has_enough = self.state.settings.is_set(&MIN_FILES)
            && small >= self.state.settings.count(&MIN_FILES)?;
        let usual = match options.when_due && !has_enough {
            true => self.policy.due_mode(&described),
            false => {
                Some(if self.order.is_some() { OptimizeMode::Full } else { OptimizeMode::Major })
            }
        };
        let Some(mode) = usual.map(|usual| options.mode.unwrap_or(usual)) else {
            return Ok(Vec::new());
        };
        let groups = match &self.order {
            _ if is_bucketed => neighbours(&described.files, &self.policy, self.large_bytes, mode)
                .into_iter()
                .map(|group| (mode, group))
                .collect(),
            Some(order) if mode == OptimizeMode::Full => {
                let in_order = order.holds_for(files.iter().map(|entry| entry.file.name.as_str()));
                self.policy
                    .select_whole(&described, in_order)
                    .into_iter()
                    .map(|group| (group.mode, group.files))
                    .collect()
            }
            _ => self
                .policy
                .select(&described, mode)
                .into_iter()
                .map(|group| (group.mode, group.files))
                .collect::<Vec<_>>(),
        };
        let work = |group: Vec<usize>| Work::Appended {
            files: group.iter().map(|at| files[*at].clone()).collect(),
            order: self.order.clone(),
        };
        Ok(groups.into_iter().map(|(mode, group)| (mode, work(group))).collect())
    }

    fn check_formats(&self, work: &Work) -> Result<()> {
        match work.rewritten().into_iter().find(|entry| !entry.file.is_parquet()) {
            Some(other) if !self.options.to_parquet => Err(Error::unsupported(format!(
                "{} is not Parquet; allow its rewrite with --to-parquet",
                other.file.name
            ))),
            _ => Ok(()),
        }
    }

    fn plan(&self, contents: &Contents, mut plan: Plan) -> Result<Plan> {
        let schema = &self.state.schema;
        let settings = FileSettings::new(&self.state.schema, &self.state.settings)?;
        let conditions = self.options.filter.iter().chain(&self.policy.filter);
        let filters = conditions
            .map(|text| Filter::parse(text, &schema.columns))
            .collect::<Result<Vec<_>>>()?;
        plan.allow_partial_commit = self.policy.allow_partial_commit;
        plan.task_retries = self.policy.task_retries;
        if self.options.when_due && !self.state.settings.flag(&OPTIMIZING_ENABLED)? {
            return Ok(plan);
        }
        for (place, bucket) in &contents.buckets {
            let partition = schema.partition_values(&place.0)?;
            if !filters.iter().all(|filter| schema.may_match(filter, &partition, None)) {
                continue;
            }
            for (mode, work) in self.work(bucket)? {
                self.check_formats(&work)?;
                let vectors = vectors_for(&work, bucket);
                let mut summary = summarize(&work, &vectors);
                let name = format!("{}/bucket-{}", schema.partition_label(&place.0)?, place.1);
                summary.partition = name.trim_start_matches('/').into();
                plan.mode = plan.mode.max(Some(mode));
                plan.expected.files_removed += summary.data_files;
                let spec = TaskSpec {
                    table: plan.table.clone(),
                    schema_id: schema.id,
                    place: place.clone(),
                    vectors,
                    settings: settings.clone(),
                    verify: self.options.verify,
                    work,
                };
                plan.add_task(summary, &spec)?;
            }
        }
        if !plan.tasks.is_empty() {
            plan.notes = support::warnings(schema);
        }
        Ok(plan)
    }
}

/// See [`TaskSpec::vectors`].
fn vectors_for(work: &Work, bucket: &Bucket) -> BTreeMap<String, Vector> {
    let Work::Appended { files, .. } = work else { return bucket.vectors.clone() };
    let found = files.iter().filter_map(|entry| bucket.vectors.get_key_value(&entry.file.name));
    found.map(|(name, vector)| (name.clone(), vector.clone())).collect()
}

fn summarize(work: &Work, vectors: &BTreeMap<String, Vector>) -> TaskSummary {
    let read = work.rewritten();
    let mut summary = TaskSummary::new(match work {
        _ if read.is_empty() => "move-up",
        Work::Keyed(_) => "merge",
        Work::Appended { .. } => "rewrite",
    });
    summary.data_files = work.removed().len() as u64;
    summary.data_bytes = read.iter().map(|entry| entry.file.bytes).sum();
    summary.delete_files =
        read.iter().filter(|entry| vectors.contains_key(&entry.file.name)).count() as u64;
    summary
}

#[tracing::instrument(skip_all)]
pub(crate) async fn plan(
    table: &PaimonTable,
    options: &Optimize,
    context: &Context,
) -> Result<Plan> {
    let (state, contents) = table.load_all(context).await?;
    support::check(&state.schema, Need::Write)?;
    contents.check_known()?;
    let planner = Planner::new(&state, options)?;
    let plan = table.new_plan(&state, options.clone());
    if !planner.options.to_parquet {
        super::check_parquet(&state.schema, "allow that with --to-parquet")?;
    }
    Reader::new(table, state.schema.clone(), contents.entries(), context).await?;
    context.compute(move || planner.plan(&contents, plan)).await
}

pub(crate) fn health(state: &State, contents: &Arc<Contents>) -> Result<Health> {
    let schema = &state.schema;
    let mut partitions = BTreeMap::<String, (PartitionFiles, u64)>::new();
    for (place, bucket) in &contents.buckets {
        let (files, vectors) = partitions.entry(schema.partition_label(&place.0)?).or_default();
        files.files.extend(survey(bucket, &bucket.files).files);
        *vectors += bucket.vectors.len() as u64;
    }
    let mut health = policy(schema, &state.settings)?
        .health(partitions.iter().map(|(name, (files, vectors))| (name.as_str(), files, *vectors)));
    for vector in contents.buckets.values().flat_map(|bucket| bucket.vectors.values()) {
        health.delete_files += 1;
        health.delete_bytes += vector.range.length;
        health.delete_records += vector.rows();
    }
    // Files of different buckets never merge, so the advice is that of a real plan. A table whose
    // engine we lack gets none.
    let mut needy = BTreeMap::new();
    if let Ok(planner) = Planner::new(state, &Optimize::new()) {
        for (place, bucket) in &contents.buckets {
            if let Some(mode) = planner.work(bucket)?.iter().map(|(mode, _)| *mode).max() {
                needy.insert(schema.partition_label(&place.0)?, mode.min(OptimizeMode::Major));
            }
        }
    }
    health.advice = needy.values().max().copied();
    health.worst_partitions.retain(|worst| needy.contains_key(&worst.partition));
    Ok(health)
}
