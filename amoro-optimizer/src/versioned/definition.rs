use std::sync::Arc;

use amoro_api::{Error, NewTable, Properties, Property, Result, Settings};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::fields::{children, field_id, map_of, storable, with_field_id};
use crate::sweep::{EXPIRY_ENABLED, GC_ENABLED, KEEP_COUNT, KEEP_DURATION, OrphanRules};
use crate::{POLICY_PROPERTIES, Policy, SCHEDULING_PROPERTIES, TARGET_SIZE};

/// What never changes about a table. Its format stores it, in any form that serde writes.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub(super) format: String,
    pub(super) id: String,
    columns: Vec<Column>,
    pub(super) properties: Properties,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Column {
    id: i32,
    name: String,
    #[serde(rename = "type")]
    kind: String,
    nullable: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    parts: Vec<Column>,
}

pub(super) fn known_properties() -> Vec<Property> {
    let own = [TARGET_SIZE, GC_ENABLED, EXPIRY_ENABLED, KEEP_DURATION, KEEP_COUNT];
    [&own, POLICY_PROPERTIES, SCHEDULING_PROPERTIES, OrphanRules::PROPERTIES].concat()
}

impl Definition {
    /// Checks a table that is to be created. It can have no key, partitioning or sort order.
    pub fn new(table: &NewTable) -> Result<Self> {
        let asked = [
            ("key", &table.key),
            ("partitioning", &table.partitioning),
            ("sort order", &table.sort_order),
        ];
        if let Some((what, _)) = asked.iter().find(|(_, given)| !given.is_empty()) {
            return Err(Error::unsupported(format!(
                "a {} table has no {what}; leave it out",
                table.format
            )));
        }
        Property::check_all(&known_properties(), &table.properties)?;
        let settings =
            Settings::new(Properties::new(), table.properties.clone(), Properties::new());
        Policy::new(&settings, &TARGET_SIZE)?;
        Ok(Self {
            format: table.format.to_lowercase(),
            id: uuid::Uuid::new_v4().to_string(),
            columns: storable(&table.schema)?
                .fields()
                .iter()
                .map(|field| Column::new(field))
                .collect(),
            properties: table.properties.clone(),
        })
    }

    pub(super) fn schema(&self) -> Result<SchemaRef> {
        Ok(Arc::new(Schema::new(Column::fields(&self.columns)?)))
    }
}

impl Column {
    fn new(field: &Field) -> Self {
        let kind = match field.data_type() {
            DataType::Struct(_) => "Struct".into(),
            DataType::List(_) => "List".into(),
            DataType::Map(..) => "Map".into(),
            leaf => leaf.to_string(),
        };
        let parts = children(field).iter().map(|part| Self::new(part)).collect();
        let id = field_id(field).unwrap_or_default();
        Self { id, name: field.name().clone(), kind, nullable: field.is_nullable(), parts }
    }

    fn fields(columns: &[Self]) -> Result<Vec<Field>> {
        let field = |column: &Self| {
            let data_type = match (column.kind.as_str(), &Self::fields(&column.parts)?[..]) {
                ("Struct", members) => DataType::Struct(members.to_vec().into()),
                ("List", [element]) => DataType::List(element.clone().into()),
                ("Map", [key, value]) => map_of(key.clone(), value.clone()),
                (leaf, _) => leaf.parse().map_err(|_| {
                    Error::unsupported(format!("`{}` has the unknown type {leaf}", column.name))
                })?,
            };
            Ok(with_field_id(Field::new(&column.name, data_type, column.nullable), column.id))
        };
        columns.iter().map(field).collect()
    }
}
