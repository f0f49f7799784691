//! The columns that we add to a table's own.

use std::sync::Arc;

use amoro_optimizer::fields::with_field_id;
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};

pub(crate) const OFFSET: &str = "_file_offset";
const OFFSET_ID: i32 = 2_147_482_645;
/// For a column that is never stored. No table has one with this id.
pub(crate) const SPARE_ID: i32 = 2_147_482_644;

/// The last column of a change file, which orders its writer's records.
pub(crate) fn offset_field() -> FieldRef {
    with_field_id(Field::new(OFFSET, DataType::Int64, true), OFFSET_ID).into()
}

pub(crate) fn change_file_schema(table: &Schema) -> SchemaRef {
    Arc::new(Schema::new([&table.fields()[..], &[offset_field()]].concat()))
}
