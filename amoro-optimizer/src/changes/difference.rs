//! The changes between two sets of rows, by a join that can go through the disk.

use std::sync::Arc;

use amoro_api::{ChangeKind, Context, Error, Result, Rows};
use arrow_array::{ArrayRef, Int32Array, RecordBatch};
use arrow_schema::SchemaRef;
use arrow_select::interleave::interleave_record_batch;
use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};

use crate::Scalar;
use crate::batch::{field_values, unpack_batch};
use crate::checksum::combine;
use crate::job::{Budget, Job};
use crate::partitioner::Partitioner;
use crate::spill::Block;

/// One part of both sides is in memory at a time.
const PARTS: usize = 256;
const BATCH_ROWS: usize = 8192;

/// A batch, and a row in it.
type Place = (usize, usize);

/// The changes that turn `before` into `after`, which have the same columns. `key` has the ids of
/// the fields that pair an old row with a new one. Rows are compared by 64-bit hashes.
pub fn difference(before: Rows, after: Rows, key: Vec<i32>, context: &Context) -> Rows {
    let (schema, key) = (ChangeKind::schema(after.schema()), Arc::<[i32]>::from(key));
    let job = Job::unreserved(Budget { fan_out: 256 << 20, ..Budget::default() }, context);
    let target = schema.clone();
    let open = async move {
        let sides = futures::try_join!(split(before, &key, &job), split(after, &key, &job))?;
        let join = move |(old, new)| {
            let (job, key, target) = (job.clone(), key.clone(), target.clone());
            async move { job.context.compute(move || compare(old, new, &key, &target)).await }
        };
        let parts = sides.0.into_iter().zip(sides.1).filter(|(old, new)| old.len() + new.len() > 0);
        let joined = stream::iter(Vec::from_iter(parts)).map(join).buffered(2);
        Ok::<_, Error>(
            joined.map_ok(|batches| stream::iter(batches).map(Ok::<_, Error>)).try_flatten(),
        )
    };
    Rows::new(schema, stream::once(open).try_flatten())
}

/// With no key, the whole row is one.
fn key_hashes(batch: &RecordBatch, key: &[i32]) -> Result<Vec<u64>> {
    let columns = key.iter().map(|id| field_values(batch, *id)).collect::<Result<Vec<_>>>()?;
    combine(if key.is_empty() { batch.columns() } else { &columns }, batch.num_rows())
}

async fn split(mut rows: Rows, key: &Arc<[i32]>, job: &Arc<Job>) -> Result<Vec<Vec<Block>>> {
    let mut partitioner = Partitioner::new(job, job.budget.fan_out / 4);
    while let Some(batch) = rows.try_next().await? {
        let key = key.clone();
        let push = move || {
            let parts = key_hashes(&batch, &key)?
                .into_iter()
                .map(|hash| (hash >> 32) as i32 & (PARTS as i32 - 1));
            partitioner
                .push(batch, vec![Arc::new(Int32Array::from_iter_values(parts)) as ArrayRef])
                .map(|()| partitioner)
        };
        partitioner = job.context.compute(push).await?;
    }
    let mut parts = Vec::from_iter((0..PARTS).map(|_| Vec::new()));
    for part in job.context.compute(move || partitioner.finish()).await? {
        if let [Scalar::Integer(number)] = part.values[..] {
            parts[number as usize] = part.lots;
        }
    }
    Ok(parts)
}

fn compare(
    old: Vec<Block>,
    new: Vec<Block>,
    key: &[i32],
    schema: &SchemaRef,
) -> Result<Vec<RecordBatch>> {
    let batches = old.iter().chain(&new).map(unpack_batch).collect::<Result<Vec<_>>>()?;
    // By the hashes of the key and the row: the rows that only one side has.
    let mut unmatched = HashMap::<(u64, u64), Vec<Place>>::default();
    for (at, batch) in batches.iter().enumerate() {
        let hashes =
            key_hashes(batch, key)?.into_iter().zip(combine(batch.columns(), batch.num_rows())?);
        for (row, hashes) in hashes.enumerate() {
            let equals = unmatched.entry(hashes).or_default();
            if at < old.len() || equals.pop_if(|(other, _)| *other < old.len()).is_none() {
                equals.push((at, row));
            }
        }
    }
    let mut left = Vec::from_iter(
        unmatched
            .into_iter()
            .flat_map(|((key, _), places)| places.into_iter().map(move |place| (key, place))),
    );
    left.sort_unstable();
    let (mut places, mut kinds) = (Vec::new(), Vec::new());
    for rows in left.chunk_by(|a, b| a.0 == b.0) {
        let is_update = matches!(rows, [(_, (before, _)), (_, (after, _))] if *before < old.len() && *after >= old.len());
        for (_, place) in rows {
            places.push(*place);
            kinds.push(match (place.0 < old.len(), is_update) {
                (true, true) => ChangeKind::UpdateBefore,
                (false, true) => ChangeKind::UpdateAfter,
                (true, false) => ChangeKind::Delete,
                (false, false) => ChangeKind::Insert,
            });
        }
    }
    let gather = |(places, kinds): (&[Place], &[ChangeKind])| {
        ChangeKind::label(
            schema,
            interleave_record_batch(&Vec::from_iter(&batches), places)?.columns(),
            kinds.iter().copied(),
        )
    };
    places.chunks(BATCH_ROWS).zip(kinds.chunks(BATCH_ROWS)).map(gather).collect()
}
