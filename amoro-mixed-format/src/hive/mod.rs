//! Mixed-Hive. Hive reads one folder for each partition, and the base store lists its files.
//!
//! A full optimize publishes a partition: it commits all rows as files in a new folder, and then
//! points the metastore there. What Hive writes is found by listing those folders.

#[cfg(feature = "hive")]
mod catalog;
mod columns;
mod files;
#[cfg(feature = "hive")]
mod fitness;
#[cfg(feature = "hive")]
mod metastore;
mod publication;
mod registration;
mod survey;
mod sync;
#[cfg(feature = "hive")]
mod undo;
#[cfg(feature = "hive")]
mod upgrade;

use std::collections::HashSet;
use std::sync::Arc;

use amoro_api::{Alteration, Catalog, CatalogConfig, Error, Location, Result};
use amoro_iceberg_integration::store::StoreState;
use amoro_optimizer::Scalar;
use amoro_optimizer::sweep::Garbage;
use arrow_schema::Field;

pub(crate) use columns::{alterations, check_values, name_mapping};
pub(crate) use files::{empty_mark, is_foreign, stored_schema, write};
pub(crate) use publication::{LOCATION, folder, is_published, obstacle, published_ms, reads};
pub(crate) use registration::{Move, Registration};
pub(crate) use survey::survey;
pub(crate) use sync::{after_publishing, oldest_needed, pending, sync, take_columns};

use crate::create::Stores;
use crate::settings::{CLOSED, HIVE_ROOT, UNREGISTERED};
use crate::state::State;

/// The property for the metastore's entry that the stores belong to: its creation time and its name.
pub(crate) const OWNER: &str = "amoro.hive.owner";

pub(crate) struct Hive {
    /// The folder into which we publish.
    pub root: Location,
    /// `None` if the table was opened by path.
    registration: Option<Arc<dyn Registration>>,
    /// That entry, as [`OWNER`] has it, and as it did before a rename.
    pub owner: Option<String>,
    pub renamed_from: Option<String>,
}

impl Hive {
    pub fn new(table: &Location, registration: Option<Arc<dyn Registration>>) -> Self {
        Self { root: table.join("hive"), registration, owner: None, renamed_from: None }
    }

    pub fn is_registered(&self) -> bool {
        self.registration.is_some()
    }

    pub fn check_writable(&self, state: &State) -> Result<()> {
        self.check_is_owner(state)?;
        match self.is_registered() || state.base.properties().contains_key(UNREGISTERED) {
            true => Ok(()),
            false => Err(Error::unsupported(
                "the table belongs to a Hive Metastore, which would not learn of a change made by path; add that to amoro.toml with the format mixed-hive, and give the table as catalog.database.table",
            )),
        }
    }

    /// Fails if the stores belong to another entry of the metastore. Its partitions are not theirs, so
    /// a sync would take all of the table's files for dropped.
    pub fn check_is_owner(&self, state: &State) -> Result<()> {
        match (state.base.properties().get(OWNER), &self.owner) {
            (Some(stored), Some(ours))
                if stored != ours && Some(stored) != self.renamed_from.as_ref() =>
            {
                let name = stored.split_once(' ').unwrap_or_default().1;
                Err(Error::unsupported(format!(
                    "this entry of the metastore is a copy: its stores belong to the one that was made as `{name}`; remove its arctic.* parameters, or if it replaces that one and has all partitions, run `amoro alter TABLE --unset {OWNER}`"
                )))
            }
            _ => Ok(()),
        }
    }

    /// The property for [`OWNER`], unless the table has it.
    fn claim(&self, state: &State) -> Option<(String, String)> {
        let owner =
            self.owner.clone().filter(|ours| state.base.properties().get(OWNER) != Some(ours));
        owner.map(|owner| (OWNER.into(), owner))
    }

    /// None, if the table is in no metastore.
    pub async fn columns(&self) -> Result<Vec<Field>> {
        match &self.registration {
            Some(entry) => entry.columns().await,
            None => Ok(Vec::new()),
        }
    }

    /// What gives the table the columns that it has in Hive.
    pub async fn new_columns(&self, state: &State) -> Result<Vec<Alteration>> {
        alterations(state.schema().fields(), &self.columns().await?)
    }

    /// Each attempt of a task has its own, so Hive never reads a stray file.
    pub fn new_folder(&self, state: &State, partition: &[Scalar]) -> Location {
        let name = format!("{}_{}", crate::now_ms(), crate::outputs::random_id());
        self.root.join(&state.base.partition_folder(partition)).join(&name)
    }

    /// Whether a file was written for a publication. Any other may be a job's of Hive.
    pub fn has_written(&self, file: &Location) -> bool {
        file.relative_to(&self.root).is_some() && !is_foreign(file.name())
    }

    /// Takes the files that Hive reads, or is about to, out of `garbage`.
    pub async fn spare(&self, state: &State, garbage: &mut Vec<Garbage>) -> Result<()> {
        let marks = state.marks()?;
        let folders = marks.all(LOCATION).map(|(_, folder)| Location::parse(folder));
        let mut folders = folders.collect::<Result<Vec<_>>>()?;
        if let Some(entry) = &self.registration {
            folders.extend(entry.folders().await?.into_iter().map(|(_, folder)| folder));
        }
        // By key alone, since a metastore may spell the store otherwise.
        let keys = HashSet::<_>::from_iter(folders.iter().map(Location::key));
        let is_read = |key: &str| key.match_indices('/').any(|(end, _)| keys.contains(&key[..end]));
        garbage.retain(|file| !is_read(file.location.key()));
        Ok(())
    }
}

pub(crate) async fn open_catalog(config: &CatalogConfig) -> Result<Arc<dyn Catalog>> {
    #[cfg(feature = "hive")]
    if config.kind.eq_ignore_ascii_case("hive") {
        return Ok(Arc::new(catalog::HiveCatalog::open(config).await?));
    }
    Err(Error::unsupported(format!(
        "the catalog `{}` holds mixed-hive tables, which needs the type hive and the cargo feature `hive`",
        config.name
    )))
}

/// Adds what the stores of a table in the folder `location` need.
pub(crate) fn define(stores: &mut Stores, location: &Location) -> Result<()> {
    stores.base.schema.fields().iter().try_for_each(|field| columns::check_type(field))?;
    for store in [&mut stores.base].into_iter().chain(&mut stores.change) {
        store.properties.insert(HIVE_ROOT.into(), Hive::new(location, None).root.to_url());
        // Hive 2 reads zstd only with native libraries.
        store.properties.entry("write.parquet.compression-codec".into()).or_insert("snappy".into());
    }
    Ok(())
}

/// Fails if the table is being handed back to Hive.
pub(crate) fn check_is_open(written: &StoreState) -> Result<()> {
    match written.properties().contains_key(CLOSED) {
        true => Err(Error::unsupported(
            "the table's upgrade is being undone; finish that, or upgrade it again to keep it",
        )),
        false => Ok(()),
    }
}
