//! An open table: its stores, how their state is read, and where each call goes.

use amoro_api::{
    Action, AlterOptions, Alteration, ChangeOptions, Changes, Commit, Context, Error, FileInfo,
    HistoryEntry, Moment, Plan, Properties, Report, Result, Rows, ScanOptions, Schedule, Settings,
    Snapshot, Table, TableInfo, Task, TaskOutput, WriteOptions, async_trait,
};
use amoro_iceberg_integration::store::{Store, StoreState};

use crate::contents::Contents;
use crate::hive::{self, Hive};
use crate::key::Key;
use crate::log::Log;
use crate::marks::Marks;
use crate::settings::{STORE, SYNC_COLUMNS, SYNC_FILES};
use crate::state::{State, sequence};
use crate::{actions, describe, timeline};

/// How often a read starts again because the base store moved on meanwhile.
const ATTEMPTS: usize = 20;

pub(crate) struct MixedTable {
    pub base: Store,
    pub change: Option<Store>,
    pub key: Vec<String>,
    pub hive: Option<Hive>,
    /// Those of the call's settings that are Mixed's own.
    pub call: Properties,
    pub catalog_defaults: Properties,
    pub log: Log,
}

fn restless() -> Error {
    Error::conflict("the base store changed during every attempt to read it; try again")
        .with_retryable(true)
}

impl MixedTable {
    /// Fails unless the stores are one table.
    pub async fn checked(self, context: &Context) -> Result<Self> {
        let state = self.load(context).await?;
        if !state.is_hive && !state.base.properties().contains_key(STORE) {
            return Err(Error::unsupported(format!(
                "the table says that it is Mixed, and not which store it is ({STORE}); it may be from an early release of Amoro"
            )));
        }
        let Some(change) = &state.change else { return Ok(self) };
        if change.is_relocated() != state.base.is_relocated() {
            return Err(Error::unsupported(
                "only one of the table's two stores was copied or moved; keep them together",
            ));
        }
        if change.partitioning() != state.base.partitioning() {
            return Err(Error::corrupt("the table's two stores are partitioned differently"));
        }
        Ok(self)
    }

    /// Fails if a plan or a task was made for the table with another `identity`.
    pub fn check_is(&self, what: &str, identity: &str) -> Result<()> {
        let ours = self.base.identity();
        match identity == ours {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "the {what} is for the table {identity}, not for {ours}"
            ))),
        }
    }

    /// The store that takes writes.
    pub fn written(&self) -> &Store {
        self.change.as_ref().unwrap_or(&self.base)
    }

    pub fn stores(&self) -> impl Iterator<Item = &Store> {
        [&self.base].into_iter().chain(&self.change)
    }

    /// The state with this base store and the latest change store.
    pub async fn with_base(&self, base: StoreState, context: &Context) -> Result<State> {
        let change = match &self.change {
            Some(change) => Some(change.load(context).await?),
            None => None,
        };
        Ok(State {
            key: Key::new(base.schema(), &self.key)?,
            settings: self.settings(base.properties().clone()),
            is_hive: self.hive.is_some(),
            base,
            change,
        })
    }

    pub fn settings(&self, stored: Properties) -> Settings {
        Settings::new(self.call.clone(), stored, self.catalog_defaults.clone())
    }

    /// The base store is read before and after the other. An older one could lack change files
    /// that were merged and dropped since.
    pub async fn load(&self, context: &Context) -> Result<State> {
        let mut base = self.base.load(context).await?;
        for _ in 0..ATTEMPTS {
            let state = self.with_base(base, context).await?;
            if state.change.is_none() {
                return Ok(state);
            }
            base = self.base.load(context).await?;
            if sequence(base.head()) == sequence(state.base.head()) {
                return Ok(state);
            }
        }
        Err(restless())
    }

    /// As [`load`](Self::load), but refuses a table that may not be changed this way.
    pub async fn load_for_writing(
        &self,
        action: Option<&Action>,
        context: &Context,
    ) -> Result<State> {
        let state = self.load(context).await?;
        if let Some(hive) = &self.hive {
            hive.check_writable(&state)?;
        }
        for (store, loaded) in self.stores().zip(state.stores()) {
            store.check_writable(loaded, action)?;
        }
        Ok(state)
    }

    /// A snapshot's files. With no `id` they are the current ones, with what Hive has changed.
    pub async fn contents_at(
        &self,
        id: Option<&str>,
        context: &Context,
    ) -> Result<(State, Contents)> {
        for _ in 0..ATTEMPTS {
            let mut state = self.load(context).await?;
            let pair = match id {
                Some(id) => timeline::find(&state, id)?.pair,
                None => state.heads(),
            };
            let mut contents = Contents::read(&state, pair, context).await?;
            let (Some(hive), None) = (&self.hive, id) else { return Ok((state, contents)) };
            hive.check_is_owner(&state)?;
            if state.settings.flag(&SYNC_COLUMNS)? {
                state.base = state.base.altered(&hive.new_columns(&state).await?)?;
            }
            if !state.settings.flag(&SYNC_FILES)? {
                return Ok((state, contents));
            }
            // What looks like Hive's doing may be a compaction that has just ended.
            let drift = hive::survey(hive, &state, &contents, |_| true, context).await;
            if drift.as_ref().is_ok_and(|drift| !drift.has_files())
                || Marks::of(self.base.load(context).await?.properties())? == state.marks()?
            {
                drift?.apply(&state, &mut contents)?;
                return Ok((state, contents));
            }
        }
        Err(restless())
    }

    /// The base store, where that is all of the table and its maintenance is Iceberg's.
    pub fn plain(&self) -> Option<&dyn Table> {
        (self.change.is_none() && self.hive.is_none()).then(|| self.base.table())
    }
}

// By hand, since settings can hold secrets.
impl std::fmt::Debug for MixedTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("MixedTable").field(&self.base.identity()).finish()
    }
}

#[async_trait]
impl Table for MixedTable {
    async fn describe(&self, context: &Context) -> Result<TableInfo> {
        describe::describe(self, &self.base.within(context)).await
    }

    async fn snapshots(&self, context: &Context) -> Result<Vec<Snapshot>> {
        Ok(timeline::snapshots(&self.load(context).await?))
    }

    async fn files(&self, snapshot: Option<&str>, context: &Context) -> Result<Vec<FileInfo>> {
        let (state, contents) = self.contents_at(snapshot, &self.base.within(context)).await?;
        context.compute(move || describe::files(&state, &contents)).await
    }

    async fn version(&self, context: &Context) -> Result<String> {
        let mut version = self.base.table().version(context).await?;
        if let Some(change) = &self.change {
            version += &change.table().version(context).await?;
        }
        Ok(version)
    }

    async fn history(&self, context: &Context) -> Result<Vec<HistoryEntry>> {
        self.base.table().history(context).await
    }

    async fn snapshot_as_of(&self, moment: Moment, context: &Context) -> Result<String> {
        timeline::as_of(&self.load(context).await?, moment.timestamp_ms())
    }

    async fn alter(
        &self,
        alterations: &[Alteration],
        options: &AlterOptions,
        context: &Context,
    ) -> Result<Report> {
        crate::alter::alter(self, alterations, options, &self.base.within(context)).await
    }

    async fn schedule(&self, context: &Context) -> Result<Schedule> {
        actions::schedule(self, context).await
    }

    async fn scan(&self, options: &ScanOptions, context: &Context) -> Result<Rows> {
        crate::scan::scan(self, options, &self.base.within(context)).await
    }

    async fn changes(&self, options: &ChangeOptions, context: &Context) -> Result<Changes> {
        crate::changes::changes(self, options, &self.base.within(context)).await
    }

    async fn write(&self, rows: Rows, options: &WriteOptions, context: &Context) -> Result<Report> {
        crate::write::write(self, rows, options, &self.base.within(context)).await
    }

    async fn plan(&self, action: &Action, context: &Context) -> Result<Plan> {
        actions::plan(self, action, &self.base.within(context)).await
    }

    async fn reserve(&self, plan: &Plan, context: &Context) -> Result<()> {
        self.base.table().reserve(plan, context).await
    }

    async fn execute(&self, task: &Task, context: &Context) -> Result<TaskOutput> {
        match self.plain() {
            Some(plain) => plain.execute(task, context).await,
            None => actions::execute(self, task, &self.base.within(context)).await,
        }
    }

    async fn commit(
        &self,
        plan: &Plan,
        outputs: &[TaskOutput],
        context: &Context,
    ) -> Result<Commit> {
        match self.plain() {
            Some(plain) => plain.commit(plan, outputs, context).await,
            None => {
                let context = self.base.within(context).uncancellable();
                actions::commit(self, plan, outputs, &context).await
            }
        }
    }

    async fn abort(&self, plan: &Plan, outputs: &[TaskOutput], context: &Context) -> Result<()> {
        match self.plain() {
            Some(plain) => plain.abort(plan, outputs, context).await,
            None => {
                let context = self.base.within(context).uncancellable();
                crate::optimize::abort(self, plan, outputs, &context).await
            }
        }
    }
}
