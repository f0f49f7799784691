//! Small Avro records as JSON values, so that serde can give them types.

use amoro_api::Result;
use serde_json::{Map, Value};

use super::shape::unexpected;
use super::{Encoder, Shape, take, take_blocks, take_bytes, take_long};

impl Shape {
    /// Takes the next value. Bytes become an array of numbers.
    pub fn to_json(&self, input: &mut &[u8]) -> Result<Value> {
        let text = |input: &mut &[u8]| Ok(String::from_utf8_lossy(take_bytes(input)?).into_owned());
        Ok(match self {
            Self::Null => Value::Null,
            Self::Boolean => (take(input, 1)? != [0]).into(),
            Self::Long => take_long(input)?.into(),
            Self::Float => take(input, 4)?.first_chunk().copied().map(f32::from_le_bytes).into(),
            Self::Double => take(input, 8)?.first_chunk().copied().map(f64::from_le_bytes).into(),
            Self::Text(_) => text(input)?.into(),
            Self::Bytes(_) => take_bytes(input)?.into(),
            Self::Fixed(length, _) => take(input, *length)?.into(),
            Self::Union(_) => self.resolve(input)?.to_json(input)?,
            Self::Array(item) => {
                let mut items = Vec::new();
                take_blocks(input, |input| item.to_json(input).map(|item| items.push(item)))?;
                items.into()
            }
            Self::Map(item) => {
                let mut entries = Map::new();
                take_blocks(input, |input| {
                    let key: Result<String> = text(input);
                    entries.insert(key?, item.to_json(input)?);
                    Ok(())
                })?;
                entries.into()
            }
            Self::Record(fields) => {
                let entry = |field: &super::Field| {
                    Ok((field.name.to_string(), field.shape.to_json(input)?))
                };
                fields.iter().map(entry).collect::<Result<Map<_, _>>>()?.into()
            }
        })
    }

    /// Writes `value`. A field that it lacks is null, and a union takes its first branch that is
    /// null, or is not, as the value is.
    pub fn put_json(&self, value: &Value, out: &mut Encoder) -> Result<()> {
        match (self, value) {
            (Self::Union(branches), _) => {
                let fits = |branch: &Self| matches!(branch, Self::Null) == value.is_null();
                let at = branches.iter().position(fits).ok_or_else(unexpected)?;
                out.long(at as i64);
                branches[at].put_json(value, out)?;
            }
            (Self::Null, Value::Null) => {}
            (Self::Boolean, Value::Bool(value)) => out.boolean(*value),
            (Self::Long, _) => out.long(value.as_i64().ok_or_else(unexpected)?),
            (Self::Double, _) => out.raw(value.as_f64().ok_or_else(unexpected)?.to_le_bytes()),
            (Self::Text(_), Value::String(text)) => out.bytes(text),
            (Self::Array(shape), Value::Array(items)) => {
                put_block(items.iter(), out, |item, out| shape.put_json(item, out))?
            }
            (Self::Map(shape), Value::Object(entries)) => {
                put_block(entries.iter(), out, |(key, item), out| {
                    out.bytes(key);
                    shape.put_json(item, out)
                })?
            }
            (Self::Record(fields), Value::Object(_)) => fields.iter().try_for_each(|field| {
                field.shape.put_json(&value[&*field.name], out).map_err(|e| e.context(&field.name))
            })?,
            _ => return Err(unexpected()),
        }
        Ok(())
    }
}

fn put_block<T>(
    mut items: impl ExactSizeIterator<Item = T>,
    out: &mut Encoder,
    put: impl Fn(T, &mut Encoder) -> Result<()>,
) -> Result<()> {
    if items.len() > 0 {
        out.long(items.len() as i64);
    }
    items.try_for_each(|item| put(item, out))?;
    out.long(0);
    Ok(())
}
