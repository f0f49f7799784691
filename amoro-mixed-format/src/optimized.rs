//! The optimized sequence: for each partition, the last change commit that the base store holds.

use std::collections::BTreeMap;

use amoro_api::{Context, Error, Result, unless_missing};
use amoro_iceberg_integration::store::{Revision, StoreSnapshot, StoreState};

use crate::marks::Marks;
use crate::state::{State, sequence};

const SEQUENCES: &str = "optimized-sequence";
const TIMES: &str = "base-optimized-time";
/// Amoro's older place for the sequences. We fill it too, since other tools take statistics for
/// disposable.
const FALLBACK: &str = "max-txId";
/// In a summary: the last base commit that changed rows. It outlives that commit's snapshot.
const ROWS_CHANGED_AT: &str = "amoro.rows-changed-at";
/// The producer of a compaction's snapshot.
pub(crate) const OPTIMIZE: &str = "OPTIMIZE";

/// By partition path.
type Numbers = BTreeMap<String, i64>;

#[derive(Debug, Clone, Default)]
pub(crate) struct Optimized {
    pub sequences: Numbers,
    /// No snapshot has them, so they come from the properties.
    pub is_fallback: bool,
}

fn marker(kind: &str) -> String {
    format!("{kind}.exist")
}

fn last_marked<'a>(base: &'a StoreState, kind: &str, up_to: i64) -> Option<&'a StoreSnapshot> {
    let marker = marker(kind);
    base.snapshots.iter().rfind(|one| one.sequence <= up_to && one.summary.contains_key(&marker))
}

/// The oldest snapshot that must stay for the sake of the one with this sequence number.
pub(crate) fn anchor(base: &StoreState, sequence: i64) -> i64 {
    last_marked(base, SEQUENCES, sequence).map_or(sequence, |marked| marked.sequence)
}

async fn read_blob(
    base: &StoreState,
    snapshot: &StoreSnapshot,
    kind: &str,
    context: &Context,
) -> Result<Option<Numbers>> {
    let blob = base.blob(snapshot, kind, context).await?;
    blob.map(|json| serde_json::from_slice(&json)).transpose().map_err(|e| {
        Error::corrupt(format!("the {kind} of snapshot {} is damaged", snapshot.id)).with_source(e)
    })
}

impl Optimized {
    /// As of a snapshot of the base store.
    pub async fn read(
        state: &State,
        at: Option<&StoreSnapshot>,
        context: &Context,
    ) -> Result<Self> {
        let (base, Some(at)) = (&state.base, at.filter(|_| state.change.is_some())) else {
            return Ok(Self::default());
        };
        let lost = |id: &str| {
            Error::corrupt(format!(
                "snapshot {id} of the base store has lost the statistics that say which changes it holds; restore the store's metadata from before another tool changed it"
            ))
        };
        let marked = last_marked(base, SEQUENCES, at.sequence);
        if let Some(marked) = marked
            && let Some(sequences) = read_blob(base, marked, SEQUENCES, context).await?
        {
            return Ok(Self { sequences, is_fallback: false });
        }
        // The properties are those of the last compaction.
        if sequence(last_marked(base, SEQUENCES, i64::MAX)) > at.sequence {
            let is_before_any = marked.is_none() && base.snapshots[0].is_first;
            return if is_before_any { Ok(Self::default()) } else { Err(lost(&at.id)) };
        }
        let parse = |(path, text): (&str, &str)| Some((path.to_owned(), text.parse().ok()?));
        let sequences = state.marks()?.all(FALLBACK).map(parse).collect::<Option<Numbers>>();
        let sequences = sequences.filter(|found| marked.is_none() || !found.is_empty());
        Ok(Self { sequences: sequences.ok_or_else(|| lost(&at.id))?, is_fallback: true })
    }

    pub fn of(&self, path: &str) -> i64 {
        self.sequences.get(path).copied().unwrap_or(-1)
    }

    /// A commit to the base store with no files yet, which raises the sequences of some partitions.
    /// Each of ours has them all, so that it needs no older snapshot.
    pub async fn revision(
        &self,
        state: &State,
        raised: Numbers,
        mut marks: Marks,
        context: &Context,
    ) -> Result<Revision> {
        let (base, mut revision) = (&state.base, Revision::default());
        revision.not_before_ms = state.next_time_ms();
        let changed_at = rows_changed_at(&base.snapshots);
        revision.summary.insert(ROWS_CHANGED_AT.into(), changed_at.to_string());
        if state.change.is_some() {
            let mut times = match last_marked(base, TIMES, i64::MAX) {
                Some(marked) => unless_missing(read_blob(base, marked, TIMES, context).await)?,
                None => None,
            }
            .flatten()
            .unwrap_or_default();
            times.extend(raised.keys().map(|path| (path.clone(), crate::now_ms())));
            let mut sequences = self.sequences.clone();
            sequences.extend(raised);
            sequences.iter().for_each(|(path, sequence)| marks.set(path, FALLBACK, sequence));
            for (kind, numbers) in [(SEQUENCES, sequences), (TIMES, times)] {
                revision.blobs.push((kind.into(), serde_json::json!(numbers).to_string().into()));
                revision.summary.insert(marker(kind), "true".into());
            }
        }
        revision.properties.extend([marks.to_property()]);
        revision.properties.extend(crate::hive::missing_name_mapping(state));
        Ok(revision)
    }
}

/// Whether a commit to the base store is more than a compaction.
pub(crate) fn changes_rows(commit: &StoreSnapshot) -> bool {
    let says = |key, value| commit.summary.get(key).is_some_and(|found| found == value);
    !says("operation", "replace") && !says("snapshot.producer", OPTIMIZE)
}

/// The sequence number of the last base commit, up to the last of these, that may have changed rows.
pub(crate) fn rows_changed_at(commits: &[StoreSnapshot]) -> i64 {
    let known = commits.iter().rev().find_map(|commit| match changes_rows(commit) {
        true => Some(commit.sequence),
        false => commit.summary.get(ROWS_CHANGED_AT)?.parse().ok(),
    });
    known.unwrap_or(commits.first().map_or(0, |oldest| oldest.sequence - 1))
}
