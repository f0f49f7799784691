use amoro_api::{Error, NewTable, Properties, Property, Result, Settings};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::fields::{children, field_id, map_of, storable, with_field_id};
use crate::sweep::{EXPIRY_ENABLED, KEEP_COUNT, KEEP_DURATION, OrphanRules};
use crate::{POLICY_PROPERTIES, Policy, SCHEDULING_PROPERTIES, TARGET_SIZE};

/// Far above any plain type's name. Arrow's parser of names has no limit on nesting.
const MAX_TYPE_BYTES: usize = 128;

/// What never changes about a table: its columns and properties. Its format stores it through serde.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub(super) format: String,
    pub(super) id: String,
    columns: Vec<Column>,
    pub(super) properties: Properties,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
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
    let own = [TARGET_SIZE, Property::GC_ENABLED, EXPIRY_ENABLED, KEEP_DURATION, KEEP_COUNT];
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
        let schema = Schema::new(Column::fields(&self.columns)?);
        // Two columns with one id, for one, would both be read from the same stored column.
        storable(&schema).ok().filter(|checked| **checked == schema).ok_or_else(|| {
            Error::corrupt("the columns in the table's definition are damaged or too new")
        })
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

    fn plain_type(&self) -> Result<DataType> {
        let Self { name, kind, .. } = self;
        let parsed = (kind.len() <= MAX_TYPE_BYTES).then(|| kind.parse().ok()).flatten();
        parsed.ok_or_else(|| {
            Error::unsupported(format!("`{name}` has the unknown type {kind:.MAX_TYPE_BYTES$}"))
        })
    }

    fn fields(columns: &[Self]) -> Result<Vec<Field>> {
        let field = |column: &Self| {
            let data_type = match (column.kind.as_str(), &Self::fields(&column.parts)?[..]) {
                ("Struct", members) => DataType::Struct(members.to_vec().into()),
                ("List", [element]) => DataType::List(element.clone().into()),
                ("Map", [key, value]) => map_of(key.clone(), value.clone()),
                _ => column.plain_type()?,
            };
            Ok(with_field_id(Field::new(&column.name, data_type, column.nullable), column.id))
        };
        columns.iter().map(field).collect()
    }
}

#[cfg(test)]
mod tests {
    use amoro_fuzz::{fuzz, refusal};
    use arrow_schema::TimeUnit;

    use super::*;

    fn table() -> NewTable {
        let field = |name, kind| Field::new(name, kind, true);
        let time = field("at", DataType::Timestamp(TimeUnit::Second, Some("+02:00".into())));
        let tags = map_of(field("k", DataType::LargeUtf8), field("v", DataType::UInt64));
        let coded = DataType::Dictionary(DataType::Int8.into(), DataType::Utf8.into());
        let columns = vec![
            Field::new("n", DataType::Int16, false),
            field("events", DataType::new_large_list(DataType::Struct(vec![time].into()), true)),
            field("tags", tags),
            field("coded", coded),
            field("time", DataType::Time32(TimeUnit::Second)),
        ];
        NewTable::new("log", Schema::new(columns).into()).with_property(TARGET_SIZE.key(), "1MiB")
    }

    fn stored() -> String {
        serde_json::to_string(&Definition::new(&table()).unwrap()).unwrap()
    }

    fn read(json: &[u8]) -> Result<SchemaRef> {
        let definition = serde_json::from_slice::<Definition>(json);
        definition.map_err(|e| Error::corrupt(e.to_string()))?.schema()
    }

    #[test]
    fn columns_come_back_as_they_were_stored() {
        assert_eq!(read(stored().as_bytes()).unwrap(), storable(&table().schema).unwrap());
    }

    #[test]
    fn columns_that_no_release_has_written_are_refused() {
        for (old, new, reason) in [
            (r#""id":1,"#, r#""id":0,"#, "damaged or too new"),
            ("Int32", "FixedSizeBinary(4)", "damaged or too new"),
            (r#""id":1,"#, r#""id":1,"default":5,"#, "unknown field `default`"),
            ("Int32", &"List(".repeat(100_000), "unknown type List("),
        ] {
            let error = refusal(stored().replace(old, new).as_bytes(), read).to_string();
            assert!(error.contains(reason), "{error}");
        }
    }

    #[test]
    fn fuzz_definitions() {
        fuzz(&[stored()], read);
    }
}
