use std::sync::Arc;

use amoro_api::internal::Selection;
use amoro_api::{
    Error, ErrorKind, Maintenance, OpenOptions, Report, Result, RunOptions, Table, maintain,
};

use crate::Amoro;

/// Which tables [`Amoro::maintain`] takes, and how.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
#[must_use]
pub struct MaintainOptions {
    /// Globs such as `sales.*`, of which a table must match one, if there are any. A table is
    /// matched as `namespace.table`, with its catalog before that, and by its last part.
    pub include: Vec<String>,
    /// Globs that leave a table out, whatever includes it.
    pub exclude: Vec<String>,
    /// How each table is opened.
    pub open: OpenOptions,
    /// How each action runs. Its limit on bytes is for all tables together.
    pub run: RunOptions,
}

impl MaintainOptions {
    /// All tables.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds to [`include`](Self::include).
    pub fn with_include(mut self, glob: impl Into<String>) -> Self {
        self.include.push(glob.into());
        self
    }

    /// Adds to [`exclude`](Self::exclude).
    pub fn with_exclude(mut self, glob: impl Into<String>) -> Self {
        self.exclude.push(glob.into());
        self
    }

    /// Sets [`open`](Self::open).
    pub fn with_open(mut self, open: OpenOptions) -> Self {
        self.open = open;
        self
    }

    /// Sets [`run`](Self::run).
    pub fn with_run(mut self, run: RunOptions) -> Self {
        self.run = run;
        self
    }
}

impl Amoro {
    /// Does all that each table's properties call for. `target` is a table or a catalog's name.
    ///
    /// An `Err` means that nothing was begun. A table that fails is in the result, and does not stop
    /// the others. One that its format refuses to open is skipped, with a note.
    pub async fn maintain(
        &self,
        target: &str,
        options: &MaintainOptions,
    ) -> Result<Vec<Maintenance>> {
        let selection = Selection::new(&options.include, &options.exclude)?;
        let (mut run, context, mut done) = (options.run.clone(), self.context(), Vec::new());
        let mut take_on = async |name: &str, table: Result<Arc<dyn Table>>| {
            let results = match table {
                Ok(table) => maintain(name, &table, &run, context).await,
                // Such as a table of a format that the catalog's entry does not name.
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    let mut skipped = Report::default();
                    skipped.notes.push(format!("skipped: {error}"));
                    vec![Maintenance::new(name, "open", skipped)]
                }
                Err(error) => vec![Maintenance::new(name, "open", Report::from(&error))],
            };
            let bytes: u64 = results
                .iter()
                .flat_map(|result| &result.report.tasks)
                .map(|task| task.data_bytes)
                .sum();
            run.max_bytes = run.max_bytes.map(|left| left.saturating_sub(bytes));
            done.extend(results);
        };
        if !self.has_catalog(target) {
            let table = self.open_with(target, &options.open).await?;
            if selection.takes(target) {
                take_on(target, Ok(table.table().clone())).await;
            }
            return Ok(done);
        }
        let catalog = self.catalog(target).await?;
        let mut matched = options.include.is_empty();
        for name in catalog.tables(context).await? {
            let full_name = format!("{target}.{name}");
            if selection.takes(&full_name) {
                matched = true;
                if let Err(cancelled) = context.check_cancelled() {
                    take_on(&full_name, Err(cancelled)).await;
                    break;
                }
                take_on(&full_name, catalog.open_table(&name, &options.open, context).await).await;
            }
        }
        if !matched {
            return Err(Error::not_found(format!(
                "no table of `{target}` matches {}",
                options.include.join(" or ")
            )));
        }
        Ok(done)
    }
}
