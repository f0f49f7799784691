//! A warehouse of folders `DATABASE.db/TABLE`, as Spark makes them, or `DATABASE/TABLE`, as Flink does.

use amoro_api::internal::FolderPurge;
use amoro_api::internal::databases::{Backend, Deleter, Found};
use amoro_api::{CatalogConfig, Context, Error, Location, NewTable, Result, async_trait};

use crate::config::Config;
use crate::gather;

pub(super) struct Warehouse(Location);

impl Warehouse {
    pub fn new(config: &CatalogConfig) -> Result<Self> {
        config.check_options(&["warehouse"])?;
        Location::parse(config.required("warehouse")?).map(Self)
    }

    fn folders_of(&self, database: &str) -> [Location; 2] {
        [self.0.join(&format!("{database}.db")), self.0.join(database)]
    }
}

#[async_trait]
impl Backend for Warehouse {
    async fn databases(&self, context: &Context) -> Result<Vec<String>> {
        if self.0.local_path().is_some_and(|path| !path.is_dir()) {
            return Err(Error::not_found(format!("the warehouse {} does not exist", self.0)));
        }
        let folders = context.storage().list(&self.0).await?.1;
        Ok(folders
            .iter()
            .filter(|name| !name.starts_with(['.', '_']))
            .map(|name| name.strip_suffix(".db").unwrap_or(name).into())
            .collect())
    }

    async fn tables(&self, database: &str, context: &Context) -> Result<Vec<String>> {
        let mut tables = std::collections::BTreeSet::new();
        for folder in self.folders_of(database) {
            let (_, names) = context.storage().list(&folder).await?;
            let places = Vec::from_iter(names.iter().map(|name| folder.join(name)));
            let found = gather(places.iter().map(|place| Config::exists(place, context))).await?;
            let found = places.iter().zip(found).filter(|(_, is_table)| *is_table);
            tables.extend(found.map(|(place, _)| place.name().to_owned()));
        }
        Ok(tables.into_iter().collect())
    }

    async fn create_database(&self, database: &str, context: &Context) -> Result<()> {
        context.storage().create_folder(&self.folders_of(database)[0])
    }

    async fn drop_database(&self, database: &str, context: &Context) -> Result<()> {
        for folder in self.folders_of(database) {
            context.storage().remove_folder(&folder).await?;
        }
        Ok(())
    }

    async fn find(&self, database: &str, table: &str, context: &Context) -> Result<Option<Found>> {
        for place in self.folders_of(database).map(|folder| folder.join(table)) {
            if Config::exists(&place, context).await? {
                return Ok(Some(Found::at(place)));
            }
        }
        Ok(None)
    }

    async fn deleter(&self, _: &str, _: &str) -> Result<Deleter> {
        Ok(Deleter::Folder)
    }

    async fn check_alone(&self, _: &str, _: &str, purge: &FolderPurge) -> Result<()> {
        purge.check_spares("the warehouse", &self.0)
    }

    async fn create(
        &self,
        database: &str,
        table: &str,
        new: &NewTable,
        context: &Context,
    ) -> Result<()> {
        let location = self.folders_of(database)[0].join(table);
        crate::create::in_folder(&location, Some(database), new, context).await
    }
}
