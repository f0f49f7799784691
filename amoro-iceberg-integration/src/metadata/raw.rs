use std::collections::BTreeMap;

use amoro_api::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::LoggedMetadata;

/// A JSON object whose untouched members are written back byte for byte.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct RawObject(BTreeMap<String, Box<RawValue>>);

impl RawObject {
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let parsed = self.0.get(key).map_or(Ok(None), |raw| serde_json::from_str(raw.get()));
        parsed.map_err(|e| Error::corrupt(format!("`{key}` is malformed")).with_source(e))
    }

    pub fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| Error::corrupt(format!("`{key}` is missing")))
    }

    pub fn set(&mut self, key: &str, value: &impl Serialize) -> Result<()> {
        self.0.insert(key.to_owned(), to_raw(value)?);
        Ok(())
    }

    pub fn remove(&mut self, key: &str) {
        self.0.remove(key);
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|raw| raw.get() != "null")
    }

    /// The objects in a list, which need not exist.
    pub fn list(&self, key: &str) -> Result<Vec<Self>> {
        Ok(self.get(key)?.unwrap_or_default())
    }

    /// Appends to a list, which need not exist yet.
    pub fn push(&mut self, key: &str, item: &impl Serialize) -> Result<()> {
        let mut list: Vec<Box<RawValue>> = self.get(key)?.unwrap_or_default();
        list.push(to_raw(item)?);
        self.set(key, &list)
    }

    /// The names of the earlier metadata files in this one's log.
    pub fn logged_names(&self) -> Result<Vec<String>> {
        let log: Vec<LoggedMetadata> = self.get("metadata-log")?.unwrap_or_default();
        Ok(log
            .iter()
            .filter_map(|entry| Some(entry.metadata_file.rsplit('/').next()?.to_owned()))
            .collect())
    }
}

fn to_raw(value: &impl Serialize) -> Result<Box<RawValue>> {
    serde_json::value::to_raw_value(value)
        .map_err(|e| Error::internal("cannot write table metadata").with_source(e))
}
