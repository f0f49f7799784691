//! Files to read, as plain data that a task can carry to another process.

use std::collections::{BTreeMap, HashMap, btree_map};
use std::sync::Arc;

use amoro_api::{Error, FileKind, Result};
use amoro_optimizer::fields::path_to;
use amoro_optimizer::{
    DataFile, DeleteFile, DeleteKind, FileFormat, Inherited, Inputs, MappedName, Projection, Scalar,
};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::index::{FileIndex, Keyed, Partition};
use crate::manifest::{Entry, Vector};
use crate::metadata::Metadata;
use crate::paths::Paths;
use crate::schema::{LAST_UPDATED_ID, ROW_ID, TableSchema, position_delete_schema, struct_json};

/// Some data files of one partition, and the deletes that reach them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct FileSet {
    pub data: Vec<InputFile>,
    pub deletes: Vec<InputFile>,
    /// The columns whose value the partition gives.
    constants: Vec<(i32, Scalar)>,
    /// For each equality field, a struct that leads to it. It may have been dropped since.
    keys: BTreeMap<i32, Value>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct InputFile {
    pub path: String,
    pub bytes: u64,
    pub records: u64,
    pub sequence: i64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    equality_ids: Vec<i32>,
    format: FileFormat,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vector: Option<Box<Vector>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_row_id: Option<i64>,
}

/// How to find the table's columns in files of any age.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct ReadRules {
    name_mapping: Vec<MappedName>,
    defaults: BTreeMap<i32, Scalar>,
}

impl InputFile {
    pub fn new(entry: &Entry) -> Result<Self> {
        let is_by_key = entry.kind == FileKind::EqualityDeletes;
        Ok(Self {
            path: entry.path.clone(),
            bytes: entry.bytes,
            records: entry.records,
            sequence: entry.sequence,
            equality_ids: if is_by_key { entry.equality_ids.clone() } else { Vec::new() },
            format: entry.format()?,
            vector: entry.vector.clone(),
            first_row_id: entry.first_row_id,
        })
    }

    /// As [`Entry::id`].
    pub fn id(&self) -> &str {
        self.vector.as_ref().map_or(&self.path, |vector| &vector.id)
    }
}

impl ReadRules {
    pub fn new(metadata: &Metadata) -> Result<Self> {
        let defaults = metadata
            .schemas
            .iter()
            .rev()
            .flat_map(|schema| schema.initial_defaults.clone())
            .collect();
        Ok(Self { name_mapping: metadata.name_mapping()?, defaults })
    }

    pub fn projection(&self, schema: SchemaRef) -> Projection {
        let mut projection = Projection::new(schema);
        projection.name_mapping = self.name_mapping.clone().into();
        projection.defaults = Arc::new(self.defaults.clone().into_iter().collect());
        projection
    }
}

impl FileSet {
    pub fn new(
        index: &FileIndex,
        partition: &Partition,
        files: &[&Keyed],
        metadata: &Metadata,
    ) -> Result<Self> {
        let mut set = Self {
            data: files.iter().map(|file| InputFile::new(&file.entry)).collect::<Result<_>>()?,
            deletes: index
                .deletes_of(partition, files)
                .into_iter()
                .map(|delete| InputFile::new(delete))
                .collect::<Result<_>>()?,
            constants: partition.spec.spec.constants(&partition.values),
            keys: BTreeMap::new(),
        };
        for delete in &set.deletes {
            for &id in &delete.equality_ids {
                if let btree_map::Entry::Vacant(slot) = set.keys.entry(id) {
                    slot.insert(key_struct(id, &delete.path, metadata)?);
                }
            }
        }
        Ok(set)
    }

    pub fn to_inputs(&self, projection: Projection, paths: &Paths) -> Result<Inputs> {
        // A file need not hold the columns of row lineage.
        let absent = [(ROW_ID, Scalar::Null), (LAST_UPDATED_ID, Scalar::Null)];
        let has_lineage =
            absent.iter().any(|(id, _)| path_to(projection.schema.fields(), *id).is_some());
        let constants: HashMap<_, _> = self
            .constants
            .iter()
            .cloned()
            .chain(absent.into_iter().filter(|_| has_lineage))
            .collect();
        let data_file = |input: &InputFile| {
            let mut file = DataFile::new(paths.resolve(&input.path)?, input.bytes, input.records);
            file.name = input.path.clone();
            file.sequence = input.sequence;
            file.constants = constants.clone();
            file.format = input.format;
            if has_lineage {
                file.inherited.push((LAST_UPDATED_ID, Inherited::Constant(input.sequence)));
                file.inherited
                    .extend(input.first_row_id.map(|first| (ROW_ID, Inherited::Counting(first))));
            }
            Ok(file)
        };
        let key = |(id, json): (&i32, &Value)| Ok((*id, TableSchema::parse(json.clone())?.arrow));
        let keys = self.keys.iter().map(key).collect::<Result<HashMap<_, _>>>()?;
        let positions = position_projection();
        let delete_file = |input: &InputFile| {
            let fields: Vec<_> = input
                .equality_ids
                .iter()
                .filter_map(|id| keys.get(id)?.fields().first().cloned())
                .collect();
            let kind = match fields.len() {
                found if found != input.equality_ids.len() => {
                    return Err(Error::invalid("the plan is damaged"));
                }
                0 => match &input.vector {
                    Some(vector) => {
                        DeleteKind::Vector(vector.data_file.clone(), vector.range.clone())
                    }
                    None => DeleteKind::Position(positions.clone()),
                },
                _ => DeleteKind::Equality(Arc::new(Schema::new(fields))),
            };
            Ok(DeleteFile {
                location: paths.resolve(&input.path)?,
                bytes: input.bytes,
                records: input.records,
                sequence: input.sequence,
                kind,
                format: input.format,
            })
        };
        Ok(Inputs {
            projection,
            files: self.data.iter().map(data_file).collect::<Result<_>>()?,
            deletes: self.deletes.iter().map(delete_file).collect::<Result<_>>()?,
        })
    }
}

pub(crate) fn position_projection() -> Projection {
    let mut projection = Projection::new(position_delete_schema());
    projection.name_mapping = projection.schema.fields().iter().map(MappedName::of).collect();
    projection
}

/// A struct that leads to the field `id`, by which `delete_file` deletes.
fn key_struct(id: i32, delete_file: &str, metadata: &Metadata) -> Result<Value> {
    let is_plain = metadata.column(id).is_some_and(|field| !field.data_type().is_nested());
    match metadata.schemas.iter().find_map(|schema| path_to(schema.arrow.fields(), id)) {
        Some(path) if is_plain => struct_json(&[all_nullable(&path)]),
        _ => Err(Error::corrupt(format!(
            "{delete_file} deletes by field {id}, which is no plain column of any schema"
        ))),
    }
}

/// A key may be null in a file from before its column was added or made required.
fn all_nullable(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(members) => DataType::Struct(members.iter().map(all_nullable).collect()),
        other => other.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(data_type).with_nullable(true))
}
