//! Decodes a row group into Arrow, under the table's schema.

use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
use arrow_schema::{FieldRef, Fields};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection,
};

use super::{Inherited, Projection, RowGroup};
use crate::conform::{Conformer, Matching};
use crate::layout::leaves_of;
use crate::page::Selection;
use crate::page::decode::expanded_bytes;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 2 << 20;

impl RowGroup {
    /// Decodes the selected rows into Arrow. May block.
    pub fn batches(&self, projection: &Projection, selection: &Selection) -> Result<Batches> {
        let view = self.file.arrow().map_err(|e| self.unreadable(e))?;
        let mut roots = Vec::new();
        for field in projection.schema.fields() {
            match self.root_of(field) {
                Some(root) => roots.push(root),
                None => {
                    drop(self.conformer(projection, |c| c.filler(field, &view.fields).cloned())?)
                }
            }
        }
        roots.sort_unstable();
        roots.dedup();
        let stored = self.metadata().schema_descr();
        for leaf in roots.iter().flat_map(|root| leaves_of(stored, *root)) {
            let keeps_precision = projection.strict
                && self.source().schema.as_ref().is_some_and(|schema| schema.keeps_precision);
            if (self.source().has_nanoseconds() || keeps_precision)
                && stored.column(leaf).physical_type() == parquet::basic::Type::INT96
            {
                super::int96::check_range(self, leaf)?;
            }
        }
        let chunks = roots
            .iter()
            .flat_map(|root| leaves_of(stored, *root))
            .map(|leaf| self.metadata().column(leaf));
        let bytes: f64 = chunks.map(|chunk| expanded_bytes(self, chunk)).sum();
        let batch_rows = (BATCH_BYTES as f64 * self.rows() as f64 / bytes.max(1.0)) as usize;

        let mut builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(self.clone(), view.metadata.clone())
                .with_row_groups(vec![self.index])
                .with_projection(ProjectionMask::roots(stored, roots.iter().copied()))
                .with_batch_size(batch_rows.clamp(1, BATCH_ROWS));
        let Selection { rows, live } = selection;
        let mut expected = rows.len();
        if let Some(live) = live {
            let skipped =
                BooleanArray::new(arrow_buffer::BooleanBuffer::new_unset(rows.start), None);
            let wanted = BooleanArray::new(live.slice(rows.start, rows.len()), None);
            expected = wanted.true_count();
            builder = builder.with_row_selection(RowSelection::from_filters(&[skipped, wanted]));
        } else if rows.len() < self.rows() {
            builder = builder.with_row_selection(RowSelection::from_consecutive_ranges(
                [rows.clone()].into_iter(),
                self.rows(),
            ));
        }
        Ok(Batches {
            reader: builder.build().map_err(|e| self.unreadable(e))?,
            sources: roots.iter().map(|root| view.fields[*root].clone()).collect(),
            group: self.clone(),
            projection: projection.clone(),
            remaining: selection.clone(),
            expected,
        })
    }

    fn conformer<T>(
        &self,
        projection: &Projection,
        apply: impl FnOnce(&Conformer<'_>) -> Result<T>,
    ) -> Result<T> {
        let matching = if projection.strict { Matching::IdStrictly } else { Matching::Id };
        let conformer = Conformer {
            matching,
            fillers: &[&self.source().constants, &projection.defaults],
            file: Some(self.source()),
        };
        apply(&conformer).map_err(|e| e.context(self.location()))
    }
}

/// The rows of a row group, in a projection's schema.
pub(crate) struct Batches {
    reader: ParquetRecordBatchReader,
    sources: Fields,
    group: RowGroup,
    projection: Projection,
    remaining: Selection,
    expected: usize,
}

impl Batches {
    fn inherit(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let (source, schema) = (self.group.source(), batch.schema());
        if !schema.fields().iter().any(|field| source.inherited(field).is_some()) {
            return Ok(batch);
        }
        let Selection { rows, live } = &mut self.remaining;
        let selected = rows.filter(|row| live.as_ref().is_none_or(|live| live.value(*row)));
        let positions: Vec<_> = selected
            .take(batch.num_rows())
            .map(|row| self.group.first_row as i64 + row as i64)
            .collect();
        let fill = |(field, column): (&FieldRef, &ArrayRef)| {
            let (Some(inherited), Some(stored)) =
                (source.inherited(field), column.as_primitive_opt::<Int64Type>())
            else {
                return column.clone();
            };
            let value = |(stored, position): (Option<i64>, &i64)| match inherited {
                Inherited::Constant(value) => stored.unwrap_or(value),
                Inherited::Counting(first) => stored.unwrap_or(first.wrapping_add(*position)),
            };
            Arc::new(Int64Array::from_iter_values(stored.iter().zip(&positions).map(value)))
        };
        let columns = schema.fields().iter().zip(batch.columns()).map(fill).collect();
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.expected == 0 {
            return None;
        }
        let result = match self.reader.next() {
            Some(Ok(batch)) if batch.num_rows() <= self.expected => {
                self.expected -= batch.num_rows();
                self.group
                    .conformer(&self.projection, |c| {
                        c.batch(&self.sources, &batch, &self.projection.schema)
                    })
                    .and_then(|batch| self.inherit(batch))
            }
            Some(Err(error)) => Err(self.group.unreadable(error)),
            _ => Err(Error::corrupt(format!(
                "{} does not hold the rows that its footer counts",
                self.group.location()
            ))),
        };
        if result.is_err() {
            self.expected = 0;
        }
        Some(result)
    }
}
