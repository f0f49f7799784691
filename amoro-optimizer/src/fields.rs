//! Arrow fields that carry field ids, which is how columns are told apart across schema changes.

pub use amoro_api::internal::spelling::{as_uuid, is_uuid};
use std::sync::Arc;

use amoro_api::internal::did_you_mean;
use amoro_api::{Error, Result};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

const INT96: &str = "amoro:int96";
const DECIMAL_BYTES: &str = "amoro:decimal-bytes";
const MAX_DEPTH: usize = 32;

/// The field's id, if it has one.
pub fn field_id(field: &Field) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

/// Gives a field an id.
pub fn with_field_id(mut field: Field, id: i32) -> Field {
    field.metadata_mut().insert(PARQUET_FIELD_ID_META_KEY.into(), id.to_string());
    field
}

/// A struct's members, a list's element, or a map's key and value.
pub fn children(field: &Field) -> Vec<FieldRef> {
    use DataType::*;
    match field.data_type() {
        Struct(members) => members.to_vec(),
        List(element)
        | LargeList(element)
        | FixedSizeList(element, _)
        | ListView(element)
        | LargeListView(element) => vec![element.clone()],
        Map(entries, _) => children(entries),
        _ => Vec::new(),
    }
}

/// The same field around other [`children`].
pub fn with_children(field: &Field, mut children: Vec<FieldRef>) -> Field {
    let data_type = match field.data_type() {
        DataType::Struct(_) => DataType::Struct(children.into()),
        DataType::List(_) => DataType::List(children.remove(0)),
        DataType::Map(entries, sorted) => {
            DataType::Map(Arc::new(with_children(entries, children)), *sorted)
        }
        other => other.clone(),
    };
    field.clone().with_data_type(data_type)
}

/// The top-level field that leads through structs to field `id`, with all other members cut away.
pub fn path_to(fields: &Fields, id: i32) -> Option<FieldRef> {
    fields.iter().find_map(|field| match field.data_type() {
        _ if field_id(field) == Some(id) => Some(field.clone()),
        DataType::Struct(members) => {
            Some(Arc::new(with_children(field, vec![path_to(members, id)?])))
        }
        _ => None,
    })
}

/// The values of field `id` within a column or its structs, null wherever a struct above is.
pub fn values_of(fields: &Fields, columns: &[ArrayRef], id: i32) -> Option<ArrayRef> {
    fields.iter().zip(columns).find_map(|(field, column)| match field.data_type() {
        _ if field_id(field) == Some(id) => Some(column.clone()),
        DataType::Struct(members) => {
            let values = values_of(members, column.as_struct_opt()?.columns(), id)?;
            let nulls = NullBuffer::union(column.nulls(), values.nulls());
            values.to_data().into_builder().nulls(nulls).build().ok().map(make_array)
        }
        _ => None,
    })
}

/// The top-level columns with these names, in that order.
pub fn select<S: AsRef<str>>(schema: &Schema, names: &[S]) -> Result<SchemaRef> {
    let find = |name: &S| {
        let name = name.as_ref();
        schema.fields().find(name).map(|(_, field)| field.clone()).ok_or_else(|| {
            let hint = did_you_mean(name, schema.fields().iter().map(|field| field.name()));
            Error::invalid(format!("the table has no column `{name}`{hint}"))
        })
    };
    Ok(Arc::new(Schema::new(names.iter().map(find).collect::<Result<Vec<_>>>()?)))
}

/// A user's columns with fresh ids from 0, each in the nearest type that can be written.
pub fn storable(schema: &Schema) -> Result<SchemaRef> {
    Ok(Arc::new(Schema::new(storable_members(schema.fields(), &mut (0..), 0)?)))
}

type Ids = std::ops::RangeFrom<i32>;

fn storable_members(fields: &Fields, ids: &mut Ids, depth: usize) -> Result<Fields> {
    let mut names = std::collections::HashSet::new();
    if let Some(twice) = fields.iter().find(|field| !names.insert(field.name())) {
        return Err(Error::invalid(format!("two columns are named `{}`", twice.name())));
    }
    if fields.is_empty() {
        return Err(Error::invalid("a table or a struct needs at least one column"));
    }
    let member = |field: &FieldRef| {
        let stored = storable_field(field, field.name(), ids, depth);
        stored.map_err(|e| e.context(format!("column `{}`", field.name())))
    };
    fields.iter().map(member).collect()
}

fn storable_field(field: &Field, name: &str, ids: &mut Ids, depth: usize) -> Result<Field> {
    use DataType::*;
    if depth > MAX_DEPTH {
        return Err(Error::invalid(format!("it is nested deeper than {MAX_DEPTH} levels")));
    }
    if let Dictionary(_, values) = field.data_type() {
        return storable_field(
            &field.clone().with_data_type(*values.clone()),
            name,
            ids,
            depth + 1,
        );
    }
    let (id, parts) = (ids.next().unwrap_or_default(), children(field));
    let mut part = |at: usize, name| storable_field(&parts[at], name, ids, depth + 1);
    let data_type = match field.data_type() {
        Struct(members) => Struct(storable_members(members, ids, depth + 1)?),
        Map(..) => map_of(part(0, "key")?, part(1, "value")?),
        _ if !parts.is_empty() => List(part(0, "element")?.into()),
        Int8 | Int16 | UInt8 | UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale)
            if *digits <= 38 && *scale >= 0 =>
        {
            Decimal128(*digits, *scale)
        }
        Date64 => Date32,
        Time32(_) => Time64(TimeUnit::Microsecond),
        Timestamp(unit, zone) => {
            Timestamp((*unit).max(TimeUnit::Millisecond), zone.as_ref().map(|_| "UTC".into()))
        }
        LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        plain @ (Boolean | Int32 | Int64 | Float32 | Float64 | Date32 | Time64(_) | Utf8
        | Binary) => plain.clone(),
        other => {
            return Err(Error::invalid(format!(
                "the type {other} cannot be stored; cast it first"
            )));
        }
    };
    Ok(with_field_id(Field::new(name, data_type, field.is_nullable()), id))
}

/// The type of a map, as Parquet names its parts.
pub fn map_of(key: Field, value: Field) -> DataType {
    let pair = vec![key.with_nullable(false), value];
    DataType::Map(Field::new_struct("key_value", pair, false).into(), false)
}

/// In words, what makes `new` of `old`. Columns are told apart by id.
pub fn differences(old: &Fields, new: &Fields) -> Vec<String> {
    let twin = |fields: &Fields, of: &Field| {
        fields.iter().find(|field| field_id(field) == field_id(of)).cloned()
    };
    let dropped = old.iter().filter(|field| twin(new, field).is_none());
    let mut changes: Vec<_> =
        dropped.map(|field| format!("drop column {}", field.name())).collect();
    for field in new {
        let (name, Some(before)) = (field.name(), twin(old, field)) else {
            changes.push(format!("add column {}", field.name()));
            continue;
        };
        if before.name() != name {
            changes.push(format!("rename column {} to {name}", before.name()));
        }
        if field.data_type().is_nested() {
            let inner = differences(&children(&before).into(), &children(field).into());
            changes.extend(inner.into_iter().map(|change| format!("{change} in {name}")));
        } else if before.data_type() != field.data_type() {
            changes.push(format!(
                "change column {name} from {} to {}",
                before.data_type(),
                field.data_type()
            ));
        }
        if before.is_nullable() != field.is_nullable() {
            let verb = if field.is_nullable() { "allow" } else { "forbid" };
            changes.push(format!("{verb} nulls in column {name}"));
        }
    }
    changes
}

/// Marks a field of timestamps to be written as Parquet's old type INT96.
pub fn as_int96(mut field: Field) -> Field {
    field.metadata_mut().insert(INT96.into(), String::new());
    field
}

pub(crate) fn is_int96(field: &Field) -> bool {
    field.metadata().contains_key(INT96)
}

/// Marks a field of decimals to be written as this many bytes, or as bytes of no fixed length,
/// even where an integer would hold it.
pub fn as_decimal_bytes(mut field: Field, width: Option<usize>) -> Field {
    field
        .metadata_mut()
        .insert(DECIMAL_BYTES.into(), width.map_or(String::new(), |width| width.to_string()));
    field
}

/// The fewest bytes that hold any decimal of this many digits.
pub fn decimal_size(digits: u8) -> usize {
    (1..16).find(|bytes| 10i128.pow(digits.min(38).into()) <= 1 << (8 * bytes - 1)).unwrap_or(16)
}

pub(crate) fn decimal_bytes(field: &Field) -> Option<Option<usize>> {
    field.metadata().get(DECIMAL_BYTES).map(|width| width.parse().ok())
}
