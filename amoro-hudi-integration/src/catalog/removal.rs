//! Dropping a table, with or without its files.

use amoro_api::internal::FolderPurge;
use amoro_api::{
    Change, Context, Error, ErrorKind, Location, Properties, Result, Settings, TableName,
};

use super::HudiCatalog;
use crate::config::{Config, FILES};

impl HudiCatalog {
    pub(super) async fn drop_table(
        &self,
        name: &TableName,
        purge: bool,
        dry_run: bool,
        context: &Context,
    ) -> Result<Change> {
        let context = &context.with_access(&self.access).uncancellable();
        let root = self.find(name, context).await?;
        let change = match purge {
            true => self.purge(name, &root, dry_run, context).await?,
            false if self.backend.has_entries() => Change::default(),
            false => {
                return Err(Error::unsupported(
                    "this catalog cannot drop a table and keep its files; to delete them for good, purge it (--purge)",
                ));
            }
        };
        // Last, so that a purge that is cut short is still found by its name.
        if !dry_run {
            self.backend.forget(name.database()?, name.name()).await?;
        }
        Ok(change)
    }

    async fn purge(
        &self,
        name: &TableName,
        root: &Location,
        dry_run: bool,
        context: &Context,
    ) -> Result<Change> {
        let Some(config) = Config::read(root, context).await? else {
            return match context.storage().check_vacant(root).await {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Error::unsupported(
                    format!("{root} holds files but no Hudi table; drop `{name}` without --purge"),
                )),
                vacant => vacant.map(|()| Change::default()),
            };
        };
        let [main, backup] = FILES;
        let is_whole =
            amoro_api::internal::unless_missing(context.storage().read(&config.location()).await)?
                .is_some_and(|file| file == config.file());
        Settings::new(Properties::new(), config.properties, self.defaults.clone())
            .check_may_delete()?;
        // Its metadata table is in there too.
        let is_own = |path: &str| path.starts_with(".hoodie/");
        let last = if is_whole { main } else { backup };
        let purge = FolderPurge::plan(root, last, is_own, context).await?;
        self.backend.check_alone(name.database()?, name.name(), &purge).await?;
        if !dry_run {
            // A data file that outlived the timeline would pass for one of an archived commit.
            let stage = |path: &str| match path {
                _ if path.starts_with(".hoodie/metadata/") => 1,
                _ if path.starts_with(".hoodie/") => 2,
                _ => 0,
            };
            purge.run(stage, context).await?;
        }
        Ok(purge.change())
    }
}
