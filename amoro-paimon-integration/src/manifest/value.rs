//! A manifest's records by field name, whether the file is Avro or, from older releases, ORC.

use std::sync::Arc;

use amoro_api::{Error, Result};
use amoro_optimizer::Scalar;
use amoro_optimizer::avro::{Container, Field, Shape, take_long};
use arrow_array::cast::AsArray;
use arrow_array::{Array, StructArray};
use arrow_schema::{DataType, TimeUnit};
use bytes::Bytes;

use crate::row::Blob;

/// Of a size, a count or an offset. Sums of many of these still fit 64 bits.
const MAX_COUNT: u64 = 1 << 48;
/// Paimon's own records are four levels deep.
const MAX_DEPTH: usize = 16;
/// A null or an empty record takes no bytes, so a few bytes could stand for any number of values.
const VALUES_PER_BYTE: usize = 4;
const SPARE_VALUES: usize = 64;

#[derive(Default)]
pub(crate) enum Value {
    #[default]
    Null,
    Long(i64),
    Bytes(Vec<u8>),
    List(Vec<Value>),
    Record(Fields),
}

#[derive(Default)]
pub(crate) struct Fields(Vec<(Arc<str>, Value)>);

pub(crate) trait FromValue: Sized {
    fn from_value(value: Value) -> Option<Self>;
}

macro_rules! from_value {
    ($($type:ty: $pattern:pat => $result:expr;)*) => {$(
        impl FromValue for $type {
            fn from_value(value: Value) -> Option<Self> {
                if let $pattern = value { $result } else { None }
            }
        }
    )*};
}

from_value! {
    i64: Value::Long(number) => Some(number);
    i32: Value::Long(number) => number.try_into().ok();
    u64: Value::Long(number) => u64::try_from(number).ok().filter(|count| *count <= MAX_COUNT);
    Blob: Value::Bytes(bytes) => Some(Blob(bytes));
    String: Value::Bytes(bytes) => String::from_utf8(bytes).ok();
    Fields: Value::Record(fields) => Some(fields);
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value) -> Option<Self> {
        if let Value::Null = value { Some(None) } else { T::from_value(value).map(Some) }
    }
}

impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: Value) -> Option<Self> {
        if let Value::List(items) = value {
            items.into_iter().map(T::from_value).collect()
        } else {
            None
        }
    }
}

impl Fields {
    /// A field that an older release did not have is null.
    pub fn take<T: FromValue>(&mut self, name: &str) -> Result<T> {
        let value = self
            .0
            .iter_mut()
            .find(|(known, _)| **known == *name)
            .map(|(_, value)| std::mem::take(value));
        T::from_value(value.unwrap_or_default())
            .ok_or_else(|| Error::corrupt(format!("its field {name} is missing or malformed")))
    }

    /// The first field that has a value and was not taken.
    pub fn unread(&self) -> Option<String> {
        self.0
            .iter()
            .find(|(_, value)| !matches!(value, Value::Null))
            .map(|(name, _)| name.to_string())
    }
}

pub(super) fn read_all(file: Bytes, mut visit: impl FnMut(Fields) -> Result<()>) -> Result<()> {
    let mut visit = |value| {
        visit(Fields::from_value(value).ok_or_else(|| Error::corrupt("it holds no records"))?)
    };
    if file.starts_with(b"ORC") {
        let reader = orc_rust::ArrowReaderBuilder::try_new(file)
            .map_err(|e| Error::corrupt("it is damaged").with_source(e))?;
        for batch in reader.build() {
            let records = StructArray::from(batch?);
            (0..records.len()).try_for_each(|row| visit(from_arrow(&records, row)?))?;
        }
        return Ok(());
    }
    let container = Container::open(&file)?;
    let shape = Shape::parse(&container.schema()?)?;
    container.records(|_, input| {
        let mut record = AvroRecord { start: input.len(), values: 0 };
        visit(record.value(&shape, input, 0)?)
    })
}

/// One that is being read.
struct AvroRecord {
    /// The bytes that were left before it.
    start: usize,
    values: usize,
}

impl AvroRecord {
    fn value(&mut self, shape: &Shape, input: &mut &[u8], depth: usize) -> Result<Value> {
        self.values += 1;
        let allowed = SPARE_VALUES + VALUES_PER_BYTE * (self.start - input.len());
        if depth > MAX_DEPTH || self.values > allowed {
            return Err(Error::corrupt(format!(
                "a record is nested deeper than {MAX_DEPTH} levels, or has over {VALUES_PER_BYTE} values to a byte"
            )));
        }
        Ok(match shape.resolve(input)? {
            Shape::Null => Value::Null,
            Shape::Long => Value::Long(take_long(input)?),
            Shape::Record(fields) => {
                let field = |field: &Field| {
                    Ok((field.name.clone(), self.value(&field.shape, input, depth + 1)?))
                };
                Value::Record(Fields(fields.iter().map(field).collect::<Result<_>>()?))
            }
            array @ Shape::Array(_) => {
                let mut items = Vec::new();
                array.items(input, |item, input| {
                    self.value(item, input, depth + 1).map(|value| items.push(value))
                })?;
                Value::List(items)
            }
            bytes @ (Shape::Text(_) | Shape::Bytes(_)) => {
                Value::Bytes(bytes.bytes(input)?.unwrap_or_default().into())
            }
            other => Value::Bytes(other.skip(input)?.into()),
        })
    }
}

fn from_arrow(array: &dyn Array, row: usize) -> Result<Value> {
    Ok(match array.data_type() {
        _ if array.is_null(row) => Value::Null,
        DataType::Struct(fields) => {
            let columns = fields.iter().zip(array.as_struct().columns());
            let fields = columns.map(|(field, column)| {
                Ok((field.name().as_str().into(), from_arrow(column, row)?))
            });
            Value::Record(Fields(fields.collect::<Result<_>>()?))
        }
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            Value::List((0..items.len()).map(|at| from_arrow(&items, at)).collect::<Result<_>>()?)
        }
        data_type => match Scalar::from_array(array, row)? {
            Scalar::Integer(nanos)
                if matches!(data_type, DataType::Timestamp(TimeUnit::Nanosecond, _)) =>
            {
                Value::Long(nanos / 1_000_000)
            }
            Scalar::Integer(number) => Value::Long(number),
            Scalar::Text(text) => Value::Bytes(text.into()),
            Scalar::Bytes(bytes) => Value::Bytes(bytes),
            _ => Value::Bytes(Vec::new()),
        },
    })
}
