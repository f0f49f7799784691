//! A column's default value, from a schema's JSON.

use amoro_optimizer::Scalar;
use arrow_schema::{DataType, TimeUnit};
use iceberg::spec::{Literal, PrimitiveLiteral, PrimitiveType, Type};
use serde_json::Value;

use super::primitive;

/// `None` if it is no value of the column's type, or one that we cannot carry.
pub(super) fn parse(value: &Value, iceberg_type: &Value, data_type: &DataType) -> Option<Scalar> {
    match (value, data_type) {
        (Value::Object(members), DataType::Struct(_)) => {
            members.is_empty().then_some(Scalar::Boolean(true))
        }
        (Value::String(text), DataType::Timestamp(TimeUnit::Nanosecond, _)) => {
            arrow_cast::parse::string_to_timestamp_nanos(text).ok().map(Scalar::Integer)
        }
        (Value::String(text), DataType::Decimal128(precision, scale)) => {
            unscaled(text, *precision, *scale).map(Scalar::Decimal)
        }
        _ => match primitive(iceberg_type)? {
            PrimitiveType::Decimal { .. } => None,
            other => scalar(&Literal::try_from_json(value.clone(), &Type::Primitive(other)).ok()??),
        },
    }
}

/// The libraries round or cut what does not fit, and one of them panics on it.
fn unscaled(text: &str, precision: u8, scale: i8) -> Option<i128> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let shift = i64::from(exponent.parse::<i32>().ok()?) + i64::from(scale) - fraction.len() as i64;
    let power = 10i128.checked_pow(shift.unsigned_abs().try_into().ok()?)?;
    let value = match shift {
        0.. => digits.checked_mul(power)?,
        _ => (digits % power == 0).then_some(digits / power)?,
    };
    (value.unsigned_abs() < 10u128.pow(precision.into())).then_some(value)
}

fn scalar(literal: &Literal) -> Option<Scalar> {
    Some(match literal.as_primitive_literal()? {
        PrimitiveLiteral::Boolean(value) => Scalar::Boolean(value),
        PrimitiveLiteral::Int(value) => Scalar::Integer(value.into()),
        PrimitiveLiteral::Long(value) => Scalar::Integer(value),
        PrimitiveLiteral::Float(value) => Scalar::float(value.0),
        PrimitiveLiteral::Double(value) => Scalar::float(value.0),
        PrimitiveLiteral::String(value) => Scalar::Text(value),
        PrimitiveLiteral::Binary(value) => Scalar::Bytes(value),
        PrimitiveLiteral::UInt128(value) => Scalar::Bytes(value.to_be_bytes().into()),
        _ => return None,
    })
}
