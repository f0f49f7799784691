//! Makes a user's rows fit a table, before anything is written.

use std::collections::HashMap;
use std::sync::Arc;

use amoro_api::{Context, Error, Outcome, Report, Result, Rows};
use arrow_array::{Array, ArrayRef, RecordBatch, make_array, new_null_array};
use arrow_schema::{FieldRef, Fields, SchemaRef};
use futures::{StreamExt, TryStreamExt};

use crate::fields::field_id;
use crate::{Scalar, conform_by_name};

/// Fits each batch as [`conform_by_name`] does. Columns that cannot fit are refused at once.
pub fn fit_rows(
    rows: Rows,
    schema: &SchemaRef,
    defaults: HashMap<i32, Scalar>,
    context: &Context,
) -> Result<Rows> {
    let has_value = |field: &&FieldRef| {
        has_column(rows.schema().fields(), field)
            || field_id(field).is_some_and(|id| defaults.contains_key(&id))
    };
    if let Some(missing) =
        schema.fields().iter().find(|field| !field.is_nullable() && !has_value(field))
    {
        return Err(Error::invalid(format!(
            "the rows lack the required column `{}`",
            missing.name()
        )));
    }
    let (target, context) = (schema.clone(), context.clone());
    let fit = Arc::new(move |batch: RecordBatch| conform_by_name(&batch, &target, &defaults));
    fit(RecordBatch::new_empty(rows.schema().clone()))?;
    let batches = rows.then(move |batch| {
        let (fit, context) = (fit.clone(), context.clone());
        async move { context.compute(move || fit(batch?)).await }
    });
    Ok(Rows::new(schema.clone(), batches))
}

/// As [`fit_rows`], but ignores the columns that are not in `key`.
pub fn fit_keys(rows: Rows, key: &SchemaRef, context: &Context) -> Result<Rows> {
    let given = rows.schema().fields().iter().enumerate();
    let columns: Vec<_> =
        given.filter(|(_, field)| has_column(key.fields(), field)).map(|(at, _)| at).collect();
    let schema = Arc::new(rows.schema().project(&columns)?);
    let keys = Rows::new(schema, rows.map(move |batch| Ok(batch?.project(&columns)?)));
    fit_rows(keys, key, HashMap::new(), context)
}

fn has_column(columns: &Fields, wanted: &FieldRef) -> bool {
    columns.iter().any(|column| column.name().eq_ignore_ascii_case(wanted.name()))
}

/// The dry run of a write: reads all rows, and writes none.
pub async fn rehearse(mut rows: Rows) -> Result<Report> {
    let mut report = Report::default();
    while let Some(batch) = rows.try_next().await? {
        report.work.rows_read += batch.num_rows() as u64;
    }
    if report.work.rows_read > 0 {
        report.outcome = Outcome::Planned;
    }
    Ok(report)
}

/// Nulls, or for a required column values that no reader should heed.
pub fn filler(field: &FieldRef, rows: usize) -> Result<ArrayRef> {
    let nulls = new_null_array(field.data_type(), rows);
    let mut zeros = nulls.to_data().into_builder().nulls(None);
    if let arrow_schema::DataType::Struct(members) = field.data_type() {
        zeros = zeros.child_data(
            members
                .iter()
                .map(|member| Ok(filler(member, rows)?.to_data()))
                .collect::<Result<_>>()?,
        );
    }
    Ok(if field.is_nullable() { nulls } else { make_array(zeros.build()?) })
}
