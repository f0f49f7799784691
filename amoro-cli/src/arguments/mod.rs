mod cleanup;
mod definition;
mod global;
mod optimize;
mod rows;
#[cfg(feature = "service")]
mod serve;
mod streams;

use amoro::Moment;
use clap::{Args, Parser, Subcommand};

pub use cleanup::*;
pub use definition::*;
pub use global::Global;
#[cfg(feature = "plugins")]
pub use global::shell_quoted;
pub use optimize::Optimize;
pub use rows::{Create, Scan, Write};
#[cfg(feature = "service")]
pub use serve::Serve;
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
    /// Print a script that completes this command in a shell
    Completions { shell: clap_complete::Shell },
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
    pub file: Option<std::path::PathBuf>,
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
    pub sample: Option<std::path::PathBuf>,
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
