//! Columns, for people.

use amoro_api::arrow_schema::{Field, Schema};
use amoro_api::internal::spelling::type_name;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Column {
    name: String,
    /// Such as `BIGINT` or `ARRAY<STRING>`.
    r#type: String,
    nullable: bool,
}

pub(crate) fn describe(schema: &Schema) -> Vec<Column> {
    let column = |field: &Field| Column {
        name: field.name().clone(),
        r#type: type_name(field),
        nullable: field.is_nullable(),
    };
    schema.fields().iter().map(|field| column(field)).collect()
}
