//! JSON objects as rows.

use std::io::Cursor;
use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_json::ReaderBuilder;
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use bytes::Bytes;
use serde_json::Value;

use super::decode::{Batches, unreadable};
use super::text::{batch_rows, check_columns};

const MAX_NESTING: usize = 32;

/// A file with an object on each line.
pub(super) fn read(text: Bytes, columns: &Schema) -> Result<(SchemaRef, Batches)> {
    if text.trim_ascii_start().starts_with(b"[") {
        return Err(Error::invalid("it is a JSON list; write one object on each line"));
    }
    check_nesting(&text)?;
    let builder = reader(columns).with_batch_size(rows_per_batch(columns));
    let reader = builder.build(Cursor::new(text)).map_err(unreadable)?;
    Ok((reader.schema(), Box::new(reader)))
}

/// A row for each message.
pub(super) fn read_messages<'a>(
    messages: impl ExactSizeIterator<Item = &'a [u8]>,
    columns: &Schema,
) -> Result<RecordBatch> {
    let wrong = || Error::invalid("it is not one JSON object");
    let mut decoder = reader(columns).with_batch_size(messages.len()).build_decoder()?;
    for (before, message) in messages.enumerate() {
        check_nesting(message)?;
        if decoder.decode(message)? < message.len()
            || decoder.has_partial_record()
            || decoder.len() != before + 1
        {
            return Err(wrong());
        }
    }
    decoder.flush()?.ok_or_else(wrong)
}

pub(super) fn rows_per_batch(columns: &Schema) -> usize {
    batch_rows(columns.flattened_fields().len())
}

/// The decoder recurses into a value that does not fit, and a deep one would end the process.
fn check_nesting(text: &[u8]) -> Result<()> {
    let (mut depth, mut is_in_string, mut bytes) = (0usize, false, text.iter());
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) if depth == MAX_NESTING => {
                let message = format!("it is over the limit of {MAX_NESTING} levels of nesting");
                return Err(Error::invalid(message));
            }
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

/// Reads every value as its text, so that none is rounded before it is fitted. A field that
/// `columns` lack is an error, and not dropped.
fn reader(columns: &Schema) -> ReaderBuilder {
    let schema = Schema::new(Vec::from_iter(columns.fields().iter().map(as_text)));
    ReaderBuilder::new(Arc::new(schema)).with_strict_mode(true).with_coerce_primitive(true)
}

fn as_text(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(element) => DataType::List(as_text(element)),
        DataType::Struct(members) => DataType::Struct(members.iter().map(as_text).collect()),
        DataType::Map(entries, sorted) if let DataType::Struct(pair) = entries.data_type() => {
            let key = Field::new(pair[0].name(), DataType::Utf8, false).into();
            let pair = DataType::Struct([key, as_text(&pair[1])].into());
            DataType::Map(Field::new(entries.name(), pair, false).into(), *sorted)
        }
        DataType::Binary => DataType::Binary,
        _ => DataType::Utf8,
    };
    Arc::new(Field::new(field.name(), data_type, true))
}

pub(super) fn guess_lines(text: Bytes) -> Result<Schema> {
    check_nesting(&text)?;
    guess(text.split(|byte| *byte == b'\n'))
}

/// What is not an object, or too deep, is left for the reader to refuse.
pub(super) fn guess<'a>(records: impl Iterator<Item = &'a [u8]>) -> Result<Schema> {
    let shallow = records.filter(|record| check_nesting(record).is_ok());
    let values = shallow.filter_map(|record| serde_json::from_slice(record).ok());
    let guessed = arrow_json::reader::infer_json_schema_from_iterator(
        values.filter(Value::is_object).map(Ok),
    );
    let schema = guessed.ok().filter(|schema| !schema.fields().is_empty()).ok_or_else(|| {
        Error::invalid("cannot tell the columns: each line or message must be one JSON object, and a field must keep its shape")
    })?;
    check_columns(schema.flattened_fields().len()).map(|()| schema)
}

#[cfg(test)]
mod tests {
    use amoro_fuzz::{fuzz, refusal};
    use arrow_schema::TimeUnit;

    use super::*;
    use crate::ingest::sources::fit::fit;

    fn load(text: &[u8], columns: Schema) -> Result<usize> {
        let (_, batches) = read(Bytes::copy_from_slice(text), &columns)?;
        let columns = Arc::new(columns);
        let rows = |batch| Ok(fit(&Result::map_err(batch, unreadable)?, &[], &columns)?.num_rows());
        batches.map(rows).sum()
    }

    fn load_new(text: &[u8]) -> Result<usize> {
        load(text, guess_lines(Bytes::copy_from_slice(text))?)
    }

    #[test]
    fn fuzz_files() {
        let lines = r#"{"id": -1, "sum": 1.5e3, "ok": true, "s": {"l": [[1], []], "t": "\"[\u00e9\ud83d\ude00"}}
            {"id": 9007199254740993, "s": null, "all": [{"a": "é"}, {"b": 0.1}]}"#;
        fuzz(&[lines], load_new);
    }

    #[test]
    fn fuzz_messages() {
        let field = |name, data_type| Field::new(name, data_type, true);
        let key = Field::new("key", DataType::Int32, false);
        let columns = Arc::new(Schema::new(vec![
            field("sum", DataType::Decimal128(38, 2)),
            field("day", DataType::Date32),
            field("at", DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into()))),
            field("time", DataType::Time64(TimeUnit::Microsecond)),
            field("bytes", DataType::Binary),
            Field::new_map("map", "pairs", key, field("value", DataType::Float32), false, true),
        ]));
        let messages = r#"{"sum": -12.50, "day": "2024-05-01", "at": "2024-05-01T12:00:00.5+02:00"}
            {"time": "12:00:00.25", "bytes": "00ff", "map": {"1": 0.5, "2": null}}"#;
        fuzz(&[messages], |text| {
            let messages = Vec::from_iter(text.split(|byte| *byte == b'\n'));
            fit(&read_messages(messages.into_iter(), &columns)?, &[], &columns)
        });
    }

    #[test]
    fn what_is_too_deep_or_too_wide_is_refused() {
        let nested = |lists| format!(r#"{{"a": {}1{}}}"#, "[".repeat(lists), "]".repeat(lists));
        assert_eq!(load_new(nested(31).as_bytes()).unwrap(), 1);
        assert_eq!(load_new(format!(r#"{{"a": "\"{}"}}"#, "[".repeat(40)).as_bytes()).unwrap(), 1);
        let columns = Schema::new(vec![Field::new("a", DataType::Int64, true)]);
        for error in [
            refusal(nested(32).as_bytes(), load_new),
            refusal(nested(500_000).as_bytes(), |text| load(text, columns.clone())),
            refusal(nested(500_000).as_bytes(), |text| read_messages([text].into_iter(), &columns)),
        ] {
            assert!(error.to_string().contains("32 levels"), "{error}");
        }
        let wide: String = (0..10_001).map(|at| format!("{{\"c{at}\": 1}}\n")).collect();
        assert!(refusal(wide.as_bytes(), load_new).to_string().contains("10000 columns"));
    }
}
