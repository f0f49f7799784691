//! CSV files, as programs and spreadsheets write them.

use std::io::Cursor;
use std::str::FromStr;
use std::sync::Arc;

use amoro_api::{Error, Result};
use amoro_sql::fit_exactly;
use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_csv::reader::Format;
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;

use super::decode::{Batches, merged, unreadable};
use super::text::{batch_rows, check_columns};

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
    check_shape(&text, delimiter)?;
    let format = Format::default().with_header(true).with_delimiter(delimiter);
    let (named, _) = format.infer_schema(Cursor::new(&text), Some(0)).map_err(unreadable)?;
    let fields = Vec::from_iter(
        named.fields().iter().map(|it| Field::new(it.name().trim(), DataType::Utf8, true)),
    );
    if fields.iter().any(|field| field.name().is_empty()) {
        return Err(Error::invalid("its first line must name every column"));
    }
    // A row takes a byte for each column, so a small file needs no large batch.
    let rows = batch_rows(fields.len()).min(text.len() / fields.len().max(1) + 1);
    let schema = Arc::new(Schema::new(fields));
    let builder =
        arrow_csv::ReaderBuilder::new(schema.clone()).with_format(format).with_batch_size(rows);
    Ok((schema, Box::new(builder.build_buffered(Cursor::new(text)).map_err(unreadable)?)))
}

/// A quote opens a value only at its start. Two in a row inside one close it and open it again.
fn check_shape(text: &[u8], delimiter: u8) -> Result<()> {
    let (mut is_inside, mut may_open, mut columns) = (false, true, 1);
    for &byte in text {
        (is_inside, may_open) = match (is_inside, byte) {
            (true, _) => (byte != b'"', byte == b'"'),
            (false, b'"') => (may_open, false),
            (false, b'\r' | b'\n') => {
                columns = 1;
                (false, true)
            }
            (false, _) if byte == delimiter => {
                columns += 1;
                check_columns(columns)?;
                (false, true)
            }
            (false, _) => (false, false),
        };
    }
    if is_inside {
        return Err(Error::invalid("a quote is never closed, so the rest would be one value"));
    }
    Ok(())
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
    let is_time = all(&|text| text.len() >= 10 && text.as_bytes()[4] == b'-');
    let has_zone = |text: &str| text.get(11..).is_some_and(|time| time.contains(['Z', '+', '-']));
    let zone = (!all(&|text| !has_zone(text))).then(|| "UTC".into());
    let timestamp = DataType::Timestamp(TimeUnit::Microsecond, zone);
    if values.null_count() == values.len() {
        DataType::Null
    } else if all(&is_plain::<i64>) {
        DataType::Int64
    } else if all(&is_float) {
        DataType::Float64
    } else if all(&|text| text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false")) {
        DataType::Boolean
    } else if is_time && all(&|text| text.len() == 10) && fits(&DataType::Date32) {
        DataType::Date32
    } else if is_time && fits(&timestamp) {
        timestamp
    } else {
        DataType::Utf8
    }
}

/// Whether it is a number as that would be printed.
fn is_plain<N: FromStr + ToString>(text: &str) -> bool {
    text.parse::<N>().is_ok_and(|number| number.to_string() == text)
}

fn is_float(text: &str) -> bool {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    is_plain::<u64>(whole.strip_prefix('-').unwrap_or(whole))
        && fraction.bytes().all(|digit| digit.is_ascii_digit())
        && text.trim_matches(['-', '0', '.']).replace('.', "").len() <= FLOAT_DIGITS
}

#[cfg(test)]
mod tests {
    use amoro_fuzz::{fuzz, refusal};

    use super::*;
    use crate::ingest::sources::fit::fit;
    use crate::ingest::sources::text::utf8;

    /// The number of rows, read into the columns that are guessed.
    fn load(raw: &[u8]) -> Result<usize> {
        let text = utf8(Bytes::copy_from_slice(raw))?;
        let columns = Arc::new(guess(text.clone())?);
        let rows = |batch| Ok(fit(&Result::map_err(batch, unreadable)?, &[], &columns)?.num_rows());
        read(text)?.1.map(rows).sum()
    }

    #[test]
    fn fuzz_files() {
        let utf16 = "\u{feff}a\té\r\n1\t数\r\n".encode_utf16().flat_map(u16::to_le_bytes);
        let files = [
            b"id,sum,ok,day,at\n-1,0.25,true,2024-05-01,2024-05-01T12:00:00.5+02:00\n,,,,\n"
                .to_vec(),
            "\u{feff}sep=;\r\n\"a;b\"; é \r\n\"x\"\"\ny\";5\" disk\r\n007;2024-05-01 12:00".into(),
            utf16.collect(),
        ];
        fuzz(&files, load);
    }

    #[test]
    fn a_wide_header_takes_little_memory_or_is_refused() {
        let header = |columns| Vec::from_iter((0..columns).map(|at| format!("c{at}"))).join(",");
        let short_row = refusal(format!("{}\n1", header(10_000)).as_bytes(), load);
        assert!(short_row.to_string().contains("expected 10000"), "{short_row}");
        assert!(refusal(header(10_001).as_bytes(), load).to_string().contains("10000 columns"));
    }
}
