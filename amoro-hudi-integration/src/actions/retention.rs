//! Hudi's three policies for cleaning, and the files that each lets go.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use amoro_api::{Error, ExpireSnapshots, Moment, Result, Settings, StoredFile};
use amoro_optimizer::sweep::{KEEP_COUNT, KEEP_DURATION};
use serde::{Deserialize, Serialize};

use crate::settings::{self, CLEAN_POLICY, KEPT_COMMITS, KEPT_HOURS, KEPT_VERSIONS};
use crate::state::State;
use crate::timeline::records::Savepoint;
use crate::view::{Group, View};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Retention {
    /// All that reading this instant and later ones takes, by their number.
    Commits(String),
    /// The same, by their age.
    Hours(String),
    /// This many slices of each file group.
    Versions(u64),
}

pub(super) fn is_set(settings: &Settings) -> bool {
    [KEEP_DURATION, KEEP_COUNT, CLEAN_POLICY, KEPT_COMMITS, KEPT_HOURS, KEPT_VERSIONS]
        .iter()
        .any(|key| settings.is_set(key))
}

/// The one that is named, or else the one whose number is set.
fn native_policy(settings: &Settings) -> Result<&'static str> {
    Ok(match settings::choice(settings, &CLEAN_POLICY)? {
        "" if settings.is_set(&KEPT_COMMITS) => "keep-latest-commits",
        "" if settings.is_set(&KEPT_VERSIONS) => "keep-latest-file-versions",
        "" if settings.is_set(&KEPT_HOURS) => "keep-latest-by-hours",
        "" => "keep-latest-commits",
        named => named,
    })
}

impl Retention {
    /// `None` if it keeps all.
    pub fn new(state: &State, options: &ExpireSnapshots) -> Result<Option<Self>> {
        if !options.snapshots.is_empty() || options.keep_files {
            return Err(Error::unsupported(
                "Hudi's cleaning cannot expire one snapshot alone, nor leave its files; give an age or a number to retain",
            ));
        }
        let settings = &state.settings;
        let mut count = options.retain_last;
        let mut age = options.older_than;
        if count.is_none() && age.is_none() {
            count =
                settings.is_set(&KEEP_COUNT).then(|| settings.count(&KEEP_COUNT)).transpose()?;
            age = settings
                .is_set(&KEEP_DURATION)
                .then(|| settings.minutes(&KEEP_DURATION))
                .transpose()?
                .map(Moment::from);
        }
        if count.is_none() && age.is_none() {
            match native_policy(settings)? {
                "keep-latest-file-versions" => {
                    return at_least_one(settings.count(&KEPT_VERSIONS)?)
                        .map(|versions| Self::Versions(versions).within(state));
                }
                "keep-latest-by-hours" => {
                    age = Some(
                        Duration::from_secs(settings.count(&KEPT_HOURS)?.saturating_mul(3600))
                            .into(),
                    )
                }
                _ => count = Some(settings.count(&KEPT_COMMITS)?),
            }
        }
        let times = Vec::from_iter(state.commits.keys());
        let by_count = times
            .len()
            .saturating_sub(at_least_one(count.unwrap_or(1))?.try_into().unwrap_or(usize::MAX));
        let by_age = age.map_or(times.len(), |age| {
            times.partition_point(|time| state.clock.timestamp_ms(time) < age.timestamp_ms())
        });
        let earliest = Some(by_count.min(by_age)).filter(|at| *at > 0).map(|at| times[at].clone());
        Ok(earliest.and_then(|time| {
            if age.is_some() { Self::Hours(time) } else { Self::Commits(time) }.within(state)
        }))
    }

    /// Keeps what pending instants may read. It also keeps Java's archiver from taking a replace
    /// commit that completes later for one whose old files this clean has deleted.
    pub fn within(self, state: &State) -> Option<Self> {
        let mut pending = state
            .timeline
            .pending()
            .filter(|instant| instant.is_write() && instant.action != "compaction");
        let mut cap = |time: String| match pending.next().filter(|oldest| oldest.time < time) {
            Some(oldest) => state.commit_before(&oldest.time),
            None => Some(time),
        };
        match self {
            Self::Commits(time) => cap(time).map(Self::Commits),
            Self::Hours(time) => cap(time).map(Self::Hours),
            Self::Versions(_) => {
                let replaces = |action: &str| ["replacecommit", "clustering"].contains(&action);
                (!pending.any(|instant| replaces(&instant.action))).then_some(self)
            }
        }
    }

    pub fn policy(&self) -> &'static str {
        match self {
            Self::Commits(_) => "KEEP_LATEST_COMMITS",
            Self::Hours(_) => "KEEP_LATEST_BY_HOURS",
            Self::Versions(_) => "KEEP_LATEST_FILE_VERSIONS",
        }
    }

    pub fn earliest(&self) -> Option<&str> {
        match self {
            Self::Commits(time) | Self::Hours(time) => Some(time),
            Self::Versions(_) => None,
        }
    }

    /// The place of a group's oldest slice that stays.
    fn first_kept(&self, group: &Group) -> usize {
        let all = group.slices.len();
        let first = match (self.earliest(), self, &group.replaced_at) {
            (earliest, _, Some(replaced))
                if earliest.is_none_or(|earliest| replaced.as_str() < earliest) =>
            {
                return all;
            }
            (_, Self::Versions(count), _) => all.saturating_sub(*count as usize),
            (earliest, ..) => group
                .slices
                .partition_point(|slice| Some(slice.instant.as_str()) < earliest)
                .saturating_sub(1),
        };
        first.min(all.saturating_sub(1 + usize::from(group.is_compacting)))
    }

    /// By partition, the files of the slices that go.
    pub fn doomed(
        &self,
        state: &State,
        view: &View,
        savepoints: &BTreeMap<String, Savepoint>,
    ) -> BTreeMap<String, Vec<StoredFile>> {
        let spared = spared(state, view, savepoints);
        let mut doomed = BTreeMap::<_, Vec<_>>::new();
        for ((partition, _), group) in &view.groups {
            for slice in &group.slices[..self.first_kept(group)] {
                if !slice.files().any(|file| spared.contains(file.location.name())) {
                    doomed
                        .entry(partition.clone())
                        .or_default()
                        .extend(slice.files().chain(&slice.others).cloned());
                }
            }
        }
        doomed
    }
}

/// The names of the files that savepoints and pending plans need.
pub(super) fn spared<'a>(
    state: &'a State,
    view: &'a View,
    savepoints: &'a BTreeMap<String, Savepoint>,
) -> HashSet<&'a str> {
    let mut names: HashSet<_> = state
        .services
        .values()
        .flat_map(|plan| plan.slices())
        .flat_map(|slice| slice.names())
        .collect();
    for (time, saved) in savepoints {
        names.extend(
            saved
                .partition_metadata
                .values()
                .flat_map(|files| &files.savepoint_data_file)
                .map(String::as_str),
        );
        // Older releases name no logs, and a savepoint that is being made names nothing yet.
        let groups = view
            .groups
            .values()
            .filter(|group| group.replaced_at.as_ref().is_none_or(|replaced| replaced > time));
        let slices =
            groups.filter_map(|group| group.slices.iter().rfind(|slice| slice.instant <= *time));
        names.extend(slices.flat_map(|slice| slice.files()).map(|file| file.location.name()));
    }
    names
}

fn at_least_one(count: u64) -> Result<u64> {
    if count == 0 {
        Err(Error::invalid("at least one snapshot or file version must be retained"))
    } else {
        Ok(count)
    }
}
