//! Limits the text that a query casts to a decimal. Arrow parses the digits by recursion, and a
//! stack that overflows ends the process.

use std::sync::Arc;

use amoro_api::Error;
use amoro_api::internal::longest_text;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::common::utils::take_function_args;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{
    Cast, ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, TryCast, Volatility,
};
use datafusion::optimizer::analyzer::function_rewrite::ApplyFunctionRewrites;

use super::failure::to_engine;

/// A query's stack has room for this, and `TRY_CAST` of ordinary text stays below it.
const MAX_TEXT_BYTES: usize = 1 << 20;
/// They turn into casts of their first argument.
const CASTING: [&str; 4] = ["arrow_cast", "arrow_try_cast", "cast_to_type", "try_cast_to_type"];

/// To run after type coercion, which adds casts.
pub(super) fn limit_casts() -> ApplyFunctionRewrites {
    ApplyFunctionRewrites::new(vec![Arc::new(LimitCasts)])
}

#[derive(Debug)]
struct LimitCasts;

impl FunctionRewrite for LimitCasts {
    fn name(&self) -> &str {
        "limit_casts"
    }

    fn rewrite(
        &self,
        mut cast: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> Result<Transformed<Expr>> {
        let gives = |expr: &Expr, test| expr.get_type(schema).is_ok_and(|of| holds(&of, test));
        let is_limited = operand(&mut cast).is_some_and(|from| gives(from, DataType::is_string))
            && gives(&cast, DataType::is_decimal);
        if is_limited && let Some(from) = operand(&mut cast) {
            let check = ShortText(Signature::any(1, Volatility::Immutable));
            *from = ScalarUDF::from(check).call(vec![std::mem::take(from)]);
        }
        Ok(Transformed::new_transformed(cast, is_limited))
    }
}

fn operand(cast: &mut Expr) -> Option<&mut Expr> {
    match cast {
        Expr::Cast(Cast { expr, .. }) | Expr::TryCast(TryCast { expr, .. }) => Some(expr),
        Expr::ScalarFunction(call) if CASTING.contains(&call.name()) => call.args.first_mut(),
        _ => None,
    }
}

fn holds(data_type: &DataType, test: fn(&DataType) -> bool) -> bool {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            holds(item.data_type(), test)
        }
        ListView(item) | LargeListView(item) | RunEndEncoded(_, item) => {
            holds(item.data_type(), test)
        }
        Struct(members) => members.iter().any(|member| holds(member.data_type(), test)),
        Dictionary(_, values) => holds(values, test),
        plain => test(plain),
    }
}

/// Returns its argument, unless a text in it is too long.
#[derive(Debug, PartialEq, Eq, Hash)]
struct ShortText(Signature);

impl ScalarUDFImpl for ShortText {
    fn name(&self) -> &str {
        "short_text"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        take_function_args(self.name(), given).map(|[only]| only.clone())
    }

    fn return_field_from_args(&self, given: ReturnFieldArgs) -> Result<FieldRef> {
        take_function_args(self.name(), given.arg_fields).map(|[only]| only.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [texts] = take_function_args(self.name(), call.args)?;
        if longest_text(&texts.to_array(1)?) > MAX_TEXT_BYTES {
            let why = "a text of over 1 MiB cannot be cast to a decimal; shorten it with left()";
            return Err(to_engine(Error::invalid(why)));
        }
        Ok(texts)
    }
}
