//! CSV files, as programs and spreadsheets write them.

use std::io::Cursor;
use std::sync::Arc;

use amoro_api::{Error, Result};
use amoro_sql::fit_exactly;
use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_csv::reader::Format;
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;

use super::decode::{BATCH_ROWS, Batches, merged, unreadable};

/// A float gives back this many digits as they were written.
const FLOAT_DIGITS: usize = 15;

/// Every column is text.
pub(super) fn read(mut text: Bytes) -> Result<(SchemaRef, Batches)> {
    let header = text.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    let uses = |mark: &u8| header.iter().filter(|byte| *byte == mark).count();
    let mut delimiter = b"|\t;,".iter().copied().max_by_key(uses).unwrap_or(b',');
    if let [b's', b'e', b'p', b'=', named] = *header {
        (delimiter, text) = (named, text.slice(5..));
    }
    if ends_in_quotes(&text, delimiter) {
        return Err(Error::invalid("a quote is never closed, so the rest would be one value"));
    }
    let format = Format::default().with_header(true).with_delimiter(delimiter);
    let (named, _) = format.infer_schema(Cursor::new(&text), Some(0)).map_err(unreadable)?;
    let fields = Vec::from_iter(
        named.fields().iter().map(|it| Field::new(it.name().trim(), DataType::Utf8, true)),
    );
    if fields.iter().any(|field| field.name().is_empty()) {
        return Err(Error::invalid("its first line must name every column"));
    }
    let schema = Arc::new(Schema::new(fields));
    let builder = arrow_csv::ReaderBuilder::new(schema.clone())
        .with_format(format)
        .with_batch_size(BATCH_ROWS);
    Ok((schema, Box::new(builder.build_buffered(Cursor::new(text)).map_err(unreadable)?)))
}

/// A quote opens a value only at its start. Two in a row inside one close it and open it again.
fn ends_in_quotes(text: &[u8], delimiter: u8) -> bool {
    let (mut is_inside, mut may_open) = (false, true);
    for &byte in text {
        (is_inside, may_open) = match (is_inside, byte == b'"') {
            (true, is_quote) => (!is_quote, is_quote),
            (false, true) => (may_open, false),
            (false, false) => (false, [delimiter, b'\r', b'\n'].contains(&byte)),
        };
    }
    is_inside
}

pub(super) fn guess(text: Bytes) -> Result<Schema> {
    let (named, batches) = read(text)?;
    let mut types = vec![DataType::Null; named.fields().len()];
    for batch in batches {
        for (so_far, values) in types.iter_mut().zip(batch.map_err(unreadable)?.columns()) {
            *so_far = merged(so_far, &type_of(values));
        }
    }
    Ok(Schema::new(Vec::from_iter(
        named.fields().iter().zip(types).map(|(it, kind)| Field::new(it.name(), kind, true)),
    )))
}

/// A type other than text only if that gives every value back: `007` is a code and no number.
fn type_of(values: &ArrayRef) -> DataType {
    let all = |holds: &dyn Fn(&str) -> bool| values.as_string::<i32>().iter().flatten().all(holds);
    let fits = |kind: &DataType| fit_exactly(values, &Field::new("", kind.clone(), true)).is_ok();
    let is_float = |text: &str| {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
        let is_plain =
            |digits: &str| digits.parse::<u64>().is_ok_and(|number| number.to_string() == digits);
        is_plain(whole.strip_prefix('-').unwrap_or(whole))
            && fraction.bytes().all(|digit| digit.is_ascii_digit())
            && text.trim_matches(['-', '0', '.']).replace('.', "").len() <= FLOAT_DIGITS
    };
    let is_time = all(&|text| text.len() >= 10 && text.as_bytes()[4] == b'-');
    let has_zone = |text: &str| text.get(11..).is_some_and(|time| time.contains(['Z', '+', '-']));
    let zone = (!all(&|text| !has_zone(text))).then(|| "UTC".into());
    let timestamp = DataType::Timestamp(TimeUnit::Microsecond, zone);
    match () {
        () if values.null_count() == values.len() => DataType::Null,
        () if all(&|text| text.parse::<i64>().is_ok_and(|number| number.to_string() == text)) => {
            DataType::Int64
        }
        () if all(&is_float) => DataType::Float64,
        () if all(&|text| {
            text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false")
        }) =>
        {
            DataType::Boolean
        }
        () if is_time && all(&|text| text.len() == 10) && fits(&DataType::Date32) => {
            DataType::Date32
        }
        () if is_time && fits(&timestamp) => timestamp,
        () => DataType::Utf8,
    }
}
