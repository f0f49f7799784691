use std::io::{BufReader, Cursor, Read};
use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_avro::reader::ReaderBuilder;
use arrow_schema::{ArrowError, DataType, Field, FieldRef};
use serde_json::{Value, json};

use super::{BATCH_ROWS, Decoded, Input};
use crate::avro::{Encoder, take_long};
use crate::fields::{children, with_children, with_field_id};

/// The schema is looked for in this much of a file's start.
const HEAD_BYTES: u64 = 1 << 20;

pub(super) fn decode(mut input: Input) -> Result<Decoded> {
    let (damaged, mut head) =
        (|| Error::corrupt("it is cut short or is not an Avro file"), Vec::new());
    input.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(|e| damaged().with_source(e))?;
    let wrapped = wrap_union(&head);
    let is_wrapped = wrapped.is_some();
    let file = Cursor::new(wrapped.unwrap_or(head)).chain(BufReader::new(input));
    let reader = ReaderBuilder::new().with_batch_size(BATCH_ROWS).build(file);
    let reader = reader.map_err(|e| damaged().with_source(e))?;
    let schema = reader.avro_header().get("avro.schema").unwrap_or_default();
    let schema: Value = serde_json::from_slice(schema).map_err(|e| damaged().with_source(e))?;
    let fields = members(reader.schema().fields(), &schema);
    if !is_wrapped {
        return Ok((fields.into(), Box::new(reader)));
    }
    let unwrap = |batch: RecordBatch| match batch.column(0).as_struct_opt() {
        Some(rows) if rows.null_count() == 0 => Ok(RecordBatch::from(rows)),
        _ => Err(ArrowError::AvroError("a row is null or is no record".into())),
    };
    let columns = fields.iter().flat_map(|row| children(row)).collect::<Vec<_>>();
    Ok((columns.into(), Box::new(reader.map(move |batch| unwrap(batch?)))))
}

/// Some writers declare each row as "null or a record", which the decoder takes only as a field.
/// A record with that one field is encoded alike, so only the header changes.
fn wrap_union(head: &[u8]) -> Option<Vec<u8>> {
    const KEY: &[u8] = b"\x16avro.schema";
    let (before, mut rest) =
        head.split_at(head.windows(KEY.len()).position(|bytes| bytes == KEY)? + KEY.len());
    let length = take_long(&mut rest).ok()?.try_into().ok()?;
    let (schema, after) = rest.split_at_checked(length)?;
    let union = serde_json::from_slice(schema).ok().filter(Value::is_array)?;
    let mut wrapped = Encoder::default();
    wrapped.bytes(
        json!({"type": "record", "name": "_row", "fields": [{"name": "row", "type": union}]})
            .to_string(),
    );
    Some([before, &wrapped.0, after].concat())
}

fn members(fields: &[FieldRef], record: &Value) -> Vec<FieldRef> {
    let member = |(at, field): (usize, &FieldRef)| {
        with_ids(field, &record["fields"][at]["field-id"], &record["fields"][at]["type"])
    };
    fields.iter().enumerate().map(member).collect()
}

fn with_ids(field: &Field, id: &Value, avro: &Value) -> FieldRef {
    let branch = avro.as_array().and_then(|union| union.iter().find(|branch| *branch != "null"));
    let (avro, parts) = (branch.unwrap_or(avro), children(field));
    let field = match field.data_type() {
        DataType::Struct(_) => with_children(field, members(&parts, avro)),
        // A map whose keys are not strings.
        DataType::List(pair) if avro["logicalType"] == "map" => {
            let entries = with_ids(pair, &Value::Null, &avro["items"]);
            field.clone().with_data_type(DataType::Map(entries, false))
        }
        DataType::List(element) => {
            with_children(field, vec![with_ids(element, &avro["element-id"], &avro["items"])])
        }
        DataType::Map(..) => {
            let key = with_ids(&parts[0], &avro["key-id"], &Value::Null);
            with_children(field, vec![key, with_ids(&parts[1], &avro["value-id"], &avro["values"])])
        }
        _ => field.clone(),
    };
    let field = field.with_metadata(Default::default());
    Arc::new(match id.as_i64() {
        Some(id) => with_field_id(field, id as i32),
        None => field,
    })
}
