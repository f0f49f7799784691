use std::time::Duration;

use amoro::arrow_schema::Field;
use amoro::units::parse_age;
use clap::{ArgGroup, Args, Subcommand};

use super::{Target, Version, key_value};
use crate::types::parse_column;

#[derive(Subcommand)]
pub enum RefCommand {
    /// Create it, on the current snapshot unless another is given
    Create {
        #[command(flatten)]
        target: Target,
        name: String,
        #[command(flatten)]
        version: Version,
        /// It expires once its snapshot is this old
        #[arg(long, value_name = "AGE", value_parser = parse_age)]
        max_age: Option<Duration>,
        /// For a branch: keep this many of its latest snapshots
        #[arg(long, value_name = "N")]
        retain_last: Option<u64>,
        /// For a branch: keep its snapshots for this long
        #[arg(long, value_name = "AGE", value_parser = parse_age)]
        max_snapshot_age: Option<Duration>,
    },
    /// Drop it; its snapshots stay until they expire
    Drop {
        #[command(flatten)]
        target: Target,
        name: String,
    },
}

#[derive(Args)]
#[command(group(ArgGroup::new("to").args(["snapshot", "as_of"]).required(true)))]
pub struct Rollback {
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    pub version: Version,
}

#[derive(Args)]
pub struct PropertyChanges {
    /// Store a property
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    pub property: Vec<(String, String)>,
    /// Remove a property
    #[arg(long, value_name = "KEY")]
    pub unset: Vec<String>,
}

#[derive(Args)]
pub struct Alter {
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    pub properties: PropertyChanges,
    /// Drop a column; nested ones have dotted names
    #[arg(long, value_name = "COL")]
    pub drop_column: Vec<String>,
    /// Rename a column
    #[arg(long, value_name = "COL=NAME", value_parser = key_value)]
    pub rename_column: Vec<(String, String)>,
    /// Add a column, such as price=decimal(9,2) or "tags=list<string>"
    #[arg(long, value_name = "COL=TYPE", value_parser = parse_column)]
    pub add_column: Vec<Field>,
    /// Give a column a wider type, such as id=long
    #[arg(long, value_name = "COL=TYPE", value_parser = parse_column)]
    pub widen_column: Vec<Field>,
    /// Let a required column hold nulls
    #[arg(long, value_name = "COL")]
    pub allow_nulls: Vec<String>,
    /// Partition new files like this, or by nothing if it is ""
    #[arg(long, value_name = "SPEC")]
    pub partition_by: Vec<String>,
    /// The order of compacted rows, or none if it is ""
    #[arg(long, value_name = "COLS")]
    pub sort: Vec<String>,
}

#[derive(Args)]
pub struct Named {
    /// catalog.namespace.table
    pub table: String,
    /// Check this, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Rename {
    #[command(flatten)]
    pub named: Named,
    /// The new name, with as many of its first parts as change
    pub to: String,
}

#[derive(Args)]
pub struct Register {
    #[command(flatten)]
    pub named: Named,
    /// The table's current metadata file
    pub metadata_file: String,
}

#[derive(Args)]
pub struct DropTable {
    #[command(flatten)]
    pub named: Named,
    /// Also delete its files, for good
    #[arg(long)]
    pub purge: bool,
}

#[derive(Args)]
pub struct Namespace {
    /// catalog.namespace
    pub namespace: String,
    /// Check this, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Subcommand)]
pub enum NamespaceCommand {
    /// List a catalog's namespaces
    List { catalog: String },
    /// Show a namespace's properties
    Show {
        /// catalog.namespace
        namespace: String,
    },
    /// Create a namespace
    Create {
        #[command(flatten)]
        target: Namespace,
        /// A property, such as location=s3://bucket/sales
        #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
        property: Vec<(String, String)>,
    },
    /// Change a namespace's properties
    Alter {
        #[command(flatten)]
        target: Namespace,
        #[command(flatten)]
        properties: PropertyChanges,
    },
    /// Drop a namespace that is empty
    Drop(Namespace),
}
