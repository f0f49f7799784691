use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use amoro_api::{Error, Result};
use amoro_fuzz::{fuzz, refusal};
use arrow_schema::{DataType, Schema};
use serde_json::{Value, json};

use super::*;
use crate::fields::with_field_id;
use crate::{MappedName, Projection};

pub(crate) fn schema() -> Value {
    let point = json!({"type": "record", "name": "point", "fields": [
        {"name": "x", "type": "double"}, {"name": "on", "type": "boolean"}]});
    let price =
        json!({"type": "fixed", "name": "d", "size": 2, "logicalType": "decimal", "precision": 4});
    json!({"type": "record", "name": "row", "namespace": "a.b", "fields": [
        {"name": "n", "type": "long", "field-id": 1},
        {"name": "text", "type": ["null", "string"]},
        {"name": "path", "type": {"type": "array", "items": point, "element-id": 4}},
        {"name": "named", "type": {"type": "map", "values": ["null", "a.b.point"]}},
        {"name": "price", "type": ["null", price]},
        {"name": "raw", "type": ["null", "bytes"]}]})
}

fn value() -> Value {
    let point = json!({"x": 1.5, "on": true});
    json!({"n": -300, "text": "añb", "path": [point, point], "named": {"p": point, "q": null},
        "price": null, "raw": null})
}

/// Two of them.
pub(crate) fn records() -> Vec<u8> {
    let mut out = Encoder::default();
    Shape::parse(&schema()).unwrap().put_json(&value(), &mut out).unwrap();
    out.0.repeat(2)
}

pub(crate) fn container(schema: &Value, codec: &str, blocks: &[(i64, &[u8])]) -> Vec<u8> {
    let (mut file, sync) = container::start(&schema.to_string(), codec, &BTreeMap::new());
    blocks.iter().for_each(|(count, stored)| file.block(*count, stored, sync));
    file.0
}

fn read(file: &[u8]) -> Result<Vec<Value>> {
    let (container, mut values) = (Container::open(file)?, Vec::new());
    let shape = Shape::parse(&container.schema()?)?;
    container.records(|_, input| shape.to_json(input).map(|value| values.push(value)))?;
    Ok(values)
}

fn parse(text: &[u8]) -> Result<Shape> {
    Shape::parse(&serde_json::from_slice(text).map_err(|e| Error::corrupt(e.to_string()))?)
}

fn in_each_codec(raw: &[u8]) -> [(&'static str, Vec<u8>); 4] {
    let mut deflater = flate2::write::DeflateEncoder::new(Vec::new(), Default::default());
    deflater.write_all(raw).unwrap();
    let mut snappy = snap::raw::Encoder::new().compress_vec(raw).unwrap();
    snappy.extend(crc32fast::hash(raw).to_be_bytes());
    [
        ("null", raw.to_vec()),
        ("deflate", deflater.finish().unwrap()),
        ("snappy", snappy),
        ("zstandard", zstd::encode_all(raw, 1).unwrap()),
    ]
}

#[test]
fn each_codec_gives_the_records_back() {
    for (codec, stored) in in_each_codec(&records()) {
        assert_eq!(
            read(&container(&schema(), codec, &[(2, &stored)])).unwrap(),
            [value(), value()]
        );
    }
}

#[test]
fn a_name_is_found_in_its_own_namespace() {
    let fixed = |namespace, size| json!({"type": "fixed", "name": "f", "namespace": namespace, "size": size});
    let types = [fixed("a", 1), fixed("b", 2), json!("a.f"), json!("f"), json!("b.f")];
    let fields = types.map(|kind| json!({"name": "x", "type": kind}));
    let shape = Shape::parse(&json!({"type": "record", "name": "a.r", "fields": fields})).unwrap();
    let fields = shape.fields(&mut &[][..]).unwrap().iter();
    let sizes: Vec<_> =
        fields.map(|field| field.shape.skip(&mut &[0; 9][..]).unwrap().len()).collect();
    assert_eq!(sizes, [1, 2, 1, 1, 2]);
}

#[test]
fn schemas_beyond_the_limits_are_refused() {
    // Each record holds the one before it this many times.
    let chain = |length: usize, uses: usize, wrap: fn(Value) -> Value| {
        let link = |at: usize| {
            let before = if at == 0 { "int".into() } else { format!("r{}", at - 1) };
            let fields = vec![json!({"name": "x", "type": wrap(before.into())}); uses];
            json!({"type": "record", "name": format!("r{at}"), "fields": fields})
        };
        (0..length).map(link).collect::<Value>()
    };
    let nest = |inner| (0..50).fold(inner, |items, _| json!({"type": "array", "items": items}));
    let nothing = json!({"type": "record", "name": "r", "fields": [{"name": "x", "type": "null"}]});
    for (schema, reason) in [
        (chain(60, 2, |same| same), "more than 10000 types"),
        (chain(3, 1, nest), "deeper than 128 levels"),
        (json!({"type": "array", "items": nothing}), "hold nothing"),
        (json!({"type": "fixed", "name": "f", "size": i32::MAX}), "more than 1 MiB"),
    ] {
        let error = refusal(schema.to_string().as_bytes(), parse).to_string();
        assert!(error.contains(reason), "{error}");
    }
    let wide = vec![json!({"name": "x", "type": ["null", "int"]}); 5000];
    assert!(Shape::parse(&json!({"type": "record", "name": "r", "fields": wide})).is_ok());
}

#[test]
fn a_block_that_would_fill_the_memory_is_refused() {
    let zeros = zstd::encode_all(&vec![0; 16 << 20][..], 1).unwrap();
    for (codec, stored, reason) in [
        ("zstandard", &zeros.repeat(65)[..], "the limit of 1"),
        ("snappy", &[0xff, 0xff, 0xff, 0xff, 0x0f, 0, 0, 0, 0], "the limit of 1"),
        ("snappy", &[0xff, 0xff, 0xff, 0xff, 0x01, 0, 0, 0, 0], "damaged"),
    ] {
        let error = refusal(&container(&json!("int"), codec, &[(1, stored)]), read).to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn a_block_must_hold_as_many_records_as_it_counts() {
    for block in [(3, &[2, 4][..]), (1, &[2, 4]), (-1, &[]), (1, &[])] {
        assert!(
            refusal(&container(&json!("int"), "null", &[block]), read)
                .to_string()
                .contains("damaged")
        );
    }
}

#[test]
fn fuzz_containers() {
    let file =
        |(codec, stored): (_, Vec<u8>)| container(&json!("string"), codec, &[(20, &stored[..]); 2]);
    fuzz(&in_each_codec(&b"\x06one\x0athree".repeat(10)).map(file), read);
}

#[test]
fn fuzz_schemas() {
    let records = records();
    fuzz(&[schema().to_string()], |text| parse(text)?.to_json(&mut &records[..]));
}

#[test]
fn fuzz_values() {
    let shape = Shape::parse(&schema()).unwrap();
    fuzz(&[records()], |bytes| {
        let (mut skipped, mut taken) = (bytes, bytes);
        let _ = shape.convert(&mut &bytes[..], &shape, &mut Encoder::default());
        let (passed, value) = (shape.skip(&mut skipped), shape.to_json(&mut taken));
        assert_eq!(passed.ok().map(|_| skipped), value.as_ref().ok().map(|_| taken));
        value
    });
}

#[test]
fn fuzz_bare_records() {
    let column = Arc::new(with_field_id(arrow_schema::Field::new("text", DataType::Utf8, true), 2));
    let mut projection = Projection::new(Schema::new([column.clone()]).into());
    projection.name_mapping = [MappedName::of(&column)].into();
    let decoder = RowDecoder::new(&schema(), &projection);
    fuzz(&[records()], |bytes| decoder.decode(2, bytes));
}
