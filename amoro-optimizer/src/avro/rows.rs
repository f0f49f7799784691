//! Rows as bare Avro records, outside any container.

use std::io::Cursor;
use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_array::RecordBatch;
use arrow_avro::reader::ReaderBuilder;
use arrow_avro::schema::SCHEMA_METADATA_KEY;
use arrow_avro::writer::WriterBuilder;
use arrow_avro::writer::format::AvroBinaryFormat;
use arrow_schema::Schema;
use bytes::Bytes;
use serde_json::Value;

use super::{ContainerWriter, Shape};
use crate::Projection;
use crate::conform::{Conformer, Matching};
use crate::read::mapped;
use crate::untrusted::unless_it_panics;

/// Reads records of one schema, and finds their columns by a projection's name mapping.
#[derive(Debug)]
pub struct RowDecoder {
    schema: Value,
    projection: Projection,
}

impl RowDecoder {
    pub fn new(schema: &Value, projection: &Projection) -> Self {
        Self { schema: bare(schema), projection: projection.clone() }
    }

    /// `records` are `count` records, one after another.
    pub fn decode(&self, count: usize, records: &[u8]) -> Result<RecordBatch> {
        let damaged = || Error::corrupt("its Avro records are damaged");
        // Arrow's decoder has no limits of its own.
        Shape::parse(&self.schema)?;
        if count > records.len() {
            return Err(damaged());
        }
        let file = Cursor::new(ContainerWriter::plain(&self.schema.to_string(), count, records));
        let batch = unless_it_panics(|| {
            let reader = ReaderBuilder::new().with_batch_size(count).build(file);
            let batch = reader.and_then(|mut reader| reader.next().transpose());
            batch.map_err(|e| damaged().with_source(e))
        })?;
        let batch = batch.filter(|batch| batch.num_rows() == count).ok_or_else(damaged)?;
        let Projection { schema, name_mapping, defaults, .. } = &self.projection;
        let conformer = Conformer { matching: Matching::Id, fillers: &[defaults], file: None };
        conformer.batch(&mapped(batch.schema().fields(), name_mapping, true), &batch, schema)
    }
}

/// Each row as a record of `schema`, whose fields have the names of the batch's columns.
pub fn encode_rows(schema: &Value, batch: &RecordBatch) -> Result<Vec<Bytes>> {
    let unfit = |e| Error::unsupported("the rows cannot be written as Avro").with_source(e);
    let metadata = [(SCHEMA_METADATA_KEY.into(), bare(schema).to_string())].into();
    let schema = Schema::new_with_metadata(batch.schema().fields().clone(), metadata);
    let mut encoder =
        WriterBuilder::new(schema.clone()).build_encoder::<AvroBinaryFormat>().map_err(unfit)?;
    encoder
        .encode(&RecordBatch::try_new(Arc::new(schema), batch.columns().to_vec())?)
        .map_err(unfit)?;
    Ok(encoder.flush().iter().collect())
}

/// Without what does not shape the bytes and Java is lax about, such as defaults. A UUID stays text.
fn bare(schema: &Value) -> Value {
    const KEPT: [&str; 11] = [
        "type",
        "name",
        "namespace",
        "fields",
        "items",
        "values",
        "size",
        "symbols",
        "logicalType",
        "precision",
        "scale",
    ];
    match schema {
        Value::Array(items) => items.iter().map(bare).collect(),
        Value::Object(entries) => {
            let is_kept = |(key, value): &(&String, &Value)| {
                KEPT.contains(&key.as_str()) && !(*key == "logicalType" && *value == "uuid")
            };
            entries.iter().filter(is_kept).map(|(key, value)| (key.clone(), bare(value))).collect()
        }
        other => other.clone(),
    }
}
