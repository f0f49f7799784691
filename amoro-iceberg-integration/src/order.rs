//! Sort orders and Z-orders.

use std::sync::Arc;

use amoro_api::{Error, Order, Result};
use amoro_optimizer::fields::{field_id, path_to};
use amoro_optimizer::{RowOrder, SortTerms, split_sort_term};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Fields, SortOptions};
use serde::{Deserialize, Serialize};

use crate::manifest::Entry;
use crate::metadata::Metadata;
use crate::partition::{BoundSpec, Spec, SpecField};
use crate::schema::{Columns, all_fields};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct SortOrder {
    pub order_id: i32,
    pub fields: Vec<SortField>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct SortField {
    transform: String,
    /// A transform of several columns has none.
    #[serde(default)]
    pub source_id: i32,
    direction: String,
    null_order: String,
}

impl SortField {
    fn parse(term: &str, columns: &Columns) -> Result<Self> {
        let (rest, how) = split_sort_term(term, |name| columns.find(name).is_ok())?;
        let direction = if how.descending { "desc" } else { "asc" };
        let nulls = if how.nulls_first { "first" } else { "last" };
        let SpecField { transform, source_id, .. } = columns.spec_field(rest, 0)?;
        Ok(Self {
            transform,
            source_id,
            direction: direction.into(),
            null_order: format!("nulls-{nulls}"),
        })
    }

    fn options(&self) -> SortOptions {
        SortOptions::new(
            self.direction.eq_ignore_ascii_case("desc"),
            self.null_order.eq_ignore_ascii_case("nulls-first"),
        )
    }
}

impl SortOrder {
    pub fn parse(terms: &[String], columns: &Columns) -> Result<Self> {
        let fields = terms.iter().map(|term| SortField::parse(term, columns));
        Ok(Self { order_id: 0, fields: fields.collect::<Result<_>>()? })
    }

    /// With the id of its equal among `known`, or else the next. Id 0 is kept for no order.
    pub fn with_id_among(self, known: &[Self]) -> Self {
        let next = known.iter().map(|order| order.order_id).max().unwrap_or(0).saturating_add(1);
        let equal =
            known.iter().find(|order| order.fields == self.fields).map(|order| order.order_id);
        Self { order_id: if self.fields.is_empty() { 0 } else { equal.unwrap_or(next) }, ..self }
    }

    fn bind(&self, columns: &Fields) -> BoundOrder {
        let as_partition = |field: &SortField| SpecField {
            name: format!("field {}", field.source_id),
            transform: field.transform.clone(),
            source_id: field.source_id,
            field_id: 0,
        };
        let spec = Spec { spec_id: 0, fields: self.fields.iter().map(as_partition).collect() };
        let all = all_fields(columns);
        let column = |id| {
            let (name, field) = all.iter().find(|(_, field)| field_id(field) == Some(id))?;
            path_to(columns, id).map(|_| Arc::new(field.as_ref().clone().with_name(name)))
        };
        BoundOrder(
            BoundSpec::new(spec, column),
            self.fields.iter().map(SortField::options).collect(),
        )
    }

    /// As users write them.
    pub fn terms(&self, columns: &Fields) -> Vec<String> {
        let BoundOrder(transforms, options) = self.bind(columns);
        let term =
            |(expression, how): (String, SortOptions)| match (how.descending, how.nulls_first) {
                (false, true) => expression,
                (false, false) => format!("{expression} NULLS LAST"),
                (true, true) => format!("{expression} DESC NULLS FIRST"),
                (true, false) => format!("{expression} DESC"),
            };
        transforms.expressions().into_iter().zip(options).map(term).collect()
    }
}

struct BoundOrder(BoundSpec, Vec<SortOptions>);

impl SortTerms for BoundOrder {
    fn terms(&self, batch: &RecordBatch) -> Result<Vec<(ArrayRef, SortOptions)>> {
        Ok(self.0.apply(batch)?.into_iter().zip(self.1.iter().copied()).collect())
    }
}

/// The order of a compaction's rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Arrangement {
    Sort(SortOrder),
    /// The ids of its columns.
    Z(Vec<i32>),
}

impl Arrangement {
    /// What was asked for, or else the table's own order. `None` is no order.
    pub fn choose(asked: Option<&Order>, metadata: &Metadata) -> Result<Option<Self>> {
        let columns = metadata.schema.columns();
        let order = match asked {
            None => metadata.sort_order.clone(),
            Some(Order::Unsorted) => return Ok(None),
            Some(Order::Sort(terms)) if !terms.is_empty() => {
                SortOrder::parse(terms, &columns)?.with_id_among(&metadata.sort_orders)
            }
            Some(Order::ZOrder(names)) if (1..=RowOrder::MAX_Z_COLUMNS).contains(&names.len()) => {
                let ids = names.iter().map(|name| Ok(columns.find(name.trim())?.0));
                return Ok(Some(Self::Z(ids.collect::<Result<_>>()?)));
            }
            Some(_) => {
                return Err(Error::invalid(format!(
                    "a sort needs a term, and a Z-order 1 to {} columns",
                    RowOrder::MAX_Z_COLUMNS
                )));
            }
        };
        if order.bind(&columns.0).0.check_writable().is_err() {
            return Err(Error::unsupported(format!(
                "the table's sort order ({}) has a transform or a column that is not supported; give another, or none (--unsorted)",
                order.terms(&columns.0).join(", ")
            )));
        }
        Ok((!order.fields.is_empty()).then_some(Self::Sort(order)))
    }

    pub fn bind(&self, columns: &Fields) -> RowOrder {
        match self {
            Self::Sort(order) => RowOrder::Sorted(Arc::new(order.bind(columns))),
            Self::Z(ids) => RowOrder::Z(ids.clone()),
        }
    }

    /// Iceberg has no way to record a Z-order, so its files' names end in this.
    pub fn file_suffix(&self) -> String {
        let Self::Z(ids) = self else { return String::new() };
        format!(
            "-z{:08x}",
            crc32fast::hash(&ids.iter().flat_map(|id| id.to_le_bytes()).collect::<Vec<_>>())
        )
    }

    pub fn holds_for(&self, file: &Entry) -> bool {
        match self {
            Self::Sort(order) => file.sort_order_id == Some(order.order_id),
            Self::Z(_) => file.path.ends_with(&format!("{}.parquet", self.file_suffix())),
        }
    }
}
