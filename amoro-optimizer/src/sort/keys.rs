//! Turns rows into bytes that compare as the rows should sort.

use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_array::{ArrayRef, BinaryArray, RecordBatch};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{Schema, SortOptions};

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

pub(super) enum SortKeys {
    Sorted(Arc<dyn SortTerms>),
    /// For each column, its id and the values at which the ranks end.
    Z(Vec<(i32, Vec<Box<[u8]>>)>),
}

impl SortKeys {
    pub async fn new(job: &Arc<Job>, inputs: &Inputs, order: &RowOrder) -> Result<Self> {
        match order {
            RowOrder::Sorted(terms) => Ok(Self::Sorted(terms.clone())),
            RowOrder::Z(ids) => {
                let mut columns = Vec::new();
                for id in ids {
                    columns.push((*id, rank_ends(job, inputs, *id).await?));
                }
                Ok(Self::Z(columns))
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

/// Reads one column, and cuts a sample of it into parts of equal size.
async fn rank_ends(job: &Arc<Job>, inputs: &Inputs, id: i32) -> Result<Vec<Box<[u8]>>> {
    let field = path_to(inputs.projection.schema.fields(), id).ok_or_else(|| no_column(id))?;
    let projection = inputs.projection.with_schema(Arc::new(Schema::new([field])));
    let column = Inputs { projection, files: inputs.files.clone(), deletes: Vec::new() };
    let mut rows = LiveRows::new(job, &column, &Deletes::load(job, &column).await?, None);
    // A fixed stride could fall in step with a pattern in the rows.
    let (stride, mut random) = (inputs.records() / SAMPLE_ROWS, fastrand::Rng::with_seed(0));
    let (mut sample, mut next) = (Vec::<Box<[u8]>>::new(), 0);
    while let Some(batch) = rows.next().await? {
        let values = job.context.compute(move || comparable_column(&batch, id)).await?;
        let count = values.offsets().len() - 1;
        while next < count {
            let value = values.value(next);
            sample.push(value[..value.len().min(SAMPLE_BYTES)].into());
            next += 1 + random.u64(..=2 * stride) as usize;
        }
        next -= count;
    }
    sample.sort_unstable();
    let ends =
        (1..1 << RANK_BITS).filter_map(|rank| sample.get((rank * sample.len()) >> RANK_BITS));
    Ok(ends.cloned().collect())
}
