//! Compaction: the plan, its tasks and its `replace` commit.

mod abort;
mod parts;
mod plan;
mod replace;
mod survey;
mod task;
#[cfg(test)]
mod tests;
mod vectors;

pub(crate) use abort::abort;
pub(crate) use plan::plan;
pub(crate) use replace::commit;
pub(crate) use survey::health;
pub(crate) use task::execute;
