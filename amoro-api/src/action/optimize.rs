use std::fmt;

use serde::{Deserialize, Serialize};

/// How far a compaction goes. Each mode does all that the one before it does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum OptimizeMode {
    /// Merges small files, and folds the deletes of larger ones without rewriting them.
    Minor,
    /// Also merges undersized files and rewrites those with many deleted rows.
    Major,
    /// Also rewrites every file that has deletes, another codec or an old partitioning.
    Full,
}

impl fmt::Display for OptimizeMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Minor => "minor",
            Self::Major => "major",
            Self::Full => "full",
        })
    }
}

/// Options of a compaction. The default compacts now whatever is worth compacting.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use]
pub struct Optimize {
    /// `None` lets the format choose.
    pub mode: Option<OptimizeMode>,
    /// A SQL condition. Only files that may hold a matching row are compacted, each of them whole.
    pub filter: Option<String>,
    /// Reads the output back and compares a checksum of its rows with the input's.
    pub verify: bool,
    /// Leaves out partitions whose trigger counts and intervals have not been reached.
    pub when_due: bool,
    /// The order of rewritten rows. `None` is the table's own. A sort or a Z-order makes
    /// [`OptimizeMode::Full`] the default, which rewrites every file that is in another order.
    pub order: Option<Order>,
    /// Allows ORC and Avro files to be rewritten as Parquet.
    pub to_parquet: bool,
}

/// An order of rows within a partition.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Order {
    /// As the rows were written, which is the fastest.
    Unsorted,
    /// By terms such as `ts DESC NULLS LAST` or `bucket(16, id)`.
    Sort(Vec<String>),
    /// Along a curve that keeps rows close in all of these columns.
    ZOrder(Vec<String>),
}

impl Optimize {
    /// Whatever is worth compacting.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`mode`](Self::mode).
    pub fn with_mode(mut self, mode: OptimizeMode) -> Self {
        self.mode = Some(mode);
        self
    }

    /// Sets [`filter`](Self::filter).
    pub fn with_filter(mut self, condition: impl Into<String>) -> Self {
        self.filter = Some(condition.into());
        self
    }

    /// Sets [`verify`](Self::verify).
    pub fn with_verify(mut self, verify: bool) -> Self {
        self.verify = verify;
        self
    }

    /// Sets [`when_due`](Self::when_due).
    pub fn with_when_due(mut self, when_due: bool) -> Self {
        self.when_due = when_due;
        self
    }

    /// Sets [`order`](Self::order).
    pub fn with_order(mut self, order: Order) -> Self {
        self.order = Some(order);
        self
    }

    /// Sets [`to_parquet`](Self::to_parquet).
    pub fn with_to_parquet(mut self, to_parquet: bool) -> Self {
        self.to_parquet = to_parquet;
        self
    }
}
