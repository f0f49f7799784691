use std::io;
use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_schema::{DataType, Field, FieldRef, Schema, TimeUnit};
use bytes::Bytes;
use orc_rust::reader::ChunkReader;
use orc_rust::{ArrowReaderBuilder, proto};

use super::{BATCH_ROWS, Decoded, Input};
use crate::fields::{children, with_children, with_field_id};
use crate::orc::read_footer;

pub(super) fn decode(input: Input, has_nanoseconds: bool) -> Result<Decoded> {
    let damaged = || Error::corrupt("it is cut short or is not an ORC file");
    let types = Types { all: read_footer(&input)?.types, has_nanoseconds };
    let builder = ArrowReaderBuilder::try_new(input).map_err(|e| damaged().with_source(e))?;
    let schema = builder.schema();
    let [plain, with_ids] = [false, true].map(|with_ids| types.parts(schema.fields(), 0, with_ids));
    let builder = builder.with_schema(Arc::new(Schema::new(plain.ok_or_else(damaged)?)));
    Ok((
        with_ids.ok_or_else(damaged)?.into(),
        Box::new(builder.with_batch_size(BATCH_ROWS).build()),
    ))
}

/// The footer's types. The reader drops their attributes, which hold the field ids.
struct Types {
    all: Vec<proto::Type>,
    has_nanoseconds: bool,
}

impl Types {
    fn parts(&self, fields: &[FieldRef], parent: usize, with_ids: bool) -> Option<Vec<FieldRef>> {
        let parts = fields.iter().zip(&self.all.get(parent)?.subtypes);
        parts.map(|(field, at)| self.field(field, *at as usize, with_ids)).collect()
    }

    fn field(&self, field: &Field, at: usize, with_ids: bool) -> Option<FieldRef> {
        let attributes = &self.all.get(at)?.attributes;
        let attribute =
            |key| attributes.iter().find(|pair| pair.key() == key).map(|pair| pair.value());
        let field = match field.data_type() {
            DataType::Timestamp(_, zone) => {
                let in_nanos =
                    self.has_nanoseconds || attribute("iceberg.timestamp-unit") == Some("NANOS");
                let unit = if in_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
                field.clone().with_data_type(DataType::Timestamp(unit, zone.clone()))
            }
            _ => with_children(field, self.parts(&children(field), at, with_ids)?),
        };
        Some(Arc::new(match attribute("iceberg.id").filter(|_| with_ids) {
            Some(id) => with_field_id(field, id.parse().ok()?),
            None => field,
        }))
    }
}

impl ChunkReader for Input {
    type T = Self;

    fn len(&self) -> u64 {
        self.unread.end
    }

    fn get_read(&self, start: u64) -> io::Result<Self> {
        Ok(Self { unread: start..self.len(), buffered: Bytes::new(), ..self.clone() })
    }

    fn get_bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        self.range(start, length)
    }
}
