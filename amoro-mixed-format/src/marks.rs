//! What the base store's properties say of each partition.

use std::collections::BTreeMap;

use amoro_api::{Error, Properties, Result};

pub(crate) const PROPERTY: &str = "table.partition-properties";

/// By partition path.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Marks(BTreeMap<String, Properties>);

impl Marks {
    pub fn of(properties: &Properties) -> Result<Self> {
        let parsed = properties.get(PROPERTY).map(|json| serde_json::from_str(json)).transpose();
        let damaged =
            |e| Error::corrupt(format!("the property {PROPERTY} is damaged")).with_source(e);
        Ok(Self(parsed.map_err(damaged)?.unwrap_or_default()))
    }

    pub fn get(&self, path: &str, key: &str) -> Option<&str> {
        self.0.get(path)?.get(key).map(String::as_str)
    }

    /// The value in each partition that has one.
    pub fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0
            .iter()
            .filter_map(move |(path, marks)| Some((path.as_str(), marks.get(key)?.as_str())))
    }

    pub fn set(&mut self, path: &str, key: &str, value: impl ToString) {
        self.0.entry(path.into()).or_default().insert(key.into(), value.to_string());
    }

    pub fn remove(&mut self, path: &str, keys: &[&str]) {
        if let Some(marks) = self.0.get_mut(path) {
            marks.retain(|key, _| !keys.contains(&key.as_str()));
        }
    }

    pub fn to_property(&self) -> (String, String) {
        let used = BTreeMap::from_iter(self.0.iter().filter(|(_, marks)| !marks.is_empty()));
        (PROPERTY.into(), serde_json::json!(used).to_string())
    }
}
