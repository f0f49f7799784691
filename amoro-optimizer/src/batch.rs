//! Small helpers for Arrow batches and arrays.

use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, BinaryArray, RecordBatch, make_array};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::DataType;

use crate::fields::values_of;
use crate::spill::{Block, Spill};

/// The memory that a batch's own rows take, even if it is a slice of a larger one.
pub(crate) fn batch_bytes(batch: &RecordBatch) -> u64 {
    fn bytes(array: &ArrayRef) -> usize {
        let elements = |values: &dyn Array, offsets: &[i32]| {
            let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
            size_of_val(offsets) + bytes(&values.slice(start, end - start))
        };
        match array.data_type() {
            DataType::Dictionary(..) => {
                bytes(&make_array(array.as_any_dictionary().keys().to_data()))
            }
            DataType::Struct(_) => array.as_struct().columns().iter().map(bytes).sum(),
            DataType::List(_) => {
                elements(array.as_list::<i32>().values(), array.as_list::<i32>().value_offsets())
            }
            DataType::Map(..) => elements(array.as_map().entries(), array.as_map().value_offsets()),
            _ => array.to_data().get_slice_memory_size().unwrap_or(0),
        }
    }
    batch.columns().iter().map(bytes).sum::<usize>() as u64
}

/// May block on the disk.
pub(crate) fn pack_batch(batch: &RecordBatch, spill: &Arc<Spill>) -> Result<Block> {
    let mut writer = StreamWriter::try_new(
        Vec::with_capacity(batch_bytes(batch) as usize + 4096),
        &batch.schema(),
    )?;
    writer.write(batch)?;
    let mut bytes = writer.into_inner()?;
    bytes.shrink_to_fit();
    spill.keep(bytes.into())
}

/// May block on the disk.
pub(crate) fn unpack_batch(block: &Block) -> Result<RecordBatch> {
    let bytes = block.read()?;
    let batch = StreamReader::try_new(&bytes[..], None)?.next().transpose()?;
    batch.ok_or_else(|| Error::internal("spilled rows are missing"))
}

/// The [values](values_of) of a field in a batch that was read for it.
pub(crate) fn field_values(batch: &RecordBatch, id: i32) -> Result<ArrayRef> {
    values_of(batch.schema().fields(), batch.columns(), id)
        .ok_or_else(|| Error::internal(format!("field {id} was not read")))
}

/// Makes all NaNs equal, as they are in Java.
pub(crate) fn one_nan(array: ArrayRef) -> ArrayRef {
    if let Some(floats) = array.as_primitive_opt::<Float32Type>() {
        Arc::new(
            floats.unary::<_, Float32Type>(|value| if value.is_nan() { f32::NAN } else { value }),
        )
    } else if let Some(floats) = array.as_primitive_opt::<Float64Type>() {
        Arc::new(
            floats.unary::<_, Float64Type>(|value| if value.is_nan() { f64::NAN } else { value }),
        )
    } else {
        array
    }
}

/// How many of the sorted `keys` come before the first that fails `holds`.
pub(crate) fn partition_point(keys: &BinaryArray, holds: impl Fn(&[u8]) -> bool) -> usize {
    let (mut low, mut high) = (0, keys.len());
    while low < high {
        let middle = (low + high) / 2;
        if holds(keys.value(middle)) { low = middle + 1 } else { high = middle }
    }
    low
}
