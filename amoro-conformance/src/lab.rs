//! A format with a store of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use amoro_api::object_store::ObjectStore;
use amoro_api::object_store::memory::InMemory;
use amoro_api::{Capabilities, Context, LocalStore, Location, OpenOptions, Result, Table};

use crate::{Checked, FaultyStore, Stop, Suite};

const ROOT: &str = "memory://conformance";

#[derive(Clone)]
pub(crate) struct Lab {
    pub suite: Suite,
    pub claims: Capabilities,
    pub context: Context,
    pub store: FaultyStore,
    memory: Arc<InMemory>,
}

impl Lab {
    pub fn new(suite: &Suite) -> Result<Self> {
        Self::over(suite, ROOT, Arc::default(), None)
    }

    /// Its faults are for the local disk.
    pub fn on_disk(suite: &Suite) -> Result<Self> {
        Self::over(suite, "file://", Arc::default(), Some(Arc::new(LocalStore::new())))
    }

    /// With a copy of all files.
    pub fn fork(&self) -> Result<Self> {
        Self::over(&self.suite, ROOT, Arc::new(self.memory.fork()), None)
    }

    fn over(
        suite: &Suite,
        root: &str,
        memory: Arc<InMemory>,
        other: Option<Arc<dyn ObjectStore>>,
    ) -> Result<Self> {
        let store = FaultyStore::new(other.unwrap_or(memory.clone()));
        let context = Context::builder().threads(2).store(root, Arc::new(store.clone())).build()?;
        Ok(Self {
            suite: suite.clone(),
            claims: suite.format.capabilities(),
            context,
            store,
            memory,
        })
    }

    pub fn place(name: &str) -> Result<Location> {
        Location::parse(&format!("{ROOT}/{name}"))
    }

    pub fn has(&self, action: &str) -> bool {
        self.claims.actions.iter().any(|claimed| claimed == action)
    }

    /// Skips the check unless the format makes this claim.
    pub fn needs(is_claimed: bool, what: &str) -> Checked {
        if is_claimed {
            Ok(())
        } else {
            Err(Stop::Skipped(format!("the format does not claim {what}")))
        }
    }

    pub fn needs_action(&self, action: &str) -> Checked {
        Self::needs(self.has(action), action)
    }

    /// No other engine writes to these tables.
    pub fn options() -> OpenOptions {
        OpenOptions::new().with_writers_stopped(true)
    }

    pub async fn open(&self, location: &Location) -> Result<Arc<dyn Table>> {
        self.suite.format.open_table(location, &Self::options(), &self.context).await
    }

    /// All files with their contents.
    pub async fn contents(&self) -> Result<BTreeMap<Location, Vec<u8>>> {
        let storage = self.context.storage();
        let mut contents = BTreeMap::new();
        for file in storage.list_all(&Self::place("")?).await? {
            contents.insert(file.location.clone(), storage.read(&file.location).await?.into());
        }
        Ok(contents)
    }
}
