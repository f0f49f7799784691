//! One term of leading: all that runs while this process holds the database.

use std::sync::Arc;
use std::time::Duration;

use amoro_api::{Context, Error, Result};
use tokio_util::task::TaskTracker;

use crate::config::Config;
use crate::groups::Groups;
use crate::jobs::{self, Jobs};
use crate::lake::{self, Activity, Index, Lake, Record};
use crate::service::Parts;
use crate::store::{Batch, Store};
use crate::{events, metrics, time};

const HEARTBEAT: Duration = Duration::from_secs(2);
const PRUNE_EVERY: Duration = Duration::from_secs(3600);

pub(crate) struct Leader {
    pub config: Arc<Config>,
    pub lake: Arc<Lake>,
    pub store: Store,
    pub index: Index,
    pub groups: Groups,
    pub jobs: Jobs,
    /// Cancelled when the term ends.
    pub context: Context,
    tasks: TaskTracker,
    /// The first failure of the store, which ends the term.
    failure: parking_lot::Mutex<Option<Error>>,
}

impl Leader {
    /// Everything in memory is built from the database, so a term can follow any other.
    pub async fn begin(parts: &Parts, store: Store) -> Result<Arc<Self>> {
        let (config, lake, index) = (parts.config.clone(), parts.lake.clone(), Index::default());
        let groups = Groups::load(&store, lake.context.threads()).await?;
        let jobs = Jobs::load(&store).await?;
        for mut record in store.all::<Record>().await? {
            let name = &record.summary.name;
            if config.selection.takes(name) && lake.split(name).is_ok() {
                record.summary.activity = Activity::Idle;
                index.add(record);
            }
        }
        for table in jobs.waiting_tables().await {
            index.set_activity(&table, Activity::Pending);
        }
        let context = lake.context.child();
        let tasks = TaskTracker::new();
        let failure = parking_lot::Mutex::default();
        let leader =
            Arc::new(Self { config, lake, store, index, groups, jobs, context, tasks, failure });
        leader.start_loops(parts);
        Ok(leader)
    }

    fn start_loops(self: &Arc<Self>, parts: &Parts) {
        self.spawn(|leader| async move { jobs::dispatch(&leader).await });
        self.spawn(|leader| async move { jobs::run_schedules(&leader).await });
        self.spawn(|leader| async move { leader.keep_the_lead().await });
        let names = Vec::from_iter(parts.listeners.keys().cloned());
        self.spawn(|leader| async move { leader.forget_the_past(&names).await });
        for catalog in self.lake.configs() {
            let (listed, watched) = (catalog.name.clone(), catalog.name.clone());
            self.spawn(|leader| async move { lake::discover(&leader, &listed).await });
            self.spawn(|leader| async move { lake::watch(&leader, &watched).await });
        }
        for (name, listener) in parts.listeners.clone() {
            self.spawn(
                |leader| async move { events::deliver(&leader, &name, listener.as_ref()).await },
            );
        }
        for reporter in parts.reporters.clone() {
            self.spawn(|leader| async move { metrics::report(&leader, reporter.as_ref()).await });
        }
    }

    /// For work that is dropped when the term ends. Its error ends the term.
    pub fn spawn<F: Future<Output = Result<()>> + Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F,
    ) {
        let (context, work) = (self.context.clone(), work(self.clone()));
        self.spawn_to_its_end(async move { context.unless_cancelled(work).await });
    }

    /// For work that sees the cancellation itself, and cleans up.
    pub fn spawn_to_its_end(
        self: &Arc<Self>,
        work: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        let leader = self.clone();
        self.tasks.spawn(async move {
            if let Err(error) = crate::without_panics(work).await
                && leader.context.check_cancelled().is_ok()
            {
                leader.failure.lock().get_or_insert(error);
                leader.context.cancel();
            }
        });
    }

    /// Waits until the term is over and its jobs have stopped. Returns why, unless that was asked for.
    pub async fn end(&self) -> Option<Error> {
        self.context.cancelled().await;
        self.tasks.close();
        self.tasks.wait().await;
        self.store.close().await;
        self.failure.lock().take()
    }

    async fn keep_the_lead(&self) -> Result<()> {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            self.store.number("SELECT COUNT(*) FROM amoro_migrations", []).await?;
        }
    }

    /// An event stays until every listener has had it. The newest stays, as the next id follows from it.
    async fn forget_the_past(&self, listeners: &[String]) -> Result<()> {
        loop {
            let before_ms = time::now() - self.config.history.as_millis() as i64;
            let mut last = self.store.last_event().borrow().saturating_sub(1);
            for name in listeners {
                last = last.min(events::last_delivered(&self.store, name).await?);
            }
            let batch = events::prune(Batch::new(), before_ms, last);
            self.store.commit(jobs::prune(batch, before_ms)).await?;
            tokio::time::sleep(PRUNE_EVERY.min(self.config.history)).await;
        }
    }
}
