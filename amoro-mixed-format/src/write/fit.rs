//! Checks a user's rows, and makes records of them.

use std::sync::Arc;

use amoro_api::{ChangeKind, Context, Error, Result, Rows, WriteMode};
use amoro_optimizer::fields::field_id;
use amoro_optimizer::{fit_keys, fit_rows};
use arrow_array::{Array, RecordBatch};
use arrow_schema::Schema;

use crate::records::{self, address, keys_can_move};
use crate::state::State;

/// Each batch is checked whole before any of it is written or logged.
pub(super) fn fit(state: &State, rows: Rows, mode: WriteMode, context: &Context) -> Result<Rows> {
    let table = state.schema().clone();
    let is_keyed = !state.key.is_empty();
    let (fitted, kind) = match mode {
        WriteMode::Upsert | WriteMode::Delete if !is_keyed => return Err(unkeyed()),
        WriteMode::Append => {
            (fit_rows(rows, &table, Default::default(), context)?, Some(ChangeKind::Insert))
        }
        WriteMode::Upsert => {
            (fit_rows(rows, &table, Default::default(), context)?, Some(ChangeKind::UpdateAfter))
        }
        WriteMode::Delete if keys_can_move(state)? => {
            (fit_keys(rows, &state.key.0, context)?, Some(ChangeKind::Delete))
        }
        WriteMode::Delete => {
            check_has_address(state, &rows)?;
            (fit_keys(rows, &address(state), context)?, Some(ChangeKind::Delete))
        }
        WriteMode::Changes => {
            if is_keyed && !keys_can_move(state)? {
                check_has_address(state, &rows)?;
            }
            let loose = ChangeKind::schema(&table);
            let ids = state.key.ids();
            let strict = loose.fields().iter().map(|field| {
                let is_key = field_id(field).is_some_and(|id| ids.contains(&id));
                field.as_ref().clone().with_nullable(field.is_nullable() && !is_key)
            });
            let strict = Arc::new(Schema::new(Vec::from_iter(strict)));
            (fit_rows(rows, &strict, Default::default(), context)?, None)
        }
        _ => return Err(Error::unsupported("Mixed tables do not take this kind of write")),
    };
    let target = records::schema(&table);
    Ok(records::map(fitted, target.clone(), context, move |batch| {
        if let Some(kind) = kind {
            return records::new(&target, &batch, std::iter::repeat(kind));
        }
        let kinds = ChangeKind::of(&batch)?;
        if !is_keyed && kinds.iter().any(|kind| *kind != ChangeKind::Insert) {
            return Err(unkeyed());
        }
        check_required(&table, &batch, &kinds)?;
        records::new(&target, &batch, kinds)
    }))
}

fn unkeyed() -> Error {
    Error::invalid("the table has no key to update or delete by; create it with one")
}

/// A missing column would read as null, and the delete would go to the wrong partition.
fn check_has_address(state: &State, rows: &Rows) -> Result<()> {
    let has =
        |name: &str| rows.schema().fields().iter().any(|f| f.name().eq_ignore_ascii_case(name));
    match address(state).fields().iter().find(|field| !has(field.name())) {
        Some(field) => Err(Error::invalid(format!(
            "the rows lack the column `{}`, which a delete needs",
            field.name()
        ))),
        None => Ok(()),
    }
}

fn check_required(table: &Schema, batch: &RecordBatch, kinds: &[ChangeKind]) -> Result<()> {
    for (field, column) in table.fields().iter().zip(batch.columns()) {
        let lacks = |(row, kind): (usize, &ChangeKind)| kind.adds() && column.is_null(row);
        if !field.is_nullable() && column.null_count() > 0 && kinds.iter().enumerate().any(lacks) {
            let name = field.name();
            return Err(Error::invalid(format!(
                "`{name}` is required, but some rows have no value for it"
            )));
        }
    }
    Ok(())
}
