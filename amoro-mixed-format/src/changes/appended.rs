//! The changes in the files of one commit to the change store, in the order of their offsets.

use std::collections::BTreeMap;
use std::sync::Arc;

use amoro_api::{ChangeKind, Context, Result, Rows};
use amoro_iceberg_integration::store::StoreSnapshot;
use amoro_optimizer::fields::{field_id, with_field_id};
use amoro_optimizer::{RowOrder, Scalar, scan_sorted};
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use arrow_select::nullif::nullif;
use futures::{StreamExt, TryStreamExt, stream};

use crate::contents::File;
use crate::fields::{SPARE_ID, offset_field};
use crate::key::Key;
use crate::records;
use crate::state::State;
use crate::write::Deletes;

pub(super) fn rows(
    state: &State,
    commit: &StoreSnapshot,
    files: &[File],
    context: &Context,
) -> Result<Rows> {
    let deletes = Deletes::of(commit);
    let mut transactions = BTreeMap::<_, Vec<_>>::new();
    for file in files.iter().filter(|file| file.has_rows() || deletes != Some(Deletes::Guards)) {
        transactions.entry(file.transaction).or_default().push(file);
    }
    let is_insert =
        Arc::new(with_field_id(Field::new("_is_insert", DataType::Boolean, false), SPARE_ID));
    let offset = offset_field();
    let schema = ChangeKind::schema(state.schema());
    let own = &schema.fields()[..state.schema().fields().len()];
    let read = Arc::new(Schema::new([own, &[offset.clone(), is_insert.clone()]].concat()));
    // Several writers have the same offsets, and the key brings an update's two images together.
    let terms = [&[offset][..], &state.key.0.fields()[..], &[is_insert]].concat();
    let order = RowOrder::Sorted(Arc::new(Key(Arc::new(Schema::new(terms)))));
    let labels = Arc::new(Labels {
        key: state.key.clone(),
        address: records::address(state),
        deletes,
        schema,
    });

    let mut parts = Vec::new();
    for files in transactions.into_values() {
        let mut inputs =
            state.written().inputs(files.iter().map(|file| &file.stored), read.clone())?;
        for (data, file) in inputs.files.iter_mut().zip(files) {
            data.constants.insert(SPARE_ID, Scalar::Boolean(file.has_rows()));
        }
        let sorted = scan_sorted(inputs, order.clone(), context);
        parts.push(labels.clone().apply(sorted, context.clone()));
    }
    Ok(Rows::new(labels.schema.clone(), stream::iter(parts).flatten()))
}

struct Labels {
    key: Key,
    address: SchemaRef,
    deletes: Option<Deletes>,
    schema: SchemaRef,
}

fn inserts(batch: &RecordBatch) -> &BooleanArray {
    batch.column(batch.num_columns() - 1).as_boolean()
}

impl Labels {
    /// A delete at the end of a batch waits for the next, which may start with its other image.
    fn apply(self: Arc<Self>, sorted: Rows, context: Context) -> Rows {
        let schema = self.schema.clone();
        let start = (sorted.fuse(), None::<RecordBatch>);
        let batches = stream::try_unfold(start, move |(mut sorted, waiting)| {
            let (labels, context) = (self.clone(), context.clone());
            async move {
                let next: Option<RecordBatch> = sorted.try_next().await?;
                let is_last = next.is_none();
                let parts = Vec::from_iter(waiting.into_iter().chain(next));
                let Some(schema) = parts.first().map(RecordBatch::schema) else { return Ok(None) };
                let label = move || {
                    let batch = concat_batches(&schema, &parts)?;
                    let waits = !is_last && inserts(&batch).iter().next_back() == Some(Some(false));
                    let ready = batch.num_rows() - usize::from(waits);
                    let labelled = labels.label(&batch.slice(0, ready))?;
                    Ok((labelled, waits.then(|| batch.slice(ready, 1))))
                };
                let (batch, waiting) = context.compute(label).await?;
                Ok(Some((batch, (sorted, waiting))))
            }
        });
        Rows::new(schema, batches)
    }

    fn label(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let offsets = batch.column(batch.num_columns() - 2).as_primitive::<Int64Type>().values();
        let is_insert = inserts(batch).values();
        let is_same_key = self.key.equality(batch)?;
        let is_guarded = |row: usize| self.deletes.is_some() && offsets[row] % 2 == 1;
        let is_update = |before: usize, after: usize| {
            after < offsets.len()
                && (!is_insert.value(before) && is_insert.value(after))
                && offsets[before] == offsets[after]
                && is_same_key(before, after)
        };
        let kind = |row: usize| match is_insert.value(row) {
            true if is_guarded(row) || (row > 0 && is_update(row - 1, row)) => {
                ChangeKind::UpdateAfter
            }
            true => ChangeKind::Insert,
            false if is_update(row, row + 1) => ChangeKind::UpdateBefore,
            false => ChangeKind::Delete,
        };
        let mut columns = batch.columns().to_vec();
        let is_delete = BooleanArray::from(!is_insert);
        columns.truncate(self.schema.fields().len() - 1);
        for (column, field) in columns.iter_mut().zip(self.schema.fields()) {
            let is_given = self.address.fields().iter().any(|one| field_id(one) == field_id(field));
            if self.deletes == Some(Deletes::Keys) && !is_given {
                *column = nullif(column, &is_delete)?;
            }
        }
        let rows = 0..batch.num_rows();
        let is_shown = BooleanArray::from_iter(
            rows.clone().map(|row| is_insert.value(row) || !is_guarded(row)),
        );
        let labelled = ChangeKind::label(&self.schema, &columns, rows.map(kind))?;
        Ok(filter_record_batch(&labelled, &is_shown)?)
    }
}
