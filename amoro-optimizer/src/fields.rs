//! Arrow fields that carry field ids, which is how columns are told apart across schema changes.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, FieldRef, Fields};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

const EXTENSION_NAME: &str = "ARROW:extension:name";
const UUID: &str = "arrow.uuid";

/// The field's id, if it has one.
pub fn field_id(field: &Field) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

/// Gives a field an id.
pub fn with_field_id(mut field: Field, id: i32) -> Field {
    field.metadata_mut().insert(PARQUET_FIELD_ID_META_KEY.into(), id.to_string());
    field
}

/// Whether the field has Arrow's extension type for UUIDs.
pub fn is_uuid(field: &Field) -> bool {
    field.metadata().get(EXTENSION_NAME).is_some_and(|name| name == UUID)
}

/// Marks a field of 16 bytes as a UUID.
pub fn as_uuid(mut field: Field) -> Field {
    field.metadata_mut().insert(EXTENSION_NAME.into(), UUID.into());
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
pub(crate) fn with_children(field: &Field, mut children: Vec<FieldRef>) -> Field {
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
