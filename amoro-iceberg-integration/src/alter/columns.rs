//! Schema evolution. It changes the JSON in place, so that docs and defaults stay.

use amoro_api::{Error, Result, did_you_mean};
use amoro_optimizer::fields::{children, field_id};
use arrow_schema::{DataType, Field, FieldRef};
use serde_json::{Value, json};

use crate::metadata::{Edit, Metadata};
use crate::schema::{SchemaWriter, all_fields};
use crate::settings::PER_COLUMN;

/// A column at any depth.
fn find(metadata: &Metadata, name: &str) -> Result<(i32, FieldRef)> {
    let all = all_fields(metadata.schema.arrow.fields());
    let found = all
        .iter()
        .find(|(known, _)| known == name)
        .and_then(|(_, field)| Some((field_id(field)?, field.clone())));
    found.ok_or_else(|| {
        Error::invalid(format!(
            "there is no column `{name}`{}",
            did_you_mean(name, all.iter().map(|(known, _)| known))
        ))
    })
}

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
    schema["schema-id"] =
        metadata.schemas.iter().map(|schema| schema.id.saturating_add(1)).max().into();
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
        Some(parent) => {
            holder(schema, find(metadata, parent)?.0).map(|(holder, slot)| &mut holder[slot])
        }
        None => Some(schema),
    };
    parent
        .and_then(|parent| parent.get_mut("fields")?.as_array_mut())
        .ok_or_else(|| not_a_member(name))
}

fn check_free(
    metadata: &Metadata,
    siblings: &[Value],
    name: &str,
    except: Option<i32>,
) -> Result<()> {
    let clashes = |field: &Value| {
        field["name"].as_str().is_some_and(|known| known.eq_ignore_ascii_case(name))
            && field["id"] != json!(except)
    };
    let names_partition = metadata
        .default_spec
        .spec
        .fields
        .iter()
        .any(|field| field.name == name && Some(field.source_id) != except);
    if name.trim().is_empty() || names_partition || siblings.iter().any(clashes) {
        return Err(Error::invalid(format!("the name `{name}` is empty or taken")));
    }
    Ok(())
}

/// Java refuses to change the properties of a table that has some for a missing column.
fn move_properties(
    edit: &mut Edit,
    metadata: &Metadata,
    name: &str,
    to: Option<&str>,
) -> Result<()> {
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
    evolve(edit, metadata, |schema, writer| {
        let siblings = siblings(schema, metadata, name, last)?;
        check_free(metadata, siblings, last, None)?;
        siblings.push(
            writer.struct_json(&[field.clone().with_name(last).into()], 0)?["fields"][0].take(),
        );
        Ok(())
    })
}

pub(super) fn remove(edit: &mut Edit, metadata: &Metadata, name: &str) -> Result<()> {
    let (id, field) = find(metadata, name)?;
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
    let (id, field) = find(metadata, name)?;
    evolve(edit, metadata, |schema, _| {
        let siblings = siblings(schema, metadata, name, field.name())?;
        check_free(metadata, siblings, to, Some(id))?;
        siblings
            .iter_mut()
            .filter(|sibling| sibling["id"] == id)
            .for_each(|column| column["name"] = to.into());
        Ok(())
    })?;
    move_properties(
        edit,
        metadata,
        name,
        Some(&format!("{}{to}", &name[..name.len() - field.name().len()])),
    )
}

pub(super) fn widen(edit: &mut Edit, metadata: &Metadata, name: &str, to: &DataType) -> Result<()> {
    use DataType::*;
    let (id, field) = find(metadata, name)?;
    let is_wider = match (field.data_type(), to) {
        (Int32, Int64) | (Float32, Float64) | (Null, _) => true,
        (Decimal128(precision, scale), Decimal128(wider, same)) => {
            wider >= precision && scale == same
        }
        // The buckets and values of such partitions would change.
        (Date32, Timestamp(_, None)) => {
            let mut partitions = metadata
                .specs
                .values()
                .flat_map(|bound| &bound.spec.fields)
                .filter(|field| field.source_id == id);
            metadata.has_lineage()
                && partitions.all(|field| {
                    ["year", "month", "day", "void"].contains(&field.transform.as_str())
                })
        }
        (same, to) if same == to => return Ok(()),
        _ => false,
    };
    let wider = Field::new(name, to.clone(), true);
    if !is_wider || !children(&wider).is_empty() {
        return Err(Error::invalid(format!(
            "`{name}` has type {}, which this table cannot widen to {to}",
            field.data_type()
        )));
    }
    evolve(edit, metadata, |schema, writer| {
        let (holder, slot) = holder(schema, id)
            .filter(|(_, slot)| *slot != "key")
            .ok_or_else(|| not_a_member(name))?;
        if *field.data_type() == Date32
            && ["initial-default", "write-default"].iter().any(|key| !holder[key].is_null())
        {
            return Err(Error::unsupported(format!(
                "`{name}` has a default, which cannot be widened"
            )));
        }
        holder[slot] = writer.type_json(&wider, 0)?;
        Ok(())
    })
}

pub(super) fn allow_nulls(edit: &mut Edit, metadata: &Metadata, name: &str) -> Result<()> {
    let (id, field) = find(metadata, name)?;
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
