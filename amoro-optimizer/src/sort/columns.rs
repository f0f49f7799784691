//! Orders by plain columns, for formats that cannot record a file's order.

use std::sync::Arc;

use amoro_api::{Error, Order, Result};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Schema, SortOptions};
use serde::{Deserialize, Serialize};

use super::{RowOrder, SortTerms};
use crate::fields::{field_id, select, values_of};

/// Parts a term such as `ts DESC NULLS LAST` into what it sorts by and how.
pub fn split_sort_term(
    term: &str,
    is_column: impl Fn(&str) -> bool,
) -> Result<(&str, SortOptions)> {
    let mut rest = term.trim();
    // A column's own name may end in one of these words.
    let mut take = |word: &str| {
        let found = rest.rsplit_once(char::is_whitespace).filter(|_| !is_column(rest));
        let found = found.filter(|(_, last)| last.eq_ignore_ascii_case(word));
        found.map(|(before, _)| rest = before.trim_end()).is_some()
    };
    let nulls = ["first", "last"].into_iter().find(|word| take(word));
    if nulls.is_some() && !take("nulls") {
        return Err(Error::invalid(format!(
            "`{term}` is not a sort term such as `ts DESC NULLS LAST`"
        )));
    }
    let descending = ["desc", "asc"].into_iter().find(|word| take(word)) == Some("desc");
    Ok((rest, SortOptions::new(descending, nulls.map_or(!descending, |nulls| nulls == "first"))))
}

/// A sort or a Z-order by top-level columns. The names of files that have it say so.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnOrder {
    is_z: bool,
    /// A field's id, whether it descends, and whether nulls come first.
    terms: Vec<(i32, bool, bool)>,
}

impl ColumnOrder {
    /// `None` if `order` leaves rows as they are.
    pub fn new(order: Option<&Order>, schema: &Schema) -> Result<Option<Self>> {
        let (is_z, terms) = match order {
            None | Some(Order::Unsorted) => return Ok(None),
            Some(Order::Sort(terms)) if !terms.is_empty() => (false, terms),
            Some(Order::ZOrder(names)) if (1..=RowOrder::MAX_Z_COLUMNS).contains(&names.len()) => {
                (true, names)
            }
            Some(_) => {
                let most = RowOrder::MAX_Z_COLUMNS;
                return Err(Error::invalid(format!(
                    "a sort needs a term, and a Z-order 1 to {most} columns"
                )));
            }
        };
        let term = |term: &String| {
            let (name, how) =
                split_sort_term(term, |name| is_z || schema.fields().find(name).is_some())?;
            let column = select(schema, &[name])?;
            match field_id(column.field(0)).filter(|_| !column.field(0).data_type().is_nested()) {
                Some(id) => Ok((id, how.descending, how.nulls_first)),
                None => Err(Error::invalid(format!(
                    "rows cannot be ordered by the nested column `{name}`"
                ))),
            }
        };
        Ok(Some(Self { is_z, terms: terms.iter().map(term).collect::<Result<_>>()? }))
    }

    /// For [`rewrite`](crate::rewrite).
    pub fn rows(&self) -> RowOrder {
        match self.is_z {
            true => RowOrder::Z(self.terms.iter().map(|(id, ..)| *id).collect()),
            false => RowOrder::Sorted(Arc::new(self.clone())),
        }
    }

    /// What to put in the names of the files that one task writes in this order.
    pub fn mark(&self, task: &str) -> String {
        format!("{task}{}", self.tag())
    }

    /// Whether one task wrote all of these files in this order, so that their ranges are apart.
    pub fn holds_for<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> bool {
        let tag = self.tag();
        let tasks: Vec<_> = names.into_iter().map(|name| Some(name.rsplit_once(&tag)?.0)).collect();
        tasks.iter().all(|task| task.is_some() && *task == tasks[0])
    }

    /// Tells this order from others, for names that cannot take a [mark](Self::mark).
    pub fn number(&self) -> u32 {
        crc32fast::hash(serde_json::json!([self.is_z, self.terms]).to_string().as_bytes())
    }

    fn tag(&self) -> String {
        format!("-o{:08x}", self.number())
    }
}

impl SortTerms for ColumnOrder {
    fn terms(&self, batch: &RecordBatch) -> Result<Vec<(ArrayRef, SortOptions)>> {
        let term = |&(id, descending, nulls_first): &(i32, bool, bool)| {
            let values = values_of(batch.schema().fields(), batch.columns(), id);
            let values = values
                .ok_or_else(|| Error::invalid(format!("there is no field {id} to sort by")))?;
            Ok((values, SortOptions::new(descending, nulls_first)))
        };
        self.terms.iter().map(term).collect()
    }
}

#[cfg(test)]
mod tests {
    use amoro_fuzz::fuzz_text;
    use arrow_schema::{DataType, Field};

    use super::*;
    use crate::fields::storable;

    fn parse(terms: &str) -> Result<Option<ColumnOrder>> {
        let fields = ["ts", "año desc"].map(|name| Field::new(name, DataType::Int64, true));
        let order = Order::Sort(terms.split(',').map(Into::into).collect());
        ColumnOrder::new(Some(&order), &*storable(&Schema::new(fields.to_vec()))?)
    }

    #[test]
    fn a_column_may_be_named_like_a_direction() {
        let order = parse("ts DESC, año desc, año desc desc nulls first").unwrap().unwrap();
        assert_eq!(order.terms, [(0, true, false), (1, false, true), (1, true, true)]);
    }

    #[test]
    fn fuzz_sort_terms() {
        fuzz_text(&["ts DESC NULLS LAST, año desc asc", " ts\tnulls  first"], parse);
    }
}
