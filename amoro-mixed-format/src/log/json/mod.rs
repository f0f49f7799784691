//! Rows as Amoro spells them in JSON.

mod decode;
mod encode;

pub(super) use decode::decode;
pub(super) use encode::row_writer;

#[cfg(test)]
mod tests {
    use amoro_api::{ChangeKind, Error, ErrorKind, Result};
    use amoro_optimizer::fields::map_of;
    use arrow_array::ArrayRef;
    use arrow_schema::TimeUnit::Microsecond;
    use arrow_schema::{DataType, Field, FieldRef};

    use super::*;
    use crate::log::message::{Message, header};

    fn field(name: &str, data_type: DataType) -> FieldRef {
        Field::new(name, data_type, true).into()
    }

    /// A value of each type.
    fn cases() -> Vec<(DataType, &'static str)> {
        use DataType::*;
        let map = map_of(Field::new("key", Int32, false), Field::new("value", Float64, true));
        vec![
            (Boolean, "true"),
            (Int64, "-9223372036854775808"),
            (Float32, "0.1"),
            (Float64, r#""-Infinity""#),
            (Float64, r#""NaN""#),
            (Decimal128(38, 2), "123456789012345678901234567890123456.70"),
            (Utf8, r#""null \"é\"\n""#),
            (Binary, r#""AQL/""#),
            (FixedSizeBinary(2), r#""AQI=""#),
            (Date32, r#""0001-01-31""#),
            (Time64(Microsecond), r#""23:00:10.5""#),
            (Timestamp(Microsecond, None), r#""2024-01-01 00:00:10""#),
            (Timestamp(Microsecond, Some("+00:00".into())), r#""9999-12-31T23:59:59.00012Z""#),
            (List(field("element", Utf8)), r#"["a",null]"#),
            (Struct(vec![field("a\"", Int32), field("b", Date32)].into()), r#"{"a\"":1,"b":null}"#),
            (map, r#"{"2":1.5,"1":null}"#),
        ]
    }

    fn message(row: &str) -> Vec<u8> {
        [&header(*b"a1b2", 1, Some(ChangeKind::Insert)), row.as_bytes()].concat()
    }

    fn read(fields: &[FieldRef], bytes: &[u8]) -> Result<Vec<ArrayRef>> {
        let message = Message::parse(&bytes.to_vec().into());
        decode(fields, &[message.ok_or_else(|| Error::invalid("it is foreign"))?])
    }

    #[test]
    fn fuzz_messages() {
        let (mut fields, mut members) = (Vec::new(), Vec::new());
        for (at, (data_type, value)) in cases().into_iter().enumerate() {
            fields.push(field(&at.to_string(), data_type));
            members.push(format!(r#""{at}":{value}"#));
        }
        let rows = members.iter().cloned().chain([members.join(",")]);
        let samples = Vec::from_iter(rows.map(|row| message(&format!("{{{row}}}"))));
        amoro_fuzz::fuzz(&samples, |bytes| {
            row_writer(&fields, &read(&fields, bytes)?)?(0, &mut Vec::new())
        });
    }

    #[test]
    fn nesting_beyond_the_tables_is_never_followed() {
        let deep = "[".repeat(200_000) + &"]".repeat(200_000);
        let fields = [field("c", DataType::List(field("element", DataType::Int32)))];
        let error = amoro_fuzz::refusal(&message(&format!(r#"{{"c":{deep}}}"#)), |bytes| {
            read(&fields, bytes)
        });
        assert_eq!(error.kind(), ErrorKind::Corrupt);
        assert!(read(&fields, &message(&format!(r#"{{"other":{deep}}}"#))).unwrap()[0].is_null(0));
    }

    #[test]
    fn rows_of_all_types_are_spelled_as_amoro_spells_them() {
        for (data_type, value) in cases() {
            let fields = [field("c", data_type)];
            let rows = ["null", value].map(|v| format!(r#"{{"c":{v}}}"#));
            let message =
                |row: String| Message { upstream: [0; 4], epoch: 1, kind: None, row: row.into() };
            let columns = decode(&fields, &rows.clone().map(message)).unwrap();
            for (at, row) in rows.iter().enumerate() {
                let mut out = Vec::new();
                row_writer(&fields, &columns).unwrap()(at, &mut out).unwrap();
                assert_eq!(String::from_utf8(out).unwrap(), *row);
            }
        }
    }
}
