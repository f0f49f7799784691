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

/// A number of rows, and the sum of their hashes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Checksum {
    rows: u64,
    sum: u64,
}

impl Checksum {
    pub fn of(batch: &RecordBatch) -> Result<Self> {
        let hashes = combine(batch.columns(), batch.num_rows())?;
        Ok(Self { rows: hashes.len() as u64, sum: hashes.into_iter().fold(0, u64::wrapping_add) })
    }

    pub fn add(&mut self, other: Self) {
        self.rows += other.rows;
        self.sum = self.sum.wrapping_add(other.sum);
    }
}

/// Of the live rows. The `parquet` crate decodes them, so this also checks our own page decoder and
/// encoder.
pub(crate) async fn checksum(
    job: &Arc<Job>,
    inputs: &Inputs,
    deletes: Arc<Deletes>,
) -> Result<Checksum> {
    let (source, schema) = (deletes.clone(), inputs.projection.schema.clone());
    let of_added = move || {
        let mut total = Checksum::default();
        for added in &source.added {
            total.add(Checksum::of(&added.rows(&schema)?)?);
        }
        Ok(total)
    };
    let total = Arc::new(Mutex::new(job.context.compute(of_added).await?));
    let shared = total.clone();
    let add = move |group: &RowGroup| {
        for batch in group.batches(group.projection(), &deletes.live_rows(group)?)? {
            let part = Checksum::of(&batch?)?;
            shared.lock().add(part);
        }
        Ok(())
    };
    Waves::new(job, inputs.files.iter().cloned().enumerate(), &inputs.projection)
        .for_each(job, add)
        .await?;
    Ok(*total.lock())
}

/// Fails unless the rows of `files` have the checksum `expected`.
pub(crate) async fn verify(
    job: &Arc<Job>,
    expected: Checksum,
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
            expected.rows, expected.sum, found.rows, found.sum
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
