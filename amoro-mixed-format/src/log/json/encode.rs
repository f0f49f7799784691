//! From columns to the JSON of each row.

use amoro_api::{Error, Result};
use amoro_optimizer::fields::children;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Field, FieldRef};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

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

pub(in crate::log) fn row_writer<'a>(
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
    let name = field.name().clone();
    let parts = children(field);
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
            let key = writer(&parts[0], map.keys(), true)?;
            let value = writer(&parts[1], map.values(), false)?;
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
