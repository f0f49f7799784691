//! The functions whose result can be far larger than their arguments. DataFusion allocates it
//! outside the budget, and an allocation that fails ends the process.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    DataType, FieldRef, Int64Type, IntervalMonthDayNanoType, TimeUnit,
};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};
use datafusion::prelude::SessionContext;

const DAY_MICROS: f64 = 86_400e6;
const NUMBER_BYTES: f64 = 8.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Growth {
    /// The first argument, as many times as the second says.
    Copies,
    /// As many items as the second argument says.
    Length,
    /// From a start to an end, by a step.
    Steps,
    /// The argument at this place, once for each byte or item of the first, at most.
    Insertions(usize),
}

const GROWING: [(&str, Growth); 10] = [
    ("replace", Growth::Insertions(2)),
    ("regexp_replace", Growth::Insertions(2)),
    ("array_to_string", Growth::Insertions(1)),
    ("repeat", Growth::Copies),
    ("array_repeat", Growth::Copies),
    ("lpad", Growth::Length),
    ("rpad", Growth::Length),
    ("array_resize", Growth::Length),
    ("range", Growth::Steps),
    ("generate_series", Growth::Steps),
];

/// Has them fail where one batch of their results would be over `most_bytes`.
pub(super) fn bound_functions(engine: &SessionContext, most_bytes: usize) -> Result<()> {
    for (name, growth) in GROWING {
        engine.register_udf(Bounded { inner: engine.udf(name)?, growth, most_bytes }.into());
    }
    Ok(())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Bounded {
    inner: Arc<ScalarUDF>,
    growth: Growth,
    most_bytes: usize,
}

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn aliases(&self) -> &[String] {
        self.inner.aliases()
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(given)
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        self.inner.return_type(given)
    }

    fn return_field_from_args(&self, given: ReturnFieldArgs) -> Result<FieldRef> {
        self.inner.return_field_from_args(given)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if self.growth.bytes(&ColumnarValue::values_to_arrays(&call.args)?)?
            > self.most_bytes as f64
        {
            let why = format!("the result of {} is too large", self.name());
            return Err(DataFusionError::ResourcesExhausted(why));
        }
        self.inner.invoke_with_args(call)
    }
}

impl Growth {
    fn bytes(self, arguments: &[ArrayRef]) -> Result<f64> {
        let sum = |counts| {
            Ok::<f64, DataFusionError>(
                numbers(counts)?.iter().flatten().map(|count| count.max(0.0)).sum(),
            )
        };
        Ok(match (self, arguments) {
            (Self::Copies, [item, counts]) => sum(counts)? * mean_bytes(item)?,
            (Self::Length, [item, counts, ..]) if item.data_type().is_nested() => {
                sum(counts)? * NUMBER_BYTES
            }
            (Self::Length, [_, counts, ..]) => sum(counts)?,
            (Self::Insertions(at), [first, ..]) if at < arguments.len() => {
                (mean_bytes(first)? + 1.0) * mean_bytes(&arguments[at])? * first.len() as f64
            }
            (Self::Steps, [ends]) => sum(ends)? * NUMBER_BYTES,
            (Self::Steps, [starts, ends, steps @ ..]) => {
                let starts = numbers(starts)?;
                let ends = numbers(ends)?;
                let steps = steps.first().map_or(Ok(vec![Some(1.0); ends.len()]), numbers)?;
                let count = |row: usize| Some((ends[row]? - starts[row]?) / steps[row]?);
                // A step of zero is the function's own to refuse.
                let counts = (0..ends.len()).filter_map(count).filter(|count| count.is_finite());
                counts.map(|count| count.max(0.0)).sum::<f64>() * NUMBER_BYTES
            }
            _ => 0.0,
        })
    }
}

fn mean_bytes(values: &ArrayRef) -> Result<f64> {
    let total = match values.as_string_opt::<i32>() {
        Some(texts) => texts.iter().flatten().map(str::len).sum(),
        None => values.to_data().get_slice_memory_size()?,
    };
    Ok(total as f64 / values.len().max(1) as f64)
}

/// Times and intervals are in microseconds, roughly.
fn numbers(values: &ArrayRef) -> Result<Vec<Option<f64>>> {
    if let Some(intervals) = values.as_primitive_opt::<IntervalMonthDayNanoType>() {
        let micros = intervals.iter().map(|step| {
            let days = f64::from(step?.months) * 30.0 + f64::from(step?.days);
            Some(days * DAY_MICROS + step?.nanoseconds as f64 / 1e3)
        });
        return Ok(micros.collect());
    }
    let plain = match values.data_type().is_temporal() {
        true => cast(values, &DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())))?,
        false => values.clone(),
    };
    let whole = cast(&plain, &DataType::Int64)?;
    Ok(whole.as_primitive::<Int64Type>().iter().map(|number| Some(number? as f64)).collect())
}
