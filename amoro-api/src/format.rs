use std::fmt::{self, Debug};
use std::sync::Arc;

use arrow_schema::SchemaRef;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::table::unsupported;
use crate::{Catalog, CatalogConfig, Context, Location, Properties, Result, Table, WriteMode};

/// A table format.
#[async_trait]
#[allow(unused_variables)]
pub trait Format: Debug + Send + Sync {
    /// The name that users type, in lower case.
    fn name(&self) -> &str;

    /// What the format can do beyond describing tables.
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// Whether `location` looks like a table of this format, even a broken one.
    async fn detect(&self, location: &Location, context: &Context) -> Result<bool>;

    /// Opens the table at `location`.
    async fn open_table(
        &self,
        location: &Location,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>>;

    /// Creates an empty table at `location`, in no catalog.
    async fn create_table(
        &self,
        location: &Location,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        Err(unsupported("creating tables"))
    }

    /// Connects to a catalog.
    async fn open_catalog(
        &self,
        config: &CatalogConfig,
        context: &Context,
    ) -> Result<Arc<dyn Catalog>> {
        Err(unsupported("catalogs"))
    }
}

/// What a format can do. All is off by default.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Capabilities {
    /// It reads rows.
    pub scan: bool,
    /// It reads older snapshots.
    pub time_travel: bool,
    /// It reads every [`View`](crate::View).
    pub views: bool,
    /// It reads a [`Split`](crate::Split) of a scan.
    pub splits: bool,
    /// It reads a table's changes.
    pub changes: bool,
    /// It takes writes with a [`Checkpoint`](crate::Checkpoint).
    pub checkpoints: bool,
    /// It creates tables.
    pub create: bool,
    /// It has branches and tags.
    pub refs: bool,
    /// It changes a table's definition.
    pub alter: bool,
    /// It honours [`OpenOptions::table_defaults`].
    pub table_defaults: bool,
    /// The kinds of write that it takes.
    pub writes: Vec<WriteMode>,
    /// The [names](crate::Action::name) of the actions that it plans.
    pub actions: Vec<String>,
    /// The [types](CatalogConfig::kind) of catalog that it opens. With none, a
    /// [`Registry`](crate::Registry) finds its tables in the folders of a warehouse.
    pub catalogs: Vec<String>,
}

/// How to open a table.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use]
pub struct OpenOptions {
    /// Opens a copied or moved table, mapping the location that it records to where it is now.
    pub relocate: bool,
    /// Settings that win over the table's own while it is open. They are not stored, and a format
    /// refuses a key that it does not know.
    pub settings: Properties,
    /// Settings that give way to the table's own, from a catalog that is not its format's. They
    /// need [`Capabilities::table_defaults`].
    #[serde(skip_serializing_if = "Properties::is_empty")]
    pub table_defaults: Properties,
    /// The branch that reads, writes and compactions work on, if not the main one. A format that
    /// has no branches refuses it.
    pub branch: Option<String>,
    /// The caller vouches that no other engine writes to the table. This allows a commit where no
    /// lock can be shared with such writers.
    pub writers_stopped: bool,
}

impl OpenOptions {
    /// The table as it is.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`relocate`](Self::relocate).
    pub fn with_relocate(mut self, relocate: bool) -> Self {
        self.relocate = relocate;
        self
    }

    /// Sets [`writers_stopped`](Self::writers_stopped).
    pub fn with_writers_stopped(mut self, writers_stopped: bool) -> Self {
        self.writers_stopped = writers_stopped;
        self
    }

    /// Sets [`branch`](Self::branch).
    pub fn with_branch(mut self, branch: impl Into<String>) -> Self {
        self.branch = Some(branch.into());
        self
    }

    /// Adds to [`settings`](Self::settings).
    pub fn with_setting(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.insert(key.into(), value.into());
        self
    }
}

impl Debug for OpenOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenOptions").field("relocate", &self.relocate).finish_non_exhaustive()
    }
}

/// A table to create.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[must_use]
pub struct NewTable {
    /// The format's name.
    pub format: String,
    /// The columns.
    pub schema: SchemaRef,
    /// The columns that identify a row, for upserts and deletes.
    pub key: Vec<String>,
    /// Partition expressions: a column, or such as `day(ts)` and `bucket(16, id)`.
    pub partitioning: Vec<String>,
    /// The table's own [sort terms](crate::Order::Sort).
    pub sort_order: Vec<String>,
    /// Stored with the table.
    pub properties: Properties,
    /// Checks all of this and creates nothing.
    pub dry_run: bool,
}

impl NewTable {
    /// An unpartitioned table with no key.
    pub fn new(format: impl Into<String>, schema: SchemaRef) -> Self {
        let (format, properties) = (format.into(), Properties::new());
        Self {
            format,
            schema,
            key: Vec::new(),
            partitioning: Vec::new(),
            sort_order: Vec::new(),
            properties,
            dry_run: false,
        }
    }

    /// Sets [`key`](Self::key).
    pub fn with_key<S: Into<String>>(mut self, columns: impl IntoIterator<Item = S>) -> Self {
        self.key = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Sets [`partitioning`](Self::partitioning).
    pub fn with_partitioning<S: Into<String>>(
        mut self,
        expressions: impl IntoIterator<Item = S>,
    ) -> Self {
        self.partitioning = expressions.into_iter().map(Into::into).collect();
        self
    }

    /// Sets [`sort_order`](Self::sort_order).
    pub fn with_sort_order<S: Into<String>>(mut self, terms: impl IntoIterator<Item = S>) -> Self {
        self.sort_order = terms.into_iter().map(Into::into).collect();
        self
    }

    /// Adds to [`properties`](Self::properties).
    pub fn with_property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.insert(key.into(), value.into());
        self
    }

    /// Sets [`dry_run`](Self::dry_run).
    pub fn with_dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }
}
