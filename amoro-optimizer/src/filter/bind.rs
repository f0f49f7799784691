//! From a SQL expression and a schema to a [`Filter`].

use amoro_api::internal::{check_decimal_length, did_you_mean, has_excess_places};
use amoro_api::{Error, Result};
use arrow_array::StringArray;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, FieldRef, Schema};
use sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, Value};

use super::syntax::parse;
use super::{Comparison, Filter, Node, Test};
use crate::Scalar;
use crate::fields::{field_id, is_uuid};

pub(super) fn bind(condition: &str, schema: &Schema) -> Result<Filter> {
    let mut binder = Binder { schema, columns: Vec::new() };
    Ok(Filter { root: binder.node(&parse(condition)?, false)?, columns: binder.columns })
}

struct Binder<'a> {
    schema: &'a Schema,
    columns: Vec<FieldRef>,
}

impl Binder<'_> {
    fn node(&mut self, expression: &Expr, negated: bool) -> Result<Node> {
        let join = |all: bool, parts| if all { Node::All(parts) } else { Node::Any(parts) };
        match expression {
            Expr::Nested(inner) => self.node(inner, negated),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => self.node(expr, !negated),
            Expr::BinaryOp { op: chain @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                // A long chain leans left, and is walked without recursion.
                let (mut parts, mut rest) = (Vec::new(), expression);
                while let Expr::BinaryOp { left, op, right } = rest
                    && op == chain
                {
                    parts.push(self.node(right, negated)?);
                    rest = left;
                }
                parts.push(self.node(rest, negated)?);
                Ok(join((*chain == BinaryOperator::And) != negated, parts))
            }
            Expr::BinaryOp { left, op, right } => match Comparison::of(op) {
                Some(comparison) if literal_text(left).is_some() => {
                    self.compare(right, comparison.mirrored(), left, negated)
                }
                Some(comparison) => self.compare(left, comparison, right, negated),
                None => Err(unsupported(expression)),
            },
            Expr::InList { expr, list, negated: not_in } => {
                let negated = negated != *not_in;
                let parts =
                    list.iter().map(|item| self.compare(expr, Comparison::Equal, item, negated));
                Ok(join(negated, parts.collect::<Result<_>>()?))
            }
            Expr::Between { expr, negated: outside, low, high } => {
                let negated = negated != *outside;
                let low = self.compare(expr, Comparison::GreaterOrEqual, low, negated)?;
                Ok(join(
                    !negated,
                    vec![low, self.compare(expr, Comparison::LessOrEqual, high, negated)?],
                ))
            }
            Expr::IsNull(column) | Expr::IsNotNull(column) => {
                let is_null = matches!(expression, Expr::IsNull(_)) != negated;
                Ok(Node::Test(
                    self.column(column)?.0,
                    if is_null { Test::IsNull } else { Test::IsNotNull },
                ))
            }
            Expr::Like { negated: unlike, any: false, expr, pattern, escape_char: None } => {
                match (self.column(expr)?, literal_text(pattern)) {
                    ((id, field), Some(pattern)) if *field.data_type() == DataType::Utf8 => {
                        Ok(Node::Test(id, Test::Like { pattern, negated: negated != *unlike }))
                    }
                    _ => Err(Error::invalid(format!(
                        "`{expression}`: LIKE takes a text column and a pattern"
                    ))),
                }
            }
            Expr::Value(value) if matches!(value.value, Value::Boolean(_)) => {
                Ok(join((value.value == Value::Boolean(true)) != negated, Vec::new()))
            }
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => match self.column(expression)? {
                (id, field) if *field.data_type() == DataType::Boolean => {
                    Ok(Node::Test(id, Test::Compare(Comparison::Equal, Scalar::Boolean(!negated))))
                }
                _ => Err(Error::invalid(format!(
                    "`{expression}` is not true or false; compare it with a value"
                ))),
            },
            _ => Err(unsupported(expression)),
        }
    }

    fn compare(
        &mut self,
        column: &Expr,
        comparison: Comparison,
        literal: &Expr,
        negated: bool,
    ) -> Result<Node> {
        let (id, field) = self.column(column)?;
        let text = literal_text(literal).ok_or_else(|| {
            Error::invalid(format!("`{literal}` is not a value: put text in single quotes, and test for null with IS NULL"))
        })?;
        let value = parse_value(&text, &field).ok_or_else(|| {
            Error::invalid(format!(
                "{literal} is not a value of `{}`, which has type {}",
                field.name(),
                field.data_type()
            ))
        })?;
        Ok(Node::Test(
            id,
            Test::Compare(if negated { comparison.negated() } else { comparison }, value),
        ))
    }

    fn column(&mut self, expression: &Expr) -> Result<(i32, FieldRef)> {
        let path = match expression {
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(path) => path,
            _ => return Err(unsupported(expression)),
        };
        let (mut fields, mut found) = (self.schema.fields().clone(), None);
        for name in path.iter().map(|part| &part.value) {
            let loosely = || fields.iter().find(|field| field.name().eq_ignore_ascii_case(name));
            let field =
                fields.find(name).map(|(_, field)| field).or_else(loosely).cloned().ok_or_else(
                    || {
                        let hint = did_you_mean(name, fields.iter().map(|field| field.name()));
                        Error::invalid(format!("the table has no column `{name}`{hint}"))
                    },
                )?;
            if found.is_none() && !self.columns.contains(&field) {
                self.columns.push(field.clone());
            }
            fields = match field.data_type() {
                DataType::Struct(members) => members.clone(),
                _ => Default::default(),
            };
            found = field_id(&field).map(|id| (id, field));
        }
        found.ok_or_else(|| unsupported(expression))
    }
}

fn unsupported(expression: &Expr) -> Error {
    Error::invalid(format!(
        "`{expression}` is not supported; compare columns with values, joined by AND, OR and NOT"
    ))
}

fn literal_text(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Value(value) => match &value.value {
            Value::Number(text, _)
            | Value::SingleQuotedString(text)
            | Value::HexStringLiteral(text) => Some(text.clone()),
            Value::Boolean(value) => Some(value.to_string()),
            _ => None,
        },
        Expr::TypedString(typed) => typed.value.clone().into_string(),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
            Some(format!("-{}", literal_text(expr)?))
        }
        _ => None,
    }
}

/// `None` unless the column can hold the value exactly, since a rounded one selects other rows.
fn parse_value(text: &str, field: &FieldRef) -> Option<Scalar> {
    match field.data_type() {
        DataType::Binary | DataType::FixedSizeBinary(_) => {
            let digits = if is_uuid(field) { text.replace('-', "") } else { text.to_owned() };
            let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
            let value =
                Scalar::Bytes((0..digits.len()).step_by(2).map(byte).collect::<Option<_>>()?);
            value.to_array(field.data_type(), 1).ok().map(|_| value)
        }
        data_type if has_excess_places(text, data_type) => None,
        DataType::Date32 if text.len() > "2000-01-01".len() => None,
        data_type => {
            let texts = StringArray::from(vec![text]);
            check_decimal_length(&texts, data_type).ok()?;
            let options = CastOptions { safe: false, ..Default::default() };
            Scalar::from_array(&cast_with_options(&texts, data_type, &options).ok()?, 0).ok()
        }
    }
}

impl Comparison {
    fn of(operator: &BinaryOperator) -> Option<Self> {
        Some(match operator {
            BinaryOperator::Eq => Self::Equal,
            BinaryOperator::NotEq => Self::NotEqual,
            BinaryOperator::Lt => Self::Less,
            BinaryOperator::LtEq => Self::LessOrEqual,
            BinaryOperator::Gt => Self::Greater,
            BinaryOperator::GtEq => Self::GreaterOrEqual,
            _ => return None,
        })
    }

    /// With the operands swapped.
    fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            symmetric => symmetric,
        }
    }

    fn negated(self) -> Self {
        match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::GreaterOrEqual,
            Self::LessOrEqual => Self::Greater,
            Self::Greater => Self::LessOrEqual,
            Self::GreaterOrEqual => Self::Less,
        }
    }
}
