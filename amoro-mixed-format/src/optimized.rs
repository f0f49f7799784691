//! The optimized sequence: for each partition, the last change commit that the base store holds.
//!
//! Amoro reads it from the statistics of the last marked snapshot, and with none from the table's
//! properties. We keep it in the properties, since other tools take statistics for disposable and
//! PyIceberg opens no table that has Amoro's. Once Amoro has marked a snapshot, we write both.

use std::collections::BTreeMap;

use amoro_api::internal::unless_missing;
use amoro_api::{Context, Error, Result};
use amoro_iceberg_integration::store::{Revision, StoreSnapshot, StoreState};

use crate::marks::Marks;
use crate::state::State;

/// A number that each partition has.
struct Kind {
    /// The type of its blob in a snapshot's statistics.
    blob: &'static str,
    /// The key of its mark in the properties.
    mark: &'static str,
}

const SEQUENCES: Kind = Kind { blob: "optimized-sequence", mark: "max-txId" };
const TIMES: Kind = Kind { blob: "base-optimized-time", mark: "base-op-time" };
/// In a summary: the sequences in the properties that the commit changed, as they were before.
const BEFORE: &str = "amoro.optimized-before";
/// There too: the sum of all sequences, which shows if the properties are another snapshot's.
const SUM: &str = "amoro.optimized-sum";
/// And the last base commit that changed rows, so that this outlives that commit's snapshot.
const ROWS_CHANGED_AT: &str = "amoro.rows-changed-at";
/// The producer of a compaction's snapshot.
pub(crate) const OPTIMIZE: &str = "OPTIMIZE";
/// The sequence of a partition that has none.
const NONE: i64 = -1;

/// By partition path.
type Numbers = BTreeMap<String, i64>;

#[derive(Debug, Clone, Default)]
pub(crate) struct Optimized {
    pub sequences: Numbers,
    /// They come from the properties.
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
    last_marked(base, SEQUENCES.blob, sequence).map_or(sequence, |marked| marked.sequence)
}

fn parse(json: &[u8]) -> Result<Numbers> {
    let damaged =
        |e| Error::corrupt("the base store's optimized sequence is damaged").with_source(e);
    serde_json::from_slice(json).map_err(damaged)
}

async fn from_blob(
    base: &StoreState,
    kind: &str,
    up_to: i64,
    context: &Context,
) -> Result<Option<Numbers>> {
    let Some(marked) = last_marked(base, kind, up_to) else { return Ok(None) };
    base.blob(marked, kind, context).await?.as_deref().map(parse).transpose()
}

fn from_marks(marks: &Marks, key: &str) -> Result<Numbers> {
    let numbers = marks.all(key).map(|(path, text)| Some((path.to_owned(), text.parse().ok()?)));
    numbers
        .collect::<Option<_>>()
        .ok_or_else(|| Error::corrupt(format!("a partition's {key} is damaged")))
}

fn sum(sequences: &Numbers) -> String {
    sequences.values().map(|sequence| i128::from(*sequence)).sum::<i128>().to_string()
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
        if let Some(sequences) = from_blob(base, SEQUENCES.blob, at.sequence, context).await? {
            return Ok(Self { sequences, is_fallback: false });
        }
        let mut sequences = from_marks(&state.marks()?, SEQUENCES.mark)?;
        let (earlier, later) = base
            .snapshots
            .split_at(base.snapshots.partition_point(|one| one.sequence <= at.sequence));
        for before in later.iter().rev().filter_map(|commit| commit.summary.get(BEFORE)) {
            sequences.extend(parse(before.as_bytes())?);
        }
        sequences.retain(|_, sequence| *sequence != NONE);
        // The last commit that set them must be ours, or from before Amoro marked any.
        let sets_them = |commit: &&StoreSnapshot| {
            commit.summary.contains_key(SUM) || commit.summary.contains_key(&marker(SEQUENCES.blob))
        };
        match earlier.iter().rfind(sets_them) {
            Some(last) if last.summary.get(SUM) != Some(&sum(&sequences)) => {
                Err(Error::corrupt(format!(
                    "it is no longer known which changes snapshot {} of the base store holds; restore the store's metadata from before another tool changed it",
                    last.id
                )))
            }
            _ => Ok(Self { sequences, is_fallback: true }),
        }
    }

    pub fn of(&self, path: &str) -> i64 {
        self.sequences.get(path).copied().unwrap_or(NONE)
    }

    /// A snapshot of the base store with no files yet, which raises the sequences of some
    /// partitions and stores `marks`.
    pub async fn revision(
        &self,
        state: &State,
        raised: Numbers,
        mut marks: Marks,
        context: &Context,
    ) -> Result<Revision> {
        let base = &state.base;
        let mut revision = Revision { not_before_ms: state.next_time_ms(), ..Revision::default() };
        revision
            .summary
            .insert(ROWS_CHANGED_AT.into(), rows_changed_at(&base.snapshots).to_string());
        if state.change.is_some() {
            let stored = from_marks(&marks, SEQUENCES.mark)?;
            let mut times = from_marks(&marks, TIMES.mark)?;
            let amoros = unless_missing(from_blob(base, TIMES.blob, i64::MAX, context).await)?;
            times.extend(amoros.flatten().into_iter().flatten());
            times.extend(raised.keys().map(|path| (path.clone(), crate::now_ms())));
            let mut sequences = stored.clone();
            sequences.extend(self.sequences.clone().into_iter().chain(raised));
            let changed =
                sequences.iter().filter(|(path, sequence)| stored.get(*path) != Some(sequence));
            let before = changed.map(|(path, _)| (path, stored.get(path).unwrap_or(&NONE)));
            let before = serde_json::json!(BTreeMap::from_iter(before)).to_string();
            revision.summary.extend([(BEFORE.into(), before), (SUM.into(), sum(&sequences))]);
            for (Kind { blob, mark }, numbers) in [(SEQUENCES, sequences), (TIMES, times)] {
                numbers.iter().for_each(|(path, number)| marks.set(path, mark, number));
                if last_marked(base, SEQUENCES.blob, i64::MAX).is_some() {
                    let json = serde_json::json!(numbers).to_string();
                    revision.blobs.push((blob.into(), json.into()));
                    revision.summary.insert(marker(blob), "true".into());
                }
            }
        }
        revision.properties.extend([marks.to_property()]);
        if state.is_hive {
            revision.properties.extend([crate::hive::name_mapping(state, &Default::default())?]);
        }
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

#[cfg(test)]
mod tests {
    use amoro_fuzz::{fuzz, fuzz_text, refusal};

    use super::*;

    #[test]
    fn fuzz_blobs() {
        fuzz(&[r#"{"":9223372036854775807,"a=1/b=%C3%A9":9223372036854775807,"c":-1}"#], |json| {
            parse(json).map(|sequences| sum(&sequences))
        });
    }

    #[test]
    fn fuzz_marks() {
        let sample =
            r#"{"p=1":{"max-txId":"12","base-op-time":"1700000000000"},"":{"max-txId":"-1"}}"#;
        fuzz_text(&[sample], |json| {
            let marks = Marks::of(&[(crate::marks::PROPERTY.into(), json.into())].into())?;
            let stored = Marks::of(&[marks.to_property()].into()).unwrap();
            let sequences = from_marks(&marks, SEQUENCES.mark)?;
            assert_eq!(from_marks(&stored, SEQUENCES.mark).unwrap(), sequences);
            Result::<_>::Ok(())
        });
    }

    #[test]
    fn a_sequence_that_is_no_whole_number_is_damage() {
        for value in ["1.5", "null", "9223372036854775808", &"[".repeat(100_000)] {
            let error = refusal(format!(r#"{{"p=1":{value}}}"#).as_bytes(), parse);
            assert_eq!(error.kind(), amoro_api::ErrorKind::Corrupt);
        }
    }
}
