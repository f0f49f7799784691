//! An open table. Each call loads its latest state, and hands that to the module for the job.

use std::sync::Arc;

use amoro_api::{
    Action, AlterOptions, Alteration, ChangeOptions, Changes, Commit, Context, ErrorKind, FileInfo,
    Format, HistoryEntry, Moment, OpenOptions, Plan, Properties, Ref, RefKind, Report, Result,
    Rows, ScanOptions, Schedule, Settings, Snapshot, StorageAccess, Table, TableInfo, Task,
    TaskOutput, WriteOptions, without_secrets,
};
use amoro_optimizer::fields::field_id;
use amoro_optimizer::sweep::start_over;
use amoro_optimizer::{Fingerprint, Watch};
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use crate::catalog::{Head, Pointer};
use crate::manifest::ManifestCache;
use crate::metadata::{MAIN, Metadata};
use crate::paths::Paths;
use crate::schema::all_fields;
use crate::state::State;
use crate::{Iceberg, NAME, actions, alter, checkpoints, optimize, refs, settings};

pub(crate) struct IcebergTable {
    pub pointer: Box<dyn Pointer>,
    pub paths: Paths,
    pub identity: String,
    /// It was opened as a part of another format's table.
    pub is_store: bool,
    options: OpenOptions,
    pub catalog_defaults: Properties,
    /// What the last plan of an expiry found, for a commit in this process.
    pub last_proof: Mutex<Option<actions::Proof>>,
    access: StorageAccess,
    cache: Arc<ManifestCache>,
    /// The last metadata file that was parsed.
    parsed: Mutex<Option<(Bytes, Arc<Metadata>)>>,
    /// Its properties, which stay when the caches are freed.
    last_properties: Mutex<Properties>,
    watch: Watch,
}

impl IcebergTable {
    pub async fn open(
        pointer: Box<dyn Pointer>,
        options: &OpenOptions,
        catalog_defaults: &Properties,
        is_store: bool,
        context: &Context,
    ) -> Result<Self> {
        settings::check_overrides(&options.settings)?;
        let mut table = Self {
            last_proof: Mutex::default(),
            access: pointer.access(),
            pointer,
            paths: Paths::default(),
            identity: String::new(),
            is_store,
            options: options.clone(),
            catalog_defaults: catalog_defaults.clone(),
            cache: Arc::default(),
            parsed: Mutex::default(),
            last_properties: Mutex::default(),
            watch: Watch::default(),
        };
        let state = table.load(&table.within(context)).await?;
        (table.identity, table.paths) = (state.identity()?, state.paths);
        Ok(table)
    }

    /// The context with the storage options and credentials of the table's catalog.
    pub fn within(&self, context: &Context) -> Context {
        context.with_access(&self.access)
    }

    /// Reads the table's latest state.
    pub async fn load(&self, context: &Context) -> Result<State> {
        let mut head = self.pointer.current(context).await?;
        let metadata = match self.read_metadata(&head, context).await {
            // A writer may have moved on, and deleted the file.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                head = self.pointer.current(context).await?;
                self.read_metadata(&head, context).await?
            }
            read => read?,
        };
        if !self.is_store {
            metadata.check_is_plain()?;
        }
        let branch = self.options.branch.clone().unwrap_or(MAIN.into());
        if branch != MAIN
            && metadata.refs.get(&branch).is_none_or(|found| found.kind != RefKind::Branch)
        {
            return Err(refs::missing(&metadata, RefKind::Branch, &branch));
        }
        let paths = Paths::new(&metadata, &head, self.options.relocate)?;
        let settings = self.settings(metadata.properties.clone());
        Ok(State { head, metadata, paths, settings, cache: self.cache.clone(), branch })
    }

    /// As [`load`](Self::load), but refuses a table that may not be changed this way.
    pub async fn load_for_writing(&self, context: &Context) -> Result<State> {
        let state = self.load(context).await?;
        self.pointer.check_writable(&state)?;
        Ok(state)
    }

    /// The settings as of the last load.
    pub fn last_settings(&self) -> Settings {
        self.settings(self.last_properties.lock().clone())
    }

    fn settings(&self, properties: Properties) -> Settings {
        Settings::new(self.options.settings.clone(), properties, self.catalog_defaults.clone())
    }

    async fn read_metadata(&self, head: &Head, context: &Context) -> Result<Arc<Metadata>> {
        let file = head.read(context).await?;
        if let Some((_, metadata)) = self.parsed.lock().as_ref().filter(|(known, _)| *known == file)
        {
            return Ok(metadata.clone());
        }
        let bytes = file.clone();
        let parsed = context.compute(move || Metadata::from_file(&bytes).map(Arc::new)).await;
        let metadata = parsed.map_err(|e| e.context(&head.location))?;
        self.last_properties.lock().clone_from(&metadata.properties);
        *self.parsed.lock() = Some((file, metadata.clone()));
        Ok(metadata)
    }
}

/// All but the health.
pub(crate) fn info(state: &State) -> Result<TableInfo> {
    let (metadata, schema) = (&state.metadata, &state.metadata.schema);
    let mut info = TableInfo::new(NAME, state.location()?.to_string(), schema.arrow.clone());
    let names = all_fields(schema.arrow.fields());
    let name_of = |id: &i32| {
        names.iter().find(|(_, field)| field_id(field) == Some(*id)).map(|(name, _)| name.clone())
    };
    info.format_version = Some(metadata.format_version.to_string());
    info.key = schema.identifier_ids.iter().filter_map(name_of).collect();
    info.partitioning = metadata.default_spec.expressions();
    info.sort_order = metadata.sort_order.terms(schema.arrow.fields());
    info.properties = without_secrets(&metadata.properties);
    info.properties.retain(|key, _| !checkpoints::is_key(key));
    // So that a table created with these properties is like this one.
    if metadata.format_version != 2 {
        info.properties.insert("format-version".into(), metadata.format_version.to_string());
    }
    info.settings = settings::effective(&state.settings);
    info.current_snapshot = state.snapshot().map(|snapshot| snapshot.snapshot_id.to_string());
    info.profile = crate::history::profile(state);
    Ok(info)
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
        let context = &self.within(context);
        let state = self.load(context).await?;
        let (mut info, metadata) = (info(&state)?, state.metadata.clone());
        let index = state.files(state.snapshot(), context).await?;
        let policy = settings::policy(&state.settings)?;
        info.health =
            context.compute(move || Ok(optimize::health(&index, &metadata, &policy))).await?;
        Ok(info)
    }

    async fn snapshots(&self, context: &Context) -> Result<Vec<Snapshot>> {
        let context = &self.within(context);
        let state = self.load(context).await?;
        let mut records: Vec<_> = state.metadata.snapshots.iter().collect();
        records.sort_by_key(|record| (record.sequence(), record.timestamp_ms));
        let snapshots = records.into_iter().map(|record| {
            let mut summary = without_secrets(&record.summary);
            let operation = summary.remove("operation").unwrap_or_else(|| "unknown".into());
            let mut snapshot =
                Snapshot::new(record.snapshot_id.to_string(), record.timestamp_ms, operation);
            snapshot.parent = record.parent_snapshot_id.map(|id| id.to_string());
            snapshot.summary = summary;
            snapshot
        });
        Ok(snapshots.collect())
    }

    async fn files(&self, snapshot: Option<&str>, context: &Context) -> Result<Vec<FileInfo>> {
        let context = &self.within(context);
        let state = self.load(context).await?;
        let index = state.files(state.find_snapshot(snapshot)?, context).await?;
        let describe = move || {
            let files = index.entries().map(|entry| {
                let mut file = FileInfo::new(
                    state.paths.resolve(&entry.path)?.to_string(),
                    entry.kind,
                    entry.bytes,
                    entry.records,
                );
                file.partition = state.metadata.spec(entry.spec_id)?.label(&entry.partition);
                file.sequence = Some(entry.sequence);
                Ok(file)
            });
            files.collect()
        };
        context.compute(describe).await
    }

    async fn version(&self, context: &Context) -> Result<String> {
        // A writer may move on, and delete the file.
        let read = start_over(|| async {
            let (context, mut all) = (&self.within(context), Fingerprint::default());
            let head = self.pointer.current(context).await?;
            match head.pointer {
                // A catalog's files have unique names, and a folder's have only numbers.
                Some(pointer) => all.add(pointer),
                None => all.add_file(&head.location, context).await?,
            }
            Ok(all)
        });
        let rest = || {
            *self.parsed.lock() = None;
            self.cache.clear();
        };
        self.watch.version(self.pointer.folder().cloned().as_slice(), read, rest).await
    }

    async fn refs(&self, context: &Context) -> Result<Vec<Ref>> {
        Ok(refs::list(&self.load(&self.within(context)).await?.metadata))
    }

    async fn history(&self, context: &Context) -> Result<Vec<HistoryEntry>> {
        Ok(crate::history::history(&self.load(&self.within(context)).await?.metadata))
    }

    async fn snapshot_as_of(&self, moment: Moment, context: &Context) -> Result<String> {
        refs::snapshot_as_of(&self.load(&self.within(context)).await?, moment.timestamp_ms())
    }

    async fn alter(
        &self,
        alterations: &[Alteration],
        options: &AlterOptions,
        context: &Context,
    ) -> Result<Report> {
        alter::alter(self, alterations, options.dry_run, &self.within(context).uncancellable())
            .await
    }

    async fn schedule(&self, context: &Context) -> Result<Schedule> {
        actions::schedule(
            &self.load_for_writing(&self.within(context)).await?,
            self.pointer.as_ref(),
        )
    }

    async fn scan(&self, options: &ScanOptions, context: &Context) -> Result<Rows> {
        options.view.check_is_snapshot()?;
        let context = &self.within(context);
        crate::scan::scan(self.load(context).await?, options, context).await
    }

    async fn changes(&self, options: &ChangeOptions, context: &Context) -> Result<Changes> {
        let context = &self.within(context);
        crate::changes::changes(self.load(context).await?, options, context).await
    }

    async fn write(&self, rows: Rows, options: &WriteOptions, context: &Context) -> Result<Report> {
        options.check(&Iceberg::default().capabilities())?;
        crate::write::write(self, rows, options, &self.within(context)).await
    }

    async fn plan(&self, action: &Action, context: &Context) -> Result<Plan> {
        actions::plan(self, action, &self.within(context)).await
    }

    async fn reserve(&self, _: &Plan, context: &Context) -> Result<()> {
        self.pointer.check_atomic(&self.within(context)).await
    }

    async fn execute(&self, task: &Task, context: &Context) -> Result<TaskOutput> {
        actions::execute(self, task, &self.within(context)).await
    }

    async fn commit(
        &self,
        plan: &Plan,
        outputs: &[TaskOutput],
        context: &Context,
    ) -> Result<Commit> {
        actions::commit(self, plan, outputs, &self.within(context).uncancellable()).await
    }

    async fn abort(&self, plan: &Plan, outputs: &[TaskOutput], context: &Context) -> Result<()> {
        actions::abort(self, plan, outputs, &self.within(context).uncancellable()).await
    }
}
