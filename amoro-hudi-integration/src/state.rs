//! A table's configuration and active timeline, with what its instants say.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use amoro_api::{Context, Error, Result, Settings, StoredFile};
use amoro_optimizer::Checkpoints;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::clock::Clock;
use crate::config::Config;
use crate::gather;
use crate::timeline::records::{
    self, CleanerPlan, CommitMetadata, PLAN_KEY, Request, RollbackPlan, Savepoint, WriteStat,
};
use crate::timeline::{Instant, Timeline, archive, completed_action};

/// Completed commits by file name. They never change.
pub(crate) type CommitCache = Mutex<HashMap<String, (StoredFile, Arc<CommitMetadata>)>>;

pub(crate) struct State {
    pub config: Config,
    pub settings: Settings,
    pub clock: Clock,
    pub timeline: Timeline,
    /// Of all completed writes, by time.
    pub commits: BTreeMap<String, Arc<CommitMetadata>>,
    /// The plans of pending compactions, log compactions and clusterings, by time.
    pub services: BTreeMap<String, Request>,
    /// The plans of pending rollbacks, by time.
    pub rollbacks: BTreeMap<String, RollbackPlan>,
    /// For each archived write, when it completed.
    archived: OnceCell<HashMap<String, String>>,
    sizes: OnceLock<HashMap<String, u64>>,
}

/// The plans of `instants`, by time.
async fn plans<'a, T: serde::de::DeserializeOwned + Default + Send + 'static>(
    instants: Vec<&'a Instant>,
    context: &'a Context,
) -> Result<BTreeMap<String, T>> {
    let read = |instant: &'a Instant| async move {
        // Old layouts renamed a plan's file as it went along.
        let Some(file) = instant.requested.as_ref().or(instant.inflight.as_ref()) else {
            return Ok((instant.time.clone(), T::default()));
        };
        Ok((instant.time.clone(), records::read(file, context).await?))
    };
    Ok(gather(instants.into_iter().map(read)).await?.into_iter().collect())
}

/// What all completed writes did, by time.
async fn commits(
    timeline: &Timeline,
    cache: &CommitCache,
    context: &Context,
) -> Result<BTreeMap<String, Arc<CommitMetadata>>> {
    let mut known = cache.lock().clone();
    let files = timeline
        .completed_writes()
        .filter_map(|write| Some((write.time.clone(), write.completed.clone()?)));
    let read = |(time, file): (String, StoredFile)| {
        let cached = known.remove(file.location.name()).filter(|(cached, _)| *cached == file);
        async move {
            if file.bytes == 0 && file.location.name().ends_with(".replacecommit") {
                return Err(Error::corrupt(format!(
                    "{} is empty, so the files that it replaced are not known; restore it",
                    file.location
                )));
            }
            let commit = match cached {
                Some((_, commit)) => commit,
                None => Arc::new(records::read::<CommitMetadata>(&file, context).await?),
            };
            Ok((time, file, commit))
        }
    };
    let read = gather(files.map(read)).await?;
    let commits = read.iter().map(|(time, _, commit)| (time.clone(), commit.clone())).collect();
    *cache.lock() = read
        .into_iter()
        .map(|(_, file, commit)| (file.location.name().into(), (file, commit)))
        .collect();
    Ok(commits)
}

impl State {
    pub async fn load(
        config: Config,
        settings: Settings,
        cache: &CommitCache,
        context: &Context,
    ) -> Result<Self> {
        let clock = Clock::new(&settings)?;
        let timeline = Timeline::load(&config, context).await?;
        let commits = commits(&timeline, cache, context).await?;
        let pending = |actions: &[&str]| {
            Vec::from_iter(
                timeline.pending().filter(|instant| actions.contains(&instant.action.as_str())),
            )
        };
        let mut services: BTreeMap<_, Request> = plans(
            pending(&["compaction", "logcompaction", "clustering", "replacecommit"]),
            context,
        )
        .await?;
        // A replace commit with no such plan overwrites rows.
        services.retain(|time, plan| {
            plan.clustering_plan.is_some() || timeline.find(time, "replacecommit").is_none()
        });
        let rollbacks = plans(pending(&["rollback"]), context).await?;
        Ok(Self {
            config,
            settings,
            clock,
            timeline,
            commits,
            services,
            rollbacks,
            archived: OnceCell::new(),
            sizes: OnceLock::new(),
        })
    }

    /// For each archived write, when it completed. Before version 8, that is taken as when it began.
    pub async fn archived(&self, context: &Context) -> Result<&HashMap<String, String>> {
        let read = || async {
            let instants = archive::read(&self.config, false, context).await?.into_iter();
            let writes =
                instants.filter(|instant| completed_action(&instant.action).ends_with("commit"));
            Ok(writes
                .map(|write| (write.time.clone(), write.completion_time.unwrap_or(write.time)))
                .collect())
        };
        self.archived.get_or_try_init(read).await
    }

    /// As the timeline says, but for the gaps that an archiver leaves while it works.
    pub async fn is_committed(&self, time: &str, context: &Context) -> Result<bool> {
        Ok(self.timeline.is_committed(time)
            || (self.timeline.is_unknown(time) && self.archived(context).await?.contains_key(time)))
    }

    /// Each of our commits has those of all writers, so that they outlast the archiving of others.
    pub fn checkpoints(&self) -> Checkpoints {
        let stored = self.commits.values().flat_map(|commit| &commit.extra_metadata);
        Checkpoints::read(Checkpoints::PREFIX, stored)
    }

    /// Pending instants that change rows.
    pub fn pending_writes(&self) -> impl Iterator<Item = &Instant> + Send {
        self.timeline
            .pending()
            .filter(|instant| instant.is_write() && !self.services.contains_key(&instant.time))
    }

    /// The time of the pending service that has claimed each file group.
    pub fn claims(&self) -> HashMap<(&str, &str), &str> {
        let slices = self
            .services
            .iter()
            .flat_map(|(time, plan)| plan.slices().map(move |slice| (time, slice)));
        slices
            .map(|(time, slice)| {
                ((slice.partition_path.as_str(), slice.file_id.as_str()), time.as_str())
            })
            .collect()
    }

    /// The active commits up to and with `until`, or all.
    pub fn commits_until<'a>(
        &'a self,
        until: Option<&'a str>,
    ) -> impl Iterator<Item = (&'a String, &'a Arc<CommitMetadata>)> + Send {
        self.commits
            .iter()
            .filter(move |(time, _)| until.is_none_or(|until| time.as_str() <= until))
    }

    /// The time of the last active commit that began before `time`.
    pub fn commit_before(&self, time: &str) -> Option<String> {
        self.commits.range(..time.to_owned()).next_back().map(|(time, _)| time.clone())
    }

    /// Each file that an active commit wrote, after its partition, oldest first.
    pub fn stats(&self) -> impl Iterator<Item = (&str, &WriteStat)> + Send {
        self.commits.values().flat_map(|commit| commit.stats())
    }

    /// The records that active commits wrote to each file, by its name.
    pub fn records(&self) -> HashMap<&str, u64> {
        let mut records = HashMap::new();
        for (_, stat) in self.stats() {
            *records.entry(stat.name()).or_default() += stat.records();
        }
        records
    }

    /// The size that the last active commit to write a file left it with.
    pub fn recorded_size(&self, name: &str) -> Option<u64> {
        let sizes = self.sizes.get_or_init(|| {
            let stats = self.stats().map(|(_, stat)| stat);
            stats.map(|stat| (stat.name().into(), stat.file_size_in_bytes.max(0) as u64)).collect()
        });
        sizes.get(name).copied()
    }

    pub fn is_pending_compaction(&self, time: &str) -> bool {
        self.timeline.find(time, "compaction").is_some_and(Instant::is_pending)
    }

    /// Whether a pending service was planned for one run of ours, and can go with that run.
    pub fn is_disposable(&self, time: &str) -> bool {
        let is_for_a_run =
            self.services.get(time).is_some_and(|plan| plan.extra_metadata.contains_key(PLAN_KEY));
        // Before version 8, later writes name their logs after a compaction, which then must happen.
        let may_have_logs = !self.config.has_completion_times()
            && self.is_pending_compaction(time)
            && self.timeline.instants.last().is_some_and(|last| last.time != time);
        is_for_a_run && !may_have_logs
    }

    /// Whether the plan of a pending service outlasts the rollback of a run of it.
    pub fn stays_scheduled(&self, time: &str) -> bool {
        self.services.contains_key(time) && !self.is_disposable(time)
    }

    /// The time and the plan of the pending rollback of the instant `target`.
    pub fn rollback_of(&self, target: &str) -> Option<(&str, &RollbackPlan)> {
        let mut all = self.rollbacks.iter().map(|(time, plan)| (time.as_str(), plan));
        all.find(|(_, plan)| plan.instant_to_rollback.commit_time == target)
    }

    pub async fn cleans(&self, context: &Context) -> Result<BTreeMap<String, CleanerPlan>> {
        plans(self.timeline.of_action("clean").collect(), context).await
    }

    /// By the time of the commit that each keeps. One that is being made counts, with no files yet.
    pub async fn savepoints(&self, context: &Context) -> Result<BTreeMap<String, Savepoint>> {
        let mut found = BTreeMap::new();
        for instant in self.timeline.of_action("savepoint") {
            let saved = match &instant.completed {
                Some(file) => records::read(file, context).await?,
                None => Savepoint::default(),
            };
            found.insert(instant.time.clone(), saved);
        }
        Ok(found)
    }

    /// The completed writes as of which the table can still be read, oldest first.
    pub async fn readable(&self, context: &Context) -> Result<Vec<&Instant>> {
        let mut horizon = String::new();
        for (time, plan) in self.cleans(context).await? {
            let mut earliest = plan.earliest_instant_to_retain.timestamp.clone();
            // A clean by file versions promises no more than the state that it found.
            if earliest.is_empty() && plan.files().next().is_some() {
                let before = self.commits.range(..=time).next_back();
                earliest = before.map(|(time, _)| time.clone()).unwrap_or_default();
            }
            horizon = horizon.max(earliest);
        }
        let head = self.timeline.head();
        let is_kept = |write: &&Instant| {
            write.time >= horizon
                || Some(&write.time) == head.as_ref()
                || self.timeline.find(&write.time, "savepoint").is_some()
        };
        Ok(self.timeline.completed_writes().filter(is_kept).collect())
    }

    /// The time of a readable snapshot, by that time or by a savepoint's name.
    pub async fn find(&self, name: &str, context: &Context) -> Result<String> {
        let name = name.trim();
        let mut time = name.to_owned();
        if !self.commits.contains_key(name) {
            let savepoints = self.savepoints(context).await?;
            let named = savepoints.iter().find(|(time, saved)| saved.name(time) == name);
            time = named.map_or(time, |(time, _)| time.clone());
        }
        if self.readable(context).await?.iter().any(|write| write.time == time) {
            return Ok(time);
        }
        Err(Error::not_found(match self.commits.contains_key(&time) {
            true => format!("the snapshot {time} has expired: its files may have been cleaned"),
            false => {
                format!("the table has no snapshot or savepoint `{name}` on its active timeline")
            }
        }))
    }
}
