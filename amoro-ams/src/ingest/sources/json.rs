//! JSON objects as rows.

use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_json::ReaderBuilder;
use arrow_schema::{DataType, Field, FieldRef, Schema};
use serde_json::Value;

use super::decode::BATCH_ROWS;

/// Reads every value as its text, so that none is rounded before it is fitted. A field that
/// `columns` lack is an error, and not dropped.
pub(super) fn reader(columns: &Schema) -> ReaderBuilder {
    let schema = Schema::new(Vec::from_iter(columns.fields().iter().map(as_text)));
    ReaderBuilder::new(Arc::new(schema))
        .with_strict_mode(true)
        .with_coerce_primitive(true)
        .with_batch_size(BATCH_ROWS)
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

/// What is not an object is left for the reader to refuse.
pub(super) fn guess<'a>(records: impl Iterator<Item = &'a [u8]>) -> Result<Schema> {
    let values = records.filter_map(|record| serde_json::from_slice(record).ok());
    let guessed = arrow_json::reader::infer_json_schema_from_iterator(
        values.filter(Value::is_object).map(Ok),
    );
    guessed.ok().filter(|schema| !schema.fields().is_empty()).ok_or_else(|| {
        Error::invalid("cannot tell the columns: each line or message must be one JSON object, and a field must keep its shape")
    })
}
