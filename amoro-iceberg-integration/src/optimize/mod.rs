//! Compaction: the plan, its tasks and its `replace` commit.

mod plan;
mod replace;
mod survey;
mod task;
mod vectors;

pub(crate) use plan::plan;
pub(crate) use replace::{Replace, uncommitted_files};
pub(crate) use survey::health;
pub(crate) use task::execute;
