//! A checksum of rows that does not depend on their order.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

use amoro_api::Result;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_row::{RowConverter, SortField};
use arrow_schema::DataType;

use crate::deletes::Deletes;
use crate::job::Job;
use crate::read::{RowGroup, Waves};
use crate::{Inputs, lock};

/// The number of live rows and the sum of their hashes.
///
/// Rows are decoded by the `parquet` crate, so this also checks our own page decoder and encoder.
pub(crate) async fn checksum(
    job: &Arc<Job>,
    inputs: &Inputs,
    deletes: Arc<Deletes>,
) -> Result<(u64, u64)> {
    let total = Arc::new(Mutex::new((0, 0u64)));
    let shared = total.clone();
    let add = move |group: &RowGroup| {
        for batch in group.batches(group.projection(), &deletes.live_rows(group)?)? {
            let batch = batch?;
            let hashes = combine(batch.columns(), batch.num_rows())?;
            let mut total = lock(&shared);
            *total = (
                total.0 + hashes.len() as u64,
                hashes.into_iter().fold(total.1, u64::wrapping_add),
            );
        }
        Ok(())
    };
    Waves::new(job, inputs.files.iter().cloned().enumerate(), &inputs.projection)
        .for_each(job, add)
        .await?;
    Ok(*lock(&total))
}

fn hash(value: impl std::hash::Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

fn combine(columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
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
