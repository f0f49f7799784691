//! Dropping a table, with or without its files.

use super::{DatabaseCatalog, Deleter, Layout};
use crate::internal::FolderPurge;
use crate::{Change, Context, Error, ErrorKind, Location, Properties, Result, Settings, TableName};

/// The deletion of a table's files, in an order that is safe for its readers.
pub struct TablePurge {
    /// All that is in its folder.
    pub files: FolderPurge,
    /// See [`FolderPurge::run`].
    pub stage: Box<dyn Fn(&str) -> u8 + Send + Sync>,
}

impl<L: Layout> DatabaseCatalog<L> {
    pub(super) async fn drop_table(
        &self,
        name: &TableName,
        purges: bool,
        dry_run: bool,
        context: &Context,
    ) -> Result<Change> {
        let database = name.database()?;
        let home = self.find(name, context).await?;
        let mut change = Change::default();
        match (purges, self.backend.deleter(database, name.name()).await?) {
            (false, Deleter::Client | Deleter::Nobody) => {}
            (false, Deleter::Folder | Deleter::Service(_)) => {
                return Err(Error::unsupported(
                    "this catalog cannot drop a table and keep its files; to delete them for good, purge it (--purge)",
                ));
            }
            (true, Deleter::Nobody) => {
                return Err(Error::unsupported(format!(
                    "`{name}` is an external table, whose files its catalog does not own; drop it without --purge"
                )));
            }
            (true, Deleter::Service(options)) => {
                Settings::new(Properties::new(), options, home.defaults).check_may_delete()?
            }
            (true, Deleter::Folder | Deleter::Client) => {
                let context = &context.with_access(&home.access);
                change = self.purge(name, &home.location, dry_run, context).await?;
            }
        }
        // Last, so that a purge that is cut short is still found by its name.
        if !dry_run {
            self.backend.forget(database, name.name()).await?;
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
        let Some(purge) = L::plan_purge(root, &self.defaults, context).await? else {
            return match context.storage().check_vacant(root).await {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    Err(Error::unsupported(format!(
                        "{root} holds files but no {} table; drop `{name}` without --purge",
                        L::TITLE
                    )))
                }
                vacant => vacant.map(|()| Change::default()),
            };
        };
        self.backend.check_alone(name.database()?, name.name(), &purge.files).await?;
        if !dry_run {
            purge.files.run(purge.stage, context).await?;
        }
        Ok(purge.files.change())
    }
}
