//! Schema evolution. It changes the JSON in place, so that docs and defaults stay.

use amoro_api::{Error, Result};
use amoro_optimizer::MappedName;
use amoro_optimizer::fields::{children, field_id};
use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use serde_json::{Value, json};

use crate::actions::DATA_FIELD;
use crate::metadata::{Edit, Metadata, NAME_MAPPING};
use crate::schema::{SchemaWriter, all_fields};
use crate::settings::PER_COLUMN;

/// The JSON object that holds field `id`, and the key of the field's type in it.
fn holder(json: &mut Value, id: i32) -> Option<(&mut Value, &'static str)> {
    let slots =
        [("id", "type"), ("element-id", "element"), ("key-id", "key"), ("value-id", "value")];
    if let Some((_, slot)) = slots.into_iter().find(|(key, _)| json[key] == id) {
        return Some((json, slot));
    }
    match json {
        Value::Array(members) => members.iter_mut().find_map(|member| holder(member, id)),
        Value::Object(parts) => {
            let is_part = |key: &str| ["fields", "type", "element", "key", "value"].contains(&key);
            parts.iter_mut().filter(|(key, _)| is_part(key)).find_map(|(_, part)| holder(part, id))
        }
        _ => None,
    }
}

/// Applies `change` to a copy of the schema, and makes that current unless it is the same.
fn evolve(
    edit: &mut Edit,
    metadata: &Metadata,
    change: impl FnOnce(&mut Value, &mut SchemaWriter) -> Result<()>,
) -> Result<()> {
    let mut writer = SchemaWriter {
        last_id: Some(metadata.raw.require("last-column-id")?),
        is_v3: metadata.has_lineage(),
    };
    let mut schema = metadata.schema.json.clone();
    change(&mut schema, &mut writer)?;
    if schema == metadata.schema.json {
        return Ok(());
    }
    schema["schema-id"] = metadata.next_schema_id()?.into();
    edit.set_schema(schema, writer.last_id.unwrap_or_default())
}

fn not_a_member(name: &str) -> Error {
    Error::invalid(format!("`{name}` is part of a list or a map, not a column of its own"))
}

/// The fields of the struct in which `name`, whose last part is `last`, is or would be.
fn siblings<'a>(
    schema: &'a mut Value,
    metadata: &Metadata,
    name: &'a str,
    last: &'a str,
) -> Result<&'a mut Vec<Value>> {
    let parent = match name.strip_suffix(last).and_then(|rest| rest.strip_suffix('.')) {
        Some(parent) => holder(schema, metadata.schema.columns().find_any(parent)?.0)
            .map(|(holder, slot)| &mut holder[slot]),
        None => Some(schema),
    };
    parent
        .and_then(|parent| parent.get_mut("fields")?.as_array_mut())
        .ok_or_else(|| not_a_member(name))
}

fn check_free(siblings: &[Value], name: &str, except: Option<i32>) -> Result<()> {
    let clashes = |field: &Value| {
        field["name"].as_str().is_some_and(|known| known.eq_ignore_ascii_case(name))
            && field["id"] != json!(except)
    };
    if name.trim().is_empty() || siblings.iter().any(clashes) {
        return Err(Error::invalid(format!(
            "a column cannot be named `{name}`: it is taken, in some case, or empty"
        )));
    }
    Ok(())
}

/// Lets files without field ids use the present names too. A name that is mapped keeps its field.
fn extend_name_mapping(edit: &mut Edit) -> Result<()> {
    fn extend(mapping: &mut Vec<MappedName>, fields: &[FieldRef]) {
        for field in fields {
            let is_free = !mapping.iter().any(|mapped| mapped.names.contains(field.name()));
            if is_free && !mapping.iter().any(|mapped| mapped.field_id == field_id(field)) {
                mapping.push(MappedName {
                    ignores_case: false,
                    field_id: field_id(field),
                    names: Vec::new(),
                    fields: Vec::new(),
                });
            }
            if let Some(mapped) =
                mapping.iter_mut().find(|mapped| mapped.field_id == field_id(field))
            {
                mapped.names.extend(is_free.then(|| field.name().clone()));
                extend(&mut mapped.fields, &children(field));
            }
        }
    }
    let metadata = edit.result()?;
    let mut mapping = metadata.name_mapping()?;
    if mapping.is_empty() {
        return Ok(());
    }
    extend(&mut mapping, metadata.schema.arrow.fields());
    edit.set_property(NAME_MAPPING, Some(json!(mapping).to_string()))
}

/// Java refuses to change the properties of a table that has some for a missing column.
fn move_properties(
    edit: &mut Edit,
    metadata: &Metadata,
    name: &str,
    to: Option<&str>,
) -> Result<()> {
    if metadata.properties.get(DATA_FIELD.key()).is_some_and(|column| column.trim() == name) {
        let to = to.ok_or_else(|| {
            Error::invalid(format!(
                "`{name}` cannot be dropped, since {} names it",
                DATA_FIELD.key()
            ))
        })?;
        edit.set_property(DATA_FIELD.key(), Some(to.into()))?;
    }
    for (prefix, (key, value)) in PER_COLUMN
        .iter()
        .flat_map(|property| std::iter::repeat(property.key()).zip(&metadata.properties))
    {
        let below = key.strip_prefix(prefix).and_then(|column| column.strip_prefix(name));
        if let Some(below) = below.filter(|below| below.is_empty() || below.starts_with('.')) {
            edit.set_property(key, None)?;
            to.iter().try_for_each(|to| {
                edit.set_property(&format!("{prefix}{to}{below}"), Some(value.clone()))
            })?;
        }
    }
    Ok(())
}

pub(super) fn add(edit: &mut Edit, metadata: &Metadata, field: &Field) -> Result<()> {
    let (name, last) = (field.name(), field.name().rsplit('.').next().unwrap_or_default());
    if !field.is_nullable() {
        return Err(Error::invalid(format!(
            "`{name}` must allow nulls, since older rows have no value for it"
        )));
    }
    let has_nanos = |(_, part): &(String, FieldRef)| {
        matches!(part.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _))
    };
    if !metadata.has_lineage() && all_fields(&[field.clone().into()]).iter().any(has_nanos) {
        return Err(Error::invalid(format!("`{name}` has nanoseconds, which need format v3")));
    }
    evolve(edit, metadata, |schema, writer| {
        let siblings = siblings(schema, metadata, name, last)?;
        check_free(siblings, last, None)?;
        siblings.push(
            writer.struct_json(&[field.clone().with_name(last).into()], 0)?["fields"][0].take(),
        );
        Ok(())
    })?;
    extend_name_mapping(edit)
}

pub(super) fn remove(edit: &mut Edit, metadata: &Metadata, name: &str) -> Result<()> {
    let (id, field) = metadata.schema.columns().find_any(name)?;
    let ids: Vec<_> = all_fields(std::slice::from_ref(&field))
        .iter()
        .filter_map(|(_, field)| field_id(field))
        .collect();
    // Engines cannot read the manifests of a spec whose column is gone.
    let partitioned = metadata
        .specs
        .values()
        .flat_map(|bound| &bound.spec.fields)
        .map(|field| (field.source_id, "a present or earlier partitioning"));
    let sorted = metadata.sort_order.fields.iter().map(|field| (field.source_id, "the sort order"));
    let mut uses = metadata
        .schema
        .identifier_ids
        .iter()
        .map(|id| (*id, "the key"))
        .chain(partitioned)
        .chain(sorted);
    if let Some((_, user)) = uses.find(|(id, _)| ids.contains(id)) {
        return Err(Error::invalid(format!("`{name}` cannot be dropped, since {user} uses it")));
    }
    evolve(edit, metadata, |schema, _| {
        let siblings = siblings(schema, metadata, name, field.name())?;
        siblings.retain(|sibling| sibling["id"] != id);
        if siblings.is_empty() {
            Err(Error::invalid(format!("`{name}` is the last column of its table or struct")))
        } else {
            Ok(())
        }
    })?;
    move_properties(edit, metadata, name, None)
}

pub(super) fn rename(edit: &mut Edit, metadata: &Metadata, name: &str, to: &str) -> Result<()> {
    let (id, field) = metadata.schema.columns().find_any(name)?;
    evolve(edit, metadata, |schema, _| {
        let siblings = siblings(schema, metadata, name, field.name())?;
        check_free(siblings, to, Some(id))?;
        siblings
            .iter_mut()
            .filter(|sibling| sibling["id"] == id)
            .for_each(|column| column["name"] = to.into());
        Ok(())
    })?;
    extend_name_mapping(edit)?;
    move_properties(
        edit,
        metadata,
        name,
        Some(&format!("{}{to}", &name[..name.len() - field.name().len()])),
    )
}

pub(super) fn widen(edit: &mut Edit, metadata: &Metadata, name: &str, to: &DataType) -> Result<()> {
    use DataType::*;
    let (id, field) = metadata.schema.columns().find_any(name)?;
    // Format v3 lets a date become a timestamp too, but Java would misread its bounds.
    let is_wider = match (field.data_type(), to) {
        (Int32, Int64) | (Float32, Float64) | (Null, _) => true,
        (Decimal128(precision, scale), Decimal128(wider, same)) => {
            wider >= precision && scale == same
        }
        (same, to) if same == to => return Ok(()),
        _ => false,
    };
    let wider = Field::new(name, to.clone(), true);
    if !is_wider || !children(&wider).is_empty() {
        return Err(Error::invalid(format!(
            "this table cannot widen `{name}` so; int becomes long, float becomes double, and a decimal more precise"
        )));
    }
    evolve(edit, metadata, |schema, writer| {
        let (holder, slot) = holder(schema, id)
            .filter(|(_, slot)| *slot != "key")
            .ok_or_else(|| not_a_member(name))?;
        holder[slot] = writer.type_json(&wider, 0)?;
        Ok(())
    })
}

pub(super) fn allow_nulls(edit: &mut Edit, metadata: &Metadata, name: &str) -> Result<()> {
    let (id, field) = metadata.schema.columns().find_any(name)?;
    if all_fields(&[field])
        .iter()
        .filter_map(|(_, field)| field_id(field))
        .any(|id| metadata.schema.identifier_ids.contains(&id))
    {
        return Err(Error::invalid(format!("`{name}` is part of the key, so it cannot be null")));
    }
    evolve(edit, metadata, |schema, _| {
        let (holder, slot) = holder(schema, id)
            .filter(|(_, slot)| *slot != "key")
            .ok_or_else(|| not_a_member(name))?;
        holder[if slot == "type" { "required".into() } else { format!("{slot}-required") }] =
            false.into();
        Ok(())
    })
}
