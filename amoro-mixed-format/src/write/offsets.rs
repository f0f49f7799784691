//! Turns records into the rows of `I` and `ED` files, each with its offset.
//!
//! A row that replaces its key's old one comes with a delete of that key, its guard. Guards have
//! odd offsets, so that a reader of changes can leave them out.

use std::sync::Arc;

use amoro_api::{ChangeKind, Context, Result, Rows};
use amoro_iceberg_integration::store::StoreSnapshot;
use amoro_optimizer::fields::field_id;
use amoro_optimizer::filler;
use arrow_array::{Array, ArrayRef, BooleanArray, Int64Array, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow_select::filter::FilterBuilder;
use futures::{StreamExt, TryStreamExt, stream};

use crate::fields::change_file_schema;
use crate::key::Key;
use crate::records;
use crate::state::State;

const SUMMARY_KEY: &str = "amoro.deletes";

/// What the deletes of one of our commits hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Deletes {
    /// Nothing but guards.
    Guards,
    /// Keys and partitions. The other columns are filled in.
    Keys,
    /// The rows that were given.
    Rows,
}

impl Deletes {
    fn name(self) -> &'static str {
        ["guards", "keys", "rows"][self as usize]
    }

    pub(super) fn to_summary(self) -> (String, String) {
        (SUMMARY_KEY.into(), self.name().into())
    }

    /// `None` for another writer's commit.
    pub fn of(commit: &StoreSnapshot) -> Option<Self> {
        let name = commit.summary.get(SUMMARY_KEY)?;
        [Self::Guards, Self::Keys, Self::Rows].into_iter().find(|one| one.name() == name)
    }
}

pub(super) struct Numbering {
    key: Key,
    address: SchemaRef,
    /// The columns of a change file, and whether the row is a delete.
    pub schema: SchemaRef,
    deletes: Deletes,
    guards_inserts: bool,
}

impl Numbering {
    pub fn new(state: &State, deletes: Deletes, guards_inserts: bool) -> Self {
        let is_delete = Arc::new(Field::new("_is_delete", DataType::Boolean, false));
        let fields = [&change_file_schema(state.schema()).fields()[..], &[is_delete]].concat();
        let key = state.key.clone();
        let address = records::address(state);
        Self { key, address, schema: Arc::new(Schema::new(fields)), deletes, guards_inserts }
    }

    pub fn apply(self, records: Rows, context: &Context) -> Rows {
        let schema = self.schema.clone();
        let numbering = Arc::new(self);
        let context = context.clone();
        let mut next = 0;
        let batches = records.and_then(move |batch| {
            let numbering = numbering.clone();
            let context = context.clone();
            let first = next;
            next += batch.num_rows() as i64;
            async move { context.compute(move || numbering.number(&batch, first)).await }
        });
        Rows::new(schema, batches.map_ok(|parts| stream::iter(parts).map(Ok)).try_flatten())
    }

    /// `first` records came before these.
    fn number(&self, records: &RecordBatch, first: i64) -> Result<Vec<RecordBatch>> {
        use ChangeKind::*;
        let is_same_key = self.key.equality(records)?;
        let mut before = None;
        let (mut deletes, mut inserts) = (Vec::new(), Vec::new());
        for (row, kind) in records::kinds(records).enumerate() {
            let even = 2 * (first + row as i64 + 1);
            let (delete, insert) = match (before.replace(kind), kind) {
                // The two images of an update share an offset.
                (Some(UpdateBefore), UpdateAfter) if is_same_key(row - 1, row) => {
                    (None, Some(even - 2))
                }
                (_, UpdateAfter) => (Some(even - 1), Some(even - 1)),
                (_, Insert) => (self.guards_inserts.then_some(even - 1), Some(even)),
                (_, UpdateBefore | Delete) => (Some(even), None),
            };
            deletes.push(delete);
            inserts.push(insert);
        }
        let parts = [self.part(records, &deletes, true)?, self.part(records, &inserts, false)?];
        Ok(parts.into_iter().filter(|part| part.num_rows() > 0).collect())
    }

    /// The records that have an offset.
    pub fn part(
        &self,
        records: &RecordBatch,
        offsets: &[Option<i64>],
        is_delete: bool,
    ) -> Result<RecordBatch> {
        let chosen = BooleanBuffer::collect_bool(offsets.len(), |row| offsets[row].is_some());
        let chosen = FilterBuilder::new(&chosen.into()).build();
        let rows = chosen.count();
        let column = |(field, values): (&FieldRef, &ArrayRef)| {
            let is_address = self.address.fields().iter().any(|f| field_id(f) == field_id(field));
            if is_delete && self.deletes != Deletes::Rows && !is_address {
                return filler(field, rows);
            }
            let values = chosen.filter(values)?;
            match values.nulls().filter(|nulls| !field.is_nullable() && nulls.null_count() > 0) {
                Some(nulls) => {
                    let is_given = BooleanArray::from(nulls.inner().clone());
                    Ok(arrow_select::zip::zip(&is_given, &values, &filler(field, rows)?)?)
                }
                None => Ok(values),
            }
        };
        let own =
            self.schema.fields().iter().zip(records.columns()).take(records.num_columns() - 1);
        let mut columns = own.map(column).collect::<Result<Vec<_>>>()?;
        columns.push(Arc::new(Int64Array::from_iter_values(offsets.iter().flatten().copied())));
        columns.push(Arc::new(BooleanArray::from(vec![is_delete; rows])));
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}
