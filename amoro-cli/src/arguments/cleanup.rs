use amoro::Moment;
use amoro::units::parse_size;
use clap::Args;

use super::{Target, trimmed};

#[derive(Args)]
pub struct ExpireSnapshots {
    #[command(flatten)]
    pub target: Target,
    /// Snapshots from before this, such as 3d or 2024-05-01 [default: the table's retention]
    #[arg(long, value_name = "AGE")]
    pub older_than: Option<Moment>,
    /// Keep this many of each branch's latest snapshots; alone, it expires all others
    #[arg(long, value_name = "N")]
    pub retain_last: Option<u64>,
    /// Expire these snapshots, whatever their age
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = trimmed, allow_negative_numbers = true)]
    pub snapshot: Vec<String>,
    /// Change the metadata only, and delete no file
    #[arg(long)]
    pub keep_files: bool,
}

#[derive(Args)]
pub struct RemoveOrphans {
    #[command(flatten)]
    pub target: Target,
    /// Only files last changed before this [default: 2d]
    #[arg(long, value_name = "AGE")]
    pub older_than: Option<Moment>,
    /// Allow an age under a day, which is safe only while nothing writes to the table
    #[arg(long)]
    pub force: bool,
    /// Delete at most this many files, oldest first [default: 100000]
    #[arg(long, value_name = "N")]
    pub max_files: Option<u64>,
    /// Delete at most this much
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub max_bytes: Option<u64>,
}

#[derive(Args)]
pub struct ExpireData {
    #[command(flatten)]
    pub target: Target,
    /// The column that tells a row's age [default: the table's]
    #[arg(long, value_name = "COL")]
    pub column: Option<String>,
    /// Rows from before this have expired [default: the table's retention]
    #[arg(long, value_name = "AGE", value_parser = Moment::parse_for_rows)]
    pub older_than: Option<Moment>,
}

#[derive(Args)]
pub struct Maintain {
    /// A table, or the name of a catalog
    #[arg(value_name = "TABLE|CATALOG")]
    pub target: String,
    /// Only tables that match, such as "sales.*"
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    pub include: Vec<String>,
    /// No tables that match
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    pub exclude: Vec<String>,
    /// Compact at most this much in all, and leave the rest for another run
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub max_bytes: Option<u64>,
    /// Show what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}
