//! Hive's columns and partition values, and ours.

use std::collections::{BTreeSet, HashSet};

use amoro_api::internal::NULL_PARTITION;
use amoro_api::{Alteration, Error, Result};
use amoro_optimizer::fields::children;
use amoro_optimizer::{MappedName, Scalar};
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use arrow_cast::display::array_value_to_string;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, FieldRef};

use crate::state::State;

const NAME_MAPPING: &str = "schema.name-mapping.default";

pub(super) fn check_type(field: &Field) -> Result<()> {
    match field.data_type() {
        other @ (DataType::Time32(_) | DataType::Time64(_) | DataType::FixedSizeBinary(_)) => {
            Err(Error::unsupported(format!(
                "Hive has no type for `{}`, which is {other}",
                field.name()
            )))
        }
        _ => children(field).iter().try_for_each(|part| check_type(part)),
    }
}

/// The property by which other engines find the columns of Hive's files. They mind the case of a
/// name, so it gets the `spellings` of new files too.
pub(crate) fn name_mapping(state: &State, spellings: &HashSet<String>) -> Result<(String, String)> {
    fn add(mapping: &mut [MappedName], spellings: &HashSet<String>) {
        for MappedName { names, fields, .. } in mapping {
            let is_new = |new: &&String| {
                !names.contains(new) && names.iter().any(|name| name.eq_ignore_ascii_case(new))
            };
            names.extend(BTreeSet::from_iter(spellings.iter().filter(is_new).cloned()));
            add(fields, spellings);
        }
    }
    let mut mapping: Vec<_> = match state.base.properties().get(NAME_MAPPING) {
        Some(json) => serde_json::from_str(json).map_err(|e| {
            Error::corrupt(format!("the property {NAME_MAPPING} is damaged")).with_source(e)
        })?,
        None => state.schema().fields().iter().map(MappedName::of).collect(),
    };
    add(&mut mapping, spellings);
    Ok((NAME_MAPPING.into(), serde_json::json!(mapping).to_string()))
}

/// Adds and widens. A column that Hive has dropped stays, with its values.
pub(crate) fn alterations(ours: &[FieldRef], hives: &[Field]) -> Result<Vec<Alteration>> {
    let mut list = Vec::new();
    hives.iter().try_for_each(|theirs| member("", ours, theirs, &mut list))?;
    Ok(list)
}

fn member(
    prefix: &str,
    ours: &[FieldRef],
    theirs: &Field,
    list: &mut Vec<Alteration>,
) -> Result<()> {
    match ours.iter().find(|field| field.name().eq_ignore_ascii_case(theirs.name())) {
        Some(field) => compare(&format!("{prefix}{}", field.name()), field, theirs, list),
        None => {
            let name = format!("{prefix}{}", theirs.name().to_lowercase());
            list.push(Alteration::AddColumn(theirs.clone().with_name(name)));
            Ok(())
        }
    }
}

fn compare(name: &str, ours: &Field, theirs: &Field, list: &mut Vec<Alteration>) -> Result<()> {
    use DataType::*;
    match (ours.data_type(), theirs.data_type()) {
        (Struct(members), Struct(others)) => {
            others.iter().try_for_each(|other| member(&format!("{name}."), members, other, list))?
        }
        (List(_), List(_)) | (Map(..), Map(..)) => {
            for (part, other) in children(ours).iter().zip(children(theirs)) {
                compare(&format!("{name}.{}", part.name()), part, &other, list)?;
            }
        }
        (Int32, Int8 | Int16) | (Timestamp(..), Timestamp(..)) | (FixedSizeBinary(_), Binary) => {}
        (old, new) if old == new => {}
        (Int32, new @ Int64) | (Float32, new @ Float64) => {
            list.push(Alteration::WidenColumn(name.into(), new.clone()))
        }
        (Decimal128(digits, scale), new @ Decimal128(more, same))
            if more > digits && same == scale =>
        {
            list.push(Alteration::WidenColumn(name.into(), new.clone()))
        }
        (old, new) => {
            return Err(Error::unsupported(format!(
                "Hive has changed the column `{name}` from {old} to {new}, which is no widening; change it back"
            )));
        }
    }
    Ok(())
}

/// Fails on records that Hive would read as other values. Its small integers are wider here.
pub(crate) fn check_values(
    records: &RecordBatch,
    hives: &[Field],
    partitions: &[FieldRef],
) -> Result<()> {
    // A delete must be able to name a row that is there.
    let adds =
        BooleanArray::from_iter(crate::write::records::kinds(records).map(|kind| kind.adds()));
    let added = arrow_select::filter::filter_record_batch(records, &adds)?;
    check_ranges(added.schema_ref().fields(), added.columns(), &mut hives.iter())?;
    for field in partitions {
        let texts =
            added.column_by_name(field.name()).and_then(|column| column.as_string_opt::<i32>());
        if texts
            .into_iter()
            .flatten()
            .flatten()
            .any(|text| text.is_empty() || text == NULL_PARTITION)
        {
            return Err(Error::invalid(format!(
                "Hive takes empty text in the partition column `{}` for null; write null or another value",
                field.name()
            )));
        }
    }
    Ok(())
}

fn check_ranges(
    fields: &[FieldRef],
    columns: &[ArrayRef],
    hives: &mut dyn Iterator<Item = &Field>,
) -> Result<()> {
    for theirs in hives {
        let at = fields.iter().position(|field| field.name().eq_ignore_ascii_case(theirs.name()));
        at.map_or(Ok(()), |at| check_range(&columns[at], theirs))?;
    }
    Ok(())
}

fn check_range(column: &ArrayRef, theirs: &Field) -> Result<()> {
    let parts = children(theirs);
    match (column.data_type(), theirs.data_type()) {
        (DataType::Int32, narrow @ (DataType::Int8 | DataType::Int16)) => {
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            let kind = if *narrow == DataType::Int8 { "tinyint" } else { "smallint" };
            cast_with_options(column, narrow, &strict).map(drop).map_err(|_| {
                Error::invalid(format!(
                    "`{}` is a {kind} in Hive, and some rows have a value outside its range",
                    theirs.name()
                ))
            })
        }
        (DataType::Struct(members), DataType::Struct(_)) => check_ranges(
            members,
            column.as_struct().columns(),
            &mut parts.iter().map(AsRef::as_ref),
        ),
        (DataType::List(_), DataType::List(element)) => {
            check_range(column.as_list::<i32>().values(), element)
        }
        (DataType::Map(..), DataType::Map(..)) => column
            .as_map()
            .entries()
            .columns()
            .iter()
            .zip(&parts)
            .try_for_each(|(values, part)| check_range(values, part)),
        _ => Ok(()),
    }
}

/// A partition's values, from the metastore's text.
pub(super) fn parse_values(columns: &[FieldRef], texts: &[String]) -> Result<Vec<Scalar>> {
    let unfit = || {
        Error::unsupported(format!("Hive's partition {texts:?} does not fit the partition columns"))
    };
    let parse = |(field, text): (&FieldRef, &String)| {
        let text =
            StringArray::from(vec![Some(text.as_str()).filter(|text| *text != NULL_PARTITION)]);
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        Scalar::from_array(
            &cast_with_options(&text, field.data_type(), &strict).map_err(|_| unfit())?,
            0,
        )
    };
    if columns.len() == texts.len() {
        columns.iter().zip(texts).map(parse).collect()
    } else {
        Err(unfit())
    }
}

pub(super) fn spell_values(columns: &[FieldRef], values: &[Scalar]) -> Result<Vec<String>> {
    let spell = |(field, value): (&FieldRef, &Scalar)| match value {
        Scalar::Null => Ok(NULL_PARTITION.into()),
        _ => Ok(array_value_to_string(&value.to_array(field.data_type(), 1)?, 0)?),
    };
    columns.iter().zip(values).map(spell).collect()
}
