//! Proves files unreachable, and deletes them.
//!
//! A format describes its metadata as a [`FileGraph`]. [`Reachable`] walks it, and stops at the
//! first file that it cannot read. [`Territory`] says which files are the table's to delete.

mod orphans;
mod reachable;

use amoro_api::PropertyKind::{Flag, Integer, Minutes};
use amoro_api::{Change, Context, ErrorKind, Location, Property, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

pub use orphans::{Listing, OrphanRules, Territory};
pub use reachable::{FileGraph, Links, Reachable};

/// Whether unattended runs expire snapshots. If it is not set, a retention switches them on.
pub const EXPIRY_ENABLED: Property = Property::new("table-expire.enabled", Flag, "false");
/// How long snapshots stay. The default is the format's.
pub const KEEP_DURATION: Property = Property::new("snapshot.keep.duration", Minutes, "");
/// How many snapshots stay whatever their age.
pub const KEEP_COUNT: Property = Property::new("snapshot.keep.min-count", Integer, "1");

/// Reads again, a few times, when a file vanishes: another process may have expired it meanwhile.
/// A file that stays missing is an error, and never counts as naming no others.
pub async fn start_over<T, F: Future<Output = Result<T>>>(
    mut read: impl FnMut() -> F,
) -> Result<T> {
    for _ in 0..5 {
        match read().await {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            result => return result,
        }
    }
    read().await
}

/// A file that nothing needs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Garbage {
    /// Where it is.
    pub location: Location,
    /// Its size, if that is known.
    pub bytes: Option<u64>,
}

impl From<Location> for Garbage {
    fn from(location: Location) -> Self {
        Self { location, bytes: None }
    }
}

impl From<&amoro_api::StoredFile> for Garbage {
    fn from(file: &amoro_api::StoredFile) -> Self {
        Self { location: file.location.clone(), bytes: Some(file.bytes) }
    }
}

/// What [`delete`] is expected to do.
pub fn count(garbage: &[Garbage]) -> Change {
    let mut change = Change::default();
    change.cleanup.files_deleted = garbage.len() as u64;
    change.cleanup.bytes_deleted = garbage.iter().filter_map(|file| file.bytes).sum();
    change
}

/// Looks up the sizes that are not known, and drops the files among those that are gone.
pub async fn measure(garbage: Vec<Garbage>, context: &Context) -> Result<Vec<Garbage>> {
    let measure = |file: Garbage| async move {
        let bytes = match file.bytes {
            None => context.storage().size(&file.location).await?,
            known => known,
        };
        Ok(bytes.map(|_| Garbage { bytes, ..file }))
    };
    let found = stream::iter(garbage).map(measure).buffered(32);
    found.try_filter_map(|file| std::future::ready(Ok(file))).try_collect().await
}

/// Deletes in bulk, and goes on after a failure. The change counts what went and names what did not.
pub async fn delete(mut garbage: Vec<Garbage>, context: &Context) -> Change {
    let locations: Vec<_> = garbage.iter().map(|file| file.location.clone()).collect();
    let (left, error) = context.storage().delete_all(&locations).await;
    let left: std::collections::HashSet<_> = left.into_iter().collect();
    garbage.retain(|file| !left.contains(&file.location));
    // Hadoop keeps a hidden checksum beside each local file.
    let local =
        garbage.iter().map(|file| &file.location).filter(|file| file.local_path().is_some());
    let checksums: Vec<_> =
        local.map(|file| file.parent().join(&format!(".{}.crc", file.name()))).collect();
    context.storage().discard(&checksums).await;

    let mut change = count(&garbage);
    change.failure = error.map(|error| {
        format!("{} unused files could not be deleted, and stay as orphans: {error}", left.len())
    });
    change
}
