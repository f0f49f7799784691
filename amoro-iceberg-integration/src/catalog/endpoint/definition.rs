//! The rules for schemas, partition specs and sort orders without which engines fail on a table.
//! Only what a commit changes is judged, so that no table is locked by an older flaw.

use std::collections::{HashMap, HashSet};

use amoro_api::{Error, Result};
use amoro_optimizer::fields::{children, field_id, path_to};
use arrow_schema::{DataType, FieldRef};
use iceberg::spec::Transform;
use serde_json::Value;

use crate::metadata::{MAIN, Metadata};
use crate::partition::{FIRST_FIELD_ID, Spec};
use crate::schema::{TableSchema, all_fields};

/// Higher ids are those of metadata columns.
const MAX_FIELD_ID: i32 = i32::MAX - 200;
/// The types of v3 whose values we cannot carry, though a table may have them.
const OPAQUE_TYPES: [&str; 3] = ["variant", "geometry", "geography"];

/// The fields of a struct, a spec or an order, all of which are objects.
pub(super) fn fields(holder: &mut Value) -> Result<&mut Vec<Value>> {
    let fields = holder.get_mut("fields").and_then(Value::as_array_mut);
    let fields = fields.filter(|fields| fields.iter().all(Value::is_object));
    fields.ok_or_else(|| Error::invalid("`fields` must be a list of objects"))
}

/// Returns the highest field id.
pub(super) fn check_schema(json: &Value, version: u8) -> Result<i32> {
    let schema = TableSchema::parse(json.clone())?;
    if json["type"] != "struct" {
        return Err(Error::invalid("a schema's type is `struct`"));
    }
    check_members(&schema, json, schema.arrow.fields(), version)?;
    let (all, mut names) = (all_fields(schema.arrow.fields()), HashSet::new());
    if let Some((name, _)) = all.iter().find(|(name, _)| !names.insert(name)) {
        return Err(Error::invalid(format!("two columns have the full name `{name}`")));
    }
    for id in &schema.identifier_ids {
        if !can_identify(schema.arrow.fields(), *id) {
            return Err(Error::invalid(format!(
                "field {id} cannot identify rows: that takes a required column of a simple type other than float"
            )));
        }
    }
    let ids: Vec<_> = all.iter().filter_map(|(_, field)| field_id(field)).collect();
    match ids.iter().find(|id| !(0..=MAX_FIELD_ID).contains(*id)) {
        Some(id) => Err(Error::invalid(format!("the field id {id} is negative or reserved"))),
        None => Ok(ids.into_iter().max().unwrap_or(0)),
    }
}

fn check_members(
    schema: &TableSchema,
    json: &Value,
    fields: &[FieldRef],
    version: u8,
) -> Result<()> {
    for (member, field) in json["fields"].as_array().into_iter().flatten().zip(fields) {
        let has_text_doc = member["doc"].is_null() || member["doc"].is_string();
        if field.name().is_empty() || !member["required"].is_boolean() || !has_text_doc {
            return Err(Error::invalid(format!("the column `{}` is malformed", field.name())));
        }
        if version < 3 && !member["initial-default"].is_null() {
            return Err(Error::invalid(format!(
                "the default of `{}` needs format v3",
                field.name()
            )));
        }
        check_type(schema, &member["type"], field, version)?;
    }
    Ok(())
}

fn check_type(schema: &TableSchema, json: &Value, field: &FieldRef, version: u8) -> Result<()> {
    let name = field.name();
    if let Some(simple) = json.as_str() {
        let is_opaque = OPAQUE_TYPES.contains(&simple.split('(').next().unwrap_or_default());
        if version < 3 && (is_opaque || simple == "unknown" || simple.ends_with("_ns")) {
            return Err(Error::invalid(format!("the type `{simple}` of `{name}` needs format v3")));
        }
        if simple == "unknown" && !field.is_nullable() {
            return Err(Error::invalid(format!("`{name}` has no type, so it cannot be required")));
        }
        return if is_opaque {
            Ok(())
        } else {
            schema.check_supported(std::slice::from_ref(field))
        };
    }
    let (parts, flag) = match field.data_type() {
        DataType::Struct(members) => return check_members(schema, json, members, version),
        DataType::List(_) => (&["element"][..], "element-required"),
        _ => (&["key", "value"][..], "value-required"),
    };
    if !json[flag].is_boolean() {
        return Err(Error::invalid(format!("the type of `{name}` lacks `{flag}`")));
    }
    let inner = children(field);
    parts
        .iter()
        .zip(inner.iter())
        .try_for_each(|(part, field)| check_type(schema, &json[part], field, version))
}

fn can_identify(fields: &[FieldRef], id: i32) -> bool {
    fields.iter().filter(|field| !field.is_nullable()).any(|field| match field.data_type() {
        DataType::Struct(members) => can_identify(members, id),
        other => field_id(field) == Some(id) && !other.is_nested() && !other.is_floating(),
    })
}

/// With no `base`, all of `next` is new.
pub(super) fn check_change(base: Option<&Metadata>, next: &Metadata) -> Result<()> {
    let has_new_schema = base.is_none_or(|base| base.schema.id != next.schema.id);
    let mut has_new_names =
        has_new_schema || base.is_some_and(|base| base.format_version != next.format_version);
    for (id, bound) in &next.specs {
        let is_new =
            base.is_none_or(|base| base.specs.get(id).is_none_or(|old| old.spec != bound.spec));
        let was_default = base.is_some_and(|base| base.default_spec.spec.spec_id == *id);
        let is_default = *id == next.default_spec.spec.spec_id;
        if is_new {
            check_partition_fields(&bound.spec, next)?;
            has_new_names = true;
        }
        // A transaction may add a spec, leave it again and drop its column.
        for field in bound.spec.fields.iter().filter(|field| field.transform != "void") {
            if (is_default && (has_new_schema || !was_default))
                || (is_new && column(&next.schema, field.source_id).is_some())
            {
                check_term(&next.schema, field.source_id, &field.transform)
                    .map_err(|e| e.context(format!("the partition field `{}`", field.name)))?;
            }
        }
    }
    for order in next.raw.get::<Vec<Value>>("sort-orders")?.unwrap_or_default() {
        let has_id = |id: i32| order["order-id"] == id;
        let is_new =
            base.is_none_or(|base| !base.sort_orders.iter().any(|old| has_id(old.order_id)));
        let was_default = base.is_some_and(|base| has_id(base.sort_order.order_id));
        let is_put_to_use = has_id(next.sort_order.order_id) && (has_new_schema || !was_default);
        for field in order["fields"].as_array().into_iter().flatten() {
            if is_new || is_put_to_use {
                check_sort_field(field, &next.schema, is_put_to_use)
                    .map_err(|e| e.context("the sort order"))?;
            }
        }
    }
    if has_new_names {
        next.check_names()?;
    }
    check_schemas_of_snapshots(base, next)?;
    base.filter(|_| has_new_schema).map_or(Ok(()), |base| check_evolution(base, next))
}

fn column(schema: &TableSchema, id: i32) -> Option<FieldRef> {
    let mut all = all_fields(schema.arrow.fields()).into_iter().map(|(_, field)| field);
    all.find(|field| field_id(field) == Some(id))
}

fn check_partition_fields(spec: &Spec, table: &Metadata) -> Result<()> {
    let (mut names, mut ids) = (HashSet::new(), HashSet::new());
    for (in_v1, field) in (FIRST_FIELD_ID..).zip(&spec.fields) {
        // Engines join the fields of all specs by their ids.
        let mut all = table.specs.values().flat_map(|bound| &bound.spec.fields);
        let has_rival = all.any(|other| {
            let transforms = [other.transform.as_str(), field.transform.as_str()];
            let is_alike = transforms[0] == transforms[1] || transforms.contains(&"void");
            other.field_id == field.field_id && (other.source_id != field.source_id || !is_alike)
        });
        let flaw = if field.name.is_empty() || !names.insert(&field.name) {
            "needs a name of its own"
        } else if has_rival || !ids.insert(field.field_id) {
            "has the id of another"
        } else if table.format_version == 1 && field.field_id != in_v1 {
            "must have the id of its position, as format v1 demands"
        } else {
            continue;
        };
        return Err(Error::invalid(format!("the partition field `{}` {flaw}", field.name)));
    }
    Ok(())
}

fn check_sort_field(field: &Value, schema: &TableSchema, is_in_use: bool) -> Result<()> {
    let is = |key: &str, known: [&str; 2]| known.iter().any(|known| field[key] == *known);
    let source = field["source-id"].as_i64().and_then(|id| i32::try_from(id).ok());
    let is_sound =
        is("direction", ["asc", "desc"]) && is("null-order", ["nulls-first", "nulls-last"]);
    match (source.filter(|_| is_sound), field["transform"].as_str()) {
        (Some(id), Some(_)) if !is_in_use && column(schema, id).is_none() => Ok(()),
        (Some(id), Some(transform)) => check_term(schema, id, transform),
        _ => Err(Error::invalid(format!("{field} is malformed"))),
    }
}

/// Fails unless rows can be partitioned or sorted by this transform of a column.
fn check_term(schema: &TableSchema, source_id: i32, transform: &str) -> Result<()> {
    use DataType::*;
    let source = column(schema, source_id).filter(|source| {
        !source.data_type().is_nested() && path_to(schema.arrow.fields(), source_id).is_some()
    });
    let source = source.ok_or_else(|| {
        Error::invalid(format!("field {source_id} is not in the schema, or is no simple column"))
    })?;
    schema.check_supported(std::slice::from_ref(&source))?;
    let kind = source.data_type();
    // The parser forgives spellings that Java does not.
    let parsed = transform.parse::<Transform>().ok().filter(|known| known.to_string() == transform);
    let applies = match parsed {
        Some(Transform::Identity | Transform::Void) => true,
        Some(Transform::Year | Transform::Month | Transform::Day) => {
            matches!(kind, Date32 | Timestamp(..))
        }
        Some(Transform::Hour) => matches!(kind, Timestamp(..)),
        Some(Transform::Bucket(1..=0x7fff_ffff)) => {
            !matches!(kind, Boolean | Float32 | Float64 | Null)
        }
        Some(Transform::Truncate(1..=0x7fff_ffff)) => {
            matches!(kind, Int32 | Int64 | Decimal128(..) | Utf8 | Binary)
        }
        _ => return Err(Error::invalid(format!("the transform `{transform}` is not known"))),
    };
    match applies {
        true => Ok(()),
        false => {
            Err(Error::invalid(format!("`{transform}` does not apply to `{}`", source.name())))
        }
    }
}

/// Time travel reads a snapshot with the schema that it names.
fn check_schemas_of_snapshots(base: Option<&Metadata>, next: &Metadata) -> Result<()> {
    let ids = |table: &Metadata| table.schemas.iter().map(|one| one.id).collect::<HashSet<_>>();
    let (before, after) = (base.map(ids).unwrap_or_default(), ids(next));
    for snapshot in &next.snapshots {
        let is_new = base.is_none_or(|base| base.snapshot(snapshot.snapshot_id).is_none());
        if let Some(id) = snapshot.schema_id
            && !after.contains(&id)
            && (is_new || before.contains(&id))
        {
            return Err(Error::invalid(format!(
                "snapshot {} needs the schema {id}, which the table would not have",
                snapshot.snapshot_id
            )));
        }
    }
    Ok(())
}

/// The files that stay must be readable as the new types. Replacing a table leaves none.
fn check_evolution(base: &Metadata, next: &Metadata) -> Result<()> {
    use DataType::*;
    if !next.ancestry(MAIN).any(|snapshot| base.snapshot(snapshot.snapshot_id).is_some()) {
        return Ok(());
    }
    let before = all_fields(base.schema.arrow.fields()).into_iter();
    let before: HashMap<_, _> = before.map(|(_, field)| (field_id(&field), field)).collect();
    for (name, field) in all_fields(next.schema.arrow.fields()) {
        let Some(old) = before.get(&field_id(&field)) else { continue };
        let is_readable = match (old.data_type(), field.data_type()) {
            (Int32, Int64) | (Float32, Float64) | (Null, _) => true,
            (Struct(_), Struct(_)) | (List(_), List(_)) | (Map(..), Map(..)) => true,
            (Date32, Timestamp(_, None)) => next.format_version > 2,
            (Decimal128(digits, scale), Decimal128(more, same)) => more >= digits && scale == same,
            (old, new) => old == new,
        };
        if !is_readable {
            return Err(Error::invalid(format!(
                "the values of `{name}` cannot be read as its new type; int becomes long, float becomes double, and a decimal more precise"
            )));
        }
    }
    Ok(())
}
