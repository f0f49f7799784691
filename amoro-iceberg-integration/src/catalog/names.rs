//! What all catalogs do in the same way: checking names, and the order of steps.

use std::sync::Arc;

use amoro_api::internal::did_you_mean;
use amoro_api::{
    Catalog, CatalogAlteration, CatalogConfig, Change, Commit, Context, Error, ErrorKind, Location,
    NewTable, OpenOptions, Properties, Report, Result, StorageAccess, Table, TableName,
    without_secrets,
};
use amoro_optimizer::sweep;
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};

use super::backend::Deleter;
use super::neighbours::Remembered;
use super::{Backend, Head, Neighbours};
use crate::actions::all_files;
use crate::create::first_metadata;
use crate::metadata::{Metadata, is_store, parse_raw};
use crate::paths::Paths;

use crate::table::IcebergTable;

const REQUESTS: usize = 8;

#[derive(Clone)]
pub(crate) struct IcebergCatalog {
    pub config: Arc<CatalogConfig>,
    pub(super) backend: Arc<dyn Backend>,
    pub access: StorageAccess,
    pub(super) neighbours: Arc<Remembered>,
    /// Held while a request takes or frees a name or a folder, so that two cannot take the same.
    #[cfg(feature = "endpoint")]
    pub(super) naming: Arc<tokio::sync::Mutex<()>>,
    /// Its tables are opened as parts of another format's.
    pub is_of_stores: bool,
}

impl std::fmt::Debug for IcebergCatalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.config.fmt(f)
    }
}

fn exists(what: String) -> Error {
    Error::new(ErrorKind::AlreadyExists, format!("{what} exists"))
}

impl IcebergCatalog {
    pub async fn head(&self, name: &TableName, context: &Context) -> Result<Head> {
        match self.backend.head(name, context).await? {
            Some(head) => Ok(head),
            None => Err(self.missing(name, context).await),
        }
    }

    pub async fn all_tables(&self, context: &Context) -> Result<Vec<TableName>> {
        let context = &context.with_access(&self.access);
        let tables_of = |namespace: Vec<String>| async move {
            let names = self.backend.tables(&namespace, context).await?.into_iter();
            names.map(|name| TableName::new(namespace.clone(), name)).collect::<Result<Vec<_>>>()
        };
        let namespaces = stream::iter(self.backend.namespaces(context).await?);
        let mut tables = namespaces.map(tables_of).buffer_unordered(REQUESTS).try_concat().await?;
        tables.sort();
        Ok(tables)
    }

    pub async fn properties(&self, name: &TableName, context: &Context) -> Result<Properties> {
        let context = &context.with_access(&self.access);
        self.head(name, context).await?.properties(context).await
    }

    pub async fn missing(&self, name: &TableName, context: &Context) -> Error {
        let namespace = name.namespace().join(".");
        let mut near = self.backend.tables(name.namespace(), context).await.unwrap_or_default();
        near.iter_mut().for_each(|table| *table = format!("{namespace}.{table}"));
        if near.is_empty() {
            let others = self
                .backend
                .namespaces(context)
                .await
                .unwrap_or_default()
                .into_iter()
                .filter(|other| other != name.namespace());
            near.extend(others.map(|other| format!("{}.{}", other.join("."), name.name())));
        }
        let hint = self
            .backend
            .explain_missing(name)
            .await
            .unwrap_or_else(|| did_you_mean(&name.to_string(), near));
        Error::not_found(format!("the catalog `{}` has no table `{name}`{hint}", self.config.name))
    }

    /// Fails if a table other than `name` is at `location`.
    async fn check_alone(
        &self,
        name: &TableName,
        location: &Location,
        context: &Context,
    ) -> Result<()> {
        match Neighbours::in_catalog(self, name, false, context)
            .await
            .folders()
            .any(|other| other.is_same_as(location))
        {
            true => Err(Error::unsupported(format!(
                "another table of the catalog is at {location}, and each would delete the other's files"
            ))),
            false => Ok(()),
        }
    }

    pub async fn open(
        &self,
        name: &TableName,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<IcebergTable> {
        let pointer = self.backend.pointer(self, name, &context.with_access(&self.access)).await?;
        IcebergTable::open(
            pointer,
            options,
            &self.config.table_defaults,
            self.is_of_stores,
            context,
        )
        .await
    }

    async fn find_namespace(&self, namespace: &[String], context: &Context) -> Result<Properties> {
        TableName::check_namespace(namespace)?;
        if let Some(properties) = self.backend.namespace(namespace, context).await? {
            return Ok(properties);
        }
        let (name, known) =
            (namespace.join("."), self.backend.namespaces(context).await.unwrap_or_default());
        let hint = did_you_mean(&name, known.iter().map(|known| known.join(".")));
        Err(Error::not_found(format!(
            "the catalog `{}` has no namespace `{name}`{hint}",
            self.config.name
        )))
    }

    /// Checks that a name is free, and makes its namespace.
    async fn make_room(&self, name: &TableName, dry_run: bool, context: &Context) -> Result<()> {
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
        let head = Head { location: Location::parse(file)?, pointer: None, inline: None };
        if !super::is_metadata_file(head.location.name()) {
            return Err(Error::invalid(format!(
                "`{file}` is not a metadata file; give the table's current one"
            )));
        }
        let bytes = head.read(context).await?;
        let metadata = context
            .compute(move || Metadata::parse(parse_raw(&bytes)?))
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
                if self.backend.deleter() == Deleter::Client {
                    self.check_alone(
                        name,
                        &table.load(&table.within(context)).await?.location()?,
                        context,
                    )
                    .await?;
                }
                let context = table.within(context);
                (all_files(&table, &context).await?, context)
            }
        };
        if dry_run {
            return Ok(sweep::count(&files));
        }
        self.backend.drop_table(name).await?;
        Ok(sweep::delete(files, &context).await)
    }

    async fn change(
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
                return Err(super::backend::lacks("upgrades, which need the format mixed-hive"));
            }
            _ => return Err(super::backend::lacks("this change")),
        };
        if !dry_run {
            step.await?;
        }
        Ok(Change::default())
    }
}

#[async_trait]
impl Catalog for IcebergCatalog {
    async fn tables(&self, context: &Context) -> Result<Vec<TableName>> {
        let (all, mut tables) = (self.all_tables(context).await?, Vec::new());
        for name in all {
            // The change store of a Mixed table is no table to its users.
            let is_part = name.name().ends_with("_change_")
                && self.properties(&name, context).await.is_ok_and(|found| is_store(&found));
            tables.extend((!is_part).then_some(name));
        }
        Ok(tables)
    }

    async fn open_table(
        &self,
        name: &TableName,
        options: &OpenOptions,
        context: &Context,
    ) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(self.open(name, options, context).await?))
    }

    async fn create_table(
        &self,
        name: &TableName,
        table: &NewTable,
        context: &Context,
    ) -> Result<()> {
        let context = &context.with_access(&self.access);
        first_metadata(&Location::parse("/")?, table, &self.config.table_defaults)?;
        self.make_room(name, table.dry_run, context).await?;
        if table.dry_run { Ok(()) } else { self.backend.create(self, name, table, context).await }
    }

    async fn namespaces(&self, context: &Context) -> Result<Vec<Vec<String>>> {
        let mut namespaces = self.backend.namespaces(&context.with_access(&self.access)).await?;
        namespaces.sort();
        Ok(namespaces)
    }

    async fn namespace_properties(
        &self,
        namespace: &[String],
        context: &Context,
    ) -> Result<Properties> {
        Ok(without_secrets(
            &self.find_namespace(namespace, &context.with_access(&self.access)).await?,
        ))
    }

    async fn alter(
        &self,
        alteration: &CatalogAlteration,
        dry_run: bool,
        context: &Context,
    ) -> Result<Report> {
        let change = self
            .change(alteration, dry_run, &context.with_access(&self.access).uncancellable())
            .await?;
        let mut report = Report::default();
        if dry_run {
            report.record_planned(change);
        } else {
            report.record_commit(Commit::Committed(change), Default::default());
        }
        Ok(report)
    }

    #[cfg(feature = "endpoint")]
    async fn serve(
        &self,
        request: &amoro_api::CatalogRequest,
        context: &Context,
    ) -> Result<amoro_api::CatalogReply> {
        Ok(super::endpoint::serve(self, request, context).await)
    }
}
