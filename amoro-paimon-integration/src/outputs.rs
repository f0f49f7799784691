//! Names new data files, and describes them for a manifest.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use amoro_api::{Context, Error, Location, Result};
use amoro_optimizer::fields::field_id;
use amoro_optimizer::{
    DataFile, Inputs, Output, Placement, Projection, Scalar, StoredSchema, WrittenFile,
    first_and_last,
};
use arrow_array::cast::AsArray;
use arrow_array::types::Int8Type;
use arrow_array::{ArrayRef, Int32Array, RecordBatch};
use arrow_schema::{FieldRef, Schema};
use futures::TryStreamExt;

use crate::contents::Place;
use crate::engine::is_retraction;
use crate::folder::{Folder, child};

use crate::manifest::{DataFileMeta, Entry, Stats};
use crate::row::{Blob, bucket_of};
use crate::schema::{KIND_ID, SEQUENCE_ID, TableSchema, record_fields};
use crate::settings::FileSettings;

/// Where the files of a write or of a task go.
pub(crate) struct Destination {
    folder: Folder,
    schema: Arc<TableSchema>,
    settings: FileSettings,
    prefix: String,
    count: AtomicU64,
    /// The one bucket of a compaction, and its partition's number of buckets.
    fixed: Option<(Place, i32)>,
    bucket_key: Vec<usize>,
    /// For reading a new file back.
    stored: OnceLock<Arc<StoredSchema>>,
}

impl Destination {
    /// `kind` is `data` or `changelog`, and `attempt` is in no other file's name.
    pub fn new(
        folder: &Folder,
        schema: &Arc<TableSchema>,
        settings: &FileSettings,
        kind: &str,
        attempt: &str,
        fixed: Option<(Place, i32)>,
    ) -> Result<Arc<Self>> {
        let prefix =
            schema.option(&format!("{kind}-file.prefix")).map_or(format!("{kind}-"), str::to_owned);
        let bucket_key = Some(schema.listed("bucket-key")?)
            .filter(|key| !key.is_empty())
            .unwrap_or(schema.key.clone());
        Ok(Arc::new(Self {
            folder: folder.clone(),
            schema: schema.clone(),
            settings: settings.clone(),
            prefix: prefix + attempt,
            count: 0.into(),
            fixed,
            bucket_key,
            stored: OnceLock::new(),
        }))
    }

    pub fn output(self: &Arc<Self>) -> Output {
        Output {
            schema: self.schema.file_schema(self.fixed.is_some()),
            options: self.settings.parquet.clone(),
            placement: self.clone(),
        }
    }

    fn place(&self, values: &[Scalar]) -> Result<(Place, i32)> {
        if let Some(fixed) = &self.fixed {
            return Ok(fixed.clone());
        }
        let (partition, bucket) = values.split_at(self.schema.partition.len().min(values.len()));
        let bucket = if let [Scalar::Integer(bucket)] = bucket { *bucket as i32 } else { 0 };
        Ok((
            (Blob::row(partition, &self.schema.types(&self.schema.partition)), bucket),
            self.schema.buckets()?,
        ))
    }

    pub async fn describe(
        &self,
        written: &WrittenFile,
        level: i32,
        context: &Context,
    ) -> Result<Entry> {
        let schema = &self.schema;
        let ((partition, bucket), total_buckets) = self.place(&written.partition)?;
        let bounds = |id| match written.columns.get(&id).and_then(|column| column.bounds.as_ref()) {
            Some((Scalar::Integer(least), Scalar::Integer(most))) => Some((*least, *most)),
            _ => None,
        };
        let keys = schema.key_fields();
        let (min_sequence, max_sequence) = bounds(SEQUENCE_ID).unwrap_or_default();
        let mut source = DataFile::new(written.location.clone(), written.bytes, written.records);
        source.schema = Some(self.stored.get_or_init(|| Arc::new(schema.as_stored())).clone());
        let [min_key, max_key] =
            match (&keys[..], keys.first().and_then(|key| bounds(field_id(key)?))) {
                ([], _) => Default::default(),
                ([_], Some((least, most))) => [least, most].map(|key| vec![Scalar::Integer(key)]),
                _ => end_keys(source.clone(), &keys, context).await?,
            };
        let retractions = match bounds(KIND_ID) {
            None | Some((0, 0)) => 0,
            Some(_) => count_retractions(source, context).await?,
        };
        let key_types = schema.types(&schema.key);
        let file = DataFileMeta {
            name: written.location.name().into(),
            bytes: written.bytes,
            rows: written.records,
            min_key: Blob::row(&min_key, &key_types),
            max_key: Blob::row(&max_key, &key_types),
            key_stats: stats(written, &keys, Some(u32::MAX)),
            value_stats: stats(written, &schema.stored, self.settings.bound_length),
            min_sequence,
            max_sequence,
            schema_id: schema.id,
            level,
            created_ms: Some(local_now_ms()),
            retractions: Some(retractions),
            source: Some(self.fixed.is_some().into()),
            ..DataFileMeta::default()
        };
        Ok(Entry { partition, bucket, total_buckets, file, ..Entry::default() })
    }
}

/// Java records a file's time on its local clock.
fn local_now_ms() -> i64 {
    chrono::Local::now().naive_local().and_utc().timestamp_millis()
}

impl DataFileMeta {
    pub fn age_ms(&self) -> Option<i64> {
        self.created_ms.map(|created| local_now_ms().saturating_sub(created))
    }
}

impl Placement for Destination {
    fn partition_values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        if self.fixed.is_some() {
            return Ok(Vec::new());
        }
        // The table's own columns come last.
        let column =
            |at: &usize| batch.column(batch.num_columns() - self.schema.stored.len() + at).clone();
        let mut values: Vec<_> = self.schema.partition.iter().map(column).collect();
        if let buckets @ 2.. = self.schema.buckets()? {
            let key = Vec::from_iter(self.bucket_key.iter().map(column));
            let types = self.schema.types(&self.bucket_key);
            let bucket = |row| {
                let key = key
                    .iter()
                    .map(|column| Scalar::from_array(column, row))
                    .collect::<Result<Vec<_>>>()?;
                Ok(bucket_of(&key, &types, buckets))
            };
            values.push(Arc::new(Int32Array::from(
                (0..batch.num_rows()).map(bucket).collect::<Result<Vec<_>>>()?,
            )));
        }
        Ok(values)
    }

    fn new_file(&self, partition: &[Scalar]) -> Result<Location> {
        let name =
            format!("{}-{}.parquet", self.prefix, self.count.fetch_add(1, Ordering::Relaxed));
        child(&self.folder.bucket(&self.schema, &self.place(partition)?.0)?, &name)
    }
}

async fn end_keys(
    file: DataFile,
    keys: &[FieldRef],
    context: &Context,
) -> Result<[Vec<Scalar>; 2]> {
    let ends =
        first_and_last(file, &Projection::new(Arc::new(Schema::new(keys.to_vec()))), context)
            .await?;
    if ends.num_rows() != 2 {
        return Err(Error::internal("a new file has no rows"));
    }
    let key = |row| {
        ends.columns()
            .iter()
            .map(|column| Scalar::from_array(column, row))
            .collect::<Result<Vec<_>>>()
    };
    Ok([key(0)?, key(1)?])
}

async fn count_retractions(file: DataFile, context: &Context) -> Result<i64> {
    let schema = Arc::new(Schema::new(record_fields()[1..].to_vec()));
    let inputs = Inputs {
        projection: Projection::new(schema.clone()),
        files: vec![file],
        deletes: Vec::new(),
    };
    let count = async |count, batch: RecordBatch| {
        let kinds = batch.column(0).as_primitive::<Int8Type>().values();
        Ok(count + kinds.iter().filter(|kind| is_retraction(**kind)).count() as i64)
    };
    amoro_optimizer::scan(schema, vec![inputs], None, context).try_fold(0, count).await
}

fn stats(written: &WrittenFile, fields: &[FieldRef], length: Option<u32>) -> Stats {
    let mut least = Vec::new();
    let mut most = Vec::new();
    let mut nulls = Vec::new();
    for field in fields {
        let column = field_id(field).and_then(|id| written.columns.get(&id));
        let bounds = column
            .filter(|column| column.nans.unwrap_or(0) == 0)
            .and_then(|column| column.bounds.clone());
        let shorten = |((min, max), length): ((Scalar, Scalar), u32)| {
            Some((min.shortened_down(length as usize), max.shortened_up(length as usize)?))
        };
        let (min, max) =
            bounds.zip(length).and_then(shorten).unwrap_or((Scalar::Null, Scalar::Null));
        least.push(min);
        most.push(max);
        nulls.push(column.map(|column| column.nulls as i64));
    }
    let types: Vec<_> = fields.iter().map(|field| field.data_type().clone()).collect();
    Stats { min: Blob::row(&least, &types), max: Blob::row(&most, &types), nulls: Some(nulls) }
}
