use std::path::PathBuf;
use std::time::Duration;

use amoro::Checkpoint;
use clap::Args;

use super::TABLE_HELP;

#[derive(Args)]
pub struct Changes {
    #[arg(help = TABLE_HELP)]
    pub table: String,
    /// Those after a position that an earlier run printed, or after a snapshot. Without it, the table's rows come as inserts
    #[arg(long, value_name = "POSITION")]
    pub from: Option<String>,
    /// Those up to this snapshot
    #[arg(long, value_name = "ID", conflicts_with = "follow")]
    pub to: Option<String>,
    /// Go on with each new change until stopped. With --json, each row and each position is a line
    #[arg(long, conflicts_with = "output")]
    pub follow: bool,
    /// How often to look for new commits
    #[arg(long, value_name = "AGE", default_value = "1s", value_parser = |text: &str| amoro::units::parse_age(text))]
    pub interval: Duration,
    /// Write the changes to a Parquet file
    #[arg(long, value_name = "FILE.parquet")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct Upgrade {
    /// As catalog.database.table, in a catalog with the format mixed-hive
    pub table: String,
    /// The columns that identify a row, for upserts and deletes
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    pub key: Vec<String>,
    /// Make it a plain Hive table again
    #[arg(long, conflicts_with = "key")]
    pub undo: bool,
    /// Check the table and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

pub fn checkpoint(text: &str) -> Result<Checkpoint, &'static str> {
    let parsed = text
        .rsplit_once(':')
        .and_then(|(writer, id)| Some(Checkpoint::new(writer, id.trim().parse().ok()?)));
    parsed.ok_or("give a writer's name and a number, such as orders:42")
}
