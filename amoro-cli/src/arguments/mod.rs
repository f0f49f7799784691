mod cleanup;
mod definition;
#[cfg(feature = "service")]
mod serve;
mod streams;

use std::path::PathBuf;

use amoro::Moment;
use amoro::units::parse_size;
use clap::{Args, Parser, Subcommand};

pub use cleanup::*;
pub use definition::*;
#[cfg(feature = "service")]
pub use serve::Serve;
use streams::checkpoint;
pub use streams::{Changes, Upgrade};

const TABLE_HELP: &str = "A table's folder or URL, its metadata file, or catalog.namespace.table";

/// Keeps lakehouse tables healthy without a JVM.
#[derive(Parser)]
#[command(name = "amoro", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Global {
    /// The file that names catalogs [default: ./amoro.toml, if it exists]
    #[arg(long, global = true, value_name = "FILE", env = "AMORO_CONFIG")]
    pub config: Option<PathBuf>,
    /// Load the formats of a shared library, which runs with all of your rights
    #[arg(long, global = true, value_name = "FILE")]
    pub plugin: Vec<PathBuf>,
    /// Override a table property for this run only
    #[arg(long, global = true, value_name = "KEY=VALUE", value_parser = key_value)]
    pub set: Vec<(String, String)>,
    /// Open a copied or moved table, and work only on the files where it is now
    #[arg(long, global = true)]
    pub relocate: bool,
    /// Vouch that no other engine is writing, where no lock can be shared with one
    #[arg(long, global = true)]
    pub writers_stopped: bool,
    /// Read, write and compact on this branch
    #[arg(long, global = true, value_name = "NAME")]
    pub branch: Option<String>,
    /// Threads for CPU work [default: all cores]
    #[arg(long, global = true, value_name = "N")]
    pub threads: Option<usize>,
    /// The memory budget, such as 512MiB [default: 256MiB a thread, at least 1GiB]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size)]
    pub memory: Option<u64>,
    /// Where work that outgrows the budget goes [default: the temporary folder]
    #[arg(long, global = true, value_name = "DIR")]
    pub spill_dir: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Log each step to standard error
    #[arg(long, short, global = true)]
    pub verbose: bool,
}

impl Global {
    /// The table and the options that another command needs to see it as this one does.
    pub fn repeat(&self, table: &str) -> String {
        let config =
            self.config.iter().flat_map(|path| ["--config".into(), path.display().to_string()]);
        let plugins =
            self.plugin.iter().flat_map(|path| ["--plugin".into(), path.display().to_string()]);
        let settings =
            self.set.iter().flat_map(|(key, value)| ["--set".into(), format!("{key}={value}")]);
        let words = [table.to_owned()]
            .into_iter()
            .chain(self.relocate.then(|| "--relocate".into()))
            .chain(self.writers_stopped.then(|| "--writers-stopped".into()))
            .chain(self.branch.iter().flat_map(|name| ["--branch".into(), name.clone()]))
            .chain(config)
            .chain(plugins)
            .chain(settings);
        words.map(|word| shell_quoted(&word)).collect::<Vec<_>>().join(" ")
    }
}

pub fn shell_quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "-_./:=@+,".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

#[derive(Subcommand)]
pub enum Command {
    /// List the table formats that are built in or loaded
    Formats,
    /// Show whether a table needs care
    Inspect {
        #[arg(help = TABLE_HELP)]
        table: String,
    },
    /// List a table's snapshots, oldest first
    Snapshots {
        #[arg(help = TABLE_HELP)]
        table: String,
    },
    /// List a table's data and delete files
    Files {
        #[arg(help = TABLE_HELP)]
        table: String,
        #[command(flatten)]
        version: Version,
    },
    /// List a table's partitions with their files and rows
    Partitions {
        #[arg(help = TABLE_HELP)]
        table: String,
        #[command(flatten)]
        version: Version,
    },
    /// List a table's branches, tags and consumers
    Refs {
        #[arg(help = TABLE_HELP)]
        table: String,
    },
    /// List the changes to a table's definition, and its compactions
    History {
        #[arg(help = TABLE_HELP)]
        table: String,
    },
    /// List a catalog's tables
    Tables { catalog: String },
    /// Read a table's rows
    Scan(Scan),
    /// Read the rows that were inserted, updated and deleted
    Changes(Changes),
    /// Create an empty table with the columns of a Parquet file
    Create(Create),
    /// Append, upsert or delete the rows of a Parquet file
    Write(Write),
    /// Compact small files and deletes
    Optimize(Optimize),
    /// Remove old snapshots, and delete the files that only they used
    ExpireSnapshots(ExpireSnapshots),
    /// Delete files in a table's folders that no metadata names
    RemoveOrphans(RemoveOrphans),
    /// Drop the delete files that reach no data file
    RemoveDanglingDeletes(Target),
    /// Merge small manifests
    RewriteManifests(Target),
    /// Drop partitions or files whose rows are all old
    ExpireData(ExpireData),
    /// Tag the last snapshot of each hour, day or month that has ended
    CreateTags(Target),
    /// Run an action that only the table's format knows
    Run(Run),
    /// Do all that the properties of a table, or of a catalog's tables, call for
    Maintain(Maintain),
    /// Keep every table of the catalogs healthy, and serve a dashboard and an API
    #[cfg(feature = "service")]
    Serve(Serve),
    /// Create or drop a branch
    #[command(subcommand)]
    Branch(RefCommand),
    /// Create or drop a tag
    #[command(subcommand)]
    Tag(RefCommand),
    /// Make an earlier snapshot current again
    Rollback(Rollback),
    /// Change a table's properties, columns, partitioning or sort order
    Alter(Alter),
    /// Give a table another name in its catalog
    Rename(Rename),
    /// Add an existing table to a catalog
    Register(Register),
    /// Make a Hive table a Mixed-Hive table in place, without touching its files
    Upgrade(Upgrade),
    /// Remove a table from its catalog
    Drop(DropTable),
    /// List, show, create, alter or drop namespaces
    #[command(subcommand)]
    Namespace(NamespaceCommand),
    /// Run a SQL statement or a script, or open a shell
    #[cfg(feature = "sql")]
    Sql(Sql),
    /// Test that the formats of a --plugin keep the contract
    #[cfg(feature = "plugins")]
    Conformance(Conformance),
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub target: Target,
    /// One of the format's own actions in `amoro formats`
    pub action: String,
    /// An option of the action
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    pub option: Vec<(String, String)>,
}

#[cfg(feature = "sql")]
#[derive(Args)]
pub struct Sql {
    /// One statement or several [default: standard input, or on a terminal a shell]
    pub statement: Option<String>,
    /// Run the statements of this file, up to the first that fails
    #[arg(long, short, value_name = "FILE", conflicts_with = "statement")]
    pub file: Option<PathBuf>,
    /// Check and plan each change, and make none
    #[arg(long)]
    pub dry_run: bool,
}

#[cfg(feature = "plugins")]
#[derive(Args)]
pub struct Conformance {
    /// Only this check
    #[arg(long, value_name = "NAME")]
    pub check: Vec<String>,
    /// A local table to read, for a format that cannot write one
    #[arg(long, value_name = "TABLE")]
    pub sample: Option<PathBuf>,
    /// Choose other rows and steps
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

/// A table that a command changes.
#[derive(Args)]
pub struct Target {
    #[arg(help = TABLE_HELP)]
    pub table: String,
    /// Show what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// One of a table's snapshots.
#[derive(Args)]
#[group(id = "snapshot-choice", multiple = false)]
pub struct Version {
    /// A snapshot's id, a tag or a branch
    #[arg(long, visible_alias = "ref", value_name = "ID", allow_negative_numbers = true)]
    pub snapshot: Option<String>,
    /// The snapshot that was current then, such as 3h or 2024-05-01T12:00:00Z
    #[arg(long, value_name = "AGE")]
    pub as_of: Option<Moment>,
}

impl Version {
    pub async fn resolve(self, table: &amoro::TableHandle) -> amoro::Result<Option<String>> {
        match self.as_of {
            Some(moment) => table.snapshot_as_of(moment).await.map(Some),
            None => Ok(self.snapshot),
        }
    }
}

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

fn trimmed(text: &str) -> Result<String, std::convert::Infallible> {
    Ok(text.trim().to_owned())
}

fn key_value(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.trim().is_empty());
    pair.map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()))
        .ok_or("write it as KEY=VALUE")
}

/// The items of lists with commas, of which those inside brackets part nothing.
pub fn split_list<S: AsRef<str>>(lists: &[S]) -> Vec<String> {
    let mut depth = 0;
    let mut is_separator = |character| {
        depth += i32::from("(<".contains(character)) - i32::from(")>".contains(character));
        character == ',' && depth == 0
    };
    let mut items = Vec::new();
    lists.iter().for_each(|list| {
        items.extend(list.as_ref().split(&mut is_separator).map(|item| item.trim().to_owned()))
    });
    items.retain(|item| !item.is_empty());
    items
}
