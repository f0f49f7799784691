//! Rows as JSON, with the values that it has no form for.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, MapArray, RecordBatch};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_json::writer::{
    Encoder, EncoderFactory, EncoderOptions, JsonArray, LineDelimited, NullableEncoder, Writer,
    WriterBuilder, make_encoder,
};
use arrow_schema::{ArrowError, DataType, FieldRef};

/// Writes NaN, the infinities and the keys of every map as strings.
fn builder() -> WriterBuilder {
    WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(Factory))
}

/// Makes one list of all rows.
pub fn writer() -> Writer<Vec<u8>, JsonArray> {
    builder().build(Vec::new())
}

/// A line for each row.
pub fn lines(batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let mut writer = builder().build::<_, LineDelimited>(Vec::new());
    writer.write(batch).map(|()| writer.into_inner())
}

#[derive(Debug)]
struct Factory;

struct EncodeWith<F>(F);

impl<F: FnMut(usize, &mut Vec<u8>)> Encoder for EncodeWith<F> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        self.0(row, out);
    }
}

impl EncoderFactory for Factory {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match array.data_type() {
            DataType::Float32 => Box::new(EncodeWith(|row, out: &mut _| {
                float(array.as_primitive::<Float32Type>().value(row), out)
            })),
            DataType::Float64 => Box::new(EncodeWith(|row, out: &mut _| {
                float(array.as_primitive::<Float64Type>().value(row), out)
            })),
            DataType::Map(..) => Box::new(map(array.as_map(), options)?),
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

fn float(value: impl Into<f64> + std::fmt::Debug + Copy, out: &mut Vec<u8>) {
    let text = match value.into() {
        f64::INFINITY => "\"Infinity\"".into(),
        f64::NEG_INFINITY => "\"-Infinity\"".into(),
        number if number.is_nan() => "\"NaN\"".into(),
        _ => format!("{value:?}"),
    };
    out.extend(text.bytes());
}

fn map<'a>(
    map: &'a MapArray,
    options: &'a EncoderOptions,
) -> Result<impl Encoder + 'a, ArrowError> {
    let keys = ArrayFormatter::try_new(map.keys(), &FormatOptions::new())?;
    let mut values = make_encoder(&map.entries().fields()[1], map.values(), options)?;
    Ok(EncodeWith(move |row: usize, out: &mut Vec<u8>| {
        out.push(b'{');
        let (start, end) =
            (map.value_offsets()[row] as usize, map.value_offsets()[row + 1] as usize);
        for entry in start..end {
            let key = serde_json::Value::from(keys.value(entry).to_string());
            out.extend(format!("{}{key}:", if entry > start { "," } else { "" }).bytes());
            if values.is_null(entry) { out.extend(b"null") } else { values.encode(entry, out) }
        }
        out.push(b'}');
    }))
}

#[cfg(test)]
mod tests {
    use arrow_array::builder::{Float64Builder, Int32Builder, MapBuilder};
    use arrow_array::{ArrayRef, RecordBatch};

    use super::*;

    #[test]
    fn no_value_is_lost_or_refused() {
        let mut map = MapBuilder::new(None, Int32Builder::new(), Float64Builder::new());
        map.keys().append_slice(&[1, 2, 3, 4]);
        map.values().extend([Some(f64::NAN), Some(f64::NEG_INFINITY), None, Some(0.5)]);
        map.append(true).unwrap();
        let mut writer = writer();
        writer
            .write(
                &RecordBatch::try_from_iter([("m", Arc::new(map.finish()) as ArrayRef)]).unwrap(),
            )
            .unwrap();
        writer.finish().unwrap();
        assert_eq!(writer.into_inner(), br#"[{"m":{"1":"NaN","2":"-Infinity","3":null,"4":0.5}}]"#);
    }
}
