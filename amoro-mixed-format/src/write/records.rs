//! Records: the table's columns, which all allow nulls, and a last one that says each row's kind.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use amoro_api::{ChangeKind, Context, Error, Result, Rows, WriteMode};
use amoro_optimizer::fields::{field_id, with_field_id};
use amoro_optimizer::{fit_keys, fit_rows};
use arrow_array::cast::AsArray;
use arrow_array::types::Int8Type;
use arrow_array::{Array, ArrayRef, Int8Array, RecordBatch, new_null_array};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt};

use crate::settings::keys_keep_their_partition;
use crate::state::State;

/// No table has a column with this id.
const KIND_ID: i32 = 2_147_482_644;

pub(crate) fn schema(table: &Schema) -> SchemaRef {
    let own = table.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    let kind = with_field_id(Field::new(ChangeKind::COLUMN, DataType::Int8, false), KIND_ID);
    Arc::new(Schema::new(Vec::from_iter(own.chain([kind]))))
}

pub(crate) fn kinds(records: &RecordBatch) -> impl Iterator<Item = ChangeKind> + '_ {
    let numbers = records.column(records.num_columns() - 1).as_primitive::<Int8Type>();
    numbers.values().iter().map(|number| ChangeKind::ALL[*number as usize])
}

/// `schema` is that of records, and `rows` have some of its columns.
pub(crate) fn new(
    schema: &SchemaRef,
    rows: &RecordBatch,
    kinds: impl IntoIterator<Item = ChangeKind>,
) -> Result<RecordBatch> {
    let (own, given) = (&schema.fields()[..schema.fields().len() - 1], rows.schema());
    let column = |field: &FieldRef| match given.fields().find(field.name()) {
        Some((at, _)) => rows.column(at).clone(),
        None => new_null_array(field.data_type(), rows.num_rows()),
    };
    let kinds =
        Int8Array::from_iter_values(kinds.into_iter().take(rows.num_rows()).map(|k| k as i8));
    let columns = own.iter().map(column).chain([Arc::new(kinds) as ArrayRef]);
    Ok(RecordBatch::try_new(schema.clone(), columns.collect())?)
}

/// Whether a key's old row may be in another partition than its new one.
pub(crate) fn keys_can_move(state: &State) -> Result<bool> {
    let (ids, sources) = (state.key.ids(), state.base.partition_sources());
    let is_in_key = |source: &FieldRef| field_id(source).is_some_and(|id| ids.contains(&id));
    Ok(!sources.iter().all(is_in_key) && !keys_keep_their_partition(&state.settings)?)
}

/// The columns that a delete must have: the key, and those that say its partition.
pub(crate) fn address(state: &State) -> SchemaRef {
    state.key.and(&state.base.partition_sources(), state.schema())
}

/// A user's rows as records. Each batch is checked whole before any of it is written or logged.
pub(super) fn fit(state: &State, rows: Rows, mode: WriteMode, context: &Context) -> Result<Rows> {
    let (table, is_keyed) = (state.schema().clone(), !state.key.is_empty());
    let unkeyed =
        || Error::invalid("the table has no key to update or delete by; create it with one");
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
            let (loose, ids) = (ChangeKind::schema(&table), state.key.ids());
            let strict = loose.fields().iter().map(|field| {
                let is_key = field_id(field).is_some_and(|id| ids.contains(&id));
                field.as_ref().clone().with_nullable(field.is_nullable() && !is_key)
            });
            let strict = Arc::new(Schema::new(Vec::from_iter(strict)));
            (fit_rows(rows, &strict, Default::default(), context)?, None)
        }
        _ => return Err(Error::unsupported("Mixed tables do not take this kind of write")),
    };
    let target = schema(&table);
    Ok(map(fitted, target.clone(), context, move |batch| match kind {
        Some(kind) => new(&target, &batch, std::iter::repeat(kind)),
        None => match ChangeKind::of(&batch)? {
            kinds if !is_keyed && kinds.iter().any(|kind| *kind != ChangeKind::Insert) => {
                Err(unkeyed())
            }
            kinds => {
                check_required(&table, &batch, &kinds).and_then(|()| new(&target, &batch, kinds))
            }
        },
    }))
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

/// Converts each batch on a worker thread.
pub(crate) fn map(
    rows: Rows,
    schema: SchemaRef,
    context: &Context,
    convert: impl Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync + 'static,
) -> Rows {
    let (convert, context) = (Arc::new(convert), context.clone());
    let batches = rows.and_then(move |batch| {
        let (convert, context) = (convert.clone(), context.clone());
        async move { context.compute(move || convert(batch)).await }
    });
    Rows::new(schema, batches)
}

pub(super) fn counted(rows: Rows, count: Arc<AtomicU64>) -> Rows {
    let schema = rows.schema().clone();
    let add = move |batch: &RecordBatch| _ = count.fetch_add(batch.num_rows() as u64, Relaxed);
    Rows::new(schema, rows.inspect_ok(add).boxed())
}

/// Records that are all inserts, as rows of the `table`.
pub(super) fn as_inserts(records: Rows, table: &SchemaRef, context: &Context) -> Rows {
    let schema = table.clone();
    map(records, table.clone(), context, move |batch| {
        Ok(RecordBatch::try_new(schema.clone(), batch.columns()[..schema.fields().len()].to_vec())?)
    })
}
