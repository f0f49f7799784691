//! Deleting a table that is a folder.

use std::collections::BTreeMap;

use crate::{Change, Context, Error, Location, Result, StoredFile};

/// The deletion of all that is in a table's folder, checked and ready to run.
///
/// The file that makes the folder a table goes last. So a purge that is cut short can be run again,
/// and until then no table can be created on what is left. Links are removed and never followed.
#[derive(Debug)]
#[must_use]
pub struct FolderPurge {
    folder: Location,
    last: Location,
    files: Vec<StoredFile>,
}

impl FolderPurge {
    /// Lists `folder`, in which `last` is the path of the file that goes last.
    ///
    /// Fails if a link leads to that file, or if another file looks like a table's definition and
    /// `is_own` does not claim its path.
    pub async fn plan(
        folder: &Location,
        last: &str,
        is_own: impl Fn(&str) -> bool,
        context: &Context,
    ) -> Result<Self> {
        let last = folder.join(last);
        let is_link = |place: &Location| place.local_path().is_some_and(|path| path.is_symlink());
        let mut way = upwards(&last).take_while(|place| place.relative_to(folder).is_some());
        if let Some(link) = way.find(is_link) {
            return Err(Error::unsupported(format!(
                "{link} is a link, and a purge follows none; purge the table where it is, and remove the link"
            )));
        }
        let files = context.storage().list_all(folder).await?;
        let purge = Self { folder: folder.clone(), last, files };
        if let Some(path) = purge.paths().find(|path| defines_a_table(path) && !is_own(path)) {
            return Err(purge.refusal(&format!("holds another table, which has {path}")));
        }
        Ok(purge)
    }

    /// Fails if the folder is or holds `place`, which `owner` names, such as "the warehouse".
    pub fn check_spares(&self, owner: &str, place: &Location) -> Result<()> {
        match holds(&self.folder, place) {
            true => Err(self.refusal(&format!("is or holds the folder of {owner}"))),
            false => Ok(()),
        }
    }

    /// As [`check_spares`](Self::check_spares), and also fails if the folder lies in `place`.
    pub fn check_apart(&self, owner: &str, place: &Location) -> Result<()> {
        self.check_spares(owner, place)?;
        match holds(place, &self.folder) {
            true => Err(self.refusal(&format!("lies in the folder of {owner}"))),
            false => Ok(()),
        }
    }

    /// The files, from the folder down.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.iter().filter_map(|file| file.location.relative_to(&self.folder))
    }

    /// What [`run`](Self::run) deletes.
    pub fn change(&self) -> Change {
        let mut change = Change::default();
        change.cleanup.files_deleted = self.files.len() as u64;
        change.cleanup.bytes_deleted = self.files.iter().map(|file| file.bytes).sum();
        change
    }

    /// Deletes the files in the order of the `stage` of their paths, and stops after a stage in
    /// which one stays.
    pub async fn run(&self, stage: impl Fn(&str) -> u8, context: &Context) -> Result<()> {
        let mut stages = BTreeMap::<_, Vec<_>>::new();
        for path in self.paths() {
            let file = self.folder.join(path);
            // A store may list the folder itself, and a file of that name would be outside it.
            if !path.is_empty() && file != self.last {
                stages.entry(stage(path)).or_default().push(file);
            }
        }
        let deleted = self.delete(stages.into_values().collect(), context).await;
        deleted.map_err(|e| e.context(format!("{} is partly deleted; purge it again", self.folder)))
    }

    async fn delete(&self, stages: Vec<Vec<Location>>, context: &Context) -> Result<()> {
        let storage = context.storage();
        for files in stages {
            storage.delete_all(&files).await.1.map_or(Ok(()), Err)?;
        }
        storage.prune(&self.folder).await?;
        if let Some(late) = storage.any_entry(&self.folder, Some(&self.last)).await? {
            return Err(Error::conflict(format!(
                "{late} is still there; stop the table's writers"
            )));
        }
        storage.delete(&self.last).await?;
        storage.prune(&self.folder).await
    }

    fn refusal(&self, why: &str) -> Error {
        Error::unsupported(format!(
            "{} {why}, so nothing is deleted; part the two first",
            self.folder
        ))
    }
}

/// A place, and each folder above it.
fn upwards(place: &Location) -> impl Iterator<Item = Location> + use<> {
    std::iter::successors(Some(place.clone()), |at| (!at.key().is_empty()).then(|| at.parent()))
}

fn holds(outer: &Location, inner: &Location) -> bool {
    let real = |place: &Location| place.local_path()?.canonicalize().ok();
    upwards(inner).any(|place| place.is_same_as(outer))
        || real(outer).zip(real(inner)).is_some_and(|(outer, inner)| inner.starts_with(outer))
}

/// By the layouts in common use, since a folder may hold a table of a format that this build lacks.
fn defines_a_table(path: &str) -> bool {
    let mut names = path.rsplit('/');
    let (file, folder) = (names.next().unwrap_or_default(), names.next().unwrap_or_default());
    file.contains(".metadata.json")
        || (folder == "schema" && file.starts_with("schema-"))
        || (folder == ".hoodie" && file.starts_with("hoodie.properties"))
        || path.contains("/_delta_log/")
}
