//! One file `schema/schema-N`: the columns, the keys and the options.

use std::collections::HashMap;
use std::sync::Arc;

use amoro_api::{Error, Properties, Result};
use amoro_optimizer::fields::{field_id, with_field_id};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use serde::Deserialize;
use serde_json::Value;

use crate::snapshot::check_id;
use crate::types::TypeReader;

const KEY_IDS: i32 = i32::MAX / 2;
pub(crate) const SEQUENCE_ID: i32 = i32::MAX - 1;
pub(crate) const KIND_ID: i32 = i32::MAX - 2;
pub(crate) const ROW_ID: i32 = i32::MAX - 5;

pub(crate) struct TableSchema {
    pub id: i64,
    pub json: Value,
    pub time_ms: Option<i64>,
    /// As users see them.
    pub columns: SchemaRef,
    /// The same, as they are written.
    pub stored: Fields,
    spelled: HashMap<i32, String>,
    pub unknown_types: Vec<String>,
    /// Places among the columns.
    pub partition: Vec<usize>,
    pub primary_key: Vec<usize>,
    /// The part of the primary key that files are sorted by: all but the partition's columns.
    pub key: Vec<usize>,
    pub options: Properties,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    version: Option<u32>,
    id: i64,
    partition_keys: Vec<String>,
    primary_keys: Vec<String>,
    options: HashMap<String, Value>,
    time_millis: Option<i64>,
}

impl TableSchema {
    pub fn parse(json: Value) -> Result<Self> {
        let Stored { version, id, partition_keys, primary_keys, options, time_millis } =
            Stored::deserialize(&json)
                .map_err(|_| Error::corrupt("it lacks a part of a Paimon schema"))?;
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let mut options: Properties =
            options.into_iter().map(|(key, value)| (key, text(value))).collect();
        // The defaults have changed twice.
        for (up_to, key, value) in [(1, "bucket", "1"), (2, "file.format", "orc")] {
            if version.unwrap_or(1) <= up_to {
                options.entry(key.into()).or_insert(value.into());
            }
        }
        if let Some(version @ 4..) = version {
            return Err(Error::unsupported(format!("schema version {version} is not supported")));
        }
        check_id(id)?;
        let mut reader = TypeReader::default();
        let columns = Arc::new(Schema::new(reader.fields(&json["fields"], 0)?));
        let stored = TypeReader { for_storage: true, ..Default::default() }
            .fields(&json["fields"], 0)?
            .into();
        let place = |name: &String| {
            columns
                .index_of(name)
                .map_err(|_| Error::corrupt(format!("the key `{name}` is no column")))
        };
        let partition = partition_keys.iter().map(place).collect::<Result<Vec<_>>>()?;
        let primary_key = primary_keys.iter().map(place).collect::<Result<Vec<_>>>()?;
        let key =
            primary_key.iter().copied().filter(|column| !partition.contains(column)).collect();
        let TypeReader { spelled, unknown: unknown_types, .. } = reader;
        Ok(Self {
            id,
            json,
            time_ms: time_millis.filter(|ms| *ms > 0),
            columns,
            stored,
            spelled,
            unknown_types,
            partition,
            primary_key,
            key,
            options,
        })
    }

    /// A leaf's type as Paimon spells it.
    pub fn spelled_type(&self, field: &Field) -> &str {
        field_id(field).and_then(|id| self.spelled.get(&id)).map_or("", String::as_str)
    }

    pub fn is_keyed(&self) -> bool {
        !self.primary_key.is_empty()
    }

    pub fn option(&self, key: &str) -> Option<&str> {
        self.options.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// Whether an option has this value, in any case.
    pub fn is(&self, key: &str, value: &str) -> bool {
        self.option(key).is_some_and(|set| set.eq_ignore_ascii_case(value))
    }

    pub fn flag(&self, key: &str) -> bool {
        self.is(key, "true")
    }

    pub fn number(&self, key: &str) -> Result<Option<i32>> {
        let parse = |text: &str| {
            text.parse()
                .map_err(|_| Error::invalid(format!("{key} = {text} is not a whole number")))
        };
        self.option(key).map(parse).transpose()
    }

    /// The places of the columns that an option lists.
    pub fn places(&self, key: &str, names: &str) -> Result<Vec<usize>> {
        let place = |name: &str| {
            self.columns
                .index_of(name.trim())
                .map_err(|_| Error::invalid(format!("{key} names `{name}`, which is no column")))
        };
        names.split(',').map(place).collect()
    }

    pub fn listed(&self, key: &str) -> Result<Vec<usize>> {
        self.option(key).map_or(Ok(Vec::new()), |names| self.places(key, names))
    }

    /// -1 if rows have no fixed bucket.
    pub fn buckets(&self) -> Result<i32> {
        Ok(self.number("bucket")?.unwrap_or(-1))
    }

    pub fn has_vectors(&self) -> bool {
        self.flag("deletion-vectors.enabled")
    }

    pub fn tracks_rows(&self) -> bool {
        self.flag("row-tracking.enabled")
    }

    pub fn names(&self, places: &[usize]) -> Vec<String> {
        places.iter().map(|at| self.columns.field(*at).name().clone()).collect()
    }

    pub fn types(&self, places: &[usize]) -> Vec<DataType> {
        places.iter().map(|at| self.columns.field(*at).data_type().clone()).collect()
    }

    pub fn ids(&self, places: &[usize]) -> Vec<i32> {
        places.iter().filter_map(|at| field_id(self.columns.field(*at))).collect()
    }

    /// The copies of the key's columns that a file starts with.
    pub fn key_fields(&self) -> Vec<FieldRef> {
        let copy = |field: &FieldRef| {
            let id = KEY_IDS.wrapping_add(field_id(field).unwrap_or_default());
            Arc::new(with_field_id(
                field.as_ref().clone().with_name(format!("_KEY_{}", field.name())),
                id,
            ))
        };
        self.key.iter().map(|at| copy(&self.stored[*at])).collect()
    }

    /// All columns of a data file. With row tracking, only a compaction stores the last two.
    pub fn file_schema(&self, is_compacted: bool) -> SchemaRef {
        let values = self.stored.to_vec();
        let fields = match (self.is_keyed(), self.tracks_rows() && is_compacted) {
            (true, _) => [self.key_fields(), record_fields().into(), values].concat(),
            (false, true) => {
                let tracked = [("_ROW_ID", ROW_ID), ("_SEQUENCE_NUMBER", SEQUENCE_ID)];
                [
                    values,
                    tracked.map(|(name, id)| system_field(name, id, DataType::Int64, true)).into(),
                ]
                .concat()
            }
            (false, false) => values,
        };
        Arc::new(Schema::new(fields))
    }
}

/// The entries of a JSON object that are text.
pub(crate) fn texts(json: &Value) -> Properties {
    let entries = json.as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into()))).collect()
}

fn system_field(name: &str, id: i32, data_type: DataType, is_nullable: bool) -> FieldRef {
    Arc::new(with_field_id(Field::new(name, data_type, is_nullable), id))
}

/// A keyed record's sequence number and kind.
pub(crate) fn record_fields() -> [FieldRef; 2] {
    [
        system_field("_SEQUENCE_NUMBER", SEQUENCE_ID, DataType::Int64, false),
        system_field("_VALUE_KIND", KIND_ID, DataType::Int8, false),
    ]
}

#[cfg(test)]
impl TableSchema {
    /// With the key `k`, the partition columns and these options.
    pub fn sample(partition: &[(&str, &str)], options: Value) -> Result<Self> {
        let columns = [("k", "BIGINT NOT NULL"), ("a", "INT"), ("b", "DOUBLE"), ("c", "STRING")];
        let fields =
            columns.iter().chain(partition).zip(0..).map(
                |((name, kind), id)| serde_json::json!({"id": id, "name": name, "type": kind}),
            );
        let names = Vec::from_iter(partition.iter().map(|(name, _)| *name));
        Self::parse(serde_json::json!({
            "version": 3,
            "id": 0,
            "fields": Vec::from_iter(fields),
            "partitionKeys": names,
            "primaryKeys": ([&names[..], &["k"]].concat()),
            "options": options,
        }))
    }
}

#[cfg(test)]
mod tests {
    use amoro_api::ErrorKind;
    use amoro_fuzz::{fuzz, refusal};
    use serde_json::json;

    use super::*;
    use crate::support::{self, Need};

    const SAMPLE: &str = r#"{"version": 3, "id": 2, "timeMillis": 1700000000000, "fields": [
        {"id": 0, "name": "k", "type": "DECIMAL(20, 2) NOT NULL"},
        {"id": 1, "name": "day", "type": "VARCHAR(10) NOT NULL"},
        {"id": 2, "name": "list", "type": {"type": "ARRAY", "element": "TIMESTAMP(9)"}},
        {"id": 3, "name": "map", "type": {"type": "MAP", "key": "INT NOT NULL", "value": {
            "type": "ROW NOT NULL", "fields": [{"id": 4, "name": "x", "type": "BYTES"}]}}},
        {"id": 5, "name": "bag", "type": {"type": "MULTISET", "nullable": false, "element": "DATE"}}],
        "partitionKeys": ["day"], "primaryKeys": ["day", "k"], "options": {"bucket": 4}}"#;

    fn parse(json: &[u8]) -> Result<TableSchema> {
        TableSchema::parse(serde_json::from_slice(json).map_err(|_| Error::corrupt("no JSON"))?)
    }

    #[test]
    fn fuzz_schemas() {
        fuzz(&[SAMPLE], |json| {
            let schema = parse(json)?;
            assert_eq!(schema.as_stored().names.len(), schema.file_schema(true).fields().len());
            support::check(&schema, Need::Write).and(crate::create::check_options(&schema))
        });
    }

    #[test]
    fn deep_types_and_vast_ids_are_refused() {
        let with = |pointer: &str, value: Value| {
            let mut json: Value = serde_json::from_str(SAMPLE).unwrap();
            *json.pointer_mut(pointer).unwrap() = value;
            refusal(json.to_string().as_bytes(), parse)
        };
        let deep =
            (0..33).fold(json!("INT"), |inner, _| json!({"type": "ARRAY", "element": inner}));
        assert!(with("/fields/2/type", deep).to_string().contains("deeper than 32"));
        assert_eq!(with("/id", json!(i64::MAX)).kind(), ErrorKind::Corrupt);
    }
}
