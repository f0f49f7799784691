//! The metadata file that follows a table's current one.

use std::sync::Arc;

use amoro_api::{Cleanup, Context, Location, Result};
use amoro_optimizer::sweep;

use crate::catalog::{MetadataFile, is_metadata_file};
use crate::metadata::{Edit, LoggedMetadata};
use crate::settings::{DELETE_OLD_METADATA, METADATA_PATH, PREVIOUS_VERSIONS};
use crate::state::State;

pub(crate) struct NextMetadata {
    pub edit: Edit,
    pub file: MetadataFile,
    /// The files that leave the log, and are to be deleted once this has landed.
    superseded: Vec<Location>,
}

impl NextMetadata {
    pub(super) fn new(base: &State, mut edit: Edit) -> Result<Self> {
        let superseded = log_previous_metadata(base, &mut edit)?;
        edit.raw.set("last-updated-ms", &edit.timestamp_ms)?;
        // Metadata that we could not read again is never committed.
        let metadata = Arc::new(edit.result()?);
        let custom = metadata.properties.get(METADATA_PATH.key()).map_or("", String::as_str);
        let folder = base.paths.folder_for_writing(&metadata, custom, "metadata")?;
        let file = MetadataFile::new(metadata, &base.settings, folder)?;
        Ok(Self { edit, file, superseded })
    }

    pub(super) async fn delete_superseded(self, context: &Context) -> Cleanup {
        let garbage = self.superseded.into_iter().map(sweep::Garbage::from).collect();
        let deleted = match sweep::measure(garbage, context).await {
            Ok(garbage) => sweep::delete(garbage, context).await,
            Err(error) => {
                tracing::warn!("old metadata files stay behind: {error}");
                return Cleanup::default();
            }
        };
        deleted.failure.iter().for_each(|failure| tracing::warn!("{failure}"));
        deleted.cleanup
    }
}

fn log_previous_metadata(base: &State, edit: &mut Edit) -> Result<Vec<Location>> {
    let (settings, head) = (&base.settings, &base.head.location);
    let metadata_file = match &base.head.pointer {
        Some(pointer) => pointer.clone(),
        None => base.paths.record(&base.metadata, head)?,
    };
    let mut log = edit.raw.list("metadata-log")?;
    let kept = settings.count(&PREVIOUS_VERSIONS)?.max(1) as usize - 1;
    let expired = base
        .metadata
        .log()?
        .iter()
        .take_while(|entry| entry.timestamp_ms < edit.log_from_ms)
        .count();
    let dropped = expired.max(log.len().saturating_sub(kept));
    edit.raw.set("metadata-log", &log.split_off(dropped))?;
    edit.raw.push(
        "metadata-log",
        &LoggedMetadata { metadata_file, timestamp_ms: base.metadata.last_updated_ms },
    )?;

    let deleted = match base.may_delete()? {
        true if settings.flag(&DELETE_OLD_METADATA)? => dropped,
        true => expired,
        false => 0,
    };
    let log = base.metadata.log()?.into_iter().take(deleted);
    let files = log.filter_map(|entry| base.paths.resolve(&entry.metadata_file).ok());
    // A registered table's log can name the files of the table that it came from.
    Ok(files
        .filter(|file| {
            file.parent() == head.parent() && is_metadata_file(file.name()) && file != head
        })
        .collect())
}
