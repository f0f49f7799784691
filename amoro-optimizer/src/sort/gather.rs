use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::{BinaryType, ByteArrayType, Utf8Type};
use arrow_array::{Array, ArrayRef, GenericByteArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::DataType;

use crate::encode::copy_short;

/// The rows at `places`, each the index of a part and a row in it.
pub(super) fn gather(parts: &[ArrayRef], places: &[(usize, usize)]) -> Result<ArrayRef> {
    let has_nulls = parts.iter().any(|part| part.null_count() > 0);
    match parts[0].data_type() {
        DataType::Utf8 if !has_nulls => gather_bytes::<Utf8Type>(parts, places),
        DataType::Binary if !has_nulls => gather_bytes::<BinaryType>(parts, places),
        _ => Ok(arrow_select::interleave::interleave(
            &parts.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
            places,
        )?),
    }
}

/// Arrow's kernel calls `memcpy` for each value, which costs more than a short one's bytes.
fn gather_bytes<T: ByteArrayType<Offset = i32>>(
    parts: &[ArrayRef],
    places: &[(usize, usize)],
) -> Result<ArrayRef> {
    let parts: Vec<_> = parts
        .iter()
        .map(|part| (part.as_bytes::<T>().value_offsets(), part.as_bytes::<T>().value_data()))
        .collect();
    let all: usize =
        parts.iter().map(|(offsets, _)| (offsets[offsets.len() - 1] - offsets[0]) as usize).sum();
    i32::try_from(all)
        .map_err(|_| Error::unsupported("rows that sort together hold over 2 GiB in one column"))?;
    let (mut data, mut ends) = (Vec::with_capacity(all + 64), Vec::with_capacity(places.len() + 1));
    ends.push(0);
    ends.extend(places.iter().map(|(part, row)| {
        let (offsets, source) = parts[*part];
        copy_short(source, offsets[*row] as usize..offsets[row + 1] as usize, &mut data);
        data.len() as i32
    }));
    Ok(Arc::new(GenericByteArray::<T>::try_new(OffsetBuffer::new(ends.into()), data.into(), None)?))
}
