//! Changes to a catalog's names: the checks and the order of steps, which all types share.

use amoro_api::{
    CatalogAlteration, Change, Context, Error, ErrorKind, Location, OpenOptions, Properties,
    Result, TableName,
};
use amoro_optimizer::sweep;

use super::backend::{Deleter, lacks};
use super::{Head, IcebergCatalog, Neighbours};
use crate::actions::files_to_purge;
use crate::metadata::Metadata;
use crate::paths::Paths;

fn exists(what: String) -> Error {
    Error::new(ErrorKind::AlreadyExists, format!("{what} exists"))
}

impl IcebergCatalog {
    /// Fails if a table other than `name` is at `location`.
    async fn check_alone(
        &self,
        name: &TableName,
        location: &Location,
        context: &Context,
    ) -> Result<()> {
        let neighbours = Neighbours::in_catalog(self, name, false, context).await;
        match neighbours.folders().any(|other| other.is_same_as(location)) {
            true => Err(Error::unsupported(format!(
                "another table of the catalog is at {location}, and each would delete the other's files"
            ))),
            false => Ok(()),
        }
    }

    /// Checks that a name is free, and makes its namespace.
    pub(super) async fn make_room(
        &self,
        name: &TableName,
        dry_run: bool,
        context: &Context,
    ) -> Result<()> {
        if !dry_run {
            self.backend.prepare().await?;
        }
        match self.backend.head(name, context).await {
            Ok(Some(_)) => return Err(exists(format!("the table `{name}`"))),
            // A dry run has not made the catalog's database.
            Err(error) if !dry_run || error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        for depth in (1..=name.namespace().len()).filter(|_| !dry_run) {
            let namespace = &name.namespace()[..depth];
            if self.backend.namespace(namespace, context).await?.is_none() {
                self.backend.create_namespace(namespace, &Properties::new()).await?;
            }
        }
        Ok(())
    }

    async fn register(
        &self,
        name: &TableName,
        file: &str,
        dry_run: bool,
        context: &Context,
    ) -> Result<()> {
        let head = Head::of_file(Location::parse(file)?);
        if !super::is_metadata_file(head.location.name()) {
            return Err(Error::invalid(format!(
                "`{file}` is not a metadata file; give the table's current one"
            )));
        }
        let bytes = head.read(context).await?;
        let metadata = context
            .compute(move || Metadata::from_file(&bytes))
            .await
            .map_err(|e| e.context(file))?;
        metadata.check_is_plain()?;
        // Engines would write a copy's new files into its original.
        let pointer = Paths::new(&metadata, &head, false).map_err(|_| {
            Error::unsupported(format!(
                "{file} belongs to a table at {}, so it is a copy or has moved",
                metadata.location
            ))
        })?;
        let pointer = pointer.record(&metadata, &head.location)?;
        self.check_alone(name, &Location::parse(&metadata.location)?, context).await?;
        self.make_room(name, dry_run, context).await?;
        if dry_run { Ok(()) } else { self.backend.register(name, &pointer, &metadata).await }
    }

    async fn drop_table(
        &self,
        name: &TableName,
        purge: bool,
        dry_run: bool,
        context: &Context,
    ) -> Result<Change> {
        self.head(name, context).await?;
        let (files, context) = match (purge, self.backend.deleter()) {
            (false, Deleter::Client) | (true, Deleter::Service) => (Vec::new(), context.clone()),
            (false, _) => {
                return Err(Error::unsupported(
                    "this catalog cannot drop a table and keep its files; to delete them for good, purge it (--purge)",
                ));
            }
            (true, _) => {
                let table = self.open(name, &OpenOptions::new(), context).await?;
                let within = table.within(context);
                if self.backend.deleter() == Deleter::Client {
                    let location = table.load(&within).await?.location()?;
                    self.check_alone(name, &location, context).await?;
                }
                (files_to_purge(&table, &within).await?, within)
            }
        };
        if dry_run {
            return Ok(sweep::count(&files));
        }
        self.backend.drop_table(name).await?;
        Ok(sweep::delete(files, &context).await)
    }

    pub(super) async fn change(
        &self,
        alteration: &CatalogAlteration,
        dry_run: bool,
        context: &Context,
    ) -> Result<Change> {
        use CatalogAlteration::*;
        let backend = &self.backend;
        let step = match alteration {
            DropTable(name) => return self.drop_table(name, false, dry_run, context).await,
            PurgeTable(name) => return self.drop_table(name, true, dry_run, context).await,
            RegisterTable(name, file) => {
                return self
                    .register(name, file, dry_run, context)
                    .await
                    .map(|()| Change::default());
            }
            RenameTable(from, to) => {
                self.head(from, context).await?;
                self.find_namespace(to.namespace(), context).await?;
                self.make_room(to, dry_run, context).await?;
                backend.rename(from, to)
            }
            CreateNamespace(namespace, properties) => {
                TableName::check_namespace(namespace)?;
                if !dry_run {
                    backend.prepare().await?;
                }
                if backend.namespace(namespace, context).await.is_ok_and(|found| found.is_some()) {
                    return Err(exists(format!("the namespace `{}`", namespace.join("."))));
                }
                backend.create_namespace(namespace, properties)
            }
            AlterNamespace(namespace, set, remove) => {
                self.find_namespace(namespace, context).await?;
                backend.alter_namespace(namespace, set, remove)
            }
            DropNamespace(namespace) => {
                self.find_namespace(namespace, context).await?;
                let has_children = backend
                    .namespaces(context)
                    .await?
                    .iter()
                    .any(|other| other != namespace && other.starts_with(namespace));
                if has_children || !backend.tables(namespace, context).await?.is_empty() {
                    return Err(Error::unsupported(format!(
                        "the namespace `{}` is not empty; drop what it holds first",
                        namespace.join(".")
                    )));
                }
                backend.drop_namespace(namespace)
            }
            UpgradeTable(..) | UndoUpgrade(_) => {
                return Err(lacks("upgrades, which need the format mixed-hive"));
            }
            _ => return Err(lacks("this change")),
        };
        if !dry_run {
            step.await?;
        }
        Ok(Change::default())
    }
}
