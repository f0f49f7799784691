//! Compares what Hive reads with what the base store lists.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, hash_map};

use amoro_api::{Context, Error, Location, Result, StoredFile};
use amoro_iceberg_integration::store::{Addition, StoreFile};
use amoro_optimizer::{Scalar, WrittenFile};
use futures::{StreamExt, TryStreamExt, stream};

use super::files::{format_of, is_foreign, is_visible, list, measure};
use super::publication::{CONFIRMED, FORMER, FORMER_SNAPSHOT, LOCATION, MISSING, PASSED, TIME};
use super::{Hive, Move, columns, folder};
use crate::REQUESTS_AT_ONCE;
use crate::contents::{Contents, File};
use crate::marks::Marks;
use crate::settings::ACCEPT_REPLACED;
use crate::state::State;

#[derive(Default)]
pub(crate) struct Drift {
    /// Hive's new files.
    pub added: Vec<Addition>,
    /// The names of their columns.
    pub spellings: HashSet<String>,
    /// The paths of those that it no longer reads.
    pub removed: HashSet<String>,
    /// The marks, if they have to change.
    pub marks: Option<Marks>,
    /// The partitions that were published without the metastore learning of it.
    pub lagging: Vec<Move>,
}

impl Drift {
    pub fn has_files(&self) -> bool {
        !self.added.is_empty() || !self.removed.is_empty()
    }

    pub fn needs_sync(&self) -> bool {
        self.has_files() || self.marks.is_some() || !self.lagging.is_empty()
    }

    /// Reads the footers of Hive's new files, each of which comes with its partition.
    async fn add(
        &mut self,
        state: &State,
        files: Vec<(StoredFile, Vec<Scalar>)>,
        context: &Context,
    ) -> Result<()> {
        let format = format_of(state);
        let describe = |(file, partition): (StoredFile, Vec<Scalar>)| async move {
            let (records, names) = measure(&file, format, context).await?;
            let mut found = WrittenFile::unmeasured(file.location, file.bytes, records);
            found.partition = partition;
            Ok::<_, Error>((found, names))
        };
        let mut described = stream::iter(files).map(describe).buffered(REQUESTS_AT_ONCE);
        let mut found = Vec::new();
        while let Some((file, names)) = described.try_next().await? {
            found.push(file);
            self.spellings.extend(names);
        }
        self.added = state.base.additions(found, format)?;
        Ok(())
    }

    /// For a read, which commits nothing.
    pub fn apply(self, state: &State, contents: &mut Contents) -> Result<()> {
        for files in contents.partitions.values_mut() {
            files.retain(|file| !self.removed.contains(&file.stored.path));
        }
        contents.add(state, self.added.iter().map(|new| File::of_base(state, new.file())))
    }
}

/// A partition in the metastore.
struct Registered {
    texts: Vec<String>,
    values: Vec<Scalar>,
    folder: Location,
}

/// What is to be done about one partition.
#[derive(Default)]
struct Finding {
    new: Vec<StoredFile>,
    removed: Vec<String>,
    /// `None` removes a mark.
    marks: Vec<(&'static str, Option<String>)>,
    lagging: Option<Move>,
}

/// Looks at the partitions whose path `is_wanted`.
pub(crate) async fn survey(
    hive: &Hive,
    state: &State,
    contents: &Contents,
    is_wanted: impl Fn(&str) -> bool,
    context: &Context,
) -> Result<Drift> {
    let marks = state.marks()?;
    let entries = registered(hive, state).await?;
    let mut paths = BTreeSet::from_iter(entries.keys().cloned());
    paths.extend(marks.all(LOCATION).map(|(path, _)| path.to_owned()));
    paths.retain(|path| is_wanted(path));
    let surveyor =
        &Surveyor { hive, state, contents, marks: &marks, known: Default::default(), context };
    let entries = &entries;
    let look = |path: String| async move {
        let entry = entries.get(&path);
        let mut finding = Finding::default();
        let own = contents.of(&path).first().map(|file| &file.stored.partition);
        let values = entry.map(|entry| &entry.values).or(own).cloned();
        surveyor.partition(&path, entry, values.as_deref(), &mut finding).await?;
        Ok::<_, Error>((path, values, finding))
    };
    let findings: Vec<_> =
        stream::iter(paths).map(look).buffered(REQUESTS_AT_ONCE).try_collect().await?;

    let mut drift = Drift::default();
    let mut new_marks = marks.clone();
    let mut new_files = Vec::new();
    for (path, values, finding) in findings {
        for (key, value) in finding.marks {
            match value {
                Some(value) => new_marks.set(&path, key, value),
                None => new_marks.remove(&path, &[key]),
            }
        }
        drift.removed.extend(finding.removed);
        drift.lagging.extend(finding.lagging);
        new_files.extend(finding.new.into_iter().filter_map(|file| Some((file, values.clone()?))));
    }
    drift.add(state, new_files, context).await?;
    drift.marks = Some(new_marks).filter(|new| *new != marks);
    Ok(drift)
}

/// The metastore's partitions, by their paths.
async fn registered(hive: &Hive, state: &State) -> Result<BTreeMap<String, Registered>> {
    let mut entries = BTreeMap::new();
    let Some(registration) = &hive.registration else { return Ok(entries) };
    let sources = state.base.partition_sources();
    for (texts, folder) in registration.folders().await? {
        let values = columns::parse_values(&sources, &texts)?;
        let path = state.path_of(&values)?;
        if entries.insert(path.clone(), Registered { texts, values, folder }).is_some() {
            return Err(Error::unsupported(format!(
                "Hive has two partitions that are both `{path}` to Iceberg"
            )));
        }
    }
    Ok(entries)
}

struct Surveyor<'a> {
    hive: &'a Hive,
    state: &'a State,
    contents: &'a Contents,
    marks: &'a Marks,
    /// The files of former base snapshots, by sequence number and partition.
    known: tokio::sync::Mutex<HashMap<i64, HashMap<String, HashSet<Location>>>>,
    context: &'a Context,
}

impl Surveyor<'_> {
    async fn partition(
        &self,
        path: &str,
        entry: Option<&Registered>,
        values: Option<&[Scalar]>,
        finding: &mut Finding,
    ) -> Result<()> {
        let ours = folder(self.marks, path)?;
        let theirs = entry.map(|entry| &entry.folder);
        let mut former = self.marks.get(path, FORMER).map(Location::parse).transpose()?;
        let is_confirmed =
            ours.as_ref().is_some_and(|ours| self.marks.get(path, CONFIRMED) == Some(ours.name()));
        let is_in_step =
            ours.as_ref().zip(theirs).is_some_and(|(ours, theirs)| ours.is_same_as(theirs));
        let is_lagging = match &ours {
            _ if !self.hive.is_registered() || is_in_step || is_confirmed => false,
            Some(ours) => self.is_lagging(path, ours, theirs, &mut former)?,
            None => false,
        };
        if self.hive.is_registered() && !is_in_step && !is_lagging {
            // Hive has added, moved or dropped the partition.
            let now = theirs.map(|_| (crate::now_ms() / 1000).to_string());
            let name = theirs.map(|folder| folder.name().into());
            let url = theirs.map(Location::to_url);
            finding.marks.extend([(LOCATION, url), (CONFIRMED, name), (TIME, now)]);
            finding.marks.extend([FORMER, FORMER_SNAPSHOT, PASSED].map(|key| (key, None)));
            return self.compare(path, ours.as_ref(), theirs, &BTreeSet::new(), finding).await;
        }
        let Some(ours) = ours else { return Ok(()) };
        let mut passed = self.files_under(path, PASSED);
        self.compare(path, Some(&ours), Some(&ours), &passed, finding).await?;
        let count = passed.len();
        if self.hive.is_registered() && !is_confirmed {
            // Amoro may have dropped files that still lie there. They are older than its mark.
            let marked_ms = super::published_ms(self.state, self.marks, path);
            let is_dropped = |file: &mut StoredFile| {
                self.marks.get(path, FORMER_SNAPSHOT).is_none()
                    && file.modified_ms.is_some_and(|ms| ms < marked_ms)
            };
            passed
                .extend(finding.new.extract_if(.., is_dropped).map(|file| file.location.to_url()));
            if is_in_step {
                finding.marks.push((CONFIRMED, Some(ours.name().into())));
            }
        }
        if let Some(former) = former {
            let late = self.late_files(path, &former, &passed, is_lagging.then_some(&ours)).await?;
            passed.extend(late.iter().map(|file| file.location.to_url()));
            finding.new.extend(late);
            finding.marks.push((FORMER, Some(former.to_url())));
        }
        if passed.len() > count {
            finding.marks.push((PASSED, Some(serde_json::json!(passed).to_string())));
        }
        if let Some(values) = values.filter(|_| is_lagging) {
            finding.lagging = Some(self.move_to(path, ours, entry, values)?);
        }
        Ok(())
    }

    /// Whether the metastore is still where it was before `ours` was published.
    fn is_lagging(
        &self,
        path: &str,
        ours: &Location,
        theirs: Option<&Location>,
        former: &mut Option<Location>,
    ) -> Result<bool> {
        let Some(theirs) = theirs else { return Ok(true) };
        let is_by_us = self.marks.get(path, FORMER_SNAPSHOT).is_some();
        // Hive added the partition while we published it.
        if is_by_us && former.is_none() {
            *former = Some(theirs.clone());
        }
        let time = theirs.name().split_once('_').and_then(|(time, _)| time.parse::<u64>().ok());
        let is_publication = time.is_some() && theirs.relative_to(&self.hive.root).is_some();
        match is_publication || former.as_ref().is_some_and(|former| former.is_same_as(theirs)) {
            false if is_by_us => Err(overtaken(path, ours)),
            is_lagging => Ok(is_lagging),
        }
    }

    /// Finds the files that Hive read in `before` and does not read `now`, and the reverse.
    async fn compare(
        &self,
        path: &str,
        before: Option<&Location>,
        now: Option<&Location>,
        passed: &BTreeSet<String>,
        finding: &mut Finding,
    ) -> Result<()> {
        let mut listed = BTreeMap::new();
        if let Some(folder) = now {
            listed.extend(
                list(folder, self.context).await?.into_iter().map(|f| (f.location.clone(), f)),
            );
        }
        let mut missing = self.files_under(path, MISSING);
        let were_missing = missing.clone();
        for File { stored, .. } in self.contents.of(path).iter().filter(|file| !file.is_change()) {
            let location = self.state.base.resolve(&stored.path)?;
            let bytes = listed.get(&location).map(|file| file.bytes);
            if bytes == Some(stored.bytes) {
                listed.remove(&location);
            } else if bytes.is_some() || before.is_some_and(|folder| is_visible(folder, &location))
            {
                if let Some(folder) = now {
                    self.check_may_go(stored, folder)?;
                }
                finding.removed.push(stored.path.clone());
                if before == now && self.hive.has_written(&location) {
                    missing.insert(location.to_url());
                }
            }
        }
        for (location, file) in listed {
            // Any other with one of our names in our own folder was dropped, or never committed.
            let is_hives = before != now || !self.hive.has_written(&location);
            let url = location.to_url();
            if missing.remove(&url) || (is_hives && !passed.contains(&url)) {
                finding.new.push(file);
            }
        }
        if missing != were_missing {
            finding.marks.push((MISSING, Some(serde_json::json!(missing).to_string())));
        }
        Ok(())
    }

    fn files_under(&self, path: &str, mark: &str) -> BTreeSet<String> {
        self.marks
            .get(path, mark)
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default()
    }

    /// For a file that is not in the `folder` which Hive has for its partition.
    fn check_may_go(&self, file: &StoreFile, folder: &Location) -> Result<()> {
        let why = if folder.local_path().is_some_and(|path| !path.is_dir()) {
            format!("Hive's folder {folder} is missing; restore it, or drop its partition in Hive")
        } else if !file.deletes.is_empty() {
            format!(
                "Hive has moved or replaced {}, some of whose rows were updated or deleted here and would come back; undo that and run `optimize --full` first",
                file.path
            )
        } else {
            return Ok(());
        };
        let error = Error::conflict(format!(
            "{why}, or accept what Hive has with {}=true",
            ACCEPT_REPLACED.key()
        ));
        if self.state.settings.flag(&ACCEPT_REPLACED)? { Ok(()) } else { Err(error) }
    }

    /// What Hive wrote into the `former` folder after the publication had read it. `pending` is the
    /// new folder, if Hive does not read that yet.
    async fn late_files(
        &self,
        path: &str,
        former: &Location,
        passed: &BTreeSet<String>,
        pending: Option<&Location>,
    ) -> Result<Vec<StoredFile>> {
        let base = &self.state.base;
        let sequence = self.marks.get(path, FORMER_SNAPSHOT);
        let Some(sequence) = sequence.and_then(|text| text.parse().ok()) else {
            return Ok(Vec::new());
        };
        let snapshot = base.snapshots.iter().find(|commit| commit.sequence == sequence);
        if snapshot.is_none() && sequence > 0 {
            return Ok(Vec::new());
        }
        let mut files = list(former, self.context).await?;
        let listed = HashSet::<_>::from_iter(files.iter().map(|file| file.location.clone()));
        files.retain(|file| {
            is_foreign(file.location.name()) && !passed.contains(&file.location.to_url())
        });
        if files.is_empty() {
            return Ok(files);
        }
        let mut snapshots = self.known.lock().await;
        if let hash_map::Entry::Vacant(slot) = snapshots.entry(sequence) {
            let mut by_path = HashMap::<_, HashSet<_>>::new();
            for file in base.files(snapshot, self.context).await? {
                by_path
                    .entry(self.state.path_of(&file.partition)?)
                    .or_default()
                    .insert(base.resolve(&file.path)?);
            }
            slot.insert(by_path);
        }
        let known = snapshots.get(&sequence).and_then(|by_path| by_path.get(path));
        files.retain(|file| known.is_none_or(|known| !known.contains(&file.location)));
        // New files in place of the old ones are no addition to the rows that we published.
        let is_overwritten =
            known.into_iter().flatten().any(|old| is_visible(former, old) && !listed.contains(old));
        match (is_overwritten && !files.is_empty(), pending) {
            (false, _) => Ok(files),
            (true, Some(ours)) => Err(overtaken(path, ours)),
            (true, None) => Ok(Vec::new()),
        }
    }

    fn move_to(
        &self,
        path: &str,
        to: Location,
        entry: Option<&Registered>,
        values: &[Scalar],
    ) -> Result<Move> {
        let (mut files, mut rows, mut bytes) = (0, 0, 0);
        for file in self.contents.of(path) {
            if super::reads(self.state, Some(&to), file)? {
                files += 1;
                rows += file.stored.records;
                bytes += file.stored.bytes;
            }
        }
        let counts = [("numFiles", files), ("numRows", rows), ("totalSize", bytes)];
        let counts = counts.into_iter().map(|(key, count)| (key, count.to_string()));
        let time =
            self.marks.get(path, TIME).map(|time| ("transient_lastDdlTime", time.to_owned()));
        let values = match entry {
            Some(entry) => entry.texts.clone(),
            None => columns::spell_values(&self.state.base.partition_sources(), values)?,
        };
        let parameters = counts.chain(time).map(|(key, value)| (key.to_owned(), value)).collect();
        Ok(Move { values, from: entry.map(|entry| entry.folder.clone()), to, parameters })
    }
}

fn overtaken(path: &str, ours: &Location) -> Error {
    Error::conflict(format!(
        "Hive replaced the partition `{path}` while it was being published to {ours}; set its location to that folder in Hive, and then write Hive's rows again"
    ))
}
