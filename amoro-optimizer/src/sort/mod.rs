//! An external sort: chunks are sorted into runs of small blocks, and the runs are merged.

mod columns;
mod gather;
mod keys;
mod merge;
mod packing;
mod runs;

use std::sync::Arc;

use amoro_api::{Context, Progress, Result};
use arrow_array::{Array, ArrayRef, BinaryArray, RecordBatch};
use arrow_schema::{FieldRef, Schema, SchemaRef};
use rayon::prelude::*;

pub use columns::{ColumnOrder, split_sort_term};
pub use keys::{RowOrder, SortTerms};

use crate::Inputs;
use crate::batch::batch_bytes;
use crate::conform::conform_by_id;
use crate::deletes::Deletes;
use crate::job::Job;
use crate::scan::LiveRows;
use keys::SortKeys;
use merge::RunMerge;
use packing::Packing;
use runs::{Run, RunStore, Sizes};

/// The live rows of some inputs, in order.
pub(crate) struct SortedRows {
    context: Context,
    schema: SchemaRef,
    packing: Arc<Packing>,
    merge: Option<RunMerge>,
    /// The [size](batch_bytes) of all rows.
    pub bytes: u64,
}

impl SortedRows {
    /// Reads all input. It reports half of the input's size as progress.
    pub async fn new(
        job: &Arc<Job>,
        inputs: &Inputs,
        deletes: &Arc<Deletes>,
        order: &RowOrder,
    ) -> Result<Self> {
        let (context, sizes) = (job.context.clone(), Sizes::within(job.budget.sort));
        let keys = Arc::new(SortKeys::new(job, inputs, order).await?);
        let run_store = RunStore::new(job, sizes);
        let packing = Arc::new(Packing::new(inputs.projection.schema.fields().len()));
        let mut rows = LiveRows::new(job, inputs, deletes, None);
        let (mut runs, mut bytes) = (Vec::<Run>::new(), 0);
        let mut chunk = read_chunk(&mut rows, sizes.chunk).await?;
        while !chunk.is_empty() {
            let progress = inputs.bytes_of(chunk.iter().map(RecordBatch::num_rows).sum()) / 2;
            let (keys, run_store, packing) = (keys.clone(), run_store.clone(), packing.clone());
            let sort = context.compute(move || {
                let sorted = sort_chunk(chunk, &keys, &packing)?;
                let without_keys = Vec::from_iter(0..sorted.columns.len());
                let size = batch_bytes(&sorted.to_batch()?.project(&without_keys)?);
                Ok((size, run_store.store(sorted)?))
            });
            let (size, run);
            ((size, run), chunk) = tokio::try_join!(sort, read_chunk(&mut rows, sizes.chunk))?;
            bytes += size;
            Run::append_to(&mut runs, run);
            context.report(Progress::Advanced(progress));
        }
        // A merge holds a block of each run, so too many runs are first made fewer.
        while runs.len() > sizes.runs {
            let count = sizes.runs.min(runs.len() - sizes.runs + 1);
            let mut merge = RunMerge::new(runs.drain(..count), sizes, &packing);
            let run_store = run_store.clone();
            let context = context.clone();
            let lengthen = move || {
                let mut longer = Vec::new();
                while let Some(rows) = merge.next()? {
                    context.check_cancelled()?;
                    Run::append_to(&mut longer, run_store.store(rows)?);
                }
                Ok(longer)
            };
            runs.extend(job.context.compute(lengthen).await?);
        }
        let schema = inputs.projection.schema.clone();
        Ok(Self {
            context,
            schema,
            merge: Some(RunMerge::new(runs, sizes, &packing)),
            packing,
            bytes,
        })
    }

    /// The next rows, in the types of their inputs.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let Some(batch) = self.next_packed().await? else { return Ok(None) };
        let schema = self.schema.clone();
        self.context.compute(move || conform_by_id(&batch, &schema).map(Some)).await
    }

    /// The next rows, for the encoder, which takes [packed](packing) columns as they are.
    pub async fn next_packed(&mut self) -> Result<Option<RecordBatch>> {
        let Some(mut merge) = self.merge.take() else { return Ok(None) };
        let step = move || Ok(merge.next()?.map(|rows| (merge, rows)));
        let Some((merge, rows)) = self.context.compute(step).await? else { return Ok(None) };
        self.merge = Some(merge);
        let columns =
            rows.columns.iter().enumerate().map(|(at, column)| self.packing.label(at, column));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let retyped = |(field, column): (&FieldRef, &ArrayRef)| {
            field.as_ref().clone().with_data_type(column.data_type().clone())
        };
        let schema =
            Schema::new(self.schema.fields().iter().zip(&columns).map(retyped).collect::<Vec<_>>());
        Ok(Some(RecordBatch::try_new(Arc::new(schema), columns)?))
    }
}

async fn read_chunk(rows: &mut LiveRows, limit: u64) -> Result<Vec<RecordBatch>> {
    let (mut chunk, mut bytes) = (Vec::new(), 0);
    while bytes < limit
        && let Some(batch) = rows.next().await?
    {
        bytes += batch_bytes(&batch) + ROW_OVERHEAD * batch.num_rows() as u64;
        chunk.push(batch);
    }
    Ok(chunk)
}

fn sort_chunk(chunk: Vec<RecordBatch>, keys: &SortKeys, packing: &Packing) -> Result<Keyed> {
    let keyed = |batch: RecordBatch| {
        let columns =
            batch.columns().iter().enumerate().map(|(at, column)| packing.pack(at, column));
        Ok(Keyed { keys: keys.of(&batch)?, columns: columns.collect::<Result<_>>()? })
    };
    Keyed::in_order(&chunk.into_par_iter().map(keyed).collect::<Result<Vec<_>>>()?, packing)
}

/// What a row takes, beyond its values, while it is put in order.
const ROW_OVERHEAD: u64 = 64;

/// Rows, and for each the bytes that compare as it should sort.
#[derive(Clone)]
struct Keyed {
    keys: BinaryArray,
    columns: Vec<ArrayRef>,
}

impl Keyed {
    fn slice(&self, rows: std::ops::Range<usize>) -> Self {
        let columns = self.columns.iter().map(|column| column.slice(rows.start, rows.len()));
        Self { keys: self.keys.slice(rows.start, rows.len()), columns: columns.collect() }
    }

    /// The rows of all `parts`, of which there is at least one.
    fn in_order(parts: &[Self], packing: &Packing) -> Result<Self> {
        const PREFIX: usize = 16;
        let mut places = Vec::with_capacity(parts.iter().map(|part| part.keys.len()).sum());
        let mut longest = 0;
        for (at, part) in parts.iter().enumerate() {
            for row in 0..part.keys.len() {
                let key = part.keys.value(row);
                // Reading on into the next key, and masking that off, is quicker than a copy of its length.
                let prefix = match part.keys.value_data()[part.keys.value_offsets()[row] as usize..]
                    .first_chunk()
                {
                    Some(bytes) if key.len() < PREFIX => {
                        u128::from_be_bytes(*bytes) & !(u128::MAX >> (8 * key.len()))
                    }
                    Some(bytes) => u128::from_be_bytes(*bytes),
                    None => (0..PREFIX)
                        .fold(0, |prefix, at| prefix << 8 | u128::from(*key.get(at).unwrap_or(&0))),
                };
                places.push(([(prefix >> 64) as u64, prefix as u64], at as u32, row as u32));
                longest = longest.max(key.len());
            }
        }
        // The stable sort finds stretches that are in order already, and only merges those.
        if longest <= PREFIX {
            places.sort_by_key(|([high, low], ..)| u128::from(*high) << 64 | u128::from(*low));
        } else {
            let key = |at: u32, row: u32| parts[at as usize].keys.value(row as usize);
            places.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| key(a.1, a.2).cmp(key(b.1, b.2))));
        }
        let places: Vec<_> = places.into_iter().map(|(_, at, row)| (at, row)).collect();
        let gather = |column: usize| {
            let of = |part: &Self| {
                part.columns.get(column).cloned().unwrap_or_else(|| Arc::new(part.keys.clone()))
            };
            let mut arrays: Vec<_> = parts.iter().map(of).collect();
            packing.unify(column, &mut arrays)?;
            gather::gather(&arrays, &places)
        };
        let columns = (0..parts[0].columns.len() + 1).into_par_iter().with_max_len(1).map(gather);
        Ok(Self::from_columns(columns.collect::<Result<_>>()?))
    }

    /// The last column holds the keys.
    fn from_columns(mut columns: Vec<ArrayRef>) -> Self {
        Self { keys: columns.remove(columns.len() - 1).to_data().into(), columns }
    }

    fn to_batch(&self) -> Result<RecordBatch> {
        let columns = self.columns.iter().cloned().chain([Arc::new(self.keys.clone()) as ArrayRef]);
        Ok(RecordBatch::try_from_iter(columns.map(|column| ("", column)))?)
    }
}
