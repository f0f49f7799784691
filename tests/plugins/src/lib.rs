//! The format `probe`, whose custom actions each try one part of the plugin boundary.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use amoro_api::arrow_array::{ArrayRef, Int64Array, RecordBatch};
use amoro_api::object_store::{ObjectStoreExt, PutMode};
use amoro_api::{
    Action, Change, Commit, Context, CredentialVendor, Error, ErrorKind, FileInfo, Format,
    Location, OpenOptions, Plan, Progress, Properties, Report, Result, Rows, ScanOptions, Snapshot,
    Storage, StorageAccess, Table, TableInfo, Task, TaskOutput, TaskSummary, WriteOptions,
    async_trait,
};
use futures::{StreamExt, future, stream};

#[derive(Debug)]
struct Probe(&'static str);

amoro_api::export_format!(Probe("probe"), Probe("probe-too"));

#[async_trait]
impl Format for Probe {
    fn name(&self) -> &str {
        self.0
    }

    async fn detect(&self, location: &Location, _: &Context) -> Result<bool> {
        Ok(location.name() == self.0)
    }

    async fn open_table(
        &self,
        at: &Location,
        _: &OpenOptions,
        _: &Context,
    ) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(ProbeTable(at.clone())))
    }
}

#[derive(Debug)]
struct ProbeTable(Location);

fn numbers() -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(vec![1, 2, 3])) as ArrayRef)])?)
}

/// Keeps a thread busy, and returns when it began and ended, in microseconds.
pub async fn work(context: &Context) -> Result<[u64; 2]> {
    let now = || SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as u64);
    let work = move || {
        let start = now();
        std::thread::sleep(Duration::from_millis(3));
        Ok([start, now()])
    };
    context.compute(work).await
}

struct Vendor;

#[async_trait]
impl CredentialVendor for Vendor {
    fn options(&self, _: &Location) -> (String, Properties) {
        let options = [
            ("s3.endpoint", "http://127.0.0.1:9"),
            ("s3.access-key-id", "a"),
            ("s3.secret-access-key", "b"),
        ];
        ("all".into(), options.map(|(key, value)| (key.into(), value.into())).into())
    }

    async fn refresh(&self) -> Result<()> {
        Err(Error::new(ErrorKind::Denied, "the probe's token has expired"))
    }
}

impl ProbeTable {
    /// Uses what [`Storage`] has no shortcut for.
    async fn use_store(&self, storage: &Storage) -> Result<(), amoro_api::object_store::Error> {
        let ((store, file), (_, copy)) =
            (storage.resolve(&self.0.join("a b%2F"))?, storage.resolve(&self.0.join("copy"))?);
        let mut upload = store.put_multipart(&file).await?;
        let parts: Vec<_> = (0..20u8).map(|part| upload.put_part(vec![part].into())).collect();
        future::try_join_all(parts.into_iter().rev()).await?;
        let first = upload.complete().await?;
        store.copy_if_not_exists(&file, &copy).await?;
        store
            .put_opts(&file, "second".into(), PutMode::Update(first.clone().into()).into())
            .await?;
        match store.put_opts(&file, "third".into(), PutMode::Update(first.into()).into()).await {
            Err(amoro_api::object_store::Error::Precondition { .. }) => Ok(()),
            other => Err(Error::internal(format!("a stale write ended as {other:?}")).into()),
        }
    }
}

#[async_trait]
impl Table for ProbeTable {
    async fn describe(&self, _: &Context) -> Result<TableInfo> {
        Ok(TableInfo::new("probe", self.0.to_string(), numbers()?.schema()))
    }

    async fn snapshots(&self, _: &Context) -> Result<Vec<Snapshot>> {
        panic!("no snapshots today")
    }

    /// Fails with the kind that `snapshot` names.
    async fn files(&self, snapshot: Option<&str>, _: &Context) -> Result<Vec<FileInfo>> {
        let kind = serde_json::from_value(snapshot.into()).unwrap_or(ErrorKind::Internal);
        Err(Error::new(kind, "as asked").with_source("for \"this\" reason").with_retryable(true))
    }

    /// Two batches, and then the end that `filter` names.
    async fn scan(&self, options: &ScanOptions, context: &Context) -> Result<Rows> {
        let (end, context) = (options.filter.clone(), context.clone());
        let batches = stream::iter(0..3).then(move |number| {
            let (end, context) = (end.clone().filter(|_| number == 2), context.clone());
            async move {
                match end.as_deref() {
                    Some("panic") => panic!("no more rows"),
                    Some("error") => Err(Error::new(ErrorKind::Denied, "no {more} rows")),
                    Some(_) => Ok(numbers()?.project(&[])?),
                    None => context.compute(numbers).await,
                }
            }
        });
        Ok(Rows::new(numbers()?.schema(), batches))
    }

    async fn write(&self, rows: Rows, _: &WriteOptions, _: &Context) -> Result<Report> {
        panic!("after {} batches", rows.into_batches().await?.len())
    }

    async fn plan(&self, action: &Action, _: &Context) -> Result<Plan> {
        let mut plan = Plan::new("probe", None, action.clone());
        plan.add_task(TaskSummary::new(action.name()), action)?;
        Ok(plan)
    }

    async fn execute(&self, task: &Task, context: &Context) -> Result<TaskOutput> {
        let mut spans = Vec::new();
        match task.payload()? {
            Action::Custom(action) if action.name == "tell" => {
                context.report(Progress::Advanced(7));
                tracing::warn!(threads = context.threads(), "told {}", action.options["what"]);
            }
            action => match action.name() {
                "work" => spans = future::try_join_all((0..30).map(|_| work(context))).await?,
                "reserve" => drop(context.reserve_memory(u64::MAX).await?),
                "store" => self
                    .use_store(context.storage())
                    .await
                    .map_err(|e| Storage::error("use", &self.0, e))?,
                "vend" => {
                    let context = context
                        .with_access(&StorageAccess::default().with_vendor(Arc::new(Vendor)));
                    context.storage().read(&Location::parse("s3://bucket/file")?).await?;
                }
                "wait" => {
                    context.report(Progress::Verifying);
                    while context.check_cancelled().is_ok() {
                        tokio::time::sleep(Duration::from_millis(2)).await;
                    }
                    context.report(Progress::Committing);
                    context.check_cancelled()?;
                }
                _ => context.storage().write(&self.0.join("output"), "rows").await?,
            },
        }
        TaskOutput::new(task, Default::default(), &spans)
    }

    async fn commit(&self, plan: &Plan, _: &[TaskOutput], _: &Context) -> Result<Commit> {
        assert_ne!(plan.action.name(), "panic-in-commit");
        Ok(Commit::Committed(Change::default()))
    }

    async fn abort(&self, _: &Plan, outputs: &[TaskOutput], context: &Context) -> Result<()> {
        let files: Vec<_> = outputs.iter().map(|_| self.0.join("output")).collect();
        context.storage().delete_all(&files).await.1.map_or(Ok(()), Err)
    }
}
