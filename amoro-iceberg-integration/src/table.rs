use std::sync::{Arc, Mutex};

use amoro_api::{
    Action, Commit, Context, Error, FileInfo, OpenOptions, Plan, Properties, Report, Result, Rows,
    ScanOptions, Settings, Snapshot, Table, TableInfo, Task, TaskOutput, WriteOptions,
};
use amoro_optimizer::fields::field_id;
use async_trait::async_trait;
use bytes::Bytes;

use crate::catalog::{Head, Pointer};
use crate::manifest::ManifestCache;
use crate::metadata::{Metadata, parse_raw};
use crate::paths::Paths;
use crate::schema::all_fields;
use crate::state::State;
use crate::{NAME, lock, optimize, settings};

pub(crate) struct IcebergTable {
    pub pointer: Box<dyn Pointer>,
    pub paths: Paths,
    pub identity: String,
    options: OpenOptions,
    catalog_defaults: Properties,
    cache: Arc<ManifestCache>,
    /// The last metadata file that was parsed.
    parsed: Mutex<Option<(Bytes, Arc<Metadata>)>>,
}

impl IcebergTable {
    pub async fn open(
        pointer: Box<dyn Pointer>,
        options: &OpenOptions,
        catalog_defaults: &Properties,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        settings::check_overrides(&options.settings)?;
        let mut table = Self {
            pointer,
            paths: Paths::default(),
            identity: String::new(),
            options: options.clone(),
            catalog_defaults: catalog_defaults.clone(),
            cache: Arc::default(),
            parsed: Mutex::default(),
        };
        let state = table.load(context).await?;
        (table.identity, table.paths) = (state.identity()?, state.paths);
        Ok(Arc::new(table))
    }

    /// Reads the table's latest state.
    pub async fn load(&self, context: &Context) -> Result<State> {
        let head = self.pointer.current(context).await?;
        let metadata = self.read_metadata(&head, context).await?;
        let paths = Paths::new(&metadata, &head.location, self.options.relocate)?;
        let settings = self.settings(metadata.properties.clone());
        Ok(State { head, metadata, paths, settings, cache: self.cache.clone() })
    }

    /// As [`load`](Self::load), but refuses a table that may not be changed this way.
    pub async fn load_for_writing(&self, context: &Context) -> Result<State> {
        let state = self.load(context).await?;
        self.pointer.check_writable(&state)?;
        Ok(state)
    }

    /// The settings as of the last load.
    pub fn last_settings(&self) -> Settings {
        self.settings(
            lock(&self.parsed)
                .as_ref()
                .map(|(_, metadata)| metadata.properties.clone())
                .unwrap_or_default(),
        )
    }

    fn settings(&self, properties: Properties) -> Settings {
        Settings::new(self.options.settings.clone(), properties, self.catalog_defaults.clone())
    }

    async fn read_metadata(&self, head: &Head, context: &Context) -> Result<Arc<Metadata>> {
        let file = context.storage().read(&head.location).await?;
        if let Some((_, metadata)) = lock(&self.parsed).as_ref().filter(|(known, _)| *known == file)
        {
            return Ok(metadata.clone());
        }
        let bytes = file.clone();
        let parsed =
            context.compute(move || Metadata::parse(parse_raw(&bytes)?).map(Arc::new)).await;
        let metadata = parsed.map_err(|e| e.context(&head.location))?;
        *lock(&self.parsed) = Some((file, metadata.clone()));
        Ok(metadata)
    }
}

// By hand, since metadata and settings can hold secrets.
impl std::fmt::Debug for IcebergTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("IcebergTable").field(&self.identity).finish()
    }
}

#[async_trait]
impl Table for IcebergTable {
    async fn describe(&self, context: &Context) -> Result<TableInfo> {
        let state = self.load(context).await?;
        let (metadata, schema) = (state.metadata.clone(), &state.metadata.schema);
        let mut info = TableInfo::new(NAME, state.location()?.to_string(), schema.arrow.clone());
        let names = all_fields(schema.arrow.fields());
        let name_of = |id: &i32| {
            names
                .iter()
                .find(|(_, field)| field_id(field) == Some(*id))
                .map(|(name, _)| name.clone())
        };
        info.format_version = Some(metadata.format_version.to_string());
        info.key = schema.identifier_ids.iter().filter_map(name_of).collect();
        info.partitioning = metadata.default_spec.expressions();
        info.properties = settings::without_secrets(&metadata.properties);
        info.settings = settings::effective(&state.settings);
        info.current_snapshot =
            metadata.current_snapshot().map(|snapshot| snapshot.snapshot_id.to_string());
        let (index, policy) = (
            state.files(metadata.current_snapshot(), context).await?,
            settings::policy(&state.settings)?,
        );
        info.health =
            context.compute(move || Ok(optimize::health(&index, &metadata, &policy))).await?;
        Ok(info)
    }

    async fn snapshots(&self, context: &Context) -> Result<Vec<Snapshot>> {
        let state = self.load(context).await?;
        let mut records: Vec<_> = state.metadata.snapshots.iter().collect();
        records.sort_by_key(|record| (record.sequence_number.unwrap_or(0), record.timestamp_ms));
        let snapshots = records.into_iter().map(|record| {
            let mut summary = settings::without_secrets(&record.summary);
            let operation = summary.remove("operation").unwrap_or_else(|| "unknown".into());
            let mut snapshot =
                Snapshot::new(record.snapshot_id.to_string(), record.timestamp_ms, operation);
            (snapshot.parent, snapshot.summary) =
                (record.parent_snapshot_id.map(|id| id.to_string()), summary);
            snapshot
        });
        Ok(snapshots.collect())
    }

    async fn files(&self, snapshot: Option<&str>, context: &Context) -> Result<Vec<FileInfo>> {
        let state = self.load(context).await?;
        let index = state.files(state.metadata.find_snapshot(snapshot)?, context).await?;
        let describe = move || {
            let files = index.entries().map(|entry| {
                let mut file = FileInfo::new(
                    state.paths.resolve(&entry.path)?.to_string(),
                    entry.kind,
                    entry.bytes,
                    entry.records,
                );
                (file.partition, file.sequence) = (
                    state.metadata.spec(entry.spec_id)?.label(&entry.partition),
                    Some(entry.sequence),
                );
                Ok(file)
            });
            files.collect()
        };
        context.compute(describe).await
    }

    async fn scan(&self, options: &ScanOptions, context: &Context) -> Result<Rows> {
        crate::scan::scan(self.load(context).await?, options, context).await
    }

    async fn write(&self, rows: Rows, options: &WriteOptions, context: &Context) -> Result<Report> {
        crate::write::write(self, rows, options, context).await
    }

    async fn plan(&self, action: &Action, context: &Context) -> Result<Plan> {
        match action {
            Action::Optimize(options) => {
                optimize::plan(self.load_for_writing(context).await?, options, context).await
            }
            other => {
                Err(Error::unsupported(format!("Iceberg tables do not support {}", other.name())))
            }
        }
    }

    async fn execute(&self, task: &Task, context: &Context) -> Result<TaskOutput> {
        optimize::execute(self, task, context).await
    }

    async fn commit(
        &self,
        plan: &Plan,
        outputs: &[TaskOutput],
        context: &Context,
    ) -> Result<Commit> {
        crate::commit::commit(
            self,
            Arc::new(optimize::Replace::new(plan, outputs)?),
            &context.uncancellable(),
        )
        .await
    }

    async fn abort(&self, plan: &Plan, outputs: &[TaskOutput], context: &Context) -> Result<()> {
        let context = &context.uncancellable();
        let unused =
            optimize::uncommitted_files(&self.load(context).await?, plan, outputs, context).await?;
        context.storage().discard(&unused).await;
        Ok(())
    }
}
