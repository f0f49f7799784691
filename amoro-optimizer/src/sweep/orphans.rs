use std::collections::BTreeSet;
use std::time::Duration;

use amoro_api::PropertyKind::{Flag, Integer, Minutes};
use amoro_api::units::format_time;
use amoro_api::{
    Context, Error, Location, Moment, Property, RemoveOrphans, Result, Settings, StoredFile,
};
use foldhash::{HashMap, HashSet};

use super::{Garbage, Reachable};

const ENABLED: Property = Property::new("clean-orphan-file.enabled", Flag, "false");
const MIN_AGE: Property =
    Property::new("clean-orphan-file.min-existing-time-minutes", Minutes, "2880");
const MAX_FILES: Property = Property::new("clean-orphan-file.max-files-per-run", Integer, "100000");
const SAFE_AGE: Duration = Duration::from_secs(24 * 3600);

/// What lies at the top of a table's folder, whichever its format.
const TABLE_MARKS: [(&str, &str); 5] = [
    ("/metadata/", ".metadata.json"),
    ("/metadata/", "version-hint.text"),
    ("/.hoodie/", ""),
    ("/_delta_log/", ""),
    ("/schema/schema-", ""),
];

/// How old an orphan must be, and how many may go in one run.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct OrphanRules {
    before_ms: i64,
    max_files: u64,
    max_bytes: u64,
}

impl OrphanRules {
    /// The properties that govern the removal of orphans.
    pub const PROPERTIES: &[Property] = &[ENABLED, MIN_AGE, MAX_FILES];

    /// Whether an unattended run should remove orphans.
    pub fn are_scheduled(settings: &Settings) -> Result<bool> {
        if settings.is_set(&ENABLED) {
            settings.flag(&ENABLED)
        } else {
            Ok(settings.is_set(&MIN_AGE))
        }
    }

    /// Refuses an age under a day, unless it is forced.
    pub fn new(options: &RemoveOrphans, settings: &Settings) -> Result<Self> {
        let before_ms =
            options.older_than.unwrap_or(settings.minutes(&MIN_AGE)?.into()).timestamp_ms();
        if !options.force && before_ms > Moment::from(SAFE_AGE).timestamp_ms() {
            if options.older_than.is_none() {
                return Err(Error::invalid(format!(
                    "{} must be a day or more, since younger files may be a running job's",
                    MIN_AGE.key()
                )));
            }
            return Err(Error::invalid(format!(
                "files from as late as {} UTC may be a running job's; give an age of a day or more, or force (--force) if nothing writes to the table",
                format_time(before_ms)
            )));
        }
        Ok(Self {
            before_ms,
            max_files: options.max_files.unwrap_or(settings.count(&MAX_FILES)?),
            max_bytes: options.max_bytes.unwrap_or(u64::MAX),
        })
    }

    /// Whether a file that last changed then can be no running job's.
    pub fn is_old(&self, modified_ms: Option<i64>) -> bool {
        modified_ms.is_some_and(|modified| modified < self.before_ms)
    }

    /// Of files that nothing needs, those to delete now, oldest first, and a note on any that wait.
    pub fn select(&self, mut orphans: Vec<&StoredFile>) -> (Vec<Garbage>, Option<String>) {
        orphans.retain(|file| self.is_old(file.modified_ms));
        orphans.sort_by_key(|file| (file.modified_ms, &file.location));
        let (found, mut bytes_left) = (orphans.len(), self.max_bytes);
        orphans.retain(|file| {
            bytes_left.checked_sub(file.bytes).map(|rest| bytes_left = rest).is_some()
        });
        orphans.truncate(self.max_files.try_into().unwrap_or(usize::MAX));
        let left = found - orphans.len();
        let note = (left > 0)
            .then(|| format!("{left} more orphans are over the cap, and wait for another run"));
        (orphans.into_iter().map(Garbage::from).collect(), note)
    }
}

/// The folders in which a table may delete.
#[derive(Debug, Clone)]
pub struct Territory {
    /// The table's location, where others may keep things too.
    pub home: Location,
    /// The folders that the table writes into, inside its home or not.
    pub folders: Vec<Location>,
}

impl Territory {
    /// Whether a file lies in any of them.
    pub fn contains(&self, file: &Location) -> bool {
        self.all().any(|folder| file.relative_to(folder).is_some())
    }

    /// Fails if a plan names a file that lies elsewhere.
    pub fn check_holds(&self, planned: &[Garbage]) -> Result<()> {
        match planned.iter().find(|file| !self.contains(&file.location)) {
            Some(Garbage { location, .. }) => Err(Error::invalid(format!(
                "the plan names {location}, which is outside the table's folders"
            ))),
            None => Ok(()),
        }
    }

    fn all(&self) -> impl Iterator<Item = &Location> {
        self.folders.iter().chain([&self.home])
    }

    /// Lists all files. List before the metadata is read: a file that is committed between the two
    /// then counts as reachable.
    pub async fn list(self, context: &Context) -> Result<Listing> {
        let is_inner = |folder: &Location| {
            self.all().any(|other| other != folder && folder.relative_to(other).is_some())
        };
        let mut files = Vec::new();
        for folder in self.all().filter(|folder| !is_inner(folder)).collect::<BTreeSet<_>>() {
            files.extend(context.storage().list_all(folder).await?);
        }
        Ok(Listing { territory: self, files })
    }
}

/// The files in a table's folders.
#[derive(Debug)]
pub struct Listing {
    territory: Territory,
    files: Vec<StoredFile>,
}

impl Listing {
    /// All of them.
    pub fn files(&self) -> &[StoredFile] {
        &self.files
    }

    /// The files to delete, oldest first, and notes on those that stay although nothing names them.
    /// Other tables use the `shared` folders too.
    pub fn orphans(
        &self,
        reachable: &Reachable,
        rules: &OrphanRules,
        shared: &[Location],
    ) -> Result<(Vec<Garbage>, Vec<String>)> {
        let (listed, unnamed): (Vec<_>, Vec<_>) =
            self.files.iter().partition(|file| reachable.contains(&file.location));
        let listed: HashSet<_> = listed.into_iter().map(|file| &file.location).collect();
        let mut elsewhere = HashMap::<_, Vec<_>>::default();
        for file in reachable.files.keys().filter(|file| !listed.contains(file)) {
            elsewhere.entry(file.name()).or_default().push(file);
        }
        let used: HashSet<_> = listed.iter().filter_map(|file| self.top_folder(file)).collect();
        let nested = self.nested_tables();
        let mut foreign = BTreeSet::new();
        let mut orphans = Vec::new();
        // An object store's marker of a folder is listed without its slash.
        let is_marker = |StoredFile { location, bytes, .. }: &StoredFile| {
            let is_named_as_folder =
                location.name().contains('=') || !location.name().contains('.');
            *bytes == 0 && is_named_as_folder && location.local_path().is_none()
        };
        for file in
            unnamed.into_iter().filter(|file| !is_marker(file) && !self.is_hidden(&file.location))
        {
            let (location, namesakes) = (&file.location, elsewhere.get(file.location.name()));
            if namesakes.into_iter().flatten().any(|other| location.is_same_as(other)) {
                continue;
            }
            if let Some(table) =
                nested.iter().chain(shared).find(|table| location.relative_to(table).is_some())
            {
                foreign.insert(table.clone());
            } else if let Some(place) = self.stranger(location, &used) {
                foreign.insert(place);
            } else if let Some(other) = namesakes.and_then(|namesakes| namesakes.first()) {
                return Err(Error::unsupported(format!(
                    "the table names {other} and the listing has {location}; they may be one file, so nothing was deleted; make the table's location and its files' paths agree"
                )));
            } else {
                orphans.push(file);
            }
        }
        let mut notes: Vec<_> = foreign
            .iter()
            .take(20)
            .map(|place| {
                format!("{place} may hold files that are not this table's, and was left alone")
            })
            .collect();

        let (garbage, over_the_cap) = rules.select(orphans);
        notes.extend(over_the_cap);
        Ok((garbage, notes))
    }

    fn top_folder<'a>(&self, file: &'a Location) -> Option<&'a str> {
        Some(file.relative_to(&self.territory.home)?.split_once('/')?.0)
    }

    /// The folder or file at the top of the table's home that does not look like its own.
    fn stranger(&self, file: &Location, used: &HashSet<&str>) -> Option<Location> {
        if self.territory.folders.iter().any(|folder| file.relative_to(folder).is_some()) {
            return None;
        }
        match self.top_folder(file) {
            Some(top) => {
                (!used.contains(top) && !top.contains('=')).then(|| self.territory.home.join(top))
            }
            None => {
                let is_data = [".parquet", ".orc", ".avro", ".puffin"]
                    .iter()
                    .any(|end| file.name().ends_with(end));
                (!is_data).then(|| file.clone())
            }
        }
    }

    fn is_hidden(&self, file: &Location) -> bool {
        let relative = self.territory.all().filter_map(|folder| file.relative_to(folder));
        let is_hidden = |part: &str| {
            part.starts_with(['.', '_']) && !part.contains('=') && !part.starts_with(".amoro-")
        };
        let is_folder_marker = file.name().ends_with("_$folder$");
        is_folder_marker
            || relative
                .min_by_key(|path| path.len())
                .is_none_or(|path| path.is_empty() || path.split('/').any(is_hidden))
    }

    fn nested_tables(&self) -> BTreeSet<Location> {
        let table_of = |file: &StoredFile| {
            let (location, key) = (&file.location, file.location.key());
            let mut marks = TABLE_MARKS.iter().filter(|(_, name)| location.name().contains(name));
            let (top, _) = marks.find_map(|(mark, _)| key.rsplit_once(mark))?;
            Location::parse(&format!("{}/{top}", location.root())).ok()
        };
        let is_inside = |table: &Location| {
            self.territory.contains(table)
                && *table != self.territory.home
                && !self.territory.folders.contains(&table.join("metadata"))
        };
        self.files.iter().filter_map(table_of).filter(is_inside).collect()
    }
}
