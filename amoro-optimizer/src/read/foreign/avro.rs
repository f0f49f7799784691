use std::io::Read;
use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_avro::reader::ReaderBuilder;
use arrow_schema::{ArrowError, DataType, Field, FieldRef};
use serde_json::{Value, json};

use super::{BATCH_ROWS, Decoded};
use crate::avro::Checked;
use crate::fields::{children, with_children, with_field_id};

pub(super) fn decode(input: impl Read + 'static) -> Result<Decoded> {
    let mut is_wrapped = false;
    let (schema, file) = Checked::open(input, |schema| {
        is_wrapped = schema.is_array();
        if is_wrapped { wrap_union(schema) } else { schema }
    })?;
    let reader = ReaderBuilder::new().with_batch_size(BATCH_ROWS).build(file);
    let reader = reader
        .map_err(|e| Error::corrupt("it is cut short or is not an Avro file").with_source(e))?;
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
fn wrap_union(union: Value) -> Value {
    json!({"type": "record", "name": "_row", "fields": [{"name": "row", "type": union}]})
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

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use amoro_fuzz::{fuzz, refusal};

    use super::*;
    use crate::avro::tests::{container, records, schema};
    use crate::fields::field_id;
    use crate::untrusted::unless_it_panics;

    /// The ids of its columns, and its rows.
    fn read(file: &[u8]) -> Result<(Vec<Option<i32>>, usize)> {
        unless_it_panics(|| {
            let (fields, batches) = decode(Cursor::new(file.to_vec()))?;
            let rows = batches.map(|batch| Ok(batch?.num_rows())).sum::<Result<_>>()?;
            Ok((fields.iter().map(|field| field_id(field)).collect(), rows))
        })
    }

    fn longs(blocks: &[(i64, &[u8])]) -> Vec<u8> {
        let fields = json!([{"name": "n", "type": "long", "field-id": 7}]);
        container(&json!({"type": "record", "name": "r", "fields": fields}), "null", blocks)
    }

    #[test]
    fn all_blocks_are_read_behind_a_header_of_any_size() {
        assert_eq!(read(&longs(&[(2, &[2, 4]), (0, &[]), (1, &[6])])).unwrap(), (vec![Some(7)], 3));
        let mut schema = schema();
        schema["doc"] = "long".repeat(50_000).into();
        let record = [&[2], &records()[..records().len() / 2]].concat();
        let (ids, rows) =
            read(&container(&json!(["null", schema]), "null", &[(1, &record)])).unwrap();
        assert_eq!((ids[0], rows), (Some(1), 1));
    }

    #[test]
    fn a_file_that_ends_inside_a_block_is_refused() {
        let (first, both) = (longs(&[(1, &[2])]), longs(&[(1, &[2]), (2, &[4, 6])]));
        for end in first.len() + 1..both.len() {
            assert!(refusal(&both[..end], read).to_string().contains("cut short"));
        }
    }

    #[test]
    fn a_block_with_a_false_count_or_size_is_refused() {
        let huge = [&longs(&[])[..], &[2, 0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f]].concat();
        for file in [longs(&[(1, &[2, 4])]), longs(&[(3, &[2, 4])]), longs(&[(-1, &[])]), huge] {
            assert!(refusal(&file, read).to_string().contains("damaged"));
        }
    }

    #[test]
    fn fuzz_data_files() {
        let records = records();
        fuzz(&[container(&schema(), "null", &[(2, &records[..]); 4])], read);
    }
}
