//! The metadata table. Readers take their lists of files from it and never notice a commit that
//! skipped it, so no instant completes unless it is updated, or is not live.

mod files;
mod hfile;

use std::collections::BTreeMap;

use amoro_api::{Context, Error, Result};

use crate::commit::Locked;
use crate::commit::files::delete_folder;
use crate::config::Config;
use crate::settings::{self, METADATA_TABLE};
use crate::state::State;
use crate::table::HudiTable;
use crate::timeline::records::CommitMetadata;

const INDEXES: &str = "hoodie.table.metadata.partitions";
const BUILDING: &str = "hoodie.table.metadata.partitions.inflight";
const FILES: &str = "files";

/// By partition and name: a new file's size, or `None` for a file that was deleted.
#[derive(Debug, Default)]
pub(crate) struct FileChanges(BTreeMap<String, BTreeMap<String, Option<u64>>>);

impl FileChanges {
    pub fn of(commit: &CommitMetadata) -> Self {
        let mut changes = Self::default();
        commit.stats().for_each(|(partition, stat)| {
            changes.add(partition, stat.name(), stat.file_size_in_bytes as u64)
        });
        changes
    }

    pub fn add(&mut self, partition: &str, name: &str, bytes: u64) {
        self.0.entry(partition.into()).or_default().insert(name.into(), Some(bytes));
    }

    pub fn remove(&mut self, partition: &str, name: &str) {
        self.0.entry(partition.into()).or_default().insert(name.into(), None);
    }
}

/// The metadata table, if it is live. Java builds anew one that is missing or has no commit.
async fn open(state: &State, context: &Context) -> Result<Option<State>> {
    if !state.config.list(INDEXES).iter().any(|index| index == FILES) {
        return Ok(None);
    }
    let Some(config) = Config::read(&state.config.meta("metadata"), context).await? else {
        return Ok(None);
    };
    let index = State::load(config, state.settings.clone(), &Default::default(), context).await?;
    Ok(Some(index).filter(|index| !index.commits.is_empty()))
}

fn other_indexes(state: &State) -> Vec<String> {
    let all = state.config.list(INDEXES).into_iter().chain(state.config.list(BUILDING));
    all.filter(|index| index != FILES).collect()
}

/// What must happen before an instant is made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Preparation {
    None,
    DropIndexes,
    Drop,
}

/// Fails unless the metadata table can be kept in step, or the settings give it up.
pub(crate) async fn check(
    table: &HudiTable,
    state: &State,
    context: &Context,
) -> Result<Preparation> {
    let key = METADATA_TABLE.key();
    let choice = settings::choice(&state.settings, &METADATA_TABLE)?;
    let is_live = open(state, context).await?.is_some();
    let others = other_indexes(state);
    if let Some(indexing) = state.timeline.pending().find(|instant| instant.action == "indexing") {
        return Err(Error::unsupported(format!(
            "the instant {} is building an index of the metadata table; let it end first",
            indexing.time
        )));
    }
    let building = state.config.list(BUILDING);
    let preparation = match choice {
        "drop" if is_live || !building.is_empty() => Preparation::Drop,
        _ if building.iter().any(|index| index == FILES)
            || (!building.is_empty() && choice != "drop-indexes") =>
        {
            return Err(Error::unsupported(format!(
                "the metadata table is being built ({BUILDING} = {}); let that end, or set {key}=drop",
                building.join(",")
            )));
        }
        _ if !is_live => Preparation::None,
        "drop-indexes" if !others.is_empty() => Preparation::DropIndexes,
        _ if !others.is_empty() => {
            return Err(Error::unsupported(format!(
                "the table's metadata table has indexes that we cannot update ({}), and a commit that skipped them would lose rows. With its writers stopped, set {key}=drop-indexes to drop those, or {key}=drop to drop all of it. Queries and upserts are then slower until the next Java writer rebuilds them, which reads every file's footer, or every key for a record index",
                others.join(", ")
            )));
        }
        "keep" if state.config.has_completion_times() => {
            return Err(Error::unsupported(format!(
                "the table has a metadata table, and no Java reader has checked how we update it on version {}. Set {key}=update to allow that, or {key}=drop with the writers stopped; the next Java writer then rebuilds it from a full listing",
                state.config.version
            )));
        }
        _ => Preparation::None,
    };
    if preparation != Preparation::None && !table.options.writers_stopped {
        return Err(Error::unsupported(format!(
            "{key}={choice} is safe only while no other writer runs; stop them and give --writers-stopped"
        )));
    }
    Ok(preparation)
}

impl Preparation {
    /// For a plan.
    pub fn note(self, state: &State) -> Option<String> {
        let what = match self {
            Self::None => return None,
            Self::DropIndexes => {
                format!("the metadata table's indexes {} are", other_indexes(state).join(", "))
            }
            Self::Drop => "the metadata table is".into(),
        };
        Some(format!("{what} dropped, until a Java writer rebuilds what its settings ask for"))
    }
}

/// Drops what the settings give up, in Hudi's order: the properties first, and then the folders.
pub(crate) async fn prepare(locked: &mut Locked<'_>) -> Result<()> {
    let state = locked.state.clone();
    let context = locked.context.clone();
    let preparation = check(locked.table, &state, &context).await?;
    let folder = state.config.meta("metadata");
    if preparation != Preparation::None {
        let left = if preparation == Preparation::Drop { "" } else { FILES };
        let changes = [(INDEXES.into(), Some(left.into())), (BUILDING.into(), Some(String::new()))];
        state.config.edit(&changes, &context).await?;
        locked.reload().await?;
    }
    // Also after a run that died between the two.
    match (settings::choice(&state.settings, &METADATA_TABLE)?, locked.state.config.get(INDEXES)) {
        _ if !locked.table.options.writers_stopped => {}
        ("drop", None) => delete_folder(&folder, &context).await?,
        ("drop-indexes", Some(FILES)) => {
            let (_, indexes) = context.storage().list(&folder).await?;
            for index in indexes.iter().filter(|name| ![FILES, ".hoodie"].contains(&name.as_str()))
            {
                delete_folder(&folder.join(index), &context).await?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// Whether it has a write of the instant `time`, in any state.
pub(crate) async fn has(state: &State, time: &str, context: &Context) -> Result<bool> {
    Ok(open(state, context).await?.is_some_and(|index| index.timeline.write(time).is_some()))
}

/// Records what the instant `time` does to the table's files, before that instant completes.
pub(crate) async fn record(
    locked: &mut Locked<'_>,
    time: &str,
    changes: &FileChanges,
) -> Result<()> {
    let Some(mut index) = open(&locked.state, &locked.context).await? else { return Ok(()) };
    if index.timeline.write(time).is_some() {
        let now = locked.new_time().await?;
        files::roll_back(locked, &index, time, &now).await?;
        index = open(&locked.state, &locked.context).await?.unwrap_or(index);
    }
    files::append(locked, &index, time, changes).await
}

/// The metadata table's part in the rollback, at `time`, of the instant `target`.
pub(crate) async fn roll_back(
    locked: &mut Locked<'_>,
    target: &str,
    time: &str,
    remaining: &FileChanges,
) -> Result<()> {
    let Some(index) = open(&locked.state, &locked.context).await? else { return Ok(()) };
    // An index that was built while our instant was pending knows nothing of it.
    if index.timeline.write(target).is_none() && !other_indexes(&locked.state).is_empty() {
        return Ok(());
    }
    if index.config.has_completion_times() {
        return files::roll_back(locked, &index, target, time).await;
    }
    if !remaining.0.is_empty() {
        record(locked, time, remaining).await?;
    }
    let index = open(&locked.state, &locked.context).await?.unwrap_or(index);
    files::roll_back(locked, &index, target, &format!("{time}006")).await
}
