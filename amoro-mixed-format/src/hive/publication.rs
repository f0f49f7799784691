//! Which folder Hive is to read for a partition, by that partition's marks.

use amoro_api::{Location, Result};
use amoro_optimizer::Scalar;

use super::{Hive, columns, files};
use crate::contents::{File, by_values};
use crate::marks::Marks;
use crate::settings::CREATED_MS;
use crate::state::{State, sequence};

/// The folder that Hive is to read.
pub(crate) const LOCATION: &str = "hive-location";
/// When that was set, in seconds.
pub(super) const TIME: &str = "transient-time";
/// The last part of the folder, once the metastore was seen to point there.
pub(super) const CONFIRMED: &str = "amoro.confirmed";
/// The folder before it, into which a job of Hive's may still write.
pub(super) const FORMER: &str = "amoro.former-location";
/// The sequence number of the base snapshot that lists the files which we know there.
pub(super) const FORMER_SNAPSHOT: &str = "amoro.former-snapshot";
/// Other files that are not to be taken in, or not again, as JSON.
pub(super) const PASSED: &str = "amoro.passed-files";
/// Files of ours that went missing from the folder, and are taken back if they return.
pub(super) const MISSING: &str = "amoro.missing-files";

impl Hive {
    /// Marks `new` as the folder that Hive is to read.
    pub fn publish(
        &self,
        state: &State,
        marks: &mut Marks,
        path: &str,
        new: &Location,
    ) -> Result<()> {
        let former = folder(marks, path)?;
        marks.remove(path, &[CONFIRMED, FORMER, MISSING]);
        marks.set(path, LOCATION, new.to_url());
        marks.set(path, TIME, crate::now_ms() / 1000);
        if self.is_registered() {
            former.iter().for_each(|former| marks.set(path, FORMER, former.to_url()));
            marks.set(path, FORMER_SNAPSHOT, sequence(state.base.head()));
        }
        Ok(())
    }
}

pub(crate) fn folder(marks: &Marks, path: &str) -> Result<Option<Location>> {
    marks.get(path, LOCATION).map(Location::parse).transpose()
}

/// Whether a file is among those that Hive reads in `folder`.
pub(crate) fn reads(state: &State, folder: Option<&Location>, file: &File) -> Result<bool> {
    let Some(folder) = folder.filter(|_| !file.is_change()) else { return Ok(false) };
    Ok(files::is_visible(folder, &state.base.resolve(&file.stored.path)?))
}

/// Whether Hive's folder has exactly the partition's rows.
pub(crate) fn is_published(
    state: &State,
    marks: &Marks,
    path: &str,
    files: &[File],
) -> Result<bool> {
    let folder = folder(marks, path)?;
    files.iter().try_fold(true, |so_far, file| {
        Ok(so_far && file.stored.deletes.is_empty() && reads(state, folder.as_ref(), file)?)
    })
}

pub(crate) fn published_ms(state: &State, marks: &Marks, path: &str) -> i64 {
    let own =
        marks.get(path, TIME).and_then(|seconds| seconds.parse::<i64>().ok()?.checked_mul(1000));
    own.or_else(|| state.base.properties().get(CREATED_MS)?.parse().ok()).unwrap_or(0)
}

/// Why Hive cannot have a partition, if so.
pub(crate) fn obstacle(state: &State, files: &[File]) -> Option<String> {
    let partitions = by_values(files);
    let is_unfit =
        |value: &Scalar| matches!(value, Scalar::Text(text) if columns::reads_as_null(text));
    let values =
        partitions.keys().rfind(|values| partitions.len() > 1 || values.iter().any(is_unfit))?;
    Some(format!(
        "the partition `{}` is not published, since it cannot be told from that of nulls; give its rows another value",
        state.base.label(values)
    ))
}
