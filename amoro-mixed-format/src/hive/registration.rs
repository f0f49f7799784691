//! What a table needs of the metastore that it is registered in.

use amoro_api::{Location, Properties, Result, async_trait};
use arrow_schema::Field;

/// A table's entry in a metastore.
#[async_trait]
pub(crate) trait Registration: Send + Sync {
    /// Without those of the partitions.
    async fn columns(&self) -> Result<Vec<Field>>;

    /// Each partition's values and folder. An unpartitioned table has one, with no values.
    async fn folders(&self) -> Result<Vec<(Vec<String>, Location)>>;

    /// Passes over a partition that is no longer where the move starts.
    async fn repoint(&self, moves: &[Move]) -> Result<()>;
}

/// Points a partition at another folder.
#[derive(Debug, Clone)]
#[cfg_attr(not(feature = "hive"), allow(dead_code))]
pub(crate) struct Move {
    pub values: Vec<String>,
    /// `None` for a new partition.
    pub from: Option<Location>,
    pub to: Location,
    /// Its time and its counts, under Hive's names.
    pub parameters: Properties,
}
