//! DataFusion's filters as conditions of a scan, where the two certainly mean the same.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::cast_with_options;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::fit::STRICTLY;
use crate::syntax::{double_quoted, quoted_text};

/// These keep a condition within what a scan takes.
const MAX_WORDS: usize = 1_500;
const MAX_BYTES: usize = 1 << 19;
const MAX_DEPTH: usize = 8;
/// A scan compares each row with each value of a list, where DataFusion looks it up.
const MAX_LIST: usize = 200;

pub(super) struct Pushdown<'a> {
    pub stored: &'a Schema,
    pub shown: &'a Schema,
}

impl Pushdown<'_> {
    /// A condition that every row meets which meets all of `filters`.
    pub fn condition(&self, filters: &[Expr]) -> Option<String> {
        let (mut taken, mut words, mut bytes) = (Vec::new(), 0, 0);
        for text in filters.iter().filter_map(|filter| self.exactly(filter, 0)) {
            let own_words = text.matches([' ', '(', ')', '-']).count() + 2;
            if words + own_words <= MAX_WORDS && bytes + text.len() <= MAX_BYTES {
                (words, bytes) = (words + own_words, bytes + text.len());
                taken.push(text);
            }
        }
        (!taken.is_empty()).then(|| taken.join(" AND "))
    }

    fn exactly(&self, filter: &Expr, depth: usize) -> Option<String> {
        use Operator::*;
        let inner = |part: &Expr| (depth < MAX_DEPTH).then(|| self.exactly(part, depth + 1))?;
        Some(match filter {
            Expr::BinaryExpr(BinaryExpr { op: op @ (And | Or), .. }) => {
                let parts = split_binary(filter, *op).into_iter().map(inner);
                format!("({})", parts.collect::<Option<Vec<_>>>()?.join(&format!(" {op} ")))
            }
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq),
                right,
            }) => {
                let (column, op, value) = match left.as_ref() {
                    Expr::Literal(..) => (right, op.swap()?, left),
                    _ => (left, *op, right),
                };
                let (name, data_type) = self.column(column)?;
                format!("{name} {op} {}", literal(value, data_type)?)
            }
            Expr::InList(within) if (1..=MAX_LIST).contains(&within.list.len()) => {
                let (name, data_type) = self.column(&within.expr)?;
                let values = within.list.iter().map(|value| literal(value, data_type));
                let not = if within.negated { "NOT " } else { "" };
                format!("{name} {not}IN ({})", values.collect::<Option<Vec<_>>>()?.join(", "))
            }
            Expr::Not(part) => format!("(NOT {})", inner(part)?),
            Expr::IsNull(column) => format!("{} IS NULL", self.column(column)?.0),
            Expr::IsNotNull(column) => format!("{} IS NOT NULL", self.column(column)?.0),
            _ => match self.column(filter)? {
                (name, DataType::Boolean) => format!("{name} = true"),
                _ => return None,
            },
        })
    }

    fn column(&self, expression: &Expr) -> Option<(String, &DataType)> {
        let Expr::Column(column) = expression else { return None };
        let field = self.stored.field(self.shown.index_of(&column.name).ok()?);
        let is_plain = !field.data_type().is_nested() && !field.data_type().is_null();
        is_plain.then(|| (double_quoted(field.name()), field.data_type()))
    }
}

/// Never a float: DataFusion orders -0 and the NaNs by their bits, and a scan does not.
fn literal(expression: &Expr, column: &DataType) -> Option<String> {
    use DataType::*;
    let Expr::Literal(value, _) = expression else { return None };
    if value.is_null() || value.data_type() != *column {
        return None;
    }
    match (column, value) {
        (Boolean | Int8 | Int16 | Int32 | Int64, _) => Some(value.to_string()),
        (Utf8, ScalarValue::Utf8(Some(text))) => Some(quoted_text(text)),
        (Decimal128(_, 0..), _) => reversible_text(value),
        (Date32 | Timestamp(..), _) => {
            let has_plain_year = |text: &String| text.find('-') == Some(4);
            reversible_text(value).filter(has_plain_year).map(|text| quoted_text(&text))
        }
        _ => None,
    }
}

/// The value as text, if that text gives the very value back. A time shows its offset.
fn reversible_text(value: &ScalarValue) -> Option<String> {
    let array = value.to_array().ok()?;
    let text = cast_with_options(&array, &DataType::Utf8, &STRICTLY).ok()?;
    let back = cast_with_options(&text, array.data_type(), &STRICTLY).ok()?;
    (back.to_data() == array.to_data()).then(|| text.as_string::<i32>().value(0).to_owned())
}
