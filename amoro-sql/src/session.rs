use amoro_api::{CatalogConfig, Context, OpenOptions, Registry, Report, Result, Rows};
use futures::StreamExt;

use crate::cancel::{CancelOnDrop, joined};
use crate::lake::Lake;
use crate::query::SharedMemory;
use crate::{Access, run};

/// Runs statements on the tables of some catalogs, each of which is connected to on first use.
///
/// Clones share those connections and the memory for queries. Each has its own `USE`.
#[derive(Debug, Clone)]
#[must_use]
pub struct Session {
    pub(crate) lake: Lake,
    pub(crate) memory: SharedMemory,
    pub(crate) dry_run: bool,
}

/// What a statement gave.
#[derive(Debug)]
#[non_exhaustive]
pub struct Output {
    /// A query runs while these are read, and stops when they are dropped. A change is over by now,
    /// and these tell its outcome.
    pub rows: Rows,
    /// `catalog.namespace.table` of each table that was created, altered, written, dropped or
    /// maintained, and both names of one that was renamed. A dry run has none.
    #[doc(hidden)]
    pub changed: Vec<String>,
    /// For a change, its report. The outcome is a success, since any other is an error.
    pub report: Option<Report>,
}

impl Output {
    pub(crate) fn of_rows(rows: Rows) -> Self {
        Self { rows, changed: Vec::new(), report: None }
    }
}

impl Session {
    /// A session with no catalogs and [`Access::Local`].
    pub fn new(registry: Registry, context: Context) -> Self {
        let memory = SharedMemory::new(&context);
        Self { lake: Lake::new(registry, context), memory, dry_run: false }
    }

    /// Adds a catalog, in place of any with the same name.
    pub fn with_catalog(mut self, config: CatalogConfig) -> Self {
        self.lake.add_catalog(config);
        self
    }

    /// Opens every table with these options.
    pub fn with_open_options(mut self, options: OpenOptions) -> Self {
        self.lake.options = options;
        self
    }

    /// Sets what statements may reach.
    pub fn with_access(mut self, access: Access) -> Self {
        self.lake.access = access;
        self
    }

    /// Checks and plans changes, and makes none.
    pub fn with_dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// The same session under another context, such as a [child](Context::child) that is cancelled
    /// to stop one statement. The memory for queries stays as it was.
    pub fn with_context(mut self, context: Context) -> Self {
        self.lake.context = context;
        self
    }

    /// Runs one statement. [`split_script`](crate::split_script) parts several.
    ///
    /// Dropping the future or cancelling the context stops it. A change then removes its files,
    /// unless its commit has begun, which runs to its end.
    pub async fn execute(&mut self, statement: &str) -> Result<Output> {
        let guard = CancelOnDrop(self.lake.context.child());
        let (mut own, text) = (self.clone().with_context(guard.0.clone()), statement.to_owned());
        let task = tokio::spawn(async move {
            let output = run::statement(&mut own, text).await?;
            Ok((output, own.lake.current))
        });
        let (mut output, current) = joined(task.await)?;
        self.lake.current = current;
        let schema = output.rows.schema().clone();
        let guarded = output.rows.inspect(move |_| {
            let _lives_with_the_rows = &guard;
        });
        output.rows = Rows::new(schema, guarded);
        Ok(output)
    }
}
