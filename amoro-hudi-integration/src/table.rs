//! An open table: its latest state, and the way from each call to the module that answers it.

use std::sync::Arc;

use amoro_api::internal::databases::Home;
use amoro_api::internal::unless_missing;
use amoro_api::{
    Action, AlterOptions, Alteration, ChangeOptions, Changes, Commit, Context, Error, FileInfo,
    Format, HistoryEntry, Location, Moment, OpenOptions, Plan, Properties, Property, Ref, RefKind,
    Report, Result, Rows, ScanOptions, Schedule, Settings, Snapshot, Table, TableInfo, Task,
    TaskOutput, WriteOptions, async_trait,
};
use amoro_optimizer::sweep::start_over;
use amoro_optimizer::{Fingerprint, Watch};
use tokio::sync::OnceCell;

use crate::config::{Config, TABLE_NAME};
use crate::optimize::Reservations;
use crate::state::{CommitCache, State};
use crate::support::{self, Need};
use crate::{Hudi, actions, alter, describe, history, optimize, settings};

pub(crate) struct HudiTable {
    pub home: Home,
    pub options: OpenOptions,
    /// Hudi has no id for a table, so this is its name and its place.
    pub identity: String,
    pub is_atomic: OnceCell<()>,
    pub reservations: Reservations,
    commits: CommitCache,
    watch: Watch,
    /// The folders of its configuration and its timeline.
    watched: Vec<Location>,
}

impl HudiTable {
    pub async fn open(home: Home, options: &OpenOptions, context: &Context) -> Result<Self> {
        Property::check_all(&settings::known(), &options.settings)?;
        settings::check(&Settings::new(
            options.settings.clone(),
            Properties::new(),
            Properties::new(),
        ))?;
        if options.branch.as_deref().is_some_and(|branch| branch != "main") {
            return Err(Error::unsupported("Hudi tables have no branches"));
        }
        let mut table = Self {
            home,
            options: options.clone(),
            identity: String::new(),
            is_atomic: OnceCell::new(),
            reservations: Reservations::default(),
            commits: CommitCache::default(),
            watch: Watch::default(),
            watched: Vec::new(),
        };
        let config = table.config(&table.within(context)).await?.0;
        table.identity = format!("{}@{}", config.get(TABLE_NAME).unwrap_or_default(), config.root);
        table.watched = config.timelines().into();
        Ok(table)
    }

    /// The context with the storage options and credentials of the table's catalog.
    fn within(&self, context: &Context) -> Context {
        context.with_access(&self.home.access)
    }

    pub async fn config(&self, context: &Context) -> Result<(Config, Settings)> {
        let config = Config::read(&self.home.location, context).await?;
        let config = config.ok_or_else(|| {
            Error::not_found(format!("there is no Hudi table at {}", self.home.location))
        })?;
        let settings = Settings::new(
            self.options.settings.clone(),
            config.properties.clone(),
            self.home.defaults.clone(),
        );
        Ok((config, settings))
    }

    /// It starts over if an instant is archived or rolled back under it.
    pub async fn load(&self, context: &Context) -> Result<Arc<State>> {
        context.check_cancelled()?;
        let load = || async {
            let (config, settings) = self.config(context).await?;
            State::load(config, settings, &self.commits, context).await
        };
        let state = start_over(load).await?;
        support::check(&state, Need::List).map(|()| Arc::new(state))
    }

    async fn fingerprint(&self, context: &Context) -> Result<Fingerprint> {
        let config = self.config(context).await?.0;
        let mut all = Fingerprint::default();
        // What is pending, and its rollback, changes nothing that a reader sees.
        let is_completed = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_digit())
                && ![".requested", ".inflight", ".rollback"].iter().any(|end| name.ends_with(end))
        };
        all.add_files(&config.timeline(), is_completed, context).await?;
        // Java has only a backup for a moment, while it replaces the file.
        unless_missing(all.add_file(&config.location(), context).await)?;
        all.add(config.file());
        Ok(all)
    }

    pub fn check_identity(&self, planned_for: &str) -> Result<()> {
        if self.identity == planned_for {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the plan is for the table {planned_for}, not for {}",
            self.identity
        )))
    }

    pub fn new_plan(&self, state: &State, action: impl Into<Action>) -> Plan {
        let mut plan = Plan::new(&self.identity, state.timeline.head(), action.into());
        plan.is_indivisible = true;
        plan
    }
}

// By hand, since options can hold secrets.
impl std::fmt::Debug for HudiTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("HudiTable").field(&self.identity).finish()
    }
}

#[async_trait]
impl Table for HudiTable {
    async fn describe(&self, context: &Context) -> Result<TableInfo> {
        let context = &self.within(context);
        describe::describe(&self.load(context).await?, context).await
    }

    async fn snapshots(&self, context: &Context) -> Result<Vec<Snapshot>> {
        let context = &self.within(context);
        history::snapshots(&*self.load(context).await?, context).await
    }

    async fn files(&self, snapshot: Option<&str>, context: &Context) -> Result<Vec<FileInfo>> {
        let context = &self.within(context);
        describe::files(&*self.load(context).await?, snapshot, context).await
    }

    async fn version(&self, context: &Context) -> Result<String> {
        let read = async { self.fingerprint(&self.within(context)).await };
        self.watch.version(&self.watched, read, || *self.commits.lock() = Default::default()).await
    }

    async fn refs(&self, context: &Context) -> Result<Vec<Ref>> {
        let context = &self.within(context);
        let savepoints = self.load(context).await?.savepoints(context).await?;
        let tags = savepoints
            .iter()
            .map(|(time, saved)| Ref::new(RefKind::Tag, saved.name(time)).with_snapshot(time));
        let mut tags = Vec::from_iter(tags);
        tags.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tags)
    }

    async fn history(&self, context: &Context) -> Result<Vec<HistoryEntry>> {
        let context = &self.within(context);
        history::events(&*self.load(context).await?, context).await
    }

    async fn snapshot_as_of(&self, moment: Moment, context: &Context) -> Result<String> {
        let time = moment.timestamp_ms();
        let snapshots = self.snapshots(context).await?;
        let found = snapshots.into_iter().rfind(|snapshot| snapshot.timestamp_ms <= time);
        found.map(|snapshot| snapshot.id).ok_or_else(|| {
            Error::not_found(format!(
                "the table has no snapshot from before {} UTC",
                amoro_api::units::format_time(time)
            ))
        })
    }

    async fn alter(
        &self,
        alterations: &[Alteration],
        options: &AlterOptions,
        context: &Context,
    ) -> Result<Report> {
        alter::alter(self, alterations, options.dry_run, &self.within(context)).await
    }

    async fn schedule(&self, context: &Context) -> Result<Schedule> {
        let context = &self.within(context);
        actions::schedule(self, &*self.load(context).await?, context).await
    }

    async fn scan(&self, options: &ScanOptions, context: &Context) -> Result<Rows> {
        let context = &self.within(context);
        crate::scan::scan(&self.load(context).await?, options, context).await
    }

    async fn changes(&self, options: &ChangeOptions, context: &Context) -> Result<Changes> {
        let context = &self.within(context);
        crate::changes::changes(self.load(context).await?, options, context).await
    }

    async fn write(&self, rows: Rows, options: &WriteOptions, context: &Context) -> Result<Report> {
        options.check(&Hudi::default().capabilities())?;
        crate::write::write(self, rows, options, &self.within(context)).await
    }

    async fn plan(&self, action: &Action, context: &Context) -> Result<Plan> {
        actions::plan(self, action, &self.within(context)).await
    }

    async fn reserve(&self, plan: &Plan, context: &Context) -> Result<()> {
        self.check_identity(&plan.table)?;
        match plan.action {
            Action::Optimize(_) => optimize::reserve(self, plan, &self.within(context)).await,
            _ => Ok(()),
        }
    }

    async fn execute(&self, task: &Task, context: &Context) -> Result<TaskOutput> {
        match actions::NAMES.contains(&task.summary.work.as_str()) {
            true => TaskOutput::new(task, Default::default(), &()),
            false => optimize::execute(self, task, &self.within(context)).await,
        }
    }

    async fn commit(
        &self,
        plan: &Plan,
        outputs: &[TaskOutput],
        context: &Context,
    ) -> Result<Commit> {
        self.check_identity(&plan.table)?;
        actions::commit(self, plan, outputs, &self.within(context).uncancellable()).await
    }

    async fn abort(&self, plan: &Plan, outputs: &[TaskOutput], context: &Context) -> Result<()> {
        self.check_identity(&plan.table)?;
        match plan.action {
            Action::Optimize(_) if !plan.tasks.is_empty() => {
                optimize::abort(self, plan, outputs, &self.within(context).uncancellable()).await
            }
            _ => Ok(()),
        }
    }
}
