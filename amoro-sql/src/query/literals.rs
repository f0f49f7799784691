//! Keeps the values that a statement spells out exact.

use std::ops::ControlFlow;

use datafusion::arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::{self, Expr, Ident, SetExpr, Value};

use super::failure::to_engine;
use super::fit::{check_width, fit_column, without_ids};

/// DataFusion reads `TIMESTAMP '…'` in nanoseconds, which end in 2262.
pub(super) fn widen_times(tree: &mut ast::Query) {
    let _ = ast::visit_expressions_mut(tree, |expression| {
        if let Expr::TypedString(typed) = expression
            && let ast::DataType::Timestamp(digits @ None, _) = &mut typed.data_type
            && let Value::SingleQuotedString(text) = &typed.value.value
        {
            let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
            let places = fraction.bytes().take_while(u8::is_ascii_digit).count();
            *digits = Some(if places > 6 { 9 } else { 6 });
        }
        ControlFlow::<()>::Continue(())
    });
}

pub(super) fn fit_values(
    engine: &SessionContext,
    tree: &mut ast::Query,
    columns: &Fields,
) -> Result<()> {
    let SetExpr::Values(values) = tree.body.as_mut() else { return Ok(()) };
    for row in &values.rows {
        check_width(row.content.len(), columns).map_err(to_engine)?;
    }
    for (position, column) in columns.iter().enumerate() {
        let mut cells: Vec<_> =
            values.rows.iter_mut().map(|row| &mut row.content[position]).collect();
        // As a number it would pass through a double.
        if matches!(
            column.data_type(),
            DataType::Decimal128(..) | DataType::Float32 | DataType::Float64
        ) {
            for cell in &mut cells {
                if let Some(digits) = digits(cell).filter(|digits| !digits.contains(['e', 'E'])) {
                    **cell = Expr::value(Value::SingleQuotedString(digits));
                }
            }
        }
        if share_a_type(&cells) {
            continue;
        }
        let function = FitCell::new(position, column);
        for cell in cells {
            *cell = call(function.name(), std::mem::replace(cell, Expr::value(Value::Null)));
        }
        engine.register_udf(function.into());
    }
    Ok(())
}

/// Such a column is fitted as a whole, which is much faster.
fn share_a_type(cells: &[&mut Expr]) -> bool {
    let is = |cell: &Expr, test: fn(&Value) -> bool| matches!(cell, Expr::Value(own) if test(&own.value));
    let given = || cells.iter().filter(|cell| !is(cell, |value| *value == Value::Null));
    given().all(|cell| is(cell, |value| matches!(value, Value::SingleQuotedString(_))))
        || given().all(|cell| digits(cell).is_some_and(|digits| digits.parse::<i64>().is_ok()))
}

fn digits(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }) => {
            Some(digits.clone())
        }
        Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr }
            if matches!(**expr, Expr::Value(_)) =>
        {
            Some(format!("-{}", digits(expr)?))
        }
        _ => None,
    }
}

fn call(function: &str, argument: Expr) -> Expr {
    let args = vec![ast::FunctionArg::Unnamed(argument.into())];
    let arguments =
        ast::FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() };
    Expr::Function(ast::Function {
        name: vec![Ident::new(function)].into(),
        uses_odbc_syntax: false,
        parameters: ast::FunctionArguments::None,
        args: ast::FunctionArguments::List(arguments),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// Fits each cell of a `VALUES` list by itself. DataFusion would first look for a type that all
/// rows share, and could round on the way.
#[derive(Debug, PartialEq, Eq, Hash)]
struct FitCell {
    name: String,
    column: FieldRef,
    signature: Signature,
}

impl FitCell {
    fn new(position: usize, column: &FieldRef) -> Self {
        let name = format!("as_column_{position}");
        let signature = Signature::any(1, Volatility::Immutable);
        Self { name, column: without_ids(column), signature }
    }
}

impl ScalarUDFImpl for FitCell {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.column.data_type().clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [value] = datafusion::common::utils::take_function_args(&self.name, call.args)?;
        let fitted = fit_column(&value.into_array(call.number_rows)?, &self.column);
        fitted.map(ColumnarValue::Array).map_err(to_engine)
    }
}
