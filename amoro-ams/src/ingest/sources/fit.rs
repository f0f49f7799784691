//! Gives a source's rows the table's columns.

use std::sync::Arc;

use amoro_api::{Error, Result};
use amoro_sql::fit_exactly;
use arrow_array::{RecordBatch, RecordBatchOptions, StringArray, new_null_array};
use arrow_schema::{FieldRef, SchemaRef};

use crate::names::hint_or;

/// Matches columns by name, and fails rather than change a value. `constants` are for the columns
/// that the batch lacks.
pub(super) fn fit(
    batch: &RecordBatch,
    constants: &[(FieldRef, Option<String>)],
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    let (rows, given, mut columns) =
        (batch.num_rows(), batch.schema_ref().fields(), vec![None; schema.fields().len()]);
    let lacking = constants.iter().filter(|(field, _)| {
        given.iter().all(|own| !own.name().eq_ignore_ascii_case(field.name()))
    });
    let repeated = lacking.map(|(field, value)| {
        (field, Arc::new(StringArray::from_iter(std::iter::repeat_n(value.as_deref(), rows))) as _)
    });
    for (field, values) in given.iter().zip(batch.columns().iter().cloned()).chain(repeated) {
        let (name, names) = (field.name(), || schema.fields().iter().map(|field| field.name()));
        let at = names()
            .position(|known| known == name)
            .or_else(|| names().position(|known| known.eq_ignore_ascii_case(name)));
        let at = at.ok_or_else(|| {
            let hint = hint_or(name, names(), "add it, and restart the job");
            Error::invalid(format!("the table has no column `{name}`{hint}"))
        })?;
        if columns[at].replace(fit_exactly(&values, schema.field(at))?).is_some() {
            return Err(Error::invalid(format!("it has the column `{name}` twice")));
        }
    }
    let filled = columns.into_iter().zip(schema.fields()).map(|(values, field)| {
        let values = values.unwrap_or_else(|| new_null_array(field.data_type(), rows));
        match field.is_nullable() || values.null_count() == 0 {
            true => Ok(values),
            false => Err(Error::invalid(format!(
                "a row has no value for `{}`, which every row needs",
                field.name()
            ))),
        }
    });
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), filled.collect::<Result<_>>()?, &options)?)
}
