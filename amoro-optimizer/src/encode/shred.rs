//! Turns Arrow arrays into levels and plain values, so that one encoder writes every file.

use std::ops::Range;

use amoro_api::{Error, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal64Type, Decimal128Type, TimestampMicrosecondType, TimestampNanosecondType, UInt16Type,
};
use arrow_array::{Array, ArrayRef, FixedSizeBinaryArray};
use arrow_schema::{DataType, Field};

use super::chunk::ChunkEncoder;
use super::physical::PlainBuffer;
use crate::fields::{decimal_bytes, is_int96};
use crate::page::{Page, PageSink, Values};

/// The bytes that a decimal takes: an int, a long, or the fewest that hold the precision.
pub(crate) fn fixed_width_decimal(precision: u8) -> usize {
    match precision {
        0..=9 => 4,
        10..=18 => 8,
        _ => crate::fields::decimal_size(precision),
    }
}

/// One future level of every leaf below the array in hand.
#[derive(Clone, Copy)]
struct Slot {
    /// The element of that array; `None` once an ancestor was null or empty.
    index: Option<usize>,
    definition: u8,
    repetition: u8,
}

/// Appends a top-level column to the encoders of its leaves.
pub(super) fn shred(array: &ArrayRef, field: &Field, encoders: &mut [ChunkEncoder]) -> Result<()> {
    if let ([encoder], false) = (&mut *encoders, field.data_type().is_nested()) {
        return put_flat(
            as_bytes(array, field)?.as_ref().unwrap_or(array),
            field.is_nullable(),
            encoder,
        );
    }
    let slots: Vec<_> = (0..array.len())
        .map(|index| Slot { index: Some(index), definition: 0, repetition: 0 })
        .collect();
    descend(array, field, slots, 0, &mut encoders.iter_mut())
}

/// A column that is not nested needs no slots, and may be a dictionary or hold 64-bit decimals.
fn put_flat(array: &ArrayRef, is_nullable: bool, encoder: &mut ChunkEncoder) -> Result<()> {
    let nulls = array.nulls().filter(|nulls| is_nullable && nulls.null_count() > 0);
    let definition: Vec<_> = nulls.into_iter().flatten().map(u8::from).collect();
    let levels = array.len();
    if let Some(coded) = array.as_dictionary_opt::<UInt16Type>() {
        let entries = plain_values(coded.values(), 0..coded.values().len())?;
        let indices: Vec<_> = coded.keys().iter().flatten().map(u32::from).collect();
        encoder.new_dictionary(coded.values().len());
        let values = Values::Indexed(entries.view(), &indices);
        return encoder.page(&Page {
            levels,
            repetition: &[],
            definition: &definition,
            values,
            stored: None,
        });
    }
    let values = match nulls {
        Some(nulls) => plain_values(array, nulls.valid_indices())?,
        None => plain_values(array, 0..levels)?,
    };
    encoder.page(&Page {
        levels,
        repetition: &[],
        definition: &definition,
        values: Values::Plain(values.view()),
        stored: None,
    })
}

/// The values as bytes, if the field is marked to be written so.
fn as_bytes(array: &dyn Array, field: &Field) -> Result<Option<ArrayRef>> {
    let (Some(width), DataType::Decimal128(precision, _)) =
        (decimal_bytes(field), field.data_type())
    else {
        return as_int96(array, field);
    };
    let decimals = arrow_cast::cast(array, field.data_type())?;
    let decimals = decimals.as_primitive::<Decimal128Type>();
    decimals.validate_decimal_precision(*precision)?;
    let length = width.unwrap_or(fixed_width_decimal(*precision));
    let mut bytes = Vec::with_capacity(decimals.len() * length);
    for value in decimals.values() {
        bytes.extend(std::iter::repeat_n((value >> 127) as u8, length.saturating_sub(16)));
        bytes.extend_from_slice(&value.to_be_bytes()[16 - length.min(16)..]);
    }
    let fixed =
        FixedSizeBinaryArray::try_new(length as i32, bytes.into(), decimals.nulls().cloned())?;
    Ok(Some(match width {
        Some(_) => std::sync::Arc::new(fixed),
        None => arrow_cast::cast(&fixed, &DataType::Binary)?,
    }))
}

/// The nanoseconds of the day, and then the Julian day.
fn as_int96(array: &dyn Array, field: &Field) -> Result<Option<ArrayRef>> {
    const DAY: i64 = 86_400_000_000_000;
    const EPOCH_DAY: i64 = 2_440_588;
    let (times, unit) = match (
        array.as_primitive_opt::<TimestampNanosecondType>(),
        array.as_primitive_opt::<TimestampMicrosecondType>(),
    ) {
        (Some(nanos), _) if is_int96(field) => (nanos.values(), 1),
        (_, Some(micros)) if is_int96(field) => (micros.values(), 1000),
        _ => return Ok(None),
    };
    let encode = |time: &i64| {
        let day = (time.div_euclid(DAY / unit) + EPOCH_DAY) as i32;
        (time.rem_euclid(DAY / unit) * unit).to_le_bytes().into_iter().chain(day.to_le_bytes())
    };
    let bytes: Vec<u8> = times.iter().flat_map(encode).collect();
    Ok(Some(std::sync::Arc::new(FixedSizeBinaryArray::try_new(
        12,
        bytes.into(),
        array.nulls().cloned(),
    )?)))
}

/// Appends `source[range]`. Copying a fixed length and cutting back needs no call of `memcpy`.
#[inline(always)]
pub(crate) fn copy_short(source: &[u8], range: Range<usize>, out: &mut Vec<u8>) {
    match source[range.start..].first_chunk::<48>() {
        Some(more) if range.len() <= more.len() => {
            let end = out.len() + range.len();
            out.extend_from_slice(more);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&source[range]),
    }
}

fn descend(
    array: &dyn Array,
    field: &Field,
    mut slots: Vec<Slot>,
    depth: u8,
    encoders: &mut std::slice::IterMut<'_, ChunkEncoder>,
) -> Result<()> {
    if field.is_nullable() {
        let nulls = array.nulls();
        for slot in &mut slots {
            slot.index =
                slot.index.filter(|index| nulls.is_none_or(|nulls| nulls.is_valid(*index)));
            slot.definition += u8::from(slot.index.is_some());
        }
    }
    match field.data_type() {
        DataType::Struct(members) => {
            let mut members = members.iter().zip(array.as_struct().columns());
            members.try_for_each(|(member, column)| {
                descend(column, member, slots.clone(), depth, encoders)
            })
        }
        DataType::List(element) => {
            let list = array.as_list::<i32>();
            descend(
                list.values(),
                element,
                expand(&slots, list.value_offsets(), depth + 1),
                depth + 1,
                encoders,
            )
        }
        DataType::Map(entries, _) => {
            let map = array.as_map();
            descend(
                map.entries(),
                entries,
                expand(&slots, map.value_offsets(), depth + 1),
                depth + 1,
                encoders,
            )
        }
        _ => {
            let encoder =
                encoders.next().ok_or_else(|| Error::internal("a leaf has no encoder"))?;
            let bytes = as_bytes(array, field)?;
            let values = plain_values(
                bytes.as_deref().unwrap_or(array),
                slots.iter().filter_map(|slot| slot.index),
            )?;
            let has_nulls = slots.iter().any(|slot| slot.index.is_none());
            let levels = |wanted: bool, level: fn(&Slot) -> u8| {
                if wanted { slots.iter().map(level).collect() } else { Vec::new() }
            };
            encoder.page(&Page {
                levels: slots.len(),
                repetition: &levels(depth > 0, |slot| slot.repetition),
                definition: &levels(has_nulls, |slot| slot.definition),
                values: Values::Plain(values.view()),
                stored: None,
            })
        }
    }
}

fn expand(slots: &[Slot], offsets: &[i32], depth: u8) -> Vec<Slot> {
    let mut expanded = Vec::with_capacity(slots.len());
    for slot in slots {
        let elements =
            slot.index.map_or(0..0, |index| offsets[index] as usize..offsets[index + 1] as usize);
        if elements.is_empty() {
            expanded.push(Slot { index: None, ..*slot });
        }
        expanded.extend(elements.clone().map(|index| Slot {
            index: Some(index),
            definition: slot.definition + 1,
            repetition: if index == elements.start { slot.repetition } else { depth },
        }));
    }
    expanded
}

fn plain_values(array: &dyn Array, indices: impl Iterator<Item = usize>) -> Result<PlainBuffer> {
    let mut out = PlainBuffer::new();
    out.data.reserve(array.len() * array.data_type().primitive_width().unwrap_or(0).min(8));
    match (array.data_type(), array.data_type().primitive_width()) {
        (DataType::Utf8 | DataType::Binary, _) => {
            let data = array.to_data();
            let (offsets, source) = (data.buffer::<i32>(0), data.buffers()[1].as_slice());
            out.data.reserve((offsets[array.len()] - offsets[0]) as usize + 4 * array.len() + 64);
            out.offsets.extend(indices.map(|index| {
                let range = offsets[index] as usize..offsets[index + 1] as usize;
                out.data.extend_from_slice(&(range.len() as u32).to_le_bytes());
                copy_short(source, range, &mut out.data);
                out.data.len()
            }));
        }
        (DataType::Decimal64(..=9, _), _) => {
            let values = array.as_primitive::<Decimal64Type>().values();
            out.data.extend(indices.flat_map(|index| (values[index] as i32).to_le_bytes()));
        }
        (DataType::Boolean, _) => {
            let array = array.as_boolean();
            out.data.extend(indices.map(|index| u8::from(array.value(index))));
        }
        (DataType::FixedSizeBinary(_), _) => {
            let array = array.as_fixed_size_binary();
            indices.for_each(|index| out.data.extend_from_slice(array.value(index)));
        }
        (DataType::Decimal128(precision, _), _) => {
            let array = array.as_primitive::<Decimal128Type>();
            // Too many digits would be cut off silently below.
            array.validate_decimal_precision(*precision)?;
            let values = indices.map(|index| array.value(index));
            match fixed_width_decimal(*precision) {
                4 => values.for_each(|value| out.data.extend((value as i32).to_le_bytes())),
                8 => values.for_each(|value| out.data.extend((value as i64).to_le_bytes())),
                width => {
                    values.for_each(|value| out.data.extend(&value.to_be_bytes()[16 - width..]))
                }
            }
        }
        (DataType::Int8 | DataType::Int16, _) => {
            return plain_values(&arrow_cast::cast(array, &DataType::Int32)?, indices);
        }
        (_, Some(4)) => {
            let data = array.to_data();
            let values = data.buffer::<u32>(0);
            out.data.extend(indices.flat_map(|index| values[index].to_le_bytes()));
        }
        (_, Some(8)) => {
            let data = array.to_data();
            let values = data.buffer::<u64>(0);
            out.data.extend(indices.flat_map(|index| values[index].to_le_bytes()));
        }
        (other, _) => {
            return Err(Error::unsupported(format!("cannot write values of type {other}")));
        }
    }
    Ok(out)
}
