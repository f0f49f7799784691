//! From messages to columns. It descends only as far as the table's types do, however deep a row is.

use std::sync::Arc;

use amoro_api::{Error, Result};
use amoro_optimizer::fields::children;
use arrow_array::{
    ArrayRef, BinaryArray, FixedSizeBinaryArray, ListArray, MapArray, StringArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, FieldRef};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::cast::cast_strictly;
use crate::log::message::Message;

/// An object's members in their order. Numbers stay text, so that decimals keep their digits.
#[derive(Default)]
struct Members<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

fn damaged(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::corrupt("a row in the log does not fit the table").with_source(error)
}

/// A column for each of `fields`. A message may have others, and may lack some.
pub(in crate::log) fn decode(fields: &[FieldRef], messages: &[Message]) -> Result<Vec<ArrayRef>> {
    let rows = messages.iter().map(|message| serde_json::from_slice(&message.row).map_err(damaged));
    members(fields, &rows.collect::<Result<Vec<_>>>()?)
}

fn members(fields: &[FieldRef], rows: &[Members]) -> Result<Vec<ArrayRef>> {
    let member = |(at, field): (usize, &FieldRef)| {
        let name = serde_json::to_string(field.name()).map_err(damaged)?;
        let values = rows.iter().map(|Members(row)| {
            // It is nearly always in its own place.
            let found = row.get(at).into_iter().chain(row).find(|(key, _)| key.get() == name);
            found.map(|(_, value)| *value)
        });
        column(field, values.collect())
    };
    fields.iter().enumerate().map(member).collect()
}

fn parse_all<'a, T: Deserialize<'a> + Default>(values: &[Option<&'a RawValue>]) -> Result<Vec<T>> {
    let parse = |value: &Option<&'a RawValue>| {
        value.map_or(Ok(T::default()), |v| serde_json::from_str(v.get()))
    };
    values.iter().map(parse).collect::<Result<_, _>>().map_err(damaged)
}

fn column(field: &Field, mut values: Vec<Option<&RawValue>>) -> Result<ArrayRef> {
    values.iter_mut().for_each(|value| _ = value.take_if(|value| value.get() == "null"));
    let nulls = || Some(NullBuffer::from_iter(values.iter().map(Option::is_some)));
    let array: ArrayRef = match field.data_type() {
        DataType::Struct(fields) => {
            let columns = members(fields, &parse_all(&values)?)?;
            Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                columns,
                nulls(),
                values.len(),
            )?)
        }
        DataType::List(element) => {
            let lists: Vec<Vec<&RawValue>> = parse_all(&values)?;
            let offsets = OffsetBuffer::from_lengths(lists.iter().map(Vec::len));
            let elements = column(element, lists.into_iter().flatten().map(Some).collect())?;
            Arc::new(ListArray::try_new(element.clone(), offsets, elements, nulls())?)
        }
        DataType::Map(entries, is_sorted) => {
            let (maps, parts): (Vec<Members>, _) = (parse_all(&values)?, children(field));
            let offsets = OffsetBuffer::from_lengths(maps.iter().map(|map| map.0.len()));
            let (keys, items) =
                maps.into_iter().flat_map(|map| map.0).map(|(k, v)| (Some(k), Some(v))).unzip();
            let pairs = vec![column(&parts[0], keys)?, column(&parts[1], items)?];
            let pairs = StructArray::try_new(parts.into(), pairs, None)?;
            Arc::new(MapArray::try_new(entries.clone(), offsets, pairs, nulls(), *is_sorted)?)
        }
        plain => {
            let text = |value: &RawValue| match value.get() {
                quoted if quoted.starts_with('"') => serde_json::from_str(quoted).map_err(damaged),
                bare => Ok(bare.to_owned()),
            };
            let texts = values.iter().map(|value| value.map(text).transpose());
            leaf(plain, texts.collect::<Result<_>>()?)?
        }
    };
    Ok(array)
}

fn leaf(data_type: &DataType, texts: StringArray) -> Result<ArrayRef> {
    let bytes = || {
        let decode = |text: Option<&str>| text.map(|text| BASE64_STANDARD.decode(text)).transpose();
        texts.iter().map(decode).collect::<Result<Vec<_>, _>>().map_err(damaged)
    };
    Ok(match data_type {
        DataType::Binary => Arc::new(BinaryArray::from_iter(bytes()?)),
        DataType::FixedSizeBinary(size) => Arc::new(
            FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes()?.into_iter(), *size)?,
        ),
        other => cast_strictly(&texts, other).map_err(damaged)?,
    })
}
