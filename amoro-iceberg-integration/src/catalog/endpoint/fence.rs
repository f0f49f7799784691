//! Keeps a client's folders inside the catalog and apart from other tables'. We read and delete in
//! a table's folders with the catalog's credentials, so to name a folder is to get at it.

use std::collections::{BTreeSet, HashSet};

use amoro_api::internal::refuse_locations;
use amoro_api::{Error, ErrorKind, Location, Result, Storage, TableName};
use futures::TryStreamExt;
use tokio::sync::OnceCell;

use super::Endpoint;
use crate::catalog::{Neighbours, is_table};
use crate::metadata::Metadata;
use crate::settings::{FOLDER_PROPERTIES, METADATA_PATH};
use crate::state::State;

/// What may already be in the folder that a table takes as its location, besides files it names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Expected {
    Nothing,
    /// What a writer puts into `data` and `metadata` before it commits.
    StagedFiles,
    /// Those, and metadata files.
    Table,
}

pub(super) fn denied(message: String) -> Error {
    Error::new(ErrorKind::Denied, message)
}

/// A folder in a spelling that all engines take for the same place.
pub(super) fn parse_folder(text: &str) -> Result<Location> {
    let folder = Location::parse(text)?;
    let (start, end) = (text.strip_suffix('/').unwrap_or(text), format!("/{}", folder.key()));
    let is_tidy = start.strip_suffix(&end).is_some_and(|root| match folder.local_path() {
        Some(_) => ["", "file:", "file://"].contains(&root),
        None => root.split_once("://").is_some_and(|(_, host)| !host.contains('/')),
    });
    if !is_tidy || text.contains(|sign: char| sign.is_control() || "%?#\\".contains(sign)) {
        return Err(denied(format!(
            "{text:?} is not a plain, absolute folder: it may have no empty or dotted part and none of % ? # \\"
        )));
    }
    Ok(folder)
}

/// Fails on a key such as `s3.endpoint`, by which engines would go to another server.
pub(super) fn check_names_no_place(key: &str) -> Result<()> {
    let is_about_column = key.starts_with("write.") && key.contains(".column.");
    if is_about_column { Ok(()) } else { refuse_locations(&[(key.into(), String::new())].into()) }
}

/// A table's location, and then the folders that its properties name.
pub(super) fn folders_of(table: &Metadata) -> Result<Vec<Location>> {
    let custom = FOLDER_PROPERTIES.iter().filter_map(|key| table.properties.get(*key));
    let all = std::iter::once(&table.location).chain(custom.filter(|path| !path.is_empty()));
    all.map(|folder| Location::parse(folder)).collect()
}

pub(super) fn holds(outer: &Location, inner: &Location) -> bool {
    inner.relative_to(outer).is_some()
}

/// As [`holds`], under any spelling of the store.
fn may_hold(outer: &Location, inner: &Location) -> bool {
    let rest = inner.key().strip_prefix(outer.key());
    rest.is_some_and(|rest| outer.join(rest).is_same_as(inner))
}

impl Endpoint {
    fn is_in_warehouse(&self, place: &Location) -> Result<bool> {
        Ok(self
            .warehouse()?
            .is_some_and(|warehouse| warehouse != *place && holds(&warehouse, place)))
    }

    fn check_in_warehouse(&self, place: &Location) -> Result<()> {
        match self.is_in_warehouse(place)? {
            true => Ok(()),
            false if self.warehouse()?.is_none() => {
                Err(denied(format!("{place} cannot be used, since the catalog has no `warehouse`")))
            }
            false => Err(denied(format!("{place} is not inside the catalog's warehouse"))),
        }
    }

    /// Fails if one of `folders`, or one above them in the warehouse, holds a table's metadata.
    /// That also finds tables which were dropped, or are in another catalog.
    async fn check_in_no_table(&self, folders: Vec<Location>) -> Result<()> {
        let mut seen = BTreeSet::new();
        for mut folder in folders {
            while self.is_in_warehouse(&folder)? && seen.insert(folder.clone()) {
                if is_table(&folder, &self.context).await? {
                    return Err(denied(format!("{folder} is the folder of another table")));
                }
                folder = folder.parent();
            }
        }
        Ok(())
    }

    pub(super) async fn check_namespace_folder(&self, folder: &Location) -> Result<()> {
        self.check_in_warehouse(folder)?;
        self.check_in_no_table(vec![folder.clone()]).await
    }
}

/// Judges the places that one table is to have.
pub(super) struct Fence<'a> {
    pub endpoint: &'a Endpoint,
    name: &'a TableName,
    /// The table as it is, unless it is new.
    pub base: Option<&'a State>,
    /// The folder in which the catalog itself would put the table's.
    usual_parent: Option<Location>,
    neighbours: OnceCell<Neighbours>,
    recent_neighbours: OnceCell<Neighbours>,
}

impl<'a> Fence<'a> {
    pub fn new(
        endpoint: &'a Endpoint,
        name: &'a TableName,
        base: Option<&'a State>,
        usual_parent: Option<Location>,
    ) -> Self {
        let (neighbours, recent_neighbours) = Default::default();
        Self { endpoint, name, base, usual_parent, neighbours, recent_neighbours }
    }

    /// Fails unless every place that `next` adds to the table is the table's to have.
    pub async fn check(&self, next: &Metadata, expected: Expected) -> Result<()> {
        let taken = self.new_folders(next)?;
        for folder in &taken {
            self.check_unclaimed(folder).await?;
        }
        let named = self.check_files(next).await?;
        let home = Location::parse(&next.location)?;
        for folder in &taken {
            let expected = if *folder == home { expected } else { Expected::Nothing };
            self.check_vacant(folder, expected, &named).await?;
        }
        Ok(())
    }

    /// Whether a new table can go there.
    pub async fn is_free(&self, folder: &Location) -> Result<bool> {
        let checked = async {
            self.check_unclaimed(folder).await?;
            self.check_vacant(folder, Expected::Nothing, &HashSet::new()).await
        };
        match checked.await {
            Err(e) if matches!(e.kind(), ErrorKind::Denied | ErrorKind::AlreadyExists) => Ok(false),
            checked => checked.map(|()| true),
        }
    }

    /// Whether it is the folder that the table's name gives.
    fn is_named_folder(&self, folder: &Location) -> bool {
        self.usual_parent.as_ref().is_some_and(|parent| parent.join(self.name.name()) == *folder)
    }

    fn new_folders(&self, next: &Metadata) -> Result<Vec<Location>> {
        let (base, endpoint) = (self.base.map(|state| &state.metadata), self.endpoint);
        let (home, mut taken) = (Location::parse(&next.location)?, Vec::new());
        let mut own = base.map_or(Ok(Vec::new()), |base| folders_of(base))?;
        if base.is_none_or(|base| base.location != next.location) {
            parse_folder(&next.location)?;
            taken.extend((own.first() != Some(&home)).then(|| home.clone()));
        }
        if endpoint.is_filesystem() && !taken.is_empty() && !self.is_named_folder(&home) {
            return Err(Error::invalid(
                "in a filesystem catalog a table's name gives its folder, so it can have no other location",
            ));
        }
        own.push(home);
        for (key, value) in &next.properties {
            let is_given = |properties: &amoro_api::Properties| properties.get(key) == Some(value);
            if base.is_some_and(|base| is_given(&base.properties))
                || is_given(&endpoint.catalog.config.table_defaults)
            {
                continue;
            }
            if key == METADATA_PATH.key() && endpoint.is_filesystem() {
                return Err(Error::invalid(
                    "a filesystem table keeps its metadata in its own folder",
                ));
            }
            if !FOLDER_PROPERTIES.contains(&key.as_str()) {
                check_names_no_place(key)?;
                continue;
            }
            let folder = parse_folder(value)?;
            taken.extend((!own.iter().any(|own| holds(own, &folder))).then_some(folder));
        }
        Ok(taken)
    }

    /// A survey reads every table, so a table in its usual place makes do with a recent one.
    async fn neighbours(&self, may_be_stale: bool) -> Result<&Neighbours> {
        let Endpoint { catalog, context } = self.endpoint;
        let survey = || Neighbours::in_catalog(catalog, self.name, may_be_stale, context);
        if may_be_stale {
            return Ok(self.recent_neighbours.get_or_init(survey).await);
        }
        let neighbours = self.neighbours.get_or_init(survey).await;
        match &neighbours.gap {
            Some(why) => Err(denied(format!("it is not known where all other tables are: {why}"))),
            None => Ok(neighbours),
        }
    }

    async fn check_unclaimed(&self, folder: &Location) -> Result<()> {
        let is_usual = self.usual_parent.as_ref() == Some(&folder.parent());
        if !is_usual {
            self.endpoint.check_in_warehouse(folder)?;
        }
        let overlaps = |other: &&Location| may_hold(other, folder) || may_hold(folder, other);
        if let Some(other) = self.neighbours(is_usual).await?.folders().find(overlaps) {
            return Err(denied(format!("{folder} overlaps {other}, a folder of another table")));
        }
        if !is_usual {
            // The next survey must see this claim, which may leave no trace in storage.
            *self.endpoint.catalog.neighbours.lock() = None;
        }
        self.endpoint.check_in_no_table(vec![folder.parent()]).await
    }

    /// Fails unless files outside the table's folders are in the warehouse, and in no table's.
    pub async fn check_loose(&self, files: &[Location], is_own_table: bool) -> Result<()> {
        files.iter().try_for_each(|file| self.endpoint.check_in_warehouse(file))?;
        let parents: BTreeSet<_> = files.iter().map(Location::parent).collect();
        for other in self.neighbours(false).await?.folders() {
            if parents.iter().any(|parent| may_hold(other, parent)) {
                return Err(denied(format!("{other} is a folder of another table")));
            }
        }
        match is_own_table {
            true => Ok(()),
            false => self.endpoint.check_in_no_table(parents.into_iter().collect()).await,
        }
    }

    /// What is there already may be a table of any format, and a sweep would take it for orphans.
    async fn check_vacant(
        &self,
        folder: &Location,
        expected: Expected,
        named: &HashSet<Location>,
    ) -> Result<()> {
        let context = &self.endpoint.context;
        if expected != Expected::Table && is_table(folder, context).await? {
            // Another process may be creating this very table.
            if self.is_named_folder(folder) {
                let message = format!("a table already exists at {folder}");
                return Err(Error::new(ErrorKind::AlreadyExists, message));
            }
            return Err(denied(format!("{folder} is the folder of another table")));
        }
        let (store, path) = context.storage().resolve(folder)?;
        let mut files = store.list(Some(&path)).map_err(|e| Storage::error("list", folder, e));
        while let Some(file) = files.try_next().await? {
            let inside = file.location.as_ref().strip_prefix(path.as_ref()).unwrap_or_default();
            let file = folder.join(inside);
            let is_staged = inside.starts_with("/data/") || inside.starts_with("/metadata/");
            let is_expected = named.contains(&file) || (is_staged && expected != Expected::Nothing);
            // Hadoop writes a checksum beside each local file.
            if !is_expected && !file.name().ends_with(".crc") {
                return Err(denied(format!("{folder} holds files that are not the table's")));
            }
        }
        Ok(())
    }
}
