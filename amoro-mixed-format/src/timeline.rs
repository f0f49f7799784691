//! The table's snapshots: those of both stores, in the order of their times.

use amoro_api::{Error, Properties, Result, Snapshot, without_secrets};
use amoro_iceberg_integration::store::StoreSnapshot;

use crate::state::{Pair, State, sequence};

/// In the summary of a commit that only drops merged change files. It has the rows of the snapshot
/// before it, so it goes by that one's id, time and operation, and lets that one expire.
const STANDS_FOR: &str = "amoro.stands-for";
/// There too: the sequence number of a base snapshot that has merged those files.
const NEEDS_BASE: &str = "amoro.needs-base";

/// A state of the table that can still be read.
#[derive(Clone, Copy)]
pub(crate) struct Point<'a> {
    pub id: &'a str,
    pub timestamp_ms: i64,
    operation: &'a str,
    /// The commit that led to it.
    pub commit: &'a StoreSnapshot,
    is_of_change_store: bool,
    pub pair: Pair<'a>,
}

/// The id, the time and the operation under which a commit is listed.
fn label(commit: &StoreSnapshot) -> (&str, i64, &str) {
    let other = commit.summary.get(STANDS_FOR).and_then(|label| {
        let mut parts = label.split(' ');
        Some((parts.next()?, parts.next()?.parse().ok()?, parts.next()?))
    });
    let operation = commit.summary.get("operation").map_or("unknown", String::as_str);
    other.unwrap_or((&commit.id, commit.timestamp_ms, operation))
}

fn needed_base(commit: &StoreSnapshot) -> i64 {
    commit.summary.get(NEEDS_BASE).and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// The summary of a commit after `head` that drops files which `base` has merged.
pub(crate) fn stand_in(head: &StoreSnapshot, base: Option<&StoreSnapshot>) -> Properties {
    let (id, time, operation) = label(head);
    let needed = sequence(base).max(needed_base(head));
    [
        (STANDS_FOR.into(), format!("{id} {time} {operation}")),
        (NEEDS_BASE.into(), needed.to_string()),
    ]
    .into()
}

/// Oldest first. A commit is left out if the snapshot that the other store had then has expired.
pub(crate) fn points(state: &State) -> Vec<Point<'_>> {
    let changes = state.change.as_ref().map_or(&[][..], |change| &change.snapshots);
    let is_whole = |all: &[StoreSnapshot]| all.first().is_none_or(|oldest| oldest.is_first);
    let mut runs = changes.chunk_by(|_, next| next.summary.contains_key(STANDS_FOR)).peekable();
    let mut bases = state.base.snapshots.iter().peekable();
    let mut run = &[][..];
    let mut base = None;
    let mut points = Vec::<Point>::new();
    loop {
        let next_base_ms = bases.peek().map_or(i64::MAX, |next| next.timestamp_ms);
        let (commit, is_of_change_store) =
            match runs.next_if(|run| label(&run[0]).1 <= next_base_ms) {
                Some(next) => {
                    run = next;
                    (&next[0], true)
                }
                None => match bases.next() {
                    Some(next) => (*base.insert(next), false),
                    None => return points,
                },
            };
        let change = run.iter().rev().find(|commit| needed_base(commit) <= sequence(base));
        if (base.is_some() || is_whole(&state.base.snapshots))
            && (change.is_some() || is_whole(changes))
        {
            let (id, time, operation) = label(commit);
            let timestamp_ms = time.max(points.last().map_or(time, |last| last.timestamp_ms));
            let pair = Pair { base, change };
            points.push(Point { id, timestamp_ms, operation, commit, is_of_change_store, pair });
        }
    }
}

pub(crate) fn current_id(state: &State) -> Option<String> {
    points(state).last().map(|point| point.id.into())
}

pub(crate) fn find<'a>(state: &'a State, id: &str) -> Result<Point<'a>> {
    points(state).into_iter().find(|point| point.id == id.trim()).ok_or_else(|| {
        Error::not_found(format!("the table has no snapshot `{id}`, or it has expired"))
    })
}

pub(crate) fn as_of(state: &State, time_ms: i64) -> Result<String> {
    let found = points(state).into_iter().rfind(|point| point.timestamp_ms <= time_ms);
    found.map(|point| point.id.into()).ok_or_else(|| {
        let time = amoro_api::units::format_time(time_ms);
        Error::not_found(format!("the table has no snapshot from {time} UTC or before"))
    })
}

pub(crate) fn snapshots(state: &State) -> Vec<Snapshot> {
    let mut parent = None;
    let describe = |point: Point| {
        let mut snapshot = Snapshot::new(point.id, point.timestamp_ms, point.operation);
        if point.id == point.commit.id {
            snapshot.summary = without_secrets(&point.commit.summary);
            snapshot.summary.remove("operation");
        }
        let store = if point.is_of_change_store { "change" } else { "base" };
        snapshot.summary.insert("store".into(), store.into());
        snapshot.parent = parent.replace(snapshot.id.clone());
        snapshot
    };
    points(state).into_iter().map(describe).collect()
}
