//! SQL as its users meet it, on real tables of every format.
#![allow(clippy::unwrap_used)]

mod actions;
mod definitions;
mod formats;
mod guards;
mod limits;
mod queries;

use std::path::{Path, PathBuf};

use amoro::{CatalogConfig, Context, Error, ErrorKind, Result};
use amoro_sql::{Output, Session, split_script};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

struct Lake {
    folder: tempfile::TempDir,
    session: Session,
}

impl Lake {
    fn empty(context: Context) -> Self {
        let session = Session::new(amoro::builtin_formats(), context);
        Self { folder: tempfile::tempdir().unwrap(), session }
    }

    /// The one catalog `lake`, of Iceberg tables in SQLite.
    fn new() -> Self {
        Self::empty(Context::builder().threads(2).build().unwrap()).with_sqlite()
    }

    fn with_sqlite(mut self) -> Self {
        let config = CatalogConfig::new("lake", "iceberg", "sql")
            .with_option("uri", format!("sqlite:///{}", self.path("catalog.db").display()))
            .with_option("warehouse", self.path("lake").to_str().unwrap());
        self.session = self.session.with_catalog(config);
        self
    }

    fn with_warehouse(mut self, name: &str, format: &str) -> Self {
        let config = CatalogConfig::new(name, format, "filesystem")
            .with_option("warehouse", self.path(name).to_str().unwrap());
        self.session = self.session.with_catalog(config);
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The rows of the script's last statement, with `|` between their values.
    async fn try_rows(&mut self, script: &str) -> Result<Vec<String>> {
        let (mut lines, options) = (Vec::new(), FormatOptions::new().with_null("NULL"));
        for statement in split_script(script)? {
            lines.clear();
            for batch in self.session.execute(&statement).await?.rows.into_batches().await? {
                let cell = |column, row| {
                    ArrayFormatter::try_new(column, &options).unwrap().value(row).to_string()
                };
                let cells = |row| {
                    batch
                        .columns()
                        .iter()
                        .map(|column| cell(column.as_ref(), row))
                        .collect::<Vec<_>>()
                };
                lines.extend((0..batch.num_rows()).map(|row| cells(row).join("|")));
            }
        }
        Ok(lines)
    }

    async fn rows(&mut self, script: &str) -> Vec<String> {
        self.try_rows(script).await.unwrap_or_else(|error| panic!("{script}: {error:?}"))
    }

    async fn output(&mut self, statement: &str) -> Output {
        self.session
            .execute(statement)
            .await
            .unwrap_or_else(|error| panic!("{statement}: {error:?}"))
    }

    async fn error(&mut self, script: &str) -> Error {
        self.try_rows(script).await.expect_err(script)
    }

    /// Each statement fails with this kind, and with its text in the message.
    async fn refuses(&mut self, kind: ErrorKind, statements: &[(&str, &str)]) {
        for (statement, text) in statements {
            let error = self.error(statement).await;
            assert!(
                error.kind() == kind && error.to_string().contains(text),
                "{statement}: {error:?}"
            );
        }
    }
}

/// All files below `folder`, sorted.
fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut all: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect();
    all.sort();
    all
}
