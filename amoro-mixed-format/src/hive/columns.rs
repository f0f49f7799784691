//! Hive's columns and partition values, and ours.

use std::collections::{BTreeSet, HashSet};

use amoro_api::{Alteration, Error, Result};
use amoro_optimizer::fields::children;
use amoro_optimizer::{MappedName, Scalar};
use arrow_array::StringArray;
use arrow_cast::display::array_value_to_string;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, FieldRef};

use crate::state::State;

/// A partition's value when that is null.
pub(super) const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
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
pub(super) fn alterations(ours: &[FieldRef], hives: &[Field]) -> Result<Vec<Alteration>> {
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

/// A partition's values, from the metastore's text.
pub(super) fn parse_values(columns: &[FieldRef], texts: &[String]) -> Result<Vec<Scalar>> {
    let unfit = || {
        Error::unsupported(format!("Hive's partition {texts:?} does not fit the partition columns"))
    };
    let parse = |(field, text): (&FieldRef, &String)| {
        let text = StringArray::from(vec![Some(text.as_str()).filter(|text| *text != NULL)]);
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
        Scalar::Null => Ok(NULL.into()),
        _ => Ok(array_value_to_string(&value.to_array(field.data_type(), 1)?, 0)?),
    };
    columns.iter().zip(values).map(spell).collect()
}
