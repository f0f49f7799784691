//! Changes to a table's definition and refs, and to a catalog's names.

use arrow_schema::{DataType, Field};
use serde::{Deserialize, Serialize};

use crate::{Properties, TableName};

/// A change that [`Table::alter`](crate::Table::alter) makes. Nested columns have dotted names.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Alteration {
    /// Stores a key and its value.
    SetProperty(String, String),
    /// Removes a key.
    RemoveProperty(String),
    /// Adds a column, which must allow nulls.
    AddColumn(Field),
    /// Drops a column. Older snapshots keep it.
    DropColumn(String),
    /// Gives a column a new last part of its name.
    RenameColumn(String, String),
    /// Gives a column a type that holds all values of its present one.
    WidenColumn(String, DataType),
    /// Lets a required column hold nulls.
    AllowNulls(String),
    /// Partitions new files by these expressions; by none, if empty.
    SetPartitioning(Vec<String>),
    /// Sets the table's own [sort terms](crate::Order::Sort); none, if empty.
    SetSortOrder(Vec<String>),
    /// Creates a branch or a tag.
    CreateRef(Ref),
    /// Drops the branch or the tag with this name. Its snapshots stay until they expire.
    DropRef(RefKind, String),
    /// Makes an ancestor of the current snapshot current again, by its id or a ref's name. A
    /// descendant undoes that.
    RollBack(String),
}

/// How to make an [`Alteration`] or a [`CatalogAlteration`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use]
pub struct AlterOptions {
    /// Checks that the change could be made, and makes none.
    pub dry_run: bool,
}

impl AlterOptions {
    /// Makes the change.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`dry_run`](Self::dry_run).
    pub fn with_dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }
}

/// Whether a ref moves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RefKind {
    /// It follows the commits that are made on it.
    Branch,
    /// It stays on one snapshot.
    Tag,
    /// Where a streaming reader will go on. That snapshot and all later ones stay.
    Consumer,
}

impl std::fmt::Display for RefKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Branch => "branch",
            Self::Tag => "tag",
            Self::Consumer => "consumer",
        })
    }
}

/// A branch or a tag. A retention that is not set is the table's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
#[must_use]
pub struct Ref {
    /// Unique among the table's branches and tags.
    pub name: String,
    /// Whether it moves.
    pub kind: RefKind,
    /// Its snapshot's id. For a new ref, also another ref's name, or `None` for the current one.
    pub snapshot: Option<String>,
    /// The ref expires once its snapshot is this old.
    pub max_age_ms: Option<i64>,
    /// A branch keeps this many of its latest snapshots.
    pub min_snapshots: Option<u64>,
    /// A branch keeps its snapshots for this long.
    pub max_snapshot_age_ms: Option<i64>,
}

impl Ref {
    /// A ref on the current snapshot.
    pub fn new(kind: RefKind, name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            kind,
            snapshot: None,
            max_age_ms: None,
            min_snapshots: None,
            max_snapshot_age_ms: None,
        }
    }

    /// Sets [`snapshot`](Self::snapshot).
    pub fn with_snapshot(mut self, id: impl Into<String>) -> Self {
        self.snapshot = Some(id.into());
        self
    }
}

/// A change that [`Catalog::alter`](crate::Catalog::alter) makes. A namespace is its levels.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum CatalogAlteration {
    /// Creates a namespace with these properties.
    CreateNamespace(Vec<String>, Properties),
    /// Stores these properties of a namespace, and removes these keys.
    AlterNamespace(Vec<String>, Properties, Vec<String>),
    /// Drops a namespace that is empty.
    DropNamespace(Vec<String>),
    /// Gives a table another name. Its files stay where they are.
    RenameTable(TableName, TableName),
    /// Gives a name to the table that has this metadata file.
    RegisterTable(TableName, String),
    /// Forgets a table and keeps its files, so that it can be registered again.
    DropTable(TableName),
    /// Forgets a table and deletes its files, for good.
    PurgeTable(TableName),
    /// Makes a table of the metastore one of this format in place, with these key columns.
    UpgradeTable(TableName, Vec<String>),
    /// Hands an upgraded table back.
    UndoUpgrade(TableName),
}
