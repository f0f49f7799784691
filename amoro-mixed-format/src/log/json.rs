//! Rows as Amoro spells them in JSON.

use std::sync::Arc;

use amoro_api::{Error, Result};
use amoro_optimizer::fields::children;
use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BinaryArray, FixedSizeBinaryArray, ListArray, MapArray, StringArray,
    StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, FieldRef};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::message::Message;

const STYLE: FormatOptions = FormatOptions::new()
    .with_display_error(false)
    .with_time_format(Some("%H:%M:%S%.f"))
    .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.f"))
    .with_timestamp_tz_format(Some("%Y-%m-%dT%H:%M:%S%.fZ"));

/// Adds a row's value to a message.
type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<()> + 'a>;

fn quote(text: &str, out: &mut Vec<u8>) -> Result<()> {
    serde_json::to_writer(out, text)
        .map_err(|e| Error::internal("cannot write JSON").with_source(e))
}

fn joined(
    [open, close]: [u8; 2],
    items: std::ops::Range<usize>,
    out: &mut Vec<u8>,
    write: impl Fn(usize, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    out.push(open);
    for item in items.clone() {
        out.extend((item > items.start).then_some(b','));
        write(item, out)?;
    }
    out.push(close);
    Ok(())
}

pub(super) fn row_writer<'a>(
    fields: &'a [FieldRef],
    columns: &'a [ArrayRef],
) -> Result<Writer<'a>> {
    let members = fields.iter().zip(columns).map(|(field, column)| writer(field, column, false));
    let members = members.collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |row, out| {
        joined(*b"{}", 0..members.len(), out, |at, out| {
            quote(fields[at].name(), out)?;
            out.push(b':');
            members[at](row, out)
        })
    }))
}

fn writer<'a>(field: &Field, array: &'a dyn Array, is_key: bool) -> Result<Writer<'a>> {
    let (name, parts) = (field.name().clone(), children(field));
    let span = |offsets: &[i32], row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    let write: Writer = match array.data_type() {
        nested if is_key && nested.is_nested() => {
            return Err(Error::unsupported("the log cannot hold a map whose keys are nested"));
        }
        DataType::Struct(members) => row_writer(members, array.as_struct().columns())?,
        DataType::List(element) => {
            let list = array.as_list::<i32>();
            let element = writer(element, list.values(), false)?;
            Box::new(move |row, out| joined(*b"[]", span(list.value_offsets(), row), out, &element))
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (key, value) =
                (writer(&parts[0], map.keys(), true)?, writer(&parts[1], map.values(), false)?);
            Box::new(move |row, out| {
                joined(*b"{}", span(map.value_offsets(), row), out, |at, out| {
                    key(at, out)?;
                    out.push(b':');
                    value(at, out)
                })
            })
        }
        DataType::Utf8 => Box::new(|row, out| quote(array.as_string::<i32>().value(row), out)),
        DataType::Binary => Box::new(|row, out| {
            quote(&BASE64_STANDARD.encode(array.as_binary::<i32>().value(row)), out)
        }),
        DataType::FixedSizeBinary(_) => Box::new(|row, out| {
            quote(&BASE64_STANDARD.encode(array.as_fixed_size_binary().value(row)), out)
        }),
        plain if plain.is_temporal() => {
            let formatter = ArrayFormatter::try_new(array, &STYLE)?;
            Box::new(move |row, out| {
                let text = formatter
                    .value(row)
                    .try_to_string()
                    .ok()
                    .filter(|t| !t.starts_with(['+', '-']));
                let text = text.ok_or_else(|| {
                    Error::invalid(format!(
                        "`{name}` has a time outside the years 0 to 9999, which the log cannot hold"
                    ))
                })?;
                let (time, zone) = text.strip_suffix('Z').map_or((&*text, ""), |time| (time, "Z"));
                let time = if time.contains('.') { time.trim_end_matches('0') } else { time };
                quote(&format!("{time}{zone}"), out)
            })
        }
        _ => {
            let formatter = ArrayFormatter::try_new(array, &STYLE)?;
            Box::new(move |row, out| match &*formatter.value(row).try_to_string()? {
                "inf" => quote("Infinity", out),
                "-inf" => quote("-Infinity", out),
                text if is_key || text == "NaN" => quote(text, out),
                text => {
                    out.extend(text.as_bytes());
                    Ok(())
                }
            })
        }
    };
    Ok(Box::new(move |row, out| {
        if array.is_valid(row) {
            return write(row, out);
        }
        out.extend(b"null");
        Ok(())
    }))
}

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
pub(super) fn decode(fields: &[FieldRef], messages: &[Message]) -> Result<Vec<ArrayRef>> {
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
        other => {
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            cast_with_options(&texts, other, &strict).map_err(damaged)?
        }
    })
}

#[cfg(test)]
mod tests {
    use amoro_optimizer::fields::map_of;
    use arrow_schema::TimeUnit::Microsecond;

    use super::*;

    #[test]
    fn rows_of_all_types_are_spelled_as_amoro_spells_them() {
        use DataType::*;
        let field = |name: &str, data_type| Arc::new(Field::new(name, data_type, true));
        let map = map_of(Field::new("key", Int32, false), Field::new("value", Float64, true));
        let cases = [
            (Boolean, "true"),
            (Int64, "-9223372036854775808"),
            (Float32, "0.1"),
            (Float64, r#""-Infinity""#),
            (Float64, r#""NaN""#),
            (Decimal128(38, 2), "123456789012345678901234567890123456.70"),
            (Utf8, r#""null \"é\"\n""#),
            (Binary, r#""AQL/""#),
            (FixedSizeBinary(2), r#""AQI=""#),
            (Date32, r#""0001-01-31""#),
            (Time64(Microsecond), r#""23:00:10.5""#),
            (Timestamp(Microsecond, None), r#""2024-01-01 00:00:10""#),
            (Timestamp(Microsecond, Some("+00:00".into())), r#""9999-12-31T23:59:59.00012Z""#),
            (List(field("element", Utf8)), r#"["a",null]"#),
            (Struct(vec![field("a\"", Int32), field("b", Date32)].into()), r#"{"a\"":1,"b":null}"#),
            (map, r#"{"2":1.5,"1":null}"#),
        ];
        for (data_type, value) in cases {
            let (fields, rows) =
                ([field("c", data_type)], ["null", value].map(|v| format!(r#"{{"c":{v}}}"#)));
            let message =
                |row: String| Message { upstream: [0; 4], epoch: 1, kind: None, row: row.into() };
            let columns = decode(&fields, &rows.clone().map(message)).unwrap();
            for (at, row) in rows.iter().enumerate() {
                let mut out = Vec::new();
                row_writer(&fields, &columns).unwrap()(at, &mut out).unwrap();
                assert_eq!(String::from_utf8(out).unwrap(), *row);
            }
        }
    }
}
