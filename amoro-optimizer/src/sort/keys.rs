//! Turns rows into bytes that compare as the rows should sort.

use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_array::{ArrayRef, BinaryArray, RecordBatch, UInt64Array};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{Schema, SortOptions};
use arrow_select::take::take_record_batch;

use crate::Inputs;
use crate::batch::one_nan;
use crate::deletes::Deletes;
use crate::fields::{path_to, values_of};
use crate::job::Job;
use crate::scan::LiveRows;

/// A Z-order tells this many ranks apart in each column, which is finer than any page.
const RANK_BITS: usize = 12;
const SAMPLE_ROWS: u64 = 1 << 15;
const SAMPLE_BYTES: usize = 128;

/// Computes the values to sort by, which a format may derive from the columns.
pub trait SortTerms: Send + Sync {
    /// An array and a direction for each term, the most significant first.
    fn terms(&self, batch: &RecordBatch) -> Result<Vec<(ArrayRef, SortOptions)>>;
}

/// The order of rewritten rows.
#[derive(Clone)]
#[non_exhaustive]
pub enum RowOrder {
    /// By one term after another.
    Sorted(Arc<dyn SortTerms>),
    /// Along a Z-curve over the columns with these ids. It interleaves the ranks of their values,
    /// so each has the same weight whatever its type and range.
    Z(Vec<i32>),
}

impl RowOrder {
    /// The most columns that a Z-order takes.
    pub const MAX_Z_COLUMNS: usize = 16;
}

/// Of one column, each as bytes that compare as it does.
type Values = Vec<Box<[u8]>>;

pub(super) enum SortKeys {
    Sorted(Arc<dyn SortTerms>),
    /// For each column, its id and the values at which the ranks end.
    Z(Vec<(i32, Values)>),
}

impl SortKeys {
    pub async fn new(job: &Arc<Job>, inputs: &Inputs, order: &RowOrder) -> Result<Self> {
        match order {
            RowOrder::Sorted(terms) => Ok(Self::Sorted(terms.clone())),
            RowOrder::Z(ids) => {
                let (samples, ids) = (sample(job, inputs, ids).await?, ids.clone());
                let ends =
                    move || Ok(ids.into_iter().zip(samples.into_iter().map(rank_ends)).collect());
                job.context.compute(ends).await.map(Self::Z)
            }
        }
    }

    pub fn of(&self, batch: &RecordBatch) -> Result<BinaryArray> {
        let columns = match self {
            Self::Sorted(terms) => return comparable(terms.terms(batch)?),
            Self::Z(columns) => columns,
        };
        let width = (columns.len() * RANK_BITS).div_ceil(8);
        let mut keys = vec![0u8; width * batch.num_rows()];
        for (column, (id, ends)) in columns.iter().enumerate() {
            for (value, key) in
                comparable_column(batch, *id)?.iter().flatten().zip(keys.chunks_mut(width))
            {
                let rank = ends.partition_point(|end| **end < *value);
                for bit in 0..RANK_BITS {
                    let at = bit * columns.len() + column;
                    key[at / 8] |= ((rank >> (RANK_BITS - 1 - bit) & 1) as u8) << (7 - at % 8);
                }
            }
        }
        Ok(BinaryArray::from_iter_values(keys.chunks(width)))
    }
}

fn comparable(terms: Vec<(ArrayRef, SortOptions)>) -> Result<BinaryArray> {
    let field = |(array, options): &(ArrayRef, _)| {
        SortField::new_with_options(array.data_type().clone(), *options)
    };
    let converter = RowConverter::new(terms.iter().map(field).collect())?;
    let arrays: Vec<_> = terms.into_iter().map(|(array, _)| one_nan(array)).collect();
    Ok(converter.convert_columns(&arrays)?.try_into_binary()?)
}

fn no_column(id: i32) -> Error {
    Error::invalid(format!("field {id} is no plain column, so rows cannot be ordered by it"))
}

fn comparable_column(batch: &RecordBatch, id: i32) -> Result<BinaryArray> {
    let values =
        values_of(batch.schema().fields(), batch.columns(), id).ok_or_else(|| no_column(id))?;
    comparable(vec![(values, SortOptions::default())])
}

/// Reads only these columns, and takes the values of the same rows from each.
async fn sample(job: &Arc<Job>, inputs: &Inputs, ids: &[i32]) -> Result<Vec<Values>> {
    let path =
        |id: &i32| path_to(inputs.projection.schema.fields(), *id).ok_or_else(|| no_column(*id));
    let schema = Schema::new(ids.iter().map(path).collect::<Result<Vec<_>>>()?);
    let projection = inputs.projection.with_schema(Arc::new(schema));
    let narrowed = Inputs { projection, files: inputs.files.clone(), deletes: Vec::new() };
    let mut rows = LiveRows::new(job, &narrowed, &Deletes::load(job, &narrowed).await?, None);
    // A fixed stride could fall in step with a pattern in the rows.
    let (stride, mut random) = (inputs.records() / SAMPLE_ROWS, fastrand::Rng::with_seed(0));
    let (mut samples, mut next) = (vec![Values::new(); ids.len()], 0);
    while let Some(batch) = rows.next().await? {
        let (count, mut picked) = (batch.num_rows() as u64, Vec::new());
        while next < count {
            picked.push(next);
            next += 1 + random.u64(..=2 * stride);
        }
        next -= count;
        let ids = ids.to_vec();
        let add = move || {
            let picked = take_record_batch(&batch, &UInt64Array::from(picked))?;
            for (sample, id) in samples.iter_mut().zip(ids) {
                let values = comparable_column(&picked, id)?;
                let shortened = |value: &[u8]| Box::from(&value[..value.len().min(SAMPLE_BYTES)]);
                sample.extend(values.iter().flatten().map(shortened));
            }
            Ok(samples)
        };
        samples = job.context.compute(add).await?;
    }
    Ok(samples)
}

/// Cuts a sample into parts of equal size.
fn rank_ends(mut sample: Values) -> Values {
    sample.sort_unstable();
    let ends =
        (1..1 << RANK_BITS).filter_map(|rank| sample.get((rank * sample.len()) >> RANK_BITS));
    ends.cloned().collect()
}

#[cfg(test)]
mod tests {
    use amoro_api::{Context, Location};
    use arrow_array::cast::AsArray;
    use arrow_array::types::Int64Type;
    use arrow_array::{Int64Array, StructArray};
    use object_store::memory::InMemory;
    use parquet::arrow::ArrowWriter;

    use super::*;
    use crate::fields::storable;
    use crate::{DataFile, Projection, conform_by_name, scan_sorted};

    #[tokio::test]
    async fn a_z_order_fills_one_quadrant_after_another_whatever_the_ranges() {
        let column = |of: fn(i64) -> i64| {
            Arc::new(Int64Array::from_iter_values((0..4096).map(of))) as ArrayRef
        };
        let point = [("x", column(|row| row % 64)), ("y", column(|row| row / 64 * 1000))];
        let point = Arc::new(StructArray::try_from(point.to_vec()).unwrap()) as ArrayRef;
        let batch =
            RecordBatch::try_from_iter([("row", column(|row| row)), ("point", point)]).unwrap();
        let schema = storable(&batch.schema()).unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), schema.clone(), None).unwrap();
        writer.write(&conform_by_name(&batch, &schema, &Default::default()).unwrap()).unwrap();
        let context =
            Context::builder().store("file://", Arc::new(InMemory::new())).build().unwrap();
        let file = DataFile::new(Location::parse("/file").unwrap(), 0, 4096);
        context.storage().write(&file.location, writer.into_inner().unwrap()).await.unwrap();

        let inputs =
            Inputs { projection: Projection::new(schema), files: vec![file], deletes: Vec::new() };
        let sorted =
            scan_sorted(inputs, RowOrder::Z(vec![2, 3]), &context).into_batches().await.unwrap();
        let rows =
            sorted.iter().flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values());
        // The median is in the lower half.
        let quadrants: Vec<_> = rows.map(|row| (row % 64 > 32, row / 64 > 32)).collect();
        assert!(quadrants.len() == 4096 && quadrants.is_sorted());
    }
}
