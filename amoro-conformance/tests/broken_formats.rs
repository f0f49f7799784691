//! The kit must catch each of these flaws, which are planted in the example format.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use amoro_api::{
    Action, Capabilities, Change, Commit, Context, ErrorKind, FileInfo, Format, Location, Moment,
    NewTable, OpenOptions, Plan, Report, Result, Rows, ScanOptions, Schedule, Snapshot, Table,
    TableInfo, Task, TaskOutput, TaskSummary, WriteMode, WriteOptions, async_trait,
};
use amoro_conformance::{Check, Suite, Verdict};
use amoro_jsonlog::{JsonLog, Log};
use amoro_optimizer::versioned::{Version, VersionLog, VersionedTable};
use futures::StreamExt;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Flaw {
    LosesARow,
    DeletesALiveFile,
    IgnoresAConflict,
    OverwritesACommit,
    TakesUnknownForFailed,
    TakesAFailedReadForEmpty,
    NeverSettles,
    ExpiresTooMuch,
    WritesInADryRun,
    IgnoresTheFilter,
    SweepsUnasked,
    ClaimsTooMuch,
    ForgetsCheckpoints,
    MissesAnExpiry,
}
use Flaw::*;

#[async_trait]
impl Format for Flaw {
    fn name(&self) -> &str {
        JsonLog.name()
    }

    fn capabilities(&self) -> Capabilities {
        let mut claims = JsonLog.capabilities();
        claims.actions.extend((*self == ClaimsTooMuch).then(|| "rewrite-manifests".into()));
        claims
    }

    async fn detect(&self, folder: &Location, context: &Context) -> Result<bool> {
        JsonLog.detect(folder, context).await
    }

    async fn create_table(
        &self,
        folder: &Location,
        new: &NewTable,
        context: &Context,
    ) -> Result<()> {
        JsonLog.create_table(folder, new, context).await
    }

    async fn open_table(
        &self,
        folder: &Location,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        let definition = context.storage().read(&folder.join("_log/table.json")).await?;
        let (definition, log) =
            (serde_json::from_slice(&definition).unwrap(), || Log(folder.join("_log")));
        let table = VersionedTable::new(folder, definition, FlawedLog(*self, log()), options)?;
        Ok(Arc::new(FlawedTable(*self, table, log())))
    }
}

#[derive(Debug)]
struct FlawedLog(Flaw, Log);

#[async_trait]
impl VersionLog for FlawedLog {
    async fn list(&self, context: &Context) -> Result<Vec<u64>> {
        self.1.list(context).await
    }

    async fn read(&self, number: u64, context: &Context) -> Result<Version> {
        match self.1.read(number, context).await {
            Err(error) if error.is_retryable() && self.0 == TakesAFailedReadForEmpty => {
                Ok(Version::default())
            }
            Ok(mut version) if self.0 == ForgetsCheckpoints && version.operation == "replace" => {
                version.checkpoints = Default::default();
                Ok(version)
            }
            read => read,
        }
    }

    async fn create(&self, number: u64, version: &Version, context: &Context) -> Result<()> {
        match self.1.create(number, version, context).await {
            Err(error)
                if error.kind() == ErrorKind::AlreadyExists && self.0 == OverwritesACommit =>
            {
                self.1.remove(number, context).await?;
                self.1.create(number, version, context).await
            }
            created => created,
        }
    }

    async fn remove(&self, number: u64, context: &Context) -> Result<()> {
        self.1.remove(number, context).await
    }
}

#[derive(Debug)]
struct FlawedTable(Flaw, VersionedTable, Log);

#[async_trait]
impl Table for FlawedTable {
    async fn describe(&self, context: &Context) -> Result<TableInfo> {
        self.1.describe(context).await
    }

    async fn snapshots(&self, context: &Context) -> Result<Vec<Snapshot>> {
        self.1.snapshots(context).await
    }

    async fn files(&self, snapshot: Option<&str>, context: &Context) -> Result<Vec<FileInfo>> {
        self.1.files(snapshot, context).await
    }

    async fn version(&self, context: &Context) -> Result<String> {
        match self.0 {
            MissesAnExpiry => {
                Ok(self.describe(context).await?.current_snapshot.unwrap_or_default())
            }
            _ => self.1.version(context).await,
        }
    }

    async fn snapshot_as_of(&self, moment: Moment, context: &Context) -> Result<String> {
        self.1.snapshot_as_of(moment, context).await
    }

    async fn schedule(&self, context: &Context) -> Result<Schedule> {
        let mut schedule = self.1.schedule(context).await?;
        schedule
            .actions
            .extend((self.0 == SweepsUnasked).then(|| amoro_api::RemoveOrphans::new().into()));
        Ok(schedule)
    }

    async fn scan(&self, options: &ScanOptions, context: &Context) -> Result<Rows> {
        let mut options = options.clone();
        options.filter.take_if(|_| self.0 == IgnoresTheFilter);
        self.1.scan(&options, context).await
    }

    async fn write(
        &self,
        mut rows: Rows,
        options: &WriteOptions,
        context: &Context,
    ) -> Result<Report> {
        if self.0 == LosesARow {
            let first_40 = |batch: amoro_api::arrow_array::RecordBatch| {
                batch.slice(0, batch.num_rows().min(40))
            };
            rows = Rows::new(rows.schema().clone(), rows.map(move |batch| batch.map(first_40)));
        }
        let options = if self.0 == WritesInADryRun { &WriteMode::Append.into() } else { options };
        self.1.write(rows, options, context).await
    }

    async fn plan(&self, action: &Action, context: &Context) -> Result<Plan> {
        let mut action = action.clone();
        if let (ExpiresTooMuch, Action::ExpireSnapshots(expiry)) = (self.0, &mut action) {
            expiry.retain_last = expiry.retain_last.map(|count| count.min(2));
        }
        let mut plan = self.1.plan(&action, context).await?;
        if self.0 == NeverSettles && plan.tasks.is_empty() {
            plan.add_task(TaskSummary::new("idle"), &())?;
        }
        Ok(plan)
    }

    async fn execute(&self, task: &Task, context: &Context) -> Result<TaskOutput> {
        self.1.execute(task, context).await
    }

    async fn commit(
        &self,
        plan: &Plan,
        outputs: &[TaskOutput],
        context: &Context,
    ) -> Result<Commit> {
        if plan.tasks.iter().any(|task| task.summary.work == "idle") {
            return Ok(Commit::Committed(Change::default()));
        }
        match (self.0, self.1.commit(plan, outputs, context).await?) {
            (IgnoresAConflict, Commit::Conflict(_)) => {
                let number = self.2.list(context).await?.into_iter().max().unwrap();
                let mut version = self.2.read(number, context).await?;
                version
                    .files
                    .extend(outputs.iter().flat_map(|output| output.payload::<Vec<_>>().unwrap()));
                self.2.create(number + 1, &version, context).await?;
                Ok(Commit::Committed(Change::default()))
            }
            (TakesUnknownForFailed, Commit::Unknown(why)) => Ok(Commit::Conflict(why)),
            (DeletesALiveFile, commit) if plan.action.name() == "expire-snapshots" => {
                let live = self.files(None, context).await?.remove(0);
                context.storage().delete(&Location::parse(&live.path)?).await.map(|()| commit)
            }
            (_, commit) => Ok(commit),
        }
    }

    async fn abort(&self, plan: &Plan, outputs: &[TaskOutput], context: &Context) -> Result<()> {
        self.1.abort(plan, outputs, context).await
    }
}

#[tokio::test]
async fn each_flaw_breaks_its_rule() {
    for (flaw, check, sign) in [
        (LosesARow, "model", "is missing"),
        (DeletesALiveFile, "expiry", "the file is missing"),
        (IgnoresAConflict, "conflicts", "some are doubled"),
        (OverwritesACommit, "racing_writers", "is missing"),
        (TakesUnknownForFailed, "lost_answers", "landed later"),
        (TakesAFailedReadForEmpty, "failed_reads", "no error"),
        (NeverSettles, "convergence", "a second run"),
        (ExpiresTooMuch, "expiry", "retaining 4"),
        (WritesInADryRun, "dry_runs", "the dry run of a write"),
        (IgnoresTheFilter, "reading", "IS NULL"),
        (SweepsUnasked, "unattended", "remove-orphans"),
        (ForgetsCheckpoints, "checkpoints", "after optimize"),
        (MissesAnExpiry, "versions", "the same after an expiry"),
        (ClaimsTooMuch, "convergence", "do not support rewrite-manifests"),
    ] {
        let verdict = Suite::new(flaw).run(Check::find(check).unwrap()).await;
        assert!(
            matches!(&verdict, Verdict::Failed(what) if what.contains(sign)),
            "{flaw:?}: {verdict:?}"
        );
    }
}

#[test]
#[should_panic = "It broke: a second run of Optimize"]
fn a_failed_test_tells_what_broke() {
    Suite::new(NeverSettles).test("tests", "convergence").unwrap();
}
