//! Compaction and clustering. One of our plans is one of Hudi's instants.
//!
//! Our tasks name only file groups. The instant is taken when the plan is reserved, and a task
//! reads whatever its groups held by then.

mod finish;
mod pick;
mod plan;
mod request;
mod reserve;
mod task;

use amoro_api::{Error, Order, Result};
use serde::{Deserialize, Serialize};

pub(crate) use finish::{abort, commit};
pub(crate) use pick::{is_bucketed, partition_files};
pub(crate) use plan::plan;
pub(crate) use reserve::{Reservations, reserve};
pub(crate) use task::execute;

use crate::now_ms;
use crate::state::State;
use crate::table::HudiTable;
use crate::timeline::Instant;
use crate::view::{Group, GroupId, Slice, View};

const DAY_MS: i64 = 24 * 3_600_000;
/// In a clustering plan's extra metadata: the [`Order`], which Hudi's own fields cannot hold.
const ORDER_KEY: &str = "amoro.order";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Service {
    Compaction,
    Clustering,
}

/// Where a plan's instant comes from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Origin {
    /// We request it, and run it.
    New,
    /// We request it, and leave it for a later run.
    ScheduleOnly,
    /// It is on the timeline already, at this time.
    Scheduled(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct TaskSpec {
    table: String,
    service: Service,
    origin: Origin,
    partition: String,
    file_ids: Vec<String>,
    order: Option<Order>,
    verify: bool,
}

impl TaskSpec {
    fn groups(&self) -> impl Iterator<Item = GroupId> + Send {
        self.file_ids.iter().map(|file_id| (self.partition.clone(), file_id.clone()))
    }
}

impl Service {
    /// What the instant `time` replaces in a group. A compaction leaves the logs that came after it.
    fn input(self, group: &Group, time: &str) -> Option<Slice> {
        match self {
            Self::Compaction => {
                group.slices.iter().rfind(|slice| slice.instant.as_str() < time).cloned()
            }
            Self::Clustering => group.replaced_at.is_none().then(|| group.current()),
        }
    }

    fn input_in(self, view: &View, id: &GroupId, time: &str) -> Result<Slice> {
        let slice = view.groups.get(id).and_then(|group| self.input(group, time));
        slice.ok_or_else(|| {
            Error::conflict(format!(
                "another writer has replaced or removed the file group {}; run again",
                id.1
            ))
        })
    }
}

/// A pending service on which someone may be at work. Java's do not always have a heartbeat.
fn running_service<'a>(table: &HudiTable, state: &'a State) -> Option<&'a Instant> {
    state.services.keys().filter_map(|time| state.timeline.write(time)).find(|instant| {
        let is_recent = instant.modified_ms().is_none_or(|ms| now_ms() - ms < DAY_MS);
        let is_silent = instant.inflight.is_some() && instant.heartbeat.is_none();
        instant.is_beating() || (is_silent && is_recent && !table.options.writers_stopped)
    })
}
