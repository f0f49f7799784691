//! A table's key, and the key's columns in a batch.

use std::sync::Arc;

use amoro_api::{Error, Result};
use amoro_optimizer::fields::{field_id, select, values_of};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_ord::ord::make_comparator;
use arrow_schema::{FieldRef, Schema, SchemaRef, SortOptions};

/// Top-level columns. An unkeyed table has none.
#[derive(Debug, Clone)]
pub(crate) struct Key(pub SchemaRef);

impl Key {
    pub fn new(schema: &Schema, names: &[String]) -> Result<Self> {
        select(schema, names).map(Self).map_err(|e| e.context("the key"))
    }

    /// The names in a property.
    pub fn split(names: Option<&String>) -> Vec<String> {
        let names = names.into_iter().flat_map(|names| names.split(','));
        names.filter(|name| !name.is_empty()).map(String::from).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.fields().is_empty()
    }

    pub fn ids(&self) -> Vec<i32> {
        self.0.fields().iter().filter_map(|field| field_id(field)).collect()
    }

    /// The key and the `others`, in the order of `schema`.
    pub fn and(&self, others: &[FieldRef], schema: &Schema) -> SchemaRef {
        let wanted = Vec::from_iter(self.0.fields().iter().chain(others).map(|one| field_id(one)));
        let fields = schema.fields().iter().filter(|field| wanted.contains(&field_id(field)));
        Arc::new(Schema::new(Vec::from_iter(fields.cloned())))
    }

    pub fn columns(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let column = |id| values_of(batch.schema_ref().fields(), batch.columns(), id);
        let columns = self.ids().into_iter().map(column).collect::<Option<_>>();
        columns.ok_or_else(|| Error::internal("a key column was not read"))
    }

    pub fn hashes(&self, batch: &RecordBatch) -> Result<Vec<u32>> {
        crate::hash::hashes(self.0.fields(), &self.columns(batch)?)
    }

    /// Tells whether two rows of `batch` have the same key.
    pub fn equality(&self, batch: &RecordBatch) -> Result<impl Fn(usize, usize) -> bool + use<>> {
        let columns = self.columns(batch)?.into_iter();
        let orders =
            columns.map(|column| make_comparator(&column, &column, SortOptions::default()));
        let orders = orders.collect::<Result<Vec<_>, _>>()?;
        Ok(move |a, b| orders.iter().all(|order| order(a, b).is_eq()))
    }
}

impl amoro_optimizer::SortTerms for Key {
    fn terms(&self, batch: &RecordBatch) -> Result<Vec<(ArrayRef, SortOptions)>> {
        Ok(self.columns(batch)?.into_iter().map(|term| (term, SortOptions::default())).collect())
    }
}

#[cfg(test)]
mod tests {
    use arrow_schema::{DataType, Field};

    use super::*;

    #[test]
    fn fuzz_keys() {
        let column = |name| Field::new(name, DataType::Int32, false);
        let schema = Schema::new(["id", "é b", "part"].map(column).to_vec());
        amoro_fuzz::fuzz_text(&["id,é b,part", "part,", ""], |property| {
            let names = Key::split(Some(&property.into()));
            Key::new(&schema, &names).map(|key| assert_eq!(key.0.fields().len(), names.len()))
        });
    }
}
