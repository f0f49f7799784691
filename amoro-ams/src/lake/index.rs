//! All watched tables, in memory: by name, worst first, and by when each is next looked at.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use amoro_api::Table;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::Notify;
use utoipa::ToSchema;

use super::{Activity, Record, TableSummary, catalog_of};
use crate::time;

/// Sums over all watched tables.
#[derive(Debug, Clone, Copy, Default, Serialize, ToSchema)]
pub(crate) struct LakeTotals {
    pub tables: i64,
    /// Those with an `advice`.
    pub needing_care: i64,
    /// Those with an `error`.
    pub failing: i64,
    /// Those that have not been read yet.
    pub unread: i64,
    pub data_files: i64,
    pub data_bytes: i64,
    pub delete_files: i64,
}

impl LakeTotals {
    fn count(&mut self, table: &TableSummary, sign: i64) {
        let add = |sum: &mut i64, amount: u64| {
            *sum = sum.wrapping_add(sign.wrapping_mul(amount as i64));
        };
        add(&mut self.tables, 1);
        add(&mut self.needing_care, table.advice.is_some().into());
        add(&mut self.failing, table.error.is_some().into());
        add(&mut self.unread, (table.format.is_none() && table.error.is_none()).into());
        add(&mut self.data_files, table.data_files);
        add(&mut self.data_bytes, table.data_bytes);
        add(&mut self.delete_files, table.delete_files);
    }
}

/// What one look at a table hands to the next. It is not stored.
#[derive(Clone, Default)]
pub(super) struct Sight {
    pub handle: Option<Arc<dyn Table>>,
    pub version: String,
    /// The wait before the next look, which grows while the table is quiet.
    pub pause: Duration,
    /// When its triggers must be weighed again, changed or not.
    pub survey_ms: i64,
}

#[derive(Default)]
struct Entry {
    record: Record,
    sight: Sight,
    /// Its place in the queue; `None` during a look.
    due_ms: Option<i64>,
    /// Something happened that a look, even one under way, must take in afresh.
    is_stale: bool,
    /// Its catalog's last listing lacks it.
    is_unlisted: bool,
}

/// How a catalog's last listing went.
#[derive(Clone, Default)]
pub(crate) struct Listing {
    pub tables: usize,
    pub listed_ms: Option<i64>,
    /// `None` until the catalog has told.
    pub has_endpoint: Option<bool>,
    pub error: Option<String>,
}

type Rank = (bool, u8, bool, Reverse<u64>, Arc<str>);

fn rank(name: &Arc<str>, table: &TableSummary) -> Rank {
    let files = Reverse(table.data_files.saturating_add(table.delete_files));
    (
        table.error.is_none(),
        table.score.unwrap_or(u8::MAX),
        table.advice.is_none(),
        files,
        name.clone(),
    )
}

#[derive(Default)]
struct Tables {
    by_name: BTreeMap<Arc<str>, Box<Entry>>,
    worst_first: BTreeSet<Rank>,
    /// One for each catalog, so that none waits for another.
    queues: HashMap<String, BTreeSet<(i64, Arc<str>)>>,
    totals: LakeTotals,
}

impl Tables {
    fn take(&mut self, name: &str) -> Option<(Arc<str>, Box<Entry>)> {
        let (name, entry) = self.by_name.remove_entry(name)?;
        self.worst_first.remove(&rank(&name, &entry.record.summary));
        self.totals.count(&entry.record.summary, -1);
        if let (Some(due_ms), Some(queue)) = (entry.due_ms, self.queues.get_mut(catalog_of(&name)))
        {
            queue.remove(&(due_ms, name.clone()));
        }
        Some((name, entry))
    }

    fn put(&mut self, name: Arc<str>, entry: Box<Entry>) {
        self.worst_first.insert(rank(&name, &entry.record.summary));
        self.totals.count(&entry.record.summary, 1);
        if let Some(due_ms) = entry.due_ms {
            self.queues.entry(catalog_of(&name).into()).or_default().insert((due_ms, name.clone()));
        }
        self.by_name.insert(name, entry);
    }

    fn change<T>(&mut self, name: &str, change: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        let (name, mut entry) = self.take(name)?;
        let result = change(&mut entry);
        self.put(name, entry);
        Some(result)
    }
}

#[derive(Default)]
pub(crate) struct Index {
    tables: Mutex<Tables>,
    listings: Mutex<HashMap<String, Listing>>,
    queued: Notify,
}

impl Index {
    /// Starts to watch a table, unless it is watched already.
    pub fn add(&self, record: Record) {
        let mut tables = self.tables.lock();
        let name = Arc::<str>::from(record.summary.name.as_str());
        if !tables.by_name.contains_key(&name) {
            tables.put(
                name,
                Box::new(Entry { record, due_ms: Some(time::now()), ..Entry::default() }),
            );
            self.queued.notify_waiters();
        }
    }

    pub(super) fn remove(&self, name: &str) -> Option<Record> {
        self.tables.lock().take(name).map(|(_, entry)| entry.record)
    }

    pub fn record(&self, name: &str) -> Option<Record> {
        self.tables.lock().by_name.get(name).map(|entry| entry.record.clone())
    }

    /// Returns the record as it is afterwards, to be stored.
    pub fn update(&self, name: &str, change: impl FnOnce(&mut Record)) -> Option<Record> {
        self.tables.lock().change(name, |entry| {
            change(&mut entry.record);
            entry.record.clone()
        })
    }

    pub fn set_activity(&self, name: &str, activity: Activity) {
        self.update(name, |Record { summary, .. }| {
            if summary.activity != activity {
                (summary.activity, summary.activity_since_ms) = (activity, time::now());
            }
        });
    }

    /// Has the table opened and weighed again, before all that only wait their turn.
    pub fn look_soon(&self, name: &str) {
        self.tables.lock().change(name, |entry| {
            (entry.is_stale, entry.due_ms) = (true, entry.due_ms.map(|_| 0));
        });
        self.queued.notify_waiters();
    }

    /// Waits for the catalog's next table, which is out of the queue until [`Self::looked`].
    pub(super) async fn next_due(&self, catalog: &str) -> (Arc<str>, Sight) {
        loop {
            let queued = self.queued.notified();
            let first =
                self.tables.lock().queues.get(catalog).and_then(|queue| queue.first().cloned());
            let wait = first.as_ref().map_or(Duration::MAX, |(due_ms, _)| time::until(*due_ms));
            let Some((_, name)) = first.filter(|_| wait.is_zero()) else {
                let _elapsed = tokio::time::timeout(wait, queued).await;
                continue;
            };
            let sight = self.tables.lock().change(&name, |entry| {
                entry.due_ms = None;
                let sight = std::mem::take(&mut entry.sight);
                if std::mem::take(&mut entry.is_stale) { Sight::default() } else { sight }
            });
            if let Some(sight) = sight {
                return (name, sight);
            }
        }
    }

    pub(super) fn looked(&self, name: &str, sight: Sight, due_ms: i64) {
        self.tables.lock().change(name, |entry| {
            (entry.sight, entry.due_ms) = (sight, Some(if entry.is_stale { 0 } else { due_ms }));
        });
        self.queued.notify_waiters();
    }

    pub fn totals(&self) -> LakeTotals {
        self.tables.lock().totals
    }

    /// The number of tables whose names `filter` takes, and some of them, worst first.
    pub fn worst(
        &self,
        filter: Option<&dyn Fn(&str) -> bool>,
        offset: usize,
        limit: usize,
    ) -> (usize, Vec<Record>) {
        let tables = self.tables.lock();
        let names = tables.worst_first.iter().map(|(.., name)| name);
        let taken = names.filter(|name| filter.is_none_or(|takes| takes(name)));
        let total = if filter.is_some() { taken.clone().count() } else { tables.by_name.len() };
        let page = taken.skip(offset).take(limit).filter_map(|name| tables.by_name.get(name));
        (total, page.map(|entry| entry.record.clone()).collect())
    }

    pub fn for_each(&self, mut visit: impl FnMut(&TableSummary)) {
        self.tables.lock().by_name.values().for_each(|entry| visit(&entry.record.summary));
    }

    /// Notes which of a catalog's tables are not among `names`, and returns the names that are new.
    pub(super) fn take_listing(&self, catalog: &str, names: Vec<String>) -> HashSet<String> {
        let (mut names, mut unlisted) = (HashSet::<String>::from_iter(names), Vec::new());
        for (name, entry) in &mut self.tables.lock().by_name {
            if catalog_of(name) == catalog {
                entry.is_unlisted = !names.remove(&**name);
                unlisted.extend(entry.is_unlisted.then(|| name.clone()));
            }
        }
        // One may have been created since the listing. The look finds out.
        unlisted.iter().for_each(|name| self.look_soon(name));
        names
    }

    pub(super) fn is_unlisted(&self, name: &str) -> bool {
        self.tables.lock().by_name.get(name).is_none_or(|entry| entry.is_unlisted)
    }

    pub fn listing(&self, catalog: &str) -> Listing {
        self.listings.lock().get(catalog).cloned().unwrap_or_default()
    }

    pub(super) fn set_listing(&self, catalog: &str, listing: Listing) {
        self.listings.lock().insert(catalog.into(), listing);
    }
}
