use amoro::units::parse_size;
use clap::Args;

use super::{TABLE_HELP, trimmed};

#[derive(Args)]
pub struct Optimize {
    #[arg(help = TABLE_HELP)]
    pub table: String,
    /// Only merge small files, and fold the deletes of larger ones
    #[arg(long, group = "mode")]
    pub minor: bool,
    /// Also merge undersized files and rewrite heavily deleted ones (the default)
    #[arg(long, group = "mode")]
    pub major: bool,
    /// Also rewrite every file with deletes, another codec or an old partitioning
    #[arg(long, group = "mode")]
    pub full: bool,
    /// Only files that may hold rows meeting a SQL condition
    #[arg(long = "where", value_name = "EXPR")]
    pub condition: Option<String>,
    /// Sort each partition, such as by "region, ts DESC" [default: the table's own order]
    #[arg(long, group = "order", value_name = "COLS")]
    pub sort: Vec<String>,
    /// Cluster each partition by all of these columns at once
    #[arg(long, group = "order", value_name = "COLS", value_delimiter = ',', value_parser = trimmed)]
    pub zorder: Vec<String>,
    /// Keep rows as they were written, even if the table has a sort order
    #[arg(long, group = "order")]
    pub unsorted: bool,
    /// Allow ORC and Avro files to be rewritten as Parquet
    #[arg(long)]
    pub to_parquet: bool,
    /// Read the output back and compare it with the input before committing
    #[arg(long)]
    pub verify: bool,
    /// Only partitions whose trigger counts or intervals are reached
    #[arg(long)]
    pub when_due: bool,
    /// Commit in parts, each time this much input is done, and go on after a failure
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub commit_every: Option<u64>,
    /// Show the plan and change nothing
    #[arg(long)]
    pub dry_run: bool,
}
