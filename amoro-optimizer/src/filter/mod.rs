//! SQL conditions, for selecting rows and for ruling out files by their bounds.

mod bind;
mod syntax;

use std::sync::Arc;

use amoro_api::Result;
use arrow_arith::boolean::{and_kleene, is_not_null, is_null, or_kleene};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, StringArray};
use arrow_ord::cmp;
use arrow_schema::{FieldRef, Schema};

use crate::Scalar;
use crate::batch::{field_values, one_nan};

/// A condition bound to a schema.
#[derive(Debug, Clone)]
pub struct Filter {
    root: Node,
    columns: Vec<FieldRef>,
}

/// `NOT` has been pushed into the tests, so a null never has to be negated.
#[derive(Debug, Clone)]
enum Node {
    All(Vec<Node>),
    Any(Vec<Node>),
    Test(i32, Test),
}

#[derive(Debug, Clone)]
enum Test {
    Compare(Comparison, Scalar),
    IsNull,
    IsNotNull,
    Like { pattern: String, negated: bool },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// What is known of one column in one file. The default knows nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ColumnRange {
    /// No value is below this.
    pub lower: Option<Scalar>,
    /// No value but NaN is above this.
    pub upper: Option<Scalar>,
    /// No value is null.
    pub never_null: bool,
    /// Every value is null.
    pub always_null: bool,
    /// No value is NaN.
    pub never_nan: bool,
}

impl Filter {
    /// Parses comparisons of a column with a literal, `IN`, `BETWEEN`, `LIKE`, `IS NULL`, `AND`,
    /// `OR` and `NOT`. The schema's fields carry ids.
    pub fn parse(condition: &str, schema: &Schema) -> Result<Self> {
        bind::bind(condition, schema).map_err(|e| e.context("in the condition"))
    }

    /// The top-level columns that it reads.
    pub fn columns(&self) -> &[FieldRef] {
        &self.columns
    }

    /// False only if no row of a file with these ranges, by field id, can match.
    pub fn may_match(&self, range_of: &dyn Fn(i32) -> ColumnRange) -> bool {
        self.root.may_match(range_of)
    }

    /// For each row of a batch that has its [columns](Self::columns), whether it matches.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        self.root.evaluate(batch)
    }
}

impl Node {
    fn may_match(&self, range_of: &dyn Fn(i32) -> ColumnRange) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.may_match(range_of)),
            Self::Any(parts) => parts.iter().any(|part| part.may_match(range_of)),
            Self::Test(id, test) => test.may_match(&range_of(*id)),
        }
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        let constant = |value| BooleanArray::from(vec![value; batch.num_rows()]);
        match self {
            Self::All(parts) => parts.iter().try_fold(constant(true), |all, part| {
                Ok(and_kleene(&all, &part.evaluate(batch)?)?)
            }),
            Self::Any(parts) => parts.iter().try_fold(constant(false), |any, part| {
                Ok(or_kleene(&any, &part.evaluate(batch)?)?)
            }),
            Self::Test(id, test) => test.evaluate(field_values(batch, *id)?),
        }
    }
}

impl Test {
    fn may_match(&self, range: &ColumnRange) -> bool {
        use Comparison::*;
        let (comparison, value) = match self {
            Self::IsNull => return !range.never_null,
            _ if range.always_null => return false,
            Self::IsNotNull | Self::Like { .. } => return true,
            Self::Compare(comparison, value) => (comparison, value),
        };
        let order = |bound: &Scalar| match (bound, value) {
            (Scalar::Float(bound), Scalar::Float(value)) => bound.get().partial_cmp(&value.get()),
            _ => (std::mem::discriminant(bound) == std::mem::discriminant(value))
                .then(|| bound.cmp(value)),
        };
        // NaN is above every number, and outside the bounds.
        let nan_hides = matches!(value, Scalar::Float(_)) && !range.never_nan;
        let lower = range.lower.as_ref().and_then(order);
        let upper = range.upper.as_ref().and_then(order).filter(|_| !nan_hides);
        match comparison {
            Equal => lower.is_none_or(|o| o.is_le()) && upper.is_none_or(|o| o.is_ge()),
            NotEqual => lower.is_none_or(|o| o.is_ne()) || upper.is_none_or(|o| o.is_ne()),
            Less => lower.is_none_or(|o| o.is_lt()),
            LessOrEqual => lower.is_none_or(|o| o.is_le()),
            Greater => upper.is_none_or(|o| o.is_gt()),
            GreaterOrEqual => upper.is_none_or(|o| o.is_ge()),
        }
    }

    fn evaluate(&self, values: ArrayRef) -> Result<BooleanArray> {
        Ok(match self {
            Self::IsNull => is_null(&values)?,
            Self::IsNotNull => is_not_null(&values)?,
            Self::Like { pattern, negated } => {
                let like =
                    if *negated { arrow_string::like::nlike } else { arrow_string::like::like };
                like(&values, &StringArray::new_scalar(pattern))?
            }
            Self::Compare(comparison, value) => {
                let literal =
                    arrow_array::Scalar::new(comparable(value.to_array(values.data_type(), 1)?));
                let compare = match comparison {
                    Comparison::Equal => cmp::eq,
                    Comparison::NotEqual => cmp::neq,
                    Comparison::Less => cmp::lt,
                    Comparison::LessOrEqual => cmp::lt_eq,
                    Comparison::Greater => cmp::gt,
                    Comparison::GreaterOrEqual => cmp::gt_eq,
                };
                compare(&comparable(values), &literal)?
            }
        })
    }
}

/// Arrow tells -0 from 0 and one NaN from another; SQL does not.
fn comparable(array: ArrayRef) -> ArrayRef {
    one_nan(if let Some(floats) = array.as_primitive_opt::<Float32Type>() {
        Arc::new(floats.unary::<_, Float32Type>(|value| value + 0.0))
    } else if let Some(floats) = array.as_primitive_opt::<Float64Type>() {
        Arc::new(floats.unary::<_, Float64Type>(|value| value + 0.0))
    } else {
        array
    })
}

#[cfg(test)]
mod tests {
    use amoro_fuzz::{fuzz_text, refusal};
    use arrow_array::{Float64Array, Int64Array};
    use arrow_schema::{DataType, Field, TimeUnit};

    use super::*;
    use crate::fields::{storable, with_field_id};

    fn batch() -> RecordBatch {
        let columns: Vec<ArrayRef> = vec![
            Arc::new(Int64Array::from(vec![Some(1), Some(2), None, Some(-4)])),
            Arc::new(StringArray::from(vec![Some("ab"), None, Some("it's"), Some("b")])),
            Arc::new(Float64Array::from(vec![-0.0, 1.5, f64::NAN, 3.0])),
        ];
        let field = |(id, name): (usize, &str)| {
            with_field_id(Field::new(name, columns[id].data_type().clone(), true), id as i32)
        };
        let fields: Vec<_> = ["n", "the name", "x"].into_iter().enumerate().map(field).collect();
        RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).unwrap()
    }

    #[test]
    fn selects_rows_as_sql_does_and_never_prunes_one() {
        let batch = batch();
        for (condition, expected) in [
            ("n >= 1", vec![0, 1]),
            ("NOT (n > 1)", vec![0, 3]),
            ("1 < N or n is null", vec![1, 2]),
            ("n not in (1, 2)", vec![3]),
            ("n between -4 and 1 and \"the name\" like 'a%'", vec![0]),
            ("`the name` = 'it''s'", vec![2]),
            ("x = 0", vec![0]),
            ("x > 2", vec![2, 3]),
        ] {
            let filter = Filter::parse(condition, &batch.schema()).unwrap();
            let matches = filter.evaluate(&batch).unwrap();
            let rows: Vec<_> =
                (0..4).filter(|row| matches.is_valid(*row) && matches.value(*row)).collect();
            assert_eq!(rows, expected, "{condition}");
            for row in 0..4 {
                let range_of = |id: i32| {
                    let value = Scalar::from_array(batch.column(id as usize), row).unwrap();
                    let (null, nan) = (value == Scalar::Null, value == Scalar::float(f64::NAN));
                    let bound = Some(value).filter(|_| !null && !nan);
                    ColumnRange {
                        lower: bound.clone(),
                        upper: bound,
                        never_null: !null,
                        always_null: null,
                        never_nan: !nan,
                    }
                };
                let undecidable = condition.contains('x') && row == 2 || condition.contains("like");
                assert!(
                    filter.may_match(&range_of) == rows.contains(&row)
                        || (undecidable && !rows.contains(&row)),
                    "{condition}, row {row}"
                );
            }
        }
    }

    #[test]
    fn mistakes_are_named() {
        let error =
            |condition: &str| Filter::parse(condition, &batch().schema()).unwrap_err().to_string();
        assert!(error("m = 1").contains("did you mean `n`"));
        assert!(error("n = 1.5").contains("1.5"));
        assert!(error("n = null").contains("IS NULL"));
        assert!(error("abs(n) = 1").contains("abs(n)"));
        assert!(error("n = 1; drop table t").contains(";"));
        assert!(error(&"n = 1 or ".repeat(5000)).contains("too long"));
    }

    #[test]
    fn a_value_that_its_column_would_round_is_refused() {
        let accepts = |data_type, value: &str| {
            let schema = Schema::new(vec![with_field_id(Field::new("c", data_type, true), 1)]);
            Filter::parse(&format!("c >= '{value}'"), &Arc::new(schema)).is_ok()
        };
        let millis = || DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into()));
        assert!(accepts(millis(), "2024-05-01T00:00:00.123000+02:00"));
        assert!(!accepts(millis(), "2024-05-01T00:00:00.1234+02:00"));
        assert!(!accepts(DataType::Time64(TimeUnit::Microsecond), "12:00:00.0000001"));
        assert!(accepts(DataType::Decimal128(9, 2), "1.250"));
        assert!(!accepts(DataType::Decimal128(9, 2), "1.251"));
        assert!(!accepts(DataType::Decimal128(9, 2), &"1".repeat(1_000_000)));
    }

    #[test]
    fn deep_nesting_is_refused_at_once() {
        let nested = |opening: &str, depth, core: &str| {
            format!("{}{core}{}", opening.repeat(depth), ")".repeat(depth))
        };
        for (condition, reason) in [
            (nested("not (", 23, "n ="), "Expected: an expression"),
            (nested("not (", 45, "n = 1"), "recursion limit"),
            (nested("cast(", 45, "n"), "Expected: AS"),
            (nested("(", 900, "n = 1"), "deeper than 50 levels"),
            ("array<".repeat(900), "deeper than 50 levels"),
            (format!("n = 1{}", " + 1".repeat(1990)), "not a value"),
            (format!("n in ({}1)", "1,".repeat(1 << 19)), "too long"),
        ] {
            let parse = |_: &[u8]| Filter::parse(&condition, &batch().schema());
            let error = refusal(condition.as_bytes(), parse).to_string();
            assert!(error.contains(reason), "{error}");
        }
        assert!(Filter::parse(&nested("not (", 20, "n = 1"), &batch().schema()).is_ok());
    }

    #[test]
    fn fuzz_conditions() {
        let field = |name, kind| Field::new(name, kind, true);
        let schema = Schema::new(vec![
            field("n", DataType::Int32),
            field("the name", DataType::Utf8),
            field("position", DataType::Float32),
            field("price", DataType::Decimal128(9, 2)),
            field("day", DataType::Date32),
            field("at", DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into()))),
            field("time", DataType::Time64(TimeUnit::Microsecond)),
            field("raw", DataType::Binary),
            field("s", DataType::Struct(vec![field("ok", DataType::Boolean)].into())),
        ]);
        let schema = storable(&schema).unwrap();
        let nulls =
            schema.fields().iter().map(|field| arrow_array::new_null_array(field.data_type(), 2));
        let batch = RecordBatch::try_new(schema.clone(), nulls.collect()).unwrap();
        let samples = [
            "not (n in (1, -2) or (position between -1e3 and 2.5 and s.ok)) and true",
            "\"the name\" not like 'a%_' or `the name` is not null",
            "price >= -12.50 and raw <> x'00ff'",
            "day = date '2024-02-29' and '12:30:01.5' > time",
            "at < timestamp '2024-02-29 12:30:01.123+02:00'",
        ];
        fuzz_text(&samples, |condition| {
            let filter = Filter::parse(condition, &schema)?;
            filter.may_match(&|_| ColumnRange::default());
            filter.evaluate(&batch)
        });
    }
}
