use amoro_api::ErrorKind;
use amoro_fuzz::{fuzz, fuzz_text, refusal};
use serde_json::json;

use super::*;
use crate::order::SortOrder;
use crate::partition::{BoundSpec, Spec};

pub(crate) const SCHEMA: &str = r#"{"type":"struct","schema-id":1,"identifier-field-ids":[1],"fields":[
{"id":1,"name":"id","required":true,"type":"long"},
{"id":2,"name":"ts","required":false,"type":"timestamptz"},
{"id":3,"name":"price","required":false,"type":"decimal(9, 2)"},
{"id":4,"name":"s","required":false,"type":{"type":"struct","fields":[{"id":6,"name":"city","required":false,"type":"string"}]}},
{"id":5,"name":"m","required":false,"type":{"type":"map","key-id":7,"key":"uuid","value-id":8,"value-required":true,"value":{"type":"list","element-id":9,"element":"fixed[2]","element-required":false}}}]}"#;

fn parse(json: &[u8]) -> Result<TableSchema> {
    TableSchema::parse(serde_json::from_slice(json).map_err(|_| malformed())?)
}

fn with_column(name: &str, id: usize, kind: Value) -> Value {
    json!({"type": "struct", "fields": [{"id": id, "name": name, "type": kind}]})
}

fn with_default(kind: &str, value: Value) -> Result<TableSchema> {
    let mut schema = with_column("c", 1, kind.into());
    schema["fields"][0]["initial-default"] = value;
    let schema = TableSchema::parse(schema)?;
    schema.check_supported(schema.arrow.fields()).map(|()| schema)
}

#[test]
fn fuzz_schemas() {
    fuzz(&[SCHEMA], |json| {
        let schema = parse(json)?;
        schema.stored(true)?;
        let written = TableSchema::parse(struct_json(schema.arrow.fields())?).unwrap();
        assert_eq!(written.arrow, schema.arrow);
        Ok::<_, Error>(())
    });
}

#[test]
fn fuzz_defaults() {
    let samples = [
        r#"decimal(9, 2)="-14.20""#,
        r#"decimal(38, 10)="1.5E+20""#,
        r#"timestamptz="2017-11-16T22:31:08.123456+00:00""#,
        r#"timestamp_ns="2017-11-16T22:31:08.123456789""#,
        r#"date="2017-11-16""#,
        r#"time="22:31:08.123456""#,
        r#"uuid="f79c3e09-677c-4bbd-a479-3f349cb785e7""#,
        r#"fixed[2]="00ff""#,
        "int=34",
        "float=1.5",
    ];
    fuzz_text(&samples, |text| {
        let (kind, value) = text.split_once('=').ok_or_else(malformed)?;
        let schema = with_default(kind, serde_json::from_str(value).map_err(|_| malformed())?)?;
        let value = schema.initial_defaults.get(&1).ok_or_else(malformed)?;
        value.to_array(schema.arrow.field(0).data_type(), 1)
    });
}

#[test]
fn a_decimal_default_is_exact_or_refused() {
    for (text, unscaled) in
        [("-14.20", -1420), ("7", 700), ("0E-10", 0), ("1.5E+3", 150_000), ("0.100", 10)]
    {
        let schema = with_default("decimal(9, 2)", text.into()).unwrap();
        assert_eq!(schema.initial_defaults[&1], Scalar::Decimal(unscaled), "{text}");
    }
    for text in ["1e999", "1e40", "NaN", "inf", "", "-", "10000000", "0.001", "1e-2147483648"] {
        let error = with_default("decimal(9, 2)", text.into()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{text}");
    }
    assert!(with_default("decimal(9, 32767)", "1".into()).is_err());
}

#[test]
fn types_nest_up_to_the_limit() {
    let nested = |levels: usize| {
        (0..=levels).fold(json!("int"), |kind, id| with_column("c", id, kind)).to_string()
    };
    assert!(parse(nested(MAX_DEPTH).as_bytes()).is_ok());
    let error = refusal(nested(MAX_DEPTH + 1).as_bytes(), parse);
    assert!(error.to_string().contains("deeper than 32 levels"), "{error}");
}

#[test]
fn a_long_name_is_not_repeated_for_each_member() {
    let members = Vec::from_iter((1..2000).map(|id| json!({"id": id, "name": "c", "type": "int"})));
    let schema = with_column(&"n".repeat(1 << 17), 0, json!({"type": "struct", "fields": members}));
    let error = refusal(schema.to_string().as_bytes(), parse);
    assert!(error.to_string().contains("over 16 MiB"), "{error}");
}

#[test]
fn fuzz_partition_expressions() {
    let columns = parse(SCHEMA.as_bytes()).unwrap().columns();
    let samples = ["bucket(16, id);days(ts)", "truncate(s.city, 4);price", "HOUR( ts )"];
    fuzz_text(&samples, |text| {
        let fields = columns.spec_fields(&Vec::from_iter(text.split(';').map(String::from)))?;
        let column = |id| {
            let mut all = all_fields(&columns.0).into_iter().map(|(_, field)| field);
            all.find(|field| field_id(field) == Some(id))
        };
        BoundSpec::new(Spec { spec_id: 0, fields }, column).check_writable().unwrap();
        Ok::<_, Error>(())
    });
}

#[test]
fn fuzz_sort_terms() {
    let columns = parse(SCHEMA.as_bytes()).unwrap().columns();
    fuzz_text(&["s.city DESC NULLS FIRST", "bucket(16, id) asc", "day(ts) nulls last"], |term| {
        let order = SortOrder::parse(&[term.into()], &columns)?;
        assert_eq!(SortOrder::parse(&order.terms(&columns.0), &columns).unwrap(), order);
        Ok::<_, Error>(())
    });
}
