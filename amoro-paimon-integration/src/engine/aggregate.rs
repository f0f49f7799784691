//! The aggregate functions.

use amoro_api::{Error, Result};
use arrow_schema::DataType;

use super::rows::{Cell, Records};
use crate::partition::is_blank;
use crate::schema::TableSchema;
use crate::support::refusal;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Function {
    Key,
    Sum,
    Product,
    Min,
    Max,
    First,
    FirstNonNull,
    Last,
    LastNonNull,
    List,
}

#[derive(Debug, Clone)]
pub(super) struct Aggregator {
    pub function: Function,
    column: usize,
    /// Such as "sum of `total`".
    name: String,
    data_type: DataType,
    ignores_retractions: bool,
    delimiter: String,
    is_distinct: bool,
}

impl Aggregator {
    pub fn new(name: &str, schema: &TableSchema, column: usize) -> Result<Self> {
        let field = schema.stored[column].name();
        let data_type = schema.stored[column].data_type().clone();
        let function = match name {
            "primary-key" => Function::Key,
            "sum" if data_type.is_numeric() => Function::Sum,
            "product" if data_type.is_integer() || data_type.is_floating() => Function::Product,
            "min" if !data_type.is_nested() => Function::Min,
            "max" if !data_type.is_nested() => Function::Max,
            "bool_and" if data_type == DataType::Boolean => Function::Min,
            "bool_or" if data_type == DataType::Boolean => Function::Max,
            "first_value" => Function::First,
            "first_non_null_value" | "first_not_null_value" => Function::FirstNonNull,
            "last_value" => Function::Last,
            "last_non_null_value" => Function::LastNonNull,
            "listagg" if data_type == DataType::Utf8 => Function::List,
            _ => return Err(refusal(format!("the aggregate function {name} on `{field}`"))),
        };
        let option = |name| format!("fields.{field}.{name}");
        Ok(Self {
            function,
            column,
            name: format!("{name} of `{field}`"),
            data_type,
            ignores_retractions: schema.flag(&option("ignore-retract")),
            delimiter: schema
                .options
                .get(&option("list-agg-delimiter"))
                .cloned()
                .unwrap_or(",".into()),
            is_distinct: schema.flag(&option("distinct")),
        })
    }

    /// Whether its result depends on how its inputs are grouped.
    pub fn rounds(&self) -> bool {
        self.is_distinct
            || (self.data_type.is_floating()
                && matches!(self.function, Function::Sum | Function::Product))
    }

    /// `has_begun` is this column's own memory, for one key.
    pub fn add(
        &self,
        records: &Records<'_>,
        held: Cell,
        input: Cell,
        has_begun: &mut bool,
    ) -> Result<Cell> {
        use Function::*;
        Ok(match self.function {
            Key | Last => input,
            First | FirstNonNull
                if *has_begun || (self.function == FirstNonNull && input == Cell::Null) =>
            {
                held
            }
            First | FirstNonNull => {
                *has_begun = true;
                input
            }
            List => {
                self.append(records.value(self.column, held), records.value(self.column, input))
            }
            _ if input == Cell::Null => held,
            LastNonNull => input,
            _ if held == Cell::Null => input,
            Min if records.compare(self.column, &held, &input)?.is_lt() => held,
            Max if records.compare(self.column, &held, &input)?.is_ge() => held,
            Min | Max => input,
            Sum => self.calculate(records, held, input, i128::checked_add, |a, b| a + b)?,
            Product => self.calculate(records, held, input, i128::checked_mul, |a, b| a * b)?,
        })
    }

    pub fn retract(&self, records: &Records<'_>, held: Cell, input: Cell) -> Result<Cell> {
        use Function::*;
        Ok(match self.function {
            _ if self.ignores_retractions => held,
            Key => input,
            Last => Cell::Null,
            Sum | Product | LastNonNull if input == Cell::Null => held,
            LastNonNull => Cell::Null,
            Sum if held == Cell::Null => {
                self.calculate(records, input.clone(), input, |a, _| a.checked_neg(), |a, _| -a)?
            }
            Sum => self.calculate(records, held, input, i128::checked_sub, |a, b| a - b)?,
            Product if held == Cell::Null => held,
            Product => self.calculate(records, held, input, i128::checked_div, |a, b| a / b)?,
            _ => {
                return Err(Error::corrupt(format!(
                    "the {} met a retraction, which it cannot undo; set the field's ignore-retract",
                    self.name
                )));
            }
        })
    }

    fn calculate(
        &self,
        records: &Records<'_>,
        a: Cell,
        b: Cell,
        whole: fn(i128, i128) -> Option<i128>,
        float: fn(f64, f64) -> f64,
    ) -> Result<Cell> {
        let range = match self.data_type {
            DataType::Decimal128(digits, _) => {
                1 - 10i128.pow(digits.into())..10i128.pow(digits.into())
            }
            _ => {
                let half = 1 << (8 * self.data_type.primitive_width().unwrap_or(8) - 1);
                -half..half
            }
        };
        let result = match (records.value(self.column, a), records.value(self.column, b)) {
            (Cell::Whole(a), Cell::Whole(b)) => {
                whole(a, b).filter(|result| range.contains(result)).map(Cell::Whole)
            }
            (Cell::Float(a), Cell::Float(b)) if self.data_type == DataType::Float32 => {
                Some(Cell::Float((float(a, b) as f32).into()))
            }
            (Cell::Float(a), Cell::Float(b)) => Some(Cell::Float(float(a, b))),
            _ => None,
        };
        result.ok_or_else(|| {
            Error::corrupt(format!(
                "the {} overflows its type, or divides by zero; widen the column",
                self.name
            ))
        })
    }

    fn append(&self, held: Cell, input: Cell) -> Cell {
        let is_empty = |cell: &Cell| !matches!(cell, Cell::Text(text) if !is_blank(text));
        match (held, input) {
            (held, input) if is_empty(&input) => held,
            (Cell::Text(mut list), Cell::Text(more)) if !is_blank(&list) => {
                let items = if self.is_distinct {
                    more.split(&self.delimiter).collect()
                } else {
                    vec![more.as_str()]
                };
                for item in items {
                    if !self.is_distinct
                        || !(is_blank(item)
                            || list.split(&self.delimiter).any(|known| known == item))
                    {
                        list.extend([self.delimiter.as_str(), item]);
                    }
                }
                Cell::Text(list)
            }
            (_, input) => input,
        }
    }
}
