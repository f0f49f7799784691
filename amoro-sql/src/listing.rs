//! Small results that are made of plain values.

use std::sync::Arc;

use amoro_api::{Properties, Result, Rows};
use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Int64Array, MapBuilder, RecordBatch, StringArray, StringBuilder,
    TimestampMillisecondArray,
};

/// A row for each item, built a column at a time. The first column that fails ends it.
pub(crate) struct Listing<'a, T> {
    items: &'a [T],
    columns: Vec<(&'static str, Result<ArrayRef>)>,
}

impl<'a, T> Listing<'a, T> {
    pub fn of(items: &'a [T]) -> Self {
        Self { items, columns: Vec::new() }
    }

    fn with<V, A>(
        mut self,
        name: &'static str,
        value: impl Fn(&'a T) -> V,
        array: fn(Vec<V>) -> A,
    ) -> Self
    where
        A: datafusion::arrow::array::Array + 'static,
    {
        self.columns.push((name, Ok(Arc::new(array(self.items.iter().map(value).collect())))));
        self
    }

    pub fn text<S: ToString>(self, name: &'static str, value: impl Fn(&'a T) -> S) -> Self {
        self.maybe_text(name, |item| Some(value(item)))
    }

    pub fn maybe_text<S: ToString>(
        self,
        name: &'static str,
        value: impl Fn(&'a T) -> Option<S>,
    ) -> Self {
        self.with(name, |item| value(item).map(|text| text.to_string()), StringArray::from)
    }

    /// Signed, since SQL subtracts them.
    pub fn count(self, name: &'static str, value: impl Fn(&'a T) -> u64) -> Self {
        self.maybe_number(name, |item| value(item).try_into().ok())
    }

    pub fn maybe_number(self, name: &'static str, value: impl Fn(&'a T) -> Option<i64>) -> Self {
        self.with(name, value, Int64Array::from)
    }

    pub fn flag(self, name: &'static str, value: impl Fn(&'a T) -> bool) -> Self {
        self.with(name, value, BooleanArray::from)
    }

    pub fn time(self, name: &'static str, millis: impl Fn(&'a T) -> Option<i64>) -> Self {
        self.with(name, millis, |all| TimestampMillisecondArray::from(all).with_timezone("UTC"))
    }

    pub fn map(mut self, name: &'static str, entries: impl Fn(&'a T) -> Properties) -> Self {
        let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
        let filled = self.items.iter().try_for_each(|item| {
            for (key, value) in entries(item) {
                maps.keys().append_value(key);
                maps.values().append_value(value);
            }
            Ok(maps.append(true)?)
        });
        self.columns.push((name, filled.map(|()| Arc::new(maps.finish()) as _)));
        self
    }

    pub fn batch(self) -> Result<RecordBatch> {
        let columns = self.columns.into_iter().map(|(name, values)| Ok((name, values?, true)));
        Ok(RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?)
    }

    pub fn rows(self) -> Result<Rows> {
        self.batch().map(Rows::from)
    }
}
