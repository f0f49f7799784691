//! Stores settings in `hoodie.properties`, and keeps tags as savepoints.

use std::collections::BTreeMap;

use amoro_api::internal::did_you_mean;
use amoro_api::{
    Alteration, Change, Commit, Context, Error, ErrorKind, Property, Ref, RefKind, Report, Result,
};
use bytes::Bytes;
use serde_json::json;

use crate::commit::{Locked, check_allowed, files, rollback};
use crate::names::is_instant;
use crate::state::State;
use crate::support::Need;
use crate::table::HudiTable;
use crate::timeline::records::{Savepoint, encode};
use crate::timeline::schemas;
use crate::view::View;
use crate::{now_ms, settings};

/// Hudi has no one commit for these, so a call makes one kind of change.
enum Edit {
    Properties(Vec<(String, Option<String>)>),
    Save { name: String, time: String },
    Unsave { name: String, time: String },
}

impl Edit {
    async fn new(state: &State, alterations: &[Alteration], context: &Context) -> Result<Self> {
        let savepoints = state.savepoints(context).await?;
        let names = || savepoints.iter().map(|(time, saved)| (saved.name(time), time));
        match alterations {
            [
                Alteration::CreateRef(Ref {
                    kind: RefKind::Tag,
                    name,
                    snapshot,
                    max_age_ms: None,
                    min_snapshots: None,
                    max_snapshot_age_ms: None,
                    ..
                }),
            ] => {
                let head = state
                    .timeline
                    .head()
                    .ok_or_else(|| Error::invalid("the table has no snapshot to tag yet"))?;
                let time = state.find(snapshot.as_ref().unwrap_or(&head), context).await?;
                if name.trim().is_empty() || (is_instant(name) && *name != time) {
                    return Err(Error::invalid(format!("`{name}` cannot name a tag")));
                }
                match names().find(|(known, at)| known == name || **at == time) {
                    Some((known, at)) => Err(Error::new(
                        ErrorKind::AlreadyExists,
                        format!(
                            "the savepoint `{known}` is on {at} already, and Hudi keeps one to a commit"
                        ),
                    )),
                    None => Ok(Self::Save { name: name.clone(), time }),
                }
            }
            [Alteration::DropRef(RefKind::Tag, name)] => {
                match names().find(|(known, time)| known == name || *time == name) {
                    Some((_, time)) => Ok(Self::Unsave { name: name.clone(), time: time.clone() }),
                    None => Err(Error::not_found(format!(
                        "the table has no savepoint `{name}`{}",
                        did_you_mean(name, names().map(|(known, _)| known))
                    ))),
                }
            }
            _ => alterations.iter().map(property).collect::<Result<_>>().map(Self::Properties),
        }
    }

    fn change(&self) -> Change {
        let mut change = Change::default();
        match self {
            Self::Properties(_) => {}
            Self::Save { name, .. } => change.cleanup.refs_created.push(name.clone()),
            Self::Unsave { name, .. } => change.cleanup.refs_removed.push(name.clone()),
        }
        change
    }

    async fn apply(&self, locked: &mut Locked<'_>) -> Result<()> {
        let state = locked.state.clone();
        let context = &locked.context.clone();
        match self {
            Self::Properties(changes) => state.config.edit(changes, context).await,
            Self::Save { name, time } => {
                let content = savepoint(name, &View::load(&state, Some(time), context).await?)?;
                let end = locked.new_time().await?;
                let config = &state.config;
                files::put_inflight(config, time, "savepoint", Bytes::new(), context).await?;
                files::put_completed(config, (time, &end), "savepoint", content, context).await
            }
            Self::Unsave { time, .. } => match state.timeline.find(time, "savepoint") {
                Some(savepoint) => rollback::remove(savepoint, false, context).await,
                None => Ok(()),
            },
        }
    }
}

/// The content of one that keeps the current files of `view`.
fn savepoint(name: &str, view: &View) -> Result<Bytes> {
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    for ((partition, _), group) in view.live() {
        let slice = group.current();
        let names = slice.files().map(|file| file.location.name().to_owned());
        partitions.entry(partition).or_default().extend(names);
    }
    let partitions = partitions.into_iter().map(|(partition, names)| {
        (partition, json!({"partitionPath": partition, "savepointDataFile": names}))
    });
    let record = json!({
        "savepointedBy": Savepoint::AUTHOR,
        "savepointedAt": now_ms(),
        "comments": name,
        "partitionMetadata": BTreeMap::from_iter(partitions),
        "version": 1,
    });
    encode(&schemas::savepoint(), &record)
}

fn property(alteration: &Alteration) -> Result<(String, Option<String>)> {
    let (key, value) = match alteration {
        Alteration::SetProperty(key, value) => {
            (key, settings::normalize(&[(key.clone(), value.clone())].into())?.into_values().next())
        }
        Alteration::RemoveProperty(key) => (key, None),
        _ => {
            return Err(Error::unsupported(
                "of a Hudi table, only settings can be changed, or one tag with no retention be made or dropped; change its columns with the engine that writes it",
            ));
        }
    };
    if key.starts_with("hoodie.") && Property::find(&settings::known(), key).is_err() {
        return Err(Error::unsupported(format!(
            "{key} is Hudi's own and may say how the table's files are read, so it is not changed here"
        )));
    }
    Ok((key.clone(), value))
}

pub(crate) async fn alter(
    table: &HudiTable,
    alterations: &[Alteration],
    dry_run: bool,
    context: &Context,
) -> Result<Report> {
    let state = table.load(context).await?;
    let mut report = Report::default();
    let edit = Edit::new(&state, alterations, context).await?;
    if let Edit::Properties(changes) = &edit
        && changes.iter().all(|(key, value)| state.config.properties.get(key) == value.as_ref())
    {
        return Ok(report);
    }
    check_allowed(table, &state, Need::Change)?;
    if dry_run {
        report.record_planned(edit.change());
        return Ok(report);
    }
    // No data file comes or goes, so the metadata table has no part in it.
    let mut locked = Locked::as_it_is(table, context).await?;
    let apply = async {
        let edit = Edit::new(&locked.state, alterations, &locked.context).await?;
        match edit.apply(&mut locked).await {
            Err(error) if error.is_retryable() => {
                Ok(Commit::Unknown(format!("the change may or may not have landed: {error}")))
            }
            applied => applied.map(|()| Commit::Committed(edit.change())),
        }
    };
    let result = apply.await;
    report.record_commit(locked.release(result).await?, Default::default());
    Ok(report)
}
