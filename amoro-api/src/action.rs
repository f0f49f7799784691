use std::fmt;

use serde::{Deserialize, Serialize};

/// A kind of maintenance, with its options.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Action {
    /// Compaction.
    Optimize(Optimize),
}

impl Action {
    /// The name that [`Capabilities::actions`](crate::Capabilities::actions) lists.
    pub fn name(&self) -> &str {
        match self {
            Self::Optimize(_) => "optimize",
        }
    }
}

impl From<Optimize> for Action {
    fn from(options: Optimize) -> Self {
        Self::Optimize(options)
    }
}

/// How far a compaction goes. Each mode does all that the one before it does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
}
