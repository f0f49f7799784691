//! Writes the files of instants, markers and heartbeats.

use amoro_api::internal::unless_missing;
use amoro_api::{Context, Error, ErrorKind, Location, Result};
use amoro_optimizer::sweep::{self, Garbage};
use bytes::Bytes;

use crate::config::Config;
use crate::presence::Job;
use crate::timeline::completed_action;

const ATTEMPTS: usize = 3;

/// Writes a file that must not exist with other contents. After an error that is retryable, it
/// may exist or appear later.
pub(crate) async fn publish(location: &Location, content: Bytes, context: &Context) -> Result<()> {
    let storage = context.storage();
    let mut doubt = None;
    for _ in 0..ATTEMPTS {
        let Err(error) = storage.create(location, content.clone()).await else { return Ok(()) };
        // Even "it exists" can answer a client's own retry of a request that had landed.
        if !error.is_retryable() && error.kind() != ErrorKind::AlreadyExists {
            return Err(doubt.unwrap_or(error));
        }
        match unless_missing(storage.read(location).await) {
            Ok(Some(found)) if found == content => return Ok(()),
            Ok(Some(_)) => {
                return Err(Error::conflict(format!(
                    "another writer has made {location}; run again"
                )));
            }
            Ok(None) | Err(_) => doubt = Some(error.with_retryable(true)),
        }
    }
    doubt.map_or(Ok(()), Err)
}

/// Hadoop would refuse a local file beside the checksum of its old contents.
pub(crate) async fn replace(location: &Location, content: Bytes, context: &Context) -> Result<()> {
    if location.local_path().is_some() {
        context
            .storage()
            .delete(&location.parent().join(&format!(".{}.crc", location.name())))
            .await?;
    }
    context.storage().write(location, content).await
}

/// Deletes all of the files, or fails.
pub(crate) async fn delete(
    files: impl IntoIterator<Item = Garbage>,
    context: &Context,
) -> Result<()> {
    let failure = sweep::delete(Vec::from_iter(files), context).await.failure;
    failure.map_or(Ok(()), |why| Err(Error::new(ErrorKind::Storage, why)))
}

/// On a local disk, its folders go too, since Hudi takes some for signs.
pub(crate) async fn delete_folder(folder: &Location, context: &Context) -> Result<()> {
    fn remove_if_empty(folder: &std::path::Path) {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .for_each(|entry| remove_if_empty(&entry.path()));
        // One that is not empty stays.
        let _ = std::fs::remove_dir(folder);
    }
    let files = context.storage().list_all(folder).await?;
    delete(Vec::from_iter(files.iter().map(Garbage::from)), context).await?;
    folder.local_path().inspect(|path| remove_if_empty(path));
    Ok(())
}

/// Java's rollback deletes only the files that markers name.
pub(crate) async fn mark(
    config: &Config,
    time: &str,
    file: &Location,
    kind: &str,
    context: &Context,
) -> Result<()> {
    let path = file.relative_to(&config.root).unwrap_or_default();
    context
        .storage()
        .write(&config.markers(time).join(&format!("{path}.marker.{kind}")), Bytes::new())
        .await
        // Its folder went during the write.
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::conflict(format!(
                "another writer has rolled the instant {time} back; run again"
            )),
            _ => error,
        })
}

/// Hudi goes by the file's time alone, so its contents are free to name the job.
pub(crate) async fn beat(config: &Config, time: &str, job: &Job, context: &Context) -> Result<()> {
    replace(&config.heartbeat(time), format!("{} {}", job.presence.mark, job.id).into(), context)
        .await
}

/// Removes the markers and the heartbeat of an instant that has ended.
pub(crate) async fn tidy(config: &Config, time: &str, context: &Context) -> Result<()> {
    let markers = delete_folder(&config.markers(time), context).await;
    markers.and(delete([config.heartbeat(time).into()], context).await)
}

/// As [`tidy`], after a commit, which a failure must not hide. What stays is swept later.
pub(crate) async fn forget(config: &Config, time: &str, context: &Context) {
    if let Err(error) = tidy(config, time, context).await {
        tracing::warn!("the markers of the instant {time} stay behind: {error}");
    }
}

pub(crate) async fn put_requested(
    config: &Config,
    time: &str,
    action: &str,
    content: Bytes,
    context: &Context,
) -> Result<()> {
    publish(&config.timeline().join(&format!("{time}.{action}.requested")), content, context).await
}

pub(crate) async fn put_inflight(
    config: &Config,
    time: &str,
    action: &str,
    content: Bytes,
    context: &Context,
) -> Result<()> {
    let name = if action == "commit" {
        format!("{time}.inflight")
    } else {
        format!("{time}.{action}.inflight")
    };
    publish(&config.timeline().join(&name), content, context).await
}

/// `times` are when it began and when it completes.
pub(crate) async fn put_completed(
    config: &Config,
    (time, end): (&str, &str),
    action: &str,
    content: Bytes,
    context: &Context,
) -> Result<()> {
    let times = if config.has_completion_times() { format!("{time}_{end}") } else { time.into() };
    publish(
        &config.timeline().join(&format!("{times}.{}", completed_action(action))),
        content,
        context,
    )
    .await
}
