//! A client's commit, which goes the way of our own: judged anew after each race that it loses.

use std::sync::Arc;

use amoro_api::{Change, Commit, Context, Error, OpenOptions, Properties, Result, TableName};
use async_trait::async_trait;
use serde::Deserialize;

use super::answer::{Answer, Refusal};
use super::draft::{Draft, is_action};
use super::fence::{Expected, Fence};
use super::requirements::Requirement;
use super::tables::Identifier;
use super::{Endpoint, blame_client};
use crate::actions::check_settings;
use crate::commit::{Decision, Operation, commit};
use crate::metadata::{Edit, Metadata, RawObject};
use crate::settings::{FOLDER_PROPERTIES, check_usable};
use crate::state::State;

#[derive(Deserialize)]
pub(super) struct CommitRequest {
    identifier: Option<Identifier>,
    requirements: Vec<RawObject>,
    updates: Vec<RawObject>,
}

struct ClientCommit {
    endpoint: Endpoint,
    name: TableName,
    requirements: Vec<Requirement>,
    updates: Vec<RawObject>,
}

impl Endpoint {
    pub(super) async fn commit_table(&self, name: TableName, request: CommitRequest) -> Answer {
        let CommitRequest { identifier, requirements, updates } = request;
        // Some clients put their own name for the catalog before the namespace.
        if let Some(other) = identifier.map(Identifier::into_name).transpose()?
            && other.name() != name.name()
        {
            return Err(
                Error::invalid(format!("the path names `{name}`, the body `{other}`")).into()
            );
        }
        let requirements = requirements.iter().map(Requirement::parse).collect::<Result<Vec<_>>>();
        let requirements = requirements.map_err(blame_client)?;
        if requirements.iter().any(|requirement| matches!(requirement, Requirement::Create)) {
            let _naming = self.catalog.naming.lock().await;
            return self.commit_staged(name, &requirements, updates).await;
        }
        let _naming = match updates.iter().any(takes_folder) {
            true => Some(self.catalog.naming.lock().await),
            false => None,
        };
        self.head(&name).await?;
        let table = match self.catalog.open(&name, &OpenOptions::new(), &self.context).await {
            Ok(table) => table,
            // Reading tells better what is wrong with a table that has gone, or is a Mixed store.
            Err(error) => return self.read(&name).await.and(Err(error.into())),
        };
        let operation =
            ClientCommit { endpoint: self.clone(), name: name.clone(), requirements, updates };
        match commit(&table, Arc::new(operation), &self.context).await? {
            Commit::Committed(_) => self.load_changed(name).await,
            Commit::Unneeded => self.load_table(&name).await,
            Commit::Conflict(reason) => Err(Error::conflict(reason).into()),
            Commit::Unknown(reason) => Err(Refusal::unknown(&name, reason)),
        }
    }
}

fn takes_folder(update: &RawObject) -> bool {
    let sets = |properties: RawObject| FOLDER_PROPERTIES.iter().any(|key| properties.has(key));
    is_action(update, "set-location") || update.require("updates").is_ok_and(sets)
}

#[async_trait]
impl Operation for ClientCommit {
    async fn decide(self: Arc<Self>, state: &State, context: &Context) -> Result<Decision> {
        let (this, base) = (self.clone(), state.clone());
        let applied = context.compute(move || this.apply(&base)).await.map_err(blame_client)?;
        let Some((mut edit, next)) = applied else { return Ok(Decision::Unneeded) };
        let is_new = |id| state.metadata.snapshot(id).is_none();
        let added = next.snapshots.iter().rfind(|one| is_new(one.snapshot_id)).cloned();
        let expected = if added.is_some() { Expected::StagedFiles } else { Expected::Nothing };
        Fence::new(&self.endpoint, &self.name, Some(state), None).check(&next, expected).await?;

        let mut change = Change::default();
        change.snapshot = added.as_ref().map(|snapshot| snapshot.snapshot_id.to_string());
        let time = edit.timestamp_ms;
        edit.replace(next.raw.clone(), move |later| match &added {
            Some(ours) => later
                .snapshot(ours.snapshot_id)
                .is_some_and(|found| found.manifest_list == ours.manifest_list),
            // A rival's commit with the same effect is not ours.
            None => later.last_updated_ms == time && has_same_contents(later, &next),
        });
        Ok(Decision::Edit(edit.into(), change))
    }
}

impl ClientCommit {
    /// `None` if the updates change nothing.
    fn apply(&self, state: &State) -> Result<Option<(Edit, Arc<Metadata>)>> {
        let (base, mut edit) = (&state.metadata, Edit::new(&state.metadata));
        edit.add_missing_lists()?;
        self.requirements.iter().try_for_each(|requirement| requirement.check(base, &edit.raw))?;
        let change = |updates| Draft::change(base, edit.raw.clone(), updates, edit.timestamp_ms);
        let next = Arc::new(change(&self.updates)?);
        if next.snapshots.len() == base.snapshots.len() && has_same_contents(&next, &change(&[])?) {
            return Ok(None);
        }
        next.check_is_plain()?;
        if sets_properties(&base.properties, &next.properties) {
            let settings = check_usable(&next, &self.endpoint.catalog.config.table_defaults)?;
            check_settings(&State { metadata: next.clone(), settings, ..state.clone() })?;
        }
        Ok(Some((edit, next)))
    }
}

fn sets_properties(before: &Properties, after: &Properties) -> bool {
    after.iter().any(|(key, value)| before.get(key) != Some(value))
}

/// Leaves aside what every commit changes.
fn has_same_contents(one: &Metadata, other: &Metadata) -> bool {
    let contents = |metadata: &Metadata| {
        let mut raw = metadata.raw.clone();
        ["last-updated-ms", "metadata-log"].into_iter().for_each(|key| raw.remove(key));
        serde_json::to_string(&raw).ok()
    };
    contents(one).is_some_and(|one| Some(one) == contents(other))
}
