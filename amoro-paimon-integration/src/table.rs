//! An open table: its latest state, and the way from each call to the module that answers it.

use std::collections::HashMap;
use std::sync::Arc;

use amoro_api::internal::databases::Home;
use amoro_api::internal::{did_you_mean, unless_missing};
use amoro_api::{
    Action, AlterOptions, Alteration, ChangeOptions, Changes, Commit, Context, Error, FileInfo,
    Format, HistoryEntry, Moment, OpenOptions, Plan, Property, Ref, Report, Result, Rows,
    ScanOptions, Schedule, Settings, Table, TableInfo, Task, TaskOutput, WriteOptions, async_trait,
};
use amoro_optimizer::{Fingerprint, Watch};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::catalog::Authority;
use crate::checkpoints::LastSearch;
use crate::contents::{Contents, ManifestCache};
use crate::folder::{Folder, MAIN};
use crate::schema::TableSchema;
use crate::snapshot::Snapshot;
use crate::{Paimon, actions, alter, commit, compact, describe, history, settings};

pub(crate) struct PaimonTable {
    pub home: Home<Authority>,
    pub folder: Folder,
    pub options: OpenOptions,
    /// Paimon has no id for a table, so this is its place and the time of its first schema.
    pub identity: String,
    pub is_atomic: OnceCell<()>,
    pub last_search: LastSearch,
    watch: Watch,
    /// They never change.
    schemas: Mutex<HashMap<i64, Arc<TableSchema>>>,
    manifests: ManifestCache,
}

/// A table's latest schema and snapshot.
#[derive(Clone)]
pub(crate) struct State {
    pub schema: Arc<TableSchema>,
    pub snapshot: Option<Snapshot>,
    pub settings: Settings,
}

impl State {
    /// 0 for an empty table.
    pub fn snapshot_id(&self) -> i64 {
        self.snapshot.as_ref().map_or(0, |latest| latest.id)
    }
}

impl PaimonTable {
    pub async fn open(
        home: Home<Authority>,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Self> {
        Property::check_all(&settings::known(), &options.settings)?;
        settings::normalize(&options.settings)?;
        let context = &context.with_access(&home.access);
        let branch = options.branch.as_deref().unwrap_or(MAIN);
        if branch != MAIN && matches!(home.authority, Authority::Service(_)) {
            return Err(Error::unsupported(
                "branches of a table in a REST catalog are not supported",
            ));
        }
        let folder = Folder::main(&home.location).branch(branch)?;
        let identity = identity(&folder, context).await?.ok_or_else(|| match branch {
            MAIN => Error::not_found(format!("there is no Paimon table at {}", home.location)),
            _ => Error::not_found(format!("the table has no branch `{branch}`")),
        })?;
        Ok(Self {
            home,
            folder,
            options: options.clone(),
            identity,
            is_atomic: OnceCell::new(),
            last_search: LastSearch::default(),
            watch: Watch::default(),
            schemas: Mutex::default(),
            manifests: ManifestCache::default(),
        })
    }

    /// Whether a catalog keeps its versions, options and tags.
    pub fn is_served(&self) -> bool {
        matches!(self.home.authority, Authority::Service(_))
    }

    /// The context with the storage options and credentials of the table's catalog.
    fn within(&self, context: &Context) -> Context {
        context.with_access(&self.home.access)
    }

    pub async fn schema(&self, id: i64, context: &Context) -> Result<Arc<TableSchema>> {
        if let Some(known) = self.schemas.lock().get(&id) {
            return Ok(known.clone());
        }
        let schema = Arc::new(self.folder.schema(id, context).await?);
        Ok(self.schemas.lock().entry(id).or_insert(schema).clone())
    }

    pub async fn latest(&self, context: &Context) -> Result<Option<Snapshot>> {
        match &self.home.authority {
            Authority::Service(service) => service.latest().await,
            _ => self.folder.latest(context).await,
        }
    }

    pub async fn load(&self, context: &Context) -> Result<State> {
        // In this order, so that the schema is no older than the snapshot's.
        let snapshot = self.latest(context).await?;
        let id = self.folder.ids("schema", context).await?.pop();
        let id = id
            .ok_or_else(|| Error::not_found(format!("the table at {} is gone", self.folder.own)))?;
        let schema = self.schema(id, context).await?;
        let settings = Settings::new(
            self.options.settings.clone(),
            schema.options.clone(),
            self.home.defaults.clone(),
        );
        Ok(State { schema, snapshot, settings })
    }

    pub async fn contents(
        &self,
        snapshot: Option<&Snapshot>,
        context: &Context,
    ) -> Result<Arc<Contents>> {
        Contents::load(&self.folder, snapshot, &self.manifests, context).await
    }

    /// The latest state with its files. It starts over if that state is expired under it.
    pub async fn load_all(&self, context: &Context) -> Result<(State, Arc<Contents>)> {
        amoro_optimizer::sweep::start_over(|| async {
            let state = self.load(context).await?;
            self.contents(state.snapshot.as_ref(), context).await.map(|contents| (state, contents))
        })
        .await
    }

    async fn fingerprint(&self, context: &Context) -> Result<Fingerprint> {
        let folder = &self.folder;
        let mut all = Fingerprint::default();
        for kind in ["schema", "tag", "consumer"] {
            let is_of_kind = |name: &str| name.starts_with(kind);
            if all.add_files(&folder.own.join(kind), is_of_kind, context).await? == 0
                && kind == "schema"
            {
                return Err(Error::not_found(format!("the table at {} is gone", folder.own)));
            }
        }
        let mut branches = folder.branches(context).await?;
        branches.sort();
        all.add((branches, folder.hint("EARLIEST", context).await?));
        all.add(self.latest(context).await?.map(|latest| (latest.id, latest.delta_manifest_list)));
        Ok(all)
    }

    /// Fails unless this is the table that a plan was made for, and not one made in its place since.
    pub async fn check_identity(&self, planned_for: &str, context: &Context) -> Result<()> {
        if self.identity == planned_for
            && identity(&self.folder, context).await?.as_deref() == Some(planned_for)
        {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the plan is for the table {planned_for}, not for the one now at {}",
            self.folder.own
        )))
    }

    pub fn new_plan(&self, state: &State, action: impl Into<Action>) -> Plan {
        Plan::new(
            &self.identity,
            state.snapshot.as_ref().map(|snapshot| snapshot.id.to_string()),
            action.into(),
        )
    }

    /// A snapshot by its id or its tag, with the schema that it had, or else a branch's latest state.
    pub async fn find(
        &self,
        name: Option<&str>,
        context: &Context,
    ) -> Result<(Arc<TableSchema>, Option<Snapshot>)> {
        let Some(name) = name.map(str::trim) else {
            return self.load(context).await.map(|state| (state.schema, state.snapshot));
        };
        for kind in ["snapshot", "tag"] {
            if let Some(snapshot) = unless_missing(self.folder.snapshot(kind, name, context).await)?
            {
                return Ok((self.schema(snapshot.schema_id, context).await?, Some(snapshot)));
            }
        }
        let branches = self.folder.branches(context).await?;
        let hint = match name == MAIN || branches.iter().any(|branch| branch == name) {
            true => format!("; for the branch, give --branch {name}"),
            false => did_you_mean(name, self.folder.names("tag", context).await?),
        };
        Err(Error::not_found(format!("the table has no snapshot or tag `{name}`{hint}")))
    }
}

async fn identity(folder: &Folder, context: &Context) -> Result<Option<String>> {
    let Some(first) = folder.ids("schema", context).await?.first().copied() else {
        return Ok(None);
    };
    let created_ms = folder.json("schema", first, context).await?["timeMillis"].as_i64();
    Ok(Some(format!("{}@{}", created_ms.unwrap_or(0), folder.own)))
}

// By hand, since options can hold secrets.
impl std::fmt::Debug for PaimonTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("PaimonTable").field(&self.identity).finish()
    }
}

#[async_trait]
impl Table for PaimonTable {
    async fn describe(&self, context: &Context) -> Result<TableInfo> {
        describe::describe(self, &self.within(context)).await
    }

    async fn snapshots(&self, context: &Context) -> Result<Vec<amoro_api::Snapshot>> {
        let snapshots = self.folder.snapshots(&self.within(context)).await?;
        Ok(snapshots.into_iter().map(history::neutral).collect())
    }

    async fn files(&self, snapshot: Option<&str>, context: &Context) -> Result<Vec<FileInfo>> {
        describe::files(self, snapshot, &self.within(context)).await
    }

    async fn version(&self, context: &Context) -> Result<String> {
        let Folder { root, own } = &self.folder;
        let mut folders = Vec::new();
        if !self.is_served() {
            folders.extend(["schema", "snapshot", "tag", "consumer"].map(|kind| own.join(kind)));
            folders.push(root.join("branch"));
        }
        // A table that was made in this one's place has other schemas under the same ids.
        *self.schemas.lock() = HashMap::new();
        let read = async { self.fingerprint(&self.within(context)).await };
        self.watch.version(&folders, read, || self.manifests.clear()).await
    }

    async fn refs(&self, context: &Context) -> Result<Vec<Ref>> {
        history::refs(&self.folder, &self.within(context)).await
    }

    async fn history(&self, context: &Context) -> Result<Vec<HistoryEntry>> {
        history::events(self, &self.within(context)).await
    }

    async fn snapshot_as_of(&self, moment: Moment, context: &Context) -> Result<String> {
        let time = moment.timestamp_ms();
        let snapshots = self.folder.snapshots(&self.within(context)).await?;
        let found = snapshots
            .iter()
            .rfind(|snapshot| snapshot.time_millis <= time)
            .map(|snapshot| snapshot.id.to_string());
        found.ok_or_else(|| {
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
        alter::alter(self, alterations, options.dry_run, &self.within(context).uncancellable())
            .await
    }

    async fn schedule(&self, context: &Context) -> Result<Schedule> {
        let context = &self.within(context);
        actions::schedule(self, &self.load(context).await?, context).await
    }

    async fn scan(&self, options: &ScanOptions, context: &Context) -> Result<Rows> {
        options.view.check_is_snapshot()?;
        crate::scan::scan(self, options, &self.within(context)).await
    }

    async fn changes(&self, options: &ChangeOptions, context: &Context) -> Result<Changes> {
        crate::changes::changes(self, options, &self.within(context)).await
    }

    async fn write(&self, rows: Rows, options: &WriteOptions, context: &Context) -> Result<Report> {
        options.check(&Paimon::default().capabilities())?;
        crate::write::write(self, rows, options, &self.within(context)).await
    }

    async fn plan(&self, action: &Action, context: &Context) -> Result<Plan> {
        actions::plan(self, action, &self.within(context)).await
    }

    async fn reserve(&self, plan: &Plan, context: &Context) -> Result<()> {
        let context = &self.within(context);
        match actions::makes_snapshot(&plan.action) {
            true => {
                commit::check_safe(self, &self.load(context).await?, Some(&plan.action), context)
                    .await
            }
            false => Ok(()),
        }
    }

    async fn execute(&self, task: &Task, context: &Context) -> Result<TaskOutput> {
        match actions::NAMES.contains(&task.summary.work.as_str()) {
            true => TaskOutput::new(task, Default::default(), &()),
            false => compact::execute(self, task, &self.within(context)).await,
        }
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
        match plan.action {
            Action::Optimize(_) if !outputs.is_empty() => {
                compact::abort(self, plan, outputs, &self.within(context).uncancellable()).await
            }
            _ => Ok(()),
        }
    }
}
