//! The commit of a compaction, and its conflicts.

use std::collections::HashSet;

use amoro_api::internal::unless_missing;
use amoro_api::{Change, Commit, Context, Error, Plan, Result, TaskOutput, async_trait};
use amoro_optimizer::sweep::{self, Garbage};

use super::sections::tree;
use super::task::{Made, TaskSpec, Work};
use crate::actions::Needed;
use crate::commit::{self, Decision, Delta, Operation, Start, next_index};
use crate::contents::{Bucket, Contents};
use crate::manifest::Entry;
use crate::table::{PaimonTable, State};

struct Replace {
    plan: String,
    user: String,
    base: i64,
    tasks: Vec<(TaskSpec, Made)>,
}

pub(crate) async fn commit(
    table: &PaimonTable,
    plan: &Plan,
    outputs: &[TaskOutput],
    context: &Context,
) -> Result<Commit> {
    let mut ids = Vec::from_iter(outputs.iter().map(|output| output.task));
    let mut tasks = Vec::new();
    ids.sort_unstable();
    if ids.windows(2).any(|pair| pair[0] == pair[1]) {
        return Err(Error::invalid("two outputs are of one task; give only one attempt"));
    }
    for output in outputs {
        tasks.push((plan.task_of(output)?.payload()?, output.payload()?));
    }
    // The same for a repeated commit, which can so find itself.
    let user = format!("{}-{:08x}", plan.id, crc32fast::hash(format!("{ids:?}").as_bytes()));
    let replace = Replace {
        plan: plan.id.clone(),
        user,
        base: plan.base_snapshot.as_deref().and_then(|id| id.parse().ok()).unwrap_or(0),
        tasks,
    };
    let commit = commit::commit(table, &replace.user, &replace, context).await?;
    if let Commit::Committed(_) = commit {
        let copied = replace
            .tasks
            .iter()
            .filter(|(_, made)| made.vectors.is_some())
            .filter_map(|(_, made)| made.stored.last().cloned());
        context.storage().discard(&copied.collect::<Vec<_>>()).await;
    }
    Ok(commit)
}

pub(crate) async fn abort(
    table: &PaimonTable,
    plan: &Plan,
    outputs: &[TaskOutput],
    context: &Context,
) -> Result<()> {
    table.check_identity(&plan.table, context).await?;
    let needed = Needed::by_all(table, context).await?.files;
    let mut unused = Vec::new();
    for output in outputs {
        unused.extend(output.payload::<Made>()?.stored);
    }
    unused.retain(|file| file.relative_to(&table.folder.root).is_some() && !needed.contains(file));
    context.storage().discard(&unused).await;
    Ok(())
}

/// New files of level 0 are none.
fn conflict(spec: &TaskSpec, bucket: Option<&Bucket>) -> Option<&'static str> {
    const REPLACED: &str = "another writer has compacted or removed some of its files";
    let Some(bucket) = bucket else { return Some(REPLACED) };
    let live: HashSet<_> = bucket.files.iter().map(|entry| entry.identity()).collect();
    let removed = spec.work.removed();
    let same_vector = |entry: &&std::sync::Arc<Entry>| {
        spec.vectors.get(&entry.file.name) == bucket.vectors.get(&entry.file.name)
    };
    match &spec.work {
        _ if removed.iter().any(|entry| !live.contains(&entry.identity())) => Some(REPLACED),
        Work::Keyed(work) if work.tree != tree(bucket) => Some("another writer has compacted it"),
        Work::Keyed(_) if spec.vectors != bucket.vectors => {
            Some("another writer has deleted rows in it")
        }
        _ if !removed.iter().all(same_vector) => Some("another writer has deleted rows in it"),
        _ => None,
    }
}

impl Replace {
    /// Our own commit, if it is among those since the plan.
    async fn earlier(
        &self,
        table: &PaimonTable,
        state: &State,
        context: &Context,
    ) -> Result<Option<Change>> {
        for id in self.base + 1..=state.snapshot_id() {
            let snapshot = unless_missing(table.folder.snapshot("snapshot", id, context).await)?;
            if snapshot.is_some_and(|snapshot| snapshot.commit_user.ends_with(&self.user)) {
                let mut change = Change::default();
                change.snapshot = Some(id.to_string());
                return Ok(Some(change));
            }
        }
        Ok(None)
    }
}

#[async_trait]
impl Operation for Replace {
    async fn decide(
        &self,
        table: &PaimonTable,
        state: &State,
        contents: &Contents,
        context: &Context,
    ) -> Result<Decision> {
        let schema = state.schema.as_ref();
        let mut delta = Delta::new("COMPACT");
        for (spec, _) in &self.tasks {
            if let Some(why) = conflict(spec, contents.buckets.get(&spec.place)) {
                let place = table.folder.bucket(schema, &spec.place)?;
                let done = self.earlier(table, state, context).await?;
                return Ok(done.map_or(
                    Decision::Conflict(format!("{place}: {why}; run again")),
                    Decision::AlreadyDone,
                ));
            }
        }
        let is_latest = state.snapshot.as_ref().is_some_and(|latest| latest.id == self.base);
        if !is_latest
            && context.storage().size(&table.folder.file("snapshot", self.base)?).await?.is_none()
        {
            return Ok(Decision::Conflict(
                "the snapshot that was planned on is gone; run again".into(),
            ));
        }
        let stored: Vec<_> = self
            .tasks
            .iter()
            .flat_map(|(_, made)| made.stored.iter().cloned().map(Garbage::from))
            .collect();
        if stored.len() > sweep::measure(stored, context).await?.len() {
            return Err(Error::not_found("a file that the compaction wrote is gone; run again"));
        }
        for (spec, made) in &self.tasks {
            delta.entries.extend(spec.work.removed().into_iter().map(|entry| entry.deleted()));
            if let Work::Keyed(work) = &spec.work {
                for mut entry in work.moved.iter().map(|entry| Entry::clone(entry)) {
                    entry.file.level = work.level;
                    delta.entries.push(entry);
                }
            }
            delta.entries.extend(made.files.iter().cloned());
            delta.changelog.extend(made.changelog.iter().cloned());
        }
        let vectors: Vec<_> =
            self.tasks.iter().filter_map(|(_, made)| made.vectors.clone()).collect();
        delta.index =
            next_index(&table.folder, schema, contents, &delta.entries, &vectors, context).await?;
        delta.start = Some(Start { snapshot: self.base, job: self.plan.clone() });
        Ok(Decision::Apply(delta))
    }
}
