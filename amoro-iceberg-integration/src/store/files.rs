//! A store's files: those to read, and those to add.

use std::collections::BTreeMap;
use std::sync::Arc;

use amoro_api::{Context, Error, FileKind, Location, Result};
use amoro_optimizer::fields::path_to;
use amoro_optimizer::{
    DataFile, DeleteFile, DeleteKind, FileFormat, Filter, Inputs, ParquetOptions, Scalar,
    WrittenFile,
};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{FieldRef, SchemaRef};
use serde::{Deserialize, Serialize};

use super::{StoreSnapshot, StoreState};
use crate::index::{FileIndex, may_match};
use crate::inputs::{ReadRules, position_projection};
use crate::manifest::{Entry, NewFile};
use crate::partition::BoundSpec;
use crate::schema::position_delete_schema;
use crate::settings::FileSettings;

/// A live data file.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct StoreFile {
    /// As it is recorded.
    pub path: String,
    pub bytes: u64,
    pub records: u64,
    pub format: FileFormat,
    pub partition: Vec<Scalar>,
    /// Its data sequence number.
    pub sequence: i64,
    /// 0 if the snapshot that added it has expired.
    pub added_ms: i64,
    pub deletes: Vec<PositionDeletes>,
    #[serde(skip)]
    entry: Option<Arc<Entry>>,
}

/// A file of position deletes that reaches a data file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct PositionDeletes {
    pub path: String,
    pub bytes: u64,
    pub records: u64,
    pub format: FileFormat,
    /// It may serve other data files too.
    pub is_shared: bool,
}

/// A file that a [`Revision`](super::Revision) can add.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Addition(pub(super) NewFile);

impl Addition {
    /// As it will be listed.
    pub fn file(&self) -> StoreFile {
        let NewFile { path, bytes, records, partition, is_orc, .. } = self.0.clone();
        let format = if is_orc { FileFormat::Orc } else { FileFormat::Parquet };
        StoreFile {
            path,
            bytes,
            records,
            format,
            partition,
            sequence: 0,
            added_ms: 0,
            deletes: Vec::new(),
            entry: None,
        }
    }
}

impl StoreState {
    fn spec(&self) -> &BoundSpec {
        &self.inner.metadata.default_spec
    }

    fn describe(
        &self,
        index: &FileIndex,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> Result<Vec<StoreFile>> {
        let metadata = &self.inner.metadata;
        let has_other_spec = index.entries().any(|entry| entry.spec_id != self.spec().spec.spec_id);
        if metadata.format_version != 2
            || has_other_spec
            || index.deletes.iter().any(|file| file.kind == FileKind::EqualityDeletes)
        {
            return Err(Error::unsupported(
                "a store is an Iceberg v2 table with one partitioning and no equality deletes, and another tool has changed that",
            ));
        }
        let mut files = Vec::new();
        for partition in &index.partitions {
            for entry in
                partition.data.iter().map(|file| &file.entry).filter(|entry| is_wanted(entry))
            {
                let delete = |(delete, is_shared): (&Arc<Entry>, bool)| {
                    Ok(PositionDeletes {
                        path: delete.path.clone(),
                        bytes: delete.bytes,
                        records: delete.records,
                        format: delete.format()?,
                        is_shared,
                    })
                };
                files.push(StoreFile {
                    path: entry.path.clone(),
                    bytes: entry.bytes,
                    records: entry.records,
                    format: entry.format()?,
                    partition: entry.partition.clone(),
                    sequence: entry.sequence,
                    added_ms: metadata.added_ms(entry),
                    deletes: index
                        .position_deletes(partition, entry)
                        .map(delete)
                        .collect::<Result<_>>()?,
                    entry: Some(entry.clone()),
                });
            }
        }
        Ok(files)
    }

    /// A snapshot's data files, oldest first within a partition.
    pub async fn files(
        &self,
        snapshot: Option<&StoreSnapshot>,
        context: &Context,
    ) -> Result<Vec<StoreFile>> {
        let record =
            snapshot.map(|snapshot| self.inner.metadata.find_snapshot(&snapshot.id)).transpose()?;
        let (index, state) = (self.inner.files(record, context).await?, self.clone());
        context.compute(move || state.describe(&index, |_| true)).await
    }

    /// Those that it added.
    pub async fn files_added_by(
        &self,
        snapshot: &StoreSnapshot,
        context: &Context,
    ) -> Result<Vec<StoreFile>> {
        let index = self
            .inner
            .files_added_by(self.inner.metadata.find_snapshot(&snapshot.id)?, context)
            .await?;
        self.describe(&index, |entry| entry.sequence == snapshot.sequence)
    }

    /// The files in turn, each with its position deletes whatever sequence it is given.
    pub fn inputs<'a>(
        &self,
        files: impl IntoIterator<Item = &'a StoreFile>,
        columns: SchemaRef,
    ) -> Result<Inputs> {
        let projection = ReadRules::new(&self.inner.metadata)?.projection(columns);
        let mut inputs = Inputs { projection, files: Vec::new(), deletes: Vec::new() };
        let mut deletes = BTreeMap::new();
        for file in files {
            let mut data = DataFile::new(self.resolve(&file.path)?, file.bytes, file.records);
            (data.name, data.format) = (file.path.clone(), file.format);
            data.constants.extend(self.spec().spec.constants(&file.partition));
            inputs.files.push(data);
            deletes.extend(file.deletes.iter().map(|delete| (&delete.path, delete)));
        }
        for &PositionDeletes { ref path, bytes, records, format, .. } in deletes.into_values() {
            let kind = DeleteKind::Position(position_projection());
            inputs.deletes.push(DeleteFile {
                location: self.resolve(path)?,
                bytes,
                records,
                sequence: i64::MAX,
                kind,
                format,
            });
        }
        Ok(inputs)
    }

    /// False only if no row of the file can meet `filter`.
    pub fn may_match(&self, file: &StoreFile, filter: &Filter) -> bool {
        may_match(filter, &self.inner.metadata, self.spec(), &file.partition, file.entry.as_deref())
    }

    /// As users write it, such as `day(ts)`.
    pub fn partitioning(&self) -> Vec<String> {
        self.spec().expressions()
    }

    /// The top-level columns that partitions come from.
    pub fn partition_sources(&self) -> Vec<FieldRef> {
        let fields = self.schema().fields();
        let holder = |id| fields.find(path_to(fields, id)?.name()).map(|(_, field)| field.clone());
        self.spec().spec.fields.iter().filter_map(|field| holder(field.source_id)).collect()
    }

    /// The partition of each row.
    pub fn partition_values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.spec().apply(batch)
    }

    /// A partition for people.
    pub fn label(&self, partition: &[Scalar]) -> String {
        self.spec().label(partition)
    }

    /// A partition as Java spells it.
    pub fn partition_path(&self, partition: &[Scalar]) -> Result<String> {
        self.spec().java_path(partition).ok_or_else(|| {
            Error::unsupported("partitions by a float, a time, bytes or a fine decimal are not supported, since Java's releases spell them differently; use such as day(ts) or bucket(16, id)")
        })
    }

    /// A partition as a folder.
    pub fn partition_folder(&self, partition: &[Scalar]) -> String {
        self.spec().folder(partition)
    }

    /// Where new files go.
    pub fn data_folder(&self) -> Result<Location> {
        self.resolve(&self.inner.data_folder()?)
    }

    /// The columns of position deletes.
    pub fn position_delete_schema() -> SchemaRef {
        position_delete_schema()
    }

    /// How data files are written.
    pub fn parquet_options(&self) -> Result<ParquetOptions> {
        self.spec().check_writable()?;
        self.inner.metadata.schema.stored(false)?;
        Ok(FileSettings::for_data(self.settings(), self.schema())?.parquet)
    }

    /// Data files, with the metrics that the table asks for.
    pub fn additions(&self, files: Vec<WrittenFile>, format: FileFormat) -> Result<Vec<Addition>> {
        let metrics = FileSettings::for_data(self.settings(), self.schema())?.metrics;
        let describe = |file: WrittenFile| {
            let mut new = NewFile::new(
                FileKind::Data,
                self.record(&file.location)?,
                self.spec().spec.spec_id,
                file,
                self.schema(),
                &metrics,
            );
            new.is_orc = format == FileFormat::Orc;
            Ok(Addition(new))
        };
        files.into_iter().map(describe).collect()
    }

    /// The position deletes of one data file.
    pub fn deletes_of(&self, data: &StoreFile, mut file: WrittenFile) -> Result<Addition> {
        file.partition.clone_from(&data.partition);
        let path = self.record(&file.location)?;
        let spec_id = self.spec().spec.spec_id;
        let mut new = NewFile::new(
            FileKind::PositionDeletes,
            path,
            spec_id,
            file,
            &position_delete_schema(),
            &BTreeMap::new(),
        );
        new.referenced_data_file = Some(data.path.clone());
        Ok(Addition(new))
    }

    fn record(&self, location: &Location) -> Result<String> {
        match location.relative_to(&self.location()?) {
            Some(_) => self.inner.paths.record(&self.inner.metadata, location),
            None => Ok(location.to_url()),
        }
    }
}
