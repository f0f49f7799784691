//! Chooses the files to compact, and parts them into tasks.

use std::collections::HashSet;
use std::sync::Arc;

use amoro_api::{Context, Error, Optimize, OptimizeMode, Plan, Result, TaskSummary};
use amoro_optimizer::{
    FileGroup, Filter, PartitionFiles, Policy, TO_PARQUET, Treatment, is_written_as,
};
use futures::{StreamExt, TryStreamExt, stream};

use super::survey::survey;
use super::task::{Recipe, TaskSpec};
use crate::index::{FileIndex, Keyed, Partition};
use crate::inputs::{FileSet, InputFile, ReadRules};
use crate::order::Arrangement;
use crate::outputs::{DataFolder, task_prefix};
use crate::schema::struct_json;
use crate::settings::{FileSettings, check_format, policy};
use crate::state::State;

#[tracing::instrument(skip_all)]
pub(crate) async fn plan(state: State, options: &Optimize, context: &Context) -> Result<Plan> {
    let (metadata, policy) = (&state.metadata, policy(&state.settings)?);
    let index = state.files(state.snapshot(), context).await?;
    let to_parquet = options.to_parquet || state.settings.flag(&TO_PARQUET)?;
    if !to_parquet {
        check_format(&state.settings, "allow that with --to-parquet")?;
    }
    metadata.default_spec.check_writable()?;
    index.partitions.iter().try_for_each(|partition| partition.spec.check_writable())?;
    metadata.schema.stored(metadata.has_lineage())?;
    let schema = &metadata.schema.arrow;
    let own_filter = policy.filter.iter().map(|condition| {
        Filter::parse(condition, schema).map_err(|e| e.context("self-optimizing.filter"))
    });
    let mut delete_settings =
        FileSettings::for_deletes(&state.settings, schema)?.match_lz4(&state, context).await?;
    delete_settings.metrics.clear();
    let planner = Arc::new(Planner {
        filters: options
            .filter
            .iter()
            .map(|condition| Filter::parse(condition, schema))
            .chain(own_filter)
            .collect::<Result<_>>()?,
        data_settings: FileSettings::for_data(&state.settings, schema)?
            .match_lz4(&state, context)
            .await?,
        delete_settings,
        rules: ReadRules::new(metadata)?,
        order: Arrangement::choose(options.order.as_ref(), metadata)?,
        options: options.clone().with_to_parquet(to_parquet),
        policy,
        index,
        state,
    });

    let surveying = planner.clone();
    let mut surveys = context.compute(move || surveying.survey()).await?;
    planner.mark_outdated(&mut surveys, context).await?;
    context.compute(move || planner.plan(&surveys)).await
}

struct Planner {
    state: State,
    index: Arc<FileIndex>,
    options: Optimize,
    order: Option<Arrangement>,
    policy: Policy,
    filters: Vec<Filter>,
    rules: ReadRules,
    data_settings: FileSettings,
    delete_settings: FileSettings,
}

/// A partition that is to be compacted.
struct Survey {
    partition: usize,
    mode: OptimizeMode,
    /// For each of `described.files`, its index in the partition.
    files: Vec<usize>,
    described: PartitionFiles,
}

impl Planner {
    fn survey(&self) -> Result<Vec<Survey>> {
        let mut surveys = Vec::new();
        let mut paths = HashSet::new();
        if let Some(twice) = self.index.entries().find(|entry| !paths.insert(entry.id())) {
            return Err(Error::corrupt(format!(
                "the table lists {} twice, so its rows are undefined; remove one entry first",
                twice.path
            )));
        }
        let describe = |partition: usize, files: &[usize], pinned: &HashSet<&str>| {
            let partition = &self.index.partitions[partition];
            let files: Vec<_> = files.iter().map(|at| &partition.data[*at]).collect();
            let mut described =
                survey(&self.index, partition, &files, pinned, &self.state.metadata);
            for (candidate, Keyed { entry, .. }) in described.files.iter_mut().zip(files) {
                candidate.is_outdated |= entry.other_format.is_some()
                    || self.order.as_ref().is_some_and(|order| !order.holds_for(entry));
            }
            described
        };
        let mut in_scope = HashSet::new();
        for (position, partition) in self.index.partitions.iter().enumerate() {
            let matches = |at: &usize| {
                let file = &partition.data[*at].entry;
                (self.options.to_parquet || file.other_format.is_none())
                    && self
                        .filters
                        .iter()
                        .all(|filter| self.index.may_match(partition, file, filter))
            };
            let files: Vec<_> = (0..partition.data.len()).filter(matches).collect();
            let described = describe(position, &files, &HashSet::new());
            let usual = if self.options.when_due {
                self.policy.due_mode(&described)
            } else {
                Some(OptimizeMode::Major)
            };
            let Some(usual) = usual else { continue };
            let usual = if self.is_reordering() { OptimizeMode::Full } else { usual };
            let mode = self.options.mode.unwrap_or(usual);
            in_scope.extend(files.iter().map(|at| &partition.data[*at].entry.path));
            surveys.push(Survey { partition: position, mode, files, described });
        }
        let pinned = self.index.needed_deletes(|file| in_scope.contains(&file.path), |_, _| false);
        if !pinned.is_empty() {
            surveys.iter_mut().for_each(|survey| {
                survey.described = describe(survey.partition, &survey.files, &pinned)
            });
        }
        Ok(surveys)
    }

    fn is_reordering(&self) -> bool {
        self.options.order.is_some() && self.order.is_some()
    }

    fn select(&self, survey: &Survey) -> Vec<FileGroup> {
        let Some(order) = self
            .order
            .as_ref()
            .filter(|_| self.is_reordering() && survey.mode == OptimizeMode::Full)
        else {
            return self.policy.select(&survey.described, survey.mode);
        };
        // Files that are each in order can still overlap, unless one task wrote them all.
        let files =
            survey.files.iter().map(|at| &self.index.partitions[survey.partition].data[*at].entry);
        let tasks: HashSet<_> =
            files.clone().map(|file| task_prefix(&file.path).unwrap_or(&file.path)).collect();
        self.policy.select_whole(
            &survey.described,
            tasks.len() < 2 && files.clone().all(|file| order.holds_for(file)),
        )
    }

    /// Manifests do not record a file's codec, so a full optimize reads the footers of the files
    /// that it would otherwise leave alone.
    async fn mark_outdated(&self, surveys: &mut [Survey], context: &Context) -> Result<()> {
        let parquet = &self.data_settings.parquet;
        let bloom_ids = &parquet.bloom_filters.keys().copied().collect();
        let mut checks = Vec::new();
        for survey in surveys.iter_mut().filter(|survey| survey.mode == OptimizeMode::Full) {
            let groups = self.select(survey);
            let picked: HashSet<_> = groups.into_iter().flat_map(|group| group.files).collect();
            let data = &self.index.partitions[survey.partition].data;
            for (at, candidate) in survey.described.files.iter_mut().enumerate() {
                if picked.contains(&at) || candidate.is_outdated {
                    continue;
                }
                let location = self.state.paths.resolve(&data[survey.files[at]].entry.path)?;
                checks.push(async move {
                    context.check_cancelled()?;
                    candidate.is_outdated |=
                        !is_written_as(&location, parquet.codec, bloom_ids, context).await?;
                    Ok(())
                });
            }
        }
        stream::iter(checks).buffer_unordered(16).try_collect().await
    }

    fn plan(&self, surveys: &[Survey]) -> Result<Plan> {
        let mut plan = self.state.new_plan(self.options.clone())?;
        let files = self.index.partitions.iter().flat_map(|partition| &partition.data);
        let foreign = files
            .filter(|file| file.entry.other_format.is_some() && !self.options.to_parquet)
            .count();
        if foreign > 0 {
            plan.notes.push(format!(
                "{foreign} ORC or Avro files were left alone; --to-parquet rewrites them as Parquet"
            ));
        }
        plan.allow_partial_commit = self.policy.allow_partial_commit;
        plan.task_retries = self.policy.task_retries;
        let mut groups = Vec::new();
        for survey in surveys {
            let partition = &self.index.partitions[survey.partition];
            for group in self.select(survey) {
                let files: Vec<_> =
                    group.files.iter().map(|at| &partition.data[survey.files[*at]]).collect();
                plan.mode = plan.mode.max(Some(if survey.mode == OptimizeMode::Full {
                    survey.mode
                } else {
                    group.mode
                }));
                groups.push((partition, group.treatment, files));
            }
        }
        // The largest first, so that the last to finish are short.
        groups.sort_by_cached_key(|(_, _, files)| {
            std::cmp::Reverse(files.iter().map(|file| file.entry.bytes).sum::<u64>())
        });
        for (partition, treatment, files) in groups {
            self.add_task(&mut plan, partition, treatment, &files)?;
        }

        if self.filters.is_empty() && (!self.options.when_due || !plan.tasks.is_empty()) {
            self.add_dangling_deletes(&mut plan)?;
        }
        Ok(plan)
    }

    /// Delete files that reach no data file would otherwise stay for ever.
    fn add_dangling_deletes(&self, plan: &mut Plan) -> Result<()> {
        let mut files = FileSet::default();
        let dangling = self.index.dangling_deletes().into_iter();
        files.deletes = dangling.map(|delete| InputFile::new(delete)).collect::<Result<_>>()?;
        if files.deletes.is_empty() {
            return Ok(());
        }
        plan.mode = plan.mode.max(Some(OptimizeMode::Minor));
        add(plan, "drop-deletes", String::new(), files, None)
    }

    fn add_task(
        &self,
        plan: &mut Plan,
        partition: &Partition,
        treatment: Treatment,
        files: &[&Keyed],
    ) -> Result<()> {
        let metadata = &self.state.metadata;
        let is_rewrite = treatment == Treatment::Rewrite;
        // Position deletes must stay in the partition of their data file.
        let spec = if is_rewrite { &metadata.default_spec } else { &partition.spec };
        let settings = if is_rewrite { &self.data_settings } else { &self.delete_settings }.clone();
        let sources =
            spec.spec.fields.iter().filter_map(|field| metadata.column(field.source_id).cloned());
        let order = self.order.clone().filter(|_| is_rewrite);
        let mut folder = DataFolder::new(&self.state)?;
        folder.suffix = order.as_ref().map(Arrangement::file_suffix).unwrap_or_default();
        let name = match &order {
            Some(Arrangement::Sort(_)) => "sort",
            Some(Arrangement::Z(_)) => "z-order",
            None if is_rewrite => "rewrite",
            None => "deletes-only",
        };
        let work = Recipe {
            treatment,
            is_v3: metadata.has_lineage(),
            order,
            verify: self.options.verify,
            schema: metadata.schema.json.clone(),
            rules: self.rules.clone(),
            settings,
            folder,
            spec: spec.spec.clone(),
            spec_sources: sources.map(|source| struct_json(&[source])).collect::<Result<_>>()?,
            partition: (spec.spec.spec_id == partition.spec.spec.spec_id)
                .then(|| partition.values.clone()),
        };

        add(
            plan,
            name,
            partition.spec.label(&partition.values),
            FileSet::new(&self.index, partition, files, metadata)?,
            Some(work),
        )
    }
}

fn add(
    plan: &mut Plan,
    name: &str,
    partition: String,
    files: FileSet,
    work: Option<Recipe>,
) -> Result<()> {
    let mut summary = TaskSummary::new(name);
    summary.partition = partition;
    summary.data_files = files.data.len() as u64;
    summary.delete_files = files.deletes.len() as u64;
    summary.data_bytes = files.data.iter().map(|file| file.bytes).sum();
    plan.add_task(summary, &TaskSpec { table: plan.table.clone(), files, work })
}
