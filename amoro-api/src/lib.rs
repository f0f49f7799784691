//! The traits and the neutral model of amoro.
//!
//! A table format implements [`Format`], [`Table`] and, if it has catalogs, [`Catalog`].
//! Every maintenance action is three steps on a table: [`Table::plan`], [`Table::execute`] and
//! [`Table::commit`]. [`run`] drives them in one process.

mod action;
mod alter;
mod catalog;
mod changes;
mod context;
mod error;
mod folders;
mod format;
mod health;
#[doc(hidden)]
pub mod internal;
mod maintain;
mod model;
mod moment;
mod plan;
#[cfg(feature = "plugins")]
#[doc(hidden)]
pub mod plugin;
mod protocol;
mod registry;
mod report;
mod rows;
mod run;
mod secrets;
mod settings;
mod split;
mod storage;
mod table;
mod turns;
mod unified;
pub mod units;

pub use action::{
    Action, CreateTags, CustomAction, ExpireData, ExpireSnapshots, Optimize, OptimizeMode, Order,
    RemoveDanglingDeletes, RemoveOrphans, RewriteManifests,
};
pub use alter::{AlterOptions, Alteration, CatalogAlteration, Ref, RefKind};
pub use catalog::{Catalog, CatalogConfig, TableName};
pub use changes::{ChangeKind, ChangeOptions, Changes};
pub use context::{Context, ContextBuilder, Progress, Reservation};
pub use error::{Error, ErrorKind, Result};
pub use format::{Capabilities, Format, NewTable, OpenOptions};
pub use health::{Health, PartitionHealth, SizeClass};
pub use maintain::{Maintenance, Schedule, Skipped, maintain};
pub use model::{
    FileInfo, FileKind, HistoryEntry, HistoryKind, PartitionInfo, Profile, Snapshot, TableInfo,
    Totals,
};
pub use moment::Moment;
pub use plan::{Change, Cleanup, Commit, Plan, Sequel, Task, TaskOutput, TaskSummary, Work};
pub use protocol::{CatalogReply, CatalogRequest};
pub use registry::Registry;
pub use report::{Failure, Outcome, Report};
pub use rows::{Checkpoint, Rows, ScanOptions, View, WriteMode, WriteOptions};
pub use run::{Executor, RunOptions, run};
pub use secrets::without_secrets;
pub use settings::{Origin, Properties, Property, PropertyKind, Setting, Settings};
pub use split::Split;
pub use storage::{CredentialVendor, LocalStore, Location, Storage, StorageAccess, StoredFile};
pub use table::Table;

pub use {arrow_array, arrow_schema, async_trait::async_trait, object_store};
