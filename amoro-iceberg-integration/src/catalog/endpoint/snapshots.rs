//! The part of a draft that is about snapshots: their list, refs, log and statistics.

use std::collections::{BTreeMap, HashSet};

use amoro_api::{Error, Properties, RefKind, Result};
use serde::Deserialize;
use serde_json::json;

use super::reparse;
use crate::metadata::{
    MAIN, Metadata, RawObject, RefRecord, STATISTICS, SnapshotId, SnapshotRecord,
};

/// Engines refuse a table whose log is further ahead of its last update than this.
const MAX_CLOCK_SKEW_MS: i64 = 60_000;
const OPERATIONS: [&str; 4] = ["append", "replace", "overwrite", "delete"];
const REF_KEYS: [&str; 5] =
    ["snapshot-id", "type", "max-ref-age-ms", "max-snapshot-age-ms", "min-snapshots-to-keep"];

/// What engines insist on in the description of a blob of statistics.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(dead_code, reason = "parsing it is the check")]
struct Blob {
    r#type: String,
    snapshot_id: i64,
    sequence_number: i64,
    fields: Vec<i32>,
    properties: Option<Properties>,
}

pub(super) struct History {
    /// The removed ones too.
    snapshots: Vec<RawObject>,
    live: HashSet<SnapshotId>,
    removed: HashSet<SnapshotId>,
    /// The time of each snapshot that was added.
    added: BTreeMap<SnapshotId, i64>,
    refs: BTreeMap<String, RawObject>,
    main_before: Option<SnapshotId>,
    /// By the key of their list.
    statistics: BTreeMap<&'static str, Vec<RawObject>>,
    last_sequence: i64,
    next_row_id: i64,
    now_ms: i64,
}

fn snapshot_of(entry: &RawObject) -> Option<SnapshotId> {
    entry.require("snapshot-id").ok()
}

impl History {
    pub fn new(raw: &RawObject, base: Option<&Metadata>, now_ms: i64) -> Result<Self> {
        let mut refs: BTreeMap<String, RawObject> = raw.get("refs")?.unwrap_or_default();
        let main_before = base.and_then(|base| base.head_of(MAIN)).map(|head| head.snapshot_id);
        // Readers infer main only while there are no refs at all.
        if let (Some(id), false) = (main_before, refs.contains_key(MAIN)) {
            let main = refs.entry(MAIN.into()).or_default();
            main.set("snapshot-id", &id).and_then(|()| main.set("type", &RefKind::Branch))?;
        }
        let statistics = STATISTICS.map(|key| Ok((key, raw.list(key)?)));
        Ok(Self {
            snapshots: raw.list("snapshots")?,
            live: base.iter().flat_map(|base| &base.snapshots).map(|one| one.snapshot_id).collect(),
            removed: HashSet::new(),
            added: BTreeMap::new(),
            refs,
            main_before,
            statistics: statistics.into_iter().collect::<Result<_>>()?,
            last_sequence: base.map_or(0, |base| base.last_sequence_number),
            next_row_id: raw.get("next-row-id")?.unwrap_or(0),
            now_ms,
        })
    }

    pub fn add(&mut self, snapshot: RawObject, version: u8) -> Result<()> {
        let record: SnapshotRecord = reparse(&snapshot)?;
        let id = SnapshotId::from(snapshot.require::<i64>("snapshot-id")?);
        snapshot.get::<i64>("parent-snapshot-id")?;
        snapshot.require::<String>("manifest-list")?;
        // -1 is how a table says that it has no snapshot.
        if id == -1 || self.removed.contains(&id) || !self.live.insert(id) {
            return Err(Error::invalid(format!("the snapshot id {id} is taken")));
        }
        if record.parent_snapshot_id == Some(id) {
            return Err(Error::invalid("a snapshot cannot be its own parent"));
        }
        let summary = snapshot.get::<Properties>("summary")?;
        let operation = summary.as_ref().and_then(|summary| summary.get("operation"));
        if (version > 1 || summary.is_some())
            && !operation.is_some_and(|operation| OPERATIONS.contains(&operation.as_str()))
        {
            let known = OPERATIONS.join(", ");
            return Err(Error::invalid(format!("the summary needs an operation: one of {known}")));
        }
        if record.timestamp_ms > self.now_ms.saturating_add(MAX_CLOCK_SKEW_MS) {
            return Err(Error::invalid(
                "the snapshot's time is over a minute ahead of the catalog's; check the clocks",
            ));
        }
        self.take_numbers(&record, version)?;
        self.added.insert(id, record.timestamp_ms);
        self.snapshots.push(snapshot);
        Ok(())
    }

    /// No requirement covers these: a commit on another branch takes them too.
    fn take_numbers(&mut self, snapshot: &SnapshotRecord, version: u8) -> Result<()> {
        match (version, snapshot.sequence()) {
            (1, 0) => {}
            (1, _) => return Err(Error::invalid("format v1 has no sequence numbers")),
            (_, sequence) if sequence > self.last_sequence => self.last_sequence = sequence,
            (_, sequence) => {
                let last = self.last_sequence;
                return Err(Error::conflict(format!(
                    "the sequence number {sequence} is not above the table's last, {last}"
                )));
            }
        }
        if version > 2 {
            let rows = snapshot.first_row_id.zip(snapshot.added_rows.filter(|rows| *rows >= 0));
            let (first, next) = rows
                .and_then(|(first, rows)| Some((first, first.checked_add(rows)?)))
                .ok_or_else(|| Error::invalid("format v3 needs `first-row-id` and `added-rows`"))?;
            if first < self.next_row_id {
                return Err(Error::conflict(format!("the row ids from {first} on are taken")));
            }
            self.next_row_id = next;
        }
        Ok(())
    }

    pub fn remove(&mut self, ids: Vec<SnapshotId>) {
        self.removed.extend(ids.into_iter().filter(|id| self.live.remove(id)));
    }

    pub fn set_ref(&mut self, update: &RawObject) -> Result<()> {
        let (name, to): (String, RefRecord) = (update.require("ref-name")?, reparse(update)?);
        self.check_has(to.snapshot_id)?;
        let keeps_snapshots =
            to.max_snapshot_age_ms.is_some() || to.min_snapshots_to_keep.is_some();
        let is_sound = match to.kind {
            RefKind::Branch => true,
            RefKind::Tag => name != MAIN && !keeps_snapshots,
            _ => false,
        };
        let count = update.get::<i32>("min-snapshots-to-keep")?.map(i64::from);
        let limits = [to.max_ref_age_ms, to.max_snapshot_age_ms, count];
        if name.is_empty() || !is_sound || limits.iter().flatten().any(|limit| *limit <= 0) {
            return Err(Error::invalid(format!(
                "`{name}` is no sound ref: main is a branch, only a branch keeps snapshots, and limits are above zero"
            )));
        }
        let (entry, to): (_, RawObject) = (self.refs.entry(name).or_default(), reparse(&to)?);
        for key in REF_KEYS {
            match to.get::<Box<serde_json::value::RawValue>>(key)? {
                Some(value) => entry.set(key, &value)?,
                None => entry.remove(key),
            }
        }
        Ok(())
    }

    pub fn remove_ref(&mut self, name: &str) {
        self.refs.remove(name);
    }

    pub fn set_statistics(&mut self, list: &str, file: RawObject) -> Result<()> {
        let id = file.require("snapshot-id")?;
        self.check_has(id)?;
        file.require::<String>("statistics-path")?;
        file.require::<i64>("file-size-in-bytes")?;
        if list == "statistics" {
            file.require::<i64>("file-footer-size-in-bytes")?;
            file.require::<Vec<Blob>>("blob-metadata")?;
        }
        self.remove_statistics(list, id);
        self.statistics.get_mut(list).into_iter().for_each(|files| files.push(file.clone()));
        Ok(())
    }

    pub fn remove_statistics(&mut self, list: &str, id: SnapshotId) {
        if let Some(files) = self.statistics.get_mut(list) {
            files.retain(|file| snapshot_of(file) != Some(id));
        }
    }

    fn check_has(&self, id: SnapshotId) -> Result<()> {
        match self.live.contains(&id) {
            true => Ok(()),
            false => Err(Error::invalid(format!("the table has no snapshot {id}"))),
        }
    }

    pub fn write(mut self, raw: &mut RawObject, version: u8) -> Result<()> {
        let goes =
            |entry: &RawObject| snapshot_of(entry).is_some_and(|id| self.removed.contains(&id));
        // It was set after the client chose what to expire, and the client would delete its files.
        if let Some((name, _)) = self.refs.iter().find(|(_, entry)| goes(entry)) {
            return Err(Error::conflict(format!(
                "`{name}` is on a snapshot that is to be removed"
            )));
        }
        self.snapshots.retain(|snapshot| !goes(snapshot));
        raw.set("snapshots", &self.snapshots)?;
        raw.set("refs", &self.refs)?;
        for (key, files) in &mut self.statistics {
            files.retain(|file| !goes(file));
            if raw.has(key) || !files.is_empty() {
                raw.set(key, files)?;
            }
        }

        // A gap in the log would send time travel to the wrong snapshot.
        let mut log = raw.list("snapshot-log")?;
        log.drain(..log.iter().rposition(goes).map_or(0, |last| last + 1));
        let main = self.refs.get(MAIN).and_then(snapshot_of);
        // Of a transaction's snapshots, only the last was ever current.
        if let Some(id) = main.filter(|_| main != self.main_before) {
            let before = log.last().map_or(Ok(i64::MIN), |last| last.require("timestamp-ms"))?;
            let time = self.added.get(&id).copied().unwrap_or(self.now_ms).max(before);
            let mut entry: RawObject = reparse(&json!({"timestamp-ms": time}))?;
            entry.set("snapshot-id", &id)?;
            log.push(entry);
        }
        raw.set("snapshot-log", &log)?;

        // From v3 on, no snapshot is spelled as null.
        raw.set("current-snapshot-id", &main.or((version < 3).then_some(-1)))?;
        if version > 1 {
            raw.set("last-sequence-number", &self.last_sequence)?;
        }
        if version > 2 {
            raw.set("next-row-id", &self.next_row_id)?;
        }
        Ok(())
    }
}
