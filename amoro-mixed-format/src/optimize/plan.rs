//! Chooses the partitions that are due, and the tasks of each.

use std::collections::BTreeSet;

use amoro_api::{Context, Optimize, OptimizeMode, Order, Plan, Result, TaskSummary};
use amoro_optimizer::{FileFormat, Filter, Policy, TO_PARQUET, Treatment, is_written_as};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Lot, Method, Planned, TaskSpec, policy};
use crate::actions::Payload;
use crate::contents::{Contents, File, by_values, digest};
use crate::marks::Marks;
use crate::node::Node;
use crate::settings::{BASE_FORMAT, check_is_parquet};
use crate::state::{State, sequence};
use crate::{REQUESTS_AT_ONCE, hive};

/// In the summary of the empty commit with which a batch writer reserves a transaction id.
const RESERVATION: &str = "tx.begin.signature";

/// Adds the tasks to `plan`.
pub(crate) async fn plan(
    plan: &mut Plan,
    state: &State,
    contents: &Contents,
    options: &Optimize,
    context: &Context,
) -> Result<()> {
    if options.order.as_ref().is_some_and(|order| *order != Order::Unsorted) {
        return Err(crate::create::unsorted());
    }
    if !state.is_hive && !options.to_parquet && !state.base.settings().flag(&TO_PARQUET)? {
        check_is_parquet(&state.settings, &BASE_FORMAT, "allow that with --to-parquet")?;
    }
    let policy = policy(state)?;
    let conditions = options.filter.iter().chain(&policy.filter);
    let filters = conditions.map(|text| Filter::parse(text, state.schema()));
    let filters = filters.collect::<Result<Vec<_>>>()?;
    let is_wanted = |file: &File| filters.iter().all(|one| state.base.may_match(&file.stored, one));
    plan.task_retries = policy.task_retries;
    plan.is_indivisible = true;
    let ceiling = highest_safe_transaction(state, contents);
    let planner = Planner { state, contents, options, marks: state.marks()?, policy, ceiling };

    let (mut tasks, mut unpublished, mut originals) = (Vec::new(), 0, 0);
    for (path, files) in contents.partitions.iter().filter(|(_, files)| files.iter().any(is_wanted))
    {
        let (mode, of_partition) = planner.partition(plan, path, files, context).await?;
        plan.mode = plan.mode.max(mode);
        let is_behind = state.is_hive && !hive::is_published(state, &planner.marks, path, files)?;
        unpublished += usize::from(is_behind && mode != Some(OptimizeMode::Full));
        let is_original = |file: &File| hive::is_foreign(&file.stored.path);
        originals += usize::from(of_partition.is_empty() && files.iter().any(is_original));
        tasks.extend(of_partition);
    }
    if state.is_hive && options.mode == Some(OptimizeMode::Full) {
        if originals > 0 {
            plan.notes.push(format!(
                "{originals} of the partitions need no work, and stay in the files that Hive wrote"
            ));
        }
    } else if unpublished > 0 && !options.when_due {
        plan.notes.push("Hive sees the latest rows only after a full optimize (--full)".into());
    }
    let mut tasks = Vec::from_iter(tasks.into_iter().map(|spec| (summary(state, &spec), spec)));
    // The largest first, so that the last to finish are short.
    tasks.sort_by_key(|(summary, _)| std::cmp::Reverse(summary.data_bytes));
    for (summary, spec) in tasks {
        plan.add_task(summary, &Payload::Compact(spec.into()))?;
    }
    Ok(())
}

/// Base rows yield only to higher transactions. So that the deletes of a batch that has reserved
/// its id and not committed yet still reach them, new files stay below that id.
fn highest_safe_transaction(state: &State, contents: &Contents) -> i64 {
    let changes = contents.files().chain(&contents.merged);
    let used = BTreeSet::from_iter(changes.filter(|f| f.is_change()).map(|file| file.transaction));
    let mut commits = state.change.iter().flat_map(|change| change.snapshots.iter());
    let open =
        commits.find(|one| one.summary.contains_key(RESERVATION) && !used.contains(&one.sequence));
    open.map_or(i64::MAX, |open| open.sequence - 1)
}

fn summary(state: &State, spec: &TaskSpec) -> TaskSummary {
    let mut summary = TaskSummary::new(match spec.work {
        _ if spec.files.is_empty() => "drop-deletes",
        Method::InStore(Treatment::Rewrite) => "rewrite",
        Method::InStore(Treatment::DeletesOnly) => "deletes-only",
        Method::Publish => "publish",
    });
    let label = spec.files.first().map(|file| state.base.label(&file.stored.partition));
    summary.partition = label.unwrap_or(spec.partition.path.clone());
    for file in &spec.files {
        summary.delete_files += file.stored.deletes.len() as u64 + u64::from(!file.has_rows());
        summary.data_files += u64::from(file.has_rows());
        summary.data_bytes += if file.has_rows() { file.stored.bytes } else { 0 };
    }
    summary
}

struct Planner<'a> {
    state: &'a State,
    contents: &'a Contents,
    options: &'a Optimize,
    marks: Marks,
    policy: Policy,
    ceiling: i64,
}

impl Planner<'_> {
    /// The tasks of a partition, and how far they go.
    async fn partition(
        &self,
        plan: &mut Plan,
        path: &str,
        files: &[File],
        context: &Context,
    ) -> Result<(Option<OptimizeMode>, Vec<TaskSpec>)> {
        let folder = hive::folder(&self.marks, path)?;
        let mut lots = Vec::new();
        for files in by_values(files).values() {
            lots.extend(Lot::all(self.state, files, folder.as_ref())?);
        }
        let Some(mode) = self.mode(path, files, &lots)? else { return Ok((None, Vec::new())) };
        let mut reached = OptimizeMode::Minor;
        let mut groups = Vec::new();
        if mode == OptimizeMode::Full && self.state.is_hive {
            if let Some(obstacle) = hive::obstacle(self.state, files) {
                plan.notes.push(obstacle);
                return Ok((None, Vec::new()));
            }
            if self.is_worth_publishing(path, files, &lots)? {
                groups.push((Method::Publish, Node::ROOT, files.to_vec()));
            }
        } else {
            for lot in &mut lots {
                if mode == OptimizeMode::Full {
                    self.mark_outdated(lot, context).await?;
                }
                for group in lot.groups(&self.policy, mode) {
                    reached = reached.max(group.mode);
                    let files = group.files.iter().chain(&lot.deletes).map(|file| (*file).clone());
                    groups.push((Method::InStore(group.treatment), lot.node, files.collect()));
                }
            }
        }
        let last_change = files.iter().filter(|f| f.is_change()).map(|f| f.stored.sequence).max();
        if groups.is_empty() && last_change.is_some() {
            groups.push((Method::InStore(Treatment::DeletesOnly), Node::ROOT, Vec::new()));
        }
        let newest = |files: &mut dyn Iterator<Item = &File>| {
            files.map(|file| file.transaction).max().unwrap_or(0)
        };
        let heads = self.state.heads();
        let partition = Planned {
            path: path.into(),
            tasks: groups.len(),
            base_files: digest(files.iter().filter(|file| !file.is_change())),
            optimized: self.contents.optimized.of(path),
            folds: last_change.map(|last| (last, newest(&mut files.iter()))),
            heads: [heads.base, heads.change].map(sequence),
        };
        let reached =
            (!groups.is_empty()).then_some(if mode == OptimizeMode::Full { mode } else { reached });
        let task = |(work, node, files): (Method, Node, Vec<File>)| TaskSpec {
            table: plan.table.clone(),
            partition: partition.clone(),
            transaction: newest(&mut files.iter().filter(|f| f.has_rows())).min(self.ceiling),
            verify: self.options.verify,
            files,
            work,
            node,
        };
        Ok((reached, groups.into_iter().map(task).collect()))
    }

    /// `None` if the partition is not due.
    fn mode(&self, path: &str, files: &[File], lots: &[Lot]) -> Result<Option<OptimizeMode>> {
        let usual = match self.options.when_due {
            true => self.due_mode(path, files, lots)?,
            false => Some(OptimizeMode::Major),
        };
        Ok(usual.map(|usual| self.options.mode.unwrap_or(usual)))
    }

    fn due_mode(&self, path: &str, files: &[File], lots: &[Lot]) -> Result<Option<OptimizeMode>> {
        // Compactions make files young again, so this counts from the last publication.
        let waited_ms =
            crate::now_ms().saturating_sub(hive::published_ms(self.state, &self.marks, path));
        if self.state.is_hive
            && self.state.base.settings().flag(&amoro_optimizer::OPTIMIZING_ENABLED)?
            && self.policy.full_interval.is_some_and(|due| due.as_millis() as i64 <= waited_ms)
            && !hive::is_published(self.state, &self.marks, path, files)?
        {
            return Ok(Some(OptimizeMode::Full));
        }
        let of_ours = lots.iter().filter(|lot| !lot.is_hives);
        let due = of_ours.filter_map(|lot| self.policy.due_mode(&lot.described)).max();
        // Deletes of Hive's rows are in no lot of ours.
        let is_reached = |lot: &&Lot| lot.is_hives && !lot.deletes.is_empty();
        let deletes_alone = |lot: &Lot| {
            let mut described = lot.described.clone();
            described.files.truncate(1);
            self.policy.due_mode(&described).map(|_| OptimizeMode::Major)
        };
        Ok(due.or_else(|| lots.iter().filter(is_reached).find_map(deletes_alone)))
    }

    /// Our own files are as good as another publication would make them.
    fn is_worth_publishing(&self, path: &str, files: &[File], lots: &[Lot]) -> Result<bool> {
        let has_work =
            |lot: &Lot| !self.policy.select(&lot.described, OptimizeMode::Full).is_empty();
        Ok(!hive::is_published(self.state, &self.marks, path, files)?
            || (files.iter().any(|file| hive::is_foreign(&file.stored.path))
                && lots.iter().any(has_work)))
    }

    /// Manifests do not record a file's codec, so the footers of files that would stay are read.
    async fn mark_outdated(&self, lot: &mut Lot<'_>, context: &Context) -> Result<()> {
        let options = self.state.base.parquet_options()?;
        let bloom_ids = &options.bloom_filters.keys().copied().collect();
        let picked = self.policy.select(&lot.described, OptimizeMode::Full);
        let picked = BTreeSet::from_iter(picked.into_iter().flat_map(|group| group.files));
        let mut checks = Vec::new();
        for (at, (file, about)) in lot.files.iter().zip(&mut lot.described.files).enumerate() {
            let location = self.state.base.resolve(&file.stored.path)?;
            let format = file.stored.format;
            checks.extend((!picked.contains(&at)).then_some(async move {
                about.is_outdated = format != FileFormat::Parquet
                    || !is_written_as(&location, options.codec, bloom_ids, context).await?;
                Ok(())
            }));
        }
        stream::iter(checks).buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
    }
}
