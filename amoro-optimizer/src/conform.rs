//! Makes arrays fit a schema: by field id for stored files, by name for a user's rows.

use std::collections::HashMap;
use std::sync::Arc;

use amoro_api::internal::did_you_mean;
use amoro_api::{Error, ErrorKind, Result};
use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, ListArray, MapArray, RecordBatch, RecordBatchOptions, StructArray,
};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, FieldRef, Fields, SchemaRef};

use crate::fields::{children, field_id};
use crate::{DataFile, Scalar};

/// How a table's fields find their source.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Matching {
    Id,
    /// As `Id`, but a field may not go without a source while some source has no id: it may be
    /// that very column under another name, and a rewrite would lose it for good.
    IdStrictly,
    Name,
}

pub(crate) struct Conformer<'a> {
    pub matching: Matching,
    /// The value of a field that has no source, by id. The first map that has one wins.
    pub fillers: &'a [&'a HashMap<i32, Scalar>],
    /// Where the arrays come from, which may say how to cast them.
    pub file: Option<&'a DataFile>,
}

/// Fits a user's rows to `schema` by name, converting types only where no value changes.
/// Absent columns take their entry in `defaults`, by field id, or are null.
pub fn conform_by_name(
    batch: &RecordBatch,
    schema: &SchemaRef,
    defaults: &HashMap<i32, Scalar>,
) -> Result<RecordBatch> {
    let conformer = Conformer { matching: Matching::Name, fillers: &[defaults], file: None };
    conformer.batch(batch.schema().fields(), batch, schema)
}

impl Conformer<'_> {
    /// `sources` describe the columns of `batch`.
    pub fn batch(
        &self,
        sources: &Fields,
        batch: &RecordBatch,
        schema: &SchemaRef,
    ) -> Result<RecordBatch> {
        let columns = self.members(sources, batch.columns(), schema.fields(), batch.num_rows())?;
        for (field, column) in schema.fields().iter().zip(&columns) {
            if !field.is_nullable() && column.null_count() > 0 {
                return Err(self.error(format!(
                    "`{}` is required, but some rows have no value for it",
                    field.name()
                )));
            }
        }
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
    }

    fn error(&self, message: String) -> Error {
        Error::new(
            if self.matching == Matching::Name {
                ErrorKind::InvalidInput
            } else {
                ErrorKind::Corrupt
            },
            message,
        )
    }

    /// The value of a field that none of `sources` matches.
    pub fn filler(&self, target: &Field, sources: &Fields) -> Result<&Scalar> {
        let filler = self.fillers.iter().find_map(|fillers| fillers.get(&field_id(target)?));
        let unknown = sources.iter().find(|source| field_id(source).is_none());
        match (filler, unknown) {
            (None, Some(unknown)) if self.matching == Matching::IdStrictly => Err(self.error(format!(
                "`{}` is not in the file, whose column `{}` has no field id and is not in the table's name mapping; add it to the mapping",
                target.name(),
                unknown.name()
            ))),
            _ => Ok(filler.unwrap_or(&Scalar::Null)),
        }
    }

    fn members(
        &self,
        sources: &Fields,
        arrays: &[ArrayRef],
        targets: &Fields,
        rows: usize,
    ) -> Result<Vec<ArrayRef>> {
        let positions = match self.matching {
            Matching::Name => self.positions_by_name(sources, targets)?,
            _ => {
                let by_id: HashMap<_, _> = sources
                    .iter()
                    .enumerate()
                    .filter_map(|(at, source)| Some((field_id(source)?, at)))
                    .collect();
                targets.iter().map(|target| by_id.get(&field_id(target)?).copied()).collect()
            }
        };
        let member = |(target, position): (&FieldRef, Option<usize>)| match position {
            Some(at) => self.array(&arrays[at], &sources[at], target),
            None => match (self.filler(target, sources)?, target.data_type()) {
                // A struct's default is no more than that it is there. Its members have their own.
                (Scalar::Boolean(true), DataType::Struct(members)) => {
                    let columns = self.members(&Fields::empty(), &[], members, rows)?;
                    Ok(Arc::new(StructArray::try_new_with_length(
                        members.clone(),
                        columns,
                        None,
                        rows,
                    )?) as _)
                }
                (value, data_type) => value.to_array(data_type, rows),
            },
        };
        targets.iter().zip(positions).map(member).collect()
    }

    fn positions_by_name(&self, sources: &Fields, targets: &Fields) -> Result<Vec<Option<usize>>> {
        let mut positions = vec![None; targets.len()];
        for (at, source) in sources.iter().enumerate() {
            let name = source.name();
            let loosely =
                || targets.iter().position(|target| target.name().eq_ignore_ascii_case(name));
            let Some(target) = targets.find(name).map(|(target, _)| target).or_else(loosely) else {
                let mut hint = did_you_mean(name, targets.iter().map(|target| target.name()));
                if name.starts_with("__index_level_") {
                    hint = "; it is a pandas index, so save the file with index=False".into();
                }
                return Err(self.error(format!("the table has no column `{name}`{hint}")));
            };
            if positions[target].replace(at).is_some() {
                return Err(self.error(format!("the rows have two columns `{name}`")));
            }
        }
        Ok(positions)
    }

    fn array(&self, array: &ArrayRef, source: &Field, target: &Field) -> Result<ArrayRef> {
        let unfit = |error| {
            self.error(format!("`{}` does not fit the table", target.name())).with_source(error)
        };
        if let Some(cast) = self.file.and_then(|file| file.cast(target)) {
            return cast(array).map_err(|e| e.context(format!("column `{}`", target.name())));
        }
        let parts = children(source);
        Ok(match (array.data_type(), target.data_type()) {
            (DataType::Null, wanted) => arrow_array::new_null_array(wanted, array.len()),
            (_, DataType::Null) if array.logical_null_count() == array.len() => {
                arrow_array::new_null_array(&DataType::Null, array.len())
            }
            (DataType::Struct(_), DataType::Struct(members)) => {
                let columns =
                    self.members(&parts.into(), array.as_struct().columns(), members, array.len())?;
                Arc::new(
                    StructArray::try_new_with_length(
                        members.clone(),
                        columns,
                        array.nulls().cloned(),
                        array.len(),
                    )
                    .map_err(unfit)?,
                )
            }
            (DataType::List(_), DataType::List(element)) => {
                let list = array.as_list::<i32>();
                let values = self.array(list.values(), &parts[0], element)?;
                Arc::new(
                    ListArray::try_new(
                        element.clone(),
                        list.offsets().clone(),
                        values,
                        list.nulls().cloned(),
                    )
                    .map_err(unfit)?,
                )
            }
            (
                DataType::LargeList(item)
                | DataType::FixedSizeList(item, _)
                | DataType::ListView(item)
                | DataType::LargeListView(item),
                DataType::List(_),
            ) => {
                let list = arrow_cast::cast(array, &DataType::List(item.clone())).map_err(unfit)?;
                self.array(&list, source, target)?
            }
            (DataType::Map(..), DataType::Map(entries, sorted)) => {
                let (map, pair) = (array.as_map(), children(target));
                let columns = vec![
                    self.array(map.keys(), &parts[0], &pair[0])?,
                    self.array(map.values(), &parts[1], &pair[1])?,
                ];
                let pairs = StructArray::try_new(pair.into(), columns, None).map_err(unfit)?;
                Arc::new(
                    MapArray::try_new(
                        entries.clone(),
                        map.offsets().clone(),
                        pairs,
                        map.nulls().cloned(),
                        *sorted,
                    )
                    .map_err(unfit)?,
                )
            }
            (DataType::Dictionary(_, values), _) => {
                self.array(&arrow_cast::cast(array, values).map_err(unfit)?, source, target)?
            }
            (found, wanted) if found == wanted => array.clone(),
            _ => self.convert(array, target)?,
        })
    }

    fn convert(&self, array: &ArrayRef, target: &Field) -> Result<ArrayRef> {
        let (found, wanted) = (array.data_type(), target.data_type());
        let refusal = |why: &str| {
            self.error(format!(
                "`{}` has type {wanted} in the table, but {found} here{why}",
                target.name()
            ))
        };
        let always_exact = match (Family::of(found), Family::of(wanted)) {
            (Family::Integer, Family::Integer) | (Family::Bytes, Family::Bytes) => true,
            (Family::Float, Family::Float) => *wanted == DataType::Float64,
            (Family::Integer, Family::Float | Family::Decimal)
            | (Family::Date, Family::Timestamp) => false,
            // pandas turns a column of integers into floats as soon as one is missing.
            (Family::Float, Family::Integer) if self.matching == Matching::Name => false,
            // Some writers store dates and times without saying so.
            (Family::Integer, Family::Date | Family::Time | Family::Timestamp)
                if self.matching != Matching::Name =>
            {
                false
            }
            (from, to) if from == to && from != Family::Other => false,
            _ => return Err(refusal("")),
        };
        let options = CastOptions { safe: false, ..Default::default() };
        // Timestamps keep their number: only the unit is converted, never the zone.
        let cast = |array: &ArrayRef, to: &DataType| match (array.data_type(), to) {
            (DataType::Timestamp(_, zone), DataType::Timestamp(unit, _)) => {
                let scaled =
                    cast_with_options(array, &DataType::Timestamp(*unit, zone.clone()), &options)?;
                scaled
                    .to_data()
                    .into_builder()
                    .data_type(to.clone())
                    .build()
                    .map(arrow_array::make_array)
            }
            _ => cast_with_options(array, to, &options),
        };
        let converted = cast(array, wanted).map_err(|e| refusal("").with_source(e))?;
        if !always_exact
            && !cast(&converted, found).is_ok_and(|back| back.to_data() == array.to_data())
        {
            return Err(refusal(", and some values would lose precision; round them first"));
        }
        Ok(converted)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Integer,
    Float,
    Decimal,
    Bytes,
    Date,
    Time,
    Timestamp,
    Other,
}

impl Family {
    fn of(data_type: &DataType) -> Self {
        use DataType::*;
        match data_type {
            _ if data_type.is_integer() => Self::Integer,
            _ if data_type.is_floating() => Self::Float,
            Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => Self::Decimal,
            Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView
            | FixedSizeBinary(_) => Self::Bytes,
            Date32 | Date64 => Self::Date,
            Time32(_) | Time64(_) => Self::Time,
            Timestamp(..) => Self::Timestamp,
            _ => Self::Other,
        }
    }
}

/// The columns of `schema`, from a batch that has them under the same ids.
pub(crate) fn conform_by_id(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    Conformer { matching: Matching::Id, fillers: &[], file: None }.batch(
        batch.schema().fields(),
        batch,
        schema,
    )
}
