//! Gives values the types of a table's columns, as `INSERT` does.

use std::sync::Arc;

use amoro_api::internal::{check_decimal_length, did_you_mean};
use amoro_api::{Context, Error, Result, Rows};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, ListArray, MapArray, RecordBatch, StructArray,
    new_null_array,
};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::util::display::FormatOptions;
use futures::StreamExt;

use super::exact;
use crate::syntax::{EXTENSION_NAME, is_uuid, type_name};

/// A value that does not fit is an error, never a null.
pub(super) const STRICTLY: CastOptions =
    CastOptions { safe: false, format_options: FormatOptions::new() };

/// A format's field ids would make the same type in two tables two types.
pub(crate) fn without_ids(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(members) => DataType::Struct(members.iter().map(without_ids).collect()),
        DataType::List(element) => DataType::List(without_ids(element)),
        DataType::Map(entries, sorted) => DataType::Map(without_ids(entries), *sorted),
        plain => plain.clone(),
    };
    let mut plain = field.as_ref().clone().with_data_type(data_type);
    plain.metadata_mut().retain(|key, _| key == EXTENSION_NAME);
    Arc::new(plain)
}

/// The rows as `columns`, by position. Nulls are left for the table to judge.
pub(crate) fn fit_rows(rows: Rows, columns: &Fields, context: &Context) -> Result<Rows> {
    check_width(rows.schema().fields().len(), columns)?;
    let nullable =
        columns.iter().map(|column| without_ids(column).as_ref().clone().with_nullable(true));
    let (schema, context) = (Arc::new(Schema::new(nullable.collect::<Fields>())), context.clone());
    let target = schema.clone();
    let fit_batch = move |batch: RecordBatch| {
        let fitted =
            batch.columns().iter().zip(target.fields()).map(|(values, to)| fit_column(values, to));
        Ok(RecordBatch::try_new(target.clone(), fitted.collect::<Result<_>>()?)?)
    };
    fit_batch(RecordBatch::new_empty(rows.schema().clone()))?;
    let batches = rows.then(move |batch| {
        let (fit_batch, context) = (fit_batch.clone(), context.clone());
        async move { context.compute(move || fit_batch(batch?)).await }
    });
    Ok(Rows::new(schema, batches))
}

pub(super) fn check_width(given: usize, columns: &Fields) -> Result<()> {
    if given == columns.len() {
        return Ok(());
    }
    let names: Vec<_> = columns.iter().map(|column| column.name().as_str()).collect();
    Err(Error::invalid(format!(
        "a row needs a value for each of ({}), but has {given}; name its columns after the table",
        names.join(", ")
    )))
}

pub(super) fn fit_column(values: &ArrayRef, column: &Field) -> Result<ArrayRef> {
    fit_with(values, column, false)
}

/// Gives values a column's type as `INSERT` does, but fails where that would round or cut one.
pub fn fit_exactly(values: &ArrayRef, column: &Field) -> Result<ArrayRef> {
    fit_with(values, column, true)
}

fn fit_with(values: &ArrayRef, column: &Field, exactly: bool) -> Result<ArrayRef> {
    fit(values, column, exactly).map_err(|error| {
        let why = match error {
            ArrowError::CastError(why)
            | ArrowError::ParseError(why)
            | ArrowError::InvalidArgumentError(why) => why,
            other => other.to_string(),
        };
        Error::invalid(format!(
            "a value does not fit `{}`, which is {}: {why}",
            column.name(),
            type_name(column)
        ))
    })
}

fn fit(values: &ArrayRef, target: &Field, exactly: bool) -> Result<ArrayRef, ArrowError> {
    use DataType::*;
    let (found, wanted) = (values.data_type(), target.data_type());
    let is_text = |data_type: &DataType| matches!(data_type, Utf8 | LargeUtf8 | Utf8View);
    check_decimal_length(values, wanted)?;
    let cast = |values: &ArrayRef, to: &DataType| cast_with_options(values, to, &STRICTLY);
    Ok(match (found, wanted) {
        _ if found == wanted => values.clone(),
        (Null, _) => new_null_array(wanted, values.len()),
        (Dictionary(_, plain), _) => fit(&cast(values, plain)?, target, exactly)?,
        (Struct(_), Struct(members)) => {
            Arc::new(fit_members(values.as_struct(), members, exactly)?)
        }
        (List(_), List(element)) => {
            let list = values.as_list::<i32>();
            let offsets = list.offsets().clone();
            let elements = fit(list.values(), element, exactly)?;
            Arc::new(ListArray::try_new(element.clone(), offsets, elements, list.nulls().cloned())?)
        }
        (LargeList(item) | FixedSizeList(item, _), List(_)) => {
            fit(&cast(values, &List(item.clone()))?, target, exactly)?
        }
        (Map(..), Map(entries, sorted)) if let Struct(pair) = entries.data_type() => {
            let map = values.as_map();
            let halves = [map.keys(), map.values()]
                .into_iter()
                .zip(pair)
                .map(|(half, to)| fit(half, to, exactly));
            let pairs =
                StructArray::try_new(pair.clone(), halves.collect::<Result<_, _>>()?, None)?;
            Arc::new(MapArray::try_new(
                entries.clone(),
                map.offsets().clone(),
                pairs,
                map.nulls().cloned(),
                *sorted,
            )?)
        }
        _ if is_text(found) && is_uuid(target) => uuids(&cast(values, &Utf8)?)?,
        (_, FixedSizeBinary(_)) if is_text(found) => cast(&cast(values, &Binary)?, wanted)?,
        // A cast would guess a unit, or drop or make up a nesting. It is most often a slip of the order.
        _ if found.is_nested()
            || wanted.is_nested()
            || (!is_text(found) && !is_text(wanted) && !is_akin(found, wanted)) =>
        {
            let found = type_name(&Field::new("", found.clone(), true));
            return Err(ArrowError::CastError(format!("it is {found}; CAST it if that is meant")));
        }
        _ if exactly && is_text(found) && !is_text(wanted) => {
            exact::parse(&cast(values, &Utf8)?, wanted)?
        }
        _ if exactly => exact::convert(values, wanted)?,
        _ => {
            let fitted = cast(values, wanted)?;
            if wanted.is_integer() && found.is_numeric() && !found.is_integer() {
                let whole = cast(&fitted, found)?;
                let differs = datafusion::arrow::compute::kernels::cmp::neq(&whole, values)?;
                if differs.true_count() > 0 {
                    return Err(ArrowError::CastError("it is no whole number; round it".into()));
                }
            }
            fitted
        }
    })
}

fn is_akin(one: &DataType, other: &DataType) -> bool {
    let family = |of: &DataType| (of.is_numeric(), of.is_temporal(), *of == DataType::Boolean);
    family(one) == family(other)
}

fn fit_members(
    given: &StructArray,
    members: &Fields,
    exactly: bool,
) -> Result<StructArray, ArrowError> {
    let named = |name: &str| {
        let loosely = || members.iter().position(|member| member.name().eq_ignore_ascii_case(name));
        members.find(name).map(|(at, _)| at).or_else(loosely)
    };
    let is_unnamed = given.num_columns() == members.len()
        && given.column_names().iter().enumerate().all(|(at, name)| *name == format!("c{at}"));
    let mut columns: Vec<_> =
        members.iter().map(|member| new_null_array(member.data_type(), given.len())).collect();
    for (position, (name, values)) in
        given.column_names().into_iter().zip(given.columns()).enumerate()
    {
        let at = named(name).or(is_unnamed.then_some(position)).ok_or_else(|| {
            let hint = did_you_mean(name, members.iter().map(|member| member.name()));
            ArrowError::CastError(format!("there is no member `{name}`{hint}"))
        })?;
        columns[at] = fit(values, &members[at], exactly)?;
    }
    StructArray::try_new_with_length(members.clone(), columns, given.nulls().cloned(), given.len())
}

fn uuids(texts: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let parse = |text: &str| {
        let digits = text.replace('-', "");
        let is_hex = digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        let number = u128::from_str_radix(&digits, 16).ok().filter(|_| is_hex);
        number
            .map(u128::to_be_bytes)
            .ok_or_else(|| ArrowError::CastError(format!("'{text}' is no UUID")))
    };
    let parsed = texts.as_string::<i32>().iter().map(|text| text.map(parse).transpose());
    let all = parsed.collect::<Result<Vec<_>, _>>()?;
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(all.into_iter(), 16)?))
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::StringArray;

    use super::*;

    #[test]
    fn a_decimal_of_a_million_digits_is_refused() {
        let texts: ArrayRef = Arc::new(StringArray::from(vec!["1".repeat(1 << 20)]));
        let column = Field::new("price", DataType::Decimal128(38, 2), true);
        for fit in [fit_column, fit_exactly] {
            let error = amoro_fuzz::refusal(&[], |_| fit(&texts, &column)).to_string();
            assert!(error.contains("longer than 1000 bytes"), "{error}");
        }
    }
}
