//! Which of a file group's files count, and to which slice each belongs.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Group, Named, Slice};
use crate::state::State;

/// What is known of the instants in some files' names.
pub(super) struct Judge<'a> {
    state: &'a State,
    until: Option<&'a str>,
    archived: Option<&'a HashMap<String, String>>,
    /// The paths that active commits name.
    written: HashSet<&'a str>,
}

/// Whether only the archive can tell if a file counts, or which slice a log belongs to.
pub(super) fn needs_archive(state: &State, files: &[Named<'_>]) -> bool {
    let newest_base = files
        .iter()
        .filter(|(name, _)| name.log_version.is_none())
        .map(|(name, _)| name.instant)
        .max();
    files.iter().any(|(name, _)| {
        let may_have_overlapped = state.config.has_completion_times()
            && name.log_version.is_some()
            && newest_base > Some(name.instant);
        state.timeline.is_unknown(name.instant)
            || (may_have_overlapped && state.timeline.is_archived(name.instant))
    })
}

impl<'a> Judge<'a> {
    pub fn new(
        state: &'a State,
        until: Option<&'a str>,
        archived: Option<&'a HashMap<String, String>>,
    ) -> Self {
        let stats = state.commits_until(until).flat_map(|(_, commit)| commit.stats());
        Self { state, until, archived, written: stats.map(|(_, stat)| stat.name()).collect() }
    }

    fn counts(&self, time: &str) -> bool {
        let was_archived = || {
            self.state.timeline.is_unknown(time)
                && self.archived.is_some_and(|archived| archived.contains_key(time))
        };
        self.until.is_none_or(|until| time <= until)
            && (self.state.timeline.is_committed(time) || was_archived())
    }

    fn completion<'t>(&'t self, time: &'t str) -> &'t str {
        let active =
            self.state.timeline.write(time).and_then(|write| write.completion_time.as_ref());
        active
            .or(self.archived.and_then(|archived| archived.get(time)))
            .map_or(time, String::as_str)
    }

    pub fn group(&self, mut files: Vec<Named<'_>>, compaction: Option<&str>) -> Option<Group> {
        let compaction = compaction.filter(|time| self.until.is_none_or(|until| *time <= until));
        // A retried task's base file has the name's instant too, so the one that was committed goes first.
        files.sort_by_key(|(name, file)| {
            let is_unnamed =
                name.log_version.is_none() && !self.written.contains(file.location.name());
            (name.log_version.is_some(), name.instant, name.log_version, is_unnamed, name.token)
        });
        let mut slices = BTreeMap::<&str, Slice>::new();
        slices.extend(compaction.map(|time| (time, Slice::default())));
        for (name, file) in files {
            let is_log = name.log_version.is_some();
            let is_by_completion = is_log && self.state.config.has_completion_times();
            if !(self.counts(name.instant)
                || (is_log && Some(name.instant) == compaction && !is_by_completion))
            {
                continue;
            }
            let owner = slices
                .range(..=self.completion(name.instant))
                .next_back()
                .filter(|_| is_by_completion);
            let slice =
                slices.entry(owner.map_or(name.instant, |(instant, _)| *instant)).or_default();
            match is_log {
                true if !name.is_cdc => slice.logs.push(file.clone()),
                false if slice.base.is_none() => slice.base = Some(file.clone()),
                _ => slice.others.push(file.clone()),
            }
        }
        let is_compacting =
            compaction.is_some() && slices.keys().next_back().copied() == compaction;
        let slices: Vec<_> = slices
            .into_iter()
            .map(|(instant, slice)| Slice { instant: instant.into(), ..slice })
            .collect();
        slices.iter().any(|slice| slice.files().next().is_some()).then_some(Group {
            slices,
            is_compacting,
            replaced_at: None,
        })
    }
}
