//! Compaction: which files, the tasks, and their commit as a `COMPACT` snapshot.

mod appended;
mod pick;
mod plan;
mod replace;
mod sections;
mod task;

use amoro_api::{Error, Result};

pub(crate) use plan::{health, plan};
pub(crate) use replace::{abort, commit};
pub(crate) use task::execute;

use crate::schema::TableSchema;

pub(crate) fn check_parquet(schema: &TableSchema, way_out: &str) -> Result<()> {
    match schema.option("file.format").filter(|format| !format.eq_ignore_ascii_case("parquet")) {
        Some(other) => Err(Error::unsupported(format!(
            "the table asks for {} files (file.format), and only Parquet can be written; {way_out}",
            other.to_uppercase()
        ))),
        None => Ok(()),
    }
}
