//! Cheap answers to [`Table::version`](amoro_api::Table::version).

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind::NotFound;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use amoro_api::object_store::{ObjectMeta, ObjectStoreExt};
use amoro_api::{Context, Location, Result, Storage};
use parking_lot::Mutex;

/// A file system's clock ticks at least this often, so a folder that has been still for longer gets
/// another time with its next change.
const TICK: Duration = Duration::from_secs(2);
/// Some mounts give a folder a time that never changes, so the times are trusted for this long only.
const TRUST: Duration = Duration::from_secs(600);

/// A digest of what makes up a table's version.
#[derive(Debug, Default)]
pub struct Fingerprint(DefaultHasher);

impl Fingerprint {
    /// Takes a value in.
    pub fn add(&mut self, value: impl Hash) {
        value.hash(&mut self.0);
    }

    /// Takes in what tells a file from a later one of the same name, without reading it.
    pub async fn add_file(&mut self, file: &Location, context: &Context) -> Result<()> {
        let (store, path) = context.storage().resolve(file)?;
        self.add_found(&store.head(&path).await.map_err(|e| Storage::error("read", file, e))?);
        Ok(())
    }

    /// Does so for each file directly in `folder` whose name `counts`, and says how many did.
    pub async fn add_files(
        &mut self,
        folder: &Location,
        counts: impl Fn(&str) -> bool,
        context: &Context,
    ) -> Result<usize> {
        let (store, path) = context.storage().resolve(folder)?;
        let listing = store.list_with_delimiter(Some(&path)).await;
        let mut files = listing.map_err(|e| Storage::error("list", folder, e))?.objects;
        files.retain(|file| file.location.filename().is_some_and(&counts));
        files.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        files.iter().for_each(|file| self.add_found(file));
        Ok(files.len())
    }

    fn add_found(&mut self, file: &ObjectMeta) {
        self.add((file.location.filename(), file.size, file.last_modified, &file.e_tag));
    }
}

/// One table's last version.
#[derive(Debug, Default)]
pub struct Watch(Mutex<Option<Seen>>);

#[derive(Debug, Clone, Copy)]
struct Seen {
    version: u64,
    /// Of the folders, from before the version was read.
    times: Option<u64>,
    read_at: Instant,
}

impl Watch {
    /// The version that `read` gives. It calls `rest`, to free the table's caches, unless the version
    /// has changed since the last call.
    ///
    /// Each change to the table must add, replace or remove a file in one of `folders`, of which the
    /// first always exists. While those are on a local disk and still, `read` is not awaited.
    pub async fn version(
        &self,
        folders: &[Location],
        read: impl Future<Output = Result<Fingerprint>>,
        rest: impl FnOnce(),
    ) -> Result<String> {
        let paths: Option<Vec<_>> = folders.iter().map(Location::local_path).collect();
        let times = match paths.filter(|paths| !paths.is_empty()) {
            Some(paths) => tokio::task::spawn_blocking(|| still_times(paths)).await.ok().flatten(),
            None => None,
        };
        let last = *self.0.lock();
        let holds =
            |last: &Seen| times.is_some() && times == last.times && last.read_at.elapsed() < TRUST;
        let seen @ Seen { version, .. } = match last.filter(holds) {
            Some(last) => last,
            None => Seen { version: read.await?.0.finish(), times, read_at: Instant::now() },
        };
        *self.0.lock() = Some(seen);
        if last.is_none_or(|last| last.version == version) {
            rest();
        }
        Ok(format!("{version:016x}"))
    }
}

/// A digest of the folders' times, unless one is too recent or not known.
fn still_times(folders: Vec<PathBuf>) -> Option<u64> {
    let (mut all, now) = (DefaultHasher::new(), SystemTime::now());
    for (at, folder) in folders.iter().enumerate() {
        match folder.metadata().and_then(|found| found.modified()) {
            Ok(time) if now.duration_since(time).ok()? > TICK => (at, time).hash(&mut all),
            Err(error) if error.kind() == NotFound && at > 0 => {}
            _ => return None,
        }
    }
    Some(all.finish())
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn a_still_folder_is_not_read_again_until_it_changes() {
        let (folder, watch, reads) = (tempfile::tempdir().unwrap(), Watch::default(), Cell::new(0));
        let folders = [Location::parse(folder.path().to_str().unwrap()).unwrap()];
        let poll = async || {
            let (mut read, mut rested) = (Fingerprint::default(), false);
            let read = async {
                read.add(reads.replace(reads.get() + 1));
                Ok(read)
            };
            watch.version(&folders, read, || rested = true).await.unwrap();
            (reads.get(), rested)
        };
        assert_eq!([poll().await, poll().await], [(1, true), (2, false)]);
        let earlier = SystemTime::now() - 2 * TICK;
        std::fs::File::open(folder.path()).unwrap().set_modified(earlier).unwrap();
        assert_eq!([poll().await, poll().await], [(3, false), (3, true)]);
        std::fs::write(folder.path().join("commit"), "").unwrap();
        assert_eq!(poll().await, (4, false));
    }
}
