//! Records: the table's columns, which all allow nulls, and a last one that says each row's kind.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use amoro_api::{ChangeKind, Context, Result, Rows};
use amoro_optimizer::fields::{field_id, with_field_id};
use arrow_array::cast::AsArray;
use arrow_array::types::Int8Type;
use arrow_array::{ArrayRef, Int8Array, RecordBatch, new_null_array};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt};

use crate::fields::SPARE_ID;
use crate::settings::keys_keep_their_partition;
use crate::state::State;

pub(crate) fn schema(table: &Schema) -> SchemaRef {
    let own = table.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    let kind = with_field_id(Field::new(ChangeKind::COLUMN, DataType::Int8, false), SPARE_ID);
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
    let own = &schema.fields()[..schema.fields().len() - 1];
    let given = rows.schema();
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
    let ids = state.key.ids();
    let sources = state.base.partition_sources();
    let is_in_key = |source: &FieldRef| field_id(source).is_some_and(|id| ids.contains(&id));
    Ok(!sources.iter().all(is_in_key) && !keys_keep_their_partition(&state.settings)?)
}

/// The columns that a delete must have: the key, and those that say its partition.
pub(crate) fn address(state: &State) -> SchemaRef {
    state.key.and(&state.base.partition_sources(), state.schema())
}

/// Converts each batch on a worker thread.
pub(crate) fn map(
    rows: Rows,
    schema: SchemaRef,
    context: &Context,
    convert: impl Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync + 'static,
) -> Rows {
    let convert = Arc::new(convert);
    let context = context.clone();
    let batches = rows.and_then(move |batch| {
        let (convert, context) = (convert.clone(), context.clone());
        async move { context.compute(move || convert(batch)).await }
    });
    Rows::new(schema, batches)
}

pub(crate) fn counted(rows: Rows, count: Arc<AtomicU64>) -> Rows {
    let schema = rows.schema().clone();
    let add = move |batch: &RecordBatch| _ = count.fetch_add(batch.num_rows() as u64, Relaxed);
    Rows::new(schema, rows.inspect_ok(add).boxed())
}

/// Records that are all inserts, as rows of the `table`.
pub(crate) fn as_inserts(records: Rows, table: &SchemaRef, context: &Context) -> Rows {
    let schema = table.clone();
    map(records, table.clone(), context, move |batch| {
        Ok(RecordBatch::try_new(schema.clone(), batch.columns()[..schema.fields().len()].to_vec())?)
    })
}
