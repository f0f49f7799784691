//! The records of a stretch of keys, and the rows that are made of them.

use std::cell::OnceCell;
use std::cmp::Ordering;
use std::sync::Arc;

use amoro_api::{Error, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use arrow_array::{
    Array, ArrayRef, Decimal128Array, Float64Array, Int8Array, Int64Array, RecordBatch,
    StringArray, UInt32Array,
};
use arrow_ord::ord::{DynComparator, make_comparator};
use arrow_schema::{DataType, SortOptions};

/// A value of one column.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Cell {
    Null,
    /// That of this record, which is not null.
    Of(u32),
    /// An integer, or a decimal without its scale.
    Whole(i128),
    Float(f64),
    Text(String),
}

/// A record, or the result of several.
#[derive(Debug, Clone)]
pub(super) struct Made {
    /// A record with its key.
    pub row: u32,
    pub kind: i8,
    pub sequence: i64,
    /// Its columns, unless they are those of `row`.
    pub cells: Option<Vec<Cell>>,
}

/// Some of a table's columns, then the sequence number and the kind, and perhaps more.
pub(super) struct Records<'a> {
    pub batch: &'a RecordBatch,
    pub width: usize,
    pub sequences: &'a [i64],
    pub kinds: &'a [i8],
    comparators: Vec<OnceCell<DynComparator>>,
}

impl<'a> Records<'a> {
    pub fn new(batch: &'a RecordBatch, width: usize) -> Self {
        let sequences = batch.column(width).as_primitive::<Int64Type>();
        let kinds = batch.column(width + 1).as_primitive::<Int8Type>();
        let comparators = (0..width).map(|_| OnceCell::new()).collect();
        Self { batch, width, sequences: sequences.values(), kinds: kinds.values(), comparators }
    }

    pub fn record(&self, row: u32) -> Made {
        Made {
            row,
            kind: self.kinds[row as usize],
            sequence: self.sequences[row as usize],
            cells: None,
        }
    }

    pub fn cell(&self, column: usize, row: u32) -> Cell {
        if self.batch.column(column).is_null(row as usize) { Cell::Null } else { Cell::Of(row) }
    }

    /// Nulls come first.
    pub fn comparator(&self, column: usize) -> Result<&DynComparator> {
        if let Some(known) = self.comparators[column].get() {
            return Ok(known);
        }
        let values = self.batch.column(column);
        let made = make_comparator(values, values, SortOptions::default())?;
        Ok(self.comparators[column].get_or_init(|| made))
    }

    /// For cells that were not computed.
    pub fn compare(&self, column: usize, a: &Cell, b: &Cell) -> Result<Ordering> {
        Ok(match (a, b) {
            (Cell::Of(a), Cell::Of(b)) => self.comparator(column)?(*a as usize, *b as usize),
            _ => (*a != Cell::Null).cmp(&(*b != Cell::Null)),
        })
    }

    /// A number or a text itself, in place of its record.
    pub fn value(&self, column: usize, cell: Cell) -> Cell {
        let Cell::Of(row) = cell else { return cell };
        let values = self.batch.column(column);
        let row = row as usize;
        match values.data_type() {
            DataType::Int8 => Cell::Whole(values.as_primitive::<Int8Type>().value(row).into()),
            DataType::Int16 => Cell::Whole(values.as_primitive::<Int16Type>().value(row).into()),
            DataType::Int32 => Cell::Whole(values.as_primitive::<Int32Type>().value(row).into()),
            DataType::Int64 => Cell::Whole(values.as_primitive::<Int64Type>().value(row).into()),
            DataType::Decimal128(..) => {
                Cell::Whole(values.as_primitive::<Decimal128Type>().value(row))
            }
            DataType::Float32 => {
                Cell::Float(values.as_primitive::<Float32Type>().value(row).into())
            }
            DataType::Float64 => Cell::Float(values.as_primitive::<Float64Type>().value(row)),
            DataType::Utf8 => Cell::Text(values.as_string::<i32>().value(row).into()),
            _ => cell,
        }
    }

    pub fn is_same(&self, columns: &[usize], before: u32, after: &Made) -> Result<bool> {
        for column in columns.iter().copied() {
            let old = self.cell(column, before);
            let is_same = match after
                .cells
                .as_ref()
                .map_or(self.cell(column, after.row), |cells| cells[column].clone())
            {
                new @ (Cell::Null | Cell::Of(_)) => self.compare(column, &old, &new)?.is_eq(),
                new => self.value(column, old) == new,
            };
            if !is_same {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The columns of `made`, with their sequence numbers and kinds last.
    pub fn gather(&self, made: &[Made]) -> Result<Vec<ArrayRef>> {
        let rows = UInt32Array::from_iter_values(made.iter().map(|made| made.row));
        let is_plain = made.iter().all(|made| made.cells.is_none());
        let column = |column| match is_plain {
            true => Ok(arrow_select::take::take(self.batch.column(column), &rows, None)?),
            false => self.gather_cells(column, made),
        };
        let mut columns = (0..self.width).map(column).collect::<Result<Vec<_>>>()?;
        columns.push(Arc::new(Int64Array::from_iter_values(made.iter().map(|made| made.sequence))));
        columns.push(Arc::new(Int8Array::from_iter_values(made.iter().map(|made| made.kind))));
        Ok(columns)
    }

    fn gather_cells(&self, column: usize, made: &[Made]) -> Result<ArrayRef> {
        let stored = self.batch.column(column);
        let mut wholes = Vec::new();
        let mut floats = Vec::new();
        let mut texts = Vec::new();
        let place = |made: &'_ Made| {
            match made.cells.as_ref().map_or(&Cell::Of(made.row), |cells| &cells[column]) {
                Cell::Null => return None,
                Cell::Of(row) => return Some(*row),
                Cell::Whole(value) => wholes.push(*value),
                Cell::Float(value) => floats.push(*value),
                Cell::Text(value) => texts.push(value.clone()),
            }
            // Only one of the three is ever used.
            Some((stored.len() + wholes.len() + floats.len() + texts.len() - 1) as u32)
        };
        let places: UInt32Array = made.iter().map(place).collect();
        let field = self.batch.schema_ref().field(column);
        if places.null_count() > 0 && !field.is_nullable() {
            return Err(Error::corrupt(format!(
                "merging leaves `{}` null, although the table requires it",
                field.name()
            )));
        }
        let computed: ArrayRef = match stored.data_type() {
            _ if wholes.len() + floats.len() + texts.len() == 0 => {
                return Ok(arrow_select::take::take(stored, &places, None)?);
            }
            decimal @ DataType::Decimal128(..) => {
                Arc::new(Decimal128Array::from(wholes).with_data_type(decimal.clone()))
            }
            DataType::Float32 | DataType::Float64 => Arc::new(Float64Array::from(floats)),
            DataType::Utf8 => Arc::new(StringArray::from(texts)),
            _ => {
                Arc::new(Int64Array::from_iter_values(wholes.into_iter().map(|value| value as i64)))
            }
        };
        let all = arrow_select::concat::concat(&[
            stored,
            &arrow_cast::cast(&computed, stored.data_type())?,
        ])?;
        Ok(arrow_select::take::take(&all, &places, None)?)
    }
}
