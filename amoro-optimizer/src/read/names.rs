//! Gives ids to the columns of files that have none.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields};

use crate::fields::{children, field_id, with_children, with_field_id};

/// The id for the columns with one of these names.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct MappedName {
    /// `None` marks a column that the table does not use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field_id: Option<i32>,
    /// A list's child is named `element`, and a map's are `key` and `value`.
    #[serde(default)]
    pub names: Vec<String>,
    /// The same for its children.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<MappedName>,
    /// The names match in any case, as Hive's do.
    #[serde(skip)]
    pub ignores_case: bool,
}

impl MappedName {
    /// The names that a field and its parts have now.
    pub fn of(field: &FieldRef) -> Self {
        let fields = children(field).iter().map(Self::of).collect();
        let names = vec![field.name().clone()];
        Self { field_id: field_id(field), names, fields, ignores_case: false }
    }

    /// Sets [`ignores_case`](Self::ignores_case) at every depth.
    #[must_use]
    pub fn in_any_case(self) -> Self {
        let fields = self.fields.into_iter().map(Self::in_any_case).collect();
        Self { fields, ignores_case: true, ..self }
    }
}

fn null_as_empty<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<MappedName>, D::Error> {
    <Option<_> as serde::Deserialize>::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub(super) fn find_name<'a>(mapping: &'a [MappedName], name: &str) -> Option<&'a MappedName> {
    mapping.iter().find(|mapped| {
        let is_same = |known: &String| {
            known == name || (mapped.ignores_case && known.eq_ignore_ascii_case(name))
        };
        mapped.names.iter().any(is_same)
    })
}

/// With `overrides`, the names win over any ids that the fields have.
pub(crate) fn mapped(fields: &Fields, names: &[MappedName], overrides: bool) -> Fields {
    fields.iter().map(|field| with_mapped_ids(field, field.name(), names, overrides)).collect()
}

fn with_mapped_ids(field: &Field, name: &str, mapping: &[MappedName], overrides: bool) -> FieldRef {
    let Some(mapped) = find_name(mapping, name) else {
        return Arc::new(if overrides { with_field_id(field.clone(), -1) } else { field.clone() });
    };
    let child = |(at, child): (usize, &FieldRef)| {
        let name = match field.data_type() {
            DataType::List(_) => "element",
            DataType::Map(..) => ["key", "value"][at.min(1)],
            _ => child.name(),
        };
        with_mapped_ids(child, name, &mapped.fields, overrides)
    };
    let field = with_children(field, children(field).iter().enumerate().map(child).collect());
    // A column that is mapped to no id is known to be unused; -1 matches no field.
    Arc::new(if field_id(&field).is_some() && !overrides {
        field
    } else {
        with_field_id(field, mapped.field_id.unwrap_or(-1))
    })
}
