//! A table's Avro schema as Arrow fields, and the other way round.

mod from_avro;
mod to_avro;

use std::sync::Arc;

use amoro_api::{Context, Error, Result};
use amoro_optimizer::avro::Shape;
use amoro_optimizer::fields::children;
use amoro_optimizer::{DataFile, Footer, Projection, StoredSchema};
use arrow_schema::{DataType, FieldRef, Schema, SchemaRef};
use serde_json::{Value, json};

pub(crate) use to_avro::to_avro;

use crate::config::CREATE_SCHEMA;
use crate::state::State;
use crate::view::View;
use from_avro::TypeReader;

/// They lead every file, and their ids are their places.
pub(crate) const META_COLUMNS: [&str; 5] = [
    "_hoodie_commit_time",
    "_hoodie_commit_seqno",
    "_hoodie_record_key",
    "_hoodie_partition_path",
    "_hoodie_file_name",
];
pub(crate) const KEY: usize = 2;
pub(crate) const PARTITION: usize = 3;
pub(crate) const FILE_NAME: usize = 4;

pub(crate) struct TableSchema {
    /// Without the meta columns, as commits record it.
    pub avro: Value,
    /// The user's columns.
    pub columns: SchemaRef,
    /// All columns of a file, and how to find them by name.
    pub file: Projection,
    pub stored: Arc<StoredSchema>,
}

/// `avro` with the meta columns in front, as log blocks record it.
pub(crate) fn with_meta_columns(avro: &Value) -> Value {
    let meta = META_COLUMNS
        .map(|name| json!({"name": name, "type": ["null", "string"], "doc": "", "default": null}));
    let mut whole = avro.clone();
    whole["fields"] =
        meta.into_iter().chain(avro["fields"].as_array().into_iter().flatten().cloned()).collect();
    whole
}

fn record(text: &str) -> Option<Value> {
    let mut avro: Value = serde_json::from_str(text).ok()?;
    let fields = avro.get_mut("fields")?.as_array_mut()?;
    fields.retain(|field| !META_COLUMNS.iter().any(|name| field["name"] == *name));
    (!fields.is_empty()).then_some(avro)
}

impl State {
    /// The schema of the write that completed last, up to `until`. A service can record a stale one.
    pub fn committed_schema(&self, until: Option<&str>) -> Option<Value> {
        let mut commits = Vec::from_iter(self.commits_until(until));
        commits.sort_by_key(|(time, commit)| {
            (
                !commit.is_service(),
                self.timeline.write(time).and_then(|write| write.completion_time.as_ref()),
            )
        });
        commits.iter().rev().find_map(|(_, commit)| record(commit.extra_metadata.get("schema")?))
    }

    pub async fn schema(&self, until: Option<&str>, context: &Context) -> Result<Arc<TableSchema>> {
        let mut avro = self.committed_schema(until);
        // What the table was created with can be older than its files.
        if avro.is_none() && !self.commits.is_empty() {
            let view = View::load(self, until, context).await?;
            let slices =
                view.live().map(|(_, group)| group.current()).filter(|slice| slice.base.is_some());
            if let Some(base) =
                slices.max_by(|a, b| a.instant.cmp(&b.instant)).and_then(|slice| slice.base)
            {
                let footer =
                    Footer::read(&DataFile::new(base.location, base.bytes, 0), context).await?;
                avro = footer.properties.get("parquet.avro.schema").and_then(|text| record(text));
            }
        }
        let avro = avro.or_else(|| record(self.config.get(CREATE_SCHEMA)?));
        let avro = avro.ok_or_else(|| {
            Error::unsupported(
                "the table records no schema yet; write to it with the engine that created it",
            )
        })?;
        TableSchema::new(avro).map(Arc::new)
    }
}

impl TableSchema {
    pub fn new(avro: Value) -> Result<Self> {
        Shape::parse(&avro)
            .map_err(|e| e.context("the table's schema is too large or recursive"))?;
        let mut reader = TypeReader::default();
        let (fields, names) = reader.members(&with_meta_columns(&avro))?;
        let columns = Arc::new(Schema::new(fields[META_COLUMNS.len()..].to_vec()));
        let mut file = Projection::new(Arc::new(Schema::new(fields)));
        let mut stored = StoredSchema::default();
        file.name_mapping = names.clone().into();
        file.defaults = Arc::new(reader.defaults);
        stored.names = names;
        Ok(Self { avro, columns, file, stored: Arc::new(stored) })
    }

    /// A column or a member of a struct by its dotted name, after the top-level column that holds it.
    pub fn find(&self, name: &str) -> Option<(FieldRef, FieldRef)> {
        let member = |fields: &[FieldRef], name: &str| {
            let loosely = || fields.iter().find(|field| field.name().eq_ignore_ascii_case(name));
            fields.iter().find(|field| field.name() == name).or_else(loosely).cloned()
        };
        let mut parts = name.split('.');
        let top = member(self.file.schema.fields(), parts.next()?)?;
        let leaf = parts.try_fold(top.clone(), |field, part| {
            matches!(field.data_type(), DataType::Struct(_))
                .then(|| member(&children(&field), part))?
        })?;
        Some((top, leaf))
    }
}

#[cfg(test)]
mod tests {
    use amoro_fuzz::{fuzz_text, refusal};

    use super::*;

    fn parse(text: &str) -> Result<TableSchema> {
        TableSchema::new(record(text).ok_or_else(|| Error::corrupt("no record"))?)
    }

    fn refused(types: &[Value]) -> String {
        let fields =
            types.iter().zip(0..).map(|(kind, at)| json!({"name": format!("f{at}"), "type": kind}));
        let avro = json!({"type": "record", "name": "row", "fields": Vec::from_iter(fields)});
        refusal(avro.to_string().as_bytes(), |text| parse(&String::from_utf8_lossy(text)))
            .to_string()
    }

    #[test]
    fn fuzz_avro_schemas() {
        let sample = r#"{"type": "record", "name": "row", "namespace": "t", "fields": [
            {"name": "_hoodie_commit_time", "type": ["null", "string"]},
            {"name": "id", "type": "long", "default": 7, "aliases": ["key"]},
            {"name": "price", "type": ["null", {"type": "fixed", "name": "money", "size": 9,
                "logicalType": "decimal", "precision": 20, "scale": 2}]},
            {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
            {"name": "pair", "type": {"type": "record", "name": "pair", "fields": [
                {"name": "cost", "type": "t.money"},
                {"name": "kind", "type": {"type": "enum", "name": "kind", "symbols": ["a"]}}]}},
            {"name": "all", "type": {"type": "map", "values": {"type": "array", "items": "pair"}}}]}"#;
        fuzz_text(&[sample], |text| parse(text).map(|schema| schema.find("pair.cost")));
    }

    #[test]
    fn a_record_that_holds_itself_is_refused() {
        let named = |kind: &str| json!({"type": "record", "name": "a", "fields": [{"name": "x", "type": kind}]});
        assert!(refused(&[named("a")]).contains("recursive"));
        // Behind another of the same name, it once overflowed the stack.
        assert!(refused(&[named("int"), named("a")]).contains("deeper than 64"));
    }

    #[test]
    fn vast_types_are_refused() {
        let deep = (0..65).fold(json!("int"), |items, _| json!({"type": "array", "items": items}));
        assert!(refused(&[deep]).contains("deeper than 64"));
        let maps = (0..30).fold(json!("int"), |values, _| json!({"type": "map", "values": values}));
        assert!(refused(&vec![maps; 340]).contains("over 20000 fields"));
        let wide =
            json!({"type": "fixed", "size": 1 << 30, "logicalType": "decimal", "precision": 9});
        assert!(refused(&[wide]).contains("too large"));
    }
}
