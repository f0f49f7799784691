//! Creates a snapshot under its id, and learns whether the one that stands there is ours.

use std::collections::BTreeMap;
use std::time::Duration;

use amoro_api::internal::unless_missing;
use amoro_api::{Context, Error, ErrorKind, Result};
use serde_json::{Value, json};

use super::Delta;
use crate::catalog::Authority;
use crate::folder::MAIN;
use crate::manifest::{DataFileMeta, Entry};
use crate::snapshot::Snapshot;
use crate::table::{PaimonTable, State};

/// How often we look for a commit whose answer was lost.
const LOOKS: u32 = 3;

pub(super) enum Published {
    Landed,
    Lost,
    /// Nothing was stored.
    Refused(Error),
    Unknown(Error),
}

pub(super) async fn publish(
    table: &PaimonTable,
    state: &State,
    next: &Snapshot,
    delta: &Delta,
    context: &Context,
) -> Published {
    let create = async {
        let storage = context.storage();
        let file = table.folder.file("snapshot", next.id)?;
        // Under a lock, this is what keeps a store with no conditional writes safe.
        if storage.size(&file).await.map_err(|e| e.with_retryable(false))?.is_some() {
            return Err(Error::new(ErrorKind::AlreadyExists, format!("{file} exists")));
        }
        storage.create(&file, next.to_json()).await
    };
    let answer = match &table.home.authority {
        Authority::Files => create.await,
        Authority::Lock(lock) => match table.options.branch.as_deref().filter(|name| *name != MAIN)
        {
            // Java locks the name that it was given, and a branch has two.
            Some(name) => {
                lock.run("", lock.run(&format!("$branch_{name}"), Box::pin(create))).await
            }
            None => lock.run("", Box::pin(create)).await,
        },
        Authority::Service(service) => match statistics(state, delta) {
            Ok(statistics) => service.commit(state.snapshot.as_ref(), next, statistics).await,
            Err(error) => return Published::Refused(error),
        },
    };
    let may_be_late = answer.as_ref().is_err_and(Error::is_retryable);
    let mut holder = holder(table, next.id, context).await;
    for look in 1..LOOKS {
        if holder.as_ref().is_ok_and(|found| found.is_some() || !may_be_late) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100 << look)).await;
        holder = self::holder(table, next.id, context).await;
    }
    match (holder, answer) {
        (Ok(Some(found)), _) if found.delta_manifest_list == next.delta_manifest_list => {
            match settle(table, next, context).await {
                Ok(()) => Published::Landed,
                Err(error) => Published::Unknown(error),
            }
        }
        (Ok(Some(_)), _) => Published::Lost,
        (Err(error), _) => Published::Unknown(error),
        (Ok(None), Ok(())) => Published::Unknown(Error::not_found("it has expired already")),
        (Ok(None), Err(error)) if may_be_late || error.kind() == ErrorKind::AlreadyExists => {
            Published::Unknown(error)
        }
        (Ok(None), Err(error)) => Published::Refused(error),
    }
}

async fn holder(table: &PaimonTable, id: i64, context: &Context) -> Result<Option<Snapshot>> {
    let folder = table.folder.own.join("snapshot");
    if let Authority::Service(service) = &table.home.authority
        && let latest = service.latest().await?
        && latest.as_ref().is_none_or(|latest| latest.id <= id)
    {
        return Ok(latest.filter(|latest| latest.id == id));
    }
    // On a local disk Java looks whether an id is free, and then renames over it. Its temporary file
    // is there from before it looks, so once that is gone, what stands under the id stays.
    for _ in (0..100).filter(|_| folder.local_path().is_some()) {
        let prefix = format!(".snapshot-{id}.");
        let (names, _) = context.storage().list(&folder).await?;
        if !names.iter().any(|name| name.starts_with(&prefix) && name.ends_with(".tmp")) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    unless_missing(table.folder.snapshot("snapshot", id, context).await)
}

/// An id is also free once it has expired. Expiry goes from the oldest up, so ours is in the
/// table's history if its parent is still there, or if nothing has come after it.
async fn settle(table: &PaimonTable, ours: &Snapshot, context: &Context) -> Result<()> {
    let folder = &table.folder;
    let storage = context.storage();
    if table.is_served() {
        return Ok(());
    }
    let has_parent =
        ours.id > 1 && storage.size(&folder.file("snapshot", ours.id - 1)?).await?.is_some();
    let earliest = folder.hint("EARLIEST", context).await?;
    if earliest > Some(ours.id) {
        storage.delete(&folder.file("snapshot", ours.id)?).await?;
        return Err(Error::not_found("other writers have passed it, and expired its id"));
    }
    if !has_parent
        && folder.ids("snapshot", context).await?.last() != Some(&ours.id)
        && !is_continued(table, ours, context).await?
    {
        return Err(Error::not_found("other writers have passed it, and expired its parent"));
    }
    folder.write_hint("LATEST", ours.id, context).await;
    if ours.id == 1 && earliest.is_none() {
        folder.write_hint("EARLIEST", 1, context).await;
    }
    Ok(())
}

/// Whether the next snapshot is built on ours.
async fn is_continued(table: &PaimonTable, ours: &Snapshot, context: &Context) -> Result<bool> {
    let folder = &table.folder;
    let next = table.folder.snapshot("snapshot", ours.id + 1, context).await?;
    let own = folder.list(&ours.delta_manifest_list, context).await?;
    let inherited = folder.list(&next.base_manifest_list, context).await?;
    Ok(own.iter().any(|own| inherited.iter().any(|other| other.name == own.name)))
}

/// What a commit adds to each partition, which a REST catalog keeps count of.
fn statistics(state: &State, delta: &Delta) -> Result<Vec<Value>> {
    let schema = &state.schema;
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    for entry in &delta.entries {
        partitions.entry(&entry.partition).or_default().push(entry);
    }
    let describe = |(partition, entries): (_, Vec<&Entry>)| {
        let sum = |of: fn(&DataFileMeta) -> u64| {
            entries.iter().map(|entry| entry.signed(of(&entry.file))).sum::<i64>()
        };
        Ok(json!({
            "spec": BTreeMap::from_iter(schema.partition_spec(partition)?),
            "recordCount": sum(|file| file.rows),
            "fileSizeInBytes": sum(|file| file.bytes),
            "fileCount": sum(|_| 1),
            "lastFileCreationTime": crate::now_ms(),
            "totalBuckets": entries[0].total_buckets,
        }))
    };
    partitions.into_iter().map(describe).collect()
}
