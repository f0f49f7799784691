//! Where new files go, and how they are recorded.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use amoro_api::{Error, FileKind, Location, Result};
use amoro_optimizer::{Output, Placement, Scalar, WrittenFile};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use serde::{Deserialize, Serialize};

use crate::manifest::NewFile;
use crate::partition::BoundSpec;
use crate::paths::Paths;
use crate::settings::{FileSettings, SPREAD_PATHS};
use crate::state::State;

/// The folder for data and delete files.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct DataFolder {
    recorded: String,
    /// Puts random folders first, so that an object store spreads the load.
    spread: bool,
    /// What the names of data files end in.
    pub suffix: String,
}

impl DataFolder {
    pub fn new(state: &State) -> Result<Self> {
        let recorded = state.data_folder()?;
        Ok(Self { recorded, spread: state.settings.flag(&SPREAD_PATHS)?, suffix: String::new() })
    }

    /// The folder for a new file of a partition, from this one.
    fn below(&self, spec: &BoundSpec, partition: &[Scalar]) -> String {
        let bits = |count: usize| format!("{:0count$b}/", fastrand::u32(..1 << count));
        let spread = if self.spread { [4, 4, 4, 8].map(bits).concat() } else { String::new() };
        if spec.spec.is_unpartitioned() {
            spread
        } else {
            format!("{spread}{}/", spec.folder(partition))
        }
    }

    /// The recorded path for a new file of deletion vectors.
    pub fn new_puffin(&self, spec: &BoundSpec, partition: &[Scalar]) -> String {
        format!(
            "{}/{}{}-deletes.puffin",
            self.recorded,
            self.below(spec, partition),
            uuid::Uuid::new_v4()
        )
    }
}

/// Files of one kind and spec, on their way into a table.
pub(crate) struct Destination {
    kind: FileKind,
    schema: SchemaRef,
    settings: FileSettings,
    folder: DataFolder,
    resolved: Location,
    spec: Arc<BoundSpec>,
    /// The partition of all rows, if it is known beforehand.
    partition: Option<Vec<Scalar>>,
    prefix: uuid::Uuid,
    files: AtomicU32,
}

impl Destination {
    pub fn new(
        kind: FileKind,
        schema: SchemaRef,
        settings: FileSettings,
        folder: DataFolder,
        paths: &Paths,
        spec: Arc<BoundSpec>,
        partition: Option<Vec<Scalar>>,
    ) -> Result<Arc<Self>> {
        let partition = partition.or_else(|| {
            spec.spec.is_unpartitioned().then(|| vec![Scalar::Null; spec.spec.fields.len()])
        });
        let resolved = paths.resolve(&folder.recorded)?;
        let prefix = uuid::Uuid::new_v4();
        Ok(Arc::new(Self {
            kind,
            schema,
            settings,
            folder,
            resolved,
            spec,
            partition,
            prefix,
            files: AtomicU32::new(0),
        }))
    }

    pub fn output(self: &Arc<Self>) -> Output {
        Output {
            schema: self.schema.clone(),
            options: self.settings.parquet.clone(),
            placement: self.clone(),
        }
    }

    pub fn describe(&self, mut file: WrittenFile) -> Result<NewFile> {
        let relative = file
            .location
            .relative_to(&self.resolved)
            .ok_or_else(|| Error::internal("a file was written outside its folder"))?;
        let path = format!("{}/{relative}", self.folder.recorded);
        if let Some(partition) = &self.partition {
            file.partition.clone_from(partition);
        }
        Ok(NewFile::new(
            self.kind,
            path,
            self.spec.spec.spec_id,
            file,
            &self.schema,
            &self.settings.metrics,
        ))
    }
}

impl Placement for Destination {
    fn partition_values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        if self.partition.is_some() { Ok(Vec::new()) } else { self.spec.apply(batch) }
    }

    fn new_file(&self, partition: &[Scalar]) -> Result<Location> {
        let folder = self
            .resolved
            .join(&self.folder.below(&self.spec, self.partition.as_deref().unwrap_or(partition)));
        let suffix = if self.kind == FileKind::Data { &self.folder.suffix } else { "-deletes" };
        Ok(folder.join(&format!(
            "{}-{:05}{suffix}.parquet",
            self.prefix,
            self.files.fetch_add(1, Relaxed)
        )))
    }
}

/// What the names of all files from one task start with.
pub(crate) fn task_prefix(path: &str) -> Option<&str> {
    path.rsplit('/')
        .next()?
        .get(..uuid::fmt::Hyphenated::LENGTH)
        .filter(|start| uuid::Uuid::try_parse(start).is_ok())
}
