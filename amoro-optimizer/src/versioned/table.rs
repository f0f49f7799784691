use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use amoro_api::{
    Action, Capabilities, Commit, Context, Error, ErrorKind, FileInfo, FileKind, Location, Moment,
    OpenOptions, Plan, Properties, Property, Report, Result, Rows, ScanOptions, Schedule, Settings,
    Snapshot, Table, TableInfo, Task, TaskOutput, WriteMode, WriteOptions, async_trait,
    without_secrets,
};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use futures::{StreamExt, stream};
use tokio::sync::OnceCell;

use super::definition::known_properties;
use super::{Definition, ListedFile, Version, VersionLog};
use crate::sweep::start_over;
use crate::{
    Checkpoints, DataFile, Filter, Fingerprint, Inputs, Output, POLICY_PROPERTIES, ParquetOptions,
    Placement, Policy, Projection, Scalar, TARGET_SIZE, Watch, WrittenFile, fields, fit_rows,
    ingest, rehearse,
};

/// An unpartitioned table that takes appends. Its data files lie in its folder `data`.
#[derive(Debug)]
pub struct VersionedTable {
    pub(super) log: Box<dyn VersionLog>,
    pub(super) location: Location,
    /// A copy keeps its original's id, so the place is part of it.
    pub(super) identity: String,
    pub(super) schema: SchemaRef,
    pub(super) settings: Settings,
    pub(super) policy: Policy,
    pub(super) is_atomic: OnceCell<()>,
    watch: Watch,
    format: String,
    properties: Properties,
}

impl VersionedTable {
    /// What a format can claim if it creates and opens these tables.
    pub fn capabilities() -> Capabilities {
        let mut capabilities = Capabilities::default();
        (capabilities.create, capabilities.scan, capabilities.time_travel) = (true, true, true);
        capabilities.splits = true;
        (capabilities.checkpoints, capabilities.table_defaults) = (true, true);
        capabilities.writes = vec![WriteMode::Append];
        capabilities.actions =
            ["optimize", "expire-snapshots", "remove-orphans"].map(Into::into).into();
        capabilities
    }

    /// The table in the folder `location`. It checks the definition and the options, and reads nothing.
    pub fn new(
        location: &Location,
        definition: Definition,
        log: impl VersionLog + 'static,
        options: &OpenOptions,
    ) -> Result<Self> {
        if options.branch.is_some() {
            return Err(Error::unsupported(format!(
                "{} tables have no branches",
                definition.format
            )));
        }
        Property::check_all(&known_properties(), &options.settings)?;
        let settings = Settings::new(
            options.settings.clone(),
            definition.properties.clone(),
            options.table_defaults.clone(),
        );
        Ok(Self {
            log: Box::new(log),
            location: location.clone(),
            identity: format!("{}@{location}", definition.id),
            schema: definition.schema()?,
            policy: Policy::new(&settings, &TARGET_SIZE)?,
            settings,
            is_atomic: OnceCell::new(),
            watch: Watch::default(),
            properties: without_secrets(&definition.properties),
            format: definition.format,
        })
    }

    pub(super) fn data_folder(&self) -> Location {
        self.location.join("data")
    }

    pub(super) fn locate(&self, file: &ListedFile) -> Result<Location> {
        let location = self.data_folder().join(&file.name);
        if location.parent() != self.data_folder() {
            return Err(Error::corrupt(format!(
                "`{}` is not a name in the folder `data`",
                file.name
            )));
        }
        Ok(location)
    }

    /// Sorted. A listing beside a commit and an expiry can miss both the old and the new version.
    async fn numbers(&self, context: &Context) -> Result<Vec<u64>> {
        let (mut numbers, again) = (self.log.list(context).await?, self.log.list(context).await?);
        numbers.retain(|number| again.iter().max() < Some(number));
        numbers.extend(again);
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Number 0, with no files, comes before the first commit.
    pub(super) async fn latest(&self, context: &Context) -> Result<(u64, Version)> {
        start_over(|| async {
            match self.numbers(context).await?.pop() {
                Some(number) => Ok((number, self.log.read(number, context).await?)),
                None => Ok((0, Version::default())),
            }
        })
        .await
    }

    /// Folds all versions, oldest first.
    pub(super) async fn walk<T: Default>(
        &self,
        context: &Context,
        visit: impl Fn(&mut T, u64, Version) -> Result<()>,
    ) -> Result<T> {
        start_over(|| async {
            let read = |number| async move { Ok((number, self.log.read(number, context).await?)) };
            let mut versions = stream::iter(self.numbers(context).await?).map(read).buffered(8);
            let mut folded = T::default();
            while let Some(found) = versions.next().await {
                let found: Result<_> = found;
                found.and_then(|(number, version)| visit(&mut folded, number, version))?;
            }
            Ok(folded)
        })
        .await
    }

    async fn find(&self, id: Option<&str>, context: &Context) -> Result<Version> {
        let Some(id) = id else { return Ok(self.latest(context).await?.1) };
        let missing = || Error::not_found(format!("the table has no snapshot `{id}`"));
        let read = self.log.read(id.trim().parse().map_err(|_| missing())?, context).await;
        read.map_err(|error| if error.kind() == ErrorKind::NotFound { missing() } else { error })
    }

    pub(super) fn inputs(&self, files: &[ListedFile], schema: SchemaRef) -> Result<Inputs> {
        let file =
            |file: &ListedFile| Ok(DataFile::new(self.locate(file)?, file.bytes, file.records));
        let files = files.iter().map(file).collect::<Result<_>>()?;
        Ok(Inputs { projection: Projection::new(schema), files, deletes: Vec::new() })
    }

    /// New files whose names start with `prefix`.
    pub(super) fn output(&self, prefix: String, file_bytes: u64) -> Output {
        let options = ParquetOptions {
            file_bytes,
            copy_from_bytes: self.policy.copy_from_bytes,
            ..Default::default()
        };
        let placement = Arc::new(Numbered { folder: self.data_folder(), prefix, count: 0.into() });
        Output { schema: self.schema.clone(), options, placement }
    }
}

struct Numbered {
    folder: Location,
    prefix: String,
    count: AtomicU64,
}

impl Placement for Numbered {
    fn partition_values(&self, _: &RecordBatch) -> Result<Vec<ArrayRef>> {
        Ok(Vec::new())
    }

    fn new_file(&self, _: &[Scalar]) -> Result<Location> {
        let number = self.count.fetch_add(1, Ordering::Relaxed);
        Ok(self.folder.join(&format!("{}-{number}.parquet", self.prefix)))
    }
}

impl ListedFile {
    pub(super) fn of(file: &WrittenFile) -> Self {
        let (name, written_ms) = (file.location.name().into(), Moment::NOW.timestamp_ms());
        Self { name, bytes: file.bytes, records: file.records, written_ms }
    }
}

pub(super) fn snapshot_id(number: u64) -> Option<String> {
    (number > 0).then(|| number.to_string())
}

#[async_trait]
impl Table for VersionedTable {
    async fn describe(&self, context: &Context) -> Result<TableInfo> {
        let (number, version) = self.latest(context).await?;
        let mut info = TableInfo::new(&self.format, self.location.to_string(), self.schema.clone());
        (info.properties, info.current_snapshot) = (self.properties.clone(), snapshot_id(number));
        let shown = [&TARGET_SIZE].into_iter().chain(POLICY_PROPERTIES);
        info.settings = shown.map(|property| self.settings.get(property)).collect();
        info.health =
            self.policy.health([("", &super::optimize::survey(&version.files), 0)].into_iter());
        info.profile.checkpoints = version.checkpoints;
        Ok(info)
    }

    async fn snapshots(&self, context: &Context) -> Result<Vec<Snapshot>> {
        let add = |all: &mut Vec<_>, number: u64, version: Version| {
            let mut snapshot =
                Snapshot::new(number.to_string(), version.timestamp_ms, version.operation);
            snapshot.parent = snapshot_id(number.saturating_sub(1));
            all.push(snapshot);
            Ok(())
        };
        self.walk(context, add).await
    }

    async fn files(&self, snapshot: Option<&str>, context: &Context) -> Result<Vec<FileInfo>> {
        let info = |file: &ListedFile| {
            Ok(FileInfo::new(
                self.locate(file)?.to_string(),
                FileKind::Data,
                file.bytes,
                file.records,
            ))
        };
        self.find(snapshot, context).await?.files.iter().map(info).collect()
    }

    async fn version(&self, context: &Context) -> Result<String> {
        let (folder, mut all) = (self.log.folder(), Fingerprint::default());
        let read = async {
            let Some(folder) = folder else {
                all.add((self.numbers(context).await?, self.latest(context).await?.1.commits));
                return Ok(all);
            };
            match all.add_files(folder, |name| !name.starts_with('.'), context).await? {
                0 => Err(Error::not_found(format!("the table at {} is gone", self.location))),
                _ => Ok(all),
            }
        };
        self.watch.version(folder.cloned().as_slice(), read, || {}).await
    }

    async fn snapshot_as_of(&self, moment: Moment, context: &Context) -> Result<String> {
        let (time, snapshots) = (moment.timestamp_ms(), self.snapshots(context).await?);
        let earlier = snapshots.partition_point(|snapshot| snapshot.timestamp_ms <= time);
        // After a gap, the one that was current may have expired.
        let found = snapshots[..earlier].last().filter(|last| {
            snapshots.get(earlier).is_none_or(|next| next.parent.as_ref() == Some(&last.id))
        });
        found
            .map(|snapshot| snapshot.id.clone())
            .ok_or_else(|| Error::not_found("the table has no snapshot from then"))
    }

    async fn schedule(&self, _: &Context) -> Result<Schedule> {
        self.called_for()
    }

    async fn scan(&self, options: &ScanOptions, context: &Context) -> Result<Rows> {
        options.view.check_is_snapshot()?;
        let select = |names: &[String]| fields::select(&self.schema, names);
        let schema = options.columns.as_deref().map_or(Ok(self.schema.clone()), select)?;
        let filter = options.filter.as_deref().map(|text| Filter::parse(text, &self.schema));
        let mut files = self.find(options.snapshot.as_deref(), context).await?.files;
        if let Some(split) = options.split {
            let chosen = split.choose(files.iter().map(|file| (file.name.clone(), file.bytes)));
            files.retain(|file| chosen.contains(&file.name));
        }
        let inputs = self.inputs(&files, schema.clone())?;
        Ok(crate::scan(schema, vec![inputs], filter.transpose()?, context))
    }

    async fn write(&self, rows: Rows, options: &WriteOptions, context: &Context) -> Result<Report> {
        if options.mode != WriteMode::Append {
            return Err(Error::unsupported(format!("{} tables take only appends", self.format)));
        }
        options.check(&Self::capabilities())?;
        let rows = fit_rows(rows, &self.schema, Default::default(), context)?;
        let checkpoint = options.checkpoint.as_ref();
        if checkpoint.is_some() {
            let (_, latest) = self.latest(context).await?;
            if let Some(report) = Checkpoints::from(latest.checkpoints).repetition(checkpoint) {
                return Ok(report);
            }
        }
        if options.dry_run {
            return rehearse(rows).await;
        }
        let output = self.output(uuid::Uuid::new_v4().to_string(), self.policy.target_bytes);
        let written = ingest(rows, &[output], None, context).await?.pop();
        let mut report = Report::default();
        let (files, work) = written.map(|all| (all.files, all.work)).unwrap_or_default();
        if files.is_empty() && checkpoint.is_none() {
            return Ok(report);
        }
        let added: Vec<_> = files.iter().map(ListedFile::of).collect();
        let commit = async {
            context.check_cancelled()?;
            self.swap("append", &[], &added, checkpoint, &context.uncancellable()).await
        };
        let commit = commit.await;
        if matches!(commit, Err(_) | Ok(Commit::Conflict(_) | Commit::Unneeded)) {
            let locations: Vec<_> = files.iter().map(|file| file.location.clone()).collect();
            context.storage().discard(&locations).await;
        }
        report.record_commit(commit?, work);
        Ok(report)
    }

    async fn plan(&self, action: &Action, context: &Context) -> Result<Plan> {
        let (number, latest) = self.latest(context).await?;
        let mut plan = Plan::new(&self.identity, snapshot_id(number), action.clone());
        match action {
            Action::Optimize(options) => self.plan_optimize(options, &latest, &mut plan)?,
            Action::ExpireSnapshots(options) => {
                self.plan_expiry(options, &mut plan, context).await?
            }
            Action::RemoveOrphans(options) => {
                self.plan_orphans(options, &mut plan, context).await?
            }
            other => {
                let (format, action) = (&self.format, other.name());
                return Err(Error::unsupported(format!("{format} tables do not support {action}")));
            }
        }
        Ok(plan)
    }

    async fn execute(&self, task: &Task, context: &Context) -> Result<TaskOutput> {
        match task.summary.work.as_str() {
            super::optimize::REWRITE => self.rewrite(task, context).await,
            _ => TaskOutput::new(task, Default::default(), &[(); 0]),
        }
    }

    async fn commit(
        &self,
        plan: &Plan,
        outputs: &[TaskOutput],
        context: &Context,
    ) -> Result<Commit> {
        self.check_identity(&plan.table)?;
        let Some(first) = outputs.first() else { return Ok(Commit::Unneeded) };
        let (task, context) = (plan.task_of(first)?, &context.uncancellable());
        match &plan.action {
            Action::ExpireSnapshots(options) => {
                self.expire(&task.payload()?, options.keep_files, context).await
            }
            Action::RemoveOrphans(_) => self.remove_orphans(task.payload()?, context).await,
            _ => self.replace(plan, outputs, context).await,
        }
    }

    async fn abort(&self, plan: &Plan, outputs: &[TaskOutput], context: &Context) -> Result<()> {
        self.check_identity(&plan.table)?;
        let (listed, mut unused) = (self.reachable(context).await?, Vec::new());
        for output in outputs {
            for file in output.payload::<Vec<ListedFile>>()? {
                unused.extend(Some(self.locate(&file)?).filter(|file| !listed.contains(file)));
            }
        }
        context.storage().discard(&unused).await;
        Ok(())
    }
}
