//! A warehouse of folders `DATABASE.db/TABLE`.

use amoro_api::internal::FolderPurge;
use amoro_api::internal::databases::{Backend, Deleter, Found};
use amoro_api::{CatalogConfig, Context, Error, Location, NewTable, Result, async_trait};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Authority, create_in_empty, folder_of};
use crate::folder::{Folder, REQUESTS};

pub(super) struct Warehouse(Location);

impl Warehouse {
    pub fn new(config: &CatalogConfig) -> Result<Self> {
        config.check_options(&["warehouse"])?;
        Location::parse(config.required("warehouse")?).map(Self)
    }
}

#[async_trait]
impl Backend<Authority> for Warehouse {
    async fn databases(&self, context: &Context) -> Result<Vec<String>> {
        if self.0.local_path().is_some_and(|path| !path.is_dir()) {
            return Err(Error::not_found(format!("the warehouse {} does not exist", self.0)));
        }
        let folders = context.storage().list(&self.0).await?.1;
        Ok(folders.iter().filter_map(|name| Some(name.strip_suffix(".db")?.to_owned())).collect())
    }

    async fn tables(&self, database: &str, context: &Context) -> Result<Vec<String>> {
        let names = context.storage().list(&folder_of(&self.0, database, "")).await?.1;
        let probe = |name: String| async move {
            let folder = Folder::main(&folder_of(&self.0, database, &name));
            Ok(folder.is_table(context).await?.then_some(name))
        };
        stream::iter(names)
            .map(probe)
            .buffered(REQUESTS)
            .try_filter_map(async |name| Ok(name))
            .try_collect()
            .await
    }

    async fn create_database(&self, database: &str, context: &Context) -> Result<()> {
        context.storage().create_folder(&folder_of(&self.0, database, ""))
    }

    async fn drop_database(&self, database: &str, context: &Context) -> Result<()> {
        context.storage().remove_folder(&folder_of(&self.0, database, "")).await
    }

    async fn find(
        &self,
        database: &str,
        table: &str,
        context: &Context,
    ) -> Result<Option<Found<Authority>>> {
        let location = folder_of(&self.0, database, table);
        Ok(Folder::main(&location).is_table(context).await?.then(|| Found::at(location)))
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
        create_in_empty(&folder_of(&self.0, database, table), new, context).await
    }
}
