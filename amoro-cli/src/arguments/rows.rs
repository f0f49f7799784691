use std::path::PathBuf;

use clap::Args;

use super::streams::checkpoint;
use super::{TABLE_HELP, Version, key_value, trimmed};

#[derive(Args)]
pub struct Scan {
    #[arg(help = TABLE_HELP)]
    pub table: String,
    #[command(flatten)]
    pub version: Version,
    /// Only rows that meet a SQL condition
    #[arg(long = "where", value_name = "EXPR")]
    pub condition: Option<String>,
    /// Leave out the changes that wait for a compaction (Hudi)
    #[arg(long, value_name = "NAME", value_parser = ["snapshot", "read-optimized"], conflicts_with = "since")]
    pub view: Option<String>,
    /// Only the rows that were written after this snapshot (Hudi)
    #[arg(long, value_name = "ID")]
    pub since: Option<String>,
    /// Only these columns
    #[arg(long, value_name = "COLS", value_delimiter = ',', value_parser = trimmed)]
    pub columns: Option<Vec<String>>,
    /// At most this many rows [default: all, or 40 when they are shown as a table]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// Write the rows to a Parquet file
    #[arg(long, value_name = "FILE.parquet")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct Create {
    /// A folder, or catalog.namespace.table
    pub table: String,
    /// One of `amoro formats`
    #[arg(long, value_name = "NAME")]
    pub format: String,
    /// The file whose columns the table gets
    #[arg(long, value_name = "FILE.parquet")]
    pub like: PathBuf,
    /// The columns that identify a row
    #[arg(long, value_name = "COLS", value_delimiter = ',', value_parser = trimmed)]
    pub key: Vec<String>,
    /// Such as "day(ts), bucket(16, id), region"
    #[arg(long, value_name = "SPEC")]
    pub partition_by: Vec<String>,
    /// The order of compacted rows, such as "region, ts DESC"
    #[arg(long, value_name = "COLS")]
    pub sort: Vec<String>,
    /// A property to store with the table
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    pub property: Vec<(String, String)>,
    /// Check all of this and create nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Write {
    #[arg(help = TABLE_HELP)]
    pub table: String,
    /// The rows, matched to the table's columns by name
    #[arg(value_name = "FILE.parquet")]
    pub file: PathBuf,
    /// Replace rows that have the same key, or merge with them where the table says how
    #[arg(long, conflicts_with = "delete")]
    pub upsert: bool,
    /// Remove the rows that have the file's keys
    #[arg(long)]
    pub delete: bool,
    /// Apply inserts, updates and deletes in order, as the file's column _change names them
    #[arg(long, conflicts_with_all = ["upsert", "delete"])]
    pub changes: bool,
    /// Write nothing if WRITER has committed this id or a later one already
    #[arg(long, value_name = "WRITER:ID", value_parser = checkpoint)]
    pub checkpoint: Option<amoro::Checkpoint>,
    /// Check the rows and write nothing
    #[arg(long)]
    pub dry_run: bool,
}
