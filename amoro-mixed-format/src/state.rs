//! Both stores, as they were at one instant.

use amoro_api::{Result, Settings};
use amoro_iceberg_integration::store::{StoreSnapshot, StoreState};
use amoro_optimizer::Scalar;
use amoro_optimizer::fields::is_uuid;
use arrow_schema::SchemaRef;

use crate::key::Key;
use crate::marks::Marks;

#[derive(Clone)]
pub(crate) struct State {
    pub base: StoreState,
    /// `None` if the table has no key.
    pub change: Option<StoreState>,
    pub key: Key,
    /// For the properties that Mixed adds.
    pub settings: Settings,
    pub is_hive: bool,
}

/// A snapshot of each store. `None` is a store before its first commit.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pair<'a> {
    pub base: Option<&'a StoreSnapshot>,
    pub change: Option<&'a StoreSnapshot>,
}

/// 0 before a store's first commit.
pub(crate) fn sequence(snapshot: Option<&StoreSnapshot>) -> i64 {
    snapshot.map_or(0, |snapshot| snapshot.sequence)
}

/// The snapshots above a sequence number, unless some of them have expired.
pub(crate) fn since(store: &StoreState, sequence: i64) -> Option<&[StoreSnapshot]> {
    let known = store.snapshots.partition_point(|snapshot| snapshot.sequence <= sequence);
    let later = &store.snapshots[known..];
    let is_whole = |next: &StoreSnapshot| known > 0 || next.sequence - 1 <= sequence;
    later.first().is_none_or(is_whole).then_some(later)
}

impl State {
    pub fn schema(&self) -> &SchemaRef {
        self.base.schema()
    }

    pub fn heads(&self) -> Pair<'_> {
        Pair { base: self.base.head(), change: self.change.as_ref().and_then(StoreState::head) }
    }

    /// The store that takes writes.
    pub fn written(&self) -> &StoreState {
        self.change.as_ref().unwrap_or(&self.base)
    }

    pub fn stores(&self) -> impl Iterator<Item = &StoreState> {
        [&self.base].into_iter().chain(&self.change)
    }

    /// The earliest time for a commit. Times alone order the snapshots of the two stores.
    pub fn next_time_ms(&self) -> i64 {
        let times = self.stores().filter_map(|store| Some(store.head()?.timestamp_ms));
        times.max().map_or(0, |time| time.saturating_add(1))
    }

    pub fn marks(&self) -> Result<Marks> {
        Marks::of(self.base.properties())
    }

    /// The name under which a partition has its marks and its optimized sequence.
    pub fn path_of(&self, partition: &[Scalar]) -> Result<String> {
        match self.is_hive || self.change.is_some() {
            true => self.base.partition_path(partition),
            false => Ok(self.base.label(partition)),
        }
    }

    /// Whether a key is always in the same node. A wider type hashes otherwise, and engines differ
    /// on UUIDs.
    pub fn nodes_part_keys(&self) -> bool {
        !self.key.0.fields().iter().any(|field| is_uuid(field) || self.base.was_widened(field))
    }
}
