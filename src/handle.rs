use std::sync::Arc;

use amoro_api::{
    Action, AlterOptions, Alteration, ChangeOptions, Changes, Context, FileInfo, HistoryEntry,
    Moment, Optimize, Ref, Report, Result, Rows, RunOptions, ScanOptions, Snapshot, Table,
    TableInfo, WriteOptions,
};

/// An open table with the context that it works in. Every call sees the table's latest state.
///
/// ```
/// # #[cfg(feature = "iceberg")]
/// # tokio::runtime::Runtime::new()?.block_on(async {
/// use std::sync::Arc;
///
/// use amoro::arrow_array::{Int64Array, RecordBatch};
/// use amoro::{Amoro, NewTable, Optimize, Outcome, RunOptions, WriteMode};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = &folder.path().join("orders").display().to_string();
/// let rows = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1, 2])) as _)])?;
/// let amoro = Amoro::new()?;
/// amoro.create(path, &NewTable::new("iceberg", rows.schema())).await?;
/// let table = amoro.open(path).await?;
/// for _ in 0..3 {
///     table.write(rows.clone(), WriteMode::Append).await?.check()?;
/// }
///
/// let plan = table.run(Optimize::new(), RunOptions::new().with_dry_run(true)).await?;
/// assert_eq!(plan.outcome, Outcome::Planned);
/// let report = table.optimize(Optimize::new()).await?.into_result()?;
/// assert_eq!((report.files_removed, report.files_added), (3, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// # })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct TableHandle {
    table: Arc<dyn Table>,
    context: Context,
}

impl TableHandle {
    /// Pairs a format's table with a context.
    pub fn new(table: Arc<dyn Table>, context: Context) -> Self {
        Self { table, context }
    }

    /// The same table under another context, such as one with its own progress and cancellation.
    #[must_use]
    pub fn with_context(&self, context: Context) -> Self {
        Self::new(self.table.clone(), context)
    }

    /// The format's own table, on which to plan, execute and commit step by step.
    pub fn table(&self) -> &Arc<dyn Table> {
        &self.table
    }

    /// The context that calls here use.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Schema, keys, partitioning, settings and health.
    pub async fn describe(&self) -> Result<TableInfo> {
        self.table.describe(&self.context).await
    }

    /// All retained snapshots, oldest first.
    pub async fn snapshots(&self) -> Result<Vec<Snapshot>> {
        self.table.snapshots(&self.context).await
    }

    /// The files of a snapshot, or of the current one.
    pub async fn files(&self, snapshot: Option<&str>) -> Result<Vec<FileInfo>> {
        self.table.files(snapshot, &self.context).await
    }

    /// The branches and tags, by name.
    pub async fn refs(&self) -> Result<Vec<Ref>> {
        self.table.refs(&self.context).await
    }

    /// The changes to its definition, and its compactions, oldest first.
    pub async fn history(&self) -> Result<Vec<HistoryEntry>> {
        self.table.history(&self.context).await
    }

    /// The id of the snapshot that was current at `moment`, for a scan or a rollback.
    pub async fn snapshot_as_of(&self, moment: impl Into<Moment>) -> Result<String> {
        self.table.snapshot_as_of(moment.into(), &self.context).await
    }

    /// Changes the table's definition or its refs, in one commit.
    pub async fn alter(&self, alterations: &[Alteration], options: AlterOptions) -> Result<Report> {
        self.table.alter(alterations, &options, &self.context).await
    }

    /// The fully merged rows, in no promised order.
    pub async fn scan(&self, options: ScanOptions) -> Result<Rows> {
        self.table.scan(&options, &self.context).await
    }

    /// The rows that were inserted, updated and deleted. See [`follow`](Self::follow) for all to come.
    pub async fn changes(&self, options: ChangeOptions) -> Result<Changes> {
        self.table.changes(&options, &self.context).await
    }

    /// Writes rows, matched to columns by name, in one commit.
    pub async fn write(
        &self,
        rows: impl Into<Rows>,
        options: impl Into<WriteOptions>,
    ) -> Result<Report> {
        self.table.write(rows.into(), &options.into(), &self.context).await
    }

    /// Compacts the table. See [`run`](amoro_api::run) for how it ends.
    pub async fn optimize(&self, options: Optimize) -> Result<Report> {
        self.run(options, RunOptions::new()).await
    }

    /// Runs an action: as a dry run, for example, or committed in parts.
    pub async fn run(&self, action: impl Into<Action>, options: RunOptions) -> Result<Report> {
        amoro_api::run(&self.table, &action.into(), &options, &self.context).await
    }
}
