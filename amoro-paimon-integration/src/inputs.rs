//! Describes files to the optimizer, each under the schema that it was written with.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use amoro_api::{Context, Location, Result};
use amoro_optimizer::fields::{children, field_id};
use amoro_optimizer::{
    DataFile, DeleteFile, DeleteKind, FileFormat, Inherited, Inputs, MappedName, Projection,
    Scalar, StoredSchema,
};
use arrow_schema::{DataType, Field, FieldRef, SchemaRef, TimeUnit};

use crate::cast;
use crate::contents::{Bucket, Place};
use crate::folder::Folder;
use crate::manifest::{DataFileMeta, Entry};
use crate::schema::{ROW_ID, SEQUENCE_ID, TableSchema};
use crate::support::refusal;
use crate::table::PaimonTable;

/// Reads files as the columns of one schema.
pub(crate) struct Reader {
    pub folder: Folder,
    pub schema: Arc<TableSchema>,
    stored: HashMap<i64, Arc<StoredSchema>>,
}

/// Files of one level in key order, or one file of level 0.
#[derive(Debug, Clone)]
pub(crate) struct Run {
    pub level: i32,
    pub files: Vec<Arc<Entry>>,
}

impl Run {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|entry| entry.file.bytes).sum()
    }
}

impl TableSchema {
    /// How its own files are read.
    pub fn as_stored(&self) -> StoredSchema {
        let is_precise = |field: &FieldRef| {
            matches!(field.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _))
        };
        let mut stored = StoredSchema::default();
        stored.names = self.file_schema(true).fields().iter().map(MappedName::of).collect();
        stored.has_nanoseconds = all_fields(self).values().any(is_precise);
        stored
    }

    pub fn key_range(&self, file: &DataFileMeta) -> Result<(Vec<Scalar>, Vec<Scalar>)> {
        let types = self.types(&self.key);
        Ok((file.min_key.values(&types)?, file.max_key.values(&types)?))
    }

    /// Newest first.
    pub fn runs(&self, files: &[Arc<Entry>]) -> Result<Vec<Run>> {
        let sortable = |(order, entry): (usize, &Arc<Entry>)| {
            let age = (entry.file.level == 0)
                .then_some(std::cmp::Reverse((entry.file.max_sequence, order)));
            Ok((entry.file.level, age, self.key_range(&entry.file)?, order))
        };
        let mut sorted = files.iter().enumerate().map(sortable).collect::<Result<Vec<_>>>()?;
        sorted.sort();
        let runs = sorted.chunk_by(|a, b| a.0 == b.0 && a.0 > 0);
        Ok(runs
            .map(|run| Run {
                level: run[0].0,
                files: run.iter().map(|(.., at)| files[*at].clone()).collect(),
            })
            .collect())
    }
}

impl Reader {
    /// Refuses files whose columns cannot be cast to those of `schema`.
    pub async fn new<'a>(
        table: &PaimonTable,
        schema: Arc<TableSchema>,
        files: impl IntoIterator<Item = &'a Arc<Entry>>,
        context: &Context,
    ) -> Result<Self> {
        let ids: HashSet<_> = files.into_iter().map(|entry| entry.file.schema_id).collect();
        Self::of_schemas(table, schema, ids, context).await
    }

    /// For files that are not known yet.
    pub async fn of_any_file(
        table: &PaimonTable,
        schema: Arc<TableSchema>,
        context: &Context,
    ) -> Result<Self> {
        let ids = table.folder.ids("schema", context).await?;
        let ids = ids.into_iter().filter(|id| *id <= schema.id).collect();
        Self::of_schemas(table, schema, ids, context).await
    }

    async fn of_schemas(
        table: &PaimonTable,
        schema: Arc<TableSchema>,
        ids: HashSet<i64>,
        context: &Context,
    ) -> Result<Self> {
        let mut stored = HashMap::new();
        for id in ids {
            let written = table.schema(id, context).await?;
            stored.insert(id, Arc::new(stored_schema(&written, &schema)?));
        }
        Ok(Self { folder: table.folder.clone(), schema, stored })
    }

    pub fn inputs(
        &self,
        place: &Place,
        files: &[Arc<Entry>],
        bucket: &Bucket,
        columns: &SchemaRef,
    ) -> Result<Inputs> {
        let folder = self.folder.bucket(&self.schema, place)?;
        let mut inputs = Inputs {
            projection: Projection::new(columns.clone()),
            files: Vec::new(),
            deletes: Vec::new(),
        };
        for Entry { file, .. } in files.iter().map(AsRef::as_ref) {
            let data = self.data_file(file, &folder)?;
            if let Some(vector) = bucket.vectors.get(&file.name) {
                inputs.deletes.push(DeleteFile {
                    location: self.folder.index_file(&self.schema, &vector.file)?,
                    bytes: vector.range.length,
                    records: 0,
                    sequence: 0,
                    kind: DeleteKind::Vector(data.name.clone(), vector.bytes()),
                    format: FileFormat::Parquet,
                });
            }
            inputs.files.push(data);
        }
        Ok(inputs)
    }

    fn data_file(&self, file: &DataFileMeta, folder: &Location) -> Result<DataFile> {
        let mut data = DataFile::new(file.location(folder)?, file.bytes, file.rows);
        data.format = match file.name.rsplit('.').next() {
            Some("parquet") => FileFormat::Parquet,
            Some("orc") => FileFormat::Orc,
            Some("avro") => FileFormat::Avro,
            _ => {
                return Err(refusal(format!(
                    "a data file that is not Parquet, ORC or Avro ({})",
                    file.name
                )));
            }
        };
        data.schema = self.stored.get(&file.schema_id).cloned();
        if self.schema.tracks_rows() {
            data.inherited
                .extend(file.first_row_id.map(|first| (ROW_ID, Inherited::Counting(first))));
            data.inherited.push((SEQUENCE_ID, Inherited::Constant(file.max_sequence)));
        }
        Ok(data)
    }
}

/// At all depths, by id.
fn all_fields(schema: &TableSchema) -> HashMap<i32, FieldRef> {
    fn add(fields: &[FieldRef], found: &mut HashMap<i32, FieldRef>) {
        for field in fields {
            found.extend(field_id(field).map(|id| (id, field.clone())));
            add(&children(field), found);
        }
    }
    let mut found = HashMap::new();
    add(schema.columns.fields(), &mut found);
    found
}

/// How files that were `written` with one schema are `read` as another.
fn stored_schema(written: &TableSchema, read: &TableSchema) -> Result<StoredSchema> {
    let mut stored = written.as_stored();
    let before = all_fields(written);
    let now = all_fields(read);
    let keys = read.ids(&read.primary_key);
    for (id, old, new) in before.iter().filter_map(|(id, old)| Some((id, old, now.get(id)?))) {
        let describe = |schema: &TableSchema, field: &Field| {
            (field.data_type().clone(), schema.spelled_type(field).to_owned())
        };
        let from = describe(written, old);
        let to = describe(read, new);
        let is_same =
            from.1 == to.1 && std::mem::discriminant(&from.0) == std::mem::discriminant(&to.0);
        if !is_same {
            let cast = cast::between((&from.0, &from.1), (&to.0, &to.1))
                .filter(|_| !keys.contains(id) || from.0 == to.0);
            let change = || {
                refusal(format!(
                    "files from before `{}` changed from {} to {}",
                    new.name(),
                    from.1,
                    to.1
                ))
            };
            stored.casts.insert(*id, cast.ok_or_else(change)?);
        }
    }
    Ok(stored)
}
