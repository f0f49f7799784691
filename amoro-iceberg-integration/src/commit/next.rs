//! The metadata file that follows a table's current one.

use std::sync::Arc;

use amoro_api::{Cleanup, Context, Location, Result};
use amoro_optimizer::sweep::{self, Garbage};

use crate::catalog::is_metadata_file;
use crate::metadata::{Edit, LoggedMetadata, MetadataFile};
use crate::settings::{DELETE_OLD_METADATA, METADATA_PATH, PREVIOUS_VERSIONS};
use crate::state::State;

pub(crate) struct NextMetadata {
    pub edit: Edit,
    pub file: MetadataFile,
    /// The files that leave the log, and are to be deleted once this has landed.
    superseded: Vec<Garbage>,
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
        let deleted = match sweep::measure(self.superseded, context).await {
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

fn log_previous_metadata(base: &State, edit: &mut Edit) -> Result<Vec<Garbage>> {
    let metadata_file = match &base.head.pointer {
        Some(pointer) => pointer.clone(),
        None => base.paths.record(&base.metadata, &base.head.location)?,
    };
    let (dropped, files) = superseded(base, edit.log_from_ms)?;
    edit.raw.set("metadata-log", &edit.raw.list("metadata-log")?.split_off(dropped))?;
    edit.raw.push(
        "metadata-log",
        &LoggedMetadata { metadata_file, timestamp_ms: base.metadata.last_updated_ms },
    )?;
    Ok(files)
}

/// How many entries the next commit takes from the log, and the files of those that it deletes.
pub(crate) fn superseded(base: &State, log_from_ms: i64) -> Result<(usize, Vec<Garbage>)> {
    let settings = &base.settings;
    let head = &base.head.location;
    let log = base.metadata.log()?;
    let kept = settings.count(&PREVIOUS_VERSIONS)?.max(1) as usize - 1;
    let expired = log.iter().take_while(|entry| entry.timestamp_ms < log_from_ms).count();
    let dropped = expired.max(log.len().saturating_sub(kept));
    let deleted = match base.may_delete()? {
        true if settings.flag(&DELETE_OLD_METADATA)? => dropped,
        true => expired,
        false => 0,
    };
    let files =
        log[..deleted].iter().filter_map(|entry| base.paths.resolve(&entry.metadata_file).ok());
    // A registered table's log can name the files of the table that it came from.
    let is_ours = |file: &Location| {
        file.parent() == head.parent() && is_metadata_file(file.name()) && file != head
    };
    Ok((dropped, files.filter(is_ours).map(Garbage::from).collect()))
}
