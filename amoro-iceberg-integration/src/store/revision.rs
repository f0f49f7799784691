//! Commits to a store.

use std::collections::HashSet;
use std::sync::Arc;

use amoro_api::{Change, Commit, Context, FileKind, Properties, Result, async_trait};

use super::{Addition, Store, StoreState};
use crate::commit::{self, Decision, Operation, Update};
use crate::manifest::Entry;
use crate::metadata::Edit;
use crate::state::State;

/// One atomic change.
#[derive(Clone, Default)]
pub struct Revision {
    /// Iceberg's word for the new snapshot. With `None` there is none, and only the last three
    /// fields count.
    pub operation: Option<&'static str>,
    /// Who made a snapshot that is no user's write.
    pub producer: Option<&'static str>,
    /// More for its summary.
    pub summary: Properties,
    /// The types and contents of its statistics.
    pub blobs: Vec<(String, Vec<u8>)>,
    /// The earliest time that it may have.
    pub not_before_ms: i64,
    /// For `commit.conflict-scope`: the id of the head, if there was one, when the work began.
    pub began_at: Option<Option<String>>,
    /// New files.
    pub added: Vec<Addition>,
    /// The paths of data files that go. Position deletes go with the last file that needs them.
    pub removed: HashSet<String>,
    /// The paths of data files whose position deletes are all among the new files.
    pub folded: HashSet<String>,
    /// Table properties to set.
    pub properties: Properties,
    /// The ids of snapshots that go. Their files stay.
    pub expired: Vec<String>,
    /// The store whose columns this one takes.
    pub schema_of: Option<StoreState>,
}

/// What an attempt at a commit makes of a store's latest state.
pub enum Verdict {
    /// It commits this.
    Apply(Box<Revision>),
    /// It commits nothing, and ends like this.
    End(Commit),
}

impl From<Revision> for Verdict {
    fn from(revision: Revision) -> Self {
        Self::Apply(revision.into())
    }
}

struct Revise<'a, F>(&'a str, F);

impl Store {
    /// Calls `revise` for each attempt. An `Err` means that nothing was committed.
    pub async fn commit<F: Future<Output = Result<Verdict>> + Send>(
        &self,
        revise: impl Fn(StoreState) -> F + Send + Sync,
        context: &Context,
    ) -> Result<Commit> {
        commit::commit(
            &self.0,
            Arc::new(Revise(self.identity(), revise)),
            &self.within(context).uncancellable(),
        )
        .await
    }
}

#[async_trait]
impl<R: Fn(StoreState) -> F + Send + Sync, F: Future<Output = Result<Verdict>> + Send> Operation
    for Revise<'_, R>
{
    async fn decide(self: Arc<Self>, state: &State, context: &Context) -> Result<Decision> {
        if state.identity()? != self.0 {
            return Ok(Decision::Conflict(
                "the table was replaced by another since it was opened".into(),
            ));
        }
        match (self.1)(StoreState::new(state.clone())).await? {
            Verdict::Apply(revision) => match revision.operation {
                Some(operation) => snapshot(operation, *revision, state, context).await,
                None => edit(*revision, state),
            },
            Verdict::End(Commit::Committed(change)) => Ok(Decision::AlreadyDone(change)),
            Verdict::End(Commit::Unneeded) => Ok(Decision::Unneeded),
            Verdict::End(Commit::Conflict(reason) | Commit::Unknown(reason)) => {
                Ok(Decision::Conflict(reason))
            }
        }
    }
}

async fn snapshot(
    operation: &'static str,
    revision: Revision,
    state: &State,
    context: &Context,
) -> Result<Decision> {
    let Revision { producer, summary, blobs, not_before_ms, properties, removed, folded, .. } =
        revision;
    let added = revision.added.into_iter().map(|file| file.0).collect();
    let mut update = Update {
        producer,
        summary,
        blobs,
        not_before_ms,
        properties,
        ..Update::new(operation, added)
    };
    update.began_at = revision.began_at.map(|head| head.and_then(|id| id.parse().ok()));
    if !removed.is_empty() || !folded.is_empty() {
        let index = state.files(state.snapshot(), context).await?;
        let needed = index.needed_deletes(
            |data| removed.contains(&data.path),
            |data, _| folded.contains(&data.path),
        );
        let goes = |entry: &&Arc<Entry>| {
            if entry.kind == FileKind::Data {
                removed.contains(&entry.path)
            } else {
                !needed.contains(entry.id())
            }
        };
        update.removed = index.entries().filter(goes).cloned().collect();
    }
    Ok(Decision::Apply(update))
}

fn edit(revision: Revision, state: &State) -> Result<Decision> {
    let metadata = &state.metadata;
    let mut edit = Edit::new(&state.metadata);
    let mut change = Change::default();
    for (key, value) in revision
        .properties
        .into_iter()
        .filter(|(key, value)| metadata.properties.get(key) != Some(value))
    {
        edit.set_property(&key, Some(value))?;
    }
    if !revision.expired.is_empty() {
        change.cleanup.snapshots_expired = revision.expired.len() as u64;
        edit.remove_snapshots(revision.expired.iter().filter_map(|id| id.parse().ok()).collect())?;
    }
    if let Some(model) = revision
        .schema_of
        .map(|model| model.inner.metadata)
        .filter(|model| model.schema.arrow != metadata.schema.arrow)
    {
        let mut schema = model.schema.json.clone();
        schema["schema-id"] = metadata.next_schema_id()?.into();
        edit.set_schema(
            schema,
            model
                .raw
                .require::<i32>("last-column-id")?
                .max(metadata.raw.require("last-column-id")?),
        )?;
    }
    Ok(Decision::of_edit(edit, change))
}
