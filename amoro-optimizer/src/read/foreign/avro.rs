use std::io::BufReader;
use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_avro::reader::ReaderBuilder;
use arrow_schema::{DataType, Field, FieldRef};
use serde_json::Value;

use super::{BATCH_ROWS, Decoded, Input};
use crate::fields::{children, with_children, with_field_id};

pub(super) fn decode(input: Input) -> Result<Decoded> {
    let damaged = || Error::corrupt("it is cut short or is not an Avro file");
    let reader = ReaderBuilder::new().with_batch_size(BATCH_ROWS).build(BufReader::new(input));
    let reader = reader.map_err(|e| damaged().with_source(e))?;
    let schema = reader.avro_header().get("avro.schema").unwrap_or_default();
    let schema: Value = serde_json::from_slice(schema).map_err(|e| damaged().with_source(e))?;
    Ok((members(reader.schema().fields(), &schema).into(), Box::new(reader)))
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
