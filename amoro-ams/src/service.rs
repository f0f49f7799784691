use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use amoro_api::{
    CatalogConfig, Context, Error, ErrorKind, Maintenance, OpenOptions, Properties, Registry,
    Report, Result, RunOptions, maintain,
};
use futures::FutureExt;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::config::Config;
use crate::lake::Lake;
use crate::leader::Leader;
use crate::store::Store;
use crate::{Listener, Reporter, events, http, ingest};

const STANDBY_POLL: Duration = Duration::from_secs(1);
/// For the requests that are under way when the service stops.
const GRACE: Duration = Duration::from_secs(5);

/// A service that has not started.
#[must_use]
pub struct Service {
    registry: Registry,
    context: Context,
    config: Config,
    options: OpenOptions,
    catalogs: Vec<CatalogConfig>,
    listeners: BTreeMap<String, Arc<dyn Listener>>,
    reporters: Vec<Arc<dyn Reporter>>,
}

/// What every term of a service is made of.
pub(crate) struct Parts {
    pub config: Arc<Config>,
    pub lake: Arc<Lake>,
    pub listeners: BTreeMap<String, Arc<dyn Listener>>,
    pub reporters: Vec<Arc<dyn Reporter>>,
}

impl Service {
    /// `settings` are those of `[service]` in an `amoro.toml`, by dotted keys such as `listen` and
    /// `sources.landing.type`. The service runs until `context` is cancelled.
    pub fn new(registry: Registry, context: Context, settings: &Properties) -> Result<Self> {
        let config = Config::parse(settings).map_err(|e| e.context("[service]"))?;
        Ok(Self {
            registry,
            context,
            config,
            options: OpenOptions::new(),
            catalogs: Vec::new(),
            listeners: BTreeMap::new(),
            reporters: Vec::new(),
        })
    }

    /// Adds a catalog whose tables it watches.
    pub fn with_catalog(mut self, catalog: CatalogConfig) -> Self {
        self.catalogs.push(catalog);
        self
    }

    /// How every table is opened.
    pub fn with_open_options(self, options: OpenOptions) -> Self {
        Self { options, ..self }
    }

    /// Its place among the events is stored under `name`. A new name starts at the oldest event.
    pub fn with_listener(mut self, name: impl Into<String>, listener: Arc<dyn Listener>) -> Self {
        self.listeners.insert(name.into(), listener);
        self
    }

    /// Adds to what `/metrics` gives Prometheus.
    pub fn with_reporter(mut self, reporter: Arc<dyn Reporter>) -> Self {
        self.reporters.push(reporter);
        self
    }

    /// What the service would do now, unasked. It changes no table, and keeps no state.
    pub async fn dry_run(self) -> Result<Vec<Maintenance>> {
        let Parts { config, lake, .. } = self.into_parts()?;
        let options = RunOptions::new().with_dry_run(true);
        let context = &lake.context;
        let mut plans = Vec::new();
        let unreadable = |name: &str, error| Maintenance::new(name, "open", Report::from(&error));
        for CatalogConfig { name: catalog, .. } in lake.configs() {
            let names = lake.table_names(catalog, context).await.unwrap_or_else(|error| {
                plans.push(unreadable(catalog, error));
                Vec::new()
            });
            for name in names {
                context.check_cancelled()?;
                if config.selection.takes(&name) {
                    match lake.open(&name).await {
                        Ok(table) => plans.extend(maintain(&name, &table, &options, context).await),
                        Err(error) => plans.push(unreadable(&name, error)),
                    }
                }
            }
        }
        Ok(plans)
    }

    /// Listens, and leads unless another process does. Then it stands by.
    pub async fn start(self) -> Result<RunningService> {
        let parts = self.into_parts()?;
        let cannot_listen = |cause| {
            let message =
                format!("cannot listen on {}; choose another address", parts.config.listen);
            Error::new(ErrorKind::Storage, message).with_source(cause)
        };
        let socket = TcpListener::bind(parts.config.listen).await.map_err(cannot_listen)?;
        let address = socket.local_addr().map_err(cannot_listen)?;
        let current = watch::Sender::new(take_the_lead(&parts).await?);
        let server = http::serve(socket, &parts, current.subscribe());
        let task = tokio::spawn(async move {
            let server = tokio::spawn(server);
            lead_or_stand_by(&parts, &current).await;
            let stop = server.abort_handle();
            let _elapsed = tokio::time::timeout(GRACE, server).await;
            stop.abort();
        });
        Ok(RunningService { address, task })
    }

    fn into_parts(self) -> Result<Parts> {
        if self.options.branch.is_some() {
            return Err(Error::invalid("the service watches whole tables, so it takes no branch"));
        }
        let lake = Arc::new(Lake::new(self.registry, self.context, self.options, self.catalogs));
        for format in lake.configs().flat_map(|config| &config.formats) {
            lake.registry.get(format)?;
        }
        for (name, section) in &self.config.sources {
            let about = |e: Error| e.context(format!("[service.sources.{name}]"));
            if lake.config(name).is_ok() {
                return Err(about(Error::invalid("a catalog has that name too")));
            }
            ingest::check_source(section).map_err(about)?;
        }
        let mut listeners = self.listeners;
        for (name, section) in &self.config.listeners {
            let about = |e: Error| e.context(format!("[service.listeners.{name}]"));
            let listener = events::listener(section, &lake).map_err(about)?;
            if listeners.insert(name.clone(), listener).is_some() {
                return Err(about(Error::invalid("the program has a listener with that name too")));
            }
        }
        Ok(Parts { config: Arc::new(self.config), lake, listeners, reporters: self.reporters })
    }
}

impl std::fmt::Debug for Service {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Service").field("catalogs", &self.catalogs).finish_non_exhaustive()
    }
}

/// A service that has started.
#[derive(Debug)]
pub struct RunningService {
    address: SocketAddr,
    task: JoinHandle<()>,
}

impl RunningService {
    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Waits until its context is cancelled and its jobs have stopped. They go on at the next start.
    pub async fn wait(self) -> Result<()> {
        self.task.await.map_err(|e| Error::internal("the service stopped").with_source(e))
    }
}

async fn take_the_lead(parts: &Parts) -> Result<Option<Arc<Leader>>> {
    let Some(store) = Store::open(&parts.config).await? else { return Ok(None) };
    Leader::begin(parts, store).await.map(Some)
}

async fn lead_or_stand_by(parts: &Parts, current: &watch::Sender<Option<Arc<Leader>>>) {
    let mut last_failure = String::new();
    loop {
        let leader = current.borrow().clone();
        if let Some(leader) = leader {
            let failure = leader.end().await;
            current.send_replace(None);
            failure.inspect(|error| tracing::warn!("no longer leading: {error}"));
        }
        let pause = tokio::time::sleep(STANDBY_POLL).map(Ok);
        if parts.lake.context.unless_cancelled(pause).await.is_err() {
            return;
        }
        match take_the_lead(parts).await {
            Ok(None) => {}
            Ok(leader) => {
                tracing::info!("taking the lead");
                current.send_replace(leader);
            }
            Err(error) => {
                if error.to_string() != last_failure {
                    last_failure = error.to_string();
                    tracing::warn!("cannot take the lead: {error}");
                }
            }
        }
    }
}
