//! The rows of the tables under test, and how they are compared.

use std::collections::BTreeMap;
use std::sync::Arc;

use amoro_api::arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use amoro_api::{Context, Error, Result, Rows, ScanOptions, Table, WriteMode};
use arrow_cast::display::{ArrayFormatter, FormatOptions};

use crate::{Checked, ensure};

/// The columns `id`, `part` and `value`.
pub(crate) type Row = (i64, i64, String);

/// The rows that a table should hold, by id.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Model(pub BTreeMap<i64, (i64, String)>);

impl Model {
    pub fn apply(&mut self, rows: &[Row], mode: WriteMode) {
        for (id, part, value) in rows {
            match mode {
                WriteMode::Delete => self.0.remove(id),
                _ => self.0.insert(*id, (*part, value.clone())),
            };
        }
    }

    /// As [`read`] gives them.
    pub fn lines(&self) -> Vec<String> {
        let mut lines: Vec<_> =
            self.0.iter().map(|(id, (part, value))| format!("{id}|{part}|{value}")).collect();
        lines.sort();
        lines
    }
}

pub(crate) fn rows(ids: std::ops::Range<i64>, value: &str) -> Vec<Row> {
    ids.map(|id| (id, id % 2, value.into())).collect()
}

pub(crate) fn batch(rows: &[Row]) -> Result<RecordBatch> {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0)));
    let parts = Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.1)));
    let values = Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.2)));
    Ok(RecordBatch::try_from_iter([("id", ids), ("part", parts), ("value", values)])?)
}

/// Each row as `a|b|c`, sorted.
pub(crate) async fn read(
    table: &dyn Table,
    options: &ScanOptions,
    context: &Context,
) -> Result<Vec<String>> {
    let mut lines = to_lines(table.scan(options, context).await?).await?;
    lines.sort();
    Ok(lines)
}

/// Each row as `a|b|c`, in order.
pub(crate) async fn to_lines(rows: Rows) -> Result<Vec<String>> {
    let style = FormatOptions::new().with_null("null");
    let mut lines = Vec::new();
    let schema = rows.schema().clone();
    for batch in rows.into_batches().await? {
        if batch.schema().fields() != schema.fields() {
            return Err(Error::internal("a batch does not have the schema of its stream"));
        }
        let columns = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &style));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let line = |row| {
            columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|")
        };
        lines.extend((0..batch.num_rows()).map(line));
    }
    Ok(lines)
}

pub(crate) fn same_rows(found: &[String], expected: &[String]) -> Checked {
    let only_in =
        |a: &[String], b: &[String]| a.iter().find(|row| b.binary_search(row).is_err()).cloned();
    let example = (only_in(expected, found).map(|row| format!("`{row}` is missing")))
        .or_else(|| only_in(found, expected).map(|row| format!("`{row}` should not be there")));
    let count = found.len();
    let due = expected.len();
    ensure!(
        found == expected,
        "{count} rows came where {due} are due, and {}",
        example.unwrap_or("some are doubled".into())
    );
    Ok(())
}
