//! File groups and their slices: what a listing and a timeline make of each other.

mod judge;
mod strays;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use amoro_api::{Context, Error, Result, StoredFile};

use crate::listing::Listing;
use crate::names::{Name, bare};
use crate::state::State;
use crate::timeline::records::WriteStat;
use judge::{Judge, needs_archive};

/// A partition and a file id.
pub(crate) type GroupId = (String, String);

/// A base file and the logs that were written on top of it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Slice {
    pub instant: String,
    pub base: Option<StoredFile>,
    /// In the order of replay.
    pub logs: Vec<StoredFile>,
    /// What no merge reads but goes with the slice: change logs, and base files of retried tasks.
    pub others: Vec<StoredFile>,
}

impl Slice {
    /// Those that are read.
    pub fn files(&self) -> impl Iterator<Item = &StoredFile> + Send {
        self.base.iter().chain(&self.logs)
    }

    pub fn base_bytes(&self) -> u64 {
        self.base.as_ref().map_or(0, |file| file.bytes)
    }

    pub fn log_bytes(&self) -> u64 {
        self.logs.iter().map(|file| file.bytes).sum()
    }

    /// Before version 8, a slice's logs are numbered in turn.
    pub fn next_log_version(&self) -> u32 {
        let names = self
            .logs
            .iter()
            .chain(&self.others)
            .filter_map(|file| Name::parse(file.location.name()));
        names.filter_map(|name| name.log_version).max().unwrap_or(0).saturating_add(1)
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Group {
    /// Oldest first, and at least one.
    pub slices: Vec<Slice>,
    /// The last slice is that of a pending compaction.
    pub is_compacting: bool,
    /// The replace commit that hides it.
    pub replaced_at: Option<String>,
}

impl Group {
    /// The slice that new logs go to.
    pub fn newest(&self) -> &Slice {
        &self.slices[self.slices.len() - 1]
    }

    /// What a reader merges. Until a compaction completes, its slice continues the one before.
    pub fn current(&self) -> Slice {
        match &self.slices[..] {
            [.., before, last] if self.is_compacting => {
                Slice { logs: [&before.logs[..], &last.logs].concat(), ..before.clone() }
            }
            _ => self.newest().clone(),
        }
    }
}

/// The committed files of a table, or of some of its partitions.
#[derive(Debug, Default)]
pub(crate) struct View {
    pub groups: BTreeMap<GroupId, Group>,
    /// The newest archived write, if the archiver may have passed over a savepoint.
    archived_up_to: Option<String>,
}

pub(crate) type Named<'a> = (Name<'a>, &'a StoredFile);

impl View {
    /// The whole table as of `until`, or as it is.
    pub async fn load(state: &State, until: Option<&str>, context: &Context) -> Result<Self> {
        Self::whole(state, &Listing::all(&state.config.root, context).await?, until, context).await
    }

    /// The same, from a listing of the whole table.
    pub async fn whole(
        state: &State,
        listing: &Listing,
        until: Option<&str>,
        context: &Context,
    ) -> Result<Self> {
        let view = Self::new(state, listing, until, context).await?;
        view.check_whole(state, until, |_| true).map(|()| view)
    }

    /// Some partitions as they are, with their listing.
    pub async fn of(
        state: &State,
        partitions: &BTreeSet<String>,
        context: &Context,
    ) -> Result<(Self, Listing)> {
        let listing = Listing::of(&state.config.root, partitions, context).await?;
        let view = Self::new(state, &listing, None, context).await?;
        view.check_whole(state, None, |partition| partitions.contains(partition))
            .map(|()| (view, listing))
    }

    /// `listing` is no older than `state`.
    pub async fn new(
        state: &State,
        listing: &Listing,
        until: Option<&str>,
        context: &Context,
    ) -> Result<Self> {
        let mut found = BTreeMap::<GroupId, Vec<Named<'_>>>::new();
        for (partition, name, file) in listing.data_files() {
            found.entry((partition.clone(), name.file_id.into())).or_default().push((name, file));
        }
        for (_, file) in strays::find(state, listing) {
            tracing::warn!(
                "{} is from a second attempt at a clustering, so its rows are read twice; delete it while nothing writes to the table",
                file.location
            );
        }
        let starts_saved = state
            .commits
            .keys()
            .next()
            .is_some_and(|first| state.timeline.find(first, "savepoint").is_some());
        let needs_archive = starts_saved || found.values().any(|files| needs_archive(state, files));
        let archived = if needs_archive { Some(state.archived(context).await?) } else { None };
        let judge = Judge::new(state, until, archived);
        let claims = state.claims();
        let archived_up_to = archived.and_then(|archived| archived.keys().max()).cloned();
        let mut view = Self { groups: BTreeMap::new(), archived_up_to };
        for (id, files) in found {
            let is_in_doubt = |name: &Name<'_>| {
                starts_saved
                    && state.timeline.is_behind_savepoint(name.instant)
                    && archived.is_some_and(|archived| !archived.contains_key(name.instant))
            };
            if let Some((_, file)) = files.iter().find(|(name, _)| is_in_doubt(name)) {
                return Err(Error::unsupported(format!(
                    "{} is of an instant that is neither active nor archived, and behind a savepoint Hudi's readers differ on it; if that write failed, delete the file, and else drop the savepoint",
                    file.location
                )));
            }
            let compaction = claims
                .get(&(id.0.as_str(), id.1.as_str()))
                .filter(|time| state.is_pending_compaction(time));
            view.groups.extend(judge.group(files, compaction.copied()).map(|group| (id, group)));
        }
        for (time, commit) in state.commits_until(until) {
            for (partition, file_id) in commit.replaced() {
                if let Some(group) = view.groups.get_mut(&(partition.into(), file_id.into())) {
                    group.replaced_at.get_or_insert(time.clone());
                }
            }
        }
        Ok(view)
    }

    pub fn live(&self) -> impl Iterator<Item = (&GroupId, &Group)> + Send {
        self.groups.iter().filter(|(_, group)| group.replaced_at.is_none())
    }

    /// Fails if a file that an active commit wrote, and that nothing has superseded, is not there.
    /// A listing alone would not show that.
    fn check_whole(
        &self,
        state: &State,
        until: Option<&str>,
        is_listed: impl Fn(&str) -> bool,
    ) -> Result<()> {
        // A later commit may have hidden a group that was cleaned since.
        let replaced: HashSet<_> =
            state.commits_until(until).flat_map(|(_, commit)| commit.replaced()).collect();
        let slices = self.groups.values().flat_map(|group| &group.slices);
        let present: HashSet<_> = slices
            .flat_map(|slice| slice.files().chain(&slice.others))
            .map(|file| file.location.name())
            .collect();
        // What hid the groups of a savepoint's commit may have been archived.
        let is_judged = |time: &str| {
            until.is_none_or(|until| time <= until)
                && (until == Some(time)
                    || self.archived_up_to.as_deref() < Some(time)
                    || state.timeline.find(time, "savepoint").is_none())
        };
        for (time, commit) in state.commits.iter().filter(|(time, _)| is_judged(time)) {
            // A log also names its base file, whose own commit may be archived.
            let lacks = |stat: &WriteStat| {
                [Some(stat.name()), stat.base_file.as_deref().map(bare)]
                    .into_iter()
                    .flatten()
                    .find(|name| !name.is_empty() && !present.contains(name))
                    .map(String::from)
            };
            let listed = commit.stats().filter(|(partition, _)| is_listed(partition));
            for (partition, stat, name) in
                listed.filter_map(|(partition, stat)| Some((partition, stat, lacks(stat)?)))
            {
                let group = self.groups.get(&(partition.into(), stat.file_id.clone()));
                let is_superseded = |slice: Slice| match slice.base {
                    Some(_) => slice.instant > *time || name != stat.name(),
                    // Logs alone take the place of no base file.
                    None => slice.instant > *time && name.starts_with('.'),
                };
                let is_superseded = group.map(Group::current).is_some_and(is_superseded);
                if !is_superseded
                    && !stat.path.is_empty()
                    && !replaced.contains(&(partition, stat.file_id.as_str()))
                {
                    return Err(Error::not_found(format!(
                        "{} of the commit {time} is missing, or its folder has no partition metadata; restore it",
                        state.config.root.join(&format!("{partition}/{name}"))
                    )));
                }
            }
        }
        Ok(())
    }
}
