//! Optimizer groups: who runs maintenance, and in what order.

mod threads;

use std::collections::BTreeMap;
use std::sync::Arc;

use amoro_api::internal::scheduling::GROUP;
use amoro_api::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::jobs::{Load, SparkOptions};
use crate::leader::Leader;
use crate::names::{check_name, hint_or};
use crate::store::{Batch, Document, Store};
pub(crate) use threads::Threads;

const MAX_THREADS: usize = 4096;
const MAX_GROUPS: usize = 1000;

/// Where a group's tasks run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum GroupKind {
    /// In the service's own process, within its memory budget.
    #[default]
    Local,
    /// Compactions go to a cluster through `spark-submit`. Other actions run locally.
    Spark,
}

/// Which of the waiting tables of the highest priority goes next.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SchedulingPolicy {
    /// The one that used the least of its quota in the last hour.
    #[default]
    Quota,
    /// The one that was optimized longest ago.
    Balanced,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Group {
    pub name: String,
    #[serde(default)]
    pub kind: GroupKind,
    /// The jobs that it runs at once, and in a local group the tasks too.
    pub threads: usize,
    #[serde(default)]
    pub scheduling_policy: SchedulingPolicy,
    /// Its optimizer takes no new jobs, and ends with the last one that runs.
    #[serde(default)]
    pub stopped: bool,
    /// For a group of that kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spark: Option<SparkOptions>,
}

impl Group {
    /// A stopped group's optimizer ends with its last job.
    pub fn optimizers(&self, load: Load) -> usize {
        usize::from(!self.stopped || load.running > 0)
    }
}

impl Document for Group {
    const KIND: &'static str = "group";
}

pub(crate) struct Groups {
    all: Mutex<BTreeMap<String, (Group, Arc<Threads>)>>,
    editing: tokio::sync::Mutex<()>,
}

impl Groups {
    /// A new database gets the group `default`.
    pub async fn load(store: &Store, threads: usize) -> Result<Self> {
        let groups = Self { all: Mutex::default(), editing: Default::default() };
        let mut stored = store.all::<Group>().await?;
        if stored.is_empty() {
            let default = Group {
                name: "default".into(),
                kind: GroupKind::Local,
                // Two more, so that cores stay busy while some tasks wait for storage.
                threads: threads + 2,
                scheduling_policy: SchedulingPolicy::Quota,
                stopped: false,
                spark: None,
            };
            store.commit(Batch::new().put(&default.name, &default)).await?;
            stored.push(default);
        }
        stored.into_iter().for_each(|group| groups.set(group));
        Ok(groups)
    }

    pub fn all(&self) -> Vec<(Group, Arc<Threads>)> {
        self.all.lock().values().cloned().collect()
    }

    pub fn get(&self, name: &str) -> Result<(Group, Arc<Threads>)> {
        let all = self.all.lock();
        all.get(name).cloned().ok_or_else(|| {
            let hint = hint_or(name, all.keys(), &format!("add it, or change {}", GROUP.key()));
            Error::not_found(format!("there is no optimizer group `{name}`{hint}"))
        })
    }

    fn set(&self, group: Group) {
        let mut all = self.all.lock();
        let threads = all.remove(&group.name).map(|(_, threads)| threads).unwrap_or_default();
        threads.resize(group.threads);
        all.insert(group.name.clone(), (group, threads));
    }
}

/// Adds a group, or with `is_new` false replaces one.
pub(crate) async fn save(leader: &Leader, group: Group, is_new: bool) -> Result<()> {
    let groups = &leader.groups;
    let _editing = leader.groups.editing.lock().await;
    check_name("a group", &group.name)?;
    if !(1..=MAX_THREADS).contains(&group.threads) {
        return Err(Error::invalid(format!("`threads` must be from 1 to {MAX_THREADS}")));
    }
    match (&group.spark, group.kind) {
        (Some(options), GroupKind::Spark) => drop(options.to_flags(&leader.config.spark.masters)?),
        (Some(_), _) => return Err(Error::invalid("`spark` is for a group of that kind")),
        (None, _) => {}
    }
    match groups.get(&group.name) {
        Ok(_) if is_new => {
            let message = format!("there is already a group `{}`", group.name);
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        Err(missing) if !is_new => return Err(missing),
        Err(_) if groups.all.lock().len() >= MAX_GROUPS => {
            return Err(Error::invalid(format!("there can be at most {MAX_GROUPS} groups")));
        }
        _ => {}
    }
    leader.store.commit(Batch::new().put(&group.name, &group)).await?;
    // These may have failed for want of it.
    let waiting = if is_new { tables_of(leader, &group.name) } else { Vec::new() };
    groups.set(group);
    waiting.iter().for_each(|table| leader.index.look_soon(table));
    leader.jobs.wake();
    Ok(())
}

pub(crate) async fn remove(leader: &Leader, name: &str) -> Result<()> {
    let _editing = leader.groups.editing.lock().await;
    let (group, _) = leader.groups.get(name)?;
    let jobs = leader.jobs.in_group(name).await;
    let reason = if let Some(catalog) = catalogs_of(leader, name).first() {
        format!("the catalog `{catalog}` names it in its table defaults")
    } else if let tables @ [first, ..] = &tables_of(leader, name)[..] {
        format!(
            "it is the group of {} tables, such as {first}; change their {}",
            tables.len(),
            GROUP.key()
        )
    } else if group.optimizers(jobs) > 0 {
        "its optimizer runs; stop it first".into()
    } else if jobs.pending > 0 {
        "jobs wait for it; kill them first".into()
    } else if leader.index.totals().unread > 0 {
        "not all tables have been read yet, and one may name it; try again soon".into()
    } else {
        leader.store.commit(Batch::new().delete::<Group>(name)).await?;
        leader.groups.all.lock().remove(name);
        return Ok(());
    };
    Err(Error::conflict(format!("the group `{name}` cannot be removed: {reason}")))
}

pub(crate) fn catalogs_of(leader: &Leader, group: &str) -> Vec<String> {
    let names_it =
        |(key, value): (&String, &String)| key.ends_with(GROUP.key()) && value.trim() == group;
    let catalogs =
        leader.lake.configs().filter(|config| config.table_defaults.iter().any(names_it));
    catalogs.map(|config| config.name.clone()).collect()
}

pub(crate) fn tables_of(leader: &Leader, group: &str) -> Vec<String> {
    let mut tables = Vec::new();
    leader.index.for_each(|table| {
        if table.group.as_deref() == Some(group) {
            tables.push(table.name.clone());
        }
    });
    tables
}
