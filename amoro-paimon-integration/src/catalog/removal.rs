//! Dropping a table, with or without its files.

use amoro_api::internal::FolderPurge;
use amoro_api::{Change, Context, Error, Location, Properties, Result, Settings, TableName};

use super::PaimonCatalog;
use crate::folder::Folder;

/// Who deletes a dropped table's files.
#[allow(dead_code)] // Which are made depends on the catalogs in the build.
pub(super) enum Deleter {
    /// The folder is all that there is of the table.
    Folder,
    /// We do, if we are asked to.
    Client,
    /// The catalog always does. It holds these options of the table.
    Service(Properties),
    /// The catalog does not own them.
    Nobody,
}

impl PaimonCatalog {
    pub(super) async fn drop_table(
        &self,
        name: &TableName,
        purge: bool,
        dry_run: bool,
        context: &Context,
    ) -> Result<Change> {
        let (database, context) = (name.database()?, &context.with_access(&self.access));
        let home = self.find(name, context).await?;
        let mut change = Change::default();
        match (purge, self.backend.deleter(database, name.name()).await?) {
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
            (true, Deleter::Service(options)) => self.check_may_delete(options)?,
            (true, Deleter::Folder | Deleter::Client) => {
                let context = &context.with_access(&home.access).uncancellable();
                change = self.purge(name, &home.location, dry_run, context).await?;
            }
        }
        // Last, so that a purge that is cut short is still found by its name.
        if !dry_run {
            self.backend.forget(database, name.name()).await?;
        }
        Ok(change)
    }

    fn check_may_delete(&self, options: Properties) -> Result<()> {
        Settings::new(Properties::new(), options, self.defaults.clone()).check_may_delete()
    }

    async fn purge(
        &self,
        name: &TableName,
        root: &Location,
        dry_run: bool,
        context: &Context,
    ) -> Result<Change> {
        let folder = Folder::main(root);
        let Some(id) = folder.ids("schema", context).await?.pop() else {
            return match context.storage().check_vacant(root).await {
                Err(error) if error.kind() == amoro_api::ErrorKind::AlreadyExists => {
                    Err(Error::unsupported(format!(
                        "{root} holds files but no Paimon table; drop `{name}` without --purge"
                    )))
                }
                vacant => vacant.map(|()| Change::default()),
            };
        };
        // As JSON, since a table with a type that we cannot read can still be deleted.
        let options = super::texts(&folder.json("schema", id, context).await?["options"]);
        if let Some(path) = options.get("path")
            && !Location::parse(path)?.is_same_as(root)
        {
            return Err(Error::unsupported(format!(
                "{root} belongs to a table at {path}, so it is a copy or has moved; remove the folder yourself"
            )));
        }
        let has_iceberg_view =
            options.get("metadata.iceberg.storage").is_some_and(|storage| storage != "disabled");
        self.check_may_delete(options)?;
        let is_own = |path: &str| match path.split('/').collect::<Vec<_>>()[..] {
            ["schema", _] | ["branch", _, "schema", _] => true,
            ["metadata", _] => has_iceberg_view,
            _ => false,
        };
        let purge =
            FolderPurge::plan(root, &format!("schema/schema-{id}"), is_own, context).await?;
        self.backend.check_alone(name.database()?, name.name(), &purge).await?;
        if !dry_run {
            let latest = folder.ids("snapshot", context).await?.pop();
            let latest = latest.map(|id| format!("snapshot/snapshot-{id}"));
            // Readers see the latest rows and then none, but never older ones or missing files.
            let stage = |path: &str| match path.split('/').next() {
                _ if Some(path) == latest.as_deref() => 1,
                Some("snapshot" | "tag" | "branch" | "consumer" | "changelog" | "metadata") => 0,
                Some("schema") => 3,
                _ => 2,
            };
            purge.run(stage, context).await?;
        }
        Ok(purge.change())
    }
}
