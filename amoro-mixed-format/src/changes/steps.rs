//! The commits of both stores between two places, and the changes of each.

use amoro_api::{ChangeKind, Changes, Context, Result, Rows};
use amoro_iceberg_integration::store::{StoreSnapshot, StoreState};
use amoro_optimizer::changes::difference;

use super::{Place, explain_missing};
use crate::contents::{Contents, File, digest};
use crate::log::Cursors;
use crate::merge::reader;
use crate::optimized::{changes_rows, rows_changed_at};
use crate::state::{Pair, State, since};

const START_AGAIN: &str = "start again without a position";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Effect {
    None,
    /// Its files say what changed.
    Appends,
    /// Only the rows before and after do.
    Replaces,
}

/// One commit to either store.
#[derive(Debug, Clone)]
pub(crate) struct Step {
    before: Place,
    pub after: Place,
    effect: Effect,
    /// For a commit whose rows are in the log: where they end.
    pub log: Option<Cursors>,
}

fn adds_files(commit: &StoreSnapshot) -> bool {
    // A writer that gives no counts at all may have added some.
    let count = commit.summary.get("added-data-files");
    changes_rows(commit)
        && count.map_or(!commit.summary.contains_key("total-data-files"), |count| count != "0")
}

/// `None` if `from` is not before `to`, or commits in between have expired.
pub(crate) fn steps(state: &State, from: Place, to: Place) -> Option<Vec<Step>> {
    if from.change > to.change || from.base > to.base {
        return None;
    }
    let changes = state.change.as_ref().map_or(Some(&[][..]), |store| since(store, from.change))?;
    // Compactions may have expired.
    let all = &state.base.snapshots;
    let bases = since(&state.base, from.base).or_else(|| {
        let is_known = !changes_rows(&all[0]) && rows_changed_at(&all[..1]) <= from.base;
        is_known.then_some(all)
    })?;
    let mut changes = changes.iter().take_while(|one| one.sequence <= to.change).peekable();
    let mut bases = bases.iter().take_while(|one| one.sequence <= to.base).peekable();
    let mut place = from;
    let mut steps = Vec::new();
    loop {
        let before = place;
        let next_base_ms = bases.peek().map_or(i64::MAX, |one| one.timestamp_ms);
        let (commit, effect) = match changes.next_if(|one| one.timestamp_ms <= next_base_ms) {
            Some(commit) => {
                place.change = commit.sequence;
                (commit, if adds_files(commit) { Effect::Appends } else { Effect::None })
            }
            None => {
                let Some(commit) = bases.next() else { return Some(steps) };
                place.base = commit.sequence;
                let is_append =
                    commit.summary.get("operation").is_some_and(|name| name == "append");
                match (changes_rows(commit), is_append && state.change.is_none()) {
                    (false, _) => (commit, Effect::None),
                    (true, true) => (commit, Effect::Appends),
                    (true, false) => (commit, Effect::Replaces),
                }
            }
        };
        if effect == Effect::Replaces {
            pair(state, before)?;
        }
        steps.push(Step { before, after: place, effect, log: Cursors::of_commit(commit) });
    }
}

pub(super) fn pair(state: &State, place: Place) -> Option<Pair<'_>> {
    fn find(store: Option<&StoreState>, sequence: i64) -> Option<Option<&StoreSnapshot>> {
        let found =
            store.and_then(|store| store.snapshots.iter().find(|one| one.sequence == sequence));
        (found.is_some() || sequence == 0).then_some(found)
    }
    Some(Pair {
        base: find(Some(&state.base), place.base)?,
        change: find(state.change.as_ref(), place.change)?,
    })
}

impl Step {
    pub fn has_rows(&self) -> bool {
        self.effect != Effect::None
    }

    pub async fn rows(self, state: State, context: Context) -> Result<Rows> {
        let (state, context, store) = (&state, &context, state.written());
        let written = if state.change.is_some() { self.after.change } else { self.after.base };
        let commit = store.snapshots.iter().find(|commit| commit.sequence == written);
        let Some(commit) = commit.filter(|_| self.effect == Effect::Appends) else {
            return self.compare(state, context).await;
        };
        let added = store.files_added_by(commit, context).await?;
        let schema = state.schema().clone();
        if state.change.is_none() {
            let files = added
                .into_iter()
                .map(|file| File::of_base(state, file))
                .collect::<Result<Vec<_>>>()?;
            let rows = reader(state, &mut files.iter(), schema, None, context)?;
            return Ok(ChangeKind::Insert.for_all(explain_missing(state, rows(), START_AGAIN)));
        }
        let files = added.into_iter().map(File::of_changes).collect::<Result<Vec<_>>>()?;
        // A batch sorts by the id that it reserved, before commits that readers have had already.
        let reserved = files.iter().map(|file| file.transaction).min().unwrap_or(written);
        let is_late = reserved < written
            && since(store, reserved).is_none_or(|later| {
                later.iter().any(|other| other.sequence < written && adds_files(other))
            });
        match is_late {
            true => self.compare(state, context).await,
            false => super::appended::rows(state, commit, &files, context),
        }
    }

    async fn compare(&self, state: &State, context: &Context) -> Result<Rows> {
        let read = async |place: Place| {
            let gone = || Changes::gone(&self.before.to_position(None));
            Contents::read(state, pair(state, place).ok_or_else(gone)?, context).await
        };
        let old = read(self.before).await?;
        let new = read(self.after).await?;
        let rows = |ours: &Contents, theirs: &Contents| {
            let changed = ours
                .partitions
                .iter()
                .filter(|(path, files)| digest(*files) != digest(theirs.of(path)));
            let mut files = changed.flat_map(|(_, files)| files);
            reader(state, &mut files, state.schema().clone(), None, context).map(|read| read())
        };
        let changes = difference(rows(&old, &new)?, rows(&new, &old)?, state.key.ids(), context);
        Ok(explain_missing(state, changes, START_AGAIN))
    }
}
