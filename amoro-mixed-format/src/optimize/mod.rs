//! Compaction. It folds all of a partition's changes into the base store in one commit, since one
//! number says how far that has come.

mod commit;
mod lot;
mod plan;
mod task;

use std::time::Duration;

use amoro_api::{Location, Property, PropertyKind, Result};
use amoro_iceberg_integration::store::Addition;
use amoro_optimizer::{Policy, Treatment};
use serde::{Deserialize, Serialize};

pub(crate) use commit::{abort, commit};
pub(crate) use lot::Lot;
pub(crate) use plan::plan;
pub(crate) use task::execute;

use crate::contents::File;
use crate::node::Node;
use crate::state::State;

const FULL_INTERVAL: Property =
    Property::new("self-optimizing.full.trigger.interval", PropertyKind::Interval, "-1");

pub(crate) fn policy(state: &State) -> Result<Policy> {
    let mut policy = state.base.policy()?;
    // Hive sees no upsert until then.
    if state.is_hive && !state.key.is_empty() && !state.base.settings().is_set(&FULL_INTERVAL) {
        policy.full_interval = Some(Duration::from_secs(24 * 3600));
    }
    Ok(policy)
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct TaskSpec {
    table: String,
    partition: Planned,
    /// Files of rows, and the deletes that reach them. With none, the task has no work.
    files: Vec<File>,
    work: Method,
    node: Node,
    /// For the names of the new files.
    transaction: i64,
    verify: bool,
}

impl TaskSpec {
    /// Whether its files of rows stay, and get position deletes.
    fn is_fold(&self) -> bool {
        self.work == Method::InStore(Treatment::DeletesOnly)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Method {
    InStore(Treatment),
    /// All of the partition's rows go into a new folder for Hive.
    Publish,
}

/// A partition as the plan saw it.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Planned {
    path: String,
    /// How many tasks must be committed together.
    tasks: usize,
    /// The [digest](crate::contents::digest) of its base files.
    base_files: String,
    optimized: i64,
    /// The last change commit that is folded, and the highest transaction in any file.
    folds: Option<(i64, i64)>,
    /// The heads of the base store and the change store.
    heads: [i64; 2],
}

impl Planned {
    fn base_head(&self) -> i64 {
        self.heads[0]
    }

    fn change_head(&self) -> i64 {
        self.heads[1]
    }
}

/// What a task's output carries.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Made {
    added: Vec<Addition>,
    /// The folder that Hive is to read.
    folder: Option<Location>,
}
