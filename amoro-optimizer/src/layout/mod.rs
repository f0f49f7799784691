//! How a schema is laid out in the Parquet files that we write.

mod options;
mod stored;
mod types;

use std::ops::Range;
use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_schema::SchemaRef;
use parquet::basic::{ConvertedType, Repetition, Type as Physical};
use parquet::schema::types::{ColumnDescPtr, SchemaDescPtr, SchemaDescriptor, Type};

pub use options::{BloomFilter, ParquetOptions};

use crate::Scalar;
use types::{parquet_type, unwritable, without_ids};

#[derive(Debug)]
pub(crate) struct Layout {
    schema: SchemaRef,
    parquet: SchemaDescPtr,
    leaves: Vec<Leaf>,
    options: ParquetOptions,
}

#[derive(Debug, Clone)]
pub(crate) struct Leaf {
    pub column: ColumnDescPtr,
    pub field_id: i32,
    pub bloom: Option<BloomFilter>,
}

impl Leaf {
    /// A plain-encoded value; `None` if it is not one of this column.
    pub fn scalar(&self, bytes: &[u8]) -> Option<Scalar> {
        let kind = self.column.converted_type();
        let whole = |value: i64| {
            if kind == ConvertedType::DECIMAL {
                Scalar::Decimal(value.into())
            } else {
                Scalar::Integer(value)
            }
        };
        Some(match (self.column.physical_type(), kind) {
            (Physical::INT96, _) => return None,
            (Physical::BOOLEAN, _) => Scalar::Boolean(*bytes.first()? != 0),
            (Physical::INT32, _) => whole(i32::from_le_bytes(bytes.try_into().ok()?).into()),
            (Physical::INT64, _) => whole(i64::from_le_bytes(bytes.try_into().ok()?)),
            (Physical::FLOAT, _) => Scalar::float(f32::from_le_bytes(bytes.try_into().ok()?)),
            (Physical::DOUBLE, _) => Scalar::float(f64::from_le_bytes(bytes.try_into().ok()?)),
            (_, ConvertedType::DECIMAL) => Scalar::decimal_from_bytes(bytes)?,
            (_, ConvertedType::UTF8) => Scalar::Text(std::str::from_utf8(bytes).ok()?.into()),
            _ => Scalar::Bytes(bytes.into()),
        })
    }
}

impl Layout {
    pub fn new(schema: SchemaRef, options: ParquetOptions) -> Result<Arc<Self>> {
        let columns = schema.fields().iter().map(|field| parquet_type(field, field.name()));
        let root =
            Type::group_type_builder("table").with_fields(columns.collect::<Result<_>>()?).build();
        let parquet = Arc::new(SchemaDescriptor::new(Arc::new(root.map_err(unwritable)?)));
        if parquet.num_columns() == 0 {
            return Err(Error::unsupported("a table with no columns cannot be written"));
        }
        let leaf = |column: &ColumnDescPtr| {
            let field_id = column.self_type().get_basic_info().id();
            let bloom = options.bloom_filters.get(&field_id).copied();
            Leaf {
                column: column.clone(),
                field_id,
                bloom: bloom.filter(|_| column.physical_type() != Physical::BOOLEAN),
            }
        };
        let leaves = parquet.columns().iter().map(leaf).collect();
        Ok(Arc::new(Self { schema, parquet, leaves, options }))
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn parquet(&self) -> &SchemaDescPtr {
        &self.parquet
    }

    /// The schema as a footer records it.
    pub fn recorded(&self) -> Result<SchemaDescPtr> {
        if self.options.field_ids {
            return Ok(self.parquet.clone());
        }
        let root = without_ids(self.parquet.root_schema()).map_err(unwritable)?;
        Ok(Arc::new(SchemaDescriptor::new(root)))
    }

    pub fn leaves(&self) -> &[Leaf] {
        &self.leaves
    }

    pub fn options(&self) -> &ParquetOptions {
        &self.options
    }

    /// The leaves of a top-level column.
    pub fn leaves_of(&self, column: usize) -> Range<usize> {
        leaves_of(&self.parquet, column)
    }
}

pub(crate) fn leaves_of(schema: &SchemaDescriptor, root: usize) -> Range<usize> {
    let first_from = |root| {
        let (mut low, mut high) = (0, schema.num_columns());
        while low < high {
            let middle = (low + high) / 2;
            if schema.get_column_root_idx(middle) < root { low = middle + 1 } else { high = middle }
        }
        low
    };
    first_from(root)..first_from(root + 1)
}

fn repetition(node: &Type) -> Option<Repetition> {
    let info = node.get_basic_info();
    info.has_repetition().then(|| info.repetition())
}

pub(crate) fn id_of(node: &Type) -> Option<i32> {
    let info = node.get_basic_info();
    info.has_id().then(|| info.id())
}
