use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::{BinaryType, ByteArrayType, Utf8Type};
use arrow_array::{Array, ArrayRef, GenericByteArray, make_array};
use arrow_buffer::{ArrowNativeType, Buffer, OffsetBuffer};
use arrow_schema::DataType;

use crate::encode::copy_short;

/// The index of a part, and a row in it.
pub(super) type Place = (u32, u32);

/// The rows at `places`. Arrow's kernel takes wider places, and calls `memcpy` for each string.
pub(super) fn gather(parts: &[ArrayRef], places: &[Place]) -> Result<ArrayRef> {
    let data_type = parts[0].data_type();
    let is_dense = parts.iter().all(|part| part.null_count() == 0);
    match (data_type, data_type.primitive_width()) {
        (DataType::Utf8, _) if is_dense => gather_bytes::<Utf8Type>(parts, places),
        (DataType::Binary, _) if is_dense => gather_bytes::<BinaryType>(parts, places),
        (_, Some(2)) if is_dense => gather_fixed::<u16>(parts, places),
        (_, Some(4)) if is_dense => gather_fixed::<u32>(parts, places),
        (_, Some(8)) if is_dense => gather_fixed::<u64>(parts, places),
        _ => {
            let places: Vec<_> =
                places.iter().map(|(part, row)| (*part as usize, *row as usize)).collect();
            Ok(arrow_select::interleave::interleave(
                &parts.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
                &places,
            )?)
        }
    }
}

fn gather_fixed<T: ArrowNativeType>(parts: &[ArrayRef], places: &[Place]) -> Result<ArrayRef> {
    let parts: Vec<_> = parts.iter().map(|part| part.to_data()).collect();
    let sources: Vec<_> = parts.iter().map(|part| part.buffer::<T>(0)).collect();
    let values: Vec<T> =
        places.iter().map(|(part, row)| sources[*part as usize][*row as usize]).collect();
    let gathered = parts[0].clone().into_builder().offset(0).len(places.len()).nulls(None);
    Ok(make_array(gathered.buffers(vec![Buffer::from_vec(values)]).build()?))
}

fn gather_bytes<T: ByteArrayType<Offset = i32>>(
    parts: &[ArrayRef],
    places: &[Place],
) -> Result<ArrayRef> {
    let parts: Vec<_> = parts
        .iter()
        .map(|part| (part.as_bytes::<T>().value_offsets(), part.as_bytes::<T>().value_data()))
        .collect();
    // In a loop of their own, the reads of the offsets overlap.
    let span = |(part, row): &Place| {
        let offsets = parts[*part as usize].0;
        (*part, offsets[*row as usize] as u32, offsets[*row as usize + 1] as u32)
    };
    let spans: Vec<_> = places.iter().map(span).collect();
    let all: usize = spans.iter().map(|(_, start, end)| (end - start) as usize).sum();
    i32::try_from(all)
        .map_err(|_| Error::unsupported("rows that sort together hold over 2 GiB in one column"))?;
    let (mut data, mut ends) = (Vec::with_capacity(all + 64), Vec::with_capacity(places.len() + 1));
    ends.push(0);
    ends.extend(spans.into_iter().map(|(part, start, end)| {
        copy_short(parts[part as usize].1, start as usize..end as usize, &mut data);
        data.len() as i32
    }));
    Ok(Arc::new(GenericByteArray::<T>::try_new(OffsetBuffer::new(ends.into()), data.into(), None)?))
}
