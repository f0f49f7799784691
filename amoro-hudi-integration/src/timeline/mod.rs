//! The active timeline: one listing of the instants and their heartbeats.

pub(crate) mod archive;
pub(crate) mod records;
pub(crate) mod schemas;

use std::collections::{BTreeMap, HashMap};

use amoro_api::internal::unless_missing;
use amoro_api::{Context, Result, StoredFile};

use crate::config::Config;
use crate::names::is_instant;
use crate::{now_ms, presence};

/// Hudi's writers beat once a minute, and may miss two.
pub(crate) const HEARTBEAT_LIFE_MS: i64 = 120_000;

const WRITES: [&str; 6] =
    ["commit", "deltacommit", "replacecommit", "compaction", "clustering", "logcompaction"];

#[derive(Debug, Clone, Default)]
pub(crate) struct Instant {
    pub time: String,
    /// As it was requested, such as `compaction`.
    pub action: String,
    pub completion_time: Option<String>,
    pub requested: Option<StoredFile>,
    pub inflight: Option<StoredFile>,
    pub completed: Option<StoredFile>,
    pub heartbeat: Option<StoredFile>,
    /// The job that its heartbeat names, if that is ours. Java's are empty.
    pub job: Option<String>,
    /// That job is known to be over, however fresh its heartbeat.
    pub is_abandoned: bool,
}

impl Instant {
    /// Whether it adds data files.
    pub fn is_write(&self) -> bool {
        WRITES.contains(&self.action.as_str())
    }

    pub fn is_pending(&self) -> bool {
        self.completed.is_none()
    }

    pub fn is_beating(&self) -> bool {
        !self.is_abandoned
            && self.heartbeat.as_ref().is_some_and(|file| {
                file.modified_ms.is_none_or(|ms| now_ms() - ms <= HEARTBEAT_LIFE_MS)
            })
    }

    /// While it is pending.
    pub fn is_ours(&self) -> bool {
        self.job.is_some()
    }

    pub fn is_held_by(&self, job: &str) -> bool {
        self.job.as_deref() == Some(job)
    }

    /// When its state last changed.
    pub fn modified_ms(&self) -> Option<i64> {
        [&self.requested, &self.inflight, &self.completed]
            .into_iter()
            .flatten()
            .filter_map(|file| file.modified_ms)
            .max()
    }

    pub fn state(&self) -> &'static str {
        match (&self.completed, &self.inflight) {
            (Some(_), _) => "completed",
            (None, Some(_)) => "inflight",
            (None, None) => "requested",
        }
    }
}

/// The action under which an instant completes.
pub(crate) fn completed_action(requested: &str) -> &str {
    match requested {
        "compaction" => "commit",
        "logcompaction" => "deltacommit",
        "clustering" => "replacecommit",
        same => same,
    }
}

#[derive(Debug, Default)]
pub(crate) struct Timeline {
    /// Oldest first. A savepoint has the time of its commit, and so had cleans once.
    pub instants: Vec<Instant>,
    /// Those of no pending instant.
    pub stray_heartbeats: Vec<StoredFile>,
    writes: HashMap<String, usize>,
    /// Writes from before this were archived.
    start: Option<String>,
}

impl Timeline {
    /// Heartbeats come first: a writer that ends between the two listings is then not taken for dead.
    pub async fn load(config: &Config, context: &Context) -> Result<Self> {
        let heartbeats = context.storage().list_files(&config.heartbeat("")).await?.0;
        let mut timeline =
            Self::of(context.storage().list_files(&config.timeline()).await?.0, heartbeats);
        for instant in &mut timeline.instants {
            if let Some(file) =
                instant.heartbeat.as_ref().filter(|file| (1..1024).contains(&file.bytes))
            {
                // One that is gone has ended meanwhile, and was ours until then.
                let content = unless_missing(context.storage().read(&file.location).await)?
                    .unwrap_or_default();
                let text = String::from_utf8_lossy(&content);
                let (mark, job) = text.split_once(' ').unwrap_or_default();
                instant.job = Some(job.into());
                instant.is_abandoned = presence::has_ended(mark, &file.location);
            }
        }
        Ok(timeline)
    }

    fn of(files: Vec<StoredFile>, heartbeats: Vec<StoredFile>) -> Self {
        let mut found = BTreeMap::<(String, String), Instant>::new();
        for file in files {
            let name = file.location.name().to_owned();
            let (times, action, state) = match name.split('.').collect::<Vec<_>>()[..] {
                [times, "inflight"] => (times, "commit", "inflight"),
                [times, action] => (times, action, ""),
                [times, action, state @ ("requested" | "inflight")] => (times, action, state),
                _ => continue,
            };
            let (time, completion) =
                times.split_once('_').map_or((times, None), |(time, end)| (time, Some(end)));
            if !is_instant(time) {
                continue;
            }
            let family = if WRITES.contains(&action) { "" } else { action };
            let instant = found.entry((time.into(), family.into())).or_default();
            if instant.action.is_empty() || completed_action(action) != action {
                instant.time = time.into();
                instant.action = action.into();
            }
            match state {
                "requested" => instant.requested = Some(file),
                "inflight" => instant.inflight = Some(file),
                _ => {
                    (instant.completed, instant.completion_time) =
                        (Some(file), completion.map(String::from))
                }
            }
        }
        let named = heartbeats.into_iter().filter(|file| is_instant(file.location.name()));
        let mut heartbeats: HashMap<_, _> =
            named.map(|file| (file.location.name().to_owned(), file)).collect();
        let mut timeline = Self { instants: found.into_values().collect(), ..Self::default() };
        for (at, instant) in timeline.instants.iter_mut().enumerate() {
            if instant.is_pending() {
                instant.heartbeat = heartbeats.remove(&instant.time);
            }
            if instant.is_write() {
                timeline.writes.insert(instant.time.clone(), at);
            }
        }
        // The archiver can pass over a savepoint's commit, which leaves a gap after it.
        let is_held = |write: &&Instant| timeline.find(&write.time, "savepoint").is_some();
        let first = timeline
            .completed_writes()
            .find(|write| !is_held(write))
            .or(timeline.completed_writes().last());
        timeline.start = first.map(|write| write.time.clone());
        timeline.stray_heartbeats = heartbeats.into_values().collect();
        timeline
    }

    pub fn write(&self, time: &str) -> Option<&Instant> {
        self.writes.get(time).map(|at| &self.instants[*at])
    }

    pub fn find(&self, time: &str, action: &str) -> Option<&Instant> {
        let from = self.instants.partition_point(|instant| instant.time.as_str() < time);
        self.instants[from..]
            .iter()
            .take_while(|instant| instant.time == time)
            .find(|instant| instant.action == action)
    }

    pub fn of_action<'a>(
        &'a self,
        action: &'a str,
    ) -> impl DoubleEndedIterator<Item = &'a Instant> + Send {
        self.instants.iter().filter(move |instant| instant.action == action)
    }

    pub fn completed_writes(&self) -> impl DoubleEndedIterator<Item = &Instant> + Send {
        self.instants.iter().filter(|instant| instant.is_write() && !instant.is_pending())
    }

    pub fn pending(&self) -> impl Iterator<Item = &Instant> + Send {
        self.instants.iter().filter(|instant| instant.is_pending())
    }

    pub fn head(&self) -> Option<String> {
        self.completed_writes().next_back().map(|write| write.time.clone())
    }

    /// Whether `time` is from before the active timeline, which makes its files count as committed.
    pub fn is_archived(&self, time: &str) -> bool {
        self.write(time).is_none() && self.start.as_deref().is_some_and(|start| time < start)
    }

    /// Whether `time` counts as archived only because the older commits have savepoints.
    pub fn is_behind_savepoint(&self, time: &str) -> bool {
        self.is_archived(time)
            && self.completed_writes().next().is_some_and(|first| first.time.as_str() < time)
    }

    pub fn is_committed(&self, time: &str) -> bool {
        self.write(time).map_or(self.is_archived(time), |write| !write.is_pending())
    }

    /// Whether `time` lies within the active timeline and is on it in no state.
    pub fn is_unknown(&self, time: &str) -> bool {
        self.write(time).is_none() && !self.is_archived(time)
    }

    pub fn latest_time(&self) -> &str {
        let times = self
            .instants
            .iter()
            .flat_map(|instant| instant.completion_time.iter().chain([&instant.time]));
        times.max().map_or("", String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use amoro_api::Location;

    use super::*;

    /// Each line is the name of a file, and that of a heartbeat.
    #[test]
    fn fuzz_timelines() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let store = std::sync::Arc::new(amoro_api::object_store::memory::InMemory::new());
        let context = Context::builder().threads(1).store("memory://t", store).build().unwrap();
        let folder = Location::parse("memory://t/timeline").unwrap();
        runtime.block_on(context.storage().write(&folder.join("any"), "")).unwrap();
        let template = runtime.block_on(context.storage().list_all(&folder)).unwrap().remove(0);
        let file = |name: &str| {
            let mut file = template.clone();
            file.location = folder.join(name);
            file
        };
        let sample = "1.commit\n1.savepoint\n2.inflight\n2\n3.compaction.requested\n3_5.commit\n\
            4_6.deltacommit\n7.clean.inflight\n8.clustering.requested\nhoodie.properties";
        amoro_fuzz::fuzz_text(&[sample], |text| {
            let files = Vec::from_iter(text.lines().map(file));
            let timeline = Timeline::of(files.clone(), files);
            for instant in &timeline.instants {
                assert!(is_instant(&instant.time) && *instant.time <= *timeline.latest_time());
                assert!(timeline.find(&instant.time, &instant.action).is_some());
                assert!(
                    !instant.is_write()
                        || timeline.is_committed(&instant.time) != instant.is_pending()
                );
            }
            timeline.head().ok_or(())
        });
    }
}
