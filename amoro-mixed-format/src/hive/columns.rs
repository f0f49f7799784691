//! Hive's columns and partition values, and ours.

use std::collections::{BTreeSet, HashSet};

use amoro_api::internal::NULL_PARTITION;
use amoro_api::{Alteration, Error, Result};
use amoro_optimizer::fields::children;
use amoro_optimizer::{MappedName, Scalar};
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, Field, FieldRef};

use crate::cast::cast_strictly;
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
    let adds = BooleanArray::from_iter(crate::records::kinds(records).map(|kind| kind.adds()));
    let added = arrow_select::filter::filter_record_batch(records, &adds)?;
    check_ranges(added.schema_ref().fields(), added.columns(), hives)?;
    for field in partitions {
        let texts =
            added.column_by_name(field.name()).and_then(|column| column.as_string_opt::<i32>());
        if texts.is_some_and(|texts| texts.iter().flatten().any(reads_as_null)) {
            return Err(Error::invalid(format!(
                "Hive takes empty text in the partition column `{}` for null; write null or another value",
                field.name()
            )));
        }
    }
    Ok(())
}

/// Whether Hive takes this value of a partition column for null.
pub(super) fn reads_as_null(text: &str) -> bool {
    text.is_empty() || text == NULL_PARTITION
}

fn check_ranges<'a>(
    fields: &[FieldRef],
    columns: &[ArrayRef],
    hives: impl IntoIterator<Item = &'a Field>,
) -> Result<()> {
    for theirs in hives {
        let at = fields.iter().position(|field| field.name().eq_ignore_ascii_case(theirs.name()));
        if let Some(at) = at {
            check_range(&columns[at], theirs)?;
        }
    }
    Ok(())
}

fn check_range(column: &ArrayRef, theirs: &Field) -> Result<()> {
    let parts = children(theirs);
    match (column.data_type(), theirs.data_type()) {
        (DataType::Int32, narrow @ (DataType::Int8 | DataType::Int16)) => {
            let kind = if *narrow == DataType::Int8 { "tinyint" } else { "smallint" };
            cast_strictly(column, narrow).map(drop).map_err(|_| {
                Error::invalid(format!(
                    "`{}` is a {kind} in Hive, and some rows have a value outside its range",
                    theirs.name()
                ))
            })
        }
        (DataType::Struct(members), DataType::Struct(_)) => {
            check_ranges(members, column.as_struct().columns(), parts.iter().map(AsRef::as_ref))
        }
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

        let value = cast_strictly(&text, field.data_type()).map_err(|_| unfit())?;
        Scalar::from_array(&value, 0)
    };
    if columns.len() != texts.len() {
        return Err(unfit());
    }
    columns.iter().zip(texts).map(parse).collect()
}

pub(super) fn spell_values(columns: &[FieldRef], values: &[Scalar]) -> Result<Vec<String>> {
    let spell = |(field, value): (&FieldRef, &Scalar)| match value {
        Scalar::Null => Ok(NULL_PARTITION.into()),
        _ => Ok(array_value_to_string(&value.to_array(field.data_type(), 1)?, 0)?),
    };
    columns.iter().zip(values).map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_partition_values() {
        use DataType::*;
        let types = [Utf8, Int32, Int64, Boolean, Date32, Decimal128(6, 2)];
        let columns = types.map(|kind| FieldRef::new(Field::new("p", kind, true)));
        let nulls = [NULL_PARTITION; 6].join("/");
        let samples =
            ["é=a/-7/9007199254740993/true/2024-02-29/-1234.50", "/0/0/false/0001-01-01/0", &nulls];
        amoro_fuzz::fuzz_text(&samples, |text| {
            let values =
                parse_values(&columns, &Vec::from_iter(text.split('/').map(String::from)))?;
            let spelled = spell_values(&columns, &values)?;
            parse_values(&columns, &spelled).map(|again| assert_eq!(again, values))
        });
    }
}
