//! A table's Avro schema as Arrow fields, and the other way round.

use std::collections::HashMap;
use std::sync::Arc;

use amoro_api::{Context, Error, Result};
use amoro_optimizer::avro::Shape;
use amoro_optimizer::fields::{
    as_decimal_bytes, children, decimal_size, field_id, map_of, with_field_id,
};
use amoro_optimizer::{DataFile, Footer, MappedName, Projection, Scalar, StoredSchema};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use serde_json::{Value, json};

use crate::config::CREATE_SCHEMA;
use crate::state::State;
use crate::view::View;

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
        let mut commits: Vec<_> = self
            .commits
            .iter()
            .filter(|(time, _)| until.is_none_or(|until| time.as_str() <= until))
            .collect();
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
        // This bounds the size of the tree.
        Shape::parse(&avro)
            .map_err(|e| e.context("the table's schema is too large or recursive"))?;
        let mut reader = Reader::default();
        let (fields, names) = reader.members(&with_meta_columns(&avro))?;
        let columns = Arc::new(Schema::new(fields[META_COLUMNS.len()..].to_vec()));
        let (mut file, mut stored) =
            (Projection::new(Arc::new(Schema::new(fields))), StoredSchema::default());
        (file.name_mapping, file.defaults, stored.names) =
            (names.clone().into(), Arc::new(reader.defaults), names);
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

#[derive(Default)]
struct Reader {
    next_id: i32,
    named: HashMap<String, Value>,
    defaults: HashMap<i32, Scalar>,
}

impl Reader {
    fn members(&mut self, record: &Value) -> Result<(Fields, Vec<MappedName>)> {
        let (mut fields, mut names) = (Vec::new(), Vec::new());
        for member in record["fields"].as_array().into_iter().flatten() {
            let name = member["name"].as_str().unwrap_or_default();
            let (field, mut mapped) = self
                .field(name, &member["type"])
                .map_err(|e| e.context(format!("column `{name}`")))?;
            mapped.names.extend(
                member["aliases"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(|alias| Some(alias.as_str()?.to_owned())),
            );
            let default = match (&member["default"], field.data_type()) {
                (Value::Null, _) => None,
                (Value::Bool(value), DataType::Boolean) => Some(Scalar::Boolean(*value)),
                (Value::String(text), DataType::Utf8) => Some(Scalar::Text(text.clone())),
                (Value::Number(number), kind) if kind.is_floating() => {
                    number.as_f64().map(Scalar::float)
                }
                (Value::Number(number), kind) if kind.is_integer() || kind.is_temporal() => {
                    number.as_i64().map(Scalar::Integer)
                }
                _ => None,
            };
            self.defaults.extend(field_id(&field).zip(default));
            fields.push(field);
            names.push(mapped);
        }
        Ok((fields.into(), names))
    }

    fn field(&mut self, name: &str, avro: &Value) -> Result<(Field, MappedName)> {
        let branches = avro.as_array().map_or(std::slice::from_ref(avro), Vec::as_slice);
        let [only] = &Vec::from_iter(branches.iter().filter(|branch| *branch != "null"))[..] else {
            return Err(Error::unsupported(
                "Avro unions of several types, or of none, are not supported",
            ));
        };
        let avro = &self.resolve(only);
        let (id, kind, mut parts) =
            (self.next_id, avro.as_str().or(avro["type"].as_str()).unwrap_or_default(), Vec::new());
        self.next_id += 1;
        let mut part = |reader: &mut Self, name, avro: &Value| {
            reader.field(name, avro).map(|(field, mapped)| {
                parts.push(mapped);
                field
            })
        };
        let (utc, size) = (Some("UTC".into()), avro["size"].as_u64().map(|size| size as usize));
        let data_type = match (kind, avro["logicalType"].as_str().unwrap_or_default()) {
            ("record", _) => self.members(avro).map(|(members, names)| {
                parts = names;
                DataType::Struct(members)
            })?,
            ("array", _) => DataType::List(part(self, "element", &avro["items"])?.into()),
            ("map", _) => {
                map_of(part(self, "key", &json!("string"))?, part(self, "value", &avro["values"])?)
            }
            ("fixed" | "bytes", "decimal") => {
                match (avro["precision"].as_u64(), avro["scale"].as_u64().unwrap_or(0)) {
                    (Some(digits @ 1..=38), scale)
                        if scale <= digits
                            && size.is_none_or(|size| size >= decimal_size(digits as u8)) =>
                    {
                        DataType::Decimal128(digits as u8, scale as i8)
                    }
                    _ => {
                        return Err(Error::unsupported(
                            "decimals of more than 38 digits are not supported",
                        ));
                    }
                }
            }
            ("int", "date") => DataType::Date32,
            ("int", "time-millis") => DataType::Time32(TimeUnit::Millisecond),
            ("long", "time-micros") => DataType::Time64(TimeUnit::Microsecond),
            ("long", "timestamp-millis") => DataType::Timestamp(TimeUnit::Millisecond, utc),
            ("long", "timestamp-micros") => DataType::Timestamp(TimeUnit::Microsecond, utc),
            ("long", "local-timestamp-millis") => DataType::Timestamp(TimeUnit::Millisecond, None),
            ("long", "local-timestamp-micros") => DataType::Timestamp(TimeUnit::Microsecond, None),
            ("string" | "enum", _) => DataType::Utf8,
            ("boolean", "") => DataType::Boolean,
            ("int", "") => DataType::Int32,
            ("long", "") => DataType::Int64,
            ("float", "") => DataType::Float32,
            ("double", "") => DataType::Float64,
            ("bytes", "") => DataType::Binary,
            ("fixed", "") if size.is_some_and(|size| (1..1 << 24).contains(&size)) => {
                DataType::FixedSizeBinary(size.unwrap_or(1) as i32)
            }
            (kind, logical) => {
                return Err(Error::unsupported(format!(
                    "the Avro type `{kind}` {logical} is not supported"
                )));
            }
        };
        let mut field = with_field_id(Field::new(name, data_type, branches.len() > 1), id);
        // Java's Avro reader takes no decimal that Parquet holds as an integer.
        if matches!(field.data_type(), DataType::Decimal128(..)) {
            field = as_decimal_bytes(field, size);
        }
        Ok((
            field,
            MappedName {
                field_id: Some(id),
                names: vec![name.into()],
                fields: parts,
                ignores_case: false,
            },
        ))
    }

    /// Follows a name to its type, or notes a type's name.
    fn resolve(&mut self, avro: &Value) -> Value {
        if let Some(name) = avro["name"].as_str() {
            let full = avro["namespace"].as_str().map(|space| format!("{space}.{name}"));
            self.named
                .extend(full.into_iter().chain([name.into()]).map(|name| (name, avro.clone())));
        }
        let named = avro
            .as_str()
            .and_then(|name| self.named.get(name).or(self.named.get(name.rsplit('.').next()?)));
        named
            .filter(|_| avro.as_str().is_some_and(|name| !is_primitive(name)))
            .unwrap_or(avro)
            .clone()
    }
}

fn is_primitive(name: &str) -> bool {
    ["boolean", "int", "long", "float", "double", "bytes", "string"].contains(&name)
}

/// The record for [storable](amoro_optimizer::fields::storable) fields, named as Spark would.
pub(crate) fn to_avro(name: &str, namespace: &str, fields: &Fields) -> Result<Value> {
    let member = |field: &FieldRef| {
        let is_name = field.name().chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && field.name().starts_with(|c: char| !c.is_ascii_digit());
        if !is_name || META_COLUMNS.contains(&field.name().as_str()) {
            return Err(Error::invalid(format!(
                "Hudi takes no column named `{}`; use letters, digits and `_`, and none of its own names",
                field.name()
            )));
        }
        let mut member = json!({"name": field.name(), "type": type_of(field, field.name(), &format!("{namespace}.{name}"))?});
        if field.is_nullable() {
            member["default"] = Value::Null;
        }
        Ok(member)
    };
    Ok(
        json!({"type": "record", "name": name, "namespace": namespace, "fields": fields.iter().map(member).collect::<Result<Vec<_>>>()?}),
    )
}

fn type_of(field: &Field, name: &str, namespace: &str) -> Result<Value> {
    let (parts, logical) =
        (children(field), |kind, logical| json!({"type": kind, "logicalType": logical}));
    let avro = match field.data_type() {
        DataType::Struct(members) => to_avro(name, namespace, members)?,
        DataType::List(element) => {
            json!({"type": "array", "items": type_of(element, name, namespace)?})
        }
        DataType::Map(..) if *parts[0].data_type() == DataType::Utf8 => {
            json!({"type": "map", "values": type_of(&parts[1], name, namespace)?})
        }
        DataType::Decimal128(digits, scale) => {
            json!({"type": "fixed", "name": "fixed", "namespace": format!("{namespace}.{name}"), "size": decimal_size(*digits), "logicalType": "decimal", "precision": digits, "scale": scale})
        }
        DataType::Date32 => logical("int", "date"),
        DataType::Time64(_) => logical("long", "time-micros"),
        DataType::Timestamp(_, Some(_)) => logical("long", "timestamp-micros"),
        DataType::Timestamp(_, None) => logical("long", "local-timestamp-micros"),
        DataType::Boolean => json!("boolean"),
        DataType::Int32 => json!("int"),
        DataType::Int64 => json!("long"),
        DataType::Float32 => json!("float"),
        DataType::Float64 => json!("double"),
        DataType::Utf8 => json!("string"),
        DataType::Binary => json!("bytes"),
        other => {
            return Err(Error::invalid(format!(
                "Hudi cannot store `{name}`, of type {other}; a map's keys must be text"
            )));
        }
    };
    Ok(if field.is_nullable() { json!(["null", avro]) } else { avro })
}
