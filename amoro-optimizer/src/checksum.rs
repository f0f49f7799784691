//! A checksum of rows that does not depend on their order.

use std::hash::BuildHasher;
use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{DataType, FieldRef, TimeUnit};
use parking_lot::Mutex;

use crate::deletes::Deletes;
use crate::fields::{children, is_int96};
use crate::job::Job;
use crate::read::{RowGroup, Waves};
use crate::{DataFile, Inputs, MappedName, Projection, StoredSchema, WrittenFile};

/// The number of live rows and the sum of their hashes.
///
/// Rows are decoded by the `parquet` crate, so this also checks our own page decoder and encoder.
pub(crate) async fn checksum(
    job: &Arc<Job>,
    inputs: &Inputs,
    deletes: Arc<Deletes>,
) -> Result<(u64, u64)> {
    let total = Arc::new(Mutex::new((0, 0u64)));
    let (shared, source, schema) =
        (total.clone(), deletes.clone(), inputs.projection.schema.clone());
    let added = move || {
        source.added.iter().try_fold((0, 0), |sum, added| add_batch(sum, &added.rows(&schema)?))
    };
    let added = job.context.compute(added).await?;
    *total.lock() = added;
    let add = move |group: &RowGroup| {
        for batch in group.batches(group.projection(), &deletes.live_rows(group)?)? {
            let (rows, sum) = add_batch((0, 0), &batch?)?;
            let mut total = shared.lock();
            *total = (total.0 + rows, total.1.wrapping_add(sum));
        }
        Ok(())
    };
    Waves::new(job, inputs.files.iter().cloned().enumerate(), &inputs.projection)
        .for_each(job, add)
        .await?;
    Ok(*total.lock())
}

/// Adds a batch to a checksum.
pub(crate) fn add_batch((rows, sum): (u64, u64), batch: &RecordBatch) -> Result<(u64, u64)> {
    let hashes = combine(batch.columns(), batch.num_rows())?;
    Ok((rows + hashes.len() as u64, hashes.into_iter().fold(sum, u64::wrapping_add)))
}

/// Fails unless the rows of `files` have the checksum `expected`.
pub(crate) async fn verify(
    job: &Arc<Job>,
    expected: (u64, u64),
    files: &[WrittenFile],
    projection: Projection,
) -> Result<()> {
    let schema = projection.schema.fields().iter().any(has_nanoseconds).then(|| {
        let names = projection.schema.fields().iter().map(MappedName::of).collect();
        Arc::new(StoredSchema { names, has_nanoseconds: true, ..StoredSchema::default() })
    });
    let file = |file: &WrittenFile| DataFile {
        schema: schema.clone(),
        ..DataFile::new(file.location.clone(), file.bytes, file.records)
    };
    let outputs =
        Inputs { projection, files: files.iter().map(file).collect(), deletes: Vec::new() };
    let found = checksum(job, &outputs, Deletes::load(job, &outputs).await?).await?;
    if expected != found {
        return Err(Error::internal(format!(
            "verification failed: {} rows with checksum {:016x} went in, and {} with {:016x} came back",
            expected.0, expected.1, found.0, found.1
        )));
    }
    Ok(())
}

fn has_nanoseconds(field: &FieldRef) -> bool {
    (is_int96(field) && matches!(field.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _)))
        || children(field).iter().any(has_nanoseconds)
}

fn hash(value: impl std::hash::Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

pub(crate) fn combine(columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut combined = vec![0; rows];
    for column in columns {
        combined
            .iter_mut()
            .zip(hash_rows(column)?)
            .for_each(|(row, value)| *row = hash((*row, value)));
    }
    Ok(combined)
}

fn hash_rows(array: &ArrayRef) -> Result<Vec<u64>> {
    let sequences = |elements: Vec<u64>, offsets: &[i32]| {
        offsets
            .windows(2)
            .map(|range| hash(&elements[range[0] as usize..range[1] as usize]))
            .collect()
    };
    let mut hashes: Vec<u64> = match array.data_type() {
        DataType::Struct(_) => combine(array.as_struct().columns(), array.len())?,
        DataType::List(_) => sequences(
            hash_rows(array.as_list::<i32>().values())?,
            array.as_list::<i32>().value_offsets(),
        ),
        DataType::Map(..) => {
            let entries = array.as_map().entries();
            sequences(combine(entries.columns(), entries.len())?, array.as_map().value_offsets())
        }
        leaf => {
            let rows = RowConverter::new(vec![SortField::new(leaf.clone())])?
                .convert_columns(std::slice::from_ref(array))?;
            rows.iter().map(|row| hash(row.data())).collect()
        }
    };
    if let Some(nulls) = array.nulls() {
        hashes.iter_mut().zip(nulls).filter(|(_, valid)| !valid).for_each(|(hash, _)| *hash = 1);
    }
    Ok(hashes)
}
