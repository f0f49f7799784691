//! Arrow's types as Parquet's.

use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_schema::{DataType, Field, TimeUnit};
use parquet::basic::{LogicalType, Repetition, TimeUnit as Unit, Type as Physical};
use parquet::schema::types::Type;

use super::repetition;
use crate::encode::fixed_width_decimal;
use crate::fields::{children, decimal_bytes, field_id, is_int96, is_uuid};

pub(super) fn unwritable(error: parquet::errors::ParquetError) -> Error {
    Error::unsupported("the schema cannot be written as Parquet").with_source(error)
}

pub(super) fn parquet_type(field: &Field, name: &str) -> Result<Arc<Type>> {
    let id = field_id(field).ok_or_else(|| Error::internal(format!("`{name}` has no field id")))?;
    let repetition = if field.is_nullable() { Repetition::OPTIONAL } else { Repetition::REQUIRED };
    let group = |logical, fields| {
        let builder = Type::group_type_builder(name).with_repetition(repetition).with_id(Some(id));
        builder.with_logical_type(logical).with_fields(fields).build()
    };
    let repeated = |name, fields| {
        let builder = Type::group_type_builder(name).with_repetition(Repetition::REPEATED);
        builder.with_fields(fields).build().map(|node| vec![Arc::new(node)]).map_err(unwritable)
    };
    let primitive = |physical, logical| {
        Type::primitive_type_builder(name, physical)
            .with_repetition(repetition)
            .with_id(Some(id))
            .with_logical_type(logical)
    };
    let unit = |unit: &TimeUnit| match unit {
        TimeUnit::Second => {
            Err(Error::unsupported(format!("`{name}`: Parquet has no unit of seconds")))
        }
        TimeUnit::Millisecond => Ok(Unit::MILLIS),
        TimeUnit::Microsecond => Ok(Unit::MICROS),
        TimeUnit::Nanosecond => Ok(Unit::NANOS),
    };
    let node = match field.data_type() {
        DataType::Struct(members) if !members.is_empty() => group(
            None,
            members
                .iter()
                .map(|member| parquet_type(member, member.name()))
                .collect::<Result<_>>()?,
        ),
        DataType::List(element) => group(
            Some(LogicalType::List),
            repeated("list", vec![parquet_type(element, "element")?])?,
        ),
        DataType::Map(..) => {
            let pair = children(field).into_iter().zip(["key", "value"]);
            let pair = pair.map(|(part, name)| parquet_type(&part, name)).collect::<Result<_>>()?;
            group(Some(LogicalType::Map), repeated("key_value", pair)?)
        }
        DataType::Boolean => primitive(Physical::BOOLEAN, None).build(),
        DataType::Int8 | DataType::Int16 => {
            let bit_width = if *field.data_type() == DataType::Int8 { 8 } else { 16 };
            primitive(Physical::INT32, Some(LogicalType::Integer { bit_width, is_signed: true }))
                .build()
        }
        DataType::Time32(time) => primitive(
            Physical::INT32,
            Some(LogicalType::Time { is_adjusted_to_u_t_c: true, unit: unit(time)? }),
        )
        .build(),
        DataType::Timestamp(..) if is_int96(field) => primitive(Physical::INT96, None).build(),
        DataType::Int32 => primitive(Physical::INT32, None).build(),
        DataType::Int64 => primitive(Physical::INT64, None).build(),
        DataType::Float32 => primitive(Physical::FLOAT, None).build(),
        DataType::Float64 => primitive(Physical::DOUBLE, None).build(),
        DataType::Date32 => primitive(Physical::INT32, Some(LogicalType::Date)).build(),
        DataType::Time64(time) => primitive(
            Physical::INT64,
            Some(LogicalType::Time { is_adjusted_to_u_t_c: false, unit: unit(time)? }),
        )
        .build(),
        DataType::Timestamp(time, zone) => {
            let logical =
                LogicalType::Timestamp { is_adjusted_to_u_t_c: zone.is_some(), unit: unit(time)? };
            primitive(Physical::INT64, Some(logical)).build()
        }
        DataType::Utf8 => primitive(Physical::BYTE_ARRAY, Some(LogicalType::String)).build(),
        DataType::Binary => primitive(Physical::BYTE_ARRAY, None).build(),
        DataType::FixedSizeBinary(width) if *width > 0 => {
            primitive(Physical::FIXED_LEN_BYTE_ARRAY, is_uuid(field).then_some(LogicalType::Uuid))
                .with_length(*width)
                .build()
        }
        DataType::Decimal128(precision, scale) => {
            let width = fixed_width_decimal(*precision);
            let precision = i32::from(*precision);
            let scale = i32::from(*scale);
            let logical = Some(LogicalType::Decimal { scale, precision });
            let fixed = |width: usize, logical| {
                primitive(Physical::FIXED_LEN_BYTE_ARRAY, logical).with_length(width as i32)
            };
            let builder = match (decimal_bytes(field), width) {
                (Some(None), _) => primitive(Physical::BYTE_ARRAY, logical),
                (Some(Some(width)), _) => fixed(width, logical),
                (None, 4) => primitive(Physical::INT32, logical),
                (None, 8) => primitive(Physical::INT64, logical),
                (None, _) => fixed(width, logical),
            };
            builder.with_precision(precision).with_scale(scale).build()
        }
        other => {
            return Err(Error::unsupported(format!(
                "`{name}` has type {other}, which cannot be written"
            )));
        }
    };
    node.map(Arc::new).map_err(unwritable)
}

pub(super) fn without_ids(node: &Type) -> parquet::errors::Result<Arc<Type>> {
    let (info, repeats) = (node.get_basic_info(), repetition(node));
    let logical = info.logical_type_ref().cloned();
    let bare = match node {
        Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => {
            Type::primitive_type_builder(info.name(), *physical_type)
                .with_repetition(info.repetition())
                .with_logical_type(logical)
                .with_length(*type_length)
                .with_precision(*precision)
                .with_scale(*scale)
                .build()
        }
        Type::GroupType { fields, .. } => {
            let fields = fields.iter().map(|field| without_ids(field)).collect::<Result<_, _>>()?;
            let group = Type::group_type_builder(info.name())
                .with_logical_type(logical)
                .with_fields(fields);
            repeats.into_iter().fold(group, |group, repeats| group.with_repetition(repeats)).build()
        }
    };
    bare.map(Arc::new)
}
