//! Columns, for people.

use amoro_api::arrow_schema::{Field, Schema};
use serde::Serialize;
use utoipa::ToSchema;

/// Hive's word for a null in a partition column.
pub(crate) const NULL_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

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
        r#type: amoro_sql::type_name(field),
        nullable: field.is_nullable(),
    };
    schema.fields().iter().map(|field| column(field)).collect()
}
